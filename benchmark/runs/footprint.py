"""The memory and the disk that a run will need, from its sizes alone."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmark.cells.bundle import Bundle
from benchmark.errors import InputError
from benchmark.execution.hardware import total_memory
from benchmark.execution.workers import Workers
from benchmark.terminal import size
from benchmark.training.trainer import MAX_PROBABILITIES

_WORKER_BYTES = 300e6  # of torch and the other libraries, beside what processes share
_RAY_BYTES = 300e6
_TRIAL_BYTES = 550  # a line of a journal
_DOUBT = 2  # an estimate may be this many times too high


@dataclass(frozen=True)
class Footprint:
    memory: float
    """The peak on this machine, in bytes."""
    disk: float

    def __str__(self) -> str:
        return f"Estimated memory: {size(self.memory)}. Estimated disk: {size(self.disk)}."

    def shortages(self, folder: Path, dry_run: bool) -> Iterator[str]:
        """What may not fit. Refuses what certainly does not, unless nothing is to be run."""
        disk = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        for need, have, what, remedy in (
            (self.memory, total_memory(), "memory", "give fewer --workers or --splits, or fewer rows"),
            (
                self.disk,
                shutil.disk_usage(disk).free,
                f"free disk at {disk}",
                "give another --out, or fewer --splits",
            ),
        ):
            message = f"The run needs about {size(need)} of {what}, and there is {size(have)}; {remedy}."
            if need > _DOUBT * have and not dry_run:
                raise InputError(message)
            if need > have:
                yield message


def estimate_footprint(bundles: Sequence[Bundle], workers: Workers) -> Footprint:
    """The driver holds a bundle's rows and predictions, and each worker those of a cell. Networks are small.

    This process is measured as it is, with the data sets in it. A method's own tables and caches are not foreseen.
    """
    held = {bundle: bundle.dataset.inputs.nbytes + _prediction_bytes(bundle) for bundle in bundles}
    memory = psutil.Process().memory_info().rss + max(len(b.splits) * each for b, each in held.items())
    busy = min(workers.here, sum(len(b.splits) * b.sizes.trials for b in bundles))
    memory += min(busy, sum(len(b.splits) for b in bundles)) * max(held.values())
    if workers.here > 1:
        memory += _RAY_BYTES + busy * _WORKER_BYTES
    disk = sum(len(b.splits) * (_prediction_bytes(b) + b.sizes.trials * _TRIAL_BYTES) for b in bundles)
    return Footprint(memory, disk)


def _prediction_bytes(bundle: Bundle) -> int:
    """Of one cell's test rows."""
    dataset, recipe = bundle.dataset, bundle.recipe
    values = len(dataset.splits[0].test) * recipe.members * (bundle.sizes.draws if recipe.samples else 1)
    if dataset.classes:
        mean_alone = values * len(dataset.classes) > MAX_PROBABILITIES
        return 8 * len(dataset.classes) * (len(dataset.splits[0].test) if mean_alone else values)
    components = bundle.conditions.protocol.design.components
    return values * (16 + 12 * components * (components > 1))
