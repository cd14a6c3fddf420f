"""What training does for the sake of GPUs. The tests marked `cuda` need one."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmark import BPD
from benchmark.checks.gpu import WrongDeviceError
from benchmark.data.dataset import Augmentation
from benchmark.data.encoder import Pixels
from benchmark.errors import MethodError, NoMemoryError, blaming_method
from benchmark.execution.executor import attempt
from benchmark.protocol import PROTOCOL
from benchmark.studies.continual import METHODS, StreamSetup
from benchmark.training.batches import Feed, as_inputs, augmented
from benchmark.training.learner import Conditions, Network, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.runtime import within_memory
from benchmark.training.train import Train, Trial, TrialData
from benchmark.training.trainer import Trainer
from methods.core.randomness import Randomness
from tests.support import CPU, DEVICES, NETWORKS, SMOKE, batch, build, config, easy_rows, problem, setup

TABLE, IMAGES = problem(), problem(classes=2, shape=(1, 6, 6), rows=64)


@pytest.mark.cuda
@pytest.mark.parametrize("task", [TABLE, IMAGES], ids=["table", "images"])
@pytest.mark.parametrize("name", NETWORKS)
def test_loss_and_gradients_agree_with_the_cpus(name, task):
    def loss_and_gradients(device):
        model = build(name, task).double().to(device)
        x, y = (part.to(device) for part in batch(easy_rows(task), torch.float64))
        loss = model.loss(x, y, Randomness(0, torch.device(device)))
        loss.sum().backward()
        return loss.detach().cpu(), {
            n: p.grad.cpu() for n, p in model.named_parameters() if p.grad is not None
        }

    torch.testing.assert_close(loss_and_gradients("cuda"), loss_and_gradients("cpu"), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("device", "bf16"),
    [("cpu", True), *(pytest.param("cuda", b, marks=pytest.mark.cuda) for b in (False, True))],
)
@pytest.mark.parametrize("name", NETWORKS)
def test_cnns_learn_and_their_state_opens_on_a_cpu(name, device, bf16):
    rows, plain = easy_rows(IMAGES), setup(name, IMAGES)
    networks = [Network(config(name, IMAGES, depth=2, learning_rate=0.03), 0, rows)]
    learner = replace(
        plain, conditions=Conditions(PROTOCOL, 0, device, bf16), sizes=replace(plain.sizes, batch_size=16)
    ).learner(networks)
    learner.advance(40)
    reopened = plain.learner(networks)
    reopened.restore(learner.states(final=True))
    (first,), (second,) = (each.predict([rows.inputs], 8) for each in (learner, reopened))
    for prediction in (first, second):
        assert (
            np.mean((prediction["weights"] @ prediction["probs"].swapaxes(0, 1)).argmax(1) == rows.targets)
            > 0.8
        )
    np.testing.assert_allclose(first["probs"].sum(2), 1, atol=1e-5)
    states = []
    for mixed in (False, bf16):
        learner = replace(plain, conditions=Conditions(PROTOCOL, 0, device, mixed)).learner(networks)
        learner.advance(1)
        states += learner.states()
    assert any(not np.array_equal(value, states[1][key]) for key, value in states[0].items()) == bf16


@pytest.mark.cuda
def test_images_are_augmented_and_scaled_as_on_the_cpu():
    images = torch.tensor(np.random.default_rng(0).integers(256, size=(2, 1, 5, 3, 8, 8), dtype=np.uint8))
    pixels = Pixels((1.0, 2.0, 3.0), (4.0, 5.0, 6.0), Augmentation(shift=2, flip=True))
    moves, flips = np.random.default_rng(1).integers(5, size=(10, 2)), np.arange(10) % 3 == 0
    on_gpu, on_cpu = (
        as_inputs(augmented(images.to(device), pixels.augmentation, moves, flips), pixels).cpu()
        for device in ("cuda", "cpu")
    )
    torch.testing.assert_close(on_gpu, on_cpu)


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.slow
def test_the_public_module_trains_on_a_gpu(device):
    x, y = (part[0].to(device) for part in batch(easy_rows()))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = BPD(3, rows=len(x)).to(device)
        optimiser = torch.optim.AdamW(network.parameter_groups(), lr=0.01)
        for _ in range(80):
            optimiser.zero_grad()
            network.loss(x, y).backward()
            optimiser.step()
        assert (network.eval()(x)["mean"].mean(0) - y).square().mean() < 0.5 * y.var()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_cohort_learns_through_a_saved_state(name, device):
    rows, chosen = easy_rows(), setup(name).on(device)
    networks = [Network(config(name, depth=depth, learning_rate=0.03), depth, rows) for depth in (3, 1)]
    first, second = chosen.learner(networks), chosen.learner(networks)
    first.advance(20)
    second.restore(first.states())
    second.advance(80)
    for prediction in second.predict([rows.inputs] * 2, 8):
        assert np.corrcoef(prediction["weights"] @ prediction["mean"], rows.targets)[0, 1] > 0.8


@pytest.mark.cuda
@pytest.mark.parametrize(
    "task", [TABLE, problem(classes=2, shape=(3, 32, 32), width=32)], ids=["table", "images"]
)
@pytest.mark.parametrize("name", NETWORKS)
def test_training_on_a_gpu_repeats_bit_for_bit(name, task):
    def trained():
        networks = [Network(config(name, task, depth=depth), depth, easy_rows(task)) for depth in (3, 2)]
        learner = setup(name, task).on("cuda").learner(networks)
        learner.advance(10)
        return learner.states(final=True)

    np.testing.assert_equal(trained(), trained())


@pytest.mark.cuda(real=True)
def test_a_cohort_that_a_real_gpu_cannot_hold_is_split():
    wide = problem(width=1024)
    chosen, rows = setup("dropout", wide).on("cuda"), easy_rows(wide)
    trials = tuple(Trial(config("dropout", wide, depth=3), 2, seed=seed) for seed in range(16))
    torch.cuda.empty_cache()
    failures = torch.cuda.memory_stats().get("num_ooms", 0)
    torch.cuda.set_per_process_memory_fraction(6e8 / torch.cuda.mem_get_info()[1])
    try:
        outcomes = Train(chosen, trials, (2,), 8)({0: TrialData(rows, rows)})
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert sum(not last.failed for (last,) in outcomes) == 16


@pytest.mark.cuda(real=True)
def test_a_cohort_that_runs_out_of_memory_while_its_step_is_recorded_is_split(monkeypatch):
    take_step, recorded = Trainer._take_step, []

    def greedy(self, *arguments):
        take_step(self, *arguments)
        if torch.cuda.is_current_stream_capturing():
            recorded.append(len(self))
            if len(self) > 2:
                torch.empty(torch.cuda.get_device_properties().total_memory, device="cuda")

    monkeypatch.setattr(Trainer, "_take_step", greedy)
    rows, trials = easy_rows(), tuple(Trial(config("dropout"), 3, seed=seed) for seed in range(4))
    outcomes = Train(setup("dropout").on("cuda"), trials, (3,), 8)({0: TrialData(rows, rows)})
    assert (recorded[0], set(recorded[1:])) == (4, {2})
    assert not any(last.failed for (last,) in outcomes)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", METHODS.values())
def test_the_continual_learners_get_through_a_stream(name, device):
    task, generator = problem(classes=2, shape=(81,), width=16), np.random.default_rng(0)
    labels = generator.integers(2, size=task.rows)
    digits = Rows(
        (generator.random((task.rows, 9, 9)) * (60 + 190 * labels[:, None, None])).astype(np.uint8), labels
    )
    recipe = Recipe(name, fixed=(("stored_gradients", 5),))
    networks = [
        Network(config(recipe, task, learning_rate=0.05, alpha=5, beta=1), seed, digits) for seed in (0, 1)
    ]
    learner = StreamSetup(recipe, task, SMOKE, Conditions(PROTOCOL, device=device)).learner(networks)
    learner.advance(20)
    for prediction in learner.predict([digits.inputs.reshape(task.rows, -1)] * 2, 8):
        assert np.mean(prediction["probs"].mean(0).argmax(1) == labels) > 0.8


@pytest.mark.simulated_gpu
def test_the_simulated_gpu_refuses_what_a_real_one_would(gpu):
    here, there = torch.ones(2), torch.ones(2).to("cuda")
    for wrong in (
        lambda: here + there,
        lambda: here[there.long()],
        lambda: (2 * there).numpy(),
        lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
    ):
        with pytest.raises(WrongDeviceError):
            wrong()
    for blocking in (
        torch.cuda.synchronize,
        there.cpu,
        there.sum().item,
        lambda: here.to("cuda", non_blocking=True),
        lambda: there.new_tensor([1]),
        lambda: there[there > 0],
        lambda: here.copy_(there),
    ):
        before = gpu.waits
        blocking()
        assert gpu.waits == before + 1


@pytest.mark.simulated_gpu
def test_a_later_task_on_the_same_rows_does_not_upload_them(gpu):
    rows, uploads = easy_rows(problem(rows=5000)), []
    data = {0: TrialData(rows, rows[:10])}
    for seed in (0, 1):
        Train(setup("dun").on("cuda"), (Trial(config("dun"), 2, seed=seed),), (2,), 8)(data)
        uploads.append(gpu.uploaded)
    assert uploads[0] > rows.inputs.size > 10 * (uploads[1] - uploads[0])


def test_rows_kept_on_the_device_give_the_same_batches():
    first, second = easy_rows(), easy_rows(seed=5)
    feed, picks = (
        Feed([Network({}, 0, rows) for rows in (first, second, first)], CPU, Pixels()),
        np.random.default_rng(0).integers(100, size=(3, 4, 7)),
    )
    torch.testing.assert_close(feed.gather_on_device(picks), feed.gather_on_host(picks), rtol=0, atol=0)


@pytest.fixture
def room(monkeypatch, in_pytorch):
    """Memory that holds `room[0]` networks. It then lists the sizes of the cohorts that were trained."""
    sizes, advance = [2], Trainer.advance

    def limited(self, budget):
        if len(self) > sizes[0]:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.append(len(self))
        advance(self, budget)

    monkeypatch.setattr(Trainer, "advance", limited)
    return sizes


def test_a_cohort_that_does_not_fit_is_split_and_keeps_its_order(room):
    rows, depths = easy_rows(), [3, 3, 2, 2, 1]
    work = Train(setup("dropout"), tuple(Trial(config("dropout", depth=d), 1, seed=d) for d in depths), (1,))
    outcomes = work({0: TrialData(rows, rows)})
    assert ([last.structure.depth for (last,) in outcomes], room[1:]) == (depths, [2, 1, 2])

    winners = tuple(Trial(config("dropout", depth=d), d, seed=i) for i, d in enumerate(depths))
    finals = Train(setup("dropout"), winners, (1, 2, 3), keeps_models=True)({0: TrialData(rows, rows)})
    assert [(stops[-1].step, stops[-1].structure.depth) for stops in finals] == [(d, d) for d in depths]

    room[0] = 0
    with pytest.raises(MethodError, match="dropout ran out of memory"):
        work({0: TrialData(rows, rows)})


@pytest.mark.parametrize("text", ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when"])
def test_cudas_libraries_can_run_out_of_memory_too(text):
    with pytest.raises(NoMemoryError), blaming_method("mine"):
        raise RuntimeError(text)


def test_a_cohort_that_ran_out_of_memory_is_gone_before_its_halves_train():
    seen = []

    def train(cohort):
        if seen:
            return [seen[0]()]
        with blaming_method("mine"):
            weights = torch.zeros(1)
            seen.append(weakref.ref(weights))
            error = torch.OutOfMemoryError()  # this name puts it in a cycle with its frame, on any Python
            raise error

    assert within_memory(train, [1, 2]) == [None, None]


def test_a_kept_error_does_not_keep_the_tensors_of_its_pass():
    seen = []

    def work(_):
        with blaming_method("mine"):
            activation = torch.zeros(1)
            seen.append(weakref.ref(activation))
            raise torch.OutOfMemoryError

    error = attempt(work, None, None)
    gc.collect()
    assert "out of memory" in str(error)
    assert seen[0]() is None


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_finished_model_predicts_the_same_on_a_gpu(name, device):
    task, predictions = problem(max_depth=12), []
    for place in ("cpu", device):
        learner = setup(name, task).on(place).learner([Network(config(name, task, alpha=2.0, beta=9.0), 0)])
        predictions += learner.predict([easy_rows().inputs], 9)
    torch.testing.assert_close(*predictions, rtol=1e-4, atol=1e-5)
