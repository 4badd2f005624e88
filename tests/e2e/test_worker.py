"""Kernels that crash or hang, and the life of the worker process that runs them."""

import os
import re
import signal
import time

import pytest

from support import packets, pcap, processes
from support.programs import KERNELS, feed_frames

GOOD = packets.series(100)
FATAL = packets.numbered(100, mark=1)

FAULTS = pytest.mark.parametrize("kernel, options", [
    ("crash.c", []),
    ("hang.c", ["--filter-timeout", "500ms"]),
], ids=["crash", "hang"])


@pytest.fixture
def worker_of(cleanup):
    """Finds a run's worker, and ends it after the test should gpucap have failed to."""
    def end(pid, start_time):
        fields = processes.stat(pid)
        if fields and fields[0] != "Z" and fields[19] == start_time:
            os.kill(pid, signal.SIGKILL)

    def find(run):
        pid = run.worker()
        cleanup.callback(end, pid, processes.stat(pid)[19])
        return pid

    return find


def assert_ends(pid):
    processes.wait_for(lambda: not processes.is_alive(pid), "the worker to end", timeout=10)


@FAULTS
@pytest.mark.conformance
def test_fault_while_reading_a_file(gpucap, backend, capture, kernel, options):
    records = pcap.as_records(packets.series(5000) + [FATAL] + packets.series(5000, first=5000))
    run = gpucap.filter(capture(records), "--kernel", KERNELS / kernel, *options, status=1)
    assert kernel in run.stderr
    written = run.capture.records
    # Several batches are judged at once, so some that follow the fatal one may have finished.
    assert set(written) <= set(records) - {records[5000]} and written == sorted(set(written))
    assert run.output["sent"] == len(written)
    assert run.stats["dropped"]["filter_fault"] > 0 and run.stats["in_flight"] == 0


@FAULTS
def test_fault_in_a_live_run(backend, memif, out, worker_of, kernel, options):
    run = memif.listen("-U", "-w", out, "--kernel", KERNELS / kernel, *options)
    worker = worker_of(run)
    memif.send(GOOD)
    run.wait_for_records(out, len(GOOD))
    memif.send([FATAL])
    run.finish(status=1, timeout=10)
    assert kernel in run.stderr
    assert pcap.frames(out) == GOOD
    assert run.stats["dropped"]["filter_fault"] == 1
    assert_ends(worker)


def test_hang_is_noticed_with_the_default_timeout(gpucap, capture, out):
    run = gpucap.start("-r", capture([FATAL]), "-w", out, "--kernel", KERNELS / "hang.c")
    run.wait_for_message("reading from")
    assert "hang.c" in run.finish(status=1, timeout=10).stderr
    assert pcap.frames(out) == []


def test_silence_is_not_taken_for_a_hang(gpucap, backend, out):
    run = gpucap.start_on_pipe("-w", out, "--filter-timeout", "500ms", "udp")
    time.sleep(0.8)
    feed_frames(run, GOOD)
    run.process.stdin.close()
    assert run.finish().stats["kept"] == len(GOOD)


def test_kernel_cannot_point_gpucap_outside_a_packet(gpucap, backend, capture):
    frames = GOOD + [FATAL] + GOOD
    run = gpucap.filter(capture(frames), "--kernel", KERNELS / "scribble.c", status=(0, 1))
    assert {record.data for record in run.capture.records} <= set(frames)
    assert run.stats["received"] == len(frames)


def test_worker_that_is_killed_ends_the_run(gpucap, backend, out, worker_of):
    run = gpucap.start_on_pipe("-U", "-w", out, "udp")
    worker = worker_of(run)
    assert processes.program_name(worker) == f"gpucap-worker-{backend}"
    feed_frames(run, GOOD)
    run.wait_for_records(out, len(GOOD))
    os.kill(worker, signal.SIGKILL)
    assert re.search("worker.*(?i:killed|signal)", run.finish(status=1, timeout=10).stderr)
    assert pcap.frames(out) == GOOD


def test_no_worker_is_left_after_an_ordinary_end(gpucap, backend, out, worker_of):
    run = gpucap.start_on_pipe("-w", out, "udp")
    worker = worker_of(run)
    run.process.stdin.close()
    run.finish()
    assert not processes.is_alive(worker)


@pytest.mark.parametrize("state", ["idle", "hung", "stopped"])
def test_no_worker_outlives_a_killed_parent(gpucap, backend, out, worker_of, state):
    run = gpucap.start_on_pipe("-w", out, "--kernel", KERNELS / "hang.c", "--filter-timeout", "60s")
    worker = worker_of(run)
    if state == "hung":
        feed_frames(run, [FATAL])
        time.sleep(0.2)
    elif state == "stopped":
        processes.suspend(worker)
    assert processes.is_alive(worker)
    run.stop(status=-signal.SIGKILL, signal_number=signal.SIGKILL)
    assert_ends(worker)


def test_no_worker_outlives_a_killed_live_run(memif, out, worker_of):
    run = memif.listen("-w", out, "udp")
    worker = worker_of(run)
    assert processes.is_alive(worker)
    run.stop(status=-signal.SIGKILL, signal_number=signal.SIGKILL)
    assert_ends(worker)


def test_stalled_worker_does_not_keep_a_run_from_ending(memif, out, worker_of):
    run = memif.listen("-w", out, "--filter-timeout", "60s", "udp")
    worker = worker_of(run)
    processes.suspend(worker)
    memif.send(packets.series(3000))
    run.stop(status=1)
    assert run.stats["received"] > 0 and pcap.frames(out) == []
    assert_ends(worker)
