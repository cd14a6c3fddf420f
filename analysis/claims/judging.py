"""How a claim gets its verdict. Its rule turns stored results into measures, and says where each would have to lie."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from analysis.statistics.failures import with_failures

HOLDS, FAILS, UNCLEAR = "holds", "fails", "cannot tell"
TOO_SMALL, UNTESTED, UNJUDGED = "not tested at scale", "not yet tested", "no verdict"
BASELINES = ["dropout", "concrete", "ibp", "bal", "sdepth", "dun", "ensemble"]
_PRESETS = ("smoke", "quick", "standard", "paper")
_ALL_IMAGES = 50_000  # of the smallest training set, CIFAR-10's
Read = Callable[[str, str], pd.DataFrame]
"""It gives a table of a folder of results."""


@dataclass(frozen=True)
class Result:
    """One folder of results, and how to make it."""

    command: str
    preset: str
    cost: str
    full_preset: str
    """The least preset that comes near the source's scale."""
    full_cost: str
    full_options: str = ""
    """What the command also needs at that scale."""


@dataclass(frozen=True)
class Claim:
    statement: str
    results: tuple[str, ...] = ()
    """The folders that its rule reads."""
    figure: str = ""
    note: str = ""


RESULTS = msgspec.toml.decode(Path(__file__).with_name("results.toml").read_bytes(), type=dict[str, Result])
CLAIMS = msgspec.toml.decode(Path(__file__).with_name("claims.toml").read_bytes(), type=dict[int, Claim])


@dataclass(frozen=True)
class Measure:
    """Independent values, such as one for each seed, whose mean the claim puts between `low` and `high`."""

    label: str
    values: ArrayLike
    low: float = -math.inf
    high: float = math.inf
    can_fail: bool = True
    """False if a miss would refute nothing, as where the figure depends on settings that we could not see.

    Where a choice of ours could decide, a rule gives two: a strict one that cannot fail, and a lenient one that can.
    """
    chances: int = 1
    """Its interval is widened, by Bonferroni's rule, as one of so many that might have failed."""

    @property
    def interval(self) -> tuple[float, float, float]:
        """Give the mean, and the ends of its 95% t interval. A single value or an infinite mean has no such ends."""
        values = pd.Series(np.asarray(self.values, float)).dropna()
        if len(values) < 2 or np.isinf(values).any():
            return values.mean(), math.nan, math.nan
        half = stats.t.ppf(1 - 0.025 / self.chances, len(values) - 1) * values.sem()
        return values.mean(), values.mean() - half, values.mean() + half

    @property
    def verdict(self) -> str:
        _, least, most = self.interval
        if math.isinf(self.low) and math.isinf(self.high):
            return UNJUDGED
        if self.low < least and most < self.high:
            return HOLDS
        return FAILS if self.can_fail and (most <= self.low or self.high <= least) else UNCLEAR

    @property
    def room(self) -> float:
        """How far the mean lies inside the claim's bounds, in half-widths of the interval."""
        mean, least, _ = self.interval
        inside = min(mean - self.low, self.high - mean)
        return inside / (mean - least) if mean > least else math.copysign(math.inf, inside)

    def __str__(self) -> str:
        mean, least, most = self.interval
        found = f"{self.label}: {mean:.3g}" + ("" if math.isnan(least) else f" [{least:.3g}, {most:.3g}]")
        ends = (("over", self.low), ("under", self.high))
        bounds = " and ".join(f"{word} {end:g}" for word, end in ends if math.isfinite(end))
        return f"{found}, where our rule needs {bounds}." if bounds else f"{found}."


Rule = Callable[[Read], Iterable[Measure]]
RULES: dict[int, Rule] = {}


def rule(number: int) -> Callable[[Rule], Rule]:
    return partial(RULES.setdefault, number)


def verdicts(results: Path, protocol: int) -> pd.DataFrame:
    """Judge every claim on a folder of results. Only those of this protocol settle one."""
    rows = [{"claim": number, **_judged(number, results, protocol)} for number in CLAIMS]
    return pd.DataFrame(rows)


def _judged(number: int, results: Path, protocol: int) -> dict[str, str]:
    """A claim fails if any measure does, and holds only if all do. At less than its source's scale it cannot fail."""
    claim = CLAIMS[number]
    made = {name: _made_with(results / name) for name in claim.results}
    measures, lack = _measures(number, results, made.values(), protocol)
    chances = sum(each.can_fail and each.verdict != UNJUDGED for each in measures)
    measures = [replace(each, chances=chances) if each.verdict == FAILS else each for each in measures]
    order = (FAILS, UNCLEAR, HOLDS, UNJUDGED)
    decisive = min(measures, key=lambda each: (order.index(each.verdict), each.room), default=None)
    verdict = decisive.verdict if decisive else UNTESTED
    if lack and verdict != UNJUDGED:
        verdict = UNTESTED
    elif verdict in (FAILS, UNCLEAR) and any(_is_small(name, preset) for name, (_, preset) in made.items()):
        verdict = TOO_SMALL
    needed = {name: RESULTS[name] for name in made if verdict in (UNTESTED, TOO_SMALL)}
    commands = []
    for name, each in needed.items():
        options = each.preset if lack else f"{each.full_preset} {each.full_options}".strip()
        commands.append(f"{each.command} --preset {options} --out results/{name}")
    return {
        "statement": claim.statement,
        "figure": claim.figure,
        "verdict": verdict,
        "decisive": str(decisive or ""),
        "measured": " ".join(map(str, measures)),
        "note": f"{lack} {claim.note}".strip(),
        "command": "; ".join(commands),
        "cost": "; ".join(each.cost if lack else each.full_cost for each in needed.values()),
    }


def _is_small(name: str, preset: int) -> bool:
    return preset < _PRESETS.index(RESULTS[name].full_preset)


def _made_with(folder: Path) -> tuple[int, int]:
    """Give a folder's protocol, and the rank of its preset. Both are 0 if it is missing.

    On a part of the training images, no preset ranks above `quick`.
    """
    for path in (folder / "run.json", folder / "study.json"):
        if path.exists():
            record = json.loads(path.read_bytes())
            preset = record.get("settings", record)["preset"]
            rank = _PRESETS.index(preset) if preset in _PRESETS else 0
            trained = [
                each["rows"] * (1 - each["test_share"]) for each in record.get("datasets", {}).values()
            ]
            fewest = record.get("sizes", {}).get("train_images") or round(min(trained, default=_ALL_IMAGES))
            return record["protocol"], rank if fewest >= _ALL_IMAGES else min(rank, 1)
    return 0, 0


def _measures(
    number: int, results: Path, made: Iterable[tuple[int, int]], protocol: int
) -> tuple[list[Measure], str]:
    """Give what can be measured, and any reason for which that settles nothing."""

    def read(folder: str, table: str) -> pd.DataFrame:
        rows = pd.read_csv(results / folder / f"{table}.csv")
        return with_failures(rows) if "status" in rows else rows

    if any(preset == 0 for _, preset in made):
        return [], "Its results are missing, or of no preset that can test it."
    others = {theirs for theirs, _ in made} - {protocol}
    lack = f"Its stored results are of protocol {min(others)}, not {protocol}." if others else ""
    try:
        return list(RULES[number](read)), lack
    except (KeyError, FileNotFoundError):
        return [], lack or "Its results lack a table, method or size that its rule needs."


def wide(rows: pd.DataFrame, value: str, columns: str, index: str | list[str] = "seed") -> pd.DataFrame:
    """Give means, with a row for each independent unit, so that differences between columns are paired."""
    return rows.pivot_table(value, index, columns)


def leads(label: str, losses: pd.DataFrame, rivals: list[str], can_fail: bool = True) -> Iterator[Measure]:
    """Measure how much lower `bpd`'s losses are than those of each rival, which `label` names as {}."""
    for rival in rivals:
        yield Measure(label.format(f"`{rival}`"), losses[rival] - losses["bpd"], 0, can_fail=can_fail)
