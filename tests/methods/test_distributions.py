import math

import pytest
import torch
from scipy import integrate, special
from torch.distributions.relaxed_categorical import ExpRelaxedCategorical

from methods.core.distributions import (
    binary_concrete_kl,
    binary_concrete_log_density,
    concrete_kl,
    log_odds,
)


def number(value):
    return torch.tensor(value, dtype=torch.float64)


@pytest.mark.parametrize(
    ("q", "t_q", "p", "t_p", "expected"),
    [(0.8, 0.5, 0.3, 0.5, 0.769654), (0.8, 2 / 3, 0.3, 0.5, 0.680201), (0.01, 0.5, 0.01, 1.0, 2.435239)],
)
def test_the_binary_density_gives_the_reference_kl(q, t_q, p, t_p, expected):
    def integrand(y):
        log_q = binary_concrete_log_density(number(y), number(q).logit(), number(t_q))
        log_p = binary_concrete_log_density(number(y), number(p).logit(), number(t_p))
        return float(log_q.exp() * (log_q - log_p))

    assert integrate.quad(integrand, -80, 80, limit=200)[0] == pytest.approx(expected, abs=1e-5)


def test_the_closed_form_kl_and_its_limit():
    assert binary_concrete_kl(number(0.8).logit(), number(0.3).logit()) == pytest.approx(0.769654, abs=1e-6)
    assert binary_concrete_kl(number(0.09), number(0.0)) == pytest.approx(
        0.09 / math.tanh(0.045) - 2, rel=1e-6
    )
    logit = torch.tensor(1.5, requires_grad=True)
    kl = binary_concrete_kl(logit, torch.tensor(1.5))
    kl.backward()
    assert (kl.item(), logit.grad.item()) == (0, 0)


def test_a_draws_kl_matches_torchs_densities():
    logits, prior, gumbel = number([[0.3, -1.0, 2.0, 0.0], [0.1, 0.5, -2.0, 1.0], [1.0, 0.2, -0.7, 0.4]])
    y = ((logits + gumbel) / 0.7).log_softmax(0)
    log_q, log_p = (ExpRelaxedCategorical(number(0.7), logits=each).log_prob(y) for each in (logits, prior))
    assert concrete_kl(logits[None], prior[None], gumbel[None]).item() == pytest.approx(
        (log_q - log_p).item()
    )


def test_log_odds_are_accurate_at_both_ends():
    assert log_odds(number(math.log(0.3))) == pytest.approx(special.logit(0.3))
    assert log_odds(torch.tensor(-500.0)) == -500
    assert log_odds(torch.tensor(0.0)).isfinite()
