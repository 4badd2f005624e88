"""Compiling kernels. The CUDA cases use NVRTC alone, so they run where there is no GPU."""

import re

import pytest

from support import expressions, packets, pcap
from support.programs import FILTERS, KERNELS

TEMPLATE = """#include <OpenNetK/Kernel.h>
{top}
OPEN_NET_KERNEL_DECLARE
{{
    OPEN_NET_KERNEL_BEGIN
    {body}
    OPEN_NET_KERNEL_END
}}
"""
TOP_LINE, BODY_LINE = 2, 6
NEEDED_OPTIONS = {
    "atomics.c": ["--zero-buffer=words=40", "--zero-buffer=wide=24"],
    "count.c": ["--zero-buffer=total=4", "--define=STEP=1"],
    "count_and_cut.c": ["--zero-buffer=total=4"],
    "emit.c": ["--record-size=8"],
    "anonymize.c": ["--zero-buffer=key=16"],
    "dns_tunnel.c": ["--record-size=64"],
    "syn_flood.c": ["--zero-buffer=slots=1M"],
    "totals.c": ["--zero-buffer=totals=64"],
}
NEEDED_DEFINES = {"choose.c": ["STAMP=1"], "faults.c": ["POISON=1"], "stamp.c": ["STAMP=1"]}
# These use the host's C library or its memory, so only the service's CPU tests compile them.
HOST_ONLY = {("faults.c", "Flaky"), ("report_calls.c", None)}


def kernel_text(top="", body="lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1;"):
    return TEMPLATE.format(top=top, body=body)


def entry_points():
    for path in sorted(FILTERS.glob("*.c")) + sorted(KERNELS.glob("*.c")):
        names = re.findall(r"OPEN_NET_FUNCTION_DECLARE\((\w+)\)", path.read_text())
        for name in names or [None]:
            if (path.name, name) not in HOST_ONLY:
                yield pytest.param(path, name, id=f"{path.parent.name}-{path.stem}-{name}")


@pytest.fixture(params=["cpu", "cuda"], ids=["cc", "nvrtc"])
def check(request, gpucap):
    """Runs `gpucap --check` with each compiler."""
    def run(*arguments, status=0):
        result = gpucap.run_exactly("--check", "--backend", request.param, *arguments,
                                    status=(status, 1))
        if "built without CUDA" in result.stderr:
            pytest.skip("gpucap was built without CUDA")
        assert result.process.returncode == status, result.stderr
        return result.stderr

    return run


def points_at(message, name, line):
    """cc writes `name:line:`, and NVRTC `name(line):`."""
    return re.search(rf"{re.escape(name)}[:(]{line}[:)]", message)


@pytest.mark.parametrize("path, function", list(entry_points()))
def test_kernel_compiles_without_a_warning(check, path, function):
    options = ["--function", function] if function else []
    options += [f"--define={each}" for each in NEEDED_DEFINES.get(path.name, [])]
    options += NEEDED_OPTIONS.get(path.name, [])
    assert "warning" not in check("--kernel", path, *options)


def test_inner_and_every_kind_of_list_compile(check, tmp_path):
    (tmp_path / "addresses").write_text("192.0.2.1")
    (tmp_path / "words").write_text("example")
    assert "warning" not in check("--inner", "tcp", "--addresses", "addresses", "--domains",
                                  "words", "--strings", "words", "--regexes", "words")


@pytest.mark.parametrize("options", ["--cutoff 1M", "--flow --domains words --flow-key vlan,tunnel",
                                     "--stream --strings words"])
def test_steps_for_flows_compile(check, tmp_path, options):
    (tmp_path / "words").write_text("example")
    assert "warning" not in check(*options.split(), "tcp")


def test_expression_with_every_kind_of_instruction_compiles(check):
    arithmetic = [f"ip[1] {each} ip[2] > ip[3] {each} 3" for each in expressions.OPERATORS]
    others = ["-ip[ip[0]:4] >= len", "udp port 53", "ip6 protochain 6", "geneve"]
    assert "warning" not in check(" or ".join(arithmetic + others))


@pytest.mark.parametrize("prefix, newline", [("", "\n"), ("\ufeff", "\r\n")], ids=["lf", "crlf"])
def test_error_shows_the_users_file_and_line(check, tmp_path, prefix, newline):
    text = prefix + kernel_text(body="lPacketInfo->mSendTo = misspelt;")
    (tmp_path / "my filter.c").write_text(text, encoding="utf-8", newline=newline)
    message = check("--kernel", "my filter.c", status=2)
    assert points_at(message, "my filter.c", BODY_LINE) and "misspelt" in message


def test_error_in_an_included_file_shows_that_file(check, tmp_path):
    (tmp_path / "local.h").write_text("\n\n#error not finished\n")
    (tmp_path / "mine.c").write_text(kernel_text(top='#include "local.h"'))
    assert points_at(check("--kernel", "mine.c", status=2), "local.h", 3)


def test_missing_include_is_named(check, tmp_path):
    (tmp_path / "mine.c").write_text(kernel_text(top='#include "absent.h"'))
    message = check("--kernel", "mine.c", status=2)
    assert points_at(message, "mine.c", TOP_LINE) and "absent.h" in message


def test_call_of_an_unknown_function_is_an_error(check, tmp_path):
    (tmp_path / "mine.c").write_text(kernel_text(body="lPacketInfo->mSendTo = nowhere(1);"))
    message = check("--kernel", "mine.c", status=2)
    assert points_at(message, "mine.c", BODY_LINE) and "nowhere" in message


@pytest.mark.parametrize("options, named", [(["--function", "Prime"], "Prime"), ([], "Filter")])
def test_entry_point_that_the_file_lacks_is_named(check, options, named):
    message = check("--kernel", KERNELS / "functions.c", *options, status=2)
    assert named in message and "functions.c" in message


@pytest.mark.conformance
def test_bad_kernel_leaves_the_output_alone(gpucap, backend, capture, tmp_path, out):
    (tmp_path / "mine.c").write_text(kernel_text(body="not C at all"))
    out.write_bytes(b"precious")
    run = gpucap.run("-r", capture(packets.series(1)), "-w", out, "--kernel", "mine.c", status=2)
    assert points_at(run.stderr, "mine.c", BODY_LINE)
    assert out.read_bytes() == b"precious"


@pytest.mark.parametrize("name, text", [
    ("windows.c", "\ufeff" + kernel_text().replace("\n", "\r\n")),
    ("unended.c", kernel_text() + "// no newline follows"),
    ("it's a $name; with spaces é.cl", kernel_text()),
], ids=["from-windows", "no-last-newline", "odd-name"])
def test_kernel_as_editors_save_it(gpucap, backend, capture, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    run = gpucap.filter(capture(packets.series(3)), "--kernel", name)
    assert run.capture.records == pcap.as_records(packets.series(3))


@pytest.mark.conformance
def test_edit_to_an_included_file_takes_effect(gpucap, backend, capture, tmp_path):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    body = "lPacketInfo->mSendTo = lPacketInfo->mSize_byte == WANTED;"
    (folder / "mine.c").write_text(kernel_text('#include "wanted.h"', body))
    source = capture([bytes(70), bytes(80)])
    for size in (70, 80):
        (folder / "wanted.h").write_text(f"#define WANTED {size}\n")
        run = gpucap.filter(source, "--kernel", "elsewhere/mine.c")
        assert [record.wire_length for record in run.capture.records] == [size]
