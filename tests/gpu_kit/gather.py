"""`make gpu-kit`: the last commit, with the wheels and the data that an offline machine with PyTorch lacks."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark.data.catalog import fetch
from benchmark.data.download import cache_folder, data_folders

ROOT = Path(__file__).parents[2]
COMPILED = ("chardet", "msgspec")
PURE = (
    "ConfigSpace",
    "more-itertools",
    "hpbandster",
    "Pyro4",
    "serpent",
    "openpyxl",
    "et_xmlfile",
    "platformdirs",
    "pytest-xdist",
    "execnet",
)
DATASETS = ("concrete", "mnist")


def gather(kit, python, machine):
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", "HEAD", ".", ":!results"])
    subprocess.run(["tar", "-x", "-C", kit], input=archive, check=True)
    shutil.copy(kit / "tests" / "gpu_kit" / "run.sh", kit)

    pip = [sys.executable, "-m", "pip"]
    pinned = ["--quiet", "--no-deps", "--constraint", ROOT / "constraints.txt"]
    target = ["--python-version", python, *(f"--platform=manylinux{v}_{machine}" for v in ("2014", "_2_28"))]
    subprocess.run([*pip, "download", *pinned, *target, "--dest", kit / "wheels", *COMPILED], check=True)
    subprocess.run([*pip, "wheel", *pinned, "--wheel-dir", kit / "wheels", *PURE], check=True)

    for path in (path for name in DATASETS for path in fetch(name)):
        home = next(folder for folder in (*data_folders(), cache_folder()) if path.is_relative_to(folder))
        copy = kit / "data" / path.relative_to(home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.12", help="the version on the GPU machine")
    parser.add_argument("--machine", default="x86_64", help="or aarch64")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (kit := Path(scratch, "gpu-kit")).mkdir()
        gather(kit, options.python, options.machine)
        made = Path(shutil.make_archive(ROOT / "build" / "gpu-kit", "gztar", scratch, kit.name))
    print(
        f"{made}: {made.stat().st_size / 1e6:.0f} MB. Unpack it on the GPU machine, and start gpu-kit/run.sh."
    )
