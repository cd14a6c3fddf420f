"""Readers for the official image data sets. They read checked files, whose checksums vouch for their format."""

from __future__ import annotations

import gzip
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmark.data import download, image_files
from benchmark.data.dataset import Augmentation

CLASSES = 10
_CIFAR_BATCH = 10_000


@dataclass(frozen=True, eq=False)
class Labelled:
    images: np.ndarray
    """uint8, `(rows, channels, height, width)`."""
    labels: np.ndarray

    def __getitem__(self, rows: slice) -> Labelled:
        return Labelled(self.images[rows], self.labels[rows])


def read_idx(paths: Sequence[Path]) -> Labelled:
    """From gzipped images and labels. The fourth byte counts the axes, whose big-endian sizes come next."""
    arrays = []
    for content in (gzip.decompress(path.read_bytes()) for path in paths):
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        arrays.append(np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape))
    return Labelled(arrays[0][:, None], arrays[1].astype(np.int64))


def read_cifar(paths: Sequence[Path]) -> Labelled:
    """A record is a label byte and then the three planes."""
    records = np.concatenate([np.fromfile(path, np.uint8) for path in paths]).reshape(-1, 1 + 3 * 32 * 32)
    return Labelled(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].astype(np.int64))


def read_svhn(paths: Sequence[Path]) -> Labelled:
    """`X` is height x width x channels x rows, and the digit 0 has the label 10."""
    from scipy.io import loadmat

    arrays = loadmat(paths[0], variable_names=("X", "y"))
    return Labelled(arrays["X"].transpose(3, 2, 0, 1), arrays["y"].ravel().astype(np.int64) % CLASSES)


@dataclass(frozen=True)
class ImageSet:
    read: Callable[[Sequence[Path]], Labelled]
    train_files: tuple[download.RemoteFile, ...]
    test_files: tuple[download.RemoteFile, ...]
    train_images: int
    test_images: int
    shape: tuple[int, int, int]
    augmentation: Augmentation
    """The DUN paper's."""
    credit: str
    classes: tuple[str, ...] = tuple("0123456789")
    images_a_file: int | None = None

    def training(self, count: int | None = None) -> Labelled:
        """The first `count` images, from no more files than hold them."""
        files = math.ceil(count / self.images_a_file) if count and self.images_a_file else None
        return self.read([download.fetch(file) for file in self.train_files[:files]])[:count]

    def test(self, count: int | None = None) -> Labelled:
        return self.read([download.fetch(file) for file in self.test_files])[:count]


_CIFAR = tuple(image_files.CIFAR10.values())
_CLOTHES = (
    "T-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
)
_OBJECTS = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")

IMAGE_SETS = {
    "mnist": ImageSet(
        read_idx,
        train_files=image_files.MNIST[:2],
        test_files=image_files.MNIST[2:],
        train_images=60_000,
        test_images=10_000,
        shape=(1, 28, 28),
        augmentation=Augmentation(shift=2),
        credit="LeCun, Cortes and Burges",
    ),
    "fashion-mnist": ImageSet(
        read_idx,
        train_files=image_files.FASHION_MNIST[:2],
        test_files=image_files.FASHION_MNIST[2:],
        train_images=60_000,
        test_images=10_000,
        shape=(1, 28, 28),
        augmentation=Augmentation(shift=2),
        credit="Xiao, Rasul and Vollgraf (2017)",
        classes=_CLOTHES,
    ),
    "svhn": ImageSet(
        read_svhn,
        train_files=image_files.SVHN[:1],
        test_files=image_files.SVHN[1:],
        train_images=73_257,
        test_images=26_032,
        shape=(3, 32, 32),
        augmentation=Augmentation(shift=4),
        credit="Netzer et al. (2011), for non-commercial use",
    ),
    "cifar10": ImageSet(
        read_cifar,
        train_files=_CIFAR[:5],
        test_files=_CIFAR[5:],
        train_images=50_000,
        test_images=10_000,
        shape=(3, 32, 32),
        augmentation=Augmentation(shift=4, flip=True),
        credit="Krizhevsky (2009)",
        classes=_OBJECTS,
        images_a_file=_CIFAR_BATCH,
    ),
}


def read_cifar10_c(path: Path, severity: int, count: int) -> np.ndarray:
    """The first test images under one corruption. A file holds the whole test set at each severity in turn."""
    images = np.load(path, mmap_mode="r", allow_pickle=False)
    by_severity = images.reshape(5, -1, *images.shape[1:])
    return np.ascontiguousarray(by_severity[severity - 1, :count].transpose(0, 3, 1, 2))
