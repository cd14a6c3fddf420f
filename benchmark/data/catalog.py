"""The built-in data sets and suites."""

import math
import pkgutil
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmark.data import download
from benchmark.data.dataset import Dataset, Remark, Schema
from benchmark.data.image_sets import CIFAR10_C, IMAGE_SETS
from benchmark.data.predefined import GAP_FILES, scoringbench
from benchmark.data.splittings import Official, Standard, split_dataset
from benchmark.data.tables import TABLES, Description, labelled
from benchmark.errors import InputError
from benchmark.protocol import Protocol

_TABLES = TABLES["uci"] | TABLES["tables"]

DATASETS: dict[str, Description] = {
    "diabetes": Description("regression", 442, 10, 20, "Efron et al. (2004), scikit-learn"),
    "digits": Description("classification", 1797, 64, 20, "Alpaydin and Kaynak (1998), scikit-learn"),
    **_TABLES,
} | {
    name: Description("classification", s.train_images + s.test_images, math.prod(s.shape), 1, s.credit)
    for name, s in IMAGE_SETS.items()
}

FILES: dict[str, tuple[download.RemoteFile, ...]] = {name: (table.file,) for name, table in _TABLES.items()}
FILES |= {name: each.train_files + each.test_files for name, each in IMAGE_SETS.items()}
FILES |= {f"uci-gap:{name}": FILES[name] + files for name, files in GAP_FILES.items()}
FILES["cifar10-c"] = tuple(CIFAR10_C.values())  # only the shift study reads it


@dataclass(frozen=True)
class Suite:
    datasets: tuple[str, ...]
    splitting: str | None = None
    """`module:Class` of a `Splitting` for its tables, in place of their own."""


SUITES = {
    "demo": Suite(("diabetes", "digits")),
    "uci": Suite(tuple(TABLES["uci"])),
    "uci-gap": Suite(tuple(TABLES["uci"]), "benchmark.data.predefined:Gap"),
    "tables": Suite(tuple(TABLES["tables"])),
    "images": Suite(tuple(IMAGE_SETS)),
}
_MOST_SPLITS = 20


def members(suite: str) -> list[str]:
    """Its data sets, by names that `load` takes."""
    return [f"{suite}:{name}" if SUITES[suite].splitting else name for name in SUITES[suite].datasets]


def plain_name(name: str) -> str:
    """As a run records it."""
    return name.rpartition(":")[2] if knows(name) else name


def knows(name: str) -> bool:
    """`SUITE:NAME` is a data set with that suite's splitting."""
    suite, _, member = name.rpartition(":")
    return name in DATASETS or (suite in SUITES and member in SUITES[suite].datasets)


def describe(name: str) -> Description:
    if name not in DATASETS:
        raise InputError(f"Unknown data set {name!r}; choose from {', '.join(DATASETS)}, or give a file.")
    return DATASETS[name]


def locate(name: str) -> list[Path | None]:
    """Where an intact copy of each file is, without downloading. For `demo` it is scikit-learn's data folder."""
    return list(map(download.locate, FILES[name])) if name in FILES else [_bundled_folder(name)]


def fetch(name: str) -> list[Path]:
    """Like `locate`, but download what has no copy."""
    return list(map(download.fetch, FILES[name])) if name in FILES else [_bundled_folder(name)]


def load(
    name: str, protocol: Protocol, train_images: int | None = None, test_images: int | None = None
) -> Dataset:
    """A built-in data set with all its splits. Of images, the first so many of each part."""
    suite, _, name = name.rpartition(":")
    if name in IMAGE_SETS:
        return _load_images(name, protocol, train_images, test_images)
    description = describe(name)
    schema, inputs, targets = _TABLES[name].read(fetch(name)[0]) if name in _TABLES else _bundled(name)
    classes, targets = (
        ((), targets.astype(np.float64)) if description.task == "regression" else labelled(targets)
    )
    splitting = scoringbench(len(targets)) if name in TABLES["tables"] else Standard()
    count = description.splits
    if suite and (way := SUITES[suite].splitting):
        splitting, count = pkgutil.resolve_name(way).of(name), _MOST_SPLITS
    dataset = split_dataset(name, schema, inputs, targets, classes, splitting, count, protocol)
    return replace(dataset, note=description.note, built_in=True)


def _load_images(name: str, protocol: Protocol, train_images: int | None, test_images: int | None) -> Dataset:
    """One split: the official one, whose last training images validate."""
    source = IMAGE_SETS[name]
    train, test = source.training(train_images), source.test(test_images)
    count, schema = len(train.labels), Schema(image_shape=source.shape, named=False)
    targets = np.concatenate([train.labels, test.labels])
    inputs = np.empty((len(targets), *source.shape), np.uint8)
    np.concatenate([train.images, test.images], out=inputs)
    note = f"{count:,} of the {source.train_images:,} training images, "
    note += f"and {len(test.labels):,} of the {source.test_images:,} test images."
    dataset = split_dataset(name, schema, inputs, targets, source.classes, Official(count), 1, protocol)
    dataset = replace(dataset, note=note, remarks=(Remark(note),))
    return replace(dataset, built_in=True, augmentation=source.augmentation)


def _bundled(name: str) -> tuple[Schema, np.ndarray, np.ndarray]:
    from sklearn.datasets import load_diabetes, load_digits

    # The scaled version of diabetes was scaled on all rows, test rows included.
    bundle = load_diabetes(scaled=False) if name == "diabetes" else load_digits()
    return Schema.numeric(bundle.data.shape[1]), np.ascontiguousarray(bundle.data), bundle.target


def _bundled_folder(name: str) -> Path:
    describe(name)
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise InputError("The demo data sets come with scikit-learn; install it.")
    return Path(package.origin).parent / "datasets" / "data"
