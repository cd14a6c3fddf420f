"""The greatest depth that the posterior over depths covers."""

from ConfigSpace import ConfigurationSpace

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(depth(max_depth))
