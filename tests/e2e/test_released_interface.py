"""Command lines, settings, filters and readers of counters that follow an earlier release's docs
keep working. The records in released/ never change; each was checked against its release."""

import collections
import json
import os
import re
import shutil
import socket
import struct
import urllib.request

import pytest

from support import names, packets, pcap, recordings, released
from support.packets import ACK, IPV4, SYN, TCP, UDP, ethernet, ipv4, tcp, udp
from support.programs import FILTERS, KERNELS
from support.service import captures, rule

each_release = pytest.mark.parametrize("release", released.recorded())
LISTS = {"addresses": "192.0.2.1", "domains": "example.org", "strings": "evil", "regexes": "ev.l"}


def traffic():
    """Three conversations of 10 segments a second apart, and then 6 DNS queries. The first is from
    the listed address. Segment 4 of the second has the listed string, and of the third in upper
    case. Queries 0 and 1 are for the listed domain."""
    frames = []
    for number, (host, word) in enumerate([("192.0.2.1", b"good"), ("10.0.0.7", b"evil"),
                                           ("10.0.0.8", b"EVIL")]):
        for index in range(10):
            payload = (word if index == 4 else b"").ljust(100, b".") if index else b""
            segment = tcp(1000 + number, 80, ACK if index else SYN, payload,
                          sequence=100 * index - 99 if index else 0)
            frames.append(ethernet(IPV4, ipv4(TCP, segment, host)))
    for index in range(6):
        labels = [b"www", b"example", b"org" if index < 2 else b"net", b""]
        query = (struct.pack("!HHH6x", index, 0, 1)
                 + b"".join(names.sized(1, label) for label in labels) + b"\0\1\0\1")
        frames.append(ethernet(IPV4, ipv4(UDP, udp(2000 + index, 53, query))))
    return [pcap.Record(pcap.START_NS + index * 10**9 + 1, len(frame), frame)
            for index, frame in enumerate(frames)]


TRAFFIC = traffic()


@pytest.fixture
def source(capture, tmp_path):
    for kind, entry in LISTS.items():
        (tmp_path / f"{kind}.txt").write_text(entry + "\n")
    return capture(TRAFFIC, nano=True)


def leaves(value, path=""):
    """{"a": {"b": 1}} as {"a.b": 1}."""
    if not isinstance(value, dict):
        return {path: value}
    return {name: leaf for key, member in value.items()
            for name, leaf in leaves(member, f"{path}.{key}".lstrip(".")).items()}


@each_release
def test_every_option_is_still_taken(gpucap, tmp_path, release):
    """Options are applied in turn, so --version is reached only if the one before was good."""
    (tmp_path / "file").write_text("tcp")
    for program, *option in released.rows(release / "options.txt"):
        run = gpucap.run_exactly(*option, "--version", program=program)
        assert run.stdout.startswith(program.encode()), option


@pytest.mark.parametrize("options, wanted", [
    ("udp port 53", range(30, 36)), ("-F expression", range(10, 20)), ("-c 3 udp", range(30, 33)),
    ("--inner udp", range(30, 36)), ("--addresses addresses.txt", range(10)),
    ("--domains domains.txt", [30, 31]), ("--strings strings.txt", [14]),
    ("--regexes regexes.txt --nocase", [14, 24]), ("--strings strings.txt --flow", range(14, 20)),
    ("--strings strings.txt --flow --history 2500ms", range(12, 20)),
    ("--strings strings.txt --flow --flow-timeout 500ms", [14]),
    ("--cutoff 200 port 1000", range(2)),
], ids=lambda value: value if isinstance(value, str) else "")
def test_options_keep_the_same_packets(gpucap, source, tmp_path, options, wanted):
    (tmp_path / "expression").write_text("src port 1001")
    run = gpucap.filter(source, "--nano", *options.split())
    assert run.capture.records == [TRAFFIC[index] for index in wanted]


@each_release
def test_example_filters_take_their_command_lines(gpucap, source, tmp_path, release):
    (tmp_path / "key.bin").write_bytes(bytes(range(16)))
    for kept, name, *options in released.rows(release / "filters.txt"):
        run = gpucap.filter(source, "--kernel", FILTERS / name, *options)
        assert run.stats["kept"] == int(kept), name


@each_release
def test_settings_and_a_filter_give_the_same_counts_files_and_events(gpucap, backend, source,
                                                                     tmp_path, release):
    shutil.copy(release / "filter.c", tmp_path)
    (tmp_path / "gpucap.conf").write_text(
        (release / "gpucap.conf").read_text().replace('"cpu"', f'"{backend}"')
        .replace(":9464", f":{free_port(gpucap)}")
        .replace("[0]", f"[{min(os.sched_getaffinity(0))}]"))
    gpucap.run_exactly("-c", "gpucap.conf", "-r", source.name, "--stats-json", "stats.json",
                       program="gpucapd")
    stats = leaves(json.loads((tmp_path / "stats.json").read_text()))
    recorded = {name: json.loads(value) for name, value in released.rows(release / "counts.txt")}
    assert {name: stats.get(name) for name in recorded} == recorded

    assert pcap.records(tmp_path / "short.pcap") == [pcap.cut(each, 50) for each in TRAFFIC[30:]]
    assert [(each.record, each.comment)
            for each in recordings.read(tmp_path / "listed.pcapng").packets] == [
        (TRAFFIC[index], name) for name, indexes in [
            ("hosts", range(10)), ("words", [14, 24]), ("names", [30, 31])] for index in indexes]
    frames = [record.data for record in TRAFFIC]
    assert pcap.frames(tmp_path / "talks.pcap") == frames[10:17]
    assert recordings.frames(recordings.files(tmp_path, "judged-*_0*1.pcap.zst")) == frames[:30]
    assert (tmp_path / "total.bin").read_bytes() == struct.pack("<I", 30)

    events = list(map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines()))
    assert collections.Counter(event["type"] for event in events) == dict(
        match=6, packet=30, record=30, buffer=1)
    for line in (release / "events.jsonl").read_text().splitlines():
        assert any(json.loads(line).items() <= event.items() for event in events), line


def free_port(gpucap):
    """A loopback port that nothing else is given, but that a server may still bind."""
    holder = gpucap.cleanup.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


@pytest.fixture
def scrape(service, memif):
    """Starts a service, gives it some traffic, and returns a function that reads its metrics."""
    port = free_port(service.gpucap)
    service.defaults |= dict(metrics=f"127.0.0.1:{port}",
                             captures=captures("all", rotate_size="1G"))
    service.start(memif, rules=[rule("all", match="udp port 53", event=True), rule(
        "count", to=["all"], match="port 53", kernel=KERNELS / "count.c", defines=dict(STEP=1),
        buffers=[dict(name="total", size="4")])])
    service.deliver(memif, packets.series(7, port=53) + packets.series(4))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def read():
        with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=20) as response:
            return response.read().decode()

    return read


@each_release
def test_every_metric_still_gives_its_counter(service, scrape, release):
    def at_rest():
        before, text, after = service.stats(), scrape(), service.stats()
        return before == after and (leaves(after), text)

    stats, text = service.wait_for(at_rest, "the counters to stand still")
    samples = dict(line.split() for line in text.splitlines() if not line.startswith("#"))
    types = dict(re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE))
    assert samples['gpucap_backend_info{backend="cpu"}'] == "1"
    assert (stats["received"], stats["kept"], stats["ports.tap.received"]) == (11, 7, 11)
    for sample, kind, counter in released.rows(release / "metrics.txt"):
        assert (types[sample.split("{")[0]], float(samples[sample])) == (kind, stats[counter])


def test_gpucapctl_commands_do_what_they_did(service, scrape, memif, tmp_path):
    def printed(*arguments, **options):
        return service.ctl(*arguments, **options).stdout

    assert b"running" in printed("status") and b"received" in printed("stats")
    status = json.loads(printed("status", "--json"))
    assert (status["state"], status["stats"]["kept"]) == ("running", 7)
    assert json.loads(printed("stats", "--json"))["filtered"] == 4
    service.wait_for_events("match", 7)
    assert [json.loads(line)["dst_port"] for line in printed("events").splitlines()] == [53] * 7

    assert printed("buffer", "read", "count", "total") == struct.pack("<I", 7)
    (tmp_path / "content").write_bytes(b"\5")
    with open(tmp_path / "content", "rb") as content:
        printed("buffer", "write", "count", "total", stdin=content)
    printed("reload")
    assert service.stats()["generation"] == 2
    assert printed("buffer", "read", "count", "total") == struct.pack("<I", 5)
    printed("buffer", "clear", "count", "total")
    assert printed("buffer", "read", "count", "total") == bytes(4)

    tail = service.start_ctl("tail", "--count", 2, "udp")
    service.wait_for_stats(lambda stats: stats["tail"]["readers"], "a reader")
    printed("rotate", "all")
    service.deliver(memif, packets.series(2, 7, port=53))
    assert tail.finish().stdout_frames == packets.series(2, 7, port=53)
    assert len(recordings.files(tmp_path)) == 2
    printed("reindex", "all")
    assert [each.data for each in pcap.decode(printed("extract", "all", "-w", "-")).records] == (
        packets.series(9, port=53))
    assert "terminal" in service.ctl("top", status=(1, 2)).stderr


@pytest.mark.parametrize("name", released.names())
def test_names_that_a_release_itself_wrote_are_still_there(gpucap, scrape, capture, tmp_path, name):
    folder = released.copy(name, tmp_path / "copy")
    assert set((folder / "metrics.txt").read_text().split()) <= set(
        re.findall(r"^\w+", scrape(), re.MULTILINE))

    recorded = leaves(json.loads((folder / "stats.json").read_text()))
    source = capture(packets.series(recorded["received"]))
    gpucap.run_exactly("-c", folder / "gpucap.conf", "-r", source, "--stats-json", "now.json",
                       program="gpucapd")
    stats = leaves(json.loads((tmp_path / "now.json").read_text()))
    assert {key: stats.get(key) for key in recorded} == recorded
