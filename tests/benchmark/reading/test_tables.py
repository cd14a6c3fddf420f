"""Untidy forms of one table give the clean result, and what is truly unclear gives a message."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from benchmark.data.dataset import Schema
from benchmark.errors import InputError
from benchmark.reading import delimited, limits, summaries
from benchmark.reading.new_data import read_file
from benchmark.reading.options import ReadOptions
from tests.reading import load_file, remarks_of

ROWS = np.arange(30)
FRAME = pd.DataFrame(
    {
        "area": np.where(ROWS == 4, np.nan, ROWS * 117.25 - 200),
        "city": np.resize(["Zürich", "New York", "Oslo, west"], 30),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS * 5, unit="D"),
        "garden": ROWS % 2 == 0,
        "price": ROWS**2 * 10.5 + 3,
    }
)


def csv(frame=FRAME, **settings):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | settings)


def with_cell(column, row, value):
    frame = FRAME.astype({column: object})
    frame.loc[row, column] = value
    return csv(frame)


CLEAN = csv()
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "spaces": csv(sep=" "),
    "aligned": re.sub(r"\|", "   ", csv(sep="|", quoting=2, na_rep="NA")),
    "thousands commas": csv(float_format="{:,.2f}".format),
    "thousands points": csv(sep=";", float_format=lambda x: f"{x:_.2f}".replace(".", ",").replace("_", ".")),
    "currency": csv(float_format="${:.2f}".format),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "House price survey, spring\nExported by,the office\n\n" + CLEAN,
    "title that is the target": "Price\n" + CLEAN,
    "separator line": "sep=;\n" + csv(sep=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after rows only": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "totals": CLEAN + "Total,,,,99999\n",
    "totals and notes": CLEAN + "Total,,,,9\n\nSource: the office\n* not yet checked,,,,\n",
    "repeated header": csv(FRAME[:9]) + csv(FRAME[9:]),
    "compact dates": csv(date_format="%Y%m%d"),
    "dates with weekdays": csv(date_format="%a, %d %b %Y"),
    "arff": "% houses\n@RELATION houses\n@attribute area numeric\n"
    "@attribute 'city' {'New York', 'Oslo, west', Zürich}\n"
    "@attribute sold date\n@attribute garden {True,False}\n@attribute price real\n\n@data\n% rows\n"
    + csv(header=False, quotechar="'", na_rep="?").replace("\n", " % sold, at last\n", 2),
    "padded": csv(sep=";", quoting=1).replace(";", "; ").replace('"Zürich"', '" Zürich "'),
    "cased": CLEAN.replace("Zürich", "ZÜRICH.", 2).replace("price", " PRICE ").replace("True", "true"),
    "padded line breaks": csv(sep=";", quoting=1).replace(";", "; ").replace("New York", "New\nYork"),
    "line break in a cell": CLEAN.replace("New York", '"New\nYork"'),
    **{f"missing as {mark}": csv(na_rep=mark) for mark in ("NA", "n/a", "?", "-", "#DIV/0!")},
    "day first": csv(date_format="%d.%m.%Y"),
    "month first": csv(date_format="%m/%d/%Y"),
    "saved index": csv(index=True),
    "row names from R": csv(index=True, index_label=False, sep="\t"),
    "identifiers": csv(FRAME.assign(house_id=ROWS * 7 + 3, ref=[f"k{row}x" for row in ROWS])),
    "identifiers and a note": csv(FRAME.assign(house_id=ROWS * 7 + 3)) + "1,,,,,\n",
    "row without a target": CLEAN + "1,Oslo,2024-01-01,True,NA\n".replace("Oslo", "Zürich"),
}


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="houses.csv", target="price", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_file(tmp_path / name, target=target, **{"splits": 1} | settings)

    return write_and_load


def test_the_clean_table(load):
    data = load(CLEAN)
    expected = np.c_[FRAME.area, np.resize([2, 0, 1], 30), 19723 + 5 * ROWS, FRAME.garden]
    np.testing.assert_array_equal(data.inputs, expected)
    np.testing.assert_array_equal(data.targets, FRAME.price)
    assert (data.name, data.task) == ("houses", "regression")
    assert data.schema.columns[1].categories == ("New York", "Oslo, west", "Zürich")
    assert remarks_of(data) == (
        "Task: regression of 'price' on 30 rows (it holds 30 different numbers).",
        "Numbers: 'area'.",
        "Categories: 'city', 'garden'.",
        "Dates: 'sold'.",
        "Filled in 1 missing value in 'area'.",
    )


@pytest.mark.parametrize("block", [150, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_untidy_forms_give_the_clean_result(load, tmp_path, monkeypatch, form, block):
    clean = load(CLEAN)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    untidy = load(FORMS[form])
    assert untidy.checksum == clean.checksum
    new = np.concatenate(list(read_file(untidy.schema, tmp_path / "houses.csv").chunks))
    np.testing.assert_array_equal(new[:30], clean.inputs)
    assert len(new) == 30 + (form in ("row without a target", "identifiers and a note"))


@pytest.mark.parametrize(
    ("form", "remark"),
    [
        ("title", "Skipped 2 lines of text above line 4."),
        ("totals", "Skipped line 32, a row of totals."),
        ("totals and notes", "Skipped 2 notes, the first on line 34."),
        ("repeated header", "Skipped 1 repeated header, the first on line 11."),
        ("cp1252", "Windows-1252"),
        ("cased", "In 'city', 'Zürich', 'ZÜRICH.' are one label;"),
        ("currency", "Read without the unit '$': 'area', 'price'."),
        ("day first", "Read with the day first: 'sold'."),
        ("saved index", "Left out (a saved index): '(column 1)'."),
        ("identifiers", "every value occurs once): 'house_id'."),
        ("identifiers", "most values occur once): 'ref'."),
        ("row without a target", "Dropped 1 row without a target, the first on line 32."),
    ],
)
def test_nothing_is_dropped_or_changed_silently(load, form, remark):
    assert remark in "\n".join(remarks_of(load(FORMS[form])))


def summed(labels, *parts):
    """Put a row with a label and the rounded sum of the prices below each part of the table."""
    sums = [
        pd.DataFrame({"city": [label], "price": round(part.price.sum())})
        for label, part in zip(labels, parts, strict=True)
    ]
    return pd.concat([each for pair in zip(parts, sums, strict=True) for each in pair], ignore_index=True)


@pytest.mark.parametrize("form", ["csv", "blocks", "dollars", "xlsx", "parquet", "test file"])
@pytest.mark.parametrize(
    ("frame", "row"),
    [
        (summed([None], FRAME), 30),
        (summed([None], FRAME)[::-1], 0),
        (pd.concat([FRAME, pd.DataFrame({"price": [FRAME.price.sum(), 3000]})]), 30),
        (pd.concat([FRAME, pd.DataFrame({"city": ["All"], "price": FRAME.price.mean()})]), 30),
        (summed(["Subtotal"] * 3, FRAME[:1], FRAME[1:9], FRAME[9:]), 10),
        (summed([None] * 2, FRAME[:9], FRAME[9:]), 9),
        (summed(["Oslo"] * 5, *(FRAME[first : first + 6] for first in range(0, 30, 6))), 6),
        (summed(["East total", "Total west"], FRAME[:9], FRAME[9:]), 9),
        (pd.concat([FRAME, pd.DataFrame({"city": ["Average", "Max"], "price": 3000})]), 30),
    ],
)
def test_sums_and_averages_are_refused_in_any_format_and_size(load, tmp_path, monkeypatch, frame, row, form):
    path, line = tmp_path / f"summed.{form}", row + 1 + (form != "parquet")
    if form in ("xlsx", "parquet"):
        (frame.to_excel if form == "xlsx" else frame.to_parquet)(path, index=False)
    else:
        path.write_text(csv(frame, float_format="${:,.2f}".format if form == "dollars" else None))
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 150 if form == "blocks" else 1 << 20)
    with pytest.raises(InputError, match=f"{line} seems to hold a total or an average"):
        load(CLEAN, test=path) if form == "test file" else load_file(path, target="price")
    kept = load_file(path, target="price", splits=1, options=ReadOptions(types={"price": "number"}))
    assert len(kept.targets) == len(frame)


@pytest.mark.parametrize("block", [60, 1 << 20])
@pytest.mark.parametrize(
    "labels",
    [
        ["Subtotal gastrectomy", "Total gastrectomy", "Wedge"] * 10,
        ["Knee"] * 10 + ["Knee total"] + ["Hip"] * 19,
        ["Average"] + ["Good"] * 28 + ["Average"],
        ["Total"] + ["Partial"] * 28 + ["Total"],
        ["Shell"] * 29 + ["Total"],
    ],
)
def test_labels_that_sound_like_sums_are_data(load, tmp_path, monkeypatch, labels, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    frame = FRAME.assign(kind=labels)[["kind", "area", "price", *["city"] * (labels[0] == "Shell")]]
    data = load(csv(frame))
    assert len(data.targets) == read_file(data.schema, tmp_path / "houses.csv").rows == 30


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.poisson(1, 60),
        lambda random: random.geometric(0.3, 60),
        lambda random: random.integers(-2, 3, 60),
        lambda random: random.lognormal(0, 2, 60),
        lambda random: random.uniform(1, 2) * 2.0 ** np.arange(60),
    ],
)
def test_ordinary_targets_are_not_taken_for_subtotals(draw):
    random = np.random.default_rng(0)
    assert not any(summaries._unlabelled_subtotals(draw(random).astype(float)) for _ in range(1000))


def test_parquet_and_excel(load, tmp_path):
    clean = load(CLEAN).checksum
    zoned = FRAME.sold.dt.tz_localize("UTC").dt.tz_convert("+02:00")
    FRAME.astype({"city": "category"}).assign(sold=zoned).set_index(ROWS**2).to_parquet(
        tmp_path / "a.parquet"
    )
    assert load_file(tmp_path / "a.parquet", target="price").checksum == clean
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="All", startrow=3, startcol=1, na_rep="n/a")
        book.sheets["All"]["A1"] = "Houses"
    assert load_file(tmp_path / "a.xlsx", target="price").checksum == clean
    with pd.ExcelWriter(tmp_path / "a.xlsx", mode="a") as book:
        FRAME[:25].to_excel(book, sheet_name="Some")
    with pytest.raises(InputError, match="'All', 'Some'; give --sheet"):
        load_file(tmp_path / "a.xlsx", target="price")
    assert len(load_file(tmp_path / "a.xlsx", target="price", options=ReadOptions(sheet="some")).inputs) == 25


def test_a_file_without_a_header(load):
    data = load(csv(header=False), target="5")
    assert data.checksum == load(CLEAN).checksum and not data.schema.named


THREE_DIGITS = csv(pd.DataFrame({"x": [f"{row + 1}.250" for row in ROWS], "price": ROWS}), sep=";")
EARLY_DAYS = csv(FRAME.assign(sold="01/02/2024"))
REFUSED = [
    (with_cell("area", 3, "about 7"), r"line 5, column 'area': 'about 7' is not a number.*--type"),
    (with_cell("area", 3, "7 kg"), r"line 5, column 'area': '7 kg' is not a plain number"),
    (with_cell("area", 3, "7,5"), r"line 5, column 'area': '7,5' is spelled unlike '-200.0' on line 2"),
    (with_cell("area", 3, "1e999"), r"line 5, column 'area': '1e999' is infinite"),
    (with_cell("price", 29, "-inf"), r"line 31, column 'price': '-inf' is infinite"),
    (with_cell("sold", 0, "2024-02-30"), r"line 2, column 'sold': '2024-02-30' is not a date"),
    (THREE_DIGITS, r"line 2, column 'x': '1.250' could have a decimal mark.*--decimal"),
    (EARLY_DAYS, r"line 2, column 'sold': '01/02/2024' could start with the day.*--date-order"),
    (csv(FRAME.assign(sold=[f"Sep-{row + 1:02}" for row in ROWS])), r"'Sep-01' could end with a day"),
    (csv(FRAME.assign(area=["59:30", "1:02:10"] * 15)), r"'1:02:10' is spelled unlike '59:30'"),
    (CLEAN.replace("price\n", "price\nm2,,,,\n"), r"line 2, column 'area': 'm2' is not a number"),
    ("a,x,price\n" + 'b,1,2\n",3,4\n",5,6\n' * 30, r"line 3: a quote is not closed; "),
    (CLEAN + "1,Oslo\n", r"line 32: 2 cells where the table has 5"),
    (CLEAN + "1,5,Oslo,2024-01-01,True,3\n", r"line 32: 6 cells"),
    (CLEAN.replace("New York", '"New York', 1), r"line 3: a quote is not closed"),
    (CLEAN + '1,Oslo,2024-01-01,True,"3\n', r"line 32: a quote is not closed"),
    (CLEAN.replace("city", "area"), r"columns 1 and 2 are both named 'area'"),
    (CLEAN.replace("price", "prize"), r"no column 'price'.*'prize'"),
    (csv(header=False), r"no header, so use a number from 1 to 5"),
    (csv(FRAME.assign(price=4.5)), r"'price' is constant \(always 4.5\)"),
    (csv(FRAME.assign(price=np.nan)), r"too few rows with a target \(0\)"),
    (csv(FRAME[:19]), r"too few rows with a target \(19\)"),
    (
        csv(FRAME.assign(price=["a", "b"] * 14 + ["a", "c"])),
        r"line 31, column 'price': the class 'c' has only",
    ),
    (csv(FRAME.assign(price=[f"k{row}" for row in ROWS])), r"'price' is an identifier"),
    (csv(FRAME.assign(price=FRAME.sold)), r"'price' holds dates"),
    (csv(FRAME[["price"]], index=True), r"no column to predict from.*a saved index"),
    (csv(FRAME[:0]), r"no rows"),
    ("", r"is empty"),
    (bytes(range(256)) * 4, r"is not text"),
    (CLEAN.encode() + b"\x81\n", r"line 32: this is not cp1252 text.*--encoding"),
    (gzip.compress(CLEAN.encode())[:-30], r"Cannot read"),
    (b"PK\x03\x04 cut short", r"not a readable Excel workbook"),
    (b"PAR1\x15 cut short", r"not a whole Parquet file"),
    (b"\xd0\xcf\x11\xe0 old", r"save it as .xlsx"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_input_gets_one_line_with_the_cause(load, content, message):
    with pytest.raises(InputError, match=message) as caught:
        load(content)
    assert "\n" not in str(caught.value)


def test_options_are_the_ways_out(load):
    def first(content, column, **options):
        return load(content, options=ReadOptions(**options)).inputs[0, column]

    assert (first(THREE_DIGITS, 0, decimal="."), first(THREE_DIGITS, 0, decimal=",")) == (1.25, 1250)
    assert first(EARLY_DAYS, 2, date_order="dmy") - first(EARLY_DAYS, 2, date_order="mdy") == 30
    assert first(with_cell("area", 3, "about 7"), 0, types={"Area": "ignore"}) == 2
    assert first(FORMS["identifiers"], 4, types={"house_id": "number"}) == 3
    assert first("a,b,c,d,price\n" + CLEAN, 0, header=2) == -200
    russian = load(CLEAN.replace("Zürich", "Юг").encode("cp1251"), options=ReadOptions(encoding="cp1251"))
    assert russian.schema.columns[1].categories[2] == "Юг"


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        (["yes", "No", "none"], None, ("No", "none", "yes")),
        ([10.0, 2.0], None, ("2", "10")),
        (["10", "2", "2.0"], "classification", ("2", "10")),
        ([10, 2], "regression", ()),
        ([0.5, 1.5], None, ()),
    ],
)
def test_the_task(load, values, task, classes):
    data = load(csv(FRAME.assign(price=np.resize(values, 30))), task=task)
    assert (data.task, data.classes) == ("classification" if classes else "regression", classes)


@pytest.mark.parametrize("target", [["price"], ("price", "area"), 4])
def test_a_target_is_one_name(load, target):
    with pytest.raises(InputError, match="`target` must be the name of one column"):
        load(CLEAN, target=target)


@pytest.mark.parametrize("written", ["%b-%y", "%m/%d/%y", "%Y%m%d", "%m/%Y", "%Y %b", "%a %b %d %H:%M:%S %Y"])
def test_months_from_1958_on_stay_in_order(load, tmp_path, written):
    months = pd.date_range("1958-03-01", periods=30, freq="18MS")
    data = load(csv(FRAME.assign(sold=months), date_format=written), options=ReadOptions(date_order="mdy"))
    assert data.inputs[:, 2].tolist() == (months - pd.Timestamp(0)).days.tolist()
    schema = Schema.from_json(data.schema.to_json())
    new = read_file(schema, tmp_path / "houses.csv", ReadOptions(date_order="mdy"))
    np.testing.assert_array_equal(next(new.chunks), data.inputs)


@pytest.mark.parametrize(
    ("written", "first", "step"),
    [("%b-%d", "2024-09-02", "D"), ("%b-%d", "2024-01-03", "7D"), ("%b-%y", "2001-03-01", "12MS")]
    + [(f"%y{mark}%m{mark}%d", "2024-03-01", step) for mark in "/-." for step in ("D", "9D")],
)
def test_a_year_that_could_be_a_day_is_refused(load, written, first, step):
    frame = FRAME[:24].assign(sold=pd.date_range(first, periods=24, freq=step))
    with pytest.raises(InputError, match="could end with a day or with a year; write the year in full"):
        load(csv(frame, date_format=written))


@pytest.mark.parametrize(
    ("written", "first", "step", "order"),
    [
        *[("%b-%y", "2003-01-01", step, None) for step in ("MS", "3MS", "7MS")],
        ("%b-%y", "2029-01-01", "MS", None),
        *[("%d/%m/%y", "2003-01-01", step, None) for step in ("D", "7D", "200D", "ME", "QE", "BME")],
        ("%m/%d/%y", "2003-01-01", "23D", None),
        ("%d/%m/%y", "2003-01-01", "3MS", "dmy"),
    ],
)
def test_short_years_that_are_plainly_years_are_read(load, written, first, step, order):
    dates = pd.date_range(first, periods=30, freq=step)
    data = load(csv(FRAME.assign(sold=dates), date_format=written), options=ReadOptions(date_order=order))
    assert data.inputs[:, 2].tolist() == (dates - pd.Timestamp(0)).days.tolist()


@pytest.mark.parametrize("types", [{}, {"sold": "date"}])
@pytest.mark.parametrize("written", ["%H:%M", "%H:%M:%S", "%I:%M %p"])
def test_times_of_day_are_seconds(load, written, types):
    frame = FRAME.assign(sold=pd.to_datetime(ROWS * 47, unit="m"))
    data = load(csv(frame, date_format=written), options=ReadOptions(types=types))
    assert data.inputs[:, 2].tolist() == (ROWS * 47 * 60).tolist()


@pytest.mark.parametrize("cells", [["1.50"] * 14 + ["a", "1.50"] + ["b"] * 24, ["1.250"] * 39 + ["7,5"]])
def test_the_last_rows_can_decide_what_the_first_ones_are(load, monkeypatch, cells):
    text = csv(pd.DataFrame({"x": cells, "price": np.arange(40)}), sep=";")
    whole = load(text)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 90)
    assert load(text).checksum == whole.checksum
    assert whole.schema.columns[0].categories == ("1.50", "a", "b") or whole.inputs[0, 0] == 1250


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1.2.10", "1.3.11"], "category"),
        (["1.2.10", "13.3.11"], "date"),
        (["20240131", "20240199"], "number"),
        (["200101", "190012"], "number"),
    ],
)
def test_what_only_looks_like_a_date_is_none(load, cells, kind):
    assert load(csv(FRAME.assign(sold=cells * 15))).schema.columns[2].kind == kind


def test_six_digits_are_a_month_under_such_a_name(load):
    assert load(csv(FRAME.assign(month=[197001, 197002] * 15))).inputs[:2, 4].tolist() == [0, 31]


@pytest.mark.parametrize(("old", "new"), [("1:02:10", "59:30"), ("59:30", "1:02:10")])
def test_minutes_are_not_taken_for_hours_at_prediction(load, tmp_path, old, new):
    (tmp_path / "new.csv").write_text(csv(FRAME.assign(area=new)))
    with pytest.raises(InputError, match=f"'{new}' does not fit the model's 'h:mm"):
        read_file(load(csv(FRAME.assign(area=old))).schema, tmp_path / "new.csv")


def test_quarters_are_dates(load):
    quarters = pd.period_range("2001Q1", periods=30, freq="Q")
    days = (quarters.start_time - pd.Timestamp(0)).days
    assert load(csv(FRAME.assign(sold=quarters))).inputs[:, 2].tolist() == days.tolist()


def test_groups_and_times(load):
    grouped = load(CLEAN, group="city").splits[0]
    assert [len(set(part % 3)) for part in (grouped.fit, grouped.validation, grouped.test)] == [1, 1, 1]
    assert "city" not in [column.name for column in load(CLEAN, group="city").schema.columns]
    assert load(csv(FRAME[::-1]), time="sold").splits[0].test.tolist() == [2, 1, 0]
    with pytest.raises(InputError, match="line 6, column 'area': the cell is empty"):
        load(CLEAN, time="area")
    with pytest.raises(InputError, match="--time needs dates or numbers"):
        load(CLEAN, time="city")


def test_the_checksum_follows_what_decides_the_numbers(load):
    changes = [{}, {"seed": 1}, {"group": "city"}, {"time": "sold"}, {"target": "area"}, {"test_share": 0.2}]
    checksums = [load(CLEAN, **change).checksum for change in changes]
    checksums += [load(with_cell(column, 0, 1.5)).checksum for column in ("area", "price")]
    assert len(set(checksums)) == len(checksums)
    few, many = load(CLEAN, splits=2), load(CLEAN, "other.txt", splits=20)
    assert few.checksum == many.checksum and np.array_equal(few.splits[1].fit, many.splits[1].fit)


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_ROWS", 25, "more than 25 rows"),
        ("MAX_COLUMNS", 4, "5 columns; keep at most 4"),
        ("MAX_CELLS", 100, "more than 100 cells"),
        ("MAX_CATEGORIES", 2, "'city' has more than 2 categories"),
        ("MAX_CLASSES", 1, "2 classes, more than 1"),
        ("MAX_ENCODED_VALUES", 100, "6 features on 30 rows"),
    ],
)
def test_limits(load, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=message):
        load(CLEAN, target="garden")
