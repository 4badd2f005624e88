"""Starts the programs under test, and checks on every run what must always hold."""

import contextlib
import itertools
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

from . import pcap, processes
from .processes import PATIENCE_S, wait_for

KERNELS = Path(__file__).resolve().parents[1] / "kernels"
ROOT = KERNELS.parents[2]
FILTERS = ROOT / "filters"
BIN = Path(os.environ.get("GPUCAP_BIN") or ROOT / "build" / "bin").resolve()
LIBEXEC = BIN.parent / "libexec" / "gpucap"
HAS_GPU = os.path.exists("/dev/nvidiactl")

MATCH_MANY_RULES = 30
STARTED = re.compile("listening on|reading from")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def dropped(counters):
    """The drops, whatever their cause, of a whole run or of one destination."""
    return sum(counters["dropped"].values())


def check_identities(stats, chooses):
    kept = stats["kept"]
    assert stats["received"] == kept + stats["filtered"] + stats["in_flight"] + dropped(stats)
    addressed = [
        each["sent"] + each["queued"] + dropped(each) for each in stats["destinations"].values()
    ]
    if chooses:
        # A kernel or a group addresses each kept packet to at least one destination, but not all.
        assert max(addressed) <= kept <= sum(addressed)
    else:
        assert set(addressed) == {kept}


class Run:
    """One run of a program. Its standard output and error go to files, so that it never waits."""

    def __init__(self, launcher, command, stats_path=None, **options):
        stem = launcher.unique_path("run")
        self.command = [str(word) for word in command]
        self.stats = None
        self._stats_path = stats_path
        self._stdout_path = stem.with_suffix(".stdout")
        self._stderr_path = stem.with_suffix(".stderr")
        with open(self._stdout_path, "wb") as stdout, open(self._stderr_path, "wb") as stderr:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": stdout, "cwd": launcher.folder}
            self.process = subprocess.Popen(self.command, stderr=stderr, env=launcher.environment,
                                            start_new_session=True, **(defaults | options))
        self.pid = self.process.pid
        launcher.cleanup.callback(self._release)

    def _release(self):
        if self.process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.process.wait()
        for pipe in filter(None, [self.process.stdin, self.process.stdout]):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        # pytest shows this only when the test has failed.
        print(f"$ {shlex.join(self.command):.2000}\n{self.stderr}{self.stats or ''}")
        assert not SANITIZER_REPORT.search(self.stderr), self.stderr

    @property
    def stdout(self):
        return self._stdout_path.read_bytes()

    @property
    def stderr(self):
        return self._stderr_path.read_bytes().decode(errors="replace")

    @property
    def output(self):
        """The counters of -w, or of the printed lines."""
        return self.stats["destinations"]["output"]

    @property
    def rule(self):
        return self.stats["rules"]["filter"]

    @property
    def capture(self):
        return pcap.read(self.command[self.command.index("-w") + 1])

    @property
    def stdout_frames(self):
        """Of the capture that it has written there so far."""
        content = self.stdout
        return [record.data for record in pcap.decode(content).records] if content else []

    def wait_while_running(self, condition, what, timeout=PATIENCE_S):
        def check():
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, f"ended before {what}:\n{self.stderr}"
            return result

        return wait_for(check, what, timeout)

    def wait_for_message(self, pattern, times=1):
        self.wait_while_running(lambda: len(re.findall(pattern, self.stderr)) >= times,
                                f"the message {pattern!r}")

    def wait_for_records(self, path, count, timeout=20):
        self.wait_while_running(lambda: pcap.count_so_far(path) >= count,
                                f"{count} records in {path.name}", timeout)

    def worker(self):
        """The process id of the filter worker."""
        def find():
            return [pid for pid in processes.children(self.pid)
                    if processes.program_name(pid).startswith("gpucap-worker-")]

        (pid,) = self.wait_while_running(find, "a worker")
        return pid

    def feed(self, content):
        self.process.stdin.write(content)
        self.process.stdin.flush()

    def finish(self, status=0, timeout=PATIENCE_S):
        """Waits for the end. `status` is the exit status expected, or a tuple of them."""
        actual = self.process.wait(timeout)
        assert not SANITIZER_REPORT.search(self.stderr), self.stderr
        assert actual in (status if isinstance(status, tuple) else [status]), self.stderr
        if self._stats_path and actual >= 0 and STARTED.search(self.stderr):
            self.stats = json.loads(self._stats_path.read_text())
            check_identities(self.stats, {"--kernel", "--balance"} & set(self.command))
            assert actual != 0 or self.stats["in_flight"] == 0
        return self

    def stop(self, status=0, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.finish(status, timeout=10)


class Launcher:
    """Runs programs in one test's folder, on one back end."""

    def __init__(self, folder, backend, cleanup):
        self.folder = folder
        self.backend = backend
        self.cleanup = cleanup
        self.environment = os.environ | {
            "LC_ALL": "C",
            "LSAN_OPTIONS": f"suppressions={Path(__file__).with_name('leaks.txt')}:"
                            "print_suppressions=0",
            "TSAN_OPTIONS": f"suppressions={Path(__file__).with_name('races.txt')}",
            "RUNTIME_DIRECTORY": str(folder),
            "STATE_DIRECTORY": str(folder.parent / "state" / folder.name),
            "XDG_CACHE_HOME": str(folder.parent / "cache"),
        }
        self._serial = itertools.count()

    def unique_path(self, stem, suffix=""):
        return self.folder / f"{stem}-{next(self._serial)}{suffix}"

    def run_exactly(self, *arguments, status=0, program="gpucap", **options):
        """Runs a program to its end with no arguments added."""
        return Run(self, [BIN / program, *arguments], **options).finish(status)

    def start(self, *arguments, prefix=(), **options):
        stats_path = self.unique_path("stats", ".json")
        added = ["--backend", self.backend, "--stats-json", stats_path]
        return Run(self, [*prefix, BIN / "gpucap", *added, *arguments], stats_path, **options)

    def run(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).finish(status)

    def filter(self, source, *arguments, **options):
        """Runs from one file into a new one, which is the result's `capture`."""
        return self.run("-r", source, "-w", self.unique_path("out", ".pcap"), *arguments, **options)

    def start_on_pipe(self, *arguments, **options):
        """Starts `-r -` with a file header. The test goes on with `feed_frames`."""
        run = self.start("-r", "-", *arguments, stdin=subprocess.PIPE, **options)
        run.feed(pcap.encode([]))
        run.wait_for_message("reading from")
        return run

    def match_many(self, source, rules):
        """One capture for each rule: an expression, `kernel:PATH` or `readonly:PATH`."""
        captures = []
        for first in range(0, len(rules), MATCH_MANY_RULES):
            batch = rules[first:first + MATCH_MANY_RULES]
            folder = self.unique_path("matches")
            folder.mkdir()
            command = [LIBEXEC / "match-many", "--backend", self.backend, source, folder, *batch]
            Run(self, command).finish()
            for index in range(len(batch)):
                path = folder / f"{index}.pcap"
                captures.append(pcap.read(path))
                path.unlink()
        return captures


def feed_frames(run, frames):
    run.feed(pcap.encode(frames)[pcap.FILE_HEADER_BYTES:])
