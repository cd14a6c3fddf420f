"""The built-in tuners' halving schedule, a `Tuner` of any kind, and the loop that holds it to the contract.

A tuner is any class with `__init__(space, budgets, steps, seed)`, `ask()` and `tell(config, budget, score)`.
docs/tuners.md has the contract.
"""

import copy
import itertools
import json
import math
import pkgutil
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from ConfigSpace import Configuration, ConfigurationSpace
from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from benchmark.data.dataset import Dataset
from benchmark.errors import MAX_TRIALS, InputError, blaming_method
from benchmark.presets import Bracket, Sizes
from benchmark.protocol import Protocol, derive_seed
from benchmark.training.recipes import Recipe, as_written, choices_of, plain_values
from benchmark.training.runtime import all_seeded
from benchmark.training.train import Trial, TrialId
from benchmark.training.user_code import UserCode, UserFile, load_code
from benchmark.tuners import DEFAULT_TUNER, TUNERS
from methods.core.problem import Config

Evaluate = Callable[[list[Trial]], Generator[Any, Any, Sequence[float]]]
"""A job that trains trials side by side, and gives their validation scores, in which NaN is a failure."""


@dataclass(frozen=True)
class Search:
    """All that is known about one cell's search."""

    space: ConfigurationSpace
    """The search's own copy."""
    sizes: Sizes
    seed: int
    protocol: Protocol
    known: Mapping[TrialId, Trial] = field(default_factory=dict)
    """The picks that a journal already holds, which need not be worked out again."""
    settled: Config | None = None
    """The winner, if it is known without a search."""


class BuiltIn:
    """Asks and is told as a user's tuner is, but knows its whole search, and may say how many trials it will make."""

    abandons: ClassVar[bool] = False
    """Whether a trial that a wave of promotions leaves out is never asked for again, so that its state can go."""
    searches: ClassVar[bool] = True
    """If not, it trains only the settled configuration."""

    def __init__(self, search: Search) -> None:
        self.space, self.sizes, self.seed = search.space, search.sizes, search.seed
        self.budgets, self.steps = search.sizes.budgets, search.sizes.search_steps
        self.protocol, self.settled, self.known = search.protocol, search.settled, search.known
        self.start()

    def start(self) -> None:
        """For a subclass to set itself up."""

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        """The preset's sizes, with the budgets and the numbers of trials that this tuner will ask for."""
        return sizes

    def tell(self, config: Config, budget: int, score: float | None) -> None:
        """It is told of a wave's trials in their order."""


class Halving(BuiltIn):
    """Successive halving over the preset's brackets. A subclass picks the new configurations."""

    abandons = True

    def start(self) -> None:
        self._waves: list[tuple[int, int, int, int]] = []
        for number, bracket in enumerate(self.sizes.brackets):
            budgets = self.sizes.rungs(bracket)
            self._waves += [(number, 0, count, budgets[0]) for count in self.first_waves(number, bracket)]
            self._waves += [(number, i, count, budgets[i]) for i, count in enumerate(bracket.promoted, 1)]
        self._rung = (0, 0)
        self._scored: list[tuple[Trial, float | None]] = []
        self.untold: list[Trial] = []

    def ask(self) -> list[Any]:
        if not self._waves:
            return []
        bracket, rung, count, budget = self._waves.pop(0)
        promoted = self.promote(self._scored, count) if rung else []
        if self._rung != (bracket, rung):
            self._rung, self._scored = (bracket, rung), []
        empty_places = range(len(self._scored) + len(promoted), len(self._scored) + count)
        new = [self.pick((bracket, rung, place), budget) for place in empty_places]
        self.untold = [replace(trial, budget=budget) for trial in (*promoted, *new) if trial]
        return list(self.untold)

    def tell(self, config: Config, budget: int, score: float | None) -> None:
        trial = self.untold.pop(0)
        self._scored.append((trial, score))
        self.learn(trial, score)

    def first_waves(self, number: int, bracket: Bracket) -> Sequence[int]:
        """Say how many new configurations of this bracket are picked at a time."""
        return bracket.waves

    def pick(self, name: TrialId, budget: int) -> Trial | None:
        """Pick a new configuration for an empty place, or leave it empty."""
        raise NotImplementedError

    def learn(self, trial: Trial, score: float | None) -> None:
        """Hear of a trial's score, to pick the next ones by."""

    def promote(self, scored: Sequence[tuple[Trial, float | None]], count: int) -> list[Trial]:
        """Give the best of a rung's trials, in the order in which they go on. Those that failed come last."""
        ranked = sorted(scored, key=lambda each: math.inf if each[1] is None else -each[1])
        return [trial for trial, _ in ranked[:count]]


@dataclass(frozen=True)
class Tuner:
    """A tuner as the rest of the package sees it, built in or not. It makes an object of its class for each cell."""

    name: str
    code: UserCode | None = None
    """None for a built-in tuner."""

    @property
    def cls(self) -> Any:
        return self.code.cls if self.code else pkgutil.resolve_name(TUNERS[self.name])

    @property
    def traits(self) -> type[BuiltIn]:
        """A user's tuner has the usual ones."""
        return BuiltIn if self.code else self.cls

    @property
    def fingerprint(self) -> str:
        return self.code.fingerprint + self.code.imports if self.code else ""

    def search(self, search: Search, evaluate: Evaluate) -> Generator:
        """Run one search. In an empty space there is only one configuration to try."""
        if not search.space:
            return run_search("default", Tuner("default").cls, replace(search, settled={}), evaluate)
        return run_search(self.name, self._users if self.code else self.cls, search, evaluate)

    def _users(self, search: Search) -> Any:
        return self.cls(search.space, list(search.sizes.budgets), search.sizes.search_steps, search.seed)

    def sizes(self, sizes: Sizes, protocol: Protocol) -> Sizes:
        return self.traits.planned(sizes, protocol)

    def settled(
        self, dataset: Dataset, split: int, recipe: Recipe, sizes: Sizes, protocol: Protocol
    ) -> Config | None:
        """The winner, if it is known without a search."""
        return None if self.traits.searches else recipe.defaults(dataset.task, sizes.max_depth, protocol)


def resolve_tuner(given: str | type = DEFAULT_TUNER) -> Tuner:
    """From a built-in tuner's name, `FILE.py:Class`, or a class."""
    tuner = unchecked_tuner(given)
    if tuner is None:
        raise InputError(f"Unknown tuner {given!r}; choose from {', '.join(TUNERS)}, or give FILE.py:Class.")
    if tuner.code and tuner.name.casefold() in TUNERS:
        raise InputError(f"{tuner.name} is the name of a built-in tuner; rename the class.")
    if missing := [part for part in ("ask", "tell") if not callable(getattr(tuner.cls, part, None))]:
        raise InputError(f"The tuner {tuner.name} lacks {' and '.join(missing)}; see docs/tuners.md.")
    if (package := getattr(tuner.traits, "package", None)) and not find_spec(package):
        raise InputError(f"The tuner {tuner.name} needs the package {package}: pip install {package}")
    return tuner


def unchecked_tuner(given: object) -> Tuner | None:
    """Give the tuner that this would be, or None if it names none."""
    code = load_code(given)
    if code is None:
        return Tuner(given) if isinstance(given, str) and given in TUNERS else None
    if isinstance(code, UserFile) and not isinstance(code.cls, type):
        raise InputError(f"{Path(code.path).name} has no class called {code.name!r}.")
    return Tuner(code.name, code)


def run_search(name: str, make: Callable[[Search], Any], search: Search, evaluate: Evaluate) -> Generator:
    """Ask, evaluate and tell, and hold the tuner to its contract. Every search goes through this loop.

    The trial that reaches the search's total of steps is cut short there, and the search ends.
    """
    calls, ledger = itertools.count(), _Ledger(name, search)

    def call(function: Callable[[], Any]) -> Any:
        with all_seeded(derive_seed(search.seed, "tuner", next(calls))), blaming_method(f"The tuner {name}"):
            return function()

    def ask() -> Any:
        wave = tuner.ask()
        is_wave = isinstance(wave, Iterable) and not isinstance(wave, Mapping | str)
        return list(itertools.islice(wave, MAX_TRIALS + 1)) if is_wave else wave

    def tell() -> None:
        for (config, budget), score in zip(wave, scores, strict=True):
            tuner.tell(config, budget, score if math.isfinite(score) else None)

    search.space.seed(search.seed)
    tuner, left = call(lambda: make(search)), search.sizes.search_steps
    while left:
        wave = call(ask)
        if not isinstance(wave, list):
            kind = type(wave).__name__
            raise InputError(f"The tuner {name} gave {kind} from ask(); give a list of (config, budget).")
        if len(wave) > MAX_TRIALS:
            raise InputError(
                f"The tuner {name} gave over {MAX_TRIALS:,} trials from one ask(); give fewer at a time."
            )
        if not wave:
            break
        scores: list[float] = []
        batch: dict[TrialId, Trial] = {}
        for each in wave:
            trial = ledger.named(each)
            if trial.id in batch:  # it continues from one of this wave
                scores += yield from evaluate(list(batch.values()))
                batch = {}
            reached = ledger.reached.get(trial.id, 0)
            trial = replace(trial, budget=min(trial.budget, reached + left))
            batch[trial.id] = trial
            ledger.reached[trial.id] = trial.budget
            left -= trial.budget - reached
            if not left:
                break
        scores += yield from evaluate(list(batch.values()))
        if len(scores) == len(wave) and trial.budget == tuple(wave[-1])[1]:
            call(tell)
    if not ledger.reached:
        raise InputError(f"The tuner {name} asks for nothing; its first ask() must give at least one trial.")


class _Ledger:
    """Which configurations have been asked for, and how far each has been trained."""

    def __init__(self, tuner: str, search: Search) -> None:
        self._space, self._top = copy.deepcopy(search.space), search.sizes.budgets[-1]
        self._asks = f"The tuner {tuner} asks for"
        self._ids: dict[str, list[TrialId]] = {}
        self.reached: dict[TrialId, int] = {}

    def named(self, asked: Any) -> Trial:
        """A configuration continues its furthest trial that is short of the budget. Without one, it starts afresh."""
        if isinstance(asked, Trial) and asked.budget > self.reached.get(asked.id, 0):
            return replace(asked, config=as_written(self._space, asked.config))
        if not (isinstance(asked, tuple | list | Trial) and len(tuple(asked)) == 2):
            raise InputError(f"{self._asks} {asked!r:.60}, which is no pair (config, budget).")
        config, budget = asked
        config = checked_config(self._space, config, self._asks)
        budget = checked_budget(budget, self._top, self._asks)
        ids = self._ids.setdefault(json.dumps(config), [])
        short = [each for each in ids if self.reached[each] < budget]
        if not short:
            names = ((0, 0, number) for number in itertools.count(len(self.reached)))
            short = [next(each for each in names if each not in self.reached)]
            ids += short
        return Trial(config, budget, max(short, key=lambda each: self.reached.get(each, 0)))


def checked_budget(budget: Any, top: int, asks: str) -> int:
    """Give the budget as an integer. An error begins with `asks`, which says who asks for it."""
    if not (isinstance(budget, int | float | np.number) and 1 <= budget <= top and budget == int(budget)):
        raise InputError(f"{asks} a budget of {budget!r}; give a whole number of steps from 1 to {top}.")
    return int(budget)


def checked_config(space: ConfigurationSpace, config: Any, asks: str) -> dict[str, Any]:
    """Give the configuration in plain values, in the space's order. An error begins with `asks`."""
    if not isinstance(config, Mapping):
        raise InputError(f"{asks} a configuration that is {type(config).__name__}; give a dict.")
    values = plain_values(config)
    for name, value in values.items():
        if name not in space:
            known = ", ".join(space)
            raise InputError(f"{asks} the setting {name!r}, which is outside the space: that has {known}.")
        values[name] = _within(space[name], value, asks)
    try:
        Configuration(space, values)
    except (ValueError, KeyError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{asks} a configuration outside the space: {cause}.") from None
    return {name: values[name] for name in space if name in values}


def _within(setting: Any, value: Any, asks: str) -> Any:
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
        allowed = f"a {'whole number' if whole else 'number'} from {lower:g} to {upper:g}"
    raise InputError(f"{asks} {setting.name} = {value!r}, which is outside the space; it must be {allowed}.")
