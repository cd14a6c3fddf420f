"""Has the kernel ready before any worker starts, so that it is compiled once, and the wait is explained."""

import functools
from collections.abc import Callable

from benchmark.training.easy import easy_problem
from benchmark.training.learner import Network
from benchmark.training.recipes import Recipe, defaults_of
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
    setup, rows = easy_problem(Recipe("bpd"), "regression", images=False)
    learner = setup.learner([Network(defaults_of(setup.space()), 0, rows)])
    learner.advance(1)
    learner.predict([rows.inputs], 1)
