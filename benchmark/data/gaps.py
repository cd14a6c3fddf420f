# alias: remove
# ruff: noqa: F401
from benchmark.data.predefined import GAP_FILES as FILES
from benchmark.data.predefined import Gap
