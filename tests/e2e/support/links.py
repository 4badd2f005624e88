"""Live links with gpucap at the near end and the test at the far end."""

import collections
import select
import socket
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from . import packets, pcap
from .processes import PATIENCE_S, wait_for
from .programs import LIBEXEC, Run

AF_XDP = 44


class Link:
    """`device` is what gpucap is given. `send` returns records that say when each frame left."""

    prefix = ()
    max_frame_bytes = 9018

    def __init__(self, gpucap, device):
        self.gpucap = gpucap
        self.device = device

    def connect(self, queues=1):
        """Brings up the far end, once gpucap has opened the device."""

    def listen(self, *arguments, queues=1, buffer="16M", **options):
        """Starts gpucap on this link, and returns once frames can be sent."""
        more = ["--queues", queues] if queues != 1 else []
        run = self.gpucap.start("-i", self.device, "--buffer", buffer, *more, *arguments,
                                prefix=self.prefix, **options)
        run.wait_for_message("listening on")
        self.connect(queues)
        return run

    def record(self, frames, expected_count, *arguments):
        """A whole run: sends the frames, waits for those that should be kept, and stops."""
        path = self.gpucap.unique_path("live", ".pcap")
        run = self.listen("-U", "-w", path, *arguments)
        self.send(frames)
        run.wait_for_records(path, expected_count)
        return run.stop()


class Memif(Link):
    """Shared-memory rings with memif-peer at the far end. A full ring makes the sender wait.

    A frame takes one slot for each 2,048 bytes, or `bsize`. DPDK 22.11's driver never clears a
    slot's "frame continues" flag, so a test that sends longer frames must stay within one lap of
    the ring.
    """

    RING_FRAMES = 1024
    ALL_QUEUES = -1

    def __init__(self, gpucap, index=0, prefix=(), bsize=None):
        # An abstract socket leaves nothing behind, but both ends must be in one network namespace.
        self.prefix = prefix
        self._socket = f"socket=/gpucap-{uuid.uuid4().hex[:12]}" + f",bsize={bsize}" * bool(bsize)
        self._peer = None
        self._log = None
        super().__init__(gpucap, f"net_memif{index},role=server,{self._socket}")

    def connect(self, queues=1):
        command = [LIBEXEC / "memif-peer", f"net_memif0,role=client,{self._socket}", 1, queues]
        self._peer = Run(self.gpucap, [*self.prefix, *command], stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE, bufsize=0)
        while self._answer() != "ready":
            pass

    def disconnect(self):
        self._peer.process.stdin.close()
        self._peer.finish()

    def _ask(self, *words):
        self._peer.feed(" ".join(map(str, words)).encode() + b"\n")

    def _answer(self):
        pipe = self._peer.process.stdout
        assert select.select([pipe], [], [], PATIENCE_S)[0], "memif-peer does not answer"
        line = pipe.readline()
        assert line, f"memif-peer ended: {self._peer.stderr}"
        return line.decode().strip()

    def _send(self, frames, log_name, queue, count, gap_us):
        # The peer ignores the link type, and with this one libpcap reads records of any length.
        source = pcap.write(self.gpucap.unique_path("frames", ".pcap"), frames,
                            link_type=pcap.DBUS, snaplen=1 << 20)
        self._ask("send", source.name, log_name, queue, count, gap_us)
        assert int(self._answer()) == count, "gpucap stopped receiving"
        source.unlink()

    def send(self, frames, gap_us=0, queue=0):
        log = self.gpucap.unique_path("sent", ".pcap")
        self._send(frames, log.name, queue, len(frames), gap_us)
        return pcap.records(log)

    def flood(self, frames, laps):
        self._send(frames, "-", 0, laps * len(frames), 0)

    def expect(self, count, quiet_ms=10_000):
        """Starts draining what gpucap transmits; `collect` waits for the result."""
        self._log = self.gpucap.unique_path("received", ".pcap")
        self._ask("receive", self._log.name, count, quiet_ms)

    def collect(self):
        self._answer()
        return pcap.records(self._log)

    def receive(self, count):
        self.expect(count)
        return [record.data for record in self.collect()]

    def drain(self, quiet_ms=500):
        """Throws away frames until no more come. Returns how many there were."""
        self._ask("receive", "-", 2**31 - 1, quiet_ms)
        return int(self._answer())


class Veth(Link):
    """A veth pair, which gpucap reads through the kernel's ring."""

    def __init__(self, gpucap, namespace, name="tap", mtu=9100):
        super().__init__(gpucap, name)
        self.namespace = namespace
        self.prefix = namespace.prefix
        self.near, self.far = name, name + "-far"
        self.create(mtu)

    def create(self, mtu=1500):
        self.namespace.add_veth(self.near, self.far, mtu)
        self._sender = self.namespace.packet_socket(self.far)
        self._receiver = self.namespace.packet_socket(self.far, receive=True)

    def delete(self):
        self.namespace.ip("link", "delete", "dev", self.near)

    def send(self, frames, gap_us=0):
        sent = []
        for frame in frames:
            sent.append(pcap.Record(time.time_ns(), len(frame), frame))
            self._sender.send(frame)
            if gap_us:
                time.sleep(gap_us / 1e6)
        return sent

    def receive(self, count):
        """Frames that gpucap transmits. They must be untagged, as the kernel strips a tag."""
        self._receiver.settimeout(10)
        return [self._receiver.recv(65536) for _ in range(count)]

    def promiscuity(self):
        return self.namespace.details(self.near)["promiscuity"]


class Xdp(Veth):
    """A veth pair, which gpucap reads through DPDK's af_xdp driver."""

    max_frame_bytes = 1518

    def __init__(self, gpucap, namespace, name="tap", mtu=1504):
        try:
            socket.socket(AF_XDP, socket.SOCK_RAW).close()
        except OSError as error:
            pytest.skip(f"no AF_XDP sockets: {error}")
        super().__init__(gpucap, namespace, name, mtu)
        self.device = f"xdp:{self.near}"


class Stream:
    """Numbered frames that go on arriving on a link while the test does something else."""

    BURST_FRAMES = 20
    PAUSE_S = 0.004
    MOST_FRAMES = 1_500_000

    def __init__(self, link):
        self.frames = []  # those that have been sent, or are being sent
        self._link = link
        self._marks = collections.deque()
        self._stopping = threading.Event()
        self._sending = link.gpucap.cleanup.enter_context(ThreadPoolExecutor(1)).submit(self._send)
        link.gpucap.cleanup.callback(self._stopping.set)
        self.advance()

    def _send(self):
        while len(self.frames) < self.MOST_FRAMES and not self._stopping.wait(self.PAUSE_S):
            burst = packets.series(self.BURST_FRAMES, first=len(self.frames))
            marks = self._marks.popleft() if self._marks else []
            for index, mark in enumerate(marks, self.BURST_FRAMES // 2):
                burst[index] = packets.with_mark(burst[index], mark)
            self.frames += burst
            self._link.send(burst)

    def advance(self):
        """Waits until a whole burst that was begun after this call has been sent."""
        wanted = len(self.frames) + 3 * self.BURST_FRAMES
        wait_for(lambda: len(self.frames) >= wanted or self._sending.done(), "more traffic")
        assert not self._sending.done(), f"the traffic ended: {self._sending.exception()}"

    def mark(self, *marks):
        """Gives these marks to neighbouring frames in the middle of the next burst."""
        self._marks.append(marks)
        self.advance()

    def stop(self):
        """Sends a little more, and returns every frame that was sent."""
        self.advance()
        self._stopping.set()
        self._sending.result()
        return self.frames
