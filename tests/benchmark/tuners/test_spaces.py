"""A space keeps its meaning under `search_ranges`, and its choices arrive as they were written."""

import copy
import itertools

import ConfigSpace as cs
import numpy as np
import pytest
from ConfigSpace.forbidden import ForbiddenGreaterThanClause

import benchmark
from benchmark.errors import MethodError
from benchmark.protocol import PROTOCOL
from benchmark.training.lookup import resolve_method
from benchmark.tuners import TUNERS
from benchmark.tuners.search import Search, resolve_tuner
from tests import support

SMOKE = {"dataset": "diabetes", "preset": "smoke", "workers": 1, "verbose": False}
VALUES = {"kind": ["a", "b", "c"], "size": [1, 2, 3, 4, 5], "extra": [1, 2, 3], "last": [1, 0.5, 4]}


class Ruled:
    supported_tasks = ("regression",)

    @staticmethod
    def search_space(max_depth):
        kind, size = cs.Categorical("kind", VALUES["kind"]), cs.Integer("size", (1, 5), default=1)
        extra, last = cs.Integer("extra", (1, 3), default=1), cs.Categorical("last", VALUES["last"])
        space = cs.ConfigurationSpace()
        space.add(kind, size, extra, last, cs.NotEqualsCondition(size, kind, "a"))
        space.add(
            cs.OrConjunction(cs.GreaterThanCondition(extra, size, 2), cs.EqualsCondition(extra, kind, "a"))
        )
        space.add(
            cs.AndConjunction(cs.LessThanCondition(last, extra, 3), cs.InCondition(last, kind, ["a", "b"]))
        )
        space.add(
            cs.ForbiddenAndConjunction(
                cs.ForbiddenEqualsClause(kind, "c"), ForbiddenGreaterThanClause(size, 3)
            )
        )
        return space

    def __init__(self, problem, config):
        self.config = config

    def fit(self, x, y, effort):
        self.std = 1 + self.config.get("size", 0) / 10

    def predict(self, x, draws):
        return {"mean": np.zeros(len(x)), "std": np.full(len(x), self.std)}


def meant(ranges):
    """Every configuration that the rules above allow, worked out by hand."""
    listed = {
        k: range(v[0], v[1] + 1) if type(v) is tuple else v if type(v) is list else [v]
        for k, v in ranges.items()
    }
    for kind, size, extra, last in itertools.product(*(VALUES | listed).values()):
        config = {"kind": kind} if kind == "a" else {"kind": kind, "size": size}
        if kind == "a" or size > 2:
            config["extra"] = extra
        if config.get("extra", 3) < 3 and kind != "c":
            config["last"] = last
        if not (kind == "c" and size > 3):
            yield config


def narrowed(ranges):
    recipe = resolve_method(type("Narrow", (Ruled,), {"search_ranges": ranges}))
    return recipe, recipe.space("regression", 3, PROTOCOL)


@pytest.mark.parametrize(
    "ranges",
    [
        {},
        *({"kind": kind} for kind in ("a", "b", "c", ["c", "b"], ["c", "a"])),
        *({"size": size} for size in (1, 4, (1, 2), (2, 4), (4, 6), [5, 2])),
        {"extra": 3, "last": 4},
        {"extra": (1, 2), "kind": "b", "last": 0.5},
    ],
    ids=str,
)
def test_a_narrowed_space_holds_what_its_rules_allow_and_no_more(ranges):
    recipe, space = narrowed(ranges)
    space.seed(0)
    found = {frozenset(recipe.completed(dict(each)).items()) for each in space.sample_configuration(1500)}
    assert found == {frozenset(each.items()) for each in meant(ranges)}


def test_ranges_that_leave_only_what_is_forbidden_are_named():
    with pytest.raises(MethodError, match="search_ranges leaves default values that the space forbids"):
        narrowed({"kind": "c", "size": (4, 5)})


@pytest.mark.parametrize("name", TUNERS)
def test_every_tuner_keeps_the_rules_and_gives_choices_as_written(name):
    ranges, tuner = {"kind": "b", "size": (3, 5)}, resolve_tuner(name)
    sizes = tuner.sizes(PROTOCOL.preset("quick").small, PROTOCOL)
    search = Search(copy.deepcopy(narrowed(ranges)[1]), sizes, 0, PROTOCOL)
    trials = [
        trial
        for wave in support.waves_of(tuner, search, lambda t: t.config["size"] - t.config["extra"])
        for trial in wave
    ]
    assert {repr(sorted(t.config.items())) for t in trials} <= {
        repr(sorted(each.items())) for each in meant(ranges)
    }
    assert any(trial.model_based for trial in trials) == (name in ("bohb", "tpe"))


def test_a_subclass_takes_the_winners_of_the_users_own_class(tmp_path, no_report):
    class Fixed(Ruled):
        search_ranges = {"kind": "b", "size": (3, 5)}  # noqa: RUF012

    class Smaller(Fixed):
        search_ranges = {"size": (1, 2)}  # noqa: RUF012

    class Same(Fixed):
        pass

    (winner,) = benchmark.run(Fixed, out=tmp_path / "a", **SMOKE)["config"]
    found = benchmark.run([Same, Smaller], settings_from=tmp_path / "a", out=tmp_path / "b", **SMOKE)
    assert found["config"].tolist() == [winner, '{"kind": "b", "size": 2}']
