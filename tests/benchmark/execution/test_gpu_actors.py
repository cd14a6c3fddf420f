"""GPU actors. Their bookkeeping is tested on a stand-in for Ray in which every call ends at once."""

import os
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from benchmark.errors import MethodError, WorkerLostError
from benchmark.execution.executor import Task
from benchmark.execution.ray_executor import Caller, GpuActors
from tests.support import MFVI, assert_same, outcome, shell


class Lost(Exception):
    pass


class FakeRay:
    exceptions = SimpleNamespace(RayError=Lost, RayTaskError=type("Raised", (Lost,), {}))

    def __init__(self, gpus):
        self.gpus, self.actors = gpus, []

    def nodes(self):
        return [{"Alive": True, "Resources": {"GPU": self.gpus}}]

    def remote(self, **options):
        def start(cls, fetch):
            self.actors.append(Actor(cls(fetch)))
            return self.actors[-1]

        return lambda cls: SimpleNamespace(remote=lambda fetch: start(cls, fetch))

    def wait(self, references, num_returns=1, timeout=None):
        return references[:num_returns], references[num_returns:]

    def get(self, reference):
        return reference()

    def kill(self, actor):
        actor.alive = False


class Actor:
    alive = True

    def __init__(self, slot):
        self.ready, self.call = self.method(slot.ready), self.method(slot.call)

    def method(self, function):
        def result(arguments):
            if not self.alive:
                raise Lost
            return function(*arguments)

        return SimpleNamespace(remote=lambda *arguments: lambda: result(arguments))


def result_of(executor, work):
    executor.submit(Task(work, lambda: None, print, "mine"))
    return next(filter(None, (executor.wait() for _ in range(100))))[1]


def test_a_lost_node_of_idle_actors_costs_a_task_one_try():
    ray = FakeRay(gpus=8)
    executor = GpuActors(ray, Caller(), 1.0)
    assert result_of(executor, lambda data: 1) == 1
    for actor in ray.actors[:6]:
        actor.alive = False
    assert result_of(executor, lambda data: 2) == 2


def test_an_actor_is_replaced_after_a_methods_error():
    def broken(data):
        raise MethodError("device-side assert")

    ray = FakeRay(gpus=1)
    executor = GpuActors(ray, Caller(), 1.0)
    assert isinstance(result_of(executor, broken), MethodError)
    assert result_of(executor, lambda data: 1) == 1
    assert [actor.alive for actor in ray.actors] == [False, True]


def test_a_task_that_always_loses_its_worker_is_named():
    def fatal(data):
        raise Lost

    ray = FakeRay(gpus=1)
    with pytest.raises(WorkerLostError, match="a task of mine"):
        result_of(GpuActors(ray, Caller(), 1.0), fatal)
    assert len(ray.actors) == 4


@pytest.mark.cuda(real=True)
def test_shares_of_a_real_gpu_give_the_scores_of_one_worker(tmp_path):
    if not find_spec("ray"):
        pytest.skip("needs Ray")
    arguments = ("run", "--method", "bpd", "ensemble", MFVI, "--dataset", "diabetes", "--preset", "smoke")
    card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    for name, workers in (("one", ("--workers", 1)), ("shares", ("--gpus-per-worker", 0.5))):
        result = shell(
            *arguments, *workers, "--device", "cuda", "--out", tmp_path / name, CUDA_VISIBLE_DEVICES=card
        )
        assert result.returncode == 0, result.stderr
        assert "device: cuda" in result.stdout + result.stderr
    assert_same(tmp_path / "shares", outcome(tmp_path / "one"))
