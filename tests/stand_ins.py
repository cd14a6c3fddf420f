"""Small files in the official image formats, made from scikit-learn's digits."""

import gzip
import hashlib
from dataclasses import replace

import numpy as np
from scipy.io import savemat
from sklearn.datasets import load_digits

from benchmark.data.download import RemoteFile
from benchmark.data.image_sets import IMAGE_SETS, Labelled

TRAIN = 1500


def digits(shape):
    small, labels = load_digits(return_X_y=True)
    margin = (shape[1] - 24) // 2
    grey = np.pad(np.kron(small.reshape(-1, 8, 8) * 15, np.ones((3, 3))), ((0, 0), *[(margin, margin)] * 2))
    tints = np.array([1, 0.7, 0.4])[: shape[0], None, None]
    return Labelled((grey[:, None] * tints).astype(np.uint8), labels)


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + np.array(array.shape, ">u4").tobytes()
        + array.astype(np.uint8).tobytes()
    )


def install(folder, patch, test_shift=0):
    """Make them the built-in image sets. `test_shift` rolls the test labels."""

    def write(file, content):
        path = folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            savemat(path, content)
            content = path.read_bytes()
        path.write_bytes(gzip.compress(content, 1) if file.gzipped else content)
        address = (f"http://127.0.0.1:9/{file.path}",)
        return RemoteFile(file.path, address, hashlib.sha256(content).hexdigest(), file.gzipped)

    def contents(name, part, files):
        if name == "svhn":
            return [
                {"X": part.images.transpose(2, 3, 1, 0), "y": np.where(part.labels, part.labels, 10)[:, None]}
            ]
        if name == "cifar10":
            records = np.c_[part.labels, part.images.reshape(len(part.labels), -1)].astype(np.uint8)
            return [batch.tobytes() for batch in np.split(records, len(files))]
        return [idx(part.images[:, 0]), idx(part.labels)]

    patch.setenv("BENCHMARK_DATA", str(folder))
    patch.setenv("BENCHMARK_CACHE", str(folder / "cache"))
    for name, official in IMAGE_SETS.items():
        whole = digits(official.shape)
        train, test = whole[:TRAIN], whole[TRAIN:]
        parts = {"train_files": train, "test_files": Labelled(test.images, np.roll(test.labels, test_shift))}
        files = {
            key: tuple(map(write, getattr(official, key), contents(name, part, getattr(official, key))))
            for key, part in parts.items()
        }
        sizes = {"train_images": TRAIN, "test_images": len(test.labels)}
        each = official.images_a_file and TRAIN // 5
        patch.setitem(IMAGE_SETS, name, replace(official, **files, **sizes, images_a_file=each))
