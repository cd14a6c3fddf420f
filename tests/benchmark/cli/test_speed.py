from dataclasses import replace

import pytest
import torch

from benchmark.speed import driver, gpu, images, whole_run
from benchmark.speed.plain_baselines import PLAIN_BASELINES
from benchmark.speed.plain_loop import PlainBetaProcess, PlainLoop
from methods.registry import BUILT_IN
from tests.support import DEVICES, batch, config, easy_rows, problem


def test_the_command_compares_at_equal_live_depth(cli):
    result = cli("speed", "--seconds", 0)
    assert result.status == 0
    assert [line.split()[-3] for line in result.out.split("\n\n")[0].splitlines()[-4:]] == ["6.0"] * 4
    assert all(f"\n{name} " in result.out for name in BUILT_IN)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_plain_loop_really_trains(name):
    rows, settings = easy_rows(), config(name, alpha=9.0)
    x, y = (part[0] for part in batch(rows))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = PLAIN_BASELINES.get(name, PlainBetaProcess)(problem(), settings)
        before = network.loss(x, y).item()
        PlainLoop(network, 0.03, rows, 50).train(60)
        assert network.loss(x, y).item() < before - 0.4


def test_a_whole_run_is_timed_and_its_memory_measured(monkeypatch, cli):
    def with_one_worker(function, *arguments):
        return function(*arguments[:-1], 1) if len(arguments) == 2 else function(*arguments)

    monkeypatch.setattr(whole_run, "in_fresh_process", with_one_worker)
    monkeypatch.setattr(whole_run, "_ROWS", (5000,))
    monkeypatch.setattr(whole_run, "_PRESET", "smoke")
    lines = cli("speed", "--run", "diabetes").out.splitlines()
    (shares,) = (line.split()[-2:] for line in lines if line.startswith("share in cohorts"))
    assert 0 < int(shares[0].rstrip("%")) < 100
    assert any(line.split()[:2] == ["5,000", "0.4"] for line in lines)


def test_the_cnn_is_compared_at_equal_live_depth(monkeypatch, cli):
    few = replace(images.IMAGE_SETS["cifar10"], train_images=100, test_images=20)
    monkeypatch.setitem(images.IMAGE_SETS, "cifar10", few)
    monkeypatch.setattr(images, "in_fresh_process", lambda function: function())
    monkeypatch.setattr(images, "_PRESET", "smoke")
    monkeypatch.setattr(images, "_WIDTHS", (4,))
    rates, memory = cli("speed", "--images", "--seconds", 0).out.strip().split("\n\n")
    assert rates.splitlines()[-1].split()[:3] == ["4", "6.0", "6.0"]
    assert float(memory.split()[-1]) > 0


@pytest.mark.parametrize("device", DEVICES)
def test_a_device_is_set_beside_one_core(monkeypatch, device):
    monkeypatch.setattr(gpu, "_WIDTHS", (4,))
    tables, cnns = gpu._tables(0, device), gpu._images(0, device)
    assert [row[0] for row in (*tables.rows, *cnns.rows)] == [*BUILT_IN, "4"]
    assert all(float(cell.replace(",", "")) > 0 for row in (*tables.rows, *cnns.rows) for cell in row[1:4])


def test_measuring_a_gpu_needs_one(monkeypatch, refused):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "no CUDA device" in refused("speed", "--gpu")


def test_the_drivers_cost_is_measured_on_a_plan_that_it_finishes(monkeypatch):
    monkeypatch.setattr(driver, "_DATASETS", 1)
    monkeypatch.setattr(driver, "_IN_FLIGHT", 1)
    monkeypatch.setattr(driver, "_SPLITS", 1)
    cells, seconds = driver._last_bundles_of_a_large_plan()
    assert cells == 8
    assert seconds > 0
