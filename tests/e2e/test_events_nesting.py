"""What an event says of a packet's VLANs and tunnel."""

import json
import struct

from support import packets
from support.packets import ARP, DOT1Q, GRE, ICMP, IPV4, IPV6, TCP, UDP, ethernet, ipv4, tcp, udp

INNER = ipv4(TCP, tcp(40000, 80), "198.51.100.9", "192.0.2.1")
FRAME = ethernet(IPV4, INNER)
FIELDS = dict(inner_src="198.51.100.9", inner_dst="192.0.2.1", inner_protocol=TCP,
              inner_src_port=40000, inner_dst_port=80)
VXLAN = struct.pack("!II", 0x08000000, 70000 << 8)


def outer(protocol, payload, tags=()):
    return ethernet(IPV4, ipv4(protocol, payload, "203.0.113.1", "203.0.113.2"), tags)


def in_udp(port, payload, tags=()):
    return outer(UDP, udp(50000, port, payload), tags)


def tunnel(name, number=None, **more):
    return dict(tunnel=name, **FIELDS) | ({} if number is None else dict(tunnel_id=number)) | more


CASES = [
    (FRAME, {}),
    (ethernet(IPV4, INNER, [(0x88A8, 10), (DOT1Q, 0xE000 | 20)]), dict(vlans=[10, 20])),
    (ethernet(ARP, packets.arp(), [(DOT1Q, 7)]), dict(vlans=[7])),
    (ethernet(IPV4, INNER, [(DOT1Q, n) for n in range(12)]), dict(vlans=list(range(8)))),
    (in_udp(4789, VXLAN + ethernet(IPV4, INNER, [(DOT1Q, 2)]), [(DOT1Q, 1)]),
     tunnel("vxlan", 70000, vlans=[1, 2])),
    # With no IP inside, it is plain UDP.
    (in_udp(4789, VXLAN + ethernet(ARP, packets.arp(), [(DOT1Q, 2)])), {}),
    (in_udp(6081, struct.pack("!BxHI252x", 63, 0x6558, 5 << 8) + FRAME), tunnel("geneve", 5)),
    (in_udp(2152, struct.pack("!BBHI", 0x30, 0xFF, len(INNER), 2**32 - 1) + INNER),
     tunnel("gtp", 2**32 - 1)),
    (in_udp(1701, struct.pack("!HHHHI", 0x4002, 0, 3, 4, 0xFF030021) + INNER), tunnel("l2tp", 4)),
    (outer(115, struct.pack("!I", 9) + FRAME), tunnel("l2tp", 9)),
    (outer(GRE, struct.pack("!HH", 0, IPV4) + INNER), tunnel("gre")),
    (outer(GRE, struct.pack("!HH4xI", 0xA000, IPV4, 0) + INNER), tunnel("gre", 0)),
    (outer(GRE, struct.pack("!HH4xHH4x", 0x1000, 0x88BE, 0x1000, 0xFC00 | 99) + FRAME),
     tunnel("erspan", 99)),
    (outer(4, INNER), tunnel("ip")),
    (in_udp(37008, b"\1\0\0\1\1" + in_udp(4789, VXLAN + FRAME)), tunnel("vxlan", 70000)),
    (in_udp(3544, packets.ipv6(ICMP, bytes(8), "2001:db8::2", "2001:db8::1")),
     dict(tunnel="teredo", inner_src="2001:db8::2", inner_dst="2001:db8::1", inner_protocol=ICMP)),
    (ethernet(IPV6, packets.ipv6(143, FRAME)), tunnel("ethernet")),
]


def test_each_kind(gpucap, capture, tmp_path):
    gpucap.filter(capture([frame for frame, _ in CASES]), "--events", tmp_path / "events")
    events = list(map(json.loads, (tmp_path / "events").read_text().splitlines()))
    assert [{key: value for key, value in event.items()
             if key.startswith(("vlans", "tunnel", "inner_"))}
            for event in events] == [fields for _, fields in CASES]
    assert (events[4]["src"], events[4]["dst_port"]) == ("203.0.113.1", 4789)
