"""`addresses` against Python's ipaddress, on seeded lists of addresses, prefixes and ranges."""

import ipaddress
import random
from ipaddress import IPv4Address, IPv6Address

import pytest

from support import lists, packets, pcap
from support.layered import Builder
from support.packets import ICMP, IPV4, IPV6, UDP, ethernet, ipv4, ipv6, udp

TYPES = {4: IPv4Address, 6: IPv6Address}
BITS = {4: 32, 6: 128}
UNLISTED = {4: IPv4Address("203.0.113.77"), 6: IPv6Address("3fff::77")}


def span(line):
    """(version, first, last)"""
    if "-" in line:
        first, last = map(ipaddress.ip_address, line.split("-"))
    else:
        network = ipaddress.ip_network(line, strict=False)
        first, last = network[0], network[-1]
    return first.version, int(first), int(last)


def near_edges(lines):
    """The addresses on both sides of both ends of each entry."""
    return [TYPES[version](value) for version, first, last in map(span, lines)
            for value in (first - 1, first, last, last + 1) if 0 <= value < 1 << BITS[version]]


def coverers(lines, packets_addresses):
    """For each packet, the lines that its event may name: all but a prefix with one inside it."""
    spans = list(enumerate(map(span, lines)))

    def of_address(address):
        kind, value = address.version, int(address)
        sizes = {index: last - first for index, (version, first, last) in spans
                 if first <= value <= last and version == kind}
        least = min((size for index, size in sizes.items() if "-" not in lines[index]), default=0)
        return {index for index, size in sizes.items() if "-" in lines[index] or size == least}

    known = {address: of_address(address) for address in set().union(*packets_addresses)}
    return [set().union(*map(known.get, addresses)) for addresses in packets_addresses]


def random_entry(rng, centres):
    """Entries gather around a few centres, so that they nest, overlap and touch."""
    version, centre = rng.choice(centres)
    bits, make = BITS[version], TYPES[version]
    scale = rng.choice([3, 6, 10, 18] if version == 4 else [3, 10, 34, 62, 66, 98])
    value = centre ^ rng.getrandbits(scale)
    kind = rng.choice(["address", "prefix", "range"])
    if kind == "prefix":
        return f"{make(value)}/{bits - rng.randrange(scale - 1)}"
    if kind == "range":
        return f"{make(value)}-{make(min(value + rng.getrandbits(scale - 2), (1 << bits) - 1))}"
    return str(make(value))


def frame_between(source, destination):
    make, kind = (ipv4, IPV4) if source.version == 4 else (ipv6, IPV6)
    return ethernet(kind, make(UDP, udp(1, 2), source, destination))


def assert_agrees(service, named, frames, addresses, link_type=pcap.ETHERNET):
    """Returns {name: how many packets matched}."""
    rules = {name: dict(addresses=lines) for name, lines in named.items()}
    found = lists.judge(service, frames, rules, link_type)
    for name, lines in named.items():
        lists.assert_entries(found[name], coverers(lines, addresses), "addresses", lines, addresses,
                             name)
    return {name: len(each) for name, each in found.items()}


def assert_agrees_at_edges(service, named):
    probes = list(dict.fromkeys(near_edges([line for lines in named.values() for line in lines])))
    pairs = [(probe, UNLISTED[probe.version])[::1 if index % 2 else -1]
             for index, probe in enumerate(probes)]
    return assert_agrees(service, named, [frame_between(*pair) for pair in pairs], pairs)


def test_both_ends_of_random_entries(service, backend):
    rng = random.Random(1)
    centres = [(version, value) for version, bits in BITS.items()
               for value in (0, (1 << bits) - 1, 1 << bits - 1, rng.getrandbits(bits))]
    named = {f"list{number}": [random_entry(rng, centres) for _ in range(size)]
             for number, size in enumerate([1, 2, 3, 8, 17, 40, 100, 400])}
    assert all(assert_agrees_at_edges(service, named).values())


@pytest.mark.conformance
def test_every_prefix_length_and_the_extremes(service, backend):
    named = dict(
        nested4=[f"77.129.66.201/{length}" for length in range(1, 33)],
        nested6=[f"a001:db8:85a3:8d3:1319:8a2e:370:7348/{length}" for length in range(128, 0, -1)],
        all4=["0.0.0.0/0"], all6=["::/0"], whole_range=["0.0.0.0-255.255.255.255"],
        lowest=["0.0.0.0"], lowest6=["::"],
        highest=["255.255.255.255", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"],
        mapped=["::ffff:192.0.2.1", "::192.0.2.2", "c000:203::"],
        unmapped=["192.0.2.1", "192.0.2.2", "192.0.2.3"],
        touching=["10.0.0.1-10.0.0.4", "10.0.0.5-10.0.0.5", "10.0.0.7-10.0.1.0"],
        carry=["1::ffff:ffff:ffff:fffe-1:0:0:1::1", "2::ffff:fffe-2::1:0:1"],
    )
    counts = assert_agrees_at_edges(service, named)
    assert (counts["mapped"], counts["unmapped"], counts["lowest"]) == (3, 3, 1)


@pytest.mark.parametrize("link_type", [pcap.ETHERNET, pcap.RAW, pcap.LINUX_SLL])
def test_any_ip_layer_counts(service, backend, link_type):
    rng = random.Random(link_type)
    hosts = {version: [rng.randbytes(bits // 8) for _ in range(60)]
             for version, bits in BITS.items()}
    stacks = Builder(rng, hosts, rough=True).varied(1500 if link_type == pcap.ETHERNET else 200,
                                                    link_type)
    named = {f"list{number}": [str(ipaddress.ip_address(hosts[version][number]))
                               for version in BITS] for number in range(8)}
    addresses = [stack.layers.addresses_of(stack.data) for stack in stacks]
    counts = assert_agrees(service, named, [stack.data for stack in stacks], addresses, link_type)
    assert all(counts.values())


def test_address_outside_an_ip_header_does_not_count(gpucap, backend, capture, tmp_path):
    listed = ipv4(UDP, udp(1, 2), "192.0.2.1", "192.0.2.1")
    frames = [ethernet(packets.ARP, packets.arp("192.0.2.1", "192.0.2.1")),
              ethernet(IPV4, ipv4(ICMP, b"\x03\x03" + bytes(6) + listed)),
              ethernet(IPV4, ipv4(UDP, udp(1, 2, listed))),
              ethernet(IPV4, ipv4(4, listed, fragment=1)),
              ethernet(IPV4, listed[:19]),
              ethernet(IPV4, listed[:20])]
    run = gpucap.filter(capture(frames), "--addresses",
                        lists.write(tmp_path / "list.txt", ["192.0.2.1"]))
    assert [record.data for record in run.capture.records] == frames[-1:]


def test_hundred_thousand_addresses(service, backend):
    rng = random.Random(2)
    # All are even, so their odd neighbours are not listed. Half crowd into one network.
    values = [IPv4Address(value * 2) for value in rng.sample(range(1 << 28, 1 << 30), 45_000)]
    values += [IPv4Address(0x0A000000 + value * 2) for value in rng.sample(range(1 << 16), 45_000)]
    values += [IPv6Address(0x20010DB8 << 96 | (value + 1) << rng.choice([1, 33, 65]))
               for value in range(10_000)]
    lines = list(map(str, values))
    pairs, allowed = [], []
    for index in [0, len(values) - 1, *rng.sample(range(len(values)), 1200)]:
        value = values[index]
        pairs += [(UNLISTED[value.version], value), (value + 1, value - 1)]
        allowed += [{index}, set()]
    found = lists.judge(service, [frame_between(*pair) for pair in pairs],
                        dict(many=dict(addresses=lines)))
    lists.assert_entries(found["many"], allowed, "addresses", lines, pairs, "many")
