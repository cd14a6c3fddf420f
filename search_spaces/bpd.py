"""The Beta(alpha, beta) prior on each stick weight and the temperature of the gates. Depth is inferred."""

from ConfigSpace import ConfigurationSpace, Float
from ConfigSpace.hyperparameters import Hyperparameter

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    """The prior's depth is searched as a baseline's depth is, and alpha follows from it."""
    beta = Float("beta", (0.2, 10.0), default=2.0, log=True)
    return space_of(depth(max_depth, "prior_depth"), beta, temperature())


def temperature() -> Hyperparameter:
    return Float("temperature", (0.05, 1.0), default=0.5, log=True)
