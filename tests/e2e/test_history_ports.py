"""A rule's history on its ports."""

import pytest

from support import flows, links, mirrors, pcap
from support.flows import BAD, Conversation, tell
from support.programs import FILTERS, dropped
from support.service import captures

WARNING = "an IDS will miss the handshake"


@pytest.fixture
def start(service, memif, second_memif, iocs):
    def begin(*others, **keys):
        service.start(memif, second_memif, history_buffer="32M", rules=[
            dict(name="hits", strings=iocs, flow=True, history="1h", to=["tap1"]) | keys, *others])
        service.wait_for_link("tap1")

    return begin


def test_it_comes_just_before_the_match_and_nothing_comes_twice(service, memif, second_memif,
                                                                backend, start):
    talk, other = Conversation(), Conversation(40001)
    start(dict(name="urgent", match=flows.URGENT, to=["tap1"]))
    frames = tell(service, memif, *talk.open(), talk.say(0, b"early", urgent=True),
                  other.say(0, urgent=True), talk.say(1, b"more"))
    assert second_memif.receive(2) == frames[3:5]
    frames += tell(service, memif, other.say(0, b"a", urgent=True), talk.say(0, BAD),
                   other.say(0, b"b", urgent=True), talk.say(1))
    assert second_memif.receive(8) == [frames[at] for at in (6, 0, 1, 2, 5, 7, 8, 9)]
    stats = service.stop().stats
    assert stats["kept"] == stats["destinations"]["tap1"]["sent"] == 10
    assert WARNING not in service.run.stderr


@pytest.mark.races
def test_a_long_history_goes_at_the_ports_pace_and_lets_other_flows_pass(service, memif,
                                                                         second_memif, start):
    """It is several times what the port can queue, and nobody reads the port at first."""
    talk, other = Conversation(), Conversation(40001)
    start(*(dict(name=name, match=flows.URGENT, to=["tap1"]) for name in ("urgent", "again")))
    frames = tell(service, memif, *(talk.say(number % 2, b"x" * 10) for number in range(20000)))
    assert tell(service, memif, other.say(0, b"a", urgent=True)) == second_memif.receive(1)
    frames += tell(service, memif, talk.say(0, BAD))
    passer, last = tell(service, memif, other.say(0, urgent=True), talk.say(1, b"last"))
    got = second_memif.receive(len(frames) + 2)
    assert got.index(passer) < 4000
    got.remove(passer)
    pcap.assert_same(got, [*frames, last])
    assert dropped(service.stop().stats["destinations"]["tap1"]) == 0


def test_a_flow_stays_on_the_transmit_queue_of_its_history(service, memif, iocs, tmp_path):
    files, talk = [tmp_path / f"queue{number}.pcap" for number in range(2)], Conversation()
    service.write(history_buffer="8M", ports=[
        dict(name="tap", device=memif.device, queues=2),
        dict(name="out", device=f"net_pcap0,tx_pcap={files[0]},tx_pcap={files[1]}", receive=False,
             transmit_queues=2)],
        rules=[dict(name="hits", strings=iocs, flow=True, history="1h", to=["out"])])
    service.launch().wait_for_message("listening on")
    memif.connect(2)
    frames = [talk.say(0, each).frame for each in [b"early"] * 3000 + [BAD, b"late"]]
    for count, part in [(3001, frames[:-1]), (3002, frames[-1:])]:
        memif.send(part, queue=1)
        service.settle(count)
    service.stop()
    pcap.assert_same(pcap.frames(files[0]), frames)


def test_from_a_file_each_member_gets_the_kernels_bytes_stripped(gpucap, namespace, timed, iocs):
    outs = {name: links.Veth(gpucap, namespace, name) for name in "ab"}
    talks = [Conversation(port) for port in range(1, 9)]
    traffic = [each for talk in talks for each in [*talk.open(), talk.say(1, b"x" * 99)]]
    traffic += [talk.say(0, BAD) for talk in talks]
    source = pcap.write(gpucap.folder / "in.pcap",
                        [mirrors.in_vxlan(each.frame) for each in traffic])
    gpucap.run("-r", source, "--strings", iocs, "--flow", "--history", "1s", "--strip", "--balance",
               "--forward", "a", "--forward", "b", "--kernel", FILTERS / "cut_to_headers.c",
               prefix=namespace.prefix)
    for name, out in outs.items():
        share = [each.frame[:54] for talk in talks if mirrors.member(talk.key, outs) == name
                 for each in traffic if each.key == talk.key]
        assert share and out.receive(len(share)) == share


def test_a_port_that_a_reload_adds_gets_what_came_before(service, memif, second_memif, iocs):
    def keys(to):
        return dict(history_buffer="8M", captures=captures("file"), rules=[
            dict(name="hits", strings=iocs, flow=True, history="1h", to=to)])

    talk = Conversation()
    service.start(memif, second_memif, **keys(["file"]))
    service.wait_for_link("tap1")
    frames = tell(service, memif, *talk.open())
    service.reload(**keys(["file", "tap1"]))
    frames += tell(service, memif, talk.say(0, BAD))
    assert second_memif.receive(4) == frames


def test_a_port_with_no_history_is_warned_of(service, start):
    start(history=None)
    assert WARNING in service.run.stderr
