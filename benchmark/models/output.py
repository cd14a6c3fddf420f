"""The CSV file that `predict` writes."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.files import replacing
from analysis.report.escaping import spreadsheet_safe
from benchmark.data.dataset import Remark
from benchmark.errors import InputError
from benchmark.models.pipeline import InputWatch, Pipeline, checked_level, interval
from benchmark.reading.new_data import NewData
from benchmark.reading.text import quote

_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+")


def write_predictions(
    model: Pipeline, new: NewData, path: Path, level: float, quantiles: Sequence[float] = (), **options: Any
) -> list[Remark]:
    """Write chunk by chunk, and return cautions. An error on the way leaves any earlier file as it was."""
    written, watch, level = 0, InputWatch(model), checked_level(level)
    if quantiles and model.labels:
        raise InputError("The model predicts classes, which have no quantiles; leave out --quantiles.")
    with replacing(path) as stream:
        for raw in model.pieces(new.chunks):
            (found,), outside = model.predict([raw], **options), watch.outside(raw)
            frame = _classes(model, found, level) if model.labels else _numbers(found, level, quantiles)
            if model.known:
                frame["outside_range"] = outside.astype(int)
            _carry_over(new, slice(written, written + len(raw)), frame)
            stream.write(frame.to_csv(index=False, header=not written, lineterminator="\n").encode())
            written += len(raw)
    return list(watch.cautions(new.place))


def _carry_over(new: NewData, rows: slice, frame: pd.DataFrame) -> None:
    """Put the images' names, or the columns to keep, in front of the predictions of these rows."""
    kept = {name: cells[rows].to_pylist() for name, cells in new.kept.items()}
    carried = {"file": new.names[rows]} if new.names else kept
    for place, (name, texts) in enumerate(carried.items()):
        if name in frame:
            raise InputError(f"The predictions have a column {quote(name)} of their own; rename yours.")
        frame.insert(place, _safe(name), list(map(_safe, texts)))


def _safe(text: str) -> str:
    return text if _NUMBER.fullmatch(text) else spreadsheet_safe(text)


def _numbers(predictive: Any, level: float, quantiles: Sequence[float]) -> pd.DataFrame:
    lower, upper = interval(predictive, level)
    parts = {name: getattr(predictive, name) for name in ("mean", "std", "aleatoric", "epistemic")}
    further = {f"q{each}": predictive.quantile(checked_level(each)) for each in quantiles}
    return pd.DataFrame({**parts, "lower": lower, "upper": upper, **further})


def _classes(model: Pipeline, predictive: Any, level: float) -> pd.DataFrame:
    labels = np.array([spreadsheet_safe(x) if isinstance(x, str) else x for x in model.labels], dtype=object)
    probabilities = predictive.mean
    columns = {f"p_{label}": column for label, column in zip(model.labels, probabilities.T, strict=True)}
    frame = pd.DataFrame({"label": labels[probabilities.argmax(1)], **columns, "entropy": predictive.entropy})
    if model.known:
        sets, rows = np.unique(model.calibration.sets(probabilities, level), axis=0, return_inverse=True)
        members = [[model.labels[i] for i in np.flatnonzero(each)] for each in sets]
        texts = [json.dumps(each, ensure_ascii=False) for each in members]
        frame["set"] = np.array(texts, dtype=object)[rows.ravel()]
    return frame
