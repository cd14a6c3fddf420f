"""Starts a private, local Ray, or joins a cluster. The only module that imports Ray.

By default Ray reports usage, looks up its address through a public one, listens on every interface and asks the
cloud providers' metadata addresses where it runs. A local Ray has all of that turned off.
"""

import contextlib
import json
import logging
import os
import platform
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmark.errors import InputError
from benchmark.terminal import size

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on Linux too; read when ray is imported
_TOKEN = secrets.token_hex(32)  # one for the process, because Ray reads it only once
_MAX_FOLDER_BYTES = 43  # what Ray's socket paths leave for its temporary folder
_LEAST_FREE_BYTES = 20_000_000  # for Ray's logs, without which its processes die
_ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = ("benchmark", "methods", "search_spaces", "analysis")
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set by `ray job submit`
_CONNECT_SECONDS = 5
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
_HTTP2_SETTINGS = b"\x04"  # the type of the frame with which a gRPC server answers, in its fourth byte


@contextlib.contextmanager
def environment_with(**values: str) -> Iterator[None]:
    """Set variables for a while. `mock.patch.dict` would empty the environment under Ray's threads to restore it."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def refuse_windows() -> None:
    """There Ray finds its home by another variable, and so would not be kept off the network."""
    if platform.system() == "Windows":
        raise InputError("Several workers need Linux or macOS; use WSL, or give --workers 1.")


def job_address() -> str | None:
    """Of the cluster whose `ray job submit` started this process, if one did."""
    return os.environ.get("RAY_ADDRESS", "auto") if _JOB in os.environ else None


@contextlib.contextmanager
def local_ray(cpus: int, gpus: int = 0) -> Iterator[Any]:
    """The `ray` module, started on loopback and stopped afterwards. The caller's environment and home stay."""
    short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_FOLDER_BYTES - len("/ray-12345678")
    parent = None if short else "/tmp"
    with tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as home:
        if (free := shutil.disk_usage(home).free) < _LEAST_FREE_BYTES:
            raise InputError(
                f"The temporary folder {Path(home).parent} has only {size(free)} free, and several workers need "
                f"{size(_LEAST_FREE_BYTES)}; clear it, set TMPDIR to another, or give --workers 1."
            )
        # Ray skips the metadata addresses only if this file is in its home.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, ".ray").mkdir(mode=0o700)
        Path(home, ".ray", "auth_token").touch(mode=0o600)
        Path(home, ".ray", "auth_token").write_text(_TOKEN)
        with environment_with(**_QUIET, **_LOOPBACK, HOME=home, PYTHONPATH=_python_path()):
            for name in ("RAY_ADDRESS", _JOB):
                os.environ.pop(name, None)
            ray = _import_ray()
            if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
                raise InputError(
                    "Ray was imported before its loopback setting could be made; "
                    "set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing it, or use one worker."
                )
            resources = {"num_cpus": cpus, "num_gpus": gpus}
            _init(ray, home, address="local", include_dashboard=False, _temp_dir=home, **resources)
        try:
            # One machine needs no autoscaler, and shutting down would wait a second for it.
            ray._private.worker._global_node.kill_monitor(check_alive=False)
            yield ray
        finally:
            ray.shutdown()


@contextlib.contextmanager
def cluster(address: str, modules: Sequence[Path]) -> Iterator[Any]:
    """The `ray` module, joined to a running cluster. Our packages and `modules` are sent to its nodes.

    Under `ray job submit` the job's own modules are kept: Ray would refuse to join its list with ours.
    """
    with environment_with(**_QUIET, RAY_OVERRIDE_JOB_RUNTIME_ENV="1"), tempfile.TemporaryDirectory() as empty:
        ray = _import_ray()
        if address == "auto":
            address = _running_here(ray)
        _check_listening(address)
        code = dict.fromkeys([*(_ROOT / package for package in _PACKAGES), *modules])
        job = json.loads(os.environ.get(_JOB, "{}")).get("runtime_env") or {}
        runtime = {"py_modules": [*map(str, code), *job.get("py_modules", ())], "excludes": ["__pycache__"]}
        try:
            _init(ray, empty, address=address, runtime_env=runtime)
        except (ConnectionError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"Cannot join the Ray cluster at {address}: {cause}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _import_ray() -> Any:
    import ray

    if ray.is_initialized():
        raise InputError("Ray is already running in this process; shut it down first, or use one worker.")
    return ray


def _init(ray: Any, folder: str, **settings: Any) -> None:
    on_terminate = signal.getsignal(signal.SIGTERM)
    # Ray puts the working directory first on its workers' path, where a user's `methods/` would shadow ours.
    with contextlib.chdir(folder):
        try:
            ray.init(logging_level=logging.ERROR, **settings)
        except BaseException:
            ray.shutdown()
            raise
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray installs its own


def _running_here(ray: Any) -> str:
    try:
        return ray._private.services.canonicalize_bootstrap_address("auto")
    except ConnectionError:
        raise InputError(
            "No Ray cluster is running on this machine; start one, or give --address HOST:PORT."
        ) from None


def _check_listening(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if "/" in address or not host or port is None:
        raise InputError(
            f"The address {address!r} is not HOST:PORT or auto; give the head node's, on a node of the cluster."
        )
    try:
        with socket.create_connection((host, port), _CONNECT_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            connection.sendall(_HTTP2_GREETING)
            if connection.recv(9)[3:4] == _HTTP2_SETTINGS:
                return
            cause = "something else does"
    except OSError as error:
        cause = error.strerror or str(error)
    raise InputError(
        f"No Ray cluster answers at {address} ({cause}); give the address that `ray start` printed."
    )


def _python_path() -> str:
    """The driver's path. An editable install is found only after all of it, so there our root goes first."""
    entries = [Path(entry).resolve() for entry in sys.path]
    return os.pathsep.join(map(str, entries if _ROOT in entries else [_ROOT, *entries]))
