"""No reader discards finished work that it cannot use. It keeps a copy, and says so."""

import itertools
import sys
from pathlib import Path

from analysis.files import write_atomically


def set_aside(path: Path, why: str) -> None:
    """Copy a file that is about to be replaced, if there is one. `why` goes on from its name."""
    if path.exists():
        copies = (path.with_name(f"{path.name}.aside-{number}") for number in itertools.count(1))
        copy = next(each for each in copies if not each.exists())
        write_atomically(copy, path.read_bytes())
        print(f"{path} {why}. It is kept as {copy.name}, and what is missing is made again.", file=sys.stderr)
