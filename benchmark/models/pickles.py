"""A model inside a pickle: plain values, so that no pickle names a class that may move."""

import hashlib
import json
import sys
import types
from dataclasses import astuple
from typing import Any

import torch
from safetensors.numpy import save

from benchmark.learners.classes import MethodClass
from benchmark.learners.files import Helper, MethodFile
from benchmark.learners.recipes import Recipe
from benchmark.models.pipeline import Pipeline
from benchmark.models.saving import pack, unpack


def to_plain(model: Pipeline) -> dict[str, Any]:
    """The two files of a saved model, and any code of the user's."""
    (index, weights), setup = pack(model), model.final.setup
    plain, code = {"index": index, "weights": weights, "device": setup.device}, setup.recipe.code
    if isinstance(code, MethodFile):
        return plain | {
            "code": (code.name, code.path, code.source),
            "helpers": list(map(astuple, code.helpers)),
        }
    return plain | {"code": (setup.recipe.name, None, None), "class": code and code.cls}


def from_plain(plain: Any) -> Pipeline:
    plain = _from_relic(plain) if isinstance(plain, _Relic) else plain
    device = plain["device"] if torch.cuda.is_available() else "cpu"
    return unpack(plain["index"], plain["weights"], _recipe(plain), device)


def _recipe(plain: dict[str, Any]) -> Recipe:
    name, path, source = plain["code"]
    if path:
        return Recipe(
            name, MethodFile(name, path, source, tuple(Helper(*each) for each in plain.get("helpers", ())))
        )
    return Recipe(name, MethodClass.of(plain["class"]) if plain.get("class") else None)


# Version 0.1.0 pickled its internal objects. Their classes now all stand for one that only holds their fields.
class _Relic:
    pass


_RELICS = {
    "data.dataset": ("Augmentation",),
    "data.encoding": ("ColumnEncoding", "Encoder", "Pixels"),
    "data.schema": ("Column", "Schema"),
    "models.fitted": ("FittedModel",),
    "recipes": ("Recipe",),
    "training.learner": ("Network",),
    "training.setup": ("Setup",),
    "tuning.final": ("FinalModel",),
}
for _name, _classes in _RELICS.items():
    sys.modules[f"benchmark.{_name}"] = _module = types.ModuleType(f"benchmark.{_name}")
    vars(_module).update(dict.fromkeys(_classes, _Relic))


def _from_relic(model: Any) -> dict[str, Any]:
    final, setup, weights = model.final, model.final.setup, save(model.final.state)
    code = (setup.recipe.name, setup.recipe.path, setup.recipe.source)
    index = {name: value for name, value in vars(model).items() if name != "final"} | {
        "format": 1,
        "protocol": 2,
        "method": setup.recipe.name,
        "config": final.network.config,
        "fingerprint": _recipe({"code": code}).fingerprint,
        "network_seed": final.network.seed,
        "noise_factor": final.noise_factor,
        "problem": setup.problem,
        "sizes": setup.sizes,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    return {
        "index": json.dumps(index, default=vars),
        "weights": weights,
        "code": code,
        "device": setup.device,
    }
