"""Compares this checkout with another commit, bit for bit: scores, journals, predictions, models and studies.

Both sides run on this machine, into build/net. The other side is kept, and is made again only when the cases, the
installed packages or the processor change. Some cases need the UCI tables and the images of `data`.
"""

import argparse
import hashlib
import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

import torch

from tests.net.cases import CASES, ON_REQUEST
from tests.net.comparing import differences, stored_files
from tests.net.released import BUILD, ROOT, environment, released_tree

HERE = Path(__file__).resolve().parent


def cache_key() -> str:
    """A hash of all that the other side's numbers depend on. Its data files have checksums of their own."""
    sources = [(HERE / name).read_text() for name in ("cases.py", "own.py", "released.py")]
    installed = {(each.name, each.version) for each in importlib.metadata.distributions()}
    packages = sorted(each for each in installed if each[0] != "depthbench")
    parts = (sources, packages, sys.version, torch.backends.cpu.get_cpu_capability())
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def make(title: str, tree: Path, folder: Path, names: list[str]) -> None:
    """Make those cases that the folder lacks, in one process."""
    missing = [name for name in names if not (folder / name).exists()]
    if missing:
        print(f"{title}, in {folder}:", flush=True)
        script = [sys.executable, HERE / "cases.py", tree, folder, *missing]
        if subprocess.run(script, env=environment(tree)).returncode:
            sys.exit(f"{title} did not finish.")


def problems(name: str, other: Path, checkout: Path) -> list[str]:
    for folder in (other, checkout):
        if not (folder / name).exists():
            log = folder / f"{name}.log"
            return [f"It failed; see {log}", *log.read_text().splitlines()[-4:]]
    return list(differences(other / name, checkout / name))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.net", description=__doc__)
    cases = f"{', '.join(CASES)} (default: all but {' and '.join(ON_REQUEST)})"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=cases)
    parser.add_argument("--against", default="main", metavar="COMMIT", help="(default: main)")
    parser.add_argument("--show", type=int, default=8, metavar="N", help="differences a case (default: 8)")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case is called {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")
    names = list(dict.fromkeys(options.cases)) or [name for name in CASES if name not in ON_REQUEST]

    tree = released_tree(options.against)
    other, checkout = BUILD / f"{tree.name}-{cache_key()}", BUILD / "checkout"
    make(f"Commit {tree.name}", tree, other, names)
    shutil.rmtree(checkout, ignore_errors=True)
    make("This checkout", ROOT, checkout, names)

    failed = []
    for name in names:
        found = problems(name, other, checkout)
        if found:
            failed.append(name)
            print(f"DIFFERS {name}", *found[: options.show], sep="\n    ")
        if len(found) > options.show:
            print(f"    and {len(found) - options.show:,} more")
    if failed:
        print(f"{len(failed)} of {len(names)} cases differ from {tree.name}: {' '.join(failed)}")
        return 1
    files = sum(len(stored_files(checkout / name)) for name in names)
    print(f"All {len(names)} cases are as in {tree.name}, in {files:,} files.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
