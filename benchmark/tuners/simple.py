"""The tuners that have no model of their scores, among them the one that takes a finished run's winners."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ConfigSpace.util import deactivate_inactive_hyperparameters

from benchmark.data.dataset import Dataset
from benchmark.errors import MAX_TRIALS, InputError
from benchmark.presets import Bracket, Sizes
from benchmark.protocol import Protocol, derive_seed
from benchmark.store.folder import RunFolder
from benchmark.store.scores import KEY
from benchmark.training.recipes import Recipe, as_written, defaults_of, nearest, plain_values
from benchmark.training.train import Trial, TrialId
from benchmark.tuners.search import BuiltIn, Halving, Tuner
from methods.core.problem import Config
from methods.core.registry import name_of
from search_spaces.common import EMBEDDING


def _at_top_budget(sizes: Sizes, trials: int) -> Sizes:
    return replace(sizes, budgets=sizes.budgets[-1:], brackets=(Bracket((trials,)),))


class RandomSearch(BuiltIn):
    """Trains configurations to the top budget until the steps are spent. They are BOHB's first picks."""

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        trials = math.ceil(sizes.search_steps / sizes.budgets[-1])
        return replace(_at_top_budget(sizes, trials), total=sizes.search_steps)

    def start(self) -> None:
        self._left = [(0, 0, number) for number in range(math.ceil(self.steps / self.budgets[-1]))]

    def ask(self) -> list[Trial]:
        trials, self._left = self._left[:MAX_TRIALS], self._left[MAX_TRIALS:]
        return list(map(self._pick, trials))

    def _pick(self, trial: TrialId) -> Trial:
        if known := self.known.get(trial):
            return replace(known, budget=self.budgets[-1])
        self.space.seed(derive_seed(self.seed, "space", *trial))
        config = deactivate_inactive_hyperparameters(dict(self.space.sample_configuration()), self.space)
        return Trial(plain_values(config), self.budgets[-1], trial)


class Defaults(BuiltIn):
    """Makes no search. Its one trial finds how long to train, and how large the noise is."""

    searches = False

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        return _at_top_budget(sizes, 1)

    def start(self) -> None:
        self._wave = [Trial(self.settled or defaults_of(self.space), self.budgets[-1])]

    def ask(self) -> list[Trial]:
        wave, self._wave = self._wave, []
        return wave


class FromStarts(Halving):
    """The short search of `fit`, from settings that are known to do well and a few random ones."""

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        started = sum(each.counts[0] for each in sizes.brackets)
        count = math.ceil(protocol.cross_fitting.trials_share * started)
        promoted = tuple(math.ceil(count / 3**rung) for rung in range(1, len(sizes.budgets)))
        return replace(sizes, brackets=(Bracket((count,), promoted),))

    def start(self) -> None:
        super().start()
        usual = defaults_of(self.space)
        starts = [self._within(usual, dict(each)) for each in self.protocol.cross_fitting.starts]
        count = self.sizes.brackets[0].counts[0] if self.space else 0
        drawn = [plain_values(self.space.sample_configuration()) for _ in range(count)]
        self._configs = list({str(sorted(each.items())): each for each in (*starts, usual, *drawn)}.values())

    def ask(self) -> list[Any]:
        """It asks in plain pairs, so that the search checks its settings and names its trials."""
        return list(map(tuple, super().ask()))

    def pick(self, name: TrialId, budget: int) -> Trial | None:
        _, rung, place = name
        return Trial(self._configs[place], budget) if rung == 0 and place < len(self._configs) else None

    def promote(self, scored: Sequence[tuple[Trial, float | None]], count: int) -> list[Trial]:
        return super().promote([each for each in scored if each[1] is not None], count)

    def _within(self, usual: dict[str, object], start: dict[str, float]) -> dict[str, object]:
        """As much of it as this method's space has. A space with conditions or forbidden values keeps to its own."""
        if self.space.conditions or self.space.forbidden_clauses:
            return usual
        wanted = start | {"prior_depth": start["depth"]}
        own = {name: nearest(self.space[name], wanted[name]) for name in wanted if name in self.space}
        return usual | plain_values(own)


class Winners(Tuner):
    """Those of the same seed if the run has it, or else of its first. They are of its first tuner."""

    cls = Defaults

    def __init__(self, path: Path, seed: int) -> None:
        self._folder = RunFolder(path)
        self._manifest, scores = self._folder.manifest(), self._folder.scores()
        first = self._manifest.repeats[0]
        self._has_seed = seed in self._manifest.every("seed")
        chosen = scores["seed"].eq(seed if self._has_seed else first.seed) & scores["tuner"].eq(first.tuner)
        self._configs = scores[chosen & scores["status"].eq("ok")].set_index(KEY[:3])["config"]
        settings = [f"{k} {v}" for k, v in self._manifest.settings.items() if not isinstance(v, list)]
        super().__init__(f"winners of {', '.join(settings)}")

    def settled(
        self, dataset: Dataset, split: int, recipe: Recipe, sizes: Sizes, protocol: Protocol
    ) -> Config:
        """A winner must not have seen the rows that it is tested on. An official test set never changes.

        A variant that the run lacks takes the winner of its nearest parent there, as far as its own space allows.
        """
        record = self._manifest.datasets.get(dataset.name)
        official = dataset.splitting.startswith("official") and record and record.built_in
        if record and not (official and (record.splitting or "official").startswith("official")):
            same_seeded = record.unseeded == dataset.unseeded and self._has_seed
            if not (same_seeded if record.unseeded else record.checksum == dataset.checksum):
                raise InputError(
                    f"{self._folder.path} has other data, target or splitting for {dataset.name}, so its winners "
                    "may have seen these test rows; give the same."
                )
        lineage = [name_of(cls) or cls.__name__ for cls in recipe.cls.__mro__]
        parent = next((name for name in lineage if name in self._manifest.methods), recipe.family)
        if recipe.name in self._manifest.methods or parent == recipe.name:
            return self.config(dataset.name, split, recipe, sizes.max_depth)
        parents = self._winner(dataset.name, split, parent)
        space = recipe.space(dataset.task, sizes.max_depth, protocol, embeds=EMBEDDING in parents)
        own = {name: nearest(each, parents.get(name, each.default_value)) for name, each in space.items()}
        return as_written(space, deactivate_inactive_hyperparameters(own, space))

    def config(self, dataset: str, split: int, recipe: Recipe, max_depth: int) -> Config:
        """Give a method's own winner, no deeper than this."""
        config = self._winner(dataset, split, recipe.name)
        if self._manifest.methods[recipe.name].differs(recipe.fingerprint, recipe.imports):
            raise InputError(
                f"{recipe.name} has been edited since {self._folder.path} was made; repeat that run."
            )
        depths = [name for name in ("depth", "prior_depth") if isinstance(config.get(name), int)]
        return config | {name: min(config[name], max_depth) for name in depths}

    def width(self, dataset: str) -> int:
        """Give the width at which they were searched."""
        return self._manifest.datasets[dataset].sizes.width

    def _winner(self, dataset: str, split: int, method: str) -> dict[str, Any]:
        """A split gets only its own winner: another split's was chosen on rows that this one tests on."""
        if (dataset, split, method) not in self._configs.index:
            raise InputError(
                f"{self._folder.path} has no score of {method} on split {split} of {dataset}; "
                "add it to that run, or leave it out here."
            )
        return json.loads(self._configs[dataset, split, method])
