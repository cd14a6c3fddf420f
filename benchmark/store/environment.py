# alias: remove
# ruff: noqa: F401
from benchmark.store.manifest import describe_environment, describe_versions
