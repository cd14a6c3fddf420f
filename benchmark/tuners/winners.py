"""The winning settings of a finished run, for use at other sizes."""

import json
from pathlib import Path

from benchmark.data.dataset import Dataset
from benchmark.errors import InputError
from benchmark.presets import Sizes
from benchmark.protocol import Protocol
from benchmark.store.folder import RunFolder
from benchmark.store.scores import KEY
from benchmark.training.recipes import Recipe, nearest, plain_values
from benchmark.tuners.search import Tuner
from benchmark.tuners.simple import Defaults
from methods.core.problem import Config
from search_spaces.common import EMBEDDING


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

        A variant that the run lacks takes its parent's winner, as far as its own space allows.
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
        if recipe.name in self._manifest.methods or recipe.family == recipe.name:
            return self.config(dataset.name, split, recipe, sizes.max_depth)
        parents = self.config(dataset.name, split, Recipe(recipe.family), sizes.max_depth)
        space = recipe.space(dataset.task, sizes.max_depth, protocol, embeds=EMBEDDING in parents)
        own = {name: nearest(each, parents.get(name, each.default_value)) for name, each in space.items()}
        return plain_values(own)

    def config(self, dataset: str, split: int, recipe: Recipe, max_depth: int) -> Config:
        """A split gets only its own winner: another split's was chosen on rows that this one tests on."""
        path = self._folder.path
        if (dataset, split, recipe.name) not in self._configs.index:
            raise InputError(
                f"{path} has no score of {recipe.name} on split {split} of {dataset}; "
                "add it to that run, or leave it out here."
            )
        if self._manifest.methods[recipe.name].differs(recipe.fingerprint, recipe.imports):
            raise InputError(f"{recipe.name} has been edited since {path} was made; repeat that run.")
        config = json.loads(self._configs[dataset, split, recipe.name])
        depths = [name for name in ("depth", "prior_depth") if isinstance(config.get(name), int)]
        return config | {name: min(config[name], max_depth) for name in depths}
