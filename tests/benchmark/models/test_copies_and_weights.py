"""What copies of rows and weights do to whole fits and runs."""

import numpy as np
import pandas as pd
import pytest
from ConfigSpace import ConfigurationSpace
from scipy import stats

import benchmark
from benchmark import Classifier, Regressor

SHORT = "smoke with width 32, budgets 300/900"


def line(rows, seed=0, slope=2.0):
    """The noise has a standard deviation of 1."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    return X, slope * X[:, 0] + random.normal(size=rows)


def frame(X, y):
    return pd.DataFrame(X, columns=list("abc")).assign(y=y)


def quality(model, slope=2.0):
    """Give the RMSE and the coverage of 90% intervals, on new rows."""
    X, y = line(1500, seed=1, slope=slope)
    lower, upper = model.predict_interval(X, 0.9).T
    return np.sqrt(np.mean((model.predict(X) - y) ** 2)), np.mean((lower <= y) & (y <= upper))


class Constant:
    """It takes no weights, and fails on a repeated row."""

    supported_tasks = ("regression",)

    @staticmethod
    def search_space(max_depth):
        return ConfigurationSpace()

    def __init__(self, problem, config):
        pass

    def fit(self, x, y, effort):
        assert len(np.unique(x, axis=0)) == len(x), "a row was repeated"
        self.mean, self.std = y.mean(), y.std()

    def predict(self, x, draws):
        return {"mean": np.full(len(x), self.mean), "std": np.full(len(x), self.std)}


def test_a_run_cannot_predict_copied_noise_and_still_learns_a_copied_line(tmp_path, no_report):
    tables = [pd.concat([frame(*line(200, slope=slope))] * 3) for slope in (0, 2)]
    tables[1].attrs["name"] = "line"
    scores = benchmark.run(
        "gp", dataset=tables, target="y", preset="smoke", splits=3, workers=1, out=tmp_path
    )
    splits = benchmark.splits(tables[0], target="y", splits=3)
    best = [np.sqrt(np.mean(each.y[each.test] ** 2)) for each in splits]
    assert scores["rmse"].tolist() == pytest.approx(2 * best, rel=0.1)
    assert (scores["copied_share"] == 0).all()
    assert scores["new_ll"].tolist() == scores["ll"].tolist()


def test_intervals_hold_for_new_rows_when_each_training_row_came_five_times():
    X, y = line(200, slope=0)
    rmse, coverage = quality(Regressor(preset=SHORT).fit(np.tile(X, (5, 1)), np.tile(y, 5)), slope=0)
    assert (rmse < 1.1, coverage) == (True, pytest.approx(0.9, abs=0.05))


def test_two_flags_are_learnt_from_their_repeats():
    X = np.random.default_rng(0).integers(2, size=(400, 2))
    assert Classifier(preset=SHORT).fit(X, X.sum(1) % 2).predict_proba(X).max(1).min() > 0.95


@pytest.mark.parametrize("method", ["gp", "catboost", "ngboost"])
def test_harmless_weights_do_no_harm_and_are_saved(method, tmp_path, monkeypatch):
    if method != "gp":
        pytest.importorskip(method)
        monkeypatch.setattr(f"methods.rivals.{method}.TREES", 40)
    X, y = line(150)
    weights = np.random.default_rng(2).uniform(0.5, 1.5, 150)
    preset = tmp_path / "one.toml"
    preset.write_text('base = "smoke"\nbudgets = [60]\ntrials = 2')
    plain, weighted = (Regressor(method, preset=str(preset)).fit(X, y, w) for w in (None, weights))
    assert quality(weighted) == pytest.approx(quality(plain), abs=0.05)
    assert not np.allclose(weighted.predict(X), plain.predict(X))
    weighted.save(tmp_path / "model")
    np.testing.assert_allclose(benchmark.load(tmp_path / "model").predict(X), weighted.predict(X))


def test_a_method_that_takes_no_weights_gets_each_row_once_unless_they_matter():
    X, y = line(300)
    weights = np.r_[np.random.default_rng(2).uniform(0.5, 1.5, 300), [0.1] * 30]
    model = Regressor(Constant, preset="smoke").fit(np.r_[X, X[:30]], np.r_[y, y[:30]], weights)
    assert model.predict(X[:1]) == pytest.approx(y.mean(), abs=1e-5)
    weights = np.where(y > 0, 1.4, 0.6)
    model = Regressor(Constant, preset="smoke").fit(X, y, weights)
    assert model.predict(X[:1]) == pytest.approx(np.average(y, weights=weights), abs=0.25)


@pytest.mark.parametrize("method", ["gp", Constant])
def test_weights_decide_whose_targets_a_method_that_fits_itself_learns(method):
    (X, y), heavy = line(300, slope=0), np.arange(300) % 2
    model = Regressor(method, preset="smoke").fit(X, y + 20 * heavy, sample_weight=1 + 8 * heavy)
    assert model.predict(line(200, seed=1)[0]).mean() == pytest.approx(18, abs=1.2)


def test_the_rows_that_copy_no_training_row_are_scored_alone(cli, tmp_path, no_report):
    table = frame(*line(200))
    table = pd.concat([table, table[:40]]).assign(fold=np.arange(240) % 3)
    table.to_csv(tmp_path / "t.csv", index=False)
    options = {"dataset": tmp_path / "t.csv", "target": "y", "folds": "fold", "preset": "smoke", "splits": 1}
    (ours,) = benchmark.run("plain", **options, workers=1, out=tmp_path / "run").itertuples()
    lines = benchmark.load_run(tmp_path / "run").predictions("t", "plain", 0)
    new = lines[(lines["index"] >= 40) & (lines["index"] < 200)]
    assert ours.copied_share == 1 - len(new) / len(lines) > 0.3
    assert ours.new_rmse == pytest.approx(np.sqrt(np.mean((new["mean"] - new["target"]) ** 2)), rel=1e-5)

    lines.drop(columns="target").to_csv(tmp_path / "p.csv", index=False)
    data = ("--dataset", tmp_path / "t.csv", "--target", "y", "--folds", "fold", "--preset", "smoke")
    assert cli("score", tmp_path / "p.csv", "--name", "Mine", "--out", tmp_path / "run", *data).status == 0
    (theirs,) = benchmark.load_run(tmp_path / "run").scores.query("method == 'Mine'").itertuples()
    assert theirs.copied_share == ours.copied_share
    assert theirs.new_ll == pytest.approx(
        stats.norm.logpdf(new["target"], new["mean"], new["std"]).mean(), abs=1e-3
    )
