"""Tables from OpenML. Each is fetched once, and kept as a Parquet file."""

import re

import pandas as pd

from analysis.files import write_atomically
from benchmark.data import download
from benchmark.errors import InputError

PREFIX = "openml:"


def table(name: str) -> pd.DataFrame:
    """Give the table of `openml:ID`. Its `attrs` hold that `name`, and the `targets` that OpenML lists."""
    if not (found := re.fullmatch(f"{PREFIX}0*([1-9][0-9]{{0,9}})", name)):
        raise InputError(f"{name!r} has no number; give the data set's id, as in {PREFIX}44957.")
    paths = download.places(f"openml/{found[1]}.parquet")
    path = next((each for each in paths if each.exists()), paths[-1])
    if not path.exists() and download.is_offline():
        raise InputError(f"Cannot get {name}: there is no {path}, and BENCHMARK_OFFLINE forbids downloads.")
    if not path.exists():
        write_atomically(path, _fetched(int(found[1])))
    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is damaged; delete it, and repeat the command.") from error
    frame.attrs = {"name": PREFIX + found[1], "targets": frame.attrs.get("targets", [])}
    return frame


def _fetched(number: int) -> bytes:
    from sklearn.datasets import fetch_openml

    try:
        found = fetch_openml(data_id=number, as_frame=True, cache=False)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"Cannot get {PREFIX}{number} ({error}); check the id and the connection, or download it as a CSV file."
        ) from error
    found.frame.attrs = {"targets": list(found.target_names)}
    return found.frame.to_parquet(index=False)
