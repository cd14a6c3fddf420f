"""Images from arrays and from folders, as uint8 rows x channels x height x width."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from analysis.report.formatting import counted
from benchmark.data.dataset import Remark, White, row_chunks
from benchmark.errors import InputError
from benchmark.reading import limits
from benchmark.reading.text import listing, quote, tidy

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_ORIENTATION = 274
"""The EXIF tag whose values 5 to 8 swap height and width."""


def from_array(
    array: np.ndarray, source: str, shape: tuple[int, ...] | None = None, white: int | None = None
) -> tuple[np.ndarray, list[Remark]]:
    """Take grey, channels-first or channels-last images. `shape` and `white` are those that a model expects."""
    remarks = []
    images = array[:, None] if array.ndim == 3 else array
    if images.ndim != 4 or images.dtype.kind not in "biuf" or 0 in images.shape[1:]:
        raise InputError(
            f"{source} has the shape {array.shape} and type {array.dtype}; pass images of numbers."
        )
    if images.shape[1:] != shape if shape else images.shape[1] > 4 >= images.shape[3]:
        images = images.transpose(0, 3, 1, 2)
        remarks.append(Remark("The last axis of the images was read as their channels."))
    if shape and images.shape[1:] != shape:
        raise InputError(f"{source} has images of the shape {array.shape[1:]}; the model needs {shape}.")
    if images.dtype == np.uint8 or len(images) == 0:
        return np.ascontiguousarray(images, dtype=np.uint8), remarks
    low, high = float(images.min()), float(images.max())
    if not 0 <= low <= high <= 255:
        raise InputError(f"{source} has pixels from {low:g} to {high:g}; scale them to 0-1 or to 0-255.")
    white = white or white_of(images) or 255
    if high > white:
        raise InputError(
            f"{source} has pixels up to {high:g}, but the model's ran from 0 to 1; scale them alike."
        )
    factor = 255 / white
    if images.dtype.kind == "f":
        remarks.append(Remark(f"Pixels were read on a scale of 0-{white}, and rounded to 256 levels."))
    pixels = np.empty(images.shape, dtype=np.uint8)
    for rows in row_chunks(len(images), images[0].size):
        pixels[rows] = np.rint(images[rows] * factor)
    return pixels, remarks


def white_of(images: np.ndarray) -> White | None:
    """The scale on which a model of these images reads new arrays. None leaves it to each: 0-255, or floats to 1."""
    is_fraction = images.dtype.kind in "bf"
    if images.max() <= 1:
        return 1 if is_fraction else 255
    return 255 if is_fraction else None


def image_files(folder: Path) -> tuple[list[Path], list[Remark]]:
    """The images at any depth, sorted by path, and a remark on other files. Hidden names do not count."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot open {error.filename!r}: {error.strerror}; check its permissions.")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [  # a link to a folder above would never end
            name for name in folders if not _hidden(name) and not here.is_relative_to((here / name).resolve())
        ]
        files += [Path(parent, name) for name in names if not _hidden(name)]
    files.sort(key=lambda file: file.parts)
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    if not images:
        kinds = " ".join(SUFFIXES)
        raise InputError(f"{quote(str(folder))} holds no images ({kinds}); for a table, name its file.")
    others = [file.relative_to(folder).as_posix() for file in files if file.suffix.lower() not in SUFFIXES]
    return images, [Remark(f"Skipped files that are not images: {listing(others, 5)}.")] if others else []


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = tidy(str(error))
        raise InputError(f"Cannot read the image {str(file)!r} ({cause}); replace or remove it.") from error


def common_shape(files: Sequence[Path]) -> tuple[int, ...]:
    """The commonest size, shrunk to the limit; one channel if all are grey. Reads headers alone."""
    sizes: Counter[tuple[int, int]] = Counter()
    channels = 1
    for file in files:
        with _opened(file) as image:
            turned = image.format != "PNG" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
            sizes[(image.width, image.height) if turned else (image.height, image.width)] += 1
            channels = max(channels, 1 if Image.getmodebase(image.mode) == "L" else 3)
    size = sizes.most_common(1)[0][0]
    factor = min(1.0, limits.MAX_IMAGE_SIDE / max(size))
    return channels, *(max(1, round(side * factor)) for side in size)


def read_images(files: Sequence[Path], shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """The pixels, upright and on white where transparent, and how many images had to be resized."""
    channels, height, width = shape
    if channels not in (1, 3):
        raise InputError(f"The model needs images with {channels} channels; pass them in an .npz file.")
    pixels, resized = np.empty((len(files), *shape), dtype=np.uint8), 0
    for row, file in enumerate(files):
        with _opened(file) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode == "F":
                raise ValueError("its pixels are floating-point numbers")
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert("L" if channels == 1 else "RGB")
            if image.size != (width, height):
                image = image.resize((width, height), Image.Resampling.BILINEAR)
                resized += 1
            pixels[row] = np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
    return pixels, resized


def resized_remarks(resized: int, shape: tuple[int, ...]) -> list[Remark]:
    text = f"Resized {counted(resized, 'image')} to {shape[2]} x {shape[1]} pixels."
    return [Remark(text)] if resized else []
