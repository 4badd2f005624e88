"""Following, history and cutoffs on capture files, at their edges."""

import json
import struct

import pytest

from support import flows, packets, pcap, recordings
from support.flows import BAD, Conversation, kept
from support.packets import ACK, SYN, UDP
from support.service import captures, rule


def test_a_flow_is_followed_both_ways_from_its_match(gpucap, backend, timed, iocs):
    talk, other, datagrams = Conversation(), Conversation(40001), Conversation(protocol=UDP)
    source = timed([talk.say(0, b"early"), talk.say(1, BAD), other.say(0, b"other"),
                    talk.say(0, b"late"), datagrams.say(0, b"the same ports"), talk.say(1)])
    run = gpucap.filter(source, "--strings", iocs, "--flow")
    assert kept(run) == [1, 3, 5]
    assert [run.rule[key] for key in ("packets", "flows", "followed")] == [1, 1, 2]


def test_a_flow_ends_when_idle_or_when_its_ports_are_used_again(gpucap, timed, iocs):
    idle, reused = Conversation(), Conversation(40001)
    traffic = [idle.say(0, BAD), idle.say(1), idle.say(1), idle.say(1),
               *reused.open(), reused.say(0, BAD), reused.say(1), *reused.open()]
    source = timed(traffic, [0, 999, 1999, *range(2000, 2009)])
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow", "--flow-timeout=1s")) == [
        0, 1, 7, 8, 9]


@pytest.mark.parametrize("matching_side", [0, 1])
@pytest.mark.parametrize("repeated", [0, 1])
def test_a_handshake_that_is_sent_again_ends_no_flow(gpucap, timed, iocs, matching_side, repeated):
    talk = Conversation()
    opening = talk.open()
    traffic = [*opening, talk.say(matching_side, BAD), opening[repeated], talk.say(0), talk.say(1)]
    assert kept(gpucap.filter(timed(traffic), "--strings", iocs, "--flow")) == [3, 4, 5, 6]


def test_history_reaches_back_exactly_as_far_as_asked(gpucap, timed, iocs):
    talk = Conversation()
    source = timed([talk.say(0), talk.say(1), talk.say(0), talk.say(0, BAD)], [0, 1, 900, 2001])
    run = gpucap.filter(source, "--strings", iocs, "--flow", "--history=2s")
    assert kept(run) == [1, 2, 3] and run.stats["filtered"] == 1
    assert (run.rule["from_history"], run.rule["short_histories"]) == (2, 0)


@pytest.mark.parametrize("more, expected", [([], [1, 3, 5]), (["--flow"], [1, 2, 3]),
                                            (["--flow", "--history=1s"], [0, 1, 2, 3])], ids=str)
def test_a_cutoff_lets_the_packet_through_that_crosses_it(gpucap, timed, iocs, more, expected):
    talk = Conversation()
    traffic = [talk.say(0, (BAD if turn % 2 else b"").ljust(46, b".")) for turn in range(10)]
    assert {len(each.frame) for each in traffic} == {100}
    run = gpucap.filter(timed(traffic), "--strings", iocs, "--cutoff=201", *more)
    assert kept(run) == expected and run.rule["packets"] == 5
    assert run.rule["cut_off"] == (6 if more else 2)


def test_a_cutoff_counts_wire_bytes_and_spares_what_has_no_flow(gpucap, capture):
    talk, arp = Conversation(), packets.ethernet(0x0806, packets.arp())
    segment = pcap.Record(pcap.START_NS, 1000, talk.say(0, bytes(946)).frame[:60])
    records = [segment, pcap.Record(pcap.START_NS, len(arp), arp)] * 4
    run = gpucap.filter(capture(records), "--cutoff=2000")
    assert run.capture.records == records[:4] + records[5::2]


def test_a_cutoff_ends_with_its_flow(gpucap, timed):
    talk = Conversation()
    traffic = [talk.say(0, flags=SYN), talk.say(1, flags=SYN | ACK), talk.say(0), talk.say(0),
               talk.say(1), talk.say(1), talk.say(0, flags=SYN), talk.say(1)]
    source = timed(traffic, [0, 600, 1200, 1800, 2800, 2801, 2802, 2803])
    assert kept(gpucap.filter(source, "--cutoff=1", "--flow-timeout=1s")) == [0, 4, 6]


def test_a_small_history_buffer_loses_the_oldest_and_says_so(service, timed, iocs):
    talk = Conversation()
    traffic = [talk.say(0, bytes(922)) for _ in range(9000)] + [talk.say(1, BAD)]
    # A packet of 976 bytes takes 1,024 there.
    for buffer in ("1M", "16M"):
        run = service.read(timed(traffic), buffer=buffer, history_buffer="1M",
                           captures=captures("hits"),
                           rules=[rule("hits", strings=iocs, flow=True, history="1m")])
        assert flows.numbers(service.frames("hits")) == list(range(9000 - 1024, 9001))
        assert run.stats["rules"]["hits"]["short_histories"] == 1
        assert run.stats["history"]["reach_seconds"] == pytest.approx(1.024, rel=0.05)


def test_a_capture_that_waits_loses_nothing_to_a_small_buffer(gpucap, timed):
    traffic = [Conversation(1000 + turn % 50).say(0, bytes(1400)) for turn in range(12000)]
    run = gpucap.filter(timed(traffic), "--flow", "--history=1h", "--history-buffer=1M")
    assert kept(run) == list(range(len(traffic)))


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_a_count_takes_a_conversation_from_its_start(gpucap, timed, iocs, count):
    talk = Conversation()
    source = timed([*talk.open(), talk.say(0, BAD), *talk.close()])
    run = gpucap.filter(source, "--strings", iocs, "--flow", "--history=1s", "-c", count)
    assert kept(run) == list(range(count))


def test_gpucap_tells_of_each_match_and_its_conversation(gpucap, timed, iocs, out, tmp_path):
    talk = Conversation()
    source = timed([*talk.open(), talk.say(0, BAD), talk.say(1, b"fine"), talk.say(1, BAD)])
    gpucap.run("-r", source, "-w", out, "--strings", iocs, "--flow", "--history=1s", "--events=log")
    first, second = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert (first["type"], first["file"]) == ("match", str(out))
    assert first["matched"] == [dict(list="strings", line=1, entry=BAD.decode())]
    assert first["community_id"] == second["community_id"] and first["src"] == second["dst"]


def test_comments_name_every_rule_that_wants_a_packet(service, timed, iocs):
    talk = Conversation()
    source = timed([talk.say(0), talk.say(0, urgent=True), talk.say(1, BAD), talk.say(0)])
    service.read(source, captures=[dict(name="hits", path="hits.pcapng", comments=True)],
                 rules=[dict(name="ioc", strings=iocs, flow=True, history="1s", to=["hits"]),
                        dict(name="ttl", match=flows.URGENT, to=["hits"])])
    comments = [each.comment for each in recordings.read(service.folder / "hits.pcapng").packets]
    assert ["ioc" in each for each in comments] == [True] * 4
    assert ["ttl" in each for each in comments] == [False, True, False, False]


def test_an_event_names_the_file_that_has_its_packet(service, timed, iocs):
    traffic = [Conversation(1000 + turn).say(0, BAD.ljust(1400, b".")) for turn in range(3000)]
    service.read(timed(traffic), captures=[dict(name="all", path="all.pcap", rotate_size="1M")],
                 rules=[rule("all", strings=iocs, flow=True, event=True)])
    paths = recordings.files(service.folder)
    assert len(paths) > 3
    assert [(event["capture"], event["file"]) for event in service.events("match")] == [
        ("all", str(path)) for path in paths for _ in pcap.records(path)]


def test_an_event_names_no_file_for_a_packet_that_is_cut_off(service, timed):
    service.read(timed([Conversation().say(0)] * 2), captures=captures("hits"),
                 rules=[rule("hits", cutoff="1", event=True)])
    assert ["file" in event for event in service.events("match")] == [True, False]


@pytest.mark.parametrize("protocol, ports, expected", [
    (packets.TCP, (34855, 80), "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
    (UDP, (54585, 53), "1:d/FP5EW3wiY1vCndhwleRRKHowQ=")])
def test_community_ids_are_the_specifications(service, timed, protocol, ports, expected):
    hosts = ("192.168.1.52", "8.8.8.8") if protocol == UDP else ("128.232.110.120", "66.35.250.204")
    talk = Conversation(ports[0], protocol, hosts, ports[1])
    traffic = [talk.say(0), talk.say(1)]
    talk.wrap = flows.in_vxlan
    service.read(timed(traffic + [talk.say(1)]), rules=[dict(name="all", event=True)])
    assert [event["community_id"] for event in service.events("match")] == [expected] * 3


def one_packet_flows(first, count):
    record = pcap.encode([packets.numbered(0, 60)])[pcap.FILE_HEADER_BYTES:]
    source_at = pcap.RECORD_HEADER_BYTES + 26
    layout = struct.Struct(f"!{source_at}sI{len(record) - source_at - 4}s")
    return b"".join(layout.pack(record, number, record[source_at + 4:])
                    for number in range(first, first + count))


@pytest.mark.parametrize("all_followed", [False, True])
def test_a_flood_of_flows_spares_an_active_one(service, iocs, all_followed):
    """tests/bench/flood.py does the same with ten million, and measures the memory."""
    talk = Conversation()
    traffic = flows.numbered([talk.say(0, BAD)] + [talk.say(1) for _ in range(100)])
    source = service.folder / "flood.pcap"
    source.write_bytes(pcap.encode([traffic[0].frame]) + b"".join(
        pcap.encode([each.frame])[pcap.FILE_HEADER_BYTES:] + one_packet_flows(3000 * turn, 3000)
        for turn, each in enumerate(traffic[1:])))
    run = service.read(source, max_flows=1000, captures=captures("hits", "rest"),
                       rules=[rule("hits", strings=iocs, flow=True),
                              rule("rest", match="udp", cutoff="1M", flow=all_followed)])
    assert service.frames("hits") == [each.frame for each in traffic]
    assert run.stats["kept"] == run.stats["received"]
    assert run.stats["flows"]["tracked"] == 1000
    assert run.stats["flows"]["evictions"] == 3000 * 100 + 1 - 1000
    assert bool(run.stats["flows"]["followed_evictions"]) == all_followed


def test_long_flows_that_are_only_counted_go_before_followed_ones(service, timed):
    asked = [Conversation(1000 + n, UDP, server_port=53) for n in range(300)]
    counted = [Conversation(2000 + n, UDP).say(0) for n in range(3000) for _ in range(2)]
    traffic = [talk.say(0) for talk in asked] + counted + [talk.say(1) for talk in asked]
    run = service.read(timed(traffic), max_flows=1024, captures=captures("dns", "rest"),
                       rules=[rule("dns", match="dst port 53", flow=True),
                              rule("rest", match="port 80", cutoff="1M")])
    assert len(service.frames("dns")) == 600
    assert run.stats["flows"]["evictions"] > 0 == run.stats["flows"]["followed_evictions"]


def test_a_pause_beyond_the_timeout_or_the_history_is_no_loss(gpucap, timed, iocs):
    talk, other = Conversation(), Conversation(40001)
    traffic = [talk.say(0)] + [other.say(0, bytes(1400))] * 2000 + [talk.say(0, BAD)]
    source = timed(traffic, [0] * 2001 + [3 * 3600 * 1000])
    for timeout in ("1m", "5h"):
        run = gpucap.filter(source, "--strings", iocs, "--flow", "--history=2h",
                            "--history-buffer=1M", "--flow-timeout", timeout)
        assert kept(run) == [2001] and run.rule["short_histories"] == 0
        assert ("longer than the flow timeout" in run.stderr) == (timeout == "1m")


@pytest.mark.parametrize("words, cause", [
    (["--history=1s"], "--history needs --flow"),
    (["--flow", "--history=soon"], "--history"),
    (["--cutoff=0"], "above zero"),
    (["--cutoff=lots"], "--cutoff"),
    (["--max-flows=0"], "--max-flows"),
    (["--flow-timeout=0s"], "--flow-timeout"),
    (["--history-buffer=1K"], "less than 1M"),
    (["--flow", "--history=1s", "--history-buffer=900T"], "more than this host's memory")], ids=str)
def test_bad_options(gpucap, mixed, out, words, cause):
    assert cause in gpucap.run("-r", mixed, "-w", out, *words, status=2).stderr
    assert not out.exists()


@pytest.mark.parametrize("keys, cause", [
    (dict(history="1s"), "history needs flow = true"),
    (dict(flow=True, history="1s", to=None, event=True), "history needs a destination"),
    (dict(cutoff="1M", to=None, event=True), "cutoff needs a destination"),
    (dict(flow="yes"), "flow"), (dict(flow=True, history=10), '"10s"'), (dict(cutoff=5), '"1M"')],
    ids=str)
def test_bad_keys(service, memif, keys, cause):
    service.use(memif)
    assert cause in service.check(captures=captures("hits"), rules=[rule("hits", **keys)],
                                  status=2).stderr
