"""Which data sets a command asks for: by `--dataset`, by a built-in suite, or by a suite of the user's own."""

import contextlib
import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from benchmark.data import catalog, openml
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.errors import InputError
from benchmark.options import RunOptions
from benchmark.reading.options import DataOptions, DataSource, ReadOptions, refuse_idle_sheet
from benchmark.reading.preset_file import is_file, read_toml
from benchmark.reading.sources import existing
from methods.core.problem import TaskType

OF_OWN_FILES = ("target", "task", "group", "time", "folds", "test")
_SOURCE = str | os.PathLike | pd.DataFrame
_QUOTES = 'Text needs straight quotes, as in dataset = "a.csv", and so does a name with a space or a dot: ["my data"].'
_VALUES = {
    "task": 'Give "regression" or "classification".',
    "header": "Give the header's line, or 0 for none.",
}


@dataclass(frozen=True, eq=False)
class Source:
    """A data set that was asked for, and how to read it."""

    location: str | Path | pd.DataFrame
    """A string is a built-in name or `openml:ID`, and never a path."""
    options: DataOptions
    name: str = ""
    """What a user's suite calls it."""

    @property
    def built_in(self) -> str | None:
        return self.location if isinstance(self.location, str) and catalog.knows(self.location) else None


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    """A data set of a user's suite. Its keys are the flags for a file."""

    dataset: Any = None
    target: str | int | None = None
    task: TaskType | None = None
    group: str | int | None = None
    time: str | int | None = None
    folds: str | int | None = None
    test: Any = None
    types: dict[str, str] = {}
    header: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None


def sources(options: RunOptions) -> list[Source]:
    """Give each data set that was asked for once."""
    suite, given = options.suite, () if options.dataset is None else options.dataset
    datasets = list(given) if isinstance(given, Iterable) and not isinstance(given, _SOURCE) else [given]
    if wrong := [each for each in datasets if not isinstance(each, _SOURCE)]:
        raise InputError(f"A data set is a name, a path or a DataFrame, and no {type(wrong[0]).__name__}.")
    suites = f"{', '.join(catalog.SUITES)} or FILE.toml"
    if (suite is None) == (not datasets):
        raise InputError(f"Give either a suite ({suites}) or data sets.")
    if suite is None:
        distinct = {id(each) if isinstance(each, pd.DataFrame) else each: each for each in datasets}
        found = [Source(_located(each, Path()), options) for each in distinct.values()]
    elif isinstance(suite, str) and suite in catalog.SUITES:
        found = [Source(name, options) for name in catalog.members(suite)]
    elif isinstance(suite, Mapping) or is_file(suite):
        if _is_for_files(options):
            raise InputError(
                "--target and the other options for reading go into the suite; leave them out here."
            )
        return _own_suite(suite)
    else:
        raise InputError(f"Unknown suite {str(suite)!r}; choose from {suites}.")
    if _is_for_files(options) and all(each.built_in for each in found):
        raise InputError(
            "--target and the other options for reading apply to your own files only; leave them out."
        )
    refuse_idle_sheet(options.reading, [*(each.location for each in found), options.test_rows])
    return found


@contextlib.contextmanager
def in_entry(name: str) -> Iterator[None]:
    """Say which entry of a suite an error is about, if it has a name."""
    try:
        yield
    except InputError as error:
        if not name:
            raise
        keys = " In a suite, a flag is a key of the entry." if " --" in f" {error}" else ""
        raise InputError(f"In the suite's entry {name!r}: {error}{keys}") from error


def _is_for_files(options: DataOptions) -> bool:
    return options.reading != ReadOptions() or any(
        getattr(options, name) is not None for name in OF_OWN_FILES
    )


def _located(given: DataSource, folder: Path) -> str | Path | pd.DataFrame:
    """A relative path starts from the folder."""
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, str) and given.startswith(openml.PREFIX):
        return given
    path = folder / Path(given).expanduser()
    if isinstance(given, str) and catalog.knows(given):
        if given not in IMAGE_SETS and _may_hold_images(path):
            suite = next(name for name, each in catalog.SUITES.items() if given in each.datasets)
            raise InputError(
                f"{given!r} is both a folder and a built-in data set; give ./{given} or {suite}:{given}."
            )
        return given
    if not os.path.exists(path):  # noqa: PTH110  (it is false of a name that is too long, too)
        hint = _nearest(str(given)) or " `python -m benchmark list` names the built-in ones."
        raise InputError(f"{str(path)!r} is neither a file nor a built-in data set.{hint}")
    if is_file(path):
        raise InputError(f"{str(path)!r} is a TOML file, and no table; give a suite with --suite.")
    return path


def _nearest(name: str) -> str:
    similar = difflib.get_close_matches(name.lower(), catalog.DATASETS, n=1, cutoff=0.75)
    return f" The nearest built-in name is {similar[0]}." if similar else ""


def _may_hold_images(path: Path) -> bool:
    """Whether it has folders with files in them, and is not where runs were written."""
    return any(path.glob("*/*")) and not any(path.glob("run.json")) and not any(path.glob("*/run.json"))


def _own_suite(suite: str | os.PathLike[str] | Mapping[str, Any]) -> list[Source]:
    if isinstance(suite, Mapping):
        entries, folder = suite, Path()
    else:
        path = existing(Path(suite).expanduser())
        try:
            entries, folder = read_toml(path), path.parent
        except ValueError as error:
            raise InputError(f"{str(path)!r} is no suite: {str(error).rstrip('.')}. {_QUOTES}") from error
    if not entries:
        raise InputError("The suite is empty; give it an entry for each data set.")
    found = []
    for name, entry in entries.items():
        if not (isinstance(name, str) and name.strip() and isinstance(entry, Mapping)):
            raise InputError(
                f"In the suite, {name!r} is no entry; put each data set's keys under a line [NAME]."
            )
        with in_entry(name):
            found.append(_source(name, entry, folder))
    return found


def _source(name: str, stated: Mapping[str, Any], folder: Path) -> Source:
    stated = {str(key).replace("-", "_"): value for key, value in stated.items()}
    try:
        entry = msgspec.convert(stated, _Entry, strict=False)
    except msgspec.ValidationError as error:
        keys = f"The keys are {', '.join(_Entry.__struct_fields__)}. {_QUOTES}"
        advice = _VALUES.get(str(error).rpartition("$.")[2].rstrip("`"), keys)
        raise InputError(f"{error}. {advice}") from error
    given = msgspec.structs.asdict(entry)
    given |= {key: str(value) for key, value in given.items() if isinstance(value, int) and key != "header"}
    for key in ("dataset", "test"):
        if not isinstance(getattr(entry, key), _SOURCE | None) or str(given[key]) == "":
            raise InputError(f"Its {key} must name one file.")
    if isinstance(entry.test, str | os.PathLike):
        given["test"] = existing(folder / Path(entry.test).expanduser())
    reading = ReadOptions(**{each.name: given[each.name] for each in fields(ReadOptions)})
    options = DataOptions(**{key: given[key] for key in OF_OWN_FILES}, read_options=reading)
    if entry.dataset is None and (_is_for_files(options) or not catalog.knows(name)):
        raise InputError(f'It needs dataset = "...", with a file or openml:ID.{_nearest(name)}')
    source = Source(name if entry.dataset is None else _located(entry.dataset, folder), options, name)
    own = source.built_in and catalog.plain_name(source.built_in)
    if own and (_is_for_files(options) or name not in (own, source.built_in)):
        raise InputError(f"A built-in data set takes no options, and keeps its name; call the entry [{own}].")
    refuse_idle_sheet(reading, [source.location, options.test_rows])
    return source
