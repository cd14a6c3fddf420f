"""The settings that every method searches, over the same ranges."""

from ConfigSpace import ConfigurationSpace, Constant, Float, Integer
from ConfigSpace.hyperparameters import Hyperparameter

from search_spaces.ranges import CommonSpace, LogRange

EMBEDDING = "embedding_frequency"
COMMON_SETTINGS = ("learning_rate", "weight_decay", "per_input_noise", EMBEDDING)

# BOHB needs 2d + 2 results to model d settings, and the first wave of a search on a table has 18.
MAX_DIMENSIONS = 8


def common(
    ranges: CommonSpace, *, regression: bool, weight_decay: bool, embeds: bool
) -> list[Hyperparameter]:
    """AdamW's rate and decay, the embedding's frequency, and the choice of shared (0) or per-input (1) noise."""
    settings = [_logarithmic("learning_rate", ranges.learning_rate)]
    if weight_decay:
        settings.append(_logarithmic("weight_decay", ranges.weight_decay))
    if embeds:
        settings.append(_logarithmic(EMBEDDING, ranges.embedding))
    if regression:
        # An integer, because BOHB's density over a categorical is NaN once its good points all agree.
        settings.append(Integer("per_input_noise", (0, 1), default=ranges.per_input_noise))
    return settings


def _logarithmic(name: str, limits: LogRange) -> Hyperparameter:
    return Float(name, (limits.lower, limits.upper), default=limits.default, log=True)


def space_of(*settings: Hyperparameter) -> ConfigurationSpace:
    space = ConfigurationSpace()
    space.add(settings)
    return space


def depth(max_depth: int, name: str = "depth") -> Hyperparameter:
    """The number of hidden layers, for the methods that do not infer it."""
    if max_depth == 1:
        return Constant(name, 1)
    return Integer(name, (1, max_depth), default=min(3, max_depth), log=True)
