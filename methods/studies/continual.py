"""Methods that learn tasks one after another, with one shared head and no task label."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.bpd import LOG_BOUNDS, BetaProcessDropout
from methods.core.backbones.base import Route
from methods.core.backbones.mlp import Dense
from methods.core.base import Draw, Method
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from methods.dropout import MCDropout
from search_spaces import continual

_SLOPE = nn.LeakyReLU().negative_slope
_DEPENDENT = 1e-7
"""Directions of the stored gradients with a smaller share of the top eigenvalue are left out."""
_REOPENED = math.log(2.0)  # of a and of b


class Continual(Method):
    """A method that is told when tasks begin and end, but never which task a row is from."""

    uses_weight_decay = False
    learning_rates = continual.LEARNING_RATES

    def begin_task(self, rates: Sequence[float]) -> None:
        """Hear each network's learning rate for the coming task."""

    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        """Keep what will protect the task just learnt, from a random sample of it, `(networks, rows, ...)`."""


class SGD(Continual):
    """It protects nothing, as in Mirzadeh et al., NeurIPS 2020."""

    title = "SGD"
    search_space = staticmethod(continual.plain)
    samples = False

    def draw(self, draws: int, random: Randomness) -> Draw:
        return Draw(Route(self.used))


class SGDWithDropout(Continual, MCDropout):
    """Standard dropout: it predicts with the mean weights."""

    title = "SGD with dropout"
    search_space = staticmethod(continual.dropout)
    training_draws = None
    samples = False

    def predict(self, x: Tensor, draws: int, random: Randomness, **options: Any) -> dict[str, Tensor]:
        return super().predict(x, draws, random, **{"mean_weights": True, **options})


class RowGradients:
    """Each row's own gradient comes from one pass in evaluation mode, with its own draw of any structure.

    A row's gradient for a dense layer's weights is the outer product of the layer's input, with a 1 for the bias,
    and the gradient at its output before the activation. Both are `(networks, rows, units)`, by parameter name.
    """

    def __init__(self, model: Method, x: Tensor, random: Randomness) -> None:
        self._networks, rows = x.shape[:2]
        seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

        def watch(module: nn.Module, arguments: tuple[Tensor], output: Tensor) -> None:
            if isinstance(module, Dense):
                seen[module] = arguments[0], output

        model.eval()
        # The hook is global because a layer may be created during the pass.
        with nn.modules.module.register_module_forward_hook(watch), torch.enable_grad():
            self.logits: Tensor = model(x.unsqueeze(1), rows, random).outputs.squeeze(1)
        layers = {f"{name}.weight": seen[module] for name, module in model.named_modules() if module in seen}
        with_bias = {name: functional.pad(h.detach(), (0, 1), value=1.0) for name, (h, _) in layers.items()}
        self.inputs = {name: self._of_all(h) for name, h in with_bias.items()}
        self._outputs = {name: output for name, (_, output) in layers.items()}
        self._head = list(seen.values())[-1][1]

    def deltas(self, of: Tensor, weights: Tensor) -> dict[str, Tensor]:
        """The output factors of the gradient of each row's `(of * weights).sum()`, `of` coming from `logits`."""
        gradients = torch.autograd.grad(of, list(self._outputs.values()), weights, retain_graph=True)
        return {
            name: self._of_all(g if output is self._head else torch.where(output > 0, g, g * _SLOPE))
            for (name, output), g in zip(self._outputs.items(), gradients, strict=True)
        }

    def _of_all(self, factor: Tensor) -> Tensor:
        """Networks that did not reach a layer get zeros."""
        return functional.pad(factor.squeeze(1), (0, 0, 0, 0, 0, self._networks - len(factor)))


def fisher(model: Method, x: Tensor, random: Randomness) -> dict[str, Tensor]:
    """The diagonal Fisher information of the weights: the mean over rows of sum_c p_c (d log p_c / d theta)^2."""
    rows = RowGradients(model, x, random)
    with torch.enable_grad():
        log_probabilities = rows.logits.log_softmax(-1)
    roots = (log_probabilities.detach() / 2).exp()
    by_class = [rows.deltas(log_probabilities, roots * only) for only in torch.eye(roots.shape[-1]).to(roots)]
    return {
        name: inputs.square().mT @ torch.stack([each[name] for each in by_class]).square().sum(0) / x.shape[1]
        for name, inputs in rows.inputs.items()
    }


class Consolidating(Continual):
    """Elastic weight consolidation (Kirkpatrick et al., PNAS 2017) adds (strength / 2) sum_t F_t (theta - theta_t)^2.

    Up to a constant, that sum is one quadratic about the F-weighted mean of the theta_t. Its curvature is capped
    at 1 / rate, beyond which a step would overshoot that mean and training could diverge.
    """

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self._importance: dict[str, Tensor] = {}
        self._anchors: dict[str, Tensor] = {}
        self._curvatures: dict[str, Tensor] = {}

    @torch.no_grad()
    def constrain_gradients(self) -> None:
        """Add the penalty's gradient, also for a layer that this pass did not reach."""
        for name, curvature in self._curvatures.items():
            weight = self.get_parameter(name)
            pull = (weight - self._anchors[name]).mul_(curvature)
            weight.grad = pull if weight.grad is None else weight.grad.add_(pull)

    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        for name, information in fisher(self, x, random).items():
            value = self.get_parameter(name).detach()
            total = self._importance[name] = self._importance.get(name, 0.0) + information
            share = torch.where(total > 0, information / total, 1.0)
            self._anchors[name] = self._anchors.get(name, value).lerp(value, share)
        super().end_task(x, y, random)

    def begin_task(self, rates: Sequence[float]) -> None:
        for name, total in self._importance.items():
            strengths = total.new_tensor([config["strength"] for config in self.configs]).view(-1, 1, 1)
            self._curvatures[name] = (strengths * total).minimum(1 / total.new_tensor(rates).view(-1, 1, 1))


class EWC(Consolidating, SGD):
    title = "EWC"
    search_space = staticmethod(continual.ewc)


class OGD(SGD):
    """Each step is orthogonal to the gradients of the true class's logit, stored for rows of the earlier tasks.

    This is Farajtabar et al., AISTATS 2020. The gradients G are kept as their two factors for each layer, and their
    orthonormal basis as the coefficients C of C^T G. That is Gram-Schmidt at a hundredth of the memory.
    """

    title = "OGD"

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.factors: dict[str, tuple[Tensor, Tensor]] = {}
        self.coefficients: Tensor | None = None

    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        count = int(self.configs[0]["stored_gradients"])
        rows = RowGradients(self, x[:, :count], random)
        true_class = functional.one_hot(y[:, :count], self.problem.classes).to(x)
        for name, deltas in rows.deltas(rows.logits, true_class).items():
            inputs = rows.inputs[name]
            old_inputs, old_deltas = self.factors.get(name, (inputs[:, :0], deltas[:, :0]))
            self.factors[name] = torch.cat([old_inputs, inputs], 1), torch.cat([old_deltas, deltas], 1)

        gram = torch.stack([_products(a) * _products(d) for a, d in self.factors.values()]).sum(0)
        values, vectors = torch.linalg.eigh(gram.nan_to_num(0, 0, 0))  # a diverged network must fail alone
        scales = torch.where(values > _DEPENDENT * values[:, -1:], values.rsqrt(), 0.0)
        self.coefficients = (vectors * scales.unsqueeze(1)).to(x)

    @torch.no_grad()
    def constrain_gradients(self) -> None:
        if self.coefficients is None:
            return
        gradients = {name: self.get_parameter(name).grad for name in self.factors}
        layers = [(each, *self.factors[name]) for name, each in gradients.items() if each is not None]
        overlaps = [(inputs @ gradient).mul_(deltas).sum(2) for gradient, inputs, deltas in layers]
        amounts = self.coefficients @ (self.coefficients.mT @ torch.stack(overlaps).sum(0).unsqueeze(2))
        for gradient, inputs, deltas in layers:
            gradient.baddbmm_(inputs.mT, deltas * amounts, alpha=-1)


def _products(factor: Tensor) -> Tensor:
    return factor.double() @ factor.double().mT


class ContinualBPD(Continual, BetaProcessDropout):
    """Each task's prior over the stick weights is the last task's posterior. Nothing protects the weights.

    This is equation (14) of K C, Li and Gilany, NeurIPS 2021. Its KL over gates is 0, since given the stick weights
    both tasks' gates have one distribution. If a task ends with a network's last layer in use, that network gets
    another, which starts at the first prior.
    """

    title = "Beta-process dropout"
    search_space = staticmethod(continual.beta_process)

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self._first_prior = self.prior.clone()
        self.levels = [problem.max_depth] * self.networks
        """Each network's own truncation level. Its layers beyond that, which cohort mates have, are kept shut."""

    @torch.no_grad()
    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        growing = [i for i, structure in enumerate(self.structures()) if structure.depth >= self.levels[i]]
        log_posterior: Tensor = self.log_posterior
        if any(self.levels[i] == self.problem.max_depth for i in growing):
            shut = log_posterior.new_tensor(LOG_BOUNDS).view(1, 2, 1).expand(self.networks, -1, -1)
            log_posterior = torch.cat([log_posterior, shut], 2)
        for i in growing:
            log_posterior[i, :, self.levels[i]] = self._first_prior[i, :, 0].log()
            self.levels[i] += 1
        self.log_posterior = nn.Parameter(log_posterior.detach())
        self.prior, self.problem = self.posterior(), replace(self.problem, max_depth=max(self.levels))


class FreshPrior(ContinualBPD):
    """Our ablation has no equation (14): every task has the first task's prior."""

    title = "Without equation 14"

    @torch.no_grad()
    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        super().end_task(x, y, random)
        for network, level in enumerate(self.levels):
            self.prior[network, :, :level] = self._first_prior[network]


class Growing(Consolidating, ContinualBPD):
    """In our variant each task reopens the first shut layer at Beta(2, 2), and earlier weights are protected as in EWC.

    Under equation (14) alone a shut layer gets no gradient and is the next task's prior, so it never opens.
    """

    title = "Reopening a layer, with EWC"
    search_space = staticmethod(continual.growing)

    def begin_task(self, rates: Sequence[float]) -> None:
        super().begin_task(rates)
        if not self._importance:  # the first task
            return
        for network, structure in enumerate(self.structures()):
            layer = min(int(structure.depth), self.levels[network] - 1)
            self.log_posterior.data[network, :, layer] = _REOPENED
        self.prior = self.posterior().detach()
