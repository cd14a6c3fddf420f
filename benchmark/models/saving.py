"""A saved model: a folder with model.json and a safetensors file. Loading runs nothing from either."""

import hashlib
import json
import os
import re
import warnings
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from filelock import FileLock
from safetensors.numpy import load, save

from analysis.distributions.calibration import Calibration
from analysis.files import write_atomically
from benchmark.data.dataset import Schema
from benchmark.data.encoder import Encoder
from benchmark.data.widening import Widening
from benchmark.errors import InputError, MethodError
from benchmark.models.pipeline import Known, Label, Pipeline
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.store.folder import refuse_fleeting
from benchmark.store.manifest import FORMAT, describe_versions, dump, parse, refuse_newer_protocol
from benchmark.store.older import Relic, complete_model
from benchmark.training.learner import Conditions, Network, section
from benchmark.training.lookup import Given, resolve_method
from benchmark.training.recipes import Recipe
from benchmark.training.runtime import resolve_device
from benchmark.training.setup import Setup
from benchmark.training.train import FinalModel
from benchmark.training.user_code import Helper, UserClass, UserFile
from methods.core.problem import Problem
from methods.core.registry import BUILT_IN

_INDEX = "model.json"
PAGE = "report.html"
_SHARED = ("encoder", "labels", "preset", "seed", "depth", "scores", "calibration", "known")
"""The fields that a `Pipeline` and its `Index` both have."""


@dataclass(frozen=True, kw_only=True)
class Index:
    """What model.json holds. Keep the order of its keys: a study names its pieces by the file's hash."""

    newest_format: ClassVar[int] = 3
    format: int = FORMAT
    """2 if it is a pool or is calibrated, and 3 if it widens, which an earlier version would pass over."""
    protocol: int
    method: str
    fingerprint: str | None = None
    imports: str = ""
    preset: str
    seed: int
    depth: float | None
    scores: dict[str, float]
    config: dict[str, Any]
    network_seed: int
    noise_factor: float
    problem: Problem
    sizes: Sizes
    labels: tuple[Label, ...]
    schema: dict[str, Any]
    encoder: Encoder
    weights_sha256: str
    versions: dict[str, str] = field(default_factory=dict)
    other_seeds: tuple[int, ...] = ()
    """Of the further networks of a pool, whose weights have the prefixes `pool1/`, `pool2/` and so on."""
    calibration: Calibration = field(default_factory=Calibration)
    known: tuple[Known, ...] = ()

    def __post_init__(self) -> None:
        if (self.problem.input_shape, self.problem.classes) != (self.encoder.input_shape, len(self.labels)):
            raise ValueError("its network, preprocessing and labels do not agree")
        if not set(self.problem.numbers) <= set(range(self.problem.input_shape[0])):
            raise ValueError("it embeds features that it does not have")
        if len(self.known) not in (0, len(self.encoder.columns)):
            raise ValueError("its ranges are not those of its columns")
        if not self.noise_factor > 0:
            raise ValueError("its noise factor is not positive")
        if not re.fullmatch("[0-9a-f]{64}", self.weights_sha256):
            raise ValueError("weights_sha256 is not a hash")


def check_destination(folder: Path) -> None:
    """A model may replace another model, and nothing else."""
    refuse_fleeting(folder)
    present = list(folder.glob("[!.]*"))  # listed once, because another save may be adding to it
    if folder / _INDEX in present:
        try:
            is_ours = "weights_sha256" in json.loads((folder / _INDEX).read_bytes())
        except (ValueError, TypeError, IsADirectoryError):
            is_ours = False
    else:
        is_ours = all(path.match("weights-*.safetensors") for path in present)
    if not is_ours or any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} is neither a saved model nor an empty or new folder; give another place.")
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {nearest}; give another place for the model.")


def save_model(model: Pipeline, folder: Path) -> None:
    """The weights are named by their hash and the index is written last, so an older model is whole until then."""
    check_destination(folder)
    index, weights = pack(model)
    kept = _weights_path(folder, hashlib.sha256(weights).hexdigest())
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # or two saves could delete each other's weights
        write_atomically(kept, weights)
        if (folder / PAGE).exists() and (folder / _INDEX).read_bytes() != index.encode():
            (folder / PAGE).unlink()  # it told of another model
        write_atomically(folder / _INDEX, index)
        for path in set(folder.glob("weights-*.safetensors")) - {kept}:
            path.unlink()


def load_model(folder: Path, method: Given | None = None, device: str = "cpu") -> Pipeline:
    """`method` names the code of a model that was fitted with a user's own method."""
    if not (folder / _INDEX).is_file():
        raise InputError(f"{folder} is not a saved model: it has no {_INDEX}.")
    text = (folder / _INDEX).read_bytes()
    index = _read_index(text, folder / _INDEX)
    path = _weights_path(folder, index.weights_sha256)
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != index.weights_sha256:
        raise InputError(f"{path} is missing or damaged; restore it or fit the model again.")
    model = unpack(text.decode(), weights, _recipe(index, method), resolve_device(device))
    try:
        row = np.zeros((1, *model.encoder.input_shape), dtype=np.float32)
        model.networks.predict([row] * (1 + len(model.others)))
    except MethodError as error:
        cause = f"do not fit their method ({str(error).splitlines()[0]})"
        raise InputError(f"The weights in {folder} {cause}; fit it again.") from error
    recipe = model.final.setup.recipe
    if recipe.fingerprint != index.fingerprint or index.imports not in ("", recipe.imports):
        edited = f"{recipe.name} has been edited since {folder} was fitted; predictions may differ."
        warnings.warn(edited, stacklevel=3)
    return model


def pack(model: Pipeline) -> tuple[str, bytes]:
    """The contents of a saved model's two files."""
    if model.files:
        return model.files
    final, setup = model.final, model.final.setup
    others = {f"pool{n}/{k}": v for n, each in enumerate(model.others, 1) for k, v in each.state.items()}
    widening = {f"widening/{k}": v for k, v in model.widening.arrays().items()} if model.widening else {}
    weights = save(final.state | others | widening)
    is_plain = model.calibration == Calibration() and not model.known
    index = Index(
        **{name: getattr(model, name) for name in _SHARED},
        format=3 if widening else FORMAT if is_plain else 2,
        protocol=setup.protocol.number,
        method=setup.recipe.name,
        fingerprint=setup.recipe.fingerprint,
        imports=setup.recipe.imports,
        config=dict(final.network.config),
        network_seed=final.network.seed,
        noise_factor=final.noise_factor,
        problem=setup.problem,
        sizes=setup.sizes,
        schema=model.schema.to_json(),
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        versions=describe_versions(),
        other_seeds=tuple(each.network.seed for each in model.others),
    )
    return dump(index), weights


def unpack(text: str, weights: bytes, recipe: Recipe, device: str) -> Pipeline:
    """An older model predicts as it did, because its index holds all that a prediction depends on."""
    index = _read_index(text, _INDEX)
    conditions = Conditions(PROTOCOL, index.seed, device)
    setup = Setup(recipe, index.problem, index.sizes, conditions, index.encoder.pixels())
    stored = load(weights)
    states = [{k: v for k, v in stored.items() if not re.match(r"(pool\d+|widening)/", k)}]
    states += [section(stored, f"pool{n + 1}/") for n in range(len(index.other_seeds))]
    networks = [Network(index.config, seed) for seed in (index.network_seed, *index.other_seeds)]
    pairs = zip(networks, states, strict=True)
    final, *others = (FinalModel(setup, network, state, index.noise_factor) for network, state in pairs)
    shared = {name: getattr(index, name) for name in _SHARED}
    if arrays := section(stored, "widening/"):
        shared["widening"] = Widening.from_arrays(arrays)
    return Pipeline(final, Schema.from_json(index.schema), tuple(others), **shared, files=(text, weights))


def _read_index(text: str | bytes, source: Path | str) -> Index:
    index = parse(text, Index, source, complete_model)
    refuse_newer_protocol(index.protocol, source)
    return index


def _recipe(index: Index, given: Given | None) -> Recipe:
    saved = index.method  # a user's method may have the name of a later built-in one
    is_ours = saved in BUILT_IN and index.fingerprint in (None, Recipe(saved).fingerprint)
    if given is None and not is_ours:
        raise InputError(
            f"The model was fitted with the method {saved!r}, whose code it does not hold; "
            "name that with --method FILE.py:Class (`method=` in Python)."
        )
    recipe = resolve_method(given or saved)
    if recipe.name != saved:
        raise InputError(f"The model was fitted with the method {saved!r}, not {recipe.name!r}.")
    return recipe


def _weights_path(folder: Path, digest: str) -> Path:
    return folder / f"weights-{digest[:12]}.safetensors"


def to_plain(model: Pipeline) -> dict[str, Any]:
    """Give a model for a pickle, as plain values, so that no pickle names a class that may move.

    These are the two files of a saved model, and any code of the user's.
    """
    (index, weights), setup = pack(model), model.final.setup
    plain, code = {"index": index, "weights": weights, "device": setup.device}, setup.recipe.code
    if isinstance(code, UserFile):
        helpers = list(map(astuple, code.helpers))
        return plain | {"code": (code.name, code.path, code.source), "helpers": helpers}
    return plain | {"code": (setup.recipe.name, None, None), "class": code and code.cls}


def from_plain(plain: Any) -> Pipeline:
    if isinstance(plain, Relic):
        plain = plain.to_plain(_pickled_recipe({"code": plain.code}).fingerprint)
    device = plain["device"] if torch.cuda.is_available() else "cpu"
    return unpack(plain["index"], plain["weights"], _pickled_recipe(plain), device)


def _pickled_recipe(plain: dict[str, Any]) -> Recipe:
    name, path, source = plain["code"]
    if path:
        helpers = tuple(Helper(*each) for each in plain.get("helpers", ()))
        return Recipe(name, UserFile(name, path, source, helpers))
    return Recipe(name, UserClass.of(plain["class"]) if plain.get("class") else None)
