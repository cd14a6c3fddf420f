# alias: remove
# ruff: noqa
import sys

from benchmark.training.setup import build_model as build_model
from benchmark.training.setup import make_model as make_model
from benchmark.training.setup import make_trainer as make_trainer

sys.modules[__name__] = sys.modules["benchmark.training.setup"]  # tests patch it

__all__ = ["build_model", "make_model", "make_trainer"]
