"""What a method may say about its search: its own settings, and other ranges for any setting."""

import numbers
from typing import Any

import numpy as np
from ConfigSpace import Categorical, ConfigurationSpace, Float, Integer, OrdinalHyperparameter
from ConfigSpace.hyperparameters import Hyperparameter, IntegerHyperparameter, NumericalHyperparameter

from methods.core.forms import ContractError


def check_own(space: object, reserved: tuple[str, ...]) -> None:
    if not isinstance(space, ConfigurationSpace):
        raise ContractError(f"search_space() must return a ConfigurationSpace, not {type(space).__name__}")
    for name, setting in space.items():
        if name in reserved:
            raise ContractError(
                f"search_space() must leave out {name}: all methods search it, and search_ranges changes its range"
            )
        for choice in choices_of(setting):
            check_value(name, choice)
        if isinstance(setting, OrdinalHyperparameter):
            raise ContractError(f"BOHB cannot model the ordinal {name}: make it an integer")


def check_value(name: str, value: object) -> None:
    if not isinstance(value, str | int | float | np.number | None):
        raise ContractError(
            f"{name} may be {value!r}, which a journal cannot hold: search over strings, numbers, booleans or None, "
            "and look the object up in __init__"
        )


def choices_of(setting: Hyperparameter) -> list[Any]:
    """Of one that is no number, as plain values."""
    choices = getattr(setting, "choices", [setting.default_value])
    return [each.item() if isinstance(each, np.generic) else each for each in choices]


def is_fixed(given: Any) -> bool:
    """Of an entry of `search_ranges`: a pair is a range, a list holds choices, and all else is one value."""
    return not isinstance(given, tuple | list)


def with_range(setting: Hyperparameter, given: tuple[Any, ...] | list[Any]) -> Hyperparameter:
    """It keeps its type, its scale, and the nearest value to its default."""
    name, default = setting.name, setting.default_value
    if isinstance(given, list):
        for choice in given:
            check_value(name, choice)
        return Categorical(name, given, default=default if default in given else given[0])
    whole = isinstance(setting, IntegerHyperparameter)
    ends = len(given) == 2 and all(
        isinstance(end, numbers.Integral if whole else numbers.Real) for end in given
    )
    if not (isinstance(setting, NumericalHyperparameter) and ends and given[0] < given[1]):
        raise ContractError(
            f"search_ranges gives {name} {given!r}; give one value, a list of choices, or for a number "
            f"(lower, upper){', both whole' if whole else ''}"
        )
    make: Any = Integer if whole else Float
    return make(name, given, default=min(max(default, given[0]), given[1]), log=setting.log and given[0] > 0)


def nearest(setting: Hyperparameter, value: Any) -> Any:
    """The value, or the nearest one that the setting allows."""
    if isinstance(setting, NumericalHyperparameter):
        return min(max(value, setting.lower), setting.upper)
    return value if setting.legal_value(value) else setting.default_value


def shown(name: str, given: Any) -> str:
    if is_fixed(given):
        return f"{name} = {given}"
    if isinstance(given, list):
        return f"{name} among {', '.join(map(str, given))}"
    return f"{name} from {given[0]} to {given[1]}"
