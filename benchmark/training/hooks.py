# alias: remove
# ruff: noqa
from benchmark.training.user_steps import finished as finished
from benchmark.training.user_steps import set_attributes as set_attributes

__all__ = ["finished", "set_attributes"]
