from dataclasses import replace

import numpy as np
import torch

from benchmark.protocol import PROTOCOL
from benchmark.training.compiled import CompiledTrainer
from benchmark.training.learner import Conditions, Network, Rows
from benchmark.training.optimiser import CohortAdamW
from benchmark.training.setup import make_model, make_trainer
from benchmark.training.trainer import Trainer
from tests.support import config, easy_rows, setup


def rows_of(task):
    rows = easy_rows(task)
    return Rows(rows.inputs, (rows.targets + np.arange(task.rows)) % task.classes) if task.classes else rows


def twins(name, task, size=64, jolt=0.1, lag=1, structure_rate=0.02, **settings):
    """The same network twice, away from its start: in PyTorch, and in the kernel."""
    constants = replace(
        PROTOCOL.optimisation, lags=((0, lag),), lags_of_values=((0, lag),), structure_rate=structure_rate
    )
    base = setup(name, replace(task, budget=10_000))
    conditions = Conditions(replace(PROTOCOL, optimisation=constants))
    base = replace(base, sizes=replace(base.sizes, batch_size=size), conditions=conditions)
    networks = [Network(config(name, task, **settings), 2**32 - 5, rows_of(task))]
    rates = [networks[0].config["learning_rate"]], [networks[0].config.get("weight_decay", 0)]
    reference = Trainer(make_model(base, networks), CohortAdamW(*rates, constants), base, networks)
    pair = reference, make_trainer(base, networks)
    assert isinstance(pair[1], CompiledTrainer) and not reference.model.kernel_outputs
    for trainer in pair if jolt else ():
        trainer.model.backbone.grow(task.max_depth)
        generator = torch.Generator().manual_seed(0)
        for name, parameter in trainer.model.named_parameters():
            scale = 0.1 if name.startswith("backbone") else jolt
            parameter.data += scale * torch.randn(parameter.shape, generator=generator)
    return pair


def assert_near(found, expected, tolerance, what):
    """Relative to the largest value, since small ones are differences of large ones."""
    scale = max(np.abs(expected).max(), 1e-3)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, err_msg=what)


def assert_same_gradients(pair, tolerance=3e-4):
    """After one step, the first moment is a share of the gradient."""
    for trainer in pair:
        trainer.step = 1024
        trainer.advance(1025)
    expected, found = (trainer.states()[0] for trainer in pair)
    assert np.abs(expected["first/backbone.first.weight"]).max() > 0
    for key in found:
        if key.startswith(("first/", "steps/")):
            assert_near(found[key], expected.get(key, 0 * found[key]), tolerance, key)
    assert expected.keys() <= found.keys()
