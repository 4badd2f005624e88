"""Builds the rarer tags, tunnels and links, in the way of layered.py."""

import struct

from . import layered, packets, pcap
from .dissect import CISCO_HDLC, ERF, LOOP, NFLOG, PKTAP, PPI, PPP_HDLC, RADIOTAP, WLAN
from .layered import ETHERNET, OTHER, Stack
from .packets import IPV4, IPV6, MPLS, PPPOE, ROUTING, UDP

NSH, TRUSTSEC = 0x894F, 0x8909
NEXT_PROTOCOLS = {IPV4: 1, IPV6: 2, ETHERNET: 3, NSH: 4, MPLS: 5}
PPP_PROTOCOLS = {IPV4: 0x21, IPV6: 0x57}
PSEUDOWIRE_LABEL, HP_ERM_PORT, ANY_PORT = 1000, 7932, 50000

TAGS = ["vn_tag", "e_tag", "arista_stamp", "cisco_stamp", "trustsec", "fabricpath", "pbb", "macsec",
        "nsh", "pseudowire"]
# HP's mirror is missing, since it has no port until a setting gives it one.
TUNNELS = ["tzsp", "capwap", "aruba", "l2tp_2", "l2tp_3", "l2tp_in_ip", "gre_in_udp", "mpls_in_udp",
           "srv6", "etherip", "eoip", "wccp", "teredo", "nsh_in_ip", "nsh_in_gre", "nsh_in_gpe",
           "trustsec_in_gre"]
LINKS = [("nflog", NFLOG), ("wlan", WLAN), ("radiotap", RADIOTAP), ("ppi", PPI), ("pktap", PKTAP),
         ("erf", ERF), ("hdlc", CISCO_HDLC), ("hdlc", pcap.PPP), ("hdlc", PPP_HDLC)]
# The IP version that a tunnel needs inside it, and around it.
INSIDE, AROUND = {"teredo": 6}, {"srv6": 6}


def word(value):
    return struct.pack("!H", value)


class RareBuilder(layered.Builder):
    """`pinned` fixes some of the choices that `pick` would draw, by their names."""

    def __init__(self, rng, hosts=layered.HOSTS, rough=False, **pinned):
        super().__init__(rng, hosts, rough)
        self.pinned = pinned

    def pick(self, name, *choices):
        return self.rng.choice(self.pinned.get(name, choices))

    def number(self, size):
        """Unlike noise, it stands where no address can."""
        return self.rng.randbytes(size)

    def ipv4(self, inner):
        """With a checksum, by which a packet that was cut can still be told from Ethernet."""
        packet = super().ipv4(inner)
        total = int.from_bytes(packet.data[:packet.data[0] % 16 * 4], "big")
        return packet._replace(data=packet.data[:10] + word(-total % 0xFFFF) + packet.data[12:])

    # Each tag takes and gives what follows an Ethernet type.

    def typed(self, inner, kind, fields):
        return inner.under(kind, fields + word(inner.kind))

    def vn_tag(self, inner):
        return self.typed(inner, 0x8926, struct.pack("!I", self.rng.getrandbits(32) & ~0x7000))

    def e_tag(self, inner):
        return self.typed(inner, 0x893F, self.number(6))

    def arista_stamp(self, inner):
        """The version's three digits are the time scale, the width and the hardware."""
        width, seconds = self.rng.choice([(1, 4), (2, 2)])
        version = self.rng.randrange(2) << 8 | width << 4 | self.pick("arista_hardware", 0, 1)
        time = self.number(seconds) + struct.pack("!I", self.rng.randrange(10**9))
        return self.typed(inner, 0xD28B, word(1) + word(version) + time)

    def cisco_stamp(self, inner):
        return self.typed(inner, 0x8988, self.number(6))

    def trustsec(self, inner):
        return self.typed(inner, TRUSTSEC, b"\1\1\0\1" + self.number(2))

    def fabricpath(self, inner):
        return self.plain_ethernet(inner).under(0x8903, self.number(2))

    def pbb(self, inner):
        return self.plain_ethernet(inner).under(0x88E7, b"\xa0" + self.number(3))

    def macsec(self, inner, secrecy=0):
        """`secrecy` has the bits that say "encrypted" and "changed"."""
        flags = self.rng.choice([0, 0x20, 0x20, 0x40, 0x50]) | secrecy | self.rng.randrange(4)
        size = 2 + len(inner.data)
        fields = bytes([flags, size if size < 48 else 0]) + self.number(4)
        fields += self.noise(6) + word(1) if flags & 0x20 else b""
        tagged = self.typed(inner, 0x88E5, fields).padded(self.noise(16))
        return Stack(tagged.kind, tagged.data) if secrecy else tagged

    def nsh(self, inner):
        if inner.kind not in NEXT_PROTOCOLS or self.sometimes():
            inner = self.plain_ethernet(inner)
        if self.sometimes(0.5):
            form, context = 1, self.noise(16)
        else:
            values = [self.noise(4, 12) for _ in range(self.rng.randrange(3))]
            form, context = 2, b"".join(b"\1\1\5" + bytes([len(each)]) + each for each in values)
        base = word(self.rng.randrange(1, 64) << 6 | 2 + len(context) // 4)
        return inner.under(NSH, base + bytes([form, NEXT_PROTOCOLS[inner.kind]]) + self.number(4)
                           + context)

    def recognisable(self, packet):
        """A frame that can be found where nothing announces it."""
        if self.sometimes(0.1):
            packet = packet.under(OTHER, word(PPP_PROTOCOLS[packet.kind]))
            packet = packet.under(PPPOE, struct.pack("!HHH", 0x1100, 23, len(packet.data)))
        return self.plain_ethernet(super().tagged(packet, self.rng.choice([0, 0, 1, 2])))

    def pseudowire(self, packet):
        """With no control word, so the first digit of a MAC address stands where IP's version or a
        control word's 0 would."""
        frame = self.recognisable(packet)
        first = self.rng.choice([0, 0, 4, 4, 6, 6, 1, 5, 10, 15]) << 4 | frame.data[0] & 15
        frame = frame._replace(data=bytes([first]) + frame.data[1:])
        frame = frame.under(MPLS, struct.pack("!I", PSEUDOWIRE_LABEL << 12 | 0x140))
        return frame.under(MPLS, b"\0\2\0\x40") if self.sometimes() else frame

    def tagged(self, inner, tags=None):
        inner = super().tagged(inner, tags)
        while tags is None and self.sometimes(0.25):
            name = self.rng.choice(TAGS)
            if name != "pseudowire" or inner.kind in (IPV4, IPV6):
                inner = getattr(self, name)(inner)
        return inner

    # Each link takes an IP packet.

    def wlan(self, packet, padded=False, swapped=False):
        """A data frame. `padded` is a driver's alignment, and `swapped` an access point's habit."""
        directions = self.rng.randrange(swapped, 4)
        has_qos, has_ht_control, is_aggregate = self.rng.choice(
            [(0, 0, 0), (1, 0, 0), (1, 0, 0), (1, 1, 0), (1, 0, 1), (1, 1, 1)])
        # Without QoS, the top flag asks for strict order and adds no field.
        order = has_ht_control if has_qos else self.sometimes(0.2)
        flags = order << 7 | self.rng.getrandbits(8) & 0x38 | directions
        control = bytes([has_qos << 7 | 8, flags])
        header = control[::-1 if swapped else 1] + bytes(2) + self.noise(18)
        header += struct.pack("<H", self.rng.getrandbits(12) << 4)
        header += self.noise(6) if directions == 3 else b""
        header += bytes([is_aggregate << 7 | self.rng.randrange(8), 0]) * has_qos
        header += bytes(4 * has_ht_control)
        header += bytes(-len(header) % 4 * padded)
        body = self.typed(packet, OTHER, b"\xaa\xaa\3\0\0" + self.rng.choice([b"\0", b"\xf8"]))
        if is_aggregate:
            header += self.noise(12) + word(len(body.data))
            second = self.noise(12) + word(12) + b"\xaa\xaa\3\0\0\0" + word(OTHER) + self.noise(4)
            body = body.padded(bytes(-(14 + len(body.data)) % 4) + second)
        return body.under(OTHER, header)

    def radiotap(self, packet):
        """Its flags say whether the frame has padding, and a checksum."""
        if self.sometimes(0.2):
            return self.wlan(packet).under(OTHER, struct.pack("<xxHI", 8, 0))
        flags = self.rng.choice([0, 0x10, 0x20, 0x30])
        frame = self.wlan(packet, padded=bool(flags & 0x20)).padded(self.number(flags >> 2 & 4))
        clock = self.noise(0, 8)
        header = struct.pack("<xxHI", 9 + len(clock), 2 | bool(clock)) + clock + bytes([flags])
        return frame.under(OTHER, header)

    def ppi(self, packet):
        link_type = self.rng.choice([WLAN, WLAN, pcap.ETHERNET, RADIOTAP, pcap.RAW])
        fields = struct.pack("<HH20x", 2, 20) * (link_type == WLAN and self.sometimes(0.7))
        return self.link(packet, link_type).under(
            OTHER, struct.pack("<xxHI", 8 + len(fields), link_type) + fields)

    def pktap(self, packet):
        """It has Darwin's numbers, in which raw IP is 12 and IPv6's family is 30."""
        link_type = self.rng.choice([pcap.ETHERNET, pcap.NULL, pcap.RAW, 12])
        size = self.rng.choice([108, 156])
        header = struct.pack("<III24s", size, 1, link_type, b"en0").ljust(size, b"\0")
        if link_type == pcap.NULL:
            family = struct.pack("<I", 2 if packet.kind == IPV4 else 30)
            return packet.under(OTHER, family).under(OTHER, header)
        return self.link(packet, link_type).under(OTHER, header)

    def nflog(self, packet):
        def attribute(kind, value):
            return struct.pack(order + "HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)

        order = self.pick("byte_order", "<", ">")
        others = [(1, word(packet.kind) + b"\1\0"), (10, b"dropped: \0"), (10, b"x" * 300 + b"\0"),
                  (4, self.number(4)), (8, word(6) + bytes(2) + self.noise(6) + bytes(2)),
                  (16, self.noise(14)), (0x8014, attribute(1, word(0x8100)))]
        before, after = (b"".join(attribute(*each) for each in self.rng.sample(others, count))
                         for count in (self.rng.randrange(6), self.rng.randrange(2)))
        header = bytes([2 if packet.kind == IPV4 else 10, 0]) + self.number(2) + before
        header += attribute(9, packet.data)[:4]
        return packet.padded(bytes(-len(packet.data) % 4) + after).under(OTHER, header)

    def hdlc(self, packet):
        return self.typed(self.maybe_mpls(packet), OTHER, self.rng.choice([b"\x0f\0", b"\x8f\0"]))

    def erf(self, packet):
        kind = self.rng.choice([2, 2, 11, 16, 20, 1, 10, 15, 19, 22, 22])
        inner, padding = packet, b""
        if kind in (2, 11, 16, 20):
            inner, padding = self.framed(packet).padded(self.number(4)), bytes(2)
        elif kind != 22:
            inner = self.hdlc(packet) if self.sometimes(0.5) else packet.under(
                OTHER, b"\xff\3" + word(PPP_PROTOCOLS[packet.kind]))
        elif packet.kind == IPV6:
            kind = 23
        count = self.rng.choice([0, 0, 1, 3])
        extensions = b"".join(bytes([(left > 0) << 7 | 16]) + self.number(7)
                              for left in reversed(range(count)))
        size = 16 + len(extensions + padding) + len(inner.data)
        header = struct.pack("<II", 0, 1_700_000_000) + struct.pack(
            "!BBHHH", bool(count) << 7 | kind, 4, size, 0, len(inner.data))
        return inner.under(OTHER, header + extensions + padding)

    def link(self, packet, link_type):
        names = [name for name, number in LINKS if number == link_type]
        if not names or link_type in layered.LINK_TYPES and self.sometimes(0.5):
            return super().link(packet, link_type)
        return getattr(self, names[0])(packet)

    # Each tunnel takes an IP packet, and gives what another can carry.

    def to_port(self, inner, port, answers=False):
        """A tunnel that `answers` also sends from its port."""
        ports = self.rng.choice([(ANY_PORT, port)] + [(port, ANY_PORT), (port, port)] * answers)
        datagram = self.transport(inner.data, UDP, ports)
        return datagram._replace(headers=datagram.headers + inner.headers)

    def tzsp(self, packet):
        held, make = self.rng.choice([(1, self.framed), (1, self.framed), (18, self.wlan),
                                      (126, self.radiotap)])
        # A 1 ends the tags only where it stands for a tag.
        tags = self.rng.choices([b"\0", b"\x0a\1\1", b"\x28\4\0\1\1\0", b"\x3c\6" + self.noise(6)],
                                k=self.rng.choice([0, 0, 1, 4]))
        header = bytes([1, self.rng.randrange(2)]) + word(held) + b"".join(tags) + b"\1"
        return self.to_port(make(packet).under(OTHER, header), 37008)

    def hp_erm(self, packet):
        return self.to_port(self.framed(packet).under(OTHER, self.number(12)), HP_ERM_PORT)

    def capwap(self, packet):
        is_native, has_radio, has_signal = (self.sometimes(0.4) for _ in range(3))
        inner = (self.wlan(packet, swapped=self.pick("swapped", False, True)) if is_native
                 else self.framed(packet))
        optional = (b"\6" + self.noise(6) + b"\0") * has_radio
        optional += (b"\4" + self.number(4) + bytes(3)) * has_signal
        bits = ((2 + len(optional) // 4) << 19 | self.rng.randrange(32) << 14 | 1 << 9
                | is_native << 8 | has_signal << 5 | has_radio << 4)
        header = struct.pack("!I4x", bits) + optional
        return self.to_port(inner.under(OTHER, header), 5247, answers=True)

    def aruba(self, packet):
        return self.gre_header(self.wlan(packet), self.rng.randrange(0x8200, 0x8371, 16), 0)

    def l2tp_2(self, packet):
        inner = self.ppp(packet)
        flags = self.rng.getrandbits(16) & 0x4B00 | 2
        fields = word(5) + word(6) + (self.number(4) if flags & 0x800 else b"")
        if flags & 0x200:
            padding = self.noise(0, 1, 6)
            fields += word(len(padding)) + padding
        length = word(4 + len(fields) + len(inner.data)) if flags & 0x4000 else b""
        return self.to_port(inner.under(OTHER, word(flags) + length + fields), 1701, answers=True)

    def l2tp_session(self, packet, start):
        session = struct.pack("!I", self.rng.randrange(1, 2**32))
        cookie = self.noise(self.pick("cookie", 0, 4, 8))
        sublayer = (b"\x40" + self.number(3)) * self.pick("sublayer", False, True)
        return self.recognisable(packet).under(115, start + session + cookie + sublayer)

    def l2tp_3(self, packet):
        return self.to_port(self.l2tp_session(packet, b"\0\3\0\0"), 1701, answers=True)

    def l2tp_in_ip(self, packet):
        return self.l2tp_session(packet, b"")

    def gre_in_udp(self, packet):
        return self.to_port(self.gre(packet), 4754)

    def mpls_in_udp(self, packet):
        labelled = self.pseudowire(packet) if self.sometimes() else self.mpls(packet)
        return self.to_port(labelled, 6635)

    def srv6(self, packet):
        frame = self.framed(packet)._replace(kind=143)
        count = self.rng.randrange(3)
        if not count:
            return frame
        segments = b"".join(self.rng.choices(self.hosts[6], k=count))
        return frame.under(ROUTING, bytes([143, 2 * count, 4, 0, count - 1, 0, 0, 0]) + segments,
                           protocol=143)

    def etherip(self, packet):
        """Some BSDs have the version in the wrong half of the byte."""
        return self.framed(packet).under(97, self.rng.choice([b"\x30\0", b"\x30\0", b"\3\0"]))

    def eoip(self, packet):
        return self.gre_header(self.framed(packet), 0x6400, 0x2001)

    def wccp(self, packet):
        """Version 2's flags are for a dynamic service and for the alternative bucket."""
        is_first_version = packet.kind == IPV4 and self.sometimes()
        header = bytes([self.pick("wccp_flags", 0, 0x40, 0x80, 0xC0, 1)]) + self.number(3)
        return self.gre_header(packet.under(OTHER, b"" if is_first_version else header), 0x883E, 0)

    def teredo(self, packet):
        client, proof = self.noise(0, 5), self.noise(0, 20)
        authentication = bytes([0, 1, len(client), len(proof)]) + client + proof + self.number(9)
        origin = bytes(2) + self.number(2) + self.noise(4)
        header = authentication * self.sometimes() + origin * self.sometimes()
        return self.to_port(packet.under(OTHER, header), 3544, answers=True)

    def nsh_in_ip(self, packet):
        return self.nsh(packet)._replace(kind=145)

    def nsh_in_gre(self, packet):
        return self.gre_header(self.nsh(packet), NSH, 0)

    def nsh_in_gpe(self, packet):
        return self.to_port(self.nsh(packet).under(OTHER, b"\x0c\0\0\4" + self.number(3) + b"\0"),
                            4790)

    def trustsec_in_gre(self, packet):
        """Here the type comes first."""
        header = word(packet.kind) + b"\1\1\0\1" + self.number(2)
        return self.gre_header(packet.under(OTHER, header), TRUSTSEC, 0)

    def nested(self, payload, tunnels, protocol=None, ports=None):
        """An IP packet. `tunnels` are innermost first."""
        inner, version = self.transport(payload, protocol, ports), None
        for name in tunnels:
            if version and INSIDE.get(name, version) != version:
                continue
            inner = getattr(self, name)(self.ip(inner, version or INSIDE.get(name)))
            version = AROUND.get(name)
        return self.ip(inner, version)

    def each_kind(self, payload, count, protocol=None, ports=None):
        """Yields a name, a link type and a stack, `count` times for each tag, tunnel and link."""
        def packet(*tunnels):
            return self.nested(payload, tunnels, protocol, ports)

        for _ in range(count):
            for name in TAGS:
                yield name, pcap.ETHERNET, self.plain_ethernet(getattr(self, name)(packet()))
            for name in TUNNELS:
                yield name, pcap.ETHERNET, self.plain_ethernet(packet(name))
            for name, link_type in LINKS:
                yield name, link_type, getattr(self, name)(packet())

    def mixtures(self, payload, count):
        """Yields a link type and a stack with any tags and tunnels, common or rare."""
        link_types = [pcap.ETHERNET] * 8 + [pcap.LINUX_SLL, LOOP] + [each for _, each in LINKS]
        for link_type in self.rng.choices(link_types, k=count):
            depth = self.rng.choice([0, 1, 1, 2, 3])
            tunnels = self.rng.choices(TUNNELS + layered.TUNNELS, k=depth)
            yield link_type, self.link(self.nested(payload, tunnels), link_type)


class PlainBuilder(RareBuilder):
    """With none of the random options and tags around a header, on which tshark may give up."""

    def ip(self, inner, version=None):
        if (version or self.rng.choice([4, 6])) == 4:
            return self.ipv4(inner)
        header = packets.ipv6(inner.kind, inner.data, *self.rng.choices(self.hosts[6], k=2))
        return inner.under(IPV6, header[:40], len(header), ip_version=6, protocol=inner.kind)

    def noise(self, *sizes):
        """The options of IP and TCP, which alone may have 40 bytes, are left out."""
        return b"" if 40 in sizes else super().noise(*sizes)

    def maybe_mpls(self, packet):
        return packet

    def framed(self, packet):
        return self.plain_ethernet(packet)
