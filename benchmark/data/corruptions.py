# alias: remove
# ruff: noqa: F401
from benchmark.data.transforms import CORRUPTIONS, SEVERITIES, corrupt
