"""A virtual machine under QEMU's software emulation, with an IOMMU and emulated NICs.

It sees this host's files read-only. Its only network is the NICs, whose far ends the test holds.
GPUCAP_GUEST names the folder that `prepare` has filled.
"""

import contextlib
import itertools
import json
import os
import shlex
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support import netns, pcap, processes

PATIENCE_S = 300
LIFETIME_S = 1500
VIRTIO = "virtio-net-pci,iommu_platform=on,disable-legacy=on"


def wait_for(condition, what):
    return processes.wait_for(condition, what, PATIENCE_S)


class Nic:
    """One that takes and gives frames as datagrams. `bus` is its PCI bus in the guest."""

    def __init__(self, name, model, bus):
        self.name, self.model, self.address = name, model, f"0000:{bus:02x}:00.0"
        self.transmitted = []

    def attach(self, folder, namespace, cleanup):
        """Returns the options of its -netdev."""
        self._path = folder / self.name
        self._socket = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self._socket.bind(f"{self._path}-far")
        threading.Thread(target=self._collect, daemon=True).start()
        cleanup.callback(self._socket.shutdown, socket.SHUT_RD)
        return (f"dgram,local.type=unix,local.path={self._path},"
                f"remote.type=unix,remote.path={self._path}-far")

    def _collect(self):
        with contextlib.suppress(OSError):
            while frame := self._socket.recv(65536):
                self.transmitted.append(frame)

    def assert_transmits(self, frames):
        """Exactly these, since the last call."""
        with contextlib.suppress(AssertionError):
            processes.wait_for(lambda: len(self.transmitted) >= len(frames), "the frames", 20)
        transmitted, self.transmitted = self.transmitted, []
        pcap.assert_same(transmitted, frames)

    def send(self, frames, patience_s=PATIENCE_S):
        """Returns how many QEMU took. It stops taking them while some models have no buffer."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.connect(str(self._path))
            sender.settimeout(patience_s)
            for count, frame in enumerate(frames):
                try:
                    sender.send(frame)
                except TimeoutError:
                    return count
        return len(frames)


class TapNic(Nic):
    """One on a tap interface, which is QEMU's only way to several queues."""

    QUEUES = 4

    def attach(self, folder, namespace, cleanup):
        namespace.ip("tuntap", "add", "name", self.name, "mode", "tap", "multi_queue", "vnet_hdr")
        namespace.ip("link", "set", "dev", self.name, "up")
        self._socket = namespace.packet_socket(self.name)
        return f"tap,ifname={self.name},queues={self.QUEUES},script=no,downscript=no"

    def send(self, frames):
        for frame in frames:
            self._socket.send(frame)


class Job:
    """A bash script in the guest, which ends at its first failure."""

    def __init__(self, guest, stem):
        self._guest, self._stem = guest, stem

    def _read(self, suffix):
        path = self._stem.with_suffix(suffix)
        return path.read_text(errors="replace") if path.exists() else ""

    stdout = property(lambda self: self._read(".out"))
    stderr = property(lambda self: self._read(".err"))
    pid = property(lambda self: int(wait_for(lambda: self._read(".pid"), "the job's id")))

    def wait_for(self, condition, what):
        def check():
            ended = self._read(".status") or self._guest.has_ended
            result = condition()
            assert result or not ended, f"ended before {what}:\n{self.stderr}"
            return result

        return wait_for(check, what)

    def wait_until_listening(self):
        """For gpucap or gpucapd, with every link up."""
        self.wait_for(lambda: "listening on" in self.stderr, "the start")
        self.wait_for(lambda: self.stderr.count("link is up") >= self.stderr.count("link is down"),
                      "the links")

    def finish(self, status=0):
        actual = int(self.wait_for(lambda: self._read(".status"), "its end"))
        assert status in (None, actual), f"{self._read('.sh')}\n{self.stdout}{self.stderr}"
        self.status = actual
        return self

    def signal(self, name):
        self._guest.run(f"kill -{name} {self.pid}")
        return self


class Guest:
    """With `far_node`, it has two NUMA nodes of one core each, and its NICs are on the second."""

    def __init__(self, folder, nics, cleanup, far_node=False):
        if not os.environ.get("GPUCAP_GUEST"):
            pytest.skip("GPUCAP_GUEST is not set; scripts/test-guest runs these tests")
        kernel = Path(os.environ["GPUCAP_GUEST"])
        self.folder, self.nics = folder, {nic.name: nic for nic in nics}
        self._serial = itertools.count()
        sockets = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpucap-")))
        namespace = netns.Namespace(cleanup)
        options = f"""
            -accel tcg -machine q35,kernel-irqchip=split -cpu max -smp 2,sockets=2 -m 4096
            -nodefaults -no-reboot -display none -device intel-iommu,intremap=on,caching-mode=on
            -kernel {kernel}/vmlinuz -initrd {kernel}/initrd
            -append 'console=ttyS0 quiet intel_iommu=on mitigations=off panic=-1 shared={folder}'
            -serial file:{folder}/console -serial unix:{sockets}/agent,server=on,wait=off
            -qmp unix:{sockets}/qmp,server=on,wait=off
            -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
            -virtfs local,path={folder},mount_tag=shared,security_model=none"""
        if far_node:
            for node in range(2):
                options += (f" -object memory-backend-ram,id=ram{node},size=2G"
                            f" -numa node,nodeid={node},cpus={node},memdev=ram{node}")
            options += " -device pxb-pcie,id=far,bus_nr=0x3a,numa_node=1"
        for slot, nic in enumerate(nics, 1):
            bus = "far" if far_node else "pcie.0"
            options += (f" -device pcie-root-port,id=slot-{nic.name},bus={bus},chassis={slot}"
                        f" -netdev {nic.attach(sockets, namespace, cleanup)},id=wire-{nic.name}"
                        f" -device {self._device(nic)}")
        self._qemu = subprocess.Popen([*namespace.prefix, "timeout", str(LIFETIME_S),
                                       "qemu-system-x86_64", *shlex.split(options)],
                                      stdin=subprocess.DEVNULL)
        cleanup.callback(self._qemu.wait)
        cleanup.callback(self._qemu.terminate)
        self._agent = self._connect(sockets / "agent", cleanup)
        self._monitor = self._connect(sockets / "qmp", cleanup)
        assert self._agent.readline() == "ready\n", (folder / "console").read_text()
        self._ask("qmp_capabilities")

    @staticmethod
    def _device(nic):
        return (f"{nic.model},id={nic.name},netdev=wire-{nic.name},bus=slot-{nic.name},romfile=")

    @property
    def has_ended(self):
        return self._qemu.poll() is not None

    def _connect(self, path, cleanup):
        connection = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        wait_for(lambda: self.has_ended or connection.connect_ex(str(path)) == 0, "QEMU")
        connection.settimeout(PATIENCE_S)
        return cleanup.enter_context(connection.makefile("rw"))

    def _ask(self, command, **arguments):
        print(json.dumps(dict(execute=command, arguments=arguments)), file=self._monitor,
              flush=True)
        while not {"return", "error"} & set(answer := json.loads(self._monitor.readline())):
            pass
        assert "return" in answer, answer
        return answer["return"]

    def _tell_monitor(self, line):
        complaint = self._ask("human-monitor-command", **{"command-line": line})
        assert not complaint, complaint

    def set_link(self, nic, up):
        self._ask("set_link", name=nic.name, up=up)

    def unplug(self, nic):
        """Returns once the guest has let the NIC go."""
        self._ask("device_del", id=nic.name)
        wait_for(lambda: nic.name not in [each["name"] for each in
                                          self._ask("qom-list", path="/machine/peripheral")],
                 "the NIC to go")

    def plug(self, nic):
        self._tell_monitor(f"device_add {self._device(nic)}")
        self.run(f"until [ -e /sys/bus/pci/devices/{nic.address}/driver ]; do sleep 0.2; done")

    def start(self, script):
        stem = self.folder / f"job-{next(self._serial)}"
        stem.with_suffix(".sh").write_text(script + "\n")
        print(stem, file=self._agent, flush=True)
        return Job(self, stem)

    def run(self, script, status=0):
        return self.start(script).finish(status)

    def bind(self, *nics):
        """As dpdk-devbind.py does, which takes far longer."""
        self.run("modprobe vfio-pci\n" + "".join(f"""
            cd /sys/bus/pci/devices/{nic.address}
            [ ! -e driver ] || echo {nic.address} >driver/unbind
            echo vfio-pci >driver_override
            echo {nic.address} >/sys/bus/pci/drivers_probe""" for nic in nics))
