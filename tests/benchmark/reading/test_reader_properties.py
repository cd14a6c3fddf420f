import csv
import io
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmark.errors import InputError
from benchmark.reading import delimited
from benchmark.reading.cells import parse_numeral
from benchmark.reading.columns import plain_values
from benchmark.reading.new_data import read_file, read_memory
from tests.reading import load_file

QUICK = settings(max_examples=80, derandomize=True, database=None, deadline=None)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table.csv"


@QUICK
@given(
    numbers=st.lists(FLOATS | st.none(), min_size=1, max_size=6),
    labels=st.lists(st.text('abé,;|" \t\n', max_size=6), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.sampled_from([100, 1 << 20]),
)
@example(
    numbers=[None],
    labels=[";"],
    separator="\t",
    decimal=".",
    encoding="utf-8",
    line_end="\n",
    quoting=0,
    block=100,
)
def test_what_is_written_is_read_back(
    path, numbers, labels, separator, decimal, encoding, line_end, quoting, block
):
    numbers = [0.5, *(numbers * 23)[:23]]
    labels = [f"<{label}>" for label in (labels * 24)[:24]]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerow(["x", "label", "y"])
    for row, (number, label) in enumerate(zip(numbers, labels, strict=True)):
        writer.writerow(["" if number is None else repr(number).replace(".", decimal), label, row])
    path.write_bytes(text.getvalue().encode(encoding))
    with mock.patch.object(delimited, "BLOCK_CHARACTERS", block):
        data = load_file(path, target="y", splits=1)
        again = np.concatenate(list(read_file(data.schema, path).chunks))
    np.testing.assert_array_equal(data.inputs[:, 0], np.array(numbers, dtype=float))
    found = [data.schema.columns[1].categories[int(code)] for code in data.inputs[:, 1]]
    assert found == [" ".join(label.split()) for label in labels]
    assert data.targets.tolist() == list(range(24))
    np.testing.assert_array_equal(again, data.inputs)


@QUICK
@given(
    st.lists(
        st.tuples(st.integers(0, 500), st.binary(max_size=3) | st.sampled_from([b'"', b",", b"\n"])),
        max_size=3,
    )
)
def test_a_damaged_file_is_read_whole_or_refused_in_one_line(path, edits):
    content = bytearray(b"x,c,y\n" + b"".join(b"%d.5,%c,%d.25\n" % (n, 97 + n % 3, n) for n in range(40)))
    for place, junk in edits:
        content[place : place + 1] = junk
    path.write_bytes(content)
    try:
        data = load_file(path, target="y", splits=1)
    except InputError as error:
        assert edits and len(str(error).splitlines()) == 1
    else:
        assert len(data.targets) >= 40 - len(edits)
        assert np.isfinite(data.targets).all() and not np.isinf(data.inputs).any()


@QUICK
@given(st.from_regex(r"[+-]?[0-9]{0,5}[.,]?[0-9]{1,20}([eE][+-]?[0-9]{1,3})?", fullmatch=True))
def test_the_fast_path_agrees_with_the_slow_one(text):
    mark, numeral = "," if "," in text else ".", parse_numeral(text)
    assert (expected := numeral.comma if mark == "," else numeral.point) is not None
    found = plain_values(pa.array([text] * 9), mark)
    assert found is None if np.isinf(expected) else found.tolist() == [expected] * 9


NUMBERS = ["{:.2f}", "{:,.2f}", "${:,.2f}", "{:.2f} kg", "{:.8e}", " {:+.2f} "]
TIMES = [
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%SZ",
    "%d.%m.%Y %H:%M",
    "%m/%d/%y %I:%M %p",
    "%a, %d %b %Y %H:%M",
    "%Y%m%d%H%M",
]


@pytest.mark.parametrize("seed", range(40))
def test_a_table_in_any_ordinary_form_reads_back_the_same(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    rows = random.choice([25, 150])
    frame = pd.DataFrame(
        {
            "amount": (random.normal(size=rows) * 3000).round(2),
            "when": pd.to_datetime(random.integers(2e7, 2.8e7, rows), unit="m"),
            "label": random.choice(["Zürich", 'a "b", c', "x;y", "7"], rows),
            "y": random.normal(size=rows).round(2),
        }
    )
    frame[["amount", "when", "label"]] = frame.drop(columns="y").mask(random.random((rows, 3)) < 0.1)
    number, separator = random.choice(NUMBERS), str(random.choice([",", ";", "\t", "|"]))
    marks = str.maketrans(".,", random.choice([".,", ",.", ", ", ".'"]))
    written = frame.assign(
        amount=frame["amount"].map(lambda value: number.format(value).translate(marks), na_action="ignore"),
        when=frame["when"].dt.strftime(str(random.choice(TIMES))),
    )
    missing, path = random.choice(["", "NA", "n/a"]), tmp_path / "table"
    if seed % 8 == 0:
        written.to_excel(path := tmp_path / "table.xlsx", index=False, na_rep=missing, startrow=seed % 3)
    elif seed % 8 == 1:
        written.to_parquet(path)
    else:
        text = written.to_csv(
            sep=separator, na_rep=missing, index=seed % 3 == 0, quoting=int(random.integers(2))
        )
        text = random.choice(["", "A survey\n\n"]) + text + random.choice(["", "\n\n"])
        path.write_text(
            text, random.choice(["utf-8", "utf-16", "cp1252"]), newline=random.choice(["\n", "\r\n"])
        )
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", random.choice([700, 1 << 20]))
    clean, data = load_file(frame, target="y", splits=1), load_file(path, target="y", splits=1)
    np.testing.assert_array_equal(clean.inputs[:, 0], frame["amount"])
    np.testing.assert_array_equal(
        clean.inputs[:, 1], (frame["when"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    )
    assert data.checksum == clean.checksum
    np.testing.assert_array_equal(np.concatenate(list(read_file(data.schema, path).chunks)), clean.inputs)
    np.testing.assert_array_equal(read_memory(data.schema, frame)[0], clean.inputs)
