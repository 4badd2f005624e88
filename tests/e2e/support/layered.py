"""Builds packets from the inside out, noting each header, so their layers are known unparsed.

A Stack is some bytes with the headers that a parser should find in them. Each method of Builder
puts one more thing around a stack, and draws whatever is not specified at random.
"""

import random
import struct
from typing import NamedTuple

from . import packets, pcap, pcapng
from .dissect import (FIRST_FRAGMENT, LATER_FRAGMENT, LOOP, MAX_HEADERS, MAX_IP_LAYERS, PPP_HDLC,
                      RAW_IPV4, RAW_IPV6, WHOLE, Layers)
from .packets import (AH, DESTINATION_OPTIONS, FRAGMENT, GRE, HOP_BY_HOP, ICMP, IPV4, IPV6, MPLS,
                      PPPOE, ROUTING, SCTP, TCP, UDP)

# A stack's kind is an Ethernet type, or an IP protocol if it is under 256.
ETHERNET, PPP, OTHER = 0x6558, 0x880B, 0x88B5
IP_PROTOCOLS = {IPV4: 4, IPV6: 41, MPLS: 137}
HOSTS = {4: [packets.address(each) for each in packets.HOSTS],
         6: [packets.address(each) for each in packets.HOSTS6]}
TUNNELS = ["bare", "gre", "pptp", "erspan_1", "erspan_2", "erspan_3", "vxlan", "gpe", "geneve",
           "gtp"]
LINK_TYPES = [pcap.ETHERNET, pcap.RAW, RAW_IPV4, RAW_IPV6, pcap.NULL, LOOP, pcap.LINUX_SLL,
              pcap.LINUX_SLL2, pcap.PPP, PPP_HDLC]


class Header(NamedTuple):
    size: int
    length: int  # of itself and all that it holds, or 0 if it does not say
    fields: dict  # what it sets in Layers


class Stack(NamedTuple):
    kind: int
    data: bytes
    headers: tuple = ()

    def under(self, kind, header, length=0, **fields):
        return Stack(kind, header + self.data, (Header(len(header), length, fields), *self.headers))

    def cut(self, size):
        return self._replace(data=self.data[:size])

    def padded(self, padding):
        return self._replace(data=self.data + padding)

    def spoilt(self, offset, replacement):
        """With its first header malformed, and so with none that counts."""
        return Stack(self.kind,
                     self.data[:offset] + replacement + self.data[offset + len(replacement):])

    @property
    def header_bytes(self):
        return sum(header.size for header in self.headers)

    @property
    def layers(self):
        at, end = 0, len(self.data)
        found = dict(ip=(), payload_size=end)
        for size, length, fields in self.headers[:MAX_HEADERS]:
            is_ip = "ip_version" in fields
            if at + size > end or is_ip and len(found["ip"]) == MAX_IP_LAYERS:
                break
            if is_ip:
                found = dict(ip=found["ip"] + (at,), ip_length=length or end - at)
            end = min(end, at + length) if length else end
            if "transport" not in found:
                found |= fields | dict(payload=at + size, payload_size=end - at - size)
                if "source_port" in fields:
                    found["transport"] = at
            at += size
        return Layers(**found)

    @property
    def payload(self):
        return self.layers.payload_of(self.data)


class Builder:
    """`hosts` has the packed addresses to draw from, for each IP version. A `rough` builder also
    makes fragments, malformed headers and lengths of 0; any other keeps a payload as it is."""

    def __init__(self, rng, hosts=HOSTS, rough=False):
        self.rng = rng
        self.hosts = hosts
        self.rough = rough

    def sometimes(self, chance=0.3):
        return self.rng.random() < chance

    def mishap(self, chance=0.03):
        return self.rough and self.sometimes(chance)

    def noise(self, *sizes):
        return self.rng.randbytes(self.rng.choice(sizes))

    def transport(self, payload, protocol=None, ports=None):
        protocol = protocol or self.rng.choice([TCP, TCP, TCP, UDP, UDP, UDP, ICMP, SCTP])
        if protocol not in (TCP, UDP):
            return Stack(protocol, payload)
        source, destination = ports or self.rng.choices(packets.PORTS, k=2)
        fields = dict(source_port=source, destination_port=destination)
        if protocol == UDP:
            header = packets.udp(source, destination, payload)[:8]
            return Stack(UDP, payload).under(UDP, header, **fields)
        flags = self.rng.choice([packets.ACK, packets.PSH | packets.ACK, packets.SYN])
        header = packets.tcp(source, destination, flags, options=self.noise(0, 0, 4, 12, 40))
        segment = Stack(TCP, payload).under(TCP, header, **fields)
        return segment.spoilt(12, b"\x40") if self.mishap() else segment

    def authenticated(self, inner):
        check = self.noise(4, 12, 16)
        header = bytes([inner.kind, 1 + len(check) // 4, 0, 0]) + self.noise(8) + check
        return inner.under(AH, header, protocol=inner.kind)

    def extended(self, inner):
        body = self.noise(6, 6, 22, 70)
        kind = self.rng.choice([HOP_BY_HOP, ROUTING, DESTINATION_OPTIONS])
        return inner.under(kind, bytes([inner.kind, len(body) // 8]) + body, protocol=inner.kind)

    def fragment_of(self, inner):
        """Returns a piece of the stack, what sort of fragment it is, and its offset."""
        if self.sometimes(0.5):
            return inner.cut(8 * self.rng.randrange(1, 20)), FIRST_FRAGMENT, 0
        return Stack(inner.kind, inner.data), LATER_FRAGMENT, self.rng.choice([1, 185, 0x1000])

    def ipv4(self, inner):
        inner, fragment, offset = self.fragment_of(inner) if self.mishap(0.1) else (inner, WHOLE, 0)
        more = fragment == FIRST_FRAGMENT or offset and self.sometimes()
        options = self.noise(0, 0, 0, 4, 40)
        length = 20 + len(options) + len(inner.data)
        if length > 0xFFFF or not fragment and self.mishap():
            length = 0
        header = struct.pack("!BxHHHBBxx", 0x45 + len(options) // 4, length, 7,
                             offset | more << 13 | self.sometimes() << 14, 64, inner.kind)
        header += b"".join(self.rng.choices(self.hosts[4], k=2)) + options
        packet = inner.under(IPV4, header, length, ip_version=4, protocol=inner.kind,
                             fragment=fragment)
        if self.mishap():
            return packet.spoilt(*self.rng.choice([(0, b"\x44"), (0, b"\x55"), (2, b"\0\x13")]))
        return packet

    def ipv6(self, inner):
        fragment = WHOLE
        if self.sometimes(0.1):
            inner = self.extended(inner)
        if self.sometimes(0.15):
            inner, fragment, offset = self.fragment_of(inner) if self.mishap(0.7) else (inner, 0, 0)
            more = fragment == FIRST_FRAGMENT or offset and self.sometimes()
            header = struct.pack("!BxHI", inner.kind, offset << 3 | more, 7)
            inner = inner.under(FRAGMENT, header, protocol=inner.kind, fragment=fragment)
        while self.sometimes(0.15):
            inner = self.extended(inner)
        size = len(inner.data)
        if size > 0xFFFF or not fragment and self.mishap():
            size = 0
        header = struct.pack("!IHBB", 6 << 28 | self.rng.getrandbits(28), size, inner.kind, 64)
        header += b"".join(self.rng.choices(self.hosts[6], k=2))
        packet = inner.under(IPV6, header, size and 40 + size, ip_version=6, protocol=inner.kind)
        return packet.spoilt(0, b"\x70") if self.mishap() else packet

    def ip(self, inner, version=None):
        if self.sometimes(0.08):
            inner = self.authenticated(inner)
        return self.ipv4(inner) if (version or self.rng.choice([4, 6])) == 4 else self.ipv6(inner)

    def mpls(self, inner):
        if inner.kind == ETHERNET:
            inner = inner.under(OTHER, bytes(2) + self.noise(2))
        for index in range(self.rng.choice([1, 1, 2, 3])):
            label = self.rng.getrandbits(32) & ~0x100 | (index == 0) << 8
            inner = inner.under(MPLS, struct.pack("!I", label))
        return inner

    def maybe_mpls(self, packet):
        if not self.sometimes(0.15):
            return packet
        return self.mpls(self.ethernet(packet) if self.sometimes() else packet)

    def ppp(self, inner):
        number = {IPV4: 0x21, IPV6: 0x57, MPLS: self.rng.choice([0x281, 0x283]), OTHER: 0xC021}
        protocol = struct.pack("!H", number[inner.kind])
        protocol = protocol.lstrip(b"\0") if self.sometimes() else protocol
        return inner.under(PPP, self.rng.choice([b"", b"\xff\x03"]) + protocol)

    def tagged(self, inner, tags=None):
        for _ in range(self.rng.choice([0, 0, 0, 1, 2, 3]) if tags is None else tags):
            inner = inner.under(self.rng.choice([0x8100, 0x88A8, 0x9100]),
                                self.noise(2) + struct.pack("!H", inner.kind))
        return inner

    def ethernet(self, inner):
        """With any of the things that may come between it and IP."""
        if inner.kind != OTHER:
            inner = self.maybe_mpls(inner)
        if self.sometimes(0.1):
            inner = self.ppp(inner)
            inner = inner.under(PPPOE, struct.pack("!HHH", 0x1100, 23, len(inner.data) & 0xFFFF))
        elif inner.kind == MPLS and self.sometimes():
            inner = inner._replace(kind=0x8848)
        if len(inner.data) <= 1492 and self.sometimes(0.08):
            vendor = self.rng.choice([0, 0xF8])
            inner = inner.under(OTHER, struct.pack("!IHH", 0xAAAA0300, vendor, inner.kind))
            size = len(inner.data)
            inner = inner.under(ETHERNET, self.noise(12) + struct.pack("!H", size), 14 + size)
        else:
            inner = self.plain_ethernet(self.tagged(inner))
        return inner.padded(self.noise(1, 4, 18)) if self.mishap(0.3) else inner

    def plain_ethernet(self, inner):
        return inner.under(ETHERNET, self.noise(12) + struct.pack("!H", inner.kind))

    def gre_header(self, inner, kind, flags):
        optional = self.noise(4 * bin(flags & 0xB080).count("1"))
        tunnel = inner.under(GRE, struct.pack("!HH", flags, kind) + optional)
        return tunnel.spoilt(1, b"\x02") if self.mishap() else tunnel

    def in_udp(self, inner, header, ports, spoiler):
        """`spoiler` is a first byte with which the header is none of this tunnel's."""
        inner = inner.under(OTHER, header)
        inner = inner.spoilt(0, spoiler) if self.mishap() else inner
        datagram = self.transport(inner.data, UDP, ports)
        return datagram._replace(headers=datagram.headers + inner.headers)

    def framed(self, packet):
        return self.ethernet(Stack(OTHER, packet.data) if self.mishap() else packet)

    def bare(self, packet):
        inner = self.maybe_mpls(packet)
        return inner._replace(kind=IP_PROTOCOLS[inner.kind])

    def gre(self, packet):
        inner = self.framed(packet) if self.sometimes() else self.maybe_mpls(packet)
        return self.gre_header(inner, inner.kind, self.rng.getrandbits(16) & 0xB000)

    def pptp(self, packet):
        return self.gre_header(self.ppp(packet), PPP, self.rng.choice([0x3001, 0x3081]))

    def erspan_1(self, packet):
        return self.gre_header(self.framed(packet), 0x88BE, 0)

    def erspan_2(self, packet):
        inner = self.framed(packet).under(OTHER, b"\x10" + self.noise(7))
        return self.gre_header(inner, 0x88BE, 0x1000)

    def erspan_3(self, packet):
        inner, frame_type = (packet, 2) if self.sometimes() else (self.framed(packet), 0)
        platform = self.noise(0, 8)
        flags = self.rng.getrandbits(16) & 0x83FE | frame_type << 10 | bool(platform)
        header = b"\x20" + self.noise(9) + struct.pack("!H", flags) + platform
        return self.gre_header(inner.under(OTHER, header), 0x22EB, self.rng.choice([0, 0x1000]))

    def vxlan(self, packet):
        ports = 50000, self.rng.choice([4789, 8472])
        return self.in_udp(self.framed(packet), b"\x08\0\0\0" + self.noise(3) + b"\0", ports, b"\0")

    def gpe(self, packet):
        inner = self.framed(packet) if self.sometimes() else self.maybe_mpls(packet)
        header = bytes([0x0C, 0, 0, {IPV4: 1, IPV6: 2, ETHERNET: 3, MPLS: 5}[inner.kind]])
        if inner.kind == ETHERNET and self.sometimes():
            header = b"\x08\0\0\0"
        return self.in_udp(inner, header + self.noise(3) + b"\0", (50000, 4790), b"\x04")

    def geneve(self, packet):
        inner = packet if self.sometimes() else self.framed(packet)
        options = self.noise(0, 0, 8, 252)
        header = struct.pack("!BxH3sx", len(options) // 4, inner.kind, self.noise(3)) + options
        return self.in_udp(inner, header, (50000, 6081), b"\x40")

    def gtp(self, packet):
        flags = self.rng.choice([0, 0, 1, 2, 4, 6])
        optional = self.noise(3) if flags else b""
        if flags & 4:
            for body in (self.noise(2, 6) for _ in range(self.rng.randrange(3))):
                optional += bytes([0x85, 1 + len(body) // 4]) + body
            optional += b"\0"
        elif flags:
            # Without its flag, the type of the next extension means nothing.
            optional += self.noise(1)
        size = len(optional) + len(packet.data) & 0xFFFF
        header = struct.pack("!BBH", 0x30 | flags, 0xFF, size) + self.noise(4) + optional
        ports = self.rng.choice([(2152, 2152), (50000, 2152), (2152, 50000)])
        return self.in_udp(packet, header, ports, b"\x48")

    def link(self, packet, link_type):
        if link_type == pcap.ETHERNET:
            return self.framed(packet)
        if link_type in (pcap.PPP, PPP_HDLC):
            return self.ppp(self.maybe_mpls(packet))
        if link_type in (pcap.NULL, LOOP):
            family = 2 if packet.kind == IPV4 else self.rng.choice([10, 24, 28, 30])
            order = self.rng.choice("<>") if link_type == pcap.NULL else ">"
            return packet.under(OTHER, struct.pack(order + "I", family))
        if link_type in (pcap.LINUX_SLL, pcap.LINUX_SLL2):
            inner = self.tagged(self.maybe_mpls(packet))
            layout = "!14xH" if link_type == pcap.LINUX_SLL else "!H18x"
            return inner.under(OTHER, struct.pack(layout, inner.kind))
        return packet

    def frame(self, payload, protocol=None, ports=None, tunnels=None, link_type=pcap.ETHERNET):
        """`tunnels` are names from TUNNELS, innermost first."""
        if tunnels is None:
            tunnels = self.rng.choices(TUNNELS, k=self.rng.choice([0, 0, 0, 1, 1, 2]))
        inner = self.transport(payload, protocol, ports)
        for name in tunnels:
            inner = getattr(self, name)(self.ip(inner))
        return self.link(self.ip(inner, {RAW_IPV4: 4, RAW_IPV6: 6}.get(link_type)), link_type)

    def varied(self, count, link_type=pcap.ETHERNET):
        """Frames of any depth, a fifth of them cut short."""
        stacks = []
        for _ in range(count):
            tunnels = self.rng.choices(TUNNELS, k=self.rng.choice([0, 0, 1, 1, 1, 2, 3, 9]))
            stack = self.frame(self.noise(0, 1, 9, 60, 200), tunnels=tunnels, link_type=link_type)
            cut = self.sometimes(0.2)
            stacks.append(stack.cut(self.rng.randrange(len(stack.data))) if cut else stack)
        return stacks


def carried(payloads):
    """Ethernet frames with these payloads, which start at offsets of every kind."""
    builder = Builder(random.Random(len(payloads)))
    return [builder.frame(payload).data for payload in payloads]


def pseudowires(payload, ether_type=IPV4):
    """Ethernet under one MPLS label with no control word, to MAC addresses that look like IP."""
    packet = packets.ipv4(UDP, packets.udp(1, 2, payload))
    return [packets.ethernet(MPLS, b"\0\1\1\x40" + packets.ethernet(
        ether_type, packet, source=bytes.fromhex("001b21060600"), destination=bytes.fromhex(mac)))
        for mac in ("4fe2b9a1c2d3", "45000000c2d3", "60f81d0a0140", "60f81d0a0000")]


def write_pcapng(path, items, **file_format):
    """Writes pairs of a link type and a record."""
    build = pcapng.Builder(**file_format)
    links = sorted({link_type for link_type, _ in items})
    path.write_bytes(b"".join([build.section(), *map(build.interface, links), *(
        build.packet(record, links.index(link_type)) for link_type, record in items)]))
    return path
