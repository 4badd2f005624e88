"""What a mirror makes of frames, and a plain model of what gpucap does to undo it."""

import struct

from . import packets
from .packets import DOT1AD, DOT1Q, GRE, IPV4, IPV6, MPLS, PPPOE, UDP

WORD = 2**64 - 1


def ether_type(frame):
    return int.from_bytes(frame[12:14], "big")


def tagged(frame, *tags):
    return frame[:12] + b"".join(struct.pack("!HH", *each) for each in tags) + frame[12:]


def outer(frame, protocol, payload, number):
    """With the frame's MACs, which a bare packet is then given back."""
    return frame[:12] + struct.pack("!H", IPV4) + packets.ipv4(
        protocol, payload, "192.0.2.1", "192.0.2.2", identification=number % 2**16)


def in_vxlan(frame, number=0):
    return outer(bytes(12), UDP, packets.udp(49152 + number % 1000, 4789,
                                             struct.pack("!II", 8 << 24, 7 << 8) + frame), number)


def in_erspan(frame, number=0):
    return outer(bytes(12), GRE, struct.pack("!HHIII", 0x1000, 0x88BE, number, 1 << 28, 0) + frame,
                 number)


def in_pppoe(frame):
    return frame[:12] + struct.pack("!HBBHHH", PPPOE, 0x11, 0, 9, len(frame) - 12,
                                    0x21 if ether_type(frame) == IPV4 else 0x57) + frame[14:]


# Each takes a plain frame and a number, and `strip` undoes it.
FOR_ANY = {
    "plain": lambda frame, _: frame,
    "vlan": lambda frame, _: tagged(frame, (DOT1Q, 5)),
    "qinq": lambda frame, _: tagged(frame, (DOT1AD, 10), (DOT1Q, 20)),
    "vn-tag": lambda frame, _: frame[:12] + b"\x89\x26" + bytes(4) + frame[12:],
    "vxlan": in_vxlan,
    "tags around vxlan": lambda frame, number: tagged(
        in_vxlan(tagged(frame, (DOT1Q, 6)), number), (DOT1Q, 7)) + b"\xff" * 4,
    "erspan": in_erspan,
    "geneve in erspan": lambda frame, number: in_erspan(
        outer(bytes(12), UDP, packets.geneve(3, frame, bytes(8)), number), number),
}
FOR_IP = FOR_ANY | {
    "mpls": lambda frame, _: frame[:12] + struct.pack("!HI", MPLS, 18 << 12 | 0x140) + frame[14:],
    "pppoe": lambda frame, _: in_pppoe(frame),
    "gre": lambda frame, number: outer(frame, GRE, bytes(2) + frame[12:], number),
    "gtp": lambda frame, number: outer(frame, UDP, packets.udp(2152, 2152, struct.pack(
        "!BBHI", 0x30, 255, len(frame) - 14, number) + frame[14:]), number),
}


def ways_for(frame):
    return FOR_IP if ether_type(frame) in (IPV4, IPV6) else FOR_ANY


def fragmented(frame, size, identification=None):
    """A plain frame's IP packet in fragments of `size` bytes, or the frame if that needs none."""
    is_ipv4 = ether_type(frame) == IPV4
    start = 34 if is_ipv4 else 54
    data = frame[start:]
    if len(data) <= size:
        return [frame]
    name = int.from_bytes(frame[18:20], "big") if identification is None else identification
    frames = []
    for at in range(0, len(data), size):
        part, more = data[at:at + size], at + size < len(data)
        if is_ipv4:
            header = frame[:16] + struct.pack(
                "!HHH", 20 + len(part), name % 2**16, more << 13 | at // 8) + frame[22:start]
        else:
            header = frame[:18] + struct.pack("!HB", 8 + len(part), packets.FRAGMENT)
            header += frame[21:start] + struct.pack("!BxHI", frame[20], at | more, name)
        frames.append(header + part)
    return frames


def routed(frame):
    """As it is one hop on, with another destination MAC, TTL and checksum."""
    changed = bytearray(frame)
    changed[5] ^= 0x80
    if ether_type(frame) == IPV4:
        changed[22] -= 1
        changed[24:26] = b"\x12\x34"
    elif ether_type(frame) == IPV6:
        changed[21] -= 1
    return bytes(changed)


def firsts(contents, times, window_ns):
    """The places of the packets that are no copies."""
    seen, places = {}, []
    for place, (content, now) in enumerate(zip(contents, times)):
        if content not in seen or abs(now - seen[content]) > window_ns:
            seen[content] = now
            places.append(place)
    return places


def mix(value):
    value = value * 0x9E3779B97F4A7C15 & WORD
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93 & WORD
    return value ^ value >> 40


def balance_hash(key):
    """Of a Conversation's key. Users rely on this staying as it is from release to release."""
    if key is None:
        return 0
    protocol, *ends = key
    ends = sorted((packets.address(end[0]), *end[1:]) for end in ends)
    is_ipv6 = len(ends[0][0]) == 16
    words = [word for end in ends for word in (
        struct.unpack("!QQ", end[0]) if is_ipv6 else (int.from_bytes(end[0], "big"), 0))]
    ports = 1 << 48 | ends[0][1] << 16 | ends[1][1] if len(ends[0]) > 1 else 0
    value = int.from_bytes(b"gpucap.1", "big")
    for word in [*words, ports | protocol << 32 | (6 if is_ipv6 else 4) << 40]:
        value = mix(value ^ word)
    return value >> 32 & 2**29 - 1


def member(key, names):
    def score(name):
        value = 0
        for byte in name.encode():
            value = mix(value + byte & WORD)
        return mix(value) * (balance_hash(key) << 3 | 7) & WORD

    return max(names, key=score)
