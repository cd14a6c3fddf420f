import pytest
import torch
from torch.nn import functional

from methods.core.gates import Bernoulli
from methods.core.randomness import Randomness
from methods.studies.lenet import POSITIONS
from tests.support import CPU, build, problem

TASK = problem(classes=10, shape=(1, 12, 16), width=4)
IMAGES = torch.rand(1, 4, *TASK.input_shape, generator=torch.Generator().manual_seed(0))


def test_it_has_the_posters_layers_and_small_starting_values():
    net = build("poster", problem(classes=10, shape=(1, 28, 28), width=20)).backbone
    convolutions, dense = (net.first, net.blocks[0]), (net.blocks[1].weight[0], net.last.weight[0])
    weights = [each.weight for each in convolutions] + [each[:-1] for each in dense]
    assert [each.shape for each in weights] == [(20, 1, 5, 5), (50, 20, 5, 5), (7 * 7 * 50, 500), (500, 10)]
    assert [each.std().item() for each in weights[:3]] == pytest.approx([0.088] * 3, rel=0.1)
    assert all(0.18 < each.abs().max() <= 0.2 for each in weights[:3])
    assert torch.cat([each.bias for each in convolutions] + [dense[0][-1]]).eq(0.1).all()
    assert not dense[1].any()


@pytest.mark.parametrize("position", POSITIONS)
def test_a_pass_is_the_plain_network_with_masks_in_that_position(position, monkeypatch):
    model = build("poster", TASK, position=POSITIONS.index(position)).eval()
    torch.nn.init.normal_(model.backbone.last.weight, 0, 0.1, torch.Generator().manual_seed(0))

    def mask(units):
        return 2.0 * (torch.rand(units, generator=torch.Generator().manual_seed(units)) < 0.5)

    def dropped(images, here):
        last = images.permute(0, 2, 3, 1)
        masked = (last * mask(last[0].numel()).view(last.shape[1:])).permute(0, 3, 1, 2)
        return masked if here == position else images

    net, h = model.backbone, IMAGES[0]
    for layer in (net.first, net.blocks[0]):
        h = dropped(functional.conv2d(h, layer.weight, layer.bias, padding=2).relu(), "before pooling")
        h = dropped(functional.max_pool2d(h, 2), "after pooling")
    dense, last = net.blocks[1].weight[0], net.last.weight[0]
    h = (h.permute(0, 2, 3, 1).flatten(1) @ dense[:-1] + dense[-1]).relu() * mask(100)
    monkeypatch.setattr(Bernoulli, "values", lambda _, uniform: mask(uniform.shape[-1]).view(1, 1, 1, -1))
    found = model.predict(IMAGES, 1, Randomness(0, CPU))["probs"]
    torch.testing.assert_close(found, (h @ last[:-1] + last[-1]).softmax(-1)[None, None])


def test_its_first_step_is_a_hundredth_as_long():
    optimizer = build("poster", TASK).make_optimizer({})
    optimizer.step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.0001)


def test_its_steps_are_nesterovs_at_a_falling_rate():
    model = build("poster", TASK).double()
    optimizer, bias = model.make_optimizer({}), model.backbone.first.bias
    optimizer.param_groups[0]["steps"], value, velocity = 9999, bias[0].item(), 0.0
    for step in (9999, 10_000, 10_001):
        bias.grad, gradient = torch.full_like(bias, 3), 3 + 0.0005 * value
        optimizer.step()
        velocity = 0.9 * velocity + gradient
        value -= 0.01 / (1 + step / 10_000) ** 0.75 * (gradient + 0.9 * velocity)
    assert bias.tolist() == pytest.approx([value] * 4, rel=1e-12)
