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
