"""What every method and tuner must do. `check` runs this on users', and the tests run it on the built-in methods.

A method is trained on small, easy problems. A tuner is given made-up scores, with no training.
"""

import contextlib
import copy
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from rich.console import Console

from analysis.distributions.predictive import Prediction, Predictive, form_of, to_predictive
from benchmark.checks.gpu import CUDA, PretendGpu, WrongDeviceError, marked
from benchmark.data.dataset import TaskType
from benchmark.errors import ContractError, InputError, MethodError, blaming_method
from benchmark.execution.driver import run_here
from benchmark.execution.scheduler import Job
from benchmark.protocol import PROTOCOL, derive_seed
from benchmark.training.batches import stack
from benchmark.training.cohorts import corners
from benchmark.training.easy import CLASSES, ROWS, check_mean, easy_problem
from benchmark.training.learner import Learner, Network, Rows
from benchmark.training.lookup import idle_hooks, refuse_misspelt_hooks, resolve_method
from benchmark.training.recipes import Recipe, defaults_of, style_of
from benchmark.training.runtime import one_thread, seeded
from benchmark.training.setup import make_model
from benchmark.training.train import FinalModel, Trial, check_order
from benchmark.training.warm_up import prepare_kernel
from benchmark.tuners.search import Search, Tuner, resolve_tuner, unchecked_tuner
from methods.core.embedding import Embedding
from methods.core.randomness import Streams
from search_spaces.common import MAX_DIMENSIONS

_DRAWS = 7
_MAX_CORNERS = 16


@dataclass(frozen=True)
class Finding:
    clause: str
    breach: str | None
    unsure: str | None = None
    """Why the clause could not be checked."""


def check_and_print(given: str | type, images: bool, console: Console) -> bool:
    """Check a method or a tuner, print each finding as it comes, and say whether all were good."""
    passed = True
    if is_tuner(given):
        tuner = resolve_tuner(given)
        name, findings = tuner.name, check_tuner(tuner)
    else:
        recipe = resolve_method(given)
        refuse_misspelt_hooks(recipe)
        name, findings = recipe.name, check_method(recipe, images)
        if recipe.style == "route" and not images:
            prepare_kernel(console.print)
        for warning in warnings_about(recipe):
            console.print(f"warning {warning}")
    for finding in findings:
        passed &= finding.breach is None
        word = "FAILED" if finding.breach else "unsure" if finding.unsure else "ok"
        console.print(f"{word:8}{finding.clause}\n{finding.breach or finding.unsure or ''}".rstrip())
    console.print(f"{name} {'keeps' if passed else 'breaks'} the contract.")
    return passed


def check_method(recipe: Recipe, images: bool = False) -> Iterator[Finding]:
    """Check each clause on each task. A task's clauses stop at its first breach, which the rest would repeat."""
    steps, calibrates = recipe.continues, recipe.calibrates
    form = "loss and prediction have" if steps else "the prediction has"
    clauses = {
        "the search space suits BOHB": _Contract.samples_space,
        f"{form} the right form": _Contract.predicts,
        "a row's prediction is repeatable and independent of its batch mates": _Contract.keeps_rows_apart,
        "draws differ, if the method samples": _Contract.varies_draws,
        "training raises the log-likelihood": _Contract.learns if recipe.is_network else None,
        "the mean is the likelihood's": _Contract.reads_likelihood if recipe.style == "module" else None,
        "fitting learns an easy problem": None if recipe.is_network else _Contract.fits,
        "a saved trial continues as an unbroken one": _Contract.continues if steps else None,
        "a saved model predicts as it did": _Contract.reloads,
        "calibrate() changes only its own copy, and is saved": _Contract.calibrates if calibrates else None,
        "the corners of the search space are finite": _Contract.survives_corners,
        "on a GPU, all its tensors would be there": _Contract.keeps_device if recipe.is_network else None,
    }
    tests = {clause: test for clause, test in clauses.items() if test}
    for task in recipe.tasks:
        for clause, test in tests.items():
            try:
                with one_thread(), blaming_method(recipe.name):
                    unsure = test(_Contract(recipe, task, images))
            except MethodError as error:
                yield Finding(f"{task}: {clause}", str(error))
                break
            yield Finding(f"{task}: {clause}", None, unsure)


def warnings_about(recipe: Recipe) -> Iterator[str]:
    """Warn of what is allowed, but probably not meant."""
    yield from idle_hooks(recipe)
    with contextlib.suppress(MethodError):  # a clause will say what is wrong
        contract = _Contract(recipe, recipe.tasks[0], images=False)
        if recipe.code and (obstacle := contract.setup.obstacle):
            yield f"{recipe.name} trains in PyTorch, several times slower than in the kernel: {obstacle}."
        if mixing := contract.setup.mixing:
            yield f"{recipe.name} cannot train its networks as a cohort, and so is slower on a GPU: {mixing}."
        count = len(contract.space)
        if count > MAX_DIMENSIONS:
            yield (
                f"{recipe.name} has {count} settings with the common ones. BOHB can model {MAX_DIMENSIONS} after "
                "its first wave, so more of this search will be random; search_ranges can fix some of them."
            )


class _Contract:
    """Each clause tries a method with its default settings on a small problem that is easy to learn."""

    def __init__(self, recipe: Recipe, task: TaskType, images: bool) -> None:
        self.recipe = recipe
        self.setup, self.rows = easy_problem(recipe, task, images)
        self.space = self.setup.space()
        self.default = defaults_of(self.space)

    def _trained(self, steps: int, rows: Rows | None = None) -> Learner:
        learner = self.setup.learner([Network(self.default, 1, rows or self.rows)])
        learner.advance(steps)
        return learner

    def _model(self, steps: int, rows: Rows | None = None) -> FinalModel:
        (state,) = self._trained(steps, rows).states(final=True)
        return FinalModel(self.setup, Network(self.default, 1), state)

    def _predict(self, learner: Learner, inputs: np.ndarray | None = None) -> Prediction:
        return learner.predict([self.rows.inputs[:11] if inputs is None else inputs], _DRAWS)[0]

    def samples_space(self) -> None:
        copy.deepcopy(self.space).sample_configuration()

    def predicts(self) -> None:
        learner = self._trained(2)
        for rows in (11, 1):
            if to_predictive(self._predict(learner, self.rows.inputs[:rows])) is None:
                raise ContractError("after two steps, the prediction holds NaN, infinity or a std of 0")

    def keeps_rows_apart(self) -> None:
        learner = self._trained(2)
        first = self._predict(learner)
        if not _close(first, self._predict(learner)):
            raise ContractError(
                "two predictions from one seed differ; draw only from torch's generator, "
                "and change no state in predict()"
            )
        others = np.concatenate([self.rows.inputs[:1], 3 * self.rows.inputs[11:21] + 1])
        if not _close(first, self._predict(learner, others), rows=slice(0, 1), sampled="samples" in first):
            raise ContractError(
                "a row's prediction changed with the other rows of its batch; "
                "is batch norm left in training mode, or a statistic taken over the batch?"
            )

    def varies_draws(self) -> None:
        prediction = self._predict(self._trained(2))
        components = prediction[form_of(prediction).given[0]]
        components = components[: len(components) // self.recipe.members]
        if self.recipe.samples and np.allclose(components, components[0], rtol=0, atol=1e-7):
            raise ContractError(
                "all draws of a prediction are equal. predict() runs in evaluation mode, where nn.Dropout is off: "
                "use functional.dropout(..., training=True), or set samples = False if the method does not sample"
            )

    def learns(self) -> None:
        scores = []
        for steps in (1, 150):
            predictive = self._model(steps).calibrated(self.rows).predict(self.rows.inputs, _DRAWS)
            scores.append(predictive.merit(self.rows.targets) if predictive else -np.inf)
        if predictive:
            check_order(predictive)
        if not scores[1] > scores[0] + 0.05:
            raise ContractError(
                f"150 steps took the score of an easy problem from {scores[0]:.3g} to {scores[1]:.3g}; "
                "loss() should be the mean negative log-likelihood, plus any KL divided by problem.rows"
            )

    def reads_likelihood(self) -> None:
        check_mean(self.setup, self.rows)

    def fits(self) -> None:
        """It is judged on new rows, against a prediction that knows only how the targets are spread."""
        learner = self._trained(self.setup.sizes.budgets[-1], self.rows[: ROWS // 2])
        new = self.rows[ROWS // 2 :]
        predictive = to_predictive(self._predict(learner, new.inputs))
        known = np.eye(CLASSES)[new.targets] if self.setup.problem.classes else new.targets
        if predictive is None or not ((predictive.mean - known) ** 2).mean() < 0.9 * known.var(0).mean():
            raise ContractError(
                "with an effort of 1, it predicts an easy problem no better than the targets' mean does"
            )
        check_order(predictive)

    def continues(self) -> None:
        unbroken, restored = self._trained(5), self._trained(0)
        restored.restore(unbroken.states())
        unbroken.advance(10)
        restored.advance(10)
        if not _close(self._predict(unbroken), self._predict(restored)):
            raise ContractError(
                "a restored network trained on differently; keep all that changes in parameters or buffers, "
                "and draw only from torch's generator"
            )

    def reloads(self) -> None:
        """Without its rows a model draws other numbers, so it can only be asked for a finite prediction."""
        trained, loaded = self._trained(5), self._trained(0)
        bare = self.setup.learner([Network(self.default, 1)])
        states = copy.deepcopy(trained.states(final=True))
        with warnings.catch_warnings(action="ignore"):
            loaded.restore(states)
            bare.restore(states)
        # With its rows, `after_training` would run again on weights that it has already changed.
        same = self.recipe.has_last_step or _close(self._predict(trained), self._predict(loaded))
        if not (same and to_predictive(self._predict(bare))):
            raise ContractError(
                "a saved model predicted differently. Keep what it learns in parameters, buffers or the attributes "
                "that after_training() sets; and in fit(), draw only from the global generators of NumPy, torch or "
                "Python"
            )

    def calibrates(self) -> None:
        """The rows that it calibrates on are shuffled, so that calibrating on them has a plain effect."""
        fit, held = self.rows[: ROWS // 2], self.rows[ROWS // 2 :]
        shuffled = Rows(held.inputs, held.targets[::-1].copy())
        model = self._model(self.setup.sizes.budgets[-1], fit)

        def predicted(each: FinalModel) -> Prediction:
            predictive = each.predict(held.inputs[:11], _DRAWS)
            if predictive is None:
                raise ContractError("after calibrate(), the prediction holds NaN, infinity or a std of 0")
            return Predictive.arrays(predictive)

        before = predicted(model)
        calibrated = model.calibrated(shuffled)
        after = predicted(calibrated)
        if not _close(before, predicted(model)):
            raise ContractError(
                "calibrate() changed another copy of the model, which would be scored on rows that it has seen; "
                "keep its results in the object's own attributes, and not in its class or a global"
            )
        if _close(before, after):
            raise ContractError(
                "calibrate() changed no prediction; set attributes in it that predict() reads"
            )
        with warnings.catch_warnings(action="ignore"):
            loaded = predicted(replace(calibrated, state=copy.deepcopy(calibrated.state)))
        if not _close(after, loaded):
            raise ContractError(
                "a saved model predicted differently after calibrate(); draw only from the global generators"
            )

    def survives_corners(self) -> None:
        configs = corners(self.space, _MAX_CORNERS) or [self.default]
        learner = self.setup.learner([Network(config, 1, self.rows) for config in configs])
        learner.advance(5)
        predictions = learner.predict([self.rows.inputs[:11]] * len(configs), _DRAWS)
        for config, prediction in zip(configs, predictions, strict=True):
            if to_predictive(prediction) is None:
                raise ContractError(
                    f"five steps at {config} gave NaN or infinity; guard the loss, or narrow the space"
                )

    def keeps_device(self) -> str | None:
        """The earlier clauses have run this code on the CPU, so any other error may be the pretence's own."""
        model = make_model(self.setup, [Network(self.default, 1)])
        embed = Embedding(self.setup.problem, [self.default], 1.0, torch.device("cpu"))
        x, y = embed(stack([self.rows.inputs[:16]])), stack([self.rows.targets[:16]])
        marked([vars(part) for part in model.modules()], stray=True)  # `to` moves parameters and buffers
        try:
            with PretendGpu(), seeded(0, x.device):
                model, x, y = model.to(CUDA), x.to(CUDA), y.to(CUDA)
                random = Streams([1], CUDA)
                model.loss(x, y, random)
                model.eval()
                if self.recipe.has_last_step:
                    model.owner.after_training(x[0], y[0])
                if self.recipe.calibrates:
                    model.owner.calibrate(x[0], y[0])
                with torch.no_grad():
                    model.predict(x, _DRAWS, random)
        except Exception as error:
            if isinstance(error, WrongDeviceError) and error.certain:
                error.add_note(
                    "Make new tensors with device=x.device, and keep lasting ones as parameters or buffers."
                )
                raise
            return f"Only a real GPU can tell. Without one: {error}"
        return None


def _close(first: Prediction, second: Prediction, rows: slice = slice(None), sampled: bool = False) -> bool:
    """Samples may use up random numbers row by row, so with `sampled` only their means must agree, within chance."""
    if first.keys() != second.keys():
        return False
    parts = [[each[k] if each[k].ndim == 1 else each[k][:, rows] for each in (first, second)] for k in first]
    if sampled:
        errors = [np.sqrt((a.var() + b.var()) / len(a)) for a, b in parts]
        return all(abs(a.mean() - b.mean()) <= 6 * e + 1e-5 for (a, b), e in zip(parts, errors, strict=True))
    return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in parts)


def is_tuner(given: object) -> bool:
    """If not, it may be a method."""
    with contextlib.suppress(InputError):
        candidate = unchecked_tuner(given)
        return bool(candidate and not style_of(candidate.cls) and {"ask", "tell"} & set(dir(candidate.cls)))
    return False


def check_tuner(tuner: Tuner) -> Iterator[Finding]:
    """It stops at the first breach, since the later clauses rest on the earlier."""

    def repeats() -> None:
        if _asked(tuner, "bpd", 0) != _asked(tuner, "bpd", 0):
            raise InputError(
                "Two searches differ, so a run could not resume. Draw all that is random from `seed`."
            )

    clauses = {
        "asks for trials within the space and the budgets": lambda: _asked(tuner, "bpd", 0),
        "asks for the same again, given the same seed and scores": repeats,
        "searches another method's space": lambda: _asked(tuner, "gp", 0),
        "goes on when some trials fail": lambda: _asked(tuner, "bpd", 0.3),
        "goes on when all trials fail": lambda: _asked(tuner, "bpd", 1),
    }
    for clause, attempt in clauses.items():
        try:
            attempt()
        except (InputError, MethodError) as error:
            yield Finding(clause, str(error))
            return
        yield Finding(clause, None)


def _asked(tuner: Tuner, method: str, failing: float) -> list[Trial]:
    sizes = tuner.sizes(PROTOCOL.preset("quick").small, PROTOCOL)
    space = copy.deepcopy(Recipe(method).space("regression", sizes.max_depth, PROTOCOL, embeds=True))

    def score(trial: Trial) -> float:
        luck = derive_seed(str(trial.config)) / 2**32
        return math.nan if luck < failing else luck - 100 / trial.budget

    def evaluate(wave: list[Trial]) -> Job[list[float]]:
        asked.extend(wave)
        yield []  # it has no task to wait for
        return list(map(score, wave))

    asked: list[Trial] = []
    run_here(tuner.search(Search(space, sizes, 0, PROTOCOL), evaluate))
    return asked
