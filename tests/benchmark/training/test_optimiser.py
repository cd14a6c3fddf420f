import numpy as np
import pytest
import torch

from benchmark.protocol import PROTOCOL
from benchmark.training.optimiser import CohortAdamW
from benchmark.training.recipes import Recipe
from benchmark.training.setup import build_model
from methods.core.model import Slot
from tests.methods.plain_bpd import PlainBPD, SharedRandomness, linear
from tests.support import batch, config, easy_rows, problem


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
