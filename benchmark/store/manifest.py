"""run.json: what a run's numbers depend on, and the rules for adding to a run or merging several."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from analysis.results import Range
from benchmark.datasets.dataset import Task
from benchmark.presets import Sizes
from benchmark.store.documents import FORMAT

T = TypeVar("T")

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
    sizes: Sizes
    splitting: str = ""
    """Its identity, which the checksum covers too. Earlier runs of this format lack it."""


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

    def stale_methods(self, newer: "Manifest") -> list[str]:
        """The methods whose source differs in the other."""
        return [
            name
            for name, record in newer.methods.items()
            if name in self.methods and self.methods[name].differs(record.fingerprint, record.imports)
        ]

    def union(self, newer: "Manifest") -> "Manifest":
        datasets = self.datasets | newer.datasets
        for name, record in self.datasets.items():
            datasets[name] = replace(datasets[name], splits=max(record.splits, datasets[name].splits))
        cells = {n: joined(self.cells.get(n, []), newer.cells.get(n, [])) for n in datasets}
        environments = joined(self.environments, newer.environments)
        methods = self.methods | newer.methods
        return replace(self, datasets=datasets, methods=methods, cells=cells, environments=environments)


def stated(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if (key, value) not in _UNSTATED.items()}


def joined(earlier: list[T], later: list[T]) -> list[T]:
    return earlier + [each for each in later if each not in earlier]
