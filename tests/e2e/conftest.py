"""Fixtures of the end-to-end tests, which run the real programs.

    python3 -m pytest -n 2 tests/e2e [-m gpu]

GPUCAP_BIN          the folder that holds gpucap (default: build/bin)
GPUCAP_CORPUS       a folder of public captures; the tests that need it skip without it
GPUCAP_REAL         a folder with a published regexes.txt, a traffic.pcap and feeds/; likewise
GPUCAP_RELEASED     a folder of what earlier releases stored; likewise
GPUCAP_REQUIRE_GPU  1 makes the GPU tests fail, instead of skip, where there is no GPU
"""

import collections
import contextlib
import os

import pytest

pytest.register_assert_rewrite("support", "guest")

from support import disks, flows, links, lists, netns, packets, pcap, programs, s3  # noqa: E402
from support.fake_host import FakeHost  # noqa: E402
from support.fake_nics import FakeNic  # noqa: E402
from support.service import Service  # noqa: E402


OPENCL_DRIVERS = {"pocl": "pocl.icd", "nvidia_opencl": "libnvidia-opencl.so.1"}
ON_GPU = ["cuda", "nvidia_opencl"]
POCL_CASES = 2
PARSERS = ("test_lists_files", "test_formats_in", "test_compressed_input")


def pytest_addoption(parser):
    parser.addoption("--most-cases", type=int, metavar="N",
                     help="of each test, unless it is about reading damaged input")
    parser.addoption("--all-on-pocl", action="store_true", help="not only the conformance tests")


def pytest_configure():
    """At any other niceness than 0, no test's receive thread takes a core from the other tests."""
    os.setpriority(os.PRIO_PROCESS, 0, max(1, os.getpriority(os.PRIO_PROCESS, 0)))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """PoCL takes seconds over each compile, so it runs only some of the conformance cases."""
    most = config.getoption("--most-cases")
    cases, on_pocl = collections.Counter(), collections.Counter()

    def is_wanted(item):
        target = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if target == "pocl" and not config.getoption("--all-on-pocl"):
            on_pocl[item.function] += 1
            if not item.get_closest_marker("conformance") or on_pocl[item.function] > POCL_CASES:
                return False
        cases[item.function] += 1
        return not most or cases[item.function] <= most or item.path.stem in PARSERS

    items[:] = filter(is_wanted, items)


@pytest.fixture(params=["cpu", "pocl",
                        *(pytest.param(name, marks=pytest.mark.gpu) for name in ON_GPU)])
def backend(request, monkeypatch):
    """Runs a test once on each back end. The `gpucap` fixture follows it."""
    if request.param in ON_GPU and not programs.HAS_GPU:
        reason = "no NVIDIA GPU: /dev/nvidiactl is missing"
        if os.environ.get("GPUCAP_REQUIRE_GPU") == "1":
            pytest.fail(reason)
        pytest.skip(reason)
    if request.param not in OPENCL_DRIVERS:
        return request.param
    monkeypatch.setenv("OCL_ICD_VENDORS", OPENCL_DRIVERS[request.param])
    return "opencl"


@pytest.fixture
def cleanup():
    """Undoes what a test started, last first."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def gpucap(request, tmp_path, cleanup):
    """Starts the programs in the test's folder: on the CPU, unless the test uses `backend`."""
    chosen = request.getfixturevalue("backend") if "backend" in request.fixturenames else "cpu"
    return programs.Launcher(tmp_path, chosen, cleanup)


@pytest.fixture
def service(gpucap):
    """gpucapd, not yet started, with a settings file and a control socket of its own."""
    return Service(gpucap)


@pytest.fixture
def out(tmp_path):
    """Where a test has its capture written."""
    return tmp_path / "out.pcap"


@pytest.fixture
def capture(tmp_path):
    """Writes frames or records to the test's input file, and returns its path."""
    return lambda items, **file_format: pcap.write(tmp_path / "in.pcap", items, **file_format)


@pytest.fixture
def mixed(capture):
    """An input file of several blocks with every kind of packet."""
    return capture(packets.mixed(seed=1, count=2500))


@pytest.fixture
def timed(tmp_path):
    """Writes conversations' packets to the test's input file, as flows.write does."""
    return lambda traffic, times_ms=None: flows.write(tmp_path / "in.pcap", traffic, times_ms)


@pytest.fixture
def iocs(tmp_path):
    return lists.write(tmp_path / "iocs.txt", [flows.BAD.decode()])


@pytest.fixture
def disk(tmp_path, cleanup):
    """Mounts a small file system of the test's own, "tmpfs" or "ext4"."""
    return lambda kind, size_mib, name="disk": disks.Disk(tmp_path / name, kind, size_mib, cleanup)


@pytest.fixture
def namespace(cleanup):
    return netns.Namespace(cleanup)


@pytest.fixture
def store(gpucap, namespace):
    return s3.Store(gpucap, namespace)


@pytest.fixture
def memif(gpucap):
    return links.Memif(gpucap)


@pytest.fixture
def second_memif(gpucap):
    return links.Memif(gpucap, 1)


@pytest.fixture
def veth(gpucap, namespace):
    return links.Veth(gpucap, namespace)


@pytest.fixture
def xdp(gpucap, namespace):
    return links.Xdp(gpucap, namespace)


@pytest.fixture
def host(request, tmp_path):
    """A made-up host. An indirect parameter is its number of NUMA nodes."""
    return FakeHost(tmp_path / "host", getattr(request, "param", 1))


@pytest.fixture
def fake_nic(gpucap, host, namespace):
    """Puts a made-up NIC of a model in that host."""
    return lambda model, **changes: FakeNic(gpucap, host, namespace, model, **changes)


@pytest.fixture(params=["memif", "veth", "xdp"])
def link(request, gpucap):
    """Runs a test once for each way of receiving."""
    return request.getfixturevalue(request.param)
