"""A saved model: a folder with model.json and a safetensors file. Loading runs nothing from either."""

import hashlib
import json
import os
import re
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from analysis.files import write_atomically
from benchmark.cells.final import FinalModel
from benchmark.datasets.schema import Schema
from benchmark.errors import InputError, MethodError
from benchmark.features.encoder import Encoder
from benchmark.learners.learner import Network
from benchmark.learners.recipes import Recipe, resolve_method
from benchmark.learners.runtime import resolve_device
from benchmark.learners.setup import Setup
from benchmark.models.pipeline import Pipeline
from benchmark.presets import Bracket, Sizes
from benchmark.store.environment import describe_versions
from benchmark.store.manifest import PROTOCOL
from methods.problem import Problem
from methods.registry import BUILT_IN

FORMAT = 1
_INDEX = "model.json"


def check_destination(folder: Path) -> None:
    """A model may replace another model, and nothing else."""
    if (folder / _INDEX).is_file():
        try:
            is_ours = "weights_sha256" in json.loads((folder / _INDEX).read_bytes())
        except (ValueError, TypeError):
            is_ours = False
    else:
        is_ours = all(path.match("weights-*.safetensors") for path in folder.glob("[!.]*"))
    if not is_ours or any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} is neither a saved model nor an empty or new folder; give another place.")
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {nearest}; give another place for the model.")


def save_model(model: Pipeline, folder: Path) -> None:
    """The weights are named by their hash and the index is written last, so an older model is whole until then."""
    check_destination(folder)
    final, weights = model.final, save(model.final.state)
    digest = hashlib.sha256(weights).hexdigest()
    index = {
        "format": FORMAT,
        "protocol": PROTOCOL,
        "method": final.setup.recipe.name,
        "fingerprint": final.setup.recipe.fingerprint,
        "preset": model.preset,
        "seed": model.seed,
        "depth": model.depth,
        "scores": model.scores,
        "config": dict(final.network.config),
        "network_seed": final.network.seed,
        "noise_factor": final.noise_factor,
        "problem": asdict(final.setup.problem),
        "sizes": asdict(final.setup.sizes),
        "labels": model.labels,
        "schema": model.schema.to_json(),
        "encoder": model.encoder.to_json(),
        "weights_sha256": digest,
        "versions": describe_versions(),
    }
    text = json.dumps(index, indent=1, allow_nan=False) + "\n"
    write_atomically(_weights_path(folder, digest), weights)
    write_atomically(folder / _INDEX, text)
    for path in set(folder.glob("weights-*.safetensors")) - {_weights_path(folder, digest)}:
        path.unlink()


def load_model(folder: Path, method: str | None = None, device: str = "cpu") -> Pipeline:
    """`method` names the code of a model that was fitted with a user's own method."""
    if not (folder / _INDEX).is_file():
        raise InputError(f"{folder} is not a saved model: it has no {_INDEX}.")
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        if index["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {index['format']}, newer than {FORMAT}; upgrade depthbench."
            )
        model = _model(
            index, _weights(folder, index["weights_sha256"]), _recipe(index["method"], method), device
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"The model in {folder} is damaged ({error!r}); restore it or fit it again."
        ) from error
    try:
        model.final.predict(np.zeros((1, *model.encoder.input_shape), dtype=np.float32))
    except MethodError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"The weights in {folder} do not fit their method ({cause}); fit it again."
        ) from error
    if model.final.setup.recipe.fingerprint != index.get("fingerprint"):
        warnings.warn(
            f"{method} has been edited since {folder} was fitted; predictions may differ.", stacklevel=3
        )
    return model


def _model(index: dict[str, Any], state: dict[str, np.ndarray], recipe: Recipe, device: str) -> Pipeline:
    schema, encoder = Schema.from_json(index["schema"]), Encoder.from_json(index["encoder"])
    problem = Problem(**{**index["problem"], "input_shape": tuple(index["problem"]["input_shape"])})
    brackets = tuple(Bracket(tuple(b["waves"]), tuple(b["promoted"])) for b in index["sizes"]["brackets"])
    sizes = Sizes(**{**index["sizes"], "budgets": tuple(index["sizes"]["budgets"]), "brackets": brackets})
    if (problem.input_shape, problem.classes) != (encoder.input_shape, len(index["labels"])):
        raise ValueError("its network, preprocessing and labels do not agree")
    if not float(index["noise_factor"]) > 0:
        raise ValueError("its noise factor is not positive")
    final = FinalModel(
        Setup(recipe, problem, sizes, resolve_device(device), pixels=encoder.pixels()),
        Network(index["config"], index["network_seed"]),
        state,
        float(index["noise_factor"]),
    )
    labels = tuple(index["labels"])
    return Pipeline(
        final, schema, encoder, labels, index["preset"], index["seed"], index["depth"], index["scores"]
    )


def _recipe(saved: str, given: str | None) -> Recipe:
    if given is None and saved not in BUILT_IN:
        raise InputError(
            f"The model was fitted with the method {saved!r}, whose code it does not hold; "
            "name that with --method FILE.py:Class (`method=` in Python)."
        )
    recipe = resolve_method(given or saved)
    if recipe.name != saved:
        raise InputError(f"The model was fitted with the method {saved!r}, not {recipe.name!r}.")
    return recipe


def _weights(folder: Path, digest: str) -> dict[str, np.ndarray]:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise ValueError("weights_sha256 is not a hash")
    path = _weights_path(folder, digest)
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(f"{path} is missing or damaged; restore it or fit the model again.")
    return load(content)


def _weights_path(folder: Path, digest: str) -> Path:
    return folder / f"weights-{digest[:12]}.safetensors"
