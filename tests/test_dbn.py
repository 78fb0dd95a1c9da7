import copy
from types import SimpleNamespace

import deep_oracle
import numpy as np
import oracle
import pyro
import pytest
import torch
from deep_oracle import dbn_elbo, log_joint, log_marginal, random_dbn
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_states, assert_follows, noisy_prototypes, random_rbm
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO, TraceEnum_ELBO, config_enumerate
from pyro.optim import Adam
from sbn_oracle import flat_gradient

import pgmzoo as pz
from pgmzoo.core.energy import join
from pgmzoo.core.randomness import make_generator
from pgmzoo.inference import exact, stacking
from pgmzoo.inference.gibbs import make_chains
from pgmzoo.inference.hybrid import HybridLearner
from pgmzoo.models.top_rbm import TopRBM

ROWS = torch.tensor(all_states(3)).float()
SHAPES = [[3, 2, 3], [3, 3, 2, 2]]
sizes = st.lists(st.integers(1, 3), min_size=1, max_size=4).map(lambda hidden: [3, *hidden])


def holds(estimate, truth, sigmas=4):
    margin = np.ptp(estimate.interval) / 4 * sigmas
    return abs(estimate.value - truth) <= margin < 0.4


def turned_over(rbm, extra=0):
    above = random_rbm(rbm.n_hidden, rbm.n_visible + extra)
    stacking.transpose(rbm.energy(), above.energy())
    return above


@given(sizes, st.sampled_from([0, 3]), st.integers(0, 99))
def test_the_exact_likelihood_and_posterior_match_brute_force(sizes, classes, seed):
    dbn = random_dbn(sizes, 1.5, seed, classes)
    found = dbn.log_likelihood(ROWS)
    assert found.kind == "exact"
    torch.testing.assert_close(found.per_row, log_marginal(dbn))
    means = torch.cat(list(dbn.posterior(ROWS, draws=1).mean.values()), dim=1)
    torch.testing.assert_close(means, deep_oracle.posterior_means(dbn).float())


@pytest.mark.parametrize("sizes", SHAPES)
@pytest.mark.parametrize("classes", [0, 3])
def test_bounds_and_estimates_hold_their_enumerated_values(sizes, classes, on_path):
    dbn = on_path(random_dbn(sizes, classes=classes))
    truth, bound = log_marginal(dbn).mean().item(), dbn_elbo(dbn).mean().item()
    assert bound < truth
    log_z = dbn.log_partition("ais", budget=30_000, seed=0)
    cases = [("elbo", bound), ("importance", truth), ("ais", truth)]
    for method, value in cases[: 2 if classes else 3]:
        found = dbn.log_likelihood(ROWS, method, particles=4000, log_partition=log_z, seed=0)
        assert found.kind == ("estimate" if method == "ais" else "lower bound")
        assert holds(found, value)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_tied_layers_under_an_rbm_leave_its_distribution_unchanged(depth):
    stack = [random_rbm(3, 2)]
    while len(stack) < depth:
        stack.append(turned_over(stack[-1]))
    dbn = pz.DBN.from_rbms(stack)
    np.testing.assert_allclose(log_marginal(dbn), oracle.log_marginal(stack[0]), atol=1e-9)


def test_a_transposed_layer_starts_at_the_rbms_likelihood_and_exact_gradients_raise_it():
    rbm = random_rbm(3, 2, scale=1.5)
    dbn = pz.DBN.from_rbms([rbm, turned_over(rbm, extra=2)]).double()
    np.testing.assert_allclose(dbn_elbo(dbn).detach(), oracle.log_marginal(rbm), atol=1e-6)

    # The top's data is the posterior of the layer below, summed over the rows.
    data, hidden = [1, 2, 7], torch.tensor(all_states(2))
    means = dbn.transform(ROWS[data], "h1").unsqueeze(1)
    shares = torch.where(hidden > 0, means, 1 - means).prod(2).mean(0)
    room = shares @ (shares.log() - dbn.top.log_likelihood(hidden).per_row)
    bounds = []
    for _ in range(25):
        bounds.append(dbn_elbo(dbn)[data].mean().item())
        options = {"centered": False, "weight_decay": 0, "learning_rate": 0.3}
        dbn.top.fit(hidden, weights=shares, method="exact", epochs=15, **options)
    assert (np.diff(bounds) > 0).all()
    assert log_marginal(dbn)[data].mean() >= bounds[-1]
    assert room / 2 < bounds[-1] - bounds[0] < room


def test_fit_begins_a_wide_layer_as_the_transpose_and_its_further_units_learn_apart():
    rows = noisy_prototypes(90, 6)
    rbm = pz.RBM(6, 3).fit(rows, epochs=200, seed=0)
    scores = {}
    for start in ["transpose", "random"]:
        # A schedule that stops learning once the first layer has had its turn.
        dbn = pz.DBN([6, 3, 9])
        stopping = lambda done, dbn=dbn: float(len(dbn.history.fits) == 1) * min(1, 2 - 2 * done)  # noqa: E731
        dbn.fit(rows, method="pcd", start=start, epochs=200, schedule=stopping, seed=0)
        scores[start] = dbn.log_likelihood(rows).value
        assert len(dbn.top.weight[:, 6:].unique(dim=1).T) == 3
    assert scores["transpose"] == pytest.approx(rbm.log_likelihood(rows).value, abs=0.01)
    assert scores["random"] < scores["transpose"] - 0.05


@pytest.mark.parametrize("sizes", [[3, 4], *SHAPES])
def test_samples_chains_and_posteriors_follow_the_model(sizes, on_path):
    dbn = on_path(random_dbn(sizes, 0.7))
    joint = log_joint(dbn).exp().detach().numpy()
    assert_follows(dbn.sample(20_000, seed=0).cpu(), joint.sum(1))
    moved = dbn.gibbs({"x": torch.zeros(10_000, 3)}, steps=25, seed=0)
    assert_follows(join(moved, dbn.layers).cpu(), joint.ravel())
    for method in ["exact", "gibbs"]:
        draws = dbn.posterior(ROWS[-1:], method, chains=5000, draws=1, seed=0).draws
        found = np.hstack([draws[layer].values[:, 0, 0] for layer in list(dbn.layers)[1:]])
        assert_follows(found, joint[-1] / joint[-1].sum())


@pytest.mark.parametrize("kept", ["x", "h1"])
def test_label_units_are_drawn_and_weighed_as_one_group(kept, on_path):
    dbn = on_path(random_dbn([2, 2], classes=3))
    energy, generator = dbn.top.energy(), dbn._generator(0)
    begun = {kept: exact.sample(energy, 1, generator)[kept].repeat(20_000, 1)}
    start = {layer: torch.full_like(bias, 0.3) for layer, bias in energy.biases.items()}
    chains = make_chains(energy, begun, generator, start).sweep(30)
    labels, below = chains.layer("x")[:, 2:], chains.layer("x")[:, :2]
    assert (labels.sum(1) == 1).all()
    coded = torch.cat([labels[:, 2:], labels[:, 1:2], below, chains.layer("h1")], dim=1)
    assert_follows(coded.cpu(), log_joint(dbn, by_class=True).exp().detach().numpy().ravel())
    betas, state = torch.tensor([0.2, 0.9]), {kept: chains.layer(kept)}
    old, new = (energy.temper(beta.to(below), start).score(state) for beta in betas)
    torch.testing.assert_close(
        chains.log_ratio(*betas[:, None]), (new - old).double(), atol=1e-5, rtol=0
    )


def test_trained_rbms_under_a_new_top_are_kept():
    below = random_rbm(3, 2)
    dbn = pz.DBN.from_rbms([below, pz.RBM(2, 4)]).fit(ROWS, method="pcd", epochs=2)
    assert torch.equal(dbn.weights[0], below.weight.T)
    assert [fit["stage"] for fit in dbn.history.fits] == ["h2"]


def test_label_units_classify_by_free_energy_and_generate_a_class():
    shallow = random_dbn([3, 4], classes=3)
    truth = log_joint(shallow, by_class=True).logsumexp(2).softmax(0).T.detach()
    torch.testing.assert_close(shallow.predict_proba(ROWS), truth.float())
    deep = random_dbn([3, 2, 3], classes=3)
    given_class = log_joint(deep, by_class=True)[1].logsumexp(1).softmax(0).detach().numpy()
    assert_follows(deep.sample(20_000, label="class 1", seed=0), given_class)


@pytest.mark.parametrize("method", ["pcd", "up-down", "rws"])
def test_label_units_learn_from_a_few_labelled_rows(method):
    rows, centres = noisy_prototypes(600, 12, 3), noisy_prototypes(600, 12, 3, noise=0)
    labels = np.array(["ant", "bee", "cat"])[np.unique(centres, axis=0, return_inverse=True)[1]]
    few = [label if n < 100 else None for n, label in enumerate(labels[:400])]
    dbn = pz.DBN([12, 8, 16]).fit(rows[:400], labels=few, method=method, epochs=150, seed=0)
    assert (dbn.predict(rows[400:]) == labels[400:]).mean() > 0.9
    assert (dbn.predict(dbn.sample(200, label="bee", seed=0)) == "bee").mean() > 2 / 3


@pytest.mark.parametrize("method", ["up-down", "rws", "vimco"])
def test_fine_tuning_unties_the_weights_and_raises_the_likelihood(method, on_path):
    rows = noisy_prototypes(500, 10, noise=0.05)
    dbn = on_path(pz.DBN([10, 5, 4, 6])).fit(rows, method="cd", epochs=8, seed=0)
    before = dbn.log_likelihood(rows).value
    assert torch.equal(dbn.weights[0].T, dbn.recognition.layers[0].weights[0])
    dbn.fit(rows, method=method, epochs=120, tuning_rate=0.03, seed=0)
    assert dbn.log_likelihood(rows).value > before + 1
    assert not torch.equal(dbn.weights[0].T, dbn.recognition.layers[0].weights[0])
    assert [fit["stage"] for fit in dbn.history.fits] == ["h1", "h2", "h3", "fine-tuning"]


def test_fine_tuning_that_does_harm_is_not_kept():
    rows = noisy_prototypes(500, 10, noise=0.05)
    dbn = pz.DBN([10, 5, 12]).fit(rows, method="pcd", epochs=300, seed=0)
    before = copy.deepcopy(dbn)
    dbn.fit(rows, method="up-down", epochs=5, tuning_rate=20, schedule="constant", seed=0)
    torch.testing.assert_close(list(dbn.parameters()), list(before.parameters()))


@pytest.mark.parametrize("classes", [0, 2])
def test_pyro_enumerates_it_exactly_with_the_right_gradients(classes):
    dbn, loss = random_dbn([3, 2, 2], classes=classes), TraceEnum_ELBO(max_plate_nesting=1)
    cases = [
        (config_enumerate(dbn.model), lambda x: None, log_joint(dbn).logsumexp(1)),
        (dbn.model, config_enumerate(dbn.guide), dbn_elbo(dbn)),
    ]
    for model, guide, truth in cases[: 1 if classes else 2]:
        found, expected = -loss.differentiable_loss(model, guide, ROWS[:5]), truth[:5].sum()
        assert found.item() == pytest.approx(expected.item(), abs=1e-4)
        gradients = (flat_gradient(value, dbn.parameters()) for value in (found, expected))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_predictive_do_and_render_model():
    pyro.set_rng_seed(0)
    dbn = random_dbn([3, 2, 2], name="net")
    joint = log_joint(dbn).exp().detach().numpy()
    assert_follows(Predictive(dbn.model, num_samples=1)(rows=20_000)["net.x"][0], joint.sum(1))
    forced = poutine.do(dbn.model, {"net.h2": torch.ones(20_000, 2)})()["x"]
    assert_follows(forced, joint[:, 3::4].sum(1) / joint[:, 3::4].sum())
    graph = pyro.render_model(dbn.model, (ROWS,)).source
    assert '"net.h2" -> "net.h1"' in graph
    assert '"net.h1" -> "net.x"' in graph


@pytest.mark.parametrize("loss", [Trace_ELBO, pz.inference.VIMCO, pz.inference.WakeSleep])
def test_svi_trains_every_part(loss):
    pyro.set_rng_seed(0)
    dbn, rows = (
        random_dbn([3, 2, 2], weight_prior=3.0 if loss is Trace_ELBO else None),
        ROWS[[0, 7] * 20],
    )
    before = copy.deepcopy(dbn)
    svi = SVI(dbn.model, dbn.guide, Adam({"lr": 0.05}), loss())
    for _ in range(80):
        svi.step(rows)
    assert dbn.log_likelihood(rows).value > before.log_likelihood(rows).value + 0.5
    assert not any(map(torch.equal, dbn.parameters(), before.parameters()))


def test_lifted_rows_are_drawn_layer_by_layer():
    stack = [random_rbm(3, 2, 2.0), random_rbm(2, 3, 2.0, seed=1)]
    first, second = (np.exp(oracle.joint_scores(rbm)) for rbm in stack)
    expected = first[-1] / first[-1].sum() @ (second / second.sum(1, keepdims=True))
    energies = [rbm.energy() for rbm in stack]
    assert_follows(stacking.lift(energies, torch.ones(20_000, 3), make_generator(0)), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pz.DBN.from_rbms([pz.RBM(3, 2), pz.RBM(4, 2)]), "2 hidden units, but RBM 1 has 4"),
        (lambda: pz.DBN([4, 2, 2]).fit(ROWS), "3 columns; the model has 4"),
        (lambda: pz.DBN([3, 2, 2]).fit(ROWS, labels=[0, 1]), "2 labels for 8 rows"),
        (lambda: pz.DBN([3, 2, 2]).fit(ROWS, labels=["a"] * 8), "number of classes"),
        (lambda: pz.DBN([3, 2, 2]).fit(ROWS, method="nvil"), "unknown method"),
        (lambda: pz.DBN([3, 40, 40]).fit(ROWS, method="exact"), "too large"),
        (lambda: pz.DBN([3, 2, 2]).predict(ROWS), "learned no labels"),
        (lambda: pz.DBN([3, 2, 2]).sample(1, label=0), "no label units"),
        (lambda: random_dbn([3, 2], classes=2).sample(1, label="cat"), "unknown class 'cat'"),
        (lambda: random_dbn([3, 2], classes=2).gibbs(ROWS), "label units"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_discrimination_follows_the_gradient_of_the_labels_conditional():
    top, generator = TopRBM(4, 5, 3).double(), torch.Generator().manual_seed(0)
    below, labels = torch.rand(6, 4, generator=generator).round().double(), torch.arange(6) % 3
    classes, live = torch.eye(3).double(), top.energy(live=True)
    scores = [live.score({"x": torch.cat([below, c.expand(6, -1)], 1)}) for c in classes]
    objective = torch.stack(scores, 1).log_softmax(1)[range(6), labels].mean()
    slopes = torch.autograd.grad(objective, live.parameters)
    expected = [p.detach() + 2 * 0.1 * s for p, s in zip(live.parameters, slopes, strict=True)]
    idle = SimpleNamespace(parameters=top.energy().parameters, learn=lambda *_: None)
    rows = torch.cat([below, classes[labels]], 1).unsqueeze(0)
    HybridLearner(idle, top.energy(), 3, 2).learn(rows, torch.ones(6).double() / 6, 0.1, 0)
    torch.testing.assert_close(top.energy().parameters, expected)
