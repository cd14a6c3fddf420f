"""Changes to whole batches of uint8 images, whose last two axes are height and width."""

import numpy as np
from scipy import ndimage, sparse

from benchmark.data.dataset import row_chunks


def rotate(images: np.ndarray, degrees: float) -> np.ndarray:
    """Counter-clockwise about the centre, bilinear, on the same canvas, filled with zeros."""
    height, width = images.shape[-2:]
    pixels = np.eye(height * width, dtype=np.float32).reshape(-1, height, width)
    turned = ndimage.rotate(pixels, degrees, axes=(1, 2), reshape=False, order=1, mode="grid-constant")
    matrix = sparse.csr_array(turned.reshape(len(pixels), -1))  # turning is linear in the pixels
    flat = images.reshape(-1, len(pixels))
    out = np.empty_like(flat)
    for rows in row_chunks(*flat.shape):
        out[rows] = np.rint(flat[rows] @ matrix)
    return out.reshape(images.shape)


def permute(images: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """One random permutation of the pixels, the same for all images."""
    flat = images.reshape(*images.shape[:-2], -1)
    return flat.take(generator.permutation(flat.shape[-1]), axis=-1).reshape(images.shape)


def corrupt_pixels(images: np.ndarray, share: float, generator: np.random.Generator) -> np.ndarray:
    """Each pixel is replaced with this probability by a uniform random value."""
    replaced = generator.random(images.shape, dtype=np.float32) < share
    return np.where(replaced, generator.integers(256, size=images.shape, dtype=np.uint8), images)
