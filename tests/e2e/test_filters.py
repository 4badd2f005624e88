"""The examples in filters/, each against a calculation of its own."""

import random

import pytest

from support import corpus, dissect, layered, packets, pcap, pcapng, tcpdump, tshark
from support.layered_rare import PlainBuilder
from support.packets import ACK, DOT1Q, IPV4, IPV6, RST, SYN, TCP, UDP
from support.programs import FILTERS

pytestmark = pytest.mark.conformance

FUNCTIONS = {
    "Syn": lambda flags: flags & SYN and not flags & ACK,
    "Reset": lambda flags: flags & RST,
    "Scan": lambda flags: not flags & (SYN | RST | ACK),
}


def has_flags(record, wanted):
    layers = dissect.by_model(record.data)
    segment = record.data[layers.transport or layers.payload:layers.payload + layers.payload_size]
    return (layers.protocol == TCP and layers.fragment != dissect.LATER_FRAGMENT
            and len(segment) > 13 and wanted(segment[13]))


@pytest.fixture(scope="module")
def awkward():
    """Ordinary packets, tunnels, packets cut at every length, and random header bytes."""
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
    deep = [stack.data for stack in layered.Builder(rng, rough=True).varied(500)]
    return packets.mixed(8, 1500) + pcap.as_records(shortened + list(map(bytes, damaged)) + deep)


def test_forward_all_keeps_everything(gpucap, backend, capture, awkward):
    run = gpucap.filter(capture(awkward), "--kernel", FILTERS / "forward_all.c")
    pcap.assert_same(run.capture.records, awkward)


def cut_to_headers(gpucap, source, *options):
    return gpucap.filter(source, "--kernel", FILTERS / "cut_to_headers.c", *options)


@pytest.mark.parametrize("options", [[], ["--readonly"]], ids=["writable", "readonly"])
def test_cut_to_headers_under_tags_and_tunnels_on_every_link(gpucap, backend, tmp_path, options):
    builder = layered.Builder(random.Random(6))
    cases = []
    for link_type in layered.LINK_TYPES:
        for _ in range(300):
            stack = builder.frame(builder.noise(1, 9, 200), link_type=link_type)
            (whole,) = pcap.as_records([stack.data])
            stack = stack.cut(builder.rng.randrange(150)) if builder.sometimes() else stack
            cases.append((link_type, whole._replace(data=stack.data), stack.layers.payload))
    source = layered.write_pcapng(tmp_path / "in.pcapng", [case[:2] for case in cases])
    run = gpucap.run("-r", source, "--pcapng", "-w", "-", "--kernel", FILTERS / "cut_to_headers.c",
                     *options)
    kept = pcapng.decode(run.stdout).records
    # A control word is in doubt if a snaplen has cut off the IP after it.
    doubted = {index: len(got.data) for index, (got, (_, sent, size)) in enumerate(zip(kept, cases))
               if len(got.data) < size and len(sent.data) < sent.wire_length
               and sent.data[len(got.data):].startswith(b"\0\0") and got.data[-2] & 1}
    pcap.assert_same(kept, [pcap.cut(record, doubted.get(index, size))
                            for index, (_, record, size) in enumerate(cases)])
    assert len(doubted) < 30
    assert run.rule["assert_failures"] == 0


def test_cut_to_headers_keeps_no_payload_of_a_damaged_packet(gpucap, backend, capture, awkward):
    kept = cut_to_headers(gpucap, capture(awkward)).capture.records
    exact = 0
    for before, after in zip(awkward, kept, strict=True):
        headers = dissect.by_model(before.data).payload
        assert after == pcap.cut(before, min(headers, len(after.data)))
        exact += len(after.data) == headers
    assert exact > 0.98 * len(awkward)


def test_cut_to_headers_does_not_take_a_payload_for_headers(gpucap, backend, capture):
    secret = b"secret" * 300
    unknown = layered.pseudowires(secret, layered.OTHER)
    lldp = packets.ethernet(0x88CC, secret, destination=bytes.fromhex("0180c200000e"))
    not_teredo = packets.ethernet(IPV4, packets.ipv4(UDP, packets.udp(3544, 9, b"a " + secret)))
    zeros = packets.ethernet(layered.OTHER, secret, destination=bytes.fromhex("00005e005301"))
    run = cut_to_headers(gpucap, capture(layered.pseudowires(secret) + unknown + [
        unknown[0][:18] + lldp, unknown[0][:18] + zeros, not_teredo]))
    assert [len(record.data) for record in run.capture.records] == [60] * 4 + [18] * 6 + [42]


def test_cut_to_headers_under_rarer_tags_and_tunnels(gpucap, tmp_path):
    builder = PlainBuilder(random.Random(6))
    cases = list(builder.each_kind(b"secret" * 20, 30))
    cases += [("encrypted", pcap.ETHERNET, builder.plain_ethernet(builder.macsec(stack, 0x0C)))
              for _, _, stack in cases[:9]]
    whole = pcap.as_records([stack.data for _, _, stack in cases])
    cut = [pcap.cut(record, builder.rng.randrange(len(record.data))) for record in whole]
    links = [link_type for _, link_type, _ in cases]
    source = layered.write_pcapng(tmp_path / "in.pcapng", list(zip(links * 2, whole + cut)))
    run = gpucap.run("-r", source, "--pcapng", "-w", "-", "--kernel", FILTERS / "cut_to_headers.c")
    kept = pcapng.decode(run.stdout).records
    sizes = [stack.layers.payload for _, _, stack in cases]
    assert all(len(record.data) <= size for record, size in zip(kept, sizes * 2, strict=True))
    # By chance, a MAC address under MPLS can fit as IP, and then the labels end the packet.
    early = [case[0] for case, record, before, size in zip(cases, kept, whole, sizes)
             if record != pcap.cut(before, size)]
    assert set(early) <= {"pseudowire", "mpls_in_udp"} and len(early) < 3
    assert run.rule["assert_failures"] == 0


def test_cut_to_headers_keeps_no_byte_of_an_unknown_link(gpucap, backend, capture):
    records = pcap.as_records(packets.series(5))
    run = cut_to_headers(gpucap, capture(records, link_type=dissect.UNKNOWN_LINK))
    assert run.capture.records == [pcap.cut(record, 0) for record in records]
    assert "an assert failed" in run.stderr


@pytest.mark.parametrize("name", ["zeek-wikipedia.pcap", "zeek-pppoe-over-qinq.pcap",
                                  "zeek-vxlan-encapsulated-http.pcap", "ark-mpls-basic.pcap"])
def test_cut_to_headers_on_real_traffic(gpucap, out, name):
    source = corpus.path(name)
    gpucap.run("-r", source, "-w", out, "--kernel", FILTERS / "cut_to_headers.c")
    before, after = tshark.dissect(source), tshark.dissect(out)
    assert any(each.payload for each in before)
    assert [(each.ip, each.ports, each.payload) for each in after] == [
        (each.ip, each.ports, b"") for each in before]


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


@pytest.mark.parametrize("link_type", [pcap.RAW, pcap.LINUX_SLL2])
def test_tcp_flags_on_other_links(gpucap, capture, link_type):
    stacks = layered.Builder(random.Random(7)).varied(300, link_type)
    stacks = [stack for stack in stacks if stack.layers.transport and len(stack.layers.ip) < 3
              and stack.header_bytes <= len(stack.data)]
    run = gpucap.filter(capture([stack.data for stack in stacks], link_type=link_type), "--kernel",
                        FILTERS / "tcp_flags.c", "--function", "Syn")
    assert [record.data for record in run.capture.records] == [
        stack.data for stack in stacks if stack.layers.protocol == TCP
        and stack.data[stack.layers.transport + 13] == SYN] != []
