"""--debug and --sanitize."""

import shutil

import pytest

from support import packets

SOURCE = """#include <OpenNetK/Kernel.h>
OPEN_NET_KERNEL_DECLARE
{
    OPEN_NET_KERNEL_BEGIN
    uint8_t *packet = lBase + lPacketInfo->mOffset_byte;
    uint32_t size = lPacketInfo->mSize_byte;
    lPacketInfo->mSendTo = (ACCESS) | 1;
    OPEN_NET_KERNEL_END
}
"""


@pytest.fixture
def arguments(capture, tmp_path):
    (tmp_path / "f.c").write_text(SOURCE)
    source = capture(packets.series(1030, size=80) + packets.series(1, size=70))
    return ["-r", source, "-w", "out.pcap", "--kernel", "f.c", "--define"]


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_gdb_stops_on_a_line_of_the_filter(gpucap, arguments):
    # LeakSanitizer cannot work under a debugger.
    gpucap.environment["ASAN_OPTIONS"] = "detect_leaks=0"
    commands = ["set breakpoint pending on", "break f.c:7 if size == 70", "run", "print size",
                "continue"]
    gdb = ["gdb", "-nx", "-batch", *(f"-ex={command}" for command in commands), "--args"]
    said = gpucap.run("--debug", *arguments, "ACCESS=0", prefix=gdb).stdout.decode()
    assert "f.c:7" in said and "$1 = 70" in said and "exited normally" in said


@pytest.mark.parametrize("access, report", [
    ("packet[70]", "packet 1031: a read of 1 byte at offset 70 is outside the packet"),
    ("*(uint32_t *)(packet + 26)", "packet 1: a read of 4 bytes at offset 26 is misaligned"),
    ("packet[size - 75]", "packet 1031: a read of 1 byte is far outside the packet"),
])
def test_sanitize_names_the_line_and_the_packet(gpucap, arguments, access, report):
    assert f"f.c:7: {report}" in gpucap.run_exactly("--sanitize", *arguments, f"ACCESS={access}",
                                                    status=1).stderr


def test_sanitize_passes_a_sound_filter(gpucap, arguments):
    assert gpucap.run("--sanitize", *arguments, "ACCESS=packet[size - 1]").stats["kept"] == 1031


def test_sanitize_reports_a_broken_readonly_promise(gpucap, arguments):
    rewriting = ["--sanitize", *arguments, "ACCESS=(packet[3] = 1)"]
    gpucap.run(*rewriting)
    gpucap.run("--readonly", "--sanitize", *arguments, "ACCESS=packet[3]")
    run = gpucap.run_exactly("--readonly", *rewriting, status=1)
    assert "f.c:7: packet 1: a write of 1 byte at offset 3 is lost" in run.stderr


def test_printf_of_a_filter_that_then_crashes_is_seen(gpucap, arguments):
    run = gpucap.run_exactly("--sanitize", *arguments,
                             'ACCESS=printf("of %u\\n", size), packet[size - 75]', status=1)
    assert "of 70\n" in run.stderr and run.stdout == b""
