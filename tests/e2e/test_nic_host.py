"""What --check and the start say of the host, and where threads and memory go."""

import os
import re

import pytest

from support import processes
from support.fake_host import BRIDGE, GPU
from support.fake_nics import ADDRESS, MODELS
from support.programs import BIN, Run
from systemd.package import run as run_tool

NVIDIA = (0x10DE, 0x2330)
two_nodes = pytest.mark.parametrize("host", [2], indirect=True)


@pytest.fixture
def check(gpucap, host, service):
    """The warnings of both programs' checks, which must agree."""
    def warnings(prefix=(), device=ADDRESS, backend="cpu", **port_keys):
        prefix = prefix or host.prefix
        service.write(backend=backend, rules=[dict(name="all", event=True)],
                      ports=[dict(name="tap", device=device, queues=2) | port_keys])
        runs = [gpucap.run("--check", "-i", device, "--queues", 2, "--backend", backend,
                           "--buffer", "16M", prefix=prefix),
                Run(gpucap, [*prefix, BIN / "gpucapd", "-c", service.path, "--check"]).finish()]
        return [re.findall(r"warning: (.*)", run.stderr) for run in runs]

    return warnings


def assert_told(both, *parts):
    for warnings in both:
        assert len(warnings) == len(parts), warnings
        assert all(part in warning for part, warning in zip(parts, warnings)), warnings


@pytest.mark.parametrize("model, device, told", [
    ("i40e", {}, []),
    ("i40e", dict(bound="i40e"), [f"bound to i40e; run modprobe vfio-pci && dpdk-devbind.py --bind "
                                  f"vfio-pci {ADDRESS}"]),
    ("i40e", dict(bound=None, group=None), ["add intel_iommu=on", "bound to no driver"]),
    ("i40e", dict(current_link_width=4, max_link_width=8), ["would be slow: it has 4 of its 8"]),
    ("i40e", dict(kind=GPU), ["not a NIC"]),
    ("mlx5", dict(bound="vfio-pci"), [f"dpdk-devbind.py --bind mlx5_core {ADDRESS}"]),
    ("mlx5", dict(bound="mlx5_core", group=None), ["run modprobe -a ib_uverbs mlx5_ib"]),
    ("ice", {}, ["/lib/firmware/intel/ice/ddp/ice.pkg, is missing; run apt install"]),
])
def test_check_names_what_would_stop_a_nic(check, host, model, device, told):
    host.reserve(1000)
    host.add(ADDRESS, MODELS[model]["ids"], **device)
    assert_told(check(), *told)


@pytest.mark.parametrize("name, arguments", [
    ("intel/ice/ddp/ice.pkg.xz", ""), ("updates/intel/ice/ddp/ice-0123456789abcdef.pkg", ""),
    ("other", ",safe-mode-support=1")])
def test_firmware_is_found_wherever_dpdk_looks(check, host, name, arguments):
    host.reserve(1000)
    host.add(ADDRESS, MODELS["ice"]["ids"])
    host.add_firmware(name)
    assert_told(check(device=ADDRESS + arguments))


def test_check_names_each_device_that_blocks_the_iommu_group(check, host):
    host.reserve(1000)
    ids = MODELS["ixgbe"]["ids"]
    host.add(ADDRESS, ids)
    host.add("0000:3b:00.1", ids, bound="ixgbe")
    host.add("0000:3b:00.2", ids, bound=None)
    host.add("0000:3a:00.0", ids, bound="pcieport", kind=BRIDGE)
    assert_told(check(), "dpdk-devbind.py --bind vfio-pci 0000:3b:00.1")


def test_check_names_a_vfio_node_that_cannot_be_opened(check, host):
    host.reserve(1000)
    host.add(ADDRESS, MODELS["ixgbe"]["ids"])
    (host.folder / "dev" / "vfio" / "7").unlink()
    assert_told(check(), "cannot open /dev/vfio/7; run chown")


def test_check_tells_what_the_unit_cannot_change_on_mlx5(check, host, fake_nic):
    host.reserve(1000)
    nic = fake_nic("mlx5")
    as_root, for_the_unit = check(nic.prefix)
    assert_told([as_root])
    assert_told([for_the_unit], "run ip link set shared mtu 9600", "run ethtool -A shared rx off")
    assert nic.kernel_mtu == 1500


def test_an_mlx5_whose_interface_is_down_is_told(gpucap, check, fake_nic, namespace):
    nic = fake_nic("mlx5")
    nic.drop("net_admin")
    namespace.ip("link", "set", "shared", "down")
    assert all("run ip link set shared up" in warnings[0] for warnings in check(nic.prefix))
    assert "run ip link set shared up" in eal_arguments(gpucap, nic)[0]


@two_nodes
@pytest.mark.parametrize("pages", [(0, 0), (1000, 1)])
def test_the_advised_number_of_huge_pages_is_enough(check, host, pages):
    host.add(ADDRESS, MODELS["i40e"]["ids"], node=1)
    host.reserve(*pages)
    both = check()
    assert_told(both, "would be slow: DPDK needs")
    host.reserve(pages[0], int(re.search(r"run echo (\d+) > /sys/devices/system/node/node1/",
                                         both[1][0])[1]))
    assert_told(check())


def test_with_no_iommu_huge_pages_are_a_must(check, host):
    host.add(ADDRESS, MODELS["ena"]["ids"], bound="igb_uio", group=None)
    as_root, for_the_unit = check()
    assert_told([as_root], "would not start: DPDK needs")
    assert_told([for_the_unit], "CAP_SYS_ADMIN", "would not start: DPDK needs")


@two_nodes
@pytest.mark.parametrize("nodes, told", [([1], []), ([0], ["the GPU on node 0"]),
                                         ([0, 1], ["CUDA_VISIBLE_DEVICES=1"]), ([1, 0], [])])
def test_check_compares_the_nodes_of_nic_and_gpu(gpucap, check, host, nodes, told):
    gpucap.environment.pop("CUDA_VISIBLE_DEVICES", None)
    host.reserve(0, 1000)
    host.add(ADDRESS, MODELS["i40e"]["ids"], node=1)
    for number, node in enumerate(nodes):
        host.add(f"0000:8{number}:00.0", NVIDIA, "nvidia", group=None, node=node, kind=GPU)
    assert_told(check(backend="auto"), *told)
    assert_told(check(backend="cpu"))


@two_nodes
def test_check_names_a_core_on_the_other_node(check, host):
    host.reserve(0, 1000)
    host.add(ADDRESS, MODELS["i40e"]["ids"], node=1)
    assert_told(check(cores=[1, 0])[1:], "its core 0 on node 0")


def test_gro_is_told_by_the_check_and_the_start(gpucap, veth, namespace, out):
    def told():
        return [gpucap.run("-i", veth.device, "-w", out, *words, prefix=veth.prefix).stderr
                for words in (["--check"], ["--duration", "1ms"])]

    assert not any("ethtool" in text for text in told())
    run_tool(*namespace.prefix, "ethtool", "-K", veth.device, "gro", "on")
    assert all("run ethtool -K tap gro off" in text for text in told())


def eal_arguments(gpucap, nic, *words, status=0):
    run = gpucap.run("-i", ADDRESS, "--queues", 1, "--buffer", "16M", "--duration", "1ms", *words,
                     prefix=nic.prefix, status=status)
    return run.stderr, "" if status else " ".join(nic.asked("eal")[-1]["arguments"])


@two_nodes
def test_huge_pages_are_taken_from_the_nics_node_or_not_at_all(gpucap, host, fake_nic):
    nic = fake_nic("i40e", node=1)
    host.reserve(1000, 1)
    told, arguments = eal_arguments(gpucap, nic)
    assert "--no-huge" in arguments and "on NUMA node 1, which has 2 MiB free" in told
    host.reserve(1000, 1000)
    told, arguments = eal_arguments(gpucap, nic)
    assert re.search(r"--in-memory --(socket|numa)-mem=0,[1-9]\d+(,0)*$", arguments)
    assert "warning" not in told


def test_memory_is_planned_for_an_mtu_that_cannot_be_lowered(gpucap, fake_nic, namespace):
    nic = fake_nic("mlx5")
    nic.drop("net_admin")
    namespace.ip("link", "set", "shared", "mtu", 9600)
    told, _ = eal_arguments(gpucap, nic, "--queues", 4, "--mtu", 1500)
    assert "mlx5_pci, MTU 9600" in told and "longer frames are missed" not in told


@pytest.mark.parametrize("pages", [0, 1000])
def test_locked_memory_is_checked_first(gpucap, check, host, fake_nic, pages):
    nic = fake_nic("i40e")
    host.reserve(pages)
    nic.drop("ipc_lock")
    nic.prefix[:0] = ["prlimit", "--memlock=4194304"]
    told, _ = eal_arguments(gpucap, nic, status=1)
    assert "may lock 4 MiB" in told and "ulimit -l" in told
    assert all("would not start: the NIC needs" in each[0] for each in check(nic.prefix))


@pytest.mark.parametrize("model, cause, harm", [
    ("i40e", "another program has it (fuser -v /dev/vfio/7)", "--bind"),
    ("ice", "ice.pkg, is missing", "--bind"), ("mlx5", "its driver is not installed", "vfio")])
def test_a_failed_probe_is_explained_by_its_cause(gpucap, fake_nic, model, cause, harm):
    told, _ = eal_arguments(gpucap, fake_nic(model, refuses_probe=1), status=1)
    assert cause in told and harm not in told


def cores_of(pid):
    return {frozenset(os.sched_getaffinity(thread)) for thread in processes.threads(pid)}


@two_nodes
def test_threads_and_workers_go_to_the_nics_node(host, fake_nic, out):
    run = fake_nic("i40e", node=1).listen("-w", out)
    assert not any(0 in cores for cores in cores_of(run.pid) | cores_of(run.worker()))
    run.stop()


@two_nodes
def test_cores_that_the_operator_has_chosen_are_kept(host, fake_nic, out):
    nic = fake_nic("i40e", node=1)
    nic.prefix[:0] = ["taskset", "-c", "0"]
    run = nic.listen("-w", out)
    assert cores_of(run.pid) == {frozenset([0])}
    run.stop()
