"""The official image data sets: their files, and readers that trust a file's checksum for its format."""

import gzip
import math
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmark.data.dataset import Augmentation
from benchmark.data.download import Archive, RemoteFile, fetch

CLASSES = 10


def _files(
    folder: str, files: dict[str, str], hosts: Sequence[str] = (), archive: dict[str, str] | None = None
) -> tuple[RemoteFile, ...]:
    """Give the files of an entry of image_files.toml."""
    if archive:
        tar = RemoteFile(archive["url"].rpartition("/")[2], (archive["url"],), archive["sha256"])
        members = Archive(tar, {f"{folder}/{name}": checksum for name, checksum in files.items()})
        return tuple(members[path] for path in members.members)
    return tuple(
        RemoteFile(
            f"{folder}/{name}", tuple(f"{host}/{name}" for host in hosts), checksum, name.endswith(".gz")
        )
        for name, checksum in files.items()
    )


_ENTRIES = tomllib.loads(Path(__file__).with_name("image_files.toml").read_text("utf-8"))
_FILES = {name: _files(**entry) for name, entry in _ENTRIES.items()}
CIFAR10_C = {Path(file.path).stem: file for file in _FILES["cifar10-c"]}
"""By the name of the corruption."""


@dataclass(frozen=True, eq=False)
class Labelled:
    images: np.ndarray
    """uint8, `(rows, channels, height, width)`."""
    labels: np.ndarray

    def __getitem__(self, rows: slice) -> "Labelled":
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
    train_files: tuple[RemoteFile, ...]
    test_files: tuple[RemoteFile, ...]
    train_images: int
    test_images: int
    shape: tuple[int, int, int]
    augmentation: Augmentation
    credit: str
    classes: tuple[str, ...] = tuple("0123456789")
    images_a_file: int | None = None

    def training(self, count: int | None = None) -> Labelled:
        """The first `count` images, from no more files than hold them."""
        files = math.ceil(count / self.images_a_file) if count and self.images_a_file else None
        return self.read([fetch(file) for file in self.train_files[:files]])[:count]

    def test(self, count: int | None = None) -> Labelled:
        return self.read([fetch(file) for file in self.test_files])[:count]


_CLOTHES = "T-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot"
_OBJECTS = "airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck"
_DIGITS = ImageSet(
    read_idx,
    train_files=_FILES["mnist"][:2],
    test_files=_FILES["mnist"][2:],
    train_images=60_000,
    test_images=10_000,
    shape=(1, 28, 28),
    augmentation=Augmentation(shift=2),
    credit="LeCun, Cortes and Burges",
)

IMAGE_SETS = {
    "mnist": _DIGITS,
    "fashion-mnist": replace(
        _DIGITS,
        train_files=_FILES["fashion-mnist"][:2],
        test_files=_FILES["fashion-mnist"][2:],
        credit="Xiao, Rasul and Vollgraf (2017)",
        classes=tuple(_CLOTHES.split(", ")),
    ),
    "svhn": ImageSet(
        read_svhn,
        train_files=_FILES["svhn"][:1],
        test_files=_FILES["svhn"][1:],
        train_images=73_257,
        test_images=26_032,
        shape=(3, 32, 32),
        augmentation=Augmentation(shift=4),
        credit="Netzer et al. (2011), for non-commercial use",
    ),
    "cifar10": ImageSet(
        read_cifar,
        train_files=_FILES["cifar10"][:5],
        test_files=_FILES["cifar10"][5:],
        train_images=50_000,
        test_images=10_000,
        shape=(3, 32, 32),
        augmentation=Augmentation(shift=2, flip=True),
        credit="Krizhevsky (2009)",
        classes=tuple(_OBJECTS.split(", ")),
        images_a_file=10_000,
    ),
}


def read_cifar10_c(path: Path, severity: int, count: int) -> np.ndarray:
    """The first test images under one corruption. A file holds the whole test set at each severity in turn."""
    images = np.load(path, mmap_mode="r", allow_pickle=False)
    by_severity = images.reshape(5, -1, *images.shape[1:])
    return np.ascontiguousarray(by_severity[severity - 1, :count].transpose(0, 3, 1, 2))
