"""The real command in processes of its own: Ray, signals and the import path."""

import ipaddress
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from importlib import metadata

import pytest

from benchmark.store.folder import RunFolder
from benchmark.store.journal import read_journal
from tests.support import (
    MFVI,
    ROOT,
    assert_same,
    command_line,
    end_session,
    environment,
    finished_lines,
    outcome,
    session_members,
    shell,
    wait_until,
)

pytestmark = pytest.mark.slow

RUN = (
    "run",
    "--method",
    "bpd",
    "ensemble",
    MFVI,
    "--dataset",
    "diabetes",
    "--preset",
    "smoke",
    "--splits",
    5,
)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    result = shell(*RUN, "--workers", 1, "--out", folder)
    assert result.returncode == 0, result.stderr
    scores, journals = outcome(folder)
    trials, steps = (sum(map(len, journals.values())), sum(e["steps"] for j in journals.values() for e in j))
    assert f"Cells: {len(scores)}. Trials: {trials}. Search steps: {steps:,}." in result.stdout
    return scores, journals


def stop_in_second_rung(folder, workers, signal_number, *options):
    """Signal a run once the first of the ensemble's promoted trials is in its journal."""
    process = subprocess.Popen(
        command_line(*RUN, "--workers", workers, "--out", folder, *options),
        env=environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A script's background job ignores SIGINT, and the run would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while not any(
            e.budget == 90 for path in folder.glob("journals/*/ensemble/*") for e in read_journal(path)
        ):
            assert process.poll() is None
            time.sleep(0.005)
        # Ctrl-C reaches every process of the foreground group.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
        status = process.wait(timeout=60)
        if signal_number != signal.SIGKILL:
            wait_until(lambda: not session_members(process.pid), seconds=10)
        return status
    finally:
        process.stderr.close()
        end_session(process.pid)


@pytest.mark.parametrize(
    ("workers", "options"), [(1, ()), (2, ("--trial-timeout", 600))], ids=["whole", "by trial"]
)
def test_a_killed_run_resumes_to_the_scores_of_an_unbroken_one(unbroken, tmp_path, workers, options):
    assert stop_in_second_rung(tmp_path, workers, signal.SIGKILL, *options) == -signal.SIGKILL
    assert len(RunFolder(tmp_path).scores()) < 15
    kept = finished_lines(tmp_path)
    with (tmp_path / "journals/diabetes/ensemble/0.jsonl").open("a") as journal:
        journal.write('{"order": 7, "id": [0, 0')
    assert shell("report", tmp_path).returncode == 0

    result = shell(*RUN, "--workers", workers, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert_same(tmp_path, unbroken)
    assert all(path.read_bytes().startswith(lines) for path, lines in kept.items())  # their seconds too


@pytest.mark.parametrize(("workers", "signal_number"), [(2, signal.SIGINT), (2, signal.SIGTERM)])
def test_an_interrupt_ends_with_status_130_and_leaves_no_process(
    unbroken, cli, tmp_path, workers, signal_number
):
    assert stop_in_second_rung(tmp_path, workers, signal_number) == 130
    kept = finished_lines(tmp_path)
    assert cli(*RUN, "--workers", 1, "--out", tmp_path).status == 0
    assert_same(tmp_path, unbroken)
    assert any(kept.values())
    assert all(path.read_bytes().startswith(lines) for path, lines in kept.items())


def test_three_workers_agree_with_one_beside_a_users_own_packages(unbroken, tmp_path):
    home = tmp_path / "home"
    for folder in (home, tmp_path / "methods"):
        folder.mkdir()
    for name in ("methods/__init__.py", "analysis.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong one')")
    (tmp_path / "needed.txt").touch()
    (home / "needed.txt").touch()
    reads = "import pathlib\npathlib.Path('needed.txt').stat(), (pathlib.Path.home() / 'needed.txt').stat()\n"
    (tmp_path / "mine.py").write_text(reads + (ROOT / "docs" / "examples" / "mfvi.py").read_text())
    arguments = ["mine.py:MFVI" if argument == MFVI else argument for argument in RUN]
    installed = {"PYTHONPATH": ""} if metadata.packages_distributions().get("benchmark") else {}
    result = shell(*arguments, "--workers", 3, "--out", "run", cwd=tmp_path, HOME=str(home), **installed)
    assert (result.returncode, result.stderr) == (0, "")
    assert_same(tmp_path / "run", unbroken)
    assert not list(home.glob("*ray*")) + list(home.glob(".ray"))

    code = [sys.executable, "-c", "from benchmark import Regressor"]
    clash = subprocess.run(code, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert "hides depthbench's own package 'methods'" in clash.stderr


def can_trace_in_isolation():
    if not all(map(shutil.which, ("strace", "unshare", "ip"))):
        return False
    return subprocess.run(["unshare", "--net", "strace", "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(
    not can_trace_in_isolation(), reason="needs strace, ip and the right to a network namespace"
)
def test_a_local_ray_uses_loopback_alone_and_leaves_no_process(tmp_path):
    """strace ends only when every traced process has, so a leftover would run into the timeout."""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,bind",
        "-o",
        tmp_path / "trace",
    ]
    run = command_line("run", "--method", "dun", "--dataset", "diabetes", "--preset", "smoke", "--workers", 2)
    subprocess.run([*isolated, *trace, *run], cwd=tmp_path, env=environment(), check=True, timeout=200)
    calls = (tmp_path / "trace").read_text()
    found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert found
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in found), found
    assert "htons(53)" not in calls


def test_help_imports_nothing_heavy_and_training_needs_neither_ray_nor_hpbandster():
    code = """
import sys
from benchmark.cli.main import make_parser
make_parser().format_help()
assert not {"torch", "pandas", "numpy", "ray", "hpbandster"} & set(sys.modules)
sys.modules["ray"] = sys.modules["hpbandster"] = None
from benchmark.cli.main import dispatch
sys.exit(dispatch(["check", "dun"]))
"""
    assert (
        subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True).returncode == 0
    )
