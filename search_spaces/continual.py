"""The settings of the continual learners. All of them search how far their rate falls by the last task."""

from ConfigSpace import ConfigurationSpace, Float
from ConfigSpace.hyperparameters import Hyperparameter

from search_spaces.common import depth, space_of
from search_spaces.ranges import LogRange

LEARNING_RATES = LogRange(0.01, 0.3, default=0.01)
"""Of SGD on the first task."""


def plain(max_depth: int) -> ConfigurationSpace:
    return _with_decay(depth(max_depth))


def dropout(max_depth: int) -> ConfigurationSpace:
    return _with_decay(depth(max_depth), Float("rate", (0.02, 0.6), default=0.25))


def ewc(max_depth: int) -> ConfigurationSpace:
    return _with_decay(depth(max_depth), _strength())


def beta_process(max_depth: int) -> ConfigurationSpace:
    """Sparser priors than `bpd` has for one task: where E[nu] is near 1, every spare layer is live at once."""
    return _with_decay(
        Float("alpha", (0.5, 8.0), default=1.1, log=True),
        Float("beta", (1.0, 20.0), default=5.0, log=True),
        Float("temperature", (0.05, 1.0), default=0.5, log=True),
    )


def growing(max_depth: int) -> ConfigurationSpace:
    return space_of(*beta_process(max_depth).values(), _strength())


def _strength() -> Hyperparameter:
    return Float("strength", (1.0, 1e3), default=30.0, log=True)


def _with_decay(*settings: Hyperparameter) -> ConfigurationSpace:
    """`last_travel` is the last task's rate times its steps. Forgetting follows that product, so a value found
    at a small budget still holds at a large one, where a factor of decay would not."""
    return space_of(Float("last_travel", (1.0, 100.0), default=10.0, log=True), *settings)
