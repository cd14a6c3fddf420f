"""Times the reading of a clean CSV beside pandas, and gives the peak memory: `python -m results.scripts.reading`."""

import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmark.protocol import PROTOCOL
from benchmark.reading.user import load_file

ROWS, COLUMNS = 200_000, 51


def write(path: Path, blocks: int) -> None:
    generator = np.random.default_rng(0)
    with path.open("wb") as stream:
        for block in range(blocks):
            table = pa.table({f"c{i}": generator.normal(size=ROWS).round(6) for i in range(COLUMNS)})
            pa.csv.write_csv(table, stream, pa.csv.WriteOptions(include_header=not block))


def main() -> None:
    readers = {"ours": partial(load_file, protocol=PROTOCOL, target="c0", splits=1), "pandas": pd.read_csv}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        write(path, 1)
        for name, read in readers.items():
            seconds = []
            for _ in range(3):
                start = time.process_time()
                read(path)
                seconds.append(time.process_time() - start)
            print(f"{ROWS:,} rows, {name}: {np.median(seconds):.2f} s")
        write(path, 5)
        readers["ours"](path)
    print(
        f"{5 * ROWS:,} rows, ours: a peak of {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


if __name__ == "__main__":
    main()
