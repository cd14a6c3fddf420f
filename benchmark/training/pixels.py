"""Scales and augments whole batches of uint8 images, on their device."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark.data.dataset import Augmentation
from benchmark.data.encoder import Pixels
from methods.core.devices import send


def as_inputs(values: Tensor, pixels: Pixels) -> Tensor:
    """Values of any other type than uint8 are inputs already."""
    if values.dtype != torch.uint8:
        return values
    if len(pixels.means) == 1:
        return values.float().sub_(pixels.means[0]).div_(pixels.scales[0] or np.inf)
    by_channel = np.array([pixels.means, [scale or np.inf for scale in pixels.scales]])[..., None, None]
    means, scales = send(by_channel, values.device, torch.float32)
    return values.float().sub_(means).div_(scales)


def augmented(images: Tensor, augmentation: Augmentation, generator: np.random.Generator) -> Tensor:
    """Each image, on the last three axes, gets its own move and flip.

    What moves in is a reflection. Black margins, which no test image has, would bias a network's global mean.
    """
    flat, shift = images.flatten(0, -4), augmentation.shift
    if shift:
        windows = pad(flat, (shift,) * 4, "reflect").unfold(2, flat.shape[2], 1).unfold(3, flat.shape[3], 1)
        down, across = send(generator.integers(2 * shift + 1, size=(2, len(flat))), flat.device)
        flat = windows[torch.arange(len(flat), device=flat.device), :, down, across]
    if augmentation.flip:
        flat = torch.where(
            send(generator.random((len(flat), 1, 1, 1)) < 0.5, flat.device), flat.flip(-1), flat
        )
    return flat.reshape(images.shape)
