"""One file for each method. What they share is in `core`.

Batched tensors keep their axes in one order: `networks, rows, draws, units`. Gates lack the rows axis.
"""

import functools
import importlib
import sys
import types
from typing import Any

# Stored pickles of `BPD` and of users' classes name these modules, which are now in `core`.
_MOVED = ("base", "likelihood", "model", "network", "problem", "randomness")
_MOVED_BACKBONES = ("backbones.base", "backbones.cnn", "backbones.mlp")


def _from_core(module: str, name: str) -> Any:
    if name.startswith("__"):  # tools ask every module for these, which must not import torch
        raise AttributeError(name)
    return getattr(importlib.import_module(f"methods.core.{module}"), name)


for _name in (*_MOVED, "backbones", *_MOVED_BACKBONES):
    sys.modules[f"methods.{_name}"] = _module = types.ModuleType(f"methods.{_name}")
    vars(_module)["__getattr__"] = functools.partial(_from_core, _name)
