"""Depth, and c of the Beta(c, 1) prior on each unit's keep probability."""

from ConfigSpace import ConfigurationSpace, Float

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(depth(max_depth), Float("concentration", (1e-4, 10.0), default=0.1, log=True))
