"""The paper's figures 4 and 6: networks of fixed settings, trained at each truncation level or width."""

import functools
import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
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
from benchmark.studies.study import Piece, PieceContext, Study, Subjects, Tables
from benchmark.training.learner import Rows
from benchmark.training.lookup import resolve_methods
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from benchmark.training.train import Trial, train_alone
from benchmark.tuners.winners import Winners
from methods.bpd import BetaProcessDropout, prior_alpha
from methods.core.problem import Config


@dataclass(frozen=True)
class Grid:
    depths: tuple[int, ...]
    widths: tuple[int, ...]
    steps: int
    test_images: int | None = None
    train_images: int | None = None
    """If not the preset's."""
    settings: str = "default settings"
    seeds: int = 1


class _GridStudy(Study):
    """There is no search and no validation: every network trains on all the preset's images for the same steps."""

    takes_subjects = True
    grids: ClassVar[dict[str, Grid]]
    default_method: ClassVar[str]
    sizes: Grid

    def __init__(self, preset: str, subjects: Subjects) -> None:
        winners = Winners(subjects.run, seed=0) if subjects.run else None
        self.sizes = replace(self.grids[preset], train_images=subjects.train_images)
        if winners:
            self.sizes = replace(self.sizes, settings=f"the {winners.name}")
        self.recipes = resolve_methods(subjects.methods or [self.default_method])
        self._preset = replace(PROTOCOL.preset(preset), test_images=self.sizes.test_images).on_images(
            subjects.train_images
        )
        names = list(dict.fromkeys(subjects.datasets or (IMAGE_SETS if preset == "paper" else ["mnist"])))
        for name in set(names) - set(IMAGE_SETS):
            raise InputError(f"{name!r} is not a built-in image set; choose from {', '.join(IMAGE_SETS)}.")
        deepest = self._preset.images.max_depth
        self._configs = {
            (name, r): winners.config(name, 0, r, deepest)
            if winners
            else r.defaults("classification", deepest, PROTOCOL)
            for name in names
            for r in self.recipes
        }
        self.cells = [f"{recipe.name} on {name}" for name, recipe in self._configs]
        self._datasets = {name: load_built_in(name, self._preset, names) for name in names}
        self._encoders = {
            name: Encoder.fit(d, d.splits[0].train, PROTOCOL.encoding) for name, d in self._datasets.items()
        }

    @property
    def scale(self) -> str:
        sizes, images = self.sizes, self._preset.images
        counts = {name: dataset.splits[0] for name, dataset in self._datasets.items()}
        data = "; ".join(
            f"{n}: {len(s.train):,} training and {len(s.test):,} test images" for n, s in counts.items()
        )
        return (
            f"{data}. {self._fixed}, {sizes.steps:,} steps of {images.batch_size} images, {images.draws} draws, "
            f"{'one seed' if sizes.seeds == 1 else f'{sizes.seeds} seeds'}, {sizes.settings}."
        )

    @property
    @abstractmethod
    def _fixed(self) -> str:
        """The size that does not vary."""

    def pieces(self) -> list[Piece]:
        return [
            Piece(
                f"{name}-{_key(recipe, self._configs[name, recipe])}-{depth}-{width}",
                self.sizes.steps * recipe.members * self.sizes.seeds,
                functools.partial(self._point, name, recipe, depth, width),
            )
            for name in self._datasets
            for depth in reversed(self.sizes.depths)  # the longest first
            for width in reversed(self.sizes.widths)
            for recipe in self.recipes
        ]

    def _point(self, name: str, recipe: Recipe, depth: int, width: int, context: PieceContext) -> Job[Tables]:
        dataset, config = self._datasets[name], dict(self._configs[name, recipe])
        sizes = replace(self._preset.images, width=width, max_depth=depth, truncation=None)
        cell = Cell(dataset, 0, recipe, sizes, context.conditions)
        setup, train, test = self._prepared(cell, self._encoders[name], context)
        config |= {"depth": depth} if "depth" in config else {}
        if issubclass(recipe.cls, BetaProcessDropout) and "prior_depth" in config:  # one prior for all widths
            config["alpha"] = prior_alpha(config, self._preset.images.width)
        seeds = [derive_seed(context.seed + number, recipe.name) for number in range(self.sizes.seeds)]
        works = [functools.partial(_scored, setup, Trial(config, self.sizes.steps, seed=s)) for s in seeds]
        rows = yield from gather(works, (train, test), key=dataset.checksum)
        place = {"dataset": name, "method": recipe.name, "max_depth": depth, "width": width}
        return {"points": pd.DataFrame(place | row for row in rows)}

    def _prepared(self, cell: Cell, encoder: Encoder, context: PieceContext) -> tuple[Setup, Rows, Rows]:
        """With the training rows and the test rows."""
        train, test = cell.encode(encoder, cell.rows.train), cell.encode(encoder, cell.rows.test)
        return cell.setup(train, encoder), train, test


def _key(recipe: Recipe, config: Config) -> str:
    """An edited method, or one with other settings, makes other pieces."""
    digest = hashlib.sha256(f"{recipe.fingerprint} {sorted(config.items())}".encode()).hexdigest()
    return f"{folder_name(recipe.name)}-{digest[:8]}"


def _scored(setup: Setup, trial: Trial, data: tuple[Rows, Rows]) -> dict[str, float]:
    """A network that has diverged has no scores."""
    train, test = data
    (trained,) = train_alone(setup, trial, train, test)
    scores = (
        score(trained.test, test.targets) if trained.test else dict.fromkeys(RANKED["classification"], np.nan)
    )
    units = setup.recipe.members * setup.problem.width * setup.problem.max_depth
    active_share = trained.structure.active_units / units
    return scores | {
        "depth": trained.structure.depth,
        "active_share": active_share,
        "seconds": trained.seconds,
    }


_PAPER_DEPTHS = tuple(range(5, 51, 5))


class Truncation(_GridStudy):
    """`max_depth` is bpd's truncation level K, and every other method's depth L."""

    default_method = "all"
    grids: ClassVar = {
        "smoke": Grid((2, 4), (8,), 10, 100),
        "quick": Grid((5, 10, 25, 50), (16,), 320, 2000),
        "standard": Grid(_PAPER_DEPTHS, (32,), 5000),
        "paper": Grid(_PAPER_DEPTHS, (64,), 46_875),
    }

    @property
    def _fixed(self) -> str:
        return f"{self.sizes.widths[0]} channels"

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        points = tables["points"].sort_values("max_depth", kind="stable")
        errors = points.pivot(index=["dataset", "method"], columns="max_depth", values="error")
        order = [(name, recipe.name) for name in self._datasets for recipe in self.recipes]
        return errors.loc[order].add_prefix("error_at_").rename_axis(columns=None).reset_index()


class Width(_GridStudy):
    default_method = "bpd"
    grids: ClassVar = {
        "smoke": Grid((6,), (4, 8), 10, 100),
        "quick": Grid((50,), (8, 16, 32, 64), 320, 2000),
        "standard": Grid((50,), (16, 32, 64, 128), 5000),
        "paper": Grid((50,), (16, 32, 64, 128, 256, 512), 46_875),
    }

    @property
    def _fixed(self) -> str:
        return f"Truncation level {self.sizes.depths[0]}"

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        points = tables["points"].groupby(["dataset", "method", "width"], as_index=False)
        return points[["depth", "active_share", "error", "ll"]].mean()


_MLP_WIDTHS = (16, 32, 64, 128, 256, 512)


class WidthOfMlp(Width):
    """On flat images, where the paper's widest layers are within a laptop's reach."""

    grids: ClassVar = {
        "smoke": Grid((6,), (4, 8), 10, 100, seeds=2),
        "quick": Grid((50,), _MLP_WIDTHS, 3000, 2000, seeds=5),
        "standard": Grid((50,), _MLP_WIDTHS, 20_000, seeds=5),
        "paper": Grid((50,), _MLP_WIDTHS, 46_875, seeds=5),
    }

    def _prepared(self, cell: Cell, encoder: Encoder, context: PieceContext) -> tuple[Setup, Rows, Rows]:
        parts = super()._prepared(cell, encoder, context)[1:]
        train, test = (Rows(r.inputs.reshape(len(r.inputs), -1) / np.float32(255), r.targets) for r in parts)
        return context.setup(cell.recipe, train, cell.sizes), train, test
