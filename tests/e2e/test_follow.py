"""gpucapctl follow: flows that an alert from outside names."""

import json
import re
import shlex
import subprocess

import pytest

from support import mirrors, packets
from support.flows import Conversation, tell
from support.packets import DOT1Q, ICMP, UDP
from support.programs import BIN, ROOT, Run
from support.service import captures, rule

FLOW = "tcp 10.0.0.1:40000 10.0.0.2:80"


def alerted(**keys):
    return dict(history_buffer="8M", captures=captures("alerted"),
                rules=[rule("alerted", match="less 1", flow=True, history="1h") | keys])


def alert(talk, proto="TCP", **keys):
    (source, source_port), (destination, destination_port) = talk.ends
    return json.dumps(dict(event_type="alert", proto=proto, src_ip=source, src_port=source_port,
                           dest_ip=destination, dest_port=destination_port) | keys)


def wait_for_flows(service, count):
    service.wait_for_stats(lambda stats: stats["rules"]["alerted"]["flows"] == count, "the flows")


@pytest.mark.races
@pytest.mark.parametrize("talk, words", [
    (Conversation(), FLOW.split()), (Conversation(), ["TCP 10.0.0.2:80 10.0.0.1:40000"]),
    (Conversation(9, UDP, packets.HOSTS6[:2]), ["udp", "[2001:db8::2]:80", "[2001:db8::1]:9"]),
    (Conversation(protocol=ICMP), ["icmp", "10.0.0.2", "10.0.0.1"])])
def test_a_flow_is_followed_with_its_history_once(service, memif, backend, talk, words):
    other = Conversation(5, hosts=packets.HOSTS[1:3])
    service.start(memif, **alerted())
    expected = tell(service, memif, talk.say(0, b"one"), other.say(0), talk.say(1, b"two"))[::2]
    service.wait_for_stats(lambda stats: stats["flows"]["tracked"] == 2, "the history")
    for _ in range(2):
        service.ctl("follow", "alerted", *words)
    expected += tell(service, memif, talk.say(0, b"three"), other.say(1))[:1]
    counts = service.stop().stats["rules"]["alerted"]
    assert service.frames("alerted") == expected
    assert (counts["flows"], counts["short_histories"]) == (1, 0)
    assert counts["from_history"] and counts["from_history"] + counts["followed"] == 3


@pytest.mark.parametrize("history", [None, "1h"])
def test_a_flow_that_has_yet_to_come_is_followed(service, memif, history):
    service.start(memif, **alerted(history=history))
    service.ctl("follow", "alerted", FLOW)
    expected = tell(service, memif, *Conversation().open())
    assert service.stop().stats["rules"]["alerted"]["short_histories"] == bool(history)
    assert service.frames("alerted") == expected


def test_the_history_goes_to_the_flows_member_and_to_a_port(service, memif, second_memif):
    names = list("abcd")
    service.start(memif, second_memif, groups=[dict(name="ids", members=names)],
                  **alerted(to=["ids", "tap1"]) | dict(captures=captures(*names)))
    service.wait_for_link("tap1")
    talk = Conversation()
    expected = tell(service, memif, *talk.open())
    service.ctl("follow", "alerted", FLOW)
    assert second_memif.receive(3) == expected
    expected += tell(service, memif, talk.say(1))
    service.stop()
    assert service.frames(mirrors.member(talk.key, names)) == expected


def test_an_alert_of_an_earlier_connection_on_the_same_ports_finds_it(service, memif):
    earlier, later = Conversation(), Conversation()
    later.sequences = [5000, 6000]
    service.start(memif, **alerted())
    expected = tell(service, memif, *earlier.open(), earlier.say(0, b"bad"), *earlier.close(),
                    *later.open())
    service.ctl("follow", "alerted", FLOW)
    wait_for_flows(service, 1)
    service.stop()
    assert service.frames("alerted") == expected


def test_with_flow_key_it_is_found_in_each_network(service, memif):
    def on(vlan, packet):
        return packet._replace(frame=mirrors.tagged(packet.frame, (DOT1Q, vlan)))

    talk = Conversation()
    service.start(memif, flow_key=["vlan"], **alerted())
    expected = tell(service, memif, on(5, talk.say(0)), on(6, talk.say(0)))
    service.ctl("follow", "alerted", FLOW)
    expected += tell(service, memif, on(6, talk.say(1)), on(7, talk.say(1)))[:1]
    service.reload(flow_key=["vlan"], **alerted(history=None))
    assert "needs a history" in service.ctl("follow", "alerted", FLOW, status=2).stderr
    service.stop()
    assert service.frames("alerted") == expected


def test_bad_lines_are_reported_and_skipped(service, memif):
    talks = [Conversation(1), Conversation(2, UDP, packets.HOSTS6[:2]), Conversation(protocol=ICMP),
             Conversation(), Conversation(5)]
    service.start(memif, **alerted())
    frames = tell(service, memif, *(talk.say(0, b"some") for talk in talks))
    good = ["\ufeff" + alert(talks[0]) + "\r", alert(talks[1], "UDP", payload_printable="\0"), "",
            alert(talks[2], "ICMP", smb=dict(session_id=2**63)), alert(talks[4], "IP-in-IP"),
            alert(talks[4], event_type="flow"), '{"event_type": "stats"}']
    bad = ['{"event_type": "alert"', '{"event_type": "alert"}', "[1]", alert(talks[4], "x\x1b[2J"),
           alert(talks[4], src_port=70000), alert(talks[4], dest_port="80"),
           alert(talks[4], src_ip="::1"), alert(talks[4], src_ip="10.0.0"), "\0", "x" * (5 << 20),
           alert(talks[1], "IPv6-Frag")]
    run = service.start_ctl("follow", "alerted", "-", stdin=subprocess.PIPE)
    run.feed("\n".join([*good, *bad, FLOW]).encode())
    run.process.stdin.close()
    assert re.findall(r"line (\d+) is skipped", run.finish().stderr) == [
        str(len(good) + 1 + at) for at in range(len(bad))]
    assert "\x1b" not in run.stderr
    wait_for_flows(service, 5)
    service.stop()
    assert service.frames("alerted") == frames[:4]


@pytest.mark.parametrize("words, complaint", [
    ([], "needs a rule's name"), (["nobody", "-"], 'no rule "nobody"'),
    (["plain", FLOW], "needs flow = true"), (["alerted", "tcp", "10.0.0.1:1"], "a flow is like"),
    (["alerted", "tcp 10.0.0.1 10.0.0.2"], "is not like 192.0.2.1:80"),
    (["alerted", "tcp ::1:80 ::2:80"], "is not like"),
    (["alerted", "icmp 10.0.0.1:1 10.0.0.2:1"], "has no ports")])
def test_bad_usage_is_refused(service, memif, words, complaint):
    keys = alerted()
    keys["rules"].append(dict(name="plain", event=True))
    service.start(memif, **keys)
    assert complaint in service.ctl("follow", *words, status=2).stderr


def test_the_sample_units_command_follows_what_is_added_to_the_log(service, memif, tmp_path):
    service.start(memif, **alerted())
    (tmp_path / "gpucapctl").write_text(
        f'#!/bin/sh\nexec {BIN / "gpucapctl"} -s {service.control} "$@"\n')
    (tmp_path / "gpucapctl").chmod(0o755)
    service.gpucap.environment["PATH"] = f"{tmp_path}:{service.gpucap.environment['PATH']}"
    (log := tmp_path / "eve.json").write_text(alert(Conversation(1)) + "\n")
    unit = (ROOT / "systemd/examples/gpucap-follow@.service").read_text()
    words = shlex.split(re.search("ExecStart=(.*)", unit)[1].replace("$$", "$"))
    Run(service.gpucap, [{"${EVE}": log, "%i": "alerted"}.get(word, word) for word in words])

    def is_followed():
        with open(log, "a") as file:
            print(alert(Conversation()), file=file)
        return service.stats()["rules"]["alerted"]["flows"]

    assert service.wait_for(is_followed, "the alert") == 1
