"""hpbandster's BOHB, driven by ask and tell. The only module that imports hpbandster; it opens no socket."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from benchmark.overriding import overriding
from benchmark.protocol import PROTOCOL
from benchmark.seeds import derive_seed
from benchmark.training.recipes import plain_values
from benchmark.tuners.search import BuiltIn, Proposal
from methods.core.problem import Config

_LOGGER = logging.getLogger(__name__)
_LOGGER.setLevel(logging.ERROR)


class BOHB(BuiltIn):
    """Successive halving, whose first wave is picked at random and whose later ones come from a density model."""

    abandons = True
    models: ClassVar[bool] = True

    def start(self) -> None:
        with _borrowed_globals(self.seed):
            from hpbandster.optimizers.config_generators import bohb
            from hpbandster.optimizers.iterations import SuccessiveHalving

            bandwidth = (self.search.protocol if self.search else PROTOCOL).min_bandwidth
            self._bohb, self._generator = bohb, bohb.BOHB(self.space, min_bandwidth=bandwidth, logger=_LOGGER)
        self._waves = [
            (halving, count)
            for number, each in enumerate(self.sizes.brackets)
            for halving in [
                SuccessiveHalving(number, list(each.counts), self.sizes.rungs(each), self._pick, _LOGGER)
            ]
            for count in (*each.waves, *each.promoted)
        ]
        self._untold: list[Proposal] = []

    def ask(self) -> list[Proposal]:
        if not self._waves:
            return []
        self._halving, count = self._waves.pop(0)
        self._untold = [
            Proposal(trial, config, budget, self._halving.data[trial].config_info["model_based_pick"])
            for trial, config, budget in (self._halving.get_next_run() for _ in range(count))
        ]
        return list(self._untold)

    def tell(self, config: Config, budget: int, score: float | None) -> None:
        from hpbandster.core.dispatcher import Job

        job = Job(self._untold.pop(0).id, config=config, budget=budget)
        job.result = None if score is None else {"loss": -score}
        with _borrowed_globals(self.seed):
            self._halving.register_result(job)
            if self.models:
                self._generator.new_result(job, update_model=not self._untold)

    def _pick(self, budget: int) -> tuple[dict[str, Any], dict[str, bool]]:
        halving = self._halving
        trial = (halving.HPB_iter, halving.stage, halving.actual_num_configs[halving.stage])
        if known := self.known.get(trial):
            return known.config, {"model_based_pick": known.model_based}
        self.space.seed(derive_seed(self.seed, "space", *trial))
        with _borrowed_globals(derive_seed(self.seed, *trial)), overriding(vars(self._bohb), sps=_FAST_STATS):
            config, info = self._generator.get_config(budget)
        return plain_values(config), info


class Hyperband(BOHB):
    """The same schedule and the same random picks, with no model."""

    models = False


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
