"""Read a table for training: choose its input columns, and convert them, the target and the split keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa

from analysis.report.formatting import counted
from benchmark.data.dataset import Column, ColumnKind, Remark, Schema, TaskType, row_chunks
from benchmark.errors import InputError
from benchmark.reading import limits
from benchmark.reading.cells import parse_date, parse_numeral, plain_numbers
from benchmark.reading.inference import Evidence, Spelling, distinct_texts, infer_kind, survey
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Chunk, Table, without_totals
from benchmark.reading.text import MISSING, key, label_order, listing, quote, tidy

_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|level_0", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|index|idx|key|no\.?|nr\.?)|row|id[\W_].*)|#|.*[a-z]I[dD]")
_FOLD_NAME = re.compile(
    r"(cv|k)?[\W_]?(folds?|split|partition)[\W_]?(id|no|nr|index)?|is[\W_]?(train|test)", re.I
)


@dataclass(frozen=True)
class Roles:
    """The positions of the columns with a special part."""

    target: int | None = None
    group: int | None = None
    time: int | None = None
    folds: int | None = None


@dataclass(frozen=True)
class Content:
    """The rows that have a target. By position, `keys` holds the values of the `special` columns, which have a role."""

    schema: Schema
    inputs: np.ndarray
    keys: dict[int, np.ndarray]
    special: dict[int, Column]
    lines: np.ndarray
    whole: bool
    """Whether no row was passed over before the last one, so that rows have their places in the source."""
    remarks: list[Remark]


class Vocabulary:
    """Collects the labels of a column. Codes follow the order of appearance until `finish` sorts them.

    With `exact`, every spelling is a label of its own, and only an empty cell is missing.
    """

    def __init__(self, exact: bool = False) -> None:
        self._exact = exact
        self._codes: dict[str, int] = {}
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self.missing: Counter[str] = Counter()
        """The texts that it has taken for a missing value."""

    def __len__(self) -> int:
        return len(self._codes)

    def add(self, cells: pa.Array) -> np.ndarray:
        texts, rows = distinct_texts(cells)
        codes = np.full(len(texts), np.nan)
        identify, missing = (tidy, {""}) if self._exact and pa.types.is_string(cells.type) else (key, MISSING)
        for place, (text, count) in enumerate(zip(texts, np.bincount(rows).tolist(), strict=True)):
            if (label := identify(text)) not in missing:
                codes[place] = self._codes.setdefault(label, len(self._codes))
                self._spellings[label][tidy(text)] += count
            elif label and pa.types.is_string(cells.type):
                self.missing[tidy(text)] += count
        return codes[rows]

    def finish(self, codes: np.ndarray) -> tuple[tuple[str, ...], list[list[str]]]:
        """Renumber `codes` in place. Returns each label's commonest spelling, and those with several."""
        labels = sorted(self._codes, key=lambda each: (label_order(key(each) if self._exact else each), each))
        rank = np.argsort([self._codes[label] for label in labels])
        present = ~np.isnan(codes)
        codes[present] = rank[codes[present].astype(np.int64)]
        counts = (self._spellings[label] for label in labels)
        spellings = [sorted(each, key=lambda text: (-each[text], text)) for each in counts]
        return tuple(each[0] for each in spellings), [each for each in spellings if len(each) > 1]


def read_table(table: Table, roles: Roles, task: TaskType | None, options: ReadOptions) -> Content:
    table = without_totals(table)
    limits.check_size(table.source, table.rows_hint, len(table.names))
    for name in table.header:
        table.find(name, "in its header")  # refuses a name that two columns share
    special = [position for position in astuple(roles) if position is not None]
    types = {table.find(name, "for --type"): kind for name, kind in options.types.items()}
    ignored = {position for position, kind in types.items() if kind == "ignore"}
    declared = dict.fromkeys(table.categorical, "exact") | {p: types[p] for p in types if p not in ignored}
    exact = {position for position, kind in declared.items() if kind == "exact"}
    declared |= dict.fromkeys(exact, "category")
    if roles.target is not None and task is not None:
        declared[roles.target] = "category" if task == "classification" else "number"
    declared |= {position: "category" for position in (roles.group, roles.folds) if position is not None}
    positions = [p for p in range(len(table.names)) if p not in ignored or p in special]
    evidence, lines = survey(table, positions)
    if len(lines) == 0:
        raise InputError(f"{table.source} has no rows of data; export the table again.")
    remarks = list(map(Remark, table.remarks))

    header = table.header
    left_out = dict.fromkeys(ignored - set(special), "as asked")
    columns: dict[int, Column] = {}
    spelling = Spelling(table, evidence, options)
    for position, seen in evidence.items():
        kind = cast(ColumnKind, declared.get(position) or infer_kind(seen, position not in special))
        if position not in special and position not in declared and (why := _unusable(table, seen, kind)):
            left_out[position] = why
        else:
            columns[position] = spelling.settle(position, Column(header[position], kind))
    _check_roles(table, roles, columns, evidence)

    chosen = [p for p in columns if p not in (roles.target, roles.group, roles.folds) and p not in ignored]
    inputs = np.empty((len(lines), len(chosen)))
    outputs = {position: np.empty(len(lines)) for position in special}
    outputs |= {position: inputs[:, place] for place, position in enumerate(chosen)}
    for position, vocabulary in _convert(table, columns, outputs, exact, roles).items():
        categories, merged = vocabulary.finish(outputs[position])
        columns[position] = replace(columns[position], categories=categories)
        if position == roles.target and vocabulary.missing and position not in types:
            remarks.append(_missing_class(table, columns[position], vocabulary.missing))
        if merged:
            remarks.append(_merged_labels(table, header[position], merged))
    remarks += _spelling_remarks(columns.values())
    inferred = [p for p in chosen if columns[p].categories and p not in declared]
    if padded := [header[p] for p in inferred if "padded" in evidence[p].examples]:
        codes = f"Read as codes, for their leading zeros: {listing(padded)}"
        remarks.append(Remark(f"{codes}. --type COLUMN=number undoes that.", warns=True))

    for position in chosen:
        free = not table.in_memory and position not in declared and position != roles.time
        if free and columns[position].kind == "number" and (why := _numbering(table, position, outputs)):
            left_out[position] = why
    kept = [position for position in chosen if position not in left_out]
    remarks += _left_out_remarks(header, left_out)
    if not kept:
        why = "; ".join(f"{quote(header[p])}: {why}" for p, why in list(left_out.items())[:3])
        raise InputError(
            f"{table.source} has no column to predict from{f' ({why})' if why else ''}; add one, or keep one "
            "with --type COLUMN=number or COLUMN=category."
        )

    rows = np.ones(len(lines), dtype=bool) if roles.target is None else ~np.isnan(outputs[roles.target])
    if not rows.all():
        first = f"the first on {table.line_word} {lines[~rows][0]}"
        dropped = counted(int((~rows).sum()), "row")
        remarks.append(Remark(f"Dropped {dropped} without a target, {first}.", warns=True))
    keys = {position: outputs[position][rows] for position in special}
    inputs = _compact(inputs, rows, [place for place, p in enumerate(chosen) if p not in left_out])
    target = None if roles.target is None else header[roles.target]
    schema = Schema(tuple(columns[p] for p in kept), named=table.named, target=target, header=header)
    schema = replace(schema, separator=table.separator)
    whole = bool(rows.all() and (np.diff(lines) == 1).all() and not table.late)
    remarks += _column_remarks(schema, inputs)
    return Content(schema, inputs, keys, {p: columns[p] for p in special}, lines[rows], whole, remarks)


def _unusable(table: Table, evidence: Evidence, kind: ColumnKind) -> str | None:
    if evidence.present == 0 and not table.in_memory:
        return "empty"
    if kind == "category" and _mostly_distinct(evidence):
        return "an identifier or free text, as most values occur once"
    return None


def _mostly_distinct(evidence: Evidence) -> bool:
    distinct = evidence.distinct
    return 4 * distinct > 3 * evidence.present and distinct >= limits.MIN_ROWS


def _numbering(table: Table, position: int, outputs: dict[int, np.ndarray]) -> str | None:
    """Why a column of numbers only numbers the rows, if it does."""
    name, column = table.names[position], outputs[position]
    is_first = not any(table.names[:position])
    is_index = _INDEX_NAME.fullmatch(name) is not None
    if is_index and (name or is_first) and (column % 1 == 0).all():
        return "a saved index"
    if is_first and column[0] in (0, 1) and (np.diff(column) == 1).all():
        return "an identifier, as it counts the rows"
    if _IDENTIFIER_NAME.fullmatch(name) and (column % 1 == 0).all() and len(np.unique(column)) == len(column):
        return "an identifier, by its name and as every value occurs once"
    return None


def _check_roles(table: Table, roles: Roles, columns: dict[int, Column], seen: dict[int, Evidence]) -> None:
    if roles.time is not None and columns[roles.time].kind == "category":
        examples = seen[roles.time].examples
        example = examples.get("text") or min(examples.values(), default=None)
        where = table.at(example.line, roles.time) if example else table.source
        raise InputError(f"{where}: --time needs dates or numbers; write dates like 2024-01-31.")
    if roles.target is None:
        return
    target = columns[roles.target]
    where = f"{table.source}: the target {quote(target.name)}"
    if target.kind == "date":
        raise InputError(f"{where} holds dates; turn them into numbers, such as days since a start.")
    if target.kind == "category" and _mostly_distinct(seen[roles.target]):
        raise InputError(f"{where} is an identifier or free text, as most values occur once; choose another.")


def _convert(
    table: Table, columns: dict[int, Column], outputs: dict[int, np.ndarray], exact: set[int], roles: Roles
) -> dict[int, Vocabulary]:
    """Fill `outputs` in the second walk over the table, and give the labels of its columns of categories."""
    vocabularies = {p: Vocabulary(p in exact) for p in outputs if columns[p].kind == "category"}
    start, total = 0, len(next(iter(outputs.values()), ()))
    for chunk in table.chunks() if outputs else ():
        rows = slice(start, start + len(chunk.lines))
        start = rows.stop
        if start > total:
            break
        for position, out in outputs.items():
            if position not in vocabularies:
                out[rows] = column_values(table, chunk, position, columns[position])
                continue
            out[rows] = vocabularies[position].add(chunk.columns[position])
            if len(vocabularies[position]) > limits.MAX_CATEGORIES and position != roles.group:
                raise InputError(
                    f"{table.source}: column {quote(columns[position].name)} has more than "
                    f"{limits.MAX_CATEGORIES:,} categories; merge rare ones, or give --type COLUMN=ignore."
                )
    if start != total:
        raise InputError(f"{table.source} changed while it was being read; run again when it is complete.")
    return vocabularies


def _merged_labels(table: Table, name: str, merged: list[list[str]]) -> Remark:
    more = f", and likewise for {counted(len(merged) - 1, 'more label')}" if merged[1:] else ""
    remedy = "the dtype 'category'" if table.in_memory else "--type COLUMN=exact"
    merging = f"In {quote(name)}, {listing(merged[0], 4)} are one label{more}"
    return Remark(f"{merging}; {remedy} keeps them apart.", warns=True)


def _spelling_remarks(columns: Iterable[Column]) -> list[Remark]:
    spelled = defaultdict(list)
    for column in columns:
        if column.decimal == ",":
            spelled["with decimal commas"].append(column.name)
        if column.day_first is not None:
            spelled[f"with the {'day' if column.day_first else 'month'} first"].append(column.name)
        if column.unit:
            spelled[f"without the unit {quote(column.unit)}"].append(column.name)
    return [Remark(f"Read {how}: {listing(names)}.") for how, names in spelled.items()]


def _missing_class(table: Table, target: Column, missing: Counter[str]) -> Remark:
    """NA is no value among most labels, but North America among codes such as EU."""
    text, count = missing.most_common(1)[0]
    found = f"The target {quote(target.name)} is {quote(text)} in {counted(count, 'row')}"
    remedy = "give it the dtype 'category'" if table.in_memory else "give --type COLUMN=exact"
    if all(re.fullmatch("[A-Z]{2,5}", label) for label in (text, *target.categories)):
        raise InputError(
            f"{table.source}: {found[0].lower()}{found[1:]}, which could be a class or no value. If it is a class, "
            f"{remedy}; if not, give --type COLUMN=category, or empty those cells."
        )
    return Remark(f"{found}, which is taken for no value. If it is a class, {remedy}.", warns=True)


def _compact(matrix: np.ndarray, rows: np.ndarray, columns: list[int]) -> np.ndarray:
    """Keep some rows and columns within the matrix's own memory; a copy would double the peak."""
    if rows.all() and len(columns) == matrix.shape[1]:
        return matrix
    flat, end = matrix.reshape(-1), 0
    for part in row_chunks(*matrix.shape):
        kept = matrix[part][rows[part]][:, columns].ravel()
        flat[end : end + len(kept)] = kept
        end += len(kept)
    return flat[:end].reshape(-1, len(columns))


def _left_out_remarks(header: tuple[str, ...], left_out: dict[int, str]) -> list[Remark]:
    grouped = defaultdict(list)
    for position, why in sorted(left_out.items()):
        grouped[why].append(header[position])
    return [Remark(f"Left out ({why}): {listing(names, 50)}.", warns=True) for why, names in grouped.items()]


def _column_remarks(schema: Schema, inputs: np.ndarray) -> list[Remark]:
    remarks = []
    for kind, title in (("number", "Numbers"), ("category", "Categories"), ("date", "Dates")):
        if names := [column.name for column in schema.columns if column.kind == kind]:
            remarks.append(Remark(f"{title}: {listing(names, 20 if kind == 'number' else 100)}."))
    advice = "If it marks your own splits, give it to `run` as --folds, "
    advice += "or leave it out with --type COLUMN=ignore."
    for name in filter(_FOLD_NAME.fullmatch, (column.name for column in schema.columns)):
        remarks.append(Remark(f"{quote(name)} is an input. {advice}", warns=True))
    return remarks + missing_remarks(schema, count_missing(inputs))


def count_missing(inputs: np.ndarray) -> np.ndarray:
    """Count the missing values of each column."""
    counts = np.zeros(inputs.shape[1], dtype=np.int64)
    for part in row_chunks(*inputs.shape):
        counts += np.isnan(inputs[part]).sum(axis=0)
    return counts


def missing_remarks(schema: Schema, counts: np.ndarray) -> list[Remark]:
    names = [column.name for column, count in zip(schema.columns, counts, strict=True) if count]
    total = counted(int(counts.sum()), "missing value")
    return [Remark(f"Filled in {total} in {listing(names)}.")] if names else []


def column_values(table: Table, chunk: Chunk, position: int, column: Column) -> np.ndarray:
    """float64 values of a column of numbers or dates whose spelling has been settled."""
    cells = chunk.columns[position]
    result = plain_numbers(cells, column.decimal or ".")
    if result is None:
        texts, codes = distinct_texts(cells)
        result = np.array([_value(tidy(text), column) for text in texts], dtype=np.float64)[codes]
    if (infinite := np.isinf(result)).any():
        row = int(infinite.argmax())
        raise InputError(
            f"{table.at(chunk.lines[row], position)}: {quote(str(cells[row].as_py()).strip())} is infinite; "
            "replace it with a number, or empty the cell."
        )
    return result


def _value(text: str, column: Column) -> float | None:
    """None for a missing value, the only other kind of cell that a settled column has."""
    if column.kind == "date":
        date = parse_date(text)
        return None if date is None else date.day_first if column.day_first else date.month_first
    numeral = parse_numeral(text)
    return None if numeral is None else numeral.comma if column.decimal == "," else numeral.point
