"""Carries out a study in its folder."""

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
from benchmark.execution.workers import find_workers
from benchmark.options import WorkerOptions
from benchmark.protocol import PROTOCOL
from benchmark.store.folder import refuse_other_protocol
from benchmark.store.manifest import describe_environment
from benchmark.store.study_folder import StudyFolder, StudyManifest
from benchmark.studies import STUDIES
from benchmark.studies.study import Piece, Study, Subjects
from benchmark.terminal import plain_console, print_table
from benchmark.training.learner import Conditions
from methods.core.registry import palette_index


def run_study(
    name: str, subjects: Subjects, preset: str, seed: int, out: Path, request: WorkerOptions, dry_run: bool
) -> None:
    """Make the pieces that the folder lacks, then its tables."""
    seed, folder, console = whole_number("The seed", seed, least=0), StudyFolder(out), plain_console()
    refuse_other_protocol(out)
    cls = pkgutil.resolve_name(STUDIES[name])
    if subjects != Subjects() and not cls.takes_subjects:
        options = "--run, --dataset, --method or --train-images"
        raise InputError(f"The {name} study takes no {options}; leave them out.")
    study: Study = cls(PROTOCOL.preset(preset).name, subjects, seed, folder)
    with find_workers(request, [path for recipe in study.recipes for path in recipe.helpers()]) as workers:
        study.conditions = Conditions(PROTOCOL, seed, workers.device)
        pieces = list(study.pieces())
        wanted = StudyManifest(
            study=name,
            preset=study.preset,
            seed=seed,
            scale=study.scale(),
            sizes=json.loads(json.dumps(asdict(study))),  # as they read back
            pieces=[piece.key for piece in pieces],
            environments=[describe_environment(workers.hardware)],
            cells=list(study.cells),
            protocol=PROTOCOL.number,
        )
        folder.admit(wanted)
        console.print(f"Study {name}. Preset {study.preset}, seed {seed}. Protocol {PROTOCOL.number}.")
        console.print(f"  {wanted.scale}")
        missing = [piece for piece in pieces if folder.piece(piece.key) is None]
        work = f"{len(missing)} of {len(pieces)}, about {sum(piece.steps for piece in missing):,} steps"
        console.print(f"Pieces to make in {folder.path}: {work} ({workers}).")
        if dry_run:
            return
        with folder.open_for(wanted):
            jobs = {_make(each, folder, console): Load(each.steps, stage=each.stage) for each in missing}
            drive(jobs, workers, console)
            summary = _write_tables(study, pieces)
    console.print()
    rows = summary.itertuples(index=False)
    shown = ([f"{value:.4g}" if isinstance(value, float) else value for value in row] for row in rows)
    print_table(list(summary.columns), shown, console)


def _make(piece: Piece, folder: StudyFolder, console: Console) -> Job[None]:
    if folder.piece(piece.key) is not None:  # another command made it just before this one got the folder
        return
    try:
        tables = yield from piece.job
    except MethodError as error:
        raise MethodError(f"{piece.key} failed; the finished pieces are kept. {error}") from None
    folder.add_piece(piece.key, tables)
    console.print(f"{piece.key}: done")


def _write_tables(study: Study, pieces: Sequence[Piece]) -> pd.DataFrame:
    """Write the pieces' tables of each name as one, with the methods' looks and the summary, and give that."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for piece in pieces:
        for name, table in study.finished(piece.key).items():
            parts.setdefault(name, []).append(table)
    tables = {name: pd.concat(each, ignore_index=True) for name, each in parts.items()}
    if study.recipes:
        looks = [(recipe.name, recipe.title, palette_index(recipe.name)) for recipe in study.recipes]
        tables["methods"] = pd.DataFrame(looks, columns=["method", "title", "colour"])
    tables["summary"] = study.summarise(tables)
    for name, table in tables.items():
        study.folder.write_table(name, table)
    return tables["summary"]
