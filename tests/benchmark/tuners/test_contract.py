"""A user's tuner, and the built-in ones on the same interface."""

import copy
import itertools
import random
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from ConfigSpace import Categorical, ConfigurationSpace, EqualsCondition, Float, ForbiddenEqualsClause

import benchmark
from benchmark.errors import InputError
from benchmark.presets import Bracket
from benchmark.protocol import PROTOCOL
from benchmark.training.recipes import Recipe
from benchmark.tuners import TUNERS
from benchmark.tuners.search import Search, checked_config, resolve_tuner
from tests import support

EXAMPLE = f"{support.ROOT / 'docs' / 'examples' / 'tuner.py'}:LocalSearch"
SMOKE = {"dataset": "diabetes", "preset": "smoke", "workers": 1, "verbose": False}
SPACE = Recipe("dun").space("regression", 12, PROTOCOL)
USUAL = dict(SPACE.get_default_configuration())
OTHER = USUAL | {"depth": 5}
QUICK = PROTOCOL.preset("quick")


def batches(tuner, sizes=QUICK.small, space=SPACE):
    tuner = resolve_tuner(tuner)
    search = Search(copy.deepcopy(space), tuner.sizes(sizes, PROTOCOL), 0, PROTOCOL)
    return support.waves_of(tuner, search, lambda trial: -abs(np.log(trial.config["learning_rate"] / 0.02)))


def spent(asked):
    return sum({trial.id: trial.budget for batch in asked for trial in batch}.values())


def scripted(*waves):
    told = []

    class Scripted:
        def __init__(self, space, budgets, steps, seed):
            self.waves = [*waves, []]

        def ask(self):
            return self.waves.pop(0)

        def tell(self, config, budget, score):
            told.append((config, budget, score))

    return Scripted, told


@pytest.mark.parametrize("name", [name for name in TUNERS if name != "default"])
@pytest.mark.parametrize("sizes", [QUICK.small, QUICK.huge, PROTOCOL.preset("paper").small])
def test_the_built_in_tuners_spend_the_same_steps(name, sizes):
    assert spent(batches(name, sizes)) == sizes.search_steps


def test_hyperband_is_bohb_without_its_model():
    with_model, without = batches("bohb"), batches("hyperband")
    assert (without[0], list(map(len, without))) == (with_model[0], list(map(len, with_model)))
    assert not any(trial.model_based for batch in without for trial in batch)


def test_tpe_homes_in_and_promotes_the_best():
    *new, middle, _ = batches("tpe")
    misses = {trial.id: abs(np.log(trial.config["learning_rate"] / 0.02)) for batch in new for trial in batch}
    assert np.mean(list(misses.values())[10:]) < 0.7  # a random pick misses by 1.5 on average
    assert [trial.id for trial in middle] == sorted(misses, key=misses.get)[:9]


@pytest.mark.parametrize("name", TUNERS)
def test_a_built_in_tuner_minds_conditions(name):
    space = ConfigurationSpace()
    space.add(kind := Categorical("kind", ["a", "b", "c"]), size := Float("size", (1, 2)))
    space.add(EqualsCondition(size, kind, "b"), ForbiddenEqualsClause(kind, "c"))
    sizes = replace(support.SMOKE, budgets=(10, 30), brackets=(Bracket.of(24, 2),))
    tuner = resolve_tuner(name)
    search = Search(space, tuner.sizes(sizes, PROTOCOL), 0, PROTOCOL)
    waves = support.waves_of(tuner, search, lambda trial: trial.config.get("size", np.nan))
    count = sum(checked_config(space, config, name) == config for wave in waves for config, _ in wave)
    assert count == {"random": 14, "default": 1}.get(name, 32)


def test_a_configuration_continues_and_otherwise_starts_afresh():
    tuner, told = scripted(
        [(USUAL, 600), (OTHER, 600), (USUAL, 1800)], [(USUAL, 1800.0), (OTHER, np.int64(700))]
    )
    shown = [[(trial.id[2], trial.budget) for trial in batch] for batch in batches(tuner)]
    assert shown == [[(0, 600), (1, 600)], [(0, 1800)], [(2, 1800), (1, 700)]]
    assert [(config, budget) for config, budget, _ in told][:2] == [(USUAL, 600), (OTHER, 600)]


class Spendthrift:
    """It draws from the global generators, as people do."""

    def __init__(self, space, budgets, steps, seed):
        self.space, self.top = space, budgets[-1]

    def ask(self):
        settings = {"learning_rate": random.uniform(0.001, 0.01), "weight_decay": np.random.uniform(0.1, 1)}  # noqa: NPY002
        return [(dict(self.space.sample_configuration()) | settings, self.top) for _ in range(3)]

    def tell(self, config, budget, score):
        pass


def test_one_that_overspends_is_stopped_at_the_total_whatever_runs_beside_it(tmp_path, no_report):
    alone = benchmark.run("dun", tuner=Spendthrift, out=tmp_path / "a", **SMOKE)
    assert benchmark.load_run(tmp_path / "a").trials["steps"].tolist() == [90, 90, 90, 30]
    beside = benchmark.run("dun", tuner=[Spendthrift, "random"], splits=2, out=tmp_path / "b", **SMOKE)
    assert (beside["ll"][0], beside["tuner"].tolist()) == (
        alone["ll"][0],
        ["Spendthrift"] * 2 + ["random"] * 2,
    )


@pytest.mark.parametrize(
    ("wave", "words"),
    [
        (
            [(USUAL | {"depth": 13}, 600)],
            "depth = 13, which is outside the space; it must be a whole number from 1 to 12",
        ),
        ([(USUAL | {"depth": 2.5}, 600)], "depth = 2.5"),
        ([(USUAL | {"learning_rate": np.nan}, 600)], "learning_rate = nan"),
        ([(USUAL | {"per_input_noise": 2}, 600)], "per_input_noise = 2"),
        ([(USUAL | {"width": 3}, 600)], "the setting 'width'"),
        ([({"depth": 3}, 600)], "outside the space"),
        ([(USUAL, 5401)], "from 1 to 5400"),
        ([(USUAL, 0.5)], "a budget of 0.5"),
        ([USUAL], "no pair"),
        (None, "gave NoneType"),
        ([], "asks for nothing"),
        (itertools.repeat((USUAL, 1)), "over 10,000 trials from one ask"),
    ],
)
def test_a_bad_request_is_named(wave, words):
    with pytest.raises(InputError, match=words):
        batches(scripted(wave)[0])


def test_a_replay_must_ask_for_the_same_and_an_edit_keeps_no_old_scores(tmp_path, cli, refused, no_report):
    source = (support.ROOT / "docs" / "examples" / "tuner.py").read_text()
    (tmp_path / "mine.py").write_text(source)
    command = ("run", "--method", "dun", "--dataset", "diabetes", "--preset", "smoke", "--workers", 1)
    command += ("--tuner", f"{tmp_path / 'mine.py'}:LocalSearch", "--out", tmp_path / "run")
    assert cli(*command).status == 0
    (tmp_path / "mine.py").write_text(source.replace("seed(seed)", "seed(seed + 1)"))
    assert "another version of the tuner LocalSearch" in refused(*command)
    (tmp_path / "run" / "scores.csv").unlink()
    assert "asks for another trial" in refused(*command)
    (tmp_path / "mine.py").write_text(source.replace("self.finished = [], False", "self.finished = [], True"))
    assert "ends before the last trial" in refused(*command)


def test_a_tuner_that_raises_stops_itself_alone(tmp_path, no_report):
    class Broken(Spendthrift):
        def tell(self, config, budget, score):
            raise KeyError("oops")

    scores = benchmark.run("dun", tuner=[Broken, "default"], out=tmp_path, **SMOKE)
    assert scores[["status", "reason"]].to_numpy().tolist() == [
        ["failed", "The tuner Broken raised KeyError: 'oops'"],
        ["ok", ""],
    ]


def test_check_finds_what_would_break_a_run(cli):
    class Unseeded(Spendthrift):
        def ask(self):
            self.space.seed(np.random.default_rng().integers(10**9))
            return [(self.space.sample_configuration(), self.top)]

    class Hopeful(Unseeded):
        def ask(self):
            return [(self.space.sample_configuration(), self.top)]

        def tell(self, config, budget, score):
            self.best = max(score, 0)

    assert cli("check", EXAMPLE).status == cli("check", "bohb").status == 0
    assert not benchmark.check(Unseeded, verbose=False)
    assert not benchmark.check(Hopeful, verbose=False)


@pytest.mark.slow
def test_a_killed_search_resumes_on_other_workers_to_the_unbroken_scores(tmp_path, cli, no_report):
    (tmp_path / "sizes.toml").write_text("base = 'smoke'\nbudgets = [200, 600]\ntrials = 18")
    command = ("run", "--method", "dropout", "--dataset", "diabetes", "--splits", 2, "--seed", 0, 1)
    command += ("--tuner", EXAMPLE, "--preset", tmp_path / "sizes.toml")
    assert cli(*command, "--workers", 1, "--out", tmp_path / "whole").status == 0
    line = support.command_line(*command, "--workers", 2, "--out", tmp_path / "cut")
    with subprocess.Popen(line, env=support.environment(), start_new_session=True) as driver:
        support.wait_until(
            lambda: sum(text.count(b"\n") for text in support.finished_lines(tmp_path / "cut").values()) > 16
        )
        driver.send_signal(signal.SIGKILL)
    support.end_session(driver.pid)
    assert len(benchmark.load_run(tmp_path / "cut").scores) < 4
    assert cli(*command, "--workers", 1, "--out", tmp_path / "cut").status == 0
    support.assert_same(tmp_path / "cut", support.outcome(tmp_path / "whole"))
