"""Made-up results with the shape of a real run, for testing the report. No figure here is a measurement."""

import json
import zlib

import numpy as np
import pandas as pd

from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture
from analysis.results import DatasetInfo, MethodInfo, Range, Results

RANGES = {"rate": Range(1e-4, 1e-1, log=True), "depth": Range(1, 8, log=True, integer=True)}


def method(name, colour=None, title=None, infers_depth=False):
    return MethodInfo(name, title or name, colour, infers_depth, RANGES)


def dataset(name, task="regression", splits=3):
    return DatasetInfo(name, task, 500, splits, 0.1)


def cells(values, column="ll"):
    """Scores from {(data set, method): a value per split}, where None is a failed cell and NaN a missing one.

    A failed cell holds a wonderful score, which nothing may read.
    """
    return pd.DataFrame(
        {"dataset": name, "method": method, "split": split}
        | ({"status": "failed", column: 1e6} if value is None else {"status": "ok", column: value})
        for (name, method), row in values.items()
        for split, value in enumerate(row)
        if value is None or not np.isnan(value)
    )


def generator(*key):
    return np.random.default_rng(zlib.crc32(ascii(key).encode()))


def made_up_results(methods, datasets, scales=None):
    """Every planned cell, finished. Later methods tend to be worse."""
    tasks = {info.name: info.task for info in datasets}

    def predictions(name, method, split):
        rng = generator(name, method, split)
        confidence = generator(name, method).uniform(0.7, 1.3)
        if tasks[name] == "regression":
            means, stds = rng.normal(0, 0.2, (4, 60)), np.full((4, 60), 1 / confidence)
            return [(GaussianMixture(np.full(4, 0.25), means, stds), rng.normal(size=60))]
        truth = rng.dirichlet(np.full(4, 0.2), 150)
        probs = truth**confidence / (truth**confidence).sum(axis=1, keepdims=True)
        return [
            (CategoricalMixture([1.0], [probs]), (truth.cumsum(axis=1) < rng.random((150, 1))).sum(axis=1))
        ]

    scores, trials = [], []
    for info in datasets:
        for split in range(info.splits):
            for place, one in enumerate(methods):
                key = {"dataset": info.name, "split": split, "method": one.name}
                rng = generator(*key.values())
                loss = 0.025 * place + generator(info.name, one.name).normal(0, 0.05) + rng.normal(0, 0.03)
                loss += generator(info.name, split).normal(0, 0.07)
                metrics = _metrics(info.task, (scales or {}).get(info.name, 3.0), loss, rng)
                budgets = np.tile([100] * 9 + [200] * 3 + [600], 2)
                validation = metrics["ll"] - rng.exponential(80 / budgets)
                trials += [
                    key
                    | {"order": order, "budget": steps, "steps": steps, "seconds": steps / 500}
                    | {"validation_ll": validation[order], "model_based": order > 15}
                    for order, steps in enumerate(budgets)
                ]
                depth = int(rng.integers(1, 8))
                scores.append(
                    key
                    | metrics
                    | {"status": "ok", "reason": "", "depth": depth, "validation_ll": validation.max()}
                    | (_prior(depth, generator("prior", *key.values())) if one.infers_depth else {})
                    | {"active_units": rng.uniform(0.1, 0.5) if one.infers_depth else np.nan}
                    | {"trials": 26, "failed_trials": 0, "model_based": 10, "steps": budgets.sum()}
                    | {
                        "seconds": rng.uniform(5, 15),
                        "parameters": 2550 * depth,
                        "passes": 100,
                        "restarts": 0,
                    }
                    | {"config": json.dumps({"rate": 10 ** rng.uniform(-3, -2), "depth": depth})}
                )
    settings = {"preset": "quick", "seed": "0"}
    return Results(
        pd.DataFrame(scores), pd.DataFrame(trials), (*methods,), (*datasets,), settings, predictions
    )


def _prior(depth, rng):
    return {"prior_depth": int(rng.integers(1, 5)), "pi_sum": 0.6 * depth, "capped": float(depth == 7)}


def _metrics(task, scale, loss, rng):
    if task == "classification":
        size = np.exp(2 * loss)
        return {"ll": -0.1 * size, "error": 0.03 * size, "brier": 0.05 * size, "ece": rng.uniform(0.01, 0.03)}
    rmse = scale * np.exp(loss)
    ll = -np.log(rmse) - 1.35 + rng.normal(0, 0.02)
    return {"rmse": rmse, "ll": ll, "ll_gaussian": ll - 0.03, "ll_uncalibrated": ll - rng.exponential(2)} | {
        "crps": 0.55 * rmse,
        "noise_factor": rng.uniform(1, 3),
        "coverage95": rng.uniform(0.9, 0.99),
        "rce": rng.uniform(0.01, 0.05),
        "coverage_error": rng.uniform(0.02, 0.08),
        "width95": 3.9 * rmse,
    }
