"""Builds frames. Checksums are left at zero, which gpucap takes for none."""

import ipaddress
import random
import struct

from . import pcap

IPV4, ARP, IPV6, DOT1Q, DOT1AD, MPLS, PPPOE = 0x800, 0x806, 0x86DD, 0x8100, 0x88A8, 0x8847, 0x8864
HOP_BY_HOP, ICMP, TCP, UDP, ROUTING, FRAGMENT, GRE, AH, ICMPV6 = 0, 1, 6, 17, 43, 44, 47, 51, 58
DESTINATION_OPTIONS, SCTP = 60, 132
FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
MORE_FRAGMENTS, DONT_FRAGMENT = 0x2000, 0x4000

BLOCK_PACKETS = 1024
SOURCE_MAC = bytes.fromhex("020000000001")
DESTINATION_MAC = bytes.fromhex("020000000002")

# Where `numbered` puts its fields. The kernels in ../kernels read the mark.
NUMBER_OFFSET, MARK_OFFSET = 42, 46

HOSTS = ["10.0.0.1", "10.0.0.2", "192.168.1.7", "172.16.5.4", "224.0.0.251", "198.51.100.9"]
HOSTS6 = ["2001:db8::1", "2001:db8::2", "fe80::1", "ff02::1"]
PORTS = [22, 53, 80, 123, 443, 1024, 8080, 40000]


def address(text):
    return ipaddress.ip_address(text).packed


def ethernet(ether_type, payload, tags=(), source=SOURCE_MAC, destination=DESTINATION_MAC):
    """`tags` are (protocol identifier, tag) pairs, outermost first."""
    tagging = b"".join(struct.pack("!HH", *tag) for tag in tags)
    return destination + source + tagging + struct.pack("!H", ether_type) + payload


def ipv4(protocol, payload, source="10.0.0.1", destination="10.0.0.2", options=b"", fragment=0,
         ttl=64, identification=7):
    size = 20 + len(options)
    total = min(size + len(payload), 0xFFFF)
    header = struct.pack("!BBHHHBBH", 0x40 | size // 4, 0, total, identification, fragment, ttl,
                         protocol, 0)
    return header + address(source) + address(destination) + options + payload


def ipv6(protocol, payload, source="2001:db8::1", destination="2001:db8::2"):
    header = struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64)
    return header + address(source) + address(destination) + payload


def extension(protocol, payload, size=8):
    """An IPv6 hop-by-hop, routing or destination options header, followed by `protocol`."""
    return bytes([protocol, size // 8 - 1]) + bytes(size - 2) + payload


def udp(source, destination, payload=b""):
    return struct.pack("!HHHH", source, destination, min(8 + len(payload), 0xFFFF), 0) + payload


def with_udp_checksum(frame):
    """For a plain frame of UDP."""
    addresses, start = (frame[26:34], 34) if frame[14] >> 4 == 4 else (frame[22:54], 54)
    data = addresses + struct.pack("!HH", UDP, len(frame) - start) + frame[start:]
    checksum = 0xFFFF - int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF
    return frame[:start + 6] + struct.pack("!H", checksum) + frame[start + 8:]


def tcp(source, destination, flags=ACK, payload=b"", options=b"", sequence=1, acknowledged=2):
    offset = (20 + len(options)) // 4 << 4
    header = struct.pack("!HHIIBBHHH", source, destination, sequence, acknowledged, offset, flags,
                         8192, 0, 0)
    return header + options + payload


def arp(source="10.0.0.1", destination="10.0.0.2", operation=1):
    header = struct.pack("!HHBBH", 1, IPV4, 6, 4, operation)
    return header + SOURCE_MAC + address(source) + bytes(6) + address(destination)


def numbered(number, size=64, port=9, mark=0, tags=()):
    """A UDP frame of `size` bytes whose filling also depends on its number."""
    room = size - NUMBER_OFFSET - 4 * len(tags)
    filling = random.Random(number).randbytes(room) if room > 64 else bytes(room)
    payload = (struct.pack("!II", number, mark) + filling)[:room]
    return ethernet(IPV4, ipv4(UDP, udp(40000, port, payload)), tags)


def series(count, first=0, **options):
    return [numbered(number, **options) for number in range(first, first + count)]


def number_of(frame):
    return int.from_bytes(frame[NUMBER_OFFSET:NUMBER_OFFSET + 4], "big")


def mark_of(frame):
    return int.from_bytes(frame[MARK_OFFSET:MARK_OFFSET + 4], "big")


def with_mark(frame, mark):
    return frame[:MARK_OFFSET] + mark.to_bytes(4, "big") + frame[MARK_OFFSET + 4:]


def tcp_under_tags():
    """Fourteen TCP frames each with no tag, with tag 42, and with tags 10 and 20."""
    return [
        ethernet(IPV4, ipv4(TCP, tcp(1000 + index, 80, payload=bytes(10))), tags)
        for index in range(14)
        for tags in ([], [(DOT1Q, 42)], [(DOT1Q, 10), (DOT1Q, 20)])
    ]


def geneve(vni, frame, options=b""):
    header = struct.pack("!BBHI", len(options) // 4, 0, 0x6558, vni << 8)
    return udp(50000, 6081, header + options + frame)


def random_transport(rng):
    """Returns (protocol, bytes)."""
    size = rng.choice([0, 1, 7, 30, 100, 600, 1300])
    payload = rng.choice([b"", b"", b"GET / ", b"\x16\x03\x01"]) + rng.randbytes(size)
    ports = rng.choice(PORTS), rng.choice(PORTS)
    protocol = rng.choice([TCP, TCP, TCP, UDP, UDP, UDP, ICMP, ICMPV6, SCTP, GRE])
    if protocol == TCP:
        flags = rng.choice([SYN, SYN | ACK, ACK, PSH | ACK, FIN | ACK, RST, RST | ACK])
        return TCP, tcp(*ports, flags, payload, b"\x01" * rng.choice([0, 0, 12, 40]))
    if protocol in (ICMP, ICMPV6):
        return protocol, bytes([rng.choice([0, 3, 8, 128, 135])]) + bytes(7) + payload
    return protocol, udp(*ports, payload)


def random_ipv4(rng):
    return ipv4(
        *random_transport(rng), rng.choice(HOSTS), rng.choice(HOSTS),
        options=b"\x01" * rng.choice([0, 0, 0, 4, 40]),
        fragment=rng.choice([0, 0, 0, DONT_FRAGMENT, DONT_FRAGMENT, MORE_FRAGMENTS, 185]),
        ttl=rng.choice([1, 64, 128, 255]))


def random_ipv6(rng):
    protocol, payload = random_transport(rng)
    for _ in range(rng.choice([0, 0, 0, 1, 3])):
        payload = extension(protocol, payload, rng.choice([8, 24]))
        protocol = rng.choice([HOP_BY_HOP, ROUTING, DESTINATION_OPTIONS])
    return ipv6(protocol, payload, rng.choice(HOSTS6), rng.choice(HOSTS6))


def random_frame(rng):
    kind = rng.choices([IPV4, IPV6, ARP, MPLS, PPPOE, "geneve", "noise"], [10, 5, 1, 1, 1, 1, 1])[0]
    if kind == IPV4:
        payload = random_ipv4(rng)
    elif kind == IPV6:
        payload = random_ipv6(rng)
    elif kind == ARP:
        payload = arp(rng.choice(HOSTS), rng.choice(HOSTS), rng.choice([1, 2]))
    elif kind == MPLS:
        payload = struct.pack("!I", rng.choice([18, 29]) << 12 | 0x140) + random_ipv4(rng)
    elif kind == PPPOE:
        inner = random_ipv4(rng)
        payload = struct.pack("!BBHHH", 0x11, 0, 23, len(inner) + 2, 0x21) + inner
    elif kind == "geneve":
        inner = ethernet(IPV4, random_ipv4(rng))
        tunnel = geneve(rng.choice([10, 11]), inner, bytes(rng.choice([0, 8])))
        kind, payload = IPV4, ipv4(UDP, tunnel)
    else:
        kind, payload = rng.choice([IPV4, IPV6, 100, 0x88B5]), rng.randbytes(rng.randrange(46, 200))
    tags = rng.choice([[]] * 7 + [[(DOT1Q, 42)], [(DOT1Q, 10)], [(DOT1AD, 10), (DOT1Q, 20)]])
    destination = rng.choice([DESTINATION_MAC] * 4 + [b"\xff" * 6, bytes.fromhex("01005e0000fb")])
    return ethernet(kind, payload, tags, destination=destination)


def mixed(seed, count, truncated=0.15):
    """Records of many protocols, a share of them cut short as by a snaplen."""
    rng = random.Random(seed)
    return [
        pcap.cut(record, rng.randrange(100)) if rng.random() < truncated else record
        for record in pcap.as_records([random_frame(rng) for _ in range(count)])
    ]
