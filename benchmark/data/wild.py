# alias: remove
# ruff: noqa: F401
from benchmark.data.encoder import MOST_CODED_TARGETS, is_wild
