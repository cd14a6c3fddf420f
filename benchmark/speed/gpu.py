"""What a training step costs on a GPU, beside one core of the same machine."""

from collections.abc import Iterator

import torch

from benchmark.errors import InputError
from benchmark.execution.hardware import describe_hardware
from benchmark.learners.runtime import one_thread, seeded
from benchmark.speed.images import BATCH_IMAGES, cnn, plain_cnn
from benchmark.speed.timing import ALL_LIVE, PROBLEM, SIZES, Section, cohort, cohort_size, contender, race
from methods.registry import BUILT_IN

_WIDTHS = (16, 64, 256)
_SMALL_COHORT = 15


def measure_gpu(seconds: float) -> Iterator[Section]:
    if not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device here; leave out --gpu.")
    with one_thread(), seeded(0, torch.device("cuda")):
        yield _tables(seconds, "cuda")
        yield _images(seconds, "cuda")


def _tables(seconds: float, device: str) -> Section:
    cohorts = ((cohort_size(), "cpu"), (_SMALL_COHORT, device), (cohort_size(device), device))
    rows = []
    for name in BUILT_IN:
        trainers = [cohort(name, count, ALL_LIVE, place) for count, place in cohorts]
        core, few, many = race(list(map(contender, trainers)), seconds / 6)
        rows.append(
            (name, *(f"{1000 / t.rate:.3f}" for t in (core, few, many)), f"{many.rate / core.rate:.1f}")
        )
    return Section(
        f"Tables: ms a step a network at width {SIZES.width}, depth {PROBLEM.max_depth} and batch "
        f"{SIZES.batch_size}, on {describe_hardware(device)}",
        ("method", "one core", *(f"GPU, cohort of {count}" for count, _ in cohorts[1:]), "times one core"),
        rows,
    )


def _images(seconds: float, device: str) -> Section:
    rows = []
    for width in _WIDTHS:
        (core,) = race([cnn(width)], seconds / 2, 1)
        plain, single, bf16 = race(
            [plain_cnn(width, device), cnn(width, device), cnn(width, device, bf16=True)], seconds / 2
        )
        rates = (f"{each.rate * BATCH_IMAGES:,.0f}" for each in (core, plain, single, bf16))
        rows.append((str(width), *rates, f"{single.rate / plain.rate:.1f}"))
    return Section(
        f"The bpd CNN: 28x28 images a second at depth {PROBLEM.max_depth} and batch {BATCH_IMAGES}",
        ("channels", "one core", "GPU, plain loop", "GPU", "GPU, bf16", "times that loop"),
        rows,
    )
