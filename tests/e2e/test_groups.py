"""Destinations that give each flow to one member."""

import itertools
import struct

import pytest

from support import flows, links, mirrors, packets, pcap
from support.flows import Conversation, tell
from support.packets import UDP
from support.programs import KERNELS, dropped
from support.service import captures

MEMBERS = ["a", "b", "c", "d"]


def grouped(names, **keys):
    return dict(captures=captures(*names), groups=[dict(name="ids", members=names)],
                rules=[dict(name="all", to=["ids"]) | keys])


def owners(service, source, names):
    service.read(source, **grouped(names))
    found = {frame: name for name in names for frame in service.frames(name)}
    for path in service.folder.glob("?.pcap*"):
        path.unlink()
    return found


def talks(count, protocol=UDP):
    return [Conversation(1024 + number, protocol) for number in range(count)]


def test_shares_are_even_and_only_one_members_flows_move(service, capture, backend):
    """Between just two hosts, with ports that count up."""
    frame = packets.numbered(0)
    source = capture([frame[:34] + struct.pack("!HH", 1024 + number // 2, 80 + number % 2) +
                      frame[38:] for number in range(100000)])
    before = owners(service, source, MEMBERS)
    shares = [list(before.values()).count(name) for name in MEMBERS]
    assert sum(shares) == 100000 and max(shares) <= 1.05 * min(shares)
    after = owners(service, source, ["e", *MEMBERS[::-1]])
    moved = [name for frame, name in after.items() if name != before[frame]]
    assert set(moved) == {"e"} and 19000 < len(moved) < 21000
    alike = [f"suricata3565-{number}" for number in (2, 4, 6)]
    shares = list(map(list(owners(service, source, alike).values()).count, alike))
    assert max(shares) <= 1.05 * min(shares)


def tunnel_fragments(frame, identification):
    return list(map(flows.Packet, mirrors.fragmented(mirrors.in_vxlan(frame), 104, identification)))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_a_tunnels_fragments_go_with_the_flow_inside(service, timed, backend, order):
    inside = talks(40)
    traffic = [tunnel_fragments(talk.say(0, bytes(200)).frame, number)[at]
               for at in order for number, talk in enumerate(inside)]
    service.read(timed(traffic), **grouped(MEMBERS))
    for name in MEMBERS:
        assert sorted(flows.numbers(service.frames(name))) == [
            at for at in range(120) if mirrors.member(inside[at % 40].key, MEMBERS) == name]


@pytest.mark.parametrize("inner, outer", [*itertools.product([1, -1], repeat=2)])
def test_so_do_fragments_inside_such_fragments(service, timed, inner, outer):
    inside = talks(20)
    traffic = [part._replace(key=talk.key) for number, talk in enumerate(inside)
               for at, each in enumerate(talk.fragments(0, number, [bytes(200)] * 2)[::inner])
               for part in tunnel_fragments(each.frame, 2 * number + at)[::outer]]
    stats = service.read(timed(traffic), **grouped(MEMBERS)).stats
    assert {number: name for name in MEMBERS for number in flows.numbers(service.frames(name))} == {
        number: mirrors.member(each.key, MEMBERS) for number, each in enumerate(traffic)}
    assert stats["balancing"]["lone_fragments"] == 0


def test_only_an_ipv6_datagrams_first_fragment_tells_its_protocol(service, timed):
    inside = [Conversation(port, UDP, packets.HOSTS6) for port in range(1, 21)]
    traffic = []
    for number, talk in enumerate(inside):
        first, last = talk.fragments(0, number, [bytes(16), b"end"])
        traffic += [last._replace(frame=last.frame[:54] + b"\x3b" + last.frame[55:]), first]
    service.read(timed(traffic), **grouped(MEMBERS))
    assert {number: name for name in MEMBERS for number in flows.numbers(service.frames(name))} == {
        number: mirrors.member(each.key, MEMBERS) for number, each in enumerate(traffic)}


def test_a_fragment_finds_its_member_though_its_first_is_not_kept(service, timed, iocs):
    inside = talks(20)
    traffic = [each for number, talk in enumerate(inside) for each in talk.fragments(
        0, number, [bytes(16), flows.BAD])[::1 if number % 2 else -1] if number or each.payload[0]]
    stats = service.read(timed(traffic), **grouped(MEMBERS, strings=iocs)).stats
    got = {traffic[number].key: name for name in MEMBERS
           for number in flows.numbers(service.frames(name))}
    assert stats["kept"] == len(got) == 20 and stats["balancing"]["lone_fragments"] == 1
    assert all(got[talk.key] == mirrors.member(talk.key, MEMBERS) for talk in inside[1:])


def test_a_mirrors_copies_of_fragments_do_not_make_a_datagram_whole(service, timed):
    traffic = [each for number, talk in enumerate(talks(20)) for each in talk.fragments(
        0, number, [bytes(16), bytes(64), bytes(64)])[::-1] for _ in range(2)]
    service.read(timed(traffic, [at // 2 * 15 for at in range(120)]), **grouped(MEMBERS))
    assert {number: name for name in MEMBERS for number in flows.numbers(service.frames(name))} == {
        number: mirrors.member(each.key, MEMBERS) for number, each in enumerate(traffic)}


def test_an_early_fragment_reaches_a_member_once_by_two_ways(service, timed, iocs):
    keys = grouped(["a"])
    keys["rules"] += [dict(name="direct", strings=iocs, flow=True, to=["a"])]
    service.read(timed(talks(1)[0].fragments(0, 7, [flows.BAD + bytes(4), b"end"])[::-1]), **keys)
    assert flows.numbers(service.frames("a")) == [0, 1]


def test_a_member_that_is_down_at_the_start_gets_nothing(gpucap, namespace, capture):
    up, _ = (links.Veth(gpucap, namespace, name) for name in "ab")
    namespace.ip("link", "set", "b-far", "down")
    frames = [talk.say(0).frame for talk in talks(60)]
    gpucap.run("-r", capture(frames), "--balance", "--forward", "a", "--forward", "b",
               prefix=up.prefix)
    assert up.receive(60) == frames


@pytest.mark.races
def test_a_waiting_fragment_is_not_lost_to_a_reload_or_a_stop(service, memif):
    lone = [Conversation(1, UDP).fragments(0, number, [bytes(16), b"end"])[1] for number in (1, 2)]
    service.start(memif, **grouped(MEMBERS))
    tell(service, memif, lone[0])
    service.wait_for_stats(lambda stats: stats["balancing"]["waiting_fragments"], "it to wait")
    service.reload(**grouped(MEMBERS[:2]))
    tell(service, memif, lone[1])
    assert service.stop().stats["balancing"] == dict(waiting_fragments=0, lone_fragments=2)
    assert sorted(frame for name in MEMBERS for frame in service.frames(name)) == [
        each.frame for each in lone]


def test_a_port_that_is_down_gives_up_only_its_own_flows(gpucap, veth, namespace):
    outs = {name: links.Veth(gpucap, namespace, name) for name in MEMBERS[:3]}
    run = veth.listen("--balance", *(word for name in outs for word in ("--forward", name)))
    traffic = [talk.say(0) for talk in talks(60)]

    def check(names):
        veth.send([each.frame for each in traffic])
        for name in names:
            share = [each.frame for each in traffic if mirrors.member(each.key, names) == name]
            assert outs[name].receive(len(share)) == share

    check("abc")
    namespace.ip("link", "set", "b-far", "down")
    run.wait_for_message("b: link is down")
    check("ac")
    namespace.bring_up("b-far")
    outs["b"]._receiver = namespace.packet_socket("b-far", receive=True)
    run.wait_for_message("b: link is up")
    check("abc")
    assert sum(each["sent"] for each in run.stop().stats["destinations"].values()) == 180


def test_a_capture_on_a_full_disk_is_passed_over_until_it_has_room(service, memif, disk):
    small = disk("tmpfs", 1)
    keys = grouped(MEMBERS[:2])
    keys["captures"][1]["path"] = small.path / "b.pcap"
    service.start(memif, **keys)
    frames = [talk.say(0, bytes(1000)).frame for talk in talks(100)]

    def gains():
        before = service.stats()["destinations"]
        after = service.deliver(memif, frames)["destinations"]
        return [after[name]["sent"] - before[name]["sent"] for name in "ab"]

    usual = gains()
    ballast = small.fill()
    service.wait_for(lambda: gains() == [100, 0], "a to take all")
    ballast.unlink()
    service.wait_for(lambda: gains() == usual, "b to take its share again")
    assert dropped(service.stats()["destinations"]["a"]) == 0


def test_a_kernels_bit_and_an_events_file_can_stand_for_a_group(service, timed):
    inside = talks(20)
    traffic = [talk.say(0, struct.pack("!II", 0, 0x80000000 | 1 + number % 2))
               for number, talk in enumerate(inside)]
    keys = grouped(MEMBERS, kernel=KERNELS / "route.c", to=["ids", "other"], event=True)
    keys["captures"] += captures("other")
    service.read(timed(traffic), **keys)
    assert flows.numbers(service.frames("other")) == list(range(1, 20, 2))
    for number, event in list(enumerate(service.events("match")))[::2]:
        assert event["capture"] == mirrors.member(inside[number].key, MEMBERS)
        assert number in flows.numbers(pcap.frames(event["file"]))


@pytest.mark.parametrize("groups, complaint", [
    ([dict(name="ids")], "it needs members"), ([dict(name="ids", members=[])], "it needs members"),
    ([dict(name="ids", members=["a", "a"])], '"a" is named twice'),
    ([dict(name="ids", members=["z"])], 'no destination "z"'),
    ([dict(name="ids", members=["ids"])], "a member is a port or a capture"),
    ([dict(name="a", members=["b"])], 'named "a" already'),
    ([dict(name=f"g{number}", members=["a"]) for number in range(9)], "at most 8 groups")])
def test_a_bad_group_is_refused(service, memif, groups, complaint):
    service.use(memif)
    assert complaint in service.check(**grouped(MEMBERS) | dict(groups=groups), status=2).stderr


def test_balance_needs_ports(gpucap, mixed):
    assert "--balance needs --forward" in gpucap.filter(mixed, "--balance", status=2).stderr
