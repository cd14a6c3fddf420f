import gzip
import hashlib
import io
import os
import re
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from benchmark.data import download, transfer
from benchmark.errors import InputError

CONTENT = b"1 2 3\n" * 500
PATH = "uci/toy/data.txt"


def archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name in (PATH, "../outside", "unwanted", "uci/link"):
            member = tarfile.TarInfo(name)
            if name == "uci/link":
                member.type, member.linkname = tarfile.SYMTYPE, "toy/data.txt"
            else:
                member.size = len(CONTENT)
            tar.addfile(member, io.BytesIO(CONTENT))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        behaviour = self.path[1:]
        self.server.requests.append(behaviour)
        if behaviour == "silent":
            self.server.finished.wait(10)
            return
        if behaviour in ("busy", "dropped") and len(self.server.requests) < 3:
            if behaviour == "busy":
                self.send_response(503)
                self.send_header("Retry-After", "0")
                self.end_headers()
            return
        if behaviour.startswith("wait"):
            self.send_response(503)
            self.send_header("Retry-After", behaviour.removeprefix("wait"))
            self.end_headers()
            return
        if behaviour == "crumbs":  # each reply breaks off after 500 bytes
            start = int(self.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(CONTENT) - start))
            self.end_headers()
            self.wfile.write(CONTENT[start : start + 500])
            return
        if behaviour == "slow":
            time.sleep(0.2)
        if behaviour == "ranges" and (wanted := self.headers["Range"]):
            start = int(wanted.removeprefix("bytes=").rstrip("-"))
            self.server.requests.append(start)
            self.send_response(206 if start < len(CONTENT) else 416)
            self.end_headers()
            self.wfile.write(CONTENT[start:])
            return
        body = {
            "tar": archive(),
            "gzip": gzip.compress(CONTENT),
            "page": b"<html>Sign in</html>",
            "half": CONTENT[:1500],
            "cut": CONTENT[:1500],
            **self.server.files,
        }.get(behaviour, CONTENT)
        self.send_response(403 if behaviour == "forbidden" else 200)
        self.send_header("Content-Length", str(len(CONTENT if behaviour == "cut" else body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))
    monkeypatch.delenv("BENCHMARK_DATA", raising=False)
    monkeypatch.delenv("BENCHMARK_OFFLINE")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.files, running.finished = [], {}, threading.Event()
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.finished.set()
        running.shutdown()


def remote(server, *behaviours):
    urls = tuple(f"http://127.0.0.1:{server.server_port}/{behaviour}" for behaviour in behaviours)
    return download.RemoteFile(PATH, urls, hashlib.sha256(CONTENT).hexdigest())


def place(folder, content):
    (folder / PATH).parent.mkdir(parents=True)
    (folder / PATH).write_bytes(content)
    return folder / PATH


def test_a_file_is_downloaded_once(server, tmp_path, capsys):
    file = remote(server, "good", "mirror")
    assert download.locate(file) is None
    assert download.fetch(file) == download.fetch(file) == download.locate(file) == tmp_path / "cache" / PATH
    assert server.requests == ["good"]
    assert capsys.readouterr().err == ""  # a quick download leaves nothing in a log


@pytest.mark.parametrize("failure", ["forbidden", "page", "half", "cut"])
def test_a_bad_answer_leads_to_the_mirror(server, failure):
    assert download.fetch(remote(server, failure, "good")).read_bytes() == CONTENT
    assert server.requests == [failure] * (4 if failure == "cut" else 1) + ["good"]


@pytest.mark.parametrize("trouble", ["busy", "dropped"])
def test_a_passing_trouble_is_waited_out(server, trouble):
    assert download.fetch(remote(server, trouble, "good")).read_bytes() == CONTENT
    assert server.requests == [trouble] * 3


def test_a_dropped_transfer_goes_on_for_as_long_as_it_gets_further(server, monkeypatch):
    monkeypatch.setattr(transfer, "_CHUNK_BYTES", 500)
    assert download.fetch(remote(server, "crumbs")).read_bytes() == CONTENT
    assert server.requests == ["crumbs"] * 6


@pytest.mark.parametrize(
    ("asked", "slept", "cause"),
    [("7", [7] * 3, "503"), ("soon", [0] * 3, "503"), ("3600", [], "503, with a wait of 60 minutes")],
)
def test_a_short_wait_is_announced_and_a_long_one_refused(server, monkeypatch, caplog, asked, slept, cause):
    pauses = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=pauses.append))
    with pytest.raises(InputError, match=rf"status {cause}\)"):
        download.fetch(remote(server, f"wait{asked}"))
    assert pauses == slept
    assert [message.partition("; ")[2] for message in caplog.messages] == [
        f"trying again in {s} s." for s in slept
    ]


def test_a_silent_server_times_out(server, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(InputError, match="timed out"):
        download.fetch(remote(server, "silent"))


def test_total_failure_says_what_to_put_where_and_leaves_nothing(server, tmp_path):
    file = remote(server, "forbidden", "cut", "page", "forbidden")
    with pytest.raises(InputError, match=r"status 403.*wrong checksum") as caught:
        download.fetch(file)
    assert f"or save {file.urls[0]} as {tmp_path / 'cache' / PATH}" in str(caught.value)
    assert "\n" not in str(caught.value)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"] == []


def test_runs_that_share_an_empty_cache_download_once(server):
    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(download.fetch, [remote(server, "slow")] * 3))
    assert [path.read_bytes() for path in paths] == [CONTENT] * 3
    assert server.requests == ["slow"]


def test_a_damaged_cache_is_replaced(server, tmp_path):
    place(tmp_path / "cache", CONTENT[:7])
    assert download.fetch(remote(server, "good")).read_bytes() == CONTENT


def test_data_folders_come_first_and_are_never_written(server, tmp_path, monkeypatch):
    damaged, intact = place(tmp_path / "a", b"other"), place(tmp_path / "b", CONTENT)
    monkeypatch.setenv("BENCHMARK_DATA", os.pathsep.join(str(tmp_path / name) for name in ("none", "a", "b")))
    before = sorted(tmp_path.rglob("*"))
    assert download.fetch(remote(server, "good")) == intact
    assert (server.requests, sorted(tmp_path.rglob("*")), damaged.read_bytes()) == ([], before, b"other")


def test_offline_makes_no_request_and_names_a_damaged_copy(server, tmp_path, monkeypatch):
    place(tmp_path / "a", b"other")
    monkeypatch.setenv("BENCHMARK_DATA", str(tmp_path / "a"))
    monkeypatch.setenv("BENCHMARK_OFFLINE", "1")
    with pytest.raises(InputError, match="damaged or unreadable; BENCHMARK_OFFLINE"):
        download.fetch(remote(server, "good"))
    assert server.requests == []


def test_an_unusable_cache_is_a_plain_error(server, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(InputError, match="BENCHMARK_CACHE"):
        download.fetch(remote(server, "good"))


def test_a_broken_transfer_resumes_and_shows_progress(server, monkeypatch, capsys):
    monkeypatch.setattr(transfer, "_CHUNK_BYTES", 500)
    monkeypatch.setattr(transfer, "_LOG_SECONDS", 0)
    with pytest.raises(InputError, match="connection failed"):
        download.fetch(remote(server, "cut"))
    assert download.fetch(remote(server, "ranges")).read_bytes() == CONTENT
    assert server.requests == ["cut"] * 4 + ["ranges", 1500]
    assert re.search(r"data\.txt: +50%.*1\.50k/3\.00k", capsys.readouterr().err)


@pytest.mark.parametrize("kept", [b"wrong", CONTENT, CONTENT + b"more"])
def test_whatever_bytes_were_kept_the_file_ends_intact(server, tmp_path, kept):
    place(tmp_path / "cache", kept).rename(tmp_path / "cache" / f"{PATH}.part")
    assert download.fetch(remote(server, "ranges")).read_bytes() == CONTENT


def test_a_server_that_cannot_resume_sends_the_file_once(server, tmp_path):
    place(tmp_path / "cache", CONTENT[:1500]).rename(tmp_path / "cache" / f"{PATH}.part")
    assert download.fetch(remote(server, "good")).read_bytes() == CONTENT
    assert server.requests == ["good"]


def test_a_gzipped_file_is_checked_by_its_content(server):
    assert (
        gzip.decompress(download.fetch(replace(remote(server, "gzip"), gzipped=True)).read_bytes()) == CONTENT
    )


@pytest.mark.parametrize("supplied", [False, True])
def test_an_archive_gives_only_the_plain_files_that_are_expected(server, tmp_path, monkeypatch, supplied):
    plain = remote(server, "tar")
    file = download.RemoteFile("toy.tar", plain.urls, hashlib.sha256(archive()).hexdigest())
    members = download.Archive(file, dict.fromkeys((PATH, "uci/link"), plain.checksum))
    if supplied:
        (tmp_path / "toy.tar").write_bytes(archive())
        monkeypatch.setenv("BENCHMARK_DATA", str(tmp_path))
        monkeypatch.setenv("BENCHMARK_OFFLINE", "1")
    assert download.fetch(members[PATH]).read_bytes() == CONTENT
    left = {path.name for path in tmp_path.rglob("*") if not path.is_dir() and path.suffix != ".lock"}
    assert left == ({"data.txt", "toy.tar"} if supplied else {"data.txt"})
    with pytest.raises(InputError, match="does not hold it"):
        download.fetch(members["uci/link"])
