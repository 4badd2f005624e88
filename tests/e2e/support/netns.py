"""A throwaway network namespace, so that test traffic can reach nothing else."""

import contextlib
import ctypes
import json
import os
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from .processes import PATIENCE_S, wait_for

IP = shutil.which("ip", path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")
CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
SO_RCVBUFFORCE = 33


def join(namespace_file):
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    def __init__(self, cleanup):
        if IP is None:
            pytest.skip("ip is not installed")
        if os.geteuid() != 0:
            pytest.skip("network namespaces need root")
        self.name = f"gpucap-test-{uuid.uuid4().hex[:12]}"
        self.prefix = [IP, "netns", "exec", self.name]
        self._cleanup = cleanup
        made = subprocess.run([IP, "netns", "add", self.name], capture_output=True, text=True)
        if made.returncode != 0:
            pytest.skip(f"cannot make a network namespace: {made.stderr.strip()}")
        cleanup.callback(subprocess.run, [IP, "netns", "delete", self.name], check=True)
        # Otherwise every new interface sends neighbour discovery packets of its own.
        with self._entered(), contextlib.suppress(FileNotFoundError):
            Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")

    @contextlib.contextmanager
    def _entered(self):
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as away:
            join(away)
            try:
                yield
            finally:
                join(home)

    def ip(self, *arguments):
        return subprocess.run([IP, "-n", self.name, *map(str, arguments)], stdout=subprocess.PIPE,
                              check=True, timeout=PATIENCE_S).stdout

    def details(self, interface):
        return json.loads(self.ip("-details", "-json", "link", "show", "dev", interface))[0]

    def add_veth(self, near, far, mtu):
        try:
            self.ip("link", "add", "name", near, "mtu", mtu, "type", "veth",
                    "peer", "name", far, "mtu", mtu)
        except subprocess.CalledProcessError:
            pytest.skip("this kernel cannot make a veth pair")
        self.bring_up(near, far)

    def bring_up(self, *interfaces):
        for name in interfaces:
            self.ip("link", "set", "dev", name, "up")
        wait_for(lambda: all(self.details(name)["operstate"] == "UP" for name in interfaces),
                 "the veth pair to come up")

    def connect(self, port, host="127.0.0.1", receive_buffer=None):
        with self._entered():
            result = self._cleanup.enter_context(
                socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
        if receive_buffer:
            result.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        result.settimeout(PATIENCE_S)
        result.connect((host, port))
        return result

    def listen(self, port):
        with self._entered():
            return self._cleanup.enter_context(socket.create_server(("127.0.0.1", port)))

    def packet_socket(self, interface, receive=False):
        with self._entered():
            result = self._cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            result.bind((interface, ETH_P_ALL if receive else 0))
        if receive:
            result.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        return result
