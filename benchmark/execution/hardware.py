from benchmark.execution.workers import available_cores, describe_hardware  # noqa: F401  # alias: remove
