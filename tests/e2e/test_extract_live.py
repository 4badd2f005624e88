"""gpucapctl extract while gpucapd repacks, queues and loses packets."""

import fcntl
import os
import pty
import re
import signal
import subprocess
import time

import pytest

from support import links, packets, pcap, processes, recordings
from support.programs import BIN
from support.recordings import epoch, everything, files

FRAMES = packets.series(1000, size=1400)


def extract(service, *arguments, status=0, **options):
    """The result has `frames`, and the packets that it says were `lost`, by cause."""
    run = service.ctl("extract", "all", "-w", "-", *arguments, status=status, **options)
    run.frames = run.stdout_frames
    run.lost = {cause: int(count)
                for count, cause in re.findall(r"lost (\d+) packets(?: \((\w+))?", run.stderr)}
    return run


def now():
    return epoch(time.time_ns())


@pytest.mark.parametrize("rotation", [dict(rotate_size="2K"), {}], ids=["numbered", "moved-aside"])
def test_every_packet_is_found_while_files_are_repacked(service, memif, rotation):
    service.start(memif, **everything("all.pcap", post_rotate=["gzip"], **rotation))
    for count in range(20, 520, 20):
        memif.send(FRAMES[count - 20:count])
        service.wait_for_stats(lambda stats: stats["kept"] == count, "the packets")
        with service.request("rotate"):
            pcap.assert_same(extract(service).frames, FRAMES[:count])


def test_file_that_is_repacked_between_the_listing_and_the_reading_is_found(service, capture,
                                                                            tmp_path):
    service.read(capture(FRAMES[:21]), **everything("all.pcap", rotate_size="10K"))
    first, middle, last = files(tmp_path)
    # A lease makes whoever opens the file wait until it is given up.
    previous = signal.signal(signal.SIGIO, lambda *_: None)
    service.gpucap.cleanup.callback(signal.signal, signal.SIGIO, previous)
    with open(middle) as leased:
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        run = service.start_ctl("-c", service.path, "extract", "all", "-w", "-")
        run.wait_while_running(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK,
                               "the extraction")
        recordings.tool("gzip", first, last)
    assert run.finish().stdout_frames == FRAMES[:21]


def start_with_history(service, memif, history):
    service.start(memif, captures=[dict(name="all", path="all.pcap")],
                  rules=[dict(name="all", match="len > 1450", flow=True, history=history,
                              event=True, to=["all"])])
    before = now()
    frames = FRAMES[:10] + [packets.numbered(10, size=1500)]
    memif.send(frames)
    service.wait_for_events("match")
    return before, frames


@pytest.mark.parametrize("by_settings", [False, True])
def test_it_waits_for_what_history_holds_back(service, memif, by_settings):
    _, frames = start_with_history(service, memif, "4s")
    asking = ["-c", service.path] if by_settings else ["-s", service.control]
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        found = subprocess.run([BIN / "gpucapctl", *asking, "extract", "all", "-w", "-"],
                               stdout=subprocess.PIPE, stderr=stderr, check=True, timeout=30).stdout
        assert [record.data for record in pcap.decode(found).records] == frames
        assert b"waiting up to" in shown.read(4096)


def test_it_says_when_history_would_take_too_long(service, memif):
    before, _ = start_with_history(service, memif, "10m")
    assert "history holds back" in extract(service, status=1).stderr
    assert extract(service, "--to", before).frames == []


def test_it_waits_for_verdicts_and_the_disk_but_not_for_later_packets(service, memif, disk):
    slow = disk("ext4", 32)
    service.start(memif, filter_timeout="20s", **everything(slow.path / "all.pcap.zst"))
    service.deliver(memif, FRAMES[:5])
    before = now()
    worker, _ = service.workers()
    with slow.stalled():
        processes.suspend(worker)
        memif.send(FRAMES[5:10])
        for stage in "received", "kept":
            service.wait_for_stats(lambda stats: stats[stage] == 10, "the packets")
            assert "queued" in extract(service, "--timeout", "300ms", status=1).stderr
            assert extract(service, "--to", before).frames == FRAMES[:5]
            os.kill(worker, signal.SIGCONT)
    stream = links.Stream(memif)
    assert extract(service).frames[:10] == FRAMES[:10]
    stream.stop()


def test_it_says_when_it_cannot_ask_the_daemon_that_is_writing(service, memif, tmp_path):
    service.start(memif, **everything("all.pcap")).deliver(memif, FRAMES[:5])
    between = now()
    service.deliver(memif, FRAMES[5:10])
    unreachable = ["-c", service.path, "-s", tmp_path / "none"]
    run = extract(service, *unreachable, status=1)
    assert run.frames == FRAMES[:10] and "could not wait" in run.stderr
    assert extract(service, *unreachable, "--to", between).frames == FRAMES[:5]


@pytest.mark.parametrize("suffix, reloading", [
    ("pcap", None), ("pcapng", dict()), ("pcapng", dict(snaplen=2000)), ("pcap.zst", dict()),
], ids=str)
def test_loss_is_told_for_its_own_time(service, memif, disk, suffix, reloading):
    small = disk("tmpfs", 12)
    path = small.path / f"all.{suffix}"
    service.start(memif, **everything(path, rotate_size="1G")).deliver(memif, FRAMES[:100])
    ballast = small.fill()
    began = now()
    service.deliver(memif, FRAMES[100:200])
    middle = now()
    if reloading is not None:
        service.reload(**everything(path, rotate_size="1G", **reloading))
    stats = service.deliver(memif, FRAMES[200:300])
    lost = {"disk_full": stats["destinations"]["all"]["dropped"]["disk_full"]}
    assert lost["disk_full"] > 190 and extract(service, "--from", middle).lost == lost
    ended = now()
    ballast.unlink()
    service.deliver(memif, FRAMES[300:400])
    told = re.findall(r"(\d+) packets were lost meanwhile", service.stop().stderr)
    assert sum(map(int, told)) == lost["disk_full"]
    for limits, expected in [(["--to", began], {}), (["--from", began, "--to", middle], lost),
                             (["--from", middle, "--to", ended], lost), (["--from", ended], {})]:
        assert extract(service, "-c", service.path, *limits).lost == expected
    if suffix == "pcapng":
        assert lost["disk_full"] == sum(packet.lost_before for path in files(small.path)
                                        for packet in recordings.read(path).packets)


@pytest.mark.parametrize("is_full_at_first, is_killed", [(False, False), (False, True),
                                                         (True, False)])
def test_loss_that_lasts_until_the_end_is_told_after_a_restart(service, memif, capture, disk,
                                                               is_full_at_first, is_killed):
    small = disk("tmpfs", 1)
    settings = everything(small.path / "all.pcap")
    if is_full_at_first:
        small.fill()
    service.start(memif, **settings)
    ballast = small.fill()
    stats = service.deliver(memif, FRAMES[:100])
    lost = {"disk_full": stats["destinations"]["all"]["dropped"]["disk_full"]}
    if is_killed:
        extract(service)
    service.stop(*([-signal.SIGKILL, signal.SIGKILL] if is_killed else [1]))
    assert extract(service, "-c", service.path, status=int(is_full_at_first)).lost == lost
    ballast.unlink()
    service.read(capture([]), **settings)
    assert extract(service, "-c", service.path).lost == lost
    assert [path.name for path in files(small.path, ".*losses*")] == [".all.pcap.losses"]


def test_packets_that_found_no_room_before_the_filter_are_told(service, memif):
    service.start(memif, buffer="1M", filter_timeout="20s", **everything("all.pcap"))
    before = epoch(time.time_ns() - 5 * pcap.NS_PER_S)
    worker, _ = service.workers()
    processes.suspend(worker)
    memif.flood(FRAMES, 2)
    os.kill(worker, signal.SIGCONT)
    lost = service.settle(2000)["dropped"]["no_block"]
    service.stop()
    assert lost and extract(service, "-c", service.path).lost == {"dropped": lost}
    assert not extract(service, "-c", service.path, "--to", before).lost


@pytest.mark.parametrize("path", ["all-%s.pcap", "%Y/%m/all.pcap"])
def test_it_knows_the_daemons_files_by_any_pattern_and_spelling(service, memif, tmp_path, path):
    (tmp_path / "store").mkdir()
    (tmp_path / "link").symlink_to("store")
    service.start(memif, **everything(f"link/{path}")).deliver(memif, FRAMES[:5])
    assert extract(service).frames == FRAMES[:5]
    assert extract(service, "-c", service.path.name).frames == FRAMES[:5]


def test_it_warns_of_the_time_before_a_reload_changed_the_path(service, memif, tmp_path):
    service.start(memif, **everything(tmp_path / "all.pcap", rotate_size="1G"))
    service.deliver(memif, FRAMES[:10])
    service.reload(**everything(tmp_path / "all.pcap", rotate_size="2G"))
    service.deliver(memif, FRAMES[10:20])
    assert "another path" not in extract(service).stderr
    service.reload(**everything(tmp_path / "other.pcap", rotate_size="2G"))
    service.wait_for(lambda: "another path" in extract(service).stderr, "the warning")
    moved = now()
    service.deliver(memif, FRAMES[20:30])
    run = extract(service, "--from", moved)
    assert run.frames == FRAMES[20:30] and "another path" not in run.stderr
