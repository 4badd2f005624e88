"""Rules that leave out what other rules take."""

import random

import pytest

from support import flows, lists, packets, pcap
from support.flows import BAD, DOMAIN, Conversation, hello_for
from support.names import dns, labels
from support.packets import UDP
from support.programs import KERNELS
from support.service import captures, rule

BACKUP = ("10.0.0.1", "192.0.2.5")


@pytest.fixture
def allowed(tmp_path):
    return dict(addresses=lists.write(tmp_path / "addresses", ["192.0.2.0/28"]),
                domains=lists.write(tmp_path / "domains", [DOMAIN]))


def kept(service, source, *rules):
    names = [each["name"] for each in rules if "to" in each]
    run = service.read(source, captures=captures(*names), rules=list(rules))
    found = {name: flows.numbers(service.frames(name)) for name in names}
    assert run.stats["kept"] == len(set().union(*found.values()))
    return found


def excepting(name, *others, **keys):
    return rule(name, **keys, **{"except": list(others)})


@pytest.mark.conformance
def test_everything_except_the_backups_and_the_video(gpucap, backend, timed, allowed):
    backup, video, web = Conversation(1, hosts=BACKUP), Conversation(2), Conversation(3)
    resolver = Conversation(4, UDP, server_port=53)
    hello, name = hello_for("cdn." + DOMAIN, 1700), labels(DOMAIN.encode())
    verdicts = [
        (backup.say(0), False), (backup.say(1), False), *((each, True) for each in video.open()),
        (video.say(0, hello[:1400]), True), (video.say(0, hello[1400:]), False),
        (video.say(1, b"film"), False), (video.say(0), False),
        (web.say(0, hello_for("a.test")), True),
        (resolver.say(0, dns([name])), False), (resolver.say(0, dns([labels(b"a.test")])), True),
        (resolver.say(1, dns([name], [labels(b"b.test")])), False), (web.say(1, b"page"), True),
        (flows.Packet(packets.ethernet(0x0806, bytes(28))), True),
        *((each, False) for each in video.close()), *((each, True) for each in video.open())]
    run = gpucap.filter(timed([each for each, _ in verdicts]), "--except-addresses",
                        allowed["addresses"], "--except-domains", allowed["domains"])
    assert flows.kept(run) == [at for at, (_, is_kept) in enumerate(verdicts) if is_kept]


@pytest.mark.parametrize("seed", range(3))
def test_it_takes_what_it_would_less_what_the_others_take(service, backend, tmp_path, allowed,
                                                          seed):
    traffic, times = flows.random_traffic(seed, 150)
    source = pcap.write(tmp_path / "in.pcap", flows.records(traffic, times))
    strings = lists.write(tmp_path / "strings", map(lists.escape, flows.STRINGS))
    others = dict(udp=dict(inner="udp"), urgent=dict(match=flows.URGENT, flow=True),
                  split=dict(strings=strings, stream=True), first=dict(cutoff="300"),
                  named=dict(domains=allowed["domains"], flow=True))
    own = dict(all={}, six=dict(inner="ip6"), whole=dict(strings=strings))
    rng = random.Random(seed)
    chosen = {name: rng.sample(list(others), 2) for name in own}
    alone = kept(service, source, *(rule(name, **keys) for name, keys in (own | others).items()))
    both = kept(service, source, *(excepting(name, *chosen[name], **own[name]) for name in own),
                *(rule(name, **keys) for name, keys in others.items()))
    assert both == alone | {name: [at for at in alone[name] if not any(
        at in alone[other] for other in chosen[name])] for name in own}
    assert both != alone


def test_an_excepted_packet_starts_no_flow_and_is_in_no_history(service, backend, timed, iocs):
    talk, quiet = Conversation(1), Conversation(2)
    traffic = [talk.say(0, b"a"), talk.say(0, b"b", urgent=True), talk.say(0, BAD),
               talk.say(1, b"c", urgent=True), talk.say(1, b"d"),
               quiet.say(0, BAD, urgent=True), quiet.say(0, b"e")]
    found = kept(service, timed(traffic), dict(name="urgent", match=flows.URGENT),
                 excepting("hits", "urgent", strings=iocs, flow=True, history="1s", event=True),
                 rule("all", strings=iocs, flow=True, history="1s"))
    assert found == dict(hits=[0, 2, 4], all=list(range(7)))
    assert len(service.events("match")) == 1


def test_a_web_client_on_the_port_of_mdns_is_no_resolver(gpucap, timed, allowed):
    talk = Conversation(5353, server_port=443)
    source = timed([*talk.open(), talk.say(0, hello_for(DOMAIN)), talk.say(1, b"film")])
    assert flows.kept(gpucap.filter(source, "--except-domains", allowed["domains"])) == [0, 1, 2]


def test_a_dns_message_is_left_out_with_all_its_fragments(gpucap, timed, allowed):
    talk = Conversation(1, UDP, server_port=53)
    parts = [[dns([labels(name.encode())]).ljust(64, b"\0"), bytes(16), bytes(9)]
             for name in (DOMAIN, "other.example")]
    ours, other = (talk.fragments(1, number, each) for number, each in enumerate(parts))
    source = timed([each for pair in zip(ours, other) for each in pair])
    assert flows.kept(gpucap.filter(source, "--except-domains", allowed["domains"])) == [1, 3, 5]


def test_a_rule_with_a_kernel_takes_what_that_sends(service, backend, timed):
    source = timed([Conversation().say(0, bytes([at]) * 20) for at in range(8)])
    chooser = rule("chosen", kernel=KERNELS / "last_byte.c")
    alone = kept(service, source, chooser)["chosen"]
    assert 0 < len(alone) < 8
    assert kept(service, source, chooser, excepting("rest", "chosen")) == dict(
        chosen=alone, rest=[at for at in range(8) if at not in alone])


def test_a_reload_keeps_the_flows_that_are_left_out(service, memif, allowed):
    rules = [excepting("rest", "video"), dict(name="video", domains=allowed["domains"])]
    service.start(memif, captures=captures("rest"), rules=rules)
    video, later = Conversation(1), Conversation(2)
    service.deliver(memif, [video.say(0, hello_for(DOMAIN)).frame])
    lists.write(allowed["domains"], [DOMAIN, "later.test"])
    service.reload()
    frames = [video.say(1, b"film").frame, later.say(0, hello_for("later.test")).frame,
              Conversation(3).say(0, b"x" * 40).frame]
    service.deliver(memif, frames)
    assert service.stop().stats["filtered"] == 3
    assert service.frames("rest") == frames[2:]


@pytest.mark.parametrize("rules, cause", [
    ([excepting("a", "b")], 'no rule "b"'), ([excepting("a", "a")], "cannot both"),
    ([excepting("a", "b"), {"name": "b", "except": ["c"]}, dict(name="c", match="tcp")],
     "cannot both"),
    ([rule("a"), dict(name="b", match="tcp")], "does nothing")])
def test_a_mistake_is_named(service, rules, cause):
    assert cause in service.check(status=2, captures=captures("a"), rules=rules).stderr
