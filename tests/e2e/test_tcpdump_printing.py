"""The options that print through tcpdump, and --count and -V, against tcpdump itself.

Every line has -n, or tcpdump would ask the network for names.
"""

import os
import signal
import subprocess

import pytest

from support import corpus, packets, pcap, pcapng, processes, tcpdump
from support.processes import wait_for

OPTIONS = """
    -A -X -XX -x -xx -e -t -tt -ttt -tttt -ttttt -S -K -# --print
""".split()
MORE = ["-eq", "-Kvvv", "-tttteSvvX#", "--number --absolute-tcp-sequence-numbers",
        "--dont-verify-checksums -v", "--nano -tt", "-lA", "-s0 -c7 -X", "-S -# tcp or arp"]
FRAMES = packets.series(20, port=53) + packets.series(20)

pytestmark = pytest.mark.skipif(tcpdump.PROGRAM is None, reason="tcpdump is not installed")


def assert_prints_the_same(gpucap, source, options):
    words = ["-n", *options.split()]
    expected = tcpdump.run(source, *words)
    if expected.returncode:
        pytest.skip("tcpdump cannot read all of it")
    run = gpucap.run("-r", source, *words)
    assert run.stdout == expected.stdout, options
    return run


def stand_in(gpucap, script):
    """Puts a program named tcpdump first on the PATH."""
    program = gpucap.folder / "tcpdump"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    gpucap.environment["PATH"] = f"{gpucap.folder}:{os.environ['PATH']}"


@pytest.mark.parametrize("options", OPTIONS + MORE)
def test_output_is_tcpdumps(gpucap, capture, options):
    run = assert_prints_the_same(gpucap, capture(packets.mixed(1, 300), nano=True), options)
    assert run.stdout and "reading from file" not in run.stderr and "warning" not in run.stderr


@pytest.mark.parametrize("name", corpus.names())
def test_output_is_tcpdumps_on_public_captures(gpucap, name):
    """Each capture takes all the options at once, or with GPUCAP_EVERY_OPTION=1 each in turn."""
    for options in OPTIONS if os.environ.get("GPUCAP_EVERY_OPTION") else ["-tttteSKXX# -v"]:
        assert_prints_the_same(gpucap, corpus.path(name), options)


def test_time_that_pcap_cannot_hold(gpucap, tmp_path):
    source = tmp_path / "late.pcapng"
    late_ns = (2**32 + 10**6) * 10**9
    source.write_bytes(pcapng.encode([pcap.Record(late_ns, len(FRAMES[0]), FRAMES[0])]))
    assert assert_prints_the_same(gpucap, source, "-tttt").stdout.startswith(b"2106-02")


def on_link(link_type, number):
    """A segment of one connection, so that its printed sequence number depends on the first."""
    packet = packets.ipv4(6, packets.tcp(1025, 80, payload=b"text", sequence=1000 + 4 * number))
    header = {pcap.RAW: b"", pcap.ETHERNET: packets.ethernet(0x800, b""),
              pcap.LINUX_SLL2: b"\x08" + bytes(19)}[link_type]
    return pcap.Record(pcap.START_NS + number * number * 1000, len(header + packet),
                       header + packet)


@pytest.mark.parametrize("options", ["-ne", "-n#XX", "-nttt", "-nttttt -v"])
def test_files_of_a_list_may_differ_in_link_type(gpucap, tmp_path, options):
    links = [pcap.ETHERNET, pcap.LINUX_SLL2, pcap.RAW, pcap.RAW, pcap.LINUX_SLL2, pcap.ETHERNET]
    paths = [pcap.write(tmp_path / f"{at}.pcap", [on_link(link, 2 * at + i) for i in range(2)],
                        link_type=link) for at, link in enumerate(links)]
    (tmp_path / "list").write_bytes(tcpdump.list_of(paths))
    run = gpucap.run("-V", "list", *options.split())
    assert run.stdout == tcpdump.run_on_list(paths, *options.split())
    assert run.stdout.count(b"Flags [.]") == run.output["sent"] == 12
    assert "tcpdump" not in run.stderr and run.stderr.count("interface names") <= 1


@pytest.fixture
def two_links(tmp_path):
    """Two files whose packets take turns, more often than a pipe holds tcpdump's remarks."""
    return [pcap.write(tmp_path / f"{link}.pcap",
                       [on_link(link, number) for number in range(first, 2000, 2)], link_type=link)
            for first, link in enumerate([pcap.ETHERNET, pcap.RAW])]


def test_link_types_may_take_turns(gpucap, two_links, capture):
    run = gpucap.run("-r", two_links[0], "-r", two_links[1], "-n#ttt")
    alike = capture([on_link(pcap.ETHERNET, number) for number in range(2000)])
    assert run.stdout == tcpdump.run(alike, "-n#ttt").stdout and "tcpdump" not in run.stderr


@pytest.mark.parametrize("options", ["-n#", "-n# --nano"])
@pytest.mark.parametrize("link", [pcap.ETHERNET, pcap.RAW])
def test_several_interfaces_print_as_one(gpucap, capture, tmp_path, link, options):
    build, records = pcapng.Builder(), [on_link(link, number) for number in range(9)]
    (tmp_path / "three.pcapng").write_bytes(b"".join([
        build.section(), *(build.interface(link, f"tun{number}") for number in range(3)),
        *(build.packet(record, (at + 1) % 3) for at, record in enumerate(records))]))
    expected = tcpdump.run(capture(records, link_type=link), *options.split()).stdout
    assert gpucap.run("-r", "three.pcapng", *options.split()).stdout == expected != b""


def test_nanoseconds_are_not_misprinted_after_a_change_of_link_type(gpucap, two_links):
    run = gpucap.run("-r", two_links[0], "-r", two_links[1], "--nano", "-ntt", status=1)
    assert run.stdout == tcpdump.run(two_links[0], "--nano", "-ntt", "-c1").stdout
    assert "different from the type of the first" in run.stderr


def test_own_line_stays_without_a_printing_option(gpucap, capture):
    source = capture(FRAMES)
    stand_in(gpucap, "exit 9")
    assert gpucap.run("-r", source, "-nnqv").stdout == gpucap.run("-r", source).stdout != b""


def test_only_kept_packets_are_printed(gpucap, capture, tmp_path):
    (tmp_path / "words.txt").write_text("secret\n")
    source = capture(FRAMES + [packets.numbered(0, port=7)[:-8] + b"a secret"] + FRAMES)
    run = gpucap.run("-r", source, "-nA", "--strings", "words.txt")
    assert run.stdout == tcpdump.run(source, "-nA", "port 7").stdout and b"a secret" in run.stdout


@pytest.mark.parametrize("options", ["-nX", "-nX --print", "-n --print", "--count",
                                     "--count --print -nX"])
def test_with_a_file_only_print_and_count_print(gpucap, capture, out, options):
    source = capture(FRAMES)
    run = gpucap.run("-r", source, "-w", out, *options.split(), "port 53")
    assert run.stdout == tcpdump.run(source, "-w", "/dev/null", *options.split(), "port 53").stdout
    assert pcap.frames(out) == FRAMES[:20]


@pytest.mark.parametrize("options", ["", "-c1", "-nX", "port 53", "port 1"])
def test_count_is_tcpdumps(gpucap, capture, options):
    run = assert_prints_the_same(gpucap, capture(FRAMES), f"--count {options}")
    assert b" packet" in run.stdout


@pytest.mark.parametrize("words, named", [
    (["-w", "-", "--print"], "--print and -w"),
    (["-w", "/dev/stdout", "--count"], "--count and -w"),
    (["-tttttt"], "only -t"),
    (["-w", "x.pcap", "--print", "--kernel", "x.c"], "tee"),
    (["-V", "list"], "-r and -V"),
    (["-L"], "live device"),
])
def test_what_cannot_go_together(gpucap, capture, words, named):
    run = gpucap.run("-n", "-r", capture(FRAMES), *words, status=2)
    assert named in run.stderr and run.stdout == b""


def test_absent_tcpdump_is_named_and_no_file_is_touched(gpucap, capture, out):
    out.write_bytes(b"precious")
    gpucap.environment["PATH"] = str(gpucap.folder)
    run = gpucap.run("-r", capture(FRAMES), "-w", out, "--print", "-n", status=1)
    assert "tcpdump is not on the PATH" in run.stderr and out.read_bytes() == b"precious"


def test_tcpdump_gets_only_its_options(gpucap, tmp_path):
    source = pcap.write(tmp_path / "$(touch made); -z x.pcap", FRAMES)
    stand_in(gpucap, 'cat >/dev/null; printf "%s," "$@"')
    run = gpucap.run("-r", source, "-nnvX", "-tt", "--number", "udp")
    assert run.stdout == b"-V,-,-l,-n,-n,-v,-X,-t,-t,--number," and not (tmp_path / "made").exists()


@pytest.mark.parametrize("script, said", [
    ("echo broken >&2; exit 3", "broken"),
    ("cat >/dev/null; exit 3", "exit status 3"),
    ("cat >/dev/null; kill -9 $$", "tcpdump did not print every packet: Killed"),
])
def test_failure_of_tcpdump_is_a_failure(gpucap, capture, script, said):
    stand_in(gpucap, script)
    assert said in gpucap.run("-r", capture(FRAMES), "-nX", status=1).stderr


def test_a_process_that_tcpdump_leaves_behind_is_not_awaited(gpucap, capture, cleanup):
    stand_in(gpucap, "sleep 600 >/dev/null & echo $! >left; cat >/dev/null")
    cleanup.callback(lambda: os.kill(int((gpucap.folder / "left").read_text()), signal.SIGKILL))
    assert gpucap.run("-r", capture(FRAMES), "-nX").output["sent"] == len(FRAMES)


@pytest.mark.parametrize("option", ["-e", "--count"])
def test_lines_that_cannot_be_written_are_a_failure(gpucap, capture, option):
    with open("/dev/full", "wb") as full:
        run = gpucap.run("-r", capture(FRAMES[:2]), "-n", option, stdout=full, status=1)
    assert "No space left" in run.stderr


def test_ctrl_c_lets_tcpdump_print_all_that_was_kept(gpucap, veth):
    run = veth.listen("-ntX")
    assert any(os.getpgid(pid) == pid for pid in processes.children(run.pid)
               if processes.program_name(pid) == "tcpdump")
    veth.send(FRAMES)
    os.killpg(run.pid, signal.SIGINT)
    source = pcap.write(gpucap.folder / "sent.pcap", FRAMES)
    assert run.finish().stdout == tcpdump.run(source, "-ntX").stdout


@pytest.mark.parametrize("option", ["-n", "--immediate-mode"])
def test_lines_come_while_it_runs(gpucap, veth, option):
    run = veth.listen("-ne", option)
    veth.send(FRAMES[:1])
    run.wait_while_running(lambda: run.stdout.endswith(b"\n"), "a line")
    run.stop()


def test_stop_ends_a_tcpdump_that_has_much_left_for_a_terminal(gpucap, capture, cleanup):
    near, far = (cleanup.enter_context(open(fd, "r+b", buffering=0)) for fd in os.openpty())
    run = gpucap.start("-r", capture(packets.series(600, size=1000)), "-nX", stdout=far)
    (printer,) = wait_for(lambda: [pid for pid in processes.children(run.pid)
                                   if processes.program_name(pid) == "tcpdump"], "tcpdump")
    assert near.read(1)
    assert "stopped tcpdump before" in run.stop(status=1).stderr and "truncated" not in run.stderr
    assert run.output["sent"] < run.stats["kept"]
    assert not os.path.exists(f"/proc/{printer}")


@pytest.fixture
def files(tmp_path):
    """Their times interleave, the first is the latest, and there are more than are kept open."""
    return [pcap.write(tmp_path / f"part {number}.pcap",
                       [pcap.Record((10**9 + 20 * second - number) * 10**9, len(frame), frame)
                        for second, frame in enumerate(packets.series(100, first=100 * number))])
            for number in range(12)]


def test_files_of_a_list_are_read_one_after_another(gpucap, files, out):
    expected = tcpdump.run_on_list(files + files[:1], "-w", "-")
    run = gpucap.start("-V", "-", "-w", out, stdin=subprocess.PIPE)
    run.process.communicate(tcpdump.list_of(files + files[:1]))
    pcap.assert_same(run.finish().capture.records, pcap.decode(expected).records)
    assert run.stats["kept"] == 1300


def test_list_of_files_as_windows_saves_it(gpucap, files, tmp_path, out):
    (tmp_path / "list").write_bytes(f"\ufeff{files[1].name}\r\n\r\n{files[0].name}".encode())
    gpucap.run("-V", "list", "-w", out)
    assert pcap.frames(out) == pcap.frames(files[1]) + pcap.frames(files[0])


@pytest.mark.parametrize("content, output, named", [
    ("\n", "new.pcap", "names no file"),
    ("part 0.pcap\nabsent.pcap\n", "new.pcap", "absent.pcap"),
    ("part 0.pcap\n", "list", "the list of -V"),
    ("part 0.pcap\npart 1.pcap\n", "part 1.pcap", "part 1.pcap"),
])
def test_bad_list_of_files_changes_nothing(gpucap, files, tmp_path, content, output, named):
    (tmp_path / "list").write_text(content)
    assert named in gpucap.run("-V", "list", "-w", output, status=(1, 2)).stderr
    assert not (tmp_path / "new.pcap").exists() and (tmp_path / "list").read_text() == content
    assert len(pcap.frames(files[1])) == 100
