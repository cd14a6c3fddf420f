"""The record of a method, built in or the user's, and the space that it searches."""

import functools
import math
import numbers
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType
from typing import Any, Literal, get_args

import numpy as np
from ConfigSpace import Categorical, ConfigurationSpace, Constant, Float, Integer, OrdinalHyperparameter
from ConfigSpace.exceptions import ForbiddenValueError
from ConfigSpace.hyperparameters import Hyperparameter, IntegerHyperparameter, NumericalHyperparameter
from torch import nn

from analysis.results import FITS_ITSELF
from benchmark.data.dataset import TaskType
from benchmark.errors import MAX_DEPTH, MAX_REPEATS, ContractError, blaming_method
from benchmark.protocol import PROTOCOL, Protocol
from benchmark.training.user_code import UserCode, UserFile
from methods.core.base import Method
from methods.core.problem import Config
from methods.core.registry import built_in, name_of
from search_spaces.common import COMMON_SETTINGS, common, space_of
from search_spaces.narrowing import ruled, with_settings

_OF_TRAINING = ("loss", "forward", "draws_for", "slots", "constrain_gradients", "make_optimizer")
_OUR_BASES = ("methods", "torch", "abc", "builtins")


def style_of(cls: object) -> Literal["route", "module", "fitting", "learner"] | None:
    """Say how a method is written: as a route, a torch module, a class that fits itself, or a `Learner`."""
    if not isinstance(cls, type):
        return None
    if issubclass(cls, Method):
        return "route"
    if issubclass(cls, nn.Module) and (hasattr(cls, "loss") or not hasattr(cls, "fit")):
        return "module"
    if hasattr(cls, "fit"):
        return "fitting"
    return "learner" if hasattr(cls, "advance") and hasattr(cls, "restore") else None


@dataclass(unsafe_hash=True)
class Recipe:
    """A recipe holds what a method's class says of itself. docs/adding-a-method.md explains each option."""

    name: str
    code: UserCode | None = None
    """None for a built-in method, whose changes raise the protocol's number and not its fingerprint."""
    fixed: tuple[tuple[str, float], ...] = ()
    """Settings that a study sets, and that are not searched."""
    design: tuple[tuple[str, Any], ...] = ()
    """Constants of the protocol's `Design` that a study changes."""
    gets_noise_factor: bool = True
    """If a study says no, or the method calibrates itself, its noise stays as it was learnt."""

    def __post_init__(self) -> None:
        self.fingerprint = self.code.fingerprint if self.code else "built-in"
        self.imports = self.code.imports if self.code else ""
        cls = self.cls
        with blaming_method(self.name):
            self._read(cls)

    def _read(self, cls: Any) -> None:
        self.style = style_of(cls)
        self.is_network = self.style in ("route", "module")  # which our optimiser trains
        self.continues = self.style != "fitting"  # if not, a promoted trial starts again
        # A forest or a Gaussian process is surer of the rows that it has seen, and a final model has seen them all.
        self.keeps_noise_factor = self.style == "fitting"
        # A variant of a built-in method takes its seeds from that method's name.
        parents = filter(None, map(name_of, cls.__mro__))
        self.family = next(parents, self.name) if self.code else self.name
        self.title = str(vars(cls).get("title", self.name))
        self.infers_depth = bool(getattr(cls, "infers_depth", False))
        self.uses_gpu = bool(getattr(cls, "uses_gpu", True))
        self.samples = bool(getattr(cls, "samples", self.style != "fitting"))
        self.widens = bool(getattr(cls, "widens", False))
        self.settling_steps = _count(cls, "settling_steps", least=0)
        self.members = _count(cls, "members", least=1, most=MAX_REPEATS)
        self.prediction_options: tuple[str, ...] = cls.prediction_options if self.style == "route" else ()
        self.has_optimiser = self.is_network and hasattr(cls, "make_optimizer")
        self.has_last_step = self.is_network and hasattr(cls, "after_training")
        self.calibrates = self.style != "learner" and callable(getattr(cls, "calibrate", None))
        self.gets_noise_factor &= not self.calibrates
        self.own_training = _own_training(cls) if self.style == "route" else ""
        self.adds_code = _adds_code(cls)
        self._reserved = COMMON_SETTINGS if self.is_network else ()

        tasks: Any = getattr(cls, "supported_tasks", get_args(TaskType))
        tasks = (tasks,) if isinstance(tasks, str) else tuple(tasks)
        if not tasks or not set(tasks) <= set(get_args(TaskType)):
            raise ContractError(f"supported_tasks must hold regression, classification or both, not {tasks}")
        self.tasks: tuple[Any, ...] = tasks

    # These may hold the user's objects, which only `code` can send to a worker. So they are not kept.
    @property
    def cls(self) -> Any:
        return self.code.cls if self.code else built_in(self.name)

    @property
    def ranges(self) -> dict[str, Any]:
        """Join the `search_ranges` of the class and of its bases."""
        given = (vars(each).get("search_ranges", {}) for each in reversed(self.cls.__mro__))
        return {name: value for each in given for name, value in each.items()}

    @property
    def departures(self) -> list[str]:
        """These are the ways in which it is not trained and searched as the built-in networks are."""
        found = {
            FITS_ITSELF: self.style == "fitting",
            "its own optimiser": self.has_optimiser,
            "no weight averaging": self.is_network and not getattr(self.cls, "averages_weights", True),
            "a step after training": self.has_last_step,
            "calibrates itself": self.calibrates,
            "widens with novelty": self.widens,
        }
        training = [text for text, holds in found.items() if holds]
        return training + [_shown(name, given) for name, given in self.ranges.items()]

    def helpers(self) -> list[Path]:
        """List the user's modules and packages, which may hold other files that a cluster's nodes need."""
        helpers = self.code.helpers if isinstance(self.code, UserFile) else ()
        paths = [Path(helper.path) for helper in helpers if "." not in helper.name]
        return [path.parent if path.name == "__init__.py" else path for path in paths]

    def completed(self, config: Config) -> Config:
        """Add the settings that are not searched."""
        return {**config, **self._held}

    @functools.cached_property
    def _held(self) -> dict[str, Any]:
        """A fixed setting of which a rule speaks is not among these: it stays in the space, as a constant."""
        fixed = {name: value for name, value in self.ranges.items() if _is_fixed(value)}
        stay = ruled(self.own_space(PROTOCOL.preset("quick").small.max_depth)) if fixed else ()
        return {name: value for name, value in fixed.items() if name not in stay} | dict(self.fixed)

    def cost(self, config: Config) -> float:
        """Give a guess that rises with a trial's cost, by which cohorts are ordered."""
        with blaming_method(self.name):
            return self.cls.cost(self.completed(config)) if self.style == "route" else 0.0

    def own_space(self, max_depth: int) -> ConfigurationSpace:
        with blaming_method(self.name):
            own = self.cls.search_space(max_depth)
            _check_own(own, self._reserved)
        return own

    def space(
        self, task: str, max_depth: int, protocol: Protocol, embeds: bool = False
    ) -> ConfigurationSpace:
        """Join the method's own settings to the common ones. `embeds` says whether there are numbers to embed."""
        own = self.own_space(max_depth)
        with blaming_method(self.name):
            ranges = self.ranges
            _check_ranges(ranges, [*own, *self._reserved])
            shared = self._common_settings(task, protocol, embeds) if self.is_network else []
            searched = {each.name: each for each in (*shared, *own.values()) if each.name not in self._held}
            searched |= {
                name: _with_range(searched[name], ranges[name]) for name in ranges if name in searched
            }
            if self.style == "route":
                _check_depth(self._held, searched)
            if not (own.conditions or own.forbidden_clauses):
                return space_of(*searched.values())
            try:
                return with_settings(own, searched)
            except ForbiddenValueError:
                raise ContractError(
                    "search_ranges leaves default values that the space forbids together; narrow the others too"
                ) from None

    def _common_settings(self, task: str, protocol: Protocol, embeds: bool) -> list[Hyperparameter]:
        ranges = protocol.space
        if self.style == "route" and self.cls.learning_rates:
            ranges = replace(ranges, learning_rate=self.cls.learning_rates)
        decays = getattr(self.cls, "uses_weight_decay", True)
        return common(ranges, regression=task == "regression", weight_decay=decays, embeds=embeds)

    def defaults(self, task: str, max_depth: int, protocol: Protocol) -> Config:
        return defaults_of(self.space(task, max_depth, protocol))


def _own_training(route: type) -> str:
    """Name a part of the training step that a route replaces, if there is any."""
    for name in _OF_TRAINING:
        if getattr(route, name, None) is not getattr(Method, name, None):
            return name
    return ""


def _adds_code(cls: type) -> bool:
    """A variant that only sets values and its search space adds none, and so draws as its built-in parent does."""
    users = [each for each in cls.__mro__ if each.__module__.partition(".")[0] not in _OUR_BASES]
    return any(isinstance(value, FunctionType | property) for each in users for value in vars(each).values())


def plain_values(config: Config) -> dict[str, Any]:
    """ConfigSpace gives NumPy's scalars, which JSON cannot hold."""
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in config.items()}


def as_written(space: ConfigurationSpace, config: Config) -> dict[str, Any]:
    """Give plain values, with each choice as its author wrote it. ConfigSpace makes 1.0 of a 1 beside a 0.5."""
    values = plain_values(config)
    for name in values.keys() & space.keys():
        if not isinstance(space[name], NumericalHyperparameter):
            written = (each for each in choices_of(space[name]) if each == values[name])
            values[name] = next(written, values[name])
    return values


def defaults_of(space: ConfigurationSpace) -> dict[str, Any]:
    return as_written(space, space.get_default_configuration())


def _check_own(space: object, reserved: tuple[str, ...]) -> None:
    if not isinstance(space, ConfigurationSpace):
        raise ContractError(f"search_space() must return a ConfigurationSpace, not {type(space).__name__}")
    for name, setting in space.items():
        if name in reserved:
            raise ContractError(
                f"search_space() must leave out {name}: all methods search it, and search_ranges changes its range"
            )
        for choice in choices_of(setting):
            _check_value(name, choice)
        if isinstance(setting, OrdinalHyperparameter):
            raise ContractError(f"BOHB cannot model the ordinal {name}: make it an integer")


def _check_ranges(ranges: dict[str, Any], known: list[str]) -> None:
    for name, given in ranges.items():
        if name not in known:
            raise ContractError(f"search_ranges names {name}, but the settings are {', '.join(known)}")
        if _is_fixed(given):
            _check_value(name, given)


def _check_depth(held: dict[str, Any], searched: dict[str, Hyperparameter]) -> None:
    """Our backbone would be built as deep as a route says, until the memory was full."""
    setting = searched.get("depth")
    depths = [held.get("depth"), getattr(setting, "upper", None), *(choices_of(setting) if setting else ())]
    if (deepest := max((each for each in depths if isinstance(each, int | float)), default=0)) > MAX_DEPTH:
        raise ContractError(f"depth may be at most {MAX_DEPTH:,}, not {deepest}")


def _check_value(name: str, value: object) -> None:
    if not isinstance(value, str | int | float | np.number | None):
        raise ContractError(
            f"{name} may be {value!r}, which a journal cannot hold: search over strings, numbers, booleans or None, "
            "and look the object up in __init__"
        )


def choices_of(setting: Hyperparameter) -> list[Any]:
    """List the choices of a setting that is no number, as plain values."""
    choices = getattr(setting, "choices", [setting.default_value])
    return [each.item() if isinstance(each, np.generic) else each for each in choices]


def _is_fixed(given: Any) -> bool:
    """In `search_ranges` a pair is a range, a list holds choices, and all else is one value."""
    return not isinstance(given, tuple | list)


def _with_range(setting: Hyperparameter, given: tuple[Any, ...] | list[Any]) -> Hyperparameter:
    """Give a setting another range. It keeps its type, its scale, and the nearest value to its default."""
    name, default = setting.name, setting.default_value
    if _is_fixed(given):
        return Constant(name, given)
    if isinstance(given, list):
        for choice in given:
            _check_value(name, choice)
        return Categorical(name, given, default=default if default in given else given[0])
    whole = isinstance(setting, IntegerHyperparameter)
    number = numbers.Integral if whole else numbers.Real
    ends = len(given) == 2 and all(isinstance(end, number) for end in given)
    if not (isinstance(setting, NumericalHyperparameter) and ends and given[0] < given[1]):
        raise ContractError(
            f"search_ranges gives {name} {given!r}; give one value, a list of choices, or for a number "
            f"(lower, upper){', both whole' if whole else ''}"
        )
    make: Any = Integer if whole else Float
    return make(name, given, default=min(max(default, given[0]), given[1]), log=setting.log and given[0] > 0)


def nearest(setting: Hyperparameter, value: Any) -> Any:
    """Return the value, or the nearest one that the setting allows."""
    if isinstance(setting, NumericalHyperparameter):
        return min(max(value, setting.lower), setting.upper)
    return value if setting.legal_value(value) else setting.default_value


def _shown(name: str, given: Any) -> str:
    if _is_fixed(given):
        return f"{name} = {given}"
    if isinstance(given, list):
        return f"{name} among {', '.join(map(str, given))}"
    return f"{name} from {given[0]} to {given[1]}"


def _count(cls: Any, name: str, least: int, most: float = math.inf) -> int:
    """Read a class's whole number, which is `least` if it has none."""
    value: Any = getattr(cls, name, least)
    if not isinstance(value, int | float | np.number) or float(value) % 1 or value < least:
        raise ContractError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if value > most:
        raise ContractError(f"{name} may be at most {most:,}, not {value!r}")
    return int(value)
