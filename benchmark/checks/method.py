"""What every method must do. `check` runs this on users' methods, and the tests run it on the built-in ones."""

import contextlib
import copy
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from ConfigSpace import ConfigurationSpace
from ConfigSpace.hyperparameters import NumericalHyperparameter
from ConfigSpace.util import deactivate_inactive_hyperparameters

from benchmark.checks.gpu import CUDA, PretendGpu, WrongDeviceError, strayed
from benchmark.data.dataset import Task
from benchmark.errors import MethodError, blaming_method
from benchmark.protocol import PROTOCOL
from benchmark.training.batches import stack
from benchmark.training.learner import Learner, Network, Prediction, Rows, to_predictive
from benchmark.training.networks import make_model
from benchmark.training.recipes import Recipe, plain_values
from benchmark.training.resolving import idle_hooks
from benchmark.training.runtime import one_thread, seeded
from benchmark.training.setup import Conditions, Setup
from methods.core.embedding import Embedding
from methods.core.forms import ContractError
from methods.core.problem import Config, Problem
from methods.core.randomness import Streams
from search_spaces.common import MAX_DIMENSIONS

_ROWS, _FEATURES, _CLASSES, _DRAWS = 200, 5, 3, 7
_IMAGE = (_ROWS, _CLASSES, 8, 8)
_MAX_CORNERS = 16
_DEVICE_REMEDY = "Make new tensors with device=x.device, and keep lasting ones as parameters or buffers."
_CENTRES = ("probs", "mean", "loc", "samples", "quantiles")


@dataclass(frozen=True)
class Finding:
    clause: str
    breach: str | None
    doubt: str | None = None
    """Why the clause could not be checked."""


class _Trial:
    """A method with its default settings on a small problem that is easy to learn."""

    def __init__(self, recipe: Recipe, task: Task, images: bool) -> None:
        generator = np.random.default_rng(0)
        inputs = generator.normal(size=(_ROWS, _FEATURES)).astype(np.float32)
        regression = task == "regression"
        targets = (
            0.95 * inputs[:, 0] + 0.3 * inputs[:, 1] ** 2 - 0.3
            if regression
            else inputs[:, :_CLASSES].argmax(1)
        )
        if images:  # the first features are the channels' brightness
            inputs = inputs[:, :_CLASSES, None, None] + generator.normal(0, 0.3, _IMAGE).astype(np.float32)
        self.rows = Rows(inputs, targets)
        sizes = replace(PROTOCOL.preset("smoke").small, max_depth=4)
        problem = Problem(
            task,
            inputs.shape[1:],
            0 if regression else _CLASSES,
            _ROWS,
            sizes.width,
            sizes.max_depth,
            PROTOCOL.design,
            numbers=() if images else tuple(range(_FEATURES)),
        )
        self.setup = Setup(recipe, problem, sizes, Conditions(PROTOCOL))
        self.space = self.setup.space()

    def learner(self, steps: int, *configs: Config) -> Learner:
        configs = configs or (self.default,)
        learner = self.setup.learner([Network(config, 1, self.rows) for config in configs])
        learner.advance(steps)
        return learner

    @property
    def default(self) -> Config:
        return plain_values(self.space.get_default_configuration())

    def predict(self, learner: Learner, inputs: np.ndarray | None = None) -> Prediction:
        return learner.predict([self.rows.inputs[:11] if inputs is None else inputs], _DRAWS)[0]


def check_method(recipe: Recipe, images: bool = False) -> Iterator[Finding]:
    """A finding for each clause and task. A task's clauses stop at its first breach, which the rest would repeat."""
    clauses = dict(_CLAUSES)
    if not recipe.kind.continues:
        clauses |= _FITTING_CLAUSES
        del clauses["continues"], clauses["devices"]
    for task in recipe.tasks:
        for clause, test in clauses.values():
            try:
                with one_thread(), blaming_method(recipe.name):
                    doubt = test(_Trial(recipe, task, images))
            except MethodError as error:
                yield Finding(f"{task}: {clause}", str(error))
                break
            yield Finding(f"{task}: {clause}", None, doubt)


def doubts(recipe: Recipe) -> Iterator[str]:
    """What is allowed, but probably not meant."""
    yield from idle_hooks(recipe)
    with contextlib.suppress(MethodError):  # a clause will say what is wrong
        if (count := len(_Trial(recipe, recipe.tasks[0], images=False).space)) > MAX_DIMENSIONS:
            yield (
                f"{recipe.name} has {count} settings with the common ones. BOHB can model {MAX_DIMENSIONS} after "
                "its first wave, so more of this search will be random; search_ranges can fix some of them."
            )


def _space_is_sound(trial: _Trial) -> None:
    copy.deepcopy(trial.space).sample_configuration()


def _predicts(trial: _Trial) -> None:
    learner = trial.learner(2)
    for rows in (11, 1):
        if to_predictive(trial.predict(learner, trial.rows.inputs[:rows])) is None:
            raise ContractError("after two steps, the prediction holds NaN, infinity or a std of 0")


def _rows_are_independent(trial: _Trial) -> None:
    learner, inputs = trial.learner(2), trial.rows.inputs[:11]
    first = trial.predict(learner, inputs)
    if not _close(first, trial.predict(learner, inputs)):
        raise ContractError(
            "two predictions from one seed differ; draw only from torch's generator, and change no state in predict()"
        )
    others = np.concatenate([inputs[:1], 3 * trial.rows.inputs[11:21] + 1])
    if not _close(first, trial.predict(learner, others), rows=slice(0, 1), sampled="samples" in first):
        raise ContractError(
            "a row's prediction changed with the other rows of its batch; "
            "is batch norm left in training mode, or a statistic taken over the batch?"
        )


def _draws_differ(trial: _Trial) -> None:
    recipe, prediction = trial.setup.recipe, trial.predict(trial.learner(2))
    components = prediction[next(key for key in _CENTRES if key in prediction)]
    components = components[: len(components) // recipe.members]
    if recipe.samples and np.allclose(components, components[0], rtol=0, atol=1e-7):
        raise ContractError(
            "all draws of a prediction are equal. predict() runs in evaluation mode, where nn.Dropout is off: "
            "use functional.dropout(..., training=True), or set samples = False if the method does not sample"
        )


def _learns(trial: _Trial) -> None:
    scores = []
    for steps in (1, 150):
        predictive = to_predictive(trial.predict(trial.learner(steps), trial.rows.inputs))
        scores.append(predictive.merit(trial.rows.targets) if predictive else -np.inf)
    if not scores[1] > scores[0] + 0.05:
        raise ContractError(
            f"150 steps took the score of an easy problem from {scores[0]:.3g} to {scores[1]:.3g}; "
            "loss() should be the mean negative log-likelihood, plus any KL divided by problem.rows"
        )


def _fits(trial: _Trial) -> None:
    """Judged on new rows, against a prediction that knows only how the targets are spread."""
    network, new = Network(trial.default, 1, trial.rows[: _ROWS // 2]), trial.rows[_ROWS // 2 :]
    learner = trial.setup.learner([network])
    learner.advance(trial.setup.sizes.budgets[-1])
    predictive = to_predictive(trial.predict(learner, new.inputs))
    known = np.eye(_CLASSES)[new.targets] if trial.setup.problem.classes else new.targets
    if predictive is None or not ((predictive.mean - known) ** 2).mean() < 0.9 * known.var(0).mean():
        raise ContractError(
            "with an effort of 1, it predicts an easy problem no better than the targets' mean does"
        )


def _reloads(trial: _Trial) -> None:
    """Without its rows a model draws other numbers, so it can only be asked for a finite prediction."""
    trained, loaded, bare = (
        trial.learner(5),
        trial.learner(0),
        trial.setup.learner([Network(trial.default, 1)]),
    )
    state = {key: value.copy() for key, value in trained.states(final=True)[0].items()}
    with warnings.catch_warnings(action="ignore"):
        loaded.restore([state])
        bare.restore([state])
    redone = hasattr(
        trial.setup.recipe.cls, "after_training"
    )  # with its rows, on weights that it has changed
    same = redone or _close(trial.predict(trained), trial.predict(loaded))
    if not (same and to_predictive(trial.predict(bare))):
        raise ContractError(
            "a saved model predicted differently. Keep what it learns in parameters, buffers or the attributes that "
            "after_training() sets; and in fit(), draw only from the global generators of NumPy, torch or Python"
        )


def _continues(trial: _Trial) -> None:
    unbroken, restored = trial.learner(5), trial.learner(0)
    restored.restore(unbroken.states())
    unbroken.advance(10)
    restored.advance(10)
    if not _close(trial.predict(unbroken), trial.predict(restored)):
        raise ContractError(
            "a restored network trained on differently; keep all that changes in parameters or buffers, "
            "and draw only from torch's generator"
        )


def _corners_are_finite(trial: _Trial) -> None:
    configs = corners(trial.space, _MAX_CORNERS)
    learner = trial.learner(5, *configs)
    predictions = learner.predict([trial.rows.inputs[:11]] * len(configs), _DRAWS)
    for config, prediction in zip(configs, predictions, strict=True):
        if to_predictive(prediction) is None:
            raise ContractError(
                f"five steps at {config} gave NaN or infinity; guard the loss, or narrow the space"
            )


def _keeps_to_one_device(trial: _Trial) -> str | None:
    """The earlier clauses have run this code on the CPU, so any other error may be the pretence's own."""
    model = make_model(trial.setup, [Network(trial.default, 1)])
    embed = Embedding(trial.setup.problem, [trial.default], 1.0, torch.device("cpu"))
    x, y = embed(stack([trial.rows.inputs[:16]])), stack([trial.rows.targets[:16]])
    strayed([vars(module) for module in model.modules()])  # of which `to` moves the parameters and buffers
    try:
        with PretendGpu(), seeded(0, x.device):
            model, x, y, random = model.to(CUDA), x.to(CUDA), y.to(CUDA), Streams([1], CUDA)
            model.loss(x, y, random)
            if hasattr(model.eval().owner, "after_training"):
                model.owner.after_training(x[0], y[0])
            with torch.no_grad():
                model.predict(x, _DRAWS, random)
    except Exception as error:
        if isinstance(error, WrongDeviceError) and error.certain:
            error.add_note(_DEVICE_REMEDY)
            raise
        return f"Only a real GPU can tell. Without one: {error}"
    return None


def corners(space: ConfigurationSpace, most: int) -> list[Config]:
    """Configurations with every numeric setting at an end of its range: all, or the two extremes and a sample."""
    space = copy.deepcopy(space)
    ends = {
        name: (setting.lower, setting.upper)
        if isinstance(setting, NumericalHyperparameter)
        else (setting.default_value,)
        for name, setting in space.items()
    }
    configs = []
    for values in _ends(list(ends.values())):
        try:
            configs.append(
                dict(deactivate_inactive_hyperparameters(dict(zip(ends, values, strict=True)), space))
            )
        except ValueError:  # the space forbids it
            continue
    if len(configs) <= most:
        return list(configs)
    picks = np.random.default_rng(0).choice(np.arange(1, len(configs) - 1), most - 2, replace=False)
    return [configs[i] for i in (0, *picks, -1)]


def _ends(choices: list[tuple[Any, ...]]) -> Iterable[tuple[Any, ...]]:
    """Every combination, unless there are too many to list."""
    if len(choices) <= MAX_DIMENSIONS:
        return itertools.product(*choices)
    picks = [0, *np.random.default_rng(0).integers(2, size=(2**MAX_DIMENSIONS, len(choices))), 1]
    return (
        tuple(each[-side] for each, side in zip(choices, np.broadcast_to(pick, len(choices)), strict=True))
        for pick in picks
    )


def _close(first: Prediction, second: Prediction, rows: slice = slice(None), sampled: bool = False) -> bool:
    """Samples may use up random numbers row by row, so with `sampled` only their means must agree, within chance."""
    parts = [[each[k] if each[k].ndim == 1 else each[k][:, rows] for each in (first, second)] for k in first]
    if sampled:
        return all(
            abs(a.mean() - b.mean()) <= 6 * np.sqrt((a.var() + b.var()) / len(a)) + 1e-5 for a, b in parts
        )
    return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in parts)


_Clauses = dict[str, tuple[str, Callable[[_Trial], str | None]]]
_CLAUSES: _Clauses = {
    "space": ("the search space suits BOHB", _space_is_sound),
    "form": ("loss and prediction have the right form", _predicts),
    "rows": ("a row's prediction is repeatable and independent of its batch mates", _rows_are_independent),
    "draws": ("draws differ, if the method samples", _draws_differ),
    "learns": ("training raises the log-likelihood", _learns),
    "continues": ("a saved trial continues as an unbroken one", _continues),
    "reloads": ("a saved model predicts as it did", _reloads),
    "corners": ("the corners of the search space are finite", _corners_are_finite),
    "devices": ("on a GPU, all its tensors would be there", _keeps_to_one_device),
}
_FITTING_CLAUSES: _Clauses = {
    "form": ("the prediction has the right form", _predicts),
    "learns": ("fitting learns an easy problem", _fits),
}
"""What differs for a method that fits itself."""
