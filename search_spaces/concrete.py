"""Depth, and the weight prior's length scale, which takes the place of the weight decay."""

from ConfigSpace import ConfigurationSpace, Float

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(depth(max_depth), Float("length_scale", (0.01, 30.0), default=1.0, log=True))
