# alias: remove
# ruff: noqa: F401
from benchmark.reading.results import read_predictions
