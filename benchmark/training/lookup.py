"""Finds the method that a user names, and says what is wrong with its class."""

import difflib
import types
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from ConfigSpace import ConfigurationSpace

from benchmark.data.dataset import TaskType
from benchmark.errors import InputError, MethodError
from benchmark.training.recipes import Recipe, style_of
from benchmark.training.user_code import UserClass, UserCode, UserFile, load_code, names_in, read_code
from methods.core.registry import ALL, BUILT_IN, expanded, name_of

Given = str | type
"""A built-in method's name, `FILE.py:Class`, or a class."""

_COMMON_HOOKS = ("calibrate", "search_ranges", "supported_tasks")
_HOOKS = ("make_optimizer", "after_training", "averages_weights", *_COMMON_HOOKS)
_OTHERS_HOOKS = {
    **dict.fromkeys(("configure_optimizers", "configure_optimizer", "get_optimizer"), "make_optimizer"),
    **dict.fromkeys(("training_step", "train_step", "fit"), "loss"),
    **dict.fromkeys(("on_train_end", "on_fit_end", "on_train_epoch_end", "post_fit"), "after_training"),
    **dict.fromkeys(("validation_step", "test_step", "predict_step"), "predict"),
    **dict.fromkeys(("conformalize", "conformalise"), "calibrate"),
}
"""Names from other libraries, and ours for the same job."""


def resolve_methods(
    given: Sequence[Given], resolve: Callable[[Given], Recipe] | None = None
) -> tuple[Recipe, ...]:
    recipes: dict[str, Recipe] = {}
    for recipe in map(resolve or resolve_method, expanded(given)):
        # Names become folder names, which some file systems compare without case.
        if recipes.setdefault(recipe.name.casefold(), recipe) != recipe:
            raise InputError(f"Two methods are called {recipe.name}; rename one of the classes.")
    if not recipes:
        raise InputError(f"Name at least one method: {', '.join(BUILT_IN)}, all, or FILE.py:Class.")
    return tuple(recipes.values())


def resolve_method(given: Given) -> Recipe:
    if not isinstance(given, str | type):
        raise InputError(f"A method is a name or a class, and not an instance of {type(given).__name__}.")
    name = name_of(given) if isinstance(given, type) else given
    recipe = Recipe(name) if name in BUILT_IN else _users_recipe(given)
    if missing := [part for part in _needs(recipe) if not callable(getattr(recipe.cls, part, None))]:
        raise InputError(f"{recipe.name} lacks {' and '.join(missing)}; see docs/adding-a-method.md.")
    package = getattr(recipe.cls, "rival_package", None)
    if package and not find_spec(package):
        raise InputError(f"{recipe.name} needs the package {package}: pip install {package}")
    return recipe


def _users_recipe(given: Given) -> Recipe:
    code = _named(given, load_code(given))
    if style_of(code.cls):
        return Recipe(code.name, code)
    if not isinstance(code, UserFile):
        raise InputError(f"{code.name} is no torch module, and has no `fit`; see docs/adding-a-method.md.")
    module = code.run()
    own = [name for name, cls in vars(module).items() if style_of(cls) and cls.__module__ == module.__name__]
    raise InputError(
        f"{Path(code.path).name} has no torch module or class with `fit` called {code.name!r}; "
        f"it defines {', '.join(own) or 'none'}."
    )


def _named(given: Given, code: UserCode | None) -> UserCode:
    if code is None:
        names = ", ".join(BUILT_IN)
        raise InputError(f"Unknown method {given!r}; choose from {names}, or give FILE.py:Class.")
    if code.name.casefold() in ALL:  # later built-in methods cannot take a name from users
        raise InputError(f"{code.name} is the name of a built-in method; rename the class.")
    return code


def _needs(recipe: Recipe) -> tuple[str, ...]:
    training = "loss" if recipe.is_network else "advance" if recipe.continues else "fit"
    return "search_space", training, "predict"


def refuse_task(recipe: Recipe, task: TaskType) -> None:
    if task not in recipe.tasks:
        raise InputError(f"{recipe.name} does not support {task}; choose another method.")


def idle_hooks(recipe: Recipe) -> Iterator[str]:
    """Warn of each part of a user's class that looks like a hook, and that nothing will use."""
    for name in _unused(recipe):
        similar = difflib.get_close_matches(name, _HOOKS, n=1, cutoff=0.85)
        if meant := _OTHERS_HOOKS.get(name, similar[0] if similar else None):
            remedy = f"depthbench uses {meant}" if meant in _used_of(recipe) else "it fits itself"
            yield f"{recipe.name} defines {name}, which will never be used: {remedy}."


def refuse_misspelt_hooks(recipe: Recipe) -> None:
    """Without its hook, it would be scored as another method than the one that was meant."""
    hooks = _used_of(recipe) - {"calibrate", *dir(recipe.cls)}  # ordinary words are near to that one
    for name in _unused(recipe):
        for meant in difflib.get_close_matches(name, hooks, n=1, cutoff=0.85):
            raise InputError(
                f"{recipe.name} defines {name}, which nothing uses; spell it {meant}, or rename it."
            )


def _used_of(recipe: Recipe) -> set[str]:
    return {*_needs(recipe), *(_HOOKS if recipe.is_network else _COMMON_HOOKS)}


def _unused(recipe: Recipe) -> list[str]:
    """Name the parts of a user's class that neither we nor its own code use."""
    own = [cls for cls in recipe.cls.__mro__ if recipe.code and cls.__module__ == recipe.cls.__module__]
    parts = {name: value for cls in own for name, value in vars(cls).items()}
    functions = [getattr(each, "fget", None) or getattr(each, "__func__", each) for each in parts.values()]
    codes = [each.__code__ for each in functions if isinstance(each, types.FunctionType)]
    return sorted(parts.keys() - _used_of(recipe) - {name for code in codes for name in names_in(code)})


def stand_in(given: Given, error: MethodError) -> Recipe:
    """Replace a method that broke before it could train. Its cells fail with that error, and other methods go on."""
    code = _named(given, read_code(given))
    message = str(error)

    class Broken:
        search_space = staticmethod(lambda max_depth: ConfigurationSpace())

        def __init__(self, *arguments: object) -> None:
            raise MethodError(message)

        fit = predict = __init__

    return Recipe(code.name, UserClass(Broken, code.fingerprint, imports=code.imports))
