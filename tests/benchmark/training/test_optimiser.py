import numpy as np
import pytest
import torch

from benchmark.protocol import PROTOCOL
from benchmark.training.optimiser import CohortAdamW, PackedAdamW
from benchmark.training.recipes import Recipe
from benchmark.training.setup import build_model
from methods.core.model import Slot
from tests.methods.plain_bpd import PlainBPD, SharedRandomness, linear
from tests.support import CPU, batch, config, easy_rows, problem


def stock_optimiser(plain):
    """torch's AdamW with a group for each parameter, so that each can warm up on its own count."""
    settings = plain.config
    groups = [
        {"params": [parameter], "peak": 0.02, "weight_decay": 0}
        if name.startswith("log_")
        else {
            "params": [parameter],
            "peak": settings["learning_rate"],
            "weight_decay": settings["weight_decay"],
        }
        for name, parameter in plain.named_parameters()
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.95))


def stock_step(optimiser):
    for group in optimiser.param_groups:
        taken = float(optimiser.state.get(group["params"][0], {}).get("step", 0))
        group["lr"] = group["peak"] * min((taken + 1) / 20, 1)
    optimiser.step()
    optimiser.zero_grad()


@pytest.mark.parametrize("members", [[0, 1, 2], [0]])
def test_a_cohort_trains_as_plain_networks_do_given_the_same_noise(members):
    task = problem(rows=32, width=4, max_depth=5, components=1)
    configs = [
        config("bpd", alpha=1.0, beta=8.0, temperature=0.25, learning_rate=0.01, weight_decay=0.5),
        config("bpd", alpha=6.0, beta=1.0, temperature=0.5, learning_rate=0.003, per_input_noise=1),
        config("bpd", alpha=0.5, beta=4.0, temperature=0.125, learning_rate=0.03, weight_decay=0.001),
    ][: len(members)]
    cohort = build_model(Recipe("bpd"), task, configs, members).double()
    cohort.backbone.grow(4)
    optimiser = CohortAdamW(
        [c["learning_rate"] for c in configs], [c["weight_decay"] for c in configs], PROTOCOL.optimisation
    )
    plains = [PlainBPD(cohort, i) for i in members]
    stock = [stock_optimiser(plain) for plain in plains]
    x, y = map(torch.cat, zip(*(batch(easy_rows(task, i), torch.float64) for i in members), strict=True))

    noise, depths = SharedRandomness(), []
    for _ in range(30):
        losses = cohort.loss(x, y, noise)
        losses.sum().backward()
        optimiser.step(cohort.slots())
        for i, plain in enumerate(plains):
            loss = plain.loss(x[i], y[i], noise)
            assert losses[i].item() == pytest.approx(loss.item(), rel=1e-6)
            loss.backward()
            stock_step(stock[i])
        depths.append(plains[0].depth)

    assert len(set(depths)) > 1  # so some layers sat out some steps
    backbone = cohort.backbone
    for i, plain in enumerate(plains):
        pairs = zip(
            (backbone.first, *backbone.blocks, backbone.last), (*plain.layers, plain.head), strict=True
        )
        for dense, expected in pairs:
            torch.testing.assert_close(
                linear(dense, i).state_dict(), expected.state_dict(), atol=1e-6, rtol=0
            )
        torch.testing.assert_close(
            cohort.log_posterior[i], torch.stack([plain.log_a, plain.log_b]), atol=1e-5, rtol=0
        )


def test_the_average_weights_step_t_by_a_rising_polynomial():
    parameter = torch.nn.Parameter(torch.zeros(1, dtype=torch.float64))
    optimiser, path = CohortAdamW([0.1], [0.0], PROTOCOL.optimisation), []
    for t in range(40):
        parameter.grad = torch.tensor([np.sin(t)])
        optimiser.step([Slot("p", parameter, structural=False)])
        path.append(parameter.item())
    weights = [np.prod(np.arange(t, t + 9, dtype=float)) for t in range(1, 41)]
    assert optimiser.moments["p"].average.item() == pytest.approx(np.average(path, weights=weights))


@pytest.mark.parametrize("packed", [False, True])
def test_filters_take_muons_steps_and_all_else_takes_adams(packed):
    """The reference applies the polynomial to singular values. One layer is tall, and one is used in half the steps."""
    generator, constants = np.random.default_rng(0), PROTOCOL.optimisation
    shapes = {
        "a.weight": (4, 2, 3, 3),
        "b.weight": (4, 2, 3, 3),
        "c.weight": (6, 1, 2, 2),
        "d.sd": (4, 2, 3, 3),
    }
    values = {name: generator.normal(size=shape) for name, shape in shapes.items()}
    parameters = {name: torch.nn.Parameter(torch.tensor(value).float()) for name, value in values.items()}
    momenta, counts = dict.fromkeys(shapes, 0), dict.fromkeys(shapes, 0)
    optimiser = (
        PackedAdamW([0.01], [0.5], constants, CPU) if packed else CohortAdamW([0.01], [0.5], constants)
    )
    adams = torch.nn.Parameter(parameters["d.sd"].detach().clone())
    stock = torch.optim.AdamW([{"params": [adams], "peak": 0.01}], betas=(0.9, 0.95), weight_decay=0.5)
    for step in range(25):
        slots = []
        for name, parameter in parameters.items():
            gradient, used = generator.normal(size=shapes[name]), name != "b.weight" or step % 2 == 0
            parameter.grad = torch.tensor(gradient).float()
            slots.append(Slot(name, parameter, False, (torch.tensor if packed else np.array)([used])))
            if name == "d.sd":
                adams.grad = parameter.grad.clone()
                stock_step(stock)
            elif used:
                counts[name] += 1
                momenta[name] = 0.8 * momenta[name] + gradient
                u, s, v = np.linalg.svd((gradient + 0.8 * momenta[name]).reshape(len(gradient), -1), False)
                s /= np.linalg.norm(s)
                for _ in range(3):
                    s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
                rate = 0.01 * min(counts[name] / 20, 1)
                values[name] = (1 - 0.5 * rate) * values[name] - 8 * rate * (u * s @ v).reshape(shapes[name])
        optimiser.step(slots)
    for name, value in (values | {"d.sd": adams.detach()}).items():
        np.testing.assert_allclose(parameters[name].detach(), value, atol=1e-5, err_msg=name)
