"""Carries out a plan in a run's folder."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd
from rich.console import Console

from benchmark.cells.bundle import Bundle
from benchmark.cells.estimate import Estimate, estimate_bundles, probe_device, wall_seconds
from benchmark.errors import InputError
from benchmark.execution.driver import Job, drive
from benchmark.execution.workers import Workers
from benchmark.runs.footprint import estimate_footprint
from benchmark.runs.making import Maker
from benchmark.runs.plan import Plan
from benchmark.store.folder import RunFolder
from benchmark.store.manifest import Manifest
from benchmark.store.scores import KEY, Key
from benchmark.terminal import duration, plain_console
from benchmark.training.resolving import idle_hooks


def execute(
    plans: Sequence[Plan], folder: RunFolder, workers: Workers, console: Console, *, dry_run: bool = False
) -> pd.DataFrame:
    """Make the cells that the folder lacks, and return the scores of all. The plans differ in seed and tuner."""
    plans = [each.on(workers.device, tables_on_cpu=not workers.trains_tables) for each in plans]
    plan, bundles = plans[0], [bundle for each in plans for bundle in each.bundles()]
    wanted = functools.reduce(Manifest.union, (each.manifest(workers.hardware) for each in plans))
    stored = folder.admit(wanted)
    stale = stored.stale_methods(wanted) if stored else []
    _refuse_other_given_settings(bundles, stale, folder)
    _print_plan(plan, wanted, bundles, console)
    for warning in (each for recipe in plan.recipes for each in idle_hooks(recipe)):
        plain_console(stderr=True).print(f"warning: {warning}")
    for method in stale:
        console.print(
            f"{method} has been edited: its cells go to {folder.path / 'stale'} and are made again."
        )
    if lacking := _lacking(bundles, folder, stale):
        most = max((workers.on(bundle.conditions.device) for bundle in lacking), key=lambda each: each.here)
        console.print(str(footprint := estimate_footprint(lacking, most)))
        for shortage in footprint.shortages(folder.path, dry_run):
            plain_console(stderr=True).print(f"warning: {shortage}")
    if dry_run:
        _announce(bundles, folder, stale, workers, console)
        return _scores_of(bundles, folder)

    with folder.open_for(wanted):
        estimates = _announce(bundles, folder, [], workers, console)
        for some_workers, some in _by_workers(estimates, workers).items():
            maker = Maker(folder, console, plan.preset.name, some, some_workers)
            jobs = [
                Job(functools.partial(maker.make, b), b.steps, e.seconds / b.steps) for b, e in some.items()
            ]
            try:
                drive(jobs, some_workers, console)
            finally:
                maker.write_scores()
        return _scores_of(bundles, folder)


def _by_workers(
    estimates: Mapping[Bundle, Estimate], workers: Workers
) -> dict[Workers, dict[Bundle, Estimate]]:
    """The bundles for the cores and those for the GPUs, which are made one after the other."""
    divided: dict[Workers, dict[Bundle, Estimate]] = {}
    for bundle, estimate in estimates.items():
        divided.setdefault(workers.on(bundle.conditions.device), {})[bundle] = estimate
    return divided


def _refuse_other_given_settings(bundles: Sequence[Bundle], stale: Sequence[str], folder: RunFolder) -> None:
    """Two runs of one preset and seed can have different winners, for instance on different numbers of images."""
    given = {
        cell: config
        for b in bundles
        for cell in _cells(b)
        if (config := b.settled(cell.split)) and cell.method not in stale
    }
    scored = folder.scores().query("config != ''").set_index(KEY)["config"].to_dict() if given else {}
    journal = folder.journals()
    for cell, config in given.items():
        used = [entry.config for entry in journal(cell)]
        used += [json.loads(scored[cell])] if cell in scored else []
        if any(each != config for each in used):
            raise InputError(
                f"The run in {folder.path} has other settings of {cell.method} on {cell.dataset}; give another --out."
            )


def _print_plan(plan: Plan, wanted: Manifest, bundles: Sequence[Bundle], console: Console) -> None:
    tuners, seeds = (" ".join(map(str, wanted.every(name))) for name in ("tuner", "seed"))
    console.print(
        f"Methods: {', '.join(r.name for r in plan.recipes)}. "
        f"Preset {plan.preset.name}, tuner {tuners}, seed {seeds}. "
        f"Protocol {plan.conditions.protocol.number}."
    )
    for dataset in plan.datasets:
        sizes = plan.sizes(dataset)
        console.print(
            f"  {dataset.name}: {dataset.task}, {len(dataset.targets):,} rows, splits: {plan.split_count(dataset)}, "
            f"width {sizes.width}, {sizes.trials} trials a cell at {'/'.join(map(str, sizes.budgets))} steps"
        )
        for remark in dataset.remarks:
            console.print(f"    {remark}")
        for recipe in (each for each in plan.recipes if dataset.task not in each.tasks):
            console.print(f"    {recipe.name} does not support {dataset.task}, and is left out.")
    cells = sum(len(bundle.splits) for bundle in bundles)
    trials = sum(len(bundle.splits) * bundle.sizes.trials for bundle in bundles)
    steps = sum(bundle.search_steps for bundle in bundles)
    console.print(f"Cells: {cells:,}. Trials: {trials:,}. Search steps: {steps:,}.")


def _lacking(bundles: Sequence[Bundle], folder: RunFolder, stale: Sequence[str]) -> list[Bundle]:
    """The bundles with only those splits that are still to be made. Failed cells are retried."""
    scores = folder.scores()
    finished = scores[(scores["status"] == "ok") & ~scores["method"].isin(stale)]
    done = set(finished[KEY].itertuples(index=False, name=None))
    lacking = {b: tuple(cell.split for cell in _cells(b) if cell not in done) for b in bundles}
    return [replace(bundle, splits=splits) for bundle, splits in lacking.items() if splits]


def _announce(
    bundles: Sequence[Bundle], folder: RunFolder, stale: Sequence[str], workers: Workers, console: Console
) -> dict[Bundle, Estimate]:
    """Print what is left to do, and return those bundles with their estimates."""
    estimates = estimate_bundles(_lacking(bundles, folder, stale), workers.timeout)
    if not estimates:
        console.print(f"All cells are already in {folder.path}.")
        return estimates
    left, journal = {}, folder.journals()
    for bundle, estimate in estimates.items():
        cells = [] if bundle.recipe.name in stale else _cells(bundle)
        done = sum(entry.steps for cell in cells for entry in journal(cell))
        left[bundle] = estimate * (1 - done / bundle.steps)
    divided = _by_workers(left, workers)
    seconds = sum(wall_seconds(some.values(), each.count) for each, some in divided.items())
    basis = "" if probe_device(workers.device) == workers.device else ", if each were as fast as a core here"
    console.print(
        f"Cells to make in {folder.path}: {sum(len(bundle.splits) for bundle in estimates):,}. Estimated time: "
        f"{duration(seconds)} ({', then '.join(map(str, divided))}){basis}."
    )
    return estimates


def _cells(bundle: Bundle) -> list[Key]:
    return [Key(bundle.dataset.name, split, bundle.recipe.name, *bundle.repeat) for split in bundle.splits]


def _scores_of(bundles: Sequence[Bundle], folder: RunFolder) -> pd.DataFrame:
    cells = pd.DataFrame([cell for bundle in bundles for cell in _cells(bundle)], columns=KEY)
    return cells.merge(folder.scores(), on=KEY)
