"""-Q, -y, -L, -B, inbound and outbound, with a tcpdump that listens on the same interface."""

import re
import signal
import time
from pathlib import Path

import pytest

from support import packets, pcap, processes, tcpdump
from support.programs import BIN, Run
from support.service import captures, rule

MIB = 1 << 20

pytestmark = pytest.mark.skipif(tcpdump.PROGRAM is None, reason="tcpdump is not installed")


def tagged(frame):
    return frame[:12] + bytes.fromhex("81000007") + frame[12:]


def exchange(veth, rounds=30, tags=False):
    """Frames of many sizes, by turns in and out. Returns those of each direction."""
    outward = veth.namespace.packet_socket(veth.near)
    both = [], []
    for number in range(2 * rounds):
        frame = packets.numbered(number, port=53 if number % 3 else 9, size=64 + number % 97)
        frame = tagged(frame) if tags and number % 5 == 0 else frame
        outward.send(frame) if number % 2 else veth.send([frame])
        both[number % 2].append(frame)
    return both


def assert_captures_the_same(gpucap, veth, out, *words, **traffic):
    """Returns the frames that both capture of one exchange."""
    run = gpucap.start("--buffer", "4M", "-w", out, *words, prefix=veth.prefix)
    peer = tcpdump.listen(gpucap, veth, *words)
    for each in run, peer:
        each.wait_for_message("listening on")
    exchange(veth, **traffic)
    ours = run.stop().capture
    frames = [record.data for record in ours.records]
    peer.wait_while_running(lambda: not frames or frames[-1] in peer.stdout_frames,
                            "tcpdump's last packet")
    assert ours.link_type == pcap.decode(peer.stop().stdout).link_type
    theirs = peer.stdout_frames
    # libpcap runs a filter again on the first packet, and there it cannot learn the direction.
    assert theirs == frames or ("bound" in words[-1] and theirs == frames[1:])
    return frames


@pytest.mark.parametrize("words, count", [
    ("-i tap -Q in", 30),
    ("-i tap --direction=OUT", 30),
    ("-i tap -Q inout -B 4096 -y en10mb", 60),
    ("-i tap inbound", 30),
    ("-i tap outbound", 30),
    ("-i tap -Q in outbound", 0),
    ("-i any -Q out", 60),
    ("-i any -y LINUX_SLL -Q in", 60),
    ("-i any --linktype=LINUX_SLL2 outbound", 60),
])
def test_capture_is_tcpdumps(gpucap, veth, out, words, count):
    assert len(assert_captures_the_same(gpucap, veth, out, *words.split(), tags=True)) == count


@pytest.mark.conformance
def test_direction_within_an_expression(gpucap, backend, veth, out):
    text = "(inbound and port 53) or (not inbound and port 9)"
    assert len(assert_captures_the_same(gpucap, veth, out, "-i", veth.near, text)) == 30


def test_flow_that_matched_inbound_is_followed_both_ways(gpucap, veth, out):
    run = veth.listen("-w", out, "--flow", "--history", "5s", "inbound and greater 100")
    outward = veth.namespace.packet_socket(veth.near)
    frames = [packets.numbered(number, size=size) for number, size in enumerate([64, 200, 64])]
    outward.send(frames[0])
    veth.send(frames[1:2])
    outward.send(frames[2])
    assert [record.data for record in run.stop().capture.records] == frames


def test_rules_of_the_service_tell_the_directions_apart(service, veth):
    service.start(veth, captures=captures("in", "out"),
                  rules=[rule(name, match=f"{name}bound", to=[name]) for name in ("in", "out")])
    incoming, outgoing = exchange(veth)
    service.stop()
    assert (service.frames("in"), service.frames("out")) == (incoming, outgoing)


def test_directions_last_through_the_overflow_ring(gpucap, veth, out):
    """Each pause ends a block. The main ring takes 192 of them, and the overflow ring as many."""
    run = veth.listen("-w", out, "--immediate-mode", "outbound")
    processes.suspend(run.pid)
    frames = packets.series(270)
    outward = veth.namespace.packet_socket(veth.near)
    for frame in frames:
        outward.send(frame)
        veth.send([frame])
        time.sleep(0.012)
    run.process.send_signal(signal.SIGCONT)
    assert run.stop().stats["received"] == 2 * len(frames) and pcap.frames(out) == frames


def test_stop_takes_what_waits_behind_blocks_of_the_other_direction(gpucap, veth, out):
    run = veth.listen("-w", out, "-Q", "out")
    run.process.send_signal(signal.SIGSTOP)
    veth.send(packets.series(500, size=8000))
    veth.namespace.packet_socket(veth.near).send(packets.numbered(7))
    run.process.send_signal(signal.SIGTERM)
    run.process.send_signal(signal.SIGCONT)
    assert [record.data for record in run.finish().capture.records] == [packets.numbered(7)]


@pytest.mark.parametrize("device", ["tap", "any", "lo"])
def test_link_types_are_listed_as_by_tcpdump(gpucap, veth, device):
    veth.namespace.ip("link", "set", "lo", "up")
    ours, theirs = (Run(gpucap, [*veth.prefix, program, "-i", device, "-L"]).finish()
                    for program in (BIN / "gpucap", tcpdump.PROGRAM))
    # Some versions of tcpdump list them on standard error.
    listed = (theirs.stdout.decode() or theirs.stderr).replace(" (printing not supported)", "")
    assert ours.stdout.decode() == listed and "\n  " in listed


def test_dpdk_port_lists_ethernet(gpucap):
    assert gpucap.run_exactly("-i", "net_null0", "-L").stdout.endswith(b"\n  EN10MB (Ethernet)\n")
    assert "no such" in gpucap.run_exactly("-i", "xdp:absent0", "-L", status=1).stderr


def test_check_is_for_the_link_type_that_is_named(gpucap):
    gpucap.run_exactly("--check", "--backend=cpu", "ether broadcast")
    gpucap.run_exactly("--check", "--backend=cpu", "-y", "raw", "ether broadcast", status=2)


@pytest.mark.parametrize("words", ["-y RAW tcp", "-y LINUX_SLL inbound", "outbound"])
def test_program_is_printed_as_by_tcpdump(gpucap, namespace, words):
    ours, theirs = (Run(gpucap, [*namespace.prefix, program, "-d", *words.split()]).finish().stdout
                    for program in (BIN / "gpucap", tcpdump.PROGRAM))
    assert ours == theirs != b""


@pytest.mark.parametrize("size_kib, ring_mib", [(4096, 64), (131072, 128)])
def test_kernel_ring_grows_to_the_size_that_is_asked_for(gpucap, veth, out, size_kib, ring_mib):
    run = veth.listen("-w", out, "-B", size_kib)
    maps = re.findall(r"^(\w+)-(\w+) .*socket:", Path(f"/proc/{run.pid}/maps").read_text(), re.M)
    assert max(int(end, 16) - int(start, 16) for start, end in maps) == ring_mib * MIB
    run.stop()


def test_buffer_of_a_dpdk_port_grows_to_that_size(gpucap):
    run = gpucap.run("-i", "net_null0", "-B", 300 * 1024, "-c", 5, "--count")
    assert run.stats["buffer"]["size_bytes"] == 300 * MIB and run.stdout == b"5 packets\n"


@pytest.mark.parametrize("words, named", [
    ("-i tap -y RAW", "-L lists"),
    ("-i tap -y ABACUS", "ABACUS"),
    ("-i tap -Q sideways", "sideways"),
    ("-i tap -B 0", "-B"),
    ("-i tap -Q out --forward tap", "what is forwarded"),
    ("-i tap ifindex 1", "-i any"),
    ("-i tap --inner inbound", "kernel interface"),
    ("-i net_null0 outbound", "kernel interface"),
    ("-i net_null0 -Q out", "kernel interface"),
    ("-i net_null0 -y RAW", "EN10MB"),
])
def test_refusals(gpucap, veth, out, words, named):
    run = gpucap.run("--buffer", "4M", "--duration", "1s", "-w", out, *words.split(), status=2,
                     prefix=veth.prefix)
    assert named in run.stderr and not out.exists()


def test_options_for_a_device_leave_a_file_as_it_is(gpucap, mixed):
    run = gpucap.filter(mixed, "-Q", "out", "-y", "RAW", "-B", "1", "--immediate-mode")
    pcap.assert_same(run.capture.records, pcap.records(mixed))
    assert "-Q has no effect" in run.stderr and "-y has no effect" in run.stderr
