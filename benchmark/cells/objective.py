"""One cell as a function, for an optimiser that brings its own loop."""

import copy
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, overload

from benchmark.cells.bundle import Bundle, retrain
from benchmark.cells.scoring import score_cell
from benchmark.cells.searches import Searches, score_of
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import done_here, quiet_desk
from benchmark.seeds import derive_seed
from benchmark.store.journal import Entry
from benchmark.store.search_files import SearchMemory
from benchmark.tuners.asking import checked_budget, checked_config
from benchmark.tuners.search import Proposal
from benchmark.tuners.tuner import Tuner
from methods.core.problem import Config


class Objective:
    """`space` holds the settings, `budgets` the preset's rungs, and `steps` what a tuner of `run` may spend."""

    def __init__(self, bundle: Bundle) -> None:
        (self._split,), self._bundle = bundle.splits, bundle
        setup, data = bundle.search(self._split)
        self.space, self.budgets = copy.deepcopy(setup.space()), list(bundle.sizes.budgets)
        self.steps = bundle.sizes.search_steps
        self._space, self._desk = setup.space(), quiet_desk()
        keeping = Tuner("random")  # it abandons no trial, so every state is kept
        self._searches = Searches(
            {self._split: setup}, {self._split: data}, {self._split: SearchMemory()}, self._desk, keeping
        )
        self._searches.begin()
        self._trials: dict[str, dict[int, Entry]] = {}
        self._tested: tuple[str, dict[str, float]] | None = None

    @property
    def spent(self) -> int:
        """The steps that it has trained so far, counting one network of an ensemble."""
        return sum(entry.steps for entry in self._searches.told[self._split]) // self._bundle.recipe.members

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
        try:
            steps = checked_budget(self.budgets[-1] if budget is None else budget, self.budgets[-1])
        except ValueError as error:
            raise InputError(f"The objective was asked for {error}.") from None
        new = [key for key in dict.fromkeys(keys) if steps not in self._trials.get(key, ())]
        done = done_here(self._searches.train({self._split: [self._proposal(key, steps) for key in new]}))
        for key, entry in zip(new, done[self._split], strict=True):
            self._trials.setdefault(key, {})[steps] = entry
        scores = [score_of(self._trials[key][steps]) for key in keys]
        return scores[0] if single else scores

    def test(self, config: Config) -> dict[str, float]:
        """End the search: retrain this winner on all training rows as `run` does, and give its test scores."""
        key = self._key(config)
        if not self._tested:
            if key not in self._trials:
                self(config)
            (cell,) = done_here(
                retrain(self._bundle, {self._split: list(self._trials[key].values())}, self._desk)
            )
            score = score_cell(self._bundle, cell)[0]
            if score.status != "ok":
                raise MethodError(f"{self._bundle.recipe.name} failed. {score.reason}")
            self._tested = key, {name: value for name, value in score.metrics.items() if math.isfinite(value)}
        if self._tested[0] != key:
            raise InputError(
                "This objective has tested another winner. Choose among settings by validation scores."
            )
        return dict(self._tested[1])

    def _key(self, config: Any) -> str:
        try:
            return json.dumps(checked_config(self._space, config))
        except ValueError as error:
            raise InputError(f"The objective was asked for {error}.") from None

    def _proposal(self, key: str, budget: int) -> Proposal:
        """Its seed follows from its settings, whatever the order of the calls. It cannot go back in its training."""
        passed = budget < max(self._trials.get(key, [0]))
        return Proposal((derive_seed(key, 0), budget * passed, derive_seed(key, 1)), json.loads(key), budget)
