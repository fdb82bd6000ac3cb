"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import io
import zipfile
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from scipy import sparse

from p2pdml.data.predict import read_features
from p2pdml.errors import InputError
from tests.data.common import dealt, dense, write

HEADER = ["colour", "size", "price", "sold"]
ROWS = [
    [("red", "dark blue", "grün")[n % 3], n - 7, 400.25 * n + 0.5, ("no", "yes")[n % 2]]
    for n in range(20)
]
# Categories are in alphabetical order.
FEATURES = [[c == "dark blue", c == "grün", c == "red", size, price] for c, size, price, _ in ROWS]


def csv(rows=(HEADER, *ROWS), separator=",", number=str, end="\n"):
    return "".join(
        separator.join(number(c) if isinstance(c, float) else str(c) for c in row) + end
        for row in rows
    )


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def as_parquet():
    columns = {name: [row[at] for row in ROWS] for at, name in enumerate(HEADER)}
    columns["colour"] = pa.array(columns["colour"]).dictionary_encode()
    parquet.write_table(pa.table({"day": [date(2024, 1, 1)] * 20, **columns}), out := io.BytesIO())
    return out.getvalue()


def with_first(name, cell):
    return csv([[name, *HEADER], *([cell(n), *row] for n, row in enumerate(ROWS))])


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "clean": csv(),
    "tabs": csv(separator="\t"),
    "bars": csv(separator="|"),
    "padded": csv(separator=" , "),
    "excel": "\ufeff" + csv(end="\r\n"),
    "old mac": csv(end="\r"),
    "decimal commas": "sep=;\n" + csv(separator=";", number=german),
    "currency": csv(number=lambda value: f'"${value:,.2f}"'),
    "title": "Sales, 2024\n\n" + csv(),
    "padded title": "Sales,,,\n,,,\nitem,item,money,money\n" + csv(),
    "units row": csv([HEADER, ["", "cm", "EUR", ""], *ROWS]),
    "no header": csv(ROWS),
    "empty rows": csv([HEADER, *ROWS[:5], [], ["  "], *ROWS[5:], [""] * 4]),
    "trailing separators": csv(end=",\n"),
    "totals": csv() + "Total,50,76057.5,\n",
    "other spellings": csv().replace("red", "Red", 1).replace("ü", "u\u0308", 1),
    "identifiers": with_first("OrderId", lambda n: 100 + n),
    "index": with_first("", str),
    "names": with_first("buyer", lambda n: f"buyer {n}"),
    "dates": with_first("day", lambda n: f"{1 + n % 2}/1/2024"),
    "empty column": with_first("notes", lambda n: ""),
    "gzip": gzip.compress(csv().encode()),
    "zip": zipped(**{"a/sales.csv": csv(), "__MACOSX/._sales.csv": "x"}),
    "parquet": as_parquet(),
}


def read_back(folder, content, **settings):
    """Train on a file, with itself as the test file, which keeps its order."""
    path = write(folder, content)
    run = dealt(folder, path, test=str(path), no_scale=True, **settings)
    x, y = run.held_out()
    assert np.array_equal(dense(read_features(path, run.schema)), x)
    return x.tolist(), run.schema.labels(y)


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_examples(tmp_path, form):
    assert read_back(tmp_path, SAVED[form]) == (FEATURES, [row[-1] for row in ROWS])


@pytest.mark.parametrize("form", SAVED)
def test_predict_reads_every_way_of_saving_for_one_model(tmp_path, form):
    schema = dealt(tmp_path, write(tmp_path, csv()), no_scale=True).schema
    assert dense(read_features(write(tmp_path, SAVED[form]), schema)).tolist() == FEATURES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PRICE,size,colour\n2.5,1,red\n", [0, 0, 1, 1, 2.5]),
        ("red,1,2.5\n", [0, 0, 1, 1, 2.5]),
        ("colour,size,price,sold\npink,1,2.5,\n", [0, 0, 0, 1, 2.5]),
        ("colour,size,price\n,n/a,2.5\n", [0, 0, 0, 2.5, 2.5]),
    ],
)
def test_predict_needs_no_target_order_or_known_category(tmp_path, text, expected):
    path = write(tmp_path, csv())
    schema = dealt(tmp_path, path, test=str(path), no_scale=True).schema
    assert dense(read_features(write(tmp_path, text), schema)).tolist() == [expected]


@pytest.mark.parametrize(
    ("text", "message"), [("colour,size\nred,1\n", "lacks.*'price'"), ("1,2\n", "2 column")]
)
def test_predict_refuses_a_file_that_lacks_a_column(tmp_path, text, message):
    schema = dealt(tmp_path, write(tmp_path, csv())).schema
    with pytest.raises(InputError, match=message):
        list(read_features(write(tmp_path, text), schema))


@pytest.mark.parametrize(
    ("text", "settings", "x", "labels"),
    [
        ("1\t0.5\n0\t2.5\n", {"target": "1"}, [[0.5], [2.5]], ["1", "0"]),
        ("a,y\n1,None\n2,-\n3,mild\n", {}, [[1], [2], [3]], ["None", "-", "mild"]),
        ("a,y\n1,NA\n2,EU\n", {"classes": "EU,NA"}, [[1], [2]], ["NA", "EU"]),
        ("0,1,2\n5,3,0\n4,4,1\n", {}, [[5, 3], [4, 4]], ["0", "1"]),
        ("2019,2020,y\n5,3,0\n4,4,1\n", {}, [[5, 3], [4, 4]], ["0", "1"]),
        ("a;y\n1,234;p\n2,500;q\n", {"decimal": "point"}, [[1234], [2500]], ["p", "q"]),
        (
            "a,b,y\n7,1,p\n9,2,q\n",
            {"categorical": "a", "ignore": "2"},
            [[1, 0], [0, 1]],
            list("pq"),
        ),
        ("a,y\n1,2\n2,3\n", {"target_kind": "numbers"}, [[1], [2]], ["2", "3"]),
        (
            npz(X=np.asfortranarray([[1, 2], [3, 4]]), y=["a", "b"]),
            {},
            [[1, 2], [3, 4]],
            list("ab"),
        ),
    ],
)
def test_targets_and_options_are_read_as_meant(tmp_path, text, settings, x, labels):
    assert read_back(tmp_path, text, **settings) == (x, labels)


def test_a_missing_number_becomes_the_mean_and_a_missing_target_skips_its_row(tmp_path):
    path = write(tmp_path, "a,y\n1,+1\n?,-1\n3,1.0\n9,\n")
    run = dealt(tmp_path, path, test=str(path), no_scale=True)
    x, y = run.held_out()
    assert (x.tolist(), run.schema.labels(y)) == ([[1], [2], [3]], ["+1", "-1", "+1"])
    assert "missing numbers in 'a'" in run.notes and "with no 'y'" in run.notes


def test_columns_may_be_lined_up_with_spaces(tmp_path):
    text = "   a     b  y\n 1.5  -200  p\n-2.5     3  q\n10.0    40  p\n"
    assert read_back(tmp_path, text) == ([[1.5, -200], [-2.5, 3], [10, 40]], list("pqp"))


def test_quoted_text_may_span_lines_and_hold_separators(tmp_path):
    text = "a,y,note\n" + "".join(f'{n},{"pq"[n % 2]},"{n}\nso, so, so"\n' for n in range(6))
    assert read_back(tmp_path, text, target="y") == ([[n] for n in range(6)], list("pqpqpq"))


def test_row_numbers_are_left_out_even_without_a_header(tmp_path):
    text = csv([n, *row] for n, row in enumerate(ROWS, 1))
    assert read_back(tmp_path, text)[0] == FEATURES


def test_libsvm_stays_sparse_however_wide(tmp_path):
    path = write(tmp_path, "# words\n0 qid:4 5000000:2 1:0.5 # first\n\n1\n1 3:1e1\r\n")
    run = dealt(tmp_path, path, test=str(path))
    ((x, y),) = run.shares[0].test_batches(run.schema)
    assert isinstance(x, sparse.csr_array) and x.shape == (3, 5_000_001) and x.dtype == np.float32
    assert (x.indices.tolist(), x.data.tolist()) == ([1, 5_000_000, 3], [0.5, 2, 10])
    assert y.tolist() == [0, 1, 1]
    (x,) = read_features(write(tmp_path, "3:4 6000000:1\n"), run.schema)
    assert (x.shape, x.indices.tolist(), x.data.tolist()) == ((1, 5_000_001), [3], [4])


def test_libsvm_is_scaled_without_filling_in_zeros(tmp_path):
    x, _ = (run := dealt(tmp_path, write(tmp_path, "1 1:300\n-1 2:-0.01\n" * 5))).held_out()
    assert set(x.ravel()) <= {-1, 0, 1} and x.any() and run.schema.classes == ("-1", "1")


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "is empty"),
        (csv([HEADER]), {}, "too few rows"),
        ("a\n1\n2\n", {}, "one column"),
        (csv(), {"target": "slod"}, "did you mean 'sold'"),
        (csv(), {"target": 5}, "from 1 to 4"),
        (csv(), {"regression": True}, "line 2, column 'sold': 'no' is not a number"),
        (csv(), {"test": "nowhere.csv"}, "--test 'nowhere.csv'"),
        (csv(), {"classes": "no,maybe"}, "'yes', which --classes does not list"),
        ("Sales\n" + csv([HEADER, [], [" "], *ROWS[:3], ["red", "big", 1, "no"]]), {}, "line 8, c"),
        (csv([["red", "big", 1.5, "no"], *ROWS]), {}, "line 1, column 'column 2'"),
        (csv() + "red,1,inf,no\n", {}, "line 22.*too large"),
        (csv() + "red,1,2,5,no\n", {}, "line 22: 5 field"),
        (csv(number=lambda value: str(value).replace(".", ",")), {}, "4 fields on line 1 but 5"),
        (csv().replace("yes", '"yes', 1), {}, "line 3: a quote is not closed"),
        (csv().replace("yes", "Yes", 1), {}, "both 'Yes' and 'yes'"),
        (csv().replace("yes", "no"), {}, "always 'no'"),
        (csv().replace("size", "Price"), {}, "columns 2 and 3 are both named"),
        (csv(number=lambda value: f"{value} kg"), {}, "line 2.*with a unit"),
        ("a;y\n1,234;p\n2,500;q\n", {}, "line 2.*--decimal"),
        (csv().encode("latin-1"), {}, "not UTF-8"),
        (csv().encode("utf-16"), {}, "not UTF-8"),
        (gzip.compress(csv().encode())[:-20], {}, "cannot be read"),
        (zipped(a="1", b="2"), {}, "holds 2 files"),
        (zipped(**{"[Content_Types].xml": ""}), {}, "workbook"),
        ('[{"a": 1, "b": 2}]', {}, "JSON"),
        (npz(X=np.eye(2), y=np.array([{}, {}])), {}, "never unpickled"),
        (npz(X=np.eye(2), y=np.ones(3)), {}, "shape"),
        ("1 1:2\n0 1:2\n0 2:x\n", {}, "line 3: '2:x'"),
        ("1 1:2\n0 2:1 2:3\n", {}, "line 2.*twice"),
        ("1 99999999999:2\n", {}, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_in_doubt_is_refused_with_its_cause(tmp_path, content, settings, message):
    with pytest.raises(InputError, match=message):
        dealt(tmp_path, write(tmp_path, content), **settings)


def test_line_numbers_and_late_values_survive_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("p2pdml.data.delimited.BLOCK_BYTES", 200)
    text = "a,late,y\n" + "1,,none\n \n" * 300 + "2,u,p\n2,v,p\n" * 100
    run = dealt(tmp_path, write(tmp_path, text))
    assert (run.schema.features, run.schema.classes) == (3, ("none", "p"))
    with pytest.raises(InputError, match="line 802, column 'a'"):
        dealt(tmp_path, write(tmp_path, text + "x,u,p\n"))


@settings(max_examples=200)
@given(
    st.sampled_from([*SAVED.values(), npz(X=np.eye(9), y=np.arange(9) % 2), "1 1:2\n0 2:3\n" * 5]),
    st.integers(0, 500),
    st.integers(0, 500),
    st.binary(max_size=3) | st.text(',;"\n\r\t :-(1e$%', max_size=5).map(str.encode),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, content, at, cut, extra):
    content = content if isinstance(content, bytes) else content.encode()
    try:
        run = dealt(tmp_path, write(tmp_path, content[:at] + extra + content[at + cut :]), epochs=1)
    except InputError:
        return
    assert np.isfinite(run.training()[0]).all()
