"""Seeded traffic and rules against the model, however it is cut into blocks and queues."""

import collections
import random

import pytest

from support import flows, pcap
from support.flows import Rule
from support.service import captures, rule

CAPTURES = ["one", "two", "three", "four", "five", "six"]
TIMEOUT_MS = 500


def random_rules(seed, history_ms=(0, 1, 100, 5000)):
    rng = random.Random(seed)
    rules = [
        Rule("text", "strings", ["one"], True, history_ms[2]),
        Rule("name", "domains", ["two"], True, history_ms[3]),
        Rule("start", "any", ["three"], cutoff=rng.choice([1, 500, 2000])),
    ]
    for number in range(rng.randrange(3, 7)):
        flow = rng.random() < 0.7
        rules.append(Rule(f"rule{number}", rng.choice(["urgent", "strings", "domains"]),
                          [CAPTURES[3 + number % 3], *rng.sample(CAPTURES[:2], number // 3)], flow,
                          flow * rng.choice(history_ms), rng.choice([0, 0, 300, 3000])))
    return rules


def check(service, stats, rules, expected):
    for name in CAPTURES:
        pcap.assert_same(flows.numbers(service.frames(name)), expected.kept.get(name, []), name)
    for each in rules:
        counts = expected.counts[each.name]
        assert {key: stats["rules"][each.name][key] for key in counts} == counts, each
        assert stats["rules"][each.name]["short_histories"] == 0
        assert each.name not in ("text", "name") or counts["from_history"] > 20
    assert stats["flows"]["evictions"] == stats["flows"]["overflows"] == 0


@pytest.mark.parametrize("seed, buffer", [
    pytest.param(1, "1M", marks=pytest.mark.conformance), (1, "16M"), (2, "2M"), (3, "1M"),
    (4, "64M")])
def test_a_file_gives_what_the_model_does(service, capture, backend, seed, buffer):
    traffic, times = flows.random_traffic(seed, 400)
    rules = random_rules(seed)
    run = service.read(capture(flows.records(traffic, times)), buffer=buffer,
                       flow_timeout=f"{TIMEOUT_MS}ms", captures=captures(*CAPTURES),
                       rules=[each.settings(service.folder) for each in rules])
    expected = flows.model(traffic, times, rules, TIMEOUT_MS)
    check(service, run.stats, rules, expected)
    assert run.stats["kept"] == len(set().union(*expected.kept.values()))
    told = collections.Counter(event["rule"] for event in service.events("match"))
    assert +told == +collections.Counter({name: counts["packets"]
                                          for name, counts in expected.counts.items()})


@pytest.mark.parametrize("seed, buffer", [(6, "1M"), (7, "16M")])
def test_rules_that_let_most_packets_skip_the_merge(service, capture, backend, seed, buffer):
    """That needs no history and no split strings."""
    traffic, times = flows.random_traffic(seed, 800)
    rules = [Rule("start", "any", ["one"], cutoff=200)] * (seed % 2) + [
        Rule("urgent", "urgent", ["two"], True, cutoff=300)]
    run = service.read(capture(flows.records(traffic, times)), buffer=buffer,
                       flow_timeout=f"{TIMEOUT_MS}ms", captures=captures(*CAPTURES),
                       rules=[each.settings(service.folder) | dict(event=False) for each in rules])
    check(service, run.stats, rules, flows.model(traffic, times, rules, TIMEOUT_MS))
    assert all(counts["cut_off"] > 50 for counts in run.stats["rules"].values())


def test_each_flow_keeps_time_by_its_own_stamps(service, capture):
    traffic, times = flows.random_traffic(5, 200)
    rng = random.Random(5)
    times = [time + rng.choice([0, 0, 0, -700, -3, 3]) * flows.MS for time in times]
    rules = random_rules(5)
    run = service.read(capture(flows.records(traffic, times)), buffer="1M",
                       flow_timeout=f"{TIMEOUT_MS}ms", captures=captures(*CAPTURES),
                       rules=[each.settings(service.folder) for each in rules])
    check(service, run.stats, rules, flows.model(traffic, times, rules, TIMEOUT_MS))


@pytest.mark.parametrize("queues, flush_us", [(1, 20), (2, 1000), (4, 50), (3, 20000)])
def test_live_queues_give_what_the_model_does(service, memif, backend, queues, flush_us):
    """A flow's packets come by several queues. A capture of everything tells in which order."""
    traffic, _ = flows.random_traffic(queues, 250, keeps_order=queues == 1)
    # The model has no fragment that overtakes its first.
    traffic = flows.numbered([each for each in traffic if each.flags is not None or queues == 1])
    rules = random_rules(queues, history_ms=(0, 2, 30, 5000))
    service.write(ports=[dict(name="tap", device=memif.device, queues=queues)], flush_us=flush_us,
                  buffer="64M", flow_timeout="40ms", history_buffer="32M",
                  captures=captures(*CAPTURES) + captures("all", nanoseconds=True),
                  rules=[each.settings(service.folder) for each in rules] + [rule("all")])
    service.launch().wait_for_message("listening on")
    memif.connect(queues)
    for turn, first in enumerate(range(0, len(traffic), 100)):
        memif.send([each.frame for each in traffic[first:first + 100]], queue=turn % queues)
    service.wait_for_stats(lambda stats: stats["kept"] == len(traffic), "every packet")
    stats = service.stop().stats
    arrived = pcap.records(service.folder / "all.pcap")
    times = [record.time_ns for record in arrived]
    assert times == sorted(times) and stats["late"] == 0
    traffic = [traffic[flows.number_of(record.data)] for record in arrived]
    check(service, stats, rules, flows.model(traffic, times, rules, 40))
