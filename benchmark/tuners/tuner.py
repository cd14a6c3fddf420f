"""A tuner as the rest of the package sees it, whether it is built in or the user's."""

import pkgutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmark.data.dataset import Dataset
from benchmark.errors import InputError
from benchmark.presets import Sizes
from benchmark.protocol import Protocol
from benchmark.training.classes import MethodClass
from benchmark.training.files import MethodFile, read_source
from benchmark.training.recipes import Recipe
from benchmark.tuners import DEFAULT_TUNER, TUNERS
from benchmark.tuners.asking import Waves, asking
from benchmark.tuners.search import BuiltIn, Search
from methods.core.problem import Config


@dataclass(frozen=True)
class Tuner:
    """One serves every cell of a run, and makes an object of its class for each."""

    name: str
    code: MethodFile | MethodClass | None = None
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

    def search(self, search: Search) -> Waves:
        return asking(self.name, self._users if self.code else self.cls.of, search)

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
    if isinstance(given, type):
        return Tuner(given.__name__, MethodClass.of(given))
    if not isinstance(given, str):
        return None
    file, _, name = given.rpartition(":")
    if not file.endswith(".py"):
        return Tuner(given) if given in TUNERS else None
    path = Path(file).expanduser().resolve()
    code = MethodFile(name, str(path), read_source(path)).with_helpers()
    if not isinstance(getattr(code.module, name, None), type):
        raise InputError(f"{path.name} has no class called {name!r}.")
    return Tuner(name, code.with_helpers())
