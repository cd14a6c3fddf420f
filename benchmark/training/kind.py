# alias: remove
# ruff: noqa
from benchmark.training.recipes import style_of as kind_of

__all__ = ["kind_of"]
