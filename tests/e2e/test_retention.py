"""Which files gpucapd deletes, and which it must not."""

import os
import time

import pytest

from support import packets, pcap, recordings
from support.recordings import everything, files, index_of

FRAMES = packets.series(1000, size=1000)
STRANGERS = ["all.txt", "all-notes.pcap", "all-20200101-000000_1.pcap", "all.pcap.bak",
             "allow.pcap", "all.pcap.zst", "all-dns-20200101-000000_00000001.pcap"]


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("keys", [dict(), dict(path="all-%Y%m%d-%H%M%S.pcap"),
                                  dict(rotate_size="1G")], ids=["fixed", "dated", "rotating"])
def test_restarts_keep_the_count_and_spare_other_files(service, capture, tmp_path, keys):
    # The last is named as the capture would name one, but has no index.
    strangers = [tmp_path / name for name in [*STRANGERS, "all-20200101-000000.pcap"]]
    for path in strangers:
        path.write_text("precious")
        age(path, 10**6)
    for run in range(5):
        service.read(capture([FRAMES[run]]),
                     **everything(**dict(path="all.pcap", keep_files=3) | keys))
        kept = set(files(tmp_path)) - set(strangers)
        assert sorted(recordings.frames(kept)) == FRAMES[max(run - 2, 0):run + 1]
    assert all(path.read_text() == "precious" for path in strangers)
    assert set(files(tmp_path, ".*.idx")) == set(map(index_of, kept))


def test_size_bounds_the_files_and_their_indexes(service, capture, tmp_path):
    service.read(capture(FRAMES), **everything("all.pcap", rotate_size="50K", keep_size="300K"))
    total = sum(path.stat().st_size + index_of(path).stat().st_size for path in files(tmp_path))
    assert 200 * 1024 < total <= 300 * 1024
    kept = recordings.frames(files(tmp_path))
    pcap.assert_same(kept, FRAMES[-len(kept):])


def test_size_is_kept_while_a_timed_file_grows(service, memif, capture, tmp_path):
    settings = everything("all.pcap", rotate_time="1000d", keep_size="1M")
    service.read(capture(FRAMES[:600]), **settings)
    (old,) = files(tmp_path)
    service.start(memif, **settings).deliver(memif, FRAMES[:300])
    assert old.exists()
    service.deliver(memif, FRAMES[:300])
    service.wait_for(lambda: not old.exists(), "the old file to go")


def test_age_is_kept_with_no_traffic_and_no_rotation_due(service, memif, capture, tmp_path):
    service.read(capture(FRAMES[:30]), **everything("all.pcap", rotate_size="10K"))
    expired, expiring, young = files(tmp_path)
    age(expired, 7200)
    age(expiring, 3598)
    service.start(memif, **everything("all.pcap", rotate_size="10K", keep_time="1h"))
    service.wait_for(lambda: not expiring.exists(), "a file to expire", timeout=20)
    assert files(tmp_path)[0] == young and len(files(tmp_path)) == 2


def test_numbers_outrank_the_clock(service, capture, tmp_path):
    service.read(capture(FRAMES[:30]), **everything("all.pcap", rotate_size="10K"))
    paths = files(tmp_path)
    age(paths[2], 10**6)
    service.read(capture([]), **everything("all.pcap", rotate_size="10K", keep_files=2))
    assert [path.exists() for path in paths] == [False, False, True]


def test_dated_folders_are_made_and_removed(service, capture, tmp_path):
    old = tmp_path / "store/2020/01/all_00000007.pcap"
    old.parent.mkdir(parents=True)
    pcap.write(old, [])
    service.read(capture(FRAMES[:1]),
                 **everything("store/%Y/%m/all.pcap", rotate_size="1G", keep_files=1))
    assert [path.name for path in files(tmp_path, "store/*/*/all*")] == ["all_00000008.pcap"]
    assert not (tmp_path / "store/2020").exists()


def test_files_that_the_command_compressed_still_count(service, capture, tmp_path):
    settings = everything("all.pcap", rotate_size="10K", keep_files=4, post_rotate=["gzip"])
    for _ in range(2):
        service.read(capture(FRAMES[:30]), **settings)
    assert [path.name[-16:] for path in files(tmp_path)] == [f"{n:08}.pcap.gz" for n in range(3, 7)]
    assert files(tmp_path, ".*.idx") == list(map(index_of, files(tmp_path)))


def test_file_that_is_being_compressed_is_not_mended_and_counts_once(service, capture, tmp_path):
    settings = everything("all.pcap", rotate_size="10K", keep_files=4)
    service.read(capture(FRAMES[:30]), **settings)
    for path in files(tmp_path):
        path.with_suffix(".pcap.xz").touch()
    service.read(capture([]), **settings)
    assert len(files(tmp_path)) == 7


def test_only_the_limits_in_force_delete(service, memif, tmp_path):
    def limited(count):
        return everything("all.pcap", rotate_size="1G", keep_files=count)

    service.start(memif, **limited(3))
    for _ in range(2):
        service.ctl("rotate")
    before = files(tmp_path)
    refused = limited(1)
    refused["captures"].append(dict(name="bad", path=str(tmp_path)))
    assert not service.try_reload(**refused)["ok"]
    service.wait_for(lambda: files(tmp_path) == before, "the refused file to go")
    service.reload(**limited(9))
    service.stop()
    assert files(tmp_path)[:-1] == before


def test_input_among_the_files_is_spared(service, capture, tmp_path):
    service.read(capture(FRAMES[:5]), **everything("all.pcap", rotate_size="1G"))
    (source,) = files(tmp_path)
    service.read(source, **everything("all.pcap", rotate_size="1K", keep_files=1))
    assert pcap.frames(source) == FRAMES[:5] and len(files(tmp_path)) == 2


def test_link_is_followed_to_the_files_that_were_moved_aside(service, capture, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "link.pcap").symlink_to("far/all.pcap")
    for run in range(4):
        service.read(capture([FRAMES[run]]), **everything("link.pcap", keep_files=2))
    assert sorted(recordings.frames(files(tmp_path / "far"))) == FRAMES[2:4]


def test_file_stamped_while_the_clock_was_ahead_expires_with_the_next(service, capture, tmp_path):
    service.read(capture(FRAMES[:30]), **everything("all.pcap", rotate_size="10K"))
    paths = files(tmp_path)
    age(paths[0], -365 * 86400)
    age(paths[1], 7200)
    service.read(capture([]), **everything("all.pcap", rotate_size="10K", keep_time="1h"))
    assert [path.exists() for path in paths] == [False, False, True]
