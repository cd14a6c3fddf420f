"""What is kept only so that the models and pickles of older releases open."""

import hashlib
import importlib
import json
import math
import sys
import types
from dataclasses import replace
from typing import Any

import numpy as np
from safetensors.numpy import save

from analysis.distributions.families import FamilyMixture
from analysis.distributions.mixtures import GaussianMixture, NestedMixture
from analysis.distributions.predictive import Predictive

# A model that lacks one of these was trained before it could be chosen, and so with this value.
_DESIGN = {
    "noise_floor": 1e-4,
    "noise_reach": 3.0,
    "components": 1,
    "mean_share": 0.0,
    "frequencies": [],
    "amplitude": 1.0,
    "most_waves": 0,
    "skips_blend": True,
    "reduces_images": False,
}


def complete_model(stored: dict[str, Any]) -> None:
    """Give the contents of a model.json the old values of the keys that it lacks."""
    stored.setdefault("protocol", 2)
    problem = stored["problem"]
    problem["design"] = _DESIGN | dict(problem).get("design", {})


def floored(predictive: Predictive, least: float) -> Predictive:
    """Apply an older model's floor: no part's density passes that of a Gaussian whose standard deviation is `least`."""
    if not least:
        return predictive
    if isinstance(predictive, NestedMixture):
        floors = (least / predictive.stds[..., None]).astype(np.float32)
        below = (predictive.spreads < floors).any()
        return predictive.with_spreads(np.maximum(predictive.spreads, floors)) if below else predictive
    if isinstance(predictive, GaussianMixture):
        return replace(predictive, stds=np.maximum(predictive.stds, least))
    if isinstance(predictive, FamilyMixture):
        peak = predictive.family.pdf(0, *predictive.shapes)
        return replace(predictive, scale=np.maximum(predictive.scale, least * math.sqrt(2 * math.pi) * peak))
    return predictive


class Relic:
    """Holds the fields of any internal object in the oldest pickles. Its methods serve the outermost, the model."""

    final: Any

    @property
    def code(self) -> tuple[str, str | None, str | None]:
        """The method's name, and the path and the source of a user's."""
        recipe = self.final.setup.recipe
        return recipe.name, recipe.path, recipe.source

    def to_plain(self, fingerprint: str) -> dict[str, Any]:
        """Give the model as a pickle holds it today."""
        final, setup = self.final, self.final.setup
        weights = save(final.state)
        index = {name: value for name, value in vars(self).items() if name != "final"} | {
            "format": 1,
            "protocol": 2,
            "method": setup.recipe.name,
            "config": final.network.config,
            "fingerprint": fingerprint,
            "network_seed": final.network.seed,
            "noise_factor": final.noise_factor,
            "problem": setup.problem,
            "sizes": setup.sizes,
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
        }
        text = json.dumps(index, default=vars)
        return {"index": text, "weights": weights, "code": self.code, "device": vars(setup)["device"]}


# Those pickles name these modules and classes. A class of today that has such a name holds the old fields as well.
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
    try:
        _module = importlib.import_module(f"benchmark.{_name}")
    except ModuleNotFoundError:
        _module = sys.modules[f"benchmark.{_name}"] = types.ModuleType(f"benchmark.{_name}")
    for _class in _classes:
        vars(_module).setdefault(_class, Relic)
