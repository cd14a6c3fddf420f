"""Compares this checkout with a released commit, bit for bit: scores, journals, predictions, models and studies.

Both sides run on this machine, into build/net. The released side is kept, and is made again only when the cases, the
installed packages, the compiler or the processor change. Some cases need the UCI tables and the images of `data`.
"""

import argparse
import hashlib
import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.net.cases import CASES, ON_REQUEST
from tests.net.comparing import differences, stored_files
from tests.net.released import BUILD, COMMIT, ROOT, environment, released_tree

HERE = Path(__file__).resolve().parent


def cache_key() -> str:
    """A hash of all that the released side's numbers depend on. Its data files have checksums of their own."""
    sources = [(HERE / name).read_text() for name in ("cases.py", "own.py", "released.py")]
    installed = {(each.name, each.version) for each in importlib.metadata.distributions()}
    packages = sorted(each for each in installed if each[0] != "depthbench")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    # The compiler's macros hold its version and the processor's instruction sets.
    macros = subprocess.run([*compiler, "-march=native", "-dM", "-E", "-"], input=b"", capture_output=True)
    parts = (sources, packages, sys.version, compiler, sorted(macros.stdout.splitlines()))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def make(title: str, tree: Path, folder: Path, names: list[str]) -> None:
    """Make those cases that the folder lacks, in one process."""
    missing = [name for name in names if not (folder / name).exists()]
    if missing:
        print(f"{title}, in {folder}:", flush=True)
        script = [sys.executable, HERE / "cases.py", tree, folder, *missing]
        if subprocess.run(script, env=environment(tree)).returncode:
            sys.exit(f"{title} did not finish.")


def problems(name: str, released: Path, checkout: Path) -> list[str]:
    for folder in (released, checkout):
        if not (folder / name).exists():
            log = folder / f"{name}.log"
            return [f"It failed; see {log}", *log.read_text().splitlines()[-4:]]
    return list(differences(released / name, checkout / name))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.net", description=__doc__)
    cases = f"{', '.join(CASES)} (default: all but {' and '.join(ON_REQUEST)})"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=cases)
    parser.add_argument("--show", type=int, default=8, metavar="N", help="differences a case (default: 8)")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case is called {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")
    names = list(dict.fromkeys(options.cases)) or [name for name in CASES if name not in ON_REQUEST]

    released, checkout = BUILD / f"{COMMIT}-{cache_key()}", BUILD / "checkout"
    make(f"Commit {COMMIT}", released_tree(), released, names)
    shutil.rmtree(checkout, ignore_errors=True)
    make("This checkout", ROOT, checkout, names)

    failed = []
    for name in names:
        found = problems(name, released, checkout)
        if found:
            failed.append(name)
            print(f"DIFFERS {name}", *found[: options.show], sep="\n    ")
        if len(found) > options.show:
            print(f"    and {len(found) - options.show:,} more")
    if failed:
        print(f"{len(failed)} of {len(names)} cases differ from {COMMIT}: {' '.join(failed)}")
        return 1
    files = sum(len(stored_files(checkout / name)) for name in names)
    print(f"All {len(names)} cases are as in {COMMIT}, in {files:,} files.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
