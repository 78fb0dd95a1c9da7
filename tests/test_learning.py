import copy
import itertools
import pickle
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
import torch
from oracle import all_states, noisy_prototypes, random_rbm

import pgmzoo as pz
from pgmzoo.core.randomness import make_generator
from pgmzoo.evaluation.balancing import balance
from pgmzoo.evaluation.partition import Annealer
from pgmzoo.inference import contrastive, training
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.compiled_learning import CompiledLearner, fastest
from pgmzoo.models import options as fit_options

ONE_PLAIN_STEP = {"valid": False, "epochs": 1, "centered": False, "weight_decay": 0}
ONE_PLAIN_STEP |= {"learning_rate": 1.0, "schedule": "constant"}


def change(rbm, rows, **options):
    """What a fit adds to the visible bias, the hidden bias and the weight."""
    fitted = copy.deepcopy(rbm).fit(rows, **(ONE_PLAIN_STEP | options)).cpu()
    weight, visible, hidden = map(
        np.subtract, oracle.arrays(fitted), oracle.arrays(copy.deepcopy(rbm).cpu())
    )
    return [visible, hidden, weight]


def flat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 0)])
def test_the_exact_gradient_with_row_weights(shape):
    rbm, rows = random_rbm(*shape), all_states(shape[0])[:7]
    weights = np.array([0.5, 2, 0, 1, 3, 0.1, 1])
    expected = oracle.likelihood_gradient(rbm, rows, weights)
    found = change(rbm, rows, weights=weights, method="exact")
    np.testing.assert_allclose(flat(found), flat(expected), atol=1e-5)


@pytest.mark.parametrize("method", ["cd", "pcd", "pt"])
def test_long_chains_give_the_exact_gradient_on_average(on_path, method):
    rbm, rows = random_rbm(4, 3, 0.7), noisy_prototypes(101, 4)
    expected = flat(oracle.likelihood_gradient(rbm, rows.astype(float), np.ones(101)))
    options = {"method": method, "k": 25, "chains": 70}
    found = np.array([flat(change(on_path(rbm), rows, seed=seed, **options)) for seed in range(40)])
    assert np.abs((found.mean(0) - expected) / found.std(0, ddof=1) * np.sqrt(40)).max() < 4.5


def test_cd_1_takes_one_step_from_the_data(on_path):
    rbm, rows = random_rbm(4, 3, 2.0), np.tile(all_states(4)[5], (20_000, 1))
    after = oracle.transition_matrix(rbm)[5] @ all_states(4)
    found = change(on_path(rbm), rows, method="cd", k=1, batch_size=len(rows), seed=0)[0]
    assert (np.abs(found - (rows[0] - after)) < 4 * np.sqrt(after * (1 - after) / len(rows))).all()


@pytest.mark.parametrize("shape", [(5, 3), (130, 70), (64, 128)])
def test_the_compiled_learner_matches_the_reference(shape):
    """Huge visible biases decide the chains' states, so both learners see the same ones."""
    generator, results = make_generator(0), []
    batches = torch.rand(4, 37, shape[0], generator=generator).round()
    weights = torch.rand(37, generator=generator).softmax(0)
    for compiled in (False, True):
        energy = random_rbm(*shape, scale=0.05).energy()
        energy.biases["x"].sign_().mul_(50)
        phases = contrastive.PersistentChains(2, {"h1": torch.zeros(90, shape[1])}, generator)
        centres = {a: torch.linspace(0.1, 0.6, len(bias)) for a, bias in energy.biases.items()}
        learner = contrastive.ContrastiveLearner(energy, phases, centres, 0.2, 0.05, 0.3)
        if compiled:
            learner = fastest(learner)
            assert isinstance(learner, CompiledLearner)
        learner.learn(batches[:3], weights, 0.02, 0.1)
        learner.learn(batches[3:], weights, 0.01, 0.0)
        results.append(flat(learner.parameters))
    np.testing.assert_allclose(*results, atol=2e-5)


def test_centering_learns_the_same_from_flipped_data():
    rbm, rows = random_rbm(5, 3), noisy_prototypes(50, 5)
    weight, visible_bias, hidden_bias = oracle.arrays(rbm)
    mirror = pz.RBM.from_arrays(-weight, -visible_bias, hidden_bias + weight.sum(0))

    def gap(centered):
        options = ONE_PLAIN_STEP | {
            "method": "exact",
            "epochs": 20,
            "centered": centered,
            "seed": 0,
        }
        first = copy.deepcopy(rbm).fit(rows, **options).log_likelihood(rows).per_row
        second = copy.deepcopy(mirror).fit(1 - rows, **options).log_likelihood(1 - rows).per_row
        return (first - second).abs().max()

    assert gap(True) < 1e-4 < 1e-2 < gap(False)


def test_weight_decay_is_the_gradient_of_its_penalty():
    rbm, rows = random_rbm(5, 3), all_states(5)[:9]
    plain, decayed = (change(rbm, rows, method="exact", weight_decay=d)[2] for d in (0, 0.25))
    np.testing.assert_allclose(decayed - plain, -0.25 * oracle.arrays(rbm)[0], atol=1e-6)


@pytest.mark.parametrize("method", ["exact", "cd", "pcd", "pt"])
def test_every_method_comes_near_the_true_model(method):
    weight = 3 * np.random.default_rng(0).normal(size=(8, 3))
    teacher = pz.RBM.from_arrays(weight, -weight.sum(1) / 2, -weight.sum(0) / 2)
    rows, test = teacher.sample(4000, seed=0), teacher.sample(4000, seed=1)
    student = pz.RBM(8, 6).fit(rows, method=method, epochs=80, seed=0)
    independent = pz.RBM(8, 0).fit(rows, epochs=1, seed=0)
    best = teacher.log_likelihood(test).value
    assert best - student.log_likelihood(test).value < 0.04
    assert best - independent.log_likelihood(test).value > 0.15


def test_101_fair_coins_with_batch_100_stay_fair():
    rows = np.random.default_rng(0).integers(2, size=(101, 12))
    rbm = pz.RBM(12, 6).fit(rows, valid=False, batch_size=100, epochs=300, seed=0)
    assert rbm.sample(5000, seed=0).mean().item() == pytest.approx(rows.mean(), abs=0.02)


def test_constant_columns_keep_everything_finite():
    rows = noisy_prototypes(300, 10)
    rows[:, 0], rows[:, 1] = 0, 1
    for data in (rows, 0 * rows, rows[:1]):
        rbm = pz.RBM(10, 4).fit(data, epochs=300, seed=0)
        assert rbm.log_likelihood(1 - data).per_row.isfinite().all()


def test_grey_values_are_probabilities():
    rows = np.tile([0.1, 0.5, 0.9], (500, 1))
    rbm = pz.RBM(3, 2).fit(rows, epochs=200, seed=0)
    expected = np.where(all_states(3), rows[0], 1 - rows[0]).prod(1)
    np.testing.assert_allclose(np.exp(oracle.log_marginal(rbm)), expected, atol=0.02)


@pytest.mark.parametrize("total", [1, 5000])
def test_weights_can_be_probabilities_or_counts(total):
    target = np.exp(oracle.log_marginal(random_rbm(4, 2, 2.0)))
    weights = target if total == 1 else (total * target).round()
    rbm = pz.RBM(4, 4).fit(all_states(4), weights=weights, seed=0)
    assert target @ (np.log(target) - oracle.log_marginal(rbm)) < 0.01


def test_batches_follow_the_weights_and_cover_each_epoch():
    rows, like = torch.eye(10), torch.zeros(1)
    even = Batches(Sample.of(rows), 4, like, make_generator(0)).take(5)
    assert even.sum((0, 1)).tolist() == [2] * 10
    weights = torch.arange(10.0)
    drawn = Batches(Sample.of(rows, weights), 3, like, make_generator(0)).take(3000).mean((0, 1))
    torch.testing.assert_close(drawn, weights / 45, atol=0.01, rtol=0)
    assert drawn[0] == 0


def test_held_out_rows_are_never_trained_on():
    train, held = Sample.of(torch.eye(200)).split()
    assert len(held.rows) == 20
    assert (train.weights + held.rows.sum(0)).tolist() == [1] * 200


def test_a_sparsity_target_sets_the_hidden_activity():
    rows = noisy_prototypes(500, 30)
    for target in (0.05, 0.6):
        rbm = pz.RBM(30, 12).fit(rows, sparsity_target=target, valid=False, epochs=600, seed=0)
        assert rbm.transform(rows).mean().item() == pytest.approx(target, abs=0.04)


def test_early_stopping_keeps_the_best_validation_likelihood():
    rows = noisy_prototypes(540, 40, noise=0.25)
    train, valid = rows[:40], rows[40:]
    rbm = pz.RBM(40, 14).fit(train, valid=valid, weight_decay=0, seed=0)
    scores = [check["log_likelihood"] for check in rbm.history]
    assert rbm.history.fits[0]["stopped"] == "the validation likelihood fell"
    assert rbm.log_likelihood(valid).value == pytest.approx(max(scores), abs=1e-3)
    overfitted = pz.RBM(40, 14).fit(
        train, valid=valid, weight_decay=0, early_stopping=False, seed=0
    )
    assert overfitted.log_likelihood(valid).value < max(scores) - 1

    def reconstruction_error(model):
        return np.square(model.reconstruct(train).numpy() - train).mean()

    assert reconstruction_error(overfitted) < reconstruction_error(rbm)


def test_the_schedule_sets_the_rate():
    rbm, rows = random_rbm(5, 3), all_states(5)[:9]
    half = change(rbm, rows, method="exact", schedule=lambda done: 0.5)
    np.testing.assert_allclose(2 * flat(half), flat(change(rbm, rows, method="exact")), atol=1e-6)
    for name, factor in training.SCHEDULES.items():
        assert (factor(0), factor(1)) == (1, name == "constant")


def test_the_whole_schedule_fits_into_the_time_limit(monkeypatch):
    ticks = itertools.count()
    clock = SimpleNamespace(monotonic=lambda: next(ticks))
    monkeypatch.setattr(training, "time", clock)
    monkeypatch.setattr(fit_options, "time", clock)
    rbm = pz.RBM(10, 4).fit(noisy_prototypes(50, 10), time_limit=200, seed=0)
    assert 190 < next(ticks) <= 203
    assert rbm.history.fits[0]["stopped"] == "time ran out"
    assert rbm.history[-1]["rate"] < 0.05 * rbm.history[0]["rate"]


@pytest.mark.parametrize(
    "options", [{"learning_rate": 1e38}, {"learning_rate": 1, "weight_decay": 3}]
)
def test_a_run_that_diverges_stops_says_why_and_stays_finite(on_path, options):
    rows = noisy_prototypes(200, 10)
    with pytest.warns(pz.DivergenceWarning, match="lower learning_rate"):
        rbm = on_path(pz.RBM(10, 4)).fit(rows, seed=0, **options)
    assert "diverged" in rbm.history.fits[0]["stopped"]
    assert rbm.history.fits[0]["updates"] < 100
    assert np.isfinite(rbm.log_likelihood(rows).value)


def test_an_interrupted_fit_leaves_a_trained_model():
    def schedule(done):
        if done > 0.5:
            raise KeyboardInterrupt
        return 1.0

    rows, rbm = noisy_prototypes(500, 20), pz.RBM(20, 8)
    with pytest.raises(KeyboardInterrupt):
        rbm.fit(rows, epochs=400, schedule=schedule, seed=0)
    assert rbm.history.fits[0]["stopped"] == "it was interrupted"
    assert rbm.log_likelihood(rows).value > -9


def test_a_second_fit_goes_on_and_so_do_copies():
    rows = noisy_prototypes(500, 20)
    rbm = pz.RBM(20, 8).fit(rows, epochs=100, seed=0)
    first = rbm.log_likelihood(rows).value
    for twin in (copy.deepcopy(rbm), pickle.loads(pickle.dumps(rbm))):
        twin.fit(rows, epochs=1, learning_rate=0.01, seed=1)
        assert twin.log_likelihood(rows).value == pytest.approx(first, abs=0.05)
        assert not torch.equal(twin.weight, rbm.weight)
        assert (len(twin.history.fits), len(rbm.history.fits)) == (2, 1)


def test_a_seed_repeats_a_fit_and_the_data_is_unchanged():
    rows = noisy_prototypes(300, 50)
    before = rows.copy()
    first, second, other = (pz.RBM(50, 40).fit(rows, epochs=60, seed=s).weight for s in (0, 0, 1))
    assert torch.equal(first, second)
    assert not torch.equal(first, other)
    assert np.array_equal(rows, before)


def test_the_progress_bar_shows_only_on_a_terminal_or_when_asked(capsys):
    pz.RBM(5, 2).fit(all_states(5), epochs=5)
    assert capsys.readouterr() == ("", "")
    pz.RBM(5, 2).fit(all_states(5), epochs=5, progress=True)
    assert "100%" in capsys.readouterr().err


def test_balancing_gives_separate_modes_their_share_of_the_data():
    rbm, pattern, _ = oracle.two_modes(100, 10, share=0.02, strength=0.5)
    rows = oracle.two_modes(100, 10, share=0.7, strength=0.5)[0].sample(2000, seed=0)
    energy, generator = rbm.energy(), make_generator(0)
    annealer = Annealer(energy, {"x": rows}, 300_000, generator)
    annealer.run(None, None, 0.05)
    assert balance(energy, annealer, {"x": rows}, generator)
    share = ((rbm.sample(4000, seed=0).numpy() == pattern).mean(1) > 0.5).mean()
    assert share == pytest.approx(0.7, abs=0.08)  # The ridge holds it back a little.
