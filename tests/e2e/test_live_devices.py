"""Naming, listing and opening devices. Kernel interfaces are always those of a test namespace."""

import re

import pytest

from support import packets, pcap
from support.programs import BIN, Run
from support.service import captures, rule


def test_devices_are_listed(gpucap, veth):
    listing = Run(gpucap, [*veth.prefix, BIN / "gpucap", "-D"]).finish().stdout.decode()
    assert {veth.near, veth.far, "lo"} <= set(re.findall(r"[\w-]+", listing))


def test_device_can_be_named_by_its_number_in_the_list(gpucap, veth):
    listing = Run(gpucap, [*veth.prefix, BIN / "gpucap", "-D"]).finish().stdout.decode()
    veth.device = re.search(rf"(\d+)\.{veth.near}(?![\w-])", listing)[1]
    run = veth.record(packets.series(3), 3)
    assert f"listening on {veth.near}," in run.stderr


def test_first_interface_is_taken_when_no_source_is_named(gpucap, veth, out):
    run = gpucap.run("--buffer", "4M", "--duration", "100ms", "-w", out, prefix=veth.prefix)
    assert re.search(f"listening on ({veth.near}|{veth.far}),", run.stderr)


@pytest.mark.parametrize("option", ["-i", "--forward"])
@pytest.mark.parametrize("device", ["absent0", "xdp:absent0", "net_absent0", "ffff:ff:1f.7"])
def test_device_that_does_not_exist(gpucap, namespace, capture, out, option, device):
    source = [] if option == "-i" else ["-r", capture(packets.series(1))]
    out.write_bytes(b"precious")
    run = gpucap.run(*source, option, device, "-w", out, "--buffer", "4M", status=(1, 2),
                     prefix=namespace.prefix)
    assert device.removeprefix("xdp:") in run.stderr and "listening on" not in run.stderr
    assert out.read_bytes() == b"precious"


def test_any_virtual_device_can_be_the_source(gpucap, backend, out):
    run = gpucap.run("-i", "net_null0,size=100", "--buffer", "4M", "-c", 5000, "-w", out)
    assert [record.wire_length for record in run.capture.records] == [100] * 5000


def test_interface_that_is_not_ethernet(gpucap, veth, out):
    run = gpucap.start("-i", "any", "--buffer", "4M", "-c", 1, "-w", out, "udp dst port 53",
                       prefix=veth.prefix)
    run.wait_for_message("listening on")
    frames = [packets.numbered(0), packets.numbered(1, port=53)]
    veth.send(frames)
    written = run.finish(timeout=10).capture
    assert written.link_type in (pcap.LINUX_SLL, pcap.LINUX_SLL2)
    assert written.records[0].data.endswith(frames[1][14:])


def test_eal_arguments_reach_dpdk(memif):
    quiet = memif.record(packets.series(1), 1)
    loud = memif.record(packets.series(1), 1, "--eal", "--log-level=lib.eal:debug")
    assert loud.stderr.count("EAL") > quiet.stderr.count("EAL") + 10


def test_eal_argument_that_dpdk_refuses(gpucap):
    run = gpucap.run("-i", "net_null0", "--buffer", "4M", "-w", "-", "-c", 1,
                     "--eal", "--no-such-flag", status=(1, 2))
    assert "no-such-flag" in run.stderr and run.stdout == b""


def test_buffer_too_small_for_the_queues(gpucap, out):
    run = gpucap.run("-i", "net_null0", "--queues", 4, "--buffer", "2M", "-c", 1, "-w", out,
                     status=2)
    assert "buffer" in run.stderr and not out.exists()


def port(device, name="tap", **keys):
    return dict(name=name, device=device) | keys


@pytest.mark.parametrize("ports, to, cause", [
    ([port("tap", queues=2)], "all", "one queue to receive"),
    ([port("tap", cores=[0, 0])], "all", "one queue to receive"),
    ([port("tap", transmit_queues=2)], "all", "one queue to transmit"),
    ([port("xdp:tap", queues=2)], "all", "1 receive queues, not 2"),
    ([port("xdp:tap", transmit_queues=2)], "all", "at most 1 transmit queue"),
    ([port("xdp:tunnel")], "all", "not an Ethernet"),
    ([port("net_memif0,role=server", transmit_queues=2)], "all", "at most 1 transmit queue"),
    ([port("net_pcap0,iface=tap", queues=2)], "all", "at most 1 receive queue"),
    ([port("net_af_packet0,iface=tap")], "all", "interface's own name"),
    ([port("net_null0"), port("net_null0,size=100", "two")], "all", "named net_null0 already"),
    ([port("lo")], "tap", "come back"),
    ([port("tap"), port("tunnel", "two", receive=False)], "two", "not an Ethernet"),
    ([port("tap"), port("any", "two", receive=False)], "two", "not an Ethernet"),
    ([port("tunnel"), port("tap", "two", receive=False)], "two", "RAW, not Ethernet"),
    ([port("tap"), port("any", "two")], "all", "pcap holds one link type"),
], ids=lambda value: value if isinstance(value, str) else value[-1]["device"])
def test_check_refuses_the_ports_that_the_start_refuses(service, veth, namespace, ports, to, cause):
    namespace.ip("tuntap", "add", "dev", "tunnel", "mode", "tun")
    for name in ["tunnel", "lo"]:
        namespace.ip("link", "set", "dev", name, "up")
    service.write(ports=ports, captures=captures("all"), rules=[rule("all", to=[to])])
    for arguments in [["--check"], []]:
        assert cause in service.launch(*arguments, prefix=namespace.prefix).finish(2).stderr


@pytest.mark.parametrize("arguments, cause", [
    (["-i", "tap", "--queues", 2], "one queue to receive"),
    (["-i", "tap", "--forward", "tap-far", "--transmit-queues", 2], "one queue to transmit"),
    (["-i", "any", "--forward", "tap"], "not Ethernet"),
    (["-i", "net_null0", "--queues", 4, "--buffer", "2M"], "at least 4M"),
])
def test_gpucap_checks_its_ports_too(gpucap, veth, arguments, cause):
    for more in [["--check"], []]:
        assert cause in gpucap.run(*arguments, *more, status=2, prefix=veth.prefix).stderr


def test_check_only_warns_of_a_device_that_is_absent(service, namespace):
    service.write(ports=[port("absent0")], captures=captures("all"), rules=[rule("all")])
    run = service.launch("--check", prefix=namespace.prefix).finish()
    assert "absent0: no such device now" in run.stderr


@pytest.mark.parametrize("option", ["--check", "-L"])
def test_an_unknown_virtual_device_is_named_without_a_start(gpucap, option):
    said = [gpucap.run_exactly(option, "--backend", "cpu", "-i", device).stderr
            for device in ("net_nul0", "net_null0")]
    assert ["knows no such virtual device" in each for each in said] == [True, False]
