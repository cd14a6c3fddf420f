# alias: remove
# ruff: noqa: F401
from benchmark.store.folder import default_folder, refuse_other_protocol
from benchmark.store.manifest import FORMAT, dump, parse, refuse_newer_protocol, write_document
