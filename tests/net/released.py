"""The released commit's code, and the environment in which a script imports one tree's packages."""

import os
import subprocess
import tempfile
from pathlib import Path

COMMIT = "8de2429"
ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "net"


def released_tree() -> Path:
    tree = BUILD / COMMIT
    if not tree.exists():
        packages = ("benchmark", "methods", "search_spaces", "analysis")
        archive = subprocess.run(["git", "archive", COMMIT, *packages], cwd=ROOT, stdout=subprocess.PIPE)
        if archive.returncode:
            raise SystemExit(f"This needs a clone whose history has commit {COMMIT}.")
        BUILD.mkdir(parents=True, exist_ok=True)
        unpacked = Path(tempfile.mkdtemp(dir=BUILD))
        subprocess.run(["tar", "-x", "-C", unpacked], input=archive.stdout, check=True)
        unpacked.rename(tree)
    return tree


def environment(tree: Path) -> dict[str, str]:
    """One thread, no GPU and no network."""
    folders = filter(None, os.environ.get("BENCHMARK_DATA", "").split(os.pathsep))
    return os.environ | {
        "PYTHONPATH": str(tree),
        "PYTHONSAFEPATH": "1",
        "BENCHMARK_DATA": os.pathsep.join(str(Path(each).expanduser().resolve()) for each in folders),
        "BENCHMARK_OFFLINE": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }
