"""The settings of the continual learners. All of them search how far their rate falls by the last task."""

from ConfigSpace import ConfigurationSpace, Float
from ConfigSpace.hyperparameters import Hyperparameter

from search_spaces.common import depth, space_of
from search_spaces.ranges import LogRange

LEARNING_RATES = LogRange(0.03, 0.5, default=0.03)
"""Of SGD on the first task."""


def plain(max_depth: int) -> ConfigurationSpace:
    return _with_decay(depth(max_depth))


def dropout(max_depth: int) -> ConfigurationSpace:
    return _with_decay(depth(max_depth), Float("rate", (0.005, 0.6), default=0.25))


def ewc(max_depth: int) -> ConfigurationSpace:
    return _with_decay(depth(max_depth), _strength())


def beta_process(max_depth: int) -> ConfigurationSpace:
    """The ranges hold those of the authors' later work: priors from Beta(75, 300) to Beta(300, 200), which are 2.4 and
    8.5 layers deep at a width of 100, temperatures of 0.1 to 0.3, and structure rates of 0.03 to 0.2.

    Far lower rates keep a layer's gates from all opening, and so keep its dropout.
    """
    return _with_decay(
        Float("prior_depth", (1.5, 16.0), default=2.4, log=True),
        Float("beta", (3.0, 400.0), default=5.0, log=True),
        Float("temperature", (0.1, 1.0), default=0.5, log=True),
        Float("structure_rate", (5e-5, 0.2), default=0.02, log=True),
    )


def growing(max_depth: int) -> ConfigurationSpace:
    return space_of(*beta_process(max_depth).values(), _strength())


def _strength() -> Hyperparameter:
    return Float("strength", (0.1, 300.0), default=30.0, log=True)


def _with_decay(*settings: Hyperparameter) -> ConfigurationSpace:
    """`last_travel` is the last task's rate times its steps. Forgetting follows that product, so a value found
    at a small budget still holds at a large one, where a factor of decay would not."""
    return space_of(Float("last_travel", (0.3, 100.0), default=10.0, log=True), *settings)
