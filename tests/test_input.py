import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from oracle import noisy_prototypes, random_rbm

import pgmzoo as pz

ROWS = noisy_prototypes(20, 4)
FRAME = pd.DataFrame(ROWS, columns=list("abcd"), index=range(100, 120))


def with_entry(value):
    rows = ROWS.copy()
    rows[3, 2] = value
    return rows


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


@pytest.mark.parametrize(
    "form",
    [
        torch.tensor(ROWS, requires_grad=True),
        torch.tensor(ROWS).to_sparse(),
        ROWS.astype(bool),
        ROWS.astype(">i8"),
        np.asfortranarray(ROWS),
        ROWS[::-1].copy()[::-1],
        read_only(ROWS),
        ROWS.tolist(),
        scipy.sparse.csr_matrix(ROWS),
        scipy.sparse.coo_array(ROWS),
        FRAME,
        FRAME.astype("boolean"),
    ],
)
def test_every_form_of_data_gives_the_same_fit(form):
    fitted, expected = (pz.RBM(4, 2).fit(data, epochs=3, seed=0) for data in (form, ROWS))
    torch.testing.assert_close(fitted.weight, expected.weight)
    assert fitted.log_likelihood(form).value == pytest.approx(expected.log_likelihood(ROWS).value)


@pytest.mark.parametrize("call", ["fit", "log_likelihood", "transform", "reconstruct", "gibbs"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (ROWS[:, :3], "has 3 columns; the model has 4"),
        (ROWS[:0], "no rows"),
        ([], "no rows"),
        (ROWS[0], r"shape \(rows, 4\)"),
        (with_entry(np.inf), "infinite value .* row 3, column 2"),
        (255 * ROWS, "from 0 to 255.*dividing pixels by 255"),
        (2 * ROWS - 1, "from -1 to 1"),
        (ROWS + 1j, "real numbers"),
        (FRAME.assign(c="text"), "column 'c'"),
        ([[0, 1, 0, 1], [0, 1]], "real numbers"),
    ],
)
def test_bad_data_is_refused_and_changes_nothing(call, data, cause):
    rbm = random_rbm(4, 2)
    with pytest.raises(ValueError, match=cause):
        getattr(rbm, call)(data)
    assert torch.equal(rbm.weight, random_rbm(4, 2).weight)
    assert rbm.columns.names is None


@pytest.mark.parametrize("call", ["gibbs", "free_energy", "pseudo_log_likelihood"])
def test_calls_that_need_whole_rows_say_so(call):
    with pytest.raises(ValueError, match=r"missing value .* row 3, column 2"):
        getattr(random_rbm(4, 2), call)(with_entry(np.nan))


def test_masked_entries_are_missing():
    rbm, masked = random_rbm(4, 2), np.ma.masked_equal(with_entry(7), 7)
    assert rbm.log_likelihood(masked).value == rbm.log_likelihood(with_entry(np.nan)).value


@pytest.mark.parametrize("call", ["log_likelihood", "pseudo_log_likelihood", "free_energy"])
def test_grey_rows_have_no_likelihood(call):
    with pytest.raises(ValueError, match=r"grey values \(0.5 at row 3, column 2\)"):
        getattr(random_rbm(4, 2), call)(with_entry(0.5))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "adam"},
        {"k": 0},
        {"epochs": -1},
        {"batch_size": 2.5},
        {"learning_rate": float("nan")},
        {"schedule": "fast"},
        {"weight_decay": -1},
        {"sparsity_target": 1},
        {"time_limit": 0},
        {"seed": "a"},
        {"weights": np.ones(3)},
        {"weights": -np.ones(20)},
        {"weights": np.zeros(20)},
        {"valid": ROWS[:, :2]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pz.RBM(4, 2).fit(ROWS, **options)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: pz.RBM(0, 2), "n_visible"),
        (lambda: pz.RBM(10**6, 10**6), "past the limit"),
        (lambda: pz.RBM(4, 2, visible="ternary"), "unknown units"),
        (lambda: pz.RBM.from_arrays(np.zeros((2, 4)), np.zeros(4), np.zeros(2)), "visible_bias"),
        (lambda: pz.RBM.from_arrays([[np.nan]], [0], [0]), "weight is not finite"),
        (lambda: pz.RBM(60, 50).log_partition("exact"), "too large for the exact method"),
        (lambda: pz.RBM(3000, 2000).sample(1, method="exact"), "too large for the exact method"),
        (lambda: pz.RBM(30, 30).fit(np.zeros((5, 30)), method="exact"), "too large for the exact"),
        (lambda: pz.RBM(4, 2).log_partition("ais", chains=1), "chains"),
        (lambda: pz.RBM(4, 2).sample(0), "n must"),
        (lambda: pz.RBM(4, 2).sample(10**12), "past the limit"),
        (lambda: pz.RBM(4, 2).gibbs({"v": ROWS}), "layers"),
        (lambda: pz.RBM(4, 2).gibbs({"x": ROWS, "h1": ROWS}), "h1"),
    ],
)
def test_other_mistakes(action, cause):
    with pytest.raises(ValueError, match=cause):
        action()


def test_frames_come_back_as_frames_whatever_their_column_order():
    rbm = random_rbm(4, 2).fit(FRAME, epochs=1, seed=0)
    shuffled = FRAME[["c", "a", "d", "b"]].rename(columns=str.upper)
    assert list(rbm.sample(3).columns) == list("abcd")
    assert rbm.log_likelihood(shuffled).value == rbm.log_likelihood(ROWS).value
    pd.testing.assert_frame_equal(rbm.transform(shuffled), rbm.transform(FRAME))
    expected = rbm.reconstruct(FRAME)[["c", "a", "d", "b"]].rename(columns=str.upper)
    pd.testing.assert_frame_equal(rbm.reconstruct(shuffled), expected)
    assert rbm.gibbs(FRAME).index.equals(FRAME.index)
    assert isinstance(rbm.reconstruct(ROWS), torch.Tensor)
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        rbm.log_likelihood(FRAME.rename(columns={"b": "z"}))
    with pytest.raises(ValueError, match="column 'id' that the model lacks"):
        rbm.log_likelihood(FRAME.assign(id=1))


def test_columns_of_one_name_keep_their_places():
    frame = FRAME.set_axis(list("abca"), axis=1)
    rbm = random_rbm(4, 2).fit(frame, epochs=1, seed=0)
    pd.testing.assert_frame_equal(rbm.gibbs(frame, clamped=True), frame)
