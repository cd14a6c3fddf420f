import copy
import io
import pickle
import runpy

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats
from torch import nn

from benchmark import BPD, DepthGates
from tests.support import DEVICES, ROOT

A, B = np.array([6.0, 2.0, 0.7, 0.3]), np.array([0.5, 1.5, 1.0, 4.0])


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def trained(width=5, **settings):
    gates = DepthGates(4, width, **settings)
    gates.load_state_dict({"log_posterior": torch.tensor(np.log([A, B]))})
    return gates


def reference_pi(draws):
    return np.random.default_rng(0).beta(A, B, (draws, 4)).cumprod(1).T


def drawn(gates, draws=3):
    torch.manual_seed(1)
    return gates(draws)


def test_it_starts_at_the_prior():
    gates = DepthGates(6, 40, alpha=3, beta=1)
    assert gates.kl().item() == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(gates.pi.detach(), 0.75 ** np.arange(1, 7), 1e-6)


def test_the_kl_is_the_integral():
    prior = stats.beta(1.5, 3)
    parts = (
        integrate.quad(lambda u, q=q: q.logpdf(q.ppf(u)) - prior.logpdf(q.ppf(u)), 0, 1 - 1e-7)[0]
        for q in map(stats.beta, A, B)
    )
    assert trained(alpha=1.5, beta=3).kl().item() == pytest.approx(sum(parts), rel=1e-4)


@pytest.mark.parametrize(("width", "depth"), [(1, 0), (2, 2), (5, 3), (70, 4)])
def test_depth_counts_the_layers_that_expect_an_open_gate(width, depth):
    """The products of A / (A + B) are 0.92, 0.53, 0.22 and 0.015."""
    assert trained(width).depth == depth


def test_hard_gates_of_a_draw_share_their_probability():
    gates, pi = trained().eval()(20_000), reference_pi(200_000)
    assert gates.shape == (4, 20_000, 5)
    assert gates.unique().tolist() == [0, 1]
    np.testing.assert_allclose(trained().pi.detach(), pi.mean(1), atol=0.003)
    np.testing.assert_allclose(gates.mean((1, 2)), pi.mean(1), atol=0.01)
    np.testing.assert_allclose((gates[..., 0] * gates[..., 1]).mean(1), (pi**2).mean(1), atol=0.012)
    np.testing.assert_allclose((gates[1, :, 0] * gates[2, :, 0]).mean(), (pi[1] * pi[2]).mean(), atol=0.01)


@pytest.mark.parametrize("temperature", [0.5, 2])
def test_relaxed_gates_are_binary_concrete(temperature):
    gates, pi = trained(1, temperature=temperature)(20_000).detach().numpy()[..., 0], reference_pi(200_000)
    for level in (0.1, 0.5, 0.8):
        below = special.expit(temperature * special.logit(level) - special.logit(pi))
        np.testing.assert_allclose((gates < level).mean(1), below.mean(1), atol=0.012)


def test_the_gradient_through_the_draws_is_that_of_their_mean():
    """At a low temperature the gates' mean is nearly E[pi], whose gradient is known."""
    gates, logs = trained(50, temperature=0.1), torch.tensor(np.log([A, B]), requires_grad=True)
    gates(5000).mean((1, 2)).sum().backward()
    logs.softmax(0)[0].cumprod(0).sum().backward()
    np.testing.assert_allclose(gates.log_posterior.grad, logs.grad, atol=0.02)
    np.testing.assert_allclose(torch.autograd.grad(gates.pi.sum(), gates.log_posterior)[0], logs.grad, 1e-4)


def test_it_has_the_kl_and_the_depth_of_bpd():
    network, gates = BPD(2, rows=9, width=5, truncation=4), trained()
    network.load_state_dict({"_method.log_posterior": gates.log_posterior[None]}, strict=False)
    assert network.depth == gates.depth
    assert network._method.exact_penalty().item() == pytest.approx(gates.kl().item())


def test_draws_follow_the_global_generator():
    gates = trained()
    assert torch.equal(drawn(gates), drawn(gates))
    assert not torch.equal(gates(3), gates(3))


def test_copies_draw_alike():
    gates, file = trained(alpha=3, temperature=0.2), io.BytesIO()
    torch.save(gates.state_dict(), file)
    with torch.device("meta"):
        loaded = DepthGates(4, 5, alpha=3, temperature=0.2)
    loaded.to_empty(device="cpu").load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for other in (copy.deepcopy(gates), pickle.loads(pickle.dumps(gates)), loaded):
        assert torch.equal(drawn(other), drawn(gates))
        assert other.kl() == gates.kl()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_gates_have_the_modules_type(dtype):
    gates = trained().to(dtype)
    values = gates(500)
    (values.mean() + gates.kl()).backward()
    assert values.dtype == gates.eval()(2).dtype == dtype
    assert gates.log_posterior.grad.isfinite().all()
    assert gates.kl().item() == pytest.approx(trained().kl().item(), rel=0.02)


def test_autocast_leaves_the_gates_exact_in_a_transformer():
    gates, attention, tokens = trained(8), nn.MultiheadAttention(8, 2, batch_first=True), torch.randn(3, 6, 8)
    expected = drawn(gates)
    with torch.autocast("cpu", torch.bfloat16):
        values = drawn(gates)
        for each in values:
            tokens = tokens + each.unsqueeze(1) * attention(tokens, tokens, tokens)[0]
    tokens.square().mean().backward()
    assert torch.equal(values, expected)
    assert gates.log_posterior.grad.isfinite().all() and gates.log_posterior.grad.all()


@pytest.mark.parametrize("device", DEVICES[1:])
def test_it_works_on_a_gpu(device):
    gates = trained().to(device)
    values = gates(3)
    (values.sum() + gates.kl()).backward()
    assert {each.device.type for each in (values, gates.pi, gates.eval()(3))} == {"cuda"}
    assert gates.log_posterior.grad.isfinite().all()
    assert gates.depth == 3


@pytest.mark.parametrize("alpha", [0.0011, 9999])
@pytest.mark.parametrize("beta", [0.0011, 9999])
def test_extreme_priors_are_finite_at_a_great_depth(alpha, beta):
    gates = DepthGates(200, 4, alpha=alpha, beta=beta, temperature=0.01)
    values = gates(50)
    (values.sum() + gates.kl() + gates.pi.sum()).backward()
    assert values.isfinite().all() and gates.log_posterior.grad.isfinite().all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: DepthGates(0, 4), "layers must be a whole number of at least 1, not 0"),
        (lambda: DepthGates(3, 4.0), "width must be a whole number of at least 1, not 4.0"),
        (lambda: DepthGates(3, 4, alpha=0), "alpha must be a number above 0.001 and below 10000, not 0"),
        (lambda: DepthGates(3, 4, beta=float("nan")), "beta must be .* not nan"),
        (lambda: DepthGates(3, 4, beta="2"), "beta must be .* not '2'"),
        (lambda: DepthGates(3, 4, temperature=-1), "temperature must be a number above 0, and finite"),
        (lambda: DepthGates(3, 4)(torch.ones(2, 4)), r"draws must be .* not a tensor of shape \(2, 4\)"),
    ],
)
def test_a_bad_argument_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.slow
def test_the_example_shuts_its_blocks_for_a_plane_and_opens_them_for_ripples(capsys):
    runpy.run_path(str(ROOT / "docs/examples/depth_gates.py"))
    start, plane, ripples = (line.replace(",", "").split() for line in capsys.readouterr().out.splitlines())
    assert int(plane[2]) < int(start[-1]) <= int(ripples[2]) < 12
    assert float(plane[4]) < 0.05 and float(ripples[4]) < 0.2  # the ripples' own spread is 0.7
    assert float(plane[6]) < 0.5 and float(ripples[7]) > 0.95
