"""The protocol's values are frozen, and each of them reaches the numbers."""

import dataclasses
import functools
import json
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
import torch

import benchmark
from benchmark.data.encoder import Encoder
from benchmark.models.fitting import fit_model
from benchmark.options import WorkerOptions
from benchmark.presets import Bracket
from benchmark.protocol import PROTOCOL
from benchmark.reading.user import from_memory
from benchmark.runs.cell import Cell
from benchmark.runs.plan import Plan
from benchmark.runs.trials import validation_stops
from benchmark.terminal import plain_console
from benchmark.training.learner import Conditions, Network
from benchmark.training.optimiser import CohortSGD
from benchmark.training.recipes import Recipe
from benchmark.tuners.search import Search, resolve_tuner
from methods.core.model import Slot
from tests import golden
from tests.support import CPU, SMOKE, config, easy_rows, problem, result_of, setup, waves_of


def leaves(value, path=()):
    """Each plain value by its dotted name. A preset is known by its own name."""
    if dataclasses.is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        parts |= {preset.name: preset for preset in parts.pop("presets", ())}
        return {k: v for name, part in parts.items() for k, v in leaves(part, (*path, name)).items()}
    return {".".join(path): json.loads(msgspec.json.encode(value))}


def test_the_protocol_keeps_its_values():
    """This covers the sizes and limits that the golden runs are too small to meet. A new field joins the file."""
    frozen = json.loads((golden.FOLDER / "values.json").read_text())
    assert leaves(PROTOCOL) == frozen


def cell(protocol):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "size": generator.normal(size=120),
            "kind": generator.choice(list("abcd"), 120),
            "day": pd.date_range("2020-01-01", periods=120),
        }
    )
    dataset = from_memory(table, table["size"] + generator.normal(size=120), protocol)
    sizes = replace(SMOKE, budgets=(25,), brackets=(Bracket((3,)),), validation_draws=1)
    chosen = Cell(dataset, 0, Recipe("dropout", fixed=(("per_input_noise", 1),)), sizes, Conditions(protocol))
    done = result_of(chosen)
    return str(replace(done.score, seconds=0)), [replace(e, seconds=0) for e in done.journal]


def tame_targets(protocol):
    dataset = from_memory(np.zeros((300, 1)), np.r_[np.linspace(0, 1, 296), 6, 800, 900, 1000], protocol)
    return Encoder.fit(dataset, np.arange(300), protocol.encoding).tame_targets[:2]


def checks(protocol):
    chosen = replace(setup("dun"), conditions=Conditions(protocol))
    return validation_stops(chosen, 0, 90, validation_rows=10)


def defaults(protocol):
    return Recipe("bpd").defaults("regression", 3, protocol)


def after_steps(name, task, protocol, steps=1):
    task, rows = replace(task, design=protocol.design), easy_rows(task)
    learner = replace(setup(name, task), conditions=Conditions(protocol)).learner(
        [Network(config(name, task), 0, rows)]
    )
    learner.advance(steps)
    return {key: value.tolist() for key, value in learner.predict([rows.inputs[:2]], 1)[0].items()}


def images(protocol):
    return after_steps("dun", problem(2, (1, 8, 8), rows=90), protocol)


def filters(protocol):
    return after_steps("dun", problem(2, (1, 8, 8), rows=90), protocol, steps=2)


def skips(protocol):
    return after_steps("bal", problem(), protocol)


def structure(protocol):
    return after_steps("concrete", problem(), protocol, steps=20)


def values(protocol):
    return after_steps("bal", problem(), protocol, steps=20)


def unsearched(protocol):
    return after_steps("dun", replace(problem(), numbers=(0,)), protocol)


def momentum(protocol):
    weight, optimiser = torch.nn.Parameter(torch.ones(1)), CohortSGD([0.1], protocol.optimisation, CPU)
    for _ in range(2):
        weight.grad = torch.ones(1)
        optimiser.step([Slot("weight", weight, False)])
    return weight.item()


def picks(protocol):
    sizes = replace(SMOKE, brackets=(Bracket((12, 3)),))
    search = Search(Recipe("dun").space("regression", 3, protocol), sizes, 0, protocol)
    return waves_of(resolve_tuner(), search, lambda trial: trial.config["learning_rate"])[1]


def crossed(protocol):
    rows, quiet = easy_rows(), plain_console(quiet=True)
    preset = replace(protocol.preset("smoke"), large=replace(SMOKE, width=8))
    dataset = from_memory(rows.inputs, rows.targets, protocol)
    plan = Plan((dataset,), preset, 1, (Recipe("dropout"),), Conditions(protocol))
    model = fit_model(plan, WorkerOptions(workers=1, device="cpu"), quiet)
    return model.calibration, model.final.setup.sizes


CHANGES = {
    "cross_fitting.folds": (3, crossed),
    "cross_fitting.draws": (3, crossed),
    "cross_fitting.trials_share": (0.1, crossed),
    "cross_fitting.large_rows": (50, crossed),
    "cross_fitting.search_rows": (1, crossed),
    "cross_fitting.starts": ((), crossed),
    "encoding.max_levels": (2, cell),
    "encoding.cycles": ((3.0,), cell),
    "encoding.clip": (1.0, cell),
    "encoding.bend": (0.5, cell),
    "encoding.wild_spans": (1e4, tame_targets),
    "encoding.tail_spans": (10.0, tame_targets),
    "design.components": (2, cell),
    "design.mean_share": (0.9, cell),
    "design.frequencies": ((1.0,), cell),
    "design.amplitude": (1.0, cell),
    "design.most_waves": (4, cell),
    "design.skips_blend": (True, skips),
    "design.reduces_images": (False, images),
    "design.noise_floor": (2.0, cell),
    "design.noise_reach": (0.1, cell),
    "optimisation.betas": ((0.9, 0.9), cell),
    "optimisation.epsilon": (1e-2, cell),
    "optimisation.muon.momentum": (0.1, filters),
    "optimisation.muon.iterations": (1, images),
    "optimisation.muon.rate": (1.0, images),
    "optimisation.momentum": (0.5, momentum),
    "optimisation.structure_rate": (0.1, cell),
    "optimisation.steady_steps": (1, structure),
    "optimisation.lags": (((0, 1),), structure),
    "optimisation.lags_of_values": (((0, 1),), values),
    "optimisation.fewest_draws": (1, structure),
    "optimisation.warm_up": (5, cell),
    "optimisation.averaging": (2, cell),
    "optimisation.statistics_batches": (2, images),
    "space.learning_rate.lower": (1e-5, cell),
    "space.learning_rate.upper": (0.02, cell),
    "space.learning_rate.default": (0.02, defaults),
    "space.weight_decay.lower": (1e-5, cell),
    "space.weight_decay.upper": (0.2, cell),
    "space.weight_decay.default": (0.2, defaults),
    "space.embedding.lower": (0.4, cell),
    "space.embedding.upper": (1.0, cell),
    "space.embedding.default": (2.0, unsearched),
    "space.per_input_noise": (0, defaults),
    "min_bandwidth": (0.5, picks),
    "validation.percent": (30, cell),
    "validation.max_rows": (5, cell),
    "validation.max_checks": (1, checks),
    "validation.cost_share": (1e-6, checks),
    "validation.earliest": (0.5, checks),
    "noise.limits": ((5.0, 6.0), cell),
    "noise.margin": (0.0, cell),
    "noise.doubt": (50.0, cell),
    "pooling.trials": (1, cell),
    "pooling.final_weight": (1, cell),
    "pooling.draws": (3, cell),
    "restarts.most": (0, cell),
    "restarts.shortfall": (9.0, cell),
}


def changed(value, path, new):
    name, _, rest = path.partition(".")
    return replace(value, **{name: changed(getattr(value, name), rest, new) if rest else new})


def test_every_value_is_tried_below():
    assert CHANGES.keys() == leaves(replace(PROTOCOL, presets=())).keys() - {"number"}


@pytest.fixture(scope="module")
def outcome():
    return functools.cache(lambda probe, protocol: probe(protocol))


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_value_changes_the_outcome(name, outcome):
    (value, probe), restarting = CHANGES[name], changed(PROTOCOL, "restarts.shortfall", -9.0)
    assert outcome(probe, changed(restarting, name, value)) != outcome(probe, restarting)


def test_a_protocol_that_changes_nothing_changes_no_outcome(outcome):
    assert outcome(cell, replace(PROTOCOL, number=0)) == outcome(cell, PROTOCOL)


def test_a_problem_of_a_users_own_has_the_protocols_design():
    assert benchmark.Problem("regression", (3,), 0, 100, 6, 4).design == PROTOCOL.design


def test_bpd_names_the_space_that_is_searched():
    assert set(benchmark.BetaProcessDropout.search_space(8)) == {"prior_depth", "beta", "temperature"}
