"""The time, the memory and the disk that a run will need."""

import copy
import math
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import torch
from rich.console import Console

from benchmark.data.dataset import Dataset
from benchmark.errors import InputError, MethodError
from benchmark.execution.executor import attempt
from benchmark.execution.workers import Workers, total_memory
from benchmark.runs.cell import Cell
from benchmark.runs.plan import Group
from benchmark.runs.pool import trial_draws
from benchmark.terminal import print_warning, size
from benchmark.training.recipes import as_written, defaults_of
from benchmark.training.train import Train, Trial
from benchmark.training.trainer import MAX_PROBABILITIES
from benchmark.training.warm_up import prepare_kernel
from methods.core.problem import Config, Problem

_PROBE_ROWS = 2000
_PROBE_TRIALS = 16
_OVERHEAD = 1.25  # of a step: validation, and the best trials being deeper than most
_TRIAL_SECONDS = 0.02  # to pick, build and store a trial, and for its share of the pool
_WEIGHT_BYTES = 40  # with its gradient, its moments, its average and their copies in a saved state
_WORKER_BYTES = 300e6  # of torch and the other libraries, beside what processes share
_RAY_BYTES = 300e6
_TRIAL_BYTES = 550  # a line of a journal
_DOUBT = 2  # an estimate may be this many times too high


@dataclass(frozen=True)
class _StepCost:
    """A cohort's step takes `fixed` seconds, and `each` more for every trial in it."""

    fixed: float
    each: float
    cohort_trials: int = 1
    compiled: bool = False


@dataclass(frozen=True)
class Estimate:
    seconds: float
    """On one worker."""
    least: float
    """On any number of workers: waves follow each other, and a cohort is not divided."""
    compiled: bool = False
    """Whether it trains in the kernel, so that these seconds can be relied on."""
    error: MethodError | None = None
    """What the method raised when it was timed."""

    def __mul__(self, share: float) -> "Estimate":
        return replace(self, seconds=share * self.seconds, least=share * self.least)


def wall_seconds(estimates: Collection[Estimate], processors: int) -> float:
    return max(sum(each.seconds for each in estimates) / processors, *(each.least for each in estimates))


def prepare_training(cells: Sequence[Cell], timeout: float | None, console: Console) -> None:
    """Have the kernel ready if these cells need it, and say which routes cannot use it, and why."""
    on_tables = [
        cell for cell in cells if cell.recipe.style == "route" and not cell.dataset.schema.image_shape
    ]
    routes = {cell.recipe.name: cell for cell in on_tables if cell.conditions.device == "cpu"}
    if routes:
        prepare_kernel(console.print)
    for name, cell in routes.items():
        obstacle = attempt(_obstacle, cell, timeout) if cell.recipe.code else ""
        if obstacle and not isinstance(obstacle, MethodError):
            console.print(f"{name} trains in PyTorch, several times slower than in the kernel: {obstacle}.")


def _obstacle(cell: Cell) -> str:
    return cell.for_search(limit=_PROBE_ROWS)[0].obstacle


def _problems(groups: Sequence[Group]) -> dict[Dataset, Problem]:
    """Give each data set's problem as a network is told it."""
    any_cell = {group[0].dataset: group[0] for group in groups}
    return {data: cell.for_search(limit=_PROBE_ROWS)[0].method_problem for data, cell in any_cell.items()}


def estimate_times(groups: Sequence[Group], timeout: float | None = None) -> dict[Group, Estimate]:
    """Estimate how long each group will take, from a few timed steps of each method on this machine."""
    costs: dict[tuple[str, int, int, int], _StepCost | MethodError] = {}
    estimates, problems = {}, _problems(groups)
    for group in groups:
        cell = group[0]
        sizes, problem = cell.sizes, problems[cell.dataset]
        ends = math.prod(problem.input_shape) + problem.classes  # up to two layers' width they hardly matter
        key = (cell.recipe.name, sizes.width, sizes.batch_size, ends // (2 * sizes.width))
        if key not in costs:
            costs[key] = attempt(_step_cost, cell, timeout)
        cost, seconds, least = costs[key], len(group) * sizes.trials * _TRIAL_SECONDS, 0.0
        if isinstance(cost, MethodError):
            estimates[group] = Estimate(_TRIAL_SECONDS, 0, error=cost)
            continue
        finals = (1, sizes.budgets[-1])
        for count, steps in (*sizes.waves(cell.recipe.continues), finals):
            cohorts = math.ceil(len(group) * count / cost.cohort_trials)
            wave = (cohorts * cost.fixed + len(group) * count * cost.each) * steps * _OVERHEAD
            seconds += wave
            least += wave / cohorts
        estimates[group] = Estimate(seconds, least, cost.compiled)
    torch.cuda.empty_cache()  # the workers need the GPU's memory, and the driver does not
    return estimates


def _step_cost(cell: Cell) -> _StepCost:
    """Time a cohort of random configurations, and its middle one alone."""
    setup, data = replace(cell, split=0).for_search(limit=_PROBE_ROWS)
    if not torch.cuda.is_available():  # the driver of a cluster of GPUs may have none itself
        setup = setup.on("cpu")
    compiled = setup.compiled and setup.device == cell.conditions.device
    images = bool(cell.dataset.schema.image_shape)
    warm_up, timed = (1, 2) if images else (3, 12)  # steps
    if setup.device == "cuda":  # steps are quick there, but each call has a cost
        timed = 150
    elif compiled:  # an inferred depth settles first, and a draw's cost is shared by up to 256 steps
        warm_up = timed = min(256, cell.sizes.budgets[-1], 1 + 2**22 // cell.sizes.width**2)
    space = copy.deepcopy(setup.space())
    space.seed(0)
    configs: list[Config] = [as_written(space, space.sample_configuration()) for _ in range(_PROBE_TRIALS)]
    configs.sort(key=cell.recipe.cost, reverse=True)

    def trained(chosen: Sequence[Config], *stops: int) -> list[float]:
        trials = tuple(Trial(config, stops[-1], seed=seed) for seed, config in enumerate(chosen))
        return [len(chosen) * stop.seconds for stop in Train(setup, trials, stops)({0: data})[0]]

    def seconds(chosen: Sequence[Config]) -> float:
        warm, done = trained(chosen, warm_up, warm_up + timed)
        return (done - warm) / timed

    usual, effort = defaults_of(space), cell.sizes.budgets[0]
    if cell.recipe.code or not setup.continues:  # a first trial may import a library, or fail to predict
        stop = warm_up if setup.continues else effort
        few_rows = replace(data, validation=data.validation[:32])
        Train(setup, (Trial(usual, stop),), (stop,), cell.sizes.validation_draws)({0: few_rows})
    if not setup.continues:  # each trial is a whole fit, whose time may grow in any way: this is a guess
        rows_share = len(data.fit.targets) / len(cell.dataset.splits[0].fit)
        return _StepCost(0, (trained([usual], effort)[0] + 1e-6) / effort / rows_share**0.5)
    if setup.cohort_trials == 1:
        settled = cell.settled()
        few = [settled] if settled else configs[2::6]
        return _StepCost(0, sum(seconds([each]) for each in few) / len(few), compiled=compiled)
    cohort = configs[2::6] if images else configs
    alone, together = seconds([configs[_PROBE_TRIALS // 2]]), seconds(cohort)
    each = max(together - alone, 0) / (len(cohort) - 1)
    return _StepCost(max(alone - each, 0), each, setup.cohort_trials)


def check_footprint(
    groups: list[Group], workers: Workers, out: Path, console: Console, dry_run: bool
) -> None:
    """Say what the run needs, and warn of what may not fit. Refuse what certainly does not, unless it is a dry run."""
    memory, disk = _footprint(groups, workers)
    console.print(f"Estimated memory: {size(memory)}. Estimated disk: {size(disk)}.")
    place = next(path for path in (out.absolute(), *out.absolute().parents) if path.exists())
    for need, have, what, remedy in (
        (memory, total_memory(), "memory", "fewer --workers or --splits, or fewer rows"),
        (disk, shutil.disk_usage(place).free, f"free disk at {place}", "another --out, or fewer --splits"),
    ):
        message = f"The run needs about {size(need)} of {what}, and there is {size(have)}; give {remedy}."
        if need > _DOUBT * have and not dry_run:
            raise InputError(message)
        if need > have:
            print_warning(message)


def _footprint(groups: Sequence[Group], workers: Workers) -> tuple[float, float]:
    """Estimate the peak of memory on this machine and the size of the folder, in bytes.

    The driver holds a group's rows and predictions, with those of the pools' trials. Each worker holds those of a cell,
    and mixes them, or trains a trial. This process is measured as it is, with the data sets in it. A method's own
    tables and caches are not foreseen.
    """
    cells = [cell for group in groups for cell in group]
    held = {group: _held_bytes(group[0]) for group in groups}
    memory = psutil.Process().memory_info().rss + max(len(group) * each for group, each in held.items())
    busy = min(workers.here, sum(cell.sizes.trials for cell in cells))
    memory += min(busy, len(cells)) * max(held.values())
    if workers.here > 1:
        memory += _RAY_BYTES + busy * _WORKER_BYTES
    disk = sum(len(g) * (_prediction_bytes(g[0]) + g[0].sizes.trials * _TRIAL_BYTES) for g in groups)
    problems = _problems(groups)
    weights = [_weights(cell, problems[cell.dataset]) for cell in cells]
    pools = 4 * cells[0].conditions.protocol.pooling.trials * sum(weights)
    # A worker must hold the deepest trial, which is twice the usual one.
    return memory + busy * _WEIGHT_BYTES * 2 * max(weights), disk + pools


def _held_bytes(cell: Cell) -> int:
    """Give the size of a cell's rows, and of what its final model and its pool's trials predict."""
    rules = cell.conditions.protocol.pooling
    of_trials = rules.trials * _prediction_bytes(cell, trial_draws(cell.sizes, rules))
    return cell.dataset.inputs.nbytes + _prediction_bytes(cell) + of_trials


def _weights(cell: Cell, problem: Problem) -> int:
    """Count the weights of a trial, which is taken to have half the greatest depth."""
    sizes, recipe = cell.sizes, cell.recipe
    layer = sizes.width**2 * (9 if cell.dataset.schema.image_shape else 1)
    ends = sizes.width * (problem.input_shape[0] + problem.outputs)
    return recipe.members * (ends + layer * sizes.max_depth // 2) if recipe.continues else 0


def _prediction_bytes(cell: Cell, draws: int = 0) -> int:
    """Give the size of a prediction of a cell's test rows, by default with the final model's draws."""
    rows, classes, recipe = len(cell.rows.test), len(cell.dataset.classes), cell.recipe
    values = rows * recipe.members * ((draws or cell.sizes.draws) if recipe.samples else 1)
    if classes:
        return 8 * classes * (rows if values * classes > MAX_PROBABILITIES else values)
    components = cell.conditions.protocol.design.components
    return values * (16 + 12 * components * (components > 1))
