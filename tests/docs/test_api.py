"""docs/api.md has every public name, with its members, its arguments and their defaults."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import benchmark

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## `(\w+)`\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S))
INTERNAL = {"refuse_for", "extra_repr"}
PARTLY_PUBLIC = {
    "BetaProcessDropout": {"prior_temperature"},
    "Method": {"draw", "sampled_route", "training_draws", "used", "add_setting", "last_layer", "predict"},
    "Draw": {"route", "penalty"},
    "Route": {"used", "after", "carry", "before"},
}


def arguments(function):
    return set(inspect.signature(function).parameters) - {"self"}


def members(cls):
    """Those that we define, without what torch and scikit-learn give or add to a class."""
    ours = ("benchmark.", "methods.")
    return {
        name: member
        for name, member in inspect.getmembers_static(cls)
        if not name.startswith("_")
        and name not in INTERNAL
        and getattr(getattr(member, "fget", member), "__module__", "").startswith(ours)
    }


def missing(name, section):
    if name in PARTLY_PUBLIC:
        return PARTLY_PUBLIC[name] - set(re.findall(r"\w+", section))
    public, spans = getattr(benchmark, name), re.findall(r"`([^`]+)`", section)
    own = " ".join(span for span in spans if "(" not in span or span.startswith(f"{name}("))
    absent = arguments(public) - set(re.findall(r"\w+", own))
    for member, value in members(public).items() if inspect.isclass(public) else ():
        shown = " ".join(span for span in spans if span.partition("(")[0] == member)
        wanted = {member} | (arguments(value) if callable(value) else set())
        absent |= {f"{member}: {word}" for word in wanted - set(re.findall(r"\w+", shown))}
    return absent


def test_the_sections_are_the_public_names():
    assert sorted(SECTIONS) == sorted(benchmark.__all__)


@pytest.mark.parametrize("name", benchmark.__all__)
def test_no_argument_or_member_is_missing(name):
    assert missing(name, SECTIONS[name]) == set()


def test_an_omission_is_found():
    section = (
        SECTIONS["Regressor"].replace("workers", "n").replace(", level=0.95", "").replace("`save(", "`(")
    )
    assert missing("Regressor", section) == {"workers", "predict_interval: level", "save: save", "save: path"}


@pytest.mark.parametrize("name", ["run", "Regressor", "BPD", "DepthGates"])
def test_the_defaults_are_those_of_the_code(name):
    (signature,) = re.findall(rf"`{name}(\([^`]+\))`", SECTIONS[name])
    shown = re.findall(r"(\w+)=([^,]+)", signature[1:-1])
    parameters = inspect.signature(getattr(benchmark, name)).parameters.values()
    assert {argument: ast.literal_eval(default) for argument, default in shown} == {
        each.name: each.default for each in parameters if each.default is not each.empty
    }
