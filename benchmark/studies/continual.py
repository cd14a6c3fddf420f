"""Continual learning on permuted and rotated MNIST: the paper's figure 7."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.distributions.predictive import to_predictive
from benchmark.data.image_sets import CLASSES
from benchmark.errors import blaming_method
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.presets import Bracket, Sizes
from benchmark.seeds import derive_seed
from benchmark.studies.streams import STREAMS, TASKS, Stream, StreamSetup
from benchmark.studies.study import Piece, PieceContext, Study, Tables, mnist, search_record
from benchmark.training.learner import Network, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.runtime import one_thread, within_memory
from benchmark.training.train import TrialData
from methods.core.problem import Config, Problem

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


@dataclass(frozen=True)
class ContinualScale:
    images: int
    """Training images a task. The search leaves out those that it holds out."""
    epochs: int
    seeds: int
    budgets: tuple[int, ...]
    """Of the search, in steps a task."""
    bracket: Bracket
    stored_gradients: int
    held_out: int = 1000
    test_images: int = 10_000
    width: int = 100
    max_depth: int = 4
    """The most that a baseline may choose, and `bpd`'s first truncation level."""

    @property
    def steps(self) -> int:
        """For each task."""
        return math.ceil(self.epochs * self.images / _BATCH)


_SCALES = {
    "smoke": ContinualScale(
        600, 1, 2, (4, 10), Bracket((3,), (1,)), 20, held_out=100, test_images=200, width=32
    ),
    "quick": ContinualScale(10_000, 1, 5, (18, 53, 157), Bracket((16, 11), (9, 3)), 100),
    "standard": ContinualScale(60_000, 5, 5, (104, 313, 938), Bracket((16, 8), (8, 3)), 100),
    "paper": ContinualScale(
        60_000, 5, 5, (521, 1563, 4688), Bracket((16, 16, 22), (18, 6)), 200, held_out=5000
    ),
}


class ContinualLearning(Study):
    sizes: ContinualScale

    def __init__(self, preset: str) -> None:
        self.sizes = sizes = _SCALES[preset]
        train, test = mnist()
        self._train, self._test = train[: sizes.images], test[: sizes.test_images]
        self._fit = train[: -sizes.held_out][: sizes.images]
        self._held_out = train[-sizes.held_out :]
        self._training = Sizes(sizes.width, sizes.max_depth, sizes.budgets, (sizes.bracket,), _BATCH, 5, 10)

    @property
    def scale(self) -> str:
        sizes = self.sizes
        return (
            f"{TASKS} tasks of {sizes.images:,} images and {sizes.epochs} epoch{'s' * (sizes.epochs > 1)}, width "
            f"{sizes.width}, a search of {sizes.bracket.counts[0]} configurations, then {sizes.seeds} seeds, scored "
            f"on {sizes.test_images:,} test images a task."
        )

    def pieces(self) -> list[Piece]:
        trials = zip(self.sizes.bracket.counts, self._training.budgets, strict=True)
        steps = sum(count * budget for count, budget in trials) + self.sizes.seeds * self.sizes.steps
        return [
            Piece(
                f"{stream}-{method}",
                steps,
                functools.partial(self._make, stream, method),
                method in _ABLATIONS,
            )
            for method in METHODS
            for stream in STREAMS
        ]

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """Accuracy is the mean over tasks after the last. Forgetting is how far the others fell from their best."""
        run = ["stream", "method", "seed"]
        tasks = tables["accuracies"].groupby([*run, "task"], sort=False)["accuracy"].agg(["max", "last"])
        fallen = (tasks["max"] - tasks["last"]).drop(index=TASKS, level="task")
        runs = (
            pd.DataFrame({"accuracy": tasks["last"]})
            .assign(forgetting=fallen)
            .groupby(run, sort=False)
            .mean()
        )
        methods = runs.groupby(run[:2], sort=False)
        summary = methods.mean().join(methods.std().add_suffix("_sd"))
        summary = summary.assign(
            diverged=methods["accuracy"].agg(lambda each: int((each == 0).sum()))
        ).reset_index()
        return summary.sort_values("stream", kind="stable")

    def _make(self, name: str, method: str, context: PieceContext) -> Job[Tables]:
        sizes, stream = self.sizes, Stream(name, context.seed)
        recipe = Recipe(METHODS[method], fixed=(("stored_gradients", sizes.stored_gradients),))
        shape, rows = (self._fit.inputs[0].size,), len(self._fit.targets)
        problem = Problem(
            "classification",
            shape,
            CLASSES,
            rows,
            sizes.width,
            sizes.max_depth,
            context.conditions.protocol.design,
        )
        setup = StreamSetup(recipe, problem, self._training, context.conditions, stream=stream)
        data = TrialData(self._fit, stream.all_tasks(self._held_out), by_accuracy=True)
        if method in _ABLATIONS:
            search = context.finished(f"{name}-{_ABLATIONS[method]}")["searches"].iloc[0, 2:].to_dict()
        else:
            search = search_record(*(yield from context.search(setup, data, key=name)))
        config = {setting: search[setting] for setting in setup.space()}

        setup = replace(setup, problem=replace(problem, rows=len(self._train.targets)))
        seeds = tuple(derive_seed(context.seed, "run", number) for number in range(sizes.seeds))
        work = RunStream(setup, config, sizes.steps, seeds)
        (tables,) = yield from gather([work], (self._train, self._test), key="all digits")
        tables["searches"] = pd.DataFrame([search])
        return {
            key: table.assign(stream=name, method=method)[["stream", "method", *table]]
            for key, table in tables.items()
        }


@dataclass(frozen=True, eq=False)
class RunStream:
    """Train one configuration from several seeds, and after each task test on the tasks so far."""

    setup: StreamSetup
    config: Config
    steps: int
    seeds: tuple[int, ...]

    def __call__(self, data: tuple[Rows, Rows]) -> Tables:
        runs = within_memory(lambda seeds: self._run(seeds, *data), self.seeds)
        accuracies = [(seed, *row) for seed, (rows, _) in enumerate(runs) for row in rows]
        layers = [(seed, *row) for seed, (_, rows) in enumerate(runs) for row in rows]
        tables = {"accuracies": pd.DataFrame(accuracies, columns=["seed", "after", "task", "accuracy"])}
        return tables | (
            {"layers": pd.DataFrame(layers, columns=["seed", "after", "layer", "pi"])} if layers else {}
        )

    def _run(self, seeds: Sequence[int], train: Rows, test: Rows) -> list[tuple[list[tuple], list[tuple]]]:
        setup = self.setup
        runs: list[tuple[list[tuple], list[tuple]]] = [([], []) for _ in seeds]
        with one_thread(), blaming_method(setup.recipe.name):
            learner = setup.learner([Network(self.config, seed, train) for seed in seeds])
            tests = [setup.stream.task(number, test) for number in range(TASKS)]
            for after in range(1, TASKS + 1):
                learner.learn_next_task(self.steps)
                for task, rows in enumerate(tests[:after], start=1):
                    predictions = learner.predict([rows.inputs] * len(seeds), setup.sizes.draws)
                    for (accuracies, _), mixture in zip(runs, map(to_predictive, predictions), strict=True):
                        # A network that has diverged gets no image right.
                        right = float(np.mean(mixture.mean.argmax(1) == rows.targets)) if mixture else 0.0
                        accuracies.append((after, task, right))
                for (_, layers), structure in zip(runs, learner.structures(), strict=True):
                    layers += [(after, layer, pi) for layer, pi in enumerate(structure.profile, start=1)]
        return runs
