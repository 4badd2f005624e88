"""Stopping and stalling: every packet is delivered or counted."""

import itertools
import os
import random
import signal
import subprocess
import time

import pytest

from support import links, packets, pcap, processes
from support.programs import dropped
from support.service import captures, rule


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_signal_straight_after_a_burst_loses_nothing(backend, memif, out, signal_number):
    frames = packets.series(10_000)
    # With so long a flush time, only the signal can seal the last block.
    run = memif.listen("-w", out, "--flush-us", 1_000_000, "udp")
    memif.send(frames)
    run.stop(signal_number=signal_number)
    assert run.stats["received"] >= len(frames) - memif.RING_FRAMES
    pcap.assert_same(pcap.frames(out), frames[:run.stats["received"]])


@pytest.mark.parametrize("device", ["veth", "xdp"])
def test_signal_loses_nothing_that_a_kernel_interface_delivered(request, out, device):
    link = request.getfixturevalue(device)
    frames = packets.series(500)
    run = link.listen("-w", out)
    link.send(frames)
    run.stop()
    pcap.assert_same(pcap.frames(out), frames)


def test_interrupt_from_a_terminal_reaches_the_worker_too_and_loses_nothing(backend, memif, out):
    frames = packets.series(5000)
    run = memif.listen("-w", out, "--flush-us", 1_000_000, "udp")
    memif.send(frames)
    os.killpg(run.pid, signal.SIGINT)
    run.finish(timeout=10)
    assert run.stats["received"] >= len(frames) - memif.RING_FRAMES
    pcap.assert_same(pcap.frames(out), frames[:run.stats["received"]])


def send_until_recorded(link, run, out, first):
    """Sends single packets, numbered from `first`, until one is recorded. Returns how many."""
    sent = []

    def one_got_through():
        written = pcap.decode(out.read_bytes(), growing=True).records
        if sent and written and packets.number_of(written[-1].data) >= first:
            return True
        sent.extend(link.send([packets.numbered(first + len(sent))]))
        return False

    run.wait_while_running(one_got_through, "recording to resume", timeout=20)
    link.send([packets.numbered(first + len(sent), port=1)])
    run.wait_while_running(
        lambda: out.read_bytes().endswith(packets.numbered(first + len(sent), port=1)),
        "the last packet", timeout=20)
    return len(sent) + 1


def count_gaps(out, total):
    numbers = [packets.number_of(frame) for frame in pcap.frames(out)]
    assert numbers == sorted(set(numbers)), "packets are out of order, or repeated"
    return total - len(numbers)


@pytest.mark.parametrize("queues", [1, 2])
def test_drops_of_a_stalled_pipeline_agree_with_the_gaps(backend, memif, out, queues):
    run = memif.listen("-U", "-w", out, "--filter-timeout", "60s", "udp", queues=queues,
                       buffer=f"{queues}M")
    worker = run.worker()
    memif.send(packets.series(100))
    run.wait_for_records(out, 100)
    processes.suspend(worker)
    memif.send(packets.series(30_000, first=100))
    os.kill(worker, signal.SIGCONT)
    total = 30_100 + send_until_recorded(memif, run, out, 30_100)
    stats = run.stop().stats
    assert (stats["received"], stats["missed"]) == (total, 0)
    assert stats["dropped"]["no_block"] == dropped(stats) == count_gaps(out, total) > 0


def test_what_the_kernels_ring_lost_is_missed(veth, out):
    run = veth.listen("-U", "-s", 64, "-w", out, buffer="4M")
    filling = bytes(9000 - 64)
    processes.suspend(run.pid)
    for number in range(15_000):
        veth.send([packets.numbered(number) + filling])
    os.kill(run.pid, signal.SIGCONT)
    total = 15_000 + send_until_recorded(veth, run, out, 15_000)
    stats = run.stop().stats
    assert stats["missed"] == total - stats["received"] > 0
    assert stats["missed"] + dropped(stats) == count_gaps(out, total)


def paced(count, seconds):
    """Numbers from 0, spread evenly over that time."""
    started = time.monotonic()
    for number in range(count):
        time.sleep(max(0, started + seconds * number / count - time.monotonic()))
        yield number


def test_pause_that_tcpdump_survives_misses_nothing(gpucap, service, veth, namespace, out):
    """tcpdump's ring holds up to 8 s. One pause serves every way of receiving."""
    sink, plain_out = links.Veth(gpucap, namespace, "out", 9100), out.with_name("plain.pcap")
    service.start(veth, captures=captures("all"), rules=[rule("all")])
    runs = [service.run, veth.listen("-U", "-w", plain_out),
            veth.listen("-U", "--nano", "-w", out, "--forward", sink.device)]
    rng = random.Random(4)
    frames = [packets.numbered(n, rng.choice([64, 200, 9000 if n % 50 == 0 else 64]),
                               port=rng.choice([53, rng.randrange(1000, 2000)]))
              for n in range(8000)]
    for run in runs:
        processes.suspend(run.pid)
    # A busy host sends fewer in the time.
    end = time.monotonic() + 7.9
    sent = [veth.send([frames[number]])[0] for number in
            itertools.takewhile(lambda _: time.monotonic() < end, paced(7900, 7.9))]
    for run in runs:
        os.kill(run.pid, signal.SIGCONT)
    frames = frames[:len(sent) + 100]
    sent += [veth.send([frames[number - 100]])[0] for number in paced(100, 0.2)]

    for run in [runs[2].stop(), runs[1].stop(), service.stop()]:
        assert (run.stats["received"], run.stats["missed"]) == (len(frames), 0)
    for recorded in [service.frames("all"), pcap.frames(plain_out), pcap.frames(out),
                     sink.receive(len(frames))]:
        pcap.assert_same(recorded, frames)
    stamps = [record.time_ns for record in pcap.records(out)]
    for before, stamp, after in zip(sent, stamps, sent[1:]):
        assert before.time_ns - 1_000_000 < stamp < after.time_ns + 1_000_000


def test_packet_that_would_fill_the_main_ring_is_not_missed(veth, out):
    """70 MB in many flows, which the kernel's own rollover keeps in a ring until it is full."""
    run = veth.listen("-U", "-s", 64, "-w", out, buffer="128M")
    frames = [packets.numbered(n, 9000, port=1000 + n % 999) for n in range(7800)]
    processes.suspend(run.pid)
    veth.send(frames)
    os.kill(run.pid, signal.SIGCONT)
    stats = run.stop().stats
    assert (stats["received"], stats["missed"]) == (len(frames), 0)
    pcap.assert_same(pcap.frames(out), [frame[:64] for frame in frames])


@pytest.mark.parametrize("words", [[], ["-Z", "nobody"]], ids=["root", "nobody"])
def test_packets_return_to_the_main_ring_after_each_pause(gpucap, veth, namespace, words):
    """No packet gets through the overflow ring in under 25 ms, so one that does has not used it."""
    sink = links.Veth(gpucap, namespace, "out", 9100)
    run = veth.listen("--forward", sink.device, *words)
    sent = []

    def send():
        sent.append(packets.numbered(len(sent)))
        veth.send(sent[-1:])

    def is_prompt():
        start = time.monotonic()
        send()
        assert sink.receive(1) == sent[-1:]
        return time.monotonic() - start < 0.02

    for _ in range(2):
        processes.suspend(run.pid)
        for _ in paced(600, 2):
            send()
        os.kill(run.pid, signal.SIGCONT)
        pcap.assert_same(sink.receive(600), sent[-600:])
        processes.wait_for(is_prompt, "a packet through the main ring")
    assert f"{len(sent)} packets received" in run.stop().stderr


def test_what_comes_after_receive_has_stopped_is_not_missed(veth):
    run = veth.listen("-c", 100, "-w", "-", stdout=subprocess.PIPE)
    frames = packets.series(100, size=9000)
    veth.send(frames)
    processes.wait_for(lambda: "receive" not in processes.thread_names(run.pid), "the stop")
    veth.send(frames * 120)
    assert len(pcap.decode(run.process.stdout.read()).records) == 100
    assert run.finish().stats["missed"] == 0


@pytest.mark.parametrize("device", ["lo", "any"])
def test_pause_repeats_nothing_where_libpcap_skips_packets(gpucap, service, namespace, device):
    """On the loopback interface the kernel's rings have each packet twice."""
    namespace.ip("link", "set", "dev", "lo", "up")
    sender = namespace.packet_socket("lo")
    service.write(ports=[dict(name="tap", device=device)], captures=captures("all"),
                  rules=[rule("all")])
    run = service.launch(prefix=namespace.prefix)
    run.wait_for_message("listening on")
    frames = packets.series(1000)
    processes.suspend(run.pid)
    for number in paced(900, 1.2):
        sender.send(frames[number])
    os.kill(run.pid, signal.SIGCONT)
    for number in paced(100, 0.3):
        sender.send(frames[900 + number])
    service.settle(len(frames))
    assert service.stop().stats["missed"] == 0
    pcap.assert_same([frame[-50:] for frame in service.frames("all")],
                     [frame[-50:] for frame in frames])


def test_what_xdps_ring_lost_is_missed(xdp, out):
    run = xdp.listen("-U", "-w", out)
    processes.suspend(run.pid)
    xdp.send(packets.series(20_000))
    os.kill(run.pid, signal.SIGCONT)
    total = 20_000 + send_until_recorded(xdp, run, out, 20_000)
    stats = run.stop().stats
    assert stats["missed"] == total - stats["received"] == count_gaps(out, total) > 10_000


def test_frame_too_long_for_xdp_is_missed(gpucap, namespace):
    link = links.Xdp(gpucap, namespace, mtu=3400)
    frames = [packets.numbered(n, size) for n, size in enumerate([64, 3073, 3400, 3072] * 5)]
    run = link.record(frames, 10)
    assert [record.data for record in run.capture.records] == [f for f in frames if len(f) <= 3072]
    assert run.stats["missed"] == 10


@pytest.mark.parametrize("device", ["net_pcap0,iface=tap", "xdp:tap"])
def test_missed_covers_only_the_time_of_capture(xdp, out, device):
    def is_receiving():
        return "receive" in processes.thread_names(run.pid)

    xdp.device = device
    run = xdp.listen("-w", out, "--filter-timeout", "60s", "udp")
    run.wait_while_running(is_receiving, "the receive thread")
    # The run cannot end while the worker has a packet to judge.
    worker = run.worker()
    processes.suspend(worker)
    xdp.send(packets.series(10))
    time.sleep(0.1)
    run.process.terminate()
    run.wait_while_running(lambda: not is_receiving(), "the end of receive")
    xdp.send([packets.numbered(0, 1400)] * 10_000)
    os.kill(worker, signal.SIGCONT)
    assert (run.finish().stats["received"], run.stats["missed"]) == (10, 0)
