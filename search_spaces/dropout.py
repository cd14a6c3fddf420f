"""Depth, and the probability that a unit is dropped."""

from ConfigSpace import ConfigurationSpace, Float

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(depth(max_depth), Float("rate", (1e-3, 0.5), default=0.05, log=True))
