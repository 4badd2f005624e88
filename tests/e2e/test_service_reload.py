"""Changing rules, kernels and captures in a running gpucapd."""

import itertools
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from support import links, lists, packets, pcap, processes
from support.programs import FILTERS, KERNELS, dropped
from support.service import captures, render, rule, stamping

BROKEN = "\n\nthis is not C\n"


def stamp_now(service, link):
    """What the rule that sends to "out" does to a packet at this moment."""
    service.deliver(link, [packets.numbered(0)])
    return packets.mark_of(service.frames("out")[-1])


def stamp_set(stamp, **keys):
    return dict(captures=captures("out"), rules=[stamping("out", stamp)]) | keys


def wait_for_stamp(service, link, stamp):
    service.wait_for(lambda: stamp_now(service, link) == stamp, f"the stamp {stamp}", timeout=20)


@pytest.fixture
def kernel(tmp_path):
    """A kernel that the test may edit. It stamps what value.h, two includes away, says."""
    for name in "stamp.c", "testing.h":
        shutil.copy(KERNELS / name, tmp_path)
    (tmp_path / "value.h").write_text("#define STAMP 1\n")
    (tmp_path / "outer.h").write_text('#include "value.h"\n')
    (tmp_path / "mine.c").write_text('#include "outer.h"\n#include "stamp.c"\n')
    return tmp_path / "mine.c"


def test_hundred_reloads_under_traffic(service, backend, memif):
    stamps = 6

    def generation(number):
        stamp = number % stamps
        plain = rule("plain", match=f"udp and len > {stamp}", to=["odd" if number % 2 else "even"])
        rules = [stamping("first", stamp), plain, stamping("second", stamp)]
        return dict(captures=captures("first", "second", "even", "odd"),
                    rules=rules[::-1] if number % 2 else rules)

    service.start(memif, buffer="64M", **generation(1))
    stream = links.Stream(memif)
    begun = {}
    for number in range(2, 102):
        service.wait_for_stats(lambda stats: stats["kept"] > begun.get(number - 1, 0), "traffic")
        assert service.reload(**generation(number), buffer="64M") == number
        begun[number] = len(stream.frames)
    sent = stream.stop()
    service.settle(len(sent))
    stats = service.stop().stats

    first = service.frames("first")
    pcap.assert_same([packets.with_mark(frame, 0) for frame in first], sent)
    pcap.assert_same(service.frames("second"), first)
    marks = [packets.mark_of(frame) for frame in first]
    assert [mark for mark, _ in itertools.groupby(marks)] == [n % stamps for n in range(1, 102)]
    assert all(marks[index] == number % stamps for number, index in begun.items())
    for parity, name in enumerate(["even", "odd"]):
        wanted = [frame for frame, mark in zip(sent, marks) if mark % 2 == parity]
        pcap.assert_same(service.frames(name), wanted, name)
    assert (stats["kept"], dropped(stats), stats["worker_faults"]) == (len(sent), 0, 0)
    assert stats["reloads"] == dict(succeeded=100, failed=0)
    assert {each["packets"] for each in stats["rules"].values()} == {len(sent)}


@pytest.mark.races
def test_reloads_between_kinds_of_rule_under_traffic(service, backend, memif, tmp_path):
    """A worker starts its batches in another way for each kind. Each keeps every packet."""
    zeros = lists.write(tmp_path / "zeros", [r"\x00" * 8])
    kinds = [{}, dict(strings=zeros), {}, dict(regexes=zeros), {},
             dict(kernel=FILTERS / "forward_all.c")]

    def generation(number):
        return dict(captures=captures("all"), buffer="64M",
                    rules=[rule("all", match="udp", **kinds[number % len(kinds)])])

    service.start(memif, **generation(0))
    stream = links.Stream(memif)
    for number in range(1, 2 * len(kinds) + 1):
        service.reload(**generation(number))
        begun = len(stream.frames)
        service.wait_for_stats(lambda stats: stats["received"] > begun, "traffic")
    sent = stream.stop()
    service.settle(len(sent))
    stats = service.stop().stats
    pcap.assert_same(service.frames("all"), sent)
    assert (dropped(stats), stats["worker_faults"]) == (0, 0)


@pytest.mark.conformance
@pytest.mark.races
def test_reload_by_gpucapctl_and_by_signal(service, backend, memif):
    service.start(memif, **stamp_set(1))
    service.write(**stamp_set(2))
    service.ctl("reload")
    assert stamp_now(service, memif) == 2
    service.write(**stamp_set(3))
    service.run.process.send_signal(signal.SIGHUP)
    service.wait_for_stats(lambda stats: stats["generation"] == 3, "the reload")
    assert stamp_now(service, memif) == 3
    assert service.reload() == 4


def test_watch_notices_each_kind_of_file(service, memif, kernel, tmp_path):
    part = tmp_path / "part.conf"
    part.write_text(f"rules = {render([stamping('out', 20)])};")
    service.start(memif, **stamp_set(10, watch=True))
    service.path.write_text(service.compose(**stamp_set(11, watch=True)))
    wait_for_stamp(service, memif, 11)
    service.write('@include "part.conf"', captures=captures("out"), watch=True)
    wait_for_stamp(service, memif, 20)
    part.write_text(f"rules = {render([rule('out', kernel=kernel)])};")
    wait_for_stamp(service, memif, 1)
    (tmp_path / "value.h").write_text("#define STAMP 2\n")
    wait_for_stamp(service, memif, 2)
    (tmp_path / "draft").write_text('#define STAMP 3\n#include "stamp.c"\n')
    os.replace(tmp_path / "draft", kernel)
    wait_for_stamp(service, memif, 3)


@pytest.mark.races
def test_watch_notices_the_repair_of_what_failed_to_load(service, memif, kernel, tmp_path):
    def fails(times):
        service.wait_for_stats(lambda stats: stats["reloads"]["failed"] == times, "the failure")

    service.start(memif, **stamp_set(10, watch=True))
    service.save(b"rules = = ;")
    fails(1)
    time.sleep(0.6)
    assert service.stats()["reloads"] == dict(succeeded=0, failed=1), "one save is tried once"

    # The running set has never heard of either of the files that are repaired here.
    kernel.rename(tmp_path / "away")
    (tmp_path / "value.h").write_text(BROKEN)
    service.write(captures=captures("out"), rules=[rule("out", kernel=kernel)], watch=True)
    fails(2)
    (tmp_path / "away").rename(kernel)
    fails(3)
    assert stamp_now(service, memif) == 10
    (tmp_path / "value.h").write_text("#define STAMP 2\n")
    wait_for_stamp(service, memif, 2)
    assert service.status()["last_reload_error"] is None


def test_watch_is_off_until_a_reload_turns_it_on(service, memif):
    service.start(memif, **stamp_set(1))
    service.write(**stamp_set(2, watch=True))
    time.sleep(0.8)
    assert stamp_now(service, memif) == 1
    service.reload()
    service.write(**stamp_set(3))
    wait_for_stamp(service, memif, 3)


@pytest.mark.conformance
def test_changed_include_is_not_served_from_the_cache(service, backend, memif, kernel, tmp_path):
    header = tmp_path / "value.h"
    service.start(memif, captures=captures("out"), rules=[rule("out", kernel=kernel)])
    before = header.stat()
    for stamp in 2, 1, 3:
        header.write_text(f"#define STAMP {stamp}\n")
        os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
        service.reload()
        assert stamp_now(service, memif) == stamp
    header.unlink()
    assert not service.try_reload()["ok"]


@pytest.mark.races
def test_captures_are_added_changed_and_removed_under_traffic(service, memif, tmp_path):
    def load(*more):
        return dict(captures=[*more, *captures("steady")],
                    rules=[rule("all", to=["steady", *(each["name"] for each in more)])])

    service.start(memif, **load())
    stream = links.Stream(memif)
    for change in dict(path="a.pcap"), dict(path="b.pcap"), dict(path="b.pcap", snaplen=50):
        service.reload(**load(dict(name="extra") | change))
        begun = len(stream.frames)
        service.wait_for_stats(lambda stats: stats["kept"] > begun, "traffic")
    service.reload(**load())
    service.wait_for(lambda: all(".pcap" not in target or "steady.pcap" in target for target in
                                 processes.descriptors(service.run.pid)), "files to close")
    sent = stream.stop()
    assert list(service.settle(len(sent))["destinations"]) == ["steady"]

    pcap.assert_same(service.frames("steady"), sent)
    assert list(tmp_path.glob("steady.pcap.*")) == []
    (renamed,) = tmp_path.glob("b.pcap.*")
    parts = [service.frames("a"), pcap.frames(renamed), service.frames("b")]
    assert [{len(frame) for frame in part} for part in parts] == [{64}, {64}, {50}]
    numbers = [packets.number_of(frame) for part in parts for frame in part]
    pcap.assert_same(numbers, list(range(numbers[0], numbers[-1] + 1)))


def test_renamed_capture_with_the_same_path_loses_nothing(service, memif, tmp_path):
    service.start(memif, captures=[dict(name="old", path="out.pcap")], rules=[rule("old")])
    stream = links.Stream(memif)
    service.reload(captures=[dict(name="new", path="out.pcap")], rules=[rule("new")])
    sent = stream.stop()
    service.wait_for_stats(lambda stats: stats["kept"] == len(sent), "the traffic")
    service.stop()
    files = sorted(tmp_path.glob("out.pcap*"), reverse=True)
    pcap.assert_same([frame for path in files for frame in pcap.frames(path)], sent)


@pytest.mark.races
def test_rule_starts_and_stops_forwarding_to_a_port(service, memif, second_memif):
    service.start(memif, second_memif, captures=captures("out"), rules=[rule("out")])
    service.wait_for_link("tap1")
    for first in 0, 100:
        service.deliver(memif, packets.series(50, first=first))
        service.reload(captures=captures("out"), rules=[rule("out", to=["out", "tap1"])])
        memif.send(packets.series(50, first=first + 50))
        assert second_memif.receive(50) == packets.series(50, first=first + 50)
        service.reload(captures=captures("out"), rules=[rule("out")])
    service.stop()
    assert service.frames("out") == packets.series(200)


def test_totals_carry_on_by_name(service, memif):
    service.start(memif, captures=captures("a", "b"),
                  rules=[rule("a"), rule("b", match="port 1"), rule("gone", to=["a"])])
    service.deliver(memif, packets.series(10) + packets.series(3, port=1))
    service.reload(captures=captures("c") + captures("b", snaplen=60) + captures("a"),
                   rules=[rule("c"), rule("b", match="port 2"), rule("a")])
    stats = service.deliver(memif, packets.series(20) + packets.series(5, port=2))
    wanted = dict(a=38, b=8, c=25)
    assert {name: each["packets"] for name, each in stats["rules"].items()} == wanted
    assert {name: each["sent"] for name, each in stats["destinations"].items()} == wanted
    assert (stats["received"], stats["kept"], stats["ports"]["tap"]["received"]) == (38, 38, 38)


@pytest.mark.races
def test_failed_reloads_leave_the_old_set_and_its_files(service, backend, memif, tmp_path):
    (tmp_path / "broken.c").write_text(BROKEN)
    service.start(memif, **stamp_set(1))
    stream = links.Stream(memif)
    changed = captures("out", snaplen=50)
    failures = [
        (dict(text="wacth = true;"), "wacth"),
        (dict(captures=changed, rules=[rule("out", match="udp prot 53")]), "syntax"),
        (dict(captures=changed, rules=[rule("out", kernel="broken.c")]), r"broken\.c[:(]3"),
        (dict(rules=[stamping("out", 2, function="Absent")]), "Absent"),
        (dict(captures=[*changed, dict(name="lost", path="absent/lost.pcap")],
              rules=[stamping("out", 2), rule("lost")]), r"lost\.pcap.*No such file"),
        (dict(events="absent/events.jsonl"), r"events\.jsonl.*No such file"),
    ]
    for keys, cause in failures:
        answer = service.try_reload(**stamp_set(2, **keys))
        assert not answer["ok"] and re.search(cause, answer["error"] + answer["detail"]), answer
        assert answer["error"] in service.status()["last_reload_error"]
    sent = stream.stop()
    stats = service.settle(len(sent))
    assert (stats["generation"], stats["reloads"]["failed"]) == (1, len(failures))
    assert list(tmp_path.glob("out.pcap.*")) == []
    pcap.assert_same(service.frames("out"), [packets.with_mark(frame, 1) for frame in sent])
    assert service.reload(**stamp_set(2)) == 2 and stamp_now(service, memif) == 2


def test_change_that_needs_a_restart_is_refused_by_name(service, memif, second_memif):
    service.start(memif, **stamp_set(1))
    tap = dict(name="tap", device=memif.device)
    port_changes = [dict(name="other"), dict(device=second_memif.device), dict(queues=2),
                    dict(transmit_queues=2), dict(promiscuous=False),
                    dict(cores=[min(os.sched_getaffinity(0))])]
    changes = [("backend", "auto"), ("buffer", "32M"), ("control", ""), ("flush_us", 5),
               ("metrics", "127.0.0.1:9"), ("idle", "poll"), ("eal", "--log-level=error"),
               ("ports", [tap, dict(name="more", device=second_memif.device)]),
               *(("ports", [tap | change]) for change in port_changes)]
    for key, value in changes:
        answer = service.try_reload(**stamp_set(2, **{key: value}))
        assert not answer["ok"] and answer["status"] == 2, (key, value)
        assert key in answer["error"] and "restart" in answer["error"]
    assert stamp_now(service, memif) == 1
    # The same values, spelt another way, are no change.
    assert service.reload(**stamp_set(2, buffer="16384K", flush_us=1000, idle="sleep")) == 2


@pytest.mark.races
def test_concurrent_reloads_are_all_answered_and_the_last_save_wins(service, memif):
    service.start(memif, **stamp_set(0))
    stream = links.Stream(memif)
    waiting = []
    for stamp in range(1, 11):
        service.write(**stamp_set(stamp))
        waiting.append(service.request("reload"))
        service.run.process.send_signal(signal.SIGHUP)
        time.sleep(0.01)
    # One that hangs up before its answer disturbs no other.
    service.request("reload").close()
    answers = [json.loads(lines.readline()) for lines in waiting]
    assert all(answer["ok"] for answer in answers), answers
    sent = stream.stop()
    stats = service.settle(len(sent))
    assert stats["generation"] == 1 + stats["reloads"]["succeeded"]
    written = service.frames("out")
    pcap.assert_same([packets.with_mark(frame, 0) for frame in written], sent)
    marks = [packets.mark_of(frame) for frame in written]
    assert marks == sorted(marks) and marks[-1] == 10


@pytest.mark.races
def test_packets_flow_and_a_stop_is_obeyed_during_a_reload(service, memif, tmp_path):
    # A stand-in for the compiler, which takes its time once it is told to.
    slow, busy = tmp_path / "slow", tmp_path / "busy"
    compiler = tmp_path / "path" / "cc"
    compiler.parent.mkdir()
    compiler.write_text('#!/bin/sh\n'
                        f'if [ -e "{slow}" ]; then echo $$ >"{busy}"; exec sleep 40; fi\n'
                        f'exec "{shutil.which("cc")}" "$@"\n')
    compiler.chmod(0o755)
    service.gpucap.environment["PATH"] = f"{compiler.parent}:{os.environ['PATH']}"
    service.start(memif, **stamp_set(1))
    service.workers()
    slow.touch()
    service.write(**stamp_set(2))
    waiting = service.request("reload")
    compiling = int(service.wait_for(lambda: busy.exists() and busy.read_text(), "the compiler"))
    service.deliver(memif, packets.series(100))
    family = [compiling, *processes.children(service.run.pid)]

    assert service.stop().stats["generation"] == 1
    assert service.frames("out") == packets.series(100, mark=1)
    assert not json.loads(waiting.readline() or '{"ok": false}')["ok"]
    processes.wait_for(lambda: not any(map(processes.is_alive, family)), "its children", timeout=10)


def test_thousand_reloads_leave_nothing_behind(service, memif, tmp_path):
    def reload(number):
        stamp = number if number % 50 == 25 else number % 3
        keys = stamp_set(stamp)
        if number % 2:
            keys["captures"] += captures(f"extra{number}")
            keys["rules"] += [rule(f"extra{number}")]
        if number % 100 == 10:
            assert not service.try_reload(rules=[dict(name="bad", kernel="broken.c")])["ok"]
        service.reload(**keys)
        if number % 10 == 0:
            service.deliver(memif, packets.series(10))

    def mappings(pid):
        return Path(f"/proc/{pid}/maps").read_text().splitlines()

    def holdings():
        """The counts for the daemon, the worker and the standby, once they have stopped moving."""
        def counts():
            time.sleep(0.2)
            return [(len(processes.descriptors(pid)), len(processes.threads(pid)),
                     len(processes.children(pid))) for pid in family]

        family = [service.run.pid, *service.workers()]
        return service.wait_for(lambda: (first := counts()) == counts() and first, "calm")

    (tmp_path / "broken.c").write_text(BROKEN)
    (tmp_path / "scratch").mkdir()
    service.gpucap.environment["TMPDIR"] = str(tmp_path / "scratch")
    service.start(memif, **stamp_set(0))
    # A sanitizer maps memory as it pleases, and makes each reload several times slower.
    sanitized = any(re.search("lib[at]san", line) for line in mappings(service.run.pid))
    warm_up, total = (30, 120) if sanitized else (100, 1000)
    for number in range(1, warm_up + 1):
        reload(number)
    before, mapped = holdings(), len(mappings(service.run.pid))
    for number in range(warm_up + 1, total + 1):
        reload(number)
    assert holdings() == before
    # The C library keeps a few thread stacks and heaps for reuse.
    assert sanitized or len(mappings(service.run.pid)) <= mapped + 8
    assert list((tmp_path / "scratch").iterdir()) == []
    stats = service.stop().stats
    assert (stats["generation"], stats["kept"], stats["worker_faults"]) == (total + 1, total, 0)


def test_a_reload_costs_the_receive_thread_no_page_faults(service, memif):
    """A fault during a fork waits for all of it. Only the thread's own record may have one."""
    def faults():
        stats = [path.read_text() for path in Path(f"/proc/{service.run.pid}/task").glob("*/stat")]
        return sum(int(stat.split()[9]) for stat in stats if "(receive)" in stat)

    def turn(count):
        service.reload(buffer="1M", captures=captures("hits"),
                       rules=[rule("hits", match=f"len != {count}")])
        memif.send(packets.series(1024))
        service.settle(1024 * count)

    service.start(memif, buffer="1M", captures=captures("hits"), rules=[rule("hits")])
    if "libasan" in Path(f"/proc/{service.run.pid}/maps").read_text():
        pytest.skip("AddressSanitizer's own memory has faults")
    for count in range(1, 13):
        turn(count)
    before = faults()
    for count in range(13, 18):
        turn(count)
    assert before > 0 and faults() - before <= 5 * 2
