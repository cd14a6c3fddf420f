import os

os.environ["BENCHMARK_OFFLINE"] = "1"
