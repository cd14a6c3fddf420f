import io
import pickle
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmark import Classifier, Regressor, load
from tests.support import MFVI, NETWORKS


@parametrize_with_checks([Regressor(preset="short.toml"), Classifier(preset="short.toml")])
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check, tmp_path, monkeypatch):
    """They fit hundreds of models, so each gets the shortest search."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short.toml").write_text('base = "smoke"\nbudgets = [60]\ntrials = 2')
    check(estimator)


def test_a_pipeline_cross_validates_without_ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    pipeline = make_pipeline(StandardScaler(), Regressor(preset="smoke"))
    assert cross_val_score(pipeline, *load_diabetes(return_X_y=True), cv=3).mean() > 0.35


@pytest.mark.parametrize("method", [*NETWORKS, "laplace"])
def test_a_saved_model_predicts_exactly_as_before(method, tmp_path):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = Classifier(method, preset="smoke").fit(X, 10 * y - 10)
    model.save(tmp_path)
    loaded = load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.classes_.tolist() == [-10, 0, 10]
    assert loaded.score(X, 10 * y - 10) > 0.85
    assert (loaded.depth_, loaded.config_, loaded.n_features_in_) == (model.depth_, model.config_, 4)
    assert list(loaded.feature_names_in_) == list(X)
    assert sorted(path.suffix for path in tmp_path.glob("[!.]*")) == [".json", ".safetensors"]


def test_frames_may_hold_gaps_and_categories_and_are_matched_by_name():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"size": generator.normal(size=200), "kind": generator.choice(["a", "b"], 200)})
    y = X["size"] + 3 * (X["kind"] == "a")
    X.loc[:4, "size"] = np.nan
    with pytest.warns(UserWarning, match="Left out.*name"):
        model = Regressor(preset="smoke").fit(X.assign(name=[f"row {i}" for i in range(200)]), y)
    assert model.score(X, y) > 0.9
    np.testing.assert_array_equal(model.predict(X[["kind", "size"]].assign(extra=0)), model.predict(X))
    with pytest.raises(ValueError, match="'kind'"):
        model.predict(X[["size"]])


def test_the_seed_decides_the_model():
    X, y = load_diabetes(return_X_y=True)
    first, again, other = (
        Regressor("dun", preset="smoke", random_state=s).fit(X, y).predict(X) for s in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.slow
def test_ray_starts_when_asked_each_time_and_changes_nothing():
    X, y = load_diabetes(return_X_y=True)
    one, *two = (Regressor("dun", preset="smoke", workers=n).fit(X, y).predict(X) for n in (1, 2, 2))
    np.testing.assert_array_equal([one, one], two)


def test_dropout_predicts_with_mean_weights_or_another_rate(cli, refused, tmp_path):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    model = Regressor("dropout", preset="smoke").fit(X, y)
    np.testing.assert_allclose(
        model.predict(X, mean_weights=True), model.predict(X, dropout_rate=0), rtol=1e-5
    )
    assert model.predict(X, True, dropout_rate=0.8)[1].mean() > model.predict(X, True)[1].mean()
    with pytest.raises(ValueError, match="A dun model has no option of mean weights"):
        Classifier("dun", preset="smoke").fit(X, y > 150).predict_proba(X, mean_weights=True)

    model.save(tmp_path / "model")
    X.to_csv(tmp_path / "new.csv", index=False)
    predict = ("predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    assert cli(*predict, "--mean-weights").status == 0
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(written["mean"], model.predict(X, mean_weights=True), rtol=1e-5)
    assert "under 1" in refused(*predict, "--dropout-rate", 1)
    assert "drops nothing" in refused(*predict, "--dropout-rate", 0.1, "--mean-weights")


def test_merged_and_unseen_labels_warn_and_a_home_folder_is_understood(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.warns(UserWarning, match="are one label"):
        model = Regressor(preset="smoke").fit(pd.DataFrame({"g": ["AA", "aa", "b"] * 9}), np.arange(27.0))
    model.save("~/model")
    assert (tmp_path / "model" / "model.json").exists()
    with pytest.warns(UserWarning, match="not seen in training"):
        load("~/model").predict(pd.DataFrame({"g": ["c"]}))


@pytest.mark.parametrize("method", ["ensemble", MFVI])
def test_a_pickle_holds_the_saved_model_and_names_no_internal_class(method):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = Classifier(method, preset="smoke").fit(X, np.array(list("abc"))[y])
    modules = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    loaded = Watching(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in modules if not name.startswith("numpy")} == {"benchmark.models.estimators"}
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert (loaded.get_params(), loaded.config_, *loaded.classes_) == (
        model.get_params(),
        model.config_,
        *"abc",
    )


def test_a_pickle_from_a_gpu_opens_without_one(monkeypatch):
    X, y = load_diabetes(return_X_y=True)
    model = Regressor("dun", preset="smoke", device="cpu").fit(X, y)
    expected = model.predict(X)
    model._model = replace(model._model, final=model._model.final.on("cuda"))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
