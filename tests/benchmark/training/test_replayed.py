"""Steps that are recorded as CUDA graphs, on the simulated GPU and on a real one if there is one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from analysis.distributions.predictive import to_predictive
from benchmark.data.dataset import Augmentation
from benchmark.data.encoder import Pixels
from benchmark.protocol import PROTOCOL
from benchmark.training import replayed
from benchmark.training.learner import Network, Rows
from benchmark.training.optimiser import PackedAdamW
from benchmark.training.setup import make_model
from benchmark.training.trainer import Trainer
from methods.bpd import expected_pi
from methods.core.randomness import Streams
from tests.simulated_gpu import Graph
from tests.support import CPU, DEVICES, NETWORKS, config, easy_rows, problem, setup

TABLE = replace(problem(), design=PROTOCOL.design, numbers=(0, 2), budget=1)
"""With so small a budget the CPU's kernel has no lag, as a GPU has none."""
IMAGES = problem(classes=2, shape=(1, 5, 5), rows=64, max_depth=5)
BOTH = pytest.mark.parametrize("task", [TABLE, IMAGES], ids=["table", "images"])
GPUS = pytest.mark.parametrize("device", DEVICES[1:])


def networks_of(name, task, depths=(4, 1, 3)):
    settings = [
        {"depth": d, "alpha": 0.5 * d * d, "survival": 0.6, "learning_rate": 0.002 * d} for d in depths
    ]
    return [Network(config(name, task, **each), i, easy_rows(task, i % 2)) for i, each in enumerate(settings)]


def assert_close(found, expected):
    """Running statistics are left out: they also follow the layers that a recorded step passes through shut."""
    for one, other in zip(found.states(), expected.states(), strict=True):
        for key in one.keys() & other.keys():
            if not key.endswith(("log_posterior", "running_mean", "running_var", "num_batches_tracked")):
                np.testing.assert_allclose(one[key], other[key], rtol=2e-3, atol=2e-4, err_msg=key)


@pytest.fixture
def no_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.slow
@GPUS
@BOTH
@pytest.mark.parametrize("name", NETWORKS)
def test_replayed_networks_take_the_steps_of_each_alone_on_a_cpu(name, task, device, gpu, no_tf32):
    networks, replays = networks_of(name, task, (4, 1, 3) if task is TABLE else (5, 2)), Graph.replays
    together, alone = (setup(name, task).on(place).learner(networks) for place in (device, "cpu"))
    for budget in (1, 5, 8):
        together.advance(budget)
        alone.advance(budget)
    programs = 1 if task is TABLE else len(networks) * setup(name).recipe.members
    assert not gpu or Graph.replays - replays == 5 * programs  # all but the first step of a call
    assert_close(together, alone)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["bpd", "sdepth"])
def test_a_promoted_trial_on_images_continues_with_the_same_bits(name, device, gpu):
    task = problem(classes=2, shape=(1, 10, 10), rows=40, max_depth=5)
    chosen = replace(setup(name, task), pixels=Pixels(augmentation=Augmentation(shift=1, flip=True))).on(
        device
    )
    unbroken, first, promoted = (chosen.learner(networks_of(name, task, (5,))) for _ in range(3))
    unbroken.advance(5)
    first.advance(2)
    promoted.restore(first.states())
    promoted.advance(5)
    (found,), (expected,) = promoted.states(), unbroken.states()
    for key, value in expected.items():
        if not (gpu and "running" in key):  # the simulated recording cannot undo batch norm's own update
            np.testing.assert_array_equal(found[key], value, err_msg=key)


@GPUS
def test_a_step_is_recorded_again_when_the_networks_reach_changes(device, monkeypatch, in_pytorch):
    recorded, record = [], replayed._Recording

    def recording(*arguments):
        recorded.append(learner.model.fixed_layers)
        return record(*arguments)

    monkeypatch.setattr(replayed, "_Recording", recording)
    monkeypatch.setattr(replayed, "_TURN", 3)
    task = replace(TABLE, truncation=32)
    networks = [Network(config("bpd", task, alpha=1.0, beta=9.0), 0, easy_rows())]
    learner, alone = (setup("bpd", task).on(place).learner(networks) for place in (device, "cpu"))
    assert learner.model.layers_in_reach() in (4, 5)  # E[pi_k] = 0.1^k
    for change, turn in zip((1.0, -1.5, 0), turns(learner, 9), strict=True):
        alone.advance(turn.stop)
        for each in (learner, alone):
            each.model.log_posterior.data[:, 0] += change
    assert len(recorded) == 3
    assert recorded[2] <= recorded[0] < recorded[1] < 16
    assert_close(learner, alone)


def turns(trainer, budget):
    """On a lane, with the GPU idle after each."""
    remaining = trainer.turns(budget)
    while True:
        torch.cuda.synchronize()
        with torch.cuda.stream(replayed.lane(0)):
            turn = next(remaining, None)
        torch.cuda.synchronize()
        if turn is None:
            return
        yield turn


@pytest.mark.cuda(real=True)
@pytest.mark.parametrize("name", ["bpd", "dropout", "ensemble"])
def test_a_network_on_images_has_the_same_bits_whatever_shares_the_gpu(name):
    task = problem(classes=10, shape=(3, 32, 32), width=32)
    networks, chosen = networks_of(name, task, [4, 3, 2] * 3), setup(name, task).on("cuda")
    together = chosen.learner(networks)
    together.advance(100)
    for network, state in list(zip(networks, together.states(), strict=True))[::4]:
        alone = chosen.learner([network])
        alone.advance(100)
        np.testing.assert_equal(alone.states()[0], state)


@pytest.mark.cuda(real=True)
def test_more_calls_take_no_more_memory():
    learner, taken = setup("dropout", TABLE).on("cuda").learner(networks_of("dropout", TABLE)), []
    for budget in range(3, 60, 3):
        learner.advance(budget)
        taken.append(torch.cuda.memory_allocated())
    assert taken[-1] <= taken[1]


@pytest.mark.simulated_gpu
@pytest.mark.parametrize("name", NETWORKS)
def test_steps_on_images_wait_for_the_gpu_only_to_read_a_networks_reach(name, gpu):
    rows, pixels = easy_rows(IMAGES), Pixels(augmentation=Augmentation(shift=1, flip=True))
    rows = Rows((127 + 20 * rows.inputs).astype(np.uint8), rows.targets)
    chosen = setup(name, IMAGES)
    chosen = replace(chosen, conditions=replace(chosen.conditions, device="cuda", bf16=True), pixels=pixels)
    learner = chosen.learner([Network(config(name, IMAGES, depth=3, alpha=50), 0, rows)])
    learner.advance(1)  # the rows and the layers go there first
    before = gpu.waits
    learner.advance(6)
    assert gpu.waits - before == 2 + name.startswith("bpd")  # a call begins and ends with one
    assert all(map(to_predictive, learner.predict([rows.inputs[:4]], 2)))


@pytest.mark.simulated_gpu
def test_a_cohorts_states_travel_in_as_few_copies_as_one_networks(gpu):
    waits = []
    for depths in ((3,), (3,) * 6):
        learner = setup("dropout", TABLE).on("cuda").learner(networks_of("dropout", TABLE, depths))
        learner.advance(1)
        before = gpu.waits
        learner.restore(learner.states())
        waits.append(gpu.waits - before)
    assert waits[0] == waits[1] > 0


@BOTH
@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_of_fixed_shapes_reads_no_value_on_the_host(name, task):
    """The simulated GPU cannot show this, since torch's own code takes other branches under a dispatch mode."""
    chosen, networks = setup(name, task), networks_of(name, task, (4, 1) if task is TABLE else (4,))
    model = make_model(chosen, networks)
    model.fixed_layers = model.problem.max_depth
    optimiser = PackedAdamW([0.01] * len(networks), [0.1] * len(networks), PROTOCOL.optimisation, CPU)
    trainer, random = Trainer(model, optimiser, chosen, networks), Streams(range(len(networks)), CPU)
    first, second = trainer._feed.batches(range(2), 16)
    trainer._take_step(*first, random)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        trainer._take_step(*second, random)
    names = [event.name for event in profile.events()]
    reads = [e.cpu_parent.name for e in profile.events() if e.name in ("aten::item", "aten::nonzero")]
    assert "aten::addcdiv_" in names
    assert reads == []


def test_the_expected_pi_has_the_value_and_the_gradient_of_a_plain_product():
    posterior = torch.rand(3, 2, 32, generator=torch.Generator().manual_seed(0)).add(1).requires_grad_()
    plain, ours = (posterior[:, 0] / posterior.sum(1)).cumprod(1), expected_pi(posterior)
    assert torch.equal(ours, plain)
    assert torch.equal(*(torch.autograd.grad(7 * each.sum(), posterior)[0] for each in (ours, plain)))
