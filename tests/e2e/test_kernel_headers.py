"""Each header gives all that it promises with no help from another, and in any order."""

import random
import subprocess

import pytest

from support import packets
from support.programs import ROOT

SWAPS = ["ByteOrder_Swap16(1)", "ByteOrder_Swap32(1)"]


def calls(prefix, names, arguments="lBase"):
    return [f"{prefix}_{name}({arguments})" for name in names.split()]


USES = {
    "ByteOrder": SWAPS,
    "Ethernet": ["ETHERNET_VLAN_TAG_ID_nh", *calls(
        "Ethernet", "Data DataSize Type Destination Source Vlan VlanTag", "lBase, lPacketInfo")],
    "ARP": ["ARP_ETHERNET_TYPE_nh", *calls("ARP", "Protocol Source Destination")],
    "IPv4": ["IPv4_ETHERNET_TYPE_nh", *SWAPS,
             *calls("IPv4", "HeaderSize Protocol Data DataSize Source Destination")],
    "IPv6": ["IPv6_ETHERNET_TYPE_nh", "IPv6_HEADER_SIZE_byte", *SWAPS,
             *calls("IPv6", "Protocol Data DataSize Source Destination")],
    "TCP": ["TCP_IP_PROTOCOL", "TCP_HEADER_SIZE_byte",
            *calls("TCP", "SourcePort DestinationPort Data")],
    "UDP": ["UDP_IP_PROTOCOL", "UDP_HEADER_SIZE_byte",
            *calls("UDP", "SourcePort DestinationPort Data")],
    "Types": ["sizeof(OpenNet_BufferHeader)", "OPEN_NET_BUFFER_RESERVED", "OPEN_NET_PACKET_EVENT"],
}
HEADERS = sorted(str(path.relative_to(ROOT / "include")) for path in ROOT.glob("include/*/*.h"))


def kernel_text(headers, uses):
    return "\n".join([*(f"#include <{header}>" for header in headers),
                      "OPEN_NET_KERNEL_DECLARE { OPEN_NET_KERNEL_BEGIN",
                      *(f"lPacketInfo->mSendTo |= !!({use});" for use in uses),
                      "OPEN_NET_KERNEL_END }", ""])


@pytest.mark.parametrize("compiler", ["cpu", "cuda"], ids=["cc", "nvrtc"])
@pytest.mark.parametrize("name", USES)
def test_header_gives_its_names_alone_and_twice(gpucap, tmp_path, name, compiler):
    (tmp_path / "mine.c").write_text(kernel_text([f"OpenNetK/{name}.h"] * 2, USES[name]))
    run = gpucap.run_exactly("--check", "--backend", compiler, "--kernel", "mine.c", status=(0, 1))
    if "built without CUDA" in run.stderr:
        pytest.skip("gpucap was built without CUDA")
    assert run.process.returncode == 0 and "warning" not in run.stderr, run.stderr


@pytest.mark.parametrize("name", ["IPv4", "IPv6"])
def test_ip_headers_bring_the_byte_order(gpucap, backend, capture, tmp_path, name):
    (tmp_path / "mine.c").write_text(kernel_text(
        [f"OpenNetK/{name}.h"], ["ByteOrder_Swap16(lPacketInfo->mSize_byte) == 0x4000"]))
    run = gpucap.filter(capture([bytes(63), bytes(64)]), "--kernel", "mine.c")
    assert [record.wire_length for record in run.capture.records] == [64]


@pytest.mark.conformance
def test_all_headers_together_in_any_order(gpucap, backend, capture, tmp_path):
    headers = random.Random(1).sample(HEADERS, len(HEADERS))
    (tmp_path / "mine.c").write_text(kernel_text(headers, sum(USES.values(), [])))
    run = gpucap.filter(capture(packets.series(3)), "--kernel", "mine.c", "--record-size=4")
    assert run.stats["kept"] == 3 and "warning" not in run.stderr


def test_each_header_compiles_with_nothing_before_it():
    """gpucap puts Kernel.h first, which would hide a missing include. An editor does not."""
    subprocess.run(["cc", "-fsyntax-only", "-Wall", "-Werror", "-I.", "-DGPUCAP_RECORD_BYTES=4",
                    "-DGPUCAP_MAX_RECORDS=1", "-xc", *HEADERS], cwd=ROOT / "include", check=True)
