"""How a claim gets its verdict. Its rule turns stored results into measures, and says where each would have to lie."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from analysis.statistics.failures import with_failures

HOLDS, FAILS, UNCLEAR, UNTESTED = "holds", "fails", "cannot tell", "not tested at scale"
Read = Callable[[str, str], pd.DataFrame]
"""A table of a folder of results."""


class Missing(LookupError):
    """The results that a rule needs have not been made."""


@dataclass(frozen=True)
class Measure:
    """Independent values, such as one for each seed, whose mean the claim puts between `low` and `high`."""

    label: str
    values: ArrayLike
    low: float = -math.inf
    high: float = math.inf
    best_of: int = 1
    """If it is against the best of so many rivals, its interval is widened for that choice, by Bonferroni's rule."""

    @property
    def interval(self) -> tuple[float, float, float]:
        """The mean, and the ends of its 95% t interval. One value has no such ends."""
        values = np.asarray(self.values, float)
        if len(values) < 2:
            return float(values.mean()), math.nan, math.nan
        mean, half = (
            float(values.mean()),
            float(stats.t.ppf(1 - 0.025 / self.best_of, len(values) - 1) * stats.sem(values)),
        )
        return mean, mean - half, mean + half

    @property
    def verdict(self) -> str:
        _, least, most = self.interval
        if self.low < least and most < self.high:
            return HOLDS
        return FAILS if most <= self.low or self.high <= least else UNCLEAR

    def __str__(self) -> str:
        mean, least, most = self.interval
        found = f"{self.label}: {mean:.3g}" + ("" if math.isnan(least) else f" [{least:.3g}, {most:.3g}]")
        bounds = [
            f"{word} {x:g}" for word, x in (("over", self.low), ("under", self.high)) if math.isfinite(x)
        ]
        return f"{found}, claimed {' and '.join(bounds)} ({self.verdict})." if bounds else f"{found}."


Rule = Callable[[Read], Iterable[Measure]]


@dataclass(frozen=True)
class Claim:
    statement: str
    command: str
    hours: float
    """Of one core: a rough estimate of what the command costs."""
    rule: Rule

    def judge(self, read: Read) -> tuple[str, str]:
        """What was measured, and the verdict: it fails if any measure does, and holds only if all do."""
        try:
            measures = list(self.rule(read))
        except Missing:
            return f"Processor-hours needed: about {self.hours:g}.", UNTESTED
        found = {each.verdict for each in measures if math.isfinite(min(abs(each.low), abs(each.high)))}
        return " ".join(map(str, measures)), next(each for each in (FAILS, UNCLEAR, HOLDS) if each in found)


CLAIMS: dict[int, Claim] = {}


def claim(number: int, statement: str, command: str, hours: float) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        CLAIMS[number] = Claim(statement, command, hours, rule)
        return rule

    return register


def verdicts(read: Read) -> pd.DataFrame:
    """results/claims.csv."""
    rows = [(n, each.statement, *each.judge(read), each.command) for n, each in sorted(CLAIMS.items())]
    return pd.DataFrame(rows, columns=["claim", "statement", "measured", "verdict", "command"])


def _is_at_scale(folder: str, record: dict[str, Any]) -> bool:
    if folder == "truncation" and record["sizes"]["train_images"] != 1000:
        return False
    needed = "standard" if folder in ("uci-standard", "synthetic", "continual", "poster") else "quick"
    headline = json.loads((Path(__file__).parents[2] / "uci-standard" / "run.json").read_bytes())
    return record["protocol"] == headline["protocol"] and record.get("settings", record)["preset"] == needed


def stored(results: Path) -> Read:
    """Only results of the headline run's protocol count, at the sizes of a claim's command."""

    def read(folder: str, table: str) -> pd.DataFrame:
        records = [json.loads(path.read_bytes()) for path in (results / folder).glob("*.json")]
        if not any(_is_at_scale(folder, record) for record in records):
            raise Missing(folder)
        rows = pd.read_csv(results / folder / f"{table}.csv")
        return with_failures(rows) if "status" in rows else rows

    return read


def wide(rows: pd.DataFrame, value: str, columns: str, index: str | list[str] = "seed") -> pd.DataFrame:
    """Means, with a row for each independent unit, so that differences between columns are paired."""
    return rows.pivot_table(value, index, columns)
