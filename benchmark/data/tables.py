"""The published tables of catalog.toml, and how their files are read.

Each file is known by its checksum, so nothing is inferred here, and how users' files are read moves no score.
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmark.data.dataset import Column, Schema, TaskType, numbered
from benchmark.data.download import RemoteFile

_SEPARATORS = {".txt": None, ".tsv": "\t", ".csv": ","}


@dataclass(frozen=True)
class Description:
    """What is known of a data set without reading it."""

    task: TaskType
    rows: int
    features: int
    splits: int
    credit: str
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class PublishedTable(Description):
    """An entry of catalog.toml. Columns count from 0, and the first `features` of them beside the target are inputs."""

    path: str
    urls: list[str]
    sha256: str
    target: int
    categories: list[int] | tuple[()] = ()
    """The columns whose values are names. All others hold numbers."""
    header: bool = False
    """Whether the first line of a delimited file names the columns."""

    @property
    def file(self) -> RemoteFile:
        return RemoteFile(self.path, tuple(self.urls), self.sha256)

    def read(self, path: Path) -> tuple[Schema, np.ndarray, np.ndarray]:
        """Give the schema, the raw inputs, and the targets as the file has them."""
        names, cells = self._columns(path)
        positions = [each for each in range(len(names)) if each != self.target][: self.features]
        columns, inputs = [], np.empty((len(cells[0]), self.features))
        for feature, position in enumerate(positions):
            column, values = Column(names[position]), cells[position]
            if position in self.categories:
                labels, values = labelled(values)
                column = Column(names[position], "category", labels)
            columns.append(column)
            inputs[:, feature] = values
        schema = Schema(tuple(columns), named=names != numbered(len(names)), header=names)
        return schema, inputs, cells[self.target]

    def _columns(self, path: Path) -> tuple[tuple[str, ...], list[np.ndarray]]:
        """Give the names of all columns, and the values of each."""
        if path.suffix == ".arff":
            from scipy.io.arff import loadarff  # slow to import

            records = loadarff(path)[0]
            return records.dtype.names, [records[name] for name in records.dtype.names]
        separator = _SEPARATORS[Path(path.name.removesuffix(".gz")).suffix]
        cells = list(np.loadtxt(path, delimiter=separator, skiprows=int(self.header), unpack=True))
        if not self.header:
            return numbered(len(cells)), cells
        names = np.loadtxt(path, str, delimiter=separator, max_rows=1, quotechar='"')
        return tuple(map(str.strip, names)), cells


def labelled(values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Give the distinct values in rising order, as text, and each row's position among them."""
    labels, codes = np.unique(values, return_inverse=True)
    return tuple(label.removesuffix(".0") for label in labels.astype(str).tolist()), codes


TABLES = {
    suite: {name: PublishedTable(**entry) for name, entry in entries.items()}
    for suite, entries in tomllib.loads(Path(__file__).with_name("catalog.toml").read_text("utf-8")).items()
}
"""By suite, and then by name."""
