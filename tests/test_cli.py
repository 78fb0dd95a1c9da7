import functools
import json
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from oracle import noisy_prototypes, random_rbm

import pgmzoo as pz
from pgmzoo import zoo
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
        ("sample old.safetensors --device cuda:99", "not available"),
        ("sample rbm-nonesuch", "neither a file nor in the zoo"),
        ("impute old.safetensors rows.csv --out pixels.npy", "--force"),
        ("transform old.safetensors rows.csv --id z", "no column 'z'"),
        ("fit rbm rows.csv --checkpoint rows.csv --out m", "another name for --checkpoint"),
        ("fit rbm rows.csv --labels rows.csv --out m", "--labels does not apply"),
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


def test_the_demo_compares_four_families_and_keeps_an_older_picture(run, tmp_path):
    (tmp_path / "pgmzoo-demo.png").write_text("mine")
    printed = json.loads(run("demo --epochs 5 --json")[1])
    values = {line["model"]: line["value"] for line in printed["comparison"]}
    assert values.keys() == {"RBM", "SBN", "DBN", "DBM", "independent pixels"}
    assert values["RBM"] > values["independent pixels"]
    assert (tmp_path / "pgmzoo-demo.png").read_text() == "mine"
    assert matplotlib.image.imread(printed["out"]).std() > 0.1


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


def test_a_hopfield_net_recalls(run):
    Path("patterns.csv").write_text("1,1,1,0,0,0\n")
    Path("probes.csv").write_text("p7,1,0,1,0,0,0\n")
    assert run("fit hopfield patterns.csv --out net")[0] == 0
    assert run("recall net probes.csv --id 0")[1] == "p7,1,1,1,0,0,0\n"
    assert "cannot sample; it can recall" in run("sample net")[2]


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


SURVEY = """\
size,id,kind,smokes,zip
1.50,007,=big,yes,02139
,008,small,no,10001
1234567.891,009,,No,10001
0.1,1e5,none,,10001
"""


@pytest.fixture
def survey(run):
    Path("survey.csv").write_text(SURVEY)
    assert run("fit rbm survey.csv --id id --units auto --hidden 2 --epochs 1 -o m")[0] == 0


@pytest.mark.usefixtures("survey")
def test_impute_leaves_known_cells_as_they_were(run):
    printed = run("impute m survey.csv --id id")[1].replace("'=big", "=big")
    before, after = (np.array([x.split(",") for x in t.split()]) for t in (SURVEY, printed))
    assert after[before != ""].tolist() == before[before != ""].tolist()
    assert float(after[2, 0]) > 0
    assert after[3, 2] in ("=big", "small", "none")
    assert after[4, 3].lower() in ("yes", "no")
    run("impute m survey.csv --id id -o full.csv")
    for name in "full.xlsx", "full.parquet":
        assert json.loads(run(f"impute m survey.csv --id id -o {name} --json")[1])["rows"] == 4
        pd.testing.assert_frame_equal(*(pz.read_data(n, aside="id") for n in (name, "full.csv")))


@pytest.mark.usefixtures("survey")
def test_a_model_says_how_to_read_its_columns(run):
    """Here the zip codes look like numbers, and the columns come in another order."""
    Path("one.csv").write_text("ZIP,smokes,kind,size,id\n10001,no,small,,008\n")
    whole = json.loads(run("transform m survey.csv --id id --json")[1])
    assert json.loads(run("transform m one.csv --id id --json")[1]) == [pytest.approx(whole[1])]
    assert list(whole[1]) == ["id", "h1_0", "h1_1"]
    assert "'id' that the model lacks (see --id)" in run("transform m survey.csv")[2]


def test_an_alignment_is_completed(run):
    Path("in.fasta").write_text(">a\nAC-\n>b\nG?T\n")
    run("fit rbm in.fasta --units categorical --hidden 2 --epochs 1 -o m")
    run("impute m in.fasta -o out.fasta")
    assert Path("out.fasta").read_text() == ">a\nAC-\n>b\nGCT\n"


def test_an_autoencoder_gives_codes_and_reconstructions(run):
    fitted = run("fit autoencoder rows.csv --hidden 4 2 --epochs 2 --out m --json")[1]
    assert json.loads(fitted)["out"] == "m"
    for command in "transform", "reconstruct":
        run(f"{command} m rows.csv -o {command}.npy")
        expected = getattr(pz.load("m"), command)(ROWS)
        np.testing.assert_allclose(np.load(f"{command}.npy"), expected, atol=1e-6)


def test_a_dbn_learns_a_label_column(run):
    kinds = np.where(ROWS[:, 0], "cat", "dog")
    pd.read_csv("rows.csv").assign(kind=kinds).to_csv("pets.csv")
    assert run("fit dbn pets.csv --label kind --hidden 8 --epochs 100 --seed 0 -o m")[0] == 0
    run("predict m pets.csv --label kind -o answers.csv")
    answers = pd.read_csv("answers.csv", index_col=0)
    assert answers["kind"].tolist() == kinds.tolist()
    assert (answers["prediction"] == kinds).mean() > 0.8


def test_a_network_is_queried_sampled_and_scored(run):
    Path("net.bif").write_text(
        "variable rain { type discrete [ 2 ] { yes, no }; }"
        "variable wet { type discrete [ 2 ] { None, 1 }; }"
        "probability ( rain ) { table 0.2, 0.8; }"
        "probability ( wet | rain ) { (yes) 0.1, 0.9; (no) 0.7, 0.3; }"
    )
    found = json.loads(run("query net.bif rain --given wet=1 --json")[1])
    assert found == pytest.approx({"yes": 3 / 7, "no": 4 / 7})
    run("sample net.bif -n 50 --seed 0 -o drawn.csv")
    net, scored = pz.load("net.bif"), json.loads(run("evaluate net.bif drawn.csv --json")[1])
    assert scored["value"] == pytest.approx(net.log_likelihood(net.sample(50, seed=0)).value)


def test_a_salesman_goes_round_a_square(run):
    Path("square.tsp").write_text(
        "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 9 9\n3 0 9\n4 9 0\n"
    )
    tour = json.loads(run("solve square.tsp --steps 200 --seed 0 --json")[1])
    assert (tour["length"], tour["cities"][2]) == (36, 2)


def test_the_zoo_is_listed_and_a_file_comes_before_it(run, tmp_path, monkeypatch):
    (folder := tmp_path / "zoo").mkdir()
    monkeypatch.setattr(zoo, "_FOLDER", folder)
    pz.RBM(2, 1).save(folder / "tiny.safetensors")
    score = {"of": "a test", **pz.RBM(2, 1).log_likelihood([[0, 1]]).as_dict()}
    card = {"model": "RBM", "data": "bits", "recipe": "models/tiny.py", "score": score}
    (folder / "tiny.json").write_text(json.dumps(card))
    assert f"recipe: models/tiny.py\n  score:  {score['value']:.4g}" in run("list")[1]
    assert [entry["name"] for entry in json.loads(run("list --json")[1])] == ["tiny"]
    assert run("sample tiny -n 1")[1].count(",") == 1
    assert "which has tiny" in run("sample huge")[2]
    Path("old.safetensors").rename("tiny")
    assert pz.load("tiny").n_visible == 6


def test_a_large_array_is_fitted_from_the_disk(run, monkeypatch):
    monkeypatch.setattr("pgmzoo.io.data._LARGE", 100)
    np.save("rows.npy", ROWS.astype(np.uint8))
    seen, fit = [], pz.RBM.fit

    @functools.wraps(fit)
    def watched(model, data, **options):
        seen.append(type(data))
        return fit(model, data, **options)

    monkeypatch.setattr(pz.RBM, "fit", watched)
    assert run("fit rbm rows.npy --hidden 2 --epochs 1 -o m")[0] == 0
    assert seen == [np.memmap]


def test_a_checkpoint_is_resumed_without_force(run):
    for out in "first", "second":
        assert run(f"fit rbm rows.csv --hidden 2 --epochs 2 --checkpoint run -o {out}")[0] == 0
    assert pz.load("first").weight.equal(pz.load("second").weight)


def test_only_the_first_rank_prints_and_writes(run, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert run("sample old.safetensors -o drawn.csv") == (0, "", "")
    assert run("evaluate old.safetensors rows.csv") == (0, "", "")
    assert not Path("drawn.csv").exists()


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet"])
def test_impute_fills_columns_that_are_empty_throughout(run, out):
    Path("few.csv").write_text("0,1,,1,0,\n1,,,0,1,\n1,0,,0,0,\n")
    assert run(f"impute old.safetensors few.csv --out {out}")[0] == 0
    gaps = np.genfromtxt("few.csv", delimiter=",")
    expected = pz.load("old.safetensors").impute(gaps)
    np.testing.assert_allclose(pz.read_data(out, header=False), expected, rtol=1e-6)


def test_impute_keeps_the_type_of_stored_categories(run):
    days = pd.to_datetime(["2024-01-02", None, "2024-01-03"] * 4)
    pd.DataFrame({"day": days, "zip": pd.array([10, 20, None] * 4)}).to_parquet("days.parquet")
    run("fit rbm days.parquet --units auto --text zip --hidden 2 --epochs 1 --out m")
    assert run("impute m days.parquet --out whole.parquet")[0] == 0
    whole = pd.read_parquet("whole.parquet")
    assert [kind.kind for kind in whole.dtypes] == ["M", "i"]
    assert run("impute m days.parquet")[1].splitlines()[1] == "2024-01-02,10"
    assert set(whole["day"]) == set(days.dropna())


@pytest.mark.parametrize("flags", ["", "--id name --id NAME"])
def test_the_label_column_is_found_among_all_that_are_set_aside(run, flags):
    frame = pd.read_csv("rows.csv").assign(name=["x", "y", "z"] * 100, kind=["p", "q"] * 150)
    frame.set_index("name").to_parquet("pets.parquet")
    fit = "fit dbn pets.parquet --label Kind --hidden 2 2 --method pcd --epochs 1 --out m"
    assert run(f"{fit} {flags}")[0] == 0
    assert list(pz.load("m").label_units) == ["p", "q"]
