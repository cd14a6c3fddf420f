"""Finds what differs between two folders of stored files, to the last bit."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

_SUFFIXES = (".csv", ".json", ".jsonl", ".npz", ".safetensors")
_TIMES = ("timings.jsonl", "prediction-time.csv")


def differences(other: Path, checkout: Path) -> Iterator[str]:
    """One line for each value that differs, and for each file or key that only one side has."""
    old, new = stored_files(other), stored_files(checkout)
    if not old:
        yield "the case left nothing to compare"
    for name in sorted(old.keys() | new.keys()):
        if name not in new or name not in old:
            yield f"{name}: only {'there' if name in old else 'here'}"
        else:
            yield from _compare(_read(old[name]), _read(new[name]), name)


def stored_files(folder: Path) -> dict[str, Path]:
    """A file of weights is named after its hash, which is left out so that its tensors are compared."""
    found = {}
    for path in folder.rglob("*"):
        if path.suffix in _SUFFIXES and path.name not in _TIMES:
            plain = path.with_stem("weights") if path.stem.startswith("weights-") else path
            found[str(plain.relative_to(folder))] = path
    return found


def _ignored(key: str) -> bool:
    """Times, and the record of versions and hardware."""
    return "seconds" in key.lower() or key in ("environments", "versions")


def _read(path: Path) -> object:
    """Numbers in text stay text, so that NaN equals NaN, and 1 differs from 1.0."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return dict(arrays)
    if path.suffix == ".safetensors":
        return load_file(path)
    lines = path.read_text().splitlines(keepends=True)
    if path.suffix == ".csv":
        return list(csv.DictReader(lines))
    if path.suffix == ".json":
        return _parse("".join(lines))
    # A journal's lines are written as their trials finish, which with several workers depends on timing.
    return sorted(map(_parse, lines), key=lambda line: line["order"])


def _parse(text: str) -> dict:
    return json.loads(text, parse_float=str, parse_constant=str)


def _compare(old: object, new: object, place: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if key not in old or key not in new:
                yield f"{place} {key}: only {'there' if key in old else 'here'}"
            elif not _ignored(key):
                yield from _compare(old[key], new[key], f"{place} {key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{place}: {len(old)} entries became {len(new)}"
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from _compare(*pair, f"{place} [{index}]")
    elif isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            yield f"{place}: {old.dtype} {old.shape} became {new.dtype} {new.shape}"
        elif old.tobytes() != new.tobytes():
            yield f"{place}: {np.count_nonzero(old != new)} of {old.size} values differ"
    elif old != new:
        yield f"{place}: {old} became {new}"
