"""Absurd sizes are refused at once, and a method's slips are named before a run."""

import itertools

import pytest
import torch

import benchmark
from benchmark.errors import MethodError
from benchmark.training.lookup import resolve_method
from tests import support

RUN = ("run", "--method", "dun", "--dataset", "diabetes", "--preset", "smoke")
SMOKE = {"dataset": "diabetes", "preset": "smoke", "workers": 1, "verbose": False}
Module = resolve_method(f"{support.ROOT / 'docs/examples/gaussian_dropout.py'}:GaussianDropout").cls


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((*RUN, "--splits", 10**9), "splits may be at most 1,000,"),
        ((*RUN, "--seed", 2**64 + 1), "seed may be at most 9,223,372,036,854,775,807,"),
        ((*RUN, "--seed", *range(1001)), "at most 1,000 seeds"),
        (
            (*RUN, "--method", "all", "--splits", 20, "--tuner", "bohb", "random", "--seed", *range(1000)),
            "250,000 cells",
        ),
        ((*RUN, "--workers", 10**9), "workers may be at most 100,000,"),
        ((*RUN, "--workers", 99_999), "memory holds at most"),
        (("study", "width", "--repeats", 10**9), "repeats may be at most 1,000,"),
    ],
)
def test_an_absurd_size_is_refused_with_its_limit(arguments, words, refused, tmp_path):
    assert words in refused(*arguments, "--out", tmp_path)


@pytest.mark.parametrize("given", [{"seed": itertools.count()}, {"splits": itertools.repeat(([0], [1]))}])
def test_an_endless_argument_is_refused(given, tmp_path):
    with pytest.raises(ValueError, match="at most 1,000"):
        benchmark.run("dun", out=tmp_path, **SMOKE, **given)


@pytest.mark.parametrize("depth", [10**9, (2, 10**6), [2, 1001]])
def test_a_routes_absurd_depth_is_refused_before_it_is_built(depth, tmp_path):
    deep = type("Deep", (benchmark.built_in("plain"),), {"search_ranges": {"depth": depth}})
    with pytest.raises(MethodError, match="depth may be at most 1,000, not"):
        benchmark.run(deep, out=tmp_path, **SMOKE)


def test_memory_that_the_host_lacks_is_named_in_one_line(tmp_path, cli, monkeypatch):
    greedy = type("Greedy", (Module,), {"loss": lambda *_: torch.empty(2**58)})
    with pytest.raises(MethodError, match=r"^Greedy ran out of memory[^\n]*$"):
        benchmark.run(greedy, dry_run=True, out=tmp_path, **SMOKE)
    monkeypatch.setattr("benchmark.api.finished_scores", lambda *_: bytearray(2**60))
    result = cli(*RUN, "--out", tmp_path)
    assert (result.status, result.err.count("\n"), "ran out of memory" in result.err) == (1, 1, True)


def test_the_greatest_seed_is_stored_whole(tmp_path, no_report):
    benchmark.run("dun", seed=2**63 - 1, out=tmp_path, **SMOKE)
    assert benchmark.load_run(tmp_path).scores["seed"].tolist() == [2**63 - 1]


@pytest.mark.parametrize("part", ["loss", "predict"])
def test_a_dry_run_gives_a_methods_error(part, tmp_path):
    broken = type("Broken", (Module,), {part: lambda *_: 1 / 0})
    with pytest.raises(MethodError, match="Broken raised ZeroDivisionError"):
        benchmark.run(["dun", broken], dry_run=True, out=tmp_path, **SMOKE)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_gives_a_tuners_error(tmp_path):
    parts = {"__init__": lambda *_: None, "ask": lambda _: 1 / 0, "tell": lambda *_: None}
    with pytest.raises(MethodError, match="The tuner Broken raised ZeroDivisionError"):
        benchmark.run("dun", tuner=type("Broken", (), parts), dry_run=True, out=tmp_path, **SMOKE)
    working = f"{support.ROOT / 'docs/examples/tuner.py'}:LocalSearch"
    assert benchmark.run("dun", tuner=working, dry_run=True, out=tmp_path, **SMOKE).empty
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["method", "tuner", "seed", "dataset"])
def test_a_list_within_a_list_is_named(name, tmp_path):
    with pytest.raises(ValueError, match=r"a flat list|DataFrame, and no list"):
        benchmark.run(**{"method": "dun", "out": tmp_path, **SMOKE, name: [["dun"]]})


@pytest.mark.parametrize(
    ("name", "value"),
    [("trial_timeout", "5"), ("gpus_per_worker", "1"), ("out", ["a"]), ("settings_from", 3)],
)
def test_an_option_of_another_type_is_bad_input(name, value, tmp_path):
    with pytest.raises(ValueError, match=r"not ('5'|'1'|\['a'\]|3)\."):
        benchmark.run(**{"method": "dun", "out": tmp_path, **SMOKE, name: value})


def test_check_names_a_first_output_that_is_taken_for_the_mean(capsys, tmp_path):
    class FirstOutput(Module):
        def predict(self, x, draws):
            outputs = torch.stack([self(x) for _ in range(draws)])
            return {"mean": outputs[..., 0], "std": self.likelihood.predictive(outputs)["std"]}

    assert not benchmark.check(FirstOutput)
    assert "take the mean from likelihood.predictive" in capsys.readouterr().out
    assert benchmark.check(Module)
    with pytest.raises(MethodError, match="take the mean from"):
        benchmark.run(FirstOutput, out=tmp_path, **SMOKE)


@pytest.mark.parametrize("name", ["make_optimiser", "search_range", "after_trainig"])
def test_a_misspelt_hook_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match=f"defines {name}, which nothing uses; spell it"):
        benchmark.run(type("Slip", (Module,), {name: lambda *_: None}), out=tmp_path, **SMOKE)


def test_dun_draws_nothing_so_its_number_of_draws_changes_nothing(tmp_path, no_report):
    four = type("Four", (benchmark.built_in("dun"),), {"training_draws": 4})
    assert benchmark.run(["dun", four], out=tmp_path, **SMOKE)["ll"].nunique() == 1


def test_other_routes_that_weigh_their_depths_are_told_to_take_one_draw():
    four = type("Four", (benchmark.built_in("dun"),), {"draws_for": lambda self, rows: 4})
    with pytest.raises(MethodError, match="needs training_draws = 1"):
        objective = benchmark.objective(four, "diabetes", preset="smoke")
        objective(objective.space.get_default_configuration())
