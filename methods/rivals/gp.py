"""A Gaussian process with a length scale for each column: exact on a small table, and sparse on a large one."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular

from methods.core.problem import Config, Problem
from methods.rivals.base import Rival
from search_spaces.rivals import gp

KERNEL_ROWS = 800
"""The most rows on whose marginal likelihood the kernel is fitted."""
CENTRES = 2000
"""The most inducing rows. With more rows than these, it is the FITC model of Snelson and Ghahramani (2006)."""
_STEPS, _CHUNK, _JITTER = 30, 4096, 1e-8


class GaussianProcess(Rival):
    title = "Gaussian process"
    supported_tasks = ("regression",)
    search_space = staticmethod(gp)

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.floor = problem.design.noise_floor**2
        columns = math.prod(problem.input_shape)
        # The logarithms of the signal's variance, of the noise's, and of each length scale.
        self.logs = torch.tensor([0, -3] + [0.5 * math.log(columns)] * columns, dtype=torch.float64)

    def _fit(self, x: np.ndarray, y: np.ndarray, effort: float, weights: np.ndarray | None) -> None:
        """A row's weight divides the variance of its noise."""
        order = torch.randperm(len(x))
        weighed = torch.from_numpy(np.ones(len(x)) if weights is None else weights)[order].clamp(min=_JITTER)
        inputs, targets = torch.from_numpy(x)[order], torch.from_numpy(y)[order]
        rows = math.ceil(KERNEL_ROWS * effort ** (1 / 3))
        self._fit_kernel(inputs[:rows], targets[:rows], weighed[:rows])
        self.centres = inputs[: math.ceil(CENTRES * math.sqrt(effort))]
        self.root = cholesky(self._covariance(self.centres, _JITTER * self.logs[0].exp()))
        precision, pull = torch.eye(len(self.root), dtype=torch.float64), torch.zeros_like(self.root[0])
        for some, values, own in zip(
            *(each.split(_CHUNK) for each in (inputs, targets, weighed)), strict=True
        ):
            features, variance = self._features(some, own)
            precision += (features / variance) @ features.T
            pull += features @ (values / variance)
        self.posterior = cholesky(precision)
        self.weights = torch.cholesky_solve(pull[:, None], self.posterior)[:, 0]

    def _predict(self, x: np.ndarray) -> dict[str, Tensor]:
        means, variances = [], []
        for some in torch.from_numpy(x).split(_CHUNK):
            features, variance = self._features(some)
            means.append(self.weights @ features)
            whitened = solve_triangular(self.posterior, features, upper=False)
            variances.append(variance + whitened.square().sum(0))
        return {"mean": torch.cat(means), "std": torch.cat(variances).sqrt()}

    def _fit_kernel(self, x: Tensor, y: Tensor, weights: Tensor) -> None:
        free = self.logs.clone().requires_grad_()
        search = torch.optim.LBFGS([free], max_iter=_STEPS, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            search.zero_grad()
            self.logs = free.clamp(-20, 10)
            covariance = self._covariance(x, self._noise(weights))
            inverse = torch.cholesky_inverse(root := cholesky(covariance.detach()))
            solved = inverse @ y
            prior = self.config["pooling"] * (self.logs[2:] - self.logs[2:].mean()).square().sum() / 2
            # The marginal likelihood's gradient in closed form costs a third of the factorisation's own.
            ((covariance * (inverse - solved.outer(solved))).sum() / 2 + prior).div(len(x)).backward()
            return (y @ solved / 2 + root.diagonal().log().sum() + prior.detach()) / len(x)

        search.step(objective)
        self.logs = free.detach().clamp(-20, 10)

    def _noise(self, weights: Tensor | float) -> Tensor:
        return self.logs[1].exp() / weights + self.floor + _JITTER * self.logs[0].exp()

    def _features(self, x: Tensor, weights: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """Whitened covariances `(centres, rows)`, and the variance of each row that they leave unexplained."""
        features = solve_triangular(self.root, self._kernel(self.centres, x), upper=False)
        return features, (self.logs[0].exp() - features.square().sum(0)).clamp(min=0) + self._noise(weights)

    def _covariance(self, x: Tensor, noise: Tensor) -> Tensor:
        return self._kernel(x, x) + noise * torch.eye(len(x), dtype=x.dtype)

    def _kernel(self, a: Tensor, b: Tensor) -> Tensor:
        """Matérn's with a smoothness of 1/2, 3/2 or 5/2, or its limit, the squared exponential."""
        scales, smoothness = self.logs[2:].exp(), self.config["smoothness"]
        distance = torch.cdist(a / scales, b / scales, compute_mode="donot_use_mm_for_euclid_dist")
        if smoothness == 3:
            return (self.logs[0] - distance.square() / 2).exp()
        r = math.sqrt(2 * smoothness + 1) * distance
        polynomial = 1 if smoothness == 0 else 1 + r if smoothness == 1 else 1 + r + r * r / 3
        return (self.logs[0] - r).exp() * polynomial
