import numpy as np
import pandas as pd
import pytest

from benchmark.data.dataset import UNSEEN, Column, Schema
from benchmark.errors import InputError
from benchmark.reading import delimited
from benchmark.reading.new_data import read_file, read_memory
from benchmark.reading.options import ReadOptions
from tests.reading import from_memory, load_file, remarks_of

SCHEMA = Schema(
    (
        Column("area", decimal=",", unit="m2"),
        Column("city", "category", ("Bern", "Oslo")),
        Column("sold", "date", day_first=True),
    ),
    target="price",
    header=("area", "price", "city", "sold"),
)


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, schema=SCHEMA):
        (tmp_path / "new.csv").write_text(text)
        new = read_file(schema, tmp_path / "new.csv")
        raw = np.concatenate(list(new.chunks))
        assert len(raw) == new.rows
        return raw, "\n".join(remarks_of(new))

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "area,city,sold\n1.5,Oslo,1970-02-01\n",
        "SOLD;note;City ;price;area\n01/02/1970;hello; oslo;unknown;1,500 m2\n",
        "New houses of May\nFrom the east office\nNot yet checked\narea,city,sold\n1.5,Oslo,1970-02-01\n",
        "1.5,Oslo,1970-02-01",
        "1.5,99,Oslo,1970-02-01",
    ],
)
def test_a_single_row_in_any_form(read, text):
    assert read(text)[0].tolist() == [[1.5, 1, 31]]


def test_unseen_and_missing_values_are_kept_and_reported(read):
    raw, remarks = read("area,city,sold,agent\n,Rome,,x\n2,NA,,y\n3,Rome,,z\n")
    np.testing.assert_array_equal(raw[:, :2], [[np.nan, UNSEEN], [2, np.nan], [3, UNSEEN]])
    for part in ("'Rome', are in 2 rows of 'city'", "5 missing values", "Not used by the model: 'agent'"):
        assert part in remarks


@pytest.mark.parametrize(("labels", "rows"), [(("Part", "Total"), 2), (("Part", "Whole"), 1)])
def test_a_last_row_of_totals_is_data_if_the_model_knows_that_label(read, labels, rows):
    schema = Schema((Column("loss", "category", labels), Column("x")), header=("loss", "x"))
    raw, remarks = read("loss,x\nPart,1\nTotal,2\n", schema)
    assert (raw.tolist(), "a row of totals" in remarks) == ([[0, 1], [1, 2]][:rows], rows == 1)


@pytest.mark.parametrize("first", [Column("shop", "category", ("1", "2")), Column("shop")])
def test_a_label_of_another_column_does_not_hide_a_row_of_totals(read, first):
    schema = Schema((first, Column("loss", "category", ("Part", "Total"))), header=("shop", "loss"))
    assert read("shop,loss\n1,Part\n2,Total\nTotal,\n", schema)[0][:, 1].tolist() == [0, 1]


def test_one_column_with_decimal_commas(read):
    schema = Schema((Column("x"),), header=("x", "y"), target="y")
    assert read("x\n1,5\n2,25\n", schema)[0].tolist() == [[1.5], [2.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("area,sold\n1,1970-01-01\n", "no column 'city' that the model needs"),
        ("area,city,sold\nbig,Oslo,\n", "line 2, column 'area': 'big' is not a number"),
        ("area,city,sold\n5 ft2,Oslo,\n", "unit 'm2'"),
        ("area,city,sold\n1.500,Oslo,\n", "--decimal"),
        ("area,city,sold\n1,Oslo,45000\n", "'45000' is not a date"),
        ("area,city,sold\ninf,Oslo,\n", "infinite"),
        ("area,city,sold\n", "no rows"),
        ("1,2\n", "2 columns, but the model needs 3"),
    ],
)
def test_bad_new_data(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_file_comes_in_chunks_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    (tmp_path / "new.txt").write_text("".join(f"{row} 7\n" for row in range(200)))
    chunks = list(read_file(Schema.numeric(2), tmp_path / "new.txt").chunks)
    assert max(map(len, chunks)) < 30
    assert np.concatenate(chunks)[:, 0].tolist() == list(range(200))


def test_frames_match_by_name_and_arrays_by_position():
    frame = pd.DataFrame(
        {"City": ["oslo", None], "sold": pd.to_datetime(["1970-01-03", None]), "area": [4, None]}
    )
    expected = [[4, 1, 2], [np.nan] * 3]
    np.testing.assert_array_equal(read_memory(SCHEMA, frame)[0], expected)
    np.testing.assert_array_equal(
        read_memory(SCHEMA, frame[["area", "City", "sold"]].to_numpy())[0], expected
    )
    assert read_memory(SCHEMA, frame[:0])[0].shape == (0, 3)


def test_numbers_in_a_column_of_categories_are_labels():
    schema = Schema((Column("zip", "category", ("8000", "12345678901")),), header=("zip",))
    assert read_memory(schema, np.array([[12345678901.0], [8000.0], [1.0]]))[0].ravel().tolist() == [
        1,
        0,
        UNSEEN,
    ]


def test_declared_categories_keep_every_spelling_in_training_and_after(read, tmp_path):
    genes = ["AA", "Aa", "aa", "NA", None] * 6
    frame = pd.DataFrame({"gene": pd.Categorical(genes), "y": np.arange(30) / 7})
    frame.to_csv(tmp_path / "genes.csv", index=False)
    exact = load_file(tmp_path / "genes.csv", target="y", options=ReadOptions(types={"gene": "exact"}))
    for dataset in (exact, from_memory(frame[["gene"]], frame["y"])):
        assert dataset.schema.columns[0].categories == ("AA", "Aa", "aa", "NA")
        np.testing.assert_equal(dataset.inputs[:5, 0], [0, 1, 2, 3, np.nan])
    raw, _ = read("gene,y\naa,1\nNA,1\naA,1\n,1\n", exact.schema)
    np.testing.assert_equal(raw[:, 0], [2, 3, UNSEEN, np.nan])
    assert load_file(tmp_path / "genes.csv", target="y").schema.columns[0].categories == ("AA", "Aa", "aa")


def test_a_bare_number_is_not_taken_for_a_percentage(read):
    schema = Schema((Column("share", unit="%"),), header=("share",))
    assert read("share\n80%\n", schema)[0].tolist() == [[80]]
    with pytest.raises(InputError, match="does not have the column's unit '%'"):
        read("share\n0.8\n", schema)


@pytest.mark.parametrize("header", ["", "from,to\n"])
def test_a_first_row_of_known_labels_is_not_a_header(read, header):
    columns = tuple(Column(name, "category", ("Bern", "Oslo")) for name in "12")
    raw, _ = read(f"{header}Oslo,Bern\nBern,Bern\n", Schema(columns, named=False, header=("1", "2")))
    assert raw.tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("top", "dtype", "expected"), [(16, float, 1), (1, np.uint8, 1), (1, float, 255), (255, np.uint8, 255)]
)
def test_a_dark_image_alone_is_read_on_the_scale_of_training(top, dtype, expected):
    saved = from_memory(np.full((4, 2, 2), top, dtype), [0, 1, 0, 1]).schema.to_json()
    assert read_memory(Schema.from_json(saved), np.ones((1, 2, 2)))[0].max() == expected


def test_brighter_pixels_than_the_scale_of_training_are_refused():
    with pytest.raises(InputError, match="ran from 0 to 1"):
        read_memory(Schema(image_shape=(1, 2, 2), white=1), np.full((1, 2, 2), 200.0))


def test_options_for_tables_are_not_ignored_on_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.eye(30), y=np.arange(30.0))
    with pytest.raises(InputError, match="do not apply to a"):
        load_file(tmp_path / "a.npz", target=None, options=ReadOptions(types={"1": "ignore"}))
    with pytest.raises(InputError, match="do not apply to a"):
        read_file(Schema.numeric(30), tmp_path / "a.npz", ReadOptions(header=0))


@pytest.mark.parametrize("kind", [pd.DataFrame, np.array])
@pytest.mark.parametrize("cell", ["some text", 7.5, np.inf, {"a": 1}])
def test_a_column_that_was_empty_can_hold_anything(kind, cell):
    schema = from_memory(kind([[row, np.nan] for row in range(30)]), np.arange(30.0)).schema
    raw, _ = read_memory(Schema.from_json(schema.to_json()), kind([[3, cell]]))
    np.testing.assert_array_equal(raw, [[3, np.nan]])


def test_columns_that_the_model_lacks_can_hold_anything():
    frame = pd.DataFrame({"area": [1.5], "city": "Oslo", "sold": "1970-02-01", "price": [1j], "more": [{1}]})
    assert read_memory(SCHEMA, frame)[0].tolist() == [[1.5, 1, 31]]


@pytest.mark.parametrize(
    "times", ["when", np.arange(40)[::-1], pd.date_range("2024", periods=40, tz="UTC")[::-1]]
)
def test_times_in_memory_put_the_latest_rows_last(times):
    frame = pd.DataFrame({"when": pd.date_range("2024", periods=40)[::-1].strftime("%d %b %Y")})
    assert from_memory(frame, np.arange(40.0), times=times).splits[0].test.tolist() == [3, 2, 1, 0]
    with pytest.raises(InputError, match="give --group or --time"):
        from_memory(frame, np.arange(40.0), times=times, groups=np.arange(40) // 2)
