from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import distributions

from analysis.distributions.predictive import from_arrays
from benchmark.protocol import PROTOCOL
from benchmark.training.plain_module import PlainModule, checked
from methods.core.embedding import Embedding, embedded
from methods.core.likelihood import Likelihood
from tests.support import CPU, problem

TASK = replace(problem(), design=replace(PROTOCOL.design, noise_floor=0.3))


@pytest.mark.parametrize("per_input_noise", [0, 1])
def test_the_mixtures_loss_and_prediction_follow_their_formulas(per_input_noise):
    likelihood, design = Likelihood(TASK, {"per_input_noise": per_input_noise}), TASK.design
    likelihood.log_noise.data = torch.tensor([[0.4, -0.5]])
    generator = torch.Generator().manual_seed(0)
    outputs, y = torch.randn(1, 9, TASK.outputs, generator=generator), torch.randn(9, generator=generator)
    means, raw, logits = outputs[0].split(design.components, 1)
    scales = (design.noise_reach * (raw / design.noise_reach).tanh() - 0.5).exp().clamp(min=0.3)
    mixture = distributions.MixtureSameFamily(
        distributions.Categorical(logits=logits), distributions.Normal(means, scales)
    )
    single = distributions.Normal(mixture.mean, np.exp(0.4))
    share, predicted = (design.mean_share, mixture) if per_input_noise else (1, single)
    expected = -share * single.log_prob(y) - (1 - share) * mixture.log_prob(y)
    torch.testing.assert_close(likelihood.nll(outputs, y)[0], expected)

    arrays = {key: value.detach().numpy() for key, value in likelihood.predictive(outputs).items()}
    predictive = from_arrays({"weights": np.ones(1), **arrays})
    np.testing.assert_allclose(predictive.log_density(y.numpy()), predicted.log_prob(y), rtol=1e-5)
    np.testing.assert_allclose(predictive.std, predicted.stddev, rtol=1e-5)


def test_the_embedding_appends_each_numbers_waves_at_each_networks_frequency():
    task = replace(TASK, design=replace(TASK.design, frequencies=(0.5, 1.0), amplitude=0.3), numbers=(2,))
    x = torch.randn(2, 4, 3, generator=torch.Generator().manual_seed(0))
    found = Embedding(task, [{"embedding_frequency": 3.0}, {}], 0.2, CPU)(x)
    angle = np.pi * torch.tensor([[3.0], [0.2]]) * x[..., 2]
    waves = torch.stack([angle.sin(), angle.cos(), (2 * angle).sin(), (2 * angle).cos()], 2)
    torch.testing.assert_close(found, torch.cat([x, 0.3 * waves], 2))
    assert embedded(task).input_shape == (7,)


@pytest.mark.parametrize(("numbers", "waves"), [(0, 0), (10, 40), (20, 40), (21, 0)])
def test_a_wide_table_gets_fewer_waves_or_none(numbers, waves):
    design = replace(TASK.design, frequencies=(0.5, 1.0), most_waves=40)
    assert embedded(
        replace(problem(shape=(30,)), design=design, numbers=tuple(range(numbers)))
    ).input_shape == (30 + waves,)


@pytest.mark.parametrize(("with_likelihood", "outputs"), [(False, 2), (True, 15)])
def test_only_a_module_that_has_a_likelihood_is_asked_for_a_mixtures_outputs(with_likelihood, outputs):
    class Mine(torch.nn.Module):
        def __init__(self, problem, config):
            super().__init__()
            self.told = problem.outputs, config
            self.likelihood = Likelihood(problem, config) if with_likelihood else None

    model = PlainModule(Mine, TASK, {"per_input_noise": 1, "embedding_frequency": 2.0})
    assert model.module.told == (outputs, {"per_input_noise": 1})


def test_a_module_that_pools_its_draws_moments_is_scored_by_those():
    prediction = Likelihood(TASK, {"per_input_noise": 1}).predictive(torch.zeros(4, 9, TASK.outputs))
    assert checked(prediction, TASK, 9).keys() == {"weights", "mean", "std", "shares", "offsets", "spreads"}
    pooled = {key: prediction[key].mean(0, keepdim=True) for key in ("mean", "std")}
    assert checked(prediction | pooled, TASK, 9).keys() == {"weights", "mean", "std"}
