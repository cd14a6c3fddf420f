"""The built-in networks' own settings. `max_depth` is the most hidden layers that a network may have."""

from ConfigSpace import ConfigurationSpace, Float
from ConfigSpace.hyperparameters import Hyperparameter

from search_spaces.common import depth, space_of


def bpd(max_depth: int) -> ConfigurationSpace:
    """Search the Beta(alpha, beta) prior on each stick weight, and the temperature of the gates.

    Depth is inferred. The prior's depth is searched as a baseline's depth is, and alpha follows from it.
    """
    beta = Float("beta", (0.2, 10.0), default=2.0, log=True)
    return space_of(depth(max_depth, "prior_depth"), beta, _temperature())


def bpd_bic(max_depth: int) -> ConfigurationSpace:
    """Search the weight of BIC's penalty, where 1 is the criterion itself, and the temperature of the gates.

    The whole criterion shuts layers before they have learnt to be of use, so it is the most that is tried.
    """
    return space_of(Float("penalty", (0.03, 1.0), default=0.1, log=True), _temperature())


def dropout(max_depth: int) -> ConfigurationSpace:
    """Search depth, and the probability that a unit is dropped."""
    return space_of(depth(max_depth), Float("rate", (1e-3, 0.5), default=0.05, log=True))


def concrete(max_depth: int) -> ConfigurationSpace:
    """Search depth, and the weight prior's length scale, which takes the place of the weight decay."""
    return space_of(depth(max_depth), Float("length_scale", (0.01, 30.0), default=1.0, log=True))


def ibp(max_depth: int) -> ConfigurationSpace:
    """Search depth, and c of the Beta(c, 1) prior on each unit's keep probability."""
    return space_of(depth(max_depth), Float("concentration", (1e-4, 10.0), default=0.1, log=True))


def bal(max_depth: int) -> ConfigurationSpace:
    """Search depth, the priors on layer size (as a share of the width) and on skipping, and their temperature."""
    return space_of(
        depth(max_depth),
        Float("prior_size", (0.02, 1.0), default=0.5),
        Float("prior_skip", (0.1, 0.99), default=0.5),
        Float("temperature", (0.5, 3.0), default=1.0, log=True),
    )


def sdepth(max_depth: int) -> ConfigurationSpace:
    """Search depth, and the probability that the last block survives."""
    return space_of(depth(max_depth), Float("survival", (0.5, 1.0), default=0.5))


def dun(max_depth: int) -> ConfigurationSpace:
    """Search the greatest depth that the posterior over depths covers."""
    return space_of(depth(max_depth))


def plain(max_depth: int) -> ConfigurationSpace:
    """Search the depth of a plain network, or of an ensemble's members."""
    return space_of(depth(max_depth))


def _temperature() -> Hyperparameter:
    return Float("temperature", (0.05, 1.0), default=0.5, log=True)
