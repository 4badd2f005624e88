"""Rules that have both flow and a kernel."""

import struct

import pytest

from support import flows, lists, packets, pcap
from support.flows import BAD, Conversation, tell
from support.packets import UDP
from support.programs import FILTERS, KERNELS
from support.service import captures, rule

POISON = 0x100
FOUR = ["a", "b", "c", "d"]


def order(talk, verdict, text=b"", side=0):
    """A packet for kernels/choose.c."""
    return talk.say(side, struct.pack("!II", 0, verdict) + b"...." + text.ljust(20, b"."))


def choosing(function, stamp=7, **keys):
    return rule("hits", kernel=KERNELS / "choose.c", function=function, flow=True,
                defines=dict(POISON=POISON, STAMP=stamp)) | keys


def edited(function, frame, stamp=7):
    return dict(Select=frame, Cut=frame[:54],
                Rewrite=frame[:50] + struct.pack("!I", stamp) + frame[54:])[function]


def frames_of(traffic):
    return [each.frame for each in traffic]


@pytest.mark.conformance
@pytest.mark.parametrize("function, readonly", [("Cut", True), ("Rewrite", False)])
def test_the_whole_conversation_has_the_kernels_changes(service, backend, capture, iocs, function,
                                                        readonly):
    talk, other = Conversation(protocol=UDP), Conversation(40001, UDP)
    traffic = frames_of(flows.numbered([
        order(talk, 1), order(talk, 0), order(other, 1), order(talk, 1, side=1),
        order(talk, 1, BAD), order(talk, 0), order(other, 1), order(talk, 1, side=1)]))
    run = service.read(capture(traffic), captures=captures("hits"),
                       rules=[choosing(function, readonly=readonly, strings=iocs, history="1s")])
    assert service.frames("hits") == [edited(function, traffic[at]) for at in (0, 3, 4, 7)]
    counts = run.stats["rules"]["hits"]
    assert [counts[key] for key in ("packets", "from_history", "followed", "withheld")] == [
        1, 2, 1, 2]
    assert "2 packets of followed flows were left out" in run.stderr


@pytest.mark.conformance
@pytest.mark.parametrize("function", ["Cut", "Rewrite"])
def test_a_split_string_is_found_if_the_kernel_sends_its_end(service, backend, capture, iocs,
                                                             function):
    def split(talk, verdict):
        first, second, third = frames_of([talk.say(0, BAD[:5]), talk.say(0, BAD[5:]), talk.say(1)])
        return [frame[:49] + bytes([mark]) + frame[50:]
                for frame, mark in [(first, 1), (second, verdict), (third, 1)]]

    traffic = [*split(Conversation(), 1), *split(Conversation(40001), 0)]
    run = service.read(capture(traffic), captures=captures("hits"),
                       rules=[choosing(function, strings=iocs, history="1s")])
    assert service.frames("hits") == [edited(function, frame) for frame in traffic[:3]]
    assert run.stats["rules"]["hits"]["flows"] == 1 and "segments" not in run.stderr


def test_an_anonymised_conversation_has_no_real_address(gpucap, backend, capture, tmp_path):
    talk = Conversation()
    hello = flows.hello_for(flows.DOMAIN)
    source = capture(frames_of([*talk.open(), talk.say(0, hello), talk.say(1, b"secret"),
                                *talk.close()]))
    (tmp_path / "key").write_bytes(bytes(range(16)))
    words = ["--kernel", FILTERS / "anonymize.c", "--load-buffer=key=key", "--parallel"]
    alone = gpucap.filter(source, *words).capture.records
    run = gpucap.filter(source, *words, "--flow", "--history=10s",
                        "--domains", lists.write(tmp_path / "names", [flows.DOMAIN]))
    assert run.capture.records == alone and len(alone) == 8
    assert not any(packets.address("10.0.0.1") in each.data for each in alone)


def test_a_conversation_cut_to_headers_has_no_payload(gpucap, backend, capture):
    talk = Conversation()
    traffic = frames_of([*talk.open(), talk.say(0, b"secret"), talk.say(1, b"secret")])
    run = gpucap.filter(capture(traffic), "--kernel", FILTERS / "cut_to_headers.c", "--readonly",
                        "--flow", "tcp[tcpflags] = tcp-syn")
    assert [each.data for each in run.capture.records] == [frame[:54] for frame in traffic]


@pytest.mark.parametrize("function", ["Select", "Cut"])
def test_a_readonly_kernel_that_finds_its_own_packet_info(gpucap, backend, capture, function):
    talk = Conversation()
    traffic = frames_of([*talk.open(), talk.say(0, b"secret")])
    run = gpucap.filter(capture(traffic), "--kernel", KERNELS / "own_info.c", "--readonly",
                        "--function", function, "--flow", "tcp[tcpflags] = tcp-syn")
    assert [each.data for each in run.capture.records] == (
        traffic if function == "Select" else [traffic[0], traffic[3][:54]])


@pytest.mark.parametrize("readonly", [False, True])
def test_a_kernel_that_only_selects_begins_a_flow(service, backend, capture, readonly):
    talk = Conversation(protocol=UDP)
    traffic = frames_of(flows.numbered([order(talk, 0), order(talk, 1), order(talk, 0, side=1)]))
    run = service.read(capture(traffic), captures=captures("hits"),
                       rules=[choosing("Select", readonly=readonly, history="1s")])
    assert service.frames("hits") == traffic and "warning" not in run.stderr


@pytest.mark.parametrize("name, words", [
    ("tcp_flags.c", ["--function=Syn"]), ("sample_flows.c", ["--define=ONE_IN=1"])])
def test_the_examples_that_select_need_no_readonly(gpucap, capture, name, words):
    talk = Conversation()
    traffic = frames_of([*talk.open(), talk.say(1, b"followed")])
    run = gpucap.filter(capture(traffic), "--kernel", FILTERS / name, *words, "--flow",
                        "tcp[tcpflags] = tcp-syn")
    assert [each.data for each in run.capture.records] == traffic


def test_a_kernel_that_selects_sees_only_what_meets_the_conditions(gpucap, capture, tmp_path):
    talk = Conversation()
    traffic = frames_of([talk.say(0, urgent=True), talk.say(1), talk.say(0)])
    run = gpucap.filter(capture(traffic), "--kernel", KERNELS / "count.c", "--define=STEP=1",
                        "--zero-buffer=total=4", "--save-buffer=total=total", "--flow",
                        flows.URGENT)
    assert len(run.capture.records) == 3
    assert (tmp_path / "total").read_bytes() == struct.pack("=I", 1)


def test_a_kernel_that_edits_and_counts_cannot_have_other_conditions(gpucap, mixed, out):
    words = ["-r", mixed, "-w", out, "--kernel", KERNELS / "count_and_cut.c", "--flow",
             "--zero-buffer=total=4"]
    for check in ([], ["--check"]):
        assert "writes to its buffers" in gpucap.run(*words, *check, "udp", status=2).stderr
    assert not out.exists()
    assert max(len(each.data) for each in gpucap.run(*words).capture.records) == 42


def test_a_kernel_that_edits_only_on_this_back_end_leaks_nothing(service, backend, capture):
    talk = Conversation(protocol=UDP)
    traffic = frames_of(flows.numbered([order(talk, 0), order(talk, 1), order(talk, 0),
                                        order(talk, 1)]))
    run = service.read(capture(traffic), captures=captures("hits"),
                       rules=[choosing("CutUnseen", readonly=True, history="1s")])
    assert service.frames("hits") == [traffic[1][:54], traffic[3][:54]]
    assert run.stats["rules"]["hits"]["withheld"] == 2


@pytest.mark.conformance
def test_a_kernel_that_cuts_only_on_a_gpu_cuts_the_whole_flow_there(service, backend, capture,
                                                                    iocs):
    talk = Conversation(protocol=UDP)
    traffic = frames_of(flows.numbered([order(talk, 1, bytes(99)), order(talk, 1, BAD),
                                        order(talk, 1, bytes(99))]))
    service.read(capture(traffic), captures=captures("hits"),
                 rules=[choosing("CutOnGpus", readonly=True, strings=iocs, history="1s")])
    assert service.frames("hits") == [each if backend == "cpu" else each[:54] for each in traffic]


def test_every_kernels_version_of_large_packets_fits_the_history(service, capture, iocs):
    talk = Conversation(protocol=UDP)
    traffic = frames_of(flows.numbered([order(talk, 1, bytes(60000))] * 100 +
                                       [order(talk, 1, BAD)]))
    rules = [choosing("Rewrite", stamp, name=name, to=[name], strings=iocs, history="1s")
             for stamp, name in enumerate(FOUR)]
    service.read(capture(traffic), history_buffer="32M", captures=captures(*FOUR), rules=rules)
    for stamp, name in enumerate(FOUR):
        pcap.assert_same(service.frames(name), [edited("Rewrite", each, stamp) for each in traffic])


@pytest.mark.parametrize("function", ["Select", "Rewrite"])
def test_a_flow_goes_where_its_first_packet_was_sent(service, backend, capture, iocs, function):
    talks = [Conversation(40000 + n, UDP) for n in range(4)]
    traffic = frames_of(flows.numbered(
        [order(talk, 1) for talk in talks] +
        [order(talk, 1 << n, BAD) for n, talk in enumerate(talks)] +
        [order(talk, 15, text, side=1) for text in (b"", BAD) for talk in talks]))
    service.read(capture(traffic), captures=captures(*FOUR),
                 rules=[choosing(function, to=FOUR, history="1s", strings=iocs)])
    for n, name in enumerate(FOUR):
        assert service.frames(name) == [edited(function, each) for each in traffic[n::4]]


def test_a_flow_keeps_its_destination_when_a_reload_changes_the_list(service, memif):
    first, second = Conversation(protocol=UDP), Conversation(40001, UDP)
    service.start(memif, captures=captures(*FOUR), rules=[choosing("Select", to=["a", "b"])])
    sent = tell(service, memif, order(first, 1), order(second, 2))
    for to in (["c", "b", "a"], ["c", "d", "a"]):
        service.reload(captures=captures(*FOUR), rules=[choosing("Select", to=to)])
        sent += tell(service, memif, order(first, 0, to[1].encode()),
                     order(second, 0, to[1].encode()))
    service.stop()
    assert [service.frames(name) for name in FOUR] == [sent[::2], sent[1:4:2], [], sent[5:]]


def test_history_from_before_a_kernel_changed_is_withheld(service, memif, iocs):
    def settings(function, stamp):
        return dict(captures=captures("hits"), history_buffer="4M",
                    rules=[choosing(function, stamp, strings=iocs, history="1h")])

    talk = Conversation(protocol=UDP)
    service.start(memif, **settings("Select", 1))
    for stamp in (1, 2):
        tell(service, memif, order(talk, 1))
        service.reload(**settings("Rewrite", stamp))
    sent = tell(service, memif, order(talk, 1, b"kept"))
    service.reload(**settings("Rewrite", 2))
    sent += tell(service, memif, order(talk, 1, BAD))
    assert service.stop().stats["rules"]["hits"]["withheld"] == 2
    assert service.frames("hits") == [edited("Rewrite", each, 2) for each in sent]


@pytest.mark.parametrize("function, keys, is_kept", [
    ("Rewrite", {}, False), ("Cut", dict(readonly=True), False),
    ("Select", dict(readonly=True, on_filter_fault="drop"), False),
    ("Select", dict(readonly=True), True)], ids=str)
def test_followed_packets_of_a_rule_that_is_set_aside(service, memif, second_memif, backend, iocs,
                                                      function, keys, is_kept):
    talk = Conversation(protocol=UDP)
    service.start(memif, second_memif, captures=captures("hits"),
                  rules=[choosing(function, strings=iocs, to=["hits", "tap1"], **keys)])
    service.wait_for_link("tap1")
    first = order(talk, 3, BAD).frame
    service.deliver(memif, [first])
    later = tell(service, memif, order(talk, POISON | 3, BAD))
    later += tell(service, memif, *(order(talk, 3, side=1) for _ in range(50)))
    stats = service.stop().stats
    assert service.frames("hits") == [edited(function, first)] + later * is_kept
    assert stats["destinations"]["tap1"]["sent"] == 1 and stats["rules"]["hits"]["unjudged"] == 51
    assert stats["dropped"]["filter_fault"] == 51 * (not is_kept)


def test_a_readonly_kernel_that_cuts_records_nothing_once_it_is_set_aside(service, memif):
    talk = Conversation(protocol=UDP)
    service.start(memif, captures=captures("hits"),
                  rules=[choosing("Cut", readonly=True, flow=False)])
    tell(service, memif, order(talk, POISON | 1), order(talk, 1))
    assert service.stop().stats["dropped"]["filter_fault"] == 2 and not service.frames("hits")
