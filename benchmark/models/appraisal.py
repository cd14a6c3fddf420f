"""Tries a cross-fitted model on held-out rows, beside a constant and scikit-learn's boosted trees."""

import math
import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from analysis.distributions.mixtures import CategoricalMixture
from analysis.distributions.points import Samples
from analysis.distributions.predictive import Predictive
from analysis.files import write_atomically
from analysis.metrics import METRICS
from analysis.report.appraisal import COVERED, Appraisal, model_page
from benchmark.data.dataset import Dataset
from benchmark.models.fitting import SCORES, shown_scores
from benchmark.models.pipeline import Pipeline, interval
from benchmark.models.saving import PAGE, save_model
from benchmark.reading.text import Caution

_MOST_ROWS = 5000
_SHUFFLED_ROWS = 10_000  # predicted in all, to find which columns matter
_MOST_COLUMNS = 200
_NAMES = ("Boosted trees", "A constant")
_RESIDUALS = (np.arange(200) + 0.5) / 200


def described(
    scored: Pipeline, model: Pipeline, dataset: Dataset, hints: Sequence[str], folder: Path
) -> tuple[Pipeline, Appraisal]:
    """Save `model` with the held-out scores of `scored`, which is usually the same, and write its page."""
    appraisal, setup = appraise(scored, dataset), model.final.setup
    model = replace(model, scores=shown_scores(dict(appraisal.scores.iloc[0])))
    said = (*dataset.remarks, *hints)
    cautions = [*appraisal.cautions(), *(each for each in said if isinstance(each, Caution))]
    settings = {
        "method": setup.recipe.name,
        "preset": model.preset,
        "seed": model.seed,
        "protocol": setup.protocol.number,
    }
    chosen = {
        name: f"{v:.3g}" if isinstance(v, float) else v for name, v in model.final.network.config.items()
    }
    shown = {
        name: str(value) for name, value in (settings | {"pooled": 1 + len(model.others)} | chosen).items()
    }
    title = f"{dataset.schema.target} in {dataset.name}"
    page = model_page(appraisal, title, [each for each in said if each not in cautions], cautions, shown)
    save_model(model, folder)
    write_atomically(folder / PAGE, page.encode(errors="replace"))
    return model, appraisal


def appraise(model: Pipeline, dataset: Dataset) -> Appraisal:
    test = dataset.splits[0].test
    test = test[:: math.ceil(len(test) / _MOST_ROWS)]
    x, y = dataset.inputs[test], dataset.targets[test]
    ours: Any = model.predictive(x)
    predictions = {"This model": ours, **_yardsticks(dataset, x)}
    scores = pd.DataFrame({name: _scores(each, y) for name, each in predictions.items()}).T
    if dataset.classes:
        sets = [model.calibration.sets(ours.mean, level) for level in COVERED]
        covered, sizes = [each[np.arange(len(y)), y] for each in sets], [each.sum(1) for each in sets]
        rows = pd.DataFrame({"actual": y, "predicted": ours.mean.argmax(1)})
    else:
        ends = [interval(ours, level) for level in COVERED]
        covered, sizes = [(low <= y) & (y <= high) for low, high in ends], [high - low for low, high in ends]
        rows = pd.DataFrame({"actual": y, "predicted": ours.mean, "lower": ends[-1][0], "upper": ends[-1][1]})
    groups = dict(_groups(dataset, test, rows))
    parts = np.array(covered), np.mean(sizes, axis=1), groups, _importances(model, x, y)
    return Appraisal(dataset.classes, scores, rows, *parts)


def _scores(predictive: Any, y: np.ndarray) -> dict[str, float]:
    metrics = [METRICS[name] for name in SCORES if predictive.task in METRICS[name].tasks]
    scores = {each.name: float(pkgutil.resolve_name(str(each.formula))(predictive, y)) for each in metrics}
    if "coverage95" in scores:  # by its ends, since a target may lie on a bound
        low, high = interval(predictive, 0.95)
        scores["coverage95"] = float(np.mean((low <= y) & (y <= high)))
    return scores


def _yardsticks(dataset: Dataset, x: np.ndarray) -> dict[str, Predictive]:
    """For a number, the trees' distribution is their prediction plus their errors on the validation rows."""
    split, classes = dataset.splits[0], len(dataset.classes)
    coded = [0 < len(column.categories) < 255 for column in dataset.schema.columns]
    inputs, y, rows = dataset.inputs, dataset.targets, split.train if classes else split.fit
    used = ~np.isnan(inputs[rows]).all(axis=0)
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    trees = kind(categorical_features=np.array(coded)[used], early_stopping=False, random_state=0)
    with threadpool_limits(
        1
    ):  # on a busy machine, the trees' threads would spend minutes waiting for each other
        trees.fit(inputs[rows][:, used], y[rows])
        if classes:
            probabilities, shares = (
                np.zeros((len(x), classes)),
                np.bincount(y[rows], minlength=classes) / len(rows),
            )
            probabilities[:, trees.classes_] = trees.predict_proba(x[:, used])[:, : len(trees.classes_)]
            found = probabilities, np.tile(shares, (len(x), 1))
            return dict(
                zip(_NAMES, (CategoricalMixture(np.ones(1), each[None]) for each in found), strict=True)
            )
        errors = np.quantile(
            y[split.validation] - trees.predict(inputs[split.validation][:, used]), _RESIDUALS
        )
        found = (
            errors[:, None] + trees.predict(x[:, used]),
            np.tile(np.quantile(y[split.train], _RESIDUALS)[:, None], len(x)),
        )
    return dict(zip(_NAMES, map(Samples, found), strict=True))


def _groups(dataset: Dataset, test: np.ndarray, rows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Ways to divide the held-out rows, each as a label for every row."""
    if dataset.classes:
        yield "Actual class", np.array(dataset.classes)[rows["actual"]]
    else:
        thirds = (3 * (rows["predicted"].rank(method="first") - 1) // len(rows)).astype(int)
        yield "Prediction", np.array(["1. lowest third", "2. middle third", "3. highest third"])[thirds]
    if labels := getattr(dataset.rule, "labels", ()):
        yield "Group", np.array(labels)[dataset.rule.groups[test]]
    for column, codes in zip(dataset.schema.columns, dataset.inputs[test].T, strict=True):
        if column.categories:
            yield (
                f"{column.name} ",
                np.array([*column.categories, "(empty)"])[np.nan_to_num(codes, nan=-1).astype(int)],
            )


def _importances(model: Pipeline, x: np.ndarray, y: np.ndarray) -> pd.Series:
    """By how much the RMSE, or for classes the root of the Brier score, grows when a column is shuffled."""
    columns = model.schema.columns[:_MOST_COLUMNS]
    count = min(len(x), _SHUFFLED_ROWS // (len(columns) + 1))
    x, y, order = x[:count], y[:count], np.random.default_rng(0).permutation(count)
    copies = np.tile(x, (len(columns) + 1, 1, 1))
    for position in range(len(columns)):
        copies[position, :, position] = x[order, position]
    means = np.concatenate([each.mean for each in model.predict([copies.reshape(-1, x.shape[1])])])
    truth = np.eye(len(model.labels))[y] if model.labels else y[:, None]
    *shuffled, intact = np.sqrt(((means.reshape(len(copies), *truth.shape) - truth) ** 2).sum(2).mean(1))
    return pd.Series(np.array(shuffled) - intact, [column.name for column in columns])
