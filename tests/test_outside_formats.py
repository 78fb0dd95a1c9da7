"""UAI and TSPLIB files."""

import numpy as np
import pytest

import pgmzoo as pz

UAI = "MARKOV\n3\n2 2 2\n3\n1 0\n2 1 0\n2 1 2\n\n2\n0.5 2\n4\n1 2 3 4\n4\n5 1 2 7e0\n"
TSP = "NAME: t\nTYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: {}\n{}\nEOF\n"


@pytest.fixture
def load(tmp_path):
    def written(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return pz.load(tmp_path / name)

    return written


@pytest.mark.parametrize("text", [UAI, "\ufeff" + UAI.lower().replace("\n", "\r\n\r\n")])
def test_a_uai_file_keeps_its_constant(load, text):
    table = np.einsum("a,ba,bc->abc", [0.5, 2], [[1, 2], [3, 4]], [[5, 1], [2, 7]])
    machine = load("net.UAI", text)
    assert machine.log_partition().value == pytest.approx(np.log(table.sum()))
    expected = [table[1].sum(), table[:, 1].sum(), table[:, :, 1].sum()] / table.sum()
    np.testing.assert_allclose(machine.marginals(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2 1 2\n\n", "3 0 1 2\n\n", "higher order"),
        ("2 2 2", "2 3 2", "3 states"),
        ("0.5 2", "0 2", "zero"),
        ("2 7e0", "", "ends too soon"),
        ("7e0", "7 1", "goes on"),
        ("2 1 0", "2 1 1", r"variables \[1, 1\]"),
        ("MARKOV", "", "MARKOV"),
    ],
)
def test_other_uai_files_are_refused(load, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        load("net.uai", UAI.replace(old, new))


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("EUC_2D", "NODE_COORD_SECTION\n2 3.1 0\n1 0 0\n3 0 4e0"),
        ("EXPLICIT", "EDGE_WEIGHT_FORMAT : UPPER_ROW\nEDGE_WEIGHT_SECTION\n3 4\n5"),
        ("EXPLICIT", "EDGE_WEIGHT_FORMAT: LOWER_DIAG_ROW\nEDGE_WEIGHT_SECTION\n0 3 0 4 5 0"),
    ],
)
def test_a_tsplib_file_gives_its_distances(load, kind, body):
    distances = load("t.tsp", TSP.format(kind, body)).distances
    assert distances.tolist() == [[0, 3, 4], [3, 0, 5], [4, 5, 0]]
    with pytest.raises(ValueError, match="should have"):
        load("t.tsp", TSP.format(kind, body + " 1"))


@pytest.mark.parametrize("name", ["DBN_11", "Grids_11", "Segmentation_14"])
def test_uai_instances_get_their_published_answers(data_folder, name):
    path = data_folder / "uai" / name
    machine = pz.load(f"{path}.uai")
    log10_z = float(path.with_suffix(".uai.PR").read_text().split()[-1])
    assert machine.log_partition().value / np.log(10) == pytest.approx(log10_z, rel=5e-6)
    published = np.array(path.with_suffix(".uai.MAR").read_text().split()[2:], float)[2::3]
    np.testing.assert_allclose(machine.marginals(), published, atol=3e-6)


def test_a_geographical_instance_gets_near_its_optimum(data_folder):
    assert 3323 <= pz.load(data_folder / "tsplib/burma14.tsp").solve(seed=0).length < 3323 * 1.02
