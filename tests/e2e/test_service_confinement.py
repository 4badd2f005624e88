"""What a worker, and so a kernel, holds and may do."""

import ctypes
import errno
import os
import re
from pathlib import Path

import pytest

from support import packets, processes, reports
from support.programs import KERNELS
from support.service import captures, render, rule, stamping

TRIGGER = 0x600DF00D
SOCKET_CALLS = ["tcp", "udp6", "packet"]
FILE_CALLS = ["read", "write", "create"]


def has_landlock():
    create_ruleset, ask_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_version) > 0


def successive_workers(service):
    """The workers of the start, and then those of a reload, made when more files are open."""
    yield from service.workers()
    service.reload(captures=captures("out"), rules=[stamping("out", 2)])
    yield from service.workers()


@pytest.mark.conformance
def test_no_thread_of_a_worker_has_a_capability(service, backend, memif):
    service.start(memif, captures=captures("out"), rules=[stamping("out", 1)])
    for worker in successive_workers(service):
        for thread in processes.threads(worker):
            status = Path(f"/proc/{worker}/task/{thread}/status").read_text()
            fields = dict(re.findall(r"^(\w+):\s*(.*)$", status, re.MULTILINE))
            assert [int(fields[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff")] == [0, 0, 0]
            assert fields["Seccomp"] == "2"
            # Some sandboxed kernels leave these two lines out.
            assert int(fields.get("CapAmb", "0"), 16) == 0 and fields.get("NoNewPrivs", "1") == "1"


@pytest.mark.parametrize("device", ["memif", "veth"])
def test_worker_holds_no_capture_file_and_no_network_socket(request, service, backend, device):
    service.start(request.getfixturevalue(device), captures=captures("out"),
                  rules=[stamping("out", 1)])
    assert service.request("events", follow=True).readline()
    for worker in successive_workers(service):
        held = processes.descriptors(worker)
        assert not [target for target in held if re.search(r"\.(pcap|jsonl|conf)|memif", target)]
        sockets = {target for target in held if target.startswith("socket:")}
        local = Path(f"/proc/{worker}/net/unix").read_text().splitlines()[1:]
        assert sockets <= {f"socket:[{line.split()[6]}]" for line in local}
        assert not sockets & set(processes.descriptors(service.run.pid))


@pytest.fixture
def outcomes(service, memif, tmp_path):
    """{call: errno} of what kernels/report_calls.c tried."""
    defines = dict(TRIGGER=TRIGGER, CAPTURE=render(tmp_path / "out.pcap"),
                   NEW_FILE=render(tmp_path / "new"))
    service.start(memif, captures=captures("out"),
                  rules=[rule("out", kernel=KERNELS / "report_calls.c", defines=defines)])
    service.deliver(memif, [packets.numbered(0, mark=TRIGGER) + reports.BLANK])
    assert service.stop().stats["worker_faults"] == 0
    (frame,) = service.frames("out")
    return reports.read(frame, SOCKET_CALLS + FILE_CALLS)


def test_kernel_cannot_make_a_socket(outcomes):
    assert [outcomes[call] for call in SOCKET_CALLS] == [errno.EPERM] * 3


@pytest.mark.skipif(not has_landlock(), reason="this kernel has no Landlock")
def test_kernel_cannot_open_a_capture_or_make_a_file(outcomes, tmp_path):
    assert {outcomes[call] for call in FILE_CALLS} <= {errno.EACCES, errno.EPERM}
    assert not os.path.exists(tmp_path / "new")
