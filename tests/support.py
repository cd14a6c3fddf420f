"""What tests of several packages share."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from benchmark.execution.driver import run_here
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import run_cells
from benchmark.store.folder import RunFolder
from benchmark.store.journal import SearchMemory, read_journal
from benchmark.training.learner import Conditions, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup, build_model
from methods.core.problem import Design, Problem
from methods.core.randomness import Randomness
from methods.core.registry import BUILT_IN

ROOT = Path(__file__).parents[1]
MFVI = f"{ROOT / 'docs' / 'examples' / 'mfvi.py'}:MFVI"
CPU = torch.device("cpu")
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.cuda),
    pytest.param("cuda", marks=pytest.mark.simulated_gpu, id="simulated"),
]
NETWORKS = [name for name, home in BUILT_IN.items() if ".rivals." not in home and name != "bpd-aware"]
SMOKE = PROTOCOL.preset("smoke").small


def problem(classes=0, shape=(3,), rows=100, width=6, max_depth=4, **design):
    task = "classification" if classes else "regression"
    return Problem(task, shape, classes, rows, width, max_depth, Design(**design))


def config(name, task=None, **settings):
    task = task or problem()
    recipe = name if isinstance(name, Recipe) else Recipe(name)
    return {**recipe.space(task.task, task.max_depth, PROTOCOL).get_default_configuration(), **settings}


def build(name, task=None, **settings):
    """One network of a built-in method."""
    task = task or problem()
    return build_model(Recipe(name), task, [config(name, task, **settings)], [0])


def setup(name, task=None):
    return Setup(
        name if isinstance(name, Recipe) else Recipe(name), task or problem(), SMOKE, Conditions(PROTOCOL)
    )


def easy_rows(task=None, seed=0):
    """Rows whose target follows the mean of their first feature or channel."""
    task = task or problem()
    x = np.random.default_rng(seed).normal(size=(task.rows, *task.input_shape)).astype(np.float32)
    driver = np.random.default_rng(seed + 1).normal(size=task.rows).astype(np.float32)
    x[:, 0] += 3 * driver.reshape(-1, *[1] * (x.ndim - 2))
    x /= x.std()
    return Rows(x, (driver > 0).astype(np.int64) if task.classes else driver)


def batch(rows, dtype=torch.float32):
    """All the rows, as the batch of one network."""
    x, y = torch.tensor(rows.inputs, dtype=dtype), torch.tensor(rows.targets)
    return x[None], (y.to(dtype) if y.is_floating_point() else y)[None]


class FixedRandomness(Randomness):
    """The same draw for every row and every call: it varies along the last axis alone."""

    def __init__(self):
        super().__init__(0, CPU)

    def uniform(self, *shape):
        return torch.linspace(0.2, 0.7, shape[-1]).expand(shape).clone()

    def log_gamma(self, concentration, draws):
        return concentration.log().expand(-1, -1, -1, draws)


def without_kernel(patch):
    patch.setattr(Setup, "compiled", False)


def result_of(cell):
    """Run one cell in this process."""
    return run_here(run_cells([cell], [SearchMemory()]))[0]


def waves_of(tuner, search, score):
    """The waves of trials that a tuner asks for, if each trial gets this score."""
    asked = []

    def evaluate(wave):
        asked.append(wave)
        yield []
        return list(map(score, wave))

    run_here(tuner.search(search, evaluate))
    return asked


def command_line(*arguments):
    return [sys.executable, "-m", "benchmark", *map(str, arguments)]


def environment(**extra):
    """For a new process, which sees no GPU unless `extra` gives it one."""
    path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    return {**os.environ, "PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": "", **extra}


def shell(*arguments, cwd=None, **extra):
    """Run the real command in a new process."""
    return subprocess.run(
        command_line(*arguments),
        cwd=cwd,
        env=environment(**extra),
        capture_output=True,
        text=True,
        timeout=600,
    )


def outcome(folder):
    journals = {
        path.relative_to(folder): [{**vars(entry), "seconds": 0} for entry in read_journal(path)]
        for path in folder.glob("**/journals/*/*/*.jsonl")
    }
    return RunFolder(folder).scores().drop(columns="seconds"), journals


def finished_lines(folder):
    """Each journal without any line that was cut off."""
    return {path: path.read_bytes().rpartition(b"\n")[0] for path in folder.glob("journals/*/*/*.jsonl")}


def assert_same(folder, expected):
    scores, journals = outcome(folder)
    pd.testing.assert_frame_equal(scores, expected[0], check_exact=True)
    assert journals == expected[1]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def session_members(leader):
    """The live processes that a command started in a session of its own."""
    members = []
    for line in subprocess.check_output(["ps", "-A", "-o", "pid=,stat="], text=True).splitlines():
        pid, state = line.split()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(int(pid)) == leader and not state.startswith("Z"):
                members.append(int(pid))
    return members


def end_session(leader):
    """Ray's agents outlive a killed driver by a minute."""
    for pid in session_members(leader):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
