"""Disks that fill up or stall, and a daemon that is killed while it writes."""

import contextlib
import os
import random
import signal
import subprocess
import time

import pytest

from support import packets, pcap, pcapng, recordings
from support.programs import dropped
from support.recordings import FORMATS, everything, files, index_of

FRAMES = packets.series(4000, size=1400)


def counts(stats):
    return stats["destinations"]["all"]


@pytest.mark.parametrize("kind, suffix, keys", [
    *[("tmpfs", suffix, {}) for suffix in FORMATS],
    ("tmpfs", "pcap", dict(rotate_size="300K")),
    ("tmpfs", "pcapng", dict(rotate_time="100ms")),
    ("ext4", "pcap", {}),
    ("ext4", "pcapng.zst", dict(rotate_size="1M")),
], ids=str)
def test_full_disk_is_counted_told_once_and_outlived(service, memif, disk, kind, suffix, keys):
    small = disk(kind, 12)
    settings = everything(small.path / f"all.{suffix}", **keys)
    settings["captures"].append(dict(name="other", path="other.pcap"))
    settings["rules"][0]["to"].append("other")
    ballast = small.fill(leaving=1_200_000)
    service.start(memif, **settings)
    service.deliver(memif, FRAMES[:2000])
    stats = service.deliver(memif, FRAMES[2000:2500])
    early, lost = counts(stats)["sent"], counts(stats)["dropped"]["disk_full"]
    assert stats["degraded"] and early + lost == 2500 and lost > 1500
    pcap.assert_same(recordings.frames(files(small.path)), FRAMES[:early])

    ballast.unlink()
    service.deliver(memif, FRAMES[2500:])
    service.wait_for_stats(lambda stats: not stats["degraded"], "the recovery")
    run = service.stop()
    assert dropped(counts(run.stats)) == lost
    assert run.stderr.count("No space left") == len(service.events("destination_failed")) == 1
    assert run.stderr.count(f"again; {lost} packets were lost") == 1
    pcap.assert_same(recordings.frames(files(small.path)), FRAMES[:early] + FRAMES[2500:])
    pcap.assert_same(service.frames("other"), FRAMES)
    recordings.assert_wireshark_reads(files(small.path))
    if "pcapng" in suffix:
        assert lost == sum(packet.lost_before for path in files(small.path)
                           for packet in recordings.read(path).packets)
    extracted = service.ctl("-c", service.path, "extract", "all", "port 9", "-w", "-").stdout
    assert len(pcap.decode(extracted).records) == len(FRAMES) - lost


def test_forwarding_goes_on_while_the_disk_is_full(service, memif, second_memif, disk):
    small = disk("tmpfs", 1)
    small.fill()
    settings = everything(small.path / "all.pcap")
    settings["rules"][0]["to"].append("tap1")
    service.start(memif, second_memif, **settings)
    service.wait_for_link("tap1")
    assert counts(service.deliver(memif, FRAMES[:100]))["dropped"]["disk_full"] == 100
    assert second_memif.receive(100) == FRAMES[:100]
    service.stop(status=1)
    assert not files(small.path)


def test_other_folders_take_over_from_a_full_one(service, capture, disk, tmp_path):
    small = disk("tmpfs", 1)
    (tmp_path / "large").mkdir()
    service.read(capture(FRAMES),
                 **everything("all.pcap", rotate_size="300K", folders=["disk", "large"]))
    written = recordings.frames(sorted(files(tmp_path, "*/all*"), key=lambda path: path.name))
    pcap.assert_same(written, FRAMES)
    assert files(small.path)


def test_reload_that_waits_for_a_stalled_disk_stops_nothing_and_loses_nothing(service, memif, disk):
    slow = disk("ext4", 32)
    service.start(memif, **everything(slow.path / "all.pcap", rotate_size="300K"))
    service.write(**everything(slow.path / "all.pcap", rotate_size="400K"))
    with slow.stalled():
        reload = service.start_ctl("reload")
        for count in range(100, 2100, 100):
            memif.send(FRAMES[count - 100:count])
            service.wait_for_stats(lambda stats: stats["kept"] == count, "the packets")
            time.sleep(0.05)
        assert reload.process.poll() is None
    reload.finish()
    service.stop()
    pcap.assert_same(sorted(recordings.frames(files(slow.path)), key=packets.number_of),
                     FRAMES[:2000])


def test_stalled_disk_costs_only_its_own_capture(service, memif, disk):
    slow = disk("ext4", 200)
    settings = everything(slow.path / "all.pcapng")
    settings["captures"].append(dict(name="other", path="other.pcap", snaplen=60))
    settings["rules"][0]["to"].append("other")
    service.start(memif, **settings)
    total = 0
    with slow.stalled():
        while total < 72_000:
            memif.flood(FRAMES[:1000], 4)
            total += 4000
            stats = service.wait_for_stats(
                lambda stats: stats["destinations"]["other"]["sent"] == total, "the other capture")
    lost = counts(stats)["dropped"]["queue_full"]
    thawed = recordings.epoch(time.time_ns())
    assert lost > 0 and dropped(stats) == 0
    service.settle(total)
    service.deliver(memif, FRAMES[:1])
    service.stop()
    written = recordings.read(slow.path / "all.pcapng")
    assert len(written.packets) == total + 1 - lost
    assert sum(packet.lost_before for packet in written.packets) == lost
    assert f"queue_full {lost}" in written.interfaces[0].statistics[pcapng.COMMENT]
    found = service.ctl("-c", service.path, "extract", "all", "host 9.9.9.9", "-w", "none.pcap")
    assert f"lost {lost} packets (queue_full)" in found.stderr
    for limit, is_told in ("--to", True), ("--from", False):
        found = service.ctl("-c", service.path, "extract", "all", "host 9.9.9.9", limit, thawed,
                            "-w", "none.pcap")
        assert ("queue_full" in found.stderr) == is_told


@pytest.mark.parametrize("suffix", FORMATS)
def test_all_that_was_counted_as_sent_outlives_a_kill(service, memif, tmp_path, suffix):
    settings = everything(f"all.{suffix}", post_rotate=["sh", "-c", 'echo "$0" >>log'])
    service.start(memif, **settings).deliver(memif, FRAMES[:1500])
    service.stop(-signal.SIGKILL, signal.SIGKILL)
    path = tmp_path / f"all.{suffix}"
    # A power cut may also leave zeros.
    path.write_bytes(path.read_bytes() + bytes(5000))
    assert "never closed" in service.read(pcap.write(tmp_path / "in", []), **settings).stderr
    pcap.assert_same(recordings.frames(files(tmp_path)), FRAMES[:1500])
    assert sorted((tmp_path / "log").read_text().split()) == list(map(str, files(tmp_path)))


def test_latest_file_is_mended_without_its_index_but_other_damage_is_left(service, capture,
                                                                          tmp_path):
    settings = everything("all.pcap", rotate_size="1G")
    whole = pcap.encode(FRAMES[:10])
    for content, mended in (whole[:-9], whole[:-1416]), (whole + b"\xff" * 99,) * 2:
        service.read(capture([]), **settings)
        latest = files(tmp_path)[-1]
        latest.write_bytes(content)
        index_of(latest).unlink()
        service.read(capture([]), **settings)
        assert latest.read_bytes() == mended


@pytest.mark.parametrize("suffix", FORMATS)
def test_fifty_kills_at_random_moments_leave_valid_files(service, tmp_path, suffix):
    rng = random.Random(suffix)
    content = pcap.encode(FRAMES * 2)
    service.write(**everything(f"all.{suffix}", rotate_size="3M"))
    readable, torn = {}, 0
    for kills in range(51):
        run = service.launch("-r", "-", stdin=subprocess.PIPE)
        run.feed(content[:pcap.FILE_HEADER_BYTES])
        run.wait_for_message("reading from")
        torn += "never closed" in run.stderr
        mended = [path for path in readable if path.exists()]
        for path, frames in readable.items():
            found = recordings.frames([path]) if path in mended else []
            # zstd also gives out the start of a piece that was never finished.
            assert found == frames[:len(found)]
            assert len(frames) - len(found) <= (750 if "zst" in suffix else 0)
        written = recordings.frames(mended)
        pcap.assert_same(written, (FRAMES * 2)[:len(written)])
        if mended:
            recordings.tool("capinfos", "-c", *mended)
        for path in mended:
            path.unlink()
        if kills == 50:
            break
        run.feed(content[pcap.FILE_HEADER_BYTES:rng.randrange(len(content))])
        time.sleep(rng.choice([0, 0.002, 0.01, 0.03]) * rng.random())
        os.killpg(run.pid, signal.SIGKILL)
        run.process.wait()
        with contextlib.suppress(BrokenPipeError):
            run.process.stdin.close()
        readable = {path: recordings.frames([path], growing=True) for path in files(tmp_path)}
    print(f"{torn} of 50 kills tore a file")
    assert torn > 0


@pytest.mark.parametrize("cut", [0, 2, 900])
def test_compressed_file_keeps_its_checksum_only_while_it_is_whole(service, capture, tmp_path, cut):
    settings = everything("all.pcap.zst", rotate_size="1G")
    service.read(capture(FRAMES[:1000]), **settings)
    (path,) = files(tmp_path)
    whole = path.read_bytes()
    path.write_bytes(whole[:len(whole) - cut])
    index_of(path).unlink()
    service.read(capture([]), **settings)
    found = recordings.frames([path])
    assert found and found == FRAMES[:len(found)] and (len(found) < 1000) == (cut == 900)
    assert (path.read_bytes() == whole) == (cut == 0)


def test_file_in_memory_and_its_index_equal_those_on_a_disk(service, capture, disk):
    """The one is written straight from the spool, and the other through a ring."""
    source = capture(FRAMES * 3)
    written = []
    for folder in service.folder, disk("tmpfs", 32).path:
        service.read(source, **everything(str(folder / "all.pcap")))
        (path,) = files(folder)
        index = index_of(path).read_bytes()
        written.append((path.read_bytes(), index[256:]))
    assert len(written[0][1]) > 100 and written[0] == written[1]
