"""The functions of the Python interface, which the commands of the same names also call."""

import functools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console

from analysis.report.tables import summary
from benchmark.checks.method import check_method, warnings_about
from benchmark.checks.tuner import check_tuner, is_tuner
from benchmark.data.dataset import Split, Task
from benchmark.data.gaps import Gap
from benchmark.errors import InputError, whole_number
from benchmark.execution.workers import WorkerRequest, find_workers, local_workers
from benchmark.models.fitting import save_cell_model
from benchmark.reading.options import ReadOptions
from benchmark.reading.rows import FileRequest
from benchmark.reading.text import Caution
from benchmark.reports.reporting import build_report, report_on
from benchmark.reports.view import View
from benchmark.runs.objective import Objective
from benchmark.runs.request import DataSource, Request
from benchmark.runs.run import execute
from benchmark.store.documents import default_folder, refuse_other_protocol
from benchmark.store.folder import RunFolder
from benchmark.terminal import plain_console, print_table
from benchmark.training.lookup import Given, resolve_method
from benchmark.training.runtime import has_bf16
from benchmark.tuners.tuner import resolve_tuner

AnyPath = str | os.PathLike[str]
Splits = int | Iterable[Any] | None
"""How many splits, or the positions of each one's training rows and test rows."""


def run(
    method: Given | Sequence[Given],
    *,
    suite: str | None = None,
    dataset: DataSource | Sequence[DataSource] = (),
    target: str | None = None,
    task: Task | None = None,
    group: str | None = None,
    time: str | None = None,
    folds: str | None = None,
    test: DataSource | None = None,
    read_options: ReadOptions | None = None,
    preset: AnyPath = "quick",
    tuner: Given | Sequence[Given] = "bohb",
    settings_from: AnyPath | None = None,
    train_images: int | None = None,
    splits: Splits = None,
    seed: int | Sequence[int] = 0,
    out: AnyPath | None = None,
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
        [method] if isinstance(method, str | type) or not isinstance(method, Iterable) else method,
        suite,
        [dataset] if isinstance(dataset, str | os.PathLike | pd.DataFrame) else dataset,
        FileRequest(target, task, group, time, read_options or ReadOptions(), folds, _test_rows(test)),
        preset=preset,
        **_splits(splits),
        settings_from=_path(settings_from),
        train_images=train_images,
        bf16=bf16,
        timeout=trial_timeout,
    )
    seeds = [whole_number("The seed", each, least=0) for each in _several(seed, "seed")]
    tuners = _several(tuner, "tuner")
    folder = RunFolder(_path(out) or default_folder(request.name(seeds, tuners)))
    refuse_other_protocol(folder.path)
    plans = request.plans(seeds, tuners)
    console = plain_console(quiet=not verbose)
    helpers = [path for recipe in plans[0].recipes for path in recipe.helpers()]
    with find_workers(worker_request.suited_to(plans[0].datasets), helpers) as found:
        if bf16 and address is None and not has_bf16(found.device):
            plain_console(stderr=True).print(
                "warning: this hardware lacks bfloat16, so --bf16 makes it slower."
            )
        save_model = functools.partial(save_cell_model, plans[0].preset.name)
        scores = execute(plans, folder, found, console, dry_run=dry_run, save_model=save_model)
    if not dry_run:
        conclude(scores, folder, console)
    return scores


def check(method: Given, *, images: bool = False, verbose: bool = True) -> bool:
    """Test a method or a tuner against its contract, print what was found, and say whether it passed."""
    passed, console = True, plain_console(quiet=not verbose)
    if is_tuner(method):
        name, findings = (tuner := resolve_tuner(method)).name, check_tuner(tuner)
    else:
        name, findings = (recipe := resolve_method(method)).name, check_method(recipe, images)
        for warning in warnings_about(recipe):
            console.print(f"warning {warning}")
    for finding in findings:
        passed &= finding.breach is None
        word = "FAILED" if finding.breach else "unsure" if finding.unsure else "ok"
        console.print(f"{word:8}{finding.clause}\n{finding.breach or finding.unsure or ''}".rstrip())
    console.print(f"{name} {'keeps' if passed else 'breaks'} the contract.")
    return passed


def report(
    runs: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | None = None,
    reference: str | None = None,
    published: bool = False,
    methods: Sequence[str] = (),
    datasets: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    literature: AnyPath | None = None,
) -> Path:
    """Write the report of a study, or of runs merged with any studies, and return the path of its page."""
    paths = [Path(each).expanduser() for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    chosen = _listed(methods), _listed(datasets)
    view = View(reference, published, *chosen, dict(rename or {}), _path(literature))
    return report_on(paths, _path(out), view)


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitRows(Split):
    """`fit`, `validation`, `train` (those two) and `test` are positions in `x` and `y`, the whole data set."""

    dataset: str
    split: int
    x: np.ndarray
    y: np.ndarray


def splits(
    dataset: DataSource,
    *,
    target: str | None = None,
    task: Task | None = None,
    group: str | None = None,
    time: str | None = None,
    folds: str | None = None,
    test: DataSource | None = None,
    read_options: ReadOptions | None = None,
    preset: AnyPath = "quick",
    splits: Splits = None,
    seed: int = 0,
) -> list[SplitRows]:
    """The splits that `run` uses with the same arguments, for a method that is trained elsewhere."""
    files = FileRequest(target, task, group, time, read_options or ReadOptions(), folds, _test_rows(test))
    request = Request(None, None, [dataset], files, preset=preset, seed=seed, **_splits(splits))
    plan = request.plan()
    (data,) = plan.datasets
    name = dataset if isinstance(dataset, str) and data.built_in else data.name
    y = np.array(data.classes)[data.targets] if data.classes else data.targets.copy()
    return [
        SplitRows(**vars(split), dataset=name, split=number, x=data.inputs, y=y)
        for number, split in enumerate(data.splits[: plan.splits])
    ]


def objective(
    method: Given,
    dataset: DataSource,
    split: int = 0,
    *,
    target: str | None = None,
    task: Task | None = None,
    group: str | None = None,
    time: str | None = None,
    folds: str | None = None,
    test: DataSource | None = None,
    read_options: ReadOptions | None = None,
    preset: AnyPath = "quick",
    seed: int = 0,
    device: str = "cpu",
) -> Objective:
    """One cell's validation score as a function of its settings, for an optimiser of your own."""
    split = whole_number("The split", split, least=0)
    files = FileRequest(target, task, group, time, read_options or ReadOptions(), folds, _test_rows(test))
    plan = Request([method], None, [dataset], files, preset, split + 1, seed).plan()
    if len(plan.recipes) > 1:
        raise InputError("An objective is of one method.")
    workers = local_workers(WorkerRequest(1, device).suited_to(plan.datasets))
    cell = plan.on(workers.device).cells()[split]
    for remark in cell.dataset.remarks:
        if isinstance(remark, Caution):
            warnings.warn(remark, stacklevel=2)
    return Objective(cell)


def _listed(given: Any) -> tuple[Any, ...]:
    """One thing or several, each once."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(dict.fromkeys(given if several else [given]))


def _several(given: Any, what: str) -> tuple[Any, ...]:
    if not (values := _listed(given)):
        raise InputError(f"Give at least one {what}.")
    return values


def _splits(given: Splits) -> dict[str, Any]:
    return (
        {"pairs": list(given)}
        if isinstance(given, Iterable) and not isinstance(given, str)
        else {"splits": given}
    )


def _test_rows(given: DataSource | None) -> Path | pd.DataFrame | None:
    return given if isinstance(given, pd.DataFrame) else _path(given)


def _path(given: AnyPath | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def conclude(scores: pd.DataFrame, folder: RunFolder, console: Console) -> None:
    """Print new scores, and write the folder's report unless it is newer than all of them."""
    if scores["tuner"].nunique() > 1:
        scores = scores.assign(method=scores["method"] + " (" + scores["tuner"] + ")")
    table = summary(
        scores, median=any(r.splitting == Gap.identity for r in folder.manifest().datasets.values())
    )
    seeds = ", each averaged over its seeds" if scores["seed"].nunique() > 1 else ""
    console.print(f"\nTest scores, as the mean and its standard error over splits{seeds}:")
    print_table(list(table.columns), table.itertuples(index=False), console)
    for (method, reason), cells in scores[scores["status"] != "ok"].groupby(["method", "reason"]):
        console.print(f"{method} failed on {len(cells)} of its cells: {reason}")
    page = folder.path / "report.html"  # it may have been merged with other runs since
    fresh = page.exists() and page.stat().st_mtime > (folder.path / "scores.csv").stat().st_mtime
    console.print(f"Report: {page if fresh else build_report([folder], folder.path)}")
