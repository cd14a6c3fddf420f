import numpy as np
import pytest
import torch
from scipy import special, stats

from methods.core.randomness import Randomness, Streams
from tests.support import CPU

both = pytest.mark.parametrize("source", [Randomness, Streams])


@both
@pytest.mark.parametrize(
    ("kind", "law"), [("uniform", stats.uniform), ("logistic", stats.logistic), ("gumbel", stats.gumbel_r)]
)
def test_draws_follow_their_law(source, kind, law):
    draws = getattr(source([0], CPU), kind)(3, 1, 9, 11_111).flatten()
    assert draws.isfinite().all()
    assert stats.kstest(draws, law.cdf).pvalue > 0.01


@both
@pytest.mark.parametrize("shape", [0.05, 1.1, 30.0])
def test_log_gamma_has_the_right_law_and_an_unbiased_gradient(source, shape):
    concentration = torch.tensor(shape, requires_grad=True)
    draws = source([1], CPU).log_gamma(concentration.expand(2, 100, 1, 1), 5000).flatten()
    draws.mean().backward()
    assert stats.kstest(draws.detach(), stats.loggamma(shape).cdf).statistic < 0.002
    assert concentration.grad.item() == pytest.approx(special.polygamma(1, shape), rel=0.005)


def test_a_seed_fixes_the_draws_and_no_global_generator_moves():
    before = torch.get_rng_state()
    first, second = (Randomness(5, CPU).log_gamma(torch.ones(2, 3, 1, 1), 4) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(before, torch.get_rng_state())


def test_a_stream_follows_from_its_seed_and_step_alone():
    cohort, alone = Streams([7, 2**32 - 1, 9], CPU), Streams([2**32 - 1], CPU, step=1)
    cohort.uniform(1, 3, 1, 1)
    cohort.next_step()
    for _ in range(2):
        assert torch.equal(cohort.uniform(5, 3, 8, 6)[:2, 1], alone.uniform(2, 1, 8, 6)[:, 0])


def test_neighbouring_seeds_steps_calls_and_places_are_uncorrelated():
    streams, draws = Streams(range(4), CPU), []
    for _ in range(60):
        draws.append(torch.stack([streams.uniform(3, 4, 16, 50) for _ in range(3)]))
        streams.next_step()
    centred = (torch.stack(draws).double() - 0.5) * 12**0.5
    for axis in range(centred.ndim):
        products = centred.narrow(axis, 1, centred.shape[axis] - 1) * centred.narrow(
            axis, 0, centred.shape[axis] - 1
        )
        assert abs(products.sum()) < 3.5 * products.numel() ** 0.5


def test_draws_of_another_shape_differ_from_call_to_call():
    streams = Streams([1, 2], CPU)
    assert not torch.equal(streams.uniform(5), streams.uniform(5))
