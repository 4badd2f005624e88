"""Which threads go before the others on a core."""

import os
import subprocess

import pytest

from support import packets, processes

pytestmark = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2
    or subprocess.run(["nice", "-n", "-1", "true"], capture_output=True).stderr != b"",
    reason="it takes two cores, and the right to raise a priority")
TWO_CORES = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))


def odd_threads(link, out, niceness, queues=1):
    """The threads, of the daemon and its worker, that are not at the niceness it started with."""
    change = niceness - os.getpriority(os.PRIO_PROCESS, 0)
    link.prefix = ["taskset", "-c", TWO_CORES, "nice", "-n", change, *link.prefix]
    run = link.listen("-U", "-w", out, queues=queues)
    link.send(packets.series(1))
    run.wait_for_records(out, 1)
    found = [(processes.thread_name(thread), os.getpriority(os.PRIO_PROCESS, thread))
             for pid in [run.pid, *processes.children(run.pid)]
             for thread in processes.threads(pid)]
    run.stop()
    return [each for each in found if each[1] != niceness]


def test_only_a_dpdk_queues_thread_goes_first(memif, out):
    assert odd_threads(memif, out, 0) == [("receive", -15)]


def test_a_niceness_that_was_chosen_stays(memif, out):
    assert odd_threads(memif, out, 3) == []


def test_queues_that_would_leave_few_cores_go_with_the_rest(memif, out):
    assert odd_threads(memif, out, 0, queues=2) == []


@pytest.mark.parametrize("name", ["veth", "xdp"])
def test_a_ring_that_the_kernel_fills_gets_no_priority(request, out, name):
    assert odd_threads(request.getfixturevalue(name), out, 0) == []
