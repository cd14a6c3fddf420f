"""Changes to whole batches of uint8 images, whose last two axes are height and width.

The sixteen `CORRUPTIONS` have Hendrycks and Dietterich's (2019) settings for a side of 32 pixels. They imitate
CIFAR-10-C and do not reproduce it: the random draws differ, and frost and water are made up here. Each takes and
gives a batch `(rows, 3, side, side)` of values in [0, 1].
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb, rgb_to_hsv
from numpy import ndarray
from numpy.random import Generator
from scipy import ndimage, sparse

from benchmark.data.dataset import row_chunks

SEVERITIES = (1, 2, 3, 4, 5)
_WATER, _MUD, _ICE = np.array([(175, 238, 238), (63, 42, 20), (215, 230, 255)])[..., None, None] / 255


def rotate(images: ndarray, degrees: float) -> ndarray:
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


def permute(images: ndarray, generator: Generator) -> ndarray:
    """One random permutation of the pixels, the same for all images."""
    flat = images.reshape(*images.shape[:-2], -1)
    return flat.take(generator.permutation(flat.shape[-1]), axis=-1).reshape(images.shape)


def corrupt_pixels(images: ndarray, share: float, generator: Generator) -> ndarray:
    """Each pixel is replaced with this probability by a uniform random value."""
    replaced = generator.random(images.shape, dtype=np.float32) < share
    return np.where(replaced, generator.integers(256, size=images.shape, dtype=np.uint8), images)


def corrupt(images: ndarray, name: str, severity: int, generator: Generator) -> ndarray:
    """From uint8 to uint8."""
    change, settings = CORRUPTIONS[name]
    arguments = np.atleast_1d(settings[severity - 1]).tolist()
    out = np.empty_like(images)
    for rows in row_chunks(len(images), images[0].size):
        out[rows] = np.rint(255 * change(images[rows] / 255, generator, *arguments).clip(0, 1))
    return out


def _gaussian_noise(x: ndarray, generator: Generator, sd: float) -> ndarray:
    return generator.normal(x, sd)


def _shot_noise(x: ndarray, generator: Generator, photons: float) -> ndarray:
    return generator.poisson(x * photons) / photons


def _impulse_noise(x: ndarray, generator: Generator, share: float) -> ndarray:
    uniform = generator.random(x.shape)
    return np.where(uniform < share, uniform < share / 2, x)


def _speckle_noise(x: ndarray, generator: Generator, sd: float) -> ndarray:
    return x * generator.normal(1, sd, x.shape)


def _smooth(x: ndarray, sigma: float, mode: str = "nearest") -> ndarray:
    return ndimage.gaussian_filter(x, sigma, mode=mode, axes=(-2, -1))


def _gaussian_blur(x: ndarray, generator: Generator, sigma: float) -> ndarray:
    return _smooth(x, sigma)


def _defocus_blur(x: ndarray, generator: Generator, radius: float, sigma: float) -> ndarray:
    disk = (np.hypot(*np.mgrid[-2:3, -2:3]) <= radius).astype(float)
    kernel = ndimage.gaussian_filter(disk / disk.sum(), sigma, mode="constant", radius=1)
    return ndimage.convolve(x, kernel[None, None], mode="mirror")


def _glass_blur(x: ndarray, generator: Generator, sigma: float, rounds: float) -> ndarray:
    """Each pixel in turn changes places with itself or a neighbour above or to its left."""
    x, rows, side = _smooth(x, sigma), np.arange(len(x)), x.shape[-1]
    for _, i, j in np.ndindex(int(rounds), side - 2, side - 2):
        down, across = side - 1 - i, side - 1 - j
        up, left = generator.integers(2, size=(2, len(x)))
        here, there = (rows, slice(None), down, across), (rows, slice(None), down - up, across - left)
        x[here], x[there] = x[there], x[here]
    return _smooth(x, sigma)


def _resample(x: ndarray, matrix: ndarray) -> ndarray:
    return matrix @ x @ matrix.T


def _zoom_blur(x: ndarray, generator: Generator, greatest: float) -> ndarray:
    pixels, total = np.arange(x.shape[-1]), x.copy()
    zooms = np.arange(1, greatest + 0.005, 0.01)
    for zoom in zooms:
        sources = pixels.mean() + (pixels - pixels.mean()) / zoom
        total += _resample(x, (1 - abs(sources[:, None] - pixels)).clip(0))
    return total / (len(zooms) + 1)


def _plasma(count: int, side: int, decay: float, generator: Generator) -> ndarray:
    """Diamond-square fields within [0, 1], `(count, 1, side, side)`. Each halving divides the jitter by decay²."""
    field: ndarray = np.zeros((count, 1, 1))
    jitter = 1.0
    while field.shape[-1] < side:
        below, right = np.roll(field, -1, 1), np.roll(field, -1, 2)
        noise = generator.uniform(-jitter, jitter, (3, *field.shape))
        centres = (field + below + right + np.roll(below, -1, 2)) / 4 + noise[0]
        finer = np.empty((count, *(2 * size for size in field.shape[1:])))
        finer[:, ::2, ::2], finer[:, 1::2, 1::2] = field, centres
        finer[:, ::2, 1::2] = (field + right + centres + np.roll(centres, 1, 1)) / 4 + noise[1]
        finer[:, 1::2, ::2] = (field + below + centres + np.roll(centres, 1, 2)) / 4 + noise[2]
        field, jitter = finer, jitter / decay**2
    return _stretched(field[:, None, :side, :side])


def _stretched(field: ndarray) -> ndarray:
    field = field - field.min((2, 3), keepdims=True)
    return field / field.max((2, 3), keepdims=True)


def _fog(x: ndarray, generator: Generator, weight: float, decay: float) -> ndarray:
    peak = x.max((1, 2, 3), keepdims=True)
    return (x + weight * _plasma(len(x), x.shape[-1], decay, generator)) * peak / (peak + weight)


def _frost(x: ndarray, generator: Generator, kept: float, weight: float) -> ndarray:
    """The original overlays photographs. This texture is the ridges of a rough field, on a smooth one."""
    rough, smooth = (_plasma(len(x), x.shape[-1], decay, generator) for decay in (1.2, 2.0))
    return kept * x + weight * _ICE * (0.25 + 0.35 * smooth + 0.4 * (1 - abs(2 * rough - 1)) ** 4)


def _spatter(
    x: ndarray, generator: Generator, mean: float, sd: float, sigma: float, cut: float, mud: float
) -> ndarray:
    depth = (_smooth(generator.normal(mean, sd, x[:, :1].shape), sigma) - cut).clip(0)
    if not mud:
        return x + 0.5 * depth / depth.max((2, 3), keepdims=True).clip(1e-9) * _WATER
    cover = _smooth(np.sign(depth), 0.5)
    return x + cover * (cover > 0.8) * (_MUD - x)


def _change_hsv(x: ndarray, channel: int, factor: float, offset: float) -> ndarray:
    hsv = rgb_to_hsv(np.moveaxis(x, 1, -1))
    hsv[..., channel] = (hsv[..., channel] * factor + offset).clip(0, 1)
    return np.moveaxis(hsv_to_rgb(hsv), -1, 1)


def _brightness(x: ndarray, generator: Generator, added: float) -> ndarray:
    return _change_hsv(x, 2, 1, added)


def _saturate(x: ndarray, generator: Generator, factor: float, added: float) -> ndarray:
    return _change_hsv(x, 1, factor, added)


def _contrast(x: ndarray, generator: Generator, factor: float) -> ndarray:
    means = x.mean((2, 3), keepdims=True)
    return means + factor * (x - means)


def _elastic(x: ndarray, generator: Generator, scale: float, smoothing: float, jitter: float) -> ndarray:
    """An affine map that moves three corners of a central square, and then a smooth random displacement."""
    count, side = len(x), x.shape[-1]
    grid = np.mgrid[:side, :side].astype(float)
    corners = side // 2 + side // 3 * np.array([[1, 1], [1, -1], [-1, -1]])
    moved = corners + generator.uniform(-jitter * side, jitter * side, (count, 3, 2))
    back = np.linalg.solve(np.dstack([moved, np.ones((count, 3))]), np.broadcast_to(corners, moved.shape))
    noise = generator.uniform(-1, 1, (count, *grid.shape))
    points = grid + scale * side * _smooth(noise, smoothing * side, "reflect")
    sources = np.einsum("nij,nihw->jnhw", back[:, :2], points) + back[:, 2].T[..., None, None]
    places = [np.broadcast_to(np.arange(count)[:, None, None], sources[0].shape), *sources]
    return np.stack([ndimage.map_coordinates(x[:, c], places, order=1, mode="mirror") for c in range(3)], 1)


def _pixelate(x: ndarray, generator: Generator, share: float) -> ndarray:
    side = x.shape[-1]
    boxes = ((np.arange(side) + 0.5) * math.floor(share * side) / side).astype(int)
    together = boxes[:, None] == boxes
    return _resample(x, together / together.sum(1, keepdims=True))


_SPLASHES = ((0.62, 0.1, 0.7, 0.7, False), (0.65, 0.1, 0.8, 0.7, False), (0.65, 0.3, 1, 0.69, False))
_MUD_SPOTS = ((0.65, 0.1, 0.7, 0.69, True), (0.65, 0.1, 0.5, 0.68, True))
_WARPS = ((0, 0, 0.08), (0.05, 0.2, 0.07), (0.08, 0.06, 0.06), (0.1, 0.04, 0.05), (0.1, 0.03, 0.03))

CORRUPTIONS: dict[str, tuple[Callable[..., ndarray], tuple[Any, ...]]] = {
    "gaussian_noise": (_gaussian_noise, (0.04, 0.06, 0.08, 0.09, 0.1)),
    "shot_noise": (_shot_noise, (500, 250, 100, 75, 50)),
    "impulse_noise": (_impulse_noise, (0.01, 0.02, 0.03, 0.05, 0.07)),
    "speckle_noise": (_speckle_noise, (0.06, 0.1, 0.12, 0.16, 0.2)),
    "gaussian_blur": (_gaussian_blur, (0.4, 0.6, 0.7, 0.8, 1)),
    "defocus_blur": (_defocus_blur, ((0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1))),
    "glass_blur": (_glass_blur, ((0.05, 1), (0.25, 1), (0.4, 1), (0.25, 2), (0.4, 2))),
    "zoom_blur": (_zoom_blur, (1.05, 1.1, 1.15, 1.2, 1.25)),
    "fog": (_fog, ((0.2, 3), (0.5, 3), (0.75, 2.5), (1, 2), (1.5, 1.75))),
    "frost": (_frost, ((1, 0.2), (1, 0.3), (0.9, 0.4), (0.85, 0.4), (0.75, 0.45))),
    "spatter": (_spatter, _SPLASHES + _MUD_SPOTS),
    "brightness": (_brightness, (0.05, 0.1, 0.15, 0.2, 0.3)),
    "contrast": (_contrast, (0.75, 0.5, 0.4, 0.3, 0.15)),
    "saturate": (_saturate, ((0.3, 0), (0.1, 0), (1.5, 0), (2, 0.1), (2.5, 0.2))),
    "elastic_transform": (_elastic, _WARPS),
    "pixelate": (_pixelate, (0.95, 0.9, 0.85, 0.75, 0.65)),
}
