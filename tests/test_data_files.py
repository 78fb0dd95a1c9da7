import gzip
import io
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import pgmzoo as pz
from pgmzoo.io import limits, numbers
from pgmzoo.io.data import read_table
from pgmzoo.io.tables import Request
from pgmzoo.io.writing import write_data

ROWS = [[0, 1, 1], [1, 0, 0], [1, 1, 0]]


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pz.read_data(path, **options)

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
@pytest.mark.filterwarnings("ignore:empty rows")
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
        "# a b c\n0 1 1\n1 0 0\n1 1 0\n",
        "# a,b,c\n0,1,1\n1,0,0\n1,1,0\n",
        "a,b,c\n0,1,1,\n1,0,0,\n1,1,0,\n",
        ",,Survey,\n,a,b,c\n,0,1,1\n,1,0,0\n,1,1,0\n",
        "a,b,c,,\n0,1,1,,\n1,0,0,,\n1,1,0,,\n",
    ],
)
@pytest.mark.filterwarnings("ignore:empty rows")
def test_tables_with_names(read, text):
    expected = pd.DataFrame(ROWS, columns=list("abc"), dtype="f4")
    pd.testing.assert_frame_equal(read(text).reset_index(drop=True), expected)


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
        ("a,b\n0,1\n1,oops\n1,1\n", "'oops' on line 3, column 'b'"),
        ("0,l,1\n1,0,0\n1,1,0\n", "line 1 could be.*'l'"),
        ("1,2,3\n2,5,1\n4,4,3\n", "header="),
        ("2023,2024\n1.5,2\n3,4\n2,2\n", "header="),
        ("red,small\nblue,large\ngreen,medium\n", "header="),
        ("400.5,401.5\n0.2,0.1\n0.3,0.7\n0.1,0.1\n", "header="),
        ("kind,size,2020\n" + "a,big,3\nb,small,4000\n" * 10, "header="),
        ("a,a\n0,1\n", "two columns named 'a'"),
        ("a,b\n12%,1\n7%,0\n", "'12%' on line 2"),
        ("a\tb\n1,234\t1\n17\t0\n", "decimals or thousands"),
        ("a;b\n1.234;1\n2,5;0\n", "decimals or thousands"),
        ("who,a\nAda,1\nBo,1\nTotal,2\n", "last row is marked 'Total'"),
        (">a\nACG\n>b\nAC\n", "not aligned: 'b'"),
        (b"PAR1\x15 and no more", "cannot read"),
        ("a,b,c\nY,N,Y\n1,0,1\n1,1,0\n", "'Y' on line 2"),
        ("True,False,unknown\n1,0,1\n1,1,0\n", "line 1 could be.*'unknown'"),
        ("0,1\n1,0\n\n1,1,1\n0,0\n", "line 4 has 3 values"),
        ("0,1,1,1,1\n1,0\n1,1\n0,0\n", "line 1 has 5 values"),
        ("a,b\n0,1".encode("utf-16"), "not UTF-8"),
        (gzip.compress(b"0,1\n" * 100)[:-12], "truncated"),
        (b"\0\0\x08\x02" + struct.pack(">II", 2**31, 2**31) + b"\1", "header promises"),
        (b"PK\x03\x04....", "damaged"),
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
    with pytest.raises(ValueError, match="pickled"):
        pz.read_data(tmp_path / "objects.npy")


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=st.integers(0, 1)),
    st.sampled_from([".csv", ".TSV", ".amat", ".xlsx", ".parquet", ".npy", ".idx", "-idx2-ubyte"]),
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
    with pytest.raises(ValueError, match="line 4 has 2 values"):
        pz.read_data(tmp_path / "rows")


def test_a_last_column_may_be_mostly_empty(tmp_path):
    (tmp_path / "rows").write_text("a,b,c\n1,0,\n0,1,1\n1,1,\n0,0,\n")
    assert pz.read_data(tmp_path / "rows")["c"].isna().tolist() == [True, False, True, True]


def saved(save, *arguments, **named):
    save(file := io.BytesIO(), *arguments, **named)
    return file.getvalue()


def test_text_becomes_categories_and_identifiers_the_index(read):
    text = "id,pain,zip,smokes,size\n007,none,02139,yes,0.1\n010, mild ,10001,no,\n2,NA,10001,,3\n"
    frame = read(text, aside="ID")
    assert (frame.index.name, frame.index.tolist()) == ("id", ["007", "010", "2"])
    assert frame.astype(object).fillna(-1).to_numpy().tolist() == [
        ["none", "02139", 1, 0.1],
        ["mild", "10001", 0, -1],
        [-1, "10001", -1, 3],
    ]
    assert read(text, aside=["zip", "id"]).index.names == ["zip", "id"]
    assert read("a,b\n1,2\n2,0\n3+,1\n", text="a")["a"].tolist() == ["1", "2", "3+"]
    with pytest.raises(ValueError, match=r"no column 'name'.*'id', 'pain'"):
        read(text, aside="name")


def test_a_header_above_text_is_told_by_never_coming_again(read):
    rows = "red,small\nblue,large\n" * 10
    assert read(rows).shape == (20, 2)
    assert list(read("colour,size\n" + rows)) == ["colour", "size"]
    assert read("Ada,,\nBo,1,0\nCy,0,1\n", aside=0).index.tolist() == ["Ada", "Bo", "Cy"]


def test_an_unclear_header_is_settled_by_the_option(read):
    assert len(read("1,2,3\n2,5,1\n4,4,3\n", header=False)) == 3
    assert list(read("1,2,3\n2,5,1\n4,4,3\n", header=True)) == ["1", "2", "3"]


def test_only_an_empty_row_is_skipped(read):
    with pytest.warns(UserWarning, match="empty rows are skipped, from line 3"):
        assert read("a,b\n0,1\n,\nNA,NA\n1,1\n").isna().sum(axis=1).tolist() == [0, 2, 0]


@pytest.mark.parametrize("text", ["a,b\n,\n0,1\n1,1\n", ",\n0,1\n1,0\n", "a\n1\n\n0\n"])
def test_a_row_that_may_be_all_gaps_is_not_skipped_in_silence(read, text):
    with pytest.warns(UserWarning, match="empty rows are skipped"):
        assert len(read(text)) == 2


@pytest.mark.parametrize("names", [None, list("abc")])
def test_rows_and_columns_of_gaps_are_written_so_that_they_read_back(tmp_path, names):
    rows = np.array([[0, 1, np.nan], [np.nan] * 3, [1, 0, np.nan]])
    write_data(tmp_path / "rows.csv", pd.DataFrame(rows, columns=names))
    np.testing.assert_array_equal(pz.read_data(tmp_path / "rows.csv"), rows)


def test_a_table_read_in_parts_keeps_every_digit(read, monkeypatch):
    monkeypatch.setattr(numbers, "_CHARACTERS_AT_A_TIME", 9)
    text = "a,b\n" + "0.5,\n" * 5 + "0.1,1e-300\n"
    np.testing.assert_array_equal(read(text), [[0.5, np.nan]] * 5 + [[0.1, 1e-300]])
    with pytest.raises(ValueError, match="line 8 has 3 values"):
        read(text + "1,2,3\n")


@given(
    arrays(float, (6, 4), elements=st.sampled_from([0, 1, 7, np.nan])),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "NA", "?"]),
)
def test_digits_with_gaps_stay_in_their_places(tmp_path_factory, rows, separator, gap):
    rows[np.isnan(rows).all(1), 1] = 0
    path = tmp_path_factory.mktemp("digits") / "rows.csv"
    frame = pd.DataFrame(rows, columns=list("abcd"))
    frame.to_csv(path, sep=separator, na_rep=gap, float_format="%g", index=False)
    assert read_table(path, Request()).digits
    np.testing.assert_array_equal(pz.read_data(path), rows)


def test_reals_that_threads_share_keep_their_order(read, monkeypatch):
    monkeypatch.setattr(numbers, "_BLOCK", 2**14)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 3)), columns=list("abc"))
    np.testing.assert_array_equal(read(frame.to_csv(index=False)), frame)


def test_dates_and_text_columns_read_alike_from_parquet_and_csv(read):
    days = pd.to_datetime(["2024-01-02", None, "2024-01-03"])
    frame = pd.DataFrame({"day": days, "zip": pd.array([1000, 2000, None])})
    files = frame.to_csv(index=False), frame.to_parquet()
    for table in (read(content, text="zip") for content in files):
        assert table.fillna("").to_numpy().tolist() == [
            ["2024-01-02", "1000"],
            ["", "2000"],
            ["2024-01-03", ""],
        ]


def test_a_misspelled_text_column_is_named(read):
    with pytest.raises(ValueError, match="no column 'zap' to keep as text"):
        read("zip,a\n1000,1\n2000,0\n", text="zap")


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("n,a\n1,0\n2,1\n3,0\n4,1\n5,1\n", "'n' .* number the rows"),
        ("0,0\n1,1\n2,0\n3,1\n4,1\n", "0 .* number the rows"),
        ("a,user_id\n0,17\n1,4\n0,9\n1,30\n1,8\n", "'user_id' .* number the rows"),
        ("a,b\nOslo,0\nOSLO,1\n", "both 'Oslo' and 'OSLO'"),
    ],
)
def test_doubtful_columns_are_not_read_in_silence(read, text, doubt):
    with pytest.warns(UserWarning, match=doubt):
        read(text)


@pytest.mark.parametrize("suffix", [".csv", ".txt", ".xlsx", ".parquet", ".npy", ".idx"])
def test_no_number_is_rounded(tmp_path, suffix):
    rows = np.array([[0.1 + 0.2, 2**24 + 1], [-1e-300, np.nan], [1 / 3, 1e22]])
    write_data(tmp_path / f"rows{suffix}", rows)
    np.testing.assert_array_equal(pz.read_data(tmp_path / f"rows{suffix}"), rows)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("method", ["to_parquet", "to_excel", "to_csv"])
def test_what_pandas_writes_reads_the_same(read, method, zipped):
    frame = pd.DataFrame({"kind": ["a", "b", None], "bit": [True, False, True], "x": [0.1, 2, 3]})
    content = saved(getattr(frame.set_axis(["07", "08", "x"]), method))
    found = read(gzip.compress(content) if zipped else content)
    assert found.index.tolist() == ["07", "08", "x"]
    assert found.fillna("").to_numpy().tolist() == [["a", 1, 0.1], ["b", 0, 2], ["", 1, 3]]


def workbook(**sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


@pytest.mark.parametrize(
    "pack", [workbook, lambda **p: saved(np.savez, **p), lambda **p: saved(scipy.io.savemat, p)]
)
def test_one_of_several_parts_must_be_named(read, pack):
    assert read(pack(only=ROWS)).tolist() == ROWS
    content = pack(train=ROWS, test=ROWS[:2])
    assert read(content, part="test").tolist() == ROWS[:2]
    for part in None, "valid":
        with pytest.raises(ValueError, match="choose with part= from 'train', 'test'"):
            read(content, part=part)


def test_sparse_files_stay_sparse(read):
    matrix = sparse.csc_array(ROWS, dtype=float)
    for content in saved(sparse.save_npz, matrix), saved(scipy.io.savemat, {"x": matrix}):
        assert read(content).toarray().tolist() == ROWS


def test_a_formula_without_a_value_is_not_an_empty_cell(read):
    with pytest.raises(ValueError, match="formula in B2"):
        read(workbook(rows=[["a", "b"], [1, "=A2"], [0, 1]]))


def test_a_workbook_gets_no_formulas(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "@x", "#N/A!"], "b": [-1.5, 0, 1]})
    write_data(tmp_path / "rows.xlsx", frame)
    sheet = openpyxl.load_workbook(tmp_path / "rows.xlsx").active
    assert [cell.data_type for cell in sheet["A"]] == ["s"] * 4
    assert pz.read_data(tmp_path / "rows.xlsx").to_dict("list") == frame.to_dict("list")


def test_an_alignment_has_a_column_for_each_site(read):
    frame = read(">one\nAC\nG-\n>two words\na?t.\n")
    assert frame.index.tolist() == ["one", "two words"]
    assert frame.fillna("").to_numpy().tolist() == [list("ACG-"), ["A", "", "T", "-"]]


def test_files_that_ask_for_too_much_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "_ALWAYS_UNPACKED", 2**20)
    zeros = np.zeros((2**11, 2**11), np.uint8)
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)}
    lying = saved(np.lib.format.write_array_header_1_0, header)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr("x.npy", lying)
    astray = {"format": "csr", "shape": [1, 2], "data": [1], "indices": [9], "indptr": [0, 1]}
    for content, cause in [
        (gzip.compress(b"0,0\n" * 2**20), "unpacks to"),
        (saved(np.savez_compressed, zeros), "unpacks to"),
        (saved(scipy.io.savemat, {"x": zeros}, do_compression=True), "unpacks to"),
        (saved(pd.DataFrame({"a": zeros.ravel()}).to_parquet), "unpacks to"),
        (("0," * 999 + "\n") * 30 + "\n" * 10**5, "unpacks to"),
        (lying, "header promises"),
        (archive.getvalue(), "header promises"),
        (saved(sparse.save_npz, sparse.coo_array((10**12, 10**12))), "past the limit"),
        (saved(np.savez, **astray), "must be < 2"),
        (workbook(far=[["a"], *[[]] * 5000, {"XFD": 1}]), "past the limit"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(content)
