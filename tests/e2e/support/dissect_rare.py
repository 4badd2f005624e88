"""The part of the model in dissect.py that reads the rarer tags, tunnels and links."""

import itertools

UNLIKE, LIKELY, SURE = range(3)
MAX_PADDING = 32
NEXT_PROTOCOLS = {1: "ipv4", 2: "ipv6", 3: "ethernet", 4: "nsh", 5: "mpls"}
ERF_TYPES = (dict.fromkeys([2, 11, 16, 20], "ethernet") | dict.fromkeys([1, 10, 15, 19], "ppp")
             | dict.fromkeys([22, 23], "ip"))


class NotUnderstood(Exception):
    pass


def require(condition):
    if not condition:
        raise NotUnderstood


def number(data, order="big"):
    return int.from_bytes(data, order)


def ip_likeness(data):
    version, words = divmod(number(data[:1]), 16)
    if version == 4 and 20 <= 4 * words <= len(data):
        if number(data[:4 * words]) % 0xFFFF == 0:
            return SURE
        length = number(data[2:4])
    elif version == 6:
        length = 40 + number(data[4:6])
    else:
        return UNLIKE
    return LIKELY if 0 <= len(data) - length <= MAX_PADDING else UNLIKE


def ethernet_likeness(data):
    data = data[12:]
    for _ in range(2):
        if number(data[:2]) in (0x8100, 0x88A8, 0x9100):
            data = data[4:]
    if len(data) < 6:
        return UNLIKE
    if (number(data[:2]), data[2] >> 4) in ((0x0800, 4), (0x86DD, 6)):
        return SURE if ip_likeness(data[2:]) else LIKELY if data[2] >> 4 == 6 else UNLIKE
    return SURE if data.startswith((b"\x08\6\0\1\x08\0", b"\x88\x64\x11\0")) else UNLIKE


class RareHeaders:
    def vn_tag(self):
        return self.typed(6)

    def e_tag(self):
        return self.typed(8)

    cisco_stamp = trustsec = e_tag

    def arista_stamp(self):
        subtype, version = self.peek("HH")
        bits = {1: 64, 2: 48}.get(version >> 4 & 15)
        require(subtype == 1 and bits)
        return self.typed(6 + bits // 8)

    def fabricpath(self):
        return self.take(2, "ethernet")

    def pbb(self):
        return self.take(4, "ethernet")

    def macsec(self):
        (flags,) = self.peek("B")
        require(not flags & 0x80 and not flags & 0x0C)
        return self.typed(16 if flags & 0x20 else 8)

    def nsh(self):
        base, protocol = self.peek("HxB")
        require(base >> 14 == 0 and base % 64 >= 2)
        return self.take(base % 64 * 4, NEXT_PROTOCOLS.get(protocol))

    def under_labels(self):
        has_control_word = self.rest.startswith(bytes(2)) and ethernet_likeness(self.rest[4:])
        if ethernet_likeness(self.rest) > ip_likeness(self.rest) and not has_control_word:
            return "ethernet"
        return "ip" if self.peek("B")[0] >> 4 else "control_word"

    def hdlc(self):
        address, kind = self.peek("BxH")
        require(address in (0x0F, 0x8F))
        return self.take(4, self.types.get(kind))

    def nflog(self):
        at = 4
        while True:
            length, kind = self.peek("2s2s", at)
            # The top two bits of a type are flags, and no type is above 63.
            order = "little" if 0 < number(kind, "little") & 0x3FFF < 64 else "big"
            if number(kind, order) & 0xFF == 9:
                return self.take(at + 4, "ip")
            require(number(length, order) >= 4)
            at += -(-number(length, order) // 4) * 4

    def radiotap(self, following="wlan"):
        version, length = self.peek("Bx2s")
        require(version == 0 and number(length, "little") >= 8)
        return self.take(number(length, "little"), following)

    def ppi(self):
        return self.radiotap(self.links.get(number(self.rest[4:8], "little")))

    def pktap(self):
        length, record, link_type = (number(each, "little") for each in self.peek("4s4s4s"))
        require(length >= 12 and record == 1)
        return self.take(length, self.links.get(link_type))

    def erf(self):
        (kind,) = (last,) = self.peek("B", 8)
        size = 16
        while last & 0x80:
            (last,) = self.peek("B", size)
            size += 8
        following = ERF_TYPES.get(kind & 0x7F)
        require(following)
        return self.take(size + 2 * (following == "ethernet"), following)

    def wlan(self, may_be_swapped=False):
        def has_data(first):
            return first & 15 == 8 and not first & 0x40

        first, flags = self.peek("BB")
        if may_be_swapped and not has_data(first):
            first, flags = flags, first
        require(has_data(first) and not flags & 0x40)
        size = 30 if flags & 3 == 3 else 24
        if first & 0x80:
            (qos,) = self.peek("B", size)
            size += (6 if flags & 0x80 else 2) + (14 if qos & 0x80 else 0)
        return self.take(size + 2 * (self.rest[size + 2:size + 4] == b"\xaa\xaa"), "snap")

    def wlan_in_capwap(self):
        return self.wlan(may_be_swapped=True)

    def tzsp(self):
        version, purpose, held = self.peek("BBH")
        require(version == 1 and purpose in (0, 1))
        at = 4
        while (tag := self.peek("B", at)[0]) != 1:
            at += 2 + self.peek("B", at + 1)[0] if tag else 1
        return self.take(at + 1, {1: "ethernet", 18: "wlan", 126: "radiotap"}.get(held))

    def hp_erm(self):
        return self.take(12, "ethernet")

    def capwap(self):
        bits, offset = self.peek("I2xH")
        words = bits >> 19 & 31
        require(bits >> 24 == 0 and words >= 2 and not bits & 8)
        require(not (bits & 0x80 and offset >> 3))
        return self.take(4 * words, "wlan_in_capwap" if bits & 0x100 else "ethernet")

    def l2tp(self):
        (flags,) = self.peek("H")
        require(not flags & 0x8000 and flags & 15 in (2, 3))
        if flags & 15 == 3:
            return self.l2tp_session(4)
        size = 6 + 2 * bool(flags & 0x4000) + 4 * bool(flags & 0x800)
        return self.take(size + (2 + self.peek("H", size)[0] if flags & 0x200 else 0), "ppp")

    def l2tp_session(self, at=0):
        require(self.peek("I", at)[0])
        for size in sorted(map(sum, itertools.product([at + 4], [0, 4, 8], [0, 4]))):
            if ethernet_likeness(self.rest[size:]):
                return self.take(size, "ethernet")
        raise NotUnderstood

    def etherip(self):
        (first,) = self.peek("B")
        require(first >> 4 == 3 or first == 3)
        return self.take(2, "ethernet")

    def wccp(self):
        return self.take(0 if 0x45 <= self.peek("B")[0] <= 0x4F else 4, "ip")

    def trustsec_in_gre(self):
        return self.take(8, self.types.get(*self.peek("H")))

    def teredo(self):
        size = 13 + sum(self.peek("BB", 2)) if self.rest.startswith(b"\0\1") else 0
        return self.take(size + 8 * self.rest.startswith(bytes(2), size), "ipv6")
