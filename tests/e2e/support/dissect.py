"""The layers of a packet as docs/rules.md defines them: by a model, and by the real parser."""

import ipaddress
import struct
from typing import NamedTuple

from . import pcap, reports
from .dissect_rare import NEXT_PROTOCOLS, NotUnderstood, RareHeaders, require
from .packets import AH, DESTINATION_OPTIONS, FRAGMENT, GRE, HOP_BY_HOP, ROUTING, TCP, UDP
from .programs import KERNELS

MAX_HEADERS, MAX_IP_LAYERS = 32, 8
WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT = range(3)
PPP_HDLC, LOOP, UNKNOWN_LINK, RAW_IPV4, RAW_IPV6 = 50, 108, 147, 228, 229
CISCO_HDLC, WLAN, RADIOTAP, PPI, ERF, NFLOG, PKTAP = 104, 105, 127, 192, 197, 239, 258


class Layers(NamedTuple):
    """struct gpucap_layers, in the order of kernels/report_layers.c."""

    ip_version: int = 0
    ip_length: int = 0
    protocol: int = 0
    fragment: int = WHOLE
    transport: int = 0
    source_port: int = 0
    destination_port: int = 0
    payload: int = 0
    payload_size: int = 0
    ip: tuple = ()

    def payload_of(self, frame):
        return frame[self.payload:self.payload + self.payload_size]

    def addresses_of(self, frame):
        """Each IP layer's source and destination, outermost first."""
        places = {4: [(12, 16), (16, 20)], 6: [(8, 24), (24, 40)]}
        return [ipaddress.ip_address(frame[at + first:at + last])
                for at in self.ip for first, last in places[frame[at] >> 4]]


REPORTER = KERNELS / "report_layers.c"


def reported(record):
    values = list(reports.read(record.data, range(reports.SLOTS)).values())
    return Layers(*values[:9], tuple(values[9:]))


def by_product(gpucap, frames, link_type=pcap.ETHERNET, options=()):
    source = pcap.write(gpucap.unique_path("in", ".pcap"),
                        [frame + reports.BLANK for frame in frames], link_type=link_type)
    run = gpucap.filter(source, "--kernel", REPORTER, *options)
    return list(map(reported, run.capture.records))


def by_model(frame, link_type=pcap.ETHERNET, more_ports=None):
    """`more_ports` is {port: the method for its tunnel}."""
    model = Model(frame, TUNNEL_PORTS | (more_ports or {}))
    header = LINKS.get(link_type)
    for _ in range(MAX_HEADERS):
        try:
            header = header and getattr(model, header)()
        except NotUnderstood:
            break
    return model.layers


LINKS = {pcap.ETHERNET: "ethernet", pcap.NULL: "loopback", LOOP: "loopback", pcap.PPP: "ppp",
         PPP_HDLC: "ppp", pcap.RAW: "ip", RAW_IPV4: "ip", RAW_IPV6: "ip",
         pcap.LINUX_SLL: "cooked", pcap.LINUX_SLL2: "cooked_2", 12: "ip", 14: "ip",
         CISCO_HDLC: "hdlc", WLAN: "wlan", RADIOTAP: "radiotap", PPI: "ppi", ERF: "erf",
         NFLOG: "nflog", PKTAP: "pktap"}
TYPES = {0x0800: "ipv4", 0x86DD: "ipv6", 0x8100: "vlan", 0x88A8: "vlan", 0x9100: "vlan",
         0x8847: "mpls", 0x8848: "mpls", 0x8864: "pppoe", 0x6558: "ethernet", 0x880B: "ppp",
         0x8926: "vn_tag", 0x893F: "e_tag", 0xD28B: "arista_stamp", 0x8988: "cisco_stamp",
         0x8909: "trustsec", 0x8903: "fabricpath", 0x88E7: "pbb", 0x88E5: "macsec", 0x894F: "nsh"}
GRE_TYPES = TYPES | dict.fromkeys(range(0x8200, 0x8371, 16), "wlan") | {
    0x22EB: "erspan", 0x88BE: "erspan", 0x883E: "wccp", 0x6400: "ethernet",
    0x8909: "trustsec_in_gre"}
PROTOCOLS = {4: "ipv4", 41: "ipv6", TCP: "tcp", UDP: "udp", GRE: "gre", AH: "extension",
             137: "mpls", 97: "etherip", 115: "l2tp_session", 143: "ethernet", 145: "nsh"}
IPV6_PROTOCOLS = PROTOCOLS | dict.fromkeys([HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION_OPTIONS],
                                           "extension")
TUNNEL_PORTS = {4789: "vxlan", 8472: "vxlan", 4790: "gpe", 6081: "geneve", 2152: "gtp",
                4754: "gre", 6635: "mpls", 37008: "tzsp", 1701: "l2tp", 5247: "capwap",
                3544: "teredo"}


class Model(RareHeaders):
    """A method for each header, which consumes it and returns the name of the next."""

    links, types = LINKS, TYPES

    def __init__(self, frame, ports):
        self.ports = ports
        self.rest = frame
        self.at = 0
        self.layers = Layers(payload_size=len(frame))

    def peek(self, layout, offset=0):
        require(offset + struct.calcsize("!" + layout) <= len(self.rest))
        return struct.unpack_from("!" + layout, self.rest, offset)

    def take(self, size, following=None, limit=None, **fields):
        """`limit` counts from this header's start."""
        require(size <= len(self.rest))
        self.rest = self.rest[size:limit]
        self.at += size
        # Behind UDP nothing counts, until an IP header clears `transport`.
        if not self.layers.transport or "ip" in fields:
            self.layers = self.layers._replace(payload=self.at, payload_size=len(self.rest),
                                               **fields)
        return following

    def typed(self, size):
        (kind,) = self.peek("H", size - 2)
        if 0 < kind <= 1500:
            return self.take(size, "snap", size + kind)
        return self.take(size, TYPES.get(kind))

    def ethernet(self):
        return self.typed(14)

    def vlan(self):
        return self.typed(4)

    def snap(self):
        llc, vendor, kind = self.peek("3s3sH")
        require(llc == b"\xaa\xaa\x03" and vendor in (b"\0\0\0", b"\0\0\xf8"))
        return self.take(8, TYPES.get(kind))

    def cooked(self):
        return self.take(16, TYPES.get(*self.peek("H", 14)))

    def cooked_2(self):
        return self.take(20, TYPES.get(*self.peek("H")))

    def loopback(self):
        family = min(int.from_bytes(self.rest[:4], order) for order in ("big", "little"))
        return self.take(4, "ipv4" if family == 2 else family in (10, 24, 28, 30) and "ipv6")

    def pppoe(self):
        require(self.peek("BB") == (0x11, 0))
        return self.take(6, "ppp")

    def ppp(self):
        if not self.layers.ip and self.rest[:2] in (b"\x0f\0", b"\x8f\0") and len(self.rest) >= 4:
            return self.hdlc()
        start = 2 if self.rest.startswith(b"\xff\x03") else 0
        require(self.peek("B", start)[0] != 0xFF)
        size = start + (1 if self.peek("B", start)[0] % 2 else 2)
        kinds = {0x21: "ipv4", 0x57: "ipv6", 0x281: "mpls", 0x283: "mpls"}
        return self.take(size, kinds.get(int.from_bytes(self.rest[start:size], "big")))

    def mpls(self):
        (label,) = self.peek("I")
        self.take(4)
        return self.under_labels() if label & 0x100 else "mpls"

    def control_word(self):
        return self.take(4, "ethernet")

    def ip(self):
        return self.ipv6() if self.peek("B")[0] >> 4 == 6 else self.ipv4()

    def enter(self, version, size, length, protocol, fragment=WHOLE):
        require(len(self.layers.ip) < MAX_IP_LAYERS)
        self.take(size, limit=length or None, ip=self.layers.ip + (self.at,), ip_version=version,
                  ip_length=length or len(self.rest), protocol=protocol, fragment=fragment,
                  transport=0, source_port=0, destination_port=0)
        return self.following()

    def following(self):
        known = IPV6_PROTOCOLS if self.layers.ip_version == 6 else PROTOCOLS
        return self.layers.fragment != LATER_FRAGMENT and known.get(self.layers.protocol)

    def ipv4(self):
        first, length, flags, protocol = self.peek("BxH2xHxB")
        size = first % 16 * 4
        require(first >> 4 == 4 and size >= 20 and not 0 < length < size)
        fragment = LATER_FRAGMENT if flags & 0x1FFF else flags >> 13 & 1
        return self.enter(4, size, length, protocol, fragment)

    def ipv6(self):
        first, length, protocol = self.peek("B3xHB")
        require(first >> 4 == 6)
        return self.enter(6, 40, 40 + length if length or protocol == 59 else 0, protocol)

    def extension(self):
        protocol, length, flags = self.peek("BBH")
        if self.layers.protocol == FRAGMENT:
            self.take(8, protocol=protocol, fragment=LATER_FRAGMENT if flags >> 3 else flags & 1)
        else:
            self.take((length + 2) * 4 if self.layers.protocol == AH else (length + 1) * 8,
                      protocol=protocol)
        return self.following()

    def transport(self, size):
        source, destination = self.peek("HH")
        self.take(size, transport=self.at, source_port=source, destination_port=destination)
        return source, destination

    def tcp(self):
        words = self.peek("B", 12)[0] >> 4
        require(words >= 5)
        self.transport(words * 4)

    def udp(self):
        source, destination = self.transport(8)
        tunnel, other = self.ports.get(destination), source
        if not tunnel and self.ports.get(source) in ("gtp", "l2tp", "capwap", "teredo"):
            tunnel, other = self.ports[source], destination
        return not (tunnel in ("mpls", "teredo") and other in (53, 443)) and tunnel

    def gre(self):
        flags, kind = self.peek("HH")
        require(not flags & 0x4000 and flags & 7 <= 1)
        size = 4 + 4 * bin(flags & (0xB080 if flags & 1 else 0xB000)).count("1")
        is_erspan_1 = kind == 0x88BE and not flags & 0x1000
        return self.take(size, "ethernet" if is_erspan_1 else GRE_TYPES.get(kind))

    def erspan(self):
        version = self.peek("B")[0] >> 4
        if version == 1:
            return self.take(8, "ethernet")
        require(version == 2)
        (flags,) = self.peek("H", 10)
        return self.take(20 if flags & 1 else 12, {0: "ethernet", 2: "ip"}.get(flags >> 10 & 31))

    def vxlan(self):
        require(self.peek("B")[0] & 8)
        return self.take(8, "ethernet")

    def gpe(self):
        flags, kind = self.peek("B2xB")
        plain = self.vxlan()
        return NEXT_PROTOCOLS.get(kind) if flags & 4 else plain

    def geneve(self):
        first, kind = self.peek("BxH")
        require(first >> 6 == 0)
        return self.take(8 + 4 * first, TYPES.get(kind))

    def gtp(self):
        flags, kind = self.peek("BB")
        require(flags >> 4 == 3 and kind == 0xFF)
        size = 12 if flags & 7 else 8
        while flags & 4 and self.peek("B", size - 1)[0]:
            (words,) = self.peek("B", size)
            require(words)
            size += 4 * words
        return self.take(size, "ip")
