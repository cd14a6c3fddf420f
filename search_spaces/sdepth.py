"""Depth, and the probability that the last block survives."""

from ConfigSpace import ConfigurationSpace, Float

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(depth(max_depth), Float("survival", (0.5, 1.0), default=0.5))
