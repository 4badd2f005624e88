"""Compressed input is verified, and what precedes any damage is kept."""

import gzip
import random
import re
import subprocess
import zlib

import pytest

from support import packets, pcap, pcapng, recordings
from support.recordings import tool

PROGRAMS = ["gzip", "zstd", "xz", "lz4", "bzip2"]
# Small blocks, so that a file has several.
OPTIONS = {"lz4": ["-B4"], "bzip2": ["-1"], "xz": ["-0"]}
# Random payloads are stored as they are, so only a checksum notices a change in one.
RECORDS = pcap.as_records(packets.series(300, size=1400))
CONTENT = pcap.encode(RECORDS)


def pack(program, content):
    return tool(program, "-c", *OPTIONS.get(program, []), input=content).stdout


def flipped(content, offset):
    changed = bytearray(content)
    changed[offset] ^= 4
    return bytes(changed)


@pytest.fixture
def read(gpucap, tmp_path):
    def run(content, status=0):
        (tmp_path / "in").write_bytes(content)
        return gpucap.filter("in", status=status)

    return run


@pytest.mark.parametrize("program", PROGRAMS)
def test_flipped_bit_is_an_error(read, program):
    packed = pack(program, CONTENT)
    run = read(flipped(packed, len(packed) - 700), status=1)
    assert re.search(f"error: cannot read all of in: its {program} data is damaged", run.stderr)


@pytest.mark.parametrize("offset", [-8, -4], ids=["checksum", "length"])
@pytest.mark.parametrize("encode", [pcap.encode, pcapng.encode], ids=["pcap", "pcapng"])
def test_gzip_trailer_is_verified(read, encode, offset):
    run = read(flipped(gzip.compress(encode(RECORDS[:3])), offset), status=1)
    assert "may be altered" in run.stderr and run.capture.records == RECORDS[:3]


@pytest.mark.parametrize("program", PROGRAMS)
def test_packets_before_a_bad_later_member_or_garbage_are_all_kept(read, program):
    packed = pack(program, CONTENT)
    for tail in b"x", packed[:7], flipped(packed, 0), bytes(200_000) + b"text":
        run = read(packed + tail, status=1)
        assert f"what follows its {program} data" in run.stderr
        pcap.assert_same(run.capture.records, RECORDS)


@pytest.mark.parametrize("program", PROGRAMS)
def test_packets_before_a_break_are_kept(read, program):
    packed = pack(program, CONTENT)
    run = read(packed[:-1], status=1)
    assert f"its {program} data is truncated" in run.stderr
    pcap.assert_same(run.capture.records, RECORDS)

    torn = packed[:len(packed) * 5 // 6]
    # The programs that work in blocks hold some back, so they are only a lower bound.
    saved = (zlib.decompressobj(31).decompress(torn) if program == "gzip"
             else tool(program, "-dc", input=torn, check=False).stdout)
    kept = read(torn, status=1).capture.records
    assert kept == RECORDS[:len(kept)]
    assert len(kept) >= max(len(pcap.decode(saved or CONTENT[:24], growing=True).records), 180)


@pytest.mark.parametrize("program, padding", [("gzip", 1), ("gzip", 200_000), ("xz", 512)])
def test_zeros_may_pad_a_file(read, program, padding):
    packed = pack(program, CONTENT) + bytes(padding)
    tool(program, "-t", input=packed)
    pcap.assert_same(read(packed).capture.records, RECORDS)


@pytest.mark.parametrize("program", PROGRAMS)
def test_members_of_any_size_through_a_pipe_that_gives_little_at_a_time(gpucap, program):
    rng = random.Random(1)
    records = packets.mixed(3, 40)
    content = pcap.encode(records)
    cuts = [0, 0, 1, 3, 24, 24, 900, len(content), len(content)]
    packed = b"".join(pack(program, content[start:end]) for start, end in zip(cuts, cuts[1:]))
    run = gpucap.start("-r", "-", "-w", "-", stdin=subprocess.PIPE)
    while packed:
        size = rng.choice([1, 2, 5, 300])
        run.feed(packed[:size])
        packed = packed[size:]
    run.process.stdin.close()
    assert pcap.decode(run.finish().stdout).records == records


def test_the_legacy_format_of_lz4(read):
    records = RECORDS * 21
    content = pcap.encode(records)
    assert len(content) > 100 + (8 << 20), "the second file has two blocks"
    packed = b"".join(tool("lz4", "-lc", input=part).stdout
                      for part in (content[:100], content[100:]))
    pcap.assert_same(read(packed).capture.records, records)
    assert "truncated" in read(packed[:-1], status=1).stderr
    pcap.assert_same(read(packed + b"some text", status=1).capture.records, records)


def test_quiet_gzip_pipe_holds_no_packet_back_and_is_verified_at_its_end(gpucap, out):
    packer = zlib.compressobj(wbits=31)
    run = gpucap.start("-r", "-", "-w", out, stdin=subprocess.PIPE)
    run.feed(packer.compress(pcap.encode(RECORDS[:2])) + packer.flush(zlib.Z_SYNC_FLUSH))
    run.wait_for_records(out, 2, timeout=10)
    run.feed(flipped(packer.flush(), -8))
    run.process.stdin.close()
    assert "standard input: its gzip data is damaged" in run.finish(status=1).stderr


def test_file_that_was_compressed_twice_is_verified_in_each_layer(read):
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    pcap.assert_same(read(gzip.compress(skippable + pack("zstd", CONTENT))).capture.records,
                     RECORDS)
    run = read(pack("xz", flipped(gzip.compress(CONTENT), -8)), status=1)
    assert "gzip data is damaged" in run.stderr


def test_the_service_and_extract_verify_too(service, tmp_path):
    damaged = flipped(gzip.compress(CONTENT), -700)
    (tmp_path / "in").write_bytes(damaged)
    run = service.read("in", status=1, **recordings.everything("all.pcap", rotate_size="1G"))
    assert "gzip data is damaged" in run.stderr

    (stored,) = recordings.files(tmp_path)
    stored.unlink()
    stored.with_name(stored.name + ".gz").write_bytes(damaged)
    run = service.gpucap.run_exactly("-c", service.path, "extract", "all", "-w", "found.pcap",
                                     program="gpucapctl", status=1)
    assert re.search(r"\.pcap\.gz: its gzip data is damaged", run.stderr)
