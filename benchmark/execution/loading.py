"""Imports the large libraries quickly, in a process that is ours: a command's or a worker's."""

import gc
import importlib
import sys


def load(module: str) -> None:
    """Import a module that needs torch, and hide all that then exists from the garbage collector.

    The libraries make many lasting objects. Searching those for garbage, time and again as they are made and once
    more at the end, takes over a second. A process that has torch already is left alone.
    """
    if "torch" in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
