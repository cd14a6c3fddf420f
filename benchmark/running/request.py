"""Checks what a user asked for, and turns it into a plan."""

from collections.abc import Sequence
from pathlib import Path

from benchmark.data import catalog
from benchmark.data.dataset import Dataset
from benchmark.errors import InputError
from benchmark.execution.executor import available_cores
from benchmark.presets import get_preset
from benchmark.recipes import resolve_methods
from benchmark.running.plan import Plan
from benchmark.store.names import folder_name
from benchmark.training.runtime import resolve_device


def make_plan(
    methods: Sequence[str],
    suite: str | None,
    datasets: Sequence[str],
    preset: str,
    splits: int | None,
    seed: int,
    device: str,
) -> Plan:
    chosen = get_preset(preset)
    check_whole("The seed", seed, least=0)
    if splits is not None:
        check_whole("The number of splits", splits, least=1)
    if (suite is None) == (not datasets):
        raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
    if suite is not None and suite not in catalog.SUITES:
        raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
    recipes = resolve_methods(methods)
    names = catalog.SUITES[suite] if suite else tuple(dict.fromkeys(datasets))
    loaded = tuple(_load(name) for name in names)
    most = max(len(dataset.splits) for dataset in loaded)
    if splits is not None and splits > most:
        raise InputError(f"{splits} splits were asked for, but there are only {most}.")
    return Plan(recipes, loaded, chosen, splits or chosen.splits, seed, resolve_device(device))


def _load(name: str) -> Dataset:
    return catalog.load(name)


def choose_workers(workers: int | None, device: str) -> int:
    """By default one for each core, or one in all on a GPU."""
    if workers is None:
        return available_cores() if device == "cpu" else 1
    check_whole("The number of workers", workers, least=1)
    return workers


def default_folder(plan: Plan, suite: str | None) -> Path:
    subject = suite or (folder_name(plan.datasets[0].name) if len(plan.datasets) == 1 else "mixed")
    seed = f"-seed{plan.seed}" if plan.seed else ""
    return Path("results", "runs", f"{subject}-{plan.preset.name}{seed}")


def check_whole(what: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")
