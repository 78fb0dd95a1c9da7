"""Chains sent out from many kinds of place, so that between them they fall into every mode."""

import torch
from torch import Generator
from torch.nn.functional import one_hot

from pgmzoo.core.energy import Energy, State, concatenate, count_rows, only, select
from pgmzoo.core.graphs import times
from pgmzoo.core.randomness import resample, uniform
from pgmzoo.inference.gibbs import draw_independent, draw_rest, make_chains


def send_scouts(
    energy: Energy, anchors: State | None, each: int, sweeps: int, generator: Generator
) -> State:
    """The kept layers of four parties of `each` chains, after `sweeps` sweeps."""
    flat = energy.zero_fields
    noise = draw_independent(energy, only(flat, energy.kept), each, generator)
    annealed = make_chains(energy, noise, generator, flat)
    annealed.anneal(torch.linspace(0, 1, sweeps + 1) ** 2)

    # Every density is tried, to reach modes that are nearly all off or all on.
    densities = 12 * uniform(generator, each, 1) - 6
    fields = {layer: (densities + zero).to(zero) for layer, zero in flat.items()}
    parties = [draw_independent(energy, fields, each, generator)]
    visible = next(iter(energy.units))
    if anchors is None:
        anchors = draw_independent(energy, only(fields, [visible]), each, generator)
    chosen = resample(torch.ones(count_rows(anchors)).to(densities), each, generator)
    for begun in select(anchors, chosen), _along_filters(energy, visible, each, generator):
        parties.append(begun | draw_rest(energy, begun, generator))
    dropped = concatenate([only(party, energy.kept) for party in parties])
    settled = make_chains(energy, dropped, generator).sweep(sweeps)
    return only(concatenate([annealed.state, settled.state]), energy.kept)


def _along_filters(energy: Energy, layer: str, count: int, generator: Generator) -> State:
    """States that suit one neighbouring unit very well or very badly: narrow modes lie there."""
    bias = energy.biases[layer]
    matrices = [bias.unsqueeze(0), *(weight for _, weight in energy.neighbours(layer))]
    sizes = [matrix.shape[0] for matrix in matrices]
    chosen = resample(bias.new_ones(2 * sum(sizes)), count, generator)
    gains = (1 - 2 * (chosen % 2)) * (2 + 20 * uniform(generator, count))
    picks = one_hot(chosen // 2, sum(sizes)).to(bias).split(sizes, dim=1)
    fields = bias + gains.to(bias).unsqueeze(1) * sum(map(times, picks, matrices))
    return draw_independent(energy, {layer: fields}, count, generator)
