"""Each row's own gradient, without a backward pass for each row."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.core.backbones.mlp import Dense
from methods.core.base import Method
from methods.core.randomness import Randomness

_SLOPE = nn.LeakyReLU().negative_slope


class RowGradients:
    """One pass in evaluation mode, in which each row has its own draw of any structure.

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
        self.inputs = {
            name: self._of_all(functional.pad(h.detach(), (0, 1), value=1.0))
            for name, (h, _) in layers.items()
        }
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
