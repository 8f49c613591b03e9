import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import unbulk as ub
from unbulk.datasets import _download

NAME = "h.all.v2022.1.Hs.symbols.gmt"
CONTENT = b"HYPOXIA\tlow oxygen\tCA9\tVEGFA\n"
SETS = {"HYPOXIA": ["CA9", "VEGFA"]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        self.send_response(503 if len(self.server.requested) <= self.server.outages else self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "not yet made"
    monkeypatch.setenv("UNBULK_DATA_DIR", str(folder))
    return folder


@pytest.fixture(autouse=True)
def server(cache, monkeypatch):
    """A server on loopback, in place of the real one."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested, server.status, server.body, server.outages = [], 200, CONTENT, 0
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_download, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(_download.FILES, NAME, ("pinned", hashlib.sha256(CONTENT).hexdigest()))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_downloads_once_with_a_progress_bar_in_a_terminal(server, cache, capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    assert ub.datasets.hallmark() == SETS
    assert ("100%" in capsys.readouterr().err) == is_terminal
    assert ub.datasets.hallmark() == SETS
    assert server.requested == [f"/pinned/{NAME}"]
    assert (cache / NAME).read_bytes() == CONTENT


def test_a_download_outlasts_a_short_outage(server):
    server.outages = 2
    assert ub.datasets.hallmark() == SETS
    assert len(server.requested) == 3


def test_default_cache_is_the_users_own(monkeypatch, tmp_path):
    monkeypatch.setenv("UNBULK_DATA_DIR", "")
    monkeypatch.setattr("pooch.os_cache", lambda project: tmp_path / project)
    assert _download.fetch(NAME) == tmp_path / "unbulk" / NAME


def test_a_damaged_file_in_the_cache_is_replaced(cache):
    cache.mkdir()
    (cache / NAME).write_bytes(CONTENT.replace(b"CA9", b"CA8"))
    assert ub.datasets.hallmark() == SETS


def test_a_corrupt_download_is_refused_and_not_kept(server, cache):
    server.body = CONTENT.replace(b"CA9", b"CA8")
    with pytest.raises(ValueError, match="wrong checksum"):
        ub.datasets.hallmark()
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize(("status", "body"), [(404, CONTENT), (200, CONTENT[:10])], ids=["gone", "cut short"])
def test_a_failed_download_leaves_nothing_and_can_be_tried_again(server, cache, status, body):
    server.status, server.body = status, body
    with pytest.raises(ConnectionError, match=f"Could not download .*{NAME}"):
        ub.datasets.hallmark()
    assert list(cache.iterdir()) == []
    server.status, server.body = 200, CONTENT
    assert ub.datasets.hallmark() == SETS


def test_a_dead_server_names_the_way_round_it(cache, monkeypatch):
    # A port that is bound but not listening stays ours, and refuses connections.
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        monkeypatch.setattr(_download, "HOST", f"http://127.0.0.1:{dead.getsockname()[1]}")
        with pytest.raises(ConnectionError, match="UNBULK_DATA_DIR") as caught:
            ub.datasets.hallmark()
        assert str(cache) in str(caught.value)
        (cache / NAME).write_bytes(CONTENT)
        assert ub.datasets.hallmark() == SETS
