"""The files that wait for post_rotate: through a kill, a reload and retention."""

import os
import signal

import pytest

from support import packets, pcap, processes, recordings
from support.recordings import everything, files, index_of, script

FRAMES = packets.series(100, size=1000)
# These hold the first files until the test lets them go, or is over.
WAIT = "for _ in $(seq 600); do [ -e go ] && break; sleep 0.05; done\n"
HELD = 'echo $$ >>pids; [ -e go ] || echo part >"$1.gz"\n' + WAIT


def lines(path):
    return path.read_text().split() if path.exists() else []


@pytest.fixture
def go(tmp_path, cleanup):
    cleanup.callback((tmp_path / "go").touch)
    return (tmp_path / "go").touch


def start_held(service, memif, body, count=4, **keys):
    script(service.folder / "after", HELD + body)
    settings = everything("all.pcap", post_rotate=["./after"], **keys)
    service.start(memif, **settings).deliver(memif, FRAMES)
    if "rotate_size" not in keys:
        service.ctl("rotate")
    service.wait_for(lambda: len(files(service.folder, "*.gz")) == count, "the commands")
    return settings


@pytest.mark.parametrize("keys, count", [(dict(rotate_size="10K"), 4), ({}, 1)], ids=str)
def test_queue_outlives_a_kill_of_the_daemon_and_its_commands(service, memif, capture, tmp_path, go,
                                                              keys, count):
    settings = start_held(service, memif, 'gzip "$1"', count, **keys)
    service.stop(-signal.SIGKILL, signal.SIGKILL)
    pids = list(map(int, lines(tmp_path / "pids")))
    for pid in pids:
        os.killpg(pid, signal.SIGKILL)
    processes.wait_for(lambda: not any(map(processes.is_alive, pids)), "the commands to end")
    go()
    assert "failed" not in service.read(capture([]), **settings).stderr
    assert {path.suffix for path in files(tmp_path)} == {".gz"}
    pcap.assert_same(sorted(recordings.frames(files(tmp_path)), key=packets.number_of), FRAMES)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_file_stays_queued_when_a_shutdown_ends_its_command_first(service, memif, capture, tmp_path,
                                                                  go, number):
    settings = start_held(service, memif, 'gzip -f "$1"', rotate_size="10K")
    for pid in lines(tmp_path / "pids"):
        os.killpg(int(pid), number)
    service.run.wait_for_message("the next start will see to it", 4)
    go()
    service.stop()
    assert "failed" not in service.read(capture([]), **settings).stderr
    assert {path.suffix for path in files(tmp_path)} == {".gz"}
    pcap.assert_same(recordings.frames(files(tmp_path)), FRAMES)


def test_index_outlasts_its_file_while_the_command_runs(service, memif, tmp_path, go):
    script(tmp_path / "after", 'gzip "$1"; echo $$ >>pids\n' + WAIT)
    keys = dict(post_rotate=["./after"])
    service.start(memif, **everything("all.pcap", **keys)).deliver(memif, FRAMES)
    service.ctl("rotate")
    service.wait_for(lambda: lines(tmp_path / "pids"), "the command")
    (packed,) = files(tmp_path, "*.gz")
    # A new writer starts by deleting the indexes that have no file.
    orphan = index_of(tmp_path / "all.pcap.20200101T000000Z")
    orphan.touch()
    service.reload(**everything("all.pcap", rotate_size="1G", **keys))
    service.wait_for(lambda: not orphan.exists(), "the deletion")
    go()
    service.stop()
    assert index_of(packed).exists()


def test_command_that_outlives_the_daemon_is_not_run_twice(service, memif, capture, tmp_path, go):
    start_held(service, memif, 'echo "$1" >>done; gzip -f "$1"', rotate_size="10K")
    service.stop(-signal.SIGKILL, signal.SIGKILL)
    service.launch("-r", capture([]))
    service.wait_for(lambda: len(lines(tmp_path / "pids")) >= 10, "the rest of the queue")
    go()
    assert "deleted" not in service.finish().stderr
    assert sorted(f"{path}.gz" for path in lines(tmp_path / "done")) == [
        str(path) for path in files(tmp_path)]
    pcap.assert_same(recordings.frames(files(tmp_path)), FRAMES)


def test_reload_runs_the_command_once_for_each_queued_file(service, memif, tmp_path, go):
    start_held(service, memif, 'echo "$1" >>done', rotate_size="10K")
    service.reload(**everything("all.pcap", post_rotate=["./after"], rotate_size="20K"))
    go()
    service.stop()
    assert sorted(lines(tmp_path / "done")) == list(map(str, files(tmp_path, "all*.pcap")))


def test_retention_takes_queued_files_last_and_tells_of_them(service, memif, tmp_path, go):
    def numbers():
        return [int(path.stem[-8:]) for path in files(tmp_path, "all*.pcap")]

    def deleted():
        return service.stats()["destinations"]["all"]["deleted_unprocessed"]

    # Files 1 to 4 are being worked on, 5 to 7 are queued, and two that are added wait for nothing.
    script(tmp_path / "after", HELD.replace('echo part >"$1.gz"', ":"))
    service.start(memif, **everything("all.pcap", post_rotate=["./after"], rotate_size="1G",
                                      keep_files=6))
    for _ in range(7):
        service.ctl("rotate")
    pcap.write(tmp_path / "all-20990101-000000_00000007.pcap", [])
    service.ctl("rotate")
    pcap.write(tmp_path / "all-20990101-000000_00000008.pcap", [])
    service.ctl("rotate")
    service.wait_for(lambda: numbers() == list(range(1, 11)), "the finished files to go")
    assert deleted() == 0
    service.ctl("rotate")
    service.wait_for(lambda: deleted() == 1, "a queued file to go")
    assert numbers() == [1, 2, 3, 4, *range(6, 12)]
    go()
    assert "_00000005.pcap before" in service.stop().stderr
