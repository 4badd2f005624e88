#!/usr/bin/env python3
"""repeats.py [OPTIONS]: the saturation rates of strings that repeat or overlap, on payloads that
nearly match at every place. No rate should fall as the strings grow. The options go to
gpucap-bench."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "e2e"))

from support import lists, packets, pcap, repeats  # noqa: E402

BIN = ROOT / "bin" if (ROOT / "bin").is_dir() else ROOT / "build" / "bin"
SIZES = [32, 256, 4096]
PAYLOAD_BYTES = 8900
PACKETS = 64


def rate(folder, strings, text):
    path = lists.write(folder / "list", map(lists.escape, strings))
    frames = [packets.ethernet(0x88B5, repeats.cycled(text, PAYLOAD_BYTES))] * PACKETS
    report = subprocess.run([BIN / "gpucap-bench", "--replay", pcap.write(folder / "in", frames),
                             "--rate=max", "--strings", path, *sys.argv[1:]],
                            stdout=subprocess.PIPE, text=True, check=True).stdout
    return re.search(r"^rate +\S+ Mpps\W+(\S+)", report, re.MULTILINE)[1]


def main():
    cases = [repeats.hard_lists(size) for size in SIZES]
    print("Packets come from an in-process port, not a NIC.")
    print("| Gbit/s |", " | ".join(f"{size} bytes" for size in SIZES), "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in cases[-1]:
            cells = [rate(Path(folder), *each[name]) if name in each else "" for each in cases]
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


main()
