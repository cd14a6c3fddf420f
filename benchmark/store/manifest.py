"""run.json: what a run's numbers depend on, and the rules for adding to a run or merging several."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from benchmark.datasets.dataset import Task
from benchmark.errors import InputError
from benchmark.presets import BLOCK

T = TypeVar("T")

FORMAT = 1
"""Rises when the layout of the files changes."""
PROTOCOL = 2
"""Rises when a change moves scores."""

_UNSTATED = {"tuner": "bohb", "bf16": False}  # settings that are recorded only where they differ


@dataclass(frozen=True)
class DatasetRecord:
    task: Task
    built_in: bool
    rows: int
    splits: int
    """How many are planned: always the first ones."""
    test_share: float
    checksum: str
    note: str
    classes: list[str]
    sizes: dict[str, Any]


@dataclass(frozen=True)
class MethodRecord:
    title: str
    fingerprint: str
    infers_depth: bool
    ranges: dict[str, dict[str, Any]]
    """`lower`, `upper`, `log` and `integer` of each numeric setting."""


@dataclass(frozen=True)
class Manifest:
    settings: dict[str, Any]
    """Those that every cell shares."""
    datasets: dict[str, DatasetRecord]
    methods: dict[str, MethodRecord]
    cells: dict[str, list[str]]
    """The methods planned on each data set."""
    environments: list[dict[str, Any]] = field(default_factory=list)
    """Package versions, commit and hardware, for each distinct machine or version that added to the run."""
    format: int = FORMAT
    protocol: int = PROTOCOL

    def to_json(self) -> str:
        return json.dumps({"format": self.format, "protocol": self.protocol, **asdict(self)}, indent=1) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        def build(fields: dict[str, Any]) -> "Manifest":
            fields["datasets"] = {name: DatasetRecord(**each) for name, each in fields["datasets"].items()}
            fields["methods"] = {name: MethodRecord(**each) for name, each in fields["methods"].items()}
            return cls(**fields)

        return read_versioned(path, build)

    def conflicts(self, other: "Manifest") -> list[str]:
        """What keeps the cells of the two from being compared, each as 'name: ours, not theirs'."""
        pairs: dict[str, tuple[Any, Any]] = {"protocol": (self.protocol, other.protocol)}
        mine, others = _UNSTATED | self.settings, _UNSTATED | other.settings
        pairs |= {key: (mine.get(key), others.get(key)) for key in mine | others}
        found = [f"{key} {ours}, not {theirs}" for key, (ours, theirs) in pairs.items() if ours != theirs]
        for name in sorted(self.datasets.keys() & other.datasets.keys()):
            if self.datasets[name].checksum != other.datasets[name].checksum:
                found.append(f"other data, target or splitting for {name}")
            elif not found and self.datasets[name].sizes != other.datasets[name].sizes:
                found.append(f"other sizes for {name}")
        return found

    def bundle_conflicts(self, other: "Manifest") -> list[str]:
        """Splits are trained in bundles, so their number can change only by whole bundles."""
        counts = {
            n: (self.datasets[n].splits, other.datasets[n].splits)
            for n in self.datasets
            if n in other.datasets
        }
        return [
            f"{ours} splits of {name}, not {theirs} (they can grow only from a multiple of {BLOCK})"
            for name, (ours, theirs) in counts.items()
            if ours != theirs and min(ours, theirs) % BLOCK
        ][:1]

    def stale_methods(self, newer: "Manifest") -> list[str]:
        """The methods whose source differs in the other."""
        shared = [name for name in self.methods if name in newer.methods]
        return [name for name in shared if self.methods[name].fingerprint != newer.methods[name].fingerprint]

    def union(self, newer: "Manifest") -> "Manifest":
        datasets = self.datasets | newer.datasets
        for name, record in self.datasets.items():
            datasets[name] = replace(datasets[name], splits=max(record.splits, datasets[name].splits))
        cells = {n: joined(self.cells.get(n, []), newer.cells.get(n, [])) for n in datasets}
        environments = joined(self.environments, newer.environments)
        methods = self.methods | newer.methods
        return replace(self, datasets=datasets, methods=methods, cells=cells, environments=environments)


def joined(earlier: list[T], later: list[T]) -> list[T]:
    return earlier + [each for each in later if each not in earlier]


def read_versioned(path: Path, build: Callable[[dict[str, Any]], T]) -> T:
    """What `build` makes of a JSON file with a format number."""
    try:
        fields = json.loads(path.read_text(encoding="utf-8"))
        if fields["format"] <= FORMAT:
            return build(fields)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path.parent} is not a run: it has no {path.name}.") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}); restore it, or use another folder.") from error
    raise InputError(f"{path} has format {fields['format']}, newer than {FORMAT}; upgrade depthbench.")
