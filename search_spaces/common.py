"""The settings that every method searches, over the same ranges."""

from ConfigSpace import ConfigurationSpace, Constant, Float, Integer
from ConfigSpace.hyperparameters import Hyperparameter

COMMON_SETTINGS = ("learning_rate", "weight_decay", "per_input_noise")
LEARNING_RATES = (5e-4, 0.05)

# BOHB needs 2d + 2 results to model d settings, and the first wave of a search on a table has 16.
MAX_DIMENSIONS = 7


def common(
    *, regression: bool, weight_decay: bool, rates: tuple[float, float] = LEARNING_RATES
) -> list[Hyperparameter]:
    """AdamW's rate and decay, and for regression the choice of a shared (0) or per-input (1) noise scale."""
    settings: list[Hyperparameter] = [Float("learning_rate", rates, default=0.01, log=True)]
    if weight_decay:
        settings.append(Float("weight_decay", (1e-3, 2.0), default=0.1, log=True))
    if regression:
        # An integer, because BOHB's density over a categorical is NaN once its good points all agree.
        settings.append(Integer("per_input_noise", (0, 1), default=0))
    return settings


def space_of(*settings: Hyperparameter) -> ConfigurationSpace:
    space = ConfigurationSpace()
    space.add(settings)
    return space


def depth(max_depth: int) -> Hyperparameter:
    """The number of hidden layers, for the methods that do not infer it."""
    if max_depth == 1:
        return Constant("depth", 1)
    return Integer("depth", (1, max_depth), default=min(3, max_depth), log=True)
