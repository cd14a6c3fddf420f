"""The final models of a run on images, for the studies that train nothing."""

import hashlib
from collections.abc import Collection

from benchmark.data.image_sets import IMAGE_SETS
from benchmark.errors import InputError
from benchmark.models.saving import load_model
from benchmark.store.folder import RunFolder
from benchmark.studies.study import Study, Subjects
from benchmark.training.lookup import resolve_method, resolve_methods
from benchmark.training.recipes import Recipe
from benchmark.training.train import FinalModel


class OfSavedModels(Study):
    """It takes the models of the run's first seed and tuner."""

    takes_subjects = True

    def load(self, study: str, subjects: Subjects) -> None:
        if subjects.run is None or subjects.train_images is not None:
            raise InputError(
                f"The {study} study trains nothing: it scores the models of a run on images, from --run DIR."
            )
        folder = RunFolder(subjects.run)
        cells = _finished_cells(folder, subjects)
        self.cells = [f"{recipe.name} on {name}" for name, recipe in cells]
        self.recipes = list(dict.fromkeys(recipe for _, recipe in cells))
        self.models: dict[str, dict[str, FinalModel]] = {name: {} for name, _ in cells}
        self._digests = {name: hashlib.sha256() for name in self.models}
        for name, recipe in cells:
            place, file = folder.model(name, recipe.name, 0), getattr(recipe.code, "path", None)
            self.models[name][recipe.name] = load_model(place, file and f"{file}:{recipe.name}").final
            self._digests[name].update((place / "model.json").read_bytes() + recipe.fingerprint.encode())
        self._preset = folder.manifest().settings["preset"]

    def key(self, name: str, change: str) -> str:
        """Of a piece. Other models make other pieces."""
        return f"{name}-{change}-{self._digests[name].hexdigest()[:8]}"

    def trained(self, names: Collection[str]) -> str:
        """A sentence on the models of these data sets."""
        setups = (next(iter(self.models[name].values())).setup for name in names)
        sizes = (
            f"{s.problem.rows:,} training images, {s.sizes.width} channels, {s.sizes.draws} draws"
            for s in setups
        )
        return f"Models of a {self._preset} run: {'; '.join(dict.fromkeys(sizes))}."


def _finished_cells(folder: RunFolder, subjects: Subjects) -> list[tuple[str, Recipe]]:
    """The run's data sets and methods that were asked for; by default all on images."""
    manifest, scores = folder.manifest(), folder.scores()
    scores = scores[scores["status"] == "ok"]
    done = {
        (row.dataset, row.method)
        for row in scores.itertuples()
        if (row.seed, row.tuner) == manifest.repeats[0]
    }
    images = [name for name, record in manifest.datasets.items() if record.built_in and name in IMAGE_SETS]
    held = [name for name in images if any((name, method) in done for method in manifest.methods)]
    names = list(dict.fromkeys(subjects.datasets or held))
    if not names or set(names) - set(held):
        raise InputError(
            f"The image sets in {folder.path} are: {', '.join(held) or 'none'}; give another --run."
        )
    methods = [method for method in manifest.methods if any((name, method) in done for name in names)]
    for method in () if subjects.methods else methods:
        if manifest.methods[method].fingerprint != "built-in":
            raise InputError(
                f"{folder.path} does not hold the code of {method}; add --method all FILE.py:{method}."
            )
    for recipe in (resolve_method(each) for each in subjects.methods if each != "all"):
        if recipe.name not in methods:
            raise InputError(f"{folder.path} has no score of {recipe.name} on those images; run it first.")
    recipes = resolve_methods(subjects.methods or methods)
    if cells := [(name, recipe) for name in names for recipe in recipes if (name, recipe.name) in done]:
        return cells
    raise InputError(
        f"{folder.path} has no score of a built-in method; name yours with --method FILE.py:Class."
    )
