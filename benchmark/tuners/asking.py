"""Holds a tuner to its contract for one search: what it may ask for, and how much it may spend."""

import copy
import itertools
import json
import math
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ConfigSpace import Configuration, ConfigurationSpace
from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from benchmark.errors import InputError, blaming_method
from benchmark.seeds import derive_seed
from benchmark.training.recipes import plain_values
from benchmark.training.runtime import all_seeded
from benchmark.training.spaces import choices_of
from benchmark.tuners.search import Proposal, Search, TrialId

Waves = Generator[list[Proposal], Sequence[float], None]
"""Yields trials that can train side by side, and is sent their validation scores, in which NaN is a failure."""


def asking(name: str, make: Callable[[Search], Any], search: Search) -> Waves:
    """The trial that reaches the search's total of steps is cut short there, and the search ends."""
    calls, ledger = itertools.count(), _Ledger(copy.deepcopy(search.space), search.sizes.budgets[-1])

    def call(function: Callable[[], Any]) -> Any:
        with all_seeded(derive_seed(search.seed, "tuner", next(calls))), blaming_method(f"The tuner {name}"):
            return function()

    def ask() -> Any:
        wave = tuner.ask()
        return list(wave) if isinstance(wave, Iterable) and not isinstance(wave, Mapping | str) else wave

    def tell() -> None:
        for (config, budget), score in zip(wave, scores, strict=True):
            tuner.tell(config, budget, score if math.isfinite(score) else None)

    search.space.seed(search.seed)
    tuner, left = call(lambda: make(search)), search.sizes.search_steps
    while left:
        if not isinstance(wave := call(ask), list):
            raise InputError(
                f"The tuner {name} gave {type(wave).__name__} from ask(); give a list of (config, budget)."
            )
        if not wave:
            break
        scores: list[float] = []
        batch: list[Proposal] = []
        for each in wave:
            try:
                proposal = ledger.named(each)
            except ValueError as error:
                raise InputError(f"The tuner {name} asks for {error}.") from None
            if any(proposal.id == other.id for other in batch):  # it continues from one of this wave
                scores += yield batch
                batch = []
            reached = ledger.reached.get(proposal.id, 0)
            batch.append(proposal := replace(proposal, budget=min(proposal.budget, reached + left)))
            ledger.reached[proposal.id] = proposal.budget
            if not (left := left - (proposal.budget - reached)):
                break
        scores += yield batch
        if len(scores) == len(wave) and proposal.budget == tuple(wave[-1])[1]:
            call(tell)
    if not ledger.reached:
        raise InputError(f"The tuner {name} asks for nothing; its first ask() must give at least one trial.")


class _Ledger:
    """Which configurations have been asked for, and how far each has been trained."""

    def __init__(self, space: ConfigurationSpace, top: int) -> None:
        self._space, self._top = space, top
        self._ids: dict[str, list[TrialId]] = {}
        self.reached: dict[TrialId, int] = {}

    def named(self, asked: Any) -> Proposal:
        """A configuration continues its furthest trial that is short of the budget. Without one, it starts afresh."""
        if isinstance(asked, Proposal) and asked.budget > self.reached.get(asked.id, 0):
            return asked
        if not (isinstance(asked, tuple | list | Proposal) and len(tuple(asked)) == 2):
            raise ValueError(f"{asked!r:.60}, which is no pair (config, budget)")
        config, budget = asked
        config, budget = checked_config(self._space, config), checked_budget(budget, self._top)
        ids = self._ids.setdefault(json.dumps(config), [])
        if not (short := [each for each in ids if self.reached[each] < budget]):
            free = ((0, 0, number) for number in itertools.count(len(self.reached)))
            ids += (short := [next(each for each in free if each not in self.reached)])
        return Proposal(max(short, key=lambda each: self.reached.get(each, 0)), config, budget)


def checked_budget(budget: Any, top: int) -> int:
    """A `ValueError` completes the words "asks for"."""
    if not (isinstance(budget, int | float | np.number) and 1 <= budget <= top and budget == int(budget)):
        raise ValueError(f"a budget of {budget!r}; give a whole number of steps from 1 to {top}")
    return int(budget)


def checked_config(space: ConfigurationSpace, config: Any) -> dict[str, Any]:
    """In plain values, in the space's order. A `ValueError` completes the words "asks for"."""
    if not isinstance(config, Mapping):
        raise ValueError(f"a configuration that is {type(config).__name__}; give a dict")
    values = plain_values(config)
    for name, value in values.items():
        if name not in space:
            raise ValueError(f"the setting {name!r}, which is outside the space: that has {', '.join(space)}")
        values[name] = _within(space[name], value)
    try:
        Configuration(space, values)
    except (ValueError, KeyError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ValueError(f"a configuration outside the space: {cause}") from None
    return {name: values[name] for name in space if name in values}


def _within(setting: Any, value: Any) -> Any:
    if not isinstance(setting, NumericalHyperparameter):
        choices = choices_of(setting)
        if value in choices:
            return choices[choices.index(value)]
        allowed = f"one of {choices}"
    else:
        whole = isinstance(setting, IntegerHyperparameter)
        lower, upper = float(setting.lower), float(setting.upper)
        slack = 0 if whole else 1e-12 * max(abs(lower), abs(upper))  # exp(log(bound)) may pass the bound
        inside = isinstance(value, int | float) and lower - slack <= value <= upper + slack
        if inside and not (whole and value % 1):
            return int(value) if whole else min(max(float(value), lower), upper)
        allowed = f"a {'whole ' * whole}number from {lower:g} to {upper:g}"
    raise ValueError(f"{setting.name} = {value!r}, which is outside the space; it must be {allowed}")
