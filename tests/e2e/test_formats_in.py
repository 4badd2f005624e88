"""Input beyond one plain pcap file: unlike interfaces, compression, and several files."""

import random
import re
import subprocess

import pytest

from support import corpus, packets, pcap, pcapng, recordings, tcpdump
from support.packets import IPV4, TCP, UDP
from support.pcapng import Builder
from support.programs import FILTERS
from support.recordings import tool

LITTLE, BIG = Builder("<"), Builder(">")
DNS = packets.ipv4(UDP, packets.udp(1, 53))
WEB = packets.ipv4(TCP, packets.tcp(1, 80))
LINK_HEADERS = {pcap.ETHERNET: packets.ethernet(IPV4, b""), pcap.RAW: b"",
                pcap.LINUX_SLL: bytes(14) + b"\x08\x00"}


def on_link(link_type, ip, time_ns=5, build=LITTLE):
    frame = (build.pack("I", 2) if link_type == pcap.NULL else LINK_HEADERS[link_type]) + ip
    return pcap.Record(time_ns, len(frame), frame)


@pytest.fixture
def source(tmp_path):
    def write(*blocks):
        (tmp_path / "in.pcapng").write_bytes(b"".join(blocks))
        return tmp_path / "in.pcapng"

    return write


def convert(gpucap, path, *arguments, **options):
    run = gpucap.run("-r", path, "--pcapng", "-w", "-", *arguments, **options)
    return run, pcapng.decode(run.stdout)


def test_each_packet_is_filtered_by_its_own_link_type_and_byte_order(gpucap, backend, source):
    rng = random.Random(1)
    blocks, expected = [], []
    for build in LITTLE, BIG, LITTLE:
        blocks.append(build.section())
        links = []
        for link_type in rng.sample([pcap.ETHERNET, pcap.RAW, pcap.LINUX_SLL, pcap.NULL], 4):
            blocks.append(build.interface(link_type, f"if{link_type}"))
            links.append(link_type)
            for _ in range(300):
                index, ip = rng.randrange(len(links)), rng.choice([DNS, WEB])
                record = on_link(links[index], ip, len(blocks), build)
                blocks.append(build.packet(record, index))
                expected += [(f"if{links[index]}", links[index], record)] * (ip == DNS)
    _, written = convert(gpucap, source(*blocks), "udp port 53")
    pcap.assert_same([(each.interface.name, each.interface.link_type, each.record)
                      for each in written.packets], expected)


def test_late_link_type_keeps_the_lists_the_kernels_and_the_counts(service, backend, source,
                                                                   tmp_path):
    (tmp_path / "hosts").write_text("10.0.0.2\n")
    path = source(LITTLE.section(), LITTLE.interface(), LITTLE.packet(on_link(pcap.ETHERNET, DNS)),
                  LITTLE.interface(pcap.RAW), LITTLE.packet(on_link(pcap.RAW, DNS), 1),
                  LITTLE.packet(on_link(pcap.RAW,
                                        packets.ipv4(UDP, b"", destination="9.9.9.9")), 1))
    run = service.read(path, captures=[dict(name="all", path="all.pcapng")],
                       rules=[dict(name="all", addresses="hosts", event=True, to=["all"],
                                   kernel=FILTERS / "forward_all.c")])
    assert (run.stats["generation"], run.stats["rules"]["all"]["packets"]) == (1, 2)
    assert [event["matched"][0]["entry"] for event in service.events("match")] == ["10.0.0.2"] * 2
    assert len(recordings.read(tmp_path / "all.pcapng").packets) == 2


@pytest.mark.parametrize("late", [False, True], ids=["at-the-start", "later"])
def test_mixed_link_types_into_pcap_suggest_pcapng(gpucap, source, out, late):
    first = LITTLE.packet(on_link(pcap.ETHERNET, DNS))
    path = source(LITTLE.section(), LITTLE.interface(), first * late, LITTLE.interface(pcap.RAW),
                  LITTLE.packet(on_link(pcap.RAW, DNS), 1))
    assert ".pcapng" in gpucap.run("-r", path, "-w", out, status=1 if late else 2).stderr.split(
        "error:")[1]
    assert len(pcap.frames(out)) == 1 if late else not out.exists()


def test_expression_need_make_sense_for_only_one_link_type(gpucap, source):
    path = source(LITTLE.section(), LITTLE.interface(), LITTLE.interface(pcap.RAW),
                  LITTLE.packet(on_link(pcap.ETHERNET, DNS)),
                  LITTLE.packet(on_link(pcap.RAW, DNS), 1),
                  LITTLE.interface(pcap.NULL), LITTLE.packet(on_link(pcap.NULL, DNS), 2))
    run, written = convert(gpucap, path, "ether src 02:00:00:00:00:01")
    assert len(written.packets) == 1
    assert re.findall(r"no packet of link type (\w+)", run.stderr) == ["RAW", "NULL"]
    gpucap.run("-r", path, "port 99999", status=2)


@pytest.mark.parametrize("build", [LITTLE, BIG], ids=["little-endian", "big-endian"])
def test_clocks_and_older_kinds_of_block(gpucap, source, build):
    frame = packets.numbered(0, size=65)
    record = pcap.Record(3 * 1024 + 512, 65, frame)
    path = source(
        build.section(), build.interface(resolution=3, snaplen=50, offset_s=100),
        build.interface(resolution=0x80 | 10), build.interface(resolution=12),
        build.block(0x40000BAD, b"of no interest"),
        build.packet(record), build.packet(record, 1), build.packet(record, 2),
        build.block(pcapng.OBSOLETE, build.pack("HH4I", 1, 0, 0, 1024, 65, 70) + frame),
        build.block(pcapng.SIMPLE, build.pack("I", 65) + frame[:50]))
    assert convert(gpucap, path)[1].records == [
        (103_584_000_000, 65, frame), (3_500_000_000, 65, frame), (3, 65, frame),
        (10**9, 70, frame), (0, 65, frame[:50])]


def test_pseudo_header_in_the_other_byte_order_is_turned_as_libpcap_does(gpucap, source):
    usb = pcap.Record(5000, 48, bytes(range(48)))
    path = source(BIG.section(), BIG.interface(189), BIG.packet(usb))
    (written,) = tcpdump.assert_agrees(gpucap, path, "")
    assert written.data != usb.data


GOOD = LITTLE.packet(on_link(pcap.ETHERNET, DNS))


@pytest.mark.parametrize("damage, cause", [
    (GOOD[:-1], "truncated"), (GOOD[:5], "truncated"), (GOOD[:-4] + bytes(4), "lengths differ"),
    (LITTLE.pack("III", 6, 13, 0), "multiple of 4"), (LITTLE.pack("III", 6, 1 << 30, 0), "16 MiB"),
    (LITTLE.packet(on_link(pcap.ETHERNET, DNS), 1), "not been described"),
    (LITTLE.block(6, LITTLE.pack("5I", 0, 0, 0, 99, 99)), "shorter than"),
    (LITTLE.section(major=2), "version 2"), (LITTLE.interface(resolution=20), "too fine"),
    (LITTLE.interface() * 1024, "more than 1024 interfaces"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_damage_is_named_and_what_came_before_is_kept(gpucap, source, damage, cause):
    run, written = convert(gpucap, source(LITTLE.section(), LITTLE.interface(), GOOD, damage),
                           status=1)
    assert re.search(rf"in\.pcapng: .*{cause}", run.stderr) and len(written.packets) == 1


@pytest.mark.parametrize("name, count", [
    ("ppp-many_interfaces-1.pcapng", 64), ("ng-le-test004.pcapng", 4), ("ng-le-test202.pcapng", 8),
    ("ng-le-test002.pcapng", 0), ("zeek-iso-download.pcap.gz", 289),
])
def test_public_captures_that_libpcap_refuses(gpucap, backend, tmp_path, name, count):
    def fields(path, *options):
        return tool("tshark", "-r", path, *options, "-T", "fields", "-e", "frame.encap_type", "-e",
                    "frame.len", "-e", "frame.cap_len", "-e", "ip.src").stdout

    path = corpus.path(name)
    assert gpucap.run("-r", path, "-w", "all.pcapng").stats["kept"] == count
    gpucap.run("-r", path, "-w", "udp.pcapng", "udp")
    # tshark also shows custom blocks as frames.
    assert fields(tmp_path / "all.pcapng") == fields(path, "-Y", "frame.encap_type")
    assert fields(tmp_path / "udp.pcapng") == fields(path, "-Y", "udp and not icmp")


@pytest.mark.parametrize("program", ["gzip", "zstd", "xz", "lz4", "bzip2"])
def test_compressed_input(gpucap, tmp_path, program):
    records = packets.mixed(seed=2, count=1500)
    content = pcapng.encode(records)
    # In two members, as parallel compressors and `cat` leave them.
    packed = b"".join(tool(program, "-c", input=part).stdout
                      for part in (content[:999], content[999:]))
    (tmp_path / "in").write_bytes(packed)
    pcap.assert_same(gpucap.filter("in").capture.records, records)
    run = gpucap.start("-r", "-", "-w", "-", stdin=subprocess.PIPE)
    run.feed(tool(program, "-c", input=pcap.encode(records)).stdout)
    run.process.stdin.close()
    pcap.assert_same(pcap.decode(run.finish().stdout).records, records)
    (tmp_path / "in").write_bytes(packed[:-200])
    assert re.search("error: cannot read.* in", gpucap.filter("in", status=1).stderr)
    (tmp_path / "in").write_bytes(packed + b"not a member of any kind")
    assert "cannot read all of in" in gpucap.filter("in", status=1).stderr


def test_several_files_merge_by_time_with_ties_in_the_order_given(gpucap, tmp_path):
    rng = random.Random(4)
    arguments, expected = [], []
    for number in range(20):
        start = rng.randrange(300)
        times = sorted(1000 * (start + rng.randrange(100)) for _ in range(rng.choice([0, 1, 200])))
        records = [pcap.Record(time_ns, 64, packets.numbered(len(expected) + index))
                   for index, time_ns in enumerate(times)]
        encode = rng.choice([pcapng.encode, pcap.encode,
                             lambda items: pcap.encode(items, order=">")])
        (tmp_path / f"in{number}").write_bytes(encode(records))
        arguments += ["-r", f"in{number}"]
        expected += records
    run = gpucap.run(*arguments, "-w", "out.pcap", "udp")
    pcap.assert_same(pcap.records(tmp_path / "out.pcap"),
                     sorted(expected, key=lambda each: each.time_ns))
    assert "in0 and 19 more" in run.stderr


def test_wild_stamps_do_not_disturb_the_order_of_other_packets(gpucap, tmp_path):
    rng = random.Random(5)
    year = 365 * 86400 * pcap.NS_PER_S
    # More files than stay open, each with real gaps. Some have runs of wild stamps.
    places = [[0], [0], [20], [38], [39], [5, 6, 7], [3, 9], [], [0, 1], [0], [17], [39]] * 2
    places[7] = range(10, 18)
    files, tame = [], []
    for number, wild in enumerate(places):
        times = sorted(pcap.START_NS + 1000 * rng.randrange(10**8) for _ in range(40))
        records = [pcap.Record(time_ns, 64, packets.numbered(100 * number + index))
                   for index, time_ns in enumerate(times)]
        tame += [record for index, record in enumerate(records) if index not in wild]
        for index in wild:
            records[index] = records[index]._replace(
                time_ns=times[index] + (year if number < 12 else -year))
        files.append(records)
        (tmp_path / f"in{number}").write_bytes(rng.choice([pcap.encode, pcapng.encode])(records))
    names = [word for number in range(len(files)) for word in ("-r", f"in{number}")]
    with open(tmp_path / "in2", "rb") as content:
        gpucap.run(*["-" if word == "in2" else word for word in names], "-w", "out.pcap",
                   stdin=content)
    merged = pcap.records(tmp_path / "out.pcap")
    pcap.assert_same([record for record in merged if record in tame], sorted(tame))
    for number, records in enumerate(files):
        assert [each for each in merged if packets.number_of(each.data) // 100 == number] == records


def test_damage_just_after_a_gap_is_told_in_its_turn(gpucap, tmp_path, out):
    records = [pcap.Record(100 * number * pcap.NS_PER_S, 64, packets.numbered(number))
               for number in range(10)]
    pcap.write(tmp_path / "whole", records[::2])
    (tmp_path / "torn").write_bytes(pcap.encode(records[1::2])[:-1])
    assert "all of torn" in gpucap.run("-r", "whole", "-r", "torn", "-w", out, status=1).stderr
    assert pcap.records(out) == records[:-1]


def test_damaged_file_does_not_stop_the_others(gpucap, tmp_path, out):
    records = pcap.as_records(packets.series(10))
    (tmp_path / "torn").write_bytes(pcap.encode(records[:6:2], snaplen=64)[:-1])
    whole = [pcap.Record(record.time_ns, 200, bytes(200)) for record in records[1::2]]
    pcap.write(tmp_path / "whole", whole)
    assert "torn" in gpucap.run("-r", "torn", "-r", "whole", "-w", out,
                                status=1).stderr.split("error")[1]
    assert pcap.records(out) == sorted(records[:4:2] + whole)
    assert "a -r of its own" in gpucap.run("-r", "whole", "b.pcap", "c.pcap", status=2).stderr
    assert "twice" in gpucap.run("-r", "whole", "-r", "whole", status=2).stderr
    assert "input file" in gpucap.run("-r", "torn", "-r", "whole", "-w", "whole", status=1).stderr
