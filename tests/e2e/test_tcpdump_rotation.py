"""gpucap's -C, -G, -W, -z and -Z, which mean what they do in tcpdump."""

import os
import pwd
import re
import shutil
import tempfile
import time
from pathlib import Path

import pytest

from support import packets, pcap, processes, programs, recordings, tcpdump
from support.recordings import files, script

FRAMES = packets.series(3500, size=1000)


def contents(folder):
    return {path.name: pcap.records(path) for path in folder.iterdir()}


@pytest.mark.parametrize("options", [[], ["-W", 1], ["-W", 3], ["-W", 11], ["-G", 3600],
                                     ["-G", 3600, "-W", 100]], ids=str)
def test_files_by_size_are_those_of_tcpdump(gpucap, capture, tmp_path, options):
    source = capture(FRAMES)
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.mkdir()
    theirs.mkdir()
    assert tcpdump.run(source, "-C", "1", *map(str, options), "-w",
                       theirs / "x%Y.pcap").returncode == 0
    gpucap.run("-r", source, "-C", 1, *options, "-w", ours / "x%Y.pcap")
    assert contents(ours) == contents(theirs)


def test_size_may_have_a_unit_and_the_output_any_format(gpucap, capture, tmp_path):
    gpucap.run("-r", capture(FRAMES), "-C", "1M", "-w", "all.pcapng.zst")
    assert [path.name[14:] for path in files(tmp_path)] == ["", "1", "2", "3"]
    pcap.assert_same(recordings.frames(files(tmp_path)), FRAMES)


def test_periods_pass_with_no_traffic_and_are_named_in_local_time(gpucap, tmp_path):
    gpucap.environment["TZ"] = "XXX-11"
    run = gpucap.start_on_pipe("-G", 1, "-W", 3, "-w", "all-%s%z.pcap")
    run.finish(timeout=20)
    first = int(files(tmp_path)[0].name[4:14])
    assert abs(first - time.time()) < 60
    assert [path.name for path in files(tmp_path)] == [f"all-{first + n}+1100.pcap"
                                                       for n in range(3)]
    assert recordings.frames(files(tmp_path)) == []


@pytest.mark.parametrize("name", ["all.pcap", "all.pcapng.zst"])
def test_period_overwrites_a_file_only_for_a_packet(gpucap, tmp_path, name):
    def holds(frames):
        return lambda: recordings.frames([tmp_path / name], growing=True) == frames

    run = gpucap.start_on_pipe("-G", 1, "-w", name)
    programs.feed_frames(run, FRAMES[:9])
    run.wait_while_running(holds(FRAMES[:9]), "the packets")
    time.sleep(1.3)
    assert recordings.frames([tmp_path / name]) == FRAMES[:9]
    programs.feed_frames(run, FRAMES[9:10])
    run.wait_for_message(f"-G overwrites {name}")
    run.stop()
    assert recordings.frames([tmp_path / name]) == FRAMES[9:10]


def test_idle_period_gives_the_command_no_empty_file_of_the_same_name(gpucap, tmp_path):
    script(tmp_path / "pack", 'gzip -f "$1"')
    run = gpucap.start_on_pipe("-G", 1, "-z", "./pack", "-w", "all.pcap")
    programs.feed_frames(run, FRAMES[:9])
    time.sleep(1.3)
    run.stop()
    assert recordings.frames(files(tmp_path)) == FRAMES[:9]


@pytest.mark.parametrize("ring", [1, 2])
def test_name_is_reused_only_once_the_command_has_finished(gpucap, capture, tmp_path, ring):
    script(tmp_path / "keep", 'sleep 0.1; cp "$1" "$(mktemp kept.XXXXXX)"')
    gpucap.run("-r", capture(FRAMES), "-C", 1, "-W", ring, "-z", "./keep", "-w", "all.pcap")
    pcap.assert_same(sorted(recordings.frames(files(tmp_path, "kept*")), key=packets.number_of),
                     FRAMES)


def test_command_gets_every_file_and_no_option(gpucap, capture, tmp_path):
    gpucap.run("-r", capture(FRAMES), "-C", 1, "-z", "gzip", "-w", "-all.pcap")
    assert [path.name for path in files(tmp_path, "*all*")] == [
        f"-all.pcap{number}.gz" for number in ("", 1, 2, 3)]


@pytest.mark.parametrize("options, message", [
    (["-C", 1], "-C needs -w"), (["-G", 1, "-w", "-"], "-G needs -w"), (["-z", "gzip"], "-z needs"),
    (["-W", 3, "-w", "x"], "-W needs -C or -G"), (["-C", 0, "-w", "x"], "-C"),
    (["-G", "1.5s", "-w", "x"], "whole seconds"), (["-C", 1, "-w", "/dev/null"], "ordinary file"),
    (["-Z", "no-such-user", "-w", "x"], "no user"), (["--pcapng"], "needs -w"),
], ids=str)
def test_bad_usage(gpucap, capture, options, message):
    assert message in gpucap.run("-r", capture([]), *options, status=2).stderr


@pytest.fixture
def public(gpucap, cleanup, monkeypatch):
    """A folder of root's that anyone can enter, with the programs where anyone can run them."""
    if os.geteuid() != 0:
        pytest.skip("changing the user needs root")
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpucap-")))
    folder.chmod(0o755)
    for part in "bin/gpucap", "libexec/gpucap/gpucap-worker-cpu":
        (folder / part).parent.mkdir(parents=True)
        shutil.copy(programs.BIN.parent / part, folder / part)
    (folder / "lib").symlink_to(programs.BIN.parent / "lib")
    monkeypatch.setattr(programs, "BIN", folder / "bin")
    return folder


def test_user_owns_the_files_and_keeps_no_privilege(public, veth):
    nobody = pwd.getpwnam("nobody")
    (public / "out").mkdir()
    os.chown(public / "out", nobody.pw_uid, 0)
    run = veth.listen("-Z", "nobody", "-C", "20K", "-w", public / "out/all.pcap")
    for task in [*processes.threads(run.pid), run.worker()]:
        status = Path(f"/proc/{task}/status").read_text()
        assert re.search(rf"Uid:(\s+{nobody.pw_uid}){{4}}\nGid:(\s+{nobody.pw_gid}){{4}}\n", status)
        assert re.search(r"CapPrm:\s+0+\n", status)
    veth.send(FRAMES[:50])
    run.stop()
    assert recordings.frames(files(public / "out")) == FRAMES[:50]
    assert {path.stat().st_uid for path in files(public / "out")} == {nobody.pw_uid}


def test_folder_that_the_user_cannot_write_fails_at_the_start(gpucap, public, capture):
    first = public / "all.pcap"
    first.write_text("precious")
    first.chmod(0o666)
    run = gpucap.run("-r", capture(FRAMES), "-Z", "nobody", "-C", 1, "-w", first, status=1)
    assert "Permission denied" in run.stderr and "reading from" not in run.stderr
    assert first.read_text() == "precious"
