"""Each baseline's formulas, against reference values and plain calculations."""

import math

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats
from torch.nn.functional import leaky_relu

from analysis.distributions.predictive import from_arrays
from benchmark.training.learner import Network
from benchmark.training.lookup import resolve_method
from benchmark.training.setup import build_model
from methods.bal import size_mask
from methods.core.randomness import Randomness
from methods.ibp import kumaraswamy_kl, kumaraswamy_mean
from tests.support import CPU, MFVI, FixedRandomness, batch, build, config, easy_rows, problem, setup

X = torch.tensor([[[0.5, -1.0, 2.0]]])
GAUSSIAN = problem(components=1)
"""Its first output is the mean, which keeps the plain calculations short."""


def affine(dense, h):
    return h @ dense.weight[0, :-1].detach() + dense.weight[0, -1].detach()


def layer(dense, h):
    return leaky_relu(affine(dense, h))


def means(model, draws, noise=None):
    with torch.no_grad():
        return model.eval().predict(X, draws, noise or Randomness(0, CPU))["mean"].flatten()


def penalty(model, draws=1):
    return model.train()(X.unsqueeze(2), draws, Randomness(0, CPU)).penalty.item()


class TestDropout:
    def test_no_dropout_gives_identical_passes(self):
        passes = means(build("dropout", rate=0.0), 5)
        np.testing.assert_allclose(passes, passes[:1].expand(5), atol=1e-7)

    def test_a_linear_output_has_the_derived_mean_and_variance(self):
        model = build("dropout", GAUSSIAN, rate=0.3, depth=1)
        h = layer(model.backbone.first, X[0, 0])
        terms = h * model.backbone.last.weight[0, :-1, 0].detach()
        passes = means(model, 200_000)
        assert passes.mean().item() == pytest.approx(affine(model.backbone.last, h)[0].item(), abs=2e-3)
        assert passes.var().item() == pytest.approx(0.3 / 0.7 * terms.square().sum().item(), rel=0.02)


class TestConcrete:
    @pytest.mark.parametrize(("temperature", "mean"), [(0.1, 0.8988), (2 / 3, 0.8547)])
    def test_the_relaxed_mask(self, temperature, mean):
        model = build("concrete")
        model.temperature = temperature
        random = Randomness(0, CPU)
        kept = 0.9 * model.draw(1, random).route.inputs.values(random.uniform(1, 1, 1000, 1000))
        assert (kept < 0.5).float().mean().item() == pytest.approx(0.1, abs=1e-3)
        assert kept.mean().item() == pytest.approx(mean, abs=1e-3)

    def test_without_weights_the_penalty_is_least_at_one_half(self):
        model = build("concrete", depth=2)
        model.backbone.grow(1)
        for parameter in model.parameters():
            parameter.data.zero_()
        model(X[None], 1, Randomness(0, CPU)).penalty.backward()
        assert penalty(model) == pytest.approx(-(3 + 6 + 6) * math.log(2))
        assert model.drop_logit.grad.abs().max() < 1e-6

    def test_the_penalty_and_the_pass_match_plain_calculations(self):
        model = build("concrete", GAUSSIAN, depth=2, length_scale=3.0)
        model.backbone.grow(1)
        model.drop_logit.data[0] = torch.tensor([0.05, 0.2, 0.9, 0.9, 0.4]).logit()
        net = model.backbone
        parts = [(net.first, 0.05), (net.blocks[0], 0.2), (net.last, 0.4)]
        expected = sum(
            9 * dense.weight[0, :-1].square().sum().item() / (2 * (1 - p))
            - (dense.weight.shape[1] - 1) * stats.bernoulli(p).entropy()
            for dense, p in parts
        )
        assert penalty(model) == pytest.approx(expected, rel=1e-5)

        def dropped(h, p):
            return (
                h
                * (1 - torch.sigmoid((special.logit(p) + FixedRandomness().logistic(len(h))) / 0.1))
                / (1 - p)
            )

        h = layer(net.first, dropped(X[0, 0], 0.05))
        h = h + layer(net.blocks[0], dropped(h, 0.2))
        assert means(model, 1, FixedRandomness()).item() == pytest.approx(
            affine(net.last, dropped(h, 0.4))[0].item(), abs=1e-5
        )


class TestIndianBuffet:
    @pytest.mark.parametrize(
        ("a", "b", "c", "expected"),
        [(0.3, 1.0, 0.3, 0), (2.0, 3.0, 0.5, 0.443240), (1.0, 1.0, 1e-4, 8.210440)],
    )
    def test_the_kl(self, a, b, c, expected):
        assert kumaraswamy_kl(*torch.tensor([a, b, c]).double()).item() == pytest.approx(expected, abs=1e-6)

    def test_the_mean(self):
        assert kumaraswamy_mean(torch.tensor(2.0), torch.tensor(3.0)).item() == pytest.approx(16 / 35)

    def test_the_penalty_counts_the_units_within_the_depth(self):
        q, p = stats.beta(4, 1), stats.beta(0.5, 1)  # Kumaraswamy(4, 1) is Beta(4, 1)
        unit = integrate.quad(lambda v: q.pdf(v) * (q.logpdf(v) - p.logpdf(v)), 0, 1)[0]
        assert penalty(build("ibp", depth=2, concentration=0.5)) == pytest.approx(12 * unit, rel=1e-4)

    def test_prediction_keeps_a_unit_at_its_mean_rate_without_rescaling(self):
        model = build("ibp", problem(width=1, components=1), depth=1)
        model.raw_posterior.data[0, :, 0, 0] = torch.tensor([2.0, 3.0]).expm1().log()
        kept = affine(model.backbone.last, layer(model.backbone.first, X[0, 0]))[0]
        share = means(model, 50_000).isclose(kept, atol=1e-7, rtol=0).float().mean()
        assert share.item() == pytest.approx(16 / 35, abs=0.01)


class TestArchitectureLearning:
    def test_the_size_mask(self):
        size = torch.tensor([0.1, 0.2, 0.3, 0.4])
        np.testing.assert_allclose(size_mask(size), [1.0, 0.9, 0.7, 0.4], rtol=1e-6)
        assert size_mask(size).sum().item() == pytest.approx(3.0)
        assert size_mask(torch.tensor([0.0, 1.0, 0.0, 0.0])).tolist() == [1, 1, 0, 0]

    def test_size_logits_are_a_normal_density(self):
        density = stats.norm(3, 1.5).pdf(np.arange(1, 7))
        logits = build("bal").size_logits(torch.tensor([0.5]), 0.25)
        np.testing.assert_allclose(logits.exp(), density / density.sum(), rtol=1e-5)

    def test_a_certain_skip_is_the_identity_and_no_skip_replaces_the_input(self):
        """Older saved models blend."""
        model = build("bal", problem(components=1, skips_blend=True), depth=2, temperature=0.5)
        model.posterior.data[0, :2] = torch.tensor([[0.5], [-20.0]])  # exactly three units
        net, mask = model.backbone, torch.tensor([1.0, 1, 1, 0, 0, 0])
        h = layer(net.first, X[0, 0]) * mask
        model.posterior.data[0, 2] = 50
        assert means(model, 1).item() == pytest.approx(affine(net.last, h)[0].item(), abs=1e-5)
        assert model.structures()[0].depth == pytest.approx(1)
        model.posterior.data[0, 2] = -50
        assert means(model, 1).item() == pytest.approx(
            affine(net.last, layer(net.blocks[0], h) * mask)[0].item(), abs=1e-5
        )

    def test_a_block_adds_to_its_input(self):
        model = build("bal", GAUSSIAN, depth=2)
        model.posterior.data[0, :] = torch.tensor([[0.5], [-20.0], [-50.0]])  # three units, and no skip
        found, net, mask = means(model, 1).item(), model.backbone, torch.tensor([1.0, 1, 1, 0, 0, 0])
        h = layer(net.first, X[0, 0]) * mask
        expected = affine(net.last, h + layer(net.blocks[0], h) * mask)[0].item()
        assert found == pytest.approx(expected, abs=1e-5)

    def test_the_kl_starts_at_zero_and_counts_each_skip(self):
        model = build("bal", depth=3, prior_skip=0.3)
        assert penalty(model) == pytest.approx(0, abs=1e-4)
        model.posterior.data[0, 2] = special.logit(0.8)
        assert penalty(model) == pytest.approx(2 * 0.769654, abs=1e-4)

    def test_the_size_kl_of_two_sizes_is_the_binary_one(self):
        model = build("bal", problem(width=2), depth=1, prior_size=0.75)  # both sizes are equally likely
        model.posterior.data[0, 0] = 1.0  # their logits now differ by 2
        assert penalty(model, draws=200_000) == pytest.approx(2 / math.tanh(1) - 2, abs=0.01)


class TestStochasticDepth:
    def test_the_expected_number_of_live_blocks(self):
        model = build("sdepth", problem(max_depth=55), depth=55, survival=0.5)
        noise, live = Randomness(0, CPU), []
        for _ in range(300):
            model(X.unsqueeze(2), 1, noise)
            live.append(model.backbone.used.sum())
        assert model.survives.sum().item() == pytest.approx(40.25)
        assert np.mean(live) == pytest.approx(40.25, abs=0.5)

    def test_with_linear_blocks_the_mean_training_output_is_the_test_output(self):
        model = build("sdepth", GAUSSIAN, depth=3, survival=0.5)
        model.backbone.grow(2)
        for block in model.backbone.blocks:
            block.weight.data[0, -1] = 3.0  # a bias that keeps every unit in its linear range
        noise = Randomness(0, CPU)
        with torch.no_grad():
            outputs = torch.stack([model(X.unsqueeze(2), 1, noise).outputs[0, 0, 0, 0] for _ in range(3000)])
        assert len(outputs.unique()) == 4
        assert means(model, 9).item() == pytest.approx(
            outputs.mean().item(), abs=3 * outputs.std().item() / 3000**0.5
        )


class TestDepthUncertainty:
    def test_the_kl_runs_from_zero_to_the_log_of_the_depths(self):
        model = build("dun", depth=3)
        assert penalty(model) == pytest.approx(0, abs=1e-6)
        model.depth_logits.data[0, 2] = 100
        assert penalty(model) == pytest.approx(math.log(4))
        assert model.structures()[0].depth == pytest.approx(2)

    def test_the_elbo_is_a_bound_that_the_exact_posterior_attains(self):
        model = build("dun", problem(rows=10, components=1), depth=3, per_input_noise=0)
        model.backbone.grow(3)
        x, y = batch(easy_rows(problem(rows=10)))
        net = model.backbone
        states = [affine(net.first, x[0])]
        for block in net.blocks:
            states.append(states[-1] + layer(block, states[-1]))
        totals = np.array([stats.norm.logpdf(y[0], affine(net.last, h)[:, 0]).sum() for h in states])
        evidence = special.logsumexp(totals) - math.log(4)
        assert -10 * model.loss(x, y, FixedRandomness()).item() == pytest.approx(totals.mean(), rel=1e-5)
        assert totals.mean() < evidence
        model.depth_logits.data[0, :4] = torch.tensor(totals)
        assert -10 * model.loss(x, y, FixedRandomness()).item() == pytest.approx(evidence, rel=1e-5)


def test_an_ensemble_is_the_equal_mixture_of_five_different_members():
    rows = easy_rows()
    learner = setup("ensemble", GAUSSIAN).learner(
        [Network(config("ensemble"), seed, rows) for seed in (0, 1)]
    )
    learner.advance(20)
    first, second = learner.predict([rows.inputs] * 2, 99)
    np.testing.assert_allclose(first["weights"], [0.2] * 5)
    assert len(np.unique([first["mean"][:, 0], second["mean"][:, 0]])) == 10
    members = stats.norm.logpdf(rows.targets, first["mean"], first["std"])
    assert from_arrays(first).log_density(rows.targets).mean() > members.mean()
    assert learner.structures()[0].parameters == 5 * (4 * 6 + 2 * 7 * 6 + 7 * 2)


def test_the_examples_kl_matches_torchs():
    recipe = resolve_method(MFVI)
    module = build_model(recipe, problem(), [config(recipe, prior_std=0.3)], [0]).module
    posterior = torch.distributions.Normal(module.mean, module.log_std.exp())
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 0.3)).sum()
    torch.testing.assert_close(module.kl(), expected)
