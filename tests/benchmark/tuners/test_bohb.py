import json
import math
import signal

import numpy as np
import pytest
from scipy import stats

from benchmark.protocol import PROTOCOL
from benchmark.training.recipes import Recipe
from benchmark.tuners.bohb import _FAST_STATS, _truncated_normal
from benchmark.tuners.search import Search, resolve_tuner
from methods.core.registry import BUILT_IN
from tests import golden, support

QUICK = PROTOCOL.preset("quick").small


def loss(trial):
    """Best at a rate of 0.02, and always better with per-input noise, so that good points agree on it."""
    rate = next(trial.config[k] for k in ("learning_rate", "shrinkage", "pooling") if k in trial.config)
    return abs(math.log(rate / 0.02)) - 10 * trial.config.get("per_input_noise", 0)


def waves(name="bpd", sizes=QUICK, seed=0, objective=loss, known=None):
    space = Recipe(name).space("regression", sizes.max_depth, PROTOCOL, embeds=True)
    search = Search(space, sizes, seed, PROTOCOL, known or {})
    return support.waves_of(resolve_tuner("bohb"), search, lambda trial: -objective(trial))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_method_gets_model_based_picks_in_quick(name):
    first, second, *_ = waves(name)
    assert not any(trial.model_based for trial in first)
    assert len(second) >= 8
    assert sum(trial.model_based for trial in second) >= 3


def test_a_quick_search_ends_on_its_golden_pick():
    """Searches in the golden runs are too short for a model, so they say nothing about it."""
    for name, expected in json.loads((golden.FOLDER / "bohb-picks.json").read_text()).items():
        found = waves(name, PROTOCOL.preset("quick").small)[-1][0].config
        assert found == pytest.approx(expected, rel=1e-9), name


def test_model_based_picks_beat_random_ones():
    trials = [trial for seed in range(3) for wave in waves(seed=seed)[:2] for trial in wave]
    by_kind = [np.mean([loss(p) for p in trials if p.model_based == kind]) for kind in (True, False)]
    assert by_kind[0] < by_kind[1] - 2


def test_the_best_third_is_promoted():
    first, second, middle, top = waves()
    assert [(len(wave), wave[0].budget) for wave in (first, second, middle, top)] == [
        (18, 600),
        (9, 600),
        (9, 1800),
        (3, 5400),
    ]
    assert {p.id for p in middle} == {p.id for p in sorted(first + second, key=loss)[:9]}
    assert {p.id for p in top} == {p.id for p in sorted(middle, key=loss)[:3]}


def test_ties_and_failures_are_promoted_as_by_hpbandsters_own_halving():
    from hpbandster.core.dispatcher import Job
    from hpbandster.optimizers.iterations import SuccessiveHalving

    def coarse(trial):
        return math.nan if trial.id[2] % 3 == 0 else float(round(loss(trial) / 4))

    ours = [trial for wave in waves(objective=coarse) for trial in wave]
    theirs = SuccessiveHalving(0, list(QUICK.brackets[0].counts), QUICK.budgets, lambda budget: ({}, {}))
    for trial in ours:
        name, _, budget = theirs.get_next_run()
        assert (name, budget) == (trial.id, trial.budget)
        job = Job(name, config={}, budget=budget)
        job.result = {"loss": coarse(trial)}
        theirs.register_result(job)
    assert theirs.get_next_run() is None


def test_a_failed_trial_is_never_promoted():
    asked = waves(objective=lambda trial: 1.0 if trial.id[2] == 4 else math.nan)
    assert [trial.id for trial in asked[2] if trial.id[1] == 0] == [(0, 0, 4)]
    assert len(asked[2]) == 9  # new configurations take the empty places


def test_a_search_is_repeatable_from_any_point_and_leaves_numpy_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    asked = waves()
    assert waves(known={trial.id: trial for trial in asked[0] + asked[1][:4]}) == asked
    assert waves(seed=1) != asked
    np.testing.assert_array_equal(state, np.random.get_state()[1])  # noqa: NPY002


def test_the_paper_preset_has_the_dun_papers_search():
    sizes = PROTOCOL.preset("paper").sizes((506, 13), 386)
    trials = [trial for wave in waves("dun", sizes) for trial in wave]
    assert (len({trial.id for trial in trials}), len(trials), sizes.trials) == (102, 137, 137)
    assert sizes.budgets[-1] == 2000 * 4


def test_the_fast_truncated_normal_is_scipys():
    state = np.random.get_state()  # noqa: NPY002
    expected = stats.truncnorm.rvs(-0.5, 2.0, loc=0.2, scale=0.4)
    np.random.set_state(state)  # noqa: NPY002
    assert _truncated_normal(-0.5, 2.0, 0.2, 0.4) == pytest.approx(expected)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_pick_is_not_swallowed(number, monkeypatch):
    def interrupted(*arguments, **keywords):
        signal.raise_signal(number)
        return _truncated_normal(*arguments, **keywords)

    monkeypatch.setattr(_FAST_STATS.truncnorm, "rvs", interrupted)
    before = signal.signal(number, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        waves()
    assert signal.signal(number, before) is signal.default_int_handler
