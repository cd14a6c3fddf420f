"""The functions of the Python interface, which the commands of the same names also call.

Each imports torch only once it has something to train.
"""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.console import Console

from analysis.report.tables import summary
from benchmark.data.dataset import Split
from benchmark.data.predefined import Gap
from benchmark.errors import MAX_REPEATS, InputError, whole_number
from benchmark.options import ObjectiveOptions, RunOptions, SplitsOptions, takes
from benchmark.reading.options import as_path
from benchmark.reports.reporting import build_report
from benchmark.runs.datasets import default_name, plan_data
from benchmark.runs.finished import finished_scores
from benchmark.store.folder import RunFolder, default_folder, locked, refuse_other_protocol
from benchmark.terminal import plain_console, print_table, print_warning

if TYPE_CHECKING:
    from benchmark.runs.objective import Objective


@takes(RunOptions)
def run(options: RunOptions) -> pd.DataFrame:
    """Tune, retrain and score methods, write the run and its report, and return the rows of scores.csv asked for.

    The arguments are the `run` command's flags. Bad input raises `ValueError`. A cell that fails raises nothing:
    its `status` is "failed". A dry run writes nothing, and returns the cells that are already there.
    """
    return run_loading(options, importlib.import_module)


def run_loading(options: RunOptions, load: Callable[[str], object]) -> pd.DataFrame:
    """Carry out `run`. If there is anything to train, `load` is first given the module to import for that."""
    folder = RunFolder(as_path(options.out) or default_folder(default_name(options)))
    refuse_other_protocol(folder.path)
    scores, console = finished_scores(options, folder), plain_console(quiet=not options.verbose)
    if scores is None:
        load("benchmark.runs.run")
        scores = _make_cells(options, folder, console)
    else:
        with locked(folder.path):
            console.print(f"All cells are already in {folder.path}.")
    if not options.dry_run:
        conclude(scores, folder, console)
    return scores


def _make_cells(options: RunOptions, folder: RunFolder, console: Console) -> pd.DataFrame:
    from benchmark.execution.workers import find_workers
    from benchmark.models.fitting import save_cell_model
    from benchmark.runs.plan import make_plans
    from benchmark.runs.run import execute
    from benchmark.training.runtime import has_bf16

    plans = make_plans(options)
    helpers = [path for recipe in plans[0].recipes for path in recipe.helpers()]
    with find_workers(options, helpers, plans[0].tables_only) as workers:
        if options.bf16 and options.address is None and not has_bf16(workers.device):
            print_warning("this hardware lacks bfloat16, so --bf16 makes it slower.")
        save_model = functools.partial(save_cell_model, plans[0].preset.name)
        return execute(plans, folder, workers, console, dry_run=options.dry_run, save_model=save_model)


def check(method: str | type, *, images: bool = False, verbose: bool = True) -> bool:
    """Test a method or a tuner against its contract, print what was found, and say whether it passed."""
    from benchmark.checks.contracts import check_and_print

    return check_and_print(method, images, plain_console(quiet=not verbose))


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitRows(Split):
    """`fit`, `validation`, `train` (those two) and `test` are positions in `x` and `y`, the whole data set."""

    dataset: str
    split: int
    x: np.ndarray
    y: np.ndarray


@takes(SplitsOptions)
def splits(options: SplitsOptions) -> list[SplitRows]:
    """Give the splits that `run` uses with the same arguments, for a method that is trained elsewhere."""
    seed = whole_number("The seed", options.seed, least=0)
    plan = plan_data(replace(RunOptions((), **vars(options)), dataset=[options.dataset]), seed)
    (data,) = plan.datasets
    name = options.dataset if isinstance(options.dataset, str) and data.built_in else data.name
    y = np.array(data.classes)[data.targets] if data.classes else data.targets.copy()
    return [
        SplitRows(**vars(split), dataset=name, split=number, x=data.inputs, y=y)
        for number, split in enumerate(data.splits[: plan.splits])
    ]


@takes(ObjectiveOptions)
def objective(options: ObjectiveOptions) -> "Objective":
    """Give one cell's validation score as a function of its settings, for an optimiser of your own."""
    from benchmark.execution.workers import local_workers
    from benchmark.models.fitting import warn_of
    from benchmark.runs.objective import Objective
    from benchmark.runs.plan import make_plans

    keywords: dict[str, Any] = dict(vars(options), dataset=[options.dataset])
    split = whole_number("The split", keywords.pop("split"), least=0, most=MAX_REPEATS - 1)
    whole_number("The seed", options.seed, least=0)
    as_run = RunOptions(**keywords, splits=split + 1, workers=1)
    (plan,) = make_plans(as_run)
    if len(plan.recipes) > 1:
        raise InputError("An objective is of one method.")
    cell = plan.on(local_workers(as_run, plan.tables_only)).cells()[split]
    warn_of(cell.dataset.remarks)
    return Objective(cell)


def conclude(scores: pd.DataFrame, folder: RunFolder, console: Console) -> None:
    """Print new scores, and write the folder's report unless it is newer than all of them."""
    if scores["tuner"].nunique() > 1:
        scores = scores.assign(method=scores["method"] + " (" + scores["tuner"] + ")")
    has_gaps = any(record.splitting == Gap.identity for record in folder.manifest().datasets.values())
    table = summary(scores, median=has_gaps)
    seeds = ", each averaged over its seeds" if scores["seed"].nunique() > 1 else ""
    console.print(f"\nTest scores, as the mean and its standard error over splits{seeds}:")
    print_table(list(table.columns), table.itertuples(index=False), console)
    for (method, reason), cells in scores[scores["status"] != "ok"].groupby(["method", "reason"]):
        console.print(f"{method} failed on {len(cells)} of its cells: {reason}")
    page = folder.path / "report.html"  # it may have been merged with other runs since
    fresh = page.exists() and page.stat().st_mtime > (folder.path / "scores.csv").stat().st_mtime
    console.print(f"Report: {page if fresh else build_report([folder], folder.path)}")
