"""A capture that listens. All of it is on the loopback of a namespace of the test's own."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import links, mirrors, packets, pcap
from support.flows import Conversation
from support.programs import dropped
from support.service import captures

PORT = 57012
PATH = f"tcp://127.0.0.1:{PORT}"


@pytest.fixture
def memif(gpucap, namespace):
    namespace.ip("link", "set", "lo", "up")
    return links.Memif(gpucap, prefix=namespace.prefix)


def served(**keys):
    return dict(captures=[dict(name="ids", path=PATH) | keys], rules=[dict(name="all", to=["ids"])])


def read(reader, frames=None, header_bytes=pcap.FILE_HEADER_BYTES):
    """So many frames' worth, or up to the end."""
    size = header_bytes + sum(16 + len(each) for each in frames) if frames is not None else 2**40
    content = bytearray()
    while len(content) < size and (more := reader.recv(min(size - len(content), 1 << 20))):
        content += more
    return bytes(content)


def frames_of(content):
    return [each.data for each in pcap.decode(content).records]


def join(namespace, **options):
    """Returns a reader, and the header that shows that it has been taken on."""
    reader = namespace.connect(PORT, **options)
    return reader, read(reader, [])


def test_readers_come_and_go_and_what_nobody_read_is_counted(service, memif, namespace, backend):
    service.start(memif, **served())
    service.deliver(memif, packets.series(7))
    for first in (100, 200):
        reader, header = join(namespace)
        frames = packets.series(50, first)
        service.deliver(memif, frames)
        assert frames_of(header + read(reader, frames, 0)) == frames
        reader.close()
        service.deliver(memif, packets.series(3))
    counts = service.stop().stats["destinations"]["ids"]
    assert (counts["sent"], counts["dropped"]["link_down"], dropped(counts)) == (100, 13, 13)


def test_it_listens_only_where_it_is_told_to(service, memif, namespace):
    service.start(memif, **served())
    for host in ("127.0.0.2", "::1"):
        with pytest.raises(OSError):
            namespace.connect(PORT, host)


@pytest.mark.parametrize("has_company", [False, True])
def test_a_slow_reader_loses_only_its_own_packets(service, memif, namespace, cleanup, has_company):
    keys = served()
    keys["captures"] += [dict(name="file", path="/dev/null")]
    keys["rules"][0]["to"] += ["file"]
    service.start(memif, **keys)
    slow, header = join(namespace, receive_buffer=4096)
    threads = cleanup.enter_context(ThreadPoolExecutor(2))
    cleanup.callback(service.run.process.kill)
    fast = threads.submit(read, namespace.connect(PORT)) if has_company else None
    service.run.wait_for_message("is reading", 1 + has_company)
    frames, laps = packets.series(1000, size=1500), 24 if has_company else 56
    for lap in range(laps):
        memif.send(frames)
        service.wait_for_stats(lambda stats: stats["kept"] == 1000 * (lap + 1), "a lap")
    late = threads.submit(read, slow)
    service.settle(1000 * laps)
    counts = service.stop().stats["destinations"]
    got = frames_of(header + late.result())
    assert 0 < counts["ids"]["dropped"]["queue_full"] == 1000 * laps - len(got)
    assert counts["ids"]["sent"] == len(got) and set(got) == set(frames)
    assert counts["file"]["sent"] == 1000 * laps
    assert not fast or frames_of(fast.result()) == frames * laps


def push(service, memif, frames):
    count = service.stats()["kept"] + len(frames)
    memif.send(frames)
    service.wait_for_stats(lambda stats: stats["kept"] == count, "the packets")


def test_a_stuck_reader_costs_a_slow_one_nothing(service, memif, namespace, cleanup):
    service.start(memif, **served())
    threads = cleanup.enter_context(ThreadPoolExecutor(2))
    cleanup.callback(service.run.process.kill)
    stuck, _ = join(namespace, receive_buffer=4096)
    threads.submit(read, join(namespace)[0])
    slow, content = join(namespace, receive_buffer=65536)
    frames = packets.series(1000, size=1500)
    for lap in range(23):
        if lap < 14:
            push(service, memif, frames)
        if lap >= 9:
            content += read(slow, frames, 0)
    service.run.wait_for_message("reads too slowly")
    stuck.close()
    pcap.assert_same(frames_of(content), frames * 14)


def test_a_reader_gets_nothing_from_before_it_came_or_after_the_end(service, memif, namespace):
    service.start(memif, **served())
    early, late = packets.series(20, size=1500), packets.series(20, 20, size=1500)
    first, header = join(namespace, receive_buffer=4096)
    push(service, memif, early)
    second, _ = join(namespace)
    push(service, memif, late)
    assert frames_of(header + read(second, late, 0)) == late
    first.close()
    third, _ = join(namespace, receive_buffer=4096)
    push(service, memif, early)
    counts = service.stop((0, 1)).stats["destinations"]["ids"]
    assert len(read(third)) <= 20 * 1516
    assert counts["dropped"]["link_down"] > 10 and counts["sent"] + dropped(counts) == 60


def test_readers_that_have_closed_make_room_on_a_quiet_link(service, memif, namespace):
    service.start(memif, **served())
    for _ in range(9):
        reader, header = join(namespace)
        reader.close()
        assert len(header) == pcap.FILE_HEADER_BYTES


@pytest.mark.races
def test_a_reload_keeps_a_reader_unless_it_changes_the_capture(service, memif, namespace):
    service.start(memif, **served())
    reader, header = join(namespace)
    service.reload(**served())
    service.deliver(memif, frames := packets.series(5))
    service.reload(**served(snaplen=50, strip=True))
    assert frames_of(header + read(reader)) == frames
    reader, header = join(namespace)
    service.deliver(memif, list(map(mirrors.in_vxlan, frames)))
    service.reload(captures=captures("file"), rules=[dict(name="all", to=["file"])])
    assert frames_of(header + read(reader)) == [each[:50] for each in frames]
    with pytest.raises(ConnectionRefusedError):
        namespace.connect(PORT)


def test_a_member_with_no_reader_is_passed_over(service, memif, namespace):
    service.start(memif, captures=[dict(name="ids", path=PATH), *captures("file")],
                  groups=[dict(name="both", members=["ids", "file"])],
                  rules=[dict(name="all", to=["both"])])
    traffic = [Conversation(port).say(0) for port in range(40)]
    frames = [each.frame for each in traffic]
    assert service.deliver(memif, frames)["destinations"]["file"]["sent"] == 40
    reader, header = join(namespace)
    service.deliver(memif, frames)
    share = [each.frame for each in traffic if mirrors.member(each.key, ["ids", "file"]) == "ids"]
    assert frames_of(header + read(reader, share, 0)) == share


def test_a_file_waits_for_its_reader_and_fails_if_that_leaves(gpucap, memif, namespace, capture):
    source = capture(frames := packets.series(8000, size=1500))
    run = gpucap.start("-r", source, "-w", PATH, prefix=namespace.prefix)
    run.wait_for_message("reading from")
    time.sleep(0.2)
    assert frames_of(read(namespace.connect(PORT))) == frames
    run.finish()
    run = gpucap.start("-r", source, "-w", PATH, prefix=namespace.prefix)
    run.wait_for_message("reading from")
    join(namespace, receive_buffer=4096)[0].close()
    assert "its reader has left" in run.finish(1).stderr


@pytest.mark.parametrize("arguments, complaint", [
    (["tcp://:57012"], "needs an IP address and a port"),
    (["tcp://sensor.example:57012"], "needs an IP address and a port"),
    (["tcp://127.0.0.1"], "needs an IP address and a port"),
    ([PATH, "--pcapng"], "expect pcap"), ([PATH, "-C", 1], "needs -w with a file's name")])
def test_bad_options_are_refused(gpucap, namespace, mixed, arguments, complaint):
    run = gpucap.run("-r", mixed, "-w", *arguments, status=2, prefix=namespace.prefix)
    assert complaint in run.stderr


def test_it_has_no_files(service, memif, out):
    service.start(memif, **served())
    assert "no files" in service.check(**served(rotate_size="1G"), status=2).stderr
    service.write(**served())
    for command in (["rotate", "ids"], ["extract", "ids", "-w", out],
                    ["extract", "ids", "-c", service.path, "-w", out]):
        assert "has no files" in service.ctl(*command, status=2).stderr
