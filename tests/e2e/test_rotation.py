"""gpucapd's rotation: names, sizes, clocks, commands and folders."""

import calendar
import os
import re
import time

import pytest

from support import links, packets, pcap, preload, processes, recordings
from support.clock import YEAR_S, SteppedClock
from support.programs import dropped
from support.recordings import FORMATS, everything, files, script

FRAMES = packets.series(1200, size=1000)


@pytest.mark.parametrize("suffix", FORMATS)
def test_size_and_time_together_give_sorted_names_and_every_packet(service, memif, tmp_path,
                                                                   suffix):
    service.start(memif, **everything(f"all-%H%M%S.{suffix}", rotate_size="100K", rotate_time="1s"))
    service.deliver(memif, FRAMES[:1100])
    by_size = len(files(tmp_path))
    service.wait_for(lambda: len(files(tmp_path)) > by_size, "a timed rotation")
    service.deliver(memif, FRAMES[1100:])
    service.stop()
    paths = sorted(files(tmp_path), key=lambda path: path.name[11:])
    assert [path.name[11:] for path in paths] == [f"{n + 1:08}.{suffix}" for n in range(len(paths))]
    assert len({path.name[:10] for path in paths}) < len(paths) >= 12
    pcap.assert_same(recordings.frames(paths), FRAMES)
    sizes = sorted(path.stat().st_size for path in paths)
    assert 90_000 < sizes[-8] and sizes[-1] <= 100 * 1024
    recordings.assert_wireshark_reads(paths)


def test_names_are_in_utc_and_sort(service, capture, tmp_path):
    service.gpucap.environment["TZ"] = "XXX-11"
    began = int(time.time())
    settings = everything("all.pcap", rotate_size="10K")
    settings["captures"].append(dict(name="epoch", path="epoch-%s.pcap"))
    service.read(capture(FRAMES), **settings)
    pcap.assert_same(recordings.frames(files(tmp_path)), FRAMES)
    for path in files(tmp_path):
        stamp = re.fullmatch(r"all-(.*)_\d{8}\.pcap", path.name)[1]
        assert began <= calendar.timegm(time.strptime(stamp, "%Y%m%d-%H%M%S")) <= time.time()
    assert began <= int(files(tmp_path, "epoch*")[0].stem[6:]) <= time.time()


def test_packet_larger_than_the_limit_gets_a_file_of_its_own(service, capture, tmp_path):
    service.read(capture(FRAMES[:3]), **everything("all.pcap", rotate_size="100"))
    assert [pcap.frames(path) for path in files(tmp_path)] == [[frame] for frame in FRAMES[:3]]


def test_file_closes_on_the_clock_with_no_traffic(service, memif, tmp_path):
    service.start(memif, **everything("all-%s.pcapng", rotate_time="1s"))
    service.deliver(memif, FRAMES[:3])
    count = len(files(tmp_path))
    service.wait_for(lambda: len(files(tmp_path)) >= count + 2, "two rotations")
    closed = files(tmp_path)[:-1]
    assert recordings.frames(closed) == FRAMES[:3]
    assert all(recordings.read(path).interfaces[0].statistics for path in closed)


def test_period_holds_no_later_packet_than_its_name_says(service, memif, tmp_path):
    service.start(memif, **everything("all-%s.pcap", rotate_time="1s"))
    stream = links.Stream(memif)
    count = len(files(tmp_path))
    service.wait_for(lambda: len(files(tmp_path)) >= count + 2, "two rotations")
    sent = stream.stop()
    service.stop()
    pcap.assert_same(recordings.frames(files(tmp_path)), sent)
    for path in files(tmp_path):
        end_ns = (int(path.name[4:14]) + 1) * pcap.NS_PER_S
        assert all(record.time_ns < end_ns for record in pcap.records(path))


@pytest.mark.parametrize("keys", [{}, dict(rotate_size="1G")], ids=["fixed-name", "rotating"])
def test_rotate_command_returns_with_the_file_closed(service, memif, tmp_path, keys):
    service.start(memif, **everything("all.pcap", **keys))
    for first in 0, 5:
        memif.send(FRAMES[first:first + 5])
        service.wait_for_stats(lambda stats: stats["kept"] == first + 5, "the packets")
        answer = service.ctl("rotate", *(["all"] if first else [])).stdout.decode()
        closed = [path for path in files(tmp_path) if f"now writing {path}\n" != answer]
        assert recordings.frames(closed) == FRAMES[:first + 5]
        assert len(closed) == len(files(tmp_path)) - 1
    assert all(recordings.index_of(path).exists() for path in files(tmp_path))
    assert 'no capture "al" (known: all)' in service.ctl("rotate", "al", status=2).stderr


def test_stream_cannot_be_rotated(service, memif):
    service.start(memif, **everything("/dev/null"))
    assert "ordinary files" in service.ctl("rotate", status=2).stderr


def test_reload_keeps_the_file_or_goes_on_with_the_numbers(service, memif, tmp_path):
    service.start(memif, **everything("all.pcap", rotate_size="1G"))
    service.reload()
    assert len(files(tmp_path)) == 1
    stream = links.Stream(memif)
    for size in "3K", "4K", "5K":
        service.reload(**everything("all.pcap", rotate_size=size))
    sent = stream.stop()
    service.stop()
    pcap.assert_same(sorted(recordings.frames(files(tmp_path)), key=packets.number_of), sent)
    assert len({path.stem[-8:] for path in files(tmp_path)}) == len(files(tmp_path))


def test_command_runs_once_for_each_file_though_it_is_slow_and_fails(service, memif, tmp_path):
    script(tmp_path / "after", 'sleep 0.3; wc -c <"$2" >>"$1"; echo "$2" >>"$1.names"; exit 3')
    name = "all $(touch pwned);'x'.pcap"
    service.start(memif, **everything(name, rotate_size="100K", post_rotate=["./after", "log"]))
    memif.send(FRAMES)
    run = service.stop()
    paths = files(tmp_path)
    assert sorted((tmp_path / "log.names").read_text().splitlines()) == list(map(str, paths))
    assert sum(map(int, (tmp_path / "log").read_text().split())) == sum(map(os.path.getsize, paths))
    pcap.assert_same(recordings.frames(paths), FRAMES)
    assert run.stderr.count("exit status 3") == len(paths) and not (tmp_path / "pwned").exists()
    assert dropped(run.stats["destinations"]["all"]) == 0


def test_command_that_never_ends_does_not_keep_the_daemon(service, memif, tmp_path):
    script(tmp_path / "after", "timeout 60 sh -c 'until [ -e done ]; do sleep 0.1; done'")
    service.start(memif, **everything("all.pcap", post_rotate=["./after"]))
    service.deliver(memif, FRAMES[:2])
    try:
        assert "left running" in service.stop().stderr
    finally:
        (tmp_path / "done").touch()
    assert service.frames("all") == FRAMES[:2]


@pytest.mark.parametrize("keys", [dict(rotate_size="1G", post_rotate=["mv", "-t", "archive"]),
                                  dict(post_rotate=["gzip", "-f"])], ids=["moved", "compressed"])
def test_command_does_not_meet_the_same_name_again(service, capture, tmp_path, keys):
    (tmp_path / "archive").mkdir()
    for _ in range(3):
        service.read(capture(FRAMES[:1]), **everything("all-%Y.pcap", **keys))
    assert len(files(tmp_path, "**/all*")) == 3


def test_truncated_file_is_told_and_begun_again(service, memif, tmp_path):
    service.start(memif, **everything("all.pcapng")).deliver(memif, FRAMES[:9])
    os.truncate(tmp_path / "all.pcapng", 0)
    service.deliver(memif, FRAMES[9:20])
    assert "truncated" in service.stop().stderr
    assert recordings.frames(files(tmp_path)) == FRAMES[9:20]


def test_missing_command_is_told_at_the_start(service, capture):
    run = service.read(capture(FRAMES[:1]), **everything("all.pcap", post_rotate=["no-such-thing"]))
    assert re.search('"no-such-thing" is not a program.*reading from.*cannot run', run.stderr, re.S)


def test_folders_take_turns_across_restarts(service, capture, tmp_path):
    folders = [tmp_path / name for name in ("a", "b%d", "c")]
    for folder in folders:
        folder.mkdir()
    for _ in range(2):
        service.read(capture(FRAMES[:40]), **everything("all.pcap", rotate_size="10K",
                                                        folders=[each.name for each in folders]))
    paths = sorted(files(tmp_path, "*/all*"), key=lambda path: path.name)
    assert [path.parent for path in paths] == (folders * 3)[:8]
    assert recordings.frames(paths) == FRAMES[:40] * 2


def test_missing_folder_fails_at_the_start(service, capture, tmp_path):
    (tmp_path / "a").mkdir()
    run = service.read(capture(FRAMES[:1]), status=1,
                       **everything("%Y/all.pcap", rotate_size="1G", folders=["a", "unmounted"]))
    assert re.search("unmounted.*No such file", run.stderr)
    assert not list((tmp_path / "a").iterdir()) and not (tmp_path / "unmounted").exists()


@pytest.mark.parametrize("keys, message", [
    (dict(rotate_size="0"), "above zero"),
    (dict(rotate_size=5), "must be a string"),
    (dict(rotate_time="5"), "not a time"),
    (dict(rotate_time="1ms"), "less than 100ms"),
    (dict(keep_files=0), "whole number"),
    (dict(rotate_size="1G", keep_size="1M"), "less than rotate_size"),
    (dict(rotate_size="1G", keep_size="3G", stripes=4), "less than rotate_size times stripes"),
    (dict(keep_files=3, stripes=4), "less than stripes"),
    (dict(stripes=65), "from 1 to 64"),
    (dict(path="-", stripes=2), "standard output"),
    (dict(comments=True), r"\.pcapng"),
    (dict(path="-", rotate_size="1G"), "standard output"),
    (dict(folders=["a", "b"]), "need rotate_size"),
    (dict(folders=["a", "a"], rotate_size="1G"), "twice"),
    (dict(folders=["a"], path="/all.pcap"), "within each"),
    (dict(post_rotate="gzip"), "must be a list"),
    (dict(post_rotate=[""]), "empty"),
])
def test_bad_settings(service, keys, message):
    run = service.check(status=2, captures=[dict(name="all", path="all.pcap") | keys])
    assert re.search(rf'\.conf:\d+: capture "all": .*{message}', run.stderr)


@pytest.mark.parametrize("one, two", [("x-%H", "x-%M"), ("x-%Y%m%d%H", "x-%s"), ("%Y/x", "%Y/x")])
def test_captures_whose_names_could_be_confused_are_refused(service, one, two):
    run = service.check(status=2, captures=[dict(name="one", path=f"{one}.pcap", keep_files=3),
                                            dict(name="two", path=f"./{two}.pcap")])
    assert 'could not be told from those of capture "one"' in run.stderr


def test_names_and_ages_follow_a_clock_that_steps_ahead_and_back(service, memif, tmp_path):
    clock = SteppedClock(tmp_path)
    memif.prefix = clock.prefix
    service.start(memif, **everything("all-%s.pcap", rotate_size="1G"))
    for shift_s in YEAR_S, 0:
        clock.shift(shift_s)
        service.ctl("rotate")
    paths = sorted(files(tmp_path), key=lambda path: path.stem[-8:])
    assert [round((int(path.name[4:14]) - time.time()) / 86400) for path in paths] == [0, 365, 0]


def test_service_creates_nothing_that_others_can_read(service, capture, tmp_path):
    source = capture(FRAMES[:30])
    (tmp_path / "store").mkdir()
    service.write(**everything("store/%Y/all.pcap", rotate_size="10K",
                               post_rotate=["sh", "-c", 'gzip <"$0" >"$0.gz"']))
    service.launch("-r", source, umask=0)
    service.finish()
    made = list((tmp_path / "store").rglob("*"))
    assert {path.suffix for path in made} == {"", ".pcap", ".gz", ".idx", ".number", ".losses"}
    assert {path.stat().st_mode & 0o777 for path in made if path.is_dir()} == {0o750}
    assert {path.stat().st_mode & 0o777 for path in made if path.is_file()} == {0o640}

    first = files(tmp_path, "store/*/*.pcap")[0]
    first.chmod(0o666)
    service.ctl("-c", service.path, "reindex", "all", umask=0)
    assert recordings.index_of(first).stat().st_mode & 0o777 == 0o640
    service.gpucap.run("-r", source, "-w", "own.pcap", umask=0o022)
    assert (tmp_path / "own.pcap").stat().st_mode & 0o777 == 0o644


def test_idle_captures_keep_to_their_memory_even_while_a_reload_replaces_them(service, memif):
    def load(stem, names):
        return dict(captures=[dict(name=name, path=f"{stem}-{name}.pcap.zst") for name in names],
                    rules=[dict(name="all", to=list(names))])

    def peak_mib():
        pid = service.run.pid
        service.wait_for(lambda: not processes.has_running_thread(pid), "the writers to rest")
        return processes.memory_mib(pid, "VmHWM")

    service.start(memif, **load("first", "a"))
    before = peak_mib()
    for stem in "first", "second":
        service.reload(**load(stem, "abcde"))
        # Ten captures take 3 MiB each, or twice that under a sanitizer.
        assert peak_mib() - before < 80


@pytest.mark.races
@pytest.mark.parametrize("histories", [[None], [None, "1h"]], ids=["plain", "history-ends"])
def test_numbers_keep_the_order_through_reloads_that_replace_the_writer(service, memif, tmp_path,
                                                                        histories):
    def settings(number):
        history = histories[number % len(histories)]
        return dict(history_buffer="16M",
                    captures=[dict(name="all", path="all.pcap", rotate_size="4K",
                                   keep_time=f"{number + 1}h", post_rotate=["test", "-e"])],
                    rules=[dict(name="all", to=["all"], flow=True, history=history)])

    service.start(memif, **settings(0))
    stream = links.Stream(memif)
    for number in range(1, 9):
        service.reload(**settings(number))
        stream.advance()
    sent = stream.stop()
    service.settle(len(sent))
    assert "warning" not in service.stop().stderr
    numbered = sorted(files(tmp_path), key=lambda path: path.name.rpartition("_")[2])
    pcap.assert_same(recordings.frames(numbered), sent)
    # A writer that is behind at a reload finishes in the file that it has.
    assert sum(path.stat().st_size > 4096 for path in numbered) <= 8 and len(numbered) > 9


def test_a_reload_leaves_a_file_that_has_only_just_been_made(gpucap, service, tmp_path):
    memif = links.Memif(gpucap, prefix=preload.prefix(tmp_path, "late_lock"))
    service.start(memif, **everything("all.pcap", rotate_size="10K"))
    memif.send(FRAMES[:15])
    service.wait_for(lambda: len(files(tmp_path)) == 2, "the second file")
    service.reload(**everything("all.pcap", rotate_size="20K"))
    assert "never closed" not in service.stop().stderr
    pcap.assert_same(recordings.frames(files(tmp_path)), FRAMES[:15])
