"""The versions, commit and hardware that runs, studies and models record."""

import contextlib
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = ("depthbench", "torch", "numpy", "scipy", "hpbandster", "ConfigSpace", "ray")


def describe_environment(hardware: str) -> dict[str, Any]:
    return {"versions": describe_versions(), "commit": _commit(), "hardware": hardware}


def describe_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _commit() -> str | None:
    """The commit of the checkout that the code runs from, marked if the source differs from it."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    git = ["git", "-C", str(root)]
    try:
        commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True, stderr=subprocess.DEVNULL)
        changes = subprocess.check_output(
            [*git, "status", "--porcelain", "--", "*.py", "*.[ch]"], stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return commit.strip() + ("-modified" if changes else "")
