"""gpucap in front of a real Suricata, also with the settings that the manual and its guide give."""

import re
import shlex

import pytest

from support import corpus, flows, guides, links, lists, mirrors, names, pcap, tshark
from support.flows import Conversation
from support.programs import ROOT
from support.service import captures
from support.suricata import Suricata, alerts_in

MANUAL = (ROOT / "docs" / "ids.md").read_text()
GUIDE = guides.read("ids")
ANY = "any any -> any any"
RULES = [f"http {ANY} (http.host; bsize:>0;)", f"http {ANY} (http.stat_code; bsize:3;)",
         f"dns {ANY} (dns.query; bsize:>0;)", f"tls {ANY} (tls.sni; bsize:>0;)",
         f"tls {ANY} (tls.cert_subject; bsize:>0;)",
         f"tcp {ANY} (flow:established,to_server; flowbits:isnotset,a; flowbits:set,a;)",
         f"udp {ANY} (dsize:>1480;)"]
WIKIMEDIA = [f'http {ANY} (http.host; content:"wikimedia";)']


def web_visit(port, host=b"www.wikimedia.example"):
    talk = Conversation(port)
    return [*talk.open(), talk.say(0, names.request(b"Host: " + host)), talk.say(1),
            talk.say(1, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"), talk.say(0),
            *talk.close()]


def twice_in_vxlan(frames):
    return [mirrors.in_vxlan(frame, 2 * number + copy)
            for number, frame in enumerate(frames) for copy in (0, 1)]


def public_records():
    """Each capture in turn, an hour after the one before, and in its own order."""
    records, start_ns = [], pcap.START_NS
    for capture in corpus.captures().values():
        own = [each for each in capture.records if capture.link_type == pcap.ETHERNET and
               len(each.data) == each.wire_length < 65000]
        for each, before in zip(own, own[:1] + own):
            start_ns += min(max(each.time_ns - before.time_ns, 1000), 10**10)
            records.append(each._replace(time_ns=start_ns))
        start_ns += 3600 * pcap.NS_PER_S
    return records


@pytest.mark.parametrize("source", ["made up", "public"])
def test_two_behind_a_group_raise_what_one_does_on_the_plain_packets(service, tmp_path, source):
    plain = public_records() if source == "public" else pcap.as_records(
        [each.frame for port in range(2000, 2060) for each in web_visit(port)])
    mirrored = [pcap.Record(plain[at // 2].time_ns, len(frame), frame)
                for at, frame in enumerate(twice_in_vxlan(each.data for each in plain))]
    stats = service.read(pcap.write(tmp_path / "in.pcap", mirrored), dedup="10ms",
                         captures=captures("a", "b", strip=True),
                         groups=[dict(name="ids", members=["a", "b"])],
                         rules=[dict(name="all", to=["ids"])]).stats
    assert stats["duplicates"] >= len(plain)
    expected = alerts_in(service.gpucap, RULES, pcap.write(tmp_path / "plain.pcap", plain))
    one, other = (alerts_in(service.gpucap, RULES, tmp_path / f"{name}.pcap") for name in "ab")
    assert min(len(one), len(other)) > 50
    # Suricata does not look inside GTP by itself, so there it raises others behind `strip`.
    in_gtp = {host for gtp, hosts in tshark.fields(tmp_path / "plain.pcap", "gtp.teid", "ip.addr")
              for host in hosts if gtp} if source == "public" else ()
    pcap.assert_same([each for each in sorted(one + other) if each[2] not in in_gtp],
                     [each for each in expected if each[2] not in in_gtp])


@pytest.mark.parametrize("source, count", [("made up", 3), ("zeek-wikipedia.pcap", 14)])
def test_alerts_come_through_a_followed_name_only_with_history(gpucap, veth, namespace, timed,
                                                               tmp_path, source, count):
    path = corpus.path(source) if count == 14 else timed(
        [each for port in (1, 2, 3) for each in web_visit(port)] + web_visit(4, b"other.example"))
    expected = alerts_in(gpucap, WIKIMEDIA, path)
    assert len(expected) == count
    lists.write(tmp_path / "watched.txt", ["wikimedia.org", "wikimedia.example"])
    command = shlex.split(re.search(r"(?m)^gpucap -i eth1 (--domains.*)", MANUAL)[1])
    without = gpucap.filter(path, *command[:3])
    late = pcap.write(tmp_path / "late.pcap", without.capture.records)
    assert not alerts_in(gpucap, WIKIMEDIA, late)
    out = links.Veth(gpucap, namespace, "ids1")
    suricata = Suricata(gpucap, WIKIMEDIA, [f"--af-packet={out.far}"], namespace.prefix)
    suricata.wait_until_ready()
    run = veth.listen(*command, "--history-buffer", "8M")
    veth.send(pcap.frames(path), gap_us=200)
    run.wait_while_running(lambda: len(suricata.lines()) >= count, "the alerts")
    run.stop()
    suricata.run.stop()
    assert suricata.alerts() == expected


def test_the_guides_settings_record_each_conversation_that_raises_an_alert(service, namespace):
    gpucap = service.gpucap
    tap, *outs = (links.Veth(gpucap, namespace, name) for name in ("eth1", "ids1", "ids2"))
    sensors = [Suricata(gpucap, WIKIMEDIA, [f"--af-packet={out.far}"], namespace.prefix)
               for out in outs]
    for each in sensors:
        each.wait_until_ready()
    settings = guides.block(GUIDE, "ids.conf").replace('"mirror"', '"eth1"')
    service.write(re.sub(r"(?m)^control.*", "", settings), history_buffer="8M")
    service.launch(prefix=namespace.prefix).wait_for_message("listening on")
    visits = [web_visit(port, *[b"other.example"] * (port % 2)) for port in range(2000, 2020)]
    traffic = flows.numbered([each for visit in visits for each in visit])
    tap.send(twice_in_vxlan(each.frame for each in traffic))
    service.wait_for(lambda: sum(len(each.lines()) for each in sensors) == 10, "the alerts")
    assert all(each.lines() for each in sensors)
    for each in sensors:
        with open(each.log) as log:
            assert not service.ctl("follow", "alerted", "-", stdin=log).stderr
    service.wait_for_stats(lambda stats: stats["rules"]["alerted"]["flows"] == 10, "the flows")
    duplicates = service.stop().stats["duplicates"]
    got = [frame[50:] for frame in service.frames("alerts")]
    # A copy is kept if this host paused for longer than `dedup` between the two.
    assert len(got) - 100 <= len(traffic) - duplicates < 20
    assert list(dict.fromkeys(got)) == [each.frame for each in traffic if each.key[1][1] % 2 == 0]


def test_the_guides_command_line_does_the_same(gpucap, namespace):
    tap, *outs = (links.Veth(gpucap, namespace, name) for name in ("eth1", "ids1", "ids2"))
    command = shlex.split(guides.block(GUIDE, "gpucap -i"))[1:]
    run = gpucap.start(*command, "--buffer", "16M", prefix=namespace.prefix)
    run.wait_for_message("listening on")
    traffic = [Conversation(port).say(0) for port in range(1, 20)]
    tap.send([mirrors.in_vxlan(each.frame) for each in traffic])
    for out in outs:
        share = [each.frame for each in traffic
                 if mirrors.member(each.key, ["ids1", "ids2"]) == out.near]
        assert out.receive(len(share)) == share
    run.stop()
