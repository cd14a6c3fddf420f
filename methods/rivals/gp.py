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
        kernel, _ = self._kernel(self.centres, self.centres)
        precision, pull = torch.eye(len(kernel), dtype=torch.float64), torch.zeros_like(kernel[0])
        self.root = cholesky(kernel + _JITTER * self.logs[0].exp() * precision)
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
            scaled, noise = x / self.logs[2:].exp(), self._noise(weights)
            with torch.no_grad():
                kernel, slope = self._kernel(x, x)
                root = cholesky(kernel + noise.diag())
                inverse = torch.cholesky_inverse(root)
                solved = inverse @ y
                by_entry = inverse.addr_(solved, solved, alpha=-1).div_(2)
                by_square = by_entry * slope
            # This has the marginal likelihood's gradient, and leaves autograd no work of the size rows x rows.
            squares = by_square.sum(1) @ scaled.square().sum(1) - (scaled * (by_square @ scaled)).sum()
            linear = self.logs[0] * (by_entry * kernel).sum() + by_entry.diagonal() @ noise + 2 * squares
            prior = self.config["pooling"] * (self.logs[2:] - self.logs[2:].mean()).square().sum() / 2
            (linear + prior).div(len(x)).backward()
            return (y @ solved / 2 + root.diagonal().log().sum() + prior.detach()) / len(x)

        search.step(objective)
        self.logs = free.detach().clamp(-20, 10)

    def _noise(self, weights: Tensor | float) -> Tensor:
        return self.logs[1].exp() / weights + self.floor + _JITTER * self.logs[0].exp()

    def _features(self, x: Tensor, weights: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """Whitened covariances `(centres, rows)`, and the variance of each row that they leave unexplained."""
        features = solve_triangular(self.root, self._kernel(self.centres, x)[0], upper=False)
        return features, (self.logs[0].exp() - features.square().sum(0)).clamp(min=0) + self._noise(weights)

    def _kernel(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """Give the kernel, and its derivative by the squared distance.

        It is Matérn's with a smoothness of 1/2, 3/2 or 5/2, or their limit, the squared exponential.
        """
        scales, smoothness = self.logs[2:].exp(), self.config["smoothness"]
        r = torch.cdist(a / scales, b / scales, compute_mode="donot_use_mm_for_euclid_dist")
        r *= r / 2 if smoothness == 3 else math.sqrt(2 * smoothness + 1)
        decay = (self.logs[0] - r).exp_()
        if smoothness == 0:
            return decay, (decay / (-2 * r)).masked_fill_(r == 0, 0)
        if smoothness == 3:
            return decay, decay / -2
        rough = decay.addcmul(r, decay)
        if smoothness == 1:
            return rough, -1.5 * decay
        return rough.addcmul(r * r, decay, value=1 / 3), -5 / 6 * rough
