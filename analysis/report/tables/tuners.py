"""The tuners' winners, as a table and in a sentence."""

from __future__ import annotations

import math

import pandas as pd

from analysis.report.formatting import amount, number
from analysis.report.tables.table import Entry, Table
from analysis.statistics.paired import Interval
from analysis.statistics.tuners import Race


def tuner_table(race: Race) -> Table:
    families: list[str | None] = list(race.final["ll"].index.unique("family"))
    rows, data = [], []
    for family in [None] * (len(families) > 1) + families:
        means = {
            name: (f if family is None else f.loc[[family]]).groupby("dataset").mean().mean()
            for name, f in race.final.items()
        }
        for tuner in race.tuners:
            steps = means["steps"][tuner] if "steps" in means else math.nan
            row = [Entry(family or "All"), Entry(tuner), Entry(amount(steps))]
            record = {"method": family or "All", "tuner": tuner, "steps": steps}
            for column in ("validation_ll", "ll"):
                mean, one = means[column][tuner], race.difference(column, tuner, family)
                row += [Entry(number(mean, 3)), Entry("") if tuner == race.tuners[0] else _entry(one)]
                record |= {column: mean, f"{column}_difference": one.mean}
                record |= {f"{column}_low": one.low, f"{column}_high": one.high}
            rows.append(row)
            data.append(record)
    caption = (
        f"Means over the searches that all tuners have made, and paired differences from {race.tuners[0]} with 95% "
        "intervals over data sets, or over splits if there is one. They are not adjusted for their number, and bold "
        "excludes zero. The test LL is that of the winner retrained on all training rows."
    )
    header = ["Method", "Tuner", "Search steps", "Validation LL", "Difference", "Test LL", "Difference "]
    return Table("Tuners", caption, header, rows, pd.DataFrame(data), text_columns=2)


def tuner_verdict(race: Race) -> str:
    parts = []
    for tuner in race.tuners[1:]:
        entry = _entry(one := race.difference("ll", tuner))
        parts.append(f"{tuner} {' '.join(filter(None, (entry.text, entry.note)))}, {one.verdict(1)}")
    sentence = f"Tuners, by their winners' test LL minus {race.tuners[0]}'s: {'; '.join(parts)}."
    if race.left_out:
        count = len(race.final["ll"]) + race.left_out
        sentence += f" That leaves out {race.left_out} of {count} searches, which some tuner lacks or failed."
    return sentence


def _entry(one: Interval) -> Entry:
    ends = "" if math.isnan(one.low) else f"[{number(one.low, 3, True)}, {number(one.high, 3, True)}]"
    verdict = one.verdict(1)
    return Entry(number(one.mean, 3, signed=True), "" if verdict == "cannot tell" else verdict, ends)
