"""gpucapctl extract and reindex, and the index that they share."""

import random
import re
import struct
import time

import pytest

from support import expressions, packets, pcap, recordings, tcpdump
from support.packets import IPV4, IPV6, TCP, UDP
from support.pcapng import Builder
from support.recordings import FORMATS, epoch, everything, files, index_of

RARE = range(40)


def rare_frame(rng, number):
    """A packet with an address and a port that no other has."""
    ends = rng.sample([30000 + number, 80], 2)
    protocol, payload = rng.choice([(UDP, packets.udp(*ends)), (TCP, packets.tcp(*ends))])
    hosts = rng.sample([f"203.0.113.{number}", "10.0.0.1"], 2)
    kind, ip = rng.choice([
        (IPV4, packets.ipv4(protocol, payload, *hosts)),
        (IPV4, packets.ipv4(protocol, payload, *hosts, options=b"\x01" * 8)),
        (IPV6, packets.ipv6(protocol, payload, f"2001:db8:1::{number}")),
        (packets.ARP, packets.arp(*hosts)),
    ])
    return packets.ethernet(kind, ip, rng.choice([[], [], [(packets.DOT1Q, 42)]]))


def random_query(rng, depth=2):
    if depth and rng.random() < 0.6:
        left, right = random_query(rng, depth - 1), random_query(rng, depth - 1)
        negation = rng.choice(['', '', '', 'not '])
        return f"{negation}({left} {rng.choice(['and', 'or', 'or'])} {right})"
    number, side = rng.choice(RARE), rng.choice(["", "", "src ", "dst "])
    return rng.choice([
        f"{side}host 203.0.113.{number}", f"{side}host 2001:db8:1::{number}",
        f"{side}port {30000 + number}", f"(vlan and host 203.0.113.{number})",
        f"tcp[0:2] = {30000 + number}", expressions.random_primitive(rng),
    ])


@pytest.fixture(scope="module")
def traffic():
    """About 9 MiB, with times that now and then repeat or step back."""
    rng = random.Random(5)
    common = [record._replace(data=record.data + bytes(600 * (len(record.data) > 99)))
              for record in packets.mixed(seed=5, count=1000)]
    frames = [record.data for record in common * 16]
    for number in list(RARE) * 2:
        frames.insert(rng.randrange(len(frames)), rare_frame(rng, number))
    return [pcap.Record(pcap.START_NS + 10**6 * (index - rng.choice([0] * 20 + [1, 3000])),
                        len(frame), frame) for index, frame in enumerate(frames)]


def in_order(records):
    return sorted(records, key=lambda record: record.time_ns)


def extract(service, *arguments, status=0):
    """The result has `records`, and the `share` of the files' bytes that was read."""
    run = service.ctl("-c", service.path, "extract", "all", "-w", "-", *arguments, status=status)
    run.records = recordings.decode(run.stdout).records
    read, total = map(int, re.search(r"read (\d+) of (\d+) bytes", run.stderr).groups())
    run.share = read / total
    return run


@pytest.mark.parametrize("suffix", FORMATS)
def test_random_queries_agree_with_tcpdump(service, capture, traffic, tmp_path, suffix):
    source = capture(traffic)
    service.read(source, **everything(f"all.{suffix}",
                                      rotate_size="200K" if "zst" in suffix else "3M"))
    pcap.assert_same(recordings.records(files(tmp_path)), traffic)
    rng = random.Random(suffix)
    skipping = 0
    for number in range(40):
        if number == 25:
            assert b"files indexed" in service.ctl("-c", service.path, "reindex", "all").stdout
        query = random_query(rng)
        found = tcpdump.try_select(source, query)
        if found is None:
            continue
        first, last = sorted(record.time_ns for record in rng.sample(traffic, 2))
        limits = rng.choice([[], ["--from", epoch(first), "--to", epoch(last)]])
        run = extract(service, query, *limits)
        pcap.assert_same(run.records, in_order(record for record in found.records if not limits
                                               or first <= record.time_ns < last), query)
        skipping += bool(run.records) and not limits and run.share < 0.7
    assert skipping > 0


@pytest.mark.parametrize("link_type, header", [
    (pcap.RAW, b""), (pcap.LINUX_SLL, bytes(14) + b"\x08\0"),
    (pcap.LINUX_SLL2, b"\x08" + bytes(19)),
    (pcap.NULL, b"\x02\0\0\0"),
], ids=["raw", "sll", "sll2", "null"])
def test_other_link_types(service, capture, link_type, header):
    frames = [header + packets.ipv4(UDP, packets.udp(1, 2, bytes(1000)))] * 5000
    frames[2500] = header + packets.ipv4(UDP, packets.udp(1, 7), "9.9.9.9")
    service.read(capture(frames, link_type=link_type), **everything("all.pcap"))
    for query in "host 9.9.9.9", "port 7":
        run = extract(service, query)
        assert [record.data for record in run.records] == [frames[2500]]
        assert run.share < 0.3 or link_type == pcap.NULL
    assert pcap.decode(extract(service, "--to", 5).stdout).link_type == link_type


def test_interface_described_in_a_skipped_part_is_still_known(service, tmp_path):
    build = Builder()
    filler = pcap.Record(5, 1000, packets.numbered(0, size=1000))
    wanted = pcap.Record(9, 28, packets.ipv4(UDP, packets.udp(1, 7)))
    (tmp_path / "in").write_bytes(b"".join([
        build.section(), build.interface(), build.packet(filler) * 2500,
        build.interface(pcap.RAW, "late"), build.packet(filler._replace(data=b"\x45"), 1),
        build.packet(filler) * 2500, build.packet(wanted, 1)]))
    service.read(tmp_path / "in", **everything("all.pcapng", comments=True))
    for _ in "written", "rebuilt":
        run = extract(service, "--pcapng", "port 7")
        (packet,) = recordings.decode(run.stdout).packets
        assert (packet.record, packet.interface.name, packet.comment) == (wanted, "late", "all")
        assert run.share < 0.4
        service.ctl("-c", service.path, "reindex", "all")


def test_open_file_is_included_and_the_daemon_says_where_it_is(service, memif, tmp_path):
    frames = packets.series(3000, size=1000)
    service.start(memif, **everything("all.pcapng.zst", rotate_size="2M")).deliver(memif, frames)
    service.ctl("extract", "all", "--from", "-15m", "udp", "port", "9", "-w", tmp_path / "x.pcap",
                cwd="/")
    pcap.assert_same(pcap.records(tmp_path / "x.pcap"), recordings.records(files(tmp_path)))
    assert pcap.frames(tmp_path / "x.pcap") == frames
    assert b"1 files" in service.ctl("reindex", "all").stdout
    assert "known: all" in service.ctl("extract", "al", "-w", "-", status=2).stderr
    service.stop(-9, 9)
    torn = files(tmp_path)[-1]
    torn.write_bytes(torn.read_bytes()[:-3] + b"\x40\x01\x00part of a block")
    assert "-c FILE" in service.ctl("extract", "all", "-w", "-", status=1).stderr
    assert len(extract(service).records) == len(frames)


def test_bad_index_costs_only_time(service, capture, traffic, tmp_path):
    service.read(capture(traffic), **everything("all.pcap"))
    path = tmp_path / "all.pcap"
    query = "host 203.0.113.3 or port 30007"
    intact, index = extract(service, query), index_of(path).read_bytes()
    assert intact.records and intact.share < 0.6
    rng = random.Random(6)
    for place in rng.sample(range(len(index)), 10):
        for damaged in index[:place], index[:place] + bytes(8) + index[place + 8:]:
            index_of(path).write_bytes(damaged)
            assert extract(service, query).records == intact.records
    index_of(path).unlink()
    assert extract(service, query).share == 1
    service.ctl("-c", service.path, "reindex", "all")
    # But for the flags, which told whose file it was, and their checksum.
    rebuilt = index_of(path).read_bytes()
    assert (rebuilt[16:56], rebuilt[64:]) == (index[16:56], index[64:])

    pcap.write(path, traffic[::-1])
    assert sorted(extract(service, query).records) == sorted(intact.records)


def test_index_of_the_worst_traffic_is_under_a_fortieth_at_imix(service, capture, tmp_path):
    rng = random.Random(7)
    frames = [packets.ethernet(IPV4,
                               b"\x45" + bytes(8) + b"\x06\0\0" + rng.randbytes(12)).ljust(size)
              for size in ([64] * 7 + [590] * 4 + [1514]) * 2000]
    service.read(capture(frames), **everything("all.pcap", rotate_size="2600K"))
    for path in files(tmp_path):
        assert 0.005 < index_of(path).stat().st_size / path.stat().st_size < 0.025


# The index of `stored_traffic`, as version 1 has it.
VERSION_1 = """
67707563617069780100000000000000947c31000000000000002a36fe9c971708cf2a36fe9c9717ba89c648e16fd793
00000000000000005361a9ddfe7d8a791800000000000000ec7e10000000000000002a36fe9c971768422a36fe9c9717
ba89c648e16fd7930100000020000000a628a3a4e4d3f7e47209e14c2ae0045f02020006000c00000000010008000100
00000000006004800100000000020100ec7e100000000000c0fd20000000000050462a36fe9c9717b8882a36fe9c9717
ba89c648e16fd793010000001000000067f560b435ee7d64ecae7980a5e4738001020012002004240000012008404100
c0fd200000000000947c310000000000a08c2a36fe9c971708cf2a36fe9c9717ba89c648e16fd7930100000010000000
db13187bcaf7bfa6878cb78df4a2a54c04020402012006000000c14008000100
"""


def stored_traffic():
    bulk = bytes(60000)
    return [packets.ethernet(IPV4, packets.ipv4(UDP, packets.udp(1, 50 + number // 18, bulk),
                                                f"192.0.2.{number // 18}")) for number in range(54)]


def test_index_of_version_1_is_still_used_and_a_later_one_ignored(service, tmp_path):
    path = pcap.write(tmp_path / "all.pcap", stored_traffic())
    service.write(**everything("all.pcap"))
    index = bytes.fromhex(VERSION_1)
    assert struct.unpack_from("<8sIIQ", index) == (b"gpucapix", 1, 0, path.stat().st_size)
    index_of(path).write_bytes(index)
    for query in "host 192.0.2.1", "port 52":
        run = extract(service, query)
        assert len(run.records) == 18 and run.share < 0.34
    index_of(path).write_bytes(index[:8] + b"\x02" + index[9:])
    assert extract(service, "port 52").share == 1


def test_history_spans_restarts_folders_and_repacked_files(service, capture, tmp_path):
    records = pcap.as_records(packets.series(400, size=500))
    for name in "ab":
        (tmp_path / name).mkdir()
    keys = dict(rotate_size="10K", folders=["a", "b"])
    service.read(capture(records[::2]), **everything("all.pcap", post_rotate=["gzip"], **keys))
    service.read(capture(records[1::2]), **everything("all.pcap", **keys))
    recordings.tool("gzip", "--keep", *files(tmp_path, "a/*.pcap"))
    for _ in "written", "rebuilt":
        pcap.assert_same(extract(service).records, records)
        run = extract(service, "--to", epoch(records[30].time_ns), "--count", 20)
        assert run.records == records[:20] and run.share < 0.2
        service.ctl("-c", service.path, "reindex", "all")


def test_link_type_that_contributes_nothing_is_no_obstacle(service, capture):
    raw = packets.ipv4(UDP, packets.udp(1, 2))
    service.read(capture([raw], link_type=pcap.RAW), **everything("all.pcap"))
    service.read(capture(packets.series(2)), **everything("all.pcap"))
    assert len(extract(service, "port 9").records) == 2
    assert ".pcapng" in service.ctl("-c", service.path, "extract", "all", "-w", "x",
                                    status=2).stderr


def test_packet_that_would_send_libpcap_in_a_circle_is_rejected(service, capture):
    circle = packets.ipv4(packets.AH, bytes([packets.AH, 3]) * 20)
    chained = packets.ipv6(packets.HOP_BY_HOP, packets.extension(UDP, packets.udp(1, 2)))
    frames = [packets.ethernet(IPV4, circle), packets.ethernet(IPV6, chained)]
    service.read(capture(frames), **everything("all.pcap"))
    assert [each.data for each in extract(service, "protochain 17").records] == frames[1:]


def test_damaged_file_is_named_and_the_rest_extracted(service, capture, tmp_path):
    frames = packets.series(30, size=1000)
    service.read(capture(frames), **everything("all.pcap", rotate_size="10K"))
    first, second, _ = files(tmp_path)
    first.write_bytes(first.read_bytes()[:-1])
    second.write_bytes(b"nonsense" * 9)
    run = extract(service, status=1)
    assert [record.data for record in run.records] == frames[:9] + frames[20:]
    assert first.name in run.stderr and second.name in run.stderr


def test_times_as_people_type_them(service, capture):
    now = int(time.time())
    records = [pcap.Record(second * pcap.NS_PER_S, 64, bytes(64))
               for second in (1_700_000_000, now - 3600, now - 60)]
    service.read(capture(records), **everything("all.pcap"))
    service.gpucap.environment["TZ"] = "XXX-2"
    for text in "2023-11-14T22:13:20Z", "2023-11-15 00:13:20", "1700000000":
        assert extract(service, "--from", text).records == records
        assert extract(service, "--to", text).records == []
    assert extract(service, "--from", "-2h", "--to=-15m").records == records[1:2]


@pytest.mark.parametrize("arguments, message", [
    (["-w", "x"], "needs a capture"), (["all"], "needs -w"), (["nope", "-w", "x"], "known: all"),
    (["all", "-w", "x", "port 99999"], "bad expression"),
    (["all", "-w", "x", "--from", "soon"], "not a time"),
    (["all", "-w", "x", "--from", "now", "--to", "-1h"], "later than"),
    (["all", "-w", "./all.pcap"], "belongs to capture"),
    (["all", "-w", "all-20200101-000000_00000001.pcap"], "belongs to capture"),
], ids=str)
def test_bad_usage_writes_nothing(service, capture, tmp_path, arguments, message):
    service.read(capture(packets.series(1)), **everything("all.pcap"))
    assert message in service.ctl("-c", service.path, "extract", *arguments, status=2).stderr
    assert not (tmp_path / "x").exists() and recordings.frames(files(tmp_path)) == packets.series(1)


def test_full_output_is_an_error(service, capture):
    service.read(capture(packets.series(1)), **everything("all.pcap"))
    run = service.ctl("-c", service.path, "extract", "all", "-w", "/dev/full", status=1)
    assert "No space left" in run.stderr


def test_file_edited_in_place_is_not_skipped_for_the_times_that_it_had(service, capture, tmp_path):
    service.read(capture([pcap.Record(pcap.NS_PER_S, 64, bytes(64))]), **everything("all.pcap"))
    edited = [pcap.Record(9 * pcap.NS_PER_S, 64, bytes(64))]
    pcap.write(tmp_path / "all.pcap", edited)
    assert extract(service, "--from", 5).records == edited


def test_files_outside_the_time_range_are_not_even_opened(service, capture, tmp_path):
    records = [pcap.Record(second * pcap.NS_PER_S, 64, bytes(64)) for second in range(1, 21)]
    service.read(capture(records), **everything("all.pcap", rotate_size="100"))
    with recordings.watch_openings(tmp_path) as opened:
        assert extract(service, "--from", 7, "--to", 8).records == [records[6]]
    # The newest are, to see whether a daemon has one open.
    assert [path for path in files(tmp_path)[:12] if path.name in opened] == [files(tmp_path)[6]]


@pytest.mark.parametrize("suffix", ["pcap.zst", "pcapng.zst"])
def test_damage_is_found_in_the_part_of_a_compressed_file_that_is_read(service, capture, tmp_path,
                                                                       suffix):
    rng = random.Random(3)
    sent = [pcap.Record(pcap.START_NS + 10**6 * number, 1000, rng.randbytes(1000))
            for number in range(6000)]
    service.read(capture(sent), **everything(f"all.{suffix}"))
    path = tmp_path / f"all.{suffix}"
    sound = path.read_bytes()
    limits = "--from", epoch(sent[2500].time_ns), "--to", epoch(sent[2600].time_ns)

    def flip(at, bit):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1:])

    flip(sound.index(sent[100].data[:20]), 0)
    run = extract(service, *limits)
    assert run.records == sent[2500:2600] and run.share < 0.5
    inside = sound.index(sent[2550].data[:20])
    flip(inside, 0)
    assert "damaged" in extract(service, *limits, status=1).stderr

    # The check and the separator: a flip there may be harmless, but must never alter the result.
    check = re.compile(b"(\2\0\0.\0\0\0){4}", re.DOTALL).search(sound, inside)
    for at in range(check.start(), check.end() + 12):
        flip(at, rng.randrange(8))
        run = service.ctl("-c", service.path, "extract", "all", "-w", "-", *limits, status=(0, 1))
        assert run.process.returncode or pcap.decode(run.stdout).records == sent[2500:2600], at
