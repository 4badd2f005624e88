"""Published regexes on real traffic, from the folder that GPUCAP_REAL names. Every back end must
give the events of the CPU's, which are Hyperscan's."""

import os
import random
from pathlib import Path

import pytest

from support import layered, lists, pcap, regexes

RULES_AT_ONCE = 60


@pytest.fixture
def real():
    if not os.environ.get("GPUCAP_REAL"):
        pytest.skip("GPUCAP_REAL is not set")
    return Path(os.environ["GPUCAP_REAL"]).resolve()


@pytest.fixture
def lines(real):
    return (real / "regexes.txt").read_text(encoding="utf-8").splitlines()


def named(events):
    return {item["line"] for (item,) in events.values()}


def test_each_regex_on_each_packet(service, backend, real, lines):
    """An event names only the first that matches. So those are each given a rule of their own,
    until the rest match nothing."""
    frames = pcap.frames(real / "traffic.pcap")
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


def test_nearly_all_run_wholly_on_the_gpu(gpucap, real, lines):
    run = gpucap.run_exactly("--check", "--backend", "cpu", "--regexes", real / "regexes.txt")
    assert run.stderr.count("is left to Hyperscan") <= 0.02 * len(lines)
