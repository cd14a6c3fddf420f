"""The kernel's vectors, products and noise, against NumPy and PyTorch."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from numba import njit

from methods.core.randomness import Streams
from methods.kernel import maths
from methods.kernel.noise import Steps
from methods.kernel.products import multiply, transpose
from methods.kernel.vectors import vectors
from tests.support import ROOT, environment


@pytest.mark.parametrize(
    ("function", "reference", "x", "absolute"),
    [
        (maths.exp, np.exp, np.linspace(-87, 87, 4096), 0),
        (maths.log, np.log, np.geomspace(1e-37, 1e37, 4096), 1e-7),
        (maths.inverse_root, lambda x: x**-0.5, np.geomspace(1e-37, 1e37, 4096), 0),
        (maths.sine_of_turns, lambda x: np.sin(2 * np.pi * x), np.linspace(-90, 90, 4096), 1e-6),
    ],
)
def test_elementary_functions(function, reference, x, absolute):
    @njit
    def apply(values):
        for i in range(vectors(values).shape[1]):
            vectors(values)[0, i] = function(vectors(values)[0, i])

    values = x.astype(np.float32)[None]
    expected = reference(values.astype(float))
    apply(values)
    np.testing.assert_allclose(values, expected, rtol=5e-6, atol=absolute)


def test_products_of_every_height_touch_nothing_else():
    @njit
    def product(left, right, out, adds):
        multiply(left, right, out, adds)

    random = np.random.default_rng(0)
    for rows in range(1, 20):
        for columns in (16, 48, 112):
            left, right, out = (
                random.random(s, np.float32) for s in ((5, 40), (5, columns), (rows + 2, columns))
            )
            left, adds = left.T[::2][:rows], rows % 2 == 1
            expected = out.copy()
            expected[1:-1] = left @ right + adds * out[1:-1]
            product(left[:, ::-1], right[::-1].copy(), out[1:], adds)
            np.testing.assert_allclose(out, expected, rtol=1e-5)
    with pytest.raises(IndexError):
        product(left[:, ::-1], right, out[:3], False)


def test_a_transpose():
    matrix, out = np.arange(48 * 64, dtype=np.float32).reshape(48, 64), np.zeros((64, 48), np.float32)
    njit(lambda a, b: transpose(a, b))(matrix, out)
    np.testing.assert_array_equal(out, matrix.T)


def test_the_noise_of_many_steps_is_that_of_single_ones():
    seed, steps, cpu = 2**32 - 3, range(60, 65), torch.device("cpu")
    shapes = torch.logspace(-3, 4, 6).view(2, 3, 1, 1)

    def draws(random, networks):
        kinds = (random.uniform, random.normal, random.logistic, random.gumbel)
        own = shapes.repeat(1, 1, networks, 1).requires_grad_()
        found = [kind(3, networks, 4, 7).movedim(1, 0) for kind in kinds] + [random.uniform(networks, 9)]
        logs = random.log_gamma(own, 8)
        return *found, logs.movedim(2, 0), torch.autograd.grad(logs.sum(), own)[0].movedim(2, 0)

    singles = [draws(Streams([seed], cpu, step), 1) for step in steps]
    for together, alone in zip(
        draws(Steps(seed, steps), len(steps)), zip(*singles, strict=True), strict=True
    ):
        torch.testing.assert_close(together, torch.cat(alone), rtol=5e-5, atol=2e-5)


CACHED = """
import numpy as np
from methods.kernel import compiling, noise
with compiling.noticing_compilation(lambda: print("compiling")):
    print(noise.Steps(0, range(1)).next_keys()[0])
"""


@pytest.mark.slow
def test_the_cache_follows_every_source_and_survives_a_crowd_and_a_read_only_install(tmp_path):
    for package in ("methods", "search_spaces"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))

    def start(**variables):
        own = environment(**variables)
        own.pop("NUMBA_CACHE_DIR", None)
        return subprocess.Popen(
            [sys.executable, "-c", CACHED], cwd=tmp_path, env=own, stdout=subprocess.PIPE, text=True
        )

    crowd = [each.communicate()[0].split() for each in [start(), start()]]
    key = crowd[0][-1]
    assert ["compiling", key] in crowd and crowd[1][-1] == key
    assert start().communicate()[0].split() == [key]
    with (tmp_path / "methods/kernel/maths.py").open("a") as other_source:
        other_source.write("# edited\n")
    assert start().communicate()[0].split() == ["compiling", key]

    shutil.rmtree(blocked := tmp_path / "methods/kernel/__pycache__")
    blocked.touch()  # no folder can be made there, even by root
    assert start(XDG_CACHE_HOME=str(blocked), HOME=str(blocked)).communicate()[0].split() == [
        "compiling",
        key,
    ]
