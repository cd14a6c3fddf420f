"""Each baseline as it is ordinarily written, with one draw for each batch or row. They serve only to be timed."""

import math

import torch
from torch import Tensor, nn
from torch.distributions import Bernoulli, Kumaraswamy, RelaxedBernoulli, RelaxedOneHotCategorical
from torch.nn import functional

from benchmark.speed.plain_loop import PlainNetwork
from methods.bal import size_mask
from methods.distributions import binary_concrete_kl
from methods.ibp import kumaraswamy_kl
from methods.problem import Config, Problem


class _Member(PlainNetwork):
    """One network of an ensemble."""

    def branch(self, layer: int, h: Tensor) -> Tensor:
        return self.layers[layer](h)

    def hidden(self, x: Tensor) -> Tensor:
        h = self.branch(0, x)
        for layer in range(1, len(self.layers)):
            h = h + self.branch(layer, h)
        return h

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.nll(self.hidden(x), y)


class _Dropout(_Member):
    def branch(self, layer: int, h: Tensor) -> Tensor:
        return functional.dropout(self.layers[layer](h), self.config["rate"])


class _Concrete(_Member):
    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.logits = nn.Parameter(torch.full((problem.max_depth + 1,), -math.log(9)))

    def dropped(self, layer: int, h: Tensor) -> Tensor:
        logit = self.logits[layer]
        return h * (1 - torch.sigmoid((logit + torch.rand_like(h).logit(1e-7)) / 0.1)) / (1 - logit.sigmoid())

    def branch(self, layer: int, h: Tensor) -> Tensor:
        return self.layers[layer](self.dropped(layer, h))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        weights = [module.weight for module in self.modules() if isinstance(module, nn.Linear)]
        norms = torch.stack([weight.square().sum() for weight in weights])
        inputs, drops = torch.tensor([weight.shape[1] for weight in weights]), Bernoulli(logits=self.logits)
        penalty = (
            self.config["length_scale"] ** 2 * norms / (2 * (1 - drops.probs)) - inputs * drops.entropy()
        )
        return self.nll(self.dropped(-1, self.hidden(x)), y) + penalty.sum() / self.problem.rows


class _IndianBuffet(_Member):
    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.log_a = nn.Parameter(torch.full((problem.max_depth, problem.width), math.log(4)))
        self.log_b = nn.Parameter(torch.zeros(problem.max_depth, problem.width))

    def branch(self, layer: int, h: Tensor) -> Tensor:
        pi = Kumaraswamy(self.log_a[layer].exp(), self.log_b[layer].exp()).rsample()
        return self.layers[layer](h) * RelaxedBernoulli(torch.tensor(0.1), probs=pi).rsample((len(h),))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        kl = kumaraswamy_kl(self.log_a.exp(), self.log_b.exp(), torch.tensor(self.config["concentration"]))
        return super().loss(x, y) + kl.sum() / self.problem.rows


class _ArchitectureLearning(PlainNetwork):
    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.prior = torch.tensor([config["prior_size"], math.log(0.25), 0.0])
        self.posterior = nn.Parameter(self.prior.repeat(problem.max_depth, 1))
        self.temperature = torch.tensor(config["temperature"])

    def sizes(self, parameters: Tensor) -> RelaxedOneHotCategorical:
        shares = torch.arange(1, self.problem.width + 1) / self.problem.width
        logits = -0.5 * ((shares - parameters[..., :1]) / parameters[..., 1:2].exp()) ** 2
        return RelaxedOneHotCategorical(self.temperature, logits=logits, validate_args=False)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        sizes, prior = self.sizes(self.posterior).base_dist, self.sizes(self.prior).base_dist
        log_size = sizes.rsample()
        masks = size_mask(log_size.exp())
        skips = RelaxedBernoulli(self.temperature, logits=self.posterior[:, 2]).rsample()
        h = self.layers[0](x) * masks[0]
        for k in range(1, len(self.layers)):
            h = skips[k] * h + (1 - skips[k]) * masks[k] * self.layers[k](h)
        kl = sizes.log_prob(log_size) - prior.log_prob(log_size)
        kl = kl.sum() + binary_concrete_kl(self.posterior[1:, 2], self.prior[2]).sum()
        return self.nll(h, y) + kl / self.problem.rows


class _StochasticDepth(PlainNetwork):
    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        h, blocks = self.layers[0](x), len(self.layers) - 1
        for k in range(1, blocks + 1):
            if torch.rand(()) < 1 - k / blocks * (1 - self.config["survival"]):
                h = h + self.layers[k](h)
        return self.nll(h, y)


class _DepthUncertainty(PlainNetwork):
    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.stem = nn.Linear(problem.input_shape[0], problem.width)
        self.layers[0] = self._layer(1)
        self.logits = nn.Parameter(torch.zeros(problem.max_depth + 1))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        states = [self.stem(x)]
        for layer in self.layers:
            states.append(states[-1] + layer(states[-1]))
        nll, log_q = torch.stack([self.nll(h, y) for h in states]), self.logits.log_softmax(0)
        return log_q.exp() @ (nll + (log_q + math.log(len(states))) / self.problem.rows)


PLAIN_BASELINES: dict[str, type[PlainNetwork]] = {
    "dropout": _Dropout,
    "concrete": _Concrete,
    "ibp": _IndianBuffet,
    "bal": _ArchitectureLearning,
    "sdepth": _StochasticDepth,
    "dun": _DepthUncertainty,
    "ensemble": _Member,
}
