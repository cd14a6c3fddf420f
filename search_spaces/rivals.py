"""The rivals' settings. Each range holds the values that the method's own paper tries."""

from ConfigSpace import ConfigurationSpace, Float, Integer

from search_spaces.common import depth, space_of

_MOST_SHRINKAGE = 0.5


def catboost(max_depth: int) -> ConfigurationSpace:
    return space_of(
        Float("shrinkage", (0.001, 0.2), default=0.02, log=True),
        Integer("tree_depth", (3, 8), default=6),
        Float("leaf_penalty", (0.1, 100), default=3, log=True),
        Float("random_strength", (0.1, 20), default=1, log=True),
    )


def ngboost(max_depth: int) -> ConfigurationSpace:
    return space_of(
        Float("shrinkage", (0.003, 0.2), default=0.02, log=True),
        Integer("tree_depth", (2, 10), default=3),
        Integer("leaf_rows", (1, 30), default=1, log=True),
        Float("row_share", (0.3, 1), default=1),
    )


def cqr(max_depth: int) -> ConfigurationSpace:
    """The method fits any model of quantiles, so these ranges lie around the defaults of scikit-learn's trees."""
    return space_of(
        Float("shrinkage", (0.01, 0.3), default=0.05, log=True),
        Integer("leaves", (4, 64), default=15, log=True),
        Integer("leaf_rows", (3, 60), default=20, log=True),
        Float("column_share", (0.3, 1), default=1),
    )


def gp(max_depth: int) -> ConfigurationSpace:
    """`pooling` is the precision of a prior that draws the logarithms of the length scales to their mean."""
    smoothness = Integer("smoothness", (0, 3), default=2)
    return space_of(smoothness, Float("pooling", (0.01, 30), default=0.1, log=True))


def laplace(max_depth: int) -> ConfigurationSpace:
    return space_of(depth(max_depth), Float("prior_precision", (0.01, 1e4), default=1, log=True))


def boosting(trees: int, shrinkage: float, effort: float) -> tuple[int, float]:
    """Fewer trees take longer steps, so that a cheap trial goes as far as the whole one and foretells its score."""
    return max(1, round(trees * effort)), min(shrinkage / effort, _MOST_SHRINKAGE)
