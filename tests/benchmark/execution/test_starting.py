"""What spares a command and its workers time at their start and at their end."""

import gc
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from benchmark.execution.driver import TrialTask, together
from benchmark.execution.loading import load
from benchmark.execution.ray_executor import Caller
from benchmark.speed.timing import TABLE, default_network, setup_of
from benchmark.training.recipes import Recipe
from benchmark.training.train import Train, Trial
from tests.support import SMOKE, environment


@pytest.mark.slow
def test_a_worker_loads_the_kernel_under_the_users_home_and_still_collects_garbage(tmp_path):
    code = """
import gc, os, pickle, sys
homes = []
sys.addaudithook(lambda event, given: event == "import" and given[0] == "numba" and homes.append(os.environ["HOME"]))
pickle.load(sys.stdin.buffer)
print(homes[0], os.environ["HOME"], gc.isenabled(), gc.get_freeze_count() > 100_000)
"""
    sent, variables = pickle.dumps(Caller(None, tmp_path, Path("users"))), environment() | {"HOME": "rays"}
    printed = subprocess.check_output([sys.executable, "-c", code], input=sent, env=variables, cwd=tmp_path)
    assert printed.split() == [b"users", b"rays", b"True", b"True"]


def test_a_process_that_has_torch_keeps_its_garbage_in_sight():
    frozen = gc.get_freeze_count()
    load("benchmark.api")
    assert gc.get_freeze_count() <= frozen


def test_the_longest_of_the_final_models_is_begun_first():
    setup = setup_of(Recipe("dropout"), TABLE, SMOKE)

    def final_model(split, steps):
        trial = Trial(default_network(setup).config, steps, split=split)
        yield [TrialTask(Train(setup, (trial,), (steps,)), None, print, stage=1)]

    tasks = next(together([final_model(*each) for each in enumerate((10, 90, 30))]))
    assert [task.steps for task in tasks] == [90, 30, 10]
