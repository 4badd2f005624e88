"""Receiving over memif, the kernel's ring and AF_XDP: the bytes that were on the wire."""

import random
import re
import time

import pytest

from support import packets, pcap, processes, tcpdump
from support.packets import DOT1AD, DOT1Q, IPV4, IPV6, MORE_FRAGMENTS, UDP, ethernet, ipv4
from support.programs import dropped


def frames_of(run):
    return [record.data for record in run.capture.records]


def test_expression_keeps_live_what_tcpdump_keeps_from_a_file(backend, link, capture):
    """On a file, the expression has to name the tag."""
    rng = random.Random(9)
    frames = [packets.random_frame(rng) for _ in range(300)] + [packets.numbered(0, port=53)]
    expression = "udp port 53 or tcp[tcpflags] & tcp-syn != 0"
    wanted = tcpdump.select(capture(frames), f"{expression} or (vlan and ({expression}))").records
    run = link.record(frames, len(wanted), expression)
    pcap.assert_same(frames_of(run), [record.data for record in wanted])
    assert (run.stats["received"], dropped(run.stats)) == (len(frames), 0)
    assert run.capture.link_type == pcap.ETHERNET


def test_tags_and_fragments_arrive_as_they_were_sent(link):
    datagram = packets.udp(1, 2, bytes(range(200)))
    first_of_several = bytes([UDP, 0, 0, 1, 0, 0, 0, 5])
    taggings = [[(DOT1Q, 42)], [(DOT1Q, 0)], [(DOT1Q, 0xF00A)], [(DOT1AD, 7)],
                [(DOT1AD, 100), (DOT1Q, 200)], [(DOT1Q, 1), (DOT1Q, 2), (DOT1Q, 3)]]
    frames = [packets.numbered(0, size=90, tags=tags) for tags in taggings] + [
        ethernet(IPV4, ipv4(UDP, datagram[:104], fragment=MORE_FRAGMENTS)),
        ethernet(IPV4, ipv4(UDP, datagram[104:], fragment=104 // 8)),
        ethernet(IPV4, ipv4(UDP, datagram[:64], "10.0.0.9", fragment=MORE_FRAGMENTS | 50)),
        ethernet(IPV6, packets.ipv6(packets.FRAGMENT, first_of_several + datagram)),
    ]
    run = link.record(frames, len(frames))
    assert [(r.wire_length, r.data) for r in run.capture.records] == [(len(f), f) for f in frames]


def test_long_frames_arrive_whole(link):
    sizes = [size for size in (60, 1514, 1518, 1522, 1526, 2048, 2049, 4096, 9018)
             if size <= link.max_frame_bytes]
    frames = [packets.numbered(n, each) for n, size in enumerate(sizes * 5) for each in (size, 64)]
    pcap.assert_same(frames_of(link.record(frames, len(frames))), frames)


def test_filter_reads_across_chained_mbufs(backend, memif):
    sizes = [9018, 64, 65535, 80066, 64, pcap.MAX_SNAPLEN, 64, 9018]
    frames = [packets.numbered(n, size)[:-1] + bytes([n % 3]) for n, size in enumerate(sizes * 3)]
    wanted = [frame for frame in frames if frame[-1] != 1]
    run = memif.record(frames, len(wanted), "ether[len - 1] != 1")
    pcap.assert_same(frames_of(run), wanted)


def test_frame_over_the_largest_size_is_counted_and_harms_no_other(memif, out):
    run = memif.listen("-U", "-w", out)
    memif.send(packets.series(1))
    memif.flood([bytes(pcap.MAX_SNAPLEN + 1)], laps=1)
    memif.send(packets.series(1, first=1))
    run.wait_for_records(out, 2)
    assert run.stop().stats["dropped"]["too_long"] == 1
    assert pcap.frames(out) == packets.series(2)


def test_snaplen_cuts_after_the_filter_has_looked(link):
    frames = [packets.numbered(n, 500) + bytes([n % 2]) for n in range(20)]
    run = link.record(frames, 10, "-s", 64, "ether[500] = 1")
    assert [(r.wire_length, r.data) for r in run.capture.records] == [
        (501, frame[:64]) for frame in frames[1::2]]


def test_count_ends_a_live_run(link, out):
    run = link.listen("-c", 10, "-w", out, "dst port 53")
    frames = [packets.numbered(n, port=53 + n % 2) for n in range(40)]
    link.send(frames)
    assert run.finish(timeout=10).stats["kept"] == 10
    assert pcap.frames(out) == frames[:20:2]


def test_lines_are_printed_as_packets_arrive(memif):
    run = memif.listen()
    memif.send(packets.series(3))
    run.wait_while_running(lambda: run.stdout.count(b"\n") == 3, "three lines", timeout=1)
    assert run.stop().output["sent"] == 3


def test_missed_is_known_on_every_kind_of_link(link):
    assert link.record(packets.series(1), 1).stats["missed"] == 0


@pytest.mark.parametrize("device", ["veth", "xdp"])
def test_who_else_gets_the_traffic(request, gpucap, device):
    link = request.getfixturevalue(device)
    host = link.namespace.packet_socket(link.near, receive=True)
    host.settimeout(10)
    during, after = packets.series(2)
    run = link.record([during], 1)
    link.send([after])
    assert host.recv(100) == (after if device == "xdp" else during)
    assert bool(re.search("host.*(no longer|not)", run.stderr)) == (device == "xdp")
    assert "xdp" not in link.namespace.details(link.near)


@pytest.mark.parametrize("device", ["veth", "xdp"])
@pytest.mark.parametrize("found", ["off", "on"])
@pytest.mark.parametrize("options", [[], ["-p"]], ids=["default", "-p"])
def test_promiscuous_mode_is_left_as_found(request, out, device, found, options):
    link = request.getfixturevalue(device)
    link.namespace.ip("link", "set", "dev", link.near, "promisc", found)
    before = link.promiscuity()
    run = link.listen("-w", out, *options)
    assert (link.promiscuity() > 0) == (found == "on" or not options)
    run.stop()
    assert link.promiscuity() == before == int(found == "on")


def test_memif_link_that_goes_down_and_up(memif, out):
    run = memif.listen("-U", "-w", out)
    memif.send(packets.series(10))
    run.wait_for_records(out, 10)
    run.wait_for_message("link is up")
    downs = run.stderr.count("link is down")
    memif.disconnect()
    run.wait_for_message("link is down", downs + 1)
    memif.connect()
    run.wait_for_message("link is up", 2)
    memif.send(packets.series(10, first=10))
    run.wait_for_records(out, 20)
    assert frames_of(run.stop()) == packets.series(20)


@pytest.mark.parametrize("device, end", [("veth", "far"), ("veth", "near"), ("xdp", "far")])
def test_veth_link_that_goes_down_and_up(request, out, device, end):
    link = request.getfixturevalue(device)
    run = link.listen("-U", "-w", out)
    link.send(packets.series(10))
    run.wait_for_records(out, 10)
    link.namespace.ip("link", "set", "dev", getattr(link, end), "down")
    run.wait_for_message("link is down")
    link.namespace.bring_up(link.near, link.far)
    run.wait_for_message("link is down(?s:.*)link is up")
    link.send(packets.series(10, first=10))
    run.wait_for_records(out, 20)
    assert frames_of(run.stop()) == packets.series(20)


def test_idle_run_rests_and_then_loses_nothing_of_a_burst(backend, link, out):
    run = link.listen("-w", out, "udp")
    pids = [run.pid, run.worker()]

    def share_of_a_core():
        started, used = time.monotonic(), sum(map(processes.cpu_seconds, pids))
        time.sleep(1)
        return (sum(map(processes.cpu_seconds, pids)) - used) / (time.monotonic() - started)

    assert any(share_of_a_core() < 0.05 for _ in range(5))
    link.send(packets.series(500))
    run.wait_for_records(out, 500)
    pcap.assert_same(frames_of(run.stop()), packets.series(500))


def test_idle_poll_spins(memif, out):
    run = memif.listen("-U", "-w", out, "--idle", "poll")
    busy = 0
    for _ in range(20):
        time.sleep(0.01)
        busy += processes.has_running_thread(run.pid)
    memif.send(packets.series(5))
    run.wait_for_records(out, 5)
    assert frames_of(run.stop()) == packets.series(5) and busy >= 18
