"""DPDK's own PCI drivers on emulated NICs, through VFIO, an IOMMU and huge pages.

One daemon has them all. Each port records what it receives, but for UDP port 7, and sends it back.
"""

import contextlib
import json

import pytest

from guest.daemon import Daemon, arrived
from guest.machine import VIRTIO, Guest, Nic, TapNic
from support import packets, pcap
from support.programs import BIN
from support.service import assignments, captures

pytestmark = pytest.mark.guest

MODELS = {"e1000e": "e1000e", "virtio": VIRTIO, "vmxnet3": "vmxnet3"}
each_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    nics = [Nic(name, model, bus) for bus, (name, model) in enumerate(MODELS.items(), 1)]
    nics.append(TapNic("spread", f"{VIRTIO},mq=on,rss=on,vectors=10", 4))
    with contextlib.ExitStack() as cleanup:
        guest = Guest(tmp_path_factory.mktemp("guest"), nics, cleanup)
        guest.bind(*nics)
        yield guest


@pytest.fixture(scope="module")
def daemon(guest):
    queues = dict(spread=TapNic.QUEUES, vmxnet3=3)
    (guest.folder / "settings").write_text("\n".join(assignments(dict(
        backend="cpu", buffer="64M", control="/run/control", events="events",
        filter_timeout="60s", captures=captures(*guest.nics),
        ports=[dict(name=f"{name}-port", device=nic.address, queues=queues.get(name))
               for name, nic in guest.nics.items()],
        rules=[{"name": name, "from": [f"{name}-port"], "match": "not udp port 7",
                "to": [name, *[f"{name}-port"] * (name in MODELS)]} for name in guest.nics]))))
    job = guest.start(f"echo 400 >/proc/sys/vm/nr_hugepages\n"
                      f"exec {BIN}/gpucapd -c {guest.folder}/settings")
    job.wait_until_listening()
    daemon = Daemon(guest, f"{BIN}/gpucapctl -s /run/control")
    daemon.job = job
    yield daemon
    print(job.signal("TERM").finish().stderr)


def port_counts(daemon, name):
    return daemon.stats()["ports"][f"{name}-port"]


def events(guest, kind, name):
    lines = map(json.loads, (guest.folder / "events").read_text().splitlines())
    return [each for each in lines if each["type"] == kind and f"{name}-port" in each["message"]]


def assert_passes(daemon, name, frames):
    """They are recorded and forwarded exactly."""
    nic, path = daemon.guest.nics[name], daemon.guest.folder / f"{name}.pcap"
    daemon.wait_for_link(f"{name}-port")
    before, recorded = port_counts(daemon, name), len(pcap.frames(path))
    nic.send(frames)
    after = daemon.settle(f"{name}-port", arrived(before) + len(frames))
    pcap.assert_same(pcap.frames(path)[recorded:], frames)
    assert not any(after["destinations"][f"{name}-port"]["dropped"].values())
    nic.assert_transmits(frames)


def to_address(frame, address):
    return bytes.fromhex(address) + frame[6:]


@each_model
def test_with_no_huge_pages(guest, name):
    """It comes before the daemon has the NICs."""
    nic, frames = guest.nics[name], packets.series(200, size=1500)
    job = guest.start(f"exec {BIN}/gpucap --backend cpu --filter-timeout 60s --buffer 16M "
                      f"-i {nic.address} --forward {nic.address} -c {len(frames)}")
    job.wait_until_listening()
    nic.send(frames)
    assert "small pages, one queue" in job.finish().stderr
    nic.assert_transmits(frames)


def test_the_start_says_what_is_in_force(daemon):
    log = daemon.job.stderr
    assert "net_e1000_em, MTU 9208, host timestamps, flow control off, huge pages" in log
    assert "spread-port: net_virtio" in log and "symmetric RSS on outer headers" in log
    assert "vmxnet3-port: this device takes only a power of two of queues, so it has 2" in log


@each_model
def test_frames_are_recorded_and_forwarded_as_they_were_sent(daemon, name):
    kinds = [dict(size=60), dict(size=1514), dict(size=1518, tags=[(0x8100, 5)]),
             dict(size=300, tags=[(0x88A8, 7), (0x8100, 0x2009)])]
    frames = [packets.numbered(number, **kinds[number % len(kinds)]) for number in range(400)]
    frames += [to_address(packets.numbered(400 + number), address) for number, address in
               enumerate(["01005e0000fb", "3333000000fb", "ffffffffffff"] * 20)]
    assert_passes(daemon, name, frames)


@pytest.mark.parametrize("name", ["e1000e", "virtio"])
def test_jumbo_frames(daemon, name):
    assert_passes(daemon, name, [packets.numbered(size, size) for size in range(1519, 9015, 151)])


def test_jumbo_frames_that_qemus_vmxnet3_cannot_chain_are_missed(daemon):
    before = port_counts(daemon, "vmxnet3")
    daemon.guest.nics["vmxnet3"].send(packets.series(5, size=9000))
    after = daemon.settle("vmxnet3-port", arrived(before) + 5)
    assert after["ports"]["vmxnet3-port"] == before | dict(missed=before["missed"] + 5)
    assert_passes(daemon, "vmxnet3", packets.series(5, size=2000))


@each_model
def test_an_overflow_is_counted_or_unknown(daemon, name):
    """While the daemon is stopped, QEMU drops what finds no buffer, or stops taking frames."""
    before = port_counts(daemon, name)
    daemon.job.signal("STOP")
    sent = daemon.guest.nics[name].send(packets.series(1, port=7) * 10_000, patience_s=2)
    daemon.job.signal("CONT")
    after = daemon.settle(f"{name}-port", arrived(before) + sent)
    after = after["ports"][f"{name}-port"]
    if name == "virtio":
        assert after["missed"] is None
    else:
        assert after["missed"] - before["missed"] == sent - (after["received"] - before["received"])
    assert name != "vmxnet3" or after["missed"] > before["missed"]
    assert after["rx_nombuf"] == 0
    assert_passes(daemon, name, packets.series(10))


@each_model
def test_a_link_goes_down_and_up(daemon, name):
    nic = daemon.guest.nics[name]
    daemon.guest.set_link(nic, False)
    daemon.wait_for_link(f"{name}-port", up=False)
    assert f"{name}-port: link is down" in daemon.job.stderr
    daemon.guest.set_link(nic, True)
    assert_passes(daemon, name, packets.series(10))


def test_both_directions_of_a_flow_come_on_one_queue(daemon):
    def frame(source, destination, source_port, destination_port, version):
        segment = packets.tcp(source_port, destination_port, payload=bytes(10))
        if version == 4:
            return packets.ethernet(packets.IPV4, packets.ipv4(
                packets.TCP, segment, f"10.0.0.{source}", f"10.0.1.{destination}"))
        return packets.ethernet(packets.IPV6, packets.ipv6(
            packets.TCP, segment, f"2001:db8::{source}", f"2001:db8::{destination}"))

    def swapped(data):
        """The same flow, the other way."""
        at, size = (26, 4) if data[14] >> 4 == 4 else (22, 16)
        ports = at + 2 * size
        return (data[:at] + data[at + size:ports] + data[at:at + size] + data[ports + 2:ports + 4] +
                data[ports:ports + 2] + data[ports + 4:])

    used = set()
    before = port_counts(daemon, "spread")
    for number in range(1, 11):
        forth = frame(number, 7 * number, 1000 + 37 * number, 443, 4 if number % 2 else 6)
        daemon.guest.nics["spread"].send([forth, swapped(forth)] * 3)
        after = daemon.settle("spread-port", before["received"] + 6)["ports"]["spread-port"]
        risen = {queue: count - before["queues"][queue] for queue, count in after["queues"].items()}
        assert sorted(risen.values()) == [0, 0, 0, 6]
        used.add(max(risen, key=risen.get))
        before = after
    assert len(used) > 1


@each_model
def test_a_nic_is_removed_and_returns_while_the_others_go_on(daemon, name):
    guest, nic = daemon.guest, daemon.guest.nics[name]
    before = port_counts(daemon, name)
    guest.unplug(nic)
    status = daemon.wait_for_status(lambda status: status["state"] == "degraded", "the loss")
    assert status["problems"] == [f'port "{name}-port": the NIC was removed']
    assert status["stats"]["ports"][f"{name}-port"] == before | dict(link_up=False)
    assert len(events(guest, "port_lost", name)) == 1
    assert_passes(daemon, next(other for other in MODELS if other != name), packets.series(10))

    guest.plug(nic)
    daemon.wait_for_status(lambda status: f"--bind vfio-pci {nic.address}" in status["problems"][0],
                           "the advice")
    guest.bind(nic)
    daemon.wait_for_status(lambda status: status["state"] == "running", "the return")
    assert len(events(guest, "port_resumed", name)) == 1
    assert_passes(daemon, name, packets.series(10))
