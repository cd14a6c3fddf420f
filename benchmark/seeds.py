from benchmark.protocol import derive_seed  # noqa: F401  # alias: remove
