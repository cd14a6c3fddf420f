"""The studies that train nothing: a run's saved models, on altered images and on those of another data set."""

import hashlib
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from analysis.distributions.mixtures import CategoricalMixture
from analysis.formulas import confidence_bins, top_label
from analysis.metrics import score
from analysis.report.formatting import counted
from benchmark.data import download, image_sets
from benchmark.data.image_sets import IMAGE_SETS, read_cifar10_c
from benchmark.data.transforms import CORRUPTIONS, SEVERITIES, corrupt, rotate
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.models.saving import load_model
from benchmark.protocol import derive_seed
from benchmark.store.folder import RunFolder
from benchmark.store.scores import Repeat
from benchmark.studies.study import Piece, Study, Subjects, Tables, by_preset, led_by
from benchmark.training.lookup import resolve_method, resolve_methods
from benchmark.training.recipes import Recipe
from benchmark.training.train import FinalModel

_ANGLES = tuple(range(0, 181, 15))
_STRANGERS = {"mnist": "fashion-mnist", "fashion-mnist": "mnist", "cifar10": "svhn", "svhn": "cifar10"}
_DOWNLOADED = ("mnist", "fashion-mnist")  # the others are large, and are used only if they are there
_ROUNDING = 1e-9  # nats, under which a single draw's information differs from 0 by chance


class _OfSavedModels(Study):
    """It takes the models of all the runs' seeds: of each, that of the first tuner which has one."""

    takes_subjects = True
    name: ClassVar[str]

    def load(self) -> None:
        if not self.subjects.runs or {self.subjects.train_images, self.subjects.repeats} != {None}:
            advice = "it scores the models of a run on images, from --run DIR"
            raise InputError(f"The {self.name} study trains nothing: {advice}.")
        runs = list(map(RunFolder, self.subjects.runs))
        self._first = runs[0].manifest()
        for run in runs[1:]:
            if conflicts := self._first.conflicts(run.manifest()):
                raise InputError(
                    f"{runs[0].path} does not go with {run.path}: it has {'; '.join(conflicts)}."
                )
        cells = _finished_cells(runs[0], self.subjects)
        self.cells = [f"{recipe.name} on {name}" for name, recipe in cells]
        self.recipes = list(dict.fromkeys(recipe for _, recipe in cells))
        self._models: dict[str, list[FinalModel]] = {name: [] for name, _ in cells}
        self._digests = {name: hashlib.sha256() for name in self._models}
        repeats = [(*pair, _scored(run, pair[0])) for run in runs for pair in run.repeats().items()]
        taken = set()
        for (name, recipe), (repeat, folder, scored) in itertools.product(cells, repeats):
            if (name, recipe.name) not in scored or (name, recipe, repeat.seed) in taken:
                continue
            taken.add((name, recipe, repeat.seed))
            place, file = folder.model(name, recipe.name, 0), getattr(recipe.code, "path", None)
            self._models[name].append(load_model(place, file and f"{file}:{recipe.name}").final)
            self._digests[name].update((place / "model.json").read_bytes() + recipe.fingerprint.encode())

    def _key(self, name: str, change: str) -> str:
        """Name a piece, so that other models make other pieces."""
        return f"{name}-{change}-{self._digests[name].hexdigest()[:8]}"

    def _trained(self, names: Collection[str]) -> str:
        """Describe the models of these data sets in a sentence."""
        setups = [self._models[name][0].setup for name in names]
        found = dict.fromkeys((each.problem.rows, each.sizes.width, each.sizes.draws) for each in setups)
        sizes = [f"{rows:,} training images, {width} channels, {draws} draws" for rows, width, draws in found]
        seeds = {model.setup.conditions.seed for name in names for model in self._models[name]}
        preset = self._first.settings["preset"]
        return f"Models of a {preset} run with {counted(len(seeds), 'seed')}: {'; '.join(sizes)}."

    def _on_device(self, name: str) -> list[FinalModel]:
        return [model.on(self.conditions.device) for model in self._models[name]]


@dataclass(init=False)
class Shift(_OfSavedModels):
    """This is the paper's figure 5. Grey images are turned, and colour images are corrupted."""

    name = "shift"
    turned: int = by_preset(40, 1000, 10_000)
    corrupted: int = by_preset(20, 500, 2000, 10_000)
    """Test images at each angle, and for each corruption and severity."""
    corruptions: tuple[str, ...] = by_preset(("gaussian_noise", "fog"), tuple(CORRUPTIONS))
    official: bool = False
    """Whether cifar10's corruptions are the files of CIFAR-10-C."""

    def load(self) -> None:
        super().load()
        files = {name: image_sets.CIFAR10_C[name] for name in self.corruptions}
        self.official = "cifar10" in self._models and any(map(download.copies, files.values()))
        self._files = {name: download.fetch(file) for name, file in files.items() if self.official}
        self._tests = {name: IMAGE_SETS[name].test(self._count(name)) for name in self._models}

    def scale(self) -> str:
        tested = []
        for name in self._models:
            each = f"for each corruption ({self._source(name)}) and severity"
            tested.append(f"{self._count(name):,} test images {'at each angle' if _is_grey(name) else each}")
        return f"{self._trained(self._models)} {', and '.join(dict.fromkeys(tested))}."

    def pieces(self) -> Iterator[Piece]:
        corrupting = {"clean": (0,), **dict.fromkeys(self.corruptions, SEVERITIES)}
        for name, models in self._models.items():
            for change, levels in ({"rotation": _ANGLES} if _is_grey(name) else corrupting).items():
                steps = len(levels) * self._count(name) * len(models) // 20
                yield Piece(self._key(name, change), steps, self._score(name, change, levels))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        """Give the means over seeds, shifted levels and corruptions, beside the error on the clean images."""
        scores, keys = tables["scores"], ["dataset", "shift", "method"]
        clean = scores.query("level == 0").groupby(keys, sort=False)["error"].mean().rename("clean_error")
        shifted = scores.query("level > 0").groupby(keys, sort=False)[["error", "ll", "brier", "ece"]].mean()
        return pd.concat([clean, shifted.add_prefix("shifted_")], axis=1).reset_index()

    def _count(self, name: str) -> int:
        return self.turned if _is_grey(name) else self.corrupted

    def _source(self, name: str) -> str:
        return "CIFAR-10-C" if name == "cifar10" and self.official else "generated"

    def _changed(self, name: str, change: str, level: int) -> np.ndarray:
        clean = self._tests[name].images
        if change == "clean":
            return clean
        if change == "rotation":
            return rotate(clean, level)
        if self._source(name) == "CIFAR-10-C":
            return read_cifar10_c(self._files[change], level, len(clean))
        return corrupt(clean, change, level, np.random.default_rng(derive_seed(self.seed, change, level)))

    def _score(self, name: str, change: str, levels: tuple[int, ...]) -> Job[Tables]:
        """The images are made once, for all methods."""
        images = {level: self._changed(name, change, level) for level in levels}
        works = [partial(_shifted_scores, model, self._tests[name].labels) for model in self._on_device(name)]
        found = yield from gather(works, images)
        tables = {table: pd.concat([each[table] for each in found]) for table in found[0]}
        shift = "rotation" if _is_grey(name) else f"{self._source(name)} corruption"
        return led_by(tables, dataset=name, shift=shift, change=change)


def _is_grey(name: str) -> bool:
    return IMAGE_SETS[name].shape[0] == 1


def _predict(model: FinalModel, images: np.ndarray, what: str) -> CategoricalMixture:
    predictive = model.predict(images)
    if not isinstance(predictive, CategoricalMixture):
        raise MethodError(f"{model.setup.recipe.name}'s predictions on {what} images are not finite.")
    return predictive


def _named(model: FinalModel) -> dict[str, Any]:
    return {"method": model.setup.recipe.name, "seed": model.setup.conditions.seed}


def _shifted_scores(model: FinalModel, labels: np.ndarray, by_level: Mapping[int, np.ndarray]) -> Tables:
    scores, bins = [], []
    for level, images in by_level.items():
        predictive = _predict(model, images, "shifted")
        place = {"level": level, **_named(model)}
        scores.append(place | score(predictive, labels))
        for count, confidence, accuracy in zip(*confidence_bins(*top_label(predictive, labels)), strict=True):
            bins.append(place | {"images": count, "confidence": confidence, "accuracy": accuracy})
    return {"scores": pd.DataFrame(scores), "reliability": pd.DataFrame(bins)}


@dataclass(init=False)
class OutOfDistribution(_OfSavedModels):
    """It asks whether a model's doubt tells the images of another data set from its own."""

    name = "ood"
    images: int = by_preset(40, 2000, 10_000)
    """Of each data set's test images."""

    def load(self) -> None:
        super().load()
        self._names, self._lacking = [], ""
        for name in self._models:
            stranger = _STRANGERS[name]
            if stranger in _DOWNLOADED or all(map(download.locate, IMAGE_SETS[stranger].test_files)):
                self._names.append(name)
            else:
                reason = f"the official test images of {stranger} are missing"
                self._lacking += f" {name} is left out, as {reason}."
        if not self._names or (self._lacking and self.subjects.datasets):
            raise InputError(f"{self._lacking.strip()} The `data` command downloads them.")
        needed = {each for name in self._names for each in (name, _STRANGERS[name])}
        self._tests = {name: IMAGE_SETS[name].test(self.images).images for name in sorted(needed)}

    def scale(self) -> str:
        return f"{self._trained(self._names)} {self.images:,} test images of each data set.{self._lacking}"

    def pieces(self) -> Iterator[Piece]:
        for name in self._names:
            steps = self.images * len(self._models[name]) // 10
            yield Piece(self._key(name, _STRANGERS[name]), steps, self._detect(name, _STRANGERS[name]))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        rows = tables["detection"].drop(columns="seed")
        return rows.groupby(["dataset", "against", "method"], sort=False).mean().reset_index()

    def _detect(self, name: str, stranger: str) -> Job[Tables]:
        works = [partial(_detection, model) for model in self._on_device(name)]
        rows = yield from gather(works, (self._tests[name], self._tests[stranger]))
        return led_by({"detection": pd.DataFrame(rows)}, dataset=name, against=stranger)


def _detection(model: FinalModel, images: tuple[np.ndarray, np.ndarray]) -> dict[str, Any]:
    """`images` are the model's own test images, and the strange ones."""
    predictive = _predict(model, np.concatenate(images), "the other")
    strange = np.repeat([False, True], list(map(len, images)))
    information = predictive.mutual_information
    row = {**_named(model), "auroc_entropy": roc_auc_score(strange, predictive.entropy)}
    has_spread = information.max() > _ROUNDING
    return row | {"auroc_mutual_information": roc_auc_score(strange, information) if has_spread else np.nan}


def _scored(folder: RunFolder, repeat: Repeat) -> set[tuple[str, str]]:
    """Give the data sets and methods that have a score with this seed and tuner, and so a model."""
    rows = folder.scores().query("status == 'ok'").itertuples()
    return {(row.dataset, row.method) for row in rows if (row.seed, row.tuner) == repeat}


def _finished_cells(folder: RunFolder, subjects: Subjects) -> list[tuple[str, Recipe]]:
    """Give the run's data sets and methods that were asked for; by default all on images."""
    manifest, path = folder.manifest(), folder.path
    done = _scored(folder, manifest.repeats[0])
    images = [name for name, record in manifest.datasets.items() if record.built_in and name in IMAGE_SETS]
    held = [name for name in images if any((name, method) in done for method in manifest.methods)]
    names = list(dict.fromkeys(subjects.datasets or held))
    if not names or set(names) - set(held):
        raise InputError(f"The image sets in {path} are: {', '.join(held) or 'none'}; give another --run.")
    methods = [method for method in manifest.methods if any((name, method) in done for name in names)]
    own = [method for method in methods if manifest.methods[method].fingerprint != "built-in"]
    if own and not subjects.methods:
        raise InputError(f"{path} does not hold the code of {own[0]}; add --method all FILE.py:{own[0]}.")
    for recipe in (resolve_method(each) for each in subjects.methods if each != "all"):
        if recipe.name not in methods:
            raise InputError(f"{path} has no score of {recipe.name} on those images; run it first.")
    recipes = resolve_methods(subjects.methods or methods)
    if cells := [(name, recipe) for name in names for recipe in recipes if (name, recipe.name) in done]:
        return cells
    raise InputError(f"{path} has no score of a built-in method; name yours with --method FILE.py:Class.")
