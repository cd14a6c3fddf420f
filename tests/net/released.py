"""Another commit's code, and the environment in which a script imports one tree's packages."""

import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "net"


def released_tree(revision: str = "8de2429") -> Path:
    """Unpack a commit's packages, by default the last release's, into a folder that is named after its hash."""
    command = ["git", "rev-parse", "--quiet", "--verify", "--short", f"{revision}^{{commit}}"]
    commit = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout.strip()
    if not commit:
        raise SystemExit(f"This clone has no commit {revision!r}; name one with --against.")
    tree = BUILD / commit
    if not tree.exists():
        packages = ("benchmark", "methods", "search_spaces", "analysis")
        archive = subprocess.check_output(["git", "archive", commit, *packages], cwd=ROOT)
        BUILD.mkdir(parents=True, exist_ok=True)
        unpacked = Path(tempfile.mkdtemp(dir=BUILD))
        subprocess.run(["tar", "-x", "-C", unpacked], input=archive, check=True)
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
