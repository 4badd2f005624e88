"""gpucapctl extract by conversation, by event, and by the innermost packet."""

import json
import random
import re
import socket
import struct

import pytest

from support import conversations, flows, mirrors, packets, pcap, recordings, suricata
from support.flows import BAD, Conversation
from support.packets import DOT1Q, ICMP, UDP
from support.recordings import epoch, everything

FIRST_ID = "1:LQU9qZlK+B5F3KDmev6m5PMibrg="  # the specification's, of the next
FIRST = Conversation(34855, hosts=("128.232.110.120", "66.35.250.204"))


def extract(service, *arguments, status=0):
    run = service.ctl("-c", service.path, "extract", "all", "-w", "-", *arguments, status=status)
    run.records = recordings.decode(run.stdout).records if run.stdout else None
    if found := re.search(r"read (\d+) of (\d+) bytes", run.stderr):
        run.share = int(found[1]) / int(found[2])
    return run


def numbers(run):
    return flows.numbers(each.data for each in run.records)


@pytest.fixture(scope="module")
def traffic():
    return conversations.traffic(1, 1500)


@pytest.mark.parametrize("suffix, keys", [
    ("pcap", dict(rotate_size="60K")), ("pcapng.zst", dict(rotate_size="12K", stripes=2))])
def test_a_community_id_gives_what_tshark_gives(service, capture, traffic, suffix, keys):
    records, owners = traffic
    source = capture(records)
    expected = conversations.by_tshark(source)
    assert sorted(expected.values()) == sorted(
        [at for at, owner in enumerate(owners) if owner == number] for number in range(1500))
    service.read(source, **everything(f"all.{suffix}", **keys))
    chosen = random.Random(1).sample(sorted(expected), 400)
    shares = []
    for ids in [[each] for each in chosen[:40]] + [chosen]:
        run = extract(service, *(f"--community-id={each}" for each in ids))
        pcap.assert_same(run.records, [records[at] for at in sorted(
            at for each in ids for at in expected[each])])
        shares.append(run.share)
    assert sorted(shares)[20] < (0.1 if suffix == "pcap" else 0.6)


def test_inner_gives_what_a_rule_does_and_the_rest_of_a_tunnels_fragments(service, gpucap, capture,
                                                                          traffic):
    records, owners = traffic
    source = capture(records)
    service.read(source, **everything("all.pcap", rotate_size="60K"))
    for expression, share in [("host 10.1.3.7 or host 2001:db8:1::25f", 0.1), ("icmp", 4),
                              ("port 10500 or port 10501", 0.2), ("udp and greater 1000", 4)]:
        ruled = set(gpucap.filter(source, "--inner", expression).capture.records)
        firsts = {each.data[18:20] for each in ruled if each.data[12:14] == b"\x08\0"
                  and each.data[20] & 0x20 and each.data[26:29] == b"\xc0\0\2"}
        run = extract(service, "--inner", expression)
        pcap.assert_same(run.records, [each for each in records if each in ruled or (
            each.data[18:20] in firsts and each.data[26:29] == b"\xc0\0\2"
            and each.data[20:22] != bytes(2))])
        assert run.records and run.share < share


def test_a_name_that_two_hosts_use_again_is_told_apart(service, timed):
    ours, theirs = (Conversation(port, UDP).fragments(0, 7, [bytes(16)] * 3) for port in (1, 2))
    made = theirs + ours + theirs[::-1] + ours[::-1] + theirs + ours[:2] + theirs
    service.read(timed(made, [20 * at for at in range(len(made))]), **everything("all.pcap"))
    alert = dict(proto="UDP", src_ip="10.0.0.1", src_port=1, dest_ip="10.0.0.2", dest_port=80)
    (service.folder / "alert").write_text(json.dumps(alert))
    assert numbers(extract(service, "--event", "alert")) == [3, 4, 5, 9, 10, 11, 15, 16]
    late = extract(service, "--event", "alert", "--from", epoch(pcap.START_NS + 80 * flows.MS),
                   "ip[6:2] & 0x1fff != 0")
    assert numbers(late) == [4, 5, 9, 10, 16]


def test_events_lead_to_their_conversations(service, memif, iocs):
    talks = [Conversation(port) for port in range(1, 4)] + [Conversation(protocol=ICMP)]
    keys = everything("all.pcap", rotate_size="1K")
    keys["rules"] += [dict(name="iocs", strings=iocs, event=True)]
    service.start(memif, sensor="oslo-1", **keys)
    made = [(talk, talk.say(0, b"\x08\0" + (BAD if turn == 2 and talk != talks[1] else b"fine")))
            for turn in range(4) for talk in talks]
    frames = [mirrors.in_vxlan(mirrors.tagged(each.frame, (DOT1Q, 5))) for _, each in made]
    service.deliver(memif, frames)
    assert {each["sensor"] for each in service.wait_for_events("match", 3)} == {"oslo-1"}
    service.reload(**keys)
    assert service.wait_for_events("reload")[0]["sensor"] == socket.gethostname()
    with open(service.events_path) as events:
        run = service.ctl("extract", "all", "--event", "-", "-w", "-", stdin=events)
    assert run.stdout_frames == [
        frame for frame, (talk, _) in zip(frames, made) if talk != talks[1]]


def test_suricatas_alerts_lead_to_their_conversations(service, gpucap, timed):
    talks = [Conversation(1, UDP), Conversation(2, UDP, packets.HOSTS6[:2]), Conversation(3, UDP),
             Conversation(protocol=ICMP)]
    made = [talk.say(side, bytes([0 if side else 8]) + bytes(7)
                     + b"evil" * (talk != talks[2]) * side) for side in (0, 1) for talk in talks]
    source = timed([each._replace(frame=mirrors.in_vxlan(each.frame)) for each in made])
    ids = suricata.Suricata(gpucap, [f'{each} any any -> any any (content:"evil"; endswith;)'
                                     for each in ("udp", "icmp")], ["-r", source])
    ids.run.finish()
    service.read(source, **everything("all.pcap"))
    assert numbers(extract(service, "--event", ids.log)) == [0, 1, 3, 4, 5, 7]


def test_bad_lines_are_named_and_the_rest_extracted(service, timed, tmp_path):
    service.read(timed([FIRST.say(0), Conversation().say(0)]), **everything("all.pcap"))
    good = json.dumps(dict(type="match", community_id=FIRST_ID))
    absent = good.replace("LQU9", "AAAA")
    (tmp_path / "e").write_text(f'\ufeff{good}\r\n\n{{"event_type": "stats"}}\n{absent}\n{good}')
    run = extract(service, "--event", "e")
    assert numbers(run) == [0] and "found no packet of 1:AAAA" in run.stderr
    (tmp_path / "e").write_text(f'{good[:-9]}\n{{"type": "match", "length": 60}}\n{good}\n')
    run = extract(service, "--event", "e", status=1)
    assert numbers(run) == [0] and re.findall(r"e:(\d) is skipped", run.stderr) == ["1", "2"]
    for content, complaint in [("", "has no event"), (f"[\n{good}\n]", "as from jq -c")]:
        (tmp_path / "e").write_text(content)
        assert complaint in extract(service, "--event", "e", status=2).stderr


@pytest.mark.parametrize("arguments, complaint", [
    (["--community-id", FIRST_ID[:-2]], "is not a Community ID"),
    (["--community-id", FIRST_ID.replace("+", " ")], "is not a Community ID"),
    (["--inner", "vlan 5"], "--inner"), (["--event", "none"], "cannot open none"),
    (["--sensor", "a"], "is for a place in S3")])
def test_bad_usage_is_refused(service, arguments, complaint):
    service.write(**everything("all.pcap"))
    assert complaint in extract(service, *arguments, status=2).stderr


def test_an_index_from_before_a_tunnel_port_hides_nothing(service, capture):
    inside = mirrors.in_vxlan(FIRST.say(0).frame)
    frames = packets.series(3000, size=1000) + [inside[:36] + struct.pack("!H", 4788) + inside[38:]]
    service.read(capture(frames), **everything("all.pcap"))
    assert extract(service, "--community-id", FIRST_ID).records == []
    service.write(tunnel_ports=dict(vxlan=[4788]), **everything("all.pcap"))
    for is_rebuilt in (False, True):
        run = extract(service, "--community-id", FIRST_ID)
        assert [each.data for each in run.records] == frames[-1:]
        assert (run.share < 0.5) == is_rebuilt
        service.ctl("-c", service.path, "reindex", "all")


@pytest.mark.parametrize("keys", [dict(), dict(flow=True, history="200ms"), dict(cutoff="500")])
def test_an_events_file_has_its_packet(service, timed, iocs, keys):
    made = [Conversation(at % 20).say(0, BAD + bytes(100)) for at in range(200)]
    settings = everything("all.pcap", rotate_size="2K")
    settings["rules"][0] |= dict(strings=iocs, event=True, **keys)
    service.read(timed(made), **settings)
    named = [(at, each["file"]) for at, each in enumerate(service.events("match"))
             if "file" in each]
    assert all(at in flows.numbers(pcap.frames(service.folder / path)) for at, path in named)
    assert len(named) == (0 if "history" in keys else service.run.stats["kept"])


@pytest.mark.parametrize("wrap", [bytes, mirrors.in_vxlan])
@pytest.mark.parametrize("hosts", [packets.HOSTS[:2], packets.HOSTS6[:2]])
def test_a_later_fragments_event_leads_to_its_conversation(service, timed, iocs, hosts, wrap):
    ours, theirs = (Conversation(port, UDP, hosts) for port in (1, 2))
    made = [ours.say(1), *theirs.fragments(0, 7, [bytes(16)] * 2),
            *ours.fragments(0, 7, [bytes(16), BAD, bytes(8)]), theirs.say(1), ours.say(1),
            *theirs.fragments(0, 8, [bytes(16), bytes(16), BAD])[1:]]
    keys = everything("all.pcap", rotate_size="300")
    keys["rules"] += [dict(name="iocs", strings=iocs, event=True)]
    source = timed([each._replace(frame=wrap(each.frame)) for each in made],
                   [20 * at for at in range(len(made))])
    service.read(source, **keys)
    records, events = pcap.records(source), service.events("match")
    assert [each["fragment_id"] for each in events] == [7, 8]
    for event, places in zip(events, [[0, 3, 4, 5, 7], [8, 9]]):
        (service.folder / "event").write_text(json.dumps(event))
        run = extract(service, "--event", "event")
        assert run.records == [records[at] for at in places]
        assert ("first fragment was not found" in run.stderr) == (places == [8, 9])


def record_with_events(service, source, iocs):
    keys = everything("all.pcap", rotate_size="300")
    keys["rules"] += [dict(name="iocs", strings=iocs, event=True)]
    service.read(source, **keys)
    (service.folder / "event").write_text("\n".join(map(json.dumps, service.events("match"))))
    return pcap.records(source)


@pytest.mark.parametrize("order, places", [([0, 1, 2, 3, 4, 5], [0, 1, 2, 3]),
                                           ([4, 5, 3, 1, 2, 0], [2, 3, 4, 5])])
def test_a_fragments_event_is_of_the_datagram_that_lacks_it(service, timed, iocs, order, places):
    ours, theirs = (Conversation(port, UDP) for port in (1, 2))
    made = [ours.say(1), *ours.fragments(0, 7, [bytes(16), bytes(16), BAD]),
            *theirs.fragments(0, 7, [bytes(16)] * 2)]
    records = record_with_events(
        service, timed([made[at] for at in order], [0, 20, 40, 900, 901, 902]), iocs)
    assert extract(service, "--event", "event").records == [records[at] for at in places]


def test_an_event_on_a_fragment_inside_a_fragment_leads_to_its_conversation(service, capture, iocs):
    ours = Conversation(1, UDP)
    frames = [mirrors.in_vxlan(ours.say(1).frame)]
    for name, each in enumerate(ours.fragments(0, 7, [bytes(600), bytes(500) + BAD]), 100):
        frames += conversations.tunnel_fragments(each.frame, name)
    records = record_with_events(service, capture(frames), iocs)
    run = extract(service, "--event", "event")
    assert run.records == records and "warning" not in run.stderr


def test_inner_also_holds_for_fragments_with_no_first(service, timed, iocs):
    made = Conversation(1, UDP).fragments(0, 7, [bytes(16), bytes(16), BAD])[1:]
    made.insert(1, Conversation(5, UDP, ("192.0.2.9", "192.0.2.8")).say(0))
    records = record_with_events(service, timed(made), iocs)
    for host, expected in ("192.0.2.9", []), ("10.0.0.1", records[::2]):
        assert extract(service, "--event", "event", "--inner", f"host {host}").records == expected


def test_an_event_names_no_file_whose_name_a_rotate_may_yet_change(service, memif, iocs):
    keys = everything("all-%s.pcap")
    keys["rules"][0] |= dict(strings=iocs, event=True, flow=True, history="1h")
    service.start(memif, history_buffer="8M", **keys)
    flows.tell(service, memif, Conversation().say(0, BAD))
    (event,) = service.wait_for_events("match")
    assert event["capture"] == "all" and "file" not in event
