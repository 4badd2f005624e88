"""What OpenNetK/Types.h, OpenNetK/Kernel.h and gpucap/packet.h give a kernel."""

import time

import pytest

from support import packets, pcap, reports
from support.packets import BLOCK_PACKETS
from support.programs import KERNELS

pytestmark = pytest.mark.conformance

# In the order of kernels/report_constants.c.
CONSTANTS = {
    "sizeof(OpenNet_BufferHeader)": 64,
    "mPacketQty": 0,
    "mPacketInfoOffset_byte": 4,
    "mPacketSize_byte": 8,
    "mEvents": 12,
    "mReserved0": 16,
    "sizeof(OpenNet_PacketInfo)": 16,
    "mSendTo": 0,
    "mOffset_byte": 4,
    "mSize_byte": 8,
    "mReserved2": 12,
    "OPEN_NET_BUFFER_PROCESSED": 0x1,
    "OPEN_NET_BUFFER_EVENT": 0x2,
    "OPEN_NET_BUFFER_ASSERT_FAILURE": 0x4,
    "OPEN_NET_BUFFER_RESERVED": 0xFFFFFFF8,
    "OPEN_NET_PACKET_PROCESSED": 0x80000000,
    "OPEN_NET_PACKET_EVENT": 0x40000000,
    "ETHERNET_VLAN_TAG_ID_nh": 0x0081,
    "ARP_ETHERNET_TYPE_nh": 0x0608,
    "IPv4_ETHERNET_TYPE_nh": 0x0008,
    "IPv6_ETHERNET_TYPE_nh": 0xDD86,
    "IPv6_HEADER_SIZE_byte": 40,
    "TCP_IP_PROTOCOL": 6,
    "TCP_HEADER_SIZE_byte": 20,
    "UDP_IP_PROTOCOL": 17,
    "UDP_HEADER_SIZE_byte": 8,
    "sizeof(uint8_t)": 1,
    "sizeof(uint32_t)": 4,
}


def test_layout_and_constants(gpucap, backend, capture):
    run = gpucap.filter(capture([reports.BLANK]), "--kernel", KERNELS / "report_constants.c")
    (record,) = run.capture.records
    assert reports.read(record.data, CONSTANTS) == CONSTANTS


def split_into_blocks(seen):
    blocks = []
    for report in seen:
        if report["packet_index"] == 0:
            blocks.append([])
        blocks[-1].append(report)
    return blocks


@pytest.mark.parametrize("link_type", [pcap.ETHERNET, pcap.RAW])
def test_what_a_kernel_sees_of_its_block_and_packet(gpucap, backend, capture, link_type):
    records = [
        pcap.Record((2**31 + n) * pcap.NS_PER_S + 7 * n, 500 + n, bytes(n % 53) + reports.BLANK)
        for n in range(2 * BLOCK_PACKETS + 100)
    ]
    source = capture(records, nano=True, link_type=link_type)
    run = gpucap.filter(source, "--kernel", KERNELS / "report_block.c")
    seen = reports.of_block(run.capture.records)

    for record, report in zip(records, seen, strict=True):
        wanted = {
            "backend": {"cpu": 1, "cuda": 2, "opencl": 3}[backend],
            "packet_qty": BLOCK_PACKETS,
            "adapter_no": 0, "adapter_index": 0, "port": 0,
            "mEvents": 0, "lEvents": 0, "mSendTo": 0,
            "base_offset": 0, "misalignment": 0,
            "info_offset": 16 * report["packet_index"],
            "mSize_byte": len(record.data),
            "wire_length": record.wire_length,
            "time_high": record.time_ns >> 32, "time_low": record.time_ns & 0xFFFFFFFF,
            "link_type": link_type,
        }
        assert {name: report[name] for name in wanted} == wanted
        assert report["mPacketSize_byte"] >= len(record.data)

    blocks = split_into_blocks(seen)
    for block in blocks:
        assert len(block) <= BLOCK_PACKETS
        assert [report["packet_index"] for report in block] == list(range(len(block)))
        assert {report["mPacketQty"] for report in block} == {len(block)}
        (group,) = {report["group_id"] for report in block}
        assert group < len(blocks)


def test_kernel_sees_the_time_that_a_live_packet_is_recorded_with(backend, memif):
    frames = [packets.numbered(number) + reports.BLANK for number in range(20)]
    before_ns = time.time_ns()
    run = memif.record(frames, 20, "--nano", "--kernel", KERNELS / "report_block.c")
    for record, report in zip(run.capture.records, reports.of_block(run.capture.records)):
        assert report["time_high"] << 32 | report["time_low"] == record.time_ns > before_ns
        assert (report["link_type"], report["port"]) == (pcap.ETHERNET, 0)
        assert report["wire_length"] == len(frames[0])


def kept_numbers(run):
    return [packets.number_of(record.data) for record in run.capture.records]


def test_qualifiers_and_address_spaces(gpucap, backend, capture):
    run = gpucap.filter(capture(packets.series(9000)), "--kernel", KERNELS / "qualifiers.c")
    pcap.assert_same(kept_numbers(run), [n for n in range(9000) if n % 10 in (2, 3, 5, 7)])


def test_body_skips_a_packet_that_has_its_verdict(gpucap, backend, capture):
    run = gpucap.filter(capture(packets.series(1500)), "--kernel", KERNELS / "twice.c")
    pcap.assert_same(kept_numbers(run), [n for n in range(1500) if n % 3 != 0])


@pytest.mark.parametrize("function, remainder", [("Even", 0), ("Odd", 1)])
def test_function_is_chosen_by_name(gpucap, backend, mixed, function, remainder):
    run = gpucap.filter(mixed, "--kernel", KERNELS / "functions.c", "--function", function)
    wanted = [record for record in pcap.records(mixed) if len(record.data) % 2 == remainder]
    pcap.assert_same(run.capture.records, wanted)


@pytest.mark.parametrize("defines, wanted", [
    ([], range(0, 100, 2)),
    (["DIVISOR=7", "REMAINDER=(1 + 2)"], range(3, 100, 7)),
    (["ADAPTER_INDEX=1"], []),
], ids=["none", "two", "adapter-index"])
def test_defines(gpucap, backend, capture, defines, wanted):
    options = [word for define in defines for word in ("--define", define)]
    run = gpucap.filter(capture(packets.series(100)), "--kernel", KERNELS / "defines.c", *options)
    assert kept_numbers(run) == list(wanted)
