"""The built-in methods, by name. Importing this does not import torch."""

import pkgutil
from collections.abc import Iterable
from typing import Any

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
    "catboost": "methods.rivals.catboost:CatBoost",
    "ngboost": "methods.rivals.ngboost:NGBoost",
    "gp": "methods.rivals.gp:GaussianProcess",
    "laplace": "methods.rivals.laplace:LastLayerLaplace",
    "cqr": "methods.rivals.cqr:ConformalQuantiles",
    "bpd-aware": "methods.bpd_aware:NoveltyAwareBetaProcess",
}

ALL = tuple(BUILT_IN)[:8]
"""What `all` stands for: the paper's method and its seven baselines, whatever else is built in."""

FOR_STUDIES = {
    "bpd-gate-kl": "methods.studies.ablations:WithGateKL",
    "bpd-alternating": "methods.studies.ablations:Alternating",
    "lenet": "methods.studies.lenet:DropoutLeNet",
    "poster": "methods.studies.lenet:PosterLeNet",
    "continual-bpd": "methods.studies.continual:ContinualBPD",
    "continual-bpd-fresh": "methods.studies.continual:FreshPrior",
    "continual-bpd-growing": "methods.studies.continual:Growing",
    "continual-ewc": "methods.studies.continual:EWC",
    "continual-ogd": "methods.studies.continual:OGD",
    "continual-sgd": "methods.studies.continual:SGD",
    "continual-dropout": "methods.studies.continual:SGDWithDropout",
}


def expanded(methods: Iterable[Any]) -> tuple[Any, ...]:
    """Give each method once, in the order given, with the paper's eight in the place of `all`."""
    return tuple(dict.fromkeys(each for name in methods for each in (ALL if name == "all" else [name])))


def built_in(name: str) -> Any:
    """The class of a built-in method, to subclass."""
    if name not in (homes := BUILT_IN | FOR_STUDIES):
        raise ValueError(f"Unknown method {name!r}; choose from {', '.join(BUILT_IN)}.")
    return pkgutil.resolve_name(homes[name])


def name_of(cls: type) -> str | None:
    """None unless it is a built-in method's own class."""
    home = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name, each in BUILT_IN.items() if each == home), None)


def palette_index(name: str) -> int | None:
    """A built-in method has the same colour in every figure."""
    return list(BUILT_IN).index(name) if name in BUILT_IN else None
