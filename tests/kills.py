"""Kills runs at random moments, and checks that they resume to the scores of an unbroken one: `python -m tests.kills`.

A kill comes up to a second after the run has next written something, since moments before it works would test little.
When a run gets to its end it is compared whole, and the next begins in a new folder.
"""

import argparse
import contextlib
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil

from benchmark.store.folder import RunFolder
from benchmark.store.scores import KEY
from tests.support import ROOT, assert_same, command_line, end_session, environment, outcome

METHODS = ("bpd", "dun", f"{ROOT / 'docs' / 'examples' / 'sklearn_gp.py'}:SklearnGP")
RUN = ("run", "--method", *METHODS, "--dataset", "diabetes", "--seed", 0, 1, 2)
SIZES = 'base = "smoke"\nbudgets = [300, 900, 2700]\ntrials = 18\nsplits = 5\n'
RAY_SHARE = 0.15  # of the starts, in each of which some workers are killed, and then the driver


def start(folder, workers):
    return subprocess.Popen(
        command_line(*RUN, "--preset", folder.parent / "sizes.toml", "--workers", workers, "--out", folder),
        env=environment(),
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )


def at_a_random_moment(process, folder, generator):
    """False if the run ends first."""

    def written():
        return sum(path.stat().st_size for path in folder.glob("**/journals/*/*/*.jsonl"))

    before = written()
    while written() == before and process.poll() is None:
        time.sleep(0.05)
    time.sleep(generator.uniform(0, 1))
    return process.poll() is None


def kill_a_worker(process, generator):
    with contextlib.suppress(psutil.NoSuchProcess):
        children = psutil.Process(process.pid).children(recursive=True)
        if busy := [child for child in children if child.name().startswith("ray::_call")]:
            generator.choice(busy).kill()
            return True
    return False


def disturb(folder, unbroken, kills, wanted, generator):
    """Take one run to its end."""
    while True:
        workers = 2 if generator.random() < RAY_SHARE else 1
        process = start(folder, workers)
        try:
            for _ in range(3 * (workers > 1)):
                if kills.total() < wanted and at_a_random_moment(process, folder, generator):
                    kills["worker"] += kill_a_worker(process, generator)
            if kills.total() >= wanted or not at_a_random_moment(process, folder, generator):
                assert process.wait() == 0
                break
            process.kill()
            kills["driver"] += 1
        finally:
            end_session(process.pid)
            process.wait()
        so_far = RunFolder(folder).scores().drop(columns="seconds")
        if len(so_far):
            pd.testing.assert_frame_equal(
                so_far, so_far[KEY].merge(unbroken[0])[so_far.columns], check_exact=True
            )
    assert_same(folder, unbroken)
    assert not list(folder.rglob("*.partial"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    wanted, kills, generator, runs = parser.parse_args().kills, Counter(), random.Random(0), 0
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sizes.toml").write_text(SIZES)
        assert start(Path(scratch, "unbroken"), 1).wait() == 0
        unbroken = outcome(Path(scratch, "unbroken"))
        while kills.total() < wanted:
            disturb(Path(scratch, str(runs := runs + 1)), unbroken, kills, wanted, generator)
            print(
                f"{kills['driver']} drivers and {kills['worker']} workers killed. "
                f"Run {runs} has the {len(unbroken[0])} scores and the journals of the unbroken one.",
                flush=True,
            )
