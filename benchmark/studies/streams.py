from benchmark.studies.continual import StreamSetup  # noqa: F401  # alias: remove
