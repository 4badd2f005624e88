"""Packet events, buffer events and asserts: none is lost, and none is invented."""

import pytest

from support import packets, pcap
from support.packets import BLOCK_PACKETS
from support.programs import KERNELS

pytestmark = pytest.mark.conformance

PROCESSED, PACKET_EVENT = 0x80000000, 0x40000000

# The marks that kernels/events.c obeys.
ASSIGN, OR_IN, OR_IN_AND_RETURN, ASSERT, ASSERT_WITHOUT_SEMICOLON = 1, 2, 3, 4, 5

# Marked packets this far apart never share a block, and fall on a different thread each time.
STRIDE = BLOCK_PACKETS + 93


def block_events(gpucap, capture, marks, count):
    frames = [packets.numbered(number, mark=marks.get(number, 0)) for number in range(count)]
    run = gpucap.filter(capture(frames), "--kernel", KERNELS / "events.c")
    pcap.assert_same(run.capture.records, pcap.as_records(frames))
    return run.rule["buffer_events"], run.rule["assert_failures"]


@pytest.mark.parametrize("mark, wanted", [
    (0, (0, 0)),
    (ASSIGN, (12, 0)),
    (OR_IN, (12, 0)),
    (OR_IN_AND_RETURN, (12, 0)),
    (ASSERT, (0, 12)),
    (ASSERT_WITHOUT_SEMICOLON, (0, 12)),
], ids=["none", "assigned", "or-ed", "early-return", "assert", "assert-without-semicolon"])
def test_one_packet_raises_the_event_for_its_block(gpucap, backend, capture, mark, wanted):
    marks = {STRIDE * index: mark for index in range(12)}
    assert block_events(gpucap, capture, marks, count=max(marks) + 1) == wanted


def test_events_of_one_block_are_merged_and_counted_once(gpucap, backend, capture):
    marks = {number: 1 + number % 5 for number in range(40)}
    assert block_events(gpucap, capture, marks, count=40) == (1, 1)


def test_packet_events_are_counted_whether_or_not_the_packet_is_kept(gpucap, backend, capture):
    verdicts = [PROCESSED | 1, PROCESSED | PACKET_EVENT | 1, PROCESSED | PACKET_EVENT, PROCESSED]
    frames = [packets.numbered(number, mark=verdicts[number % 4]) for number in range(2000)]
    run = gpucap.filter(capture(frames), "--kernel", KERNELS / "route.c")
    assert (run.stats["kept"], run.rule["packet_events"], run.rule["buffer_events"]) == (
        1000, 1000, 0)
