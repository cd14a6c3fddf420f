"""The CSV file that `predict` writes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.escaping import spreadsheet_safe
from analysis.files import replacing
from benchmark.models.pipeline import Pipeline, interval
from benchmark.reading.new_data import NewData


def write_predictions(model: Pipeline, new: NewData, path: Path, level: float, **options: Any) -> None:
    """Write chunk by chunk. An error on the way leaves any earlier file as it was."""
    written = 0
    with replacing(path) as stream:
        for predictive in model.predict(new.chunks, **options):
            frame = _frame(model, predictive, level)
            if new.names:
                frame.insert(
                    0, "file", list(map(spreadsheet_safe, new.names[written : written + len(frame)]))
                )
            stream.write(frame.to_csv(index=False, header=not written, lineterminator="\n").encode())
            written += len(frame)


def _frame(model: Pipeline, predictive: Any, level: float) -> pd.DataFrame:
    if model.encoder.task == "regression":
        lower, upper = interval(predictive, level)
        parts = {name: getattr(predictive, name) for name in ("mean", "std", "aleatoric", "epistemic")}
        return pd.DataFrame({**parts, "lower": lower, "upper": upper})
    labels = np.array([spreadsheet_safe(x) if isinstance(x, str) else x for x in model.labels], dtype=object)
    probabilities = predictive.mean
    columns = {f"p_{label}": column for label, column in zip(model.labels, probabilities.T, strict=True)}
    return pd.DataFrame({"label": labels[probabilities.argmax(1)], **columns, "entropy": predictive.entropy})
