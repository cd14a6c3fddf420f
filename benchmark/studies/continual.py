"""Continual learning on permuted and rotated MNIST: the paper's figure 7."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from analysis.distributions.predictive import Prediction, to_predictive
from analysis.report.formatting import counted
from benchmark.data.encoder import Pixels
from benchmark.data.transforms import permute, rotate
from benchmark.errors import blaming_method
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.presets import Bracket, Sizes
from benchmark.protocol import derive_seed
from benchmark.studies.study import Piece, Study, Tables, by_preset, led_by, mnist
from benchmark.training.batches import Feed
from benchmark.training.learner import Learner, Network, Rows, State
from benchmark.training.optimiser import CohortSGD
from benchmark.training.recipes import Recipe
from benchmark.training.runtime import keep_freed_memory, one_thread, within_memory
from benchmark.training.setup import Setup, make_model
from benchmark.training.train import TrialData
from benchmark.training.trainer import Trainer
from methods.core.model import Structure
from methods.core.problem import Config
from methods.core.randomness import Streams
from methods.studies.continual import Continual

METHODS = {
    "bpd": "continual-bpd",
    "ewc": "continual-ewc",
    "ogd": "continual-ogd",
    "sgd-dropout": "continual-dropout",
    "sgd": "continual-sgd",
    "bpd-fresh": "continual-bpd-fresh",
    "bpd-growing": "continual-bpd-growing",
}
_BATCH = 64
_ABLATIONS = {"bpd-fresh": "bpd"}
"""Each takes the winner of that method, since the luck of two searches would hide the difference."""
TASKS = 5
STREAMS = ("permuted", "rotated")
_DEGREES_A_TASK = 10
_SAMPLE_ROWS = 1000  # shown to a method when a task ends


@dataclass(frozen=True)
class Stream:
    name: str = STREAMS[0]
    seed: int = 0

    def task(self, number: int, digits: Rows) -> Rows:
        """Give the digits as that task shows them, flat. Task 0 leaves them as they are."""
        images = digits.inputs
        if number and self.name == "rotated":
            images = rotate(images, _DEGREES_A_TASK * number)
        elif number:
            images = permute(images, np.random.default_rng([self.seed, number]))
        return Rows(images.reshape(len(images), -1), digits.targets)

    def all_tasks(self, digits: Rows) -> Rows:
        tasks = [self.task(number, digits) for number in range(TASKS)]
        return Rows(np.concatenate([task.inputs for task in tasks]), np.tile(digits.targets, TASKS))


@dataclass(frozen=True)
class StreamSetup(Setup):
    """A network's rows are the unchanged digits, and a budget is the steps of each task."""

    stream: Stream = Stream()

    @property
    def continues(self) -> bool:
        return False

    @property
    def compiled(self) -> bool:
        """The kernel has no SGD, so trials are cheaper in cohorts."""
        return False

    def learner(self, trials: Sequence[Network]) -> "StreamLearner":
        return StreamLearner(self, trials)


def task_rate(config: Config, number: int, steps: int) -> float:
    """The rate falls by one factor a task, so that the last task's rate times its steps is `last_travel`."""
    first = config["learning_rate"]
    return first * min(1.0, config["last_travel"] / (steps * first)) ** (number / (TASKS - 1))


class StreamLearner(Learner):
    """Gives each task a new trainer and a new optimiser, which see that task's images alone."""

    def __init__(self, setup: StreamSetup, networks: Sequence[Network]) -> None:
        model = make_model(setup, networks)
        assert isinstance(model, Continual)
        self.model, self._setup, self._networks = model, setup, networks
        self._device = torch.device(setup.device)
        self.tasks_done = 0
        keep_freed_memory()

    def __len__(self) -> int:
        return len(self._networks)

    def advance(self, budget: int) -> None:
        while self.tasks_done < TASKS:
            self.learn_next_task(budget)

    def learn_next_task(self, steps: int) -> None:
        number, digits = self.tasks_done, self._networks[0].rows
        assert digits is not None
        rows = self._setup.stream.task(number, digits)
        networks = [replace(each, seed=derive_seed(each.seed, number), rows=rows) for each in self._networks]
        rates = [task_rate(each.config, number, steps) for each in networks]
        self.model.begin_task(rates)
        self._trainer(networks, self._optimiser(rates, steps)).advance(steps)
        sample = min(_SAMPLE_ROWS, len(rows.targets))
        ((x, y),) = Feed(networks, self._device, Pixels()).batches(range(1), sample)
        self.model.end_task(x, y, Streams([each.seed for each in networks], self._device))
        self.tasks_done += 1

    def predict(self, inputs: Sequence[np.ndarray], draws: int, **options: Any) -> list[Prediction]:
        return self._trainer(self._networks).predict(inputs, draws, **options)

    def accuracies(self, rows: Rows) -> list[float]:
        """A network that has diverged gets no image right."""
        mixtures = map(to_predictive, self.predict([rows.inputs] * len(self), self._setup.sizes.draws))
        return [float(np.mean(each.mean.argmax(1) == rows.targets)) if each else 0.0 for each in mixtures]

    def structures(self) -> list[Structure]:
        return self._trainer(self._networks).structures()

    def states(self, *, final: bool = False) -> list[State]:
        raise TypeError("A stream is trained whole, and has no state to continue from.")

    def restore(self, states: Sequence[State]) -> None:
        raise TypeError("A stream is trained whole, and cannot continue from a state.")

    def _trainer(self, networks: Sequence[Network], optimiser: CohortSGD | None = None) -> Trainer:
        """Without an optimiser it only predicts."""
        idle = CohortSGD((), self._setup.protocol.optimisation, self._device)
        return Trainer(self.model, optimiser or idle, self._setup, networks)

    def _optimiser(self, rates: Sequence[float], steps: int) -> CohortSGD:
        """Each network has its own structure rate. That falls as one over the root of the steps, so a short trial gets
        a higher one, with which its structure can move as far as at full length."""
        constants, haste = self._setup.protocol.optimisation, math.sqrt(self._setup.sizes.budgets[-1] / steps)
        own: Any = haste * np.array([each.config.get("structure_rate", 0.0) for each in self._networks])
        return CohortSGD(rates, replace(constants, structure_rate=own), self._device)


@dataclass(init=False)
class ContinualLearning(Study):
    images: int = by_preset(600, 10_000, 55_000)
    """Training images a task, none of which is held out for validation."""
    epochs: int = by_preset(1, 1, 5)
    seeds: int = by_preset(2, 5)
    budgets: tuple[int, ...] = by_preset((4,), (18, 53), (320, 1075), (860, 2150))
    """Of the search, in steps a task. A last rung confirms the best few at full length."""
    bracket: Bracket = by_preset(  # noqa: RUF009
        Bracket((3,), (1,)),
        Bracket((16, 11), (9, 3)),
        Bracket((18, 12, 9, 9), (10, 4)),
        Bracket((18, 18, 18, 18, 18), (24, 8)),
    )
    stored_gradients: int = by_preset(20, 100, 100, 200)
    held_out: int = by_preset(100, 1000, 5000)
    test_images: int = by_preset(200, 10_000)
    width: int = by_preset(32, 100)
    max_depth: int = 4
    """The most that a baseline may choose, and `bpd`'s first truncation level."""

    def load(self) -> None:
        """The held-out images are drawn at random, since MNIST's last ones are easier than the rest."""
        train, test = mnist()
        order = np.random.default_rng(0).permutation(len(train.targets))
        parts = order[self.held_out :][: self.images], order[: self.held_out]
        self._train, self._validation = (Rows(train.inputs[rows], train.targets[rows]) for rows in parts)
        self._test = test[: self.test_images]
        self._task_steps = math.ceil(self.epochs * self.images / _BATCH)
        budgets = (*self.budgets, self._task_steps)
        self._sizes = Sizes(self.width, self.max_depth, budgets, (self.bracket,), _BATCH, 5, 10)

    def scale(self) -> str:
        return (
            f"{TASKS} tasks of {self.images:,} images and {counted(self.epochs, 'epoch')}, width {self.width}, "
            f"a search of {self.bracket.counts[0]} configurations, then {self.seeds} seeds, scored "
            f"on {self.held_out:,} validation and {self.test_images:,} test images a task."
        )

    def pieces(self) -> Iterator[Piece]:
        for method in METHODS:
            searching = 0 if method in _ABLATIONS else self._sizes.trained_steps(continues=False)
            steps = searching + self.seeds * self._task_steps
            for name in STREAMS:
                yield Piece(f"{name}-{method}", steps, self._learn(name, method), int(method in _ABLATIONS))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        """Accuracy is the mean over tasks after the last. Forgetting is how far the others fell from their best."""
        run = ["stream", "method", "seed"]
        by_task = tables["accuracies"].groupby([*run, "task"], sort=False)
        tasks = by_task["accuracy"].agg(["max", "last"])
        fallen = (tasks["max"] - tasks["last"]).drop(index=TASKS, level="task")
        validated = by_task["validation_accuracy"].last()
        scores = pd.DataFrame({"accuracy": tasks["last"]})
        scores = scores.assign(forgetting=fallen, validation_accuracy=validated)
        methods = scores.groupby(run, sort=False).mean().groupby(run[:2], sort=False)
        summary = methods.mean().join(methods.std().add_suffix("_sd"))
        summary["diverged"] = methods["accuracy"].agg(lambda each: int((each == 0).sum()))
        return summary.reset_index().sort_values("stream", kind="stable")

    def _learn(self, name: str, method: str) -> Job[Tables]:
        stream = Stream(name, self.seed)
        recipe = Recipe(METHODS[method], fixed=(("stored_gradients", self.stored_gradients),))
        problem = self.setup(recipe, stream.task(0, self._train), self._sizes).problem
        setup = StreamSetup(recipe, problem, self._sizes, self.conditions, stream=stream)
        if method in _ABLATIONS:
            found = self.finished(f"{name}-{_ABLATIONS[method]}")["searches"].iloc[0, 2:].to_dict()
        else:
            data = TrialData(self._train, stream.all_tasks(self._validation), by_accuracy=True)
            found = yield from self.search(f"{name}-{method}", setup, data, name)
        config = {setting: found[setting] for setting in setup.space()}
        seeds = [derive_seed(self.seed, "run", number) for number in range(self.seeds)]
        work = partial(_final_runs, setup, config, seeds)
        (tables,) = yield from gather([work], (self._train, self._test, self._validation), key="all digits")
        return led_by(tables | {"searches": pd.DataFrame([found])}, stream=name, method=method)


def _final_runs(setup: StreamSetup, config: Config, seeds: Sequence[int], data: Sequence[Rows]) -> Tables:
    """Train one configuration from several seeds, and after each task score the tasks so far.

    `data` are the training, the test and the validation images.
    """
    train, *scored = data
    tasks = [[setup.stream.task(number, rows) for rows in scored] for number in range(TASKS)]

    def run(cohort: Sequence[int]) -> list[tuple[list[tuple], list[tuple]]]:
        """Give the rows of both tables for each of these seeds, by its number."""
        accuracies: dict[int, list[tuple]] = {number: [] for number in cohort}
        layers: dict[int, list[tuple]] = {number: [] for number in cohort}
        learner = setup.learner([Network(config, seeds[number], train) for number in cohort])
        for after in range(1, TASKS + 1):
            learner.learn_next_task(setup.sizes.budgets[-1])
            for task, parts in enumerate(tasks[:after], start=1):
                for number, *right in zip(cohort, *map(learner.accuracies, parts), strict=True):
                    accuracies[number].append((number, after, task, *right))
            for number, structure in zip(cohort, learner.structures(), strict=True):
                layers[number] += [(number, after, *each) for each in enumerate(structure.profile, start=1)]
        return [(accuracies[number], layers[number]) for number in cohort]

    with one_thread(), blaming_method(setup.recipe.name):
        runs = within_memory(run, range(len(seeds)))
    accuracies, layers = (list(itertools.chain(*each)) for each in zip(*runs, strict=True))
    columns = ["seed", "after", "task", "accuracy", "validation_accuracy"]
    tables = {"accuracies": pd.DataFrame(accuracies, columns=columns)}
    if layers:
        tables["layers"] = pd.DataFrame(layers, columns=["seed", "after", "layer", "pi"])
    return tables
