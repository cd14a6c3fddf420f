"""`infer`: from a table for training to its columns, with what each holds and how it is spelled."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from analysis.report.formatting import counted
from benchmark.data.dataset import Column, ColumnKind, Remark, TaskType
from benchmark.errors import InputError
from benchmark.reading import limits
from benchmark.reading.cells import CLOCK
from benchmark.reading.conversion import whole_column
from benchmark.reading.evidence import Evidence, survey
from benchmark.reading.labels import Labels
from benchmark.reading.options import ReadOptions
from benchmark.reading.spelling import Spelling
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import listing, quote

_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|level_0", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|index|idx|key|no\.?|nr\.?)|row|id[\W_].*)|#|.*[a-z]I[dD]")
_IF_FOLDS = "If it marks your own splits, give it to `run` as --folds, or give --type COLUMN=ignore."
_TITLES = (("number", "Numbers"), ("category", "Categories"), ("date", "Dates"))
_MONTH_NAME = re.compile(r"month|date|period|time|y_?m+\b", re.IGNORECASE)
_FOLD_NAME = re.compile(
    r"(?i)(cv|k)?[\W_]?(folds?|split|partition)[\W_]?(id|no|nr|index)?|is[\W_]?(train|test)"
)


class Inferred(NamedTuple):
    """The columns that are used, by position, and their cells. `inputs` are the positions to predict from."""

    columns: dict[int, Column]
    inputs: list[int]
    chunks: list[Chunk]
    remarks: list[Remark]


def infer(table: Table, roles: dict[str, int], task: TaskType | None, options: ReadOptions) -> Inferred:
    """Read the table once, and decide what each of its columns is. `roles` holds the target's position and others."""
    table.check_size()
    for name in table.header:
        table.find(name, "in its header")  # refuses a name that two columns share
    special = roles.values()
    target, time, group, folds = map(roles.get, ("target", "time", "group", "folds"))
    types = {table.find(name, "for --type"): kind for name, kind in options.types.items()}
    ignored = {position for position, kind in types.items() if kind == "ignore"}
    declared = {**table.types, **{position: types[position] for position in types.keys() - ignored}}
    exact = {position for position, kind in declared.items() if kind == "exact"}
    declared |= dict.fromkeys(exact, "category")
    if target is not None and task is not None:
        declared[target] = "category" if task == "classification" else "number"
    declared |= {position: "category" for position in (group, folds) if position is not None}

    positions = [p for p in range(len(table.names)) if p not in ignored or p in special]
    evidence = {position: Evidence() for position in positions if declared.get(position) != "category"}
    chunks = list(survey(table, positions, evidence))
    if not chunks:
        raise InputError(f"{table.source} has no rows of data; export the table again.")
    spelling = Spelling(table, evidence, options)
    seen = {position: evidence.get(position, Evidence()) for position in positions}
    columns = {p: spelling.settle(p, _column(table, p, seen[p], declared.get(p), roles)) for p in positions}
    _restore_text(table, chunks, [p for p in evidence if evidence[p].needs_text(columns[p])])
    if time is not None and columns[time].kind == "category":
        example = seen[time].examples.get("text") or min(seen[time].examples.values(), default=None)
        where = table.at(example.line, time) if example else table.source
        raise InputError(f"{where}: --time needs dates or numbers; write dates like 2024-01-31.")

    remarks = list(map(Remark, table.remarks))
    left_out = dict.fromkeys(ignored - set(special), "as asked")
    for position, column in columns.items():
        labels = Labels([chunk.columns[position] for chunk in chunks], position in exact)
        if position == target:
            remarks += _check_target(table, column, labels, position in types, task)
        is_free = position not in special and position not in declared
        if is_free and (why := _unusable(table, position, column, evidence[position], labels, chunks)):
            left_out[position] = why
        elif column.kind == "category":
            most = math.inf if position == group else limits.MAX_CATEGORIES
            if len(labels.tally[0]) > 5 * most or len(labels.spellings) > most:
                raise InputError(
                    f"{table.source}: column {quote(column.name)} has more than {most:,} categories; "
                    "merge rare ones, or give --type COLUMN=ignore."
                )
            columns[position] = replace(column, categories=tuple(each[0] for each in labels.spellings))
            remarks += _merged_labels(table, column.name, labels)

    columns = {position: column for position, column in columns.items() if position not in left_out}
    inputs = [p for p in columns if p not in (target, group, folds, *ignored)]
    inferred = [p for p in inputs if columns[p].categories and p not in declared]
    if padded := [columns[p].name for p in inferred if "padded" in evidence[p].examples]:
        codes = f"Read as codes, for their leading zeros: {listing(padded)}"
        remarks.append(Remark(f"{codes}. --type COLUMN=number undoes that.", warns=True))
    if not inputs:
        why = "; ".join(f"{quote(table.header[p])}: {why}" for p, why in list(left_out.items())[:3])
        raise InputError(
            f"{table.source} has no column to predict from{f' ({why})' if why else ''}; add one, or keep one "
            "with --type COLUMN=number or COLUMN=category."
        )
    remarks += _grouped((how, column.name) for column in columns.values() for how in _spellings(column))
    reasons = ((f"Left out ({why})", table.header[p]) for p, why in sorted(left_out.items()))
    remarks += _grouped(reasons, warns=True)
    for kind, title in _TITLES:
        remarks += _grouped((title, columns[p].name) for p in inputs if columns[p].kind == kind)
    for name in filter(_FOLD_NAME.fullmatch, (table.header[p] for p in inputs)):
        remarks.append(Remark(f"{quote(name)} is an input. {_IF_FOLDS}", warns=True))
    return Inferred(columns, inputs, chunks, remarks)


def _column(table: Table, position: int, seen: Evidence, kind: str | None, roles: dict[str, int]) -> Column:
    """Give a column the kind that it is declared to have, or else that of most of its cells."""
    name = table.header[position]
    if kind != "category" and (table.types.get(position) == "duration" or (kind and seen.unit == CLOCK)):
        return Column(name, "number", unit=CLOCK)
    if kind:
        return Column(name, cast(ColumnKind, kind))
    is_target, is_time = position == roles.get("target"), position == roles.get("time")
    may_be_months = "month?" not in seen.examples or _MONTH_NAME.search(name)  # 200101 may be a code
    may_be_dates = is_time or (may_be_months and not is_target and not _IDENTIFIER_NAME.fullmatch(name))
    if may_be_dates and seen.compact and seen.compact + seen.dates == seen.present:
        return Column(name, "date")
    if is_target and seen.unit == CLOCK and len(seen.first_labels) <= limits.MAX_INFERRED_CLASSES:
        return Column(name, "category")
    return Column(name, seen.kind(may_be_codes=not (is_target or is_time)))


def _restore_text(table: Table, chunks: list[Chunk], positions: Collection[int]) -> None:
    """Read again the few columns whose first rows looked like plain numbers, and turned out not to be."""
    again = table.chunks(positions)
    for chunk in chunks if positions else ():
        fresh = next(again, None)
        if fresh is None or len(fresh.lines) != len(chunk.lines):
            raise InputError(f"{table.source} changed while it was read; run again when it is complete.")
        chunk.columns.update({position: fresh.columns[position] for position in positions})


def is_identifier(name: str, values: np.ndarray) -> bool:
    """Say whether these are all different whole numbers, under a name like `id`."""
    is_named = bool(_IDENTIFIER_NAME.fullmatch(name))
    return is_named and (values % 1 == 0).all() and len(np.unique(values)) == len(values)


def _unusable(
    table: Table, position: int, column: Column, seen: Evidence, labels: Labels, chunks: list[Chunk]
) -> str | None:
    """Say why a column is left out, if it is. In memory, every column of numbers is kept."""
    if column.kind == "category":
        return "an identifier or free text, as most values occur once" if labels.mostly_distinct else None
    if table.in_memory or column.kind == "date":
        return None
    if not seen.present:
        return "empty"
    name, is_first = table.names[position], not any(table.names[:position])
    if not (is_first or _INDEX_NAME.fullmatch(name) or _IDENTIFIER_NAME.fullmatch(name)):
        return None
    values = whole_column(table, chunks, position, column)
    values = values[: len(values) - np.isnan(values[-3:]).sum()]  # totals and notes have no number
    if (values % 1 != 0).any():
        return None
    if _INDEX_NAME.fullmatch(name) and (name or is_first):
        return "a saved index"
    if is_first and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return "an identifier, as it counts the rows"
    if is_identifier(name, values):
        return "an identifier, by its name and as every value occurs once"
    return None


def _check_target(
    table: Table, target: Column, labels: Labels, is_typed: bool, task: TaskType | None
) -> list[Remark]:
    """Refuse a target that cannot be learnt. NA is no value among most labels, but North America beside EU."""
    where = f"{table.source}: the target {quote(target.name)}"
    if target.kind == "date":
        raise InputError(f"{where} holds dates; turn them into numbers, such as days since a start.")
    if target.kind == "category" and not task and labels.mostly_distinct:
        raise InputError(f"{where} is an identifier or free text, as most values occur once; choose another.")
    if target.kind == "number" or is_typed or not labels.missing:
        return []
    text, count = labels.missing.most_common(1)[0]
    found = f"is {quote(text)} in {counted(count, 'row')}"
    remedy = "give it the dtype 'category'" if table.in_memory else "give --type COLUMN=exact"
    if all(re.fullmatch("[A-Z]{2,5}", label) for label in (text, *(each[0] for each in labels.spellings))):
        raise InputError(
            f"{where} {found}, which could be a class or no value. If it is a class, "
            f"{remedy}; if not, give --type COLUMN=category, or empty those cells."
        )
    taken = f"The target {quote(target.name)} {found}, which is taken for no value"
    return [Remark(f"{taken}. If it is a class, {remedy}.", warns=True)]


def _merged_labels(table: Table, name: str, labels: Labels) -> list[Remark]:
    if not (merged := [each for each in labels.spellings if len(each) > 1]):
        return []
    more = f", and likewise for {counted(len(merged) - 1, 'more label')}" if merged[1:] else ""
    remedy = "the dtype 'category'" if table.in_memory else "--type COLUMN=exact"
    merging = f"In {quote(name)}, {listing(merged[0], 4)} are one label{more}"
    return [Remark(f"{merging}; {remedy} keeps them apart.", warns=True)]


def _spellings(column: Column) -> Iterator[str]:
    if column.decimal == ",":
        yield "Read with decimal commas"
    if column.day_first is not None:
        yield f"Read with the {'day' if column.day_first else 'month'} first"
    if column.pivot != Column.pivot:
        yield f"Read with short years from {1900 + column.pivot} on"
    if column.unit:
        yield "Read in seconds" if ":" in column.unit else f"Read without the unit {quote(column.unit)}"


def _grouped(findings: Iterable[tuple[str, str]], warns: bool = False) -> list[Remark]:
    """Give a remark for each finding, with the names of all the columns that it is about."""
    grouped = defaultdict(list)
    for finding, name in findings:
        grouped[finding].append(name)
    return [Remark(f"{finding}: {listing(names, 50)}.", warns) for finding, names in grouped.items()]
