import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Beta, kl_divergence
from torch.nn.utils import parameters_to_vector

from benchmark.protocol import PROTOCOL
from benchmark.training.learner import Network, Rows
from benchmark.training.optimiser import CohortSGD
from benchmark.training.recipes import Recipe
from benchmark.training.setup import build_model
from benchmark.training.trainer import Trainer
from methods.core.randomness import Randomness
from methods.studies.continual import fisher
from tests.support import CPU, SMOKE, FixedRandomness, config, problem, setup

TASK = problem(classes=3, shape=(5,), rows=12, width=6, max_depth=3)


def learner(name, networks=1, depth=2, **settings):
    recipe = Recipe(f"continual-{name}", fixed=(("depth", depth), ("stored_gradients", 4)))
    return build_model(recipe, TASK, [config(recipe, TASK, **settings)] * networks, list(range(networks)))


def sample(seed, networks=1):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(networks, TASK.rows, 5, generator=generator)
    return x, torch.randint(3, (networks, TASK.rows), generator=generator)


def logits(model, x):
    return model.eval()(x.unsqueeze(2), 1, FixedRandomness()).outputs.squeeze(2)


def in_batches(task, size):
    return replace(setup("dropout", task), sizes=replace(SMOKE, batch_size=size))


def train(model, seed, steps=30):
    x, y = sample(seed)
    networks = [Network({}, i, Rows(x[0].numpy(), y[0].numpy())) for i in range(model.networks)]
    rates = [each["learning_rate"] for each in model.configs]
    model.begin_task(rates)
    Trainer(model, CohortSGD(rates, PROTOCOL.optimisation, CPU), in_batches(TASK, 8), networks).advance(steps)
    return x.expand(model.networks, -1, -1), y.expand(model.networks, -1)


def test_the_fisher_of_the_head_is_that_of_softmax_regression():
    model, (x, _) = learner("ewc", depth=1), sample(0)
    p = logits(model, x)[0].softmax(-1).detach()
    features = torch.cat([model.backbone.stem(x)[0].detach(), torch.ones(len(p), 1)], 1)
    closed_form = (features[:, :, None] ** 2 * (p * (1 - p))[:, None]).mean(0)
    torch.testing.assert_close(fisher(model, x, FixedRandomness())["backbone.last.weight"][0], closed_form)


@pytest.mark.parametrize(("name", "settings"), [("ewc", {}), ("bpd", {"alpha": 50, "beta": 0.2})])
def test_the_fisher_of_every_layer_squares_each_rows_own_gradient(name, settings):
    model, (x, _) = learner(name, networks=2, **settings), sample(0, networks=2)
    found = fisher(model, x, FixedRandomness())
    assert len(found) == 2 + len(model.backbone.blocks) >= 3
    expected = dict.fromkeys(found, 0)
    for log_p in logits(model, x).log_softmax(-1).flatten():
        gradients = torch.autograd.grad(log_p, [model.get_parameter(n) for n in found], retain_graph=True)
        for key, gradient in zip(found, gradients, strict=True):
            expected[key] += log_p.detach().exp() * gradient**2 / TASK.rows
    torch.testing.assert_close(found, expected)


def with_penalty(model, gradients=None):
    """Give each parameter's gradient once the method has added its own to these, or to none."""
    for parameter, gradient in zip(model.parameters(), gradients or itertools.repeat(None), strict=False):
        parameter.grad = gradient
    model.constrain_gradients()
    found = [each.grad for each in model.parameters() if each.grad is not None]
    model.zero_grad()
    return found


def test_the_penalty_is_the_sum_over_tasks_and_vanishes_where_the_first_ended():
    model, kept = learner("ewc", strength=3.0), []
    for seed in range(3):
        x, y = train(model, seed)
        kept.append(
            (
                fisher(model, x, FixedRandomness()),
                {n: p.detach().clone() for n, p in model.named_parameters()},
            )
        )
        model.end_task(x, y, FixedRandomness())
        model.begin_task([0.01])
        if seed == 0:
            assert not any(each.any() for each in with_penalty(model))
    by_task = sum(
        3.0 / 2 * (f[n] * (p - at[n]) ** 2).sum() for f, at in kept for n, p in model.named_parameters()
    )
    x, y = sample(9)
    plain = torch.nn.functional.cross_entropy(logits(model, x)[0], y[0])
    torch.testing.assert_close(
        with_penalty(
            model, torch.autograd.grad(model.loss(x, y, FixedRandomness()), list(model.parameters()))
        ),
        torch.autograd.grad(plain + by_task, list(model.parameters())),
    )


def test_a_very_strong_penalty_does_not_diverge():
    model = learner("ewc", strength=1e9, learning_rate=0.1)
    model.end_task(*train(model, 0), FixedRandomness())
    before = parameters_to_vector(model.parameters()).detach().clone()
    train(model, 1, steps=100)
    assert (parameters_to_vector(model.parameters()) - before).norm() < before.norm()


def true_logit_gradients(model, x, y):
    chosen = logits(model, x)[0].gather(1, y[0, :, None])[:4, 0]
    parameters = list(model.parameters())
    return [parameters_to_vector(torch.autograd.grad(each, parameters, retain_graph=True)) for each in chosen]


def test_ogd_projects_as_gram_schmidt_does_and_its_whole_path_is_orthogonal():
    model, stored = learner("ogd", learning_rate=0.05), []
    for seed in (0, 1):
        x, y = train(model, seed)
        stored += true_logit_gradients(model, x, y)
        model.end_task(x, y, FixedRandomness())
    basis = torch.linalg.qr(torch.stack(stored).T).Q

    model.loss(*sample(2), FixedRandomness()).sum().backward()
    raw = parameters_to_vector(p.grad for p in model.parameters())
    model.constrain_gradients()
    assert (basis.T @ raw).norm() > 0.1 * raw.norm()
    projected = parameters_to_vector(p.grad for p in model.parameters())
    torch.testing.assert_close(projected, raw - basis @ (basis.T @ raw))

    model.zero_grad()
    before = parameters_to_vector(model.parameters()).detach().clone()
    train(model, 2)
    moved = parameters_to_vector(model.parameters()).detach() - before
    assert (basis.T @ moved).norm() < 1e-4 * moved.norm()


def test_ogd_copes_with_repeated_rows_and_a_diverged_neighbour():
    model, (x, y) = learner("ogd", networks=2), sample(0, networks=2)
    model.backbone.first.weight.data[1] = np.nan
    model.end_task(x[:, :1].expand_as(x), y[:, :1].expand_as(y), FixedRandomness())
    assert model.coefficients[0].any(0).sum() == 1
    train(model, 1)
    assert all(parameter[0].isfinite().all() for parameter in model.parameters())


def test_each_task_starts_with_a_kl_of_zero_and_is_then_drawn_to_the_last_posterior():
    model = learner("bpd", networks=2, alpha=2.0, beta=2.0, learning_rate=0.1)

    def kl():
        return model.train()(sample(0, 2)[0].unsqueeze(2), 1, Randomness(0, CPU)).penalty.detach()

    last = model.posterior().detach()
    for seed in range(3):
        assert kl().abs().max() < 1e-6
        x, y = train(model, seed)
        expected = kl_divergence(Beta(*model.posterior().detach().unbind(1)), Beta(*last.unbind(1))).sum(1)
        assert expected.min() > 1e-3
        torch.testing.assert_close(kl(), expected, atol=1e-4, rtol=1e-3)
        model.end_task(x, y, Randomness(seed, CPU))
        last = model.posterior().detach()


@pytest.mark.parametrize(("alpha", "grows"), [(50.0, True), (0.01, False)])
def test_layers_past_the_first_truncation_level_are_trained_when_the_last_is_in_use(alpha, grows):
    model = learner("bpd", alpha=alpha, beta=0.5)
    model.end_task(*train(model, 0, steps=5), Randomness(0, CPU))
    model.backbone.grow(TASK.max_depth)
    new = model.backbone.blocks[TASK.max_depth - 1].weight
    before = new.detach().clone()
    train(model, 1, steps=5)
    assert (model.problem.max_depth > TASK.max_depth) == (not torch.equal(new, before)) == grows


def test_under_one_prior_a_hard_task_adds_a_layer_and_an_easy_one_in_the_same_cohort_does_not():
    task = problem(classes=2, shape=(2,), rows=2000, width=6, max_depth=2)
    x = np.random.default_rng(0).uniform(-2, 2, (task.rows, 2)).astype(np.float32)
    easy, hard = (
        Rows(x, labels.astype(np.int64)) for labels in (x[:, 0] > 9, abs(np.hypot(*x.T) - 1.3) < 0.45)
    )
    recipe = Recipe("continual-bpd")
    model = build_model(
        recipe, task, [config(recipe, task, alpha=1.0, beta=6.0, temperature=1.0)] * 2, [0, 0]
    )
    networks = [Network({}, 0, rows) for rows in (easy, hard)]
    Trainer(model, CohortSGD([0.2, 0.2], PROTOCOL.optimisation, CPU), in_batches(task, 64), networks).advance(
        600
    )
    model.end_task(*sample(0), Randomness(0, CPU))
    assert model.levels == [2, 3]
    assert [structure.profile[2] > 1e-5 for structure in model.structures()] == [False, True]


def test_cohort_sgd_matches_torchs():
    ours, theirs = learner("sgd", networks=2), learner("sgd", networks=2)
    optimiser, reference = CohortSGD([0.3, 0.1], PROTOCOL.optimisation, CPU), None
    for seed in range(4):
        for model in (ours, theirs):
            model.loss(*sample(seed, 2), FixedRandomness()).sum().backward()
        reference = reference or torch.optim.SGD(theirs.parameters(), lr=0.1, momentum=0.8)
        optimiser.step(ours.slots())
        reference.step()
        reference.zero_grad()
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(mine[1], other[1])
        assert not torch.allclose(mine[0], other[0])


def test_dropout_is_off_in_prediction():
    (x, _), dropping, plain = sample(0), learner("dropout", rate=0.5), learner("sgd")
    torch.testing.assert_close(
        dropping.predict(x, 1, Randomness(0, CPU)), plain.predict(x, 1, Randomness(1, CPU))
    )


def test_without_equation_14_each_task_has_the_first_prior():
    for name, carried in (("bpd", True), ("bpd-fresh", False)):
        model = learner(name, alpha=1.0, beta=9.0)
        model.log_posterior.data += 0.3
        model.end_task(*sample(0), Randomness(0, CPU))
        expected = torch.tensor([1.0, 9.0]) * (np.exp(0.3) if carried else 1)
        torch.testing.assert_close(model.prior[0, :, 1], expected.float())


def test_the_growing_learner_reopens_its_first_shut_layer_and_protects_its_weights():
    model = learner("bpd-growing")
    model.begin_task([0.1])
    model.log_posterior.data[0] = torch.tensor([[99.0, 0.01, 1.0], [1.0, 99.0, 9.0]]).log()
    model.end_task(*sample(0), Randomness(0, CPU))
    assert model.structures()[0].depth == 1
    model.begin_task([0.1])
    torch.testing.assert_close(model.prior[0], torch.tensor([[99.0, 2.0, 1.0], [1.0, 2.0, 9.0]]))
    assert not any(each.any() for each in with_penalty(model))
    model.backbone.last.weight.data += 1
    assert any(each.any() for each in with_penalty(model))


def test_a_network_learns_alone_as_beside_a_mate_that_reaches_more_layers():
    recipe, weights = Recipe("continual-bpd"), []
    faint, deep = (config(recipe, TASK, prior_depth=depth) for depth in (1.5, 16))
    for configs in ([faint], [faint, deep]):
        model = build_model(recipe, TASK, configs, list(range(len(configs))))
        model.log_posterior.data[0] = torch.tensor([[99, 0.02, 0.02], [1, 9, 9]]).log()
        train(model, 0, steps=100)
        weights.append(model.backbone.blocks[0].weight[0])
    torch.testing.assert_close(*weights)
