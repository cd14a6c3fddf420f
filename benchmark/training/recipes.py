"""A method as the rest of the package sees it, whether it is built in or the user's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
from ConfigSpace import ConfigurationSpace

from benchmark.data.dataset import Task
from benchmark.errors import blaming_method
from benchmark.protocol import Protocol
from benchmark.training import spaces
from benchmark.training.classes import MethodClass
from benchmark.training.files import MethodFile
from benchmark.training.kind import Kind, kind_of
from methods.core.forms import ContractError
from methods.core.problem import Config
from methods.core.registry import BUILT_IN, built_in, name_of


@dataclass(frozen=True)
class Recipe:
    name: str
    code: MethodFile | MethodClass | None = None
    """None for a built-in method."""
    fixed: tuple[tuple[str, float], ...] = ()
    """Settings that a study sets, and that are not searched."""

    @property
    def fingerprint(self) -> str:
        """Changes when a user's code does. Changes to built-in methods raise the protocol number instead."""
        return self.code.fingerprint if self.code else "built-in"

    @property
    def imports(self) -> str:
        """Changes when a module does that a user's file imports."""
        return self.code.imports if self.code else ""

    @property
    def cls(self) -> Any:
        return self.code.cls if self.code else built_in(self.name)

    @property
    def family(self) -> str:
        """The built-in method of which a user's is a variant, or else its own name. Its seeds follow from this."""
        return next(filter(None, map(name_of, self.cls.__mro__)), self.name) if self.code else self.name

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
    def uses_gpu(self) -> bool:
        return bool(getattr(self.cls, "uses_gpu", True))

    @property
    def samples(self) -> bool:
        return bool(getattr(self.cls, "samples", self.kind.samples))

    @property
    def settling_steps(self) -> int:
        """A trial is not validated before these, except at the end of a rung."""
        return int(getattr(self.cls, "settling_steps", 0))

    @property
    def tasks(self) -> tuple[Task, ...]:
        given: Any = getattr(self.cls, "supported_tasks", get_args(Task))
        given = [given] if isinstance(given, str) else given
        return tuple(given)

    @property
    def ranges(self) -> dict[str, Any]:
        """The `search_ranges` of the class and of its bases."""
        given = (vars(each).get("search_ranges", {}) for each in reversed(self.cls.__mro__))
        return {name: value for each in given for name, value in each.items()}

    @property
    def held(self) -> dict[str, Any]:
        """The settings that are not searched."""
        return {name: value for name, value in self.ranges.items() if spaces.is_fixed(value)} | dict(
            self.fixed
        )

    @property
    def departures(self) -> list[str]:
        """How it is not searched and trained as the built-in networks are."""
        return [*self.kind.departures(), *(spaces.shown(*each) for each in self.ranges.items())]

    @property
    def kind(self) -> Kind:
        kind = kind_of(self.cls)
        assert kind, "resolve_method has refused a class of no kind"
        return kind

    def helpers(self) -> list[Path]:
        """The user's modules and packages that a cluster's nodes need."""
        return self.code.homes() if self.code else []

    def completed(self, config: Config) -> Config:
        return {**config, **self.held}

    def cost(self, config: Config) -> float:
        with blaming_method(self.name):
            return self.kind.cost(self.completed(config))

    def own_space(self, max_depth: int) -> ConfigurationSpace:
        with blaming_method(self.name):
            own = self.cls.search_space(max_depth)
            spaces.check_own(own, self.kind.reserved_settings)
        return own

    def space(
        self, task: str, max_depth: int, protocol: Protocol, embeds: bool = False
    ) -> ConfigurationSpace:
        """The method's own settings and the common ones. `embeds` says whether the data has numbers to embed."""
        own, space = self.own_space(max_depth), ConfigurationSpace()
        with blaming_method(self.name):
            ranges, held, known = self.ranges, self.held, [*own, *self.kind.reserved_settings]
            for name, given in ranges.items():
                if name not in known:
                    raise ContractError(
                        f"search_ranges names {name}, but the settings are {', '.join(known)}"
                    )
                if spaces.is_fixed(given):
                    spaces.check_value(name, given)
            for setting in (*self.kind.shared_settings(task, protocol, embeds), *own.values()):
                if (name := setting.name) not in held:
                    space.add(spaces.with_range(setting, ranges[name]) if name in ranges else setting)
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
