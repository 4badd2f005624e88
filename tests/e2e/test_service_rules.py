"""Several ports, rules and destinations at once: which packet goes where, with which bytes."""

import os
import re

import pytest

from support import packets, pcap, reports, tcpdump
from support.programs import KERNELS, dropped
from support.service import captures, rule, stamping

PROCESSED = 0x80000000


def test_file_input_agrees_with_tcpdump(service, backend, mixed, tmp_path):
    expressions = dict(dns="udp port 53", web="tcp port 80 or tcp port 443", six="ip6",
                       tagged="vlan and tcp", large="greater 1000")
    rules = [rule(name, match=text) for name, text in expressions.items()] + [rule("all")]
    run = service.read(mixed, captures=captures(*expressions, "all"), rules=rules)
    for name, text in (expressions | dict(all="")).items():
        expected = tcpdump.select(mixed, text)
        tcpdump.assert_same_capture(pcap.read(tmp_path / f"{name}.pcap"), expected, name)
        assert run.stats["rules"][name]["packets"] == len(expected.records) > 0
        assert run.stats["destinations"][name]["sent"] == len(expected.records)
    assert (run.stats["backend"], run.stats["generation"]) == (backend, 1)


def test_file_input_stands_in_for_every_port_and_opens_only_destinations(service, capture):
    frames = packets.series(100)
    ports = [dict(name="tap", device="gpucap-absent"),
             dict(name="exit", device="net_null0", receive=False)]
    service.control.write_text("not a socket, and not needed")
    run = service.read(capture(frames), ports=ports, captures=captures("all"),
                       rules=[rule("all", to=["all", "exit"]) | {"from": ["tap"]}])
    assert service.frames("all") == frames
    assert run.stats["destinations"]["exit"]["sent"] == len(frames)


@pytest.mark.conformance
def test_from_and_the_adapter_number(service, backend, memif, second_memif, tmp_path):
    rules = [rule("first") | {"from": ["tap"]}, rule("second", match="udp") | {"from": ["tap1"]},
             rule("both", kernel=KERNELS / "report_block.c")]
    service.start(memif, second_memif, captures=captures("first", "second", "both"), rules=rules)
    first = [frame + reports.BLANK for frame in packets.series(30)]
    second = [frame + reports.BLANK for frame in packets.series(50, first=30)]
    service.deliver(memif, first)
    service.deliver(second_memif, second)
    stats = service.stop().stats
    assert (service.frames("first"), service.frames("second")) == (first, second)
    seen = reports.of_block(pcap.records(tmp_path / "both.pcap"))
    assert [each["adapter_no"] for each in seen] == [0] * 30 + [1] * 50
    assert [stats["ports"][name]["received"] for name in ("tap", "tap1")] == [30, 50]


def test_port_that_does_not_receive_only_transmits(service, memif, second_memif):
    ports = [dict(name="tap", device=memif.device),
             dict(name="exit", device=second_memif.device, receive=False)]
    service.start(memif, second_memif, ports=ports, rules=[rule("exit")])
    service.wait_for_link("exit")
    memif.send(packets.series(50))
    assert second_memif.receive(50) == packets.series(50)
    assert service.stop().stats["received"] == 50


def test_packet_goes_once_to_each_destination_of_each_rule(service, backend, capture):
    frames = [packets.numbered(number, port=1 + number % 5) for number in range(3000)]
    rules = [rule("low", match="dst portrange 1-2", to=["a", "b"]),
             rule("middle", match="dst portrange 2-3", to=["b", "c"]),
             rule("again", match="dst port 2", to=["c", "b", "a"]),
             dict(name="alarm", match="dst port 4", event=True)]
    stats = service.read(capture(frames), captures=captures("a", "b", "c"), rules=rules).stats
    for name, ports in dict(a={1, 2}, b={1, 2, 3}, c={2, 3}).items():
        wanted = [frame for number, frame in enumerate(frames) if 1 + number % 5 in ports]
        pcap.assert_same(service.frames(name), wanted, name)
    assert (stats["kept"], stats["filtered"]) == (1800, 1200)
    assert [each["packets"] for each in stats["rules"].values()] == [1200, 1200, 600, 600]


def test_bit_n_of_a_verdict_is_the_nth_name_in_to(service, backend, capture):
    frames = [packets.numbered(number, mark=PROCESSED | number % 16) for number in range(1600)]
    to = ["c", "a", "d"]
    service.read(capture(frames), captures=captures("a", "b", "c", "d"),
                 rules=[rule("route", kernel=KERNELS / "route.c", to=to)])
    for bit, name in enumerate(to):
        wanted = [frame for number, frame in enumerate(frames) if number >> bit & 1]
        pcap.assert_same(service.frames(name), wanted, name)
    assert service.frames("b") == []


def test_rules_pick_their_own_function_and_defines_from_one_file(service, backend, capture):
    frames = [packets.numbered(number, size=64 + number % 2) for number in range(100)]
    rules = [rule("even", kernel=KERNELS / "functions.c", function="Even"),
             rule("odd", kernel=KERNELS / "functions.c", function="Odd", readonly=True),
             stamping("one", 1), stamping("two", 2, match="len = 65")]
    service.read(capture(frames), captures=captures("even", "odd", "one", "two"), rules=rules)
    assert (service.frames("even"), service.frames("odd")) == (frames[::2], frames[1::2])
    assert service.frames("one") == [packets.with_mark(frame, 1) for frame in frames]
    assert service.frames("two") == [packets.with_mark(frame, 2) for frame in frames[1::2]]


@pytest.mark.parametrize("rewriter_first", [True, False], ids=["rewriter-first", "rewriter-last"])
@pytest.mark.conformance
def test_rewriting_and_plain_rules_over_the_same_packets(service, backend, capture, rewriter_first):
    frames = [packets.numbered(number, size=65 + number % 1400) for number in range(3000)]
    inverted = [frame.translate(bytes(range(255, -1, -1))) for frame in frames]
    rules = [rule("inverted", kernel=KERNELS / "invert.c", to=["inverted", "shared"]),
             rule("odd", kernel=KERNELS / "last_byte.c", readonly=True),
             stamping("stamped", 7),
             rule("plain", match="udp", to=["plain", "shared"])]
    service.read(capture(frames), rules=rules if rewriter_first else rules[::-1],
                 captures=captures("inverted", "odd", "stamped", "plain", "shared"))
    pcap.assert_same(service.frames("inverted"), inverted)
    pcap.assert_same(service.frames("odd"), [frame for frame in frames if frame[-1] & 1])
    pcap.assert_same(service.frames("stamped"), [packets.with_mark(frame, 7) for frame in frames])
    pcap.assert_same(service.frames("plain"), frames)
    pcap.assert_same(service.frames("shared"), inverted if rewriter_first else frames)


def test_port_gets_rewritten_bytes_and_a_capture_the_original(service, backend, memif):
    service.start(memif, captures=captures("plain"), rules=[stamping("tap", 7), rule("plain")])
    service.wait_for_link("tap")
    memif.send(packets.series(200))
    assert memif.receive(200) == packets.series(200, mark=7)
    service.stop()
    assert service.frames("plain") == packets.series(200)


def test_existing_capture_is_never_overwritten(service, capture, tmp_path):
    path = tmp_path / "all.pcap"
    path.touch()
    for number in range(3):
        os.utime(path, (1_700_000_000, 1_700_000_000))
        service.read(capture([packets.numbered(number)]), captures=captures("all"),
                     rules=[rule("all")])
    files = sorted(tmp_path.glob("all.pcap*"))
    assert [pcap.frames(each) for each in files] == [[packets.numbered(n)] for n in (2, 0, 1)]
    assert files[1].name == "all.pcap.20231114T221320Z"
    assert re.fullmatch(r"all\.pcap\.20231114T221320Z\.\d", files[2].name)


def test_capture_that_names_the_input_leaves_it_alone(service, capture):
    source = capture(packets.series(10))
    run = service.read(source, captures=captures(source.stem), rules=[rule(source.stem)],
                       status=(1, 2))
    assert source.name in run.stderr and pcap.frames(source) == packets.series(10)


@pytest.mark.parametrize("trouble", ["stuck", "failed"])
def test_capture_in_trouble_loses_only_its_own_packets(service, memif, tmp_path, cleanup, trouble):
    os.mkfifo(tmp_path / "pipe.pcap")
    reader = cleanup.enter_context(
        open(os.open(tmp_path / "pipe.pcap", os.O_RDONLY | os.O_NONBLOCK), "rb"))
    service.start(memif, buffer="4M", captures=captures("pipe", "file"),
                  rules=[rule("all", to=["pipe", "file"])])
    if trouble == "failed":
        reader.close()
    # In all it is several times what the arena holds.
    lap = packets.series(500, size=1500)
    for laps in range(1, 21):
        memif.send(lap)
        service.wait_for_stats(
            lambda stats: stats["destinations"]["file"]["sent"] == laps * len(lap), "the file")
    if trouble == "failed":
        assert "pipe" in service.wait_for_events("destination_failed")[0]["message"]
        status = service.status()
        assert status["state"] == "degraded" and "pipe" in " ".join(status["problems"])
    stats = service.stop(status=1).stats
    pcap.assert_same(service.frames("file"), lap * 20)
    pipe = stats["destinations"]["pipe"]
    assert dropped(stats) == 0 and pipe["queued"] == 0
    assert dropped(pipe) == 20 * len(lap) - pipe["sent"] > 0
