"""`dun` with faults that a test sets off through files in the folder FAULTS. They change no number."""

import inspect
import os
import signal
import sys
import time
from pathlib import Path

from methods.dun import DepthUncertainty


class Faulty(DepthUncertainty):
    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        hang = Path(FAULTS, "hang")  # noqa: F821
        # The driver's estimate of the time, whose seeds are small, uses up no fault.
        if seeds[0] > 100 or (hang.exists() and hang.read_text() == "always"):
            fault(hang.parent)


def take(path):
    """Use up a fault, unless its file says `always`."""
    try:
        if path.read_text() != "always":
            path.unlink()
    except FileNotFoundError:
        return False
    return True


def fault(folder):
    import ray

    import benchmark

    sources = (
        inspect.getfile(benchmark.Likelihood),
        benchmark.__file__,
        sys.modules["where_faults_are"].__file__,
    )
    node = ray.get_runtime_context().get_node_id() if ray.is_initialized() else "driver"
    (folder / f"node-{node}").write_text("\n".join(sources))
    if take(folder / "kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if take(folder / "hang"):
        time.sleep(600)
