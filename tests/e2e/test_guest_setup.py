"""An operator's first hour, on a host with two NUMA nodes and an e1000e on the second.

The tests share one guest, and go in order: from a NIC that the kernel has to the installed service.
"""

import contextlib
import json
import re
import shutil

import pytest

from guest.daemon import Daemon
from guest.machine import Guest, Nic
from support import packets, pcap
from support.programs import BIN, KERNELS, ROOT
from support.service import assignments
from systemd import package

pytestmark = pytest.mark.guest

NIC = "0000:3b:00.0"
GPUCAP = f"{BIN}/gpucap --backend cpu --filter-timeout 60s --buffer 16M"
NODE_PAGES = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/{}_hugepages"
DMA_ENTRY_LIMIT = "/sys/module/vfio_iommu_type1/parameters/dma_entry_limit"
POISON = 0xBAD


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with contextlib.ExitStack() as cleanup:
        yield Guest(tmp_path_factory.mktemp("guest"), [Nic("tap", "e1000e", 0x3B)], cleanup,
                    far_node=True)


def remedy(text, about):
    """The command in the one line that has those words."""
    (line,) = [line for line in text.splitlines() if about in line]
    return re.search(r"; run ([^,]*)", line)[1]


def test_check_names_each_remedy_and_changes_nothing(guest):
    look = (f"readlink /sys/bus/pci/devices/{NIC}/driver\n"
            f"cat /proc/modules {NODE_PAGES.format(1, 'nr')}")
    before = guest.run(look).stdout
    told = guest.run(f"{GPUCAP} --check -i {NIC}").stderr
    assert guest.run(look).stdout == before
    assert f"{NIC}: would not start: it is bound to e1000e" in told
    assert remedy(told, "bound to") == f"modprobe vfio-pci && dpdk-devbind.py --bind vfio-pci {NIC}"
    assert remedy(told, "would be slow").endswith(NODE_PAGES.format(1, "nr"))
    assert remedy(guest.run(f"{GPUCAP} -i {NIC}", status=1).stderr, "bound to") in told

    guest.run(remedy(told, "bound to") + "\n" + remedy(told, "would be slow"))
    assert guest.run(f"{GPUCAP} --check -i {NIC}").stderr.count("warning") == 0


def test_it_says_how_much_locked_memory_it_needs_and_runs_within_that(guest):
    command = f"setpriv --bounding-set=-ipc_lock {GPUCAP} -i {NIC} --duration 1s"
    told = guest.run(f"ulimit -l 8192; {command}", status=1).stderr
    assert "may lock 8 MiB" in told and "ulimit -l" in told and "DPDK:" not in told
    needed_mib = int(re.search(r"needs (\d+) MiB of locked", told)[1])
    told = guest.run(f"ulimit -l {needed_mib * 1024}; {command}").stderr
    assert "huge pages, one queue" in told and "DPDK:" not in told
    guest.run(f"echo 0 >{NODE_PAGES.format(1, 'nr')}")


def test_huge_pages_on_the_other_node_only_do_not_stop_it_and_no_first_frame_is_lost(guest):
    """The NIC takes its link down as it starts."""
    nic, frames = guest.nics["tap"], packets.series(3000, size=300)
    source = pcap.write(guest.folder / "in.pcap", frames)
    told = guest.run(f"echo 200 >{NODE_PAGES.format(0, 'nr')}\n"
                     f"{GPUCAP} -r {source} --forward {NIC}\n"
                     f"echo 0 >{NODE_PAGES.format(0, 'nr')}").stderr
    assert "on NUMA node 1, which has 0 MiB free" in told and "small pages" in told
    nic.assert_transmits(frames)


def test_with_no_huge_pages_it_captures(guest):
    frames, out = packets.series(100, size=3000), guest.folder / "out.pcap"
    job = guest.start(f"exec {GPUCAP} -i {NIC} -c {len(frames)} -w {out}")
    job.wait_until_listening()
    guest.nics["tap"].send(frames)
    assert "small pages" in job.finish().stderr
    pcap.assert_same(pcap.frames(out), frames)


def test_with_too_few_dma_entries_it_starts_or_names_the_remedy(guest):
    job = guest.run(f"echo 2000 >{DMA_ENTRY_LIMIT}; trap 'echo 65535 >{DMA_ENTRY_LIMIT}' EXIT\n"
                    f"{GPUCAP} -i {NIC} --duration 1s", status=None)
    if package.run("pkgconf", "--atleast-version=23.11", "libdpdk", status=None).returncode:
        assert job.status == 0, job.stderr
    else:
        assert job.status == 1 and remedy(job.stderr, "dma_entry_limit").startswith("echo ")


def steps(heading):
    """The first block of commands under that heading of the manual."""
    section = (ROOT / "docs" / "service.md").read_text().split(f"# {heading}\n")[1]
    return section.split("```\n")[1]


def settings(guest, *rules):
    path = guest.folder / "gpucap.conf"
    path.write_text("\n".join(assignments(dict(
        events="/var/log/gpucap/events.jsonl", filter_timeout="60s",
        ports=[dict(name="tap", device=NIC)],
        captures=[dict(name="all", path="/var/lib/gpucap/all.pcap", unbuffered=True)],
        rules=[dict(name="all", to=["all", "tap"]), *rules]))))
    return path


def test_the_package_runs_as_the_manual_sets_it_up(guest, tmp_path_factory):
    nic, work = guest.nics["tap"], guest.folder / "checkout"
    (work / "build").mkdir(parents=True)
    (work / "scripts").mkdir()
    shutil.copy(package.build(tmp_path_factory), work / "build")
    # The package has been built on the host, the editor is `cp`, and apt asks and fetches nothing.
    (work / "scripts" / "package").symlink_to("/bin/true")
    guest.run(f"""
        cd /sys/bus/pci/devices/{NIC}
        [ ! -e driver ] || echo {NIC} >driver/unbind
        echo >driver_override
        echo {NIC} >/sys/bus/pci/drivers_probe
        echo 'APT {{ Get::Assume-Yes "1"; Install-Recommends "0"; }}' >/etc/apt/apt.conf.d/y
        mount -t tmpfs lists /var/lib/apt/lists
        : >/var/lib/dpkg/triggers/File
        cd {work}
        export SUDO_EDITOR='cp {settings(guest)}'
        {steps("Installing")}
        {steps("Binding a NIC")}
        {steps("Huge pages")}""")
    started = guest.run(f"export SUDO_EDITOR='cp {settings(guest)}'\n{steps('Starting')}")
    assert "would" not in started.stderr and "running" in started.stdout

    daemon = Daemon(guest, "gpucapctl")
    status = daemon.wait_for_status(lambda status: status["standby_pid"], "the standby")
    pid, worker = status["pid"], status["worker_pid"]
    assert guest.run(f"ps -o user= {pid}").stdout.strip() == "gpucap"
    cores = guest.run(f"grep -h Cpus_allowed_list /proc/{{{pid},{worker}}}/task/*/status").stdout
    assert set(cores.split()[1::2]) == {"1"}
    huge = [line for line in guest.run(f"cat /proc/{pid}/numa_maps").stdout.splitlines()
            if " huge " in line]
    assert any("memfd:gpucap" in line for line in huge) and any("seg_" in line for line in huge)
    assert not any("N0=" in line for line in huge)

    sent = []

    def send(mark=0):
        frames = packets.series(50, len(sent), size=200)
        frames[25] = packets.with_mark(frames[25], mark)
        sent.extend(frames)
        nic.send(frames)

    daemon.wait_for_link("tap")
    send()
    faulty = dict(name="faulty", kernel="faults.c", function="Crash", defines=dict(POISON=POISON))
    guest.run(f"cp {KERNELS}/{{faults.c,testing.h}} {settings(guest, faulty)} /etc/gpucap")
    reload = guest.start("sudo systemctl reload gpucap")
    while daemon.stats()["generation"] == 1:
        assert not reload.stderr
        send()
    reload.finish()
    send(POISON)
    while not daemon.stats()["rules"]["faulty"]["set_aside"]:
        send()
    send()
    stats = daemon.settle("tap", len(sent))
    assert (stats["missed"], sum(stats["dropped"].values())) == (0, 0)
    assert stats["worker_faults"] and daemon.status()["pid"] == pid
    guest.run(f"sudo systemctl stop gpucap; cp /var/lib/gpucap/all.pcap {guest.folder}")
    pcap.assert_same(pcap.frames(guest.folder / "all.pcap"), sent)
    nic.assert_transmits(sent)
    told = guest.run("cat /var/log/gpucap/events.jsonl").stdout.splitlines()
    assert {"reload", "rule_set_aside"} <= {json.loads(line)["type"] for line in told}
