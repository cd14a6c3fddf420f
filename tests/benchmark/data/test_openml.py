"""`openml:ID`, against a server of our own on loopback that speaks as much of OpenML's protocol as is needed."""

import hashlib
import http.server
import json
import threading

import numpy as np
import pytest
from sklearn.datasets import _openml

import benchmark
from benchmark.errors import InputError

COLUMNS = {"id": "numeric", "size": "numeric", "colour": "nominal", "grade": "numeric"}
ROWS = [f"{i},{i * 7 % 31 / 10},{('red', 'blue')[i % 2]},{i % 3}" for i in range(60)]
ARFF = "\n".join(
    ["@relation t"]
    + [f"@attribute {name} {'{red,blue}' if kind == 'nominal' else kind}" for name, kind in COLUMNS.items()]
    + ["@data", *ROWS, ""]
).encode()


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """The paths that the server has been asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = pages.get(self.path)
            self.send_response(412 if body is None else 200)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        home = f"http://127.0.0.1:{server.server_port}"
        about = {
            "id": "7",
            "name": "t",
            "version": "1",
            "format": "ARFF",
            "status": "active",
            "description": "",
        }
        about |= {"url": f"{home}/file/7", "file_id": "7", "md5_checksum": hashlib.md5(ARFF).hexdigest()}
        features = [
            {
                "index": str(i),
                "name": name,
                "data_type": kind,
                "number_of_missing_values": "0",
                "is_ignore": "false",
            }
            | {"is_target": str(name == "grade").lower(), "is_row_identifier": str(name == "id").lower()}
            for i, (name, kind) in enumerate(COLUMNS.items())
        ]
        pages = {
            "/info/7": {"data_set_description": about},
            "/features/7": {"data_features": {"feature": features}},
            "/qualities/7": {"data_qualities": {"quality": []}},
            "/file/7": ARFF,
        }
        for name in ("info", "features", "qualities"):
            monkeypatch.setattr(_openml, f"_DATA_{name.upper()}", f"{home}/{name}/{{}}")
        monkeypatch.setenv("BENCHMARK_CACHE", str(tmp_path))
        monkeypatch.setenv("BENCHMARK_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield asked
        server.shutdown()


def test_it_is_fetched_once_with_openmls_own_target(requests, monkeypatch):
    (split,) = benchmark.splits("openml:7", splits=1)
    assert split.dataset == "openml:7"
    np.testing.assert_array_equal(split.x, [[i * 7 % 31 / 10, 1 - i % 2] for i in range(60)])
    assert split.y.tolist() == [
        float(i % 3) for i in range(60)
    ]  # numbers, as OpenML says, though they are few
    assert "/file/7" in requests
    requests.clear()
    monkeypatch.setenv("BENCHMARK_OFFLINE", "1")
    (other,) = benchmark.splits("openml:7", target="colour", splits=1)
    assert (other.x.shape, other.y[:2].tolist(), requests) == ((60, 1), ["red", "blue"], [])


def test_it_runs_from_the_command_line(requests, cli, tmp_path, no_report):
    arguments = ("--method", "dun", "--preset", "smoke", "--workers", 1, "--out", tmp_path / "run")
    assert cli("run", "--dataset", "openml:7", *arguments).status == 0
    assert len(benchmark.load_run(tmp_path / "run").predictions("openml:7", "dun", 0)) == 6


def test_offline_it_is_silent(requests, monkeypatch):
    monkeypatch.setenv("BENCHMARK_OFFLINE", "1")
    with pytest.raises(InputError, match="BENCHMARK_OFFLINE forbids"):
        benchmark.splits("openml:7")
    assert requests == []


@pytest.mark.parametrize(
    ("name", "words"), [("openml:8", "Cannot get openml:8"), ("openml:iris", "has no number")]
)
def test_an_unknown_one_is_refused(requests, name, words):
    with pytest.raises(InputError, match=words):
        benchmark.splits(name)
