# alias: remove
# ruff: noqa: F401
from benchmark.store.folder import locked, refuse_fleeting, refuse_occupied
