"""An events file, a log or a disk that stalls or fails, and all that must go on meanwhile."""

import fcntl
import json
import os
import signal
import subprocess
import time

import pytest

from support import packets, pcap
from support.programs import KERNELS
from support.service import captures, rule

ALARM = dict(name="alarm", event=True)
# Long names make long events, of which the queue holds fewer.
LOUD = [dict(name=f"{number:063}", event=True) for number in range(30)]


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def answers_promptly(service, command):
    with service.connect() as client:
        client.settimeout(10)
        client.sendall(json.dumps(dict(command=command)).encode() + b"\n")
        return json.loads(client.makefile().readline())


@pytest.mark.races
def test_frozen_disk_under_the_events_stops_nothing_and_loses_nothing(service, memif, disk):
    slow = disk("ext4", 16)
    first = service.events_path = service.defaults["events"] = slow.path / "events"
    service.start(memif, watch=True, rules=[ALARM])
    with slow.stalled():
        memif.send(packets.series(5))
        service.wait_for(lambda: answers_promptly(service, "stats")["stats"]["filtered"] == 5,
                         "the packets")
        assert answers_promptly(service, "reload")["generation"] == 2
        assert len(list(service.request("events"))) == 1 + 5 + 1
        service.events_path = service.folder / "elsewhere"
        service.write(events=service.events_path, rules=[ALARM])
        service.wait_for_events("reload")
        assert first.read_text() == ""
    assert service.stop().stats["degraded"] is False
    assert [event["type"] for event in lines_of(first)] == ["match"] * 5 + ["reload"]


def test_watchdog_is_fed_while_the_disk_under_the_events_is_frozen(service, memif, disk, cleanup):
    slow = disk("ext4", 16)
    service.defaults["events"] = slow.path / "events"
    listener = service.watch_notifications(cleanup)
    service.start(memif, rules=[ALARM])
    with slow.stalled():
        memif.send(packets.series(5))
        # More than the socket can have held from before.
        for _ in range(15):
            while b"WATCHDOG=1" not in listener.recv(4096):
                pass
        assert answers_promptly(service, "stats")["stats"]["filtered"] == 5


def test_events_that_overflow_the_queue_are_counted_where_they_are_missing(service, memif, disk):
    slow = disk("ext4", 64)
    service.events_path = service.defaults["events"] = slow.path / "events"
    service.start(memif, event_rate=1_000_000, rules=LOUD)
    sent = 0
    with slow.stalled():
        while not answers_promptly(service, "stats")["stats"]["events_lost"]:
            memif.send(packets.series(100, first=sent))
            sent += 100
            service.wait_for(
                lambda: answers_promptly(service, "stats")["stats"]["filtered"] == sent,
                "the packets")
            assert sent < 20_000
        assert answers_promptly(service, "status")["status"]["state"] == "degraded"
    service.wait_for(lambda: service.status()["state"] == "running", "the recovery")
    run = service.stop()
    events = service.events()
    lost = sum(event.get("lost", 0) for event in events)
    untold = sum(each["events_suppressed"] for each in run.stats["rules"].values())
    matches = sum(event["type"] == "match" for event in events)
    assert lost > 0 and matches + lost + untold == sent * len(LOUD)
    assert f"{lost} events are missing" in run.stderr


@pytest.mark.races
def test_events_lost_to_a_full_disk_are_degraded_and_then_told(service, memif, disk):
    small = disk("tmpfs", 1)
    service.events_path = service.defaults["events"] = small.path / "events"
    service.start(memif, rules=[ALARM])
    ballast = small.fill()
    service.deliver(memif, packets.series(7))
    assert "No space left" in " ".join(service.status()["problems"])
    ballast.unlink()
    assert [event["lost"] for event in service.wait_for_events("events_lost")] == [7]
    service.wait_for(lambda: service.status()["state"] == "running", "the recovery")
    assert service.stop().stats["events_lost"] == 7


def test_events_file_whose_folder_is_deleted_is_a_loss(service, memif, tmp_path):
    service.events_path = service.defaults["events"] = tmp_path / "log" / "events"
    service.events_path.parent.mkdir()
    service.start(memif, rules=[ALARM])
    service.events_path.unlink()
    service.events_path.parent.rmdir()
    service.deliver(memif, packets.series(3))
    assert service.status()["state"] == "degraded"
    assert "3 events in all are missing" in service.stop(status=1).stderr


def test_stop_gives_up_on_a_frozen_disk_and_finishes_the_rest(service, memif, disk):
    # What a thread that was given up on may still use is never freed.
    service.gpucap.environment["ASAN_OPTIONS"] = "detect_leaks=0"
    slow = disk("ext4", 16)
    service.start(memif, events=slow.path / "events", captures=captures("out"), rules=[
        rule("out", event=True, kernel=KERNELS / "count.c", defines=dict(STEP=1),
             buffers=[dict(name="total", size="8", save=slow.path / "total")])])
    with slow.stalled():
        memif.send(packets.series(4))
        service.run.wait_for_records(service.folder / "out.pcap", 4)
        service.run.process.terminate()
        service.wait_for(lambda: not service.control.exists(), "the end", timeout=20)
    # Linux keeps a process until its last write returns.
    run = service.finish(status=1)
    assert "the last 4 events" in run.stderr and 'cannot save buffer "total"' in run.stderr
    assert run.stats["destinations"]["out"]["sent"] == 4


@pytest.mark.races
def test_fault_is_mended_while_a_reload_waits_for_a_frozen_disk(service, memif, disk):
    slow = disk("ext4", 16)
    service.start(memif, captures=captures("out"), rules=[rule("out")])
    worker, _ = service.workers()
    service.write(captures=[*captures("out"), dict(name="new", path=slow.path / "new.pcap")],
                  rules=[rule("out", to=["out", "new"])])
    with slow.stalled():
        answer = service.request("reload")
        service.wait_for(lambda: service.status()["standby_pid"] is None, "the reload to wait",
                         timeout=10)
        os.kill(worker, signal.SIGKILL)
        assert service.deliver(memif, packets.series(20))["generation"] == 1
    assert json.loads(answer.readline())["generation"] == 2
    service.deliver(memif, packets.series(1, first=20))
    service.stop()
    assert service.frames("out") == packets.series(21)
    assert pcap.frames(slow.path / "new.pcap") == packets.series(1, first=20)


def test_log_that_nobody_reads_stops_nothing(service, memif, cleanup):
    service.use(memif)
    service.write(rules=[ALARM])
    pipe = service.folder / "log"
    os.mkfifo(pipe)
    log = cleanup.enter_context(open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0))
    fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096)
    log.write(bytes(4096))
    service.launch(prefix=["sh", "-c", 'exec "$@" 2>log', "sh"])
    service.wait_for(service.control.exists, "the socket")
    assert answers_promptly(service, "reload")["generation"] == 2
    text = bytearray()
    service.wait_for(lambda: text.extend(log.read() or b"") or b"generation 2 is" in text,
                     "the log")
    assert b"listening on" in text


@pytest.mark.parametrize("program", ["gpucap", "gpucapd"])
def test_reader_that_pauses_gets_every_event_of_a_file(service, gpucap, capture, cleanup, program):
    os.mkfifo(pipe := service.folder / "pipe")
    reader = cleanup.enter_context(open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb"))
    # More than the queue holds.
    count = 70_000
    if program == "gpucap":
        run = gpucap.start("-r", capture(packets.series(1) * count), "--events", pipe, "-w",
                           "/dev/null", stdout=subprocess.DEVNULL)
    else:
        service.write(events=pipe, rules=[ALARM])
        run = service.launch("-r", capture(packets.series(1) * count))
    run.wait_for_message("reading from")
    time.sleep(0.7)
    os.set_blocking(reader.fileno(), True)
    assert reader.read().count(b'"type": "match"') == count
    run.finish()


def test_events_that_cannot_be_written_fail_a_run_over_a_file(service, capture):
    run = service.read(capture(packets.series(3)), events="/dev/full", rules=[ALARM], status=1)
    assert "3 events in all are missing" in run.stderr
