"""Fixtures of the tests of flows."""

import pytest

from . import flows, lists, pcap


@pytest.fixture
def timed(capture):
    """Writes conversations' packets, numbered by place, at these times or a millisecond apart."""
    def write(traffic, times_ms=None):
        times = [pcap.START_NS + at * flows.MS for at in times_ms or range(len(traffic))]
        return capture(flows.records(flows.numbered(traffic), times))

    return write


@pytest.fixture
def iocs(tmp_path):
    return lists.write(tmp_path / "iocs.txt", [flows.BAD.decode()])
