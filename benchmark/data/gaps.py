"""The gap splits of Foong et al. (2019): split i tests on the middle third of the rows, in the order of input i.

They are read from the DUN paper's files. Most have ties at a gap's edge, where a sort would give other rows.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from analysis.report.formatting import counted
from benchmark.data import download
from benchmark.data.dataset import Split
from benchmark.data.given import Given, holding_out
from benchmark.data.splittings import Splitting

DUN = "https://raw.githubusercontent.com/cambridge-mlg/DUN/4fc85182f911d48c0de8b71f901866f42f7955e4"
FILES = {
    name: tuple(
        download.RemoteFile(
            f"uci/{name}/gap/index_test_{column}.txt",
            (f"{DUN}/experiments/data/UCI_for_sharing/gap/{name}/data/index_test_{column}.txt",),
            sha256,
        )
        for column, sha256 in enumerate(checksums)
    )
    for name, checksums in json.loads(Path(__file__).with_name("gap_checksums.json").read_bytes()).items()
}


@dataclass(frozen=True, eq=False)
class Gap(Splitting):
    tests: tuple[np.ndarray, ...]

    identity = "gap"

    @classmethod
    def of(cls, name: str) -> Gap:
        return cls(tuple(np.loadtxt(download.fetch(file), dtype=np.int64) for file in FILES[name]))

    @property
    def keys(self) -> tuple[np.ndarray, ...]:
        return self.tests

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        pairs = tuple(holding_out(test, len(inputs)) for test in self.tests)
        return Given(self.identity, pairs).splits(inputs, classes, percent)

    def caveat(self, found: int) -> str:
        distinct = len({np.sort(test).tobytes() for test in self.tests[:found]})
        if distinct == found:
            return ""
        sets = counted(distinct, "different set")
        return f"Its {found} gap splits hold out only {sets} of rows, so standard errors over them are too small."
