"""The yardstick: one network, a DataLoader and stock AdamW. `bpd` is trained as the paper's code trains it."""

import itertools
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Beta, Categorical, Normal, RelaxedBernoulli, kl_divergence
from torch.utils.data import DataLoader, TensorDataset

from benchmark.learners.learner import Rows
from methods.problem import Config, Problem

_DRAWS = 5


class PlainNetwork(nn.Module, ABC):
    """Residual layers, dense or convolutional, and a linear head."""

    batch_norm = False

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__()
        self.problem, self.config, self.live_depth = problem, config, problem.max_depth
        self.layers = nn.ModuleList(map(self._layer, range(problem.max_depth)))
        self.head = nn.Linear(problem.width, problem.classes or 1)
        self.log_noise = nn.Parameter(torch.zeros(()))

    def _layer(self, number: int) -> nn.Module:
        width = self.problem.width
        inputs = width if number else self.problem.input_shape[0]
        if len(self.problem.input_shape) == 1:
            norm = [nn.BatchNorm1d(width)] if self.batch_norm else []
            return nn.Sequential(nn.Linear(inputs, width), nn.LeakyReLU(), *norm)
        convolution = nn.Conv2d(inputs, width, 3 if number else 5, padding="same")
        return nn.Sequential(
            convolution, nn.LeakyReLU(), nn.BatchNorm2d(width), *[nn.AvgPool2d(2)] * (not number)
        )

    def nll(self, h: Tensor, y: Tensor) -> Tensor:
        out = self.head(h if h.ndim == 2 else h.mean((2, 3)))
        if self.problem.classes:
            return -Categorical(logits=out).log_prob(y).mean()
        return -Normal(out.squeeze(1), self.log_noise.exp()).log_prob(y).mean()

    @abstractmethod
    def loss(self, x: Tensor, y: Tensor) -> Tensor: ...


class PlainBetaProcess(PlainNetwork):
    """A Python loop over five structure draws, each on the whole batch."""

    batch_norm = True

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.temperature = nn.Buffer(torch.tensor(config["temperature"]))
        self.prior = nn.Buffer(torch.tensor([config["alpha"], config["beta"]], dtype=torch.float32))
        self.log_a, self.log_b = (nn.Parameter(each.log().repeat(problem.max_depth)) for each in self.prior)

    def posterior(self) -> Beta:
        return Beta(self.log_a.exp(), self.log_b.exp())

    def forward(self, x: Tensor, draws: int) -> list[Tensor]:
        """The last hidden state under each draw."""
        pi = self.posterior().rsample((draws,)).cumprod(1)
        gates = RelaxedBernoulli(self.temperature, probs=pi).rsample((self.problem.width,)).permute(1, 2, 0)
        live = (gates.amax((0, 2)) > 0.01).nonzero()
        self.live_depth = int(live.max()) + 1 if len(live) else 1
        states = []
        for draw in gates.view(*gates.shape, *[1] * (x.ndim - 2)):
            h = self.layers[0](x) * draw[0]
            for k in range(1, self.live_depth):
                h = h + self.layers[k](h) * draw[k]
            states.append(h)
        return states

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        nll = torch.stack([self.nll(h, y) for h in self(x, _DRAWS)]).mean()
        return nll + kl_divergence(self.posterior(), Beta(*self.prior)).sum() / self.problem.rows


class PlainLoop:
    def __init__(
        self, network: PlainNetwork, rate: float, rows: Rows, batch_size: int, device: str = "cpu"
    ) -> None:
        self.network, self._device = network.to(device), device
        self._optimiser = torch.optim.AdamW(network.parameters(), lr=rate)
        data = TensorDataset(torch.from_numpy(rows.inputs), torch.from_numpy(rows.targets))
        loader = DataLoader(data, batch_size, shuffle=True, drop_last=True)
        self._batches = itertools.chain.from_iterable(itertools.repeat(loader))

    def train(self, steps: int) -> None:
        self.network.train()
        for x, y in itertools.islice(self._batches, steps):
            self._optimiser.zero_grad()
            self.network.loss(x.to(self._device), y.to(self._device)).backward()
            self._optimiser.step()

    @torch.no_grad()
    def predict(self, inputs: np.ndarray, draws: int) -> np.ndarray:
        """The mean over draws, for a `PlainBetaProcess` on a regression table."""
        states = self.network.eval()(torch.from_numpy(inputs), draws)
        return self.network.head(torch.stack(states)).mean((0, 2)).numpy()
