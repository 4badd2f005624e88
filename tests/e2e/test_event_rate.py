"""Which events the rate limit holds back."""

import pytest

from support import lists, packets
from support.packets import ARP, IPV4, UDP, ethernet, ipv4, udp
from support.programs import KERNELS

PACKET_EVENT = 0x40000000


def from_host(number):
    payload = bytes(4) + PACKET_EVENT.to_bytes(4, "big") + bytes(20)
    return ethernet(IPV4, ipv4(UDP, udp(40000, 9, payload), f"198.51.100.{number}"))


@pytest.mark.parametrize("kind", ["match", "packet"])
def test_a_busy_flow_hides_no_other(service, memif, backend, tmp_path, kind):
    keys = dict(event=True) if kind == "match" else dict(kernel=KERNELS / "route.c")
    listed = lists.write(tmp_path / "listed", ["198.51.100.0/24"])
    service.start(memif, rules=[dict(name="listed", addresses=listed, **keys)])
    service.deliver(memif, [frame for number in range(1, 21)
                            for frame in [from_host(99)] * 300 + [from_host(number)]])
    counts = service.stop().stats["rules"]["listed"]
    assert {event["src"] for event in service.events(kind)} == {
        f"198.51.100.{number}" for number in [*range(1, 21), 99]}
    assert counts["events_suppressed"] > 0 == counts["first_events_suppressed"]


def test_a_busy_sender_without_ip_hides_no_other(service, memif):
    def arp(number, size):
        return ethernet(ARP, packets.arp().ljust(size - 14), source=bytes([2, 0, 0, 0, 1, number]))

    service.start(memif, event_rate=10, rules=[dict(name="all", event=True)])
    service.deliver(memif, [arp(1, 60)] * 300 + [arp(2, 61)])
    service.stop()
    assert service.events("match")[-1]["length"] == 61


def test_first_events_beyond_the_rate_are_counted_and_told_later(service, memif):
    service.start(memif, event_rate=20, rules=[dict(name="all", event=True)])
    frames = [from_host(number) for number in range(60)]
    counts = service.deliver(memif, frames)["rules"]["all"]
    assert counts["first_events_suppressed"] == counts["events_suppressed"] > 0

    def all_told():
        service.deliver(memif, frames)
        return len({event["src"] for event in service.events("match")}) == len(frames)

    service.wait_for(all_told, "an event for each flow")
    run = service.stop()
    assert run.stats["rules"]["all"]["first_events_suppressed"] == counts["first_events_suppressed"]
    assert "first events of" in run.stderr
