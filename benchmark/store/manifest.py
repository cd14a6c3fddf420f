"""run.json: what a run's numbers depend on, and the rules for adding to a run or merging several."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from analysis.results import Range
from benchmark.data.dataset import Task
from benchmark.presets import Sizes
from benchmark.store.documents import FORMAT
from benchmark.store.scores import Repeat

T = TypeVar("T")

_UNSTATED = {"tuner": Repeat().tuner, "bf16": False}  # settings that are recorded only where they differ
_REPEATED = {"seed": "seeds", "tuner": "tuners"}  # the first, and where there are several, all of them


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
    unseeded: str = ""
    """Where the seed decides the splits, the checksum without it. `checksum` is then that of the first seed."""

    def same(self, other: "DatasetRecord") -> bool:
        return self.checksum == other.checksum or bool(self.unseeded and self.unseeded == other.unseeded)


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
        several = {
            name: ", ".join(map(str, self.every(name)))
            for name, key in _REPEATED.items()
            if key in self.settings
        }
        return {key: str(value) for key, value in (single | several | {"protocol": self.protocol}).items()}

    def strangers(self, other: "Manifest") -> list[str]:
        """As `conflicts`, if the two have no seed or no tuner in common."""
        return [
            f"{name} {', '.join(map(str, self.every(name)))}, not {', '.join(map(str, other.every(name)))}"
            for name in _REPEATED
            if not set(self.every(name)) & set(other.every(name))
        ]

    def conflicts(self, other: "Manifest") -> list[str]:
        """What keeps the cells of the two from being compared, each as 'name: ours, not theirs'."""
        pairs: dict[str, tuple[Any, Any]] = {"protocol": (self.protocol, other.protocol)}
        mine, others = _UNSTATED | self.settings, _UNSTATED | other.settings
        shared = [key for key in mine | others if key not in (*_REPEATED, *_REPEATED.values())]
        pairs |= {key: (mine.get(key), others.get(key)) for key in shared}
        found = [f"{key} {ours}, not {theirs}" for key, (ours, theirs) in pairs.items() if ours != theirs]
        found += [
            f"another version of the tuner {n}"
            for n, code in self.tuners.items()
            if other.tuners.get(n, code) != code
        ]
        usual = (
            self.every("tuner") == other.every("tuner") == [_UNSTATED["tuner"]]
        )  # other tuners change the sizes
        for name in sorted(self.datasets.keys() & other.datasets.keys()):
            ours, theirs = self.datasets[name], other.datasets[name]
            if not ours.same(theirs):
                found.append(f"other data, target or splitting for {name}")
            elif not found and usual and ours.sizes != theirs.sizes:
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
            new = datasets[name]
            datasets[name] = replace(
                record,
                splits=max(record.splits, new.splits),
                note=new.note if new.splits >= record.splits else record.note,
                splitting=record.splitting or new.splitting,
                unseeded=record.unseeded or new.unseeded,
            )
        cells = {n: joined(self.cells.get(n, []), newer.cells.get(n, [])) for n in datasets}
        environments = joined(self.environments, newer.environments)
        methods = self.methods | newer.methods
        lists = {key: joined(self.every(name), newer.every(name)) for name, key in _REPEATED.items()}
        settings = self.settings | {key: values for key, values in lists.items() if len(values) > 1}
        return replace(
            self,
            settings=settings,
            datasets=datasets,
            methods=methods,
            cells=cells,
            environments=environments,
            tuners=self.tuners | newer.tuners,
        )


def stated(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if (key, value) not in _UNSTATED.items()}


def joined(earlier: list[T], later: list[T]) -> list[T]:
    return earlier + [each for each in later if each not in earlier]
