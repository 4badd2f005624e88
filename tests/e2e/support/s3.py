"""A real S3 server, which scripts/fetch-minio gets, on the loopback of a test's own namespace."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import socket
import threading
import urllib.parse
from pathlib import Path
from xml.etree import ElementTree

import pytest

from .processes import wait_for
from .programs import ROOT, Run
from .recordings import index_of, tool

PROGRAM = shutil.which("minio", path=f"{ROOT}/build/minio/bin:{os.environ['PATH']}")
KEY_ID, SECRET = "made-up-key-id", "made-up/secret+key"
PORT, RELAY_PORT = 9000, 9001
PLACE = "s3://packets/site"


class Store:
    """Has the bucket "packets". The programs that `gpucap` starts from now on are given it."""

    def __init__(self, gpucap, namespace, certificates=None):
        if PROGRAM is None:
            pytest.skip("MinIO is not installed; scripts/fetch-minio build/minio gets it")
        namespace.ip("link", "set", "lo", "up")
        self.gpucap, self.namespace = gpucap, namespace
        self.folder = gpucap.unique_path("minio")
        self.certificates = certificates or self.folder / "no-certificates"
        self.url = f"http{'s' * bool(certificates)}://127.0.0.1:{PORT}"
        gpucap.environment = {name: value for name, value in gpucap.environment.items()
                              if not name.startswith("AWS_") and "proxy" not in name.lower()}
        self.start()
        self.ask("PUT", "")
        gpucap.environment |= dict(AWS_ENDPOINT_URL=self.url, AWS_ACCESS_KEY_ID=KEY_ID,
                                   AWS_SECRET_ACCESS_KEY=SECRET)

    def start(self):
        self.run = Run(self.gpucap, [
            *self.namespace.prefix, "env", f"HOME={self.folder}", f"MINIO_ROOT_USER={KEY_ID}",
            f"MINIO_ROOT_PASSWORD={SECRET}", "MINIO_UPDATE=off", "MINIO_BROWSER=off",
            "MINIO_CI_CD=on", "MINIO_API_ODIRECT=off", PROGRAM, "server", "--quiet", "--address",
            f"127.0.0.1:{PORT}", "--certs-dir", self.certificates, self.folder / "data"])
        self.run.wait_while_running(lambda: self.curl(f"{self.url}/", check=False).returncode == 0,
                                    "MinIO")

    def kill(self):
        self.run.stop(-signal.SIGKILL, signal.SIGKILL)

    def curl(self, *arguments, body=b"", **options):
        return tool(*self.namespace.prefix, "curl", "-sS", "--fail", "--insecure", "--noproxy", "*",
                    "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}", "-H",
                    f"x-amz-content-sha256: {hashlib.sha256(body).hexdigest()}", *arguments,
                    input=body, **options)

    def url_of(self, key):
        return f"{self.url}/packets/{urllib.parse.quote(key)}"

    def ask(self, method, key, query="", body=b""):
        return self.curl("-X", method, self.url_of(key) + query,
                         *["--data-binary", "@-"] * bool(body), body=body).stdout

    def keys(self):
        found = []
        while True:
            after = f"&start-after={urllib.parse.quote(found[-1], safe='')}" if found else ""
            page = ElementTree.fromstring(self.ask("GET", "", f"?list-type=2{after}"))
            found += [each.text for each in page.iterfind(".//{*}Key")]
            if page.find("{*}IsTruncated").text != "true":
                return found

    def files(self):
        """The keys of the captures' files."""
        return [each for each in self.keys()
                if not any(part in each for part in ("/.", "/losses/", "/receipts/"))]

    def contents(self, keys):
        folder = self.gpucap.unique_path("objects")
        folder.mkdir()
        self.curl(*(word for at, key in enumerate(keys)
                    for word in (self.url_of(key), "-o", folder / str(at))))
        return [(folder / str(at)).read_bytes() for at in range(len(keys))]

    def unfinished_uploads(self, key):
        query = f"?prefix={urllib.parse.quote(key, safe='')}&uploads="
        return ElementTree.fromstring(self.ask("GET", "", query)).findall("{*}Upload")

    def transferred_bytes(self):
        """Both ways, with TCP's and IP's headers."""
        return json.loads(self.namespace.ip("-s", "-json", "link", "show", "lo"))[0][
            "stats64"]["rx"]["bytes"]

    def relay(self, on_request=bytes, on_reply=bytes):
        """From now on the programs reach it through these, which get each piece of a connection."""
        listener = self.namespace.listen(RELAY_PORT)

        def pump(source, target, change):
            with contextlib.suppress(OSError):
                while piece := source.recv(1 << 20):
                    target.sendall(change(piece))
            with contextlib.suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    near, far = listener.accept()[0], self.namespace.connect(PORT)
                    self.gpucap.cleanup.callback(near.close)
                    for arguments in (near, far, on_request), (far, near, on_reply):
                        threading.Thread(target=pump, args=arguments, daemon=True).start()

        threading.Thread(target=serve, daemon=True).start()
        self.gpucap.cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
        self.gpucap.environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{RELAY_PORT}"


def uploading(path="all.pcap", upload=PLACE, **keys):
    return dict(captures=[dict(name="all", path=str(path), upload=upload) | keys],
                rules=[dict(name="all", to=["all"])])


def record(service, store, source, status=0, **keys):
    """A whole run over a capture file."""
    service.write(**keys)
    service.launch("-r", source, prefix=store.namespace.prefix)
    return service.finish(status)


def wait_until_uploaded(service, count):
    def is_done(now):
        return now["uploaded"] >= count and not now["upload_backlog"]

    wait_for(lambda: is_done(counts(service)), "uploads")


def counts(service):
    return service.stats()["destinations"]["all"]


def assert_uploaded(store, paths, sensor="a"):
    """Each is there once and whole, with its index."""
    keys = [each for each in store.files() if each.startswith(f"site/{sensor}/")]
    assert sorted(zip((Path(each).name for each in keys), store.contents(keys))) == sorted(
        (each.name, each.read_bytes()) for each in paths)
    assert {str(index_of(Path(each))) for each in keys} <= set(store.keys())
