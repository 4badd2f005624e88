"""`strip` on a tunnel whose outer packets are in fragments."""

import time

import pytest

from support import conversations, corpus, flows, mirrors, packets, pcap, recordings, tshark
from support.flows import MS, Conversation
from support.mirrors import fragmented, in_vxlan
from support.packets import DOT1Q, UDP
from support.programs import dropped
from support.service import captures, rule

FRAME = packets.numbered(1, 700)
PARTS = fragmented(in_vxlan(FRAME, 7), 256)
MEMBERS = ["a", "b", "c"]


def stripped(gpucap, source, *arguments):
    run = gpucap.filter(source, "--strip", *arguments)
    assert run.stats["kept"] == len(pcap.records(source)) and not dropped(run.stats)
    return [each.data for each in run.capture.records]


@pytest.mark.parametrize("keys", [{}, dict(flow=True, history="1s")], ids=["plain", "history"])
def test_each_member_gets_its_flows_whole_frames(service, capture, backend, keys):
    traffic, frames = conversations.in_fragmented_tunnels(len(keys), 1500)
    stats = service.read(capture(frames), history_buffer="32M",
                         captures=captures("all", *MEMBERS, strip=True),
                         groups=[dict(name="ids", members=MEMBERS)],
                         rules=[dict(name="all", to=["all", "ids"]) | keys]).stats
    assert stats["destinations"]["all"]["sent"] == len(frames) > 2 * len(traffic)
    pcap.assert_same(service.frames("all"), [each.frame for each in traffic])
    for name in MEMBERS:
        pcap.assert_same(service.frames(name), [
            each.frame for each in traffic if mirrors.member(each.key, MEMBERS) == name], name)


def test_the_frame_has_its_last_fragments_time_and_its_own_length(gpucap, capture):
    source = capture(PARTS)
    assert gpucap.filter(source, "--strip", "-s", 99).capture.records == [
        pcap.Record(pcap.records(source)[-1].time_ns, len(FRAME), FRAME[:99])]


def test_each_copy_is_joined_unless_dedup_removes_it(gpucap, capture):
    source = capture([part for part in PARTS for _ in range(2)])
    assert stripped(gpucap, source) == [FRAME] * 2
    once = gpucap.filter(source, "--strip", "--dedup", "10ms").capture.records
    assert [each.data for each in once] == [FRAME]


def test_an_identification_that_is_used_again_mixes_nothing(gpucap, capture):
    """The first packet has lost its last fragment."""
    other = packets.numbered(2, 700)[:-1] + b"!"
    source = capture(PARTS[:-1] + fragmented(in_vxlan(other, 7), 256))
    assert stripped(gpucap, source) == [other, *PARTS[:-1]]


def checked(number, hosts=packets.HOSTS):
    """A frame that ends in its number, and has a right checksum."""
    frame = Conversation(9, UDP, hosts).say(0, bytes(600) + bytes([number])).frame
    return packets.with_udp_checksum(frame)


@pytest.mark.parametrize("hosts", [packets.HOSTS, packets.HOSTS6], ids=["ipv4", "ipv6"])
def test_a_checksum_tells_a_fragment_that_is_left_over(gpucap, capture, hosts):
    inner = [checked(number, hosts) for number in range(9)]
    parts = [part for frame in inner for part in fragmented(in_vxlan(frame, 7), 512)][1:]
    assert stripped(gpucap, capture(parts)) == [parts[0], *inner[1:]]


def test_so_does_the_tunnels_own(gpucap, capture):
    inner = [FRAME[:-1] + bytes([number]) for number in range(9)]
    parts = [part for frame in inner
             for part in fragmented(packets.with_udp_checksum(in_vxlan(frame, 7)), 512)][1:]
    assert stripped(gpucap, capture(parts)) == [parts[0], *inner[1:]]


def test_the_packet_after_a_left_over_fragment_is_still_joined(gpucap, capture):
    left = fragmented(in_vxlan(checked(1), 7), 256)[-1]
    source = capture([left, *fragmented(in_vxlan(checked(2), 7), 256)])
    assert stripped(gpucap, source) == [left, checked(2)]


def test_a_mix_that_looks_in_order_is_told_too(gpucap, capture):
    """The sender puts the last fragment first, and has one identification."""
    one, two, three = (fragmented(in_vxlan(checked(number), 7), 512)[::-1] for number in (1, 2, 3))
    assert stripped(gpucap, capture(one + two[1:] + three)) == [checked(1), two[1], checked(3)]


def test_a_step_back_in_time_joins_nothing(gpucap, capture):
    times = [pcap.START_NS + 2000 * MS * (at == 0) for at in range(len(PARTS))]
    assert stripped(gpucap, capture(
        list(map(pcap.Record, times, map(len, PARTS), PARTS)))) == PARTS


def test_a_right_outer_checksum_vouches_for_a_wrong_inner_one(gpucap, capture):
    frame = checked(1)[:-1] + b"!"
    parts = fragmented(packets.with_udp_checksum(in_vxlan(frame, 7)), 256)
    assert stripped(gpucap, capture(parts[::-1])) == [frame]


def test_a_full_transmit_queue_keeps_its_joined_frames_to_itself(memif, service):
    """Nobody drains the rings, of which each holds 1,023 frames."""
    service.write(ports=[dict(name="tap", device=memif.device, queues=2), dict(
        name="exit", device="net_ring0", receive=False, transmit_queues=2, strip=True)],
        rules=[dict(name="all", to=["exit"])], buffer="32M", filter_timeout="60s")
    service.launch().wait_for_message("listening on")
    memif.connect(2)
    memif.send(packets.series(6000), queue=1)
    service.wait_for_stats(lambda stats: stats["kept"] == 6000, "their verdicts")
    memif.send(PARTS, queue=1)
    service.wait_for_stats(lambda stats: stats["kept"] == 6000 + len(PARTS), "their verdicts")
    memif.send(packets.series(5), queue=0)
    service.wait_for_stats(lambda stats: stats["kept"] == 6005 + len(PARTS), "their verdicts")
    port = service.stop(status=1).stats["destinations"]["exit"]
    assert port["sent"] == 1023 + len(PARTS) - 1 + 5


@pytest.mark.parametrize("wrap", [
    lambda frame, number: mirrors.tagged(frame, (DOT1Q, number)),
    lambda frame, number: mirrors.outer(frame, UDP, packets.geneve(number, frame), 1)],
    ids=["vlan", "tunnel"])
def test_two_networks_fragments_stay_apart(gpucap, capture, wrap):
    inner = [FRAME[:60] + bytes([number]) * 640 for number in (1, 2)]
    one, other = ([wrap(part, frame[-1]) for part in fragmented(in_vxlan(frame, 7), 512)]
                  for frame in inner)
    assert stripped(gpucap, capture([one[0], other[0], one[1], other[1]])) == inner


def test_the_frame_may_be_longer_than_the_inputs_snaplen(gpucap, capture):
    frame = packets.numbered(1, 4000)
    assert stripped(gpucap, capture(fragmented(in_vxlan(frame), 1480), snaplen=1514)) == [frame]


def test_a_group_keeps_three_layers_of_fragments_together(service, capture):
    inner = [each.frame for number in range(20) for each in Conversation(number + 1, UDP).fragments(
        0, number, [bytes(800)] * 2)[::-1]]
    middle = [part for number, frame in enumerate(inner)
              for part in fragmented(in_vxlan(frame, number), 512)]
    source = capture([part for number, frame in enumerate(middle)
                      for part in fragmented(mirrors.in_erspan(frame, number), 256)])
    stats = service.read(source, captures=captures(*MEMBERS, strip=True),
                         groups=[dict(name="ids", members=MEMBERS)],
                         rules=[dict(name="all", to=["ids"])]).stats
    assert stats["balancing"]["lone_fragments"] == 0
    assert sorted(frame for name in MEMBERS for frame in service.frames(name)) == sorted(inner)


def test_waiting_fragments_do_not_hold_up_a_ports_history(service, memif, second_memif, iocs):
    service.start(memif, second_memif, history_buffer="32M", ports=[
        dict(name="tap", device=memif.device),
        dict(name="out", device=second_memif.device, receive=False, strip=True)], rules=[
        dict(name="hits", strings=iocs, flow=True, history="1h", to=["out"]),
        dict(name="tunnel", match="host 192.0.2.1", to=["out"])])
    service.wait_for_link("out")
    talk = Conversation()
    frames = flows.tell(service, memif, *(talk.say(0, b"x") for _ in range(3000)))
    frames.append(talk.say(0, flows.BAD).frame)
    lone = [part for number in range(700) for part in fragmented(in_vxlan(FRAME, number), 256)[1:]]
    memif.send(lone + frames[-1:])
    assert second_memif.receive(1) == frames[:1]


def test_a_loss_behind_joined_frames_has_its_own_time(service, memif, disk):
    def lost():
        return dropped(service.stats()["destinations"]["all"])

    slow = disk("ext4", 200)
    service.start(memif, rules=[rule("all")], captures=[
        dict(name="all", path=slow.path / "all.pcap", strip=True, rotate_size="1G")])
    parts = [part for number in range(1000)
             for part in fragmented(in_vxlan(packets.numbered(1, 1400), number), 1000)]
    service.deliver(memif, PARTS)
    with slow.stalled():
        service.wait_for(lambda: (memif.flood(parts, 4), lost())[1], "a loss")
        service.wait_for_stats(lambda stats: not stats["in_flight"], "the rest")
        before, later_ns = lost(), time.time_ns()
        memif.send(parts)
        service.wait_for(lambda: lost() > before, "a later loss")
    service.settle(0)
    service.stop()
    assert "queue_full" in service.ctl("-c", service.path, "extract", "all", "port 1", "--from",
                                       recordings.epoch(later_ns), "-w", "none.pcap").stderr


@pytest.mark.parametrize("gap_ms, expected", [(1000, [FRAME]), (1001, PARTS)])
def test_fragments_wait_for_a_second(gpucap, capture, gap_ms, expected):
    times = [pcap.START_NS + gap_ms * MS * (at > 0) for at in range(len(PARTS))]
    assert stripped(gpucap, capture(
        list(map(pcap.Record, times, map(len, PARTS), PARTS)))) == expected


def test_what_cannot_be_joined_stays_as_it_is(gpucap, capture):
    whole = in_vxlan(packets.numbered(3, 9000), 8)
    overlapping = fragmented(in_vxlan(FRAME, 9), 256)[:1] + fragmented(in_vxlan(FRAME, 9), 248)[1:]
    for frames in PARTS[1:], PARTS[::2], fragmented(whole, 128), overlapping:
        assert sorted(stripped(gpucap, capture(frames))) == sorted(frames)
    records = [pcap.cut(each, 200) for each in pcap.as_records(PARTS)]
    assert gpucap.filter(capture(records), "--strip").capture.records == records


@pytest.mark.parametrize("hosts", [packets.HOSTS[:2], packets.HOSTS6[:2]], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("order", [1, -1])
def test_fragments_that_are_no_tunnels_are_left_to_the_ids(gpucap, capture, hosts, order):
    parts = Conversation(9, UDP, hosts).fragments(0, 7, [bytes(16), bytes(64), b"end"])
    frames = [each.frame for each in parts[::order]] + [FRAME]
    assert stripped(gpucap, capture(list(map(in_vxlan, frames)))) == frames


def test_fragments_that_come_two_receive_rings_late_are_joined(gpucap, capture):
    inner = packets.series(8192, size=300)
    firsts, lasts = zip(*(fragmented(in_vxlan(frame, number), 256)
                          for number, frame in enumerate(inner)))
    pcap.assert_same(stripped(gpucap, capture(firsts + lasts)), inner)


def test_a_flood_of_lone_fragments_loses_nothing(gpucap, capture):
    lone = [fragmented(in_vxlan(FRAME, number), 256)[1] for number in range(10, 20_000)]
    got = stripped(gpucap, capture([*lone, *PARTS]))
    assert got.index(FRAME) > len(lone) - 16384
    got.remove(FRAME)
    pcap.assert_same(got, lone)


@pytest.mark.races
def test_a_lone_fragment_outlasts_a_quiet_link_a_reload_and_a_stop(service, memif):
    def keys(name):
        return dict(captures=captures(name, strip=True), rules=[rule(name)])

    service.start(memif, **keys("one"))
    assert service.deliver(memif, PARTS[:1])["destinations"]["one"]["sent"] == 1
    flows.tell(service, memif, flows.Packet(PARTS[1]))
    service.reload(**keys("two"))
    flows.tell(service, memif, flows.Packet(PARTS[2]))
    assert not dropped(service.stop().stats)
    assert (service.frames("one"), service.frames("two")) == (PARTS[:2], PARTS[2:])


def test_an_event_names_no_file_that_lacks_its_packet(service, capture):
    inner = packets.series(3000, size=700)
    carried = [(frame, part) for number, frame in enumerate(inner) for part in fragmented(
        in_vxlan(frame, number), 1600 if number % 1000 else 256)]
    service.read(capture([part for _, part in carried]), rules=[rule("all", event=True)],
                 captures=captures("all", strip=True, rotate_size="64K"))
    filed = [(event["file"], frame) for event, (frame, _) in zip(
        service.events("match"), carried, strict=True) if "file" in event]
    contents = {name: pcap.frames(name) for name in dict(filed)}
    assert len(contents) > 10 and all(frame in contents[name] for name, frame in filed)


def test_tshark_finds_the_same_in_the_public_captures_fragments(gpucap, capture, tmp_path):
    def contents(path):
        return [each for each in tshark.fields(path, "tcp.seq_raw", "tcp.payload") if each[0]]

    frames = corpus.frames_by_link()[pcap.ETHERNET]
    parts = tshark.fields(capture(frames), "ip.flags.mf", "ip.frag_offset")
    source = capture(frames := [frame for frame, (more, offset) in zip(frames, parts)
                                if set(more + offset) - tshark.ZEROS])
    inner = stripped(gpucap, source)
    assert len(inner) < len(frames) - 30
    after = contents(pcap.write(tmp_path / "inner.pcap", inner))
    assert len(after) > 30 and sorted(after) == sorted(contents(source))
