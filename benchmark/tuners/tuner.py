from benchmark.tuners.search import Tuner, resolve_tuner, unchecked_tuner  # noqa: F401  # alias: remove
