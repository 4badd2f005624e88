"""Seeded mirrors against a plain model, with every combination of what goes before an IDS."""

import itertools
import random

import pytest

from support import ciphers, flows, lists, mirrors, packets, pcap
from support.flows import BAD, MS, Conversation
from support.packets import ICMP, TCP, UDP
from support.programs import KERNELS
from support.service import captures

WINDOW_MS = 10
RULES = ["all", "followed", "chosen"]
FORMS = ["whole", "stripped"]


def conversation(rng, number):
    """Returns its packets, each with whether it is only encrypted data."""
    kind = rng.choice(["1.2", "1.3", "ssh", "quic", "clear", "fragments", "icmp", "other"])
    protocol = {"quic": UDP, "fragments": UDP, "icmp": ICMP}.get(kind, TCP)
    hosts = rng.choice([(f"10.1.{number}.1", "10.0.0.2"), ("2001:db8::2", f"2001:db8:{number}::1")])
    talk = Conversation(20000 + number, protocol, hosts, rng.choice([22, 80, 443]))
    text = rng.choice([BAD, b"harmless"])
    if kind == "other":
        return [(flows.Packet(packets.ethernet(0x88B5, bytes([1, number]) * 30)), False)]
    if kind == "fragments":
        parts = talk.fragments(rng.randrange(2), number, [bytes(16), bytes([number]) * 64, b"end"])
        return ciphers.kept([talk.say(0, b"before"), *rng.sample(parts, 3), talk.say(1, text)])
    if protocol != TCP:
        made = ciphers.quic(rng, talk) if kind == "quic" else ciphers.kept([talk.say(1, b"ping")])
        return made + ciphers.kept([talk.say(0, b"\0\1" + text)])
    made = ciphers.kept(talk.open())
    if kind == "clear":
        made += ciphers.kept(talk.say(turn % 2, ciphers.noise(rng, 200) + text * (turn == 3))
                             for turn in range(6))
    else:
        made += ciphers.ssh(rng, talk) if kind == "ssh" else ciphers.tls(rng, talk, kind)
        made += ciphers.kept([talk.say(1, ciphers.record(ciphers.ALERT, text), packets.FIN)])
    return made + ciphers.kept(talk.close())


class Mirrored:
    """Each packet comes up to three times, in different ways, and a few come again much later."""

    def __init__(self, seed):
        rng = random.Random(seed)
        timed = []
        for number in range(150):
            time_ms = rng.randrange(300)
            last_ms = 0
            for packet, is_encrypted in conversation(rng, number):
                # Data that is sent again after a record of another kind is in doubt.
                time_ms = max(time_ms + rng.choice([0, 1, 3]), 0 if is_encrypted else last_ms)
                delays = rng.choice([[0], [0, 0], [0, 0, 0]]
                                    + [[0, 10], [0, 11, 12]] * is_encrypted)
                last_ms = max(last_ms, time_ms + delays[-1])
                timed += [(time_ms + delay, packet, is_encrypted, copy)
                          for copy, delay in enumerate(delays)]
        timed.sort(key=lambda each: each[0])
        times_ms, self.traffic, self.is_encrypted, copies = zip(*timed)
        self.times = [pcap.START_NS + at * MS for at in times_ms]
        self.stripped = [mirrors.routed(each.frame) if copy else each.frame
                         for each, copy in zip(flows.numbered(self.traffic), copies)]
        self.whole = [rng.choice(list(mirrors.ways_for(frame).values()))(frame, number)
                      for number, frame in enumerate(self.stripped)]

    def records(self, form, places):
        frames = getattr(self, form)
        return [pcap.Record(self.times[at], len(frames[at]), frames[at]) for at in places]

    def firsts(self):
        return mirrors.firsts([each.frame for each in self.traffic], self.times, WINDOW_MS * MS)

    def taken_by(self, rule, places):
        if rule == "followed":
            keys = {self.traffic[at].key for at in places if BAD in self.traffic[at].payload}
            return [at for at in places if self.traffic[at].key in keys]
        return [at for at in places if rule == "all" or self.traffic[at].flags is not None]

    def shares(self, rule, form, places):
        """What the plain capture gets, and each member."""
        names = members(rule, form)
        return {f"{rule}-{form}": places} | {name: [
            at for at in places if mirrors.member(self.traffic[at].key, names) == name]
            for name in names}


def members(rule, form):
    return [f"{rule}-{form}-{number}" for number in (1, 2)]


def settings(folder, dedups, cuts):
    conditions = dict(
        all={}, chosen=dict(kernel=KERNELS / "tcp_only.c", readonly=True),
        followed=dict(strings=lists.write(folder / "iocs", [BAD.decode()]), flow=True,
                      history="9s"))
    outputs = list(itertools.product(RULES, FORMS))
    return dict(
        dedup=f"{WINDOW_MS}ms" if dedups else None, history_buffer="64M",
        captures=[each for rule, form in outputs for each in captures(
            f"{rule}-{form}", *members(rule, form), strip=form == "stripped")],
        groups=[dict(name=f"{rule}-{form}-group", members=members(rule, form))
                for rule, form in outputs],
        rules=[dict(name=rule, cutoff_encrypted=cuts, **conditions[rule],
                    to=[f"{rule}-{form}{end}" for form in FORMS for end in ("", "-group")])
               for rule in RULES])


def is_later_fragment(frame):
    if mirrors.ether_type(frame) == packets.IPV6:
        return frame[20] == packets.FRAGMENT and int.from_bytes(frame[56:58], "big") > 7
    return mirrors.ether_type(frame) == packets.IPV4 and bool(frame[21] or frame[20] & 0x1F)


def check_order(got, mirrored, places, expected, name):
    """A fragment that came before its first may have waited for it."""
    pcap.assert_same(sorted(got), sorted(expected), name)
    in_order = [each for at, each in zip(places, expected)
                if not is_later_fragment(mirrored.stripped[at])]
    pcap.assert_same(list(filter(set(in_order).__contains__, got)), in_order, name)


@pytest.mark.conformance
@pytest.mark.parametrize("dedups, cuts", [*itertools.product([True, False], repeat=2)])
def test_every_combination_gives_what_the_model_does(service, capture, backend, dedups, cuts):
    mirrored = Mirrored(seed=2 * dedups + cuts)
    everything = range(len(mirrored.traffic))
    stats = service.read(capture(mirrored.records("whole", everything)), buffer="1M",
                         **settings(service.folder, dedups, cuts)).stats
    places = mirrored.firsts() if dedups else everything
    assert stats["duplicates"] == len(everything) - len(places) and stats["dedup_evictions"] == 0
    assert stats["balancing"] == dict(waiting_fragments=0, lone_fragments=0)
    for rule, form in itertools.product(RULES, FORMS):
        taken = mirrored.taken_by(rule, places)
        due = [at for at in taken if not (cuts and mirrored.is_encrypted[at])]
        assert len(due) > 300 and (not cuts or len(taken) - len(due) > 100)
        if form == "whole":
            pcap.assert_same(pcap.records(service.folder / f"{rule}-whole.pcap"),
                             mirrored.records(form, due), rule)
        for name, share in mirrored.shares(rule, form, due).items():
            check_order(pcap.records(service.folder / f"{name}.pcap"), mirrored, share,
                        mirrored.records(form, share), name)


@pytest.mark.parametrize("queues", [1, 3])
def test_live_queues_give_what_the_model_does(service, memif, backend, queues):
    """Each hundred packets come by another queue, so copies are often on two."""
    mirrored = Mirrored(seed=queues)
    count = len(mirrored.whole)
    service.write(**settings(service.folder, True, True) | dict(dedup="100s"), buffer="64M",
                  ports=[dict(name="tap", device=memif.device, queues=queues)])
    service.launch().wait_for_message("listening on")
    memif.connect(queues)
    for turn, first in enumerate(range(0, count, 100)):
        memif.send(mirrored.whole[first:first + 100], queue=turn % queues)
        service.wait_for_stats(lambda stats: stats["received"] == min(first + 100, count), "them")
    stats = service.stop().stats
    places = mirrors.firsts([each.frame for each in mirrored.traffic], [0] * count, 1)
    assert stats["duplicates"] == count - len(places)
    for rule in RULES:
        due = [at for at in mirrored.taken_by(rule, places) if not mirrored.is_encrypted[at]]
        for name, share in mirrored.shares(rule, "stripped", due).items():
            check_order(service.frames(name), mirrored, share,
                        [mirrored.stripped[at] for at in share], name)
