# alias: remove
# ruff: noqa
from benchmark.training.user_code import UserClass as MethodClass

__all__ = ["MethodClass"]
