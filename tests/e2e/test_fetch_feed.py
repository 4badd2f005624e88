"""The sample script and units that keep a feed fresh."""

import http.server
import io
import os
import subprocess
import threading
import zipfile

import pytest

from support import feeds
from support.programs import BIN, ROOT
from support.service import captures, rule

EXAMPLES = ROOT / "systemd" / "examples"
OLD, NEW = b"old.example\n", b"bad.example\n"


def zipped(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return file.getvalue()


ZIP, TWO = zipped(NEW), zipped(b"a.example", NEW)
# A status, the length that is promised, and the body.
ANSWERS = {"/new": (200, 12, NEW), "/missing": (404, 12, NEW), "/cut": (200, 99, NEW),
           "/empty": (200, 7, b"# None\n"), "/page": (200, 13, b"<html></html>"),
           "/zip": (200, len(ZIP), ZIP), "/half-zip": (200, 50, ZIP[:50]),
           "/two": (200, len(TWO), TWO)}


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, length, body = ANSWERS[self.path]
        self.send_response(status)
        self.send_header("Content-Length", length)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def fetch(service, cleanup):
    server = cleanup.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Publisher))
    threading.Thread(target=server.serve_forever).start()
    cleanup.callback(server.shutdown)

    def run(path, feed):
        return subprocess.run(
            [EXAMPLES / "fetch-feed", f"http://127.0.0.1:{server.server_port}{path}", feed,
             "--noproxy", "*"], timeout=60, env=os.environ | dict(
                 PATH=f"{BIN}:{os.environ['PATH']}", GPUCAP_SOCKET=service.control)).returncode

    return run


def test_only_a_good_download_replaces_the_feed(service, memif, fetch):
    (feed := service.folder / "feeds" / "feed").parent.mkdir()
    feed.write_bytes(OLD)
    settings = dict(captures=captures("hits"), rules=[rule("hits", indicators=feed)])
    service.start(memif, **settings)
    for path in ANSWERS.keys() - {"/new", "/zip"}:
        assert fetch(path, feed) != 0 and feed.read_bytes() == OLD, path
    service.write("no_such_key = 1;")
    assert fetch("/new", feed) != 0 and feed.read_bytes() == OLD
    service.write(**settings)
    traffic = feeds.traffic()
    for path in "/zip", "/new":
        service.deliver(memif, [traffic["name"], traffic["retired"]])
        assert fetch(path, feed) == 0
    assert service.stats()["generation"] == 2
    service.stop()
    assert service.frames("hits") == [traffic["retired"], traffic["name"]]
    assert list(feed.parent.iterdir()) == [feed]


def test_systemd_accepts_the_units(tmp_path):
    for path in EXAMPLES.glob("gpucap-feed@.*"):
        (tmp_path / path.name).write_text(path.read_text().replace("/usr/share/gpucap/systemd",
                                                                   str(EXAMPLES)))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "gpucap-feed@a.timer",
                           tmp_path / "gpucap-feed@a.service"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
