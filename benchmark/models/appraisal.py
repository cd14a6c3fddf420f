"""What the `fit` command adds to a model: a trial on held-out rows, beside a constant and an untuned rival."""

import contextlib
import math
import signal
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from analysis.distributions.mixtures import CategoricalMixture
from analysis.distributions.points import Samples
from analysis.distributions.predictive import Predictive
from analysis.files import write_atomically
from analysis.metrics import score
from analysis.report.appraisal import COVERED, Appraisal, model_page
from benchmark.data.dataset import Dataset, Remark, Split
from benchmark.data.encoder import Encoder
from benchmark.data.novelty import NEW
from benchmark.data.splittings import ByTime
from benchmark.data.wild import tamed
from benchmark.models.fitting import SCORES, fit_model, hints, shown_scores
from benchmark.models.pipeline import Pipeline, interval
from benchmark.models.saving import PAGE, save_model
from benchmark.options import WorkerOptions
from benchmark.runs.plan import Plan
from benchmark.terminal import plain_console, print_table

_MOST_ROWS = 5000
_SHUFFLED_ROWS = 10_000  # predicted in all, to find which columns matter
_MOST_COLUMNS = 200
_MOST_BOOSTED_CLASSES = 10  # each needs trees of its own, and more would cost more than the model
_MOST_RIVAL_ROWS, _MOST_RIVAL_OUTPUTS = 200_000, 5_000_000
_ENOUGH_TO_CALIBRATE = 250
_PERIODS = 5
_TWICE = "The model is fitted twice, the second time with the held-out rows, so allow twice the time below."
_FITTED_AGAIN = "The latest rows matter most, so the saved model was fitted again with the held-out ones."
_RESIDUALS = (np.arange(200) + 0.5) / 200


def fit_and_appraise(plan: Plan, options: WorkerOptions, bounds: Any, folder: Path) -> None:
    """Fit a model, save it with its scores on the held-out rows and for a table with its page, and print them.

    Nothing is written until all is ready, so a fit that is cut short leaves any earlier model whole.
    """
    (dataset,), console, page = plan.datasets, plain_console(), ""
    split = dataset.splits[0]
    for remark in dataset.remarks:
        console.print(remark.text)
    if plan.tables_only and dataset.rule.looks_ahead:
        console.print(_TWICE)
    model = fit_model(plan, options, console, bounds)
    remarks, held_out, validated = hints(model, dataset), len(split.test), len(split.validation)
    if plan.tables_only:
        appraisal = appraise(model, dataset)
        if dataset.rule.looks_ahead:
            remarks.append(Remark(_FITTED_AGAIN))
            whole = replace(dataset, splits=(Split(split.train, split.test, split.test[:0]),))
            model = fit_model(replace(plan, datasets=(whole,)), options, console, bounds)
        model = replace(model, scores=shown_scores(dict(appraisal.scores.iloc[0])))
        page = _page(model, dataset, appraisal, remarks)
        remarks = [*map(Remark, (appraisal.verdict(), *appraisal.cautions())), *remarks]
        held_out, validated = len(appraisal.rows), len(split.train)
    with _uninterrupted():
        save_model(model, folder)
        if page:
            write_atomically(folder / PAGE, page.encode(errors="replace"))

    console.print(f"\nScores on {held_out:,} held-out rows:")
    print_table(list(model.scores), [[f"{value:.4g}" for value in model.scores.values()]], console)
    if "coverage95" in model.scores:
        console.print(f"The 95% intervals cover {model.scores['coverage95']:.1%} of them.")
        if validated < _ENOUGH_TO_CALIBRATE:
            console.print(f"Only {validated} rows set the widths of the intervals, so those are rough.")
    for remark in remarks:
        console.print(remark.text)
    if model.depth is not None:
        how = "Inferred" if plan.recipes[0].infers_depth else "Searched"
        console.print(f"{how} depth: {model.depth:.3g}")
    console.print(f"Model: {folder}" + (f"\nPage: {folder / PAGE}" if plan.tables_only else ""))


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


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
    rival, found, rival_rows = _rival(dataset, model.encoder, x)
    predictions = {"This model": ours, rival: found, "A constant": _constant(dataset, model.encoder, len(x))}
    resolution = model.encoder.resolution
    scores = pd.DataFrame({name: _scores(each, y, resolution) for name, each in predictions.items()}).T
    if dataset.classes:
        sets = [model.sets(x, ours.mean, level) for level in COVERED]
        covered, sizes = [each[np.arange(len(y)), y] for each in sets], [each.sum(1) for each in sets]
        rows = pd.DataFrame({"actual": y, "predicted": ours.mean.argmax(1)})
    else:
        ends = [interval(ours, level) for level in COVERED]
        covered, sizes = [(low <= y) & (y <= high) for low, high in ends], [high - low for low, high in ends]
        rows = pd.DataFrame({"actual": y, "predicted": ours.mean, "lower": ends[-1][0], "upper": ends[-1][1]})
    return Appraisal(
        classes=dataset.classes,
        scores=scores,
        rival_rows=rival_rows,
        rows=rows,
        means=ours.mean,
        covered=np.array(covered),
        sizes=np.array(sizes),
        drifts=dict(_drifts(model, dataset, test)),
        groups=dict(_groups(dataset, test, rows)),
        importances=_importances(model, x, y, ours.mean),
    )


def _scores(predictive: Any, y: np.ndarray, resolution: float) -> dict[str, float]:
    scores = score(predictive, y, resolution=resolution, names=(*SCORES, "auroc"))
    if "coverage95" in scores:  # of the very intervals that `predict` writes
        low, high = interval(predictive, 0.95)
        scores["coverage95"] = float(np.mean((low <= y) & (y <= high)))
    return scores


def _distinct(dataset: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Give one of each set of copies among these rows, and the sizes of the sets, if there are any copies."""
    weights = dataset.weights(rows)
    return (rows, None) if weights is None else (rows[weights > 0], weights[weights > 0])


def _rival(dataset: Dataset, encoder: Encoder, x: np.ndarray) -> tuple[str, Predictive, int]:
    """Give the name of an untuned rival, its predictions, and the number of rows that it learnt from.

    Like the model, it learns from all training rows, takes copies for weights, and learns no wild target. For a
    number, it adds the errors that it makes on the validation rows when it has not seen those.
    """
    split, classes = dataset.splits[0], len(dataset.classes)
    inputs, y = dataset.inputs, tamed(dataset.targets, encoder.tame_targets)
    most = min(_MOST_RIVAL_ROWS, _MOST_RIVAL_OUTPUTS // max(classes, 1))
    is_linear = len(np.unique(y[split.train])) > _MOST_BOOSTED_CLASSES and classes > 0

    def predicted(rows: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, int]:
        rows, weights = _distinct(dataset, rows)
        some = slice(None, None, math.ceil(len(rows) / most))
        rows, weights = rows[some], None if weights is None else weights[some]
        if is_linear:
            rival, known, new = LogisticRegression(), encoder.inputs(inputs[rows]), encoder.inputs(new)
        else:
            used = ~np.isnan(inputs[rows]).all(axis=0)
            coded = np.array([0 < len(column.categories) < 255 for column in dataset.schema.columns])[used]
            kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
            rival = kind(categorical_features=coded, early_stopping=False, random_state=0)
            known, new = inputs[rows][:, used], new[:, used]
        # On a busy machine, threads would spend minutes waiting for each other.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            rival.fit(known, y[rows], weights)
            if not classes:
                return rival.predict(new), len(rows)
            probabilities = np.zeros((len(new), classes))
            probabilities[:, rival.classes_] = rival.predict_proba(new)[:, : len(rival.classes_)]
            return probabilities, len(rows)

    name = "Logistic regression" if is_linear else "Boosted trees"
    found, count = predicted(split.train, x)
    if classes:
        return name, CategoricalMixture(np.ones(1), found[None]), count
    errors = y[split.validation] - predicted(split.fit, inputs[split.validation])[0]
    return name, Samples(np.quantile(errors, _RESIDUALS)[:, None] + found), count


def _constant(dataset: Dataset, encoder: Encoder, rows: int) -> Predictive:
    y = tamed(dataset.targets[dataset.splits[0].train], encoder.tame_targets)
    if not dataset.classes:
        return Samples(np.tile(np.quantile(y, _RESIDUALS)[:, None], rows))
    shares = np.bincount(y, minlength=len(dataset.classes)) / len(y)
    return CategoricalMixture(np.ones(1), np.tile(shares, (1, rows, 1)))


def _drifts(model: Pipeline, dataset: Dataset, test: np.ndarray) -> Iterator[tuple[str, pd.Categorical]]:
    """Divide the held-out rows, in order, by the ways in which new rows move away from the training rows."""
    x = dataset.inputs[test]
    names = ["0", f"up to {NEW}", f"{NEW} to 1", "over 1"]
    yield (
        "Novelty",
        pd.cut(model.novelty(x)[0], [-np.inf, 0, NEW, 1, np.inf], labels=names).remove_unused_categories(),
    )
    dates = [
        values for column, values in zip(dataset.schema.columns, x.T, strict=True) if column.kind == "date"
    ]
    if isinstance(dataset.rule, ByTime):
        times = dataset.rule.times[test]
        order = np.argsort(times)
        days = next((each for each in dates if (np.diff(each[order]) >= 0).all()), None)
        yield "Time", _periods(times.astype(float), are_days=False) if days is None else _periods(days)
    elif dates and not np.isnan(dates[0]).all():
        yield "Time", _periods(dates[0])


def _periods(times: np.ndarray, are_days: bool = True) -> pd.Categorical:
    """Each has about as many rows, and is named by its first date, or else by its number."""
    starts = np.unique(np.nanquantile(times, np.arange(_PERIODS) / _PERIODS, method="higher"))
    names = [f"{place + 1} of {len(starts)}" for place in range(len(starts))]
    if are_days:
        moments = np.rint(starts * 86_400_000).astype("datetime64[ms]")
        spelt = np.datetime_as_string(moments, "D" if (np.diff(starts) >= 1).all() else "s").tolist()
        names = [f"from {each}" for each in spelt] if len(set(spelt)) == len(spelt) else names
    return pd.cut(times, [*starts, np.inf], right=False, labels=names)


def _groups(dataset: Dataset, test: np.ndarray, rows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Give other ways to divide the held-out rows, each as a label for every row."""
    if not dataset.classes:
        thirds = (3 * (rows["predicted"].rank(method="first") - 1) // len(rows)).astype(int)
        yield "Prediction", np.array(["1. lowest third", "2. middle third", "3. highest third"])[thirds]
    if labels := getattr(dataset.rule, "labels", ()):
        yield "Group", np.array(labels)[dataset.rule.groups[test]]
    for column, codes in zip(dataset.schema.columns, dataset.inputs[test].T, strict=True):
        if column.categories:
            names = np.array([*column.categories, "(empty)"])
            yield f"{column.name} ", names[np.nan_to_num(codes, nan=-1).astype(int)]


def _importances(model: Pipeline, x: np.ndarray, y: np.ndarray, predicted: np.ndarray) -> pd.Series:
    """Find by how much the RMSE, or for classes the root of the Brier score, grows when a column is shuffled.

    Of very many columns, those are tried that correlate most with the predictions.
    """
    ranks = pd.DataFrame(x).rank(pct=True).sub(0.5).fillna(0).to_numpy()
    centred = (predicted - predicted.mean(axis=0)).reshape(len(x), -1)
    ties = np.linalg.norm(ranks.T @ centred, axis=1) / (ranks.std(axis=0) + 1e-9)
    positions = np.argsort(-ties, kind="stable")[:_MOST_COLUMNS]
    count = min(len(x), _SHUFFLED_ROWS // (len(positions) + 1))
    x, y, order = x[:count], y[:count], np.random.default_rng(0).permutation(count)
    copies = np.tile(x, (len(positions) + 1, 1, 1))
    for copy, position in zip(copies, positions, strict=False):
        copy[:, position] = x[order, position]
    means = np.concatenate([each.mean for each in model.predict([copies.reshape(-1, x.shape[1])])])
    truth = np.eye(len(model.labels))[y] if model.labels else y[:, None]
    *shuffled, intact = np.sqrt(((means.reshape(len(copies), *truth.shape) - truth) ** 2).sum(2).mean(1))
    return pd.Series(np.array(shuffled) - intact, [model.schema.columns[each].name for each in positions])
