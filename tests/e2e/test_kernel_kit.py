"""Warps, tables, atomics and records, against a model that every back end must equal."""

import functools
import json
import operator
import random
import struct

import pytest

from support.packets import BLOCK_PACKETS
from support.programs import KERNELS

pytestmark = pytest.mark.conformance
COUNTS = pytest.mark.parametrize("count", [1, 31, 33, 1023, 1024, 2 * BLOCK_PACKETS + 5])


def draw(count, limit):
    rng = random.Random(count)
    words = [rng.randrange(limit) for _ in range(count)]
    return words, [struct.pack("<I84x", word) for word in words]


def blocks_of(words):
    return [words[first:first + BLOCK_PACKETS] for first in range(0, len(words), BLOCK_PACKETS)]


def cooperate(block):
    threads = block + [0] * (BLOCK_PACKETS - len(block))
    for index, own in enumerate(block):
        warp = threads[index - index % 32:][:32]
        results = [threads[(index + 1000) % BLOCK_PACKETS],
                   sum((word & 1) << lane for lane, word in enumerate(warp))]
        for factor, width in [(-4, 32), (4, 2), (1, 8), (3, 16)]:
            at = index % width
            group = threads[index - at:][:width]
            results += [factor * value for value in [
                group[own % 50 % width], group[at - 3] if at >= 3 else own,
                group[min(at + 1, width - 1)], sum(group), sum(group[:at + 1])]]
        yield tuple(result % 2**32 for result in results)


@COUNTS
def test_threads_cooperate(gpucap, backend, capture, count):
    words, frames = draw(count, 10000)
    run = gpucap.filter(capture(frames), "--kernel", KERNELS / "cooperate.c")
    assert [struct.unpack("<22I", record.data) for record in run.capture.records] == [
        results for block in blocks_of(words) for results in cooperate(block)]


def test_table_lookups(gpucap, backend, capture):
    rng = random.Random(1)
    heads = [bytes(rng.choices(range(4), k=16)) for _ in range(33)]
    source = capture([head + bytes(239) for head in heads])
    run = gpucap.filter(source, "--kernel", KERNELS / "look_up.c")
    assert [record.data for record in run.capture.records] == [
        head + bytes([10 * head[15] + 7] + [10 * index + column for count in (1, 2, 3, 4, 8, 16)
                                            for index in head[:count] for column in range(1, 8)])
        for head in heads]


@pytest.mark.parametrize("count, more", [(1, []), (20000, []), (20000, ["--parallel"])])
def test_atomics_on_loaded_and_zeroed_buffers(gpucap, backend, capture, tmp_path, count, more):
    words, frames = draw(count, 2**32)
    full = 2**32 - 1
    (tmp_path / "words").write_bytes(struct.pack("<10I", 7, full, 1, 0, full, 0, 0, 0, 0, 0))
    gpucap.filter(capture(frames), "--kernel", KERNELS / "atomics.c", "--readonly", *more,
                  "--load-buffer", "words=words", "--zero-buffer", "wide=24",
                  "--save-buffer", "words=words", "--save-buffer", "wide=wide")
    assert struct.unpack("<10I", (tmp_path / "words").read_bytes()) == (
        (7 + sum(words)) & full, functools.reduce(operator.and_, words) | 0xFF00,
        functools.reduce(operator.or_, words) & 0xFF00 | 1, functools.reduce(operator.xor, words),
        min(words), max(words), 5, 6, 4, 64)
    assert struct.unpack("<3Q", (tmp_path / "wide").read_bytes()) == (sum(words), 2**40, 2**41)


@COUNTS
def test_records_and_what_a_blocks_last_packet_raises(gpucap, backend, capture, tmp_path, count):
    words, frames = draw(count, 2**32)
    run = gpucap.filter(capture(frames), "--kernel", KERNELS / "emit.c", "--record-size", 8,
                        "--max-records", 3, "--events", "events")
    events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    expected = [struct.pack("<II", word, number).hex()
                for word in words for number in range(min(word % 5, 3))]
    assert [event["data"] for event in events if event["type"] == "record"] == expected
    assert run.rule["records"] == len(expected)
    assert run.rule["records_overflowed"] == sum(word % 5 == 4 for word in words)
    assert run.rule["buffer_events"] == len(blocks_of(words))
    assert sorted(line for line in run.stderr.splitlines() if line.startswith("last of")) == sorted(
        f"last of {len(block)}" for block in blocks_of(words))


def test_events_on_standard_output(gpucap, capture):
    run = gpucap.run("-r", capture([b"\2" + bytes(63)]), "--kernel", KERNELS / "emit.c",
                     "--record-size", 8, "--events", "-")
    assert [json.loads(line)["type"] for line in run.stdout.splitlines()] == [
        "buffer", "record", "record"]


def test_same_bytes_as_two_types(gpucap, backend, capture):
    run = gpucap.filter(capture([bytes(32)]), "--kernel", KERNELS / "pun.c")
    assert run.capture.records[0].data[16:] == bytes.fromhex("22221111 2222 1111") + bytes(8)


def test_wrong_number_of_buffers_is_explained(gpucap, backend):
    run = gpucap.run("--check", "--kernel", KERNELS / "count.c", "--define=STEP=1", status=2)
    assert "given its block and 0 buffers" in run.stderr
