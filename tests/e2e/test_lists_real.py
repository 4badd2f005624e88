"""Published regexes on real traffic, from the folder that GPUCAP_REAL names. Every back end must
give the events of the CPU's, which are Hyperscan's."""

import random

import pytest

from support import corpus, layered, links, lists, pcap, regexes
from support.service import captures, rule

RULES_AT_ONCE = 60


@pytest.fixture
def lines():
    return corpus.real("regexes.txt").read_text(encoding="utf-8").splitlines()


def named(events):
    return {item["line"] for (item,) in events.values()}


def test_each_regex_on_each_packet(service, backend, lines):
    """An event names only the first that matches. So those are each given a rule of their own,
    until the rest match nothing."""
    frames = pcap.frames(corpus.real("traffic.pcap"))
    rest, taken, matched = lines, [], 0
    while True:
        rules = {f"alone{number}": dict(regexes=[line]) for number, line in enumerate(taken)}
        found = lists.judge(service, frames, rules | {"rest": dict(regexes=rest)})
        assert all(found[name] for name in rules)
        matched += len(rules)
        numbers = sorted(named(found["rest"]))[:RULES_AT_ONCE]
        if not numbers:
            break
        taken = [rest[number - 1] for number in numbers]
        rest = [line for line in rest if line not in taken]
    assert 0 < matched < len(lines)


@pytest.mark.conformance
def test_text_that_is_made_to_match_each_regex_or_nearly(service, backend, lines):
    rng = random.Random(1)
    generator = regexes.Generator(rng)
    payloads = []
    for text in filter(None, (regexes.example(line, rng) for line in lines * 3)):
        payloads += [text, generator.damaged(text), generator.filler(1, 40) + text,
                     text + rng.choice([b"\n", generator.filler(1, 40)])]
    found = lists.judge(service, layered.carried(payloads), {"all": dict(regexes=lines)})["all"]
    assert len(named(found)) > 0.8 * len(lines) and len(found) < 0.9 * len(payloads)


def test_nearly_all_run_wholly_on_the_gpu(gpucap, lines):
    run = gpucap.run_exactly("--check", "--backend", "cpu", "--regexes", corpus.real("regexes.txt"))
    assert run.stderr.count("is left to Hyperscan") <= 0.02 * len(lines)


def test_a_changed_list_reloads_under_traffic_with_no_loss(service, backend, memif, lines):
    def generation(number):
        """One more regex, which every packet matches, is in another place each time."""
        changed = [*lines[:300 * number], r"\x00{8}", *lines[300 * number:]]
        return dict(captures=captures("all"), buffer="64M",
                    rules=[rule("all", regexes=lists.write(service.folder / "list", changed))])

    service.start(memif, **generation(0))
    stream = links.Stream(memif)
    for number in 1, 2:
        service.reload(**generation(number))
        stream.advance()
    sent = stream.stop()
    service.settle(len(sent))
    stats = service.stop().stats
    pcap.assert_same(service.frames("all"), sent)
    assert (stats["generation"], stats["worker_faults"]) == (3, 0)
