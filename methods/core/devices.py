"""Small arrays that a training step sends from the host."""

import numpy as np
import torch
from torch import Tensor


def send(array: np.ndarray | Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A copy from ordinary memory would wait for all that a GPU has queued; one from pinned memory does not."""
    if isinstance(array, Tensor):
        return array.to(device, dtype)
    tensor = torch.as_tensor(array, dtype=dtype)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
