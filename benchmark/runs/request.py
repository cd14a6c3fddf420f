"""Checks what a user asked for, and turns it into a plan."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.data.dataset import Dataset
from benchmark.data.given import MOST_FOLDS
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.errors import InputError, whole_number
from benchmark.presets import Preset
from benchmark.protocol import PROTOCOL
from benchmark.reading.preset_file import is_file, resolve_preset
from benchmark.reading.rows import FileRequest
from benchmark.reading.sources import refuse_idle_sheet
from benchmark.reading.user import dataset_name, load_file
from benchmark.runs.plan import Plan
from benchmark.runs.sources import (
    Found,
    Source,
    find_sources,
    from_openml,
    is_built_in,
    load_built_in,
    on_own_splits,
)
from benchmark.runs.vetting import vetted
from benchmark.store.names import folder_name
from benchmark.training.resolving import Given, refuse_task
from benchmark.training.setup import Conditions
from benchmark.tuners import DEFAULT_TUNER
from benchmark.tuners.tuner import Tuner, resolve_tuner
from benchmark.tuners.winners import Winners


@dataclass(frozen=True)
class Request:
    """The options of `run` that decide which cells are made, and how."""

    methods: Sequence[Given] | None
    """None where only the data is wanted."""
    suite: str | None = None
    datasets: Sequence[Source] = ()
    files: FileRequest = field(default_factory=FileRequest)
    preset: str | os.PathLike[str] = "quick"
    splits: int | None = None
    seed: int = 0
    tuner: str | type = DEFAULT_TUNER
    settings_from: Path | None = None
    train_images: int | None = None
    bf16: bool = False
    timeout: float | None = None
    pairs: Sequence[Any] | None = None
    """The user's own training and test rows, for each split."""

    def name(self, seeds: Sequence[int], tuners: Sequence[str | type]) -> str:
        """For its folder, if none is given."""
        first, *others = self._sources()
        subject = first.replace(":", "-") if isinstance(first, str) else dataset_name(first)
        tuner = "tuners" if len(tuners) > 1 else resolve_tuner(tuners[0]).name
        tuner = "winners" if self.settings_from else tuner
        parts = (
            self.suite or ("mixed" if others else subject),
            Path(self.preset).stem if is_file(self.preset) else self.preset,
            tuner != DEFAULT_TUNER and tuner,
            seeds[0] and f"seed{seeds[0]}",
        )
        return folder_name("-".join(str(part) for part in parts if part))

    def sized(self) -> Preset:
        return resolve_preset(self.preset).on_images(self.train_images)

    def plans(self, seeds: Sequence[int], tuners: Sequence[str | type]) -> list[Plan]:
        """One for each seed and tuner. Data is read again only where the seed decides its splits."""
        first, plans = replace(self, seed=seeds[0], tuner=tuners[0]).plan(), []
        for seed in seeds:
            plan = replace(first, conditions=replace(first.conditions, seed=seed))
            if seed != seeds[0] and any(dataset.unseeded for dataset in first.datasets):
                plan = replace(plan, datasets=replace(self, seed=seed).load(plan.preset, plan.splits))
            plans += [replace(plan, tuner=replace(self, seed=seed, tuner=each)._tuner()) for each in tuners]
        if len({plan.tuner.name.casefold() for plan in plans}) < len(tuners):
            raise InputError("Two tuners have the same name; rename one of the classes.")
        return plans

    def _tuner(self) -> Tuner:
        if not self.settings_from:
            return resolve_tuner(self.tuner)
        if self.tuner != DEFAULT_TUNER:
            raise InputError("--settings-from takes the place of a tuner; leave out one of the two.")
        return Winners(self.settings_from, self.seed)

    def plan(self) -> Plan:
        preset, tuner = self.sized(), self._tuner()
        count = (
            preset.splits
            if self.splits is None
            else whole_number("The number of splits", self.splits, least=1)
        )
        seed, _ = whole_number("The seed", self.seed, least=0), self._sources()
        recipes = () if self.methods is None else vetted(self.methods, preset, self.timeout)
        if self.splits is None and (self.pairs is not None or self.files.folds is not None):
            loaded = self.load(preset, len(self.pairs or ()) or MOST_FOLDS)  # all of the user's own
            count = max(len(d.splits) for d in loaded if self.pairs or not d.built_in)
        else:
            loaded = self.load(preset, count)
        for recipe in recipes:
            if not any(dataset.task in recipe.tasks for dataset in loaded):
                refuse_task(recipe, loaded[0].task)
        if self.splits is not None and count > (most := max(len(dataset.splits) for dataset in loaded)):
            raise InputError(f"{count} splits were asked for, but there are only {most}; give fewer.")
        if self.bf16 and not any(dataset.schema.image_shape for dataset in loaded):
            raise InputError("--bf16 applies to images only; leave it out.")
        return Plan(recipes, loaded, preset, count, Conditions(PROTOCOL, seed, bf16=bool(self.bf16)), tuner)

    def load(self, preset: Preset, splits: int) -> tuple[Dataset, ...]:
        sources = self._sources()
        names = [source for source in sources if not isinstance(source, pd.DataFrame)]
        if self.train_images is not None and not IMAGE_SETS.keys() & names:
            raise InputError("--train-images applies to the built-in image sets only; leave it out.")
        loaded = tuple(self._loaded(source, preset, splits, names) for source in sources)
        folded = [dataset.name.casefold() for dataset in loaded]
        for dataset in loaded:
            if folded.count(dataset.name.casefold()) > 1:
                raise InputError(
                    f"Two data sets are called {dataset.name!r}; rename a file, or set a frame's attrs['name']."
                )
        return loaded

    def _loaded(self, source: Found, preset: Preset, splits: int, asked: Sequence[str | Path]) -> Dataset:
        files = self.files
        if isinstance(source, str):
            if is_built_in(source):
                data = load_built_in(source, preset, asked)
                return data if self.pairs is None else on_own_splits(data, self.pairs, splits)
            source, files = from_openml(source, files)
        return load_file(source, PROTOCOL, **vars(files), seed=self.seed, splits=splits, pairs=self.pairs)

    def _sources(self) -> list[Found]:
        sources = find_sources(self.suite, self.datasets)
        if self.files != FileRequest() and all(map(is_built_in, sources)):
            raise InputError(
                "--target and the other options for reading apply to your own files only; leave them out."
            )
        refuse_idle_sheet(self.files.options, [*sources, self.files.test])
        return sources
