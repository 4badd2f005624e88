"""Follows docs/filters.md as its reader would."""

import re

import pytest

from support import packets, pcap
from support.processes import wait_for
from support.programs import BIN, ROOT, Run

MANUAL = (ROOT / "docs" / "filters.md").read_text()


def blocks(language):
    return [text for kind, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", MANUAL)
            if kind == language]


def test_from_an_empty_file_to_a_running_service(gpucap, namespace, tmp_path):
    for name, text in re.findall(r"(?ms)Save this as `(\S+)`:\n\n```\w*\n(.*?)^```$", MANUAL):
        (tmp_path / name).write_text(text)
    gpucap.environment["PATH"] = f"{BIN}:{gpucap.environment['PATH']}"
    namespace.ip("link", "set", "lo", "up")

    def start(command):
        return Run(gpucap, [*namespace.prefix, "bash", "-c", command])

    def prints(command, lines):
        run = start(command).finish((0, 1))
        return re.search("(?m)^" + re.escape(lines).replace("…", ".*"),
                         run.stdout.decode() + run.stderr)

    first, *steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("console")))
    daemon = start(first[0])
    daemon.wait_for_message("listening on")
    for command, lines in steps:
        if lines:
            wait_for(lambda: prints(command, lines), f"{command} to print {lines}")
        else:
            start(command).finish()
    daemon.stop()
    assert len(pcap.frames(tmp_path / "kept.pcap")) == 2


@pytest.mark.conformance
def test_examples_of_the_reference(gpucap, backend, capture, tmp_path):
    _, counting, parsing = blocks("c")
    (tmp_path / "count.c").write_text(counting)
    (tmp_path / "parse.c").write_text(
        "#include <gpucap/parse.h>\nOPEN_NET_KERNEL_DECLARE { OPEN_NET_KERNEL_BEGIN\n"
        f"{parsing}OPEN_NET_KERNEL_END }}")
    frames = [packets.ethernet(packets.IPV4, packets.ipv4(packets.TCP, packets.tcp(
        1, port, payload=payload))) for port in (443, 80) for payload in (b"\x16", b"\x17", b"")]
    source = capture(frames)
    gpucap.run(*re.search(r"(?m)^gpucap (.*count\.c.*)", MANUAL)[1].split())
    assert (tmp_path / "total.bin").read_bytes() == bytes([6, 0, 0, 0])
    kept = gpucap.filter(source, "--kernel", "parse.c").capture.records
    assert [record.data for record in kept] == frames[:1]
