"""Carries out a study in its folder."""

import functools
import json
import pkgutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from rich.console import Console

from benchmark.errors import InputError, MethodError, whole_number
from benchmark.execution.driver import Load, drive
from benchmark.execution.scheduler import Job
from benchmark.execution.workers import WorkerRequest, Workers, find_workers
from benchmark.protocol import PROTOCOL
from benchmark.store.documents import refuse_other_protocol
from benchmark.store.environment import describe_environment
from benchmark.store.study_folder import StudyFolder, StudyManifest
from benchmark.studies import STUDIES
from benchmark.studies.study import Piece, PieceContext, Study, Subjects, Tables, method_table
from benchmark.terminal import plain_console, print_table
from benchmark.training.learner import Conditions


def run_study(
    name: str, subjects: Subjects, preset: str, seed: int, out: Path, request: WorkerRequest, dry_run: bool
) -> None:
    """Make the pieces that the folder lacks, then its tables."""
    seed, folder, console = whole_number("The seed", seed, least=0), StudyFolder(out), plain_console()
    refuse_other_protocol(out)
    cls = pkgutil.resolve_name(STUDIES[name])
    if subjects != Subjects() and not cls.takes_subjects:
        raise InputError(
            f"The {name} study takes no --run, --dataset, --method or --train-images; leave them out."
        )
    preset = PROTOCOL.preset(preset).name
    study: Study = cls(preset, subjects) if cls.takes_subjects else cls(preset)
    pieces = study.pieces()
    with find_workers(request, [path for recipe in study.recipes for path in recipe.helpers()]) as workers:
        sizes = json.loads(json.dumps(asdict(study.sizes)))  # as it reads back
        environments = [describe_environment(workers.hardware)]
        wanted = StudyManifest(
            study=name,
            preset=preset,
            seed=seed,
            scale=study.scale,
            sizes=sizes,
            pieces=[p.key for p in pieces],
            environments=environments,
            cells=list(study.cells),
            protocol=PROTOCOL.number,
        )
        folder.admit(wanted)
        console.print(
            f"Study {name}. Preset {preset}, seed {seed}. Protocol {PROTOCOL.number}.\n  {study.scale}"
        )
        if dry_run:
            _announce(pieces, folder, workers, console)
            return
        with folder.open_for(wanted):
            conditions = Conditions(PROTOCOL, seed, workers.device)
            jobs = {
                _make(piece, folder, conditions, console): Load(piece.steps, stage=piece.stage)
                for piece in _announce(pieces, folder, workers, console)
            }
            drive(jobs, workers, console)
            tables = _joined([_finished(folder, piece.key) for piece in pieces])
            if study.recipes:
                tables["methods"] = method_table(study.recipes)
            tables["summary"] = summary = study.summarise(tables)
            for table_name, table in tables.items():
                folder.write_table(table_name, table)
    console.print()
    rows = (
        [f"{v:.4g}" if isinstance(v, float) else v for v in row] for row in summary.itertuples(index=False)
    )
    print_table(list(summary.columns), rows, console)


def _announce(
    pieces: Sequence[Piece], folder: StudyFolder, workers: Workers, console: Console
) -> list[Piece]:
    missing = [piece for piece in pieces if folder.piece(piece.key) is None]
    console.print(
        f"Pieces to make in {folder.path}: {len(missing)} of {len(pieces)}, about "
        f"{sum(piece.steps for piece in missing):,} steps ({workers})."
    )
    return missing


def _make(piece: Piece, folder: StudyFolder, conditions: Conditions, console: Console) -> Job[None]:
    files, finished = functools.partial(folder.search_files, piece.key), functools.partial(_finished, folder)
    try:
        tables = yield from piece.make(PieceContext(conditions, files, finished))
    except MethodError as error:
        raise MethodError(f"{piece.key} failed; the finished pieces are kept. {error}") from None
    folder.add_piece(piece.key, tables)
    console.print(f"{piece.key}: done")


def _finished(folder: StudyFolder, key: str) -> Tables:
    if (tables := folder.piece(key)) is None:
        raise InputError(f"The piece {key} has gone from {folder.path}; repeat the command.")
    return tables


def _joined(pieces: Sequence[Tables]) -> Tables:
    names = dict.fromkeys(name for tables in pieces for name in tables)
    return {name: pd.concat([t[name] for t in pieces if name in t], ignore_index=True) for name in names}
