"""Turns what a user calls a method into a recipe, and says what is wrong with its class."""

import difflib
import numbers
import types
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

from ConfigSpace import ConfigurationSpace

from benchmark.data.dataset import Task
from benchmark.errors import InputError, MethodError, blaming_method
from benchmark.training.classes import MethodClass, names_in
from benchmark.training.files import MethodFile, read_source
from benchmark.training.kind import kind_of
from benchmark.training.recipes import Recipe
from methods.core.forms import ContractError
from methods.core.registry import ALL, BUILT_IN, name_of

Given = str | type
"""A built-in method's name, `FILE.py:Class`, or a class."""

_HOOKS = ("make_optimizer", "after_training", "averages_weights", "search_ranges", "supported_tasks")
_OTHERS_HOOKS = {
    **dict.fromkeys(("configure_optimizers", "configure_optimizer", "get_optimizer"), "make_optimizer"),
    **dict.fromkeys(("training_step", "train_step", "fit"), "loss"),
    **dict.fromkeys(("on_train_end", "on_fit_end", "on_train_epoch_end", "post_fit"), "after_training"),
    **dict.fromkeys(("validation_step", "test_step", "predict_step"), "predict"),
}
"""Names from other libraries, and ours for the same job."""


def resolve_methods(
    given: Sequence[Given], resolve: Callable[[Given], Recipe] | None = None
) -> tuple[Recipe, ...]:
    """Each once, in the order given. `all` stands for the paper's eight."""
    expanded = [each for name in given for each in (ALL if name == "all" else [name])]
    recipes: dict[str, Recipe] = {}
    for recipe in map(resolve or resolve_method, dict.fromkeys(expanded)):
        # Names become folder names, which some file systems compare without case.
        if recipes.setdefault(recipe.name.casefold(), recipe) != recipe:
            raise InputError(f"Two methods are called {recipe.name}; rename one of the classes.")
    if not recipes:
        raise InputError(f"Name at least one method: {', '.join(BUILT_IN)}, all, or FILE.py:Class.")
    return tuple(recipes.values())


def resolve_method(given: Given) -> Recipe:
    recipe = unopened(given)
    if isinstance(file := recipe.code, MethodFile):
        module = file.module
        if not kind_of(getattr(module, file.name, None)):
            own = [k for k, v in vars(module).items() if kind_of(v) and v.__module__ == module.__name__]
            raise InputError(
                f"{Path(file.path).name} has no torch module or class with `fit` called {file.name!r}; "
                f"it defines {', '.join(own) or 'none'}."
            )
        recipe = Recipe(recipe.name, file.with_helpers())
    elif not kind_of(recipe.cls):
        raise InputError(f"{recipe.name} is no torch module, and has no `fit`; see docs/adding-a-method.md.")
    cls = recipe.cls
    if missing := [part for part in recipe.kind.needs if not callable(getattr(cls, part, None))]:
        raise InputError(f"{recipe.name} lacks {' and '.join(missing)}; see docs/adding-a-method.md.")
    if (package := getattr(cls, "rival_package", None)) and not find_spec(package):
        raise InputError(f"{recipe.name} needs the package {package}: pip install {package}")
    with blaming_method(recipe.name):
        members = getattr(cls, "members", 1)
        if not isinstance(members, numbers.Real) or members != recipe.members or recipe.members < 1:
            raise ContractError(f"members must be a whole number of at least 1, not {members!r}")
        if not recipe.tasks or not set(recipe.tasks) <= set(get_args(Task)):
            raise ContractError(
                f"supported_tasks must hold regression, classification or both, not {recipe.tasks}"
            )
    return recipe


def unopened(given: Given) -> Recipe:
    """None of the user's code is run."""
    if isinstance(given, type):
        name = name_of(given)
        return Recipe(name) if name else Recipe(_free(given.__name__), MethodClass.of(given))
    if not isinstance(given, str):
        raise InputError(f"A method is a name or a class, and not an instance of {type(given).__name__}.")
    if given in BUILT_IN:
        return Recipe(given)
    file, _, name = given.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"Unknown method {given!r}; choose from {', '.join(BUILT_IN)}, or give FILE.py:Class."
        )
    path = Path(file).expanduser().resolve()
    return Recipe(name, MethodFile(_free(name), str(path), read_source(path)).with_helpers())


def _free(name: str) -> str:
    if name.casefold() in ALL:  # later built-in methods cannot take a name from users
        raise InputError(f"{name} is the name of a built-in method; rename the class.")
    return name


def refuse_task(recipe: Recipe, task: Task) -> None:
    if task not in recipe.tasks:
        raise InputError(f"{recipe.name} does not support {task}; choose another method.")


def idle_hooks(recipe: Recipe) -> Iterator[str]:
    """A warning for each part of a user's class that looks like a hook, and that nothing will use."""
    if not recipe.code:
        return
    own = [cls for cls in recipe.cls.__mro__ if cls.__module__ == recipe.cls.__module__]
    parts = {name: value for cls in own for name, value in vars(cls).items()}
    functions = [each for each in parts.values() if isinstance(each, types.FunctionType)]
    kind = recipe.kind
    used = {*kind.needs, *kind.hooks, *(name for each in functions for name in names_in(each.__code__))}
    for name in sorted(parts.keys() - used):
        if meant := _OTHERS_HOOKS.get(name) or next(
            iter(difflib.get_close_matches(name, _HOOKS, 1, 0.85)), ""
        ):
            remedy = f"depthbench uses {meant}" if meant in (*kind.needs, *kind.hooks) else "it fits itself"
            yield f"{recipe.name} defines {name}, which will never be used: {remedy}."


def stand_in(recipe: Recipe, error: MethodError) -> Recipe:
    """For a method that broke before it could train. Its cells fail with that error, and other methods go on."""
    message = str(error)

    class Broken:
        search_space = staticmethod(lambda max_depth: ConfigurationSpace())

        def __init__(self, *arguments: object) -> None:
            raise MethodError(message)

        fit = predict = __init__

    return Recipe(recipe.name, MethodClass(Broken, recipe.fingerprint, imports=recipe.imports))
