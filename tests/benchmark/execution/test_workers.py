import contextlib
from types import SimpleNamespace

import pytest

from benchmark.errors import InputError, WorkerLostError
from benchmark.execution import ray_executor
from benchmark.execution.executor import InProcess
from benchmark.execution.ray_executor import Caller, CpuTasks, GpuActors
from benchmark.execution.workers import WorkerRequest, local_workers


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({}, (2, 1)),
        ({"workers": 1}, (1, 1)),
        ({"workers": 5}, (5, 0.3333)),
        ({"gpus_per_worker": 0.1}, (20, 0.1)),
    ],
)
def test_workers_on_two_gpus(request_, expected):
    assert WorkerRequest(**request_).on_gpus(2) == expected


def test_more_workers_than_the_shares_allow_are_refused():
    with pytest.raises(InputError, match="hold only 4"):
        WorkerRequest(workers=5, gpus_per_worker=0.4).on_gpus(2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--gpus-per-worker", 2), "from 0.01 to 1"),
        (("--gpus-per-worker", 0.5, "--device", "cpu"), "does not go with"),
        (("--trial-timeout", 0), "positive number"),
        (("--trial-timeout", "nan"), "positive number"),
        (("--bf16",), "images only"),
    ],
)
def test_bad_options_get_one_line(refused, options, cause):
    assert cause in refused("run", "--method", "bpd", "--suite", "demo", "--dry-run", *options)


def fake_ray(nodes):
    """Enough of Ray to count nodes and to share data."""
    return SimpleNamespace(
        nodes=lambda: [{"Alive": True, "Resources": resources} for resources in nodes],
        put=lambda data: [data],
        remote=lambda **options: lambda target: target,
    )


@pytest.mark.parametrize(("gpus", "kind"), [(1, InProcess), (3, GpuActors)])
def test_by_default_every_gpu_gets_a_worker(monkeypatch, gpus, kind):
    for name, value in (("is_available", True), ("device_count", gpus), ("get_device_name", "logical")):
        monkeypatch.setattr(f"torch.cuda.{name}", lambda value=value: value)
    monkeypatch.setattr(
        "benchmark.execution.ray_session.local_ray",
        lambda cpus, gpus: contextlib.nullcontext(fake_ray([{"CPU": cpus, "GPU": gpus}])),
    )
    workers = local_workers(WorkerRequest())
    with workers.start() as executor:
        assert (workers.count, workers.device, type(executor)) == (gpus, "cuda", kind)
        assert executor.capacity >= gpus


def test_data_with_one_key_is_sent_once():
    executor = CpuTasks(fake_ray([{"CPU": 1}]), Caller())
    assert executor.share("rows", key="a") is executor.share("rows", key="a")
    assert executor.share("rows", key="a") is not executor.share("rows", key="b")


def test_capacity_follows_the_nodes_and_an_empty_cluster_is_not_awaited_for_ever(monkeypatch):
    monkeypatch.setattr(ray_executor, "_POLL_SECONDS", 0)
    nodes = [{"CPU": 2}]
    free, limited = (CpuTasks(fake_ray(nodes), Caller(), limit) for limit in (None, 2))
    nodes.append({"CPU": 8})
    assert (free.wait(), limited.wait(), free.capacity, limited.capacity) == (None, None, 20, 2)
    nodes.clear()
    assert free.wait() is None
    monkeypatch.setattr(ray_executor, "_EMPTY_SECONDS", 0)
    with pytest.raises(WorkerLostError, match="no CPU"):
        free.wait()
