"""Tables on the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from benchmark.running.progress import plain_console


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    for column in table.columns:
        column.overflow = "fold"
    console = plain_console()
    if not console.is_terminal:
        console.width = 200
    console.print(table, soft_wrap=False)
