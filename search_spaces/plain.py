"""The depth of a plain network, or of an ensemble's members."""

from ConfigSpace import ConfigurationSpace

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(depth(max_depth))
