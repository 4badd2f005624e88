"""Seeded conversations under tags and tunnels, some in fragments, for the tests of extraction."""

import random
import struct

from . import mirrors, packets, pcap, tshark
from .flows import Conversation
from .packets import ICMP, IPV4, TCP, UDP


def tunnel_fragments(frame, identification):
    """Of the frame in VXLAN."""
    data = mirrors.in_vxlan(frame)[34:]
    return [packets.ethernet(IPV4, packets.ipv4(
        UDP, data[at:at + 400], "192.0.2.1", "192.0.2.2", identification=identification,
        fragment=at // 8 | (at + 400 < len(data)) * packets.MORE_FRAGMENTS))
        for at in range(0, len(data), 400)]


def made_up(rng, number):
    hosts = rng.choice([(f"10.1.{number // 200}.{number % 200}", "10.0.0.2"),
                        (f"2001:db8:1::{number:x}", "2001:db8::2")])
    protocol = rng.choice([TCP, TCP, UDP] + [ICMP] * ("." in hosts[0]))
    talk = Conversation(10000 + number, protocol, hosts, 9)
    wrap = rng.choice(list(mirrors.FOR_IP.values()))
    frames = []
    for turn in range(rng.randrange(2, 7)):
        side, size, name = turn % 2, rng.choice([8, 560, 1400]), number * 8 + turn
        payload = struct.pack("!BBHHH", 0 if side else 8, 0, 0, 1, turn) + bytes(size)
        if protocol == UDP and rng.random() < 0.3:
            parts = [wrap(each.frame, 1) for each in talk.fragments(side, name, [payload] * 3)]
        elif rng.random() < 0.1:
            parts = tunnel_fragments(talk.say(side, payload).frame, name % 2**16)
        else:
            parts = [wrap(talk.say(side, payload).frame, 1)]
        frames += rng.sample(parts, len(parts))
    return frames


def traffic(seed, count, at_once=30):
    """Records a millisecond apart, and for each the number of its conversation."""
    rng = random.Random(seed)
    waiting = [(number, made_up(rng, number)) for number in range(count)]
    made = []
    while waiting:
        number, frames = waiting[at := rng.randrange(min(at_once, len(waiting)))]
        made.append((number, frames.pop(0)))
        if not frames:
            del waiting[at]
    return ([pcap.Record(pcap.START_NS + 10**6 * at, len(frame), frame)
             for at, (_, frame) in enumerate(made)], [number for number, _ in made])


def by_tshark(path):
    """For each Community ID, the places of its packets and of the fragments that make them up."""
    found = {}
    for at, (ids, *parts) in enumerate(tshark.fields(
            path, "communityid", "ip.fragment", "ipv6.fragment", "tcp.port", "udp.port",
            "icmp.type", "ip.reassembled_in", "ipv6.reassembled.in",
            options=["-2", "--enable-protocol", "communityid"])):
        if ids and any(parts[2:5]) and not any(parts[5:]):
            found.setdefault(ids[-1], set()).update(
                [at], (int(each) - 1 for each in parts[0] + parts[1]))
    return {name: sorted(places) for name, places in found.items()}
