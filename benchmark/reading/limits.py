"""The largest and smallest inputs that are accepted."""

from benchmark.errors import InputError

MIN_ROWS = 20
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 200_000_000
MAX_CATEGORIES = 10_000
MAX_CLASSES = 1_000
MAX_INFERRED_CLASSES = 10
MAX_ENCODED_VALUES = 500_000_000
MAX_ARRAY_BYTES = 2_000_000_000
MAX_IMAGE_SIDE = 128
MAX_LINE = 8_000_000


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is too large to train on."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns; keep at most {MAX_COLUMNS:,}.")
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows; use a sample of them.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source} has more than {MAX_CELLS:,} cells; use fewer rows or columns.")


def check_bytes(source: str, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise InputError(f"{source} holds over {MAX_ARRAY_BYTES:,} bytes when unpacked; use a sample.")
