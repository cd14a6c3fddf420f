"""A real Ray cluster on loopback. Its head has no CPU, so all work is done on nodes that join it."""

import json
import socket
import subprocess
import sys
import threading

import pandas as pd
import pytest

from tests.cluster import running_cluster
from tests.support import assert_same, command_line, environment, shell, wait_until

pytestmark = pytest.mark.slow

DEMO = ("run", "--method", "dun", "--dataset", "diabetes", "--preset", "smoke")


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        running.add_node(num_cpus=1)
        yield running


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        ((), {"RAY_AUTH_TOKEN": "0" * 64}, "token is missing or incorrect"),
        (("--device", "cuda"), {}, "has no GPU"),
        (("--workers", 64), {}, "64 workers were asked for"),
    ],
)
def test_a_request_that_the_cluster_cannot_meet_gets_one_line(cluster, tmp_path, options, variables, cause):
    result = shell(
        *DEMO, "--address", cluster.address, *options, cwd=tmp_path, **cluster.environment | variables
    )
    ours = [line for line in result.stderr.splitlines() if ".cc:" not in line]  # Ray logs a refused token too
    assert (result.returncode, len(ours)) == (2, 1), result.stderr
    assert cause in ours[0]
    assert not list(tmp_path.iterdir())


def test_a_wrong_address_gets_one_line(refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")

    def answer_as_a_web_server():
        with server.accept()[0] as connection:
            connection.recv(100)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        threading.Thread(target=answer_as_a_web_server, daemon=True).start()
        assert "something else does" in refused(*DEMO, "--address", address)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Connection refused" in refused(*DEMO, "--address", f"127.0.0.1:{closed.getsockname()[1]}")
    for malformed in ("127.0.0.1", "127.0.0.1:port", f"ray://{address}"):
        assert "is not HOST:PORT" in refused(*DEMO, "--address", malformed)


def test_a_node_joins_and_another_is_lost_and_the_scores_stay(cluster, faulty, tmp_path):
    """The first node hangs in its first task, so the second has to take work, and then that task too."""
    (faulty.faults / "hang").touch()
    (tmp_path / "analysis.py").write_text("raise SystemExit('the wrong one')")
    process = subprocess.Popen(
        command_line(*faulty.arguments, "--address", cluster.address, "--out", "run"),
        cwd=tmp_path,
        env=environment(**cluster.environment),
    )
    try:
        wait_until(lambda: not (faulty.faults / "hang").exists() or process.poll() is not None)
        cluster.add_node(num_cpus=1)
        wait_until(lambda: len(list(faulty.faults.glob("node-*"))) == 2 or process.poll() is not None)
        cluster.kill_oldest_node()
        assert process.wait(timeout=300) == 0
    finally:
        process.kill()
    assert_same(tmp_path / "run", faulty.undisturbed)
    sources = [line for path in faulty.faults.glob("node-*") for line in path.read_text().splitlines()]
    # Our packages are uploaded. The user's helper travels as text, and keeps the path that it has here.
    assert ["runtime_resources" in source for source in sources] == [True, True, False] * 2, sources


def test_a_study_gives_the_numbers_that_it_gives_in_one_process(cluster, cli, tmp_path):
    study = ("study", "synthetic", "--preset", "smoke", "--out")
    result = shell(*study, tmp_path / "cluster", "--address", "auto", **cluster.environment)
    assert result.returncode == 0, result.stderr
    assert "other jobs" not in result.stdout
    assert cli(*study, tmp_path / "here", "--workers", 1).status == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / name / "runs.csv") for name in ("cluster", "here"))
    )


HOLD_EVERY_CORE = """
import sys, ray
ray.init(address=sys.argv[1])
holder = ray.remote(num_cpus=1)(type("Holder", (), {"ready": lambda self: None}))
holders = [holder.remote() for _ in range(int(ray.cluster_resources()["CPU"]))]
ray.get([each.ready.remote() for each in holders])
print("held", flush=True)
sys.stdin.read()
"""


def test_a_run_says_that_it_waits_for_other_jobs_and_then_goes_on(cluster, tmp_path):
    piped = {
        "cwd": tmp_path,
        "env": environment(**cluster.environment),
        "stdout": subprocess.PIPE,
        "text": True,
    }
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_EVERY_CORE, cluster.address], stdin=subprocess.PIPE, **piped
    ) as other:
        assert "held\n" in iter(other.stdout)
        with subprocess.Popen(command_line(*DEMO, "--address", cluster.address), **piped) as run:
            said = next(line for line in run.stdout if line.startswith("Cells to make"))
            other.stdin.close()
            assert "1 of 1 ok" in run.stdout.read()
    assert "other jobs fill the cluster" in said


SCHEDULE_ON_LOGICAL_GPUS = """
import json, os, signal, sys, time
from pathlib import Path
from benchmark.execution.executor import Task
from benchmark.execution.scheduler import schedule
from benchmark.execution.workers import find_workers
from benchmark.options import WorkerOptions

folder, results = Path.cwd(), []

def work(data):
    kill, uses = data
    uses.append(None)
    (folder / f"uses-{len(uses)}").touch()
    (folder / f"pid-{os.getpid()}").touch()
    if kill and not (folder / "killed").exists():
        (folder / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.05)
    return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

def job(executor):
    def wave(count, kill=False):
        return [Task(work, executor.share((kill, []), key=kill), results.append) for _ in range(count)]
    while len(set(results)) < 4:
        yield wave(8)
    yield wave(24)
    print(json.dumps(sorted(set(results))))
    results.clear()
    yield wave(8, kill=True)
    print(len(results))

with find_workers(WorkerOptions(address=sys.argv[1], gpus_per_worker=0.5)) as workers, workers.start() as executor:
    print(json.dumps([workers.count, workers.device]))
    schedule([job(executor)], executor)
"""


def test_each_share_of_a_gpu_has_one_long_lived_actor_and_a_lost_one_loses_no_task(cluster, tmp_path):
    cluster.add_node(num_cpus=0, num_gpus=2)
    code = [sys.executable, "-c", SCHEDULE_ON_LOGICAL_GPUS, cluster.address]
    result = subprocess.run(
        code,
        cwd=tmp_path,
        env=environment(**cluster.environment),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    workers, actors, after_the_loss = (
        json.loads(line) for line in result.stdout.splitlines() if line[:1] in "[8"
    )
    assert workers == [4, "cuda"]
    assert sorted(gpu for _, gpu in actors) == ["0", "0", "1", "1"]
    assert (tmp_path / "uses-6").exists()  # an actor's tasks met one copy of their data
    assert (tmp_path / "killed").exists()
    assert after_the_loss == 8
