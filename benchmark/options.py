"""The options that the commands and the Python functions share, each declared once.

A field here is a keyword of the function that `takes` its class, and a flag of each command that names it.
"""

# ruff: noqa: RUF009
from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from benchmark.errors import DEVICES, MAX_REPEATS, InputError, check_device, whole_number
from benchmark.reading.options import AnyPath, DataOptions, DataSource, option
from benchmark.tuners import DEFAULT_TUNER, TUNERS
from methods.core.registry import BUILT_IN, expanded

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
"""For a flag that takes several values, and may be repeated."""


def switch(help: str) -> Any:
    """Declare an option that is off unless it is given."""
    return field(default=False, metadata={"action": "store_true", "help": help})


def takes(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Turn a function of one object of options into a function of its fields, also for `help` and for editors."""
    signature = inspect.signature(options)

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def public(*arguments: P.args, **keywords: P.kwargs) -> R:
            try:
                signature.bind(*arguments, **keywords)
            except TypeError as error:  # Python's own message would name the class of the options
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(options(*arguments, **keywords))

        result = inspect.signature(function).return_annotation
        vars(public)["__signature__"] = signature.replace(return_annotation=result)
        return public

    return decorate


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Where the work is done. None leaves a choice to the hardware."""

    workers: int | None = option(None, "N", "1 runs in this process, more start a local Ray", type=int)
    device: str = option("auto", None, "where networks run", choices=DEVICES)
    address: str | None = option(None, "HOST:PORT", "work on this running Ray cluster, or auto")
    gpus_per_worker: float | None = option(None, "SHARE", "such as 0.25, for four on each GPU", type=float)
    trial_timeout: float | None = option(None, "SECONDS", "a limit for trials trained together", type=float)

    def __post_init__(self) -> None:
        share, timeout = self.gpus_per_worker, self.trial_timeout
        if self.workers is not None:
            whole_number("The number of workers", self.workers, least=1, most=100_000)
        check_device(self.device)
        if share is not None and not (isinstance(share, Real) and 0.01 <= share <= 1):
            raise InputError(f"--gpus-per-worker must be from 0.01 to 1, not {share!r}.")
        if share is not None and self.device == "cpu":
            raise InputError("--gpus-per-worker does not go with --device cpu; leave one of them out.")
        if timeout is not None and not (isinstance(timeout, Real) and 0 < timeout < 1e8):
            raise InputError(f"--trial-timeout must be a positive number of seconds, not {timeout!r}.")

    @property
    def wanted_device(self) -> str:
        return "cuda" if self.gpus_per_worker else self.device


@dataclass(frozen=True)
class RunOptions(WorkerOptions, DataOptions):
    """The options of `run`. The commands `score`, `study` and `fit` have some of them."""

    method: str | type | Sequence[str | type] = option(
        MISSING, "NAME", f"{', '.join(BUILT_IN)}, all, or FILE.py:Class", **SEVERAL
    )
    _: KW_ONLY
    suite: AnyPath | Mapping[str, Mapping[str, Any]] | None = option(
        None, "NAME", "such as demo, uci, tables or images (see `list`), or FILE.toml"
    )
    dataset: DataSource | Sequence[DataSource] = option(
        (), "NAME", "from `list`, openml:ID, or your own table, .npz file or folder of images", **SEVERAL
    )
    tuner: str | type | Sequence[str | type] = option(
        DEFAULT_TUNER, "NAME", f"{', '.join(TUNERS)} or FILE.py:Class; several are compared", **SEVERAL
    )
    settings_from: AnyPath | None = option(None, "DIR", "no search: use the winners of that run")
    train_images: int | None = option(None, "N", "of a built-in image set (default: the preset's)", type=int)
    splits: int | Iterable[Any] | None = option(None, "N", "the first N (default: the preset's)", type=int)
    seed: int | Sequence[int] = option(0, "N", "seeds all that is random", type=int)
    out: AnyPath | None = option(None, "DIR", "default: results/runs/SUITE-PRESET", type=Path)
    bf16: bool = switch("train on images in bfloat16")
    dry_run: bool = switch("print the plan, and write nothing")
    verbose: bool = True

    @functools.cached_property
    def methods(self) -> tuple[str | type, ...]:
        return expanded(listed(self.method))

    @functools.cached_property
    def seeds(self) -> list[int]:
        return [whole_number("The seed", each, least=0) for each in _at_least_one(self.seed, "seed")]

    @functools.cached_property
    def tuners(self) -> tuple[str | type, ...]:
        return _at_least_one(self.tuner, "tuner")

    @functools.cached_property
    def pairs(self) -> list[Any] | None:
        """The user's own training and test rows for each split, if `splits` is no number."""
        return _few(self.splits, "split") if _is_several(self.splits) else None


@dataclass(frozen=True)
class SplitsOptions(DataOptions):
    """The options of `splits`, which is about one data set and one seed."""

    dataset: DataSource
    _: KW_ONLY
    splits: int | Iterable[Any] | None = None
    seed: int = 0


@dataclass(frozen=True)
class ObjectiveOptions(DataOptions):
    """The options of `objective`, which is about one cell."""

    method: str | type
    dataset: DataSource
    split: int = 0
    _: KW_ONLY
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class ReportOptions:
    """The options of `report`."""

    runs: AnyPath | Sequence[AnyPath]
    _: KW_ONLY
    out: AnyPath | None = option(None, "DIR", "default: the first run")
    reference: str | None = option(None, "METHOD", "the method that the others are tested against")
    published: bool = switch("rank against our own UCI scores of the built-in methods")
    methods: Sequence[str] = option((), "NAME", "show only these methods, in this order", **SEVERAL)
    datasets: Sequence[str] = option((), "NAME", "show only these data sets, in this order", **SEVERAL)
    rename: Mapping[str, str] | None = option(None, "OLD=NEW", "show a method or data set by another name")
    literature: AnyPath | None = option(None, "FILE", "a table of published figures to show too")


def listed(given: Any) -> tuple[Any, ...]:
    """Give one thing or several as a tuple, with each once."""
    try:
        return tuple(dict.fromkeys(given if _is_several(given) else [given]))
    except TypeError:
        raise InputError(f"Give one value or a flat list of them, not {given!r:.60}.") from None


def _is_several(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


def _few(given: Any, what: str) -> list[Any]:
    values = list(itertools.islice(given if _is_several(given) else [given], MAX_REPEATS + 1))
    if len(values) > MAX_REPEATS:
        raise InputError(f"Give at most {MAX_REPEATS:,} {what}s.")
    return values


def _at_least_one(given: Any, what: str) -> tuple[Any, ...]:
    if not (values := listed(_few(given, what))):
        raise InputError(f"Give at least one {what}.")
    return values
