"""What a user wants a report to show, and under which names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from analysis.results import MethodInfo
from benchmark.data.catalog import plain_name
from benchmark.errors import InputError
from benchmark.reading.text import listing, quote
from benchmark.store.manifest import Manifest
from methods.core.registry import ALL, BUILT_IN, palette_index

Entrant = tuple[str, str]
"""A method and a tuner."""


@dataclass(frozen=True)
class View:
    reference: str | None = None
    published: bool = False
    """Whether the scores that we ship are added."""
    methods: Sequence[str] = ()
    datasets: Sequence[str] = ()
    """In order; none stands for all."""
    names: Mapping[str, str] = field(default_factory=dict)
    """New ones, for methods and data sets."""
    figures: Path | None = None
    """A table of further published figures."""

    def methods_of(self, known: Sequence[str]) -> list[str]:
        asked = [each for name in self.methods for each in (ALL if name == "all" else [name])]
        return _chosen(asked, known, "method")

    def datasets_of(self, known: Sequence[str]) -> dict[str, str]:
        """With the names to show."""
        chosen = _chosen(list(map(plain_name, self.datasets)), known, "data set")
        shown = {name: self.names.get(name, name) for name in chosen}
        if len(set(shown.values())) < len(shown):
            raise InputError("Two data sets would have the same name; rename them apart.")
        return shown

    def check_names(self, known: Sequence[str]) -> None:
        _chosen(list(self.names), known, "method or data set")
        if not all(isinstance(name, str) and name.strip() for name in self.names.values()):
            raise InputError("A new name is empty; give OLD=NEW.")


def _chosen(asked: Sequence[str], known: Sequence[str], what: str) -> list[str]:
    for name in asked:
        if name not in known:
            raise InputError(f"There is no {what} {quote(str(name))} here; choose from {listing(known, 30)}.")
    return list(dict.fromkeys(asked or known))


def entrants_of(manifest: Manifest, scored: set[Entrant], view: View) -> dict[Entrant, MethodInfo]:
    """List in order what a report compares: methods, or with several tuners each pair of a method and a tuner.

    The winners of runs that differ only in seed count as one tuner.
    """
    order = [name for name in manifest.methods if name not in BUILT_IN]
    order += [name for name in BUILT_IN if name in manifest.methods]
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
    title = (title or record.title) + ("" if record.tuned else " (not tuned here)")
    info = MethodInfo(name, title, palette_index(name), record.infers_depth, record.ranges, base=name)
    return replace(info, departures=tuple(record.departures), tuned=record.tuned, own=name not in BUILT_IN)
