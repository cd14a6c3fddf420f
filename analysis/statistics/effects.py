"""What the searches teach: which settings matter and how, and whether a short trial foretells a longer one."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.results import MethodInfo, Results
from analysis.statistics.searches import settings_of

FEWEST_TRIALS = 15
_MOST_TRIALS = 1500  # are enough for a forest, and keep a large report quick
_GRID = 8
_SEARCH = ["dataset", "method", "split", "seed"]


@dataclass(frozen=True, eq=False)
class Lesson:
    """Of one method, from a forest that predicts a trial's standing in its search from its settings."""

    method: MethodInfo
    trials: int
    explained: float
    """The forest's R² on trials that it was not fitted to."""
    importances: dict[str, float]
    """How far that R² falls when a setting's values are shuffled."""
    effects: dict[str, pd.Series]
    """By a setting's value, the standing that is expected over all values of the others."""


def lessons(results: Results) -> list[Lesson]:
    """From the trials at the lowest budget. A standing runs from 0 for the worst, or a failure, to 1."""
    families = results.trials["method"].map(results.families)
    lowest = results.trials.groupby(["dataset", families])["budget"].transform("min")
    trials = results.trials[results.trials["budget"] == lowest]
    searches = trials.fillna({"merit": -np.inf}).groupby(_SEARCH)["merit"]
    trials = trials.assign(standing=(searches.rank() - 1) / (searches.transform("size") - 1)).dropna(
        subset="standing"
    )
    found = []
    for family, own in trials.groupby(trials["method"].map(results.families), sort=False):
        own = own.drop_duplicates(["dataset", "split", "seed", "config"])  # tuners share their first picks
        own = own.sample(min(len(own), _MOST_TRIALS), random_state=0)
        settings = pd.DataFrame(map(settings_of, own["config"]))
        settings = settings.loc[:, settings.nunique() > 1].sort_index(axis=1)
        if len(own) >= FEWEST_TRIALS and settings.shape[1]:
            method = next(each for each in results.methods if results.families[each.name] == family)
            found.append(_lesson(method, settings, own["standing"].to_numpy()))
    return sorted(found, key=lambda each: results.methods.index(each.method))


def _lesson(method: MethodInfo, settings: pd.DataFrame, standings: np.ndarray) -> Lesson:
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import partial_dependence, permutation_importance

    names = [str(name) for name in settings]
    choices = {
        n: settings[n].astype(str).factorize(sort=True) for n in names if settings[n].dtype.kind not in "if"
    }
    numbers = settings.assign(**{name: codes for name, (codes, _) in choices.items()}).astype(float)
    x, fitted = numbers.fillna(numbers.median()).to_numpy(), 2 * len(settings) // 3
    leaf = max(2, fitted // 100)
    forest = RandomForestRegressor(30, min_samples_leaf=leaf, random_state=0).fit(
        x[:fitted], standings[:fitted]
    )
    losses = permutation_importance(forest, x[fitted:], standings[fitted:], n_repeats=3, random_state=0)
    effects = {}
    for place, name in enumerate(names):
        grid = np.unique(np.quantile(x[:, place], np.linspace(0.02, 0.98, _GRID), method="nearest"))
        grid = np.unique(x[:, place]) if name in choices else grid
        means = partial_dependence(forest, x, [place], custom_values={place: grid})["average"][0]
        effects[name] = pd.Series(means, choices[name][1] if name in choices else grid)
    explained = forest.score(x[fitted:], standings[fitted:])
    return Lesson(method, len(x), explained, dict(zip(names, losses.importances_mean, strict=True)), effects)


def rung_agreement(results: Results) -> pd.DataFrame:
    """By method and rung, the pairs of trials that went on to the next rung, and how many kept their order there."""
    rows = []
    for (_, method, *_), search in results.trials[results.trials["id"] != ""].groupby(_SEARCH):
        merits = search.fillna({"merit": -1e30}).pivot_table("merit", "id", "budget")
        for rung, (low, high) in enumerate(itertools.pairwise(merits.columns), start=1):
            both = merits[[low, high]].dropna().to_numpy()
            signs = np.sign(both[:, None] - both).prod(axis=2)[np.triu_indices(len(both), 1)]
            rows.append((results.families[str(method)], rung, np.count_nonzero(signs), (signs > 0).sum()))
    counts = pd.DataFrame(rows, columns=["method", "rung", "pairs", "kept"]).groupby(["method", "rung"]).sum()
    return counts[counts["pairs"] > 0].reset_index()
