"""A run's folder: where each thing goes in it, and which command may write to it."""

import contextlib
import hashlib
import io
import itertools
import json
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from analysis.distributions.predictive import Prediction, Predictive, from_arrays
from analysis.files import write_atomically
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from benchmark.store.journal import Entry, SearchFiles, read_journal
from benchmark.store.manifest import Manifest, read_document, refuse_newer_protocol, write_document
from benchmark.store.scores import KEY, Key, Repeat, Score, read_scores, with_rows, write_scores

_CELL_FOLDERS = ("predictions", "journals", "checkpoints", "pools", "models")

_MOST_BYTES = 255  # of a name, on the usual file systems


@dataclass(frozen=True)
class RunFolder:
    path: Path
    later: Repeat | None = None
    """Whose journals, predictions and models are meant, if not those of the run's first seed and tuner."""

    def repeats(self) -> dict[Repeat, "RunFolder"]:
        """This folder as each of its repeats sees it."""
        if not (self.path / "run.json").exists():
            return {}
        first, *later = self.manifest().repeats
        return {first: RunFolder(self.path)} | {each: RunFolder(self.path, each) for each in later}

    def manifest(self) -> Manifest:
        return read_document(self.path / "run.json", Manifest)

    def scores(self) -> pd.DataFrame:
        return read_scores(self.path / "scores.csv", lambda: self.manifest().repeats[0])

    def timings(self) -> pd.DataFrame:
        """The seconds that each cell took to predict a thousand rows. Its last whole line counts.

        They are kept apart so that scores.csv is the same in every run but for `seconds`. Older runs have none.
        """
        path, columns, rows = self.path / "timings.jsonl", [*KEY, "predict_seconds"], []
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError, KeyError, TypeError):
                known = json.loads(line)
                rows.append([known[name] for name in columns])
        frame = pd.DataFrame(rows, columns=columns).drop_duplicates(KEY, keep="last")
        return frame.astype({"split": int, "seed": int, "predict_seconds": float})

    def search_files(self, dataset: str, method: str, split: int) -> SearchFiles:
        journal = self._cells("journals", dataset, method) / f"{split}.jsonl"
        folders = (self._cells(kind, dataset, method) / str(split) for kind in ("checkpoints", "pools"))
        return SearchFiles(journal, *folders)

    def journals(self) -> Callable[[Key], list[Entry]]:
        """Reads the journal of any cell, in any repeat."""
        repeats = self.repeats()
        return lambda cell: repeats[cell.repeat].journal(cell) if cell.repeat in repeats else []

    def journal(self, cell: Key) -> list[Entry]:
        return read_journal(self.search_files(cell.dataset, cell.method, cell.split).journal)

    def model(self, dataset: str, method: str, split: int) -> Path:
        """Where a final model on images is saved."""
        return self._cells("models", dataset, method) / str(split)

    def prediction(self, dataset: str, method: str, split: int) -> tuple[Predictive, np.ndarray] | None:
        """A cell's prediction on its test rows and their targets, if they are stored."""
        stored = self.indexed_prediction(dataset, method, split)
        return stored[:2] if stored else None

    def indexed_prediction(
        self, dataset: str, method: str, split: int
    ) -> tuple[Predictive, np.ndarray, np.ndarray] | None:
        """Give `prediction`, and then the rows' places in the data set."""
        path = self._cells("predictions", dataset, method) / f"{split}.npz"
        if not path.exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return from_arrays(dict(arrays)), arrays["target"], arrays["index"]
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}); restore or delete it.") from error

    def admit(self, wanted: Manifest) -> Manifest | None:
        """The run that is here, if any. Refuses a folder to which the wanted cells cannot be added."""
        if not (self.path / "run.json").exists():
            refuse_occupied(self.path, "run")
            return None
        stored = self.manifest()
        if stored.tuners:  # one without scores may be mended: its journals are checked as they are replayed
            scored = set(self.scores().query("status == 'ok'")["tuner"])
            mended = wanted.tuners.keys() - scored
            stored = replace(stored, tuners={n: code for n, code in stored.tuners.items() if n not in mended})
        if conflicts := stored.conflicts(wanted):
            raise InputError(f"The run in {self.path} has {'; '.join(conflicts)}; give another --out.")
        if strangers := stored.strangers(wanted):
            remedy = "give another --out, or name both to add to it"
            raise InputError(f"The run in {self.path} has {'; '.join(strangers)}; {remedy}.")
        return stored

    @contextlib.contextmanager
    def open_for(self, wanted: Manifest) -> Iterator[None]:
        """Lock the folder and add the wanted cells to its plan. Stale cells are moved, not deleted."""
        self.admit(wanted)
        with locked(self.path):
            stored = self.admit(wanted)
            for method in stored.stale_methods(wanted) if stored else ():
                self.move_to_stale(method)
            write_document(self.path / "run.json", stored.union(wanted) if stored else wanted)
            yield

    def add_prediction(
        self, score: Score, prediction: Prediction, index: np.ndarray, target: np.ndarray
    ) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, index=index, target=target, **prediction)
        folder = self._cells("predictions", score.dataset, score.method)
        write_atomically(folder / f"{score.split}.npz", buffer.getvalue())

    def add_timing(self, score: Score, seconds: float) -> None:
        line = {name: getattr(score, name) for name in KEY} | {"predict_seconds": seconds}
        with (self.path / "timings.jsonl").open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(line) + "\n")

    def add_scores(self, scores: list[Score]) -> None:
        """Add rows. They replace the failed rows of the same cells, and a failure replaces no success."""
        write_scores(self.path / "scores.csv", with_rows(self.scores(), scores))

    def move_to_stale(self, method: str, only: Collection[Key] = ()) -> None:
        """Move a method's cells, or `only` the predictions of these, to a new folder under stale/, which is a run."""
        names = (self.path / "stale" / folder_name(method, f"-{n}") for n in itertools.count(1))
        old = RunFolder(next(name for name in names if not name.exists()))
        manifest, scores, repeats = self.manifest(), self.scores(), self.repeats()
        if only:
            stale = pd.MultiIndex.from_frame(scores[KEY]).isin(only)
            sources = [
                repeats[k.repeat]._cells("predictions", k.dataset, method) / f"{k.split}.npz" for k in only
            ]
        else:
            stale = (scores["method"] == method).to_numpy()
            places = itertools.product(repeats.values(), _CELL_FOLDERS, manifest.datasets)
            sources = [each._cells(kind, dataset, method) for each, kind, dataset in places]
        write_atomically(old.path / "run.json", (self.path / "run.json").read_bytes())
        write_scores(old.path / "scores.csv", scores[stale])
        for source in filter(Path.exists, sources):
            destination = old.path / source.relative_to(self.path)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, destination)
        write_scores(self.path / "scores.csv", scores[~stale])

    def _cells(self, kind: str, dataset: str, method: str) -> Path:
        within = ("repeats", folder_name(self.later.tuner, f"-seed{self.later.seed}")) if self.later else ()
        return self.path.joinpath(*within) / kind / folder_name(dataset) / folder_name(method)


def refuse_occupied(folder: Path, kind: str) -> None:
    """A folder that is not ours must be new or empty."""
    if folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*")):
        raise InputError(f"{folder} is not a {kind} and is not an empty folder; give another --out.")


def refuse_fleeting(folder: Path) -> None:
    if "working_dir_files" in folder.resolve().parts:
        raise InputError(
            f"{folder} is in a Ray job's working directory, which Ray deletes when the job ends; "
            "give --out an absolute path that lasts."
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder, and tidy it if all goes well."""
    refuse_fleeting(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}; wait for it, or give another --out.") from None
    with lock:
        yield
        for partial in folder.rglob(".*.partial"):  # left by a writer that was killed
            partial.unlink(missing_ok=True)
        for each in sorted(folder.glob("checkpoints/**"), reverse=True):
            with contextlib.suppress(OSError):  # only the empty ones go
                each.rmdir()


def folder_name(name: str, suffix: str = "") -> str:
    """One path component that stays inside its parent. Distinct names stay distinct."""
    escaped = "".join(c if c.isalnum() or c in "-_" else "%" + c.encode().hex("%").upper() for c in name)
    if len((escaped + suffix).encode()) > _MOST_BYTES:
        escaped = f"{escaped[:40]}~{hashlib.sha256(escaped.encode()).hexdigest()[:16]}"
    return escaped + suffix


def refuse_other_protocol(folder: Path) -> None:
    """Refuse to add to a run or a study whose cells were made by other rules than today's."""
    number = _protocol_of(folder)
    refuse_newer_protocol(number, folder)
    if number < PROTOCOL.number:
        raise InputError(
            f"{folder} has protocol {number}, and this depthbench runs only protocol {PROTOCOL.number}; "
            "give another --out. `report` still opens it."
        )


def default_folder(name: str) -> Path:
    """Name the folder of a command without --out. It lies beside the usual one if that has another protocol."""
    folder = Path("results", "runs", name)
    if _protocol_of(folder) == PROTOCOL.number:
        return folder
    return folder.with_name(f"{name}-protocol{PROTOCOL.number}")


def _protocol_of(folder: Path) -> int:
    """A new folder has today's protocol. So has one with a damaged file, which its own reader will explain."""
    for name in ("run.json", "study.json"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return int(json.loads((folder / name).read_bytes())["protocol"])
    return PROTOCOL.number
