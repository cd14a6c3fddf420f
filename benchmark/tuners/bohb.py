"""hpbandster's BOHB, driven by ask and tell. The only module that imports hpbandster; it opens no socket."""

import contextlib
import logging
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import ClassVar
from unittest.mock import patch

import numpy as np
from scipy.special import ndtr, ndtri

from benchmark.protocol import derive_seed
from benchmark.training.recipes import plain_values
from benchmark.training.train import Trial, TrialId
from benchmark.tuners.search import Halving

_LOGGER = logging.getLogger(__name__)
_LOGGER.setLevel(logging.ERROR)


class BOHB(Halving):
    """Picks the first wave at random, and the later ones from hpbandster's density model of the scores so far."""

    models: ClassVar[bool] = True

    def start(self) -> None:
        super().start()
        with _borrowed_globals(self.seed):
            from hpbandster.optimizers.config_generators import bohb

            self._bohb = bohb
            self._generator = bohb.BOHB(self.space, min_bandwidth=self.protocol.min_bandwidth, logger=_LOGGER)

    def pick(self, name: TrialId, budget: int) -> Trial:
        if name in self.known:
            return replace(self.known[name], budget=budget)
        self.space.seed(derive_seed(self.seed, "space", *name))
        with _borrowed_globals(derive_seed(self.seed, *name)), patch.object(self._bohb, "sps", _FAST_STATS):
            config, info = self._generator.get_config(budget)
        return Trial(plain_values(config), budget, name, info["model_based_pick"])

    def learn(self, trial: Trial, score: float | None) -> None:
        from hpbandster.core.dispatcher import Job

        if self.models:
            job = Job(trial.id, config=trial.config, budget=trial.budget)
            job.result = None if score is None else {"loss": -score}
            with _borrowed_globals(self.seed):
                self._generator.new_result(job, update_model=not self.untold)

    def promote(self, scored: Sequence[tuple[Trial, float | None]], count: int) -> list[Trial]:
        """As in hpbandster, the best keep their order, and new picks take the places that failures leave empty."""
        finished = [(trial, -score) for trial, score in scored if score is not None]
        ranks = np.argsort(np.argsort([loss for _, loss in finished]))
        return [trial for (trial, _), rank in zip(finished, ranks, strict=True) if rank < count]


class Hyperband(BOHB):
    """The same schedule and the same random picks, with no model."""

    models = False


@contextlib.contextmanager
def _borrowed_globals(seed: int) -> Iterator[None]:
    """hpbandster sets off many warnings, and draws from NumPy's global generator, which `run_search` puts back."""
    np.random.seed(seed)  # noqa: NPY002
    with _signals_held(), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Handle signals afterwards. hpbandster's bare `except` would swallow a Ctrl-C, and then pick at random."""
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    held: list[int] = []
    try:
        for number in handlers:
            signal.signal(number, lambda number, frame: held.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for each in held:
            signal.raise_signal(each)


def _truncated_normal(low: float, high: float, loc: float, scale: float) -> float:
    """The same draw as scipy's `truncnorm.rvs`, whose argument checks take most of a pick's time."""
    return loc + scale * ndtri(np.random.uniform(ndtr(low), ndtr(high)))  # noqa: NPY002


_FAST_STATS = SimpleNamespace(truncnorm=SimpleNamespace(rvs=_truncated_normal))
