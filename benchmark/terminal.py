"""Text and tables on the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain_console(*, quiet: bool = False, stderr: bool = False) -> Console:
    """Users' text is printed as it is: no markup, no emoji codes, no wrapping."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet, stderr=stderr)
    if not console.is_terminal:
        console.width = 200
    return console


def print_warning(text: str) -> None:
    plain_console(stderr=True).print(f"warning: {text}")


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], console: Console | None = None
) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    for column in table.columns:
        column.overflow = "fold"
    (console or plain_console()).print(table, soft_wrap=False)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    """Write a number of bytes in MB or GB."""
    return f"{max(1, round(count / 1e6))} MB" if count < 1e9 else f"{count / 1e9:,.1f} GB"
