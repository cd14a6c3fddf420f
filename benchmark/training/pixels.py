from benchmark.training.batches import as_inputs  # noqa: F401  # alias: remove
