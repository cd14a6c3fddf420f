import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmark.protocol import PROTOCOL
from benchmark.speed import gpu, steps, timing, whole_run
from benchmark.speed.peer import JaxDropout
from benchmark.training.compiled import CompiledTrainer
from benchmark.training.learner import Conditions
from benchmark.training.lookup import resolve_method
from benchmark.training.setup import make_model
from methods.core.backbones.base import Route
from methods.core.registry import ALL
from tests.support import DEVICES, SMOKE, problem


def rows_of(section):
    return [line.replace(",", "").rstrip("%").split() for line in section.strip().splitlines()[2:]]


def small_case(name="dropout", **settings):
    setup = timing.setup_of(resolve_method(name), *steps.tables()[0])
    return setup, timing.default_network(setup, **settings)


def test_every_method_and_a_users_route_are_timed_and_dropout_is_set_beside_the_peak(cli, monkeypatch):
    monkeypatch.setattr(steps, "find_spec", lambda name: None)
    monkeypatch.setattr(steps, "_PRESETS", ("smoke",))
    methods, limits = cli("speed", "--seconds", 0).out.strip().split("\n\n")
    rows = rows_of(methods)[-len(ALL) - 1 :]
    assert [row[0] for row in rows] == [*ALL, "VariationalDropout"]
    assert all(float(micro) > 0 for _, micro in rows)
    assert 0 < int(rows_of(limits)[-1][-1]) < 100


def test_every_width_and_batch_of_the_presets_is_timed():
    presets = map(PROTOCOL.preset, ("quick", "standard", "paper"))
    wanted = {(s.width, s.batch_size) for p in presets for s in (p.small, p.large, p.huge) if s}
    assert [(sizes.width, sizes.batch_size) for _, sizes in steps.tables()] == sorted(wanted)


def test_the_timed_networks_have_the_embedding_and_the_mixture():
    setup, network = small_case("bpd")
    (state,) = setup.learner([network]).states()
    assert state["model/backbone.first.weight"].shape[1] == 8 + 8 * 4 * 2 + 1
    assert state["model/backbone.last.weight"].shape[2] == 3 * 5
    assert network.config["per_input_noise"] == 1


def test_the_users_route_is_timed_in_the_kernel():
    setup, network = small_case(steps._USERS_ROUTE)
    assert setup.recipe.adds_code and isinstance(setup.learner([network]), CompiledTrainer)


def test_turns_are_whole_draws_between_the_lowest_rung_and_the_top_one(monkeypatch):
    stops = []
    monkeypatch.setattr(CompiledTrainer, "advance", lambda self, budget: stops.append(budget))
    setup, network = small_case("bpd")
    work = timing.training(setup, network)
    assert {work() for _ in range(50)} == {timing.STEPS}
    assert all(stop % lag == 0 for stop in stops for _, lag in setup.protocol.optimisation.lags)
    assert setup.sizes.budgets[0] < min(stops) and max(stops) < 1.1 * setup.sizes.budgets[-1]
    assert {b - a for a, b in itertools.pairwise(stops)} == {timing.STEPS, min(stops) - max(stops)}


def test_a_race_gives_median_rates_without_the_first_turn():
    times = itertools.accumulate([0, 100, 0, 0, 1, 0, 0, 50, 0, 0, 2, 0, 100])
    assert timing.race([lambda: 10], 53, times.__next__) == [5]


def test_operations_are_two_for_each_weight_in_each_of_three_passes_but_the_stems_last():
    setup, _ = small_case()
    assert steps.operations(setup.method_problem, 3) == 2 * (2 * 72 * 32 + 3 * 2 * 32 * 32 + 3 * 32 * 15)


def test_the_peak_counts_the_products_that_it_makes(monkeypatch):
    made = []
    monkeypatch.setattr(timing, "multiply", lambda left, right, *_: made.append(2 * (left @ right).sum()))
    monkeypatch.setattr(timing, "_multiply_often", timing._multiply_often.py_func)
    assert timing.peak()() == np.sum(made, dtype=float)  # every factor is 1


@pytest.mark.slow
def test_the_peer_computes_our_loss():
    pytest.importorskip("jax")
    setup, network = small_case(rate=0.3)
    peer, model = JaxDropout(setup, network), make_model(setup, [network])
    masks = (np.random.default_rng(0).random((3, 16, 32), np.float32) > 0.3) / np.float32(0.7)
    x, y = (torch.tensor(each[None, :64]) for each in (network.rows.inputs, network.rows.targets))
    x = setup.learner([network])._embedding(x).unflatten(1, (4, 16))
    outputs = model.backbone(x, Route(model.used, after=torch.tensor(masks)[:, None]))
    ours = model.likelihood.nll(outputs, y.unflatten(1, (4, 16))).mean().item()
    assert float(peer.loss(peer.state[0], np.arange(64), masks)) == pytest.approx(ours, rel=1e-5)


@pytest.mark.slow
def test_the_peer_takes_our_steps_and_keeps_our_average():
    pytest.importorskip("jax")
    setup, network = small_case(rate=1e-9)  # so that the two draw the same masks
    optimisation = replace(PROTOCOL.optimisation, steady_steps=10)
    setup = replace(setup, conditions=Conditions(replace(PROTOCOL, optimisation=optimisation)))
    peer, learner = JaxDropout(setup, network), setup.learner([network])
    assert peer(15) + peer(15) == 30
    learner.advance(30)
    (state,) = learner.states()
    for part, (layers, log_noise) in zip(("model", "average"), peer.state[::3], strict=True):
        np.testing.assert_allclose(log_noise, state[f"{part}/likelihood.log_noise"][0], atol=1e-4)
        for name, layer in zip(("first", "blocks.0", "blocks.1", "last"), layers, strict=True):
            np.testing.assert_allclose(
                np.vstack(layer), state[f"{part}/backbone.{name}.weight"][0], atol=1e-3
            )


@pytest.mark.slow
def test_a_whole_run_is_timed(monkeypatch, cli):
    monkeypatch.setattr(whole_run, "_WORKERS", (1, 1))
    monkeypatch.setattr(whole_run, "_PRESET", "smoke")
    lines = cli("speed", "--run", "diabetes").out.splitlines()
    (shares,) = (line.split()[-2:] for line in lines if line.startswith("share of it"))
    assert 0 <= int(shares[0].rstrip("%")) < 50  # most of so short a run is its start-up and its report


@pytest.mark.slow
def test_an_interface_is_set_beside_its_floor(cli):
    *_, row = cli("speed", "--interfaces", "help").out.strip().splitlines()
    name, ours, peak, _, _, floor, times = row.split()
    assert (name, float(times)) == ("help", pytest.approx(float(ours) / float(floor), rel=0.05))
    assert float(times) > 1 and float(peak) > 10


def test_every_command_is_among_the_interfaces(refused):
    known = refused("speed", "--interfaces", "none").partition("choose from ")[2].rstrip(".\n").split(", ")
    commands = refused("none").partition("choose from ")[2].partition(")")[0].replace("'", "").split(", ")
    assert set(commands) - set(known) == {"speed", "paper"}  # the second is made of runs and studies


def test_the_cnn_is_timed(monkeypatch, cli):
    monkeypatch.setattr(steps, "_PRESETS", ("smoke",))
    channels, rate, _ = rows_of(cli("speed", "--images", "--seconds", 0).out)[-1]
    assert channels == "8" and float(rate) > 0


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_gpu_is_set_beside_the_cores_a_section_at_a_time(monkeypatch, device):
    cases = [
        ("a table", timing.TABLE, SMOKE, [(2, False)]),
        ("images", problem(2, (1, 4, 4)), SMOKE, [(2, True)]),
    ]
    monkeypatch.setattr(gpu, "_cases", lambda: (cases.pop(0) for _ in range(2)))
    monkeypatch.setattr(gpu, "_METHODS", ("plain",))
    monkeypatch.setattr(gpu, "_STEPS", 3)
    monkeypatch.setattr(gpu, "_IMAGE_STEPS", 3)
    monkeypatch.setattr(gpu, "available_cores", lambda: 1)
    for left, section in zip((1, 0), gpu.measure_gpu(0), strict=True):
        ((name, cores, card, worth),) = ([cell.replace(",", "") for cell in row] for row in section.rows)
        assert (name, len(cases)) == ("plain", left)
        assert float(worth) == pytest.approx(float(cores) / float(card), abs=0.6)


def test_measuring_a_gpu_needs_one(monkeypatch, refused):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "no CUDA device" in refused("speed", "--gpu")


@pytest.mark.slow
def test_the_drivers_cost_is_measured_on_a_plan_that_it_finishes(monkeypatch):
    monkeypatch.setattr(whole_run, "_DATASETS", 1)
    monkeypatch.setattr(whole_run, "_SPLITS", 1)
    one = whole_run.local_workers(whole_run.WorkerOptions(workers=1, device="cpu"))
    monkeypatch.setattr(whole_run, "local_workers", lambda request: one)
    (section,) = whole_run.measure_driver(0.1)
    assert "8 quick cells" in section.title
    assert float(section.rows[0][1]) > 0
