"""`inner` keeps what tcpdump keeps of the innermost IP packets, given to it as a raw IP capture."""

import random

import pytest

from support import corpus, dissect, layered, lists, packets, pcap, tcpdump
from support.layered import Builder
from support.packets import IPV4, TCP, UDP

EXPRESSIONS = [
    "ip", "ip6", "tcp", "udp port 53", "icmp or sctp", "not tcp", "ip proto 47",
    "host 10.0.0.1", "ip6 dst host ff02::1", "src net 192.168.0.0/16 and tcp dst port 80",
    "udp dst port 4789 or udp dst port 6081", "tcp[tcpflags] & tcp-syn != 0", "ip[0] & 15 > 5",
    "ip[6:2] & 0x3fff != 0", "ip6 protochain 17", "greater 100", "less 60", "len % 4 = 1",
    "ip and ip[2:2] != len", "link[len - 1] > 127", "link[70] >= 0", "udp[8:4] > 0x7fffffff",
]


def innermost(stack):
    """As captured, which ends where the payload does; and its length by its own header."""
    layers = stack.layers
    return stack.data[layers.ip[-1]:layers.payload + layers.payload_size], layers.ip_length


def accepted(path, stacks, expressions):
    """{expression: the indices of the stacks that meet it}"""
    records = [pcap.Record(pcap.START_NS + 1000 * index, length, data)
               for index, stack in enumerate(stacks) if stack.layers.ip
               for data, length in [innermost(stack)]]
    pcap.write(path, records, link_type=pcap.RAW)
    return {text: [lists.index_of(each.time_ns) for each in tcpdump.select(path, text).records]
            for text in expressions}


@pytest.mark.parametrize("link_type", [pcap.ETHERNET, pcap.RAW, pcap.NULL, pcap.LINUX_SLL2])
def test_expressions_under_any_tags_and_tunnels(service, backend, tmp_path, link_type):
    count, texts = (2500, EXPRESSIONS) if link_type == pcap.ETHERNET else (300, EXPRESSIONS[1::5])
    stacks = Builder(random.Random(link_type), rough=True).varied(count, link_type)
    expected = accepted(tmp_path / "raw.pcap", stacks, texts)
    rules = {f"rule{index}": dict(inner=text) for index, text in enumerate(texts)}
    found = lists.judge(service, [stack.data for stack in stacks], rules, link_type)
    shown = [stack.data.hex() for stack in stacks]
    for name, text in zip(rules, texts):
        lists.assert_packets(found[name], expected[text], shown, text)
        assert 0 < len(expected[text]) < count, text


@pytest.mark.conformance
def test_expression_sees_the_outside_and_inner_the_inside(gpucap, backend, capture):
    builder = Builder(random.Random(1))

    def tunnelled(name, protocol, port):
        packet = builder.ipv4(builder.transport(b"data", protocol, (1024, port)))
        return builder.plain_ethernet(builder.ipv4(getattr(builder, name)(packet))).data

    cases = [(name, protocol, port) for name in layered.TUNNELS for protocol in (TCP, UDP)
             for port in (445, 446)]
    frames = [tunnelled(*case) for case in cases]
    run = gpucap.filter(capture(frames), "--inner", "tcp port 445", "udp")
    assert [record.data for record in run.capture.records] == [
        frames[cases.index((name, TCP, 445))] for name in ("vxlan", "gpe", "geneve", "gtp")]


def test_tags_hide_nothing_in_a_public_capture(gpucap, backend):
    run = gpucap.filter(corpus.path("zeek-vlan-collisions.pcap"), "--inner", "tcp")
    assert len(run.capture.records) == 42


def test_packet_without_ip_meets_not_even_a_negation(gpucap, backend, capture):
    frames = [packets.ethernet(packets.ARP, packets.arp()), packets.ethernet(IPV4, bytes(46)),
              packets.numbered(0)[:33], packets.numbered(1)]
    run = gpucap.filter(capture(frames), "--inner", "not tcp")
    assert [record.data for record in run.capture.records] == frames[-1:]


@pytest.mark.parametrize("expression", ["tcp prot 80", "vlan", "ether host 02:00:00:00:00:01"])
def test_what_raw_ip_cannot_have_is_refused(gpucap, capture, expression):
    run = gpucap.filter(capture(packets.series(1)), "--inner", expression, status=2)
    assert "inner" in run.stderr or expression in run.stderr


def test_unknown_link_type_is_refused(gpucap, capture):
    source = capture(packets.series(1), link_type=dissect.UNKNOWN_LINK)
    assert "link type" in gpucap.filter(source, "--inner", "tcp", status=2).stderr
