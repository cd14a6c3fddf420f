"""What `fit` and `predict` write, and what they leave alone."""

import json
import re
import signal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import benchmark
from benchmark import Regressor
from benchmark.models import appraisal, estimators
from tests.reading import load_file

TINY = "smoke with budgets 200, trials 1"
LABELS = ["a,b", 'say "hi"', "two\nlines", "=x", *(f"class {k}" for k in range(21))]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def table(rows=200):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=rows), "a": random.normal(size=rows)})
    return frame.assign(y=3 * frame["a"] + random.normal(size=rows))


@pytest.fixture
def fit(cli, tmp_path):
    def run(frame, *more):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return cli(
            "fit", tmp_path / "t.csv", "--target", "y", "--preset", TINY, "--out", tmp_path / "m", *more
        )

    return run


def page_table(folder, name):
    body = re.search(f'<table id="table-{name}".*?</table>', (folder / "report.html").read_text(), re.DOTALL)[
        0
    ]
    rows = re.findall("<tr>(.*?)</tr>", body, re.DOTALL)
    header, *cells = (re.findall("<t[hd][^>]*>(.*?)</t[hd]>", row, re.DOTALL) for row in rows)
    return pd.DataFrame(cells, columns=header)


@pytest.mark.slow
def test_ctrl_c_leaves_the_earlier_model_whole_or_comes_too_late(fit, tmp_path, monkeypatch):
    assert fit(table(), "--time", "day").status == 0
    earlier, coverage = contents(tmp_path / "m"), page_table(tmp_path / "m", "coverage")
    periods = coverage[coverage["By"] == "Time"]
    assert periods["Group"].tolist() == [f"from {day.date()}" for day in table()["day"][180::4]]
    assert np.sqrt((periods["RMSE"].astype(float) ** 2).mean()) == pytest.approx(
        float(coverage["RMSE"][0]), 0.01
    )

    novel = coverage[coverage["By"] == "Novelty"]  # the dates end 0.39 of their std beyond the training rows
    assert (novel["Group"][-2:].tolist(), novel["Rows"].astype(int).sum()) == (
        ["up to 0.25", "0.25 to 1"],
        20,
    )

    def interrupted_after(name):
        step = getattr(appraisal, name)
        with monkeypatch.context() as patch:
            patch.setattr(
                appraisal, name, lambda *given: (step(*given), signal.raise_signal(signal.SIGINT))[0]
            )
            return fit(table().rename(columns={"a": "other"}), "--time", "day").status

    assert (interrupted_after("appraise"), interrupted_after("_page")) == (130, 130)
    assert contents(tmp_path / "m") == earlier
    assert interrupted_after("save_model") == 0
    assert all("other" in (tmp_path / "m" / name).read_text() for name in ("model.json", "report.html"))


def test_an_estimator_whose_fit_is_cut_short_keeps_its_earlier_model(monkeypatch):
    X, y = table()[["a"]], table()["y"]
    model = Regressor(preset=TINY).fit(X, y)
    expected = model.predict(X.to_numpy())
    monkeypatch.setattr(estimators, "fit_model", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.c_[X, X], y)
    np.testing.assert_array_equal(model.predict(X.to_numpy()), expected)
    assert list(model.feature_names_in_) == ["a"]


@pytest.mark.parametrize("given", ["name", "dates", "text"])
def test_an_estimator_checks_its_folds_on_later_rows(given, monkeypatch):
    frame, seen = table().sample(frac=1, random_state=0), []
    time = {"name": "day", "dates": frame["day"], "text": frame["day"].dt.strftime("%d/%m/%Y").tolist()}[
        given
    ]
    fit_model, weights = estimators.fit_model, np.arange(200) % 10
    monkeypatch.setattr(
        estimators, "fit_model", lambda plan, *rest: seen.append(plan) or fit_model(plan, *rest)
    )
    model = Regressor(preset=TINY).fit(frame[["day", "a"]], frame["y"], weights, time=time)
    (data,), days = seen[0].datasets, frame["day"].to_numpy()[weights > 0]
    folds = data.rule.folds(len(days), None, 5, [0])
    assert [days[train].max() < days[held].min() for train, held in folds] == [True] * 5
    assert model.score(frame, frame["y"]) > 0.5
    with pytest.raises(ValueError, match="both in their groups and in order of time"):
        model.fit(frame[["day", "a"]], frame["y"], groups=weights, time=time)


def test_weights_may_be_of_any_size():
    X, y, weights = table()[["a"]], table()["y"], 1.0 + np.arange(200) % 2
    usual, huge, tiny = (
        Regressor(preset=TINY).fit(X, y, weights * 2.0**power).predict(X) for power in (0, 1022, -1070)
    )
    np.testing.assert_array_equal([huge, tiny], [usual, usual])


def test_the_page_shows_every_class_and_the_predictions_read_back(fit, cli, tmp_path):
    codes, random = np.arange(500) % 25, np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(25, 3))[codes] + random.normal(0, 0.5, (500, 3))).add_prefix("x")
    assert "logistic regression" in fit(frame.assign(y=np.array(LABELS)[codes])).out
    model, shown = benchmark.load(tmp_path / "m"), page_table(tmp_path / "m", "classes")
    data = load_file(tmp_path / "t.csv", target="y", splits=1)
    test = data.splits[0].test
    assert shown["Rows"].astype(int).tolist() == np.bincount(data.targets[test], minlength=25).tolist()
    areas = roc_auc_score(
        data.targets[test], model.predict_proba(data.inputs[test]), multi_class="ovr", average=None
    )
    np.testing.assert_allclose(shown["AUROC"].astype(float), areas, atol=1e-3)
    assert float(page_table(tmp_path / "m", "scores")["AUROC ↑"][0]) == pytest.approx(areas.mean(), abs=1e-3)

    frame.assign(note='say "a, b"').to_csv(tmp_path / "new.csv", index=False)
    for _ in range(2):  # the second replaces the first
        predict = ("predict", tmp_path / "m", tmp_path / "new.csv", "--out", tmp_path / "p.csv")
        assert cli(*predict, "--keep", "note").status == 0
    written = pd.read_csv(tmp_path / "p.csv")
    assert set(written["note"]) == {'say "a, b"'}
    assert written["label"].str.lstrip("'").tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(written.filter(like="p_"), model.predict_proba(frame), atol=1e-6)
    assert list(map(json.loads, written["set"])) == [
        model.classes_[each].tolist() for each in model.predict_set(frame)
    ]


def test_the_column_that_matters_is_found_among_very_many(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(appraisal, "_MOST_COLUMNS", 2)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 8))).add_prefix("x")
    frame.assign(y=frame["x7"] * 5 + 1).to_csv(tmp_path / "t.csv", index=False)
    model = Regressor(preset=TINY).fit(frame, frame["x7"] * 5 + 1)._model
    assert (
        appraisal.appraise(model, load_file(tmp_path / "t.csv", target="y", splits=1)).importances.idxmax()
        == "x7"
    )


def test_no_command_overwrites_the_work_of_another(fit, refused, tmp_path, no_report):
    fit(table())
    model, run, other, notes = (tmp_path / name for name in ("m", "run", "other", "notes"))
    for folder in (run, other):
        benchmark.run("plain", dataset="diabetes", preset=TINY, workers=1, out=folder, verbose=False)
    in_run = run / "models" / "digits" / "bpd" / "0"
    benchmark.load(model).save(notes / "copy")
    (notes / "report.html").write_text("<p>Mine</p>")
    in_run.parent.mkdir(parents=True)
    (notes / "copy").rename(in_run)
    table().to_csv(tmp_path / "new.csv", index=False)
    before = contents(tmp_path)
    for out in (run / "scores.csv", run / "run.json", model / "report.html", tmp_path / "t.csv"):
        assert "overwrite" in refused("predict", model, tmp_path / "new.csv", "--out", out)
    for out in (model, other, notes):
        assert "another --out" in refused("report", run, "--out", out)
    for out in (run, in_run, notes):
        assert "another place" in refused("fit", tmp_path / "t.csv", "--target", "y", "--out", out)
    for out in (model, notes):
        assert "another --out" in refused("run", "--method", "plain", "--dataset", "diabetes", "--out", out)
        assert "another --out" in refused("study", "synthetic", "--out", out)
    assert contents(tmp_path) == before
