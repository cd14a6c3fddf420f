"""The file that `predict` writes."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analysis.files import replacing
from analysis.report.escaping import spreadsheet_safe
from benchmark.data.dataset import Remark
from benchmark.errors import InputError
from benchmark.models.pipeline import InputWatch, Pipeline, checked_level, interval
from benchmark.reading.new_data import NewData
from benchmark.reading.text import quote

Columns = dict[str, Any]
"""Each is an array of numbers, or Arrow's array of cells as they are to be written."""

_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+")
_NEEDS_QUOTES = re.compile('[",\r\n]')
_OUR_HEADER = re.compile(
    rb'(^|,)(mean,std,aleatoric,epistemic,lower,upper|label,"?p_.*,entropy)\b', re.DOTALL
)
_LONGEST_HEADER = 1 << 20


def check_output(path: Path, source: Path) -> None:
    """Predictions may replace an empty file or earlier predictions, and nothing else."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give --out the name of a CSV file.")
    if path.exists():
        is_free = path.is_file() and path.resolve() != source.resolve() and _holds_predictions(path)
    else:
        is_free = path.name != "scores.csv" or not path.with_name("run.json").exists()
    if not is_free:
        raise InputError(f"Writing to {path} would overwrite other work; give another --out.")


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(_LONGEST_HEADER)
    header = re.match(rb'(?:[^"\n]+|"[^"]*")*', start)
    return not start or bool(header and _OUR_HEADER.search(header[0]))


def write_predictions(
    model: Pipeline, new: NewData, path: Path, level: float, quantiles: Sequence[float] = (), **options: Any
) -> list[Remark]:
    """Write chunk by chunk, and return cautions. An error on the way leaves any earlier file as it was."""
    written, watch, level = 0, InputWatch(model), checked_level(level)
    if quantiles and model.labels:
        raise InputError("The model predicts classes, which have no quantiles; leave out --quantiles.")
    names = _cells(["", *(_safe(column.name) for column in model.schema.columns)])
    with replacing(path) as stream:
        for raw in model.pieces(new.chunks):
            (found,), outside = model.predict([raw], **options), watch.outside(raw)
            columns = (
                _classes(model, raw, found, level) if model.labels else _numbers(found, level, quantiles)
            )
            if model.known:
                columns["outside_range"] = outside.astype(int)
            if model.widening:
                novelty, causes = model.novelty(raw)
                columns |= {"novelty": novelty, "novel_column": names.take(causes + 1)}
            columns = _carried(new, slice(written, written + len(raw)), columns) | columns
            if not written:
                stream.write((",".join(_cells(columns).to_pylist()) + "\n").encode())
            stream.write(_lines(columns))
            written += len(raw)
    return list(watch.cautions(new.place))


def _lines(columns: Columns) -> pa.Buffer:
    """Arrow writes numbers ten times as fast as pandas. Its own writer of CSV would put quotes round all text."""
    lines = pc.binary_join_element_wise(*(pc.cast(each, pa.string()) for each in columns.values()), ",")
    ended = pc.binary_join_element_wise(lines, "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "")[0].as_buffer()


def _cells(texts: Iterable[str]) -> pa.Array:
    quoted = ['"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text for text in texts]
    return pa.array(quoted, pa.string())


def _safe(text: str) -> str:
    return text if _NUMBER.fullmatch(text) else spreadsheet_safe(text)


def _carried(new: NewData, rows: slice, own: Columns) -> Columns:
    """Give the images' names, or the columns to keep, for these rows."""
    kept = {name: cells[rows].to_pylist() for name, cells in new.kept.items()}
    carried = {"file": new.names[rows]} if new.names else kept
    for name in carried.keys() & own.keys():
        raise InputError(f"The predictions have a column {quote(name)} of their own; rename yours.")
    return {_safe(name): _cells(map(_safe, texts)) for name, texts in carried.items()}


def _numbers(predictive: Any, level: float, quantiles: Sequence[float]) -> Columns:
    lower, upper = interval(predictive, level)
    parts = {name: getattr(predictive, name) for name in ("mean", "std", "aleatoric", "epistemic")}
    further = {f"q{each}": predictive.quantile(checked_level(each)) for each in quantiles}
    return {**parts, "lower": lower, "upper": upper, **further}


def _classes(model: Pipeline, raw: np.ndarray, predictive: Any, level: float) -> Columns:
    labels = _cells(spreadsheet_safe(x) if isinstance(x, str) else str(x) for x in model.labels)
    probabilities = predictive.mean
    shares = {f"p_{label}": column for label, column in zip(model.labels, probabilities.T, strict=True)}
    columns = {"label": labels.take(probabilities.argmax(1)), **shares, "entropy": predictive.entropy}
    if model.known:
        sets = model.sets(raw, probabilities, level)
        keys = np.ascontiguousarray(sets).view(f"V{len(labels)}").ravel()  # which sort faster than rows do
        _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
        members = ([model.labels[i] for i in np.flatnonzero(each)] for each in sets[firsts])
        columns["set"] = _cells(json.dumps(each, ensure_ascii=False) for each in members).take(rows)
    return columns
