"""The command line. Options that need a live link are in the test_live files."""

import re

import pytest

from support import packets, pcap, tcpdump
from support.programs import HAS_GPU, KERNELS

FRAMES = [packets.numbered(number, port=53 if number % 10 == 0 else 9) for number in range(3000)]
DNS = pcap.as_records(FRAMES)[::10]


@pytest.fixture
def source(capture):
    return capture(FRAMES)


def test_version(gpucap):
    assert re.match(r"gpucap \D*\d+\.\d+", gpucap.run_exactly("--version").stdout.decode())


@pytest.mark.parametrize("words", [
    ["udp", "dst", "port", "53"],
    ["udp dst", "port 53"],
    ["--", "udp dst port 53"],
    ["udp", "-n", "dst port 53"],
    ["-n", "-nn", "-q", "-v", "-vvv", "-p", "-U", "-s0", "dst port 53"],
    ["--buffer=2M", "--flush-us=1", "--idle=poll", "--filter-timeout=30s", "dst port 53"],
    ["--duration", "10m", "--idle", "sleep", "dst port 53"],
], ids=" ".join)
def test_ways_to_type_the_same_capture(gpucap, source, words):
    pcap.assert_same(gpucap.filter(source, *words).capture.records, DNS)


@pytest.mark.parametrize("count", [1, 150, 300, 1000])
def test_count_is_of_kept_packets(gpucap, backend, source, count):
    run = gpucap.filter(source, "-c", count, "dst port 53")
    pcap.assert_same(run.capture.records, DNS[:count])
    assert run.stats["kept"] == min(count, len(DNS))


@pytest.mark.parametrize("content", [
    b"udp dst port 53",
    b"# name service\nudp and # only UDP\n\n  dst port 53\n# no last newline",
    b"\xef\xbb\xbfudp and\r\n# a comment\r\ndst port 53\r\n",
], ids=["plain", "comments", "from-windows"])
def test_expression_from_a_file(gpucap, source, tmp_path, content):
    (tmp_path / "dns.txt").write_bytes(content)
    pcap.assert_same(gpucap.filter(source, "-F", "dns.txt").capture.records, DNS)


@pytest.mark.parametrize("option", ["-d", "-dd", "-ddd"])
@pytest.mark.parametrize("link_type", [pcap.ETHERNET, pcap.RAW])
def test_program_is_printed_as_tcpdump_prints_it(gpucap, capture, option, link_type):
    source, expression = capture([], link_type=link_type), "udp port 53 or ip6 protochain 6"
    printed = gpucap.run_exactly("-r", source, option, expression).stdout
    assert printed == tcpdump.run(source, option, expression).stdout != b""


def test_program_is_printed_for_ethernet_when_there_is_no_source(gpucap, source):
    assert gpucap.run_exactly("-d", "arp").stdout == tcpdump.run(source, "-d", "arp").stdout


def test_counts_in_the_statistics_and_on_standard_error(gpucap, backend, source):
    run = gpucap.filter(source, "dst port 53")
    totals = {key: run.stats[key] for key in ("received", "kept", "filtered", "in_flight", "late")}
    assert totals == {"received": 3000, "kept": 300, "filtered": 2700, "in_flight": 0, "late": 0}
    assert (run.stats["backend"], run.stats["generation"]) == (backend, 1)
    assert run.stats["dropped"].items() >= {"no_block": 0, "too_long": 0, "filter_fault": 0}.items()
    assert run.stats["missed"] == 0
    assert run.rule.items() >= {
        "packets": 300, "packet_events": 0, "buffer_events": 0, "assert_failures": 0,
    }.items()
    assert (run.output["sent"], run.output["queued"]) == (300, 0)
    assert re.search(r"\b3,?000\b", run.stderr) and re.search(r"\b300\b", run.stderr)
    assert f"back end: {backend}" in run.stderr
    assert run.stdout == b""


def test_statistics_file_that_cannot_be_written(gpucap, source, out):
    run = gpucap.run_exactly("--backend", "cpu", "-r", source, "-w", out,
                             "--stats-json", "absent/stats.json", status=1)
    assert re.search("absent/stats.json.*No such file", run.stderr)


def hide_gpu(gpucap):
    gpucap.environment["CUDA_VISIBLE_DEVICES"] = ""


@pytest.mark.parametrize("options", [[], ["--backend", "auto"]], ids=["default", "auto"])
def test_automatic_back_end_says_why_it_is_not_the_gpu(gpucap, source, out, options):
    hide_gpu(gpucap)
    run = gpucap.run_exactly(*options, "-r", source, "-w", out, "dst port 53")
    assert re.search("back end: cpu.*(?i:cuda|gpu)", run.stderr)
    pcap.assert_same(pcap.records(out), DNS)


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_GPU, reason="no NVIDIA GPU: /dev/nvidiactl is missing")
def test_automatic_back_end_takes_the_gpu(gpucap, source, out):
    run = gpucap.run_exactly("--backend", "auto", "-r", source, "-w", out, "dst port 53")
    assert "back end: cuda" in run.stderr
    pcap.assert_same(pcap.records(out), DNS)


def test_explicit_back_end_that_cannot_start_is_an_error(gpucap, source, out):
    hide_gpu(gpucap)
    out.write_bytes(b"precious")
    run = gpucap.run_exactly("--backend", "cuda", "-r", source, "-w", out, status=1)
    assert "cuda" in run.stderr.lower() and "back end: cpu" not in run.stderr
    assert out.read_bytes() == b"precious"


@pytest.mark.parametrize("words, named", [
    (["--no-such-option"], "--no-such-option"),
    (["-c"], "c"),
    (["-c", "0"], "-c"),
    (["-c", "-1"], "-c"),
    (["-c", "ten"], "ten"),
    (["-c", "99999999999999999999999"], "-c"),
    (["-s", "-1"], "-s"),
    (["-s", "64x"], "64x"),
    (["--backend", "abacus"], "abacus"),
    (["--queues", "0"], "--queues"),
    (["--transmit-queues", "1"], "needs --forward"),
    (["--forward", "net_null0", "--transmit-queues", "9"], "--transmit-queues"),
    (["--queues", "100000"], "--queues"),
    (["--buffer", "lots"], "lots"),
    (["--buffer", "512K"], "buffer"),
    (["--buffer", "99999999999999G"], "buffer"),
    (["--flush-us", "-5"], "--flush-us"),
    (["--idle", "doze"], "doze"),
    (["--duration", "soon"], "soon"),
    (["--duration", "-1s"], "--duration"),
    (["--filter-timeout", "5"], "--filter-timeout"),
    (["--time-stamp-precision", "pico"], "pico"),
    (["-i", "net_null0"], "-i"),
    (["-F", "absent.txt"], "absent.txt"),
    (["--kernel", "absent.c"], "absent.c"),
    (["--function", "Syn"], "--kernel"),
    (["--kernel", str(KERNELS / "defines.c"), "--define", "9LIVES=1"], "9LIVES"),
    (["udp port"], "syntax error"),
], ids=lambda value: value if isinstance(value, str) else value[-1])
def test_bad_usage_is_named_and_leaves_the_output_alone(gpucap, capture, out, words, named):
    out.write_bytes(b"precious")
    run = gpucap.run("-r", capture(FRAMES[:1]), "-w", out, *words, status=2)
    assert named in run.stderr
    assert out.read_bytes() == b"precious"


@pytest.mark.parametrize("words, status", [
    (["-r", "a\x1b[2Jb\r.pcap"], 1),
    (["-r", "in.pcap", "--backend", "a\x1b[2Jb\r"], 2),
    (["-r", "in.pcap", "--a\x1b[2Jb\r"], 2),
], ids=["file", "value", "option"])
def test_control_characters_in_messages_are_escaped(gpucap, source, words, status):
    message = gpucap.run_exactly(*words, status=status).stderr
    assert "[2Jb" in message and message.replace("\n", "").isprintable()


def test_check_compiles_and_touches_nothing(gpucap, out):
    run = gpucap.run("--check", "-i", "net_null0", "-w", out, "--kernel", KERNELS / "route.c", "ip")
    assert "listening on" not in run.stderr and not out.exists()


def test_check_refuses_a_bad_expression(gpucap):
    assert "syntax error" in gpucap.run("--check", "tcp port", status=2).stderr
