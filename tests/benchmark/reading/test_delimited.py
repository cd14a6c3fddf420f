"""Encodings and separators that detectors are known to get wrong."""

import codecs

import pytest

from benchmark.errors import InputError
from benchmark.reading import delimited
from benchmark.reading.delimited import open_delimited
from benchmark.reading.options import ReadOptions


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        (tmp_path / "a.csv").write_bytes(content)
        table = open_delimited(tmp_path / "a.csv", ["y"], ReadOptions())
        rows = [
            row
            for part in table.chunks(())
            for row in zip(*(c.to_pylist() for c in part.columns.values()), strict=True)
        ]
        return [table.names, *rows], " ".join(table.remarks)

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("place", [100, *(delimited._BLOCK_BYTES + step for step in (-3, -1, 0, 3)), 300_000])
def test_the_first_accent_may_stand_anywhere(read, encoding, place):
    label = "a" * (place - len("y,x\n1,")) + "é€é"  # in the last case, longer than csv's own limit on a cell
    rows, remarks = read(f"y,x\n1,{label}".encode(encoding))
    assert rows == [("y", "x"), ("1", label)]
    assert ("Windows-1252" in remarks) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("label", ["±§¤¶©®µ°²³", "é", "<meta charset=cp1252>é", "<meta charset=utf-8>é"])
def test_what_cells_say_does_not_decide_the_encoding(read, encoding, label):
    assert read(("y,x\n" + f"1,{label}\n" * 30).encode(encoding))[0][1:] == [("1", label)] * 30


def test_ascii_with_a_control_character_is_not_called_windows_1252(read):
    assert read(b"y,x\n" + b"1,a\n" * 30 + b"2,b\x0c\n")[1] == ""


@pytest.mark.parametrize(
    "start", [codecs.BOM_UTF8 + b"y,x\n1,a\n", f"y,x\n1,{'é' * 50_000}\n".encode()], ids=["marked", "long"]
)
def test_utf_8_that_goes_on_in_another_encoding_is_refused(read, start):
    with pytest.raises(InputError, match="line 3: this is not utf-8 text"):
        read(start + "2,Zürich\n".encode("cp1252"))


@pytest.mark.parametrize(
    ("separator", "rows"),
    [
        (" ", [("x", "y"), *[("44,03", "96,85")] * 24]),
        (";", [("x", "y"), *[("Doe, Jane", "62.59")] * 3]),
        ("|", [("first name", "y"), ("Oslo", "-37,36")]),
    ],
)
def test_commas_and_spaces_in_cells_and_titles_do_not_separate(read, separator, rows):
    title = "House price survey, spring\nExported by the office\n\n"
    assert read((title + "".join(separator.join(row) + "\n" for row in rows)).encode())[0] == rows
