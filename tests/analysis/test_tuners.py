"""The comparison of tuners, and what searches teach, on made-up journals whose answers are known."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.distributions.mixtures import CategoricalMixture
from analysis.formulas import REJECTED, errors_after_rejecting
from analysis.report.run import write_report
from analysis.report.sections.search import importance_table
from analysis.results import Results
from analysis.statistics.searches import SHARES, effects_of_settings, race_of, rung_agreement
from tests.analysis.synthetic import dataset, method


def race_results():
    """`slow` finds its one score at the end. `quick` finds a poor one early, and then one that is `gain` better."""
    scores, trials = [], []
    for name, gain in (("x", 0.1), ("y", 0.2), ("z", 0.6)):
        for tuner, journal in (("slow", [(100, 0.0)]), ("quick", [(20, -1.0), (30, None), (50, gain)])):
            cell = {"dataset": name, "method": f"m ({tuner})", "split": 0}
            scores.append(cell | {"status": "ok", "validation_ll": journal[-1][1], "ll": journal[-1][1] / 2})
            trials += [
                cell | {"order": i, "steps": steps, "validation_ll": ll}
                for i, (steps, ll) in enumerate(journal)
            ]
    methods = tuple(replace(method(f"m ({tuner})"), tuner=tuner, family="m") for tuner in ("slow", "quick"))
    return Results(pd.DataFrame(scores), pd.DataFrame(trials), methods, tuple(map(dataset, "xyz")), {})


def test_regret_rank_and_differences():
    race, half = race_of(race_results()), list(SHARES.round(2)).index(0.5)
    quick, slow = (race.curve(race.regret, tuner) for tuner in ("quick", "slow"))
    assert [quick[half].mean, quick[-1].mean, slow[-1].mean] == pytest.approx([1.3, 0, 0.3])
    assert np.isnan([quick[0].mean, slow[half].mean]).all()
    assert [race.curve(race.ranks, "slow")[place].mean for place in (0, half, -1)] == [1.5, 2, 2]
    found = race.difference("ll", "quick")
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp([0.05, 0.1, 0.3], 0).confidence_interval()
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_a_tuner_does_not_gain_by_failing_a_search(tmp_path):
    results = race_results()
    failing = (results.cells["method"] == "m (quick)") & (results.cells["dataset"] == "x")
    cells = results.cells.assign(status=np.where(failing, "failed", "ok"))
    results = replace(
        results, scores=cells, trials=results.trials.query("dataset != 'x' or method != 'm (quick)'")
    )
    page = write_report(results, tmp_path).read_text()
    assert "inf, worse. A failed search has the worst score, as for quick." in page
    assert (tmp_path / "figures" / "tuners.png").exists()


@pytest.mark.slow
def test_the_report_opens_on_the_tuners(tmp_path):
    assert "quick +0.150" in write_report(race_results(), tmp_path).read_text()
    assert (tmp_path / "figures" / "tuners.png").exists()


def searched(trials):
    scores = pd.DataFrame([{"dataset": "x", "method": "m", "split": 0, "status": "ok"}])
    return Results(
        scores,
        pd.DataFrame(trials).assign(dataset="x", method="m", split=0),
        (method("m"),),
        (dataset("x"),),
        {},
    )


def test_the_setting_that_matters_is_found_with_its_direction():
    random = np.random.default_rng(0)
    configs = [
        {"rate": random.random(), "idle": random.random(), "kind": str(random.choice(["a", "b"]))}
        for _ in range(300)
    ]
    trials = [
        {"budget": 1, "config": json.dumps(c), "validation_ll": c["rate"] - 0.3 * (c["kind"] == "a")}
        for c in configs
    ]
    found = effects_of_settings(searched(trials)).set_index("setting")
    importance = found["importance"].groupby("setting").first()
    assert importance["rate"] > 2 * importance["kind"] > 10 * abs(importance["idle"])
    assert found.loc["rate", "standing"].is_monotonic_increasing
    assert found.loc["rate", "value"].tolist() == pytest.approx([0.125, 0.375, 0.625, 0.875], abs=0.08)

    standings = (stats.rankdata([trial["validation_ll"] for trial in trials]) - 1) / 299
    is_b = np.array([config["kind"] == "b" for config in configs])
    means = [standings[~is_b].mean(), standings[is_b].mean()]
    assert found.loc["kind", "standing"].tolist() == pytest.approx(means)
    assert importance["kind"] == pytest.approx(1 - (1 - stats.pearsonr(is_b, standings)[0] ** 2) * 299 / 298)
    heading, first, second, _ = importance_table(searched(trials)).rows
    assert (heading, first[0]) == (["m"], "rate")
    assert second == ["kind", f"a: {means[0]:.2f} · b: {means[1]:.2f}", f"{importance['kind']:.2f}"]
    assert effects_of_settings(searched(trials[:5])).empty
    assert effects_of_settings(searched([trial | {"model_based": True} for trial in trials])).empty


def test_rungs_agree_by_the_share_of_pairs_that_keep_their_order():
    low, high = [1, 2, 3, 4, 0], [1, 3, 2, 4]
    trials = [
        {"id": str(i), "budget": b, "validation_ll": ll}
        for b, lls in ((1, low), (3, high))
        for i, ll in enumerate(lls)
    ]
    (row,) = rung_agreement(searched(trials)).itertuples()
    assert (row.pairs, 2 * row.kept / row.pairs - 1) == (
        6,
        pytest.approx(stats.kendalltau(low[:4], high).statistic),
    )


def test_rejection_takes_the_most_doubtful_first_and_ties_in_no_order():
    correct = np.arange(20) < 16
    errors = errors_after_rejecting(np.arange(20.0), correct)
    assert errors[:6].tolist() == pytest.approx([4 / 20, 3 / 19, 2 / 18, 1 / 17, 0, 0])
    assert errors_after_rejecting(np.zeros(20), correct).tolist() == pytest.approx([0.2] * len(REJECTED))


def test_mutual_information_is_the_mean_divergence_from_the_mixture():
    weights, probs = np.array([0.3, 0.7]), np.random.default_rng(0).dirichlet(np.ones(3), (2, 5))
    mixture = CategoricalMixture(weights, probs)
    assert mixture.mutual_information == pytest.approx(
        weights @ stats.entropy(probs, mixture.mean[None], axis=2)
    )
