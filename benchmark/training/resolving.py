# alias: remove
# ruff: noqa
import sys

from benchmark.training.lookup import Given as Given
from benchmark.training.lookup import idle_hooks as idle_hooks
from benchmark.training.lookup import refuse_task as refuse_task
from benchmark.training.lookup import resolve_method as resolve_method
from benchmark.training.lookup import resolve_methods as resolve_methods
from benchmark.training.lookup import stand_in as stand_in
from benchmark.training.lookup import unopened as unopened

sys.modules[__name__] = sys.modules["benchmark.training.lookup"]  # tests patch it

__all__ = ["Given", "idle_hooks", "refuse_task", "resolve_method", "resolve_methods", "stand_in", "unopened"]
