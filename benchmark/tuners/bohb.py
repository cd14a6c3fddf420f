"""hpbandster's BOHB, driven by ask and tell. The only module that imports hpbandster; it opens no socket."""

import contextlib
import copy
import logging
import math
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from ConfigSpace import ConfigurationSpace
from scipy.special import ndtr, ndtri

from benchmark.presets import Sizes
from benchmark.seeds import derive_seed

_MIN_BANDWIDTH = 0.03  # hpbandster's 0.001 lets the density collapse on its first good point
_LOGGER = logging.getLogger(__name__)
_LOGGER.setLevel(logging.ERROR)

TrialId = tuple[int, int, int]
"""hpbandster's name for a configuration: its bracket, the rung at which it entered, and its number there."""


@dataclass(frozen=True)
class Proposal:
    """A configuration to train up to `budget`. If it has been trained before, it continues."""

    id: TrialId
    config: dict[str, Any]
    budget: int
    model_based: bool


def search(
    space: ConfigurationSpace,
    sizes: Sizes,
    seed: int,
    known: Mapping[TrialId, Proposal] | None = None,
    given: Mapping[str, Any] | None = None,
) -> Generator[list[Proposal], Sequence[float], None]:
    """Yields waves of proposals, and is sent each wave's losses in the same order, NaN for a failed trial.

    A pick depends only on the seed, the trial's id and the losses so far. The picks in `known`, from a journal,
    are reused and not drawn again. The first wave is picked at random. A `given` configuration replaces every pick.
    """
    with _borrowed_globals(seed):
        from hpbandster.core.dispatcher import Job
        from hpbandster.optimizers.config_generators import bohb
        from hpbandster.optimizers.iterations import SuccessiveHalving

        space = copy.deepcopy(space)
        generator = bohb.BOHB(space, min_bandwidth=_MIN_BANDWIDTH, logger=_LOGGER)

    def pick(budget: int) -> tuple[dict[str, Any], dict[str, bool]]:
        trial = (halving.HPB_iter, halving.stage, halving.actual_num_configs[halving.stage])
        if known and trial in known:
            return known[trial].config, {"model_based_pick": known[trial].model_based}
        space.seed(derive_seed(seed, "space", *trial))
        with _borrowed_globals(derive_seed(seed, *trial)), mock.patch.object(bohb, "sps", _FAST_STATS):
            config, info = generator.get_config(budget)
        return {k: v.item() if isinstance(v, np.generic) else v for k, v in (given or config).items()}, info

    for number, bracket in enumerate(sizes.brackets):
        halving = SuccessiveHalving(number, list(bracket.counts), sizes.rungs(bracket), pick, _LOGGER)
        for count in (*bracket.waves, *bracket.promoted):
            runs = [halving.get_next_run() for _ in range(count)]
            wave = [
                Proposal(trial, config, budget, halving.data[trial].config_info["model_based_pick"])
                for trial, config, budget in runs
            ]
            losses = yield wave
            with _borrowed_globals(seed):
                for proposal, loss in zip(wave, losses, strict=True):
                    job = Job(proposal.id, config=proposal.config, budget=proposal.budget)
                    job.result = {"loss": loss} if math.isfinite(loss) else None
                    halving.register_result(job)
                    generator.new_result(job, update_model=proposal is wave[-1])


@contextlib.contextmanager
def _borrowed_globals(seed: int) -> Iterator[None]:
    """hpbandster draws from NumPy's global generator, and sets off many deprecation warnings."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def _truncated_normal(low: float, high: float, loc: float, scale: float) -> float:
    """The same draw as scipy's `truncnorm.rvs`, whose argument checks take most of a pick's time."""
    return loc + scale * ndtri(np.random.uniform(ndtr(low), ndtr(high)))  # noqa: NPY002


_FAST_STATS = SimpleNamespace(truncnorm=SimpleNamespace(rvs=_truncated_normal))
