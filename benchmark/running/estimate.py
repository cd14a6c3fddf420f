"""How long blocks will take, from a few timed steps of each method on this machine."""

import copy
import time
from collections.abc import Sequence
from dataclasses import replace

import torch

from benchmark.errors import MethodError, blaming_method
from benchmark.execution.executor import attempt
from benchmark.training.learner import Network
from benchmark.training.runtime import one_thread
from benchmark.tuning.block import Block

_WARM_UP, _TIMED = 3, 12
_PROBE_ROWS = 2000
_OVERHEAD = 1.15  # validation, proposals and storage, over training steps alone


def estimate_seconds(blocks: Sequence[Block], timeout: float | None = None) -> dict[Block, float]:
    """The time of each block on one worker."""
    rates: dict[tuple[str, int, int], float] = {}
    seconds = {}
    for block in blocks:
        # Up to a layer's width, the number of features hardly matters.
        key = (block.recipe.name, block.sizes.width, block.dataset.inputs[0].size // block.sizes.width)
        if key not in rates:
            rate = attempt(_seconds_per_step, block, timeout)
            rates[key] = 1e-9 if isinstance(rate, MethodError) else rate  # it will stop at once, and say why
        steps = len(block.splits) * (block.sizes.search_steps + block.sizes.budgets[-1])
        seconds[block] = _OVERHEAD * rates[key] * steps
    return seconds


def probe_device(device: str) -> str:
    """The driver of a cluster of GPUs may have none itself."""
    return device if torch.cuda.is_available() else "cpu"


def _seconds_per_step(block: Block) -> float:
    """For one trial, in a cohort of random configurations."""
    rows = block.search_data(0, limit=_PROBE_ROWS).fit
    setup = replace(block.setup(rows), device=probe_device(block.device))
    space = copy.deepcopy(block.recipe.space(block.dataset.task, block.sizes.max_depth))
    space.seed(0)
    count = min(setup.cohort_trials, len(block.splits) * block.sizes.brackets[0].waves[0])
    configs = [dict(space.sample_configuration()) for _ in range(max(count, 4))]
    configs.sort(key=block.recipe.cost, reverse=True)
    with one_thread(), blaming_method(block.recipe.name):
        learner = setup.learner([Network(config, seed, rows) for seed, config in enumerate(configs)])
        learner.advance(_WARM_UP)
        began = time.perf_counter()
        learner.advance(_WARM_UP + _TIMED)
        return (time.perf_counter() - began) / (_TIMED * len(configs))
