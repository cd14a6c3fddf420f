import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmark.speed import gpu, steps, whole_run
from benchmark.speed.peer import JaxCohort
from methods.core.randomness import Randomness
from methods.core.registry import ALL
from tests.support import CPU, DEVICES, SMOKE, batch, build, easy_rows, problem


def rows_of(section):
    return [line.replace(",", "").rstrip("%").split() for line in section.strip().splitlines()[2:]]


def test_every_method_is_set_beside_the_peak(cli, monkeypatch):
    monkeypatch.setattr(steps, "find_spec", lambda name: None)
    monkeypatch.setattr(steps, "_STEPS", 5)
    rows = rows_of(cli("speed", "--seconds", 0).out)[-len(ALL) :]
    assert [row[0] for row in rows] == list(ALL)
    assert all(float(row[1]) > 0 and float(row[3]) > 0 for row in rows)


def test_operations_are_counted_as_torch_counts_them():
    task = problem(rows=16)
    model = build("ensemble", task, depth=task.max_depth)
    with FlopCounterMode(display=False) as counter:
        model.loss(*batch(easy_rows(task)), Randomness(0, CPU)).backward()
    assert steps.operations(task, 16) == counter.get_total_flops()


@pytest.mark.slow
def test_the_peer_really_trains():
    pytest.importorskip("jax")
    peer = JaxCohort(steps.TABLE, 64, 300, 2)
    assert peer() == 600
    assert (peer.losses[:, -20:].mean(1) < peer.losses[:, :5].mean(1) - 0.5).all()


@pytest.mark.slow
def test_a_whole_run_is_timed_and_its_memory_measured(monkeypatch, cli):
    def with_one_worker(function, *arguments):
        return function(*arguments[:-1], 1) if len(arguments) == 2 else function(*arguments)

    monkeypatch.setattr(whole_run, "in_fresh_process", with_one_worker)
    monkeypatch.setattr(whole_run, "_ROWS", (5000,))
    monkeypatch.setattr(whole_run, "_PRESET", "smoke")
    lines = cli("speed", "--run", "diabetes").out.splitlines()
    (shares,) = (line.split()[-2:] for line in lines if line.startswith("share of it"))
    assert 0 < int(shares[0].rstrip("%")) < 100
    assert any(line.split()[:2] == ["5,000", "0.4"] for line in lines)


def test_the_cnn_is_timed(monkeypatch, cli):
    monkeypatch.setattr(steps, "_PRESETS", ("smoke",))
    channels, rate, _ = rows_of(cli("speed", "--images", "--seconds", 0).out)[-1]
    assert channels == "8" and float(rate) > 0


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_gpu_is_set_beside_the_cores_a_section_at_a_time(monkeypatch, device):
    cases = [
        ("a table", gpu._TABLE, SMOKE, [(2, False)]),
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


def test_a_gpu_is_timed_on_networks_with_the_embedding_and_the_mixture():
    _, shape, sizes, _ = next(gpu._cases())
    setup = gpu._setup("bpd", shape, sizes)
    (state,) = setup.learner(gpu._networks(setup, 1)).states()
    assert state["model/backbone.first.weight"].shape[1] == 8 + 8 * 4 * 2 + 1
    assert state["model/backbone.last.weight"].shape[2] == 3 * 5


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
