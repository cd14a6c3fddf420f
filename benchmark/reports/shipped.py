"""Finds our own stored scores that a user's run can be ranked against."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from benchmark.store.folder import RunFolder
from benchmark.store.manifest import Manifest

RESULTS = Path(__file__).parents[2] / "results"
"""It lies beside the packages, in a checkout and where they are installed."""
SHIPPED = ("uci-standard", "uci-quick", "uci-gap", "tables-quick")
"""The runs in it that pyproject.toml installs. Each may lack some methods, or be absent."""
_WITHOUT = "leave out --published, and run the built-in methods beside yours with `--method all`."


def shipped_for(own: Manifest) -> list[tuple[Manifest, pd.DataFrame]]:
    """Give the plan and scores of each shipped run of this protocol and preset, on this run's data sets and splits."""
    folders = [RunFolder(RESULTS / name) for name in SHIPPED if (RESULTS / name / "run.json").exists()]
    plans = {folder: _on_the_data_of(own, folder.manifest()) for folder in folders}
    plans = {folder: plan for folder, plan in plans.items() if plan.datasets}
    if not plans:
        raise InputError(
            "Scores are shipped only for the built-in tables on their own splits, and for none of this run's data "
            f"sets; {_WITHOUT}"
        )
    presets = {f: plan.settings["preset"] for f, plan in plans.items() if plan.protocol == own.protocol}
    chosen = [folder for folder, preset in presets.items() if preset == own.settings["preset"]]
    if not chosen:
        raise InputError(_lacking(own, sorted(set(presets.values()))))
    return [_cells_for(own, plans[folder], folder.scores()) for folder in chosen]


def _on_the_data_of(own: Manifest, shipped: Manifest) -> Manifest:
    """A table has one name under its standard and its gap splits, so the splitting must match too."""
    wanted = {(name, record.splitting) for name, record in own.datasets.items() if record.built_in}
    datasets = {name: each for name, each in shipped.datasets.items() if (name, each.splitting) in wanted}
    return replace(shipped, datasets=datasets)


def _lacking(own: Manifest, presets: list[str]) -> str:
    preset = own.settings["preset"]
    lack = f"No scores of protocol {own.protocol} and preset {preset} are shipped for this run's data sets"
    if own.protocol != PROTOCOL.number:
        return f"{lack}; report with the release that made the run, or run your method again with this one."
    other = f"run again with --preset {' or '.join(presets)}, or " if presets else ""
    return f"{lack}; {other}{_WITHOUT}"


def _cells_for(own: Manifest, plan: Manifest, scores: pd.DataFrame) -> tuple[Manifest, pd.DataFrame]:
    """Keep the cells of the run's data sets, splits and tuners. Only methods that have any are planned."""
    edited = [f"another version of {method}" for method in own.stale_methods(plan)]
    if conflicts := own.conflicts(plan) + own.strangers(plan) + edited:
        raise InputError(
            f"The run cannot be ranked against the shipped scores: it has {'; '.join(conflicts)}. "
            "Make it with the default tuner and seed among its own."
        )
    splits = scores["dataset"].map({name: own.datasets[name].splits for name in plan.datasets})
    scores = scores[(scores["split"] < splits) & scores["tuner"].isin(own.every("tuner"))]
    methods = {name: plan.methods[name] for name in scores["method"].unique()}
    cells = {str(name): list(some.unique()) for name, some in scores.groupby("dataset")["method"]}
    return replace(plan, settings=own.settings, methods=methods, cells=cells), scores
