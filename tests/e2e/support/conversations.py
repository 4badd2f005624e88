"""Seeded conversations under tags and tunnels, some in fragments."""

import random
import struct

from . import flows, mirrors, packets, pcap, tshark
from .flows import Conversation
from .packets import DOT1Q, GRE, ICMP, IPV6, TCP, UDP

TUNNELS = [mirrors.FOR_IP[name] for name in ("vxlan", "erspan", "geneve in erspan", "gre", "gtp")]
TUNNELS += [lambda frame, _: packets.ethernet(IPV6, packets.ipv6(
    GRE, struct.pack("!HH", 0, 0x6558) + frame, "2001:db8:9::1", "2001:db8:9::2"))]


def tunnel_fragments(frame, identification):
    return mirrors.fragmented(mirrors.in_vxlan(frame), 400, identification)


def in_fragmented_tunnels(seed, count):
    """Returns packets, and the frames that carry them, with their fragments in any order."""
    rng = random.Random(seed)
    talks = [Conversation(1024 + number, hosts=rng.choice([packets.HOSTS, packets.HOSTS6]))
             for number in range(40)]
    traffic = flows.numbered([rng.choice(talks).say(rng.randrange(2), bytes(rng.randrange(1400)))
                              for _ in range(count)])
    frames = []
    for number, each in enumerate(traffic):
        whole = rng.choice(TUNNELS)(each.frame, number)
        parts = mirrors.fragmented(whole, rng.choice([256, 800, 1600]), number)
        if rng.random() < 0.1:
            parts = [piece for at, part in enumerate(parts) for piece in mirrors.fragmented(
                mirrors.in_vxlan(part, count + len(frames) + at), 208)]
        frames += [mirrors.tagged(part, (DOT1Q, 5)) if number % 2 else part
                   for part in rng.sample(parts, len(parts))]
    return traffic, frames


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
