"""The likelihood that all methods share: Gaussians on standardised targets, or a categorical."""

import math

import torch
from torch import Tensor, nn

from methods.core.problem import Config, Problem

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Likelihood(nn.Module):
    """Turns a network's outputs, `(..., problem.outputs)`, into a loss and a prediction.

    Two outputs are a mean, and a shift of the logarithm of a learnt noise scale, which starts at 1 and has a floor.
    More are the means, the shifts and the logits of a mixture, whose components have a learnt scale of their own.
    Where the configuration's `per_input_noise` is 0, only the mean counts. `problem.design` holds the constants.

    Takes one configuration, or one for each network of a cohort; the outputs' first axis is then `networks`.
    """

    per_input: Tensor
    log_floor, reach = math.log(1e-4), 3.0  # what a module that was pickled without them was trained with

    def __init__(self, problem: Problem, *configs: Config) -> None:
        super().__init__()
        self.regression, design = problem.task == "regression", problem.design
        self.log_floor = math.log(design.noise_floor)
        self.reach, self.mean_share = design.noise_reach, design.mean_share
        if self.regression:
            shape = (len(configs), 2) if design.components > 1 else (len(configs),)
            self.log_noise = nn.Parameter(torch.zeros(shape))
            flags = [float(config["per_input_noise"]) for config in configs]
            self._any_per_input = any(flags)
            self.register_buffer("per_input", torch.tensor(flags), persistent=False)

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The negative log-likelihood of each row; `targets` broadcasts against `outputs[..., 0]`."""
        if not self.regression:
            labels = targets.expand(outputs.shape[:-1]).unsqueeze(-1)
            return -outputs.log_softmax(-1).gather(-1, labels).squeeze(-1)
        if outputs.shape[-1] == 2:
            return _gaussian_nll(*self._gaussian(outputs), targets)
        log_shares, means, log_scales = self._mixture(outputs)
        mean = (log_shares.exp() * means).sum(-1)
        single = _gaussian_nll(mean, self._shared_log_scale(mean), targets)
        mixed = -(log_shares - _gaussian_nll(means, log_scales, targets.unsqueeze(-1))).logsumexp(-1)
        return single + _by_network(self.per_input, mean) * (1 - self.mean_share) * (mixed - single)

    def predictive(self, outputs: Tensor) -> dict[str, Tensor]:
        """`mean` and `std`, or `probs`.

        A mixture adds its components' `shares`, and their `offsets` from that mean and their `spreads`, both in
        units of that std. So the three stay true if a caller shifts the mean or scales the std.
        """
        if not self.regression:
            return {"probs": outputs.softmax(-1)}
        if outputs.shape[-1] == 2:
            mean, log_scale = self._gaussian(outputs)
            return {"mean": mean, "std": log_scale.exp()}
        log_shares, means, log_scales = self._mixture(outputs)
        shares = log_shares.exp()
        mean = (shares * means).sum(-1, keepdim=True)
        shared, mixes = self._shared_log_scale(mean).exp(), _by_network(self.per_input, mean) > 0
        if not self._any_per_input:
            return {"mean": mean[..., 0], "std": shared.expand_as(mean)[..., 0]}
        offsets, scales = (means - mean) * mixes, torch.where(mixes, log_scales.exp(), shared)
        std = (shares * (offsets * offsets + scales * scales)).sum(-1, keepdim=True).sqrt()
        shape = {"shares": shares, "offsets": offsets / std, "spreads": scales / std}
        return {"mean": mean[..., 0], "std": std[..., 0], **shape}

    def _gaussian(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = outputs.unbind(-1)
        shared, per_input = _by_network(self._log_noise(0), mean), _by_network(self.per_input, mean)
        log_scale = torch.addcmul(shared, per_input, (raw / self.reach).tanh(), value=self.reach)
        return mean, log_scale.clamp(min=self.log_floor)

    def _mixture(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        means, raw, logits = outputs.chunk(3, -1)
        log_scales = _by_network(self._log_noise(1), raw) + self.reach * (raw / self.reach).tanh()
        return logits.log_softmax(-1), means, log_scales.clamp(min=self.log_floor)

    def _shared_log_scale(self, like: Tensor) -> Tensor:
        return _by_network(self._log_noise(0), like).clamp(min=self.log_floor)

    def _log_noise(self, which: int) -> Tensor:
        return self.log_noise.view(len(self.log_noise), -1)[:, which]


def _by_network(values: Tensor, like: Tensor) -> Tensor:
    return values.view((-1,) + (1,) * (like.ndim - 1))


def _gaussian_nll(mean: Tensor, log_scale: Tensor, targets: Tensor) -> Tensor:
    residual = (targets - mean) / log_scale.exp()
    return torch.addcmul(log_scale + _HALF_LOG_TWO_PI, residual, residual, value=0.5)
