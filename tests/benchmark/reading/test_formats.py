"""What only a workbook, Parquet or ARFF can hold."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from benchmark.errors import InputError
from benchmark.reading.new_data import read_file, read_memory
from benchmark.reading.options import ReadOptions
from benchmark.reading.results import read_figures
from tests.reading import load_file

ROWS = np.arange(30)


@pytest.fixture
def workbook(tmp_path):
    def save(rows, *merged):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for area in merged:
            book.active.merge_cells(area)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


def test_durations_are_seconds_in_a_sheet_a_frame_and_text(workbook, tmp_path):
    frame = pd.DataFrame(
        {"x": pd.to_timedelta(ROWS * 7, unit="m"), "y": pd.to_timedelta(ROWS * 77, unit="m")}
    )
    rows = [(datetime.time(*divmod(7 * row, 60)), datetime.timedelta(minutes=77 * row)) for row in range(30)]
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in (workbook([("x", "y"), *rows]), tmp_path / "a.csv", frame):
        data = load_file(source, target="y")
        assert (data.task, data.targets.tolist()) == ("regression", (ROWS * 77 * 60).tolist())
        assert (
            read_memory(data.schema, frame)[0].tolist()
            == data.inputs.tolist()
            == [[420 * row] for row in ROWS]
        )
        assert next(read_file(data.schema, tmp_path / "a.csv").chunks).tolist() == data.inputs.tolist()


def test_merged_cells_all_have_their_value(workbook):
    rows = [("east" if row < 20 else "west", row * 1.5, -row, row / 7) for row in range(30)]
    head = [("Survey",), ("region", "size", None, "y"), (None, "long", "wide")]
    path = workbook(head + rows, "A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A23", "A24:A33", "B6:C6")
    data = load_file(path, target="y")
    assert data.schema.header == ("region", "long", "wide", "y")
    assert data.inputs.tolist() == [[row >= 20, row * 1.5, 3 if row == 2 else -row] for row in range(30)]


def test_cells_are_merged_across_a_row_of_text_too(workbook):
    path = workbook([("a", "b", "y"), *[("p", "q", "u"), ("q", "p", "v")] * 15], "A2:B2")
    assert load_file(path, target="y").inputs[:3].tolist() == [[0, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize("column", ["z", "y"])
def test_formulas_without_values_are_named_where_they_are_needed(workbook, column):
    rows = [
        (row * 1.5, *(f"=A{row + 2}*2" if name == column else row / 7 for name in "zy")) for row in range(30)
    ]
    path = workbook([("x", "z", "y"), *rows])
    with pytest.raises(InputError, match=f"row 2, column '{column}': the formula has no stored value"):
        load_file(path, target="y")
    data = load_file(
        path, target="z" if column == "y" else "y", options=ReadOptions(types={column: "ignore"})
    )
    assert read_file(data.schema, path).rows == 30


def test_parquet_in_one_file_or_in_parts_is_read_as_the_frame(tmp_path):
    frame = pd.DataFrame(
        {"x": ROWS / 7, "y": pd.Categorical(ROWS % 15), "site": np.where(ROWS < 12, "a", "b")}
    )
    frame.to_parquet(tmp_path / "whole.parquet")
    frame.to_parquet(tmp_path / "by_site", partition_cols=["site"])
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    for part in range(15):
        frame[2 * part : 2 * part + 2].to_parquet(tmp_path / "parts" / f"part-{part}.parquet")
    expected = load_file(frame, target="y")
    for name in ("whole.parquet", "by_site", "parts"):
        data = load_file(tmp_path / name, target="y")
        assert (data.task, data.checksum) == ("classification", expected.checksum)
        assert np.array_equal(
            np.concatenate(list(read_file(data.schema, tmp_path / name).chunks)), data.inputs
        )
    frame[["x", "y"]].to_parquet(tmp_path / "parts" / "other.parquet")
    with pytest.raises(InputError, match="different columns"):
        load_file(tmp_path / "parts", target="y")


def test_sparse_arff(tmp_path):
    head = "@relation r\n@attribute x numeric\n@attribute k {no, 'it\\'s, so'}\n@attribute y {1,2}\n@data\n"
    (tmp_path / "a.arff").write_text(head + "{0 2.5, 1 'it\\'s, so'}\n{2 2}\n{}\n{0 ?}\n" * 5)
    data = load_file(tmp_path / "a.arff", target="y")
    assert (data.schema.columns[1].categories, data.targets[:4].tolist()) == (
        ("it's, so", "no"),
        [0, 1, 0, 0],
    )
    np.testing.assert_array_equal(data.inputs[:4], [[2.5, 0], [0, 1], [0, 1], [np.nan, 1]])
    (tmp_path / "a.arff").write_text(head + "1,no,2\n" * 30 + "1,n")
    with pytest.raises(InputError, match="line 36: 2 cells"):
        load_file(tmp_path / "a.arff", target="y")


def test_published_figures_keep_their_words(tmp_path):
    (tmp_path / "a.csv").write_text(
        "method;dataset;metric;mean;source\nNA;yacht;LL;-1,5;\nGP;yacht;rmse;2;A book\n"
    )
    found = read_figures(tmp_path / "a.csv")[["label", "metric", "mean", "source", "spread_kind"]]
    assert found.to_numpy().tolist() == [
        ["NA", "ll", -1.5, "a.csv", "unclear"],
        ["GP", "rmse", 2, "A book", "unclear"],
    ]
