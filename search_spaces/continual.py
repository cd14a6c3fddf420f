"""The settings of the continual learners. All of them search the factor by which the rate falls with each task."""

from ConfigSpace import ConfigurationSpace, Float
from ConfigSpace.hyperparameters import Hyperparameter

from search_spaces import bpd
from search_spaces.common import space_of


def plain(max_depth: int) -> ConfigurationSpace:
    return _with_decay()


def dropout(max_depth: int) -> ConfigurationSpace:
    return _with_decay(Float("rate", (0.02, 0.6), default=0.25))


def ewc(max_depth: int) -> ConfigurationSpace:
    return _with_decay(_strength())


def beta_process(max_depth: int) -> ConfigurationSpace:
    return _with_decay(*bpd.space(max_depth).values())


def consolidated_beta_process(max_depth: int) -> ConfigurationSpace:
    return _with_decay(*bpd.space(max_depth).values(), _strength())


def _strength() -> Hyperparameter:
    return Float("strength", (1.0, 1e4), default=30.0, log=True)


def _with_decay(*settings: Hyperparameter) -> ConfigurationSpace:
    return space_of(Float("rate_decay", (0.1, 1.0), default=0.6, log=True), *settings)
