"""A Ray cluster on loopback, in a process of its own that adds and removes nodes on request."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import end_session

LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}

# The nodes' own working directory and path hold no copy of the project.
SERVER = """
import json, sys
from ray.cluster_utils import Cluster
quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 4}
small = {"object_store_memory": 200 * 2**20}
head = {"num_cpus": 0, "include_dashboard": False, "_system_config": quick, **small}
cluster, nodes = Cluster(initialize_head=True, head_node_args=head), []
print("reply", cluster.address, flush=True)
for line in sys.stdin:
    if resources := json.loads(line):
        nodes.append(cluster.add_node(**resources, **small))
    else:
        cluster.remove_node(nodes.pop(0), allow_graceful=False)
    print("reply done", flush=True)
cluster.shutdown()
"""


class Cluster:
    """A head without CPUs. `environment` is what a driver needs to join it."""

    def __init__(self, home):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks the cloud metadata addresses
        self.environment = {
            **LOOPBACK,
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        self.process = subprocess.Popen(
            [sys.executable, "-c", SERVER],
            cwd=home,
            env={**os.environ, "PYTHONPATH": "", **self.environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def add_node(self, **resources):
        print(json.dumps(resources), file=self.process.stdin, flush=True)
        self.reply()

    def kill_oldest_node(self):
        self.add_node()

    def reply(self):
        return next(line for line in self.process.stdout if line.startswith("reply")).split()[1]


@contextlib.contextmanager
def running_cluster():
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as home:
        cluster = Cluster(home)
        try:
            cluster.address = cluster.reply()
            yield cluster
        finally:
            end_session(cluster.process.pid)
            cluster.process.communicate()
