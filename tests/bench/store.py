#!/usr/bin/env python3
"""store.py [FOLDER]: gpucapd's memory for zstd captures, and the time to extract one second from
among many files, which it makes in FOLDER. GPUCAP_BIN names the programs' folder."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "e2e"))
if (ROOT / "bin").is_dir():
    os.environ.setdefault("GPUCAP_BIN", str(ROOT / "bin"))

from support import pcap, processes, programs  # noqa: E402
from support.service import Service  # noqa: E402

CAPTURES = 30
FILES = 50_000
ROUNDS = 5
WATCH_S = 4


@contextlib.contextmanager
def new_service():
    """The launcher would print each run's messages as it cleans up."""
    with tempfile.TemporaryDirectory(dir=(sys.argv[1:] or [None])[0]) as parent, \
            contextlib.ExitStack() as quiet, contextlib.ExitStack() as cleanup:
        folder = Path(parent).resolve() / "work"
        folder.mkdir()
        yield Service(programs.Launcher(folder, "cpu", cleanup))
        quiet.enter_context(contextlib.redirect_stdout(None))


def compressed(stem, count, device):
    names = [f"c{number}" for number in range(count)]
    return dict(ports=[dict(name="tap", device=device)], rules=[dict(name="all", to=names)],
                captures=[dict(name=name, path=f"{stem}-{name}.pcap.zst") for name in names])


def print_memory(label, service):
    """The most that it sees in WATCH_S."""
    samples = []
    deadline = time.monotonic() + WATCH_S
    while time.monotonic() < deadline:
        samples.append(processes.memory_mib(service.run.pid, "Pss"))
        time.sleep(0.02)
    resident = processes.memory_mib(service.run.pid, "VmHWM")
    print(f"| {label} | {max(samples):.0f} | {resident:.0f} |", flush=True)


def measure_memory(state, count, device):
    with new_service() as service:
        service.start(**compressed("first", count, device))
        print_memory(f"{count} {state}", service)
        service.write(**compressed("second", count, device))
        reload = service.start_ctl("reload")
        print_memory(f"{count} {state}, each replaced by a reload", service)
        reload.finish()


def children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def measure_extraction():
    with new_service() as service:
        records = [pcap.Record(second * pcap.NS_PER_S, 64, bytes(64)) for second in range(FILES)]
        service.write(captures=[dict(name="all", path="all.pcap", rotate_size="100")],
                      rules=[dict(name="all", to=["all"])])
        service.launch("-r", pcap.write(service.folder / "in", records))
        service.finish(timeout=None)
        second, seconds, cpu_seconds = FILES // 2, [], []
        command = [programs.BIN / "gpucapctl", "-c", service.path, "extract", "all", "-w", "-",
                   f"--from={second}", f"--to={second + 1}"]
        for _ in range(ROUNDS):
            start, cpu_start = time.monotonic(), children_cpu_seconds()
            found = subprocess.run(command, capture_output=True, check=True)
            seconds.append(time.monotonic() - start)
            cpu_seconds.append(children_cpu_seconds() - cpu_start)
            assert pcap.decode(found.stdout).records == [records[second]]
        print(f"one second among {FILES} files: {statistics.median(seconds):.2f} s",
              f"({min(seconds):.2f} to {max(seconds):.2f}),",
              f"{statistics.median(cpu_seconds):.2f} s of CPU")


def main():
    print("| zstd captures | PSS, MiB | Peak RSS, MiB |")
    measure_memory("idle", 1, "net_ring0")
    measure_memory("idle", CAPTURES, "net_ring0")
    measure_memory("flooded", 1, "net_null0,size=1500")
    measure_extraction()


main()
