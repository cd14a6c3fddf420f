"""The C code between a CNN's convolutions, against PyTorch's."""

import shutil

import pytest
import torch

from methods.core.randomness import Streams
from methods.kernel.library import compiler
from tests.support import CPU, NETWORKS, batch, build, easy_rows, problem

pytestmark = pytest.mark.skipif(not shutil.which(compiler()[0]), reason="needs a C compiler")


@pytest.mark.parametrize(("shape", "width", "momentum"), [((1, 6, 4), 19, 0.1), ((3, 5, 7), 3, None)])
@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_statistics_and_predictions_match(name, shape, width, momentum):
    task, results = problem(classes=2, shape=shape, rows=32, width=width), []
    x, y = batch(easy_rows(task))
    for compiled in (False, True):
        model, generator = build(name, task, depth=3, alpha=20.0), torch.Generator().manual_seed(0)
        model.backbone.grow(3)
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
        for block in model.backbone.blocks:
            block.norm.momentum = momentum
        if compiled:
            model.use_compiled_code()
        for step, training in enumerate((True, True, False)):
            model.train(training).loss(x, y, Streams([0], CPU, step)).backward()
        with torch.no_grad():
            prediction = model.predict(x, 5, Streams([1], CPU))
        assert model.backbone._compiled == compiled
        gradients = {key: p.grad for key, p in model.named_parameters() if p.grad is not None}
        results.append((gradients, model.state_dict(), prediction))
    torch.testing.assert_close(*results, rtol=1e-3, atol=2e-5)
