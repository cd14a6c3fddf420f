"""What `check` says of routes, and the example of one that learns its gates."""

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch import nn

import benchmark
from benchmark import Bernoulli, Draw, Route
from benchmark.training.learner import Network
from benchmark.training.lookup import resolve_method
from benchmark.training.setup import build_model
from tests.methods.kernel.support import assert_near, assert_same_gradients, twins
from tests.support import ROOT, config, easy_rows, problem, setup, without_kernel

EXAMPLE = f"{ROOT / 'benchmark/speed/variational_dropout.py'}:VariationalDropout"


@pytest.mark.parametrize("images", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_example_keeps_the_contract_with_no_warning(images, capsys):
    assert benchmark.check(EXAMPLE, images=images)
    assert {line.split()[0] for line in capsys.readouterr().out.splitlines()[:-1]} <= {"ok", "Compiling"}


def test_the_example_trains_in_the_kernel_as_in_pytorch():
    assert_same_gradients(twins(resolve_method(EXAMPLE), problem(width=19), lag=64, depth=3))


def test_the_example_trains_in_a_cohort_as_alone(monkeypatch):
    without_kernel(monkeypatch)
    recipe, rows = resolve_method(EXAMPLE), easy_rows()
    networks = [Network(config(recipe, depth=d, kl_weight=1 / d), d, rows) for d in (4, 2)]
    cohort, alone = setup(recipe).learner(networks), setup(recipe).learner(networks[1:])
    for learner in (cohort, alone):
        learner.advance(20)
    expected, found = (learner.states()[-1]["model/log_alpha"] for learner in (alone, cohort))
    assert_near(found, expected, 1e-4, "log_alpha")
    assert (found[0, :2] > -3.9).all() and (found[0, 2:] == -4).all()


@pytest.mark.parametrize("log_alpha", [-4.0, -1.0, 0.0, 2.0])
def test_the_examples_penalty_is_the_kl_from_the_log_uniform_prior(log_alpha):
    """That is E log|noise| - log(alpha) / 2, less its limit for a large alpha."""
    recipe, noise = resolve_method(EXAMPLE), stats.norm(1, np.exp(log_alpha / 2))
    model = build_model(recipe, problem(width=6), [config(recipe, depth=2, kl_weight=0.5)], [0])
    model.log_alpha.data.fill_(log_alpha)
    mean_log, _ = integrate.quad(lambda x: np.log(x) * (noise.pdf(x) + noise.pdf(-x)), 0, 30, points=[1])
    kl = mean_log - log_alpha / 2 + (np.euler_gamma + np.log(2)) / 2
    assert model.kl().item() / (0.5 * 2 * 6) == pytest.approx(kl, abs=0.01)


class Sound(benchmark.Method):
    supported_tasks = ("regression",)
    search_space = staticmethod(benchmark.built_in("dropout").search_space)

    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.add_setting("rate")
        self.gain = nn.Parameter(torch.ones(self.shape()))

    def shape(self):
        return self.networks, 1, self.problem.width

    def penalty(self):
        return self.gain.square().sum((1, 2))

    def spread(self):
        return self.rate

    def draw(self, draws, random):
        noise = random.normal(len(self.used) + 1, self.networks, draws, self.problem.width)
        return Draw(Route(self.used, after=1 + self.spread() * noise), self.penalty())


def own_loss(self, x, y, random):
    return 2 * Sound.loss(self, x, y, random)


SLIPS = {
    "layers first": {"shape": lambda self: (1, self.networks, 6)},
    "a setting times the penalty": {"penalty": lambda self: self.rate * Sound.penalty(self)},
    "the mean penalty": {"penalty": lambda self: Sound.penalty(self).mean()},
}


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ({"shape": lambda self: (self.networks, len(self.used), 6)}, "such as problem.max_depth"),
        ({"spread": lambda self: self.configs[0]["rate"]}, "depends on the parameters or the settings"),
        (SLIPS["layers first"] | {"loss": own_loss}, "gain is (1, 1, 6) for one network, and (1, 7, 6)"),
        (SLIPS["a setting times the penalty"] | {"loss": own_loss}, "have the shape (7, 1, 7)"),
        (SLIPS["the mean penalty"] | {"loss": own_loss}, "depends on the parameters or the settings"),
    ],
)
def test_a_route_that_would_be_wrong_in_its_cohort_trains_alone(slip, words, capsys):
    cls = type("Slip", (Sound,), slip | {"supported_tasks": ("regression",)})
    assert benchmark.check(cls)
    assert words in capsys.readouterr().out
    assert [setup(resolve_method(cls)).on(device).cohort_trials for device in ("cpu", "cuda")] == [1, 1]


def test_a_sound_route_with_its_own_loss_keeps_its_cohort():
    assert setup(resolve_method(type("Own", (Sound,), {"loss": own_loss}))).cohort_trials == 80


def test_a_gate_that_is_sized_by_its_cohort_is_searched_without_a_check(tmp_path, no_report):
    sized = {"shape": lambda self: (self.networks, len(self.used) + 1, 6), "loss": own_loss}
    run = {"dataset": "diabetes", "preset": "smoke", "workers": 1, "out": tmp_path}
    assert benchmark.run(type("Sized", (Sound,), sized), **run)["status"].tolist() == ["ok"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"loss": own_loss}, "it has its own loss."),
        (SLIPS["the mean penalty"], "its networks do not stay apart"),
    ],
)
def test_a_route_that_cannot_use_the_kernel_passes_and_is_told_why(change, reason, capsys):
    assert benchmark.check(type("Slow", (Sound,), change))
    warning = f"warning Slow trains in PyTorch, several times slower than in the kernel: {reason}"
    assert warning in capsys.readouterr().out


def test_the_documented_draw_of_bernoulli_gates_trains_in_the_kernel():
    page, names = (
        (ROOT / "docs/adding-a-method.md").read_text(),
        {"Draw": Draw, "Route": Route, "Bernoulli": Bernoulli},
    )
    exec(page.partition("### Learnt gates")[2].split("```")[1].removeprefix("python"), names)
    cls = type("Relaxed", (Sound,), {"draw": names["draw"], "logit": property(lambda self: self.gain)})
    assert_same_gradients(twins(resolve_method(cls), problem(), lag=64, depth=3))


def test_a_variant_may_change_the_values_of_its_parents_gates():
    class Louder(benchmark.built_in("dropout")):
        def draw(self, draws, random):
            route = self.sampled_route(super().draw(draws, random).route, draws, random)
            return Draw(Route(route.used, after=2 * route.after))

    assert_same_gradients(twins(resolve_method(Louder), problem(), lag=64, depth=3))
