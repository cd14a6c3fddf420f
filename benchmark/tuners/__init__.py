"""Tuners: things that ask for trials and are told their scores. Importing this imports none of them."""

TUNERS = {
    "bohb": "benchmark.tuners.bohb:BOHB",
    "hyperband": "benchmark.tuners.bohb:Hyperband",
    "tpe": "benchmark.tuners.tpe:TPE",
    "random": "benchmark.tuners.simple:RandomSearch",
    "default": "benchmark.tuners.simple:Defaults",
}
DEFAULT_TUNER = "bohb"
