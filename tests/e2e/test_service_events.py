"""Events: their fields, their rate limit, and where they go."""

import calendar
import json
import re
import time

import pytest

from support import packets, pcap
from support.packets import IPV4, IPV6, TCP, UDP, ethernet, ipv4, ipv6, tcp, udp
from support.programs import KERNELS
from support.service import captures, rule

PROCESSED, PACKET_EVENT = 0x80000000, 0x40000000

# The marks that kernels/events.c obeys.
BUFFER_EVENT, FAILED_ASSERT = 1, 4

FLOW_FIELDS = ["src", "dst", "protocol", "src_port", "dst_port"]


def alarm(name="alarm", **keys):
    return dict(name=name, event=True) | keys


def time_ns(event):
    whole, fraction = re.fullmatch(r"(.{19})\.(\d{9})Z", event["time"]).groups()
    return calendar.timegm(time.strptime(whole, "%Y-%m-%dT%H:%M:%S")) * 10**9 + int(fraction)


def without_time(event):
    assert time_ns(event) > 0
    return {key: value for key, value in event.items() if key not in ("time", "sensor")}


def of_rule(service, kind, name):
    return [event for event in service.events(kind) if event["rule"] == name]


def test_match_event_has_the_fields_that_its_packet_has(service, backend, memif):
    v4, v6 = ["10.0.0.1", "10.0.0.2"], ["2001:db8::1", "2001:db8::2"]
    datagram = udp(1024, 53, b'"\\\n\xff' * 8)
    cases = [
        (ethernet(IPV4, ipv4(UDP, datagram)), v4 + [UDP, 1024, 53]),
        (ethernet(IPV4, ipv4(TCP, tcp(40000, 443), options=b"\x01" * 8)), v4 + [TCP, 40000, 443]),
        (ethernet(IPV4, ipv4(UDP, datagram), [(packets.DOT1AD, 1), (packets.DOT1Q, 2)]),
         v4 + [UDP, 1024, 53]),
        (ethernet(IPV6, ipv6(TCP, tcp(22, 8080))), v6 + [TCP, 22, 8080]),
        (ethernet(IPV6, ipv6(packets.HOP_BY_HOP, packets.extension(UDP, datagram))),
         v6 + [UDP, 1024, 53]),
        (ethernet(IPV4, ipv4(packets.ICMP, bytes(40))), v4 + [packets.ICMP]),
        (ethernet(IPV4, ipv4(UDP, datagram, fragment=185)), v4 + [UDP]),
        (ethernet(0x88B5, bytes(50)), []),
    ]
    service.start(memif, rules=[alarm()])
    service.reload()
    started = time.time_ns()
    stats = service.deliver(memif, [frame for frame, _ in cases])
    events = service.wait_for_events("match", len(cases))
    assert [bool(event.pop("community_id", None)) for event in events] == [True] * 6 + [False] * 2
    assert events[2].pop("vlans") == [1, 2] and events[6].pop("fragment_id") == 7
    common = dict(type="match", generation=2, rule="alarm", port="tap")
    assert [without_time(event) for event in events] == [
        common | dict(zip(FLOW_FIELDS, flow), length=len(frame)) for frame, flow in cases]
    assert all(started - 10**8 < time_ns(event) < time.time_ns() + 10**8 for event in events)
    assert (stats["kept"], stats["filtered"]) == (0, len(cases))


def test_file_input_is_not_rate_limited_and_malformed_packets_make_sound_events(service, capture):
    records = packets.mixed(seed=5, count=20_000, truncated=0.6)
    source = capture(records)
    stats = service.read(source, event_rate=1, rules=[alarm()]).stats
    events = service.events("match")
    pcap.assert_same([event["length"] for event in events], [each.wire_length for each in records])
    assert all(event["port"].endswith(source.name) for event in events)
    assert stats["rules"]["alarm"]["events_suppressed"] == 0 and not service.events("suppressed")


def test_packet_event_comes_whether_or_not_the_packet_is_kept(service, backend, capture):
    verdicts = [PROCESSED | 1, PROCESSED | PACKET_EVENT | 1, PROCESSED | PACKET_EVENT, PROCESSED]
    frames = [packets.numbered(0, port=port, mark=mark) for port, mark in enumerate(verdicts, 1)]
    rules = [rule("route", kernel=KERNELS / "route.c"),
             rule("loud", kernel=KERNELS / "route.c", event=True)]
    stats = service.read(capture(frames), captures=captures("route", "loud"), rules=rules).stats
    events = of_rule(service, "packet", "route")
    assert [event["dst_port"] for event in events] == [2, 3]
    assert set(events[0]) == {"time", "type", "generation", "rule", "port", "length", *FLOW_FIELDS,
                              "community_id", "capture", "file", "sensor"}
    assert "file" not in events[1]
    assert stats["rules"]["route"]["packet_events"] == 2
    # A packet meets a rule with a kernel only when the kernel sets a destination bit.
    assert [(event["rule"], event["dst_port"]) for event in service.events("match")] == [
        ("loud", 1), ("loud", 2)]


def test_buffer_and_assert_events(service, backend, memif):
    kernel = KERNELS / "events.c"
    line = kernel.read_text().split(f"OPEN_NET_ASSERT(MARK != {FAILED_ASSERT})")[0].count("\n") + 1
    service.start(memif, rules=[dict(name="checks", kernel=kernel)])
    for mark in 0, BUFFER_EVENT, FAILED_ASSERT:
        service.deliver(memif, [packets.numbered(0, mark=mark)])
    counters = service.stop().stats["rules"]["checks"]
    common = dict(generation=1, rule="checks", port="tap")
    assert [without_time(event) for event in service.events()] == [
        common | dict(type="buffer"), common | dict(type="assert", line=line)]
    assert (counters["buffer_events"], counters["assert_failures"]) == (1, 1)


def test_reloads_are_events(service, memif):
    service.start(memif, rules=[alarm()])
    service.reload()
    service.try_reload("wacth = true;", rules=[alarm()])
    service.stop()
    done, failed = service.events()
    assert (done["type"], done["generation"]) == ("reload", 2) and done["message"]
    assert (failed["type"], failed["generation"]) == ("reload_failed", 2)
    assert "wacth" in failed["message"] and time_ns(done) <= time_ns(failed)


def test_compiler_message_that_is_not_text_leaves_the_events_readable(service, memif, tmp_path):
    (tmp_path / "broken.c").write_bytes(b'#error "\xff\xfe \x1b[31m \\"\n')
    service.start(memif, rules=[alarm()])
    assert not service.try_reload(rules=[alarm(kernel="broken.c")])["ok"]
    assert "broken.c" in service.wait_for_events("reload_failed")[0]["message"]
    assert "broken.c" in service.status()["last_reload_error"]


@pytest.mark.parametrize("rate", [10, None], ids=["ten", "default"])
def test_each_rule_is_rate_limited_and_the_rest_is_counted(service, memif, rate):
    service.start(memif, event_rate=rate, rules=[alarm("loud"), alarm("rare", match="port 1")])
    started = time.monotonic()
    service.deliver(memif, packets.series(3000) + packets.series(5, port=1))
    assert service.wait_for_events("suppressed")[0]["rule"] == "loud"
    # What is suppressed just before the end is reported at the end.
    service.deliver(memif, packets.series(2000))
    seconds = time.monotonic() - started
    rules = service.stop().stats["rules"]

    emitted = len(of_rule(service, "match", "loud"))
    suppressed = sum(event["suppressed"] for event in of_rule(service, "suppressed", "loud"))
    assert emitted + suppressed == 5005 and rules["loud"]["events_suppressed"] == suppressed
    assert (rate or 100) <= emitted <= (rate or 100) * (1 + seconds) + 1
    assert len(of_rule(service, "match", "rare")) == 5 and rules["rare"]["events_suppressed"] == 0


def test_suppressed_events_of_a_removed_rule_are_still_reported(service, memif):
    service.start(memif, event_rate=1, rules=[alarm("old")])
    service.deliver(memif, packets.series(500))
    service.reload(event_rate=1000, rules=[alarm("new")])
    service.deliver(memif, packets.series(500))
    service.stop()
    suppressed = sum(event["suppressed"] for event in of_rule(service, "suppressed", "old"))
    assert len(of_rule(service, "match", "old")) + suppressed == 500
    assert len(of_rule(service, "match", "new")) == 500


def test_odd_names_stay_text(service, backend, memif):
    names = ['say "hi"', "back\\slash\\", "%s%n %d", "*/ x /*", "règle 規則 🦈", '","type":"x']
    rules = [alarm(name, match="udp") for name in names]
    rules[0] |= dict(kernel=KERNELS / "defines.c", to=[names[1]])
    service.start(memif, ports=[dict(name=names[4], device=memif.device)], rules=rules,
                  captures=[dict(name=names[1], path="out.pcap", unbuffered=True)])
    stats = service.deliver(memif, [packets.numbered(0)])
    assert (list(stats["rules"]), list(stats["destinations"])) == (names, [names[1]])
    events = service.wait_for_events("match", len(names))
    assert sorted((event["rule"], event["port"]) for event in events) == sorted(
        (name, names[4]) for name in names)


@pytest.mark.races
def test_socket_gives_the_latest_thousand_and_then_follows(service, memif):
    service.start(memif, event_rate=100_000, rules=[alarm()])
    service.deliver(memif, [packets.numbered(0, port=port) for port in range(1, 1201)])
    written = service.wait_for_events("match", 1200)
    assert list(map(json.loads, service.request("events"))) == [{"ok": True}, *written[200:]]

    follower = map(json.loads, service.request("events", follow=True))
    assert [next(follower) for _ in range(1001)][1:] == written[200:]
    memif.send([packets.numbered(0, port=5000)])
    assert next(follower)["dst_port"] == 5000
    service.stop()
    assert list(follower) == []


@pytest.mark.races
def test_events_file_is_appended_to_and_follows_a_rotation(service, memif, tmp_path):
    service.events_path.write_text('{"type": "earlier"}\n')
    service.start(memif, rules=[alarm()])
    service.deliver(memif, [packets.numbered(0, port=1)])
    service.wait_for_events("match")
    assert [event["type"] for event in service.events()] == ["earlier", "match"]
    service.events_path.rename(tmp_path / "rotated.jsonl")
    service.deliver(memif, [packets.numbered(0, port=2)])
    assert [event["dst_port"] for event in service.wait_for_events("match")] == [2]

    service.events_path = tmp_path / "elsewhere.jsonl"
    service.reload(events=service.events_path, rules=[alarm()])
    service.deliver(memif, [packets.numbered(0, port=3)])
    assert [event["dst_port"] for event in service.wait_for_events("match")] == [3]
