"""gpucapctl's commands: against gpucapd, and against a stand-in for what gpucapd never does."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import socketserver
import threading

import pytest

from support import packets
from support.programs import BIN, KERNELS, Run
from support.service import captures

HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b2J\r\u202ez"
HOSTILE_ESCAPED = r"a\x1b]0;title\x07\x1b[2J\u009b2J\x0d\u202ez"
POISON = 0x0BADF00D
RULES = [dict(name="dns", match="udp port 53", to=["hits"]),
         dict(name="ntp", match="udp port 123", event=True)]


def sample_answer(**changes):
    """An answer to `status`, with changes to its counters."""
    stats = dict(
        backend="cpu", generation=3, degraded=False, received=1000, kept=10, filtered=978,
        in_flight=0, dropped=dict(no_block=10, too_long=2, shutdown=0), missed=None,
        worker_faults=0, buffer=dict(size_bytes=16 << 20, used_bytes=4 << 20),
        ports=dict(tap=dict(received=1000, missed=None, link_up=True)),
        rules=dict(dns=dict(packets=10, unrouted=0, unjudged=0, set_aside=False)),
        destinations=dict(hits=dict(sent=7, queued=0, dropped=dict(disk_full=3, link_down=0))))
    status = dict(state="running", problems=[], version="0.1.0", pid=4242, uptime_seconds=3725,
                  settings="test.conf", device="Test CPU", worker_pid=4243, standby_pid=None,
                  last_reload_error=None)
    return dict(ok=True, stats=stats | changes, status=status)


def encode(*messages):
    return b"".join(json.dumps(message).encode() + b"\n" for message in messages)


class StandIn:
    """Listens in gpucapd's place, and answers every request with the bytes from `answer()`."""

    def __init__(self, service, answer):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                self.rfile.readline()
                with contextlib.suppress(ConnectionError):
                    self.wfile.write(answer())

        self._server = socketserver.UnixStreamServer(str(service.control), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        service.gpucap.cleanup.callback(self.stop)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def lines_of(run):
    """The output, with each run of spaces as one."""
    return [" ".join(line.split()) for line in run.stdout.decode().splitlines()]


def events_of(run):
    return [json.loads(line) for line in run.stdout.split(b"\n")[:-1]]


@pytest.fixture
def busy(service, memif):
    """A daemon that has seen 30 packets for one rule, 2 for another and 8 for neither."""
    service.start(memif, captures=captures("hits"), rules=RULES)
    memif.send(packets.series(30, port=53) + packets.series(2, port=123) + packets.series(8))
    service.settle(40)
    return service


def test_status_and_stats_show_the_daemon(busy):
    worker, standby = busy.workers()
    status = lines_of(busy.ctl("status"))
    assert status[0] == "state running"
    assert f"workers active pid {worker}, standby pid {standby}, faults 0" in status
    assert "packets 40 received, 30 kept, 10 filtered, 0 in flight" in status
    assert {"port tap: link up", "destination hits: sent 30, dropped 0"} <= set(status)

    assert {"received 40", "dns 30", "ntp 2", "hits 30 0 0 0"} <= set(lines_of(busy.ctl("stats")))
    printed = json.loads(busy.ctl("stats", "--json").stdout)
    assert printed | {"buffer": None} == busy.stats() | {"buffer": None}
    printed = json.loads(busy.ctl("--json", "status").stdout)
    assert (printed["pid"], printed["stats"]["received"]) == (busy.run.pid, 40)


def test_status_of_a_degraded_daemon_says_so_and_succeeds(service, memif):
    wild = dict(name="wild", kernel=KERNELS / "faults.c", function="Crash", to=["hits"],
                defines=dict(POISON=POISON))
    service.start(memif, captures=captures("hits"), rules=[wild])
    memif.send([packets.numbered(0, mark=POISON)])
    service.wait_for_events("rule_set_aside")
    status = lines_of(service.ctl("status"))
    assert status[0] == "state degraded"
    assert any(re.match("problem .*wild", line) for line in status)
    assert "rules 0 in use, 1 set aside" in status


def test_reload_tells_the_generation_or_the_compilers_message(busy, tmp_path):
    assert busy.ctl("reload").stdout.startswith(b"generation 2 is live")
    (tmp_path / "bad.c").write_text("OPEN_NET_KERNEL_DECLARE\n{\n    no_such_name = 1;\n}\n")
    busy.write(rules=[dict(name="bad", kernel="bad.c")])
    run = busy.ctl("reload", status=2)
    assert run.stdout == b""
    assert re.search(r"bad\.c:3.*no_such_name", run.stderr)
    assert any(line.startswith("last reload failed: ") for line in lines_of(busy.ctl("status")))


def test_events_prints_the_latest_and_follows_new_ones(busy, memif):
    busy.wait_for_events("match", 2)
    assert events_of(busy.ctl("events")) == busy.events()

    followers = [busy.start_ctl("events", "--follow") for _ in range(2)]
    memif.send(packets.series(1, port=123))
    busy.wait_for_events("match", 3)
    for run in followers:
        run.wait_while_running(lambda: events_of(run) == busy.events(), "the third event")
    assert followers[0].stop(signal_number=signal.SIGINT).stderr == ""
    busy.stop()
    assert "gpucapd has stopped" in followers[1].finish(1).stderr


def test_causes_and_unknown_counts_are_spelled_out(service):
    StandIn(service, lambda: encode(sample_answer(received=2**63 - 1)))
    assert {"dropped 12 (no_block 10, too_long 2)", "missed unknown", f"received {2**63 - 1}",
            "buffer 4.0 MiB of 16.0 MiB in use (25%)", "rule packets", "tap 1000 unknown yes",
            "hits 7 0 3 (disk_full 3)"} <= set(lines_of(service.ctl("stats")))
    assert "gpucapd 0.1.0, pid 4242, up 1h 02m" in lines_of(service.ctl("status"))


@pytest.mark.parametrize("arguments, message", [
    ([], "name a command: status, stats, top, reload, events"),
    (["stat"], 'no command "stat" (known: status,'),
    (["status", "now"], 'status takes no argument, but got "now"'),
    (["status", "--follow"], "status does not take --follow"),
    (["--json", "reload"], "reload does not take --json"),
    (["stats", "--interval", "1"], "stats does not take --interval"),
    (["top", "--interval", "1ms"], "less than the shortest"),
    (["status", "--timeout", "soon"], '--timeout: "soon" is not a time'),
    (["status", "-s", "x" * 200], "cannot be a socket's path"),
    (["top"], "top needs a terminal"),
])
def test_bad_usage(service, arguments, message):
    assert message in service.ctl(*arguments, status=2).stderr


def test_help_lists_the_commands(service):
    listed = re.findall(r"^  (\w+) ", service.ctl("--help").stdout.decode(), re.MULTILINE)
    assert listed == ["status", "stats", "top", "reload", "events", "rotate", "tail", "follow",
                      "extract", "reindex", "buffer"]


def test_absent_daemon(service):
    assert f"not running: there is no socket {service.control}" in service.ctl(
        "status", status=1).stderr
    StandIn(service, bytes).stop()
    assert "not running: nothing listens" in service.ctl("status", status=1).stderr


def test_permission_denied(service):
    StandIn(service, lambda: encode(sample_answer()))
    service.control.chmod(0)
    prefix = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root needs setpriv to give up its capabilities")
        prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    run = Run(service.gpucap, [*prefix, BIN / "gpucapctl", "status", "-s", service.control])
    assert "permission denied" in run.finish(1).stderr


def test_daemon_that_does_not_answer(service):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(service.control))
        listener.listen(0)
        # The first connection fills the backlog, and stays there.
        first, second = [service.ctl("stats", "--timeout", "100ms", status=1) for _ in range(2)]
    assert re.search("did not answer .* within 0.1 s", first.stderr)
    assert "accepts no connections" in second.stderr


@pytest.mark.parametrize("answer, message", [
    (b"", "before it had finished answering"),
    (b'{"ok": tr', "before it had finished answering"),
    (b"SSH-2.0\n", "cannot understand"),
    (b"[]\n", "cannot understand"),
    (b'{"ok": true, "stats": 1}\n', "cannot understand"),
    (b'{"ok": false}\n', "cannot understand"),
    (b"x" * (5 << 20), "cannot understand"),
    (b'{"ok": false, "status": 0, "error": "out of luck"}\n', "error: out of luck"),
], ids=["nothing", "cut", "text", "array", "shape", "no reason", "endless", "failure"])
def test_bad_answer(service, answer, message):
    StandIn(service, lambda: answer)
    assert message in service.ctl("stats", status=1).stderr


def test_follow_asks_again_while_the_daemon_is_busy(service):
    answers = [encode(dict(ok=True, busy=each)) for each in (False, True, True)]
    StandIn(service, answers.pop)
    service.ctl("follow", "alerted", "icmp 10.0.0.1 10.0.0.2")
    assert not answers


def test_events_survive_any_split_into_reads(service):
    events = [dict(type="match", number=number, rule="r" * 5000) for number in range(1000)]
    StandIn(service, lambda: encode(dict(ok=True), *events))
    assert events_of(service.ctl("events")) == events


def test_output_that_cannot_be_written_is_a_failure(service):
    StandIn(service, lambda: encode(sample_answer()))
    with open("/dev/full", "wb") as full:
        assert "cannot write standard output" in service.ctl("stats", stdout=full, status=1).stderr


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_text_from_the_daemon_cannot_drive_the_terminal(service, locale):
    service.gpucap.environment["LC_ALL"] = locale
    answer = sample_answer(backend=HOSTILE, ports={HOSTILE: {HOSTILE: 1}}, dropped={HOSTILE: 1})
    answer["status"] |= dict(problems=[HOSTILE], device=HOSTILE, last_reload_error=HOSTILE)
    messages = [answer, dict(message=HOSTILE)]
    StandIn(service, lambda: encode(*messages))
    readable = [service.ctl(command).stdout.decode() for command in ["status", "stats"]]
    as_json = [service.ctl(command, "--json").stdout.decode()
               for command in ["status", "stats", "events"]]
    messages[0] = dict(ok=False, status=2, error=HOSTILE, detail=f"{HOSTILE}\nsecond line")
    readable.append(service.ctl("reload", status=2).stderr)

    assert all(HOSTILE_ESCAPED in text for text in readable)
    assert all(re.fullmatch("[ -~\n]+", text) for text in readable + as_json)
    assert json.loads(as_json[2]) == dict(message=HOSTILE)


@pytest.mark.parametrize("locale, rows", [
    ("C.UTF-8", ["rule  packets", "日本        1"]),
    ("C", ["rule          packets", r"\u65e5\u672c        1"]),
])
def test_names_follow_the_locale_and_stay_aligned(service, locale, rows):
    service.gpucap.environment["LC_ALL"] = locale
    StandIn(service, lambda: encode(sample_answer(rules={"日本": dict(packets=1)})))
    assert "\n".join(rows) in service.ctl("stats").stdout.decode()
