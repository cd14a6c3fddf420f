"""A preset by its name, or from a user's TOML file that changes the sizes of a named one."""

import itertools
import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from benchmark.errors import MAX_REPEATS, MAX_TRIALS, InputError
from benchmark.presets import Bracket, Preset, Sizes
from benchmark.protocol import PROTOCOL
from benchmark.reading.delimited import detect_encoding, open_text
from benchmark.reading.sources import existing

_Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
_Counts = Annotated[tuple[_Count, ...], msgspec.Meta(min_length=1, max_length=20)]
_Trials = Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)]
_MAX_VALUES = 100_000_000  # of a network's weights, and of its units on one batch
_KINDS = ("small", "large", "huge", "images")


class _Changes(msgspec.Struct, forbid_unknown_fields=True):
    base: str = "quick"
    splits: Annotated[int, msgspec.Meta(ge=1, le=MAX_REPEATS)] | None = None
    width: Annotated[int, msgspec.Meta(ge=2, le=1 << 14)] | None = None
    depth: Annotated[int, msgspec.Meta(ge=2, le=1000)] | None = None
    budgets: _Counts | None = None
    trials: _Trials | Annotated[tuple[_Trials, ...], msgspec.Meta(min_length=1)] | None = None
    batch_size: Annotated[int, msgspec.Meta(ge=2, le=1 << 14)] | None = None


def resolve_preset(preset: str | os.PathLike[str]) -> Preset:
    """One from a file is named by what it changes, so that runs merge only with their like, whatever its name."""
    if not is_file(preset) and " with " not in str(preset):
        return PROTOCOL.preset(str(preset))
    path = existing(Path(preset).expanduser()) if is_file(preset) else None
    try:
        changes = msgspec.convert(read_toml(path) if path else _named(str(preset)), _Changes)
        base = PROTOCOL.preset(changes.base)
        sizes: dict[str, Any] = {k: _changed(getattr(base, k), changes) for k in _KINDS if getattr(base, k)}
    except (ValueError, msgspec.ValidationError) as error:
        keys = ", ".join(_Changes.__struct_fields__)
        cause = str(error).rstrip(".")
        raise InputError(f"{str(preset)!r} is no preset: {cause}. Its keys are {keys}.") from error
    stated = {name: getattr(changes, name) for name in ("width", "depth", "budgets", "trials", "batch_size")}
    words = [f"{k} {'/'.join(map(str, v)) if isinstance(v, tuple) else v}" for k, v in stated.items() if v]
    name = f"{base.name} with {', '.join(words)}" if words else base.name
    return replace(base, name=name, splits=changes.splits or base.splits, **sizes)


def is_file(preset: str | os.PathLike[str]) -> bool:
    return str(preset).lower().endswith(".toml")


def read_toml(path: Path) -> dict[str, Any]:
    with open_text(path, detect_encoding(path)) as stream:
        if stated := tomllib.loads(stream.read()):
            return stated
    raise ValueError("it is empty")


def _named(name: str) -> dict[str, Any]:
    """The changes that a recorded name stands for, so that a saved model can be fitted again."""
    base, _, words = name.partition(" with ")
    stated = {k: list(map(int, v.split("/"))) for k, v in map(str.split, words.split(","))}
    return {"base": base} | {k: v if len(v) > 1 or k == "budgets" else v[0] for k, v in stated.items()}


def _changed(sizes: Sizes, changes: _Changes) -> Sizes:
    budgets, depth = changes.budgets or sizes.budgets, changes.depth or sizes.max_depth
    if any(low >= high for low, high in itertools.pairwise(budgets)):
        raise ValueError("the budgets must rise")
    brackets, listed = sizes.brackets, changes.trials if isinstance(changes.trials, tuple) else ()
    if listed and (len(listed) != len(budgets) or list(listed) != sorted(listed, reverse=True)):
        wanted = f"a number for each of the {len(budgets)} budgets"
        raise ValueError(f"a list of trials needs {wanted}, and none may rise")
    if changes.trials or len(budgets) != len(sizes.budgets):
        brackets = (Bracket.of(changes.trials or brackets[0].counts[0], len(budgets)),)
    truncation = sizes.truncation and max(sizes.truncation, depth)
    sizes = replace(sizes, width=changes.width or sizes.width, max_depth=depth, truncation=truncation)
    batch_size = changes.batch_size or sizes.batch_size
    for name, side in (("width", sizes.width), ("batch_size", batch_size)):
        if (values := side * sizes.width * depth) > _MAX_VALUES:
            raise ValueError(f"{name} x width x depth may be at most {_MAX_VALUES:,}, and is {values:,}")
    return replace(sizes, budgets=budgets, brackets=brackets, batch_size=batch_size)
