"""Routes as users write them train in the kernel as they do in PyTorch, or else the plan says why they cannot."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from benchmark import Bernoulli, Draw, Method, Route, built_in, noise_free
from benchmark.training.compiled import CompiledTrainer
from benchmark.training.learner import Network, Rows
from benchmark.training.lookup import resolve_method
from benchmark.training.obstacles import MIXED
from benchmark.training.setup import Setup
from search_spaces.networks import plain
from tests.methods.kernel.support import assert_near, assert_same_gradients, rows_of, twins
from tests.support import config, easy_rows, problem, setup


class Learnt(Method):
    """Variational dropout, with a rate for each unit."""

    training_draws = 16
    search_space = staticmethod(plain)

    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.rates = nn.Parameter(torch.full((self.networks, problem.max_depth, 1, problem.width), -1.0))

    def own(self):
        return self.rates[:, : len(self.used) + 1].transpose(0, 1)

    def gates(self, draws, random):
        return 1 + self.own().exp() * random.normal(
            len(self.used) + 1, self.networks, draws, self.problem.width
        )

    def draw(self, draws, random):
        return Draw(Route(self.used, after=self.gates(draws, random)), self.rates.square().sum((1, 2, 3)))


class EverySite(Learnt):
    def draw(self, draws, random):
        before, carry = self.gates(draws, random), self.gates(1, random)[..., :1]
        return Draw(Route(self.used, self.own().sigmoid(), carry, before))


class Distributions(Learnt):
    def draw(self, draws, random):
        after = Bernoulli(self.own() + 2, 0.4, scale=2 - self.own()[..., :1])
        before = Bernoulli(torch.tensor(2.0), scale=self.own().exp())
        return Draw(
            Route(self.used, after, Bernoulli(3 - self.own(), torch.tensor(0.7)), before),
            self.kl().sum(1) / 2,
        )

    @noise_free
    def kl(self):
        return self.rates.cos().sum((2, 3))


class LearntTemperature(Learnt):
    def draw(self, draws, random):
        return Draw(Route(self.used, Bernoulli(self.own() + 2, self.own().exp())))


class LayerByLayer(Learnt):
    def gates(self, draws, random):
        shape = (self.networks, draws, self.problem.width)
        return torch.stack([random.bernoulli(0.8, *shape) * rate.exp() for rate in self.own()])


class SeveralParameters(Learnt):
    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.more = nn.ParameterList([torch.randn(self.networks, 1, 1), torch.zeros(self.networks)])
        self.frozen = nn.Parameter(torch.rand(self.networks, 1, 1), requires_grad=False)
        self.register_buffer("mask", (torch.rand(self.networks, 1, problem.width) < 0.8).float())

    def gates(self, draws, random):
        self.latest = super().gates(draws, random) * self.mask + self.more[0] * self.frozen
        return self.latest


class OnlyAPenalty(Learnt):
    def draw(self, draws, random):
        return Draw(Route(self.used), self.rates.square().sum((1, 2, 3)))


class FourMembers(Learnt):
    training_draws = 4

    def gates(self, draws, random):
        return super().gates(4, random)


class HalfTheKL(built_in("bpd")):
    def draw(self, draws, random):
        draw = super().draw(draws, random)
        return Draw(draw.route, draw.penalty / 2) if self.training else draw


class NoNoise(Learnt):
    def gates(self, draws, random):
        return self.own()


def recipe_of(cls, **attributes):
    return resolve_method(type(cls.__name__, (cls,), attributes) if attributes else cls)


ROUTES = [Learnt, EverySite, Distributions, LearntTemperature, LayerByLayer, SeveralParameters, OnlyAPenalty]
ROUTES += [FourMembers, NoNoise, HalfTheKL]


@pytest.mark.parametrize("cls", ROUTES)
def test_a_route_trains_and_predicts_as_in_pytorch(cls):
    task = problem(width=19)
    pair = twins(recipe_of(cls), task, 80, lag=64, depth=3)
    expected, found = (trainer.predict([rows_of(task).inputs], 5)[0] for trainer in pair)
    assert_near(found["mean"], expected["mean"], 1e-4, "mean")
    assert_same_gradients(pair)


@pytest.mark.parametrize("cls", [EverySite, Distributions])
@pytest.mark.parametrize(("draws", "size"), [(1, 70), (3, 135), (32, 128), (None, 100)])
def test_any_number_of_draws_will_do(cls, draws, size):
    assert_same_gradients(twins(recipe_of(cls, training_draws=draws), problem(), size, lag=4, depth=2))


class ReZero(Method):
    """A block's gate is a parameter that starts at 0."""

    search_space = staticmethod(plain)

    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.scales = nn.Parameter(torch.zeros(self.networks, problem.max_depth, 1, 1))
        self.scales.data[:, 0] = 1

    def draw(self, draws, random):
        return Draw(Route(self.used, after=self.scales.transpose(0, 1)))


def test_the_lag_costs_little_even_where_nothing_bounds_a_gate(monkeypatch):
    x = np.random.default_rng(0).standard_normal((1000, 5), np.float32)
    y = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] / 2
    recipe, task, errors = (
        recipe_of(ReZero),
        replace(problem(shape=(5,), rows=1000, width=32), budget=5400),
        [],
    )
    for in_kernel in (True, False):
        monkeypatch.setattr(Setup, "compiled", in_kernel)
        networks = [Network(config(recipe, task, depth=3), seed, Rows(x, y)) for seed in range(4)]
        learner = setup(recipe, task).learner(networks)
        learner.advance(300)
        errors.append(np.mean([np.std(each["mean"] - y) for each in learner.predict([x] * 4, 1)]))
    assert errors[0] < 1.25 * errors[1]


def test_a_draw_of_very_many_gates_is_for_fewer_steps():
    sizes = []

    class ByRow(Learnt):
        training_draws = None

        def gates(self, draws, random):
            gates = super().gates(draws, random)
            sizes.append(gates.numel())
            return gates

    trainer = twins(recipe_of(ByRow), problem(width=256, max_depth=8), 256, jolt=0, lag=256, depth=8)[1]
    trainer.advance(1)
    assert max(sizes) == 2**23


class Counts(Learnt):
    step = 0

    def gates(self, draws, random):
        self.step += 1
        return super().gates(draws, random) * (1 if self.step < 1000 else 0.5)


class ReadsWeights(Learnt):
    def gates(self, draws, random):
        return super().gates(draws, random) + self.backbone.squared_norm(0).view(-1, 1, 1) / 100


class GlobalNoise(Learnt):
    def gates(self, draws, random):
        return super().gates(draws, random) + 1e-9 * torch.randn(self.problem.width)


class SharedNoise(Learnt):
    def gates(self, draws, random):
        return super().gates(draws, random) + 1e-9 * random.normal(draws, self.problem.width)


class SharedParameter(Learnt):
    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.offset = nn.Parameter(torch.zeros(1))


class OwnLoss(Learnt):
    def loss(self, x, y, random):
        return 2 * super().loss(x, y, random)


class Ramp:
    steps = 0

    def __call__(self):
        self.steps += 1
        return max(0, self.steps - 100) / 100


class Annealed(Learnt):
    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.ramp = Ramp()

    @noise_free
    def kl(self):
        return self.ramp() * self.rates.sum((1, 2, 3))

    def draw(self, draws, random):
        return Draw(super().draw(draws, random).route, self.kl())


class AnnealedByAGenerator(Annealed):
    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.ramp = (max(0, step - 100) for step in range(10**9)).__next__


class CountsElsewhere(Learnt):
    counter = itertools.count()

    def gates(self, draws, random):
        return super().gates(draws, random) + 1e-5 * next(self.counter)


class Projected(Learnt):
    def gates(self, draws, random):
        self.rates.data.clamp_(max=50)
        return super().gates(draws, random)


class CountsInAParameter(Learnt):
    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.steps = nn.Parameter(torch.zeros(self.networks), requires_grad=False)

    def gates(self, draws, random):
        self.steps += 1
        return super().gates(draws, random)


class PenalisesEverything(Learnt):
    def draw(self, draws, random):
        squares = sum(each.square().view(self.networks, -1).sum(1) for each in self.parameters())
        return Draw(super().draw(draws, random).route, self.rates.sum((1, 2, 3)) + 1e-6 * squares)


class MeanPenalty(Learnt):
    def draw(self, draws, random):
        draw = super().draw(draws, random)
        return Draw(draw.route, draw.penalty.mean())


class BroadcastPenalty(Learnt):
    def draw(self, draws, random):
        draw = super().draw(draws, random)
        return Draw(draw.route, self.rates[:, :1, 0, :1] * draw.penalty)


class FirstNetwork(Learnt):
    def own(self):
        return super().own()[:, :1]


class LayersFirst(Learnt):
    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.shifts = nn.Parameter(torch.zeros(2, self.networks))


class Scaled(Learnt):
    def gates(self, draws, random):
        return super().gates(draws, random) / self.networks


@pytest.mark.parametrize(
    ("cls", "reason"),
    [
        (Counts, "each draw changes its attribute step"),
        (ReadsWeights, "it looks at the network's weights"),
        (PenalisesEverything, "it looks at the network's weights"),
        (Annealed, "each draw changes its attribute ramp"),
        (AnnealedByAGenerator, "each draw changes its attribute ramp"),
        (CountsElsewhere, "two draws from the same noise differ"),
        (Projected, "each draw changes its attribute rates"),
        (CountsInAParameter, "each draw changes its attribute steps"),
        (GlobalNoise, "not all its noise comes from `random`"),
        (SharedNoise, "noise of shape (16, 6) has no axis of networks"),
        (SharedParameter, f"{MIXED}: its parameter offset"),
        (LayersFirst, f"{MIXED}: its parameter shifts"),
        (MeanPenalty, f"{MIXED}: its penalty has the shape ()"),
        (BroadcastPenalty, f"{MIXED}: its penalty has the shape (1, 1, 1)"),
        (FirstNetwork, MIXED),
        (Scaled, MIXED),
        (OwnLoss, "it has its own loss"),
    ],
)
def test_a_route_that_cannot_be_drawn_ahead_trains_in_pytorch(cls, reason):
    recipe = recipe_of(cls)
    assert reason in setup(recipe).obstacle
    assert (setup(recipe).cohort_trials == 1) == reason.startswith(MIXED)
    learner = setup(recipe).learner([Network(config(recipe), 0, easy_rows())])
    learner.advance(2)
    assert not isinstance(learner, CompiledTrainer)
    assert np.isfinite(learner.predict([easy_rows().inputs], 2)[0]["mean"]).all()


def test_an_obstacle_at_some_settings_alone_is_found_there():
    class Sometimes(Counts):
        def gates(self, draws, random):
            return (Counts if self.depths.max() > 3 else Learnt).gates(self, draws, random)

    recipe = recipe_of(Sometimes)
    for depth, compiled in ((2, True), (4, False)):
        learner = setup(recipe).learner([Network(config(recipe, depth=depth), 0, easy_rows())])
        assert isinstance(learner, CompiledTrainer) == compiled


def test_the_plan_says_why(cli):
    methods = [f"{__file__}:{name}" for name in ("Learnt", "ReadsWeights")]
    out = cli("run", "--method", *methods, "--dataset", "diabetes", "--preset", "smoke", "--dry-run").out
    (line,) = (line for line in out.splitlines() if "PyTorch" in line)
    assert line.startswith("ReadsWeights trains in PyTorch") and line.endswith(
        "looks at the network's weights."
    )
