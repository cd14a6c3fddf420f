"""The Beta(alpha, beta) prior on each stick weight and the temperature of the gates. Depth is inferred."""

from ConfigSpace import ConfigurationSpace, Float

from search_spaces.common import space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(
        Float("alpha", (0.5, 50.0), default=1.1, log=True),
        Float("beta", (0.2, 10.0), default=2.0, log=True),
        Float("temperature", (0.05, 1.0), default=0.5, log=True),
    )
