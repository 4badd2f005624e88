"""Random rule sets, and a plain model of what each destination gets while they change.

The traffic is UDP, with orders for kernels/choose.c. No flow pauses for long enough to end.
"""

import collections
import dataclasses
import struct
from typing import NamedTuple

from . import flows
from .flows import BAD, MS
from .packets import UDP
from .programs import KERNELS

CAPTURES = ["plain", "packed", "small"]
PORT = "tap1"
LISTED_HOST = "10.0.1.1"
# Each rule keeps its destinations, in any order, and has a bit of the mark that crashes its kernel.
RULES = dict(one=["plain"], two=["plain", "packed", PORT], three=["small", "packed"],
             four=[PORT, "small"])
POISONS = {name: 0x100 << number for number, name in enumerate(RULES)}
# A capture's times are the wall clock's, which may be adjusted meanwhile.
DOUBT_NS = MS


class Packet(NamedTuple):
    frame: bytes
    flow: int
    verdict: int
    meets: set  # of the conditions


def make_packet(rng, number, flow, poison=0):
    """A poisoned one meets every condition."""
    meets = {None, *(each for each in ("match", "strings") if poison or rng.random() < 0.06)}
    meets |= {"addresses"} if poison or flow % 5 == 0 else set()
    hosts = (LISTED_HOST if "addresses" in meets else "10.0.0.1", "10.0.0.2")
    verdict = rng.choice([0, 0, 1, 2, 3, 4, 7])
    text = (BAD if "strings" in meets else b"").ljust(rng.choice([20, 200, 1200]), b".")
    packet = flows.Conversation(1024 + flow, UDP, hosts).say(
        rng.randrange(2), struct.pack("!II", number, verdict | poison) + b"...." + text,
        urgent="match" in meets)
    return Packet(packet.frame, (flow, hosts[0]), verdict, meets)


class Rule(NamedTuple):
    name: str
    to: list
    condition: str = None
    function: str = None
    readonly: bool = False
    stamp: int = None
    on_fault: str = None
    flow: bool = False
    history_ms: int = 0
    cutoff: int = 0

    @property
    def edits(self):
        return self.function in ("Cut", "Rewrite")

    @property
    def kernel(self):
        return self.function, self.readonly, self.stamp

    def edit(self, frame):
        if self.function == "Rewrite":
            return frame[:50] + struct.pack("!I", self.stamp) + frame[54:]
        return frame[:54] if self.function == "Cut" else frame

    def chosen(self, packet):
        return {name for bit, name in enumerate(self.to)
                if not self.function or packet.verdict >> bit & 1}

    def settings(self, folder):
        keys = dict(name=self.name, to=self.to, flow=self.flow,
                    history=f"{self.history_ms}ms" if self.history_ms else None,
                    cutoff=str(self.cutoff) if self.cutoff else None)
        if self.condition:
            keys[self.condition] = (flows.URGENT if self.condition == "match"
                                    else folder / self.condition)
        if self.function:
            keys |= dict(kernel=KERNELS / "choose.c", function=self.function,
                         readonly=self.readonly, on_filter_fault=self.on_fault,
                         defines=dict(POISON=POISONS[self.name], STAMP=self.stamp))
        return keys


def random_rule(rng, name):
    function = rng.choice([None, "Select", "Cut", "Rewrite"])
    flow = rng.random() < 0.75
    return Rule(name, rng.sample(RULES[name], len(RULES[name])),
                rng.choice([None, "match", "strings", "strings", "addresses"]), function,
                function in ("Select", "Cut") and rng.random() < 0.6,
                rng.randrange(1, 3) if function == "Rewrite" else None,
                rng.choice([None, None, "keep", "drop"]) if function else None,
                flow, flow * rng.choice([0, 20, 200, 3_600_000]), rng.choice([0, 0, 3000]))


def vary(rng, rules):
    """The next rule set: most rules stay, in a new order, and a few come, go or change."""
    named = {rule.name: rule._replace(to=rng.sample(rule.to, len(rule.to))) for rule in rules}
    for name in RULES:
        if name not in named or rng.random() < 0.3:
            named[name] = random_rule(rng, name)
    return rng.sample(list(named.values()), rng.choice([3, 4, 4, 4]))


@dataclasses.dataclass
class Claim:
    bytes: int = 0
    followed_to: set = None


@dataclasses.dataclass
class Expected:
    """One packet at one destination."""
    is_due: bool = False  # or else it only may be there
    frames: list = dataclasses.field(default_factory=list)  # any one of them


class Past(NamedTuple):
    number: int
    time_ns: int
    generation: int
    packet: Packet
    kernels: dict  # by rule: the one that sent it, where the history has its version


class Model:
    """Takes the packets in order. `generations` has the rules of each, from 1."""

    def __init__(self, generations):
        self.generations = generations
        self.generation = 1
        self.aside = set()
        self.claims = collections.defaultdict(dict)  # by rule, and then by flow
        self.past = collections.defaultdict(list)
        self.expected = {name: collections.defaultdict(Expected) for name in [*CAPTURES, PORT]}
        self.replayed = set()  # to the port, which gets them only at their match
        self.counts = collections.defaultdict(collections.Counter)

    def move_to(self, generation):
        for self.generation in range(self.generation + 1, generation + 1):
            claiming = {rule.name for rule in self.generations[self.generation]
                        if rule.flow or rule.cutoff}
            self.aside.clear()
            for name in set(self.claims) - claiming:
                del self.claims[name]

    def give(self, names, number, frame, is_due=True):
        """The first rule to give a destination a packet decides its bytes."""
        for expected in (self.expected[name][number] for name in names):
            if not expected.is_due:
                expected.frames.append(frame)
                expected.is_due = is_due

    def has_waited(self, capture, length_ms, since):
        """History is due only from while the capture has had it, at that length or more."""
        return all(any(capture in rule.to and rule.history_ms >= length_ms
                       for rule in self.generations[number])
                   for number in range(since, self.generation + 1))

    def recall(self, rule, destinations, flow, now_ns):
        for past in self.past[flow]:
            spare_ns = rule.history_ms * MS - (now_ns - past.time_ns)
            if spare_ns < -DOUBT_NS or (rule.edits and past.kernels.get(rule.name) != rule.kernel):
                continue
            for name in destinations:
                is_due = spare_ns > DOUBT_NS and self.has_waited(name, rule.history_ms,
                                                                 past.generation)
                if name == PORT and not self.expected[name][past.number].is_due:
                    self.replayed.add(past.number)
                self.give([name], past.number, rule.edit(past.packet.frame), is_due)
                self.counts[rule.name]["due_from_history"] += is_due

    def claim(self, rule, packet, chosen, now_ns):
        """Returns where the packet's flow is followed to, and whether it is past the cutoff."""
        claims = self.claims[rule.name]
        is_met = chosen and rule.condition in packet.meets
        if not (rule.flow or rule.cutoff) or not (is_met or packet.flow in claims):
            return None, False
        claim = claims.setdefault(packet.flow, Claim())
        if is_met and rule.flow and not claim.followed_to:
            claim.followed_to = chosen
            self.counts[rule.name]["flows"] += 1
            if rule.history_ms:
                self.recall(rule, chosen, packet.flow, now_ns)
        followed_to = rule.flow and claim.followed_to and (
            claim.followed_to if rule.function else set(rule.to))
        if not followed_to and not is_met:
            return None, False
        if rule.cutoff and claim.bytes >= rule.cutoff:
            self.counts[rule.name]["cut_off"] += 1
            return None, True
        if chosen or not (rule.flow and rule.edits):
            claim.bytes += len(packet.frame)
        return followed_to, False

    def take(self, number, packet, now_ns):
        rules = self.generations[self.generation]
        chosen = {rule.name: set() if rule.name in self.aside else rule.chosen(packet)
                  for rule in rules}
        claimed = [self.claim(rule, packet, chosen[rule.name], now_ns) for rule in rules]
        for rule, (followed_to, is_cut) in zip(rules, claimed):
            is_offered = rule.condition in packet.meets
            if rule.name in self.aside and (is_offered or followed_to):
                self.counts[rule.name]["unjudged"] += 1
                keeps = rule.on_fault == "keep" if rule.on_fault else (
                    rule.readonly and not rule.edits)
                if keeps and not is_cut:
                    self.give((followed_to or set(rule.to)) - {PORT}, number, packet.frame)
            elif followed_to and (chosen[rule.name] or not rule.edits):
                self.give(followed_to, number, rule.edit(packet.frame))
            elif is_offered and not is_cut:
                self.give(chosen[rule.name], number, rule.edit(packet.frame))
        self.past[packet.flow].append(Past(number, now_ns, self.generation, packet, {
            rule.name: rule.kernel for rule in rules if rule.history_ms and chosen[rule.name]}))
