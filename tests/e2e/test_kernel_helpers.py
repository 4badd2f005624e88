"""Each protocol helper, against the values that its packet was built from."""

import random

import pytest

from support import packets, reports
from support.packets import ARP, DOT1AD, DOT1Q, ICMP, IPV4, IPV6, TCP, UDP
from support.programs import KERNELS

pytestmark = pytest.mark.conformance

# In the order of kernels/report_helpers.c. Pointers are reported as offsets into the packet.
HELPERS = """
    ByteOrder_Swap16 ByteOrder_Swap32
    Ethernet_Destination Ethernet_Source Ethernet_Vlan Ethernet_VlanTag Ethernet_Type
    Ethernet_Data Ethernet_DataSize
    ARP_Protocol ARP_Source ARP_Destination
    IPv4_HeaderSize IPv4_Protocol IPv4_Data IPv4_DataSize IPv4_Source IPv4_Destination
    IPv6_Protocol IPv6_Data IPv6_DataSize IPv6_Source IPv6_Destination
    TCP_SourcePort TCP_DestinationPort TCP_Data
    UDP_SourcePort UDP_DestinationPort UDP_Data
""".split()


def nh(value):
    """A 16-bit field in network byte order, as a little-endian host loads it."""
    return int.from_bytes(value.to_bytes(2, "big"), "little")


def transport_layer(rng, start):
    """Returns (protocol, bytes, expected values)."""
    source, destination = rng.randrange(65536), rng.randrange(65536)
    payload = rng.randbytes(rng.randrange(400))
    protocol = rng.choice([TCP, UDP, ICMP, packets.ROUTING])
    if protocol == TCP:
        options = b"\x01" * (4 * rng.randrange(11))
        return TCP, packets.tcp(source, destination, payload=payload, options=options), {
            "TCP_SourcePort": nh(source),
            "TCP_DestinationPort": nh(destination),
            "TCP_Data": start + 20 + len(options),
        }
    if protocol == UDP:
        return UDP, packets.udp(source, destination, payload), {
            "UDP_SourcePort": nh(source),
            "UDP_DestinationPort": nh(destination),
            "UDP_Data": start + 8,
        }
    return protocol, packets.extension(UDP, payload), {}


def network_layer(rng, ether_type, start):
    """Returns (bytes, expected values)."""
    if ether_type == ARP:
        return packets.arp(), {
            "ARP_Protocol": nh(IPV4), "ARP_Source": start + 14, "ARP_Destination": start + 24,
        }
    if ether_type == IPV4:
        header_size = 4 * rng.randrange(5, 16)
        protocol, payload, expected = transport_layer(rng, start + header_size)
        return packets.ipv4(protocol, payload, options=bytes(header_size - 20)), expected | {
            "IPv4_HeaderSize": header_size,
            "IPv4_Protocol": protocol,
            "IPv4_Data": start + header_size,
            "IPv4_DataSize": len(payload),
            "IPv4_Source": start + 12,
            "IPv4_Destination": start + 16,
        }
    if ether_type == IPV6:
        protocol, payload, expected = transport_layer(rng, start + 40)
        return packets.ipv6(protocol, payload), expected | {
            "IPv6_Protocol": protocol,
            "IPv6_Data": start + 40,
            "IPv6_DataSize": len(payload),
            "IPv6_Source": start + 8,
            "IPv6_Destination": start + 24,
        }
    return rng.randbytes(50), {}


def random_case(rng):
    """Returns (frame, expected values)."""
    tag = rng.randrange(65536) if rng.random() < 0.5 else None
    start = 14 if tag is None else 18
    # The helpers go past one 802.1Q tag, and past no other.
    other_tag = DOT1AD if tag is None else DOT1Q
    ether_type = rng.choice([ARP, IPV4, IPV4, IPV6, IPV6, other_tag])
    payload, expected = network_layer(rng, ether_type, start)
    destination = rng.randbytes(6)
    frame = packets.ethernet(ether_type, payload + reports.BLANK,
                             [] if tag is None else [(DOT1Q, tag)], destination=destination)
    return frame, expected | {
        "ByteOrder_Swap16": int.from_bytes(destination[2:4], "little"),
        "ByteOrder_Swap32": int.from_bytes(destination[:4], "little"),
        "Ethernet_Destination": 0,
        "Ethernet_Source": 6,
        "Ethernet_Vlan": int(tag is not None),
        "Ethernet_VlanTag": nh(tag or 0),
        "Ethernet_Type": nh(ether_type),
        "Ethernet_Data": start,
        "Ethernet_DataSize": len(frame) - start,
    }


def test_every_protocol_helper(gpucap, backend, capture):
    rng = random.Random(5)
    frames, expectations = zip(*(random_case(rng) for _ in range(2000)))
    assert set().union(*expectations) == set(HELPERS)
    run = gpucap.filter(capture(frames), "--kernel", KERNELS / "report_helpers.c")
    for record, expected in zip(run.capture.records, expectations, strict=True):
        assert reports.read(record.data, HELPERS) == expected
