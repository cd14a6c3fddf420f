"""Depth, the priors on layer size (as a share of the width) and on skipping, and their temperature."""

from ConfigSpace import ConfigurationSpace, Float

from search_spaces.common import depth, space_of


def space(max_depth: int) -> ConfigurationSpace:
    return space_of(
        depth(max_depth),
        Float("prior_size", (0.02, 1.0), default=0.5),
        Float("prior_skip", (0.1, 0.99), default=0.5),
        Float("temperature", (0.5, 3.0), default=1.0, log=True),
    )
