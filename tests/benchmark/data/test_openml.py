"""`openml:ID`, against a server of our own on loopback that speaks as much of OpenML's protocol as is needed."""

import gzip
import hashlib
import http.server
import json
import threading

import numpy as np
import pytest

import benchmark
from benchmark.data import openml, transfer
from benchmark.errors import InputError


def pages_of(number, columns, rows, home):
    """`columns` maps a name to its type in ARFF."""
    lines = [
        "@relation t",
        *(f"@attribute {name} {kind}" for name, kind in columns.items()),
        "@data",
        *rows,
        "",
    ]
    arff = "\n".join(lines).encode()
    features = [
        {"name": name, "data_type": "nominal" if "{" in kind else kind, "is_ignore": "false"}
        | {"is_target": str(name == "grade").lower(), "is_row_identifier": str(name == "id").lower()}
        for name, kind in columns.items()
    ]
    about = {"url": f"{home}/file/{number}", "md5_checksum": hashlib.md5(arff).hexdigest()}
    return {
        f"/{number}": json.dumps({"data_set_description": about}).encode(),
        f"/features/{number}": json.dumps({"data_features": {"feature": features}}).encode(),
        f"/file/{number}": arff,
    }


COLUMNS = {"id": "numeric", "size": "numeric", "colour": "{red,blue}", "grade": "numeric"}
ROWS = [f"{i},{i * 7 % 31 / 10},{('red', 'blue')[i % 2]},{i % 3}" for i in range(60)]
DATED = [f"'2020-{1 + i // 28:02}-{1 + i % 28:02} 10:00',{1 + i % 2}" for i in range(60)]


class Requests(list):
    """The paths that the server has been asked for. `faults` maps one to how its next replies go wrong."""

    faults: dict


@pytest.fixture
def requests(monkeypatch, tmp_path):
    asked = Requests()
    asked.faults = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body, faults = pages.get(self.path, b""), asked.faults.get(self.path)
            fault = faults.pop() if faults else None
            self.send_response(200 if body else 412)
            if fault == "gzip":
                self.send_header("Content-Encoding", "gzip")
                body = gzip.compress(body)
            elif fault == "chunked":
                self.send_header("Transfer-Encoding", "chunked")
                body = b"%x\r\n%s" % (len(body), body)
            elif fault == "length":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) * 2 // 3] if fault else body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        home = f"http://127.0.0.1:{server.server_port}"
        pages = pages_of(7, COLUMNS, ROWS, home) | pages_of(
            9, {"day": "string", "grade": "{1,2}"}, DATED, home
        )
        monkeypatch.setattr(openml, "API", home)
        monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))
        monkeypatch.setenv("BENCHMARK_CACHE", str(tmp_path))
        monkeypatch.setenv("BENCHMARK_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asked
        server.shutdown()


def test_it_is_fetched_once_with_openmls_own_target(requests, monkeypatch):
    (split,) = benchmark.splits("openml:7", splits=1)
    assert split.dataset == "openml:7"
    np.testing.assert_array_equal(split.x, [[i * 7 % 31 / 10, 1 - i % 2] for i in range(60)])
    assert split.y.tolist() == [
        float(i % 3) for i in range(60)
    ]  # numbers, as OpenML says, though they are few
    assert requests == ["/7", "/features/7", "/file/7"]
    requests.clear()
    monkeypatch.setenv("BENCHMARK_OFFLINE", "1")
    (other,) = benchmark.splits("openml:7", target="colour", splits=1)
    assert (other.x.shape, other.y[:2].tolist(), requests) == ((60, 1), ["red", "blue"], [])


@pytest.mark.parametrize("path", ["/7", "/features/7", "/file/7"])
@pytest.mark.parametrize("fault", ["unmarked", "gzip", "chunked", "length"])
def test_a_cut_reply_never_loses_rows(requests, path, fault):
    requests.faults[path] = [fault] * 4
    with pytest.raises(InputError, match=r"Cannot get openml/7.*Repeat the command"):
        benchmark.splits("openml:7")
    requests.faults[path] = [fault] if fault in ("chunked", "length") else []  # those show that they are cut
    assert len(benchmark.splits("openml:7")[0].y) == 60


def test_a_copy_that_has_lost_rows_is_fetched_again(requests):
    path = openml.table("openml:7").path
    path.write_text("\n".join(path.read_text().splitlines()[:-10]))
    assert len(benchmark.splits("openml:7")[0].y) == 60


def test_quoted_dates_are_dates_and_a_nominal_target_has_classes(requests):
    (split,) = benchmark.splits("openml:9", splits=1)
    assert split.x[1, 0] - split.x[0, 0] == pytest.approx(1) and split.y[:2].tolist() == ["1", "2"]


def test_a_row_id_may_order_the_rows(requests):
    (split,) = benchmark.splits("openml:7", time="id", splits=1)
    assert sorted(split.test) == list(range(54, 60))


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
    ("name", "words"), [("openml:8", "OpenML has no data set 8"), ("openml:iris", "has no number")]
)
def test_an_unknown_one_is_refused(requests, name, words):
    with pytest.raises(InputError, match=words):
        benchmark.splits(name)
