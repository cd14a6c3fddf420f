"""Has the kernel ready before any worker starts, so that it is compiled once, and the wait is explained."""

import functools
from collections.abc import Callable

import numpy as np

from benchmark.protocol import PROTOCOL
from benchmark.training.learner import Conditions, Network, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from methods.core.problem import Problem
from methods.kernel.compiling import noticing_compilation

_NOTICE = (
    "Compiling the training kernel for this processor. It takes some seconds, and is kept for later runs."
)


def prepare_kernel(say: Callable[[str], object]) -> None:
    """Load the kernel from its cache, or else say that it is being compiled."""
    with noticing_compilation(lambda: say(_NOTICE)):
        _use_every_part()


@functools.cache
def _use_every_part() -> None:
    problem = Problem("regression", (1,), 0, rows=1, width=1, max_depth=1)
    setup = Setup(Recipe("bpd"), problem, PROTOCOL.preset("smoke").small, Conditions(PROTOCOL))
    rows = Rows(np.zeros((1, 1), np.float32), np.zeros(1, np.float32))
    learner = setup.learner([Network(setup.recipe.defaults(problem.task, 2, PROTOCOL), 0, rows)])
    learner.advance(1)
    learner.predict([rows.inputs], 1)
