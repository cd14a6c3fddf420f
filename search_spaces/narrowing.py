"""Gives a space's settings other ranges, and keeps the meaning of its conditions and forbidden clauses.

ConfigSpace's rules hold the settings that they speak of, and refuse a value outside a setting's range. So each is
made again. A rule that can no longer hold becomes None.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ConfigSpace import ConfigurationSpace, conditions, forbidden
from ConfigSpace.hyperparameters import Hyperparameter, NumericalHyperparameter

Settings = Mapping[str, Hyperparameter]


def with_settings(space: ConfigurationSpace, settings: Settings) -> ConfigurationSpace:
    """Give a space of these settings under that space's rules. One that can never be active is left out."""
    possible, rules = dict(settings), []
    for name in space:  # parents come before their children
        for condition in space.parent_conditions_of[name]:
            rules.append(_rule(condition, possible, _condition))
            if rules[-1] is None:
                del possible[name]
    rules += [_rule(clause, possible, _clause) for clause in space.forbidden_clauses]
    narrowed = ConfigurationSpace()
    narrowed.add(*possible.values(), *(rule for rule in rules if rule is not None))
    # Its sampler applies a conjunction by its shallowest parent, and so may keep a setting whose other parent is off.
    narrowed._dag.minimum_conditions.sort(key=lambda each: each.children_indices.min())
    return narrowed


def ruled(space: ConfigurationSpace) -> set[str]:
    """Name the settings of which some rule speaks."""
    rules = (*space.conditions, *space.forbidden_clauses)
    simple = [part for rule in rules for part in getattr(rule, "dlcs", [rule])]
    roles = ("child", "parent", "hyperparameter", "left", "right")
    return {getattr(rule, role).name for rule in simple for role in roles if hasattr(rule, role)}


def _rule(rule: Any, settings: Settings, simple: Callable[[Any, Settings], Any]) -> Any:
    if not hasattr(rule, "components"):
        return simple(rule, settings)
    parts = [_rule(part, settings, simple) for part in rule.components]
    possible = [part for part in parts if part is not None]
    needs_all = isinstance(rule, conditions.AndConjunction | forbidden.ForbiddenAndConjunction)
    if not possible or (needs_all and len(possible) < len(parts)):
        return None
    return type(rule)(*possible) if possible[1:] else possible[0]


def _condition(rule: Any, settings: Settings) -> Any:
    child, parent = settings[rule.child.name], settings.get(rule.parent.name)
    if parent is None:
        return None
    values = [each for each in _telling_values(parent, rule) if _satisfies(rule, each)]
    if not values:
        return None
    if isinstance(rule, conditions.InCondition) or not isinstance(parent, NumericalHyperparameter):
        return conditions.InCondition(child, parent, values)
    if parent.lower <= rule.value <= parent.upper:
        return type(rule)(child, parent, rule.value)
    always = (conditions.GreaterThanCondition, conditions.EqualsCondition)  # wherever the parent is active
    return conditions.OrConjunction(*(each(child, parent, parent.lower) for each in always))


def _satisfies(rule: Any, value: Any) -> bool:
    if isinstance(rule, conditions.LessThanCondition):
        return value < rule.value
    if isinstance(rule, conditions.GreaterThanCondition):
        return value > rule.value
    return (value in _named_values(rule)) != isinstance(rule, conditions.NotEqualsCondition)


def _clause(rule: Any, settings: Settings) -> Any:
    if isinstance(rule, forbidden.ForbiddenRelation):
        sides: list[Any] = [settings.get(side.name) for side in (rule.left, rule.right)]
        return None if any(side is None for side in sides) else type(rule)(*sides)
    setting = settings.get(rule.hyperparameter.name)
    if setting is None:
        return None
    values = [
        each for each in _telling_values(setting, rule) if rule.is_forbidden_value({setting.name: each})
    ]
    if not values:
        return None
    if isinstance(rule, forbidden.ForbiddenInClause) or not isinstance(setting, NumericalHyperparameter):
        return forbidden.ForbiddenInClause(setting, values)
    if setting.lower <= rule.value <= setting.upper:
        return type(rule)(setting, rule.value)
    return forbidden.ForbiddenGreaterThanEqualsClause(setting, setting.lower)


def _telling_values(setting: Hyperparameter, rule: Any) -> list[Any]:
    """List values of a setting, among which is one for which the rule holds, if there is any."""
    if not isinstance(setting, NumericalHyperparameter):
        return list(getattr(setting, "choices", [setting.default_value]))
    inside = [each for each in _named_values(rule) if setting.lower <= each <= setting.upper]
    return list(dict.fromkeys([setting.lower, setting.upper, *inside]))


def _named_values(rule: Any) -> list[Any]:
    return list(rule.values) if hasattr(rule, "values") else [rule.value]
