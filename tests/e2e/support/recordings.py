"""The files that a capture leaves, in any format."""

import contextlib
import ctypes
import gzip
import os
import shutil
import subprocess

import pytest

from . import pcap, pcapng

FORMATS = ["pcap", "pcapng", "pcap.zst", "pcapng.zst"]
IN_OPEN = 0x20
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def tool(name, *arguments, check=True, **options):
    """Runs a program to its end. The test is skipped if there is no such program."""
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")
    result = subprocess.run([name, *map(str, arguments)], capture_output=True, timeout=120,
                            **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def epoch(time_ns):
    return f"{time_ns // pcap.NS_PER_S}.{time_ns % pcap.NS_PER_S:09}"


def files(folder, pattern="all*"):
    return sorted(folder.glob(pattern))


def index_of(path):
    return path.with_name(f".{path.name}.idx")


def decode(content, growing=False):
    if content.startswith(GZIP_MAGIC):
        content = gzip.decompress(content)
    if content.startswith(ZSTD_MAGIC):
        content = tool("zstd", "-dc", input=content, check=not growing).stdout
    is_pcapng = content[:1] == b"\n" or (growing and len(content) < pcap.FILE_HEADER_BYTES)
    return (pcapng if is_pcapng else pcap).decode(content, growing)


def read(path, growing=False):
    return decode(path.read_bytes(), growing)


def records(paths, growing=False):
    return [record for path in paths for record in read(path, growing).records]


def frames(paths, growing=False):
    return [record.data for record in records(paths, growing)]


def assert_wireshark_reads(paths):
    """capinfos and tshark must find as many packets in each file as there are, without a word."""
    counts = [len(read(path).records) for path in paths]
    rows = tool("capinfos", "-T", "-r", "-c", "-M", *paths)
    assert [int(row.split(b"\t")[-1]) for row in rows.stdout.splitlines()] == counts
    assert not rows.stderr
    for path, count in list(zip(paths, counts))[::max(len(paths) - 1, 1)]:
        lines = tool("tshark", "-n", "-r", path, "-T", "fields", "-e", "frame.len").stdout
        assert len(lines.split()) == count


def everything(path, **keys):
    """Settings with which the capture "all" gets every packet."""
    return dict(captures=[dict(name="all", path=str(path)) | keys],
                rules=[dict(name="all", to=["all"])])


@contextlib.contextmanager
def watch_openings(folder):
    """Gives a list, which at the end gets the names of the files that were opened there."""
    libc = ctypes.CDLL(None)
    names = []
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as watch:
        assert libc.inotify_add_watch(watch.fileno(), bytes(folder), IN_OPEN) >= 0
        yield names
        events = watch.read(1 << 20) or b""
    while events:
        end = 16 + int.from_bytes(events[12:16], "little")
        names.append(events[16:end].rstrip(b"\0").decode())
        events = events[end:]
