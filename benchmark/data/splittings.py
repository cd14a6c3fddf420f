"""The `Splitting` seam: ways to divide rows into parts to fit, validate and test on."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from analysis.report.formatting import counted
from benchmark.data.copies import Copies, coded
from benchmark.data.dataset import Dataset, Remark, Schema, Split, TaskType, content_checksum
from benchmark.errors import InputError
from benchmark.protocol import Protocol

TEST_SHARE = 0.1
MIN_WINDOW = 10
"""The fewest rows that an earlier origin in time may be left with."""

_TOGETHER = ", copies together"

Fold = tuple[np.ndarray, np.ndarray]
"""The positions of the rows that train, and of those that validate."""


class Splitting(ABC):
    @classmethod
    def of(cls, name: str) -> Self:
        """Make the splitting of the built-in table with this name."""
        return cls()

    @property
    @abstractmethod
    def identity(self) -> str:
        """Its name and settings. Runs store it, and cells of different identities are never compared."""

    @abstractmethod
    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        """Split 0, 1 and so on, for as long as there are any. `percent` of the training rows validate.

        `classes` holds each row's class code, and is None for regression.
        """

    @property
    def keys(self) -> tuple[np.ndarray, ...]:
        """Any values beside the inputs and targets that decide the splits."""
        return ()

    @property
    def unseeded(self) -> str | None:
        """Its identity without the run's seed, if it depends on that."""
        return None

    def among(self, rows: np.ndarray) -> Self:
        """The same way of splitting, for a table of only these rows."""
        return self

    def keeping(self, copies: Copies) -> "Splitting":
        """The same way of splitting, with the copies of a row in one part. Published splits stay as they are."""
        return self

    keeps_copies: ClassVar[bool] = False
    """Whether `keeping` does so. If it does, a method that fits itself gets a row's copies as its weight."""

    looks_ahead: ClassVar[bool] = False
    """Whether it tests on rows that come after the training rows, so that its folds leave rows untrained."""

    def folds(self, rows: int, classes: np.ndarray | None, count: int, seed: list[int]) -> list[Fold]:
        """For cross-fitting on so many rows. There are fewer than `count` if the rows do not allow those."""
        return _dealt(np.arange(rows), classes, count, seed)

    def caveat(self, found: int) -> str:
        """What a report should say of this many splits."""
        return ""

    def remarks(self, found: int, wanted: int) -> list[Remark]:
        """What to tell the user, given how many splits there were."""
        return []


def validating_on_last(train: np.ndarray, test: np.ndarray, percent: int) -> Split:
    """The split of these rows whose last training rows validate."""
    train, fit = train.astype(np.int64, copy=False), max(1, len(train) * (100 - percent) // 100)
    return Split(train[:fit], train[fit:], test.astype(np.int64, copy=False))


def training_rows(rows: int, test_share: float) -> int:
    """No part that was asked for is empty if the rows allow it."""
    return min(rows, max(2, min(math.floor((1 - test_share) * rows + 0.5), rows - (test_share > 0))))


class Standard(Splitting):
    """The splits of Hernández-Lobato and Adams (2015): successive permutations from the legacy seed 1."""

    identity = "standard"

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        generator = np.random.RandomState(1)
        while True:
            yield _cut(generator.permutation(len(inputs)), TEST_SHARE, percent)


@dataclass(frozen=True)
class Official(Splitting):
    """One split, of so many training rows followed by the test rows."""

    train: int

    @property
    def identity(self) -> str:
        return f"official, {self.train} to train"

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        yield validating_on_last(np.arange(self.train), np.arange(self.train, len(inputs)), percent)


@dataclass(frozen=True)
class AtRandom(Splitting):
    """Splits of equal sizes, stratified by class."""

    seed: int
    test_share: float = TEST_SHARE

    keeps_copies = True

    @property
    def identity(self) -> str:
        return f"{self.unseeded} {self.seed}"

    @property
    def unseeded(self) -> str:
        return f"random {float(self.test_share)}"

    def keeping(self, copies: Copies) -> Splitting:
        return ByCopies(self, copies.sets, copies.common) if copies.count else self

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        for generator in _generators(self.seed):
            order = _random_order(len(inputs), classes, generator)
            yield _shuffled(_cut(order, self.test_share, percent), generator)


@dataclass(frozen=True, eq=False)
class ByCopies(Splitting):
    """Random splits in which the copies of a row are a group. A very common row always trains."""

    rule: AtRandom
    sets: np.ndarray
    common: np.ndarray
    """As in `Copies`."""

    keeps_copies = True

    @property
    def identity(self) -> str:
        return self.rule.identity + _TOGETHER

    @property
    def unseeded(self) -> str:
        return self.rule.unseeded + _TOGETHER

    def among(self, rows: np.ndarray) -> Self:
        return replace(self, sets=self.sets[rows], common=self.common[rows])

    def folds(self, rows: int, classes: np.ndarray | None, count: int, seed: list[int]) -> list[Fold]:
        common, others, rule = self._parts()
        folds = rule.folds(len(others), None if classes is None else classes[others], count, seed)
        return [(np.sort(np.r_[common, others[train]]), others[held]) for train, held in folds]

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        common, others, rule = self._parts()
        for split in rule.splits(others, None if classes is None else classes[others], percent):
            fit = np.random.default_rng(0).permutation(np.r_[common, others[split.fit]])
            yield Split(fit, others[split.validation], others[split.test])

    def _parts(self) -> tuple[np.ndarray, np.ndarray, "ByGroup"]:
        """Give the rows that always train, the others, and the splitting of those."""
        others = np.flatnonzero(~self.common)
        groups = coded(self.sets[others])
        if groups.max(initial=0) < 1 + (self.rule.test_share > 0):
            raise InputError("Nearly all the training rows are copies of one; give more that differ.")
        return np.flatnonzero(self.common), others, ByGroup(groups, self.rule.seed, self.rule.test_share)

    def remarks(self, found: int, wanted: int) -> list[Remark]:
        said = f"{_copying(len(self.sets) - self.sets.max() - 1)} The copies of a row stay in one part."
        if self.common.any():
            said += f" The {self.common.sum():,} that are most alike always train, and are not scored."
        return [Remark(said)]


@dataclass(frozen=True, eq=False)
class ByGroup(Splitting):
    """Keeps each group in one part, as near the usual sizes as it can, stratified by each one's commonest class."""

    groups: np.ndarray
    """Each row's, coded 0, 1 and so on."""
    seed: int
    test_share: float = TEST_SHARE
    labels: tuple[str, ...] = ()
    """Of the groups, if they are known."""
    joined: np.ndarray | None = None
    """Takes the place of `groups` if some of those share copies of a row, and so count as one."""

    keeps_copies = True

    @property
    def identity(self) -> str:
        return f"{self.unseeded} {self.seed}"

    @property
    def unseeded(self) -> str:
        return f"group {float(self.test_share)}" + ("" if self.joined is None else _TOGETHER)

    @property
    def _units(self) -> np.ndarray:
        return self.groups if self.joined is None else self.joined

    def among(self, rows: np.ndarray) -> Self:
        groups = np.unique(self._units[rows], return_inverse=True)[1]
        return replace(self, groups=groups, labels=(), joined=None)

    def keeping(self, copies: Copies) -> Self:
        """If copies chain most groups together, then new groups will have such rows too, and none is joined."""
        from scipy.sparse import coo_array, csgraph  # slow to import

        rare, count = ~copies.common, self.groups.max() + 1
        if not copies.count or not rare.any():
            return self
        ends, size = (self.groups[rare], count + copies.sets[rare]), count + len(rare)
        links = coo_array((np.ones(rare.sum(), bool), ends), shape=(size, size))
        parts = coded(csgraph.connected_components(links, directed=False)[1][:count])
        sizes = np.bincount(parts)
        if len(sizes) == count or len(sizes) < 3 or sizes.max() > count / 2:
            return self
        return replace(self, joined=parts[self.groups])

    def folds(self, rows: int, classes: np.ndarray | None, count: int, seed: list[int]) -> list[Fold]:
        return _dealt(self._units, _commonest_class(self._units, classes), count, seed)

    @property
    def keys(self) -> tuple[np.ndarray, ...]:
        return (self.groups,)

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        sizes, commonest = np.bincount(self._units), _commonest_class(self._units, classes)
        for generator in _generators(self.seed):
            group_order = _random_order(len(sizes), commonest, generator)
            order = np.argsort(np.argsort(group_order)[self._units], kind="stable")
            split = _cut_at_ends(order, np.cumsum(sizes[group_order]), self.test_share, percent)
            if split is None:
                remedy = "--group needs a column with 3 or more values"
                raise InputError(f"There are only {len(sizes)} groups; {remedy}.")
            yield _shuffled(split, generator)

    def remarks(self, found: int, wanted: int) -> list[Remark]:
        said = f"Each of the {self.groups.max() + 1:,} groups stays in one part; the group is not an input."
        if self.joined is not None:
            said += f" Those that share copies of a row count as one, which leaves {self.joined.max() + 1:,}."
        return [Remark(said)]


@dataclass(frozen=True, eq=False)
class ByTime(Splitting):
    """Rolling origins: split 0 tests on the latest rows, and each further one divides the training rows of the one
    before, until the rows run out. Equal times stay in one part."""

    times: np.ndarray
    test_share: float = TEST_SHARE
    moved: int = 0
    """How many rows have the time of an earlier one that they copy."""

    keeps_copies = True

    @property
    def identity(self) -> str:
        ending = _TOGETHER if self.moved else " "  # the space is part of the checksums that runs hold
        return f"time {float(self.test_share)}{ending}"

    @property
    def keys(self) -> tuple[np.ndarray, ...]:
        return (self.times,)

    def among(self, rows: np.ndarray) -> Self:
        return replace(self, times=self.times[rows])

    def keeping(self, copies: Copies) -> Self:
        """A row was known from its first time on, so its copies get that time."""
        earliest = np.full(len(self.times), self.times.max())
        np.minimum.at(earliest, copies.sets, self.times)
        times = earliest[copies.sets]
        return replace(self, times=times, moved=int((times < self.times).sum()))

    looks_ahead = True

    def folds(self, rows: int, classes: np.ndarray | None, count: int, seed: list[int]) -> list[Fold]:
        """The later half of the rows is validated a piece at a time, the latest first, by all that came before."""
        later = self.times[self.times > self.times.min()]
        starts = np.unique(np.quantile(later, np.linspace(0.5, 1, count, endpoint=False), method="lower"))
        piece = np.searchsorted(starts, self.times, side="right") - 1
        return [(np.flatnonzero(piece < k), np.flatnonzero(piece == k)) for k in reversed(range(len(starts)))]

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        order = np.argsort(self.times, kind="stable")
        ends = np.cumsum(np.unique(self.times, return_counts=True)[1])
        while split := _cut_at_ends(order, ends, self.test_share, percent):
            yield split
            order = order[: len(order) - len(split.test)]
            ends = ends[ends <= len(order)]
            if len(order) < MIN_WINDOW or not self.test_share:
                return
        if len(order) == len(self.times):
            remedy = "--time needs a column with 3 or more"
            but = " but for copies of earlier rows" if self.moved else ""
            raise InputError(f"There are only {len(ends)} different times{but}; {remedy}.")

    def remarks(self, found: int, wanted: int) -> list[Remark]:
        said = ["Validation rows follow the fitted rows in time, and test rows follow both."]
        said += [f"{_copying(self.moved)} Each counts as of that row's time."] if self.moved else []
        said += [f"The rows allow only {counted(found, 'split')} by time."] if found < wanted else []
        return list(map(Remark, said))


def _copying(count: int) -> str:
    return f"{counted(count, 'row')} {'copies' if count == 1 else 'copy'} an earlier one."


def _dealt(groups: np.ndarray, classes: np.ndarray | None, count: int, seed: list[int]) -> list[Fold]:
    """Deal the groups out among the folds in a random order, each class in turn."""
    order = np.random.default_rng(seed).permutation(groups.max() + 1)
    order = order if classes is None else order[np.argsort(classes[order], kind="stable")]
    fold = np.argsort(order)[groups] % count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def _generators(seed: int) -> Iterator[np.random.Generator]:
    return (np.random.default_rng([seed, index]) for index in itertools.count())


def _cut(order: np.ndarray, test_share: float, percent: int) -> Split:
    train = training_rows(len(order), test_share)
    return validating_on_last(order[:train], order[train:], percent)


def _random_order(count: int, classes: np.ndarray | None, generator: np.random.Generator) -> np.ndarray:
    """Shuffle so many positions. Any classes are spread evenly, and one member of each comes first."""
    shuffled = generator.permutation(count)
    if classes is None:
        return shuffled
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    counts = np.bincount(classes)
    codes = classes[by_class]
    rank = np.arange(len(classes)) - (np.cumsum(counts) - counts)[codes]
    place = np.where(rank == 0, -1.0, (rank + generator.random(len(classes))) / counts[codes])
    return by_class[np.argsort(place, kind="stable")]


def _commonest_class(groups: np.ndarray, classes: np.ndarray | None) -> np.ndarray | None:
    if classes is None:
        return None
    base = int(classes.max()) + 1
    pairs, counts = np.unique(groups * base + classes, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    return pairs[np.unique(pairs // base, return_index=True)[1]] % base


def _cut_at_ends(order: np.ndarray, ends: np.ndarray, test_share: float, percent: int) -> Split | None:
    """Cut `order` only at some of `ends`. None if there are too few of them to fill the parts."""
    if len(ends) < 2 + (test_share > 0):
        return None
    train = _nearest(ends[1:-1], training_rows(len(order), test_share)) if test_share else len(order)
    fit = _nearest(ends[ends < train], train * (100 - percent) // 100)
    return Split(order[:fit], order[fit:train], order[train:])


def _nearest(values: np.ndarray, wanted: int) -> int:
    return int(values[np.argmin(np.abs(values - wanted))])


def _shuffled(split: Split, generator: np.random.Generator) -> Split:
    for part in (split.fit, split.validation, split.test):
        generator.shuffle(part)
    return split


def split_dataset(
    name: str,
    schema: Schema,
    inputs: np.ndarray,
    targets: np.ndarray,
    classes: tuple[str, ...],
    splitting: Splitting,
    count: int,
    protocol: Protocol,
) -> Dataset:
    """These rows with their first `count` splits, or with all that there are. Regression has no `classes`."""
    task: TaskType = "classification" if classes else "regression"
    if count > (most := max(100, 10**8 // len(targets))):  # each split holds the numbers of all its rows
        raise InputError(
            f"{len(targets):,} rows may have at most {most:,} splits, not {count:,}; give fewer."
        )
    copies = Copies.find(inputs, targets, schema.kinds)
    splitting = splitting.keeping(copies)
    found = splitting.splits(inputs, targets if classes else None, protocol.validation.percent)
    splits = tuple(itertools.islice(found, count))
    for split in splits:
        if np.bincount(np.concatenate([split.fit, split.validation, split.test])).max() > 1:
            raise ValueError(f"The splitting {splitting.identity!r} puts a row of {name} in a split twice.")
    identity, keys = splitting.identity, splitting.keys
    checksum = content_checksum(task, schema, inputs, targets, identity, *keys)
    dataset = Dataset(name, task, inputs, targets, classes, splits, identity.strip(), checksum, schema)
    if unseeded := splitting.unseeded:
        dataset = replace(dataset, unseeded=content_checksum(task, schema, inputs, targets, unseeded, *keys))
    remarks = tuple(splitting.remarks(len(splits), count))
    return replace(dataset, remarks=remarks, rule=splitting, copies=copies)
