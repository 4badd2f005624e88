"""The examples in filters/, each against a calculation of its own."""

import random
import struct

import pytest

from support import corpus, packets, pcap, tcpdump
from support.packets import ACK, DOT1Q, IPV4, IPV6, RST, SYN, TCP, UDP
from support.programs import FILTERS

pytestmark = pytest.mark.conformance

FUNCTIONS = {
    "Syn": lambda flags: flags & SYN and not flags & ACK,
    "Reset": lambda flags: flags & RST,
    "Scan": lambda flags: not flags & (SYN | RST | ACK),
}


def find_transport(frame):
    """(protocol, offset) of what follows the IP header; (None, None) if nothing is known to."""
    try:
        start = 18 if struct.unpack_from("!H", frame, 12) == (DOT1Q,) else 14
        (ether_type,) = struct.unpack_from("!H", frame, start - 2)
        if ether_type == IPV6:
            return frame[start + 6], start + 40
        first, fragment, protocol = struct.unpack_from("!B5xHxB", frame, start)
    except (struct.error, IndexError):
        return None, None
    if ether_type == IPV4 and first % 16 >= 5 and fragment % 0x2000 == 0:
        return protocol, start + first % 16 * 4
    return None, None


def without_payload(record):
    protocol, offset = find_transport(record.data)
    if protocol == UDP:
        return pcap.cut(record, offset + 8)
    if protocol == TCP and len(record.data) > offset + 12 and record.data[offset + 12] // 16 >= 5:
        return pcap.cut(record, offset + record.data[offset + 12] // 16 * 4)
    return record


def has_flags(record, wanted):
    protocol, offset = find_transport(record.data)
    return protocol == TCP and len(record.data) > offset + 13 and wanted(record.data[offset + 13])


@pytest.fixture(scope="module")
def awkward():
    """Ordinary packets, packets cut at every length, and packets with random header bytes."""
    rng = random.Random(8)
    frames = [
        packets.ethernet(ether_type, ip(protocol, segment), tags)
        for ether_type, ip in [(IPV4, packets.ipv4), (IPV6, packets.ipv6)]
        for tags in ([], [(DOT1Q, 5)])
        for protocol, segment in [(UDP, packets.udp(1, 2, bytes(30)))] + [
            (TCP, packets.tcp(1, 2, flags, bytes(10), b"\x01" * 8)) for flags in (SYN, RST, 0)]
    ]
    shortened = [frame[:size] for frame in frames for size in range(len(frame) + 1)]
    damaged = [bytearray(frame) for frame in frames * 200]
    for frame in damaged:
        for _ in range(6):
            frame[rng.randrange(12, len(frame))] = rng.randrange(256)
    return packets.mixed(8, 1500) + pcap.as_records(shortened + list(map(bytes, damaged)))


def test_forward_all_keeps_everything(gpucap, backend, capture, awkward):
    run = gpucap.filter(capture(awkward), "--kernel", FILTERS / "forward_all.c")
    pcap.assert_same(run.capture.records, awkward)


@pytest.mark.parametrize("options", [[], ["--readonly"]], ids=["writable", "readonly"])
def test_cut_to_headers(gpucap, backend, capture, awkward, options):
    run = gpucap.filter(capture(awkward), "--kernel", FILTERS / "cut_to_headers.c", *options)
    wanted = list(map(without_payload, awkward))
    pcap.assert_same(run.capture.records, wanted)
    assert sum(before != after for before, after in zip(awkward, wanted)) > 1000


def test_cut_to_headers_on_real_traffic(gpucap, backend):
    source = corpus.path("zeek-wikipedia.pcap")
    run = gpucap.filter(source, "--kernel", FILTERS / "cut_to_headers.c")
    pcap.assert_same(run.capture.records, list(map(without_payload, pcap.records(source))))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_tcp_flags(gpucap, backend, capture, awkward, function):
    run = gpucap.filter(capture(awkward), "--kernel", FILTERS / "tcp_flags.c", "--readonly",
                        "--function", function)
    wanted = [record for record in awkward if has_flags(record, FUNCTIONS[function])]
    pcap.assert_same(run.capture.records, wanted)
    assert run.rule["packet_events"] == len(wanted) > 100


def test_tcp_flags_agrees_with_tcpdump_on_real_traffic(gpucap, backend):
    source = corpus.path("zeek-bro.org.pcap")
    run = gpucap.filter(source, "--kernel", FILTERS / "tcp_flags.c", "--function", "Syn")
    wanted = tcpdump.select(source, "tcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn").records
    assert run.capture.records == wanted != []


def test_examples_do_not_take_another_link_type_for_ethernet(gpucap, capture, awkward):
    source = capture(awkward, link_type=pcap.RAW)
    uncut = gpucap.filter(source, "--kernel", FILTERS / "cut_to_headers.c")
    pcap.assert_same(uncut.capture.records, awkward)
    none = gpucap.filter(source, "--kernel", FILTERS / "tcp_flags.c", "--function", "Syn")
    assert none.capture.records == []
