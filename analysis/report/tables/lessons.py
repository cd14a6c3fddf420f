"""Tables of what the searches teach."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from analysis.report.formatting import GAP, number
from analysis.report.tables.table import Entry, Table
from analysis.results import Results
from analysis.statistics.effects import Lesson, rung_agreement


def importance_table(results: Results, lessons: Sequence[Lesson]) -> Table | None:
    if not lessons:
        return None
    rows, data = [], []
    for one in lessons:
        ordered = sorted(one.importances.items(), key=lambda each: -each[1])
        title, listed = (
            results.families[one.method.name],
            ", ".join(f"{n} {number(v, 2)}" for n, v in ordered),
        )
        rows.append(list(map(Entry, (title, listed, f"{one.trials:,}", number(one.explained, 2)))))
        data += [(title, *each, one.trials, one.explained) for each in ordered]
    caption = (
        "A random forest predicts from its settings where a trial stands among its search's trials at the lowest "
        "budget. R² is the share of that variation which it explains on other trials, and a setting's importance is "
        "how far R² falls when that setting is shuffled. With an R² near 0 or below, these are noise."
    )
    frame = pd.DataFrame(data, columns=["method", "setting", "importance", "trials", "explained"])
    return Table(
        "Importance of the settings", caption, ["Method", "Importance", "Trials", "R²"], rows, frame, 2
    )


def rung_table(results: Results) -> Table | None:
    data = rung_agreement(results)
    if data.empty:
        return None
    data["share"] = data["kept"] / data["pairs"]
    rungs, known = sorted(set(data["rung"]))[:6], data.set_index(["method", "rung"]).to_dict("index")
    rows = [
        [Entry(method)]
        + [
            Entry(f"{one['share']:.0%}", note=f"({one['pairs']:,})")
            if (one := known.get((method, rung)))
            else Entry(GAP, "gap")
            for rung in rungs
        ]
        for method in dict.fromkeys(results.families.values())
        if method in set(data["method"])
    ]
    caption = (
        "Of the pairs of trials that went on from one budget to the next, counted in brackets, the share that kept "
        "their order; chance gives 50%. Only the best go on, and those are the hardest to order. A trial's score is "
        "its best so far, which favours the old order."
    )
    header = ["Method", *(f"Rung {rung} to {rung + 1}" for rung in rungs)]
    return Table("How well a rung foretells the next", caption, header, rows, data)
