"""hpbandster's BOHB, driven by ask and tell. The only module that imports hpbandster; it opens no socket."""

import contextlib
import logging
import math
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from benchmark.learners.recipes import plain_values
from benchmark.overriding import overriding
from benchmark.seeds import derive_seed
from benchmark.tuners.tuner import Proposal, Search, Tuner, Waves

_LOGGER = logging.getLogger(__name__)
_LOGGER.setLevel(logging.ERROR)


class BOHB(Tuner):
    """Successive halving, whose first wave is picked at random and whose later ones come from a density model."""

    abandons = True

    def search(self, search: Search) -> Waves:
        space, sizes, seed = search.space, search.sizes, search.seed
        with _borrowed_globals(seed):
            from hpbandster.core.dispatcher import Job
            from hpbandster.optimizers.config_generators import bohb
            from hpbandster.optimizers.iterations import SuccessiveHalving

            generator = bohb.BOHB(space, min_bandwidth=search.protocol.min_bandwidth, logger=_LOGGER)

        def pick(budget: int) -> tuple[dict[str, Any], dict[str, bool]]:
            trial = (halving.HPB_iter, halving.stage, halving.actual_num_configs[halving.stage])
            if known := search.known.get(trial):
                return known.config, {"model_based_pick": known.model_based}
            space.seed(derive_seed(seed, "space", *trial))
            with _borrowed_globals(derive_seed(seed, *trial)), overriding(vars(bohb), sps=_FAST_STATS):
                config, info = generator.get_config(budget)
            return plain_values(config), info

        for number, bracket in enumerate(sizes.brackets):
            halving = SuccessiveHalving(number, list(bracket.counts), sizes.rungs(bracket), pick, _LOGGER)
            for count in (*bracket.waves, *bracket.promoted):
                runs = [halving.get_next_run() for _ in range(count)]
                wave = [
                    Proposal(trial, config, budget, halving.data[trial].config_info["model_based_pick"])
                    for trial, config, budget in runs
                ]
                scores = yield wave
                with _borrowed_globals(seed):
                    for proposal, score in zip(wave, scores, strict=True):
                        job = Job(proposal.id, config=proposal.config, budget=proposal.budget)
                        job.result = {"loss": -score} if math.isfinite(score) else None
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
