# alias: remove
# ruff: noqa: F401
from benchmark.data.predefined import MOST_FOLDS, checked_pairs
from benchmark.data.predefined import Predefined as Given
