"""What becomes of a packet once a kernel has judged, cut or rewritten it."""

import random

import pytest

from support import packets, pcap, tcpdump
from support.programs import FILTERS, KERNELS

pytestmark = pytest.mark.conformance

PROCESSED = 0x80000000


def inverted(record):
    return record._replace(data=record.data.translate(bytes(range(255, -1, -1))))


def last_byte_is_odd(record):
    return bool(record.data) and record.data[-1] % 2 == 1


def test_only_a_bit_with_a_destination_keeps_a_packet(gpucap, backend, capture):
    verdicts = [0, 1, PROCESSED, PROCESSED | 1, PROCESSED | 2, PROCESSED | 1 << 29, 0xFFFFFFFF]
    marks = verdicts * 300
    records = pcap.as_records([packets.numbered(n, mark=mark) for n, mark in enumerate(marks)])
    run = gpucap.filter(capture(records), "--kernel", KERNELS / "route.c")
    pcap.assert_same(run.capture.records, [r for r, mark in zip(records, marks) if mark & 1])
    assert (run.stats["kept"], run.stats["filtered"]) == (900, 1200)


@pytest.mark.parametrize("options", [[], ["--readonly"]], ids=["writable", "readonly"])
def test_size_can_be_lowered_but_not_raised(gpucap, backend, capture, options):
    sizes = [0, 1, 14, 99, 100, 101, 5000, 0x80000000, 0xFFFFFFFF] * 150
    records = pcap.as_records([packets.numbered(n, 100, mark=size) for n, size in enumerate(sizes)])
    run = gpucap.filter(capture(records), "--kernel", KERNELS / "resize.c", *options)
    pcap.assert_same(run.capture.records, list(map(pcap.cut, records, sizes)))


def test_rewritten_bytes_are_recorded(gpucap, backend, capture):
    rng = random.Random(6)
    large = [rng.randbytes(size) for size in (9018, 80066, pcap.MAX_SNAPLEN)]
    records = packets.mixed(6, 4000) + pcap.as_records(large) + packets.mixed(7, 4000)
    run = gpucap.filter(capture(records), "--kernel", KERNELS / "invert.c", "--buffer", "1M")
    pcap.assert_same(run.capture.records, list(map(inverted, records)))


def test_kernel_sees_the_packet_before_the_snaplen_cuts_it(gpucap, backend, mixed):
    run = gpucap.filter(mixed, "--kernel", KERNELS / "last_byte.c", "--readonly", "-s", 64)
    wanted = [pcap.cut(record, 64) for record in pcap.records(mixed) if last_byte_is_odd(record)]
    pcap.assert_same(run.capture.records, wanted)


@pytest.mark.parametrize("options", [[], ["--readonly"]], ids=["writable", "readonly"])
def test_kernel_runs_only_on_what_the_expression_accepts(gpucap, backend, capture, options):
    """The kernel would crash on any of the other packets."""
    frames = [packets.numbered(n, port=53 + n % 3, mark=n % 3) for n in range(3000)]
    run = gpucap.filter(capture(frames), "--kernel", KERNELS / "crash.c", *options, "dst port 53")
    pcap.assert_same(run.capture.records, pcap.as_records(frames)[::3])


def test_kernel_that_breaks_its_readonly_promise_changes_no_packet(gpucap, backend, mixed):
    run = gpucap.filter(mixed, "--kernel", KERNELS / "invert.c", "--readonly", status=(0, 1))
    if run.process.returncode == 0:
        pcap.assert_same(run.capture.records, pcap.records(mixed))
    else:
        assert "invert.c" in run.stderr and run.capture.records == []


def test_rules_are_independent(gpucap, backend, mixed):
    records = pcap.records(mixed)
    odd = list(filter(last_byte_is_odd, records))
    rules = [
        (f"kernel:{KERNELS / 'invert.c'}", list(map(inverted, records))),
        ("udp", tcpdump.select(mixed, "udp").records),
        (f"readonly:{KERNELS / 'last_byte.c'}", odd),
        (f"kernel:{KERNELS / 'invert.c'}", list(map(inverted, records))),
        (f"kernel:{KERNELS / 'last_byte.c'}", odd),
        (f"readonly:{FILTERS / 'forward_all.c'}", records),
    ]
    captures = gpucap.match_many(mixed, [rule for rule, _ in rules])
    for (rule, wanted), written in zip(rules, captures, strict=True):
        pcap.assert_same(written.records, wanted, rule)


def test_size_that_one_rule_lowers_is_whole_for_the_next(gpucap, backend, capture):
    records = pcap.as_records(packets.series(1500, size=100, mark=20))
    resize, everything = KERNELS / "resize.c", FILTERS / "forward_all.c"
    rules = [f"readonly:{resize}", f"readonly:{everything}", f"kernel:{resize}", "ether[99] >= 0"]
    for written, size in zip(gpucap.match_many(capture(records), rules), [20, 100, 20, 100]):
        pcap.assert_same(written.records, [pcap.cut(record, size) for record in records])
