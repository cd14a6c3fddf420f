"""The yardstick: `bpd` trained in the ordinary way, which is also how the paper's code trains it.

One network, a Python loop over five structure draws, batch norm, a DataLoader and stock AdamW.
"""

import itertools

import torch
from torch import Tensor, nn
from torch.distributions import Beta, Normal, RelaxedBernoulli, kl_divergence
from torch.utils.data import DataLoader, TensorDataset

from benchmark.training.learner import Rows
from methods.problem import Config, Problem

_DRAWS = 5


class PlainNetwork(nn.Module):
    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__()
        self.problem, self.temperature = problem, torch.tensor(config["temperature"])
        self.prior = Beta(config["alpha"], config["beta"])
        self.log_a = nn.Parameter(self.prior.concentration1.log().repeat(problem.max_depth))
        self.log_b = nn.Parameter(self.prior.concentration0.log().repeat(problem.max_depth))
        self.log_noise = nn.Parameter(torch.zeros(()))
        inputs = [problem.input_shape[0]] + [problem.width] * (problem.max_depth - 1)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(size, problem.width), nn.LeakyReLU(), nn.BatchNorm1d(problem.width))
            for size in inputs
        )
        self.head = nn.Linear(problem.width, 1)
        self.live_depth = 0

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        posterior = Beta(self.log_a.exp(), self.log_b.exp())
        pi = posterior.rsample((_DRAWS,)).cumprod(1)
        gates = RelaxedBernoulli(self.temperature, probs=pi).rsample((self.problem.width,)).permute(1, 2, 0)
        live = (gates.amax((0, 2)) > 0.01).nonzero()
        self.live_depth = int(live.max()) + 1 if len(live) else 1
        nll = []
        for draw in gates:
            h = self.layers[0](x) * draw[0]
            for k in range(1, self.live_depth):
                h = h + self.layers[k](h) * draw[k]
            nll.append(-Normal(self.head(h).squeeze(1), self.log_noise.exp()).log_prob(y).mean())
        return torch.stack(nll).mean() + kl_divergence(posterior, self.prior).sum() / self.problem.rows


class PlainLoop:
    def __init__(self, problem: Problem, config: Config, rows: Rows, batch_size: int) -> None:
        self.network = PlainNetwork(problem, config)
        self._optimiser = torch.optim.AdamW(self.network.parameters(), lr=config["learning_rate"])
        data = TensorDataset(torch.from_numpy(rows.inputs), torch.from_numpy(rows.targets))
        loader = DataLoader(data, batch_size, shuffle=True, drop_last=True)
        self._batches = itertools.chain.from_iterable(itertools.repeat(loader))

    def train(self, steps: int) -> None:
        for x, y in itertools.islice(self._batches, steps):
            self._optimiser.zero_grad()
            self.network.loss(x, y).backward()
            self._optimiser.step()
