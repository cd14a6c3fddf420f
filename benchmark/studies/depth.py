"""The studies that train networks of fixed settings, and ask what decides their depth."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from analysis.metrics import RANKED, score
from benchmark.data import catalog
from benchmark.data.dataset import Dataset
from benchmark.data.encoder import Encoder
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.errors import MAX_REPEATS, InputError, MethodError, whole_number
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL, derive_seed
from benchmark.runs.cell import Cell
from benchmark.runs.datasets import load_built_in
from benchmark.store.folder import folder_name
from benchmark.studies.study import Piece, Study, Tables, bpd_of, by_preset, led_by
from benchmark.training.learner import Rows
from benchmark.training.lookup import resolve_methods
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from benchmark.training.train import Trained, Trial, train_unvalidated
from benchmark.tuners.simple import Winners
from methods.bpd import BetaProcessDropout, beta_kl, prior_alpha

TARGETS = ("noise", "linear", "real")
METHODS = ("bpd", "bpd-bic")
ABLATIONS = {"bpd-gate-kl": 1, "bpd-alternating": 2}
"""With the steps that each takes for one update of the weights."""
_PAPER_WIDTHS = (16, 32, 64, 128, 256, 512)
_USUAL_WIDTH = 64  # the paper's, at which a default prior has its depth
_SEEN_IMAGES = 1000  # on which the training error is measured
_LINEAR_NOISE = 0.3  # of the linear target's own sd, which is about the real target's share


def with_target(dataset: Dataset, target: str, seed: int) -> Dataset:
    """Give the same inputs a target that needs no hidden layer, or that no network can predict."""
    if target == "real":
        return dataset
    generator, inputs = np.random.default_rng([seed, TARGETS.index(target)]), dataset.inputs
    noise = generator.normal(size=len(inputs))
    line = inputs / inputs.std(0) @ generator.normal(size=inputs.shape[1])
    return replace(dataset, targets=noise if target == "noise" else line / line.std() + _LINEAR_NOISE * noise)


@dataclass(init=False)
class Depth(Study):
    """It puts the paper's Theorem 1 to targets of known difficulty: do the data decide the depth, or the start?

    Nothing is searched and nothing stops early, so the depth is that which the objective itself leads to.
    Each seed has its own standard split, of whose training rows a network gets the first so many.
    """

    dataset: str = by_preset("diabetes", "kin8nm")
    rows: tuple[int, ...] = by_preset((50, 200), (200, 1200, 7373))
    starts: tuple[int, ...] = by_preset((2, 4), (3, 6, 12))
    """`bpd`'s prior depth, and the layers of `bpd-bic` that start open."""
    seeds: int = by_preset(2, 5, 20)
    steps: int = by_preset(20, 10_000, 40_000, 200_000)
    width: int = by_preset(8, 32, 32, 100)
    truncation: int = by_preset(6, 32, 32, 40)
    batch_size: int = 64

    def load(self) -> None:
        self._real = catalog.load(self.dataset, PROTOCOL)

    def scale(self) -> str:
        return (
            f"The inputs of {self.dataset}, width {self.width}, truncation level {self.truncation}, "
            f"{self.steps:,} steps of {self.batch_size} rows, default settings, {self.seeds} seeds."
        )

    def pieces(self) -> Iterator[Piece]:
        ablations = [(each, "real", self.rows[-1], self.starts[len(self.starts) // 2]) for each in ABLATIONS]
        for point in (*ablations, *itertools.product(METHODS, TARGETS, self.rows, self.starts)):
            yield Piece("-".join(map(str, point)), self.seeds * self.steps, self._train(*point))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        points = tables["networks"].groupby(["method", "target", "rows", "start"], as_index=False)
        return points[["depth", "pi_sum", "kl", "bic", "rmse"]].mean()

    def _train(self, method: str, target: str, rows: int, start: int) -> Job[Tables]:
        sizes = Sizes(self.width, start, (self.steps,), (), self.batch_size, truncation=self.truncation)
        cell = Cell(with_target(self._real, target, self.seed), 0, Recipe(method), sizes, self.conditions)
        config = {**cell.recipe.defaults("regression", start, PROTOCOL), "per_input_noise": 0}
        if "beta" in config:
            config["alpha"] = prior_alpha({"beta": config["beta"], "prior_depth": start}, self.width)
        works = []
        for seed, split in enumerate(cell.dataset.splits[: self.seeds]):
            encoder = cell.fit_encoder(split.train[:rows])
            train, test = cell.encode(encoder, split.train[:rows]), cell.encode(encoder, split.test)
            trial = Trial(config, self.steps * ABLATIONS.get(method, 1), seed=derive_seed(self.seed, seed))
            works.append(partial(_converged, cell.setup(train, encoder), trial, train, test))
        networks = pd.DataFrame((yield from gather(works, None))).reset_index(names="seed")
        return led_by({"networks": networks}, method=method, target=target, rows=rows, start=start)


def _converged(setup: Setup, trial: Trial, train: Rows, test: Rows, _: None) -> dict[str, float]:
    """`kl` is over the stick weights, and `bic` is what Theorem 1 says it tends to. Scores are in target sds."""
    ((trained,),) = train_unvalidated(setup, [trial], train, test)
    if trained.test is None or trained.model is None:
        raise MethodError("The network diverged.")
    model, scores = bpd_of(trained.model), score(trained.test, test.targets)
    return {
        "depth": trained.structure.depth,
        "pi_sum": trained.structure.facts["pi_sum"],
        "kl": beta_kl(model.posterior(), model.prior).sum().item(),
        "bic": trained.structure.active_units / 2 * math.log(setup.problem.rows / (2 * math.pi)),
        "ll": scores["ll"],
        "rmse": scores["rmse"],
    }


@dataclass(init=False)
class _GridStudy(Study):
    """There is no search and no validation: every network trains on all the preset's images for the same steps."""

    takes_subjects = True
    default_method: ClassVar[str] = "bpd"
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    steps: int = by_preset(10, 1024, 5000, 12_000)
    test_images: int | None = by_preset(100, None)
    train_images: int | None = None
    """If not the preset's."""
    settings: str = "default settings"
    seeds: int = 1

    def load(self) -> None:
        subjects = self.subjects
        winners = Winners(subjects.run, seed=0) if subjects.run else None
        if winners:
            self.settings = f"the {winners.name}"
        if subjects.train_images is not None:
            self.train_images = subjects.train_images
        if subjects.repeats is not None:
            self.seeds = whole_number("The number of repeats", subjects.repeats, least=1, most=MAX_REPEATS)
        self.recipes = resolve_methods(subjects.methods or [self.default_method])
        preset = replace(PROTOCOL.preset(self.preset), test_images=self.test_images)
        preset = preset.on_images(self.train_images)
        default = IMAGE_SETS if self.preset == "paper" else ["mnist"]
        names = list(dict.fromkeys(subjects.datasets or default))
        for name in set(names) - set(IMAGE_SETS):
            raise InputError(f"{name!r} is not a built-in image set; choose from {', '.join(IMAGE_SETS)}.")
        self._sizes, depth = preset.images, preset.images.max_depth
        self._configs = {}
        for name, recipe in itertools.product(names, self.recipes):
            if winners:
                config, width = winners.config(name, 0, recipe, depth), winners.width(name)
            else:
                config, width = recipe.defaults("classification", depth, PROTOCOL), _USUAL_WIDTH
            if issubclass(recipe.cls, BetaProcessDropout) and "prior_depth" in config:
                config = {**config, "alpha": prior_alpha(config, width)}  # one prior for all widths
            self._configs[name, recipe] = config
        self.cells = [f"{recipe.name} on {name}" for name, recipe in self._configs]
        self._datasets = {name: load_built_in(name, preset, names) for name in names}
        self._encoders = {}
        for name, dataset in self._datasets.items():
            self._encoders[name] = Encoder.fit(dataset, dataset.splits[0].train, PROTOCOL.encoding)

    def scale(self) -> str:
        data = "; ".join(
            f"{name}: {len(each.splits[0].train):,} training and {len(each.splits[0].test):,} test images"
            for name, each in self._datasets.items()
        )
        channels, truncation = f"{self.widths[0]} channels", f"Truncation level {self.depths[0]}"
        fixed = channels if len(self.widths) == 1 else truncation
        return (
            f"{data}. {fixed}, {self.steps:,} steps of {self._sizes.batch_size} images, {self._sizes.draws} draws, "
            f"{'one seed' if self.seeds == 1 else f'{self.seeds} seeds'}, {self.settings}."
        )

    def pieces(self) -> Iterator[Piece]:
        grid = itertools.product(self._datasets, self.depths[::-1], self.widths[::-1], self.recipes)
        for name, depth, width, recipe in grid:
            # An edited method, or one with other settings, makes other pieces.
            identity = f"{recipe.fingerprint} {sorted(self._configs[name, recipe].items())}"
            digest = hashlib.sha256(identity.encode()).hexdigest()
            key = f"{name}-{folder_name(recipe.name)}-{digest[:8]}-{depth}-{width}"
            steps = self.steps * recipe.members * self.seeds
            yield Piece(key, steps, self._point(name, recipe, depth, width))

    def _point(self, name: str, recipe: Recipe, depth: int, width: int) -> Job[Tables]:
        sizes = replace(self._sizes, width=width, max_depth=depth, budgets=(self.steps,))
        cell = Cell(self._datasets[name], 0, recipe, sizes, self.conditions)
        setup, train, test = self._prepared(cell, self._encoders[name])
        config = dict(self._configs[name, recipe])
        if "depth" in config:
            config["depth"] = depth
        seeds = [derive_seed(self.seed + number, recipe.name) for number in range(self.seeds)]
        trials, size = [Trial(config, self.steps, seed=seed) for seed in seeds], setup.cohort_trials
        works = [partial(_scored, setup, trials[i : i + size]) for i in range(0, len(trials), size)]
        cohorts = yield from gather(works, (train, test), key=cell.dataset.checksum)
        points = pd.DataFrame(itertools.chain(*cohorts))
        points.insert(0, "seed", self.seed + points.index)
        return led_by({"points": points}, dataset=name, method=recipe.name, max_depth=depth, width=width)

    def _prepared(self, cell: Cell, encoder: Encoder) -> tuple[Setup, Rows, Rows]:
        """Give the setup, the training rows and the test rows."""
        train, test = cell.encode(encoder, cell.rows.train), cell.encode(encoder, cell.rows.test)
        return cell.setup(train, encoder), train, test


def _scored(setup: Setup, trials: list[Trial], data: tuple[Rows, Rows]) -> list[dict[str, float]]:
    return [_scores(setup, trained, *data) for (trained,) in train_unvalidated(setup, trials, *data)]


def _scores(setup: Setup, trained: Trained, train: Rows, test: Rows) -> dict[str, float]:
    """A network that has diverged has no scores."""
    row = dict.fromkeys([*RANKED["classification"], "train_error"], np.nan)
    seen = train[:_SEEN_IMAGES]
    if trained.test and trained.model and (fitted := trained.model.predict(seen.inputs)):
        row = score(trained.test, test.targets) | {"train_error": score(fitted, seen.targets)["error"]}
    units = setup.recipe.members * setup.problem.width * setup.problem.max_depth
    share = trained.structure.active_units / units
    open_layers = sum(each >= 1 / _USUAL_WIDTH for each in trained.structure.profile)
    sizes = {"depth": trained.structure.depth, "open_layers": open_layers, "active_share": share}
    return row | sizes | {"seconds": trained.seconds}


@dataclass(init=False)
class Truncation(_GridStudy):
    """This is the paper's figure 4. `max_depth` is bpd's truncation level K, and every other method's depth L.

    It has few images and many epochs, so that a network can overfit.
    """

    default_method = "all"
    depths: tuple[int, ...] = by_preset((2, 4), (5, 10, 25, 50), tuple(range(5, 51, 5)))
    widths: tuple[int, ...] = by_preset((8,), (64,))
    steps: int = by_preset(10, 400, 4000, 12_000)
    train_images: int | None = by_preset(None, 1000, 10_000, None)

    def summarise(self, tables: Tables) -> pd.DataFrame:
        points = tables["points"]
        errors = points.pivot_table("error", ["dataset", "method"], "max_depth", dropna=False)
        errors = errors.add_prefix("error_at_")
        errors["mean_train_error"] = points.groupby(["dataset", "method"])["train_error"].mean()
        order = [(name, recipe.name) for name, recipe in self._configs]
        return errors.loc[order].rename_axis(columns=None).reset_index()


@dataclass(init=False)
class Width(_GridStudy):
    """This is the paper's figure 6."""

    depths: tuple[int, ...] = by_preset((6,), (50,))
    widths: tuple[int, ...] = by_preset((4, 8), _PAPER_WIDTHS[:-1], _PAPER_WIDTHS[:-1], _PAPER_WIDTHS)

    def summarise(self, tables: Tables) -> pd.DataFrame:
        points = tables["points"].groupby(["dataset", "method", "width"], as_index=False)
        return points[["depth", "active_share", "error", "train_error", "ll"]].mean()


@dataclass(init=False)
class WidthOfMlp(Width):
    """The images are flat, which brings the paper's widest layers within a laptop's reach."""

    widths: tuple[int, ...] = by_preset((4, 8), _PAPER_WIDTHS)
    steps: int = by_preset(10, 1500, 10_000, 12_000)
    seeds: int = by_preset(2, 5)

    def _prepared(self, cell: Cell, encoder: Encoder) -> tuple[Setup, Rows, Rows]:
        parts = super()._prepared(cell, encoder)[1:]
        train, test = (Rows(r.inputs.reshape(len(r.inputs), -1) / np.float32(255), r.targets) for r in parts)
        return self.setup(cell.recipe, train, cell.sizes), train, test
