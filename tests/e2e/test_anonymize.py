"""filters/anonymize.c: against a calculation of its own, and for what it must never give away."""

import functools
import ipaddress
import random
import struct

import pytest

from support import corpus, dissect, layered, packets, pcap, pcapng, tshark
from support.layered_rare import RareBuilder
from support.packets import IPV4, IPV6, TCP, UDP, ethernet, ipv4, ipv6, tcp, udp
from support.programs import FILTERS

KERNEL = FILTERS / "anonymize.c"
KEEP_PAYLOADS = "--define=KEEP_PAYLOADS=1"
KEY = bytes(range(16))


def siphash(message):
    def rounds(count):
        for _ in range(count):
            for one, other, by in [(0, 1, 13), (2, 3, 16), (0, 3, 21), (2, 1, 17)]:
                v[one] = (v[one] + v[other]) % 2**64
                v[other] = (v[other] << by | v[other] >> 64 - by) % 2**64 ^ v[one]
                if other == 1:
                    v[one] = (v[one] << 32 | v[one] >> 32) % 2**64

    v = [word ^ half for word, half in zip(
        struct.unpack("!4Q", b"somepseudorandomlygeneratedbytes"), struct.unpack("<4Q", KEY * 2))]
    padded = message + bytes(7 - len(message) % 8) + bytes([len(message)])
    for word, in struct.iter_unpack("<Q", padded):
        v[3] ^= word
        rounds(2)
        v[0] ^= word
    v[2] ^= 0xFF
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


@functools.cache
def pseudonym(address):
    size, value = len(address), int.from_bytes(address, "big")
    flips = 0
    for bits in range(8 * size):
        prefix = (value >> 8 * size - bits << 128 - bits).to_bytes(16, "big")
        flips = flips << 1 | siphash(prefix + bytes([bits, size])) & 1
    return (value ^ flips).to_bytes(size, "big")


def checksum(data):
    total = sum(word for word, in struct.iter_unpack("!H", data + bytes(len(data) % 2)))
    while total >> 16:
        total = (total >> 16) + (total & 0xFFFF)
    return struct.pack("!H", total ^ 0xFFFF)


def mac_pseudonym(mac):
    hashed = siphash(mac + bytes(10) + bytes([48, 6])) & ~3 | 2 | mac[0] & 1
    return hashed.to_bytes(8, "little")[:6]


@pytest.fixture
def anonymize(gpucap, tmp_path):
    """Runs the documented command from a file into out.pcapng, and returns its records."""
    (tmp_path / "key.bin").write_bytes(KEY)

    def run(source, *options):
        gpucap.run("-r", source, "--kernel", KERNEL, "--load-buffer", "key=key.bin", "--parallel",
                   "-w", "out.pcapng", *options)
        return pcapng.decode((tmp_path / "out.pcapng").read_bytes()).records

    return run


def frame_of(protocol, segment, hosts, kind, kept=None):
    """A frame with checksums worked out from scratch. With `kept`, it is what the filter should
    make of that: pseudonyms, and that many bytes of the segment."""
    macs = dict(source=packets.SOURCE_MAC, destination=bytes.fromhex("01005e0000fb"))
    if kept is not None:
        hosts = list(map(pseudonym, hosts))
        macs = {side: mac_pseudonym(mac) for side, mac in macs.items()}
    fragment, part = {"first": (packets.MORE_FRAGMENTS, segment[:32]),
                      "later": (4, segment[32:])}.get(kind, (0, segment))
    if kind != "later" and (kind, protocol) != ("unchecked", UDP):
        at = 16 if protocol == TCP else 6
        own = checksum(b"".join(hosts) + struct.pack("!HH", protocol, len(part)) + part[:kept])
        own = b"\xff\xff" if protocol == UDP and own == bytes(2) else own
        part = part[:at] + own + part[at + 2:]
    if len(hosts[0]) == 16:
        frame = ethernet(IPV6, ipv6(protocol, part, *hosts), **macs)
    else:
        packet = ipv4(protocol, part, *hosts, fragment=fragment)
        frame = ethernet(IPV4, packet[:10] + checksum(packet[:20]) + packet[12:],
                         [(packets.DOT1AD, 4), (packets.DOT1Q, 5)], **macs)
    return frame[:len(frame) - len(part) + len(part[:kept])]


@pytest.mark.conformance
@pytest.mark.parametrize("options", [[], [KEEP_PAYLOADS]], ids=["headers", "payloads"])
def test_pseudonyms_and_checksums(anonymize, backend, capture, options):
    assert siphash(bytes(range(15))) == 0xA129CA6149BE45E5, "the example in SipHash's paper"
    rng = random.Random(5)
    cases = []
    for _ in range(300):
        protocol, make = rng.choice([(TCP, tcp), (UDP, udp)])
        hosts = rng.sample(layered.HOSTS[rng.choice([4, 6])], 2)
        kinds = ["whole", "unchecked"] + ["first", "later"] * (len(hosts[0]) == 4)
        cases.append((protocol, make(9, 9, payload=rng.randbytes(rng.randrange(30, 90))), hosts,
                      rng.choice(kinds)))
    # Payloads that make the new checksum zero, which UDP sends as all ones.
    for protocol, segment, hosts, _ in cases[:20]:
        segment = segment[:-2 - len(segment) % 2]
        filler = checksum(b"".join(map(pseudonym, hosts))
                          + struct.pack("!HH", protocol, len(segment) + 2) + segment)
        cases.append((protocol, segment + filler, hosts, "whole"))
    records = pcap.as_records([frame_of(*case) + b"a trailer" for case in cases])
    sizes = [0 if kind == "later" else 999 if options else 20 if protocol == TCP else 8
             for protocol, _, _, kind in cases]
    pcap.assert_same(anonymize(capture(records), *options), [
        record._replace(data=frame_of(*case, size))
        for record, case, size in zip(records, cases, sizes)])


class Telling(layered.Builder):
    """Every stretch of 4 bytes or more that a header leaves free is filled with SECRET."""

    def noise(self, *sizes):
        size = self.rng.choice(sizes)
        return (SECRET * 64)[:size] if size > 3 else self.rng.randbytes(size)


SECRET = packets.address("203.0.113.77")
SECRET_HOSTS = {4: [SECRET], 6: [SECRET * 4]}
MAC = b"\xca\xfe" + SECRET


def telling_frames():
    """Frames with SECRET in each place that is known to hold addresses."""
    plain = ethernet(IPV4, ipv4(UDP, udp(1, 2), SECRET, SECRET), source=MAC)
    arp = ethernet(packets.ARP, packets.arp(SECRET, SECRET), source=MAC)
    vxlan = udp(50000, 4789, b"\x08" + bytes(7) + arp)
    add_address = b"\x1e\x08\x31\1" + SECRET
    return [arp, *layered.pseudowires(SECRET * 300, layered.OTHER), ethernet(IPV6, ipv6(
        packets.ROUTING, bytes([UDP, 2, 0, 1]) + bytes(4) + SECRET * 4 + udp(1, 2)))] + [
        ethernet(IPV4, packet + SECRET, source=MAC, destination=MAC) for packet in [
            ipv4(UDP, vxlan), ipv4(UDP, packets.geneve(1, arp, SECRET * 2)),
            ipv4(UDP, udp(50000, 4789, b"\x08" + bytes(7) + plain))[:-11],
            ipv4(UDP, vxlan[16:], fragment=2), ipv4(packets.ICMP, bytes(8) + plain[14:]),
            ipv4(UDP, udp(1, 2), options=b"\7\7\4" + SECRET + b"\0"),
            ipv4(TCP, tcp(1, 2, options=add_address)),
            ipv4(TCP, tcp(1, 2, options=b"\2\6" + SECRET + b"\0\0" + SECRET))]]


@pytest.mark.conformance
@pytest.mark.parametrize("options", [[], [KEEP_PAYLOADS]], ids=["headers", "payloads"])
def test_no_address_survives_in_any_header_on_any_link(anonymize, backend, tmp_path, options):
    builder = Telling(random.Random(9), SECRET_HOSTS, rough=True)
    payload = b"" if options else SECRET * 9
    items = [(link_type, builder.frame(payload, link_type=link_type).data)
             for link_type in layered.LINK_TYPES for _ in range(400)]
    items += [(pcap.ETHERNET, frame) for frame in telling_frames() + layered.pseudowires(payload)]
    packet = ipv4(UDP, udp(1, 2))
    for size, address in (6, MAC + SECRET[:2]), (4, SECRET * 2), (16, SECRET * 2):
        items += [(pcap.LINUX_SLL, struct.pack("!HHH8sH", 0, 1, size, address, IPV4) + packet),
                  (pcap.LINUX_SLL2, struct.pack("!H6xHxB8s", IPV4, 1, size, address) + packet)]
    # What has a tunnel's port and is no tunnel, and DNS, are payloads like any other.
    items += [(pcap.ETHERNET, ethernet(IPV4, ipv4(UDP, udp(port, port, payload))))
              for port in (1701, 6635, 53, 5353)]
    records = [(link_type, pcap.Record(0, len(frame), frame)) for link_type, frame in items]
    records += [(link_type, pcap.cut(record, builder.rng.randrange(160)))
                for link_type, record in records]
    kept = anonymize(layered.write_pcapng(tmp_path / "in.pcapng", records), *options)
    assert [record for record in kept if SECRET[:3] in record.data] == []
    assert sum(pseudonym(SECRET) in record.data or pseudonym(SECRET * 4) in record.data
               for record in kept) > len(items)


class RarelyTelling(Telling, RareBuilder):
    pass


@pytest.mark.parametrize("options", [[], [KEEP_PAYLOADS]], ids=["headers", "payloads"])
def test_no_address_survives_in_rarer_headers(anonymize, backend, tmp_path, options):
    builder = RarelyTelling(random.Random(10), SECRET_HOSTS)
    payload = b"" if options else SECRET * 9
    items = [each[1:] for each in builder.each_kind(payload, 40)]
    # A rough builder's IP length of 0 would make a trailer part of a payload that is kept.
    items += RarelyTelling(builder.rng, SECRET_HOSTS, rough=not options).mixtures(payload, 800)
    items += [(pcap.ETHERNET, builder.plain_ethernet(builder.macsec(stack, 0x0C)))
              for _, stack in items[:9]]
    records = [(link_type, pcap.Record(0, len(stack.data), stack.data))
               for link_type, stack in items]
    records += [(link_type, pcap.cut(record, builder.rng.randrange(160)))
                for link_type, record in records]
    kept = anonymize(layered.write_pcapng(tmp_path / "in.pcapng", records), *options)
    assert [record for record in kept if SECRET[:3] in record.data] == []
    assert sum(pseudonym(SECRET) in record.data or pseudonym(SECRET * 4) in record.data
               for record in kept) > len(items) // 2


def test_rarer_tags_stay_and_their_addresses_get_pseudonyms(anonymize, capture):
    def frames(mac, context):
        inner = mac * 2 + b"\x88\xb5"
        return [ethernet(kind, fields, source=mac, destination=mac) for kind, fields in [
            (0x8926, b"vtag\x88\xb5"), (0x893F, b"e-tag!\x88\xb5"), (0x8903, b"fp" + inner),
            (0x88E7, b"isid" + inner), (0x88E5, b"\x20\0sent" + mac + b"\0\1\x88\xb5"),
            (0x894F, b"\x0f\xc6\1\3path" + context + inner)]]

    kept = anonymize(capture([frame + b"payload" for frame in frames(MAC, SECRET * 4)]))
    assert [record.data for record in kept] == frames(mac_pseudonym(MAC), bytes(16))


def test_a_doubtful_guess_under_mpls_ends_the_packet(anonymize, capture):
    """MAC addresses that fit as IP, and IPv6 whose source looks like an Ethernet type once a
    snaplen has spoilt its length."""
    packet = ipv4(UDP, udp(1, 2, bytes(99)))
    inner = [ethernet(IPV4, packet, destination=b"\x60\xf8\x1d\x0a\0\x65"),
             ethernet(IPV4, packet, destination=b"\x45\0\0\x8d\0\0"),
             ipv6(UDP, udp(1, 2, bytes(99)), "2001:db8:86dd:6000::1")]
    records = pcap.as_records([ethernet(packets.MPLS, b"\0\1\1\x40" + each) for each in inner])
    kept = anonymize(capture(records[:2] + [pcap.cut(records[2], 96)]))
    assert [len(record.data) for record in kept] == [18] * 3


def test_ordinary_tcp_options_stay(anonymize, capture):
    usual = b"\2\4\5\xb4\4\2\x08\x0atimetime\1\3\3\7\1\1\5\x0aleftrite"
    frame = ethernet(IPV4, ipv4(TCP, tcp(1, 2, options=b"\x1e\x08\x31\1" + SECRET + usual)))
    (kept,) = anonymize(capture([frame]))
    assert kept.data[54:] == b"\1" * 8 + usual


def test_checksums_give_nothing_away(anonymize, capture):
    """Neither the sum of a payload, nor that of the real addresses, which offloading leaves."""
    hosts = [SECRET, SECRET]
    frames = [frame_of(UDP, udp(53, 9, answer), hosts, "whole") for answer in (SECRET, bytes(4))]
    frames.append(frames[0][:48] + checksum(SECRET * 2) + frames[0][50:])
    assert len(set(frames)) == 3
    assert len({record.data for record in anonymize(capture(frames))}) == 1


@pytest.mark.parametrize("key, link_type",
                         [(bytes(16), pcap.ETHERNET), (KEY, dissect.UNKNOWN_LINK),
                          (KEY, dissect.WLAN)],
                         ids=["key-of-zeros", "unknown-link", "link-with-addresses"])
def test_nothing_is_kept_that_cannot_be_hidden(gpucap, backend, capture, tmp_path, key, link_type):
    (tmp_path / "key").write_bytes(key)
    run = gpucap.filter(capture(packets.series(5), link_type=link_type), "--kernel", KERNEL,
                        "--load-buffer", "key=key")
    assert run.capture.records == [] and "an assert failed" in run.stderr


def test_readonly_is_refused(gpucap, mixed, out):
    run = gpucap.run_exactly("-r", mixed, "-w", out, "--kernel", KERNEL, "--zero-buffer", "key=16",
                             "--readonly", status=2)
    assert "the real addresses would be written" in run.stderr and not out.exists()


def test_it_stays_within_its_packets(anonymize, capture):
    stacks = layered.Builder(random.Random(2), rough=True).varied(300)
    records = packets.mixed(9, 300, truncated=0.5) + pcap.as_records(each.data for each in stacks)
    assert len(anonymize(capture(records), "--sanitize", KEEP_PAYLOADS)) > 500


ADDRESS_FIELDS = ["ip.addr", "ipv6.addr", "eth.addr", "sll.src.eth", "arp.src.proto_ipv4",
                  "arp.dst.proto_ipv4", "dns.a", "dns.aaaa", "tcp.options.mptcp.ipv4",
                  "ipv6.routing.src.addr", "ipv6.routing.srh.addr", "ip.rec_rt"]
PAYLOAD_FIELDS = ["tcp.payload", "udp.payload", "data.data", "eth.padding", "eth.trailer"]


def packed(text):
    is_mac = len(text) == 17 and text[2::3] == ":" * 5
    return bytes.fromhex(text.replace(":", "")) if is_mac else ipaddress.ip_address(text).packed


def test_tshark_finds_no_real_address_and_no_payload_in_public_captures(anonymize, tmp_path):
    # One run of tshark for all of them, on the link types that the filter knows.
    contents = [corpus.path(name).read_bytes() for name in corpus.names()]
    captures = [pcap.decode(content) for content in contents if not content.startswith(b"\n")]
    items = [(each.link_type, record) for each in captures for record in each.records[:150]
             if each.link_type in layered.LINK_TYPES]
    source = layered.write_pcapng(tmp_path / "in.pcapng", items)
    kept = anonymize(source)
    assert len(kept) == len(items)
    options = [word for name in tshark.ALONE for word in ("-o", f"{name}:FALSE")]
    before = tshark.fields(source, *ADDRESS_FIELDS, options=options)
    after = tshark.fields(tmp_path / "out.pcapng", *PAYLOAD_FIELDS, options=options)
    for record, addresses, payloads in zip(kept, before, after, strict=True):
        # Addresses that are mostly one byte also occur by chance.
        real = [each for each in map(packed, sum(addresses, [])) if len(set(each)) > 2]
        assert not [each for each in real if each in record.data], record
        assert not sum(payloads, []), record
    assert sum(len(addresses[0]) for addresses in before) > 1000
