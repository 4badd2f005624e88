"""Segments and fragments that come out of order."""

import itertools
import struct

import pytest

from support import flows, packets
from support.flows import BAD, Conversation, kept, tell
from support.packets import UDP
from support.programs import KERNELS, dropped
from support.service import captures, rule

PARTS = [b"a" * 16, b"b" * 16, b"c" * 16]


def thirds(talk):
    return [talk.say(0, part) for part in (b"..." + BAD[:4], BAD[4:7], BAD[7:] + b"...")]


def test_stream_keeps_only_the_segment_that_completes_a_string(gpucap, backend, timed, iocs):
    traffic, expected = [], []
    for port, (order, opens) in enumerate(itertools.product(itertools.permutations(range(3)),
                                                            (0, 1))):
        talk = Conversation(port + 1)
        traffic += talk.open() * opens
        parts = thirds(talk)
        traffic += [parts[order[0]], *(parts[at] for at in order), parts[1], talk.say(1, b"more")]
        expected.append(len(traffic) - 3)
    source = timed(traffic)
    run = gpucap.filter(source, "--strings", iocs, "--stream")
    assert kept(run) == expected and run.rule["flows"] == 0
    assert kept(gpucap.filter(source, "--strings", iocs)) == []


def test_a_gap_is_filled_long_after(gpucap, timed, iocs):
    talk = Conversation()
    opening, parts = talk.open(), thirds(talk)
    bulk = [talk.say(0, bytes(8000)) for _ in range(200)]
    source = timed([*opening, parts[0], parts[2], *bulk, parts[1], talk.say(1)])
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow")) == [205, 206]


@pytest.mark.parametrize("kernel, flow", [("invert.c", False), ("invert.c", True), (None, True)])
def test_a_kernel_gets_the_segment_that_completes_a_string(service, backend, timed, iocs, kernel,
                                                           flow):
    talk = Conversation()
    traffic = [*thirds(talk)[::-1], talk.say(1, b"answer")]
    path = KERNELS / kernel if kernel else KERNELS.parents[2] / "filters" / "forward_all.c"
    run = service.read(timed(traffic), captures=captures("hits"),
                       rules=[rule("hits", strings=iocs, kernel=path, flow=flow, stream=not flow)])
    due = [each.frame for each in flows.numbered(traffic)[2:3 + flow]]
    assert service.frames("hits") == [bytes(byte ^ 255 * bool(kernel) for byte in each)
                                      for each in due]
    assert "warning" not in run.stderr


def test_a_kernel_that_counts_sees_only_whole_strings(gpucap, timed, iocs, tmp_path):
    talk = Conversation()
    source = timed([*thirds(talk), talk.say(0, BAD)])
    words = ["--strings", iocs, "--kernel", KERNELS / "count.c", "--define=STEP=1",
             "--zero-buffer=total=4", "--save-buffer=total=total"]
    assert "writes to its buffers" in gpucap.filter(source, *words, "--flow").stderr
    assert struct.unpack("<I", (tmp_path / "total").read_bytes()) == (1,)
    assert "stream cannot be used" in gpucap.filter(source, *words, "--stream", status=2).stderr


def test_a_kernel_that_asserts_sees_only_whole_strings(gpucap, timed, iocs, tmp_path):
    source = (KERNELS / "invert.c").read_text().replace(
        "    for (", "    OPEN_NET_ASSERT(lPacketInfo->mSize_byte > 60);\n    for (")
    (tmp_path / "sure.c").write_text(source.replace('"testing.h"', f'"{KERNELS}/testing.h"'))
    run = gpucap.filter(timed([*thirds(Conversation()), Conversation(1).say(0, BAD)]), "--strings",
                        iocs, "--flow", "--readonly", "--kernel", "sure.c")
    assert "printf or an assert" in run.stderr
    assert (run.stats["kept"], run.rule["assert_failures"]) == (1, 0)


@pytest.mark.parametrize("buffer, is_overloaded", [("64M", False), ("8M", True)])
def test_gaps_are_given_up_only_while_packets_are_dropped(service, memif, iocs, buffer,
                                                          is_overloaded):
    """The worker is held up, so that the buffer fills."""
    traffic = []
    for port in range(1500):
        talk = Conversation(port)
        first, second, third = thirds(talk)
        traffic += [first, third, second, *(talk.say(1, bytes(1400)) for _ in range(4))]
    frames = [each.frame for each in traffic]
    service.use(memif)
    service.write(buffer=buffer, filter_timeout="60s", captures=captures("hits"),
                  rules=[rule("hits", strings=iocs, stream=True)])
    service.launch().wait_for_message("listening")
    memif.connect()
    with service.held_up(len(frames)):
        memif.flood(frames, 1)
    stats = service.settle(len(frames))
    given_up, hits = stats["flows"]["abandoned_gaps"], service.frames("hits")
    assert bool(dropped(stats)) == bool(given_up) == is_overloaded
    assert set(hits) <= set(frames[2::7])
    assert len(hits) + given_up >= (len(frames) - dropped(stats)) // 7


def test_stream_needs_strings(gpucap, mixed):
    assert "--stream needs --strings" in gpucap.filter(mixed, "--stream", status=2).stderr


def datagrams_in_every_order(hosts):
    """Of two flows between the same hosts, only the first is wanted. Returns it in parts."""
    talk, other = (Conversation(port, UDP, hosts) for port in (1, 2))
    traffic = []
    for number, order in enumerate(itertools.permutations(range(3))):
        ours, theirs = talk.fragments(1, 2 * number, PARTS), other.fragments(1, 2 * number + 1,
                                                                             PARTS)
        traffic += [each[at] for at in order for each in (ours, theirs)]
    return talk, traffic


@pytest.mark.parametrize("hosts", [packets.HOSTS[:2], packets.HOSTS6[:2]], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("history", [False, True])
def test_fragments_belong_to_their_flow_in_any_order(gpucap, backend, timed, iocs, hosts, history):
    talk, traffic = datagrams_in_every_order(hosts)
    traffic = [*traffic[:18], talk.say(0, BAD), *traffic[18:]] if history else [
        talk.say(0, BAD), *traffic]
    run = gpucap.filter(timed(traffic), "--strings", iocs, "--flow", *["--history=1s"] * history)
    assert kept(run) == [at for at, each in enumerate(traffic) if each.key == talk.key]
    assert [run.rule[key] for key in ("packets", "followed", "from_history")] == [
        1, 18 - 9 * history, 9 * history]
    assert (run.stats["kept"], run.stats["filtered"]) == (19, 18)


@pytest.mark.parametrize("history", [[], ["--history=1s"]])
def test_a_match_in_an_early_fragment_begins_its_flow(gpucap, timed, iocs, history):
    talk = Conversation(protocol=UDP)
    first, middle, last = talk.fragments(0, 1, [*PARTS[:2], BAD])
    run = gpucap.filter(timed([middle, last, first, talk.say(1, b"answer")]), "--strings", iocs,
                        "--flow", *history)
    assert sorted(kept(run)) == [0, 1, 2, 3] and run.stats["kept"] == 4


def test_a_match_in_a_lone_fragment_keeps_only_its_datagram(gpucap, timed, iocs):
    talk, other = Conversation(1, UDP), Conversation(2, UDP)
    _, middle, last = talk.fragments(0, 1, [PARTS[0], BAD.ljust(16), PARTS[2]])
    run = gpucap.filter(timed([middle, *other.fragments(0, 2, PARTS)[::-1], last]), "--strings",
                        iocs,
                        "--flow")
    assert kept(run) == [0, 4] and run.rule["flows"] == 0


@pytest.mark.parametrize("hosts", [packets.HOSTS[:2], packets.HOSTS6[:2]], ids=["ipv4", "ipv6"])
def test_an_identification_is_used_again_once_its_datagram_is_whole(gpucap, timed, iocs, hosts):
    talk, other = Conversation(1, UDP, hosts), Conversation(2, UDP, hosts)
    ours, theirs = talk.fragments(0, 1, PARTS), other.fragments(0, 1, PARTS)
    source = timed([talk.say(0, BAD), *ours, ours[2], *theirs[::-1], *ours[::-1]],
                   [0, 0, 900, 900, 901, 950, 950, 950, 999, 999, 999])
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow")) == [0, 1, 2, 3, 4, 8, 9, 10]


def test_a_fragment_waits_five_seconds_and_is_counted(gpucap, timed, iocs):
    talk = Conversation(protocol=UDP)
    early, late, lone = (talk.fragments(0, number, PARTS[:2]) for number in range(3))
    source = timed([talk.say(0, BAD), early[1], late[1], lone[1], early[0], late[0]],
                   [0, 0, 0, 0, 5000, 5001])
    run = gpucap.filter(source, "--strings", iocs, "--flow")
    assert kept(run) == [0, 1, 4, 5] and run.stats["filtered"] == 2


def test_a_flood_of_fragments_is_bounded(gpucap, timed, iocs):
    talk = Conversation(protocol=UDP)
    datagrams = [talk.fragments(0, number, [bytes(8), bytes(60000)]) for number in range(600)]
    source = timed([talk.say(0, BAD), *(each[1] for each in datagrams), datagrams[0][0],
                    datagrams[-1][0]])
    run = gpucap.filter(source, "--strings", iocs, "--flow")
    assert kept(run) == [0, 601, 600, 602] and "no room to wait" in run.stderr
    assert 40 < run.stats["flows"]["abandoned_fragments"] < 50


def test_an_early_fragment_has_the_kernels_bytes(gpucap, backend, timed, iocs):
    talk = Conversation(protocol=UDP)
    traffic = [talk.say(0, BAD), *talk.fragments(1, 1, PARTS)[::-1]]
    run = gpucap.filter(timed(traffic), "--strings", iocs, "--flow", "--kernel",
                        KERNELS / "invert.c")
    assert [each.data for each in run.capture.records] == [
        bytes(255 - byte for byte in each.frame) for each in flows.numbered(traffic)]


def test_early_fragments_count_towards_their_flows_cutoff(gpucap, timed):
    talks = [Conversation(port, UDP) for port in (1, 2, 3)]
    traffic = [each for talk in talks for each in talk.fragments(0, talk.ends[0][1],
                                                                 PARTS[:2])[::-1]]
    run = gpucap.filter(timed([*traffic, *talks[2].fragments(0, 9, PARTS[:2])[::-1]]),
                        "--cutoff=100")
    assert kept(run) == list(range(6)) and run.rule["cut_off"] == 2


def test_a_live_fragment_waits_over_a_reload_and_is_counted_at_the_stop(service, memif, iocs):
    talk = Conversation(protocol=UDP)
    service.start(memif, captures=captures("hits", "all"),
                  rules=[rule("hits", strings=iocs, flow=True), rule("all", match="ip[6:2] = 5")])
    first, middle, last = talk.fragments(1, 1, PARTS)
    frames = tell(service, memif, talk.say(0, BAD), middle)
    service.wait_for_stats(lambda stats: stats["in_flight"] == 1, "only the fragment to wait")
    service.reload()
    frames += tell(service, memif, last, first, talk.fragments(1, 2, PARTS)[1])[:2]
    stats = service.stop().stats
    assert service.frames("hits") == frames and service.frames("all") == [last.frame]
    assert (stats["kept"], stats["filtered"]) == (4, 1)
