"""MNIST (LeCun, Cortes and Burges), from its four official files."""

import gzip
from dataclasses import dataclass

import numpy as np

from benchmark.data import download

_HOSTS = (
    "https://storage.googleapis.com/cvdf-datasets/mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist",
)
_CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
FILES = tuple(
    download.RemoteFile(f"mnist/{name}", tuple(f"{host}/{name}" for host in _HOSTS), sha256)
    for name, sha256 in _CHECKSUMS.items()
)
CLASSES = 10


@dataclass(frozen=True, eq=False)
class Digits:
    images: np.ndarray
    """uint8, `(rows, 28, 28)`."""
    labels: np.ndarray

    def __getitem__(self, rows: slice) -> "Digits":
        return Digits(self.images[rows], self.labels[rows])


def load() -> tuple[Digits, Digits]:
    """The training and the test images. Their checksums vouch for their format."""
    arrays = [_from_idx(gzip.decompress(download.fetch(file).read_bytes())) for file in FILES]
    return Digits(arrays[0], arrays[1].astype(np.int64)), Digits(arrays[2], arrays[3].astype(np.int64))


def _from_idx(content: bytes) -> np.ndarray:
    """The fourth byte counts the axes, whose big-endian sizes come before the values."""
    axes = content[3]
    shape = np.frombuffer(content, ">u4", axes, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)
