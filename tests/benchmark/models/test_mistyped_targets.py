import re

import numpy as np
import pandas as pd
import pytest

import benchmark

SHORT = "smoke with width 32, budgets 300/900"
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1400, 3))
Y = 20 + 5 * X[:, 0] + 2.5 * X[:, 1] + RANDOM.normal(size=1400)
MISTYPED = np.r_[1000 * Y[:5], Y[5:]]


def test_an_estimator_gives_nearly_the_clean_fit():
    with pytest.warns(UserWarning, match="row 0, the target is .* as in 4 more cells"):
        model = benchmark.Regressor(preset=SHORT).fit(X[:800], MISTYPED[:800])
    lower, upper = model.predict_interval(X[800:], 0.9).T
    assert np.sqrt(np.mean((model.predict(X[800:]) - Y[800:]) ** 2)) < 1.15
    assert np.mean((lower < Y[800:]) & (Y[800:] < upper)) == pytest.approx(0.9, abs=0.04)


def test_a_run_gives_nearly_the_clean_fit(tmp_path, no_report):
    table = pd.DataFrame(X, columns=list("abc")).assign(y=MISTYPED)
    options = {"target": "y", "splits": [(range(800), range(800, 1400))], "preset": SHORT, "workers": 1}
    assert benchmark.run("plain", dataset=table, out=tmp_path, **options)["rmse"].item() < 1.2


def test_the_pages_trees_and_constant_learn_no_mistake_and_copies_count_once(cli, tmp_path):
    table = pd.DataFrame(X[:800], columns=list("abc")).assign(y=Y[:800])
    (split,) = benchmark.splits(pd.concat([table] * 3, ignore_index=True), target="y", splits=1)
    table.loc[np.unique(split.train % 800)[:5], "y"] *= 1000
    pd.concat([table] * 3).to_csv(tmp_path / "t.csv", index=False)
    options = ("--target", "y", "--preset", "smoke", "--workers", "1", "--out", tmp_path / "m")
    said = " ".join(cli("fit", tmp_path / "t.csv", *options).out.split())
    rows, trees, constant = re.search(
        r"On (\d+) held-out .* against (\S+) for .* and (\S+) for a c", said
    ).groups()
    assert int(rows) == 80
    assert float(trees) < 1
    assert float(constant) == pytest.approx(Y.std() / np.sqrt(np.pi), rel=0.2)
