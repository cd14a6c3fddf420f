# alias: remove
# ruff: noqa: F401
from benchmark.store.folder import folder_name
