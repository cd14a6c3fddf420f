# alias: remove
# ruff: noqa
from benchmark.training.recipes import choices_of as choices_of
from benchmark.training.recipes import nearest as nearest

__all__ = ["choices_of", "nearest"]
