"""The official image data sets: their files, and readers that trust a file's checksum for its format."""

import gzip
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmark.data.dataset import Augmentation
from benchmark.data.download import Archive, RemoteFile, fetch

_IDX_NAMES = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")

CLASSES = 10


def _idx_files(folder: str, hosts: tuple[str, ...], checksums: tuple[str, ...]) -> tuple[RemoteFile, ...]:
    names = [f"{name}-ubyte.gz" for name in _IDX_NAMES]
    return tuple(
        RemoteFile(f"{folder}/{name}", tuple(f"{host}/{name}" for host in hosts), checksum, gzipped=True)
        for name, checksum in zip(names, checksums, strict=True)
    )


def _tar_members(url: str, checksum: str, paths: str, members: dict[str, str]) -> dict[str, RemoteFile]:
    file = RemoteFile(url.rpartition("/")[2], (url,), checksum)
    archive = Archive(file, {paths.format(name): each for name, each in members.items()})
    return {name: archive[paths.format(name)] for name in members}


MNIST = _idx_files(
    "mnist",
    ("https://storage.googleapis.com/cvdf-datasets/mnist", "https://ossci-datasets.s3.amazonaws.com/mnist"),
    (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
)
FASHION_MNIST = _idx_files(
    "fashion-mnist",
    ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",),
    (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
)
SVHN = tuple(
    RemoteFile(f"svhn/{name}", (f"http://ufldl.stanford.edu/housenumbers/{name}",), checksum)
    for name, checksum in (
        ("train_32x32.mat", "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8"),
        ("test_32x32.mat", "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b"),
    )
)
CIFAR10 = _tar_members(
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    "cifar-10-batches-bin/{}.bin",
    {
        "data_batch_1": "cee916563c9f80d84e3cc88e17fdc0941787f1244f00a67874d45b261883ada5",
        "data_batch_2": "a591ca11fa1708a91ee40f54b3da4784ccd871ecf2137de63f51ada8b3fa57ed",
        "data_batch_3": "bbe8596564c0f86427f876058170b84dac6670ddf06d79402899d93ceea26f67",
        "data_batch_4": "014e562d6e23c72197cc727519169a60359f5eccd8945ad5a09d710285ff4e48",
        "data_batch_5": "755304fc0b379caeae8c14f0dac912fbc7d6cd469eb67a1029a08a39453a9add",
        "test_batch": "8e2eb146ae340b09e24670f29cabc6326dba54da8789dab6768acf480273f65b",
    },
)
CIFAR10_C = _tar_members(
    "https://zenodo.org/record/2535967/files/CIFAR-10-C.tar",
    "c72763e101c723b7c507b96205f7e938912a5d587376173b825850cf3cb876a7",
    "CIFAR-10-C/{}.npy",
    {
        "brightness": "0a81ef75e0b523c3383219c330a85d48",
        "contrast": "3c8262171c51307f916c30a3308235a8",
        "defocus_blur": "7d1322666342a0702b1957e92f6254bc",
        "elastic_transform": "9421657c6cd452429cf6ce96cc412b5f",
        "fog": "7b397314b5670f825465fbcd1f6e9ccd",
        "frost": "31f6ab3bce1d9934abfb0cc13656f141",
        "gaussian_blur": "c33370155bc9b055fb4a89113d3c559d",
        "gaussian_noise": "ecaf8b9a2399ffeda7680934c33405fd",
        "glass_blur": "7361fb4019269e02dbf6925f083e8629",
        "impulse_noise": "2090e01c83519ec51427e65116af6b1a",
        "pixelate": "0f14f7e2db14288304e1de10df16832f",
        "saturate": "1cfae0964219c5102abbb883e538cc56",
        "shot_noise": "3a7239bb118894f013d9bf1984be7f11",
        "spatter": "8a5a3903a7f8f65b59501a6093b4311e",
        "speckle_noise": "ef00b87611792b00df09c0b0237a1e30",
        "zoom_blur": "6ea8e63f1c5cdee1517533840641641b",
    },
)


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


_CIFAR = tuple(CIFAR10.values())
_CLOTHES = "T-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot"
_OBJECTS = "airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck"
_DIGITS = ImageSet(
    read_idx,
    train_files=MNIST[:2],
    test_files=MNIST[2:],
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
        train_files=FASHION_MNIST[:2],
        test_files=FASHION_MNIST[2:],
        credit="Xiao, Rasul and Vollgraf (2017)",
        classes=tuple(_CLOTHES.split(", ")),
    ),
    "svhn": ImageSet(
        read_svhn,
        train_files=SVHN[:1],
        test_files=SVHN[1:],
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
