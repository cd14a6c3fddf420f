"""A method as the rest of the package sees it, built in or from a user's file."""

import functools
import hashlib
import linecache
import pkgutil
import sys
import tokenize
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ConfigSpace import ConfigurationSpace, OrdinalHyperparameter

from benchmark.errors import InputError, blaming_method
from benchmark.learners.kind import Kind, kind_of
from benchmark.protocols import Protocol
from methods.modules import ContractError
from methods.problem import Config
from methods.registry import ALL, BUILT_IN, built_in
from search_spaces.common import COMMON_SETTINGS


@dataclass(frozen=True)
class Recipe:
    """How to make a method's networks. A user's method travels as its source, so workers need no copy of it."""

    name: str
    path: str | None = None
    source: str | None = field(default=None, repr=False)
    fixed: tuple[tuple[str, float], ...] = ()
    """Settings that a study sets, and that are not searched."""

    @property
    def fingerprint(self) -> str:
        """Changes when a user's file does. Changes to built-in methods raise the protocol number instead."""
        return "built-in" if self.source is None else hashlib.sha256(self.source.encode()).hexdigest()

    @property
    def cls(self) -> Any:
        if self.path is None or self.source is None:
            return built_in(self.name)
        return getattr(_execute(self.path, self.source), self.name)

    @property
    def title(self) -> str:
        return str(vars(self.cls).get("title", self.name))

    @property
    def members(self) -> int:
        return int(getattr(self.cls, "members", 1))

    @property
    def infers_depth(self) -> bool:
        return bool(getattr(self.cls, "infers_depth", False))

    @property
    def samples(self) -> bool:
        return bool(getattr(self.cls, "samples", True))

    @property
    def settling_steps(self) -> int:
        """A trial is not validated before these, except at the end of a rung."""
        return int(getattr(self.cls, "settling_steps", 0))

    @property
    def kind(self) -> Kind:
        kind = kind_of(self.cls)
        assert kind, "resolve_method has refused a class of no kind"
        return kind

    def helpers(self) -> list[Path]:
        """The modules and packages beside a user's file that have been imported."""
        if self.path is None:
            return []
        folder, found = Path(self.path).parent, []
        for name, module in list(sys.modules.items()):
            homes = {
                folder / f"{name}.py": folder / f"{name}.py",
                folder / name / "__init__.py": folder / name,
            }
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and "." not in name and (home := homes.get(Path(file))):
                found.append(home)
        return found

    def completed(self, config: Config) -> Config:
        return {**config, **dict(self.fixed)}

    def cost(self, config: Config) -> float:
        return self.kind.cost(self.completed(config))

    def own_space(self, max_depth: int, protocol: Protocol) -> ConfigurationSpace:
        revised = {
            pkgutil.resolve_name(old): pkgutil.resolve_name(new) for old, new in protocol.space.revised
        }
        with blaming_method(self.name):
            own = revised.get(self.cls.search_space, self.cls.search_space)(max_depth)
            if not isinstance(own, ConfigurationSpace):
                raise ContractError(
                    f"search_space() must return a ConfigurationSpace, not {type(own).__name__}"
                )
            for name, setting in own.items():
                if name in COMMON_SETTINGS:
                    raise ContractError(f"search_space() must leave out {name}: all methods search it alike")
                for choice in getattr(setting, "choices", [setting.default_value]):
                    if not isinstance(choice, str | int | float | np.number | None):
                        raise ContractError(
                            f"{name} may be {choice!r}, which a journal cannot hold: search over strings, "
                            "numbers, booleans or None, and look the object up in __init__"
                        )
                if isinstance(setting, OrdinalHyperparameter):
                    raise ContractError(f"BOHB cannot model the ordinal {name}: make it an integer")
        return own

    def space(
        self, task: str, max_depth: int, protocol: Protocol, embeds: bool = False
    ) -> ConfigurationSpace:
        """The method's own settings and the common ones. `embeds` says whether the data has numbers to embed."""
        own, space = self.own_space(max_depth, protocol), ConfigurationSpace()
        settings = [*self.kind.shared_settings(task, protocol, embeds), *own.values()]
        space.add([setting for setting in settings if setting.name not in dict(self.fixed)])
        space.add(*own.conditions, *own.forbidden_clauses)
        return space

    def defaults(self, task: str, max_depth: int, protocol: Protocol) -> Config:
        return plain_values(self.space(task, max_depth, protocol).get_default_configuration())


def plain_values(config: Config) -> dict[str, Any]:
    """ConfigSpace gives NumPy's scalars, which JSON cannot hold."""
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in config.items()}


def palette_index(name: str) -> int | None:
    """A built-in method has the same colour in every figure."""
    return list(BUILT_IN).index(name) if name in BUILT_IN else None


def resolve_methods(names: Sequence[str]) -> tuple[Recipe, ...]:
    """Recipes for built-in names, `all` and `FILE.py:Class`, each once, in the order given."""
    expanded = [each for name in names for each in (ALL if name == "all" else [name])]
    recipes: dict[str, Recipe] = {}
    for recipe in map(resolve_method, expanded):
        # Names become folder names, which some file systems compare without case.
        if recipes.setdefault(recipe.name.casefold(), recipe) != recipe:
            raise InputError(f"Two methods are called {recipe.name}; rename one of the classes.")
    if not recipes:
        raise InputError(f"Name at least one method: {', '.join(BUILT_IN)}, all, or FILE.py:Class.")
    return tuple(recipes.values())


def resolve_method(name: str) -> Recipe:
    if name in BUILT_IN:
        return Recipe(name)
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"Unknown method {name!r}; choose from {', '.join(BUILT_IN)}, or give FILE.py:Class."
        )
    if class_name.casefold() in ALL:  # later built-in methods cannot take a name from users
        raise InputError(f"{class_name} is the name of a built-in method; rename the class.")
    path = Path(file).expanduser().resolve()
    try:
        with tokenize.open(path) as stream:
            source = stream.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise InputError(
            f"Cannot read the method file {file}: {getattr(error, 'strerror', error)}."
        ) from error

    with blaming_method(class_name):
        module = _execute(str(path), source)
    cls = getattr(module, class_name, None)
    if (kind := kind_of(cls)) is None:
        found = [
            key
            for key, value in vars(module).items()
            if kind_of(value) and value.__module__ == module.__name__
        ]
        raise InputError(
            f"{file} has no torch module {class_name!r}; it defines {', '.join(found) or 'none'}."
        )
    missing = [part for part in kind.needs if not callable(getattr(cls, part, None))]
    if missing:
        raise InputError(f"{class_name} lacks {' and '.join(missing)}; see docs/adding-a-method.md.")
    return Recipe(class_name, str(path), source)


@functools.cache
def _execute(path: str, source: str) -> types.ModuleType:
    """Run a user's file as a module. It may import the files beside it, which cannot shadow ours."""
    module = types.ModuleType("user_method_" + hashlib.sha256((path + source).encode()).hexdigest()[:12])
    module.__file__ = path
    sys.modules[module.__name__] = module
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)  # for tracebacks
    folder = str(Path(path).parent)
    if folder not in sys.path:
        sys.path.append(folder)
    exec(compile(source, path, "exec"), vars(module))
    return module
