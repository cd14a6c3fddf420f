"""ARFF files, whose header declares the columns and whose rows are nearly CSV."""

import re
from collections.abc import Callable

from benchmark.errors import InputError
from benchmark.reading.table import Table
from benchmark.reading.text import quote, tidy

START = re.compile(r"(?:\s++|%.*+)*+@relation\s", re.IGNORECASE)

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?im)^\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{\s*({_QUOTED}|[^,}}]*))?")
_CELL = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})|[^,]*)")
_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)%.*")
_UNLIKE_CSV = re.compile(rb"""^[^'"%{?\n]*+['"%{?].*""", re.MULTILINE)


def read_header(source: str, head: str) -> tuple[Table, Callable[[bytes], bytes]]:
    """Give the table without its rows, and a function that writes lines of rows as CSV."""
    data = re.search(r"^\s*@data\b", head, re.IGNORECASE | re.MULTILINE)
    attributes = _ATTRIBUTE.findall(head[: data.start()]) if data else []
    if not data or not attributes:
        raise InputError(f"{source} is an ARFF file without @attribute or @data lines; export it again.")

    def as_csv(line: re.Match[bytes]) -> bytes:
        text = _COMMENT.sub(r"\1", line[0].decode()).strip()
        cells = _CELL.findall(text)
        if text.startswith("{"):  # a sparse row leaves out each zero, and each first category
            pairs = (cell.split(None, 1) for cell in _CELL.findall(text.strip("{}")))
            given = dict(pair for pair in pairs if len(pair) == 2)
            cells = [given.pop(str(p), first or "0") for p, (_, first) in enumerate(attributes)]
            if given or not text.endswith("}"):
                raise InputError(f"{source}: the row {quote(text)} does not fit the attributes; correct it.")
        return ",".join('"{}"'.format(_unquoted(cell).replace('"', '""')) for cell in cells).encode()

    names = tuple(tidy(_unquoted(name)) for name, _ in attributes)
    types = {position: "exact" for position, (_, first) in enumerate(attributes) if first}
    table = Table(source, names, first_line=head.count("\n", 0, data.end()) + 2, separator=",", types=types)
    return table, lambda block: _UNLIKE_CSV.sub(as_csv, block)


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return re.sub(r"\\(.)", r"\1", cell[1:-1]) if re.fullmatch(_QUOTED, cell) else "" if cell == "?" else cell
