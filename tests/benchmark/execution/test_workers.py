import contextlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from benchmark.errors import InputError, WorkerLostError
from benchmark.execution import ray_executor
from benchmark.execution.executor import InProcess
from benchmark.execution.ray_executor import Caller, CpuTasks, GpuActors
from benchmark.execution.workers import describe_hardware, local_workers, on_gpus
from benchmark.options import WorkerOptions
from benchmark.runs import estimate
from tests.support import DEVICES

DRY_RUN = ("run", "--method", "plain", "--preset", "smoke", "--dry-run", "--dataset")


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).integers(256, size=(60, 8, 8), dtype=np.uint8)
    np.savez("pictures.npz", x=pixels, y=np.arange(60) % 2)
    return "pictures.npz"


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
    assert on_gpus(WorkerOptions(**request_), 2) == expected


def test_more_workers_than_the_shares_allow_are_refused():
    with pytest.raises(InputError, match="hold only 4"):
        on_gpus(WorkerOptions(workers=5, gpus_per_worker=0.4), 2)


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
    monkeypatch.setattr("benchmark.training.runtime.gpu_trouble", lambda: "")
    monkeypatch.setattr(
        "benchmark.execution.ray_session.local_ray",
        lambda cpus, gpus: contextlib.nullcontext(fake_ray([{"CPU": cpus, "GPU": gpus}])),
    )
    workers = local_workers(WorkerOptions())
    with workers.start() as executor:
        assert (workers.count, workers.device, type(executor)) == (gpus, "cuda", kind)
        assert executor.capacity >= gpus


@pytest.mark.simulated_gpu
@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("diabetes",), "device: cpu; tables train on the CPU"),
        (("diabetes", "--device", "cuda"), "device: cuda)"),
        (("pictures.npz",), "(workers: 1, device: cuda)"),
        (("diabetes", "pictures.npz"), "(workers: 7, device: cpu, then workers: 1, device: cuda)"),
        (("diabetes", "--device", "cuda", "--method", "gp"), "device: cuda, then workers: 7, device: cpu)"),
    ],
)
def test_what_needs_no_gpu_goes_to_the_cores(cli, pictures, monkeypatch, options, said):
    monkeypatch.setattr("benchmark.execution.workers.available_cores", lambda: 7)
    assert said in cli(*DRY_RUN, *options).out


@pytest.mark.simulated_gpu
@pytest.mark.parametrize(
    ("gpus", "options", "time"),
    [
        (1, (), "40 min"),
        (1, ("--workers", 4), "40 min"),
        (1, ("--gpus-per-worker", 0.25), "40 min"),
        (2, ("--gpus-per-worker", 0.25), "20 min"),
        (2, ("--workers", 5), "20 min"),
    ],
)
def test_the_estimate_is_divided_by_the_cards_and_not_by_their_shares(
    cli, pictures, monkeypatch, gpus, options, time
):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    forty_minutes = estimate.Estimate(seconds=2400, least=1)
    monkeypatch.setattr("benchmark.runs.run.estimate_times", lambda groups, _: {groups[0]: forty_minutes})
    assert f"Estimated time: {time} (" in cli(*DRY_RUN, pictures, *options).out


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_tables_scores_do_not_depend_on_images_in_the_same_run(cli, pictures, no_report, device):
    for out, datasets in (("alone", ["diabetes"]), ("beside", ["diabetes", pictures])):
        options = ("--method", "plain", "--preset", "smoke", "--workers", 1, "--out", out)
        assert cli("run", *options, "--dataset", *datasets).status == 0
    alone, beside = (
        pd.read_csv(f"{out}/scores.csv").set_index("dataset")["ll"] for out in ("alone", "beside")
    )
    assert (len(beside), beside["diabetes"]) == (2, alone["diabetes"])


def test_a_card_that_runs_no_kernel_is_named_and_passed_over(cli, refused, pictures, monkeypatch):
    def ones(*shape, real=torch.ones, **options):
        if options.get("device") == "cuda":
            raise RuntimeError("CUDA error: no kernel image\nand more")
        return real(*shape, **options)

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.ones", ones)
    assert (
        "device: cpu; torch cannot run on this GPU (CUDA error: no kernel image)"
        in cli(*DRY_RUN, pictures).out
    )
    assert "no kernel image" in refused(*DRY_RUN, pictures, "--device", "cuda")


@pytest.mark.parametrize("native", [False, True])
def test_bf16_warns_where_it_is_imitated(cli, pictures, monkeypatch, native):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: native)
    assert ("lacks bfloat16" in cli(*DRY_RUN, pictures, "--bf16").err) != native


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


def test_processors_of_one_name_are_told_apart_by_their_vector_instructions(monkeypatch):
    described = []
    for instructions in ("AVX2", "AVX512"):
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda name=instructions: name)
        described.append(describe_hardware("cpu"))
    assert described[0].replace("(AVX2)", "(AVX512)") == described[1] != described[0]
