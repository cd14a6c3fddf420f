"""Carries out a plan in a run's folder: says what it will cost, makes the missing cells, and writes them."""

import functools
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from rich.console import Console

from benchmark.data.dataset import Dataset
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import Load, drive, run_here
from benchmark.execution.executor import Task
from benchmark.execution.scheduler import Job
from benchmark.execution.workers import Workers
from benchmark.runs.cell import Cell, CellResult, run_cells, search
from benchmark.runs.estimate import Estimate, check_footprint, estimate_times, prepare_training, wall_seconds
from benchmark.runs.plan import Group, Plan, grouped
from benchmark.runs.trials import Trials
from benchmark.store.folder import RunFolder
from benchmark.store.journal import SearchFiles, SearchMemory
from benchmark.store.manifest import Manifest
from benchmark.store.scores import KEY, Score
from benchmark.terminal import duration, plain_console, print_warning
from benchmark.training.lookup import idle_hooks

_LONGEST_WHOLE = 60  # seconds of a cell that an interruption may lose
_DRIVER_SECONDS = 0.2  # for a cell whose trials it hands out one by one
_WRITING_SHARE = 0.05  # of the driver's time, at most, goes to writing scores.csv again

Estimates = dict[Group, Estimate]
SaveModel = Callable[[Cell, CellResult, Path], None]


def execute(
    plans: Sequence[Plan],
    folder: RunFolder,
    workers: Workers,
    console: Console,
    *,
    dry_run: bool = False,
    save_model: SaveModel | None = None,
) -> pd.DataFrame:
    """Make the cells that the folder lacks, and return the scores of all. The plans differ in seed and tuner.

    `save_model` is given each finished cell on images, and the place for its model.
    """
    plans = [each.on(workers) for each in plans]
    cells = [cell for plan in plans for cell in plan.cells()]
    wanted = functools.reduce(Manifest.union, (each.manifest(workers.hardware) for each in plans))
    stored = folder.admit(wanted)
    stale = stored.stale_methods(wanted) if stored else []
    _refuse_other_given_settings(cells, stale, folder)
    _print_plan(plans[0], wanted, cells, console)
    for method in stale:
        console.print(
            f"{method} has been edited: its cells go to {folder.path / 'stale'} and are made again."
        )
    if lacking := _lacking(cells, folder, stale):
        most = max((workers.on(group[0].conditions.device) for group in lacking), key=lambda each: each.here)
        check_footprint(lacking, most, folder.path, console, dry_run)
    if dry_run:
        estimates = _announce(cells, folder, stale, workers, console)
        if errors := dict.fromkeys(str(each.error) for each in estimates.values() if each.error):
            raise MethodError("\n".join(errors))
        for cell in {cell.tuner: cell for cell in cells if cell.tuner.code}.values():
            next(search(Trials(*cell.for_search(), SearchMemory()), cell.tuner))  # as far as its first ask
        return _scores_of(cells, folder)

    with folder.open_for(wanted):
        estimates = _announce(cells, folder, [], workers, console)
        for some_workers, some in _by_workers(estimates, workers).items():
            _Run(folder, console, save_model).make(some, some_workers)
        return _scores_of(cells, folder)


class _Run:
    """Makes groups of cells, and writes what comes of them."""

    def __init__(self, folder: RunFolder, console: Console, save_model: SaveModel | None) -> None:
        self._folder, self._console, self._save_model = folder, console, save_model
        self._repeats = folder.repeats()
        self._broken: dict[tuple[str, str], MethodError] = {}
        self._unwritten: list[list[Score]] = []
        self._next_writing = 0.0

    def make(self, estimates: Estimates, workers: Workers) -> None:
        whole, jobs = made_whole(estimates, workers), {}
        for group, estimate in estimates.items():
            steps = len(group) * group[0].steps
            job = self._group(group, group in whole, estimate.compiled)
            jobs[job] = Load(steps, estimate.seconds / steps)
        try:
            drive(jobs, workers, self._console, self._write_scores_when_due)
        finally:
            self._write_scores()

    def _group(self, group: Group, whole: bool, compiled: bool) -> Job[None]:
        """An error in a method's code fails this group, and all later ones of that method and tuner."""
        method, tuner = group[0].recipe.name, group[0].tuner.name
        try:
            if (method, tuner) in self._broken:
                raise self._broken[method, tuner]
            scores = yield from self._cells(group, whole, compiled)
        except MethodError as error:
            if (method, tuner) not in self._broken:
                self._broken[method, tuner] = error
                several_tuners = len({each.tuner for each in self._repeats}) > 1
                who = f"{method} with {tuner}" if several_tuners else method
                plain_console(stderr=True).print(f"{error}\n{who} is stopped; any other methods go on.")
            scores = [cell.failed(str(error).splitlines()[0]) for cell in group]
        self._unwritten.append(scores)

    def _cells(self, group: Group, whole: bool, compiled: bool) -> Job[list[Score]]:
        scores: list[Score] = []

        def keep_whole(cell: Cell, made: tuple[CellResult, SearchMemory]) -> None:
            (result, best), files = made, self._files(cell)
            for checkpoint, state in best.states.items():
                files.best.save(checkpoint, state)
            files.append(*result.journal)
            scores.append(self._keep(cell, result))

        stepwise = [cell for cell in group if not whole or self._files(cell).journal.exists()]
        # Beside training in PyTorch scoring is little work, and much would be lost while it waited for a worker.
        results = yield from run_cells(stepwise, list(map(self._files, stepwise)), score_here=not compiled)
        scores += map(self._keep, stepwise, results)
        dataset, name = group[0].dataset, group[0].recipe.name
        key = ("dataset", dataset.name, dataset.checksum)
        keepers = {cell: functools.partial(keep_whole, cell) for cell in group if cell not in stepwise}
        yield [Task(_whole(cell), dataset, keep, name, key, cell.steps) for cell, keep in keepers.items()]
        return scores

    def _files(self, cell: Cell) -> SearchFiles:
        return self._repeats[cell.key.repeat].search_files(cell.dataset.name, cell.recipe.name, cell.split)

    def _keep(self, cell: Cell, result: CellResult) -> Score:
        folder, test = self._repeats[cell.key.repeat], cell.rows.test
        if result.predictive is not None and result.final is not None:
            folder.add_prediction(result.score, result.predictive.arrays(), test, cell.dataset.targets[test])
            folder.add_timing(result.score, result.final.test_seconds * 1000 / len(test))
            if self._save_model and cell.dataset.schema.image_shape:
                self._save_model(cell, result, folder.model(cell.dataset.name, cell.recipe.name, cell.split))
        return result.score

    def _write_scores(self) -> None:
        if not self._unwritten:
            return
        began = time.thread_time()
        self._folder.add_scores([score for scores in self._unwritten for score in scores])
        self._next_writing = time.monotonic() + (time.thread_time() - began) / _WRITING_SHARE
        written, self._unwritten = self._unwritten, []
        for scores in written:
            first, last = min(score.split for score in scores), max(score.split for score in scores)
            splits = f"split {first}" if first == last else f"splits {first}-{last}"
            ok = sum(score.status == "ok" for score in scores)
            some = scores[0]
            repeat = f", {some.tuner}, seed {some.seed}" if len(self._repeats) > 1 else ""
            self._console.print(f"{some.dataset}, {splits}, {some.method}{repeat}: {ok} of {len(scores)} ok")

    def _write_scores_when_due(self) -> None:
        if time.monotonic() >= self._next_writing:
            self._write_scores()


def _whole(cell: Cell) -> Callable[[Dataset], tuple[CellResult, SearchMemory]]:
    """Give work that runs a cell from its search to its score on one worker, which is sent the data set only once.

    With its result come the states of its best trials, which are kept beside its journal.
    """
    fields = {name: getattr(cell, name) for name in ("split", "recipe", "sizes", "conditions", "tuner")}

    def run_whole(dataset: Dataset) -> tuple[CellResult, SearchMemory]:
        store = SearchMemory()
        (result,) = run_here(run_cells([Cell(dataset, **fields)], [store]))
        final = result.final and replace(result.final, model=None, test=None)
        return replace(result, final=final), store.best

    return run_whole


def made_whole(estimates: Estimates, workers: Workers) -> set[Group]:
    """Choose the groups whose cells each go to one worker whole. That spares the driver, and changes no score.

    A cell must be short beside the run, or the other workers would wait for the last one. A user's tuner
    stays with the driver, where its errors and its replays can be seen.
    """
    if workers.timeout:  # it is a limit for each trial
        return set()
    cells, seconds = sum(map(len, estimates)), sum(each.seconds for each in estimates.values())
    longest = min(_LONGEST_WHOLE, max(seconds / workers.count / 4, cells * _DRIVER_SECONDS))
    compiled = [group for group, each in estimates.items() if each.compiled and not group[0].tuner.code]
    return {group for group in compiled if estimates[group].seconds <= longest * len(group)}


def _by_workers(estimates: Estimates, workers: Workers) -> dict[Workers, Estimates]:
    """Divide the groups between the cores and the GPUs, which work one after the other."""
    divided: dict[Workers, Estimates] = {}
    for group, estimate in estimates.items():
        divided.setdefault(workers.on(group[0].conditions.device), {})[group] = estimate
    return divided


def _refuse_other_given_settings(cells: Sequence[Cell], stale: Sequence[str], folder: RunFolder) -> None:
    """Two runs of one preset and seed can have different winners, for instance on different numbers of images."""
    settled = {cell.key: cell.settled() for cell in cells}
    given = {key: config for key, config in settled.items() if config and key.method not in stale}
    scored = folder.scores().query("config != ''").set_index(KEY)["config"].to_dict() if given else {}
    journal = folder.journals()
    for key, config in given.items():
        used = [entry.config for entry in journal(key)]
        used += [json.loads(scored[key])] if key in scored else []
        if any(each != config for each in used):
            cell = f"{key.method} on {key.dataset}"
            raise InputError(f"The run in {folder.path} has other settings of {cell}; give another --out.")


def _print_plan(plan: Plan, wanted: Manifest, cells: Sequence[Cell], console: Console) -> None:
    tuners, seeds = (" ".join(map(str, wanted.every(name))) for name in ("tuner", "seed"))
    settings = f"Preset {plan.preset.name}, tuner {tuners}, seed {seeds}"
    console.print(f"Methods: {', '.join(wanted.methods)}. {settings}. Protocol {wanted.protocol}.")
    for dataset in plan.datasets:
        sizes = plan.sizes(dataset)
        console.print(
            f"  {dataset.name}: {dataset.task}, {len(dataset.targets):,} rows, splits: {plan.split_count(dataset)}, "
            f"width {sizes.width}, {sizes.trials} trials a cell at {'/'.join(map(str, sizes.budgets))} steps"
        )
        for remark in dataset.remarks:
            console.print(f"    {remark.text}")
        for recipe in (each for each in plan.recipes if dataset.task not in each.tasks):
            console.print(f"    {recipe.name} does not support {dataset.task}, and is left out.")
    trials = sum(cell.sizes.trials for cell in cells)
    steps = sum(cell.recipe.members * cell.sizes.search_steps for cell in cells)
    console.print(f"Cells: {len(cells):,}. Trials: {trials:,}. Search steps: {steps:,}.")
    for warning in (each for recipe in plan.recipes for each in idle_hooks(recipe)):
        print_warning(warning)


def _lacking(cells: Sequence[Cell], folder: RunFolder, stale: Sequence[str]) -> list[Group]:
    """Give the cells that are still to be made, in their groups. Failed cells are retried."""
    scores = folder.scores()
    finished = scores[(scores["status"] == "ok") & ~scores["method"].isin(stale)]
    done = set(finished[KEY].itertuples(index=False, name=None))
    return grouped(cell for cell in cells if cell.key not in done)


def _announce(
    cells: Sequence[Cell], folder: RunFolder, stale: Sequence[str], workers: Workers, console: Console
) -> Estimates:
    """Print what is left to do, and return those groups with their estimates."""
    lacking = _lacking(cells, folder, stale)
    prepare_training([group[0] for group in lacking], workers.timeout, console)
    estimates = estimate_times(lacking, workers.timeout)
    if not estimates:
        console.print(f"All cells are already in {folder.path}.")
    working = {group: each for group, each in estimates.items() if not each.error}
    if not working:
        return estimates
    left, journal = {}, folder.journals()
    for group, estimate in working.items():
        done = sum(e.steps for cell in group if cell.recipe.name not in stale for e in journal(cell.key))
        left[group] = estimate * (1 - done / (len(group) * group[0].steps))
    divided = _by_workers(left, workers)
    seconds = sum(wall_seconds(some.values(), each.processors) for each, some in divided.items())
    is_timed = workers.device == "cpu" or torch.cuda.is_available()
    basis = "" if is_timed else ", if each were as fast as a core here"
    console.print(
        f"Cells to make in {folder.path}: {sum(map(len, estimates)):,}. Estimated time: "
        f"{duration(seconds)} ({', then '.join(map(str, divided))}){basis}."
    )
    return estimates


def _scores_of(cells: Sequence[Cell], folder: RunFolder) -> pd.DataFrame:
    return pd.DataFrame([cell.key for cell in cells], columns=KEY).merge(folder.scores(), on=KEY)
