"""The information geometry of n binary variables (Amari 2001; Zhao, Hou et al. 2013, 2015).

A distribution is a float64 array `p` of 2ⁿ probabilities. Bit i of an index is variable i, so an
index also names a set I of variables, and η and θ are arrays of the same shape.
"""

from pgmzoo.geometry.coordinates import (
    empirical,
    eta_to_p,
    eta_to_theta,
    marginal,
    orders,
    p_to_eta,
    p_to_theta,
    probabilities,
    states,
    theta_to_eta,
    theta_to_p,
)
from pgmzoo.geometry.edges import SHARES, cross_validate_edges, edge_confidence, select_edges
from pgmzoo.geometry.metric import cramer_rao, fisher, fisher_rao, kl
from pgmzoo.geometry.mixed import (
    cut,
    fractional_cut,
    fractional_to_p,
    mixed_to_p,
    p_to_fractional,
    p_to_mixed,
)

__all__ = [
    "SHARES",
    "cramer_rao",
    "cross_validate_edges",
    "cut",
    "edge_confidence",
    "empirical",
    "eta_to_p",
    "eta_to_theta",
    "fisher",
    "fisher_rao",
    "fractional_cut",
    "fractional_to_p",
    "kl",
    "marginal",
    "mixed_to_p",
    "orders",
    "p_to_eta",
    "p_to_fractional",
    "p_to_mixed",
    "p_to_theta",
    "probabilities",
    "select_edges",
    "states",
    "theta_to_eta",
    "theta_to_p",
]
