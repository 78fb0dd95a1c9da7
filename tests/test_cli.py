import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from oracle import noisy_prototypes, random_rbm

import pgmzoo as pz
from pgmzoo.cli.main import main

ROWS = noisy_prototypes(300, 6)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS.astype(int), columns=list("abcdef")).to_csv("rows.csv", index=False)
    np.save("pixels.npy", (55 + 145 * ROWS).astype(np.uint8))
    random_rbm(6, 3).save("old.safetensors")
    return lambda command: (main(command.split()), *capsys.readouterr())


def test_fit_evaluate_and_sample_agree_with_python(run):
    assert run("fit rbm rows.csv --hidden 4 --epochs 50 --seed 0 --out m.safetensors")[0] == 0
    rbm = pz.RBM(6, 4).fit(ROWS, epochs=50, seed=0)
    printed = json.loads(run("evaluate m.safetensors rows.csv --json")[1])
    assert printed["value"] == pytest.approx(rbm.log_likelihood(ROWS).value, abs=1e-5)
    assert printed.keys() == {"value", "interval", "kind", "method", "details"}
    assert "method: ais" in run("evaluate m.safetensors rows.csv --method ais")[1]
    run("sample m.safetensors -n 5 --seed 1 --out drawn.csv.gz")
    drawn = pd.read_csv("drawn.csv.gz")
    assert drawn.to_numpy().tolist() == rbm.sample(5, seed=1).tolist()
    assert run("sample m.safetensors -n 5 --seed 1")[1] == drawn.to_csv(index=False)


def test_an_sbn_is_fitted_evaluated_and_sampled(run):
    assert run("fit sbn rows.csv --hidden 4 2 --method vimco --epochs 5 --seed 0 --out m")[0] == 0
    sbn = pz.SBN([6, 4, 2]).fit(ROWS, method="vimco", epochs=5, seed=0)
    printed = json.loads(
        run("evaluate m rows.csv --method importance --particles 9 --seed 0 --json")[1]
    )
    expected = sbn.log_likelihood(ROWS, "importance", particles=9, seed=0)
    assert (printed["value"], printed["kind"]) == (
        pytest.approx(expected.value, abs=1e-3),
        "lower bound",
    )
    assert len(run("sample m -n 5")[1].splitlines()) == 6


def test_pixels_can_be_rescaled_and_binarized(run):
    assert run("fit rbm pixels.npy --divide-by 255 --hidden 2 --epochs 1 --out m")[0] == 0
    binarized = run("evaluate m pixels.npy --divide-by 255 --binarize threshold")
    assert binarized == run("evaluate m rows.csv")
    assert run("evaluate m pixels.npy --divide-by 255 --binarize sample") != binarized


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit rbm absent.csv --out m", "absent.csv: No such file"),
        ("fit rbm pixels.npy --out m", "--divide-by 255"),
        ("fit rbm rows.csv --out old.safetensors", "--force"),
        ("fit rbm rows.csv --out rows.csv --force", "also an input"),
        ("fit rbm rows.csv --out absent/m", "folder does not exist"),
        ("fit rbm rows.csv --hidden -1 --out m", "n_hidden"),
        ("evaluate old.safetensors pixels.npy --divide-by 255", "grey values"),
        ("fit rbm rows.csv --hidden 4,2 --out m", "one hidden layer"),
        ("evaluate old.safetensors rows.csv --particles 5", "--particles does not apply"),
        ("evaluate rows.csv rows.csv", "not a model file"),
        ("evaluate old.safetensors old.safetensors", "cannot read"),
        ("sample old.safetensors --out rows.xyz", "cannot tell the format"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(run, tmp_path, command, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, error = run(command)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert cause in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "pgmzoo", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--hidden" in result.stdout
    assert "torch" not in result.stderr


def test_the_demo_shows_ais_beside_the_exact_value(run, tmp_path):
    (tmp_path / "pgmzoo-demo.png").write_text("mine")
    status, out, _ = run("demo")
    exact, estimate, low, high, independent = map(float, re.findall(r"-\d+\.\d{3}", out))
    assert status == 0
    assert abs(estimate - exact) < high - low < 0.2
    assert exact > independent + 4
    assert (tmp_path / "pgmzoo-demo.png").read_text() == "mine"
    assert matplotlib.image.imread("pgmzoo-demo-2.png").std() > 0.1


@pytest.mark.parametrize(("units", "low"), [("bernoulli", 0), ("spin", -1)])
def test_a_general_machine_is_fitted_scored_and_sampled(run, units, low):
    rows = np.where(ROWS, 1, low)
    np.savetxt("own.csv", rows, "%d", ",")
    assert run(f"fit bm own.csv --units {units} --epochs 20 --seed 0 --out m")[0] == 0
    machine = pz.BoltzmannMachine(6, units=units).fit(rows, epochs=20, seed=0)
    printed = json.loads(run("evaluate m own.csv --json")[1])
    assert printed["value"] == pytest.approx(machine.log_likelihood(rows).value, abs=1e-5)
    for name in "drawn.csv", "drawn.npy", "drawn.idx":
        run(f"sample m -n 9 --seed 1 --out {name}")
        assert pz.read_data(name).tolist() == machine.sample(9, seed=1).tolist()
    assert run("sample m -n 9 --seed 1")[1] == Path("drawn.csv").read_text()


@pytest.mark.parametrize("family", ["rbm", "sbn"])
def test_real_and_categorical_columns_with_empty_cells(run, family):
    frame = pd.DataFrame(
        {"size": 5 * ROWS[:, 0] + np.sin(range(300)), "kind": 3 + ROWS[:, 1:3].sum(1)}
    )
    frame.mask(np.eye(300, 2, dtype=bool)).to_csv("own.csv", index=False)
    assert run(f"fit {family} own.csv --units auto --hidden 3 --epochs 3 --out m")[0] == 0
    model, printed = pz.load("m"), json.loads(run("evaluate m own.csv --json")[1])
    assert model.visible == ["gaussian", "categorical"]
    assert printed["value"] == pytest.approx(model.log_likelihood(pd.read_csv("own.csv")).value)
    for name in "drawn.csv", "drawn.npy", "drawn.idx":
        run(f"sample m -n 9 --seed 1 --out {name}")
        np.testing.assert_allclose(pz.read_data(name), model.sample(9, seed=1), rtol=1e-6)


def test_a_category_that_looks_like_a_formula_is_written_as_text(run):
    pz.RBM(1, 1, "categorical").fit([["=1+1"]], epochs=1).save("m")
    assert run("sample m -n 1")[1] == "'=1+1\n"


def test_a_hopfield_net_is_left_to_python(run):
    pz.Hopfield(6).fit(ROWS[:1]).save("net")
    assert "is a Hopfield, which only Python" in run("sample net")[2]


def test_deep_models_are_fitted_sampled_and_compared(run):
    for family in "dbn", "dbm":
        code, printed, _ = run(f"fit {family} rows.csv --hidden 4 3 --epochs 5 --out {family}")
        assert (code, printed.count("stopped after")) == (0, 3)
        assert run(f"sample {family} -n 3")[1].startswith("a,b,c,d,e,f\n")
    assert run("fit dbm rows.csv --hidden 4,3 --pretraining none --epochs 1 -o m")[1][:5] == "joint"
    table = json.loads(run("compare dbn dbm old.safetensors rows.csv --json")[1])
    expected = {name: pz.load(name).log_likelihood(ROWS).value for name in ["dbn", "dbm"]}
    assert {line["model"]: line["value"] for line in table[:2]} == pytest.approx(expected)
    assert "between bounds" in run("compare dbn dbm rows.csv --method elbo")[1]


def test_a_class_is_sampled_by_its_name(run):
    dbn = pz.DBN([6, 4]).fit(ROWS, labels=ROWS[:, 0].astype(int) + 7, epochs=5)
    dbn.save("dbn")
    run("sample dbn -n 9 --label 8 --seed 0 --out drawn.npy")
    assert np.load("drawn.npy").tolist() == dbn.sample(9, label=8, seed=0).tolist()
    assert "unknown class '9'" in run("sample dbn --label 9")[2]
