"""Captures that write several files at once."""

import collections
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support import packets, pcap, recordings
from support.programs import dropped
from support.recordings import FORMATS, epoch, everything, files, index_of

FRAMES = packets.series(6000, size=1400)


@pytest.fixture
def folders(tmp_path):
    def make(names):
        for name in names:
            (tmp_path / name).mkdir()
        return list(names)

    return make


def extract(service, *arguments):
    run = service.ctl("-c", service.path, "extract", "all", *arguments, "-w", "-")
    run.records = pcap.decode(run.stdout).records
    run.frames = [record.data for record in run.records]
    return run


def assert_whole(paths, frames):
    """Each file is in order, and together they have each packet once."""
    parts = [recordings.frames([path]) for path in paths]
    assert all(part == sorted(part, key=packets.number_of) for part in parts)
    pcap.assert_same(sorted(sum(parts, []), key=packets.number_of), frames)


def feed(service, link, frames):
    """In steps, each of which is written before the next."""
    for first in range(0, len(frames), 500):
        stats = service.deliver(link, frames[first:first + 500])
    return stats


@pytest.mark.races
@pytest.mark.parametrize("suffix", FORMATS)
def test_stripes_rotate_in_their_own_folders_and_extract_as_one(service, memif, tmp_path, folders,
                                                                suffix):
    service.start(memif, **everything(f"all.{suffix}", stripes=3, folders=folders("abc"),
                                      rotate_size="700K"))
    assert [path.parent.name for path in files(tmp_path, "*/all*")] == list("abc")
    memif.send(FRAMES, gap_us=50)
    service.settle(len(FRAMES))
    pcap.assert_same(extract(service).frames, FRAMES)
    assert len(service.ctl("rotate").stdout.splitlines()) == 3
    assert service.stop().stats["destinations"]["all"]["sent"] == len(FRAMES)

    paths = files(tmp_path, "*/all*")
    assert_whole(paths, FRAMES)
    assert all(recordings.frames(files(tmp_path / name)) for name in "abc")
    assert max(path.stat().st_size for path in paths) <= 700 * 1024
    numbers = sorted(int(re.search(r"_(\d+)\.", path.name)[1]) for path in paths)
    assert numbers == list(range(1, len(paths) + 1))
    assert all(index_of(path).exists() for path in paths)
    records = extract(service).records
    middle = [each for each in records if records[2000].time_ns <= each.time_ns]
    middle = [each for each in middle if each.time_ns < records[2100].time_ns]
    assert extract(service, "--from", epoch(records[2000].time_ns),
                   "--to", epoch(records[2100].time_ns)).records == middle


def test_packets_with_one_stamp_keep_their_order(service, capture, tmp_path):
    records = [pcap.Record(pcap.START_NS + number // 70 * 1000 + number % 70, len(frame), frame)
               for number, frame in enumerate(FRAMES)]
    service.read(capture(records, nano=True), **everything("all.pcap", stripes=2))
    assert len(files(tmp_path)) == 2
    pcap.assert_same(extract(service).frames, FRAMES)


def test_a_stripe_takes_turns_over_the_folders_that_it_has(service, capture, tmp_path, folders):
    service.read(capture(FRAMES), **everything("all.pcap", stripes=2, folders=folders("abcd"),
                                               rotate_size="200K"))
    counts = collections.Counter(path.parent.name for path in files(tmp_path, "*/all*"))
    assert {counts["a"] - counts["c"], counts["b"] - counts["d"]} <= {0, 1} and len(counts) == 4


def test_an_events_file_has_its_packet(service, capture):
    settings = everything("all.pcap", stripes=3, rotate_size="500K")
    marked = [packets.numbered(number, 1400, port=53 if number % 97 == 0 else 9)
              for number in range(6000)]
    settings["rules"].append(dict(name="dns", match="port 53", event=True, to=["all"]))
    service.read(capture(marked), **settings)
    events = service.events("match")
    assert len(events) == len(marked[::97])
    contents = {name: recordings.frames([Path(name)]) for name in {e["file"] for e in events}}
    assert all(frame in contents[event["file"]] for frame, event in zip(marked[::97], events))


@pytest.mark.races
@pytest.mark.parametrize("limit", [dict(keep_size="3M"), dict(keep_files=12)], ids=str)
def test_retention_counts_all_stripes_and_extract_tells_what_is_partial(service, capture, tmp_path,
                                                                        limit):
    records = pcap.as_records(FRAMES)
    service.read(capture(records), **everything("all.pcap", stripes=3, rotate_size="200K", **limit))
    paths = files(tmp_path)
    total = sum(path.stat().st_size + index_of(path).stat().st_size for path in paths)
    assert len(paths) == 12 if "keep_files" in limit else 1 << 20 < total <= 3 << 20

    run = extract(service)
    kept = set(map(packets.number_of, run.frames))
    last_deleted = max(set(range(len(FRAMES))) - kept)
    assert "retention has deleted" in run.stderr
    run = extract(service, "--from", epoch(records[last_deleted].time_ns + 1))
    assert run.records == records[last_deleted + 1:] and "warning" not in run.stderr


def test_extract_warns_of_a_time_that_only_some_stripes_still_have(service, memif, tmp_path):
    service.start(memif, **everything("all.pcap", stripes=2, keep_files=3))
    feed(service, memif, FRAMES[:3000])
    service.ctl("rotate")
    service.wait_for(lambda: len(files(tmp_path)) == 3, "retention")
    run = extract(service)
    assert 0 < len(run.frames) < 3000 and "retention has deleted some" in run.stderr
    assert "retention has deleted some" in extract(service, "port 7").stderr


def test_retention_goes_by_the_last_write_and_outlasts_the_stripes(service, memif, capture,
                                                                   tmp_path):
    service.start(memif, **everything("all.pcap", stripes=3))
    feed(service, memif, FRAMES)
    service.stop()
    first, second, third = files(tmp_path)
    for age_s, path in (10, first), (30, second), (20, third):
        os.utime(path, (time.time() - age_s,) * 2)
    service.read(capture([]), **everything("all.pcap", stripes=2, keep_files=4))
    assert [path.exists() for path in (first, second, third)] == [True, False, True]

    (tmp_path / ".all.pcap.losses").unlink()
    service.read(capture([]), **everything("all.pcap", rotate_size="1G", keep_files=4))
    assert not first.exists() and "retention has deleted" in extract(service).stderr


def test_every_stripe_is_repaired_after_a_kill(service, memif, tmp_path):
    service.start(memif, **everything("all.pcapng", stripes=3))
    feed(service, memif, FRAMES[:3500])
    service.stop(-signal.SIGKILL, signal.SIGKILL)
    torn = files(tmp_path)
    for path in torn:
        with path.open("ab") as file:
            file.write(b"\6\0\0\0\x40\0\0\0half a packet")
    service.launch().wait_for_message("listening on")
    assert service.stop().stderr.count("never closed") == len(torn) == 3
    assert_whole(torn, FRAMES[:3500])
    run = extract(service)
    pcap.assert_same(run.frames, FRAMES[:3500])
    assert "without closing its stripes" in run.stderr
    assert "warning" not in extract(service, "--from", "now").stderr


@pytest.mark.races
def test_a_reload_may_change_the_number_of_stripes(service, memif, tmp_path):
    service.start(memif, **everything("all.pcap", stripes=2))
    for step, stripes in enumerate([2, 4, 1]):
        size = "1G" if step else None
        service.reload(**everything("all.pcap", stripes=stripes, rotate_size=size))
        feed(service, memif, FRAMES[step * 1000:][:1000])
    service.stop()
    assert len(files(tmp_path)) == 2 + 4 + 1
    pcap.assert_same(extract(service).frames, FRAMES[:3000])


def test_a_stripe_whose_disk_fills_moves_to_another(service, memif, tmp_path, disk, folders):
    small = disk("tmpfs", 2)
    service.start(memif, **everything("all.pcapng", stripes=2, folders=["disk", *folders("b")]))
    counts = feed(service, memif, FRAMES)["destinations"]["all"]
    lost = counts["dropped"]["disk_full"]
    assert lost == dropped(counts) <= 1000
    service.wait_for_stats(lambda stats: not stats["degraded"], "the recovery")
    service.stop()
    assert lost == sum(packet.lost_before for path in files(tmp_path, "*/all*")
                       for packet in recordings.read(path).packets)
    assert len(files(small.path)) == 1 and len(files(tmp_path / "b")) == 2
    run = extract(service)
    assert len(set(run.frames)) == counts["sent"] == len(FRAMES) - lost
    assert run.frames[-2000:] == FRAMES[-2000:] and f"lost {lost} packets (disk_full)" in run.stderr


def test_a_stalled_disk_costs_no_packet(service, memif, tmp_path, disk, folders):
    """The other stripe takes over its turns, and goes on rotating and deleting."""
    slow = disk("ext4", 64)
    service.start(memif, **everything("all.pcap", stripes=2, folders=["disk", *folders("b")],
                                      rotate_size="1M", keep_files=8))
    feed(service, memif, FRAMES[:4000])
    with slow.stalled():
        for total in range(8000, 64_001, 4000):
            memif.flood(FRAMES[:1000], 4)
            service.wait_for_stats(
                lambda stats: stats["kept"] == total and
                stats["destinations"]["all"]["queued"] < 20_000, "the other stripe")
        service.wait_for(lambda: len(files(tmp_path / "b")) <= 8, "retention")
        service.run.wait_for_message("has taken nothing for 5 s")
    counts = service.stop().stats["destinations"]["all"]
    assert (counts["sent"], dropped(counts)) == (total, 0)


def test_a_stop_records_what_a_stalled_stripe_holds(service, memif, tmp_path, disk, folders):
    slow = disk("ext4", 32)
    service.start(memif, **everything("all.pcap", stripes=2, folders=["disk", *folders("b")]))
    feed(service, memif, FRAMES[:500])
    with slow.stalled():
        memif.send(FRAMES[500:], gap_us=50)
        service.wait_for_stats(lambda stats: stats["kept"] == len(FRAMES), "the packets")
        service.run.process.terminate()
        service.run.wait_for_message("packets received")
        service.run.process.kill()
    service.run.process.wait()
    (lost,) = re.findall(r"to take the last (\d+) packets", service.run.stderr)
    assert f"lost {lost} packets (shutdown)" in extract(service, "port 7").stderr
