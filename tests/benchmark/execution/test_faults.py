"""Each fault ends with the scores of an undisturbed run, or with a clear error and the finished work kept."""

import os
import shutil
import subprocess
import sys

import pytest

from benchmark.store.folder import RunFolder, locked
from tests.support import assert_same, command_line, environment, finished_lines, shell

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("benchmark.api.build_report", lambda *arguments: None)


def test_a_killed_worker_is_replaced_and_blames_no_trial(faulty, tmp_path):
    (faulty.faults / "kill").touch()
    result = shell(*faulty.arguments, "--workers", 2, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert not (faulty.faults / "kill").exists()
    assert_same(tmp_path, faulty.undisturbed)


def test_a_trial_that_hangs_once_is_tried_again(faulty, cli, tmp_path):
    (faulty.faults / "hang").touch()
    assert cli(*faulty.arguments, "--workers", 1, "--trial-timeout", 6, "--out", tmp_path).status == 0
    assert not (faulty.faults / "hang").exists()
    assert_same(tmp_path, faulty.undisturbed)


def test_a_trial_that_always_hangs_stops_its_method_and_says_where(faulty, cli, tmp_path):
    (faulty.faults / "hang").write_text("always")
    result = cli(*faulty.arguments, "--workers", 1, "--trial-timeout", 0.5, "--out", tmp_path)
    assert result.status == 1
    assert "--trial-timeout of 0.5 s twice" in result.err
    assert "faulty.py:" in result.err
    assert set(RunFolder(tmp_path).scores()["status"]) == {"failed"}

    (faulty.faults / "hang").unlink()
    assert cli(*faulty.arguments, "--workers", 1, "--out", tmp_path).status == 0
    assert_same(tmp_path, faulty.undisturbed)


def test_a_hang_beyond_pythons_reach_ends_the_process():
    code = """
import signal, time
from benchmark.execution import executor
executor.GRACE_SECONDS = 0.1
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
with executor.time_limit(0.1):
    time.sleep(600)
"""
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment(), capture_output=True, text=True, timeout=100
    )
    assert (result.returncode, result.stderr[:7]) == (1, "Timeout")


def test_a_second_run_on_the_folder_is_refused_and_changes_nothing(faulty, refused, tmp_path):
    with locked(tmp_path):
        assert "Another run is writing" in refused(*faulty.arguments, "--workers", 1, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == []


def test_a_cut_off_checkpoint_and_eliminated_trials(faulty, cli, tmp_path, monkeypatch):
    """Stop when the promoted trials are about to run: only their checkpoints are left."""
    from benchmark.training.train import Train

    call = Train.__call__

    def stopping(self, data):
        if self.trials[0].state:
            raise KeyboardInterrupt
        return call(self, data)

    with monkeypatch.context() as patch:
        patch.setattr(Train, "__call__", stopping)
        one_by_one = ("--trial-timeout", 600)  # a cell that is made whole leaves no checkpoint
        assert cli(*faulty.arguments, *one_by_one, "--workers", 1, "--out", tmp_path).status == 130
    checkpoints = sorted(tmp_path.glob("checkpoints/*/*/*/*"))
    assert len(checkpoints) == 5 * 2
    os.truncate(checkpoints[0], checkpoints[0].stat().st_size // 2)
    assert cli(*faulty.arguments, "--workers", 1, "--out", tmp_path).status == 0
    assert_same(tmp_path, faulty.undisturbed)
    assert not (tmp_path / "checkpoints").exists()


def can_mount():
    return (
        shutil.which("unshare")
        and not subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode
    )


@pytest.mark.skipif(not can_mount(), reason="needs the right to a mount namespace")
def test_a_full_disk_gives_one_line_and_the_run_resumes_elsewhere(faulty, cli, tmp_path):
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=250k none disk && "$@"; status=$?; cp -r disk copy; exit $status'
    run = command_line(*faulty.arguments, "--workers", 1, "--out", "disk")
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *run],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    warning, *rest = result.stderr.splitlines()
    assert warning.startswith("warning: The run needs about") and "free disk" in warning
    assert (result.returncode, len(rest)) == (2, 1), result.stderr
    assert "No space left on device (disk/" in result.stderr
    kept = finished_lines(tmp_path / "copy")
    assert any(kept.values())
    assert cli(*faulty.arguments, "--workers", 1, "--out", tmp_path / "copy").status == 0
    assert_same(tmp_path / "copy", faulty.undisturbed)
    assert all(path.read_bytes().startswith(lines) for path, lines in kept.items())
