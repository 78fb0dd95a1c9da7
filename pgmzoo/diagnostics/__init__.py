"""Whether a model's samplers can be trusted. Each function runs one, and returns a `Report`."""

from pgmzoo.diagnostics.annealing import ais
from pgmzoo.diagnostics.convergence import check
from pgmzoo.diagnostics.report import Report
from pgmzoo.diagnostics.samplers import gibbs, posterior, tempering

__all__ = ["Report", "ais", "check", "gibbs", "posterior", "tempering"]
