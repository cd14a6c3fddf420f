import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import benchmark
from benchmark.errors import InputError
from tests import support


@pytest.fixture
def objective():
    return benchmark.objective("dropout", "diabetes", split=1, preset="smoke")


def configs(objective, count):
    objective.space.seed(0)
    return list(map(dict, objective.space.sample_configuration(count)))


def test_a_higher_budget_pays_only_the_difference_and_a_repeat_nothing(objective):
    config, _ = configs(objective, 2)
    assert (objective.budgets, objective.steps) == ([30, 90], 300)
    low = objective(config, 30)
    assert (objective(config) >= low, objective.spent) == (True, 90)
    assert (objective(config, 30), objective.spent) == (low, 90)
    assert np.isfinite(objective(config, 20))
    assert objective.spent == 110


def test_a_score_does_not_depend_on_the_other_calls(objective):
    some, copy = configs(objective, 3), pickle.loads(pickle.dumps(objective))
    assert objective([*some, some[0]]) == [copy(each) for each in reversed([some[0], *some[::-1]])]
    assert objective([]) == []


def test_a_list_trains_as_one_cohort(objective, in_pytorch, monkeypatch):
    from benchmark.training.train import Train

    sizes, train = [], Train._train
    monkeypatch.setattr(
        Train,
        "_train",
        lambda self, trials, data: sizes.append(len(trials)) or train(self, trials, data),
    )
    objective(configs(objective, 4), 5)
    assert sizes == [4]


def test_it_gives_the_scores_of_run_within_a_seeds_noise(tmp_path, no_report):
    cell = {"preset": "smoke", "workers": 1, "verbose": False, "tuner": "default", "out": tmp_path}
    runs = benchmark.run("dropout", dataset="diabetes", seed=range(4), **cell)
    found = []
    for seed in range(4):
        objective = benchmark.objective("dropout", "diabetes", preset="smoke", seed=seed)
        config = dict(objective.space.get_default_configuration()) | json.loads(runs["config"][0])
        found.append([objective(config), objective.test(config)["ll"]])
    for ours, theirs in zip(np.transpose(found), (runs["validation_ll"], runs["ll"]), strict=True):
        assert abs(ours.mean() - theirs.mean()) < 3 * np.hypot(ours.std(ddof=1), theirs.std()) / 2 < 0.1


def test_the_test_scores_end_the_search(objective):
    first, second = configs(objective, 2)
    assert objective.test(first) == objective.test(first)
    with pytest.raises(InputError, match="its search is over"):
        objective(second)
    with pytest.raises(InputError, match="another winner"):
        objective.test(second)


def test_bad_requests_are_named(objective):
    config, _ = configs(objective, 2)
    for arguments, words in (
        ((config | {"depth": 9},), "depth = 9"),
        ((config, 91), "from 1 to 90"),
        ((3,), "give a dict"),
    ):
        with pytest.raises(InputError, match=words):
            objective(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["optuna_study", "ray_tune"])
def test_the_examples_run(name, tmp_path):
    line = [sys.executable, support.ROOT / "docs" / "examples" / f"{name}.py", "smoke"]
    done = subprocess.run(
        line, cwd=tmp_path, env=support.environment(), capture_output=True, text=True, timeout=300
    )
    assert re.search(r"Validation LL -5\.\d+, test LL -5\.\d+", done.stdout), done.stderr[-3000:]
