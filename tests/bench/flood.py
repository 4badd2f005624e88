#!/usr/bin/env python3
"""Pipes ten million one-packet flows through gpucapd, with one long conversation among them.

It prints the peak memory at several sizes of the flow table, and fails if the conversation loses a
packet. A cutoff rule has the flood counted, or followed as well.
"""

import json
import os
import pathlib
import struct
import subprocess
import sys
import tempfile
from typing import Iterator

ROOT = pathlib.Path(__file__).resolve().parents[2]
DAEMON = ROOT / os.environ.get("BUILD_DIR", "build") / "bin" / "gpucapd"
TURNS = 1000
FLOWS_PER_TURN = 10_000
FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
SETTINGS = """backend = "cpu"; control = ""; max_flows = {most};
ports = ( {{ name = "tap"; device = "lo"; }} );
captures = ( {{ name = "talk"; path = "talk.pcap"; }}, {{ name = "rest"; path = "/dev/null"; }} );
rules = ( {{ name = "talk"; match = "ip[8] = 9"; flow = true; to = ["talk"]; }},
          {{ name = "rest"; match = "port 9"; flow = {follows}; cutoff = "1M"; to = ["rest"]; }} );
"""


def record(source: int, port: int, ttl: int = 64) -> bytes:
    return struct.pack("<4I", 1, 0, 42, 42) + struct.pack(
        "!12xHBxH4xBB2xIIHHH2x", 0x0800, 0x45, 28, ttl, 17, source, 1, 1024, port, 8)


def traffic() -> Iterator[bytes]:
    yield FILE_HEADER + record(2, 80, ttl=9)
    for first in range(0, TURNS * FLOWS_PER_TURN, FLOWS_PER_TURN):
        yield record(2, 80) + b"".join(record(first + n, 9) for n in range(FLOWS_PER_TURN))


def measure(folder: pathlib.Path, most: int, follows: bool) -> None:
    settings, stats = folder / "flood.conf", folder / "stats.json"
    settings.write_text(SETTINGS.format(most=most, follows=follows))
    daemon = subprocess.Popen([DAEMON, "-c", settings, "-r", "-", "--stats-json", stats],
                              stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert daemon.stdin
    with daemon.stdin:
        daemon.stdin.writelines(traffic())
    _, status, usage = os.wait4(daemon.pid, 0)
    if status:
        sys.exit("gpucapd failed")
    counts = json.loads(stats.read_text())
    kept = counts["destinations"]["talk"]["sent"]
    print(f"max_flows {most}, flood {'followed' if follows else 'counted'}: "
          f"{usage.ru_maxrss // 1024} MiB, {counts['flows']['evictions']} evictions, "
          f"{kept} of the conversation's {TURNS + 1} packets")
    if kept != TURNS + 1:
        sys.exit("the conversation lost packets")


if __name__ == "__main__":
    for size, is_followed in [(1000, False), (1_000_000, False), (1_000_000, True),
                              (4_000_000, False)]:
        with tempfile.TemporaryDirectory() as name:
            measure(pathlib.Path(name), size, is_followed)
