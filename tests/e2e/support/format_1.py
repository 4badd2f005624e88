"""Writes captures with indexes and compression of format 1, as docs/recording.md defines them.

It shares nothing with the product, and must not follow it: files like these are on users' disks.
"""

import ctypes
import functools
import struct

import pytest

from . import pcap, pcapng
from .recordings import index_of

NEVER_CLOSED = 1
FILTER_BYTES = 256
FRAME_START, FRAME_END = b"\x28\xb5\x2f\xfd\0\x50", b"\1\0\0"
BLOCK_BYTES = 128 * 1024


@functools.cache
def xxh3():
    try:
        function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    except OSError:
        pytest.skip("libxxhash is not installed")
    function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return function


def check(data):
    return xxh3()(data, len(data))


def checked(data):
    return data + struct.pack("<Q", check(data))


def mix(value):
    value = (value ^ value >> 32) * 0x9E3779B97F4A7C15 % 2**64
    value = (value ^ value >> 29) * 0xBF58476D1CE4E5B9 % 2**64
    return value ^ value >> 32


def keys_of(frame):
    """For TCP or UDP in untagged Ethernet, with no options or extension headers."""
    start, size = (26, 4) if frame[12:14] == b"\x08\0" else (22, 16)
    edges = [start, start + size, *(start + 2 * size + port for port in (0, 2, 4))]
    return [frame[first:end] for first, end in zip(edges, edges[1:])]


def bloom_filter(records):
    bits = 0
    for key in {key for record in records for key in keys_of(record.data)}:
        low, high = struct.unpack("<QQ", key.ljust(16, b"\0"))
        hashed = mix(low ^ mix((high + len(key)) % 2**64))
        for step in range(4):
            bits |= 1 << (hashed >> 15 * step) % (8 * FILTER_BYTES)
    return bits.to_bytes(FILTER_BYTES, "little")


def times_and_fingerprint(records, content):
    times = [record.time_ns for record in records]
    return struct.pack("<QQQ", min(times), max(times), check(content[-4096:]))


def span(start, records, content):
    """`content` is the file up to the span's end."""
    bloom = bloom_filter(records)
    return checked(struct.pack("<QQ", start, len(content)) + times_and_fingerprint(records, content)
                   + struct.pack("<IIQ", 1, len(bloom), check(bloom))) + bloom


def header(records, content):
    return checked(b"gpucapix" + struct.pack("<IIQ", 1, 0, len(content))
                   + times_and_fingerprint(records, content) + bytes(8))


def open_header():
    return checked(b"gpucapix" + struct.pack("<II16xq16x", 1, NEVER_CLOSED, -1))


def piece(data):
    """Raw blocks, which any zstd frame may have, and then the seam."""
    blocks = [data[at:at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES)]
    return (b"".join((len(block) << 3).to_bytes(3, "little") + block for block in blocks)
            + b"".join(bytes([2, 0, 0, byte]) for byte in len(data).to_bytes(3, "little")))


def encode_pcapng(records):
    build = pcapng.Builder()
    interface = build.block(pcapng.INTERFACE, build.pack("HHI", pcap.ETHERNET, 0, pcap.MAX_SNAPLEN),
                            [(pcapng.NAME, b"tap"), (pcapng.RESOLUTION, b"\x09"), (0, b"")])
    return b"".join([build.section(), interface, *map(build.packet, records)])


def write(path, spans):
    """Writes a capture and its index, with these lists of records. Its name picks its format."""
    is_packed = path.suffix == ".zst"
    encode = encode_pcapng if ".pcapng" in path.suffixes else pcap.encode
    pack = piece if is_packed else bytes
    head = encode([])
    content = (FRAME_START + piece(b"") if is_packed else b"") + pack(head)
    index = b""
    for records in spans:
        start = len(content)
        content += pack(encode(records)[len(head):])
        index += span(start, records, content)
    content += FRAME_END if is_packed else b""
    path.write_bytes(content)
    index_of(path).write_bytes(header(sum(spans, []), content) + index)
