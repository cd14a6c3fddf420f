"""A model inside a pickle: plain values, so that no pickle names a class that may move."""

from dataclasses import astuple
from typing import Any

import torch

from benchmark.models.pipeline import Pipeline
from benchmark.models.saving import pack, unpack
from benchmark.store.older import Relic
from benchmark.training.recipes import Recipe
from benchmark.training.user_code import Helper, UserClass, UserFile


def to_plain(model: Pipeline) -> dict[str, Any]:
    """The two files of a saved model, and any code of the user's."""
    (index, weights), setup = pack(model), model.final.setup
    plain, code = {"index": index, "weights": weights, "device": setup.device}, setup.recipe.code
    if isinstance(code, UserFile):
        return plain | {
            "code": (code.name, code.path, code.source),
            "helpers": list(map(astuple, code.helpers)),
        }
    return plain | {"code": (setup.recipe.name, None, None), "class": code and code.cls}


def from_plain(plain: Any) -> Pipeline:
    if isinstance(plain, Relic):
        plain = plain.to_plain(_recipe({"code": plain.code}).fingerprint)
    device = plain["device"] if torch.cuda.is_available() else "cpu"
    return unpack(plain["index"], plain["weights"], _recipe(plain), device)


def _recipe(plain: dict[str, Any]) -> Recipe:
    name, path, source = plain["code"]
    if path:
        return Recipe(
            name, UserFile(name, path, source, tuple(Helper(*each) for each in plain.get("helpers", ())))
        )
    return Recipe(name, UserClass.of(plain["class"]) if plain.get("class") else None)
