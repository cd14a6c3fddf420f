import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from benchmark.training.learner import Network
from methods.bpd import BetaProcessDropout, beta_kl
from methods.core.randomness import Randomness
from tests.methods.plain_bpd import PlainBPD, SharedRandomness
from tests.support import CPU, batch, build, config, easy_rows, problem, setup


@pytest.mark.parametrize(
    ("q", "p"), [((2.0, 3.0), (1.1, 2.0)), ((40.0, 1.5), (0.5, 9.0)), ((1.1, 2.0), (1.1, 2.0))]
)
def test_the_beta_kl_matches_quadrature(q, p):
    posterior, prior = stats.beta(*q), stats.beta(*p)
    expected = integrate.quad(lambda v: posterior.pdf(v) * (posterior.logpdf(v) - prior.logpdf(v)), 0, 1)[0]
    assert beta_kl(torch.tensor([q]), torch.tensor([p])).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("classes", [0, 2])
def test_the_elbo_matches_a_plain_calculation(classes):
    task = problem(classes, rows=64, components=1)
    model = build("bpd", task, per_input_noise=1, beta=1.0, alpha=2.0).double()
    model.backbone.grow(3)
    model.log_posterior.data += torch.linspace(-1, 1, 8).view(1, 2, 4)
    (x, y), noise = batch(easy_rows(task), torch.float64), SharedRandomness()
    loss = model.loss(x, y, noise)
    assert loss.item() == pytest.approx(PlainBPD(model, 0).loss(x[0], y[0], noise).item(), rel=1e-9)


@pytest.mark.parametrize(("a", "b"), list(itertools.product([1e-3, 1e4], repeat=2)))
def test_extreme_sticks_give_a_finite_loss_and_gradients(a, b):
    model = build("bpd", problem(max_depth=100), temperature=0.05)
    model.log_posterior.data[:] = torch.tensor([[a], [b]]).log() * 0.9999
    loss = model.loss(*batch(easy_rows()), Randomness(0, CPU))
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


def test_layers_are_made_when_reached_whatever_the_truncation():
    model = build("bpd", problem(max_depth=1000), alpha=1.1, beta=2.0)
    assert len(model.backbone.blocks) == 0
    model.loss(*batch(easy_rows()), Randomness(0, CPU))
    assert 0 < len(model.backbone.blocks) < 10


def test_prediction_draws_hard_gates_at_the_expected_rate():
    model = build("bpd", problem(width=1, max_depth=1, components=1), alpha=3.0, beta=1.0).eval()
    means = model.predict(torch.ones(1, 1, 3), 20_000, Randomness(0, CPU))["mean"].flatten()
    closed = means == model.backbone.last.weight[0, -1, 0]  # the head's bias alone
    assert len(means.unique()) == 2
    assert closed.float().mean().item() == pytest.approx(0.25, abs=0.01)


def test_depth_and_active_units_follow_the_expected_pi():
    task = problem(width=10, max_depth=6, components=1)
    (structure,) = build("bpd", task, alpha=1.0, beta=1.0).structures()
    assert structure.depth == 3  # 10 pi is 5, 2.5, 1.25, 0.625, ...
    assert structure.active_units == pytest.approx(10 * (1 - 0.5**6))
    assert structure.profile == pytest.approx([0.5**k for k in range(1, 7)])
    assert structure.parameters == 4 * 10 + 2 * 11 * 10 + 11 * 2


@pytest.mark.parametrize(("wanted", "beta", "width"), [(1, 0.2, 32), (5, 2.0, 64), (12, 10.0, 128)])
def test_a_prior_has_the_searched_depth_and_may_grow_to_the_truncation_level(wanted, beta, width):
    task = replace(problem(width=width, max_depth=12), truncation=32)
    model = build("bpd", task, prior_depth=wanted, beta=beta)
    assert model.structures()[0].depth == wanted
    model.log_posterior.data[:, 0] = 9
    model.log_posterior.data[:, 1] = 0
    (structure,) = model.structures()
    assert structure.facts == {"prior_depth": wanted, "pi_sum": pytest.approx(32, abs=0.1), "capped": True}


def test_a_prior_temperature_adds_the_kl_over_gates():
    class Full(BetaProcessDropout):
        prior_temperature = 1.0

    task, settings = (
        problem(width=500, max_depth=1),
        config("bpd", alpha=9000.0, beta=1000.0, temperature=0.5),
    )
    x = torch.zeros(1, 1, 1, 3)
    penalty = Full(task, [settings], [0])(x, 200, Randomness(0, CPU)).penalty
    assert penalty.item() / 500 == pytest.approx(0.949588, abs=0.02)  # by quadrature, for pi = 0.9
    assert BetaProcessDropout(task, [settings], [0])(
        x, 200, Randomness(0, CPU)
    ).penalty.item() == pytest.approx(0, abs=1e-4)


@pytest.mark.slow
def test_long_runs_at_the_corners_stay_finite():
    corners = itertools.product([0.5, 50.0], [0.2, 10.0], [0.05, 1.0])
    extreme = {"learning_rate": 0.1, "weight_decay": 1e-3, "per_input_noise": 1}
    rows = easy_rows()
    networks = [
        Network(config("bpd", alpha=a, beta=b, temperature=t, **extreme), 0, rows) for a, b, t in corners
    ]
    learner = setup("bpd").learner(networks)
    learner.advance(3000)
    for prediction in learner.predict([rows.inputs] * len(networks), 8):
        densities = stats.norm.logpdf(rows.targets, prediction["mean"], prediction["std"])
        assert np.isfinite(special.logsumexp(densities, axis=0)).all()
