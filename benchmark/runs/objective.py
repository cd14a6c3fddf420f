"""One cell as a function, for an optimiser that brings its own loop."""

import copy
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, overload

from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import run_here, together
from benchmark.protocol import derive_seed
from benchmark.runs.cell import Cell, Trials, final_model, make_pool, score_cell
from benchmark.store.journal import Entry, SearchMemory
from benchmark.training.train import Trial
from benchmark.tuners.search import checked_budget, checked_config
from methods.core.problem import Config

_ASKS = "The objective was asked for"


class Objective:
    """`space` holds the settings, `budgets` the preset's rungs, and `steps` what a tuner of `run` may spend."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._trials = Trials(*cell.for_search(), SearchMemory(), cell.split, pools=True)
        self._space = self._trials.setup.space()
        self.space = copy.deepcopy(self._space)
        self.budgets, self.steps = list(cell.sizes.budgets), cell.sizes.search_steps
        self._entries: dict[str, dict[int, Entry]] = {}
        self._tested: tuple[str, dict[str, float]] | None = None

    @property
    def spent(self) -> int:
        """The steps that it has trained so far, counting one network of an ensemble."""
        return sum(entry.steps for entry in self._trials.journal) // self._cell.recipe.members

    @overload
    def __call__(self, config: Config, budget: int | None = None) -> float: ...

    @overload
    def __call__(self, config: list[Config], budget: int | None = None) -> list[float]: ...

    def __call__(self, config: Config | Iterable[Config], budget: int | None = None) -> float | list[float]:
        """The validation score, higher being better, or NaN for a failure. The budget is by default the top one."""
        if self._tested:
            raise InputError("This objective has shown its test scores, so its search is over.")
        single = isinstance(config, Mapping) or not isinstance(config, Iterable)
        keys = [self._key(each) for each in ([config] if single else config)]
        steps = self.budgets[-1] if budget is None else checked_budget(budget, self.budgets[-1], _ASKS)
        new = [key for key in dict.fromkeys(keys) if steps not in self._entries.get(key, ())]
        before = len(self._trials.journal)
        run_here(together([self._trials.evaluate([self._trial(key, steps) for key in new])]))
        for key, entry in zip(new, self._trials.journal[before:], strict=True):
            self._entries.setdefault(key, {})[steps] = entry
        scores = [self._entries[key][steps].score for key in keys]
        return scores[0] if single else scores

    def test(self, config: Config) -> dict[str, float]:
        """End the search: retrain this winner on all training rows as `run` does, and score it and its pool."""
        key = self._key(config)
        if not self._tested:
            if key not in self._entries:
                self(config)
            journal = list(self._entries[key].values())
            (attempts,) = run_here(together([final_model(self._cell, journal)]))
            pool = run_here(make_pool(self._cell, run_here(self._trials.best_models())))
            score = run_here(score_cell(self._cell, journal, attempts, pool)).score
            if score.status != "ok":
                raise MethodError(f"{self._cell.recipe.name} failed. {score.reason}")
            self._tested = key, {name: value for name, value in score.metrics.items() if math.isfinite(value)}
        if self._tested[0] != key:
            raise InputError(
                "This objective has tested another winner. Choose among settings by validation scores."
            )
        return dict(self._tested[1])

    def _key(self, config: Any) -> str:
        return json.dumps(checked_config(self._space, config, _ASKS))

    def _trial(self, key: str, budget: int) -> Trial:
        """Its seed follows from its settings, whatever the order of the calls. It cannot go back in its training."""
        passed = budget < max(self._entries.get(key, [0]))
        name = (derive_seed(key, 0), budget if passed else 0, derive_seed(key, 1))
        return Trial(json.loads(key), budget, name)
