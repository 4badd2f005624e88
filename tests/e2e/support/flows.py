"""Made-up conversations, and a plain model of what rules with flows keep of them.

The model parses nothing: each packet comes with what it was made from.
"""

import collections
import dataclasses
import itertools
import random
import re
import struct
from typing import NamedTuple

from . import lists, names, packets, pcap
from .packets import ACK, FIN, ICMP, IPV4, IPV6, RST, SYN, TCP, UDP

MS = 10**6
BAD = b"<bad string>"  # what the `iocs` fixture lists
URGENT_TTL = 9
URGENT = f"ip[8] = {URGENT_TTL} or ip6[7] = {URGENT_TTL}"
# The filling is of the same few letters, so that near misses abound.
LETTERS = b"abcxyz"
STRINGS = [b"cab!", b"zy!xzy", b"xyzabc!a", b"abcabcabc!", b"x" * 20 + b"!" + b"yz" * 40]
DOMAIN = "listed.example"


class Packet(NamedTuple):
    frame: bytes
    key: tuple = None  # None if it has no flow
    side: int = 0
    payload: bytes = b""
    flags: int = None  # these two are TCP's
    sequence: int = 0
    urgent: bool = False  # it meets URGENT
    acknowledged: int = 0
    hello: tuple = None  # of one with a listed name: its first sequence number, size and identity


class Conversation:
    """Makes the packets of one pair of ends. Side 0 is the client."""

    def __init__(self, port=40000, protocol=TCP, hosts=("10.0.0.1", "10.0.0.2"), server_port=80):
        self.protocol = protocol
        self.ends = [(hosts[0], port), (hosts[1], server_port)]
        self.key = (protocol, *sorted(end if protocol != ICMP else end[:1] for end in self.ends))
        self.sequences = [1000, 2**32 - 40]
        self.is_ipv6 = ":" in hosts[0]
        self.wrap = packets.ethernet

    def carry(self, side, data, urgent=False, identification=0, offset=0, more=False):
        hosts = self.ends[side][0], self.ends[1 - side][0]
        ttl = URGENT_TTL if urgent else 64
        if not self.is_ipv6:
            place = offset // 8 | more * packets.MORE_FRAGMENTS
            return self.wrap(IPV4, packets.ipv4(self.protocol, data, *hosts, fragment=place,
                                                ttl=ttl, identification=identification))
        protocol = self.protocol
        if offset or more:
            data = struct.pack("!BBHI", protocol, 0, offset | more, identification) + data
            protocol = packets.FRAGMENT
        ip = packets.ipv6(protocol, data, *hosts)
        return self.wrap(IPV6, ip[:7] + bytes([ttl]) + ip[8:])

    def say(self, side, payload=b"", flags=ACK, urgent=False):
        ports = self.ends[side][1], self.ends[1 - side][1]
        if self.protocol != TCP:
            data = packets.udp(*ports, payload) if self.protocol == UDP else payload
            return Packet(self.carry(side, data, urgent), self.key, side, payload, urgent=urgent)
        sequence = self.sequences[side]
        self.sequences[side] = (sequence + len(payload) + bool(flags & (SYN | FIN))) % 2**32
        acknowledged = self.sequences[1 - side] if flags & ACK else 0
        segment = packets.tcp(*ports, flags, payload, sequence=sequence, acknowledged=acknowledged)
        return Packet(self.carry(side, segment, urgent), self.key, side, payload, flags, sequence,
                      urgent, acknowledged)

    def open(self):
        return [self.say(0, flags=SYN), self.say(1, flags=SYN | ACK), self.say(0)]

    def close(self):
        return [self.say(0, flags=FIN | ACK), self.say(1, flags=FIN | ACK), self.say(0)]

    def fragments(self, side, identification, parts):
        """One UDP datagram. All parts but the last have a multiple of 8 bytes."""
        data = packets.udp(self.ends[side][1], self.ends[1 - side][1], b"".join(parts))
        cuts = [0, *itertools.accumulate(map(len, parts), initial=8)]
        del cuts[1]
        return [Packet(self.carry(side, data[start:end], False, identification, start,
                                  end < len(data)), self.key, side, part)
                for part, start, end in zip(parts, cuts, cuts[1:])]


def in_vxlan(ether_type, payload):
    inner = b"\x08" + bytes(7) + packets.ethernet(ether_type, payload)
    return packets.ethernet(IPV4, packets.ipv4(UDP, packets.udp(5, 4789, inner), "192.0.2.1"))


def hello_for(name, padding=0):
    return names.hello(names.extension(21, bytes(padding)) + names.server_name(name.encode()))


def filling(rng, size):
    return bytes(rng.choices(LETTERS, k=size))


def random_text(rng):
    text = filling(rng, rng.choice([0, 1, 5, 60, 700]))
    if rng.random() < 0.12:
        string = rng.choice(STRINGS)
        text += string[:rng.choice([len(string), len(string), -1])]
    return text + filling(rng, rng.choice([1, 3, 30]))


def segments(rng, talk, side, text):
    """With some lost, and some sent again."""
    made = []
    while text:
        size = rng.choice([1, 2, 6, 7, 8, 9, 40, 300, 1400, len(text) - 1, len(text) - 4])
        size = min(max(size, 1), 1400)
        packet = talk.say(side, text[:size], urgent=talk.is_plain and rng.random() < 0.01)
        text = text[size:]
        made += [packet] * (rng.random() > 0.02) + made[-2:-1] * (rng.random() < 0.04)
    return made


def random_connection(rng, talk, may_greet):
    talk.sequences = [rng.choice([rng.getrandbits(32), 2**32 - 30]) for _ in range(2)]
    opening = talk.open()
    made = opening[:1] * rng.choice([0, 0, 1]) + opening[rng.choice([0, 0, 0, 1, 3]):]
    # With no SYN, a hello at an earlier connection's numbers would pass for a copy.
    if rng.random() < 0.4 and may_greet and (opening[0] in made or
                                             opening[0].sequence != 2**32 - 30):
        name = rng.choice([DOMAIN, "www." + DOMAIN, "un" + DOMAIN])
        text = hello_for(name, rng.choice([0, 1700]))
        hello = (talk.sequences[0], len(text), object()) if not name.startswith("un") else None
        made += [each._replace(hello=hello) for each in segments(rng, talk, 0, text)]
    for _ in range(rng.randrange(8)):
        made += segments(rng, talk, rng.randrange(2), random_text(rng))
    return made + rng.choice([[], talk.close(), [talk.say(1, flags=RST)]])


def random_conversation(rng, number, keeps_order):
    hosts = rng.choice([packets.HOSTS[:2], packets.HOSTS6[:2]])
    hosts = rng.choices(hosts, k=2)
    protocol = rng.choice([TCP] * 6 + [UDP, UDP, ICMP])
    talk = Conversation(rng.choice([20000, 50000]) + number, protocol, hosts, 30000)
    talk.is_plain = rng.random() < 0.8
    if not talk.is_plain:
        talk.wrap = in_vxlan
    if protocol == TCP:
        count = rng.choice([1, 1, 3])
        return [each for _ in range(count)
                for each in random_connection(rng, talk, keeps_order or count == 1)]
    made = []
    for turn in range(rng.randrange(1, 12)):
        side = rng.randrange(2)
        if protocol == UDP and rng.random() < 0.3:
            parts = [filling(rng, 16), filling(rng, 64), random_text(rng)]
            made += talk.fragments(side, 16 * number + turn, parts)
        else:
            made.append(talk.say(side, random_text(rng), urgent=talk.is_plain and turn == 7))
    return made


def random_traffic(seed, conversations, keeps_order=True):
    """Returns packets and their times. Each frame has its number for a source address. The model
    cannot tell what becomes of a hello that is shuffled with another connection on its ports."""
    rng = random.Random(seed)
    timed = []
    for number in range(conversations):
        time_ms = rng.randrange(3000)
        other = Packet(packets.ethernet(0x88B5, random_text(rng)))
        made = random_conversation(rng, number, keeps_order)
        for packet in made + [other._replace(payload=other.frame[14:])]:
            time_ms += rng.choices([0, 1, 20, 100, 499, 500], [40, 40, 20, 4, 1, 1])[0]
            timed.append((time_ms, packet))
    timed.sort(key=lambda pair: pair[0])
    return numbered([packet for _, packet in timed]), [pcap.START_NS + at * MS for at, _ in timed]


def numbered(traffic):
    return [each._replace(frame=each.frame[:8] + number.to_bytes(4, "big") + each.frame[12:])
            for number, each in enumerate(traffic)]


def number_of(frame):
    return int.from_bytes(frame[8:12], "big")


def numbers(frames):
    return list(map(number_of, frames))


def records(traffic, times):
    return [pcap.Record(time, len(each.frame), each.frame) for each, time in zip(traffic, times)]


def write(path, traffic, times_ms=None):
    """Numbered by place, at these times or a millisecond apart."""
    times = [pcap.START_NS + at * MS for at in times_ms or range(len(traffic))]
    return pcap.write(path, records(numbered(traffic), times))


def kept(run):
    return numbers(record.data for record in run.capture.records)


def tell(service, link, *traffic):
    """Returns the frames once they have been judged. With history, they are still in flight."""
    def is_judged(stats):
        return stats["received"] == before + len(traffic) and not stats["buffer"]["used_bytes"]

    before = service.stats()["received"]
    link.send([each.frame for each in traffic])
    service.wait_for_stats(is_judged, "the verdicts")
    return [each.frame for each in traffic]


class Rule(NamedTuple):
    name: str
    condition: str  # "urgent", "strings", "domains" or "any"
    to: list
    flow: bool = False
    history_ms: int = 0
    cutoff: int = 0

    def settings(self, folder):
        entries = dict(strings=list(map(lists.escape, STRINGS)), domains=[DOMAIN])
        keys = dict(name=self.name, to=self.to, flow=self.flow, event=True,
                    history=f"{self.history_ms}ms" if self.history_ms else None,
                    cutoff=str(self.cutoff) if self.cutoff else None,
                    match=URGENT if self.condition == "urgent" else None)
        if self.condition in entries:
            keys[self.condition] = lists.write(folder / self.condition, entries[self.condition])
        return keys


class Stream:
    """One direction's bytes, of which the first copy stands. Nothing comes before a sealed one."""

    def __init__(self, start, is_sealed):
        self.start, self.is_sealed = start, is_sealed
        self.known = {}

    def place(self, sequence):
        return (sequence - self.start + 2**31) % 2**32 - 2**31

    def reaches(self, sequence):
        return abs(self.place(sequence)) < 2**20

    def take(self, sequence, payload):
        """Returns whether it gives a string its last missing byte."""
        fresh = {at: byte for at, byte in enumerate(payload, self.place(sequence))
                 if at not in self.known and (at >= 0 or not self.is_sealed)}
        self.known.update(fresh)
        first = self.place(sequence) - max(map(len, STRINGS))
        text = bytes(self.known.get(at, 0) for at in range(first, first + len(payload) + 300))
        return any(first + at in fresh for each in STRINGS
                   for found in re.finditer(b"(?=%s)" % each, text)
                   for at in range(found.start(), found.start() + len(each)))


@dataclasses.dataclass
class Flow:
    last_ns: int = 0
    went_back: bool = False
    opened_with: dict = dataclasses.field(default_factory=dict)
    joined_at: dict = dataclasses.field(default_factory=dict)  # by side: its first that is no SYN
    fins: set = dataclasses.field(default_factory=set)
    is_reset: bool = False
    successor: "Flow" = None
    streams: dict = dataclasses.field(default_factory=dict)  # by side
    past: list = dataclasses.field(default_factory=list)
    followers: set = dataclasses.field(default_factory=set)
    sent: collections.Counter = dataclasses.field(default_factory=collections.Counter)

    def note_time(self, now):
        self.went_back = now < self.last_ns and not self.went_back
        self.last_ns = self.last_ns if self.went_back else now

    def has_seen(self, side):
        return side in self.opened_with or side in self.joined_at

    def is_sent_again(self, syn):
        if syn.side in self.opened_with:
            return self.opened_with[syn.side] == syn.sequence
        return self.has_seen(syn.side) and (
            self.joined_at[syn.side] - syn.sequence) % 2**32 <= 2**20

    def may_be_ended_by(self, packet):
        if not (packet.flags or 0) & SYN:
            return False
        is_answer, is_closed = packet.flags & ACK, len(self.fins) == 2 or self.is_reset
        if is_closed and not is_answer:
            return True
        if self.has_seen(packet.side):
            return not self.is_sent_again(packet)
        return bool(self.joined_at) and (is_closed or not is_answer)

    def gives_way_at(self, packet):
        ((side, sequence),) = self.successor.opened_with.items()
        flags = (packet.flags or 0) & (SYN | RST | ACK)
        acknowledges = flags & ACK and packet.acknowledged == (sequence + 1) % 2**32
        if packet.side != side and flags != SYN | ACK:
            return len(self.fins) == 2 and acknowledges
        if packet.side != side:
            return len(self.fins) == 2 or self.is_reset or not self.is_sent_again(packet) or (
                self.has_seen(side) and acknowledges)
        return flags == ACK and packet.sequence == (sequence + 1) % 2**32 and (
            len(self.fins) == 2 or not self.has_seen(1 - side))

    def take_segment(self, packet):
        """Returns whether it gives a string its last missing byte."""
        if packet.flags is None:
            return False
        if packet.flags & SYN:
            self.opened_with[packet.side] = packet.sequence
        else:
            self.joined_at.setdefault(packet.side, packet.sequence)
        if packet.payload:
            self.fins.discard(packet.side)
            self.is_reset = False
        self.fins |= {packet.side} if packet.flags & FIN else set()
        self.is_reset |= bool(packet.flags & RST)
        start = (packet.sequence + bool(packet.flags & SYN)) % 2**32
        stream = self.streams.get(packet.side)
        if packet.payload and not (stream and stream.reaches(start)):
            stream = self.streams[packet.side] = Stream(start, is_sealed=bool(stream))
        elif packet.flags & SYN and not stream:
            self.streams[packet.side] = Stream(start, is_sealed=True)
        return bool(packet.payload) and stream.take(start, packet.payload)

    def history(self, length_ms, now, timeout_ms):
        reached = itertools.takewhile(
            lambda pair: -timeout_ms * MS <= now - pair[1] <= length_ms * MS, self.past[::-1])
        return [place for place, _ in reached] if length_ms else []


class Hellos:
    """The name is the last thing in each. A segment counts after the handshake or the first one."""

    def __init__(self):
        self.opened = set()
        self.missing = {}

    def take(self, packet):
        """Returns whether it completes a listed name."""
        if packet.flags == SYN:
            self.opened.add((packet.key, (packet.sequence + 1) % 2**32))
        if packet.flags == SYN | ACK:
            self.opened.add((packet.key, packet.acknowledged))
        if not packet.hello:
            return False
        first, size, _ = packet.hello
        offset = (packet.sequence - first) % 2**32
        if offset and (packet.key, first) not in self.opened:
            return False
        self.opened.add((packet.key, first))
        missing = self.missing.setdefault(packet.hello, set(range(size)))
        was_missing = bool(missing)
        missing -= set(range(offset, offset + len(packet.payload)))
        return len(packet.payload) == size or (was_missing and not missing)


def meets(rule, packet, ends_string, ends_name):
    if rule.condition == "strings":
        return (rule.flow and ends_string) or any(each in packet.payload for each in STRINGS)
    return ends_name if rule.condition == "domains" else rule.condition == "any" or packet.urgent


class Outcome(NamedTuple):
    kept: dict  # for each destination, the numbers of its packets
    counts: dict  # for each rule


def model(traffic, times, rules, timeout_ms):
    flows, hellos = {}, Hellos()
    kept = collections.defaultdict(set)
    counts = {rule.name: dict.fromkeys(["packets", "flows", "followed", "from_history", "cut_off"],
                                       0) for rule in rules}
    for place, (packet, now) in enumerate(zip(traffic, times)):
        flow = flows.get(packet.key) if packet.key else None
        is_new = not flow or now - flow.last_ns >= timeout_ms * MS
        # With no history and no lists, nothing is remembered of a flow before its first match.
        if is_new and not packet.urgent and all(
                rule.condition == "urgent" and not rule.history_ms for rule in rules):
            continue
        if is_new:
            flow = flows[packet.key] = Flow()
        flow.note_time(now)
        now = flow.last_ns
        if flow.successor and flow.gives_way_at(packet):
            flow.successor.last_ns = now
            flow = flows[packet.key] = flow.successor
        owners = [flow]
        if flow.may_be_ended_by(packet):
            if not flow.successor or flow.successor.opened_with != {packet.side: packet.sequence}:
                flow.successor = Flow()
            owners = [flow.successor] + [flow] * (len(flow.fins) < 2)
        endings = owners[0].take_segment(packet), hellos.take(packet)
        for rule in rules:
            count, taken = counts[rule.name], []
            met = meets(rule, packet, *endings)
            count["packets"] += met
            begun = [each for each in owners if rule.name not in each.followers]
            if met and rule.flow and packet.key and begun:
                for each in begun:
                    each.followers.add(rule.name)
                taken = begun[-1].history(rule.history_ms, now, timeout_ms)
                count["flows"] += 1
                count["from_history"] += len(taken)
            takers = [each for each in owners
                      if rule.name in each.followers or (met and each is owners[0])]
            with_room = [each for each in takers
                         if not rule.cutoff or each.sent[rule.name] < rule.cutoff]
            count["cut_off"] += bool(takers and not with_room)
            count["followed"] += bool(with_room) and not met
            for each in with_room:
                each.sent[rule.name] += len(packet.frame)
            for name in rule.to:
                kept[name].update(taken + [place] * bool(with_room))
        for each in [flow] + [flow.successor] * (owners[0] is not flow):
            each.past.append((place, now))
    return Outcome({name: [number_of(traffic[place].frame) for place in sorted(places)]
                    for name, places in kept.items()}, counts)
