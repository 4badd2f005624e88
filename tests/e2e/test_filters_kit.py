"""The examples in filters/ that use the kit, each against a calculation of its own."""

import collections
import functools
import json
import math
import random
import struct

import pytest

from support import dissect, names, packets, pcap
from support.packets import ACK, IPV4, IPV6, SYN, TCP, UDP, ethernet, ipv4, ipv6, tcp, udp
from support.programs import FILTERS

pytestmark = pytest.mark.conformance
SECOND = 10**9


def events_in(path, kind):
    return [event for event in map(json.loads, path.read_text().splitlines())
            if event["type"] == kind]


def over_ip(protocol, segment, source, destination):
    ether_type, ip = (IPV6, ipv6) if ":" in source else (IPV4, ipv4)
    return ethernet(ether_type, ip(protocol, segment, source, destination))


def test_sample_flows_keeps_whole_flows_at_its_rate(gpucap, backend, capture):
    rng = random.Random(1)
    flow_of = {}
    for flow in range(2000):
        hosts = rng.sample(rng.choice([packets.HOSTS, packets.HOSTS6]), 2)
        protocol, make = rng.choice([(TCP, tcp), (UDP, udp)])
        ports = [10000 + flow, 443]
        for step in (1, -1):
            frame = over_ip(protocol, make(*ports[::step], payload=b"x"), *hosts[::step])
            tunnelled = ethernet(IPV4, ipv4(UDP, packets.geneve(1, frame)))
            flow_of |= {frame: flow, tunnelled: flow}
    frames = [ethernet(packets.ARP, packets.arp()), *rng.sample(list(flow_of), len(flow_of))]
    run = gpucap.filter(capture(frames), "--kernel", FILTERS / "sample_flows.c", "--readonly",
                        "--define", "ONE_IN=8")
    sizes = collections.Counter(flow_of[record.data] for record in run.capture.records)
    assert set(sizes.values()) == {4}
    # Four standard deviations of 2,000 draws of 1 in 8. The sum shows that back ends pick alike.
    assert abs(len(sizes) - 250) < 60
    assert sorted(sizes) == [flow for frame, flow in list(flow_of.items())[::4]
                             if hash_of_flow(frame) % 8 == 0]


def hash_of_flow(frame):
    def mix(value, word):
        value = (value ^ word) * 0x9E3779B1 % 2**32
        return value ^ value >> 15

    layers = dissect.by_model(frame)
    ends = zip(layers.addresses_of(frame), [layers.source_port, layers.destination_port])
    return mix(sum(functools.reduce(mix, [port] + [word for word, in struct.iter_unpack(
        "!I", address.packed)], 1) for address, port in ends) % 2**32, layers.protocol)


def highest_entropy(frame):
    layers = dissect.by_model(frame)
    starts = range((layers.payload + 7) // 8 * 8, layers.payload + layers.payload_size - 255, 8)
    return max((-sum(count / 256 * math.log2(count / 256)
                     for count in collections.Counter(frame[start:start + 256]).values())
                for start in starts), default=-1)


@pytest.mark.parametrize("threshold", [7, 4.5])
def test_entropy(gpucap, backend, capture, threshold):
    rng = random.Random(2)
    payloads = [bytes(rng.randrange(400)) + bytes(rng.choices(range(kinds), k=rng.randrange(600)))
                + b"a" * rng.randrange(300) for kinds in [1, 20, 24, 28, 180, 200, 256] * 50]
    frames = [over_ip(TCP, tcp(1, 2, payload=payload), *rng.choice(
        [packets.HOSTS, packets.HOSTS6])[:2]) for payload in payloads]
    # The filter's table is rounded.
    margins = {frame: margin for frame in frames
               if abs(margin := highest_entropy(frame) - threshold) > 0.001}
    run = gpucap.filter(capture(list(margins)), "--kernel", FILTERS / "entropy.c", "--readonly",
                        "--define", f"THRESHOLD={threshold}")
    wanted = [frame for frame, margin in margins.items() if margin > 0]
    assert [record.data for record in run.capture.records] == wanted
    assert 30 < len(wanted) < 300 and sum(abs(margin) < 0.1 for margin in margins.values()) > 10


def test_syn_flood(gpucap, backend, capture, tmp_path):
    rng = random.Random(3)
    records, requests = [], collections.Counter()
    for number in range(6000):
        hosts = rng.choice([packets.HOSTS, packets.HOSTS6])
        target, flags = rng.choice(hosts), rng.choice([SYN, SYN, SYN | ACK, ACK])
        frame = over_ip(TCP, tcp(number, 80, flags), hosts[0], target)
        records.append(pcap.Record(number * SECOND // 600 // 1000 * 1000, len(frame), frame))
        requests[target, number // 600] += flags == SYN
    run = gpucap.filter(capture(records), "--kernel", FILTERS / "syn_flood.c", "--readonly",
                        "--define", "LIMIT=30", "--zero-buffer", "slots=1M", "--parallel",
                        "--events", "events")
    wanted = sorted(key for key, count in requests.items() if count >= 30)
    assert sorted((event["dst"], int(event["time"][17:19]))
                  for event in events_in(tmp_path / "events", "packet")) == wanted
    assert 20 < run.stats["kept"] == len(wanted) < len(requests) - 20


def test_dns_tunnel(gpucap, backend, capture, tmp_path):
    rng = random.Random(4)
    frames, kept, findings = [], [], []
    for _ in range(1500):
        asked = [[bytes(rng.choices(b"abc234", k=rng.choice([2, 3, 9, 24, 49, 50, 63])))
                  for _ in range(rng.randrange(4))] for _ in range(rng.randrange(4))]
        is_answer, port = rng.random() < 0.1, rng.choice([53] * 9 + [54])
        message = struct.pack("!HHH6x", 7, is_answer << 15, len(asked)) + b"".join(
            b"".join(names.sized(1, label) for label in name) + b"\0\0\x10\0\1" for name in asked)
        if asked and rng.random() < 0.2:
            message, asked = message[:-rng.randrange(1, 6)], asked[:-1]
        frames.append(ethernet(IPV4, ipv4(UDP, udp(999, port, message))))
        found = [struct.pack("<HBB60s", 16, len(b".".join(name)), max(map(len, name)),
                             b".".join(name[-2:])).hex()
                 for name in asked if name and port == 53 and not is_answer
                 and (len(b".".join(name)) >= 100 or max(map(len, name)) >= 50)]
        findings += found
        kept += frames[-1:] if found else []
    run = gpucap.filter(capture(frames), "--kernel", FILTERS / "dns_tunnel.c", "--readonly",
                        "--record-size", 64, "--events", "events")
    assert [event["data"] for event in events_in(tmp_path / "events", "record")] == findings
    assert [record.data for record in run.capture.records] == kept
    assert len(findings) > len(kept) > 100


def test_totals(gpucap, backend, mixed, tmp_path):
    run = gpucap.filter(mixed, "--kernel", FILTERS / "totals.c", "--readonly", "--parallel",
                        "--zero-buffer", "totals=64", "--save-buffer", "totals=totals")
    lengths = [[], [], [], []]
    for record in pcap.records(mixed):
        kind = {TCP: 0, UDP: 1, 1: 2, 58: 2}.get(dissect.by_model(record.data).protocol, 3)
        lengths[kind].append(record.wire_length)
    assert list(struct.iter_unpack("<QQ", (tmp_path / "totals").read_bytes())) == [
        (len(each), sum(each)) for each in lengths]
    assert all(lengths) and run.stats["kept"] == 0


KEY = bytes(range(16))


def siphash(message):
    def rounds(count):
        for _ in range(count):
            for one, other, by in [(0, 1, 13), (2, 3, 16), (0, 3, 21), (2, 1, 17)]:
                v[one] = (v[one] + v[other]) % 2**64
                v[other] = (v[other] << by | v[other] >> 64 - by) % 2**64 ^ v[one]
                if other == 1:
                    v[one] = (v[one] << 32 | v[one] >> 32) % 2**64

    v = [word ^ half for word, half in zip(
        struct.unpack("!4Q", b"somepseudorandomlygeneratedbytes"), struct.unpack("<4Q", KEY * 2))]
    padded = message + bytes(7 - len(message) % 8) + bytes([len(message)])
    for word, in struct.iter_unpack("<Q", padded):
        v[3] ^= word
        rounds(2)
        v[0] ^= word
    v[2] ^= 0xFF
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


@functools.cache
def pseudonym(address):
    size, value = len(address), int.from_bytes(address, "big")
    flips = 0
    for bits in range(8 * size):
        prefix = (value >> 8 * size - bits << 128 - bits).to_bytes(16, "big")
        flips = flips << 1 | siphash(prefix + bytes([bits, size])) & 1
    return (value ^ flips).to_bytes(size, "big")


def checksum(data):
    total = sum(word for word, in struct.iter_unpack("!H", data + bytes(len(data) % 2)))
    while total >> 16:
        total = (total >> 16) + (total & 0xFFFF)
    return struct.pack("!H", total ^ 0xFFFF)


def with_checksums(protocol, segment, source, destination, kind):
    """A frame whose checksums are worked out from scratch."""
    at = 16 if protocol == TCP else 6
    own = checksum(source + destination + struct.pack("!HH", protocol, len(segment)) + segment)
    if protocol == UDP:
        own = bytes(2) if kind == "unchecked" else b"\xff\xff" if own == bytes(2) else own
    segment = segment[:at] + own + segment[at + 2:]
    if len(source) == 16:
        return ethernet(IPV6, ipv6(protocol, segment, source, destination))
    fragment, part = {"first": (packets.MORE_FRAGMENTS, segment[:24]),
                      "later": (3, segment[24:])}.get(kind, (0, segment))
    packet = ipv4(protocol, part, source, destination, fragment=fragment)
    return ethernet(IPV4, packet[:10] + checksum(packet[:20]) + packet[12:], [(packets.DOT1Q, 5)])


def test_anonymize_refuses_to_be_readonly(gpucap, mixed, out):
    run = gpucap.run_exactly("-r", mixed, "-w", out, "--kernel", FILTERS / "anonymize.c",
                             "--zero-buffer", "key=16", "--readonly", status=2)
    assert "the real addresses would be written" in run.stderr and not out.exists()


def test_anonymize(gpucap, backend, capture, tmp_path):
    assert siphash(bytes(range(15))) == 0xA129CA6149BE45E5, "the example in SipHash's paper"
    rng = random.Random(5)
    cases = []
    for _ in range(600):
        protocol, make = rng.choice([(TCP, tcp), (UDP, udp)])
        cases.append((protocol, make(9, 9, payload=rng.randbytes(rng.randrange(30, 90))),
                      list(map(packets.address, rng.sample(rng.choice(
                          [packets.HOSTS, packets.HOSTS6]), 2))),
                      rng.choice(["whole", "whole", "first", "later", "unchecked"])))
    # Payloads that make the new checksum zero, which UDP sends as all ones.
    for protocol, segment, hosts, _ in cases[:20]:
        segment = segment[:-2 - len(segment) % 2]
        filler = checksum(b"".join(map(pseudonym, hosts))
                          + struct.pack("!HH", protocol, len(segment) + 2) + segment)
        cases.append((protocol, segment + filler, hosts, "whole"))
    plain = ethernet(IPV4, ipv4(UDP, udp(1, 2)))
    telling = [ethernet(packets.ARP, packets.arp()), ethernet(IPV4, ipv4(packets.ICMP, plain)),
               ethernet(IPV4, ipv4(UDP, packets.geneve(1, plain))), plain[:38],
               ethernet(IPV4, ipv4(UDP, udp(1, 2), options=bytes(8))),
               ethernet(IPV6, ipv6(packets.ROUTING, packets.extension(UDP, udp(1, 2), 24)))]
    (tmp_path / "key").write_bytes(KEY)
    source = capture(telling + [with_checksums(*case[:2], *case[2], case[3]) for case in cases])
    run = gpucap.filter(source, "--kernel", FILTERS / "anonymize.c", "--load-buffer", "key=key")
    assert [record.data for record in run.capture.records] == [
        with_checksums(*case[:2], *map(pseudonym, case[2]), case[3]) for case in cases]


@pytest.mark.parametrize("name, options", [
    ("sample_flows.c", []), ("entropy.c", []), ("cut_to_headers.c", []),
    ("syn_flood.c", ["--zero-buffer=slots=1K"]), ("dns_tunnel.c", ["--record-size=64"]),
    ("totals.c", ["--zero-buffer=totals=64"]), ("anonymize.c", ["--zero-buffer=key=16"])])
def test_examples_stay_within_their_packets(gpucap, capture, name, options):
    run = gpucap.filter(capture(packets.mixed(9, 400, truncated=0.5)), "--kernel", FILTERS / name,
                        "--sanitize", *options)
    assert run.stats["received"] == 400
