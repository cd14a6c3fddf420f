"""The direction in which Muon (Jordan et al., 2024) moves the filters of a convolution."""

import torch
from torch import Tensor

from methods.core.model import Slot

_QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan's coefficients of s, s^3 and s^5, for a singular value s


def is_filter(slot: Slot) -> bool:
    """Say whether a parameter holds a convolution's filters, in our backbone or in a user's module."""
    return slot.parameter.ndim == 4 and slot.name.endswith(".weight") and not slot.structural


def direction(momentum: Tensor, iterations: int) -> Tensor:
    """Bring the singular values of each layer's matrix of filters near 1. The shape is `(layers, filters, ...)`."""
    matrices = momentum.flatten(2)
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if is_tall else matrices
    wide = wide / torch.linalg.matrix_norm(wide, keepdim=True).clamp(min=1e-20)
    linear, cubic, quintic = _QUINTIC
    # Each iteration of Newton and Schulz multiplies by a polynomial of the Gram matrix. That matrix is the smaller,
    # so the factors are gathered there and applied once.
    gram = wide.bmm(wide.mT)
    product = identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device).expand_as(gram)
    for _ in range(iterations):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic).add_(identity, alpha=linear)
        product, gram = factor.bmm(product), factor.bmm(gram).bmm(factor)
    wide = product.bmm(wide)
    return (wide.mT if is_tall else wide).reshape(momentum.shape)
