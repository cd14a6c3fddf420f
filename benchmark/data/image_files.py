# alias: remove
# ruff: noqa: F401
from benchmark.data.image_sets import CIFAR10_C
