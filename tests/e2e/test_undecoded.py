"""The count of frames in which a rule needed IP and found none."""

import random

import pytest

from support import lists, packets, pcap
from support.packets import ARP, BLOCK_PACKETS, IPV4, UDP, ethernet, ipv4, udp
from support.programs import FILTERS
from support.service import captures, rule

PACKET = ipv4(UDP, udp(1, 2, b"payload"))
PLAIN = ethernet(IPV4, PACKET)
UNKNOWN = ethernet(0x88B5, PACKET)
KINDS = {"0x88b5": UNKNOWN,
         "0x88b6": ethernet(0x88B6, PACKET, [(packets.DOT1Q, 42)]),
         "0x0806": ethernet(ARP, packets.arp()),
         "0x0800": PLAIN[:30],
         "0x88e5": ethernet(0x88E5, b"\x2c\0" + bytes(60)),
         "llc": ethernet(40, b"\x42\x42\x03" + bytes(37)),
         "none": PLAIN[:10]}
WARNING = "could not be decoded"


@pytest.fixture
def words(tmp_path):
    lists.write(tmp_path / "addresses", ["10.0.0.0/8"])
    return lists.write(tmp_path / "words", ["example"])


@pytest.mark.parametrize("options", [
    ["--inner=udp"], ["--addresses=addresses"], ["--domains=words"], ["--cutoff=1M"],
    ["--addresses=addresses", "--kernel", FILTERS / "forward_all.c"],
    pytest.param(["--inner=udp", "--addresses=addresses", "--domains=words", "--flow"],
                 marks=pytest.mark.conformance)], ids=lambda options: " ".join(map(str, options)))
def test_each_frame_counts_once_under_its_type(gpucap, backend, capture, words, options):
    kinds = random.Random(1).choices([*KINDS, None], k=3 * BLOCK_PACKETS) + [None] * BLOCK_PACKETS
    run = gpucap.filter(capture([KINDS.get(kind, PLAIN) for kind in kinds]), *options)
    assert run.stats["undecoded"] == {kind: kinds.count(kind) for kind in KINDS}


def test_only_frames_that_reach_a_rule_which_needs_ip_count(service, backend, capture, words):
    source = capture([UNKNOWN, KINDS["0x0806"], KINDS["0x88e5"], KINDS["llc"], PLAIN] * 10)
    names = "plain", "inner", "listed", "again", "cut"
    run = service.read(source, captures=captures(*names), rules=[
        rule("plain", strings=words), rule("inner", match="arp", inner="udp"),
        rule("listed", match="ether proto 0x88b5", domains=words),
        rule("again", match="ether proto 0x88b5", addresses=words.with_name("addresses")),
        rule("cut", match="arp or ether proto 0x88e5", cutoff="1M")])
    assert run.stats["undecoded"] == {"0x88b5": 10, "0x0806": 10, "0x88e5": 10}
    assert len(service.frames("cut")) == 20


def test_rules_that_need_no_ip_count_nothing(gpucap, capture, words):
    run = gpucap.filter(capture([UNKNOWN] * 10), "--strings", words)
    assert run.stats["undecoded"] == {} and WARNING not in run.stderr


def test_types_past_the_limit_are_counted_together(gpucap, backend, capture):
    frames = [ethernet(0x7000 + number % 200, PACKET) for number in range(200 * 20)]
    frames += [ethernet(0x7100 + number // 100, PACKET) for number in range(100 * 100)]
    counts = gpucap.filter(capture(frames), "--inner=udp").stats["undecoded"]
    assert len(counts) == 64 and sum(counts.values()) == len(frames) and counts["other"] > 5000


@pytest.mark.parametrize("frame, count, warns", [
    (UNKNOWN, 10, True), (UNKNOWN, 9, False), (KINDS["0x0806"], 90, False),
    (KINDS["llc"], 90, False)], ids=["a tenth", "less", "arp", "llc"])
def test_summary_warns_of_a_large_share(gpucap, capture, frame, count, warns):
    run = gpucap.filter(capture([frame] * count + [PLAIN] * (100 - count)), "--inner=udp")
    assert (WARNING in run.stderr, "EtherType among them is 0x88b5" in run.stderr) == (warns, warns)


def test_counts_outlast_a_reload_and_reach_gpucapctl(service, memif):
    service.start(memif, captures=captures("out"), rules=[rule("out", inner="udp")])
    service.deliver(memif, [UNKNOWN] * 3)
    service.reload(captures=captures("out"), rules=[rule("out", cutoff="1M")])
    assert service.deliver(memif, [UNKNOWN, PLAIN])["undecoded"] == {"0x88b5": 4}
    assert b"4 (0x88b5 4)" in service.ctl("stats").stdout
    service.stop()
    pcap.assert_same(service.frames("out"), [UNKNOWN, PLAIN])
