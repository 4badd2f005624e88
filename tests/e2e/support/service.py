"""gpucapd under a test's control: its settings file, its control socket and its events.

Settings are given as text, as keywords, or both:

    service.start(memif, captures=captures("all"), rules=[dict(name="all", to=["all"])])
    service.reload('rules = ({ name = "dns"; match = "port 53"; event = true; });')

`backend`, `buffer`, `control` and `events` are filled in where a test leaves them out, as are the
ports of the links given to `start`. A keyword that is None leaves its key out altogether.
"""

import contextlib
import json
import os
import re
import signal
import socket
import tempfile
from pathlib import Path

from . import pcap, processes
from .processes import PATIENCE_S
from .programs import BIN, KERNELS, STARTED, Run, dropped


def render(value):
    """A value in libconfig's syntax. A list of dicts is a list; any other list is an array."""
    if isinstance(value, dict):
        return "{ " + " ".join(assignments(value)) + " }"
    if isinstance(value, list):
        items = ", ".join(map(render, value))
        return f"({items})" if all(isinstance(item, dict) for item in value) else f"[{items}]"
    if isinstance(value, (str, Path)):
        return json.dumps(str(value), ensure_ascii=False)
    return json.dumps(value)


def assignments(keys):
    return [f"{key} = {render(value)};" for key, value in keys.items() if value is not None]


def captures(*names, **keys):
    """Captures that can be read while they grow, each in NAME.pcap."""
    return [dict(name=name, path=f"{name}.pcap", unbuffered=True) | keys for name in names]


def rule(name, **keys):
    """A rule that sends to the destination of its own name, unless it says otherwise."""
    return dict(name=name, to=[name]) | keys


def stamping(name, stamp, **keys):
    """A rule whose kernel writes `stamp` over each packet's mark."""
    return rule(name, kernel=KERNELS / "stamp.c", defines=dict(STAMP=stamp), **keys)


def check_identities(stats):
    outcomes = stats["kept"] + stats["filtered"] + stats["in_flight"] + dropped(stats)
    assert stats["received"] == outcomes, stats


class Service:
    """One settings file, and the daemon that was last started from it, which is `run`."""

    def __init__(self, gpucap):
        self.gpucap = gpucap
        self.folder = gpucap.folder
        self.program = BIN / "gpucapd"
        self.path = gpucap.unique_path("settings", ".conf")
        self.events_path = gpucap.unique_path("events", ".jsonl")
        # A test's own folder can have a longer name than a socket's address may.
        private = gpucap.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpucap-"))
        self.control = Path(private) / "control.sock"
        self.defaults = dict(backend=gpucap.backend, buffer="16M", control=self.control,
                             events=self.events_path)
        self.run = None
        self._stats_path = None

    def compose(self, text="", **keys):
        """What is filled in comes last, so that the lines of `text` keep their numbers."""
        missing = {key: value for key, value in self.defaults.items()
                   if not re.search(rf"(^|;)\s*{key}\s*[=:]", text, re.MULTILINE)}
        return "\n".join([text, *assignments(missing | keys), ""])

    def write(self, text="", **keys):
        self.save(self.compose(text, **keys).encode())

    def save(self, content):
        """Replaces the settings file in one step with exactly these bytes."""
        draft = self.path.with_suffix(".draft")
        draft.write_bytes(content)
        os.replace(draft, self.path)

    def launch(self, *arguments, prefix=(), **options):
        """Starts gpucapd on the settings file as it is, and does not wait."""
        self._stats_path = self.gpucap.unique_path("stats", ".json")
        command = [self.program, "-c", self.path, "--stats-json", self._stats_path, *arguments]
        self.run = Run(self.gpucap, [*prefix, *command], **options)
        return self.run

    def use(self, *links):
        """Makes the links the ports "tap", "tap1", "tap2" and so on."""
        self.defaults["ports"] = [dict(name=f"tap{index or ''}", device=link.device)
                                  for index, link in enumerate(links)]

    def start(self, *links, text="", **keys):
        """Returns once the control socket answers and frames can be sent on every link."""
        if links:
            self.use(*links)
        self.write(text, **keys)
        self.launch(prefix=links[0].prefix if links else ()).wait_for_message("listening on")
        for link in links:
            link.connect()
        return self

    def finish(self, status=0, timeout=PATIENCE_S):
        """Waits for the end. The result's `stats` are the final counters."""
        run = self.run.finish(status, timeout)
        if run.process.returncode >= 0 and STARTED.search(run.stderr):
            run.stats = json.loads(self._stats_path.read_text())
            check_identities(run.stats)
            assert run.process.returncode != 0 or run.stats["in_flight"] == 0
        return run

    def watch_notifications(self, cleanup):
        """Before the start. Returns the socket on which it tells systemd its state."""
        path = self.control.with_name("notify")
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        listener.bind(str(path))
        listener.settimeout(10)
        self.gpucap.environment |= {"NOTIFY_SOCKET": str(path), "WATCHDOG_USEC": "400000"}
        return listener

    def stop(self, status=0, signal_number=signal.SIGTERM):
        self.run.process.send_signal(signal_number)
        return self.finish(status, timeout=30)

    def read(self, source, text="", status=0, **keys):
        """A whole run over a capture file."""
        self.write(text, **keys)
        self.launch("-r", source)
        return self.finish(status)

    def check(self, text="", status=0, **keys):
        self.write(text, **keys)
        return Run(self.gpucap, [self.program, "-c", self.path, "--check"]).finish(status)

    def start_ctl(self, *arguments, **options):
        return Run(self.gpucap, [BIN / "gpucapctl", "-s", self.control, *arguments], **options)

    def ctl(self, *arguments, status=0, **options):
        """Runs gpucapctl to its end."""
        return self.start_ctl(*arguments, **options).finish(status)

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        self.gpucap.cleanup.callback(client.close)
        # With a timeout already set, a full backlog would be an error instead of a wait.
        client.connect(str(self.control))
        client.settimeout(PATIENCE_S)
        return client

    def request(self, command, **more):
        """Sends a request straight to the socket. Returns a file of the lines that answer it."""
        with self.connect() as client:
            client.sendall(json.dumps({"command": command} | more).encode() + b"\n")
            return self.gpucap.cleanup.enter_context(client.makefile("rb"))

    def ask(self, command):
        with self.request(command) as lines:
            line = lines.readline()
        assert line, f"no answer to {command}:\n{self.run.stderr}"
        return json.loads(line)

    def stats(self):
        stats = self.ask("stats")["stats"]
        check_identities(stats)
        return stats

    def status(self):
        return self.ask("status")["status"]

    def try_reload(self, text="", **keys):
        """Rewrites the settings, if any are given, and returns the answer to a reload."""
        if text or keys:
            self.write(text, **keys)
        return self.ask("reload")

    def reload(self, text="", **keys):
        """A reload that must succeed. Returns the new generation."""
        answer = self.try_reload(text, **keys)
        assert answer["ok"], answer
        return answer["generation"]

    def wait_for(self, condition, what, timeout=PATIENCE_S):
        return self.run.wait_while_running(condition, what, timeout)

    def wait_for_stats(self, condition, what):
        return self.wait_for(lambda: condition(stats := self.stats()) and stats, what)

    @contextlib.contextmanager
    def held_up(self, count):
        """Stops the worker until so many packets have come."""
        worker, _ = self.workers()
        processes.suspend(worker)
        yield
        self.wait_for_stats(lambda stats: stats["received"] == count, "the packets")
        os.kill(worker, signal.SIGCONT)

    def settle(self, received):
        """Waits until that many packets have come and each has met its end. Returns the stats."""
        def settled(stats):
            queued = sum(each["queued"] for each in stats["destinations"].values())
            return stats["received"] >= received and stats["in_flight"] == 0 and queued == 0

        return self.wait_for_stats(settled, f"{received} packets to pass through")

    def deliver(self, link, frames):
        """Sends frames, and waits until each has met its end. Returns the stats."""
        before = self.stats()["received"]
        link.send(frames)
        return self.settle(before + len(frames))

    def workers(self):
        """The process ids of the active worker and the standby, once both are there."""
        def both():
            status = self.status()
            pids = status["worker_pid"], status["standby_pid"]
            return all(pids) and pids

        return self.wait_for(both, "a worker and a standby")

    def events(self, kind=None):
        """The whole lines of the events file, or those of one type."""
        content = self.events_path.read_bytes() if self.events_path.exists() else b""
        events = [json.loads(line.decode()) for line in content.split(b"\n")[:-1]]
        return [event for event in events if kind in (None, event["type"])]

    def wait_for_events(self, kind, count=1):
        return self.wait_for(lambda: len(found := self.events(kind)) >= count and found,
                             f"{count} {kind} events", timeout=20)

    def wait_for_link(self, port):
        self.wait_for_stats(lambda stats: stats["ports"][port]["link_up"], f"{port}'s link")

    def frames(self, name):
        """What is in NAME.pcap."""
        return pcap.frames(self.folder / f"{name}.pcap")
