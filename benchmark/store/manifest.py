"""What a folder's numbers depend on, and the rules for adding to a run or merging several.

run.json, study.json and model.json are dataclasses as JSON. They keep the keys that this version does not know.
"""

import contextlib
import functools
import json
import platform
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from analysis.files import write_atomically
from analysis.results import Range
from benchmark.data.dataset import TaskType
from benchmark.errors import InputError
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.store.scores import Repeat

T = TypeVar("T")

_UNSTATED = {"tuner": Repeat().tuner, "bf16": False}  # settings that are recorded only where they differ
_REPEATED = {"seed": "seeds", "tuner": "tuners"}  # the first, and where there are several, all of them

FORMAT = 1
"""Rises when the layout of the files changes. A new key or column is no such change."""

_PACKAGES = ("depthbench", "torch", "numpy", "scipy", "hpbandster", "ConfigSpace", "ray")


@dataclass(frozen=True)
class DatasetRecord:
    task: TaskType
    built_in: bool
    rows: int
    splits: int
    """How many are planned: always the first ones."""
    test_share: float
    checksum: str
    note: str
    classes: list[str]
    sizes: Sizes
    splitting: str = ""
    """Its identity, which the checksum covers too. Earlier runs of this format lack it."""
    unseeded: str = ""
    """Where the seed decides the splits, the checksum without it. `checksum` is then that of the first seed."""


@dataclass(frozen=True)
class MethodRecord:
    title: str
    fingerprint: str
    infers_depth: bool
    ranges: dict[str, Range]
    """Of each numeric setting."""
    imports: str = ""
    """A hash of the user's modules that its file imports. Earlier runs of this format lack it."""
    departures: list[str] = field(default_factory=list)
    """How it is not searched and trained as the built-in networks are."""
    tuned: bool = True
    """False for predictions that were made elsewhere."""

    def differs(self, fingerprint: str, imports: str) -> bool:
        return self.fingerprint != fingerprint or bool(self.imports and imports and self.imports != imports)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    protocol: int
    settings: dict[str, Any]
    """Those that every cell shares."""
    datasets: dict[str, DatasetRecord]
    methods: dict[str, MethodRecord]
    cells: dict[str, list[str]]
    """The methods planned on each data set."""
    environments: list[dict[str, Any]] = field(default_factory=list)
    """Package versions, commit and hardware, for each distinct machine or version that added to the run."""
    tuners: dict[str, str] = field(default_factory=dict)
    """A hash of the code of each tuner that is a user's."""

    @property
    def repeats(self) -> list[Repeat]:
        return [Repeat(seed, tuner) for seed in self.every("seed") for tuner in self.every("tuner")]

    def every(self, setting: str) -> list[Any]:
        """The seeds, or the tuners."""
        return self.settings.get(_REPEATED[setting]) or [(_UNSTATED | self.settings)[setting]]

    def described(self) -> dict[str, str]:
        """Its settings and protocol, for people."""
        single = {key: value for key, value in self.settings.items() if key not in _REPEATED.values()}
        repeated = [name for name, key in _REPEATED.items() if key in self.settings]
        several = {name: self._listed(name) for name in repeated}
        return {key: str(value) for key, value in (single | several | {"protocol": self.protocol}).items()}

    def strangers(self, other: "Manifest") -> list[str]:
        """As `conflicts`, if the two have no seed or no tuner in common."""
        apart = [name for name in _REPEATED if set(self.every(name)).isdisjoint(other.every(name))]
        return [f"{name} {self._listed(name)}, not {other._listed(name)}" for name in apart]

    def _listed(self, setting: str) -> str:
        return ", ".join(map(str, self.every(setting)))

    def conflicts(self, other: "Manifest") -> list[str]:
        """What keeps the cells of the two from being compared, each as 'name: ours, not theirs'."""
        pairs: dict[str, tuple[Any, Any]] = {"protocol": (self.protocol, other.protocol)}
        mine, others = _UNSTATED | self.settings, _UNSTATED | other.settings
        shared = [key for key in mine | others if key not in (*_REPEATED, *_REPEATED.values())]
        pairs |= {key: (mine.get(key), others.get(key)) for key in shared}
        found = [f"{key} {ours}, not {theirs}" for key, (ours, theirs) in pairs.items() if ours != theirs]
        edited = [name for name, code in self.tuners.items() if other.tuners.get(name, code) != code]
        found += [f"another version of the tuner {name}" for name in edited]
        usual = self.every("tuner") == other.every("tuner") == [_UNSTATED["tuner"]]  # others change the sizes
        for name in sorted(self.datasets.keys() & other.datasets.keys()):
            ours, theirs = self.datasets[name], other.datasets[name]
            reseeded = ours.unseeded and ours.unseeded == theirs.unseeded
            if ours.checksum != theirs.checksum and not reseeded:
                found.append(f"other data, target or splitting for {name}")
            elif not found and usual and ours.sizes != theirs.sizes:
                found.append(f"other sizes for {name}")
        return found

    def stale_methods(self, newer: "Manifest") -> list[str]:
        """The methods whose source differs in the other."""
        shared = {name: new for name, new in newer.methods.items() if name in self.methods}
        return [n for n, new in shared.items() if self.methods[n].differs(new.fingerprint, new.imports)]

    def union(self, newer: "Manifest") -> "Manifest":
        datasets = self.datasets | newer.datasets
        for name, record in self.datasets.items():
            new = datasets[name]
            datasets[name] = replace(
                record,
                splits=max(record.splits, new.splits),
                note=new.note if new.splits >= record.splits else record.note,
                splitting=record.splitting or new.splitting,
                unseeded=record.unseeded or new.unseeded,
            )
        lists = {key: joined(self.every(name), newer.every(name)) for name, key in _REPEATED.items()}
        return replace(
            self,
            settings=self.settings | {key: values for key, values in lists.items() if len(values) > 1},
            datasets=datasets,
            methods=self.methods | newer.methods,
            cells={name: joined(self.cells.get(name, []), newer.cells.get(name, [])) for name in datasets},
            environments=joined(self.environments, newer.environments),
            tuners=self.tuners | newer.tuners,
        )


def stated(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if (key, value) not in _UNSTATED.items()}


def joined(earlier: list[T], later: list[T]) -> list[T]:
    return earlier + [each for each in later if each not in earlier]


def parse(
    text: str | bytes, kind: type[T], source: Path | str, complete: Callable[[Any], None] | None = None
) -> T:
    """Read a document as its class. `complete` first adds the keys that an older one lacks."""
    try:
        stored = json.loads(text)
        if stored["format"] <= (newest := getattr(kind, "newest_format", FORMAT)):
            if complete:
                complete(stored)
            return msgspec.convert(stored, kind)
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        remedy = "restore it, or make it again in another folder"
        raise InputError(f"{source} is damaged ({error}); {remedy}.") from error
    raise InputError(f"{source} has format {stored['format']}, newer than {newest}; upgrade depthbench.")


def dump(document: Any, earlier: str | bytes | None = None) -> str:
    """With whatever the `earlier` text of such a document holds that its class has no field for."""
    fields = msgspec.to_builtins(document, enc_hook=lambda scalar: scalar.item())  # NumPy's
    if earlier is not None:
        stored = json.loads(earlier)
        fields = _carried(fields, stored, msgspec.to_builtins(msgspec.convert(stored, type(document))))
    return json.dumps(fields, indent=1, allow_nan=False) + "\n"


def read_document(path: Path, kind: type[T]) -> T:
    if not path.is_file():
        raise InputError(f"{path.parent} is not a {path.stem}: it has no {path.name}.")
    return parse(path.read_bytes(), kind, path)


def write_document(path: Path, document: Any) -> None:
    write_atomically(path, dump(document, path.read_bytes() if path.exists() else None))


def _carried(new: Any, stored: Any, known: Any) -> Any:
    """`new`, and those parts of `stored` that `known` lacks."""
    if all(isinstance(each, dict) for each in (new, stored, known)):
        kept = {key: _carried(value, stored.get(key), known.get(key)) for key, value in new.items()}
        return kept | {key: value for key, value in stored.items() if key not in known and key not in new}
    if all(isinstance(each, list | tuple) for each in (new, stored, known)) and len(new) == len(stored):
        return list(map(_carried, new, stored, known))
    return new


def refuse_newer_protocol(number: int, source: Path | str) -> None:
    if number > PROTOCOL.number:
        raise InputError(f"{source} has protocol {number}, which this depthbench lacks; upgrade it.")


def describe_environment(hardware: str) -> dict[str, Any]:
    return {"versions": describe_versions(), "commit": _commit(), "hardware": hardware}


def describe_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _commit() -> str | None:
    """The commit of the checkout that the code runs from, marked if the source differs from it."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    output = functools.partial(subprocess.check_output, cwd=root, stderr=subprocess.DEVNULL)
    try:
        commit = output(["git", "rev-parse", "HEAD"], text=True)
        changes = output(["git", "status", "--porcelain", "--", "*.py", "*.[ch]"])
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit.strip() + ("-modified" if changes else "")
