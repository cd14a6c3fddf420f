"""Images from arrays and from folders, as uint8 rows x channels x height x width."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from analysis.report.formatting import counted
from benchmark.data.dataset import Remark, Schema, White, row_chunks
from benchmark.errors import InputError
from benchmark.reading import limits
from benchmark.reading.text import key, listing, quote, tidy

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_PART = re.compile(
    r"(.*[\W_])?(train(ing)?|val(id(ation)?)?|dev|eval(uation)?|test(ing)?|holdout|fold)([\W_].*|set|data|\d+)?"
)
_FEW_LEVELS = 64
"""Images that would keep fewer of the 256 levels are stretched."""
_SAMPLE_IMAGES, _SAMPLE_PIXELS = 200, 5000


def from_array(
    array: np.ndarray, source: str, trained: Schema | None = None
) -> tuple[Schema, np.ndarray, list[Remark]]:
    """Take grey, channels-first or channels-last images, for training or for a model with the schema `trained`."""
    remarks, shape = [], trained.image_shape if trained else None
    images = array[:, None] if array.ndim == 3 else array
    if images.ndim != 4 or images.dtype.kind not in "biuf" or 0 in images.shape[1:]:
        raise InputError(f"{source} has the shape {array.shape} and type {array.dtype}; pass pixels.")
    if images.shape[1:] != shape if shape else images.shape[1] > 4 >= images.shape[3]:
        images = images.transpose(0, 3, 1, 2)
        remarks.append(Remark("The last axis of the images was read as their channels."))
    if shape and images.shape[1:] != shape:
        raise InputError(f"{source} has images of the shape {array.shape[1:]}; the model needs {shape}.")
    schema = trained or Schema(image_shape=images.shape[1:], white=_white_of(images))
    if len(images) == 0 or (images.dtype == np.uint8 and not schema.levels):
        return schema, np.ascontiguousarray(images, dtype=np.uint8), remarks
    low, high, white = float(images.min()), float(images.max()), schema.white or _white_of(images) or 255
    if not trained and math.isfinite(high - low):
        sample = np.concatenate([_thinned(image) for image in images[:: len(images) // _SAMPLE_IMAGES + 1]])
        is_rounded = np.abs(sample * (255 / white) - np.rint(sample * (255 / white))).max() > 0.1
        is_lossy = is_rounded or 255 * (high - low) < white or low < 0 or high > white
        schema = replace(schema, levels=_levels(sample, white, is_lossy))
    if not math.isfinite(high - low) or not (schema.levels or 0 <= low <= high <= 255):
        raise InputError(f"{source} has pixels from {low:g} to {high:g}; scale them to 0-1 or to 0-255.")
    if high > white and not schema.levels:
        raise InputError(
            f"{source} has pixels up to {high:g}; scale them as the model's, which ran from 0 to 1."
        )
    levels = schema.levels or (0, white)
    pixels = np.empty(images.shape, dtype=np.uint8)
    for rows in row_chunks(len(images), images[0].size):
        pixels[rows] = _scaled(images[rows], levels)
    is_scaled = schema.levels or images.dtype.kind == "f"
    return schema, pixels, remarks + _scale_remarks(levels if is_scaled else None)


def _thinned(pixels: np.ndarray) -> np.ndarray:
    return pixels.ravel()[:: pixels.size // _SAMPLE_PIXELS | 1].astype(np.float64)


def _levels(sample: np.ndarray, white: float, is_lossy: bool) -> tuple[float, float] | None:
    """Give the values to stretch between, if the scale from 0 to `white` would lose what the pictures show."""
    low, high = np.quantile(sample, (0.001, 0.999))  # a few dead or hot pixels do not count
    if low == high:
        low, high = sample.min(), sample.max()
    fits = sample.min() >= 0 and sample.max() <= white
    if low == high or not is_lossy or (fits and 256 * (high - low) >= _FEW_LEVELS * white):
        return None
    return float(low - (high - low) / 8), float(high + (high - low) / 8)


def _scaled(values: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
    low, high = levels
    return np.rint((values - float(low)) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def _scale_remarks(levels: tuple[float, float] | None) -> list[Remark]:
    text = "Pixels were read on a scale of {:g} to {:g}, and rounded to 256 levels."
    return [Remark(text.format(*levels))] if levels else []


def _white_of(images: np.ndarray) -> White | None:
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
def _opened(file: Path) -> Iterator[ImageFile]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = tidy(str(error))
        raise InputError(f"Cannot read the image {str(file)!r} ({cause}); replace or remove it.") from error


def folder_names(folder: Path, files: Sequence[Path]) -> tuple[list[str], list[Remark]]:
    """Give each image's class: its sub-folder, or the one below if those are parts such as train and val."""
    paths = [file.relative_to(folder).parts[:-1] for file in files]
    tops = sorted({path[0] for path in paths if path})
    parts = [top for top in tops if _PART.fullmatch(key(top))]
    is_divided = len(parts) > max(1, len(tops) / 2)
    places = [path[0] if is_divided and path else "" for path in paths]
    if is_divided:
        paths = [path[2:] if len(path) > 2 and path[0] == path[1] else path[1:] for path in paths]
    if () in paths:
        raise InputError(
            f"{str(files[paths.index(())])!r} has no class; put each image in its class's sub-folder."
        )
    names = [path[0] for path in paths]
    folders = set(zip(places, names, strict=True))
    # The folders train/Cat and val/cat are one class, unless a part has both spellings.
    if len({(place, key(name)) for place, name in folders}) == len(folders):
        spellings = {key(name): name for _, name in sorted(folders)}
        names = [spellings[key(name)] for name in names]
    joined = Remark(f"Joined the folders {listing(tops)}; to test on one of them, give it as --test.")
    return names, [joined] if is_divided else []


def read_folder(files: Sequence[Path], source: str) -> tuple[Schema, np.ndarray, list[Remark]]:
    """Read images at their typical size, shrunk to the limit, with one channel if all are grey."""
    sizes, deep, channels, white = [], [], 1, 1
    for file in files:
        with _opened(file) as image:  # only its header is read
            has_tags = image.format != "PNG" or "exif" in image.info
            is_turned = has_tags and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes.append(image.size if is_turned else image.size[::-1])
            channels = max(channels, 1 if Image.getmodebase(image.mode) == "L" else 3)
            if _is_deep(image):
                deep.append(file)
                white = white if image.mode == "F" else 65535
    median = np.quantile(sizes, 0.5, axis=0, method="higher")
    typical = (size for size, _ in Counter(sizes).most_common() if (abs(np.log2(size / median)) < 1).all())
    size = next(typical, median)
    factor = min(1.0, limits.MAX_IMAGE_SIDE / max(size))
    schema = Schema(image_shape=(channels, *(max(1, round(side * factor)) for side in size)))
    limits.check_bytes(source, len(files) * math.prod(schema.row_shape))
    if deep:
        samples = [_thinned(_deep_values(file)) for file in deep[:: len(deep) // _SAMPLE_IMAGES + 1]]
        schema = replace(schema, levels=_levels(np.concatenate(samples), white, is_lossy=True))
    pixels, resized = read_images(files, schema)
    return schema, pixels, _scale_remarks(schema.levels) + resized_remarks(resized, schema.row_shape)


def _is_deep(image: ImageFile) -> bool:
    """Whether its pixels have more than 8 bits a channel."""
    return image.mode[0] in "IF" or any(re.search("RGB.?;16", str(tile.args)) for tile in image.tile)


def _deep_values(file: Path) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it gives the low one."""
    with _opened(file) as image, _opened(file) as again:
        if image.mode[0] in "IF":
            return np.nan_to_num(np.asarray(ImageOps.exif_transpose(image)), posinf=0, neginf=0)
        for place, tile in enumerate(again.tile):
            order, *others = tile.args if isinstance(tile.args, tuple) else [tile.args]
            opposite = str(order)[:-1] + ("L" if str(order)[-1] == "B" else "B")
            again.tile[place] = tile._replace(args=(opposite, *others))
        high, low = (np.asarray(ImageOps.exif_transpose(each), np.uint16) for each in (image, again))
        return 256 * high + low


def _picture(file: Path, levels: tuple[float, float] | None) -> Image.Image:
    """Give an image upright, with 8 bits a channel, and on white where it is transparent, unless that hides it."""
    with _opened(file) as opened:
        if _is_deep(opened):
            values = _deep_values(file)
            whole = (values.clip(0, 65535) // 256).astype(np.uint8)
            pixels = _scaled(values, levels or (0, 1)) if levels or values.dtype.kind == "f" else whole
            if opened.mode == "RGBA":
                pixels[..., 3] = whole[..., 3]
            image = Image.fromarray(pixels)
        else:
            image = ImageOps.exif_transpose(opened)
        if image.has_transparency_data:
            image = image.convert("RGBA")
            colour, opacity = np.split(np.asarray(image), [3], axis=2)
            is_hidden = opacity.any() and colour[opacity[..., 0] > 0].min() == 255
            ground = Image.new("RGBA", image.size, "black" if is_hidden else "white")
            image = Image.alpha_composite(ground, image)
        return image.convert("L" if Image.getmodebase(image.mode) == "L" else "RGB")


def read_images(files: Sequence[Path], schema: Schema) -> tuple[np.ndarray, int]:
    """Give the pixels, and how many images had to be resized."""
    channels, height, width = schema.row_shape
    if channels not in (1, 3):
        raise InputError(f"The model needs images with {channels} channels; pass them in an .npz file.")
    pixels, resized = np.empty((len(files), *schema.row_shape), dtype=np.uint8), 0
    for row, file in enumerate(files):
        image = _picture(file, schema.levels).convert("L" if channels == 1 else "RGB")
        if image.size != (width, height):
            image = image.resize((width, height), Image.Resampling.BILINEAR)
            resized += 1
        pixels[row] = np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
    return pixels, resized


def resized_remarks(resized: int, shape: tuple[int, ...]) -> list[Remark]:
    text = f"Resized {counted(resized, 'image')} to {shape[2]} x {shape[1]} pixels."
    return [Remark(text)] if resized else []
