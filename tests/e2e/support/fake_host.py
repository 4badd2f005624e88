"""A made-up sysfs, /dev and firmware folder, which only a program that gets `prefix` sees."""

import os
import subprocess

import pytest

HUGE_PAGES = "hugepages/hugepages-2048kB"
ETHERNET, GPU, BRIDGE = 0x020000, 0x030200, 0x060400
ENTER = """set -e
mount --bind "$0/pci" /sys/bus/pci/devices
mount --bind "$0/nodes" /sys/devices/system/node
mount --bind "$0/mm" /sys/kernel/mm
mount -t overlay -o "lowerdir=$0/lib:/usr/lib" lib /usr/lib
mount --bind "$0/lib/firmware" /usr/lib/firmware
mount -t tmpfs dev "$0/new-dev"
cp -a /dev/null /dev/zero /dev/urandom "$0/dev/." "$0/new-dev"
mount --move "$0/new-dev" /dev
exec "$@"
"""


def fill(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")


class FakeHost:
    """It starts with no device and no huge page. With two nodes, core 0 is the first one's."""

    def __init__(self, folder, node_count=1):
        if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
            pytest.skip("cannot make a mount namespace")
        if node_count > 1 and not {0, 1} <= os.sched_getaffinity(0):
            pytest.skip("two nodes take the cores 0 and 1")
        self.folder = folder
        self.prefix = ["unshare", "--mount", "sh", "-c", ENTER, folder]
        for name in ["pci", "dev/vfio", "dev/infiniband", "new-dev", "lib/firmware"]:
            fill(folder / name)
        every_core = (1 << os.cpu_count()) - 1
        for node, cores in enumerate([1, every_core - 1] if node_count > 1 else [every_core]):
            words = [f"{cores >> shift & 0xFFFFFFFF:08x}" for shift in range(0, os.cpu_count(), 32)]
            fill(folder / "nodes" / f"node{node}", cpumap=",".join(reversed(words)),
                 meminfo=f"Node {node} MemTotal: 8000000 kB\nNode {node} MemFree: 8000000 kB")
        self.reserve(*[0] * node_count)

    def reserve(self, *pages):
        """So many free huge pages on each node."""
        for node, count in enumerate(pages):
            fill(self.folder / "nodes" / f"node{node}" / HUGE_PAGES, nr_hugepages=count,
                 free_hugepages=count)
        fill(self.folder / "mm" / HUGE_PAGES, nr_hugepages=sum(pages), free_hugepages=sum(pages),
             resv_hugepages=0)

    def add(self, address, ids, bound="vfio-pci", group=7, node=0, kind=ETHERNET, interface=None,
            **files):
        """Returns the device's folder."""
        device = self.folder / "pci" / address
        fill(device, vendor=hex(ids[0]), device=hex(ids[1]), numa_node=node, **{"class": hex(kind)},
             **files)
        if bound:
            (device / "driver").symlink_to(f"../../drivers/{bound}")
        if group is not None:
            members = self.folder / "groups" / str(group) / "devices"
            fill(members, **{address: ""})
            (device / "iommu_group").symlink_to(members.parent)
            fill(self.folder / "dev" / "vfio", **{str(group): ""})
        if interface:
            fill(device / "net" / interface)
            fill(device / "infiniband_verbs" / "uverbs0")
            fill(self.folder / "dev" / "infiniband", uverbs0="")
        return device

    def add_firmware(self, name):
        fill((self.folder / "lib" / "firmware" / name).parent, **{os.path.basename(name): ""})
