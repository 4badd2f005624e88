"""Faulty kernels and dying workers, each beside healthy rules that must not notice."""

import contextlib
import os
import re
import shutil
import signal
import time

import pytest

from support import links, packets, pcap, processes
from support.programs import BIN, KERNELS, LIBEXEC, dropped
from support.service import captures, rule, stamping

POISON, OTHER_POISON, STAMP = 0x0BADF00D, 0x0BADCAFE, 7


def faulty(function, name="bad", poison=POISON, always=None, **keys):
    return rule(name, kernel=KERNELS / "faults.c", function=function,
                defines=dict(POISON=poison, ALWAYS=always), **keys)


def beside_healthy(*rules, filter_timeout="10s"):
    """Settings with these rules between an expression, a reading kernel and a rewriting one."""
    rules = [stamping("stamped", STAMP), *rules,
             rule("even", kernel=KERNELS / "defines.c", readonly=True), rule("all", match="udp")]
    return dict(rules=rules, captures=captures(*(each["name"] for each in rules)), buffer="64M",
                filter_timeout=filter_timeout)


def beside_healthy_for(function, **keys):
    """Only a test that waits for the timeout has a short one, which a busy machine could trip."""
    timeout = "500ms" if function == "Hang" else "10s"
    return beside_healthy(faulty(function, **keys), filter_timeout=timeout)


def assert_unharmed(service, sent):
    pcap.assert_same(service.frames("all"), sent, "all")
    pcap.assert_same(service.frames("even"), sent[::2], "even")
    pcap.assert_same(service.frames("stamped"), [packets.with_mark(f, STAMP) for f in sent])


def finish(service, stream):
    """Ends the traffic and the daemon, and checks the healthy rules. Returns the final stats."""
    sent = stream.stop()
    service.settle(len(sent))
    stats = service.stop().stats
    assert (stats["received"], dropped(stats)) == (len(sent), 0)
    assert_unharmed(service, sent)
    return stats


def set_aside(stats):
    return [name for name, each in stats["rules"].items() if each["set_aside"]]


def assert_set_aside(service, *names):
    events = service.wait_for_events("rule_set_aside", len(names))
    assert sorted(event["rule"] for event in events) == sorted(names)
    stats = service.wait_for_stats(lambda stats: len(set_aside(stats)) >= len(names), "the stats")
    assert set_aside(stats) == list(names) and stats["degraded"] and stats["worker_faults"] > 0
    status = service.status()
    assert status["state"] == "degraded" and service.events("worker_fault")
    for name in names:
        assert any(f'"{name}"' in problem for problem in status["problems"])
        assert re.search(f'"{name}".*aside|aside.*"{name}"', service.run.stderr)


def assert_none_blamed(service):
    service.workers()
    service.wait_for(lambda: service.status()["state"] == "running", "health")
    assert set_aside(service.stats()) == [] and service.events("rule_set_aside") == []


def run_from_a_copy(service, tmp_path):
    """Returns the folder of the copy's workers."""
    copy = tmp_path / "copy"
    workers = copy / "libexec" / "gpucap"
    workers.mkdir(parents=True)
    (copy / "bin").mkdir()
    (copy / "lib").symlink_to(BIN.parent / "lib")
    for program in LIBEXEC.glob("gpucap-worker-*"):
        shutil.copy(program, workers)
    service.program = shutil.copy(BIN / "gpucapd", copy / "bin")
    return workers


def kill(*pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("fault", ["syntax", "Crash", "Hang"])
def test_kernel_that_cannot_work_at_all_fails_the_reload(service, backend, memif, tmp_path, fault):
    (tmp_path / "broken.c").write_text("\n\nthis is not C\n")
    service.start(memif, **beside_healthy())
    stream = links.Stream(memif)
    if fault == "syntax":
        name, keys = "broken.c", beside_healthy(rule("bad", kernel="broken.c"))
    else:
        name, keys = "faults.c", beside_healthy_for(fault, always=True)
    answer = service.try_reload(**keys)
    assert not answer["ok"] and answer["status"] == 2 and name in answer["error"], answer
    assert name in service.wait_for_events("reload_failed")[0]["message"]
    assert name in service.status()["last_reload_error"] and name in service.run.stderr
    stats = finish(service, stream)
    assert (stats["generation"], set_aside(stats)) == (1, []) and "bad" not in stats["rules"]


@pytest.mark.parametrize("function, readonly", [
    ("Crash", False), ("Hang", False), ("Scribble", False), ("Scribble", True),
], ids=["null-write", "hang", "scribble", "readonly-scribble"])
@pytest.mark.conformance
@pytest.mark.races
def test_kernel_that_fails_on_one_packet_is_set_aside(service, backend, memif, function, readonly):
    service.start(memif, **beside_healthy())
    service.reload(**beside_healthy_for(function, readonly=readonly, on_filter_fault="drop"))
    stream = links.Stream(memif)
    service.wait_for_stats(lambda stats: stats["rules"]["bad"]["packets"] > 0, "traffic")
    stream.mark(POISON)
    assert_set_aside(service, "bad")
    stream.mark(POISON)
    stats = finish(service, stream)
    judged = service.frames("bad")
    assert judged and set(judged) <= {f for f in stream.frames if packets.mark_of(f) == 0}
    assert stats["rules"]["bad"]["unjudged"] == len(stream.frames) - len(judged)
    assert stats["generation"] == 2 and stats["worker_faults"] <= 3


@pytest.mark.parametrize("readonly", [False, True], ids=["rewriting", "readonly"])
def test_damage_to_a_header_that_crashes_nothing_sets_its_rule_aside(service, backend, memif,
                                                                     readonly):
    service.start(memif, **beside_healthy_for("Smudge", readonly=readonly))
    stream = links.Stream(memif)
    for _ in range(5):
        stream.mark(POISON)
    assert set_aside(finish(service, stream)) == ["bad"]
    assert set(service.frames("bad")) <= set(stream.frames)


@pytest.mark.parametrize("together", [True, False], ids=["one-block", "one-after-the-other"])
def test_two_faulty_kernels(service, backend, memif, together):
    service.start(memif, **beside_healthy(faulty("Crash"), faulty("Hang", "worse", OTHER_POISON),
                                          faulty("Crash", "spared", 1 << 30),
                                          filter_timeout="500ms"))
    stream = links.Stream(memif)
    if together:
        stream.mark(OTHER_POISON, POISON)
    else:
        stream.mark(POISON)
        assert_set_aside(service, "bad")
        stream.mark(OTHER_POISON)
    assert_set_aside(service, "bad", "worse")
    finish(service, stream)
    pcap.assert_same(service.frames("spared"), stream.frames)


@pytest.mark.races
def test_kernel_that_never_crashes_on_a_replay_is_set_aside_in_the_end(service, memif):
    service.start(memif, **beside_healthy_for("Flaky"))
    sent = []
    while len(sent) < 40 and not set_aside(service.stats()):
        sent.append(packets.numbered(len(sent), mark=POISON))
        service.deliver(memif, sent[-1:])
    assert_set_aside(service, "bad")
    assert service.stop().stats["worker_faults"] == 3
    assert_unharmed(service, sent)


@pytest.mark.parametrize("readonly, policy, kept", [
    (True, None, True), (False, None, False), (True, "drop", False), (False, "keep", True),
], ids=["readonly-default", "rewriting-default", "drop", "keep"])
def test_on_filter_fault(service, backend, memif, readonly, policy, kept):
    bad = faulty("Crash", match="dst port 9", to=["bad", "tap"], readonly=readonly,
                 on_filter_fault=policy)
    service.start(memif, captures=captures("bad"), rules=[bad])
    service.wait_for_link("tap")
    good = packets.series(10)
    service.deliver(memif, good)
    assert memif.receive(10) == good
    later = [packets.numbered(10, mark=POISON), *packets.series(19, first=11)]
    stats = service.deliver(memif, later + packets.series(5, port=1))
    assert_set_aside(service, "bad")
    assert service.frames("bad") == good + (later if kept else [])
    assert stats["destinations"]["tap"]["sent"] == 10 and memif.drain(quiet_ms=50) == 0
    assert (stats["rules"]["bad"]["unjudged"], stats["filtered"]) == (20, 5)
    assert (stats["kept"], stats["dropped"]["filter_fault"]) == ((30, 0) if kept else (10, 20))


@pytest.mark.races
def test_next_reload_that_succeeds_restores_the_rule(service, backend, memif):
    keys = beside_healthy_for("Crash")
    service.start(memif, **keys)
    sent = [packets.numbered(0, mark=POISON), *packets.series(19, first=1)]
    service.deliver(memif, sent[:1])
    assert not service.try_reload("wacth = true;", **keys)["ok"]
    service.deliver(memif, sent[1:10])
    assert_set_aside(service, "bad")
    assert service.reload(**keys) == 2
    stats = service.deliver(memif, sent[10:])
    assert (set_aside(stats), stats["degraded"], stats["rules"]["bad"]["unjudged"]) == (
        [], False, 10)
    assert (service.status()["state"], service.status()["problems"]) == ("running", [])
    assert service.frames("bad") == sent[10:]
    assert_unharmed(service, sent)


@pytest.mark.races
def test_reload_while_a_kernel_hangs(service, backend, memif):
    service.start(memif, **beside_healthy_for("Hang"))
    stream = links.Stream(memif)
    stream.mark(POISON)
    assert service.reload(**beside_healthy()) == 2
    service.settle(len(stream.frames))
    stats = finish(service, stream)
    assert set_aside(stats) == [] and not stats["degraded"]


def test_replacement_worker_runs_the_kernel_as_it_was_loaded(service, backend, memif, tmp_path):
    header = tmp_path / "part.h"
    header.write_text((KERNELS / "functions.c").read_text())
    (tmp_path / "mine.c").write_text('#include "part.h"\n')
    service.start(memif, **beside_healthy(rule("mine", kernel="mine.c", function="Even"),
                                          faulty("Crash")))
    header.write_text("half-way through an edit")
    stream = links.Stream(memif)
    kill(*service.workers())
    stream.mark(POISON)
    assert_set_aside(service, "bad")
    finish(service, stream)
    pcap.assert_same(service.frames("mine"), stream.frames)


@pytest.mark.parametrize("function", ["Crash", "Hang"])
@pytest.mark.races
def test_stop_straight_after_the_poisoned_packet(service, backend, memif, function):
    service.start(memif, **beside_healthy_for(function))
    service.workers()
    sent = [packets.numbered(number, mark=POISON * (number == 190)) for number in range(200)]
    memif.send(sent)
    service.wait_for_stats(lambda stats: stats["received"] == len(sent), "the packets")
    assert dropped(service.stop().stats) == 0
    assert_unharmed(service, sent)


def test_stop_waits_for_a_worker_that_is_slow_to_take_over(service, memif, tmp_path):
    program = run_from_a_copy(service, tmp_path) / "gpucap-worker-cpu"
    service.start(memif, **beside_healthy(filter_timeout="2s"))
    workers = service.workers()
    away = program.rename(tmp_path / "away")
    kill(*workers)
    sent = packets.series(200)
    memif.send(sent)
    service.wait_for_stats(lambda stats: stats["received"] == len(sent), "the packets")
    service.run.process.terminate()
    time.sleep(7.5)
    away.rename(program)
    assert dropped(service.finish().stats) == 0
    assert_unharmed(service, sent)


@pytest.mark.races
def test_fault_while_reading_a_file_sets_the_rule_aside_and_exits_1(service, backend, capture):
    sent = [packets.numbered(number, mark=POISON * (number == 9000)) for number in range(20_000)]
    run = service.read(capture(sent), status=1, **beside_healthy_for("Crash", readonly=True))
    assert set_aside(run.stats) == ["bad"] and '"bad"' in run.stderr
    assert_unharmed(service, sent)
    pcap.assert_same(service.frames("bad"), sent)


@pytest.mark.parametrize("victims", [[0], [1], [0, 1]], ids=["worker", "standby", "both"])
@pytest.mark.conformance
@pytest.mark.races
def test_killed_worker_is_replaced(service, backend, memif, victims):
    service.start(memif, **beside_healthy())
    stream = links.Stream(memif)
    before = service.workers()
    assert {processes.program_name(pid) for pid in before} == {f"gpucap-worker-{backend}"}
    killed = {before[index] for index in victims}
    kill(*killed)
    service.wait_for(lambda: not killed & set(service.workers()), "new workers")
    if len(victims) == 1:
        assert service.workers()[0] == before[1 - victims[0]]
    assert re.search("(?i)kill|signal", service.wait_for_events("worker_fault")[0]["message"])
    assert re.search("(?i)(worker|standby).*(kill|signal)", service.run.stderr)
    assert_none_blamed(service)
    assert finish(service, stream)["generation"] == 1


def test_stopped_worker_is_replaced_and_no_rule_is_blamed(service, backend, memif):
    service.start(memif, **beside_healthy(filter_timeout="500ms"))
    stream = links.Stream(memif)
    worker, _ = service.workers()
    processes.suspend(worker)
    service.wait_for(lambda: not processes.is_alive(worker), "the stopped worker to be ended")
    assert_none_blamed(service)
    assert finish(service, stream)["worker_faults"] == 1


def test_workers_killed_again_and_again_cause_no_storm(service, backend, memif):
    service.start(memif, **beside_healthy())
    service.workers()
    stream = links.Stream(memif)
    killed = set()
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline:
        fresh = set(processes.children(service.run.pid)) - killed
        kill(*fresh)
        killed |= fresh
        time.sleep(0.005)
    assert 2 <= len(killed) <= 16
    service.wait_for(lambda: not killed & set(service.workers()), "new workers")
    assert_none_blamed(service)
    finish(service, stream)


@pytest.mark.parametrize("hung", [False, True], ids=["idle", "hung"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_no_worker_outlives_the_daemon(service, backend, memif, ending, hung):
    service.start(memif, captures=captures("bad"), rules=[faulty("Hang")], filter_timeout="500ms")
    service.reload()
    workers = {*service.workers(), *processes.children(service.run.pid)}
    if hung:
        memif.send([packets.numbered(0, mark=POISON)])
        service.wait_for_stats(lambda stats: stats["received"] == 1, "the packet")
        time.sleep(0.1)
    service.stop(0 if ending == signal.SIGTERM else -ending, ending)
    processes.wait_for(lambda: not any(map(processes.is_alive, workers)), "the workers", timeout=10)


@pytest.mark.parametrize("backend", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_auto_goes_on_with_the_cpu_when_the_gpu_is_gone(service, backend, memif, tmp_path):
    workers = run_from_a_copy(service, tmp_path)
    service.defaults["backend"] = "auto"
    service.start(memif, **beside_healthy())
    stream = links.Stream(memif)
    on_the_gpu = service.workers()
    assert service.stats()["backend"] == "cuda"

    (workers / "gpucap-worker-cuda").unlink()
    kill(*on_the_gpu)
    assert re.search("(?i)cpu", service.wait_for_events("backend_changed")[0]["message"])
    assert {processes.program_name(pid) for pid in service.workers()} == {"gpucap-worker-cpu"}
    assert service.reload() == 2
    stats = finish(service, stream)
    assert (stats["backend"], set_aside(stats)) == ("cpu", [])


@pytest.mark.races
def test_stopped_standby_is_passed_over(service, memif):
    service.start(memif, **beside_healthy())
    worker, standby = service.workers()
    processes.suspend(standby)
    os.kill(worker, signal.SIGKILL)
    service.deliver(memif, packets.series(10))
    assert_unharmed(service, packets.series(10))
