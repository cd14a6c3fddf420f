"""A tuner as the rest of the package sees it, whether it is built in or the user's."""

import pkgutil
from collections.abc import Generator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmark.data.dataset import Dataset
from benchmark.errors import InputError
from benchmark.presets import Sizes
from benchmark.protocol import Protocol
from benchmark.training.recipes import Recipe
from benchmark.training.user_code import UserCode, UserFile, load_code
from benchmark.tuners import DEFAULT_TUNER, TUNERS
from benchmark.tuners.search import BuiltIn, Evaluate, Search, run_search
from methods.core.problem import Config


@dataclass(frozen=True)
class Tuner:
    """One serves every cell of a run, and makes an object of its class for each."""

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

    def search(self, search: Search, evaluate: Evaluate) -> Generator[Any, Any, None]:
        """Run one search. In an empty space there is only one configuration to try."""
        if not search.space:
            return run_search("default", Tuner("default").cls.of, replace(search, settled={}), evaluate)
        return run_search(self.name, self._users if self.code else self.cls.of, search, evaluate)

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
    if isinstance(code, UserFile) and not isinstance(getattr(code.run(), code.name, None), type):
        raise InputError(f"{Path(code.path).name} has no class called {code.name!r}.")
    return Tuner(code.name, code)
