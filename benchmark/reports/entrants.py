"""What a report compares: methods, or with several tuners each pair of a method and a tuner."""

import re
from dataclasses import replace

from analysis.results import MethodInfo
from benchmark.reports.view import View
from benchmark.store.manifest import Manifest
from benchmark.training.recipes import palette_index
from methods.core.registry import BUILT_IN

Pair = tuple[str, str]
"""A method and a tuner."""


def entrants_of(manifest: Manifest, scored: set[Pair], view: View) -> dict[Pair, MethodInfo]:
    """In the order of showing. The winners of runs that differ only in seed count as one tuner."""
    order = [name for name in BUILT_IN if name in manifest.methods]
    order += [name for name in manifest.methods if name not in BUILT_IN]
    infos = [_info(method, manifest, view.names.get(method)) for method in view.methods_of(order)]
    labels = {tuner: re.sub(r", seed \d+", "", tuner) for tuner in manifest.every("tuner")}
    several = len({labels.get(tuner) for method, tuner in scored if manifest.methods[method].tuned}) > 1
    entrants = {}
    for info in infos:
        tuners = [tuner for tuner in labels if (info.name, tuner) in scored] or list(labels)[:1]
        twins = sum(each.title == info.title for each in infos) > 1
        family = f"{info.title} ({info.name})" if twins else info.title
        for tuner in tuners:
            shown = replace(info, models=tuner not in manifest.tuners and not several)
            if several and info.tuned:
                label = labels[tuner]
                shown = replace(shown, name=f"{info.name} ({label})", title=f"{family} ({label})")
                colour = info.colour if label == labels[tuners[0]] else None
                shown = replace(shown, colour=colour, tuner=label, family=family)
            entrants[info.name, tuner] = shown
    return entrants


def _info(name: str, manifest: Manifest, title: str | None) -> MethodInfo:
    record = manifest.methods[name]
    return MethodInfo(
        name,
        (title or record.title) + ("" if record.tuned else " (not tuned here)"),
        palette_index(name),
        record.infers_depth,
        record.ranges,
        tuple(record.departures),
        record.tuned,
        base=name,
    )
