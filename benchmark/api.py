"""`benchmark.run`, which the `run` command also calls."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from rich.console import Console

from analysis.tables import summary
from benchmark.datasets.dataset import Task
from benchmark.execution.workers import WorkerRequest, find_workers
from benchmark.reading.options import ReadOptions
from benchmark.reports.reporting import build_report
from benchmark.runs.request import FileRequest, Request
from benchmark.runs.runner import execute
from benchmark.store.documents import default_folder, protocol_for
from benchmark.store.folder import RunFolder
from benchmark.terminal import plain_console, print_table

Source = str | os.PathLike[str]


def run(
    method: str | Sequence[str],
    *,
    suite: str | None = None,
    dataset: Source | Sequence[Source] = (),
    target: str | None = None,
    task: Task | None = None,
    group: str | None = None,
    time: str | None = None,
    read_options: ReadOptions | None = None,
    preset: str = "quick",
    protocol: int | None = None,
    tuner: str = "bohb",
    settings_from: Source | None = None,
    train_images: int | None = None,
    splits: int | None = None,
    seed: int = 0,
    out: Source | None = None,
    workers: int | None = None,
    device: str = "auto",
    address: str | None = None,
    gpus_per_worker: float | None = None,
    trial_timeout: float | None = None,
    bf16: bool = False,
    dry_run: bool = False,
    verbose: bool = True,
) -> pd.DataFrame:
    """Tune, retrain and score methods, write the run and its report, and return the rows of scores.csv asked for.

    The arguments are the `run` command's flags. Bad input raises `ValueError`. A cell that fails raises nothing:
    its `status` is "failed". A dry run writes nothing, and returns the cells that are already there.
    """
    worker_request = WorkerRequest(workers, device, address, gpus_per_worker, trial_timeout)
    request = Request(
        [method] if isinstance(method, str) else method,
        suite,
        [dataset] if isinstance(dataset, str | os.PathLike) else dataset,
        FileRequest(target, task, group, time, read_options or ReadOptions()),
        preset=preset,
        splits=splits,
        seed=seed,
        tuner=tuner,
        settings_from=None if settings_from is None else Path(settings_from).expanduser(),
        train_images=train_images,
        bf16=bf16,
    )
    folder = RunFolder(default_folder(request.name, protocol) if out is None else Path(out).expanduser())
    plan, console = request.plan(protocol_for(folder.path, protocol)), plain_console(quiet=not verbose)
    with find_workers(
        worker_request, [path for recipe in plan.recipes for path in recipe.helpers()]
    ) as found:
        scores = execute(plan.on(found.device), folder, found, console, dry_run=dry_run)
    if not dry_run:
        _print_scores(scores, console)
        console.print(f"Report: {build_report([folder], folder.path)}")
    return scores


def _print_scores(scores: pd.DataFrame, console: Console) -> None:
    table = summary(scores)
    console.print("\nTest scores, as the mean and its standard error over splits:")
    print_table(list(table.columns), table.itertuples(index=False), console)
    for (method, reason), cells in scores[scores["status"] != "ok"].groupby(["method", "reason"]):
        console.print(f"{method} failed on {len(cells)} of its cells: {reason}")
