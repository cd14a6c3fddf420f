"""The UCI comparison as the paper made it: its figure 3, without the parts that our protocol gives every method."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from analysis.statistics.failures import with_failures
from analysis.statistics.structure import dropout_kept
from benchmark.data import catalog
from benchmark.execution.scheduler import Job
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Cell, run_cells
from benchmark.store.scores import to_frame
from benchmark.studies.study import Piece, Study, Tables, by_preset
from benchmark.training.recipes import Recipe
from methods.core.registry import ALL

SQUARED_ERROR_SD = math.sqrt(0.5)
"""The Gaussian of this scale has the squared error for its negative log-likelihood."""
_COLUMNS = (
    "dataset split method status rmse ll_gaussian noise_factor validation_ll depth profile seconds config"
)


def bare(name: str, least_noise: float = 0.0, **fixed: float) -> Recipe:
    """Give a method with one Gaussian of one scale, no embedding, and these settings fixed."""
    floor = max(least_noise, PROTOCOL.design.noise_floor)
    design = (("components", 1), ("frequencies", ()), ("noise_floor", floor))
    return Recipe(name, fixed=(("per_input_noise", 0), *fixed.items()), design=design)


VARIANTS = {name: replace(bare(name), gets_noise_factor=False) for name in ALL}
VARIANTS["bpd-squared"] = bare("bpd", SQUARED_ERROR_SD)  # it learns no noise, so validation must set that


@dataclass(init=False)
class AsPublished(Study):
    """Each variant is searched, trained and scored as in a run of that preset, but at one width for all."""

    datasets: tuple[str, ...] = by_preset(("diabetes",), catalog.SUITES["uci"].datasets)
    splits: int = by_preset(2, 5, 20)
    width: int = by_preset(16, 100)

    def load(self) -> None:
        self._datasets = [catalog.load(name, PROTOCOL) for name in self.datasets]

    def scale(self) -> str:
        return (
            f"Width {self.width}, up to {self.splits} splits, one Gaussian of one scale, no embedding, and no noise "
            "factor but under the squared error."
        )

    def pieces(self) -> Iterator[Piece]:
        for dataset in sorted(self._datasets, key=lambda each: -len(each.targets)):
            sizes = PROTOCOL.preset(self.preset).sizes(dataset.inputs.shape, len(dataset.splits[0].fit))
            sizes, splits = replace(sizes, width=self.width), range(len(dataset.splits))[: self.splits]
            for name, recipe in VARIANTS.items():
                cells = [Cell(dataset, split, recipe, sizes, self.conditions) for split in splits]
                key = f"{dataset.name}-{name}"
                yield Piece(key, sum(cell.steps for cell in cells), self._scores(key, name, cells))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        """Ranks are among all nine, as means over the data sets."""
        scores = with_failures(tables["scores"])
        means = scores.groupby(["method", "dataset"])[["ll_gaussian", "rmse"]].mean() * [-1, 1]
        ranks = means.groupby("dataset").rank().groupby("method").mean().add_prefix("rank_by_")
        summary = ranks.join(scores.groupby("method")[["depth"]].mean())
        kept = dropout_kept(scores.query("method.str.startswith('bpd')")["profile"])
        summary["dropout_kept"] = kept.groupby(scores["method"]).mean()
        return summary.loc[list(VARIANTS)].reset_index()

    def _scores(self, key: str, name: str, cells: list[Cell]) -> Job[Tables]:
        results = yield from run_cells(cells, [self.folder.search_files(key, cell.split) for cell in cells])
        scores = to_frame([result.score for result in results]).assign(method=name)
        return {"scores": scores[_COLUMNS.split()]}
