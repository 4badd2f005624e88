"""Steps of the wall clock, and wrong stamps. Only the daemon's own view of the clock is changed."""

import time

import pytest

from support import links, packets, pcap
from support.clock import YEAR_S, SteppedClock
from support.service import captures, rule


@pytest.mark.parametrize("what", ["clock", "stamps"])
def test_far_times_neither_stall_nor_disorder_the_merge(gpucap, service, namespace, veth, what):
    clock = SteppedClock(gpucap.folder)
    veth.prefix = [*veth.prefix, *clock.prefix]
    ports = [veth, links.Veth(gpucap, namespace, "other"), links.Memif(gpucap, 0, namespace.prefix)]
    service.start(*ports, captures=captures("all"), rules=[rule("all")])
    frames, due_s = [], []

    def send_on_each(clock_s):
        """The pause is longer than the error of a time that had to be guessed. It comes first, as
        a request would have the daemon look at the clock."""
        for link in ports:
            frames.append(packets.numbered(len(frames)))
            due_s.append(clock_s is not None and time.time() + clock_s)
            link.send(frames[-1:])
            time.sleep(0.04)
            service.settle(len(frames))

    for shift_s in [YEAR_S, -YEAR_S, 0]:
        clock_s = shift_s if what == "clock" else 0
        clock.shift(clock_s, shift_s)
        # The daemon takes a moment to learn of a step.
        send_on_each(None)
        send_on_each(clock_s)
    assert service.stop().stats["late"] == 0
    records = pcap.records(service.folder / "all.pcap")
    pcap.assert_same([record.data for record in records], frames)
    for record, time_s in zip(records, due_s):
        assert not time_s or abs(record.time_ns / 1e9 - time_s) < 5
