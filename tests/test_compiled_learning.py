"""The compiled learner against the torch ones."""

from copy import deepcopy
from itertools import pairwise

import pytest
import torch
from units_oracle import assert_counts

import pgmzoo as pz
from pgmzoo.core.energy import Energy
from pgmzoo.core.layouts import Mixed, real_span
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.scales import Scales
from pgmzoo.core.units import Bernoulli, Categorical, Gaussian, Spin
from pgmzoo.inference import contrastive, site_layout
from pgmzoo.inference.adaptive import AdaptiveLearner
from pgmzoo.inference.compiled_learning import CompiledLearner, fastest
from pgmzoo.inference.gibbs import draw_rest
from pgmzoo.inference.site_learning import SiteLearner
from pgmzoo.kernels.bits import unpack_bits

TABLE = Mixed(((Bernoulli(), 60), (Gaussian(), 75), (Categorical((3, 4)), 7)))
COLUMNS = {
    "bits": (Bernoulli(), 130),
    "spins": (Spin(), 64),
    "reals": (Gaussian(), 65),
    "categories": (Categorical((30, 40)), 70),
    "a table": (TABLE, 142),
}


def stack(visible, sizes, hidden=None):
    generator, layers = make_generator(0), ["x", "h1", "h2"][: len(sizes)]
    units = dict.fromkeys(layers, hidden or Bernoulli()) | {"x": visible}
    biases = {
        a: torch.randn(n, generator=generator) / 2 for a, n in zip(layers, sizes, strict=True)
    }
    weights = {
        (a, b): torch.randn(len(biases[a]), len(biases[b]), generator=generator) / 10
        for a, b in pairwise(layers)
    }
    return Energy(units, biases, weights)


def chains_of(compiled, energy):
    """The visible side's states from which the kernel has just learned."""
    machine, size = compiled._machine, energy.size(energy.visible_side)
    values = unpack_bits(machine.x.bits, size)
    values += machine.extras[0].values[:, :size] if machine.extras else 0
    state = energy.split(torch.from_numpy(values[machine.rows :]), energy.visible_side)
    return state | ({"x": 2 * state["x"] - 1} if energy.units["x"] == Spin() else {})


def both_learn_alike(energy, persistent, downward=1.0):
    generator, size = make_generator(1), energy.size(["x"])
    weights = torch.rand(37, generator=generator).softmax(0)
    centres = {a: torch.linspace(0.1, 0.6, len(bias)) for a, bias in energy.biases.items()}
    scales = Scales(real_span(energy.units["x"], size)).requires_grad_(False)
    twin, twin_scales, drawn = energy.copy(), deepcopy(scales), {}
    phases = contrastive.ContrastiveDivergence(2, generator, downward)
    if persistent:
        phases = contrastive.PersistentChains(2, {"h1": torch.zeros(91, 70)}, generator)

    def replayed(energy, _):
        state = drawn | energy.means(drawn)
        return [contrastive.Phase.even(state) if persistent else contrastive.Phase(state, weights)]

    replayed.downward, settings = downward, (0.2, 0.05, 0.3)
    reference = contrastive.ContrastiveLearner(twin, replayed, deepcopy(centres), *settings)
    reference = reference if energy.discrete else AdaptiveLearner(reference, twin_scales)
    compiled = fastest(contrastive.ContrastiveLearner(energy, phases, centres, *settings), scales)
    assert isinstance(compiled, CompiledLearner)
    for rate, decay in [(0.02, 0.1), (0.01, 0.0), (0.01, 0.05)]:
        rows = energy.units["x"].sample(torch.zeros(1, 37, size), generator)
        compiled.learn(scales.stretch(rows), weights, rate, decay)
        drawn |= chains_of(compiled, energy)
        reference.learn(twin_scales.stretch(rows), weights, rate, decay)
    for ours, theirs in zip(compiled.parameters, reference.parameters, strict=True):
        # Adam's first step is a gradient's sign, which rounding decides for a few.
        assert (ours - theirs).abs().quantile(0.9) < 2e-5
        assert (ours - theirs).abs().max() < (2e-5 if energy.discrete else 5e-3)


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize(("persistent", "downward"), [(True, 1.0), (False, 1.0), (False, 0.5)])
def test_an_rbm(columns, persistent, downward):
    units, size = COLUMNS[columns]
    both_learn_alike(stack(units, [size, 70]), persistent, downward)


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("top", [3, 100])
def test_a_dbm(columns, top):
    units, size = COLUMNS[columns]
    both_learn_alike(stack(units, [size, 70, top]), True)


@pytest.mark.parametrize("persistent", [True, False])
def test_real_hidden_units(persistent):
    both_learn_alike(stack(Bernoulli(), [130, 70], Gaussian()), persistent)


def test_a_block_of_updates_follows_the_scales_as_they_change():
    results = []
    for block in (1, 6):
        energy, scales = (
            stack(TABLE, [142, 70]),
            Scales(real_span(TABLE, 142)).requires_grad_(False),
        )
        phases = contrastive.ContrastiveDivergence(1, make_generator(0))
        learner = fastest(
            contrastive.ContrastiveLearner(energy, phases, energy.zero_fields, 0), scales
        )
        for rows in TABLE.sample(torch.zeros(6, 50, 142), make_generator(1)).split(block):
            learner.learn(scales.stretch(rows), torch.full((50,), 0.02), 0.02, 0.0)
        results.append(scales.raw)
    assert results[0].abs().median() > 0.02
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("visible", "hidden"), [(TABLE, Bernoulli()), (Bernoulli(), Gaussian())])
def test_cd_chains_begin_at_their_rows(visible, hidden):
    energy, generator, count = stack(visible, [142, 70], hidden), make_generator(0), 5000
    rows = visible.sample(torch.zeros(1, 142), generator).repeat(count, 1)
    phases = contrastive.ContrastiveDivergence(1, generator)
    compiled = fastest(contrastive.ContrastiveLearner(energy, phases, energy.zero_fields, 0.0))
    compiled.learn(rows[None], torch.full((count,), 1 / count), 0.0, 0.0)
    ours = chains_of(compiled, energy)["x"]
    theirs = draw_rest(energy, draw_rest(energy, {"x": rows}, generator), generator)["x"]
    errors = ((ours.var(0) + theirs.var(0)) / count).sqrt()
    assert ((ours.mean(0) - theirs.mean(0)) / errors).abs().max() < 4.5


def graph_machine(units, size, share):
    generator = make_generator(size)
    pairs = torch.combinations(torch.arange(size))
    edges = pairs[torch.rand(len(pairs), generator=generator) < share]
    machine = pz.BoltzmannMachine(size, 0, edges, units)
    for parameter in machine.parameters():
        parameter.detach().normal_(std=0.3, generator=generator)
    return machine


@pytest.mark.parametrize("units", ["bernoulli", "spin"])
@pytest.mark.parametrize(("size", "share"), [(7, 1), (70, 0.6), (130, 0.02)])
def test_a_graph_s_compiled_updates_are_torch_s(units, size, share):
    energy, generator = graph_machine(units, size, share).energy(), make_generator(1)
    twin, centres = energy.copy(), {"x": torch.linspace(0.1, 0.6, size), "h1": torch.zeros(0)}
    rows = energy.units["x"].sample(torch.zeros(4, 70, size), generator)
    phases = contrastive.PersistentChains(2, {"x": rows[0, :37]}, generator)

    def replayed(energy, _):
        return [contrastive.Phase.even(phases.state | energy.means(phases.state))]

    reference = contrastive.ContrastiveLearner(twin, replayed, deepcopy(centres), 0.2)
    compiled = fastest(contrastive.ContrastiveLearner(energy, phases, centres, 0.2))
    assert isinstance(compiled, SiteLearner)
    for batch in rows.split(1):
        for learner in compiled, reference:
            learner.learn(batch, torch.full((70,), 1 / 70), 0.1, 0.05)
        torch.testing.assert_close(compiled.parameters, reference.parameters)
        torch.testing.assert_close(compiled.centres, reference.centres)


@pytest.mark.parametrize("units", ["bernoulli", "spin"])
@pytest.mark.parametrize("share", [1, 0.3])
def test_a_graph_s_chains_follow_the_weights_as_they_change(units, share, monkeypatch):
    monkeypatch.setattr(site_layout, "_DENSE", 1 - share)  # A matrix, and then lists.
    machine, generator = graph_machine(units, 5, share), make_generator(1)
    energy, low = machine.energy(), machine.columns.low
    phases = contrastive.PersistentChains(30, {"x": torch.ones(20_000, 5)}, generator)
    centres = {"x": torch.zeros(5), "h1": torch.zeros(0)}
    batches = torch.tensor([1.0, 1, low, 1, low]).expand(2, 10, 5)
    learners = [
        fastest(contrastive.ContrastiveLearner(*deepcopy((energy, phases, centres)), 0.0))
        for _ in range(2)
    ]
    for count, learner in enumerate(learners, 1):
        learner.learn(batches[:count], torch.full((10,), 0.1), 0.4 / (1 - low) ** 2, 0.0)
    # The second update's chains ran under the weights that the first one left.
    states = torch.cartesian_prod(*[torch.tensor([low, 1.0])] * 5)
    first, second = machine.edges.T
    bias, _, weights, _ = learners[0].parameters
    scores = states @ bias + states[:, first] * states[:, second] @ weights
    codes = (learners[1].model_phases.state["x"] > 0).numpy() @ [16, 8, 4, 2, 1]
    assert_counts(codes, scores.double().softmax(0).numpy())
