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


def test_sample_flows_tears_no_flow_at_a_fragment_or_a_snaplen(gpucap, backend, capture):
    flows = []
    for port in range(10000, 10400):
        segment = tcp(port, 80, payload=bytes(40), options=bytes(20))
        whole = ethernet(IPV4, ipv4(TCP, segment))
        flows.append([whole, whole[:60],
                      ethernet(IPV4, ipv4(TCP, segment[:48], fragment=packets.MORE_FRAGMENTS)),
                      ethernet(IPV4, ipv4(TCP, segment[48:], fragment=6))])
    run = gpucap.filter(capture(sum(flows, [])), "--kernel", FILTERS / "sample_flows.c",
                        "--readonly", "--define", "ONE_IN=8")
    assert [record.data for record in run.capture.records] == [
        frame for flow in flows for frame in (flow if hash_of_flow(flow[0]) % 8 == 0 else flow[3:])]
    assert 400 < run.stats["kept"] < 700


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


@pytest.mark.parametrize("slots, has_room", [("64", False), ("1M", True)])
def test_syn_flood_is_not_hidden_by_a_scan_or_a_snaplen(gpucap, capture, slots, has_room):
    def request(target):
        return ethernet(IPV4, ipv4(TCP, tcp(1, 80, SYN, options=bytes(20)), destination=target))

    # A whole block of the flood first, since the threads of a block run in any order.
    flood = request("192.0.2.1")
    frames = [flood] * packets.BLOCK_PACKETS
    for number in range(1000):
        frames += [request(f"10.1.{number // 256}.{number % 256}"),
                   flood[:68] if has_room else flood]
    run = gpucap.filter(capture(frames), "--kernel", FILTERS / "syn_flood.c", "--define",
                        "LIMIT=2000", "--zero-buffer", f"slots={slots}")
    assert [record.data[:68] for record in run.capture.records] == [flood[:68]]
    assert (run.rule["assert_failures"] == 0) == has_room


def test_dns_tunnel_over_tcp_and_past_a_compressed_name(gpucap, backend, capture):
    def query(*questions):
        return struct.pack("!HHH6x", 7, 0, len(questions)) + b"".join(
            question + b"\0\x10\0\1" for question in questions)

    short, long = b"\1a\7example\0", names.sized(1, b"x" * 60)
    messages = [query(long + short), query(short, long + b"\xc0\x0e"),
                query(short, b"\1b\xc0\x0e", long + short), query(short)]
    frames = [ethernet(IPV4, packet) for message in messages for packet in (
        ipv4(UDP, udp(999, 53, message)), ipv4(TCP, tcp(999, 53, payload=names.sized(2, message))))]
    run = gpucap.filter(capture(frames), "--kernel", FILTERS / "dns_tunnel.c", "--readonly",
                        "--record-size", 64)
    assert [record.data for record in run.capture.records] == frames[:6]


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


@pytest.mark.parametrize("name, options", [
    ("sample_flows.c", []), ("entropy.c", []), ("cut_to_headers.c", []),
    ("syn_flood.c", ["--zero-buffer=slots=1K"]), ("dns_tunnel.c", ["--record-size=64"]),
    ("totals.c", ["--zero-buffer=totals=64"]), ("tcp_flags.c", ["--function=Scan"])])
def test_examples_stay_within_their_packets(gpucap, capture, name, options):
    run = gpucap.filter(capture(packets.mixed(9, 400, truncated=0.5)), "--kernel", FILTERS / name,
                        "--sanitize", *options)
    assert run.stats["received"] == 400
