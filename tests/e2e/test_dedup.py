"""What counts as a copy, and which rules are spared it."""

import random

import pytest

from support import flows, links, lists, mirrors, packets, pcap
from support.flows import BAD, DOMAIN, Conversation, hello_for, kept, tell
from support.packets import DOT1Q, IPV4, IPV6, TCP, UDP
from support.service import captures, rule


def segment(payload=b"x" * 50, **keys):
    return packets.ethernet(IPV4, packets.ipv4(TCP, packets.tcp(1, 2, payload=payload), **keys))


def on_vlan(packet, vlan=5):
    return packet._replace(frame=mirrors.tagged(packet.frame, (DOT1Q, vlan)))


@pytest.mark.conformance
@pytest.mark.parametrize("first", [
    segment(), packets.ethernet(IPV6, packets.ipv6(UDP, packets.udp(1, 2, b"x" * 51))),
    packets.ethernet(packets.ARP, packets.arp())], ids=["ipv4", "ipv6", "arp"])
def test_only_the_wrapping_and_the_hop_may_differ(gpucap, capture, backend, first):
    """Every other byte of the packet is changed in turn."""
    copies = [wrap(mirrors.routed(first), 1) for wrap in mirrors.ways_for(first).values()]
    copies += [first + bytes(9), first + b"\xde\xad\xbe\xef"]
    spared = {IPV4: (22, 24, 25), IPV6: (21,)}.get(mirrors.ether_type(first), ())
    others = [first[:at] + bytes([first[at] ^ 0x40]) + first[at + 1:]
              for at in range(12, len(first)) if at not in spared]
    run = gpucap.filter(capture([first, *copies, *others]), "--dedup", "10ms")
    assert [each.data for each in run.capture.records] == [first, *others]
    assert run.stats["duplicates"] == run.stats["filtered"] == len(copies)
    assert f"duplicates among those filtered: {len(copies)}" in run.stderr


def test_a_retransmission_is_kept(gpucap, timed):
    traffic = [flows.Packet(segment(identification=number)) for number in (1, 2, 2, 2, 2, 2, 2)]
    source = timed(traffic, [0, 0, 6, 10, 11, 17, 200])
    assert kept(gpucap.filter(source, "--dedup", "10ms")) == [0, 1, 4, 6]


def test_flow_key_tells_copies_apart(gpucap, timed):
    source = timed([on_vlan(flows.Packet(segment()), vlan) for vlan in (5, 6, 5)])
    assert kept(gpucap.filter(source, "--dedup", "10ms", "--flow-key", "vlan")) == [0, 1]


def test_memory_is_bounded_and_says_what_it_forgot(gpucap, capture):
    frames = packets.series(70000)
    records = [pcap.Record(pcap.START_NS, 64, each) for each in frames + frames[-1:] + frames[:1]]
    run = gpucap.filter(capture(records), "--dedup", "100us")
    assert (run.stats["duplicates"], run.stats["dedup_evictions"]) == (1, 70001 - 65536)
    assert "duplicates may have been kept" in run.stderr


def test_a_rule_that_only_the_copy_meets_still_gets_it(service, timed, tmp_path, iocs):
    talk, greeter = Conversation(), Conversation(40001)
    hello = hello_for(DOMAIN, 1700)
    plain = [*talk.open(), talk.say(0, BAD[:5]), talk.say(0, BAD[5:]), talk.say(1, b"after"),
             greeter.say(0, hello[:1400]), greeter.say(0, hello[1400:])]
    names = ["all", "tagged", "either", "followed", "history", "named"]
    follows = dict(match="vlan", strings=iocs, flow=True)
    service.read(timed([copy for each in plain for copy in (each, on_vlan(each))]), dedup="10ms",
                 captures=captures(*names), rules=[
                     rule("all"), rule("tagged", match="vlan"), rule("either", match="vlan"),
                     dict(name="or", match="tcp", to=["either"]), rule("followed", **follows),
                     rule("history", history="1s", **follows),
                     rule("named", match="vlan", domains=lists.write(tmp_path / "d", [DOMAIN]))])
    assert {name: flows.numbers(service.frames(name)) for name in names} == dict(
        all=list(range(0, 16, 2)), tagged=list(range(1, 16, 2)), either=list(range(0, 16, 2)),
        followed=[9, 10], history=[0, 2, 4, 6, 8, 10], named=[15])


@pytest.mark.parametrize("seed", range(8))
def test_each_rule_gets_once_what_it_got_without_it(service, timed, iocs, seed):
    rng = random.Random(seed)
    traffic, origins = [], []
    for port in range(60):
        talk, vlans = Conversation(1 + port), rng.sample([0, 5, 6], rng.randint(1, 3))
        for each in [*talk.open(), *(talk.say(at % 2, rng.choice([BAD, b"a", b"b", b"c"]),
                                              urgent=rng.random() < .2) for at in range(6))]:
            origins += [len(traffic)] * len(vlans)
            traffic += [on_vlan(each, vlan) if vlan else each for vlan in vlans]

    def made_up(name):
        return rule(name, match=rng.choice([None, "vlan", "vlan 5", "not vlan", flows.URGENT]),
                    strings=rng.choice([None, iocs]),
                    **rng.choice([{}, dict(flow=True), dict(flow=True, history="1h")]))

    rules = [made_up(f"left{number}") for number in range(3)]
    rules += [made_up(f"rule{number}") | {"except": rng.choice([None, *(
        [each["name"]] for each in rules[:3])])} for number in range(8)]
    names, found = [each["name"] for each in rules], []
    for dedup in (None, "10ms"):
        service.read(timed(traffic), dedup=dedup, captures=captures(*names), rules=rules)
        found.append({name: [origins[at] for at in flows.numbers(service.frames(name))]
                      for name in names})
        for name in names:
            for path in service.folder.glob(f"{name}.pcap*"):
                path.unlink()
    assert found[1] == {name: sorted(set(got)) for name, got in found[0].items()}


def test_a_copy_is_left_out_with_a_name_or_below_a_cutoff(service, timed, tmp_path):
    talk, hello = Conversation(), hello_for(DOMAIN, 1700)
    plain = [*talk.open(), talk.say(0, hello[:1400]), talk.say(0, hello[1400:]), talk.say(1, b"a")]
    service.read(timed([copy for each in plain for copy in (each, on_vlan(each))]), dedup="10ms",
                 captures=captures("unnamed", "rest", "start"), rules=[
                     dict(name="named", domains=lists.write(tmp_path / "d", [DOMAIN])),
                     rule("start", cutoff="1M"),
                     rule("unnamed", match="vlan", **{"except": ["named"]}),
                     rule("rest", match="vlan", **{"except": ["start"]})])
    assert [flows.numbers(service.frames(name)) for name in ("unnamed", "rest", "start")] == [
        [1, 3, 5, 7], [], [0, 2, 4, 6, 8, 10]]


def test_a_match_is_sent_though_its_first_copy_has_left_the_history(service, timed, iocs):
    match = Conversation().say(0, BAD)
    service.read(timed([match, on_vlan(match)], [0, 5]), dedup="10ms", captures=captures("out"),
                 rules=[rule("out", match="vlan", strings=iocs, flow=True, history="2ms")])
    assert flows.numbers(service.frames("out")) == [1]


def test_a_history_has_one_of_three_ports_copies(service, gpucap, iocs):
    taps, talk = [links.Memif(gpucap, number) for number in range(3)], Conversation()
    heard = dict(first=["tap", "tap2"], second=["tap1", "tap2"], third=["tap2"])
    service.start(*taps, dedup="100s", history_buffer="8M", captures=captures(*heard), rules=[
        rule(name, strings=iocs, flow=True, history="1h", **{"from": ports})
        for name, ports in heard.items()])
    traffic = [*talk.open(), talk.say(0, BAD)]
    for each in traffic:
        for tap in taps:
            tell(service, tap, each)
    service.stop()
    assert list(map(service.frames, heard)) == [[each.frame for each in traffic]] * 3


def test_copies_are_found_across_ports_for_the_rules_that_hear_both(service, memif, second_memif,
                                                                    backend, iocs):
    talk = Conversation()
    follows = dict(strings=iocs, flow=True, history="1h")
    names = ["both", "second", "flow", "second-flow"]
    service.start(memif, second_memif, dedup="100s", history_buffer="8M", captures=captures(*names),
                  rules=[rule("both", event=True), rule("second", **{"from": ["tap1"]}),
                         rule("flow", **follows),
                         rule("second-flow", **{"from": ["tap1"]}, **follows)])
    traffic = [*talk.open(), talk.say(0, BAD), talk.say(1, b"after")]
    copies = [each._replace(frame=mirrors.routed(each.frame)) for each in traffic]
    for packet, copy in zip(traffic, copies):
        tell(service, memif, packet)
        tell(service, second_memif, copy)
    service.stop()
    for name, expected in zip(names, [traffic, copies] * 2):
        assert service.frames(name) == [each.frame for each in expected], name
    assert len(service.events("match")) == len(traffic)


def test_a_reload_turns_it_on_and_off(service, memif):
    keys = dict(captures=captures("all"), rules=[rule("all")])
    service.start(memif, **keys)
    for number, (dedup, total) in enumerate([(None, 2), ("100s", 3), (None, 5)]):
        service.reload(dedup=dedup, **keys)
        stats = service.deliver(memif, [packets.numbered(number)] * 2)
        assert (stats["kept"], stats["duplicates"]) == (total, min(number, 1))


def test_the_time_needs_a_unit(gpucap, mixed):
    assert "--dedup" in gpucap.filter(mixed, "--dedup", "10", status=2).stderr
