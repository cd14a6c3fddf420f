"""A private, local Ray. The only module that imports Ray.

By default Ray reports usage, looks up its address through a public one, listens on every interface and asks the
cloud providers' metadata addresses where it runs. The settings here turn all of that off.
"""

import contextlib
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmark.errors import InputError, WorkerLostError
from benchmark.execution.executor import Task, attempt

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too; read when ray is imported
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",  # workers see the GPU that the driver sees
}
_TOKEN = secrets.token_hex(32)  # one for the process, because Ray reads it only once
_MAX_FOLDER_BYTES = 43  # what Ray's socket paths leave for its temporary folder


def _attempt_as_driver(work: Callable[[Any], Any], data: Any, folder: Path, home: Path) -> Any:
    """A user's method sees the working directory and the home that it would see in the driver."""
    with contextlib.chdir(folder), mock.patch.dict(os.environ, HOME=str(home)):
        return attempt(work, data)


class RayExecutor:
    def __init__(self, workers: int) -> None:
        import ray

        self._ray = ray
        self._attempt = ray.remote(num_cpus=1)(_attempt_as_driver)
        self._running: dict[Any, Task] = {}
        self.capacity = (
            2 * workers
        )  # a task waits behind each running one while the driver proposes and writes

    def share(self, data: Any) -> Any:
        return self._ray.put(data)

    def submit(self, task: Task) -> None:
        self._running[self._attempt.remote(task.work, task.data, Path.cwd(), Path.home())] = task

    def wait(self) -> tuple[Task, Any]:
        (ready,), _ = self._ray.wait(list(self._running), num_returns=1)
        try:
            return self._running.pop(ready), self._ray.get(ready)
        except (self._ray.exceptions.WorkerCrashedError, self._ray.exceptions.OutOfMemoryError) as error:
            raise WorkerLostError("A worker died on every attempt at one task; is memory short?") from error


@contextlib.contextmanager
def local_ray(workers: int) -> Iterator[RayExecutor]:
    """Start Ray on loopback, and stop it afterwards. The caller's environment and home stay as they were."""
    short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_FOLDER_BYTES - len("/ray-12345678")
    with tempfile.TemporaryDirectory(
        prefix="ray-", dir=None if short else "/tmp", ignore_cleanup_errors=True
    ) as home:
        # Ray skips the metadata addresses only if this file is in its home.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, ".ray").mkdir(mode=0o700)
        Path(home, ".ray", "auth_token").touch(mode=0o600)
        Path(home, ".ray", "auth_token").write_text(_TOKEN)
        # Ray puts the working directory first on its workers' path, where a user's `methods/` would shadow ours.
        with (
            mock.patch.dict(os.environ, _ENVIRONMENT, HOME=home, PYTHONPATH=_python_path()),
            contextlib.chdir(home),
        ):
            os.environ.pop("RAY_ADDRESS", None)
            import ray

            if ray.is_initialized():
                raise InputError(
                    "Ray is already running in this process; shut it down first, or use one worker."
                )
            if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
                raise InputError(
                    "Ray was imported before its loopback setting could be made; "
                    "set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing it, or use one worker."
                )
            on_terminate = signal.getsignal(signal.SIGTERM)
            try:
                ray.init(
                    address="local",
                    num_cpus=workers,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    _temp_dir=home,
                )
            except BaseException:
                ray.shutdown()
                raise
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray installs its own
        try:
            yield RayExecutor(workers)
        finally:
            ray.shutdown()


def _python_path() -> str:
    """The driver's path. An editable install is found only after all of it, so there our root goes first."""
    entries, root = [Path(entry).resolve() for entry in sys.path], Path(__file__).resolve().parents[2]
    return os.pathsep.join(map(str, entries if root in entries else [root, *entries]))
