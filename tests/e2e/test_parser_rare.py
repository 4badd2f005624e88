"""gpucap_parse on rarer tags, tunnels and links: against what was built, the model and tshark."""

import ipaddress
import random

import pytest

from support import dissect, layered, layered_rare, packets, pcap, pcapng, reports, tshark
from support.layered import OTHER, Stack
from support.layered_rare import HP_ERM_PORT, PlainBuilder, RareBuilder, word
from support.packets import IPV4, MPLS, TCP, UDP, ethernet, ipv4, ipv6, udp

LABEL = b"\0\1\1\x40"
# A cut can take away what tells the parser where these headers end, or even what they are.
OF_GUESSED_SIZE = {"l2tp_in_ip", "wccp", "aruba", "wlan", "radiotap", "ppi", "hdlc", "erf"}
OF_GUESSED_KIND = {"pseudowire", "mpls_in_udp"}


def records(frames):
    return [(link_type, pcap.Record(pcap.START_NS, len(data), data)) for link_type, data in frames]


def parsed(gpucap, frames):
    """The layers in pairs of a link type and a frame, on which product and model must agree."""
    source = layered.write_pcapng(gpucap.unique_path("in", ".pcapng"), records(
        (link_type, data + reports.BLANK) for link_type, data in frames))
    run = gpucap.run("-r", source, "--pcapng", "-w", "-", "--kernel", dissect.REPORTER)
    found = list(map(dissect.reported, pcapng.decode(run.stdout).records))
    for (link_type, data), layers in zip(frames, found, strict=True):
        assert layers == dissect.by_model(data, link_type), (link_type, data.hex())
    return found


def assert_as_built(gpucap, stacks):
    found = parsed(gpucap, [(link_type, stack.data) for link_type, stack in stacks])
    for (link_type, stack), layers in zip(stacks, found):
        assert layers == stack.layers, (link_type, stack.data.hex())


@pytest.mark.conformance
def test_each_kind_alone_and_in_mixtures(gpucap, backend):
    builder = RareBuilder(random.Random(1))
    alone = [each[1:] for each in builder.each_kind(b"data", 60)]
    assert sum(stack.payload == b"data" for _, stack in alone) == len(alone)
    assert_as_built(gpucap, alone + list(builder.mixtures(b"data", 1500)))


def test_each_kind_cut_at_every_byte(gpucap, backend):
    cases = [(name, link_type, stack.cut(size))
             for name, link_type, stack in PlainBuilder(random.Random(2)).each_kind(b"data", 4)
             for size in range(len(stack.data))]
    found = parsed(gpucap, [(link_type, stack.data) for _, link_type, stack in cases])
    for (name, _, stack), layers in zip(cases, found):
        if name not in OF_GUESSED_SIZE | OF_GUESSED_KIND or stack.header_bytes <= len(stack.data):
            assert layers == stack.layers, (name, stack.data.hex())
        assert name in OF_GUESSED_KIND or layers.ip == stack.layers.ip, (name, stack.data.hex())


def test_damaged_headers_are_read_as_the_model_reads_them(gpucap, backend):
    rng = random.Random(3)
    frames = [(link_type, stack.data)
              for link_type, stack in RareBuilder(rng, rough=True).mixtures(b"data", 1500)]
    for _, link_type, stack in PlainBuilder(rng).each_kind(b"data", 30):
        starts = [sum(each.size for each in stack.headers[:count])
                  for count in range(len(stack.headers))]
        for _ in range(8):
            data = bytearray(stack.data)
            at = min(rng.choice(starts) + rng.choice([0, 0, 1, 2, 3, rng.randrange(32)]),
                     len(data) - 1)
            flipped = data[at] ^ 1 << rng.randrange(8)
            data[at] = rng.choice([0, 1, 0xFF, rng.randrange(256), flipped])
            frames.append((link_type, bytes(data)))
    assert {len(layers.ip) for layers in parsed(gpucap, frames)} >= {0, 1, 2, 3, 4}


def test_what_is_encrypted_malformed_or_for_control_is_payload(gpucap, backend):
    builder = PlainBuilder(random.Random(4))
    packet = builder.ipv4(builder.transport(b"data", TCP))
    frame = builder.plain_ethernet(packet).data
    wlan = bytes(22) + b"\xaa\xaa\3\0\0\0" + word(IPV4) + packet.data

    def tag(kind, data):
        return pcap.ETHERNET, builder.plain_ethernet(Stack(kind, data))

    def in_ip(*fields):
        return pcap.ETHERNET, builder.plain_ethernet(builder.ipv4(Stack(*fields)))

    def in_udp(port, data):
        return in_ip(*builder.transport(data, UDP, (50000, port)))

    def link(link_type, data):
        return link_type, Stack(OTHER, data)

    # Each ends with how a sound header starts, and with other starts that lead nowhere.
    cases = [
        (tag, 0x88E5, bytes(5) + word(IPV4) + packet.data, "00", "04 08 0c 80"),
        (tag, 0xD28B, bytes(8) + word(IPV4) + packet.data, "00010010", "00020010 00010030"),
        (tag, 0x894F, b"\2\1" + bytes(4) + packet.data, "0fc2", "4fc2 0fc1 0fc0 0fff"),
        (in_udp, 37008, frame, "0100000101", "0200000101 0104000101 0100000201 010000010aff"),
        (in_udp, 5247, frame, "0010028000070000",
         "0110020000000000 0010020800000000 0010028000070008 0008020000000000"),
        (in_udp, 1701, b"\0\5\0\6\x21" + packet.data, "0002", "8002 0001 0202"),
        (in_udp, 1701, frame, "0003000000000001", "8003000000000001 0003000000000000"),
        (in_udp, 3544, ipv6(59, b""), "00010000" + "00" * 9, "0001ff00" + "00" * 9),
        (in_ip, 115, frame, "00000001", "00000000 00000001" + "00" * 16),
        (in_ip, 97, frame, "3000", "4000 0000"),
        (link, dissect.WLAN, wlan, "0801", "0841 4801 8000 d400 0901"),
        (link, dissect.RADIOTAP, bytes(4) + b"\x08\1" + wlan, "00000800",
         "01000800 00000700 0000ff00"),
        (link, dissect.PPI, b"\1\0\0\0" + frame, "00000800", "01000800 00000000 00000001"),
        (link, dissect.PKTAP, b"\1\0\0\0" + frame, "0c00000001000000",
         "0c00000000000000 0000000001000000 ffffffff01000000"),
        (link, dissect.NFLOG, b"\x30\0\x09\0" + packet.data, "0200000004000100",
         "0200000000000100 02000000ffff0100"),
        (link, dissect.ERF, bytes(7) + packet.data, "00" * 8 + "16", "00" * 8 + "1b"),
        (link, dissect.CISCO_HDLC, word(IPV4) + packet.data, "0f00", "0e00"),
    ]
    sound = [make(where, bytes.fromhex(start) + rest) for make, where, rest, start, _ in cases]
    for link_type, stack in sound:
        assert len(dissect.by_model(stack.data, link_type).ip) == len(stack.layers.ip) + 1
    encrypted = [(pcap.ETHERNET, builder.plain_ethernet(builder.macsec(packet, 0x0C)))
                 for _ in range(10)]
    assert_as_built(gpucap, encrypted + [make(where, bytes.fromhex(start) + rest)
                                         for make, where, rest, _, starts in cases
                                         for start in starts.split()])


def test_ip_and_ethernet_that_look_like_each_other_under_mpls(gpucap, backend):
    hosts = {4: [packets.address("8.0.69.0"), packets.address("0.64.0.1")],
             6: [packets.address("2001:db8:86dd:6000::1")]}
    builder = PlainBuilder(random.Random(5), hosts)
    # These source addresses have an Ethernet type, and what it promises, in the right place.
    stacks = [builder.ip(builder.transport(bytes(size), UDP), version)
              for size in range(60, 70) for version in (4, 4, 4, 6)]
    # These MAC addresses have an IP version, and a length that fits.
    for version in (4, 6) * 5:
        frame = builder.plain_ethernet(builder.ip(builder.transport(bytes(99), UDP), version))
        size = len(frame.data)
        for mac in b"\x45\0" + word(size) + b"\0\0", b"\x60\xf8\x1d\x0a" + word(size - 40):
            stacks.append(frame._replace(data=mac + frame.data[6:]))
    assert_as_built(gpucap, [(pcap.ETHERNET, builder.plain_ethernet(stack.under(MPLS, LABEL)))
                             for stack in stacks])


def test_dns_and_quic_that_happen_to_use_a_tunnels_port(gpucap, backend):
    """A query's identifier, or QUIC's first byte, can begin as an IP header does."""
    query = b"\x61\x23\1\0\0\1" + bytes(6) + b"\x20" + b"a" * 32 + b"\7example\0\0\1\0\1"
    cases = [(3544, 53, query), (53, 3544, query), (443, 3544, b"\x61" * 80),
             (443, 6635, b"\x45" * 80), (53, 6635, LABEL + query)]
    frames = [ethernet(IPV4, ipv4(UDP, udp(*case))) for case in cases]
    found = parsed(gpucap, [(pcap.ETHERNET, frame) for frame in frames])
    assert [(layers.source_port, layers.destination_port, layers.payload_of(frame))
            for frame, layers in zip(frames, found)] == cases


DECODE_AS = [f"udp.port=={HP_ERM_PORT},hp_erm", "l2tp.pw_type==0,eth", "ethertype==0x8988,ttag",
             f"mpls.label=={layered_rare.PSEUDOWIRE_LABEL},pwethnocw"]


@pytest.mark.parametrize("order, cookie, sublayer, swapped", [
    ("<", 0, False, False), (">", 8, True, True), ("<", 4, False, True)])
def test_tshark_finds_what_was_built(tmp_path, order, cookie, sublayer, swapped):
    """tshark must be told what the parser works out. It does not know NSH straight in IP, Arista's
    newer hardware, or a WCCP header that begins with a 4."""
    rng = random.Random(cookie)
    # With few hosts, tshark would take one tunnel's packet for part of another's conversation.
    hosts = {4: [b"\x0a" + rng.randbytes(3) for _ in range(9999)],
             6: [b"\xfd" + rng.randbytes(15) for _ in range(9999)]}
    builder = PlainBuilder(rng, hosts, byte_order=[order], cookie=[cookie], sublayer=[sublayer],
                           swapped=[swapped], arista_hardware=[0], wccp_flags=[0, 1, 0x80, 0xC0])
    cases = [case for case in builder.each_kind(b"data", 25, UDP, (40000, 40001))
             if case[0] != "nsh_in_ip"]
    cases += [("hp_erm", pcap.ETHERNET,
               builder.plain_ethernet(builder.nested(b"data", ["hp_erm"], UDP, (40000, 40001))))]
    source = layered.write_pcapng(tmp_path / "in.pcapng", records(
        (link_type, stack.data) for _, link_type, stack in cases), order=order)
    preferences = [f"l2tp.cookie_size:{f'{cookie} Byte Cookie' if cookie else 'None'}",
                   f"l2tp.l2_specific:{'Default L2-Specific' if sublayer else 'None'}",
                   f"capwap.swap_fc:{swapped}"]
    options = [f"-d{each}" for each in DECODE_AS] + [f"-o{each}" for each in preferences]
    found = tshark.fields(source, "ip.src", "ip.dst", "ipv6.src", "ipv6.dst", "udp.srcport",
                          "udp.dstport", options=options)
    wrong = {}
    for (name, _, stack), values in zip(cases, found, strict=True):
        layers = stack.layers
        *addresses, source_port, destination_port = (each[-1] if each else None for each in values)
        addresses = addresses[:2] if layers.ip_version == 4 else addresses[2:]
        if ([each and ipaddress.ip_address(each) for each in addresses], source_port,
                destination_port) != (layers.addresses_of(stack.data)[-2:], "40000", "40001"):
            wrong.setdefault(name, []).append(stack.data.hex())
    assert not wrong
