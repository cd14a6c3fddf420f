# alias: remove
# ruff: noqa: F401
from benchmark.data.dataset import UNSEEN, Column, Schema
