"""What a user wants a report to show, and under which names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.data.catalog import plain_name
from benchmark.errors import InputError
from benchmark.reading.text import listing, quote
from methods.core.registry import ALL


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
        shown = {
            name: self.names.get(name, name)
            for name in _chosen(list(map(plain_name, self.datasets)), known, "data set")
        }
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
