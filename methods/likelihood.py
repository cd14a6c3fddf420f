"""The likelihood that all methods share: Gaussian on standardised targets, or categorical."""

import math

import torch
from torch import Tensor, nn

from methods.problem import Config, Design, Problem

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Likelihood(nn.Module):
    """Turns a network's outputs, `(..., problem.outputs)`, into a loss and a prediction.

    For regression, output 0 is the mean. The noise scale is learnt, starts at 1 and has a floor. Where the
    configuration's `per_input_noise` is 1, output 1 moves its logarithm. `problem.design` holds both limits.

    Takes one configuration, or one for each network of a cohort; the outputs' first axis is then `networks`.
    """

    per_input: Tensor
    log_floor, reach = math.log(Design.noise_floor), Design.noise_reach  # for a module pickled without them

    def __init__(self, problem: Problem, *configs: Config) -> None:
        super().__init__()
        self.regression = problem.task == "regression"
        self.log_floor, self.reach = math.log(problem.design.noise_floor), problem.design.noise_reach
        if self.regression:
            self.log_noise = nn.Parameter(torch.zeros(len(configs)))
            flags = torch.tensor([float(config["per_input_noise"]) for config in configs])
            self.register_buffer("per_input", flags, persistent=False)

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The negative log-likelihood of each row; `targets` broadcasts against `outputs[..., 0]`."""
        if not self.regression:
            labels = targets.expand(outputs.shape[:-1]).unsqueeze(-1)
            return -outputs.log_softmax(-1).gather(-1, labels).squeeze(-1)
        mean, log_scale = self._gaussian(outputs)
        residual = (targets - mean) / log_scale.exp()
        return torch.addcmul(log_scale + _HALF_LOG_TWO_PI, residual, residual, value=0.5)

    def predictive(self, outputs: Tensor) -> dict[str, Tensor]:
        """`mean` and `std`, or `probs`."""
        if not self.regression:
            return {"probs": outputs.softmax(-1)}
        mean, log_scale = self._gaussian(outputs)
        return {"mean": mean, "std": log_scale.exp()}

    def _gaussian(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = outputs.unbind(-1)
        shape = (-1,) + (1,) * (mean.ndim - 1)
        shift = (raw / self.reach).tanh()
        shared, per_input = self.log_noise.view(shape), self.per_input.view(shape)
        log_scale = torch.addcmul(shared, per_input, shift, value=self.reach)
        return mean, log_scale.clamp(min=self.log_floor)
