"""Expressions keep the same records as tcpdump's: bytes, lengths, times and order."""

import random
import struct

import pytest

from support import corpus, expressions, packets, pcap, tcpdump
from support.packets import AH, IPV4, IPV6, ROUTING, TCP, UDP, ethernet, ipv4, ipv6, udp
from support.programs import MATCH_MANY_RULES


def readable(name):
    path = corpus.path(name)
    if tcpdump.try_select(path) is None:
        pytest.skip(f"tcpdump cannot read {name}")
    return path


def counts(kept):
    return {expression: len(records) for expression, records in kept.items()}


def test_varied_expressions_on_generated_packets(gpucap, backend, mixed):
    kept = counts(tcpdump.assert_agrees_on_many(gpucap, mixed, expressions.VARIED))
    assert len(kept) == len(expressions.VARIED) >= 60
    undiscerning = [expression for expression, count in kept.items() if count in (0, 2500)]
    assert len(undiscerning) <= 3, "the packets no longer exercise the expressions"


def test_varied_expressions_on_public_captures(gpucap, backend, capture):
    """Those of Ethernet are joined, to be compiled for once."""
    joined = []
    for name, each in corpus.captures().items():
        if each.link_type == pcap.ETHERNET:
            joined += each.records
        else:
            assert tcpdump.assert_agrees_on_many(gpucap, corpus.path(name),
                                                 expressions.VARIED), name
    assert tcpdump.assert_agrees_on_many(gpucap, capture(joined), expressions.VARIED)


@pytest.mark.parametrize("name", corpus.names())
def test_command_line_on_public_capture(gpucap, name):
    path = readable(name)
    everything = tcpdump.assert_agrees(gpucap, path, "", nano=True)
    some = tcpdump.assert_agrees(gpucap, path, "udp or greater 100")
    assert len(some) <= len(everything)


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_on_random_packets(gpucap, backend, capture, seed):
    source = capture(packets.mixed(seed, count=1500, truncated=0.3))
    rng = random.Random(seed)
    texts = [expressions.random_expression(rng) for _ in range(MATCH_MANY_RULES)]
    kept = counts(tcpdump.assert_agrees_on_many(gpucap, source, texts))
    assert sum(0 < count < 1500 for count in kept.values()) >= 12


@pytest.mark.conformance
def test_every_operator_on_edge_values(gpucap, backend, capture):
    """Each frame holds two operands and a candidate result."""
    edges = [0, 1, 2, 31, 32, 33, 255, 256, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF]
    source = capture([
        struct.pack("!III", left, right, result) + bytes(48)
        for left in edges for right in edges for result in edges
    ])
    texts = [f"ether[0:4] {each} ether[4:4] = ether[8:4]" for each in expressions.OPERATORS]
    texts += [f"ether[0:4] {each} 31 > ether[8:4]" for each in expressions.OPERATORS]
    texts += [f"ether[0:4] {each} ether[4:4]" for each in expressions.COMPARISONS]
    texts += ["-ether[0:4] = ether[8:4]", "ether[ether[0:4]:4] = 0", "ether[ether[0:4] + 2:2] = 0"]
    kept = counts(tcpdump.assert_agrees_on_many(gpucap, source, texts))
    assert len(kept) == len(texts) and all(kept.values())


def test_expression_that_needs_scratch_memory(gpucap, backend, mixed):
    value = "ether[14]"
    for offset in range(15, 26):
        value = f"(ether[{offset}] * 3 {'+-^'[offset % 3]} {value})"
    assert 0 < len(tcpdump.assert_agrees(gpucap, mixed, f"{value} & 4 = 0")) < 2500


def test_expression_long_enough_to_need_far_jumps(gpucap, backend, mixed):
    hosts = [f"10.9.0.{number}" for number in range(1, 70)] + ["192.168.1.7"]
    assert tcpdump.assert_agrees(gpucap, mixed, " or ".join(f"host {host}" for host in hosts))


def test_vlan_keyword_shifts_what_follows_as_in_libpcap(gpucap, backend, capture):
    wanted = {"tcp": 14, "tcp or (vlan and tcp)": 28, "vlan 42 or vlan 10": 14}
    kept = gpucap.match_many(capture(packets.tcp_under_tags()), list(wanted))
    assert [len(each.records) for each in kept] == list(wanted.values())


def test_read_past_the_end_rejects_and_never_sees_the_next_packet(gpucap, backend, capture):
    short = ethernet(IPV4, ipv4(TCP, packets.tcp(1, 2, payload=b"\x01" * 10)))
    ones = b"\x01" * 200
    cut = pcap.Record(pcap.START_NS, 200, ones[:100])
    source = capture([short, ones, cut, ones] * 600)
    wanted = {
        "tcp or ether[100] = 1": [short, ones, ones],
        "ether[100] = 1 or tcp": [ones, ones],
        "not ether[100] = 2": [ones, ones],
        "ether[63] = 1": [short, ones, cut.data, ones],
        "ether[63:2] > 0": [ones, cut.data, ones],
        "ether[97:4] > 0": [ones, ones],
        "ether[len - 1] = 1": [short, ones, ones],
    }
    for (expression, lap), kept in zip(wanted.items(), gpucap.match_many(source, list(wanted))):
        pcap.assert_same([record.data for record in kept.records], lap * 600, expression)


def test_division_by_zero_rejects_the_packet(gpucap, backend, capture):
    frames = [bytes([100, divisor]) + bytes(62) for divisor in (0, 5, 0, 200)]
    # libpcap would mistake a divisor of ether[0] for the constant 0.
    texts = ["ether[0] / ether[1] < 999", "len % ether[1] < 999", "not len / ether[1] = 999"]
    for kept in gpucap.match_many(capture(frames), texts):
        assert [record.data for record in kept.records] == [frames[1], frames[3]]


def test_protochain_follows_a_long_chain_of_headers(gpucap, backend, capture):
    def chained(protocol, length):
        payload = udp(1, 2, bytes(20))
        for _ in range(length):
            protocol, payload = ROUTING, packets.extension(protocol, payload)
        return ethernet(IPV6, ipv6(protocol, payload))

    frames = [chained(last, length) for length in (0, 1, 2, 150, 8000) for last in (UDP, TCP)]
    kept = tcpdump.assert_agrees(gpucap, capture(frames), "ip6 protochain 17")
    assert [record.data for record in kept] == frames[::2]


def test_packet_that_sends_protochain_round_forever_is_rejected(gpucap, backend, capture):
    # libpcap takes an AH header's length for the next header's offset from the start of IP. Both
    # of these lengths lead back to the same header, so tcpdump cannot be asked.
    loop4 = ethernet(IPV4, ipv4(AH, bytes([AH, 20 // 4 - 2]) + bytes(60)))
    loop6 = ethernet(IPV6, ipv6(AH, bytes([AH, 40 // 4 - 2]) + bytes(60)))
    good4, good6 = packets.numbered(1), ethernet(IPV6, ipv6(UDP, udp(1, 2)))
    source = capture([good4, loop4, loop6, good6] * 3)
    kept4, kept6 = gpucap.match_many(source, ["ip protochain 17", "ip6 protochain 17"])
    assert [record.data for record in kept4.records] == [good4] * 3
    assert [record.data for record in kept6.records] == [good6] * 3


LINK_HEADERS = {
    pcap.RAW: lambda version: b"",
    pcap.NULL: lambda version: struct.pack("<I", {4: 2, 6: 30}[version]),
    pcap.PPP: lambda version: struct.pack("!HH", 0xFF03, {4: 0x21, 6: 0x57}[version]),
    pcap.LINUX_SLL: lambda version: struct.pack("!HHH8xH", 0, 1, 6, {4: IPV4, 6: IPV6}[version]),
    pcap.LINUX_SLL2: lambda version: struct.pack("!H6xHBB8x", {4: IPV4, 6: IPV6}[version], 1, 0, 6),
}


@pytest.mark.parametrize("link_type", LINK_HEADERS)
def test_link_type_other_than_ethernet(gpucap, backend, capture, link_type):
    rng = random.Random(link_type)
    datagrams = [rng.choice([packets.random_ipv4, packets.random_ipv6])(rng) for _ in range(400)]
    frames = [LINK_HEADERS[link_type](datagram[0] >> 4) + datagram for datagram in datagrams]
    texts = ["ip", "ip6", "udp port 53", "host 10.0.0.1", "tcp[13] & 2 != 0", "ip6 protochain 6"]
    kept = tcpdump.assert_agrees_on_many(gpucap, capture(frames, link_type=link_type), texts)
    assert len(kept) == len(texts) and all(kept.values())


@pytest.mark.parametrize("link_type, expression", [
    (pcap.RAW, "vlan"),
    (pcap.RAW, "ether host 02:00:00:00:00:01"),
    (pcap.ETHERNET, "wlan type mgt"),
    (pcap.ETHERNET, "ip[0] / 0 = 1"),
    (pcap.ETHERNET, "ip[0] << 32 = 1"),
    (pcap.ETHERNET, "tcp and udp"),
    (pcap.ETHERNET, "port 65536"),
])
def test_what_tcpdump_refuses_is_refused(gpucap, capture, link_type, expression):
    source = capture(packets.series(1), link_type=link_type)
    assert tcpdump.try_select(source, expression) is None
    assert gpucap.filter(source, expression, status=2).stderr


@pytest.mark.parametrize("name, expression, count", [
    ("zeek-vlan-collisions.pcap", "tcp", 14),
    ("zeek-vlan-collisions.pcap", "tcp or (vlan and tcp)", 28),
    ("zeek-vlan-collisions.pcap", "vlan 42 or vlan 10", 14),
    ("zeek-timestamp.pcap", "tcp or ether[100]=1", 878),
    ("zeek-timestamp.pcap", "ether[100]=1 or tcp", 0),
    ("zeek-timestamp.pcap", "greater 1000", 690),
    ("td-ipv6-routing-header.pcap", "ip6 protochain 17", 2),
    ("td-quic_handshake.pcap", "udp", 18),
    ("td-bigtcp-ipv4.pcap", "greater 80000", 1),
])
def test_known_count_on_public_capture(gpucap, backend, name, expression, count):
    assert len(tcpdump.assert_agrees(gpucap, corpus.path(name), expression)) == count
