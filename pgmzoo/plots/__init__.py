"""Figures. Each function draws on the given Matplotlib axes, or new ones, and returns them."""

from pgmzoo.plots.codes import code_map, precision_recall
from pgmzoo.plots.images import filters, samples
from pgmzoo.plots.results import comparison, moments, posteriors, training
from pgmzoo.plots.samplers import ais, chains, swap_rates

__all__ = [
    "ais",
    "chains",
    "code_map",
    "comparison",
    "filters",
    "moments",
    "posteriors",
    "precision_recall",
    "samples",
    "swap_rates",
    "training",
]
