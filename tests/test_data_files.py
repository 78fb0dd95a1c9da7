import gzip
import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pgmzoo as pz
from pgmzoo.io.data import write_data

ROWS = [[0, 1, 1], [1, 0, 0], [1, 1, 0]]


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pz.read_data(path)

    return read_content


@pytest.mark.parametrize(
    "text",
    [
        "0,1,1\n1,0,0\n1,1,0",
        "0 1 1 \n1 0 0 \n1 1 0 \n",
        "  0   1 1\n  1   0 0\n  1   1 0\n",
        "\ufeff0;1;1\r\n1;0;0\r\n1;1;0\r\n",
        "0,0;1,0;1,0\n1,0;0,0;0,0\n1,0;1,0;0,0\n",
        "\n0\t1\t1\n\n1\t0\t0\n\t\t\n1\t1\t0\n\n",
        "0,1,1,\n1,0,0,\n1,1,0,\n",
        '"0", "1", "1"\n"1", "0", "0"\n"1", "1", "0"\n',
        "no,Yes,TRUE\nyes,NO,False\nYES,yes,false\n",
        "My survey\n0,1,1\n1,0,0\n1,1,0\n",
        "0,1,2\n0,1,1\n1,0,0\n1,1,0\n",
    ],
)
def test_tables_without_names(read, text):
    assert np.asarray(read(text)).tolist() == ROWS


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n0,1,1\n1,0,0\n1,1,0\n",
        "a b c\r0 1 1\r1 0 0\r1 1 0\r",
        "Survey; wave 2, final\n\n a , b , c \n0,1,1\n1,0,0\n1,1,0\n",
        "Survey;;\n2024;;\n;;\na;b;c\n0;1;1\n;;\n1;0;0\n1;1;0\n",
        "sep=;\na;b;c\n0;1;1\n1;0;0\n1;1;0\n",
        ",a,b,c\n0,0,1,1\n1,1,0,0\n2,1,1,0\n",
        '"a" "b" "c"\n"1" 0 1 1\n"2" 1 0 0\n"3" 1 1 0\n',
        "a,b,c,,\n0,1,1,,\n1,0,0,,\n1,1,0,,\n",
    ],
)
def test_tables_with_names(read, text):
    pd.testing.assert_frame_equal(read(text), pd.DataFrame(ROWS, columns=list("abc"), dtype="f4"))


def test_a_name_may_hold_a_line_break(read):
    assert list(read('5" disks\n"owns\na car",b,c\n0,1,1\n1,0,0\n')) == ["owns\na car", "b", "c"]


def test_empty_cells_are_missing_not_zero(read):
    expected = [[np.nan, 1, 1], [1, 0, np.nan], [1, np.nan, 0]]
    np.testing.assert_array_equal(read(",1,1\n1,0,\n1,NA,0\n"), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n0,1\n1,oops\n1,1\n", "'oops' on line 3, column 2"),
        ("0,l,1\n1,0,0\n1,1,0\n", "'l' on line 1, column 2"),
        ("name,a\nAda,1\nBo,0\n", "'Ada' on line 2, column 1"),
        ("a,b,c\nyes,no,unknown\nno,maybe,no\nyes,yes,no\n", "'unknown' on line 2"),
        ("a,b,c\nY,N,Y\n1,0,1\n1,1,0\n", "'Y' on line 2"),
        ("True,False,unknown\n1,0,1\n1,1,0\n", "'unknown' on line 1"),
        ("0,1\n1,0\n\n1,1,1\n0,0\n", "line 4 has more"),
        ("0,1,1,1,1\n1,0\n1,1\n0,0\n", "line 1 has more"),
        ("a,b\n0,1".encode("utf-16"), "not UTF-8"),
        (gzip.compress(b"0,1\n" * 100)[:-12], "truncated"),
        (b"\0\0\x08\x02" + struct.pack(">II", 2**31, 2**31) + b"\1", "header promises"),
        (b"PK\x03\x04....", "workbook"),
    ],
)
def test_unreadable_files_name_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_idx_images_become_rows(read):
    content = b"\0\0\x08\x03" + struct.pack(">III", 2, 2, 2) + bytes([0, 1, 2, 3, 4, 5, 6, 255])
    for form in (content, gzip.compress(content)):
        assert read(form).tolist() == [[0, 1, 2, 3], [4, 5, 6, 255]]


def test_npy_never_unpickles(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        pz.read_data(tmp_path / "objects.npy")


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=st.integers(0, 1)),
    st.sampled_from([".csv", ".TSV", ".amat", ".npy", ".idx", "-idx2-ubyte"]),
    st.sampled_from(["", ".gz"]),
)
def test_what_is_written_reads_back(tmp_path_factory, rows, suffix, zipped):
    path = tmp_path_factory.mktemp("rows") / f"rows{suffix}{zipped}"
    write_data(path, rows)
    assert pz.read_data(path).tolist() == rows.tolist()


def test_names_that_look_like_formulas_stay_text(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["=1+1", "@x, y", "'-z"], dtype="f4")
    write_data(tmp_path / "rows.csv", frame)
    assert (tmp_path / "rows.csv").read_text().startswith("'=1+1,\"'@x, y\",''-z\n")
    pd.testing.assert_frame_equal(pz.read_data(tmp_path / "rows.csv"), frame)


@pytest.mark.parametrize("separator", [",", " "])
def test_a_short_row_is_not_taken_for_one_with_missing_entries(tmp_path, separator):
    (tmp_path / "rows").write_text("1,0,1\n\n0,1,1\n1,1\n0,0,nan\n".replace(",", separator))
    with pytest.raises(ValueError, match="line 4 has 2 of the 3"):
        pz.read_data(tmp_path / "rows")


def test_a_last_column_may_be_mostly_empty(tmp_path):
    (tmp_path / "rows").write_text("a,b,c\n1,0,\n0,1,1\n1,1,\n0,0,\n")
    assert pz.read_data(tmp_path / "rows")["c"].isna().tolist() == [True, False, True, True]
