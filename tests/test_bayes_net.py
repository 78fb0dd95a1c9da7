import itertools
import math
from pathlib import Path

import numpy as np
import pyro
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_follows
from pyro.infer import Predictive, TraceEnum_ELBO, config_enumerate

import pgmzoo as pz

EITHER = pz.BayesNet(
    {"C": [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], "A": [0.5, 0.5], "B": [0.5, 0.5]}, {"C": ["A", "B"]}
)
BIF = """
// Lawns.
network "lawn" { property "by; nobody"; }
variable rain { type discrete [ 2 ] { yes, no }; property position = (1, 2); }
VARIABLE "wet" { type discrete[3] { "<5" "5-12" "12+" }; }
variable slip { type discrete [ 2 ] { yes, no }; }
probability ( rain ) { table 0.2, 0.8; }
probability ( "wet" "rain" ) { table 0.1 0.33  0.2 0.33  0.7 0.33; } /* The child counts slowest. */
probability ( slip | wet, rain ) { default 0.0, 1.0; (12+, yes) 0.4, 0.6; }
"""


def random_net(seed, count=6, zeros=0.0):
    rng = np.random.default_rng(seed)
    sizes, tables, parents = rng.integers(1, 4, count), {}, {}
    for child in rng.permutation(count):
        above = [n for n in rng.permutation(child) if rng.random() < 0.5]
        table = rng.dirichlet(np.ones(sizes[child]), sizes[above])
        table *= (rng.random(table.shape) > zeros) | (table == table.max(-1, keepdims=True))
        tables[f"v{child}"], parents[f"v{child}"] = (
            table / table.sum(-1, keepdims=True),
            [f"v{n}" for n in above],
        )
    return pz.BayesNet(tables, parents)


def brute_force(net, variable, evidence):
    """P(variable, evidence)."""
    totals, tables = np.zeros(len(net.states[variable])), net.tables
    for codes in itertools.product(*(range(len(net.states[v])) for v in net.variables)):
        row = dict(zip(net.variables, codes, strict=True))
        if all(net.states[v][row[v]] == state for v, state in evidence.items()):
            totals[row[variable]] += math.prod(
                t[tuple(row[p] for p in [*net.parents[v], v])] for v, t in tables.items()
            )
    return totals


def values(answer):
    return np.array(list(answer.values()))


@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-12), ("gibbs", 0.006)])
def test_explaining_away(method, tolerance):
    for evidence, expected in [({}, 1 / 2), ({"C": 1}, 2 / 3), ({"C": 1, "A": 1}, 1 / 2)]:
        assert EITHER.query("B", evidence, method, seed=0)[1] == pytest.approx(
            expected, abs=tolerance
        )
    # One variable at a time, a chain could never leave A = B = C = 0.
    assert EITHER.query("C", {}, method, seed=0)[1] == pytest.approx(3 / 4, abs=tolerance)


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.0, 0.5]),
    st.integers(0, 5),
    st.sets(st.integers(0, 5)),
)
def test_exact_queries_match_brute_force(seed, zeros, asked, known):
    net, evidence = random_net(seed, zeros=zeros), {f"v{n}": 0 for n in known}
    joint = brute_force(net, f"v{asked}", evidence)
    if joint.sum() == 0:
        with pytest.raises(ValueError, match="impossible"):
            net.query(f"v{asked}", evidence)
    else:
        np.testing.assert_allclose(values(net.query(f"v{asked}", evidence)), joint / joint.sum())


@pytest.mark.parametrize("seed", range(6))
def test_gibbs_matches_brute_force_where_tables_have_zeros(seed):
    net = random_net(seed, 7, zeros=0.6)
    evidence = net.sample(1, seed=0).iloc[0][["v5", "v6"]]
    joint = brute_force(net, "v1", evidence)
    found = np.array(
        [
            values(net.query("v1", evidence, "gibbs", chains=100, steps=40, seed=s))
            for s in range(12)
        ]
    )
    assert (abs(found.mean(0) - joint / joint.sum()) <= 5 * found.std(0) / 12**0.5 + 1e-9).all()


def test_gibbs_says_when_it_cannot_mix():
    copy, rare = np.eye(2), [[1 - 1e-9, 1e-9], [1 - 1e-9, 1e-9]]
    tables = {
        "a": [0.5, 0.5],
        "b": copy,
        "gate": [1 - 1e-4, 1e-4],
        "seen": [rare, [[0, 1], [0.5, 0.5]]],
    }
    net = pz.BayesNet(tables, {"b": "a", "seen": ["gate", "b"]})
    with pytest.warns(pz.MixingWarning):
        net.query("a", {"seen": 1}, "gibbs", seed=0)


def test_mean_field_is_exact_for_one_free_variable_and_warns_of_zeros():
    net = random_net(3)
    evidence = {f"v{n}": 0 for n in (0, 1, 3, 4, 5)}
    np.testing.assert_allclose(
        *(values(net.query("v2", evidence, m)) for m in ("mean-field", "exact"))
    )
    with pytest.warns(UserWarning, match="may be far off"):
        assert EITHER.query("B", {"C": 1, "A": 0}, "mean-field")[1] == pytest.approx(1)


def test_much_evidence_does_not_underflow():
    tables = {"cause": [0.5, 0.5]} | {
        f"s{n}": [[0.999, 0.001], [0.001, 0.999]] for n in range(1001)
    }
    net = pz.BayesNet(tables, {f"s{n}": ["cause"] for n in range(1001)})
    assert net.query("cause", {f"s{n}": n % 2 for n in range(1001)})[0] == pytest.approx(0.999)


def test_the_pyro_program_samples_and_likelihood_agree():
    pyro.set_rng_seed(0)
    loss = TraceEnum_ELBO(max_plate_nesting=0)
    marginals = loss.compute_marginals(config_enumerate(EITHER.model), lambda _: None, {"C": 1})
    assert marginals["B"].probs[1].item() == pytest.approx(2 / 3)
    expected = np.array([1, 0, 0, 0, 0, 1, 1, 1]) / 4
    drawn = Predictive(EITHER.model, num_samples=4000, parallel=True)()
    assert_follows(np.stack([drawn[variable].flatten() for variable in "CAB"], axis=1), expected)
    frame = EITHER.sample(4000, seed=0)
    assert_follows(frame, expected)
    assert EITHER.log_likelihood(frame).value == pytest.approx(math.log(1 / 4))


def test_a_bif_file_is_read_saved_and_loaded(tmp_path):
    (tmp_path / "lawn.BIF").write_text(BIF)
    pz.load(tmp_path / "lawn.BIF").save(tmp_path / "lawn.safetensors")
    for path in (
        tmp_path / "lawn.safetensors",
        Path(__file__).parent / "formats" / "bayes-net-1.safetensors",
    ):
        net = pz.load(path)
        assert net.query("wet", {"rain": "no"}) == pytest.approx(
            dict.fromkeys(["<5", "5-12", "12+"], 1 / 3)
        )
        assert net.query("slip")["yes"] == pytest.approx(0.2 * 0.7 * 0.4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.2, 0.8", "0.2, 0.7", "sums to 0.9"),
        ("(12+, yes)", "(13, yes)", "unknown state"),
        ("0.4, 0.6", "1.0", "wrong numbers"),
        ("default 0.0, 1.0;", "", r"no row for \['<5', 'yes'\]"),
        ("wet, rain )", "wet, snow )", "unknown variable 'snow'"),
        ("( rain ) { table", "( rain | slip ) { default", "cycle"),
        ("0.6; }", "0.", "'slip' has no table"),
        (BIF, "a,b\n0,1", "no discrete variable"),
    ],
)
def test_a_faulty_bif_file_names_the_cause(tmp_path, old, new, cause):
    (tmp_path / "lawn.bif").write_text(BIF.replace(old, new))
    with pytest.raises(ValueError, match=cause):
        pz.load(tmp_path / "lawn.bif")


def dense_net():
    pairs = {f"{a}-{b}": [str(a), str(b)] for a, b in itertools.combinations(range(36), 2)}
    tables = {str(n): [0.5, 0.5] for n in range(36)} | dict.fromkeys(pairs, np.full((2, 2, 2), 0.5))
    return pz.BayesNet(tables, pairs).query("0", dict.fromkeys(pairs, 0))


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        *[
            (lambda m=method: EITHER.query("B", {"A": 1, "C": 0}, m), "impossible")
            for method in ("exact", "gibbs", "mean-field")
        ],
        (lambda: EITHER.query("D"), "unknown variable 'D'"),
        (lambda: EITHER.query("A", {"D": 1}), "unknown variable 'D'"),
        (lambda: EITHER.model({"D": 1}), "unknown variable 'D'"),
        (lambda: EITHER.query("A", {"C": "yes"}), "unknown state 'yes' of 'C'"),
        (
            lambda: pz.BayesNet({"a": np.eye(2), "b": np.eye(2)}, {"a": "b", "b": "a"}),
            "cycle: a → b → a",
        ),
        (
            lambda: pz.BayesNet({"a": [1, 0], "b": [[1, 0], [1, 1]]}, {"b": "a"}),
            "given {'a': 1} sums to 2",
        ),
        (lambda: pz.BayesNet({"a": [1.5, -0.5]}), "probabilities"),
        (lambda: pz.BayesNet({"a": [1, 0], "b": [1, 0]}, {"b": "a"}), "shape"),
        (dense_net, "too large for the exact method"),
    ],
)
def test_mistakes_name_their_cause(action, cause):
    with pytest.raises(ValueError, match=cause):
        action()


@pytest.mark.parametrize(
    "evidence", [{}, {"xray": "yes", "asia": "yes"}, {"dysp": "yes", "smoke": "no"}]
)
def test_the_sampler_matches_exact_inference_on_asia(data_folder, evidence):
    net = pz.load(data_folder / "bif/asia.bif")
    for variable in ("tub", "lung", "either"):
        joint = brute_force(net, variable, evidence)
        np.testing.assert_allclose(values(net.query(variable, evidence)), joint / joint.sum())
        np.testing.assert_allclose(
            values(net.query(variable, evidence, "gibbs", seed=0)), joint / joint.sum(), atol=0.015
        )


def test_gibbs_says_when_it_never_met_a_rare_cause():
    tables = {"A": [1 - 1e-6, 1e-6], "B": np.eye(2), "E": [[1 - 1e-6, 1e-6], [0, 1]]}
    with pytest.warns(pz.MixingWarning):
        pz.BayesNet(tables, {"B": "A", "E": "B"}).query("A", {"E": 1}, "gibbs", seed=0)


def test_states_are_saved_whole_or_not_at_all(tmp_path):
    pz.BayesNet({"a": [0.2, 0.8]}, states={"a": np.array([3, 5])}).save(tmp_path / "net")
    assert pz.load(tmp_path / "net").query("a") == pytest.approx({3: 0.2, 5: 0.8})
    with pytest.raises(ValueError, match="text or numbers"):
        pz.BayesNet({"a": [1]}, states={"a": [(1, 2)]}).save(tmp_path / "net")
