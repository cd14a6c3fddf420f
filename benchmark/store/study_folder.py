"""A study's folder: its settings, its finished pieces and its tables."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.files import write_atomically
from analysis.report.escaping import from_spreadsheet_safe, spreadsheet_safe
from benchmark.errors import InputError
from benchmark.store.folder import locked, refuse_occupied
from benchmark.store.journal import SearchFiles, back_up
from benchmark.store.manifest import FORMAT, joined, read_document, write_document


@dataclass(frozen=True, kw_only=True)
class StudyManifest:
    study: str
    preset: str
    seed: int
    scale: str
    sizes: dict[str, Any]
    pieces: list[str]
    environments: list[dict[str, Any]] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)
    format: int = FORMAT
    protocol: int


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / "study.json").exists()

    def manifest(self) -> StudyManifest:
        return read_document(self.path / "study.json", StudyManifest)

    def admit(self, wanted: StudyManifest) -> StudyManifest | None:
        """The study that is here, if any. Refuses a folder that holds anything else."""
        if not self.exists():
            refuse_occupied(self.path, "study")
            return None
        stored = self.manifest()
        for key in ("study", "protocol", "preset", "seed"):
            if (ours := getattr(stored, key)) != (theirs := getattr(wanted, key)):
                raise InputError(f"{self.path} has {key} {ours}, not {theirs}; give another --out.")
        if any(stored.sizes.get(key, size) != size for key, size in wanted.sizes.items()):
            raise InputError(f"{self.path} has other sizes; give another --out.")
        if dropped := [cell for cell in stored.cells if cell not in wanted.cells]:
            remedy = "name that too, or give another --out"
            raise InputError(f"{self.path} has {dropped[0]}, which its tables would lose; {remedy}.")
        return stored

    @contextlib.contextmanager
    def open_for(self, wanted: StudyManifest) -> Iterator[None]:
        """New cells are recorded only once they are in the tables, so a method that fails can be left out again."""
        self.admit(wanted)
        with locked(self.path):
            stored = self.admit(wanted) or replace(wanted, cells=[])
            environments = joined(stored.environments, wanted.environments)
            wanted = replace(wanted, sizes=stored.sizes | wanted.sizes, environments=environments)
            write_document(self.path / "study.json", replace(wanted, cells=stored.cells))
            yield
            write_document(self.path / "study.json", wanted)

    def search_files(self, piece: str, split: int) -> SearchFiles:
        journal = self.path / "journals" / piece / f"{split}.jsonl"
        folders = (self.path / kind / piece / str(split) for kind in ("checkpoints", "pools"))
        return SearchFiles(journal, *folders)

    def piece(self, key: str) -> dict[str, pd.DataFrame] | None:
        """A piece's tables, or None if it is missing or damaged, and so has to be made."""
        try:
            tables = json.loads((self.path / "pieces" / f"{key}.json").read_text(encoding="utf-8"))
            return {name: pd.DataFrame(columns) for name, columns in tables.items()}
        except (FileNotFoundError, ValueError, AttributeError):
            return None

    def has_done(self, key: str) -> bool:
        """A finished study may be passed on as its tables alone."""
        if (self.path / "pieces").exists():
            return self.piece(key) is not None
        return any(self.path.glob("*.csv"))

    def add_piece(self, key: str, tables: Mapping[str, pd.DataFrame]) -> None:
        columns = {name: table.to_dict("list") for name, table in tables.items()}
        back_up(self.path / "pieces" / f"{key}.json", "cannot be read")
        write_atomically(self.path / "pieces" / f"{key}.json", json.dumps(columns))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        safe = _with_text(table, spreadsheet_safe)
        text = safe.to_csv(index=False, lineterminator="\n", float_format="%.6g")
        write_atomically(self.path / f"{name}.csv", text)

    def table(self, name: str) -> pd.DataFrame:
        path = self.path / f"{name}.csv"
        try:
            table = pd.read_csv(path, keep_default_na=False, na_values=[""])  # a method may be called NA
        except (FileNotFoundError, ValueError):
            remedy = "repeat the `study` command that makes it"
            raise InputError(f"{path} is missing or damaged; {remedy}.") from None
        return _with_text(table, from_spreadsheet_safe)


def _with_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """Users name their own methods."""
    named = table.columns.intersection(["method", "title"])
    return table.assign(**{name: table[name].astype(str).map(change) for name in named})
