"""The paper's figures 4 and 6: networks of fixed settings, trained at each truncation level or width."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from analysis.metrics import RANKED, score
from benchmark.data.encoder import Encoder
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.errors import InputError
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Cell
from benchmark.runs.request import load_built_in
from benchmark.seeds import derive_seed
from benchmark.store.names import folder_name
from benchmark.studies.study import Piece, Study, Tables, by_preset, led_by
from benchmark.training.learner import Rows
from benchmark.training.lookup import resolve_methods
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from benchmark.training.train import Trial, train_alone
from benchmark.tuners.winners import Winners
from methods.bpd import BetaProcessDropout, prior_alpha


@dataclass(init=False)
class _GridStudy(Study):
    """There is no search and no validation: every network trains on all the preset's images for the same steps."""

    takes_subjects = True
    default_method: ClassVar[str] = "bpd"
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    steps: int = by_preset(10, 320, 5000, 46_875)
    test_images: int | None = by_preset(100, 2000, None)
    train_images: int | None = None
    """If not the preset's."""
    settings: str = "default settings"
    seeds: int = 1

    def load(self) -> None:
        subjects = self.subjects
        winners = Winners(subjects.run, seed=0) if subjects.run else None
        if winners:
            self.settings = f"the {winners.name}"
        self.train_images = subjects.train_images
        self.recipes = resolve_methods(subjects.methods or [self.default_method])
        preset = replace(PROTOCOL.preset(self.preset), test_images=self.test_images)
        preset = preset.on_images(self.train_images)
        names = list(
            dict.fromkeys(subjects.datasets or (IMAGE_SETS if self.preset == "paper" else ["mnist"]))
        )
        for name in set(names) - set(IMAGE_SETS):
            raise InputError(f"{name!r} is not a built-in image set; choose from {', '.join(IMAGE_SETS)}.")
        self._sizes, depth = preset.images, preset.images.max_depth
        self._configs = {
            (name, recipe): winners.config(name, 0, recipe, depth)
            if winners
            else recipe.defaults("classification", depth, PROTOCOL)
            for name in names
            for recipe in self.recipes
        }
        self.cells = [f"{recipe.name} on {name}" for name, recipe in self._configs]
        self._datasets = {name: load_built_in(name, preset, names) for name in names}
        self._encoders = {
            name: Encoder.fit(d, d.splits[0].train, PROTOCOL.encoding) for name, d in self._datasets.items()
        }

    def scale(self) -> str:
        data = "; ".join(
            f"{name}: {len(each.splits[0].train):,} training and {len(each.splits[0].test):,} test images"
            for name, each in self._datasets.items()
        )
        fixed = (
            f"{self.widths[0]} channels" if len(self.widths) == 1 else f"Truncation level {self.depths[0]}"
        )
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
            yield Piece(
                key, self.steps * recipe.members * self.seeds, self._point(name, recipe, depth, width)
            )

    def _point(self, name: str, recipe: Recipe, depth: int, width: int) -> Job[Tables]:
        sizes = replace(self._sizes, width=width, max_depth=depth, truncation=None)
        cell = Cell(self._datasets[name], 0, recipe, sizes, self.conditions)
        setup, train, test = self._prepared(cell, self._encoders[name])
        config = dict(self._configs[name, recipe])
        if "depth" in config:
            config["depth"] = depth
        if issubclass(recipe.cls, BetaProcessDropout) and "prior_depth" in config:  # one prior for all widths
            config["alpha"] = prior_alpha(config, self._sizes.width)
        seeds = [derive_seed(self.seed + number, recipe.name) for number in range(self.seeds)]
        works = [partial(_scored, setup, Trial(config, self.steps, seed=seed)) for seed in seeds]
        points = pd.DataFrame((yield from gather(works, (train, test), key=cell.dataset.checksum)))
        return led_by({"points": points}, dataset=name, method=recipe.name, max_depth=depth, width=width)

    def _prepared(self, cell: Cell, encoder: Encoder) -> tuple[Setup, Rows, Rows]:
        """Give the setup, the training rows and the test rows."""
        train, test = cell.encode(encoder, cell.rows.train), cell.encode(encoder, cell.rows.test)
        return cell.setup(train, encoder), train, test


def _scored(setup: Setup, trial: Trial, data: tuple[Rows, Rows]) -> dict[str, float]:
    """A network that has diverged has no scores."""
    train, test = data
    (trained,) = train_alone(setup, trial, train, test)
    row = (
        score(trained.test, test.targets) if trained.test else dict.fromkeys(RANKED["classification"], np.nan)
    )
    units = setup.recipe.members * setup.problem.width * setup.problem.max_depth
    share = trained.structure.active_units / units
    return row | {"depth": trained.structure.depth, "active_share": share, "seconds": trained.seconds}


@dataclass(init=False)
class Truncation(_GridStudy):
    """`max_depth` is bpd's truncation level K, and every other method's depth L."""

    default_method = "all"
    depths: tuple[int, ...] = by_preset((2, 4), (5, 10, 25, 50), tuple(range(5, 51, 5)))
    widths: tuple[int, ...] = by_preset((8,), (16,), (32,), (64,))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        errors = tables["points"].pivot(index=["dataset", "method"], columns="max_depth", values="error")
        order = [(name, recipe.name) for name, recipe in self._configs]
        return errors.loc[order].add_prefix("error_at_").rename_axis(columns=None).reset_index()


_PAPER_WIDTHS = (16, 32, 64, 128, 256, 512)


@dataclass(init=False)
class Width(_GridStudy):
    depths: tuple[int, ...] = by_preset((6,), (50,))
    widths: tuple[int, ...] = by_preset((4, 8), (8, 16, 32, 64), (16, 32, 64, 128), _PAPER_WIDTHS)

    def summarise(self, tables: Tables) -> pd.DataFrame:
        points = tables["points"].groupby(["dataset", "method", "width"], as_index=False)
        return points[["depth", "active_share", "error", "ll"]].mean()


@dataclass(init=False)
class WidthOfMlp(Width):
    """The images are flat, which brings the paper's widest layers within a laptop's reach."""

    widths: tuple[int, ...] = by_preset((4, 8), _PAPER_WIDTHS)
    steps: int = by_preset(10, 3000, 20_000, 46_875)
    seeds: int = by_preset(2, 5)

    def _prepared(self, cell: Cell, encoder: Encoder) -> tuple[Setup, Rows, Rows]:
        parts = super()._prepared(cell, encoder)[1:]
        train, test = (Rows(r.inputs.reshape(len(r.inputs), -1) / np.float32(255), r.targets) for r in parts)
        return self.setup(cell.recipe, train, cell.sizes), train, test
