import pytest
import torch
from torch.nn import functional

from methods.core.randomness import Randomness
from tests.support import CPU, build, problem

TASK = problem(classes=10, shape=(2, 20, 24), width=3)
IMAGES = torch.rand(1, 4, *TASK.input_shape, generator=torch.Generator().manual_seed(0))


def test_the_mean_weight_pass_is_the_plain_network():
    model = build("lenet", TASK, rate=0.5).eval()
    net, h = model.backbone, IMAGES[0]
    for layer in (net.first, net.blocks[0]):
        h = functional.max_pool2d(functional.leaky_relu(functional.conv2d(h, layer.weight, layer.bias)), 2)
    dense, last = net.blocks[1].weight[0], net.last.weight[0]
    h = functional.leaky_relu(h.permute(0, 2, 3, 1).flatten(1) @ dense[:-1] + dense[-1])
    found = model.predict(IMAGES, 7, Randomness(0, CPU), mean_weights=True)["probs"]
    torch.testing.assert_close(found, (h @ last[:-1] + last[-1]).softmax(-1)[None, None])


@pytest.mark.parametrize("name", ["lenet", "dropout"])
def test_a_test_time_rate_stands_in_for_the_trained_one_and_leaves_it(name):
    def probs(model, **options):
        return model.eval().predict(IMAGES, 5, Randomness(0, CPU), **options)["probs"]

    model = build(name, TASK, rate=0.5)
    before = probs(model)
    assert torch.equal(probs(model, dropout_rate=0.1), probs(build(name, TASK, rate=0.1)))
    assert not torch.equal(probs(model, dropout_rate=0.1), before)
    assert torch.equal(probs(model), before)
    assert not torch.equal(before[0, 0], before[0, 1])
