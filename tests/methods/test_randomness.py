import numpy as np
import pytest
import torch
from scipy import special, stats

from methods.randomness import Randomness
from tests.support import CPU


@pytest.mark.parametrize(
    ("kind", "law"), [("uniform", stats.uniform), ("logistic", stats.logistic), ("gumbel", stats.gumbel_r)]
)
def test_draws_follow_their_law(kind, law):
    draws = getattr(Randomness(0, CPU), kind)(3, 99_999).flatten()
    assert draws.isfinite().all()
    assert stats.kstest(draws, law.cdf).pvalue > 0.01


@pytest.mark.parametrize("shape", [0.05, 1.1, 30.0])
def test_log_gamma_has_the_right_law_and_an_unbiased_gradient(shape):
    concentration = torch.tensor(shape, requires_grad=True)
    draws = Randomness(1, CPU).log_gamma(concentration.expand(200_000))
    draws.mean().backward()
    assert stats.kstest(draws.detach(), stats.loggamma(shape).cdf).pvalue > 0.01
    assert concentration.grad.item() == pytest.approx(special.polygamma(1, shape), rel=0.01)


def test_a_seed_fixes_the_draws_and_no_global_generator_moves():
    before = torch.get_rng_state()
    first, second = (Randomness(5, CPU).log_gamma(torch.ones(9)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(before, torch.get_rng_state())
