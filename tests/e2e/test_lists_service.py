"""Lists beside a rule's other conditions, and through reloads and faults."""

import itertools
import os
import random
import signal
from pathlib import Path

import pytest

from support import lists, names, packets, pcap
from support.packets import IPV4, UDP, ethernet, ipv4, udp
from support.programs import KERNELS
from support.service import captures, rule


def carrying(payload):
    return ethernet(IPV4, ipv4(UDP, udp(1, 2, payload)))


@pytest.mark.conformance
def test_all_of_a_rules_conditions_must_hold(service, backend):
    conditions = dict(match="src port 7", inner="ip[1] = 0", addresses=["192.0.2.1"],
                      domains=["one.example"], strings=["needle"], regexes=[r"serial \d+;"])

    def frame(met):
        payload = (names.dns([names.labels(b"one.example" if "domains" in met else b"example")]) +
                   (b"needle" if "strings" in met else b"needl") + b"serial 12" +
                   (b";" if "regexes" in met else b"3") + bytes(600))
        packet = bytearray(ipv4(UDP, udp(7 if "match" in met else 8, 53, payload),
                                "192.0.2.1" if "addresses" in met else "192.0.2.2", "192.0.2.3"))
        packet[1] = "inner" not in met
        return ethernet(IPV4, bytes(packet))

    subsets = [set(each) for size in range(7) for each in itertools.combinations(conditions, size)]
    for key in lists.KINDS:
        conditions[key] = lists.write(service.folder / key, conditions[key])
    rules = {f"rule{number}": {key: conditions[key] for key in keys}
             for number, keys in enumerate(subsets)}
    found = lists.judge(service, list(map(frame, subsets)), rules)
    for name, keys in zip(rules, subsets):
        order = [kind for kind in lists.KINDS if kind in keys]
        assert {index: [item["list"] for item in matched] for index, matched in found[name].items()
                } == {index: order for index, met in enumerate(subsets) if keys <= met}


@pytest.mark.conformance
def test_kernel_sees_only_packets_that_the_lists_hold(service, backend, capture):
    """A GPU leaves the second regex's near misses to the CPU, and no kernel must get them."""
    rng = random.Random(1)
    texts = [rng.choice([b"secret key end", b"secret key en.", b"nothing at all"])
             for _ in range(3 * packets.BLOCK_PACKETS)]
    frames = list(map(carrying, texts))
    regexes = lists.write(service.folder / "regexes", ["secret.*end", "(*UTF8)key en[^.]$"])
    strings = lists.write(service.folder / "strings", ["secret"])
    run = service.read(capture(frames), captures=captures("regexes", "strings", "plain"), rules=[
        rule("regexes", regexes=regexes, kernel=KERNELS / "invert.c"),
        rule("strings", strings=strings, kernel=KERNELS / "invert.c"), rule("plain")])
    for name, sign in [("regexes", b"end"), ("strings", b"secret")]:
        wanted = [index for index, text in enumerate(texts) if sign in text]
        kept = pcap.records(service.folder / f"{name}.pcap")
        pcap.assert_same([lists.index_of(each.time_ns) for each in kept], wanted, name)
        assert all(each.data not in frames[:50] for each in kept)
        assert run.stats["rules"][name]["packets"] == len(wanted)
    pcap.assert_same(service.frames("plain"), frames)


def kept_now(service, link):
    """Which of two words the rule keeps at this moment."""
    before = len(service.frames("out"))
    service.deliver(link, [carrying(b"first"), carrying(b"second")])
    return [frame[42:].decode() for frame in service.frames("out")[before:]]


def test_lists_reload_and_a_bad_one_leaves_the_old(service, backend, memif):
    path = lists.write(service.folder / "list.txt", ["first"])

    def settings(kind, **keys):
        return dict(captures=captures("out"), rules=[rule("out", **{kind: "list.txt"}, **keys)])

    service.start(memif, **settings("strings"))
    assert kept_now(service, memif) == ["first"]
    lists.write(path, ["SECOND"])
    service.reload()
    assert kept_now(service, memif) == []
    service.reload(**settings("strings", nocase=True))
    assert kept_now(service, memif) == ["second"]

    lists.write(path, ["first", r"sec\w+d"])
    answer = service.try_reload()
    assert not answer["ok"] and lists.points_at(str(answer), path, 2)
    assert kept_now(service, memif) == ["second"]
    service.reload(**settings("regexes"))
    assert kept_now(service, memif) == ["first", "second"]

    # The standby gets the list that is live, not the file as it now is.
    path.unlink()
    os.kill(service.workers()[0], signal.SIGKILL)
    assert kept_now(service, memif) == ["first", "second"]
    service.reload(captures=captures("out"), rules=[rule("out", match="len = 47")])
    assert kept_now(service, memif) == ["first"]
    service.stop()


def test_saving_a_watched_list_reloads_and_frees_the_old(service, backend, memif):
    path = lists.write(service.folder / "list.txt", ["first"])
    service.start(memif, watch=True, captures=captures("out"), rules=[rule("out", strings=path)])

    def mappings():
        return [Path(f"/proc/{pid}/maps").read_text().count("memfd:gpucap ")
                for pid in (service.run.pid, *service.workers())]

    before = sum(mappings())
    for word in ["second", "first", "second"]:
        lists.write(path, [word])
        service.wait_for(lambda: kept_now(service, memif) == [word], f"{word} to be kept")
    service.wait_for(lambda: sum(mappings()) <= before, "the old lists to be freed")


def test_list_that_overruns_the_timeout_gets_more_time(service, capture):
    """Hyperscan promises no rate for regexes."""
    rng = random.Random(2)
    frames = [packets.ethernet(0x88B5, bytes(rng.choices(b"ab", k=60_000)))] * 4
    frames.append(packets.ethernet(0x88B5, b"a" + b"b" * 300 + b"c"))
    regexes = lists.write(service.folder / "slow.txt",
                          [f"a(a[ab]|b[ab]){{{count}}}c" for count in range(140, 160)])
    run = service.read(capture(frames), filter_timeout="100ms", captures=captures("slow"),
                       rules=[rule("slow", regexes=regexes)])
    assert service.frames("slow") == frames[-1:]
    assert ("a list may be slow" in run.stderr) == (run.stats["worker_faults"] > 0)
