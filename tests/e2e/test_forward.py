"""Forwarding to DPDK ports and through a packet socket."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import links, packets, pcap, processes
from support.programs import FILTERS, KERNELS, dropped, feed_frames
from support.service import captures

PROCESSED = 0x80000000
TO_FILE, TO_FIRST_PORT = 1, 2


@pytest.fixture
def sink(gpucap):
    return links.Memif(gpucap, 1)


def connect(run, sink):
    sink.connect()
    run.wait_for_message(f"{sink.device.split(',')[0]}.*link is up")


def counters(run, link):
    return run.stats["destinations"][link.device]


def test_kept_packets_are_forwarded_and_recorded(gpucap, backend, memif, out):
    sink = links.Memif(gpucap, 1, bsize=9216)
    sizes = [60, 64, 1518, 1522, 1526, 2049, 9018]
    frames = [packets.numbered(n, sizes[n % 7], port=53 + n % 2) for n in range(420)]
    run = memif.listen("-w", out, "-s", 100, "--forward", sink.device, "dst port 53")
    connect(run, sink)
    sink.expect(210)
    memif.send(frames, gap_us=50)
    pcap.assert_same([record.data for record in sink.collect()], frames[::2])
    assert counters(run.stop(), sink)["sent"] == 210
    pcap.assert_same(pcap.frames(out), [frame[:100] for frame in frames[::2]])


def test_frame_longer_than_memifs_buffer_is_counted_and_garbles_no_other(gpucap, sink):
    memif = links.Memif(gpucap, bsize=4096)
    run = memif.listen("--forward", sink.device)
    connect(run, sink)
    fitting = [packets.numbered(n, 2048) for n in range(sink.RING_FRAMES + 10)]
    sink.expect(len(fitting), quiet_ms=3000)
    memif.send([packets.numbered(0, 2049), *fitting])
    pcap.assert_same([record.data for record in sink.collect()], fitting)
    assert counters(run.stop(), sink)["dropped"]["too_long"] == 1


def test_nothing_is_printed_when_forwarding(memif, sink):
    run = memif.listen("--forward", sink.device)
    connect(run, sink)
    memif.send(packets.series(10))
    assert sink.receive(10) == packets.series(10)
    assert run.stop().stdout == b"" and list(run.stats["destinations"]) == [sink.device]


def test_packets_can_go_back_out_of_the_port_they_came_in_on(memif):
    run = memif.listen("--forward", memif.device)
    run.wait_for_message("link is up")
    memif.send(packets.series(100))
    assert memif.receive(100) == packets.series(100)
    assert counters(run.stop(), memif)["sent"] == 100


@pytest.mark.parametrize("with_file", [True, False], ids=["file-first", "ports-only"])
def test_each_bit_of_the_verdict_is_one_destination(gpucap, backend, memif, out, with_file):
    sinks = [links.Memif(gpucap, 1), links.Memif(gpucap, 2)]
    run = memif.listen("--forward", sinks[0].device, *(["-w", out] if with_file else []),
                       "--forward", sinks[1].device, "--kernel", KERNELS / "route.c")
    frames = [packets.numbered(n, mark=PROCESSED | n % 16) for n in range(320)]

    def addressed_to(bit):
        return [frame for n, frame in enumerate(frames) if n >> bit & 1]

    for sink in sinks:
        connect(run, sink)
    memif.send(frames)
    for bit, sink in enumerate(sinks, int(with_file)):
        pcap.assert_same(sink.receive(160), addressed_to(bit))
    run.stop()
    assert [counters(run, sink)["sent"] for sink in sinks] == [160, 160]
    assert run.stats["kept"] == (280 if with_file else 240)
    if with_file:
        pcap.assert_same(pcap.frames(out), addressed_to(0))


def test_rewritten_bytes_are_forwarded(gpucap, backend, memif, out):
    sink = links.Memif(gpucap, 1, bsize=9216)
    frames = [packets.numbered(n, size) for n, size in enumerate([64, 1514, 9018] * 10)]
    run = memif.listen("-w", out, "--forward", sink.device, "--kernel", KERNELS / "invert.c")
    connect(run, sink)
    memif.send(frames)
    wanted = [bytes(255 - byte for byte in frame) for frame in frames]
    pcap.assert_same(sink.receive(30), wanted)
    run.stop()
    pcap.assert_same(pcap.frames(out), wanted)


def test_forward_all_example_reaches_every_destination(backend, memif, sink, out):
    run = memif.listen("-w", out, "--forward", sink.device, "--kernel", FILTERS / "forward_all.c")
    connect(run, sink)
    memif.send(packets.series(100))
    assert sink.receive(100) == packets.series(100)
    run.stop()
    assert pcap.frames(out) == packets.series(100)


def test_port_that_nobody_drains_loses_only_its_own_packets(memif, sink, out):
    # Were even one dropped packet in a hundred to leak its mbuf, the pool would run dry.
    laps = 1700
    lap = packets.series(999, mark=TO_FIRST_PORT) + packets.series(1, mark=TO_FIRST_PORT | TO_FILE)
    run = memif.listen("-U", "-w", out, "--forward", sink.device, "--kernel", KERNELS / "route.c",
                       "--readonly", "--filter-timeout", "60s", buffer="192M")
    connect(run, sink)
    memif.flood(lap, laps)
    run.wait_for_records(out, laps, timeout=60)

    backlog = sink.drain()
    later = packets.series(500, size=1514, mark=TO_FIRST_PORT)
    for _ in range(40):
        memif.send(later)
        pcap.assert_same(sink.receive(len(later)), later)

    port = counters(run.stop(), sink)
    assert pcap.frames(out) == lap[-1:] * laps
    assert port["sent"] == backlog + 40 * len(later)
    assert port["dropped"]["queue_full"] == dropped(port) == len(lap) * laps - backlog > 0


def hold_up(worker, send):
    """The packets are then judged all at once, and forwarded as a backlog."""
    processes.suspend(worker)
    send()
    os.kill(worker, signal.SIGCONT)


def test_a_backlog_is_forwarded_whole_and_in_order(gpucap, backend, memif):
    sink = links.Memif(gpucap, 1, bsize=4096)
    sizes = [60, 61, 127, 1514] * 750 + [2048, 2049] + [64] * 900
    frames = [packets.numbered(n, size, port=7 + (n % 9 == 0)) for n, size in enumerate(sizes)]
    wanted = [frame for n, frame in enumerate(frames) if n % 9]
    run = memif.listen("--forward", sink.device, "--filter-timeout", "60s", "port 7")
    connect(run, sink)
    hold_up(run.worker(), lambda: memif.send(frames))
    pcap.assert_same(sink.receive(len(wanted)), wanted)
    stats = run.stop().stats
    assert (stats["kept"], stats["filtered"]) == (len(wanted), len(frames) - len(wanted))
    assert stats["rules"]["filter"]["packets"] == counters(run, sink)["sent"] == len(wanted)


def test_a_backlog_of_several_queues_keeps_its_order_at_each_destination(gpucap, backend, service):
    """A host with six cores or more has helper threads for it."""
    tap, first, second = (links.Memif(gpucap, number) for number in range(3))
    service.write(ports=[dict(name="tap", device=tap.device, queues=3),
                         dict(name="first", device=first.device, receive=False),
                         dict(name="second", device=second.device, receive=False)],
                  rules=[dict(name="odd", match="dst port 1 or 3", to=["first"]),
                         dict(name="high", match="dst port 2 or 3", to=["second"]),
                         dict(name="rare", match="dst port 4", to=["hits", "second"], event=True)],
                  captures=captures("hits"), buffer="48M", filter_timeout="60s")
    service.launch().wait_for_message("listening on")
    tap.connect(3)
    for name, link in dict(first=first, second=second).items():
        link.connect()
        service.wait_for_link(name)
    rng = random.Random(1)
    ports = rng.choices([1, 2, 3, 4, 9], [30, 30, 30, 1, 20], k=6000)
    frames = [packets.numbered(number, port=port) for number, port in enumerate(ports)]
    cuts = [0, *sorted(rng.sample(range(1, len(frames)), 20)), len(frames)]

    def send():
        for start, end in zip(cuts, cuts[1:]):
            tap.send(frames[start:end], queue=rng.randrange(3))
            service.wait_for_stats(lambda stats: stats["received"] == end, "their arrival")

    def sent_to(*wanted):
        return [frame for frame, port in zip(frames, ports) if port in wanted]

    hold_up(service.workers()[0], send)
    pcap.assert_same(first.receive(len(sent_to(1, 3))), sent_to(1, 3))
    pcap.assert_same(second.receive(len(sent_to(2, 3, 4))), sent_to(2, 3, 4))
    assert service.stop().stats["filtered"] == ports.count(9)
    assert service.frames("hits") == sent_to(4) and len(service.events("match")) == ports.count(4)


@pytest.mark.parametrize("is_backlog", [False, True], ids=["prompt", "backlog"])
def test_each_transmit_queue_keeps_the_order_of_its_receive_queues(backend, memif, service,
                                                                   tmp_path, is_backlog):
    files = [tmp_path / "even.pcap", tmp_path / "odd.pcap"]
    device = "net_pcap0," + ",".join(f"tx_pcap={path}" for path in files)
    service.write(ports=[dict(name="tap", device=memif.device, queues=3),
                         dict(name="exit", device=device, receive=False, transmit_queues=2)],
                  rules=[dict(name="all", to=["exit"]),
                         dict(name="rare", match="dst port 4", to=["hits"])],
                  captures=captures("hits"), buffer="48M", filter_timeout="60s")
    service.launch().wait_for_message("listening on")
    memif.connect(3)
    frames = [packets.numbered(number, port=4 if number % 700 == 9 else 5)
              for number in range(6000)]
    queues = random.Random(2).choices(range(3), k=len(frames) // 250)

    def send():
        for lap, queue in enumerate(queues):
            memif.send(frames[lap * 250:][:250], queue=queue)
            service.wait_for_stats(lambda stats: stats["received"] == (lap + 1) * 250, "arrival")

    if is_backlog:
        hold_up(service.workers()[0], send)
    else:
        send()
    service.wait_for_stats(lambda stats: stats["kept"] == len(frames), "their verdicts")
    assert service.stop().stats["destinations"]["exit"]["sent"] == len(frames)
    for parity, path in enumerate(files):
        pcap.assert_same(pcap.frames(path), [frame for number, frame in enumerate(frames)
                                             if queues[number // 250] % 2 == parity])
    assert service.frames("hits") == frames[9::700]


@pytest.mark.parametrize("device, cause", [
    ("lo", "one queue to transmit"), ("net_pcap0,tx_pcap=/dev/null", "at most 1 transmit queue,"),
    ("net_memif1,role=client,socket=/gpucap-absent", "at most 1 transmit queue,")])
def test_a_device_with_one_transmit_queue_refuses_more(gpucap, memif, device, cause):
    run = gpucap.run("-i", memif.device, "--forward", device, "--transmit-queues", 2, status=2)
    assert cause in run.stderr


def test_a_file_is_forwarded_on_one_queue(gpucap, capture):
    run = gpucap.run("-r", capture([]), "--forward", "net_null0", "--transmit-queues", 2, status=2)
    assert "keeps its order" in run.stderr


def test_a_full_transmit_queue_drops_only_its_own_packets(memif, service):
    """Nobody drains the rings, of which each holds 1,023 frames."""
    service.write(ports=[dict(name="tap", device=memif.device, queues=2),
                         dict(name="exit", device="net_ring0", receive=False, transmit_queues=2)],
                  rules=[dict(name="all", to=["exit"])], buffer="32M", filter_timeout="60s")
    service.launch().wait_for_message("listening on")
    memif.connect(2)

    def interleave():
        for lap in range(1, 21):
            memif.send(packets.series(1), queue=1)
            memif.send(packets.series(5), queue=0)
            service.wait_for_stats(lambda stats: stats["received"] == 6000 + 6 * lap, "arrival")

    memif.send(packets.series(6000), queue=1)
    service.wait_for_stats(lambda stats: stats["kept"] == 6000, "their verdicts")
    hold_up(service.workers()[0], interleave)
    port = service.stop(status=1).stats["destinations"]["exit"]
    assert port["sent"] == 1023 + 100 and port["dropped"]["shutdown"] == 4096
    assert port["dropped"]["queue_full"] == 6020 - 1023 - 4096


def test_a_backlog_that_overruns_a_port_is_counted_and_leaks_nothing(memif, sink):
    lap, later = packets.series(1000), packets.series(500, size=1514)
    run = memif.listen("--forward", sink.device, "--filter-timeout", "60s", buffer="64M")
    connect(run, sink)
    hold_up(run.worker(), lambda: memif.flood(lap, 200))
    # A reader that began at once might keep up.
    time.sleep(0.5)
    sent = sink.drain()
    memif.send(later)
    pcap.assert_same(sink.receive(len(later)), later)
    port = counters(run.stop(), sink)
    assert port["sent"] == sent + len(later)
    assert port["dropped"]["queue_full"] == dropped(port) == 200 * len(lap) - sent > 0


def test_stuck_port_does_not_keep_a_run_from_ending(memif, sink, out):
    frames = packets.series(3000)
    run = memif.listen("-U", "-w", out, "--forward", sink.device)
    connect(run, sink)
    memif.send(frames)
    run.wait_for_records(out, len(frames))
    port = counters(run.stop(status=1), sink)
    assert 0 < port["sent"] <= sink.RING_FRAMES
    assert port["dropped"]["shutdown"] > 0 and port["queued"] == 0
    pcap.assert_same(pcap.frames(out), frames)


def test_port_whose_link_is_down_counts_its_drops_and_then_resumes(memif, sink, out):
    run = memif.listen("-U", "-w", out, "--forward", sink.device)
    memif.send(packets.series(50))
    run.wait_for_records(out, 50)
    time.sleep(0.2)
    connect(run, sink)
    memif.send(packets.series(20, first=50))
    assert sink.receive(20) == packets.series(20, first=50)
    port = counters(run.stop(), sink)
    assert (port["sent"], port["dropped"]["link_down"]) == (20, 50)


def test_file_input_waits_for_a_slow_port(gpucap, backend, sink, cleanup):
    frames = packets.series(1000) * 100
    run = gpucap.start_on_pipe("--buffer", "1M", "--forward", sink.device, "udp")
    connect(run, sink)
    feeding = cleanup.enter_context(ThreadPoolExecutor(1)).submit(feed_frames, run, frames)
    # Should the test fail, this frees the thread before the executor waits for it.
    cleanup.callback(run.process.kill)
    time.sleep(0.5)
    pcap.assert_same(sink.receive(len(frames)), frames)
    feeding.result()
    run.process.stdin.close()
    port = counters(run.finish(), sink)
    assert (port["sent"], dropped(port)) == (len(frames), 0)


def test_any_virtual_device_can_be_a_destination(gpucap, capture):
    run = gpucap.run("-r", capture(packets.series(5000)), "--forward", "net_null0")
    assert run.stats["destinations"]["net_null0"]["sent"] == 5000


def test_other_link_types_are_not_sent_as_ethernet(gpucap, capture):
    source = capture([packets.numbered(0)[14:]], link_type=pcap.RAW)
    assert "Ethernet" in gpucap.run("-r", source, "--forward", "net_null0", status=(1, 2)).stderr


def test_forwarding_through_a_packet_socket(gpucap, backend, namespace, link):
    exit_link = links.Veth(gpucap, namespace, "exit")
    sizes = [60, 64, 1514, link.max_frame_bytes]
    frames = [packets.numbered(n, sizes[n // 2 % 4], port=53 + n % 2) for n in range(199)]
    link.prefix = namespace.prefix
    run = link.listen("--forward", exit_link.device, "dst port 53")
    link.send(frames)
    pcap.assert_same(exit_link.receive(100), frames[::2])
    assert counters(run.stop(), exit_link)["sent"] == 100


def test_forwarding_through_af_xdp(gpucap, xdp, capture):
    frames = packets.series(300, size=200)
    run = gpucap.run("-r", capture(frames), "--forward", xdp.device, prefix=xdp.prefix)
    pcap.assert_same(xdp.receive(300), frames)
    assert counters(run, xdp)["sent"] == 300


def test_frames_that_an_interface_cannot_carry_are_counted(gpucap, namespace, capture):
    exit_link = links.Veth(gpucap, namespace, "exit", mtu=1500)
    good = packets.series(3, size=1514)
    source = capture([good[0], packets.numbered(9, 9018), good[1], bytes(5), good[2]])
    run = gpucap.run("-r", source, "--forward", exit_link.device, prefix=namespace.prefix,
                     status=(0, 1))
    assert exit_link.receive(3) == good
    port = counters(run, exit_link)
    assert (port["sent"], port["dropped"]["too_long"], port["dropped"]["too_short"]) == (3, 1, 1)


def test_forwarding_to_the_capturing_interface_does_not_loop(veth):
    run = veth.listen("--forward", veth.device, "-c", 1000)
    veth.send(packets.series(10))
    assert veth.receive(10) == packets.series(10)
    time.sleep(0.2)
    assert run.stop().stats["received"] == 10
