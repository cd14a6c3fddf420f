"""Keeps a method that breaks before it trains from stopping the others."""

from collections.abc import Sequence

from benchmark.errors import MethodError
from benchmark.execution.watchdog import OverdueError, can_limit_time, time_limit
from benchmark.presets import Preset
from benchmark.protocol import PROTOCOL
from benchmark.training.recipes import Recipe
from benchmark.training.resolving import Given, resolve_method, resolve_methods, stand_in, unopened

SPACE_SECONDS = 30.0


def vetted(given: Sequence[Given], preset: Preset, timeout: float | None) -> tuple[Recipe, ...]:
    """A broken method gets a stand-in whose cells fail. If all are broken, the first error is raised."""
    errors = []

    def resolve(each: Given) -> Recipe:
        try:
            recipe = resolve_method(each)
            if recipe.code:
                try_space(recipe, preset.small.max_depth, timeout)
        except MethodError as error:
            errors.append(error)
            return stand_in(unopened(each), error)
        return recipe

    recipes = resolve_methods(given, resolve)
    if len(errors) >= len(recipes):
        raise errors[0]
    return recipes


def try_space(recipe: Recipe, max_depth: int, timeout: float | None = None) -> None:
    seconds = min(timeout or SPACE_SECONDS, SPACE_SECONDS)
    try:
        with time_limit(seconds if can_limit_time() else None):
            for task in recipe.tasks:
                recipe.space(task, max_depth, PROTOCOL, embeds=True)
    except OverdueError as error:
        raise MethodError(
            f"{recipe.name}: search_space() took over {seconds:g} s, and was at {error.place}."
        ) from None
