"""Waiting with a deadline, and what /proc says about a process."""

import contextlib
import os
import signal
import time
from pathlib import Path

# Far more than anything should take, even under a sanitizer on a busy machine.
PATIENCE_S = 60


def wait_for(condition, what, timeout=PATIENCE_S):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while True:
        expired = time.monotonic() > deadline
        result = condition()
        if result:
            return result
        assert not expired, f"waited {timeout} s for {what}"
        time.sleep(0.01)


def stat(pid):
    """The fields of /proc/PID/stat from the state onwards, or None if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_alive(pid):
    fields = stat(pid)
    return fields is not None and fields[0] not in "ZX"


def children(parent):
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [pid for pid in pids if (fields := stat(pid)) and int(fields[1]) == parent]


def program_name(pid):
    try:
        return os.path.basename(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0])
    except (FileNotFoundError, ProcessLookupError):
        return ""


def cpu_seconds(pid):
    fields = stat(pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def thread_states(pid):
    return {fields[0] for thread in threads(pid) if (fields := stat(f"{pid}/task/{thread}"))}


def has_running_thread(pid):
    return "R" in thread_states(pid)


def suspend(pid):
    """The other threads run on until one of them has taken the signal, so this waits for all."""
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: thread_states(pid) <= set("TZX"), f"process {pid} to stop")


def memory_mib(pid, field):
    """A size from /proc/PID/status or smaps_rollup. Only Pss counts a page that is mapped twice, as
    those of a ring are, once."""
    text = "".join(Path(f"/proc/{pid}/{name}").read_text() for name in ["status", "smaps_rollup"])
    return int(text.split(f"\n{field}:")[1].split()[0]) / 1024


def threads(pid):
    return [int(name) for name in os.listdir(f"/proc/{pid}/task")]


def thread_name(thread):
    return Path(f"/proc/{thread}/comm").read_text().strip()


def thread_names(pid):
    names = set()
    for thread in threads(pid):
        with contextlib.suppress(OSError):
            names.add(thread_name(thread))
    return names


def descriptors(pid):
    """What each open descriptor leads to: a path, or text such as socket:[123]."""
    targets = []
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(entry))
    return targets
