"""What the `fit` command adds to a model: a trial on held-out rows, beside a constant and boosted trees."""

import math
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
from analysis.metrics import score
from analysis.report.appraisal import COVERED, Appraisal, model_page
from benchmark.data.dataset import Dataset, Remark, Split
from benchmark.data.wild import TameRange, tamed
from benchmark.models.fitting import SCORES, fit_model, hints, shown_scores
from benchmark.models.pipeline import Pipeline, interval
from benchmark.models.saving import PAGE, save_model
from benchmark.options import WorkerOptions
from benchmark.runs.plan import Plan
from benchmark.terminal import plain_console, print_table

_MOST_ROWS = 5000
_SHUFFLED_ROWS = 10_000  # predicted in all, to find which columns matter
_MOST_COLUMNS = 200
_ENOUGH_TO_CALIBRATE = 250
_FITTED_AGAIN = "The latest rows matter most, so the saved model was fitted again with the held-out ones."
_RESIDUALS = (np.arange(200) + 0.5) / 200


def fit_and_appraise(plan: Plan, options: WorkerOptions, bounds: Any, folder: Path) -> None:
    """Fit a model, save it with its scores on the held-out rows and for a table with its page, and print them."""
    (dataset,), console = plan.datasets, plain_console()
    split = dataset.splits[0]
    for remark in dataset.remarks:
        console.print(remark.text)
    model = fit_model(plan, options, console, bounds)
    save_model(model, folder)  # before anything else can go wrong
    remarks, held_out, validated = hints(model, dataset), len(split.test), len(split.validation)
    if plan.tables_only:
        appraisal = appraise(model, dataset)
        if dataset.rule.looks_ahead:
            remarks.append(Remark(_FITTED_AGAIN))
            whole = replace(dataset, splits=(Split(split.train, split.test, split.test[:0]),))
            model = fit_model(replace(plan, datasets=(whole,)), options, console, bounds)
        model = replace(model, scores=shown_scores(dict(appraisal.scores.iloc[0])))
        save_model(model, folder)
        write_atomically(folder / PAGE, _page(model, dataset, appraisal, remarks).encode(errors="replace"))
        remarks = [*map(Remark, (appraisal.verdict(), *appraisal.cautions())), *remarks]
        held_out, validated = len(appraisal.rows), len(split.train)

    console.print(f"\nScores on {held_out:,} held-out rows:")
    print_table(list(model.scores), [[f"{value:.4g}" for value in model.scores.values()]], console)
    if "coverage95" in model.scores:
        console.print(f"The 95% intervals cover {model.scores['coverage95']:.1%} of them.")
        if validated < _ENOUGH_TO_CALIBRATE:
            console.print(
                f"Only {validated} rows validated the search, so the widths of the intervals are rough."
            )
    for remark in remarks:
        console.print(remark.text)
    if model.depth is not None:
        how = "Inferred" if plan.recipes[0].infers_depth else "Searched"
        console.print(f"{how} depth: {model.depth:.3g}")
    console.print(f"Model: {folder}" + (f"\nPage: {folder / PAGE}" if plan.tables_only else ""))


def _page(model: Pipeline, dataset: Dataset, appraisal: Appraisal, remarks: Sequence[Remark]) -> str:
    setup, said = model.final.setup, (*dataset.remarks, *remarks)
    cautions = [*appraisal.cautions(), *(each.text for each in said if each.warns)]
    settings = {"method": setup.recipe.name, "preset": model.preset, "seed": model.seed}
    settings |= {"protocol": setup.protocol.number, "pooled": 1 + len(model.others)}
    settings |= model.final.network.config
    shown = {name: f"{v:.3g}" if isinstance(v, float) else str(v) for name, v in settings.items()}
    title = f"{dataset.schema.target} in {dataset.name}"
    plain = [each.text for each in said if not each.warns]
    return model_page(appraisal, title, plain, cautions, shown)


def appraise(model: Pipeline, dataset: Dataset) -> Appraisal:
    """Of the held-out copies of a row it takes one, since the others are no further evidence."""
    test = _distinct(dataset, dataset.splits[0].test)[0]
    test = test[:: math.ceil(len(test) / _MOST_ROWS)]
    x, y = dataset.inputs[test], dataset.targets[test]
    ours: Any = model.predictive(x)
    trees, constant = _yardsticks(dataset, model.encoder.tame_targets, x)
    predictions = {"This model": ours, "Boosted trees": trees, "A constant": constant}
    resolution = model.encoder.resolution
    scores = pd.DataFrame({name: _scores(each, y, resolution) for name, each in predictions.items()}).T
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


def _scores(predictive: Any, y: np.ndarray, resolution: float) -> dict[str, float]:
    scores = score(predictive, y, resolution=resolution, names=SCORES)
    if "coverage95" in scores:  # of the very intervals that `predict` writes
        low, high = interval(predictive, 0.95)
        scores["coverage95"] = float(np.mean((low <= y) & (y <= high)))
    return scores


def _distinct(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Give one of each set of copies among these rows, and the sizes of the sets, if there are any copies."""
    weights = dataset.weights(rows)
    return (rows, None) if weights is None else (rows[weights > 0], weights[weights > 0])


def _yardsticks(dataset: Dataset, tame: TameRange | None, x: np.ndarray) -> tuple[Predictive, Predictive]:
    """Predict by trees and by a constant. For a number, the trees add their errors on the validation rows.

    Like the model, they take copies for weights, and learn no wild target.
    """
    split, classes = dataset.splits[0], len(dataset.classes)
    coded = [0 < len(column.categories) < 255 for column in dataset.schema.columns]
    inputs, y = dataset.inputs, tamed(dataset.targets, tame)
    rows, weights = _distinct(dataset, split.train if classes else split.fit)
    used = ~np.isnan(inputs[rows]).all(axis=0)
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    trees = kind(categorical_features=np.array(coded)[used], early_stopping=False, random_state=0)
    with threadpool_limits(1):  # on a busy machine, threads would spend minutes waiting for each other
        trees.fit(inputs[rows][:, used], y[rows], weights)
        if classes:
            probabilities = np.zeros((1, len(x), classes))
            probabilities[0][:, trees.classes_] = trees.predict_proba(x[:, used])[:, : len(trees.classes_)]
            shares = np.tile(
                np.bincount(y[split.train], minlength=classes) / len(split.train), (1, len(x), 1)
            )
            return CategoricalMixture(np.ones(1), probabilities), CategoricalMixture(np.ones(1), shares)
        errors = y[split.validation] - trees.predict(inputs[split.validation][:, used])
        samples = np.quantile(errors, _RESIDUALS)[:, None] + trees.predict(x[:, used])
    return Samples(samples), Samples(np.tile(np.quantile(y[split.train], _RESIDUALS)[:, None], len(x)))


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
            names = np.array([*column.categories, "(empty)"])
            yield f"{column.name} ", names[np.nan_to_num(codes, nan=-1).astype(int)]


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
