"""The weight of BIC's penalty, where 1 is the criterion itself, and the temperature of the gates."""

from ConfigSpace import ConfigurationSpace, Float

from search_spaces.bpd import temperature
from search_spaces.common import space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(Float("penalty", (0.3, 3.0), default=1.0, log=True), temperature())
