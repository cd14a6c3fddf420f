"""The built-in methods, by name. Importing this does not import torch."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from methods.base import Method

# The order is that of tables, and fixes each method's colour.
BUILT_IN = {
    "bpd": "methods.bpd:BetaProcessDropout",
    "dropout": "methods.dropout:MCDropout",
    "concrete": "methods.concrete:ConcreteDropout",
    "ibp": "methods.ibp:IndianBuffetDropout",
    "bal": "methods.bal:ArchitectureLearning",
    "sdepth": "methods.sdepth:StochasticDepth",
    "dun": "methods.dun:DepthUncertainty",
    "ensemble": "methods.ensemble:DeepEnsemble",
    "bpd-bic": "methods.bpd_bic:PenalisedBetaProcess",
    "plain": "methods.plain:PlainNetwork",
}

ALL = tuple(BUILT_IN)[:8]
"""What `all` stands for: the paper's method and its seven baselines, whatever else is built in."""

FOR_STUDIES = {
    "lenet": "methods.lenet:DropoutLeNet",
    "continual-bpd": "methods.continual.bpd:ContinualBPD",
    "continual-ewc": "methods.continual.ewc:EWC",
    "continual-ogd": "methods.continual.ogd:OGD",
    "continual-sgd": "methods.continual.sgd:SGD",
    "continual-dropout": "methods.continual.sgd:SGDWithDropout",
}


def built_in(name: str) -> "type[Method]":
    return pkgutil.resolve_name((BUILT_IN | FOR_STUDIES)[name])
