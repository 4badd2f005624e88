"""Files that wait for upload while their capture's path changes."""

import gzip
import signal
from pathlib import Path

import pytest

from support import links, packets, pcap, preload, processes, recordings
from support.recordings import files, index_of
from support.s3 import PLACE, assert_uploaded, counts, record, uploading, wait_until_uploaded


@pytest.fixture
def memif(gpucap, namespace):
    return links.Memif(gpucap, prefix=namespace.prefix)


def stored_frames(store):
    keys = sorted(store.files(), key=lambda key: key.rsplit("_", 1)[-1])
    return [each.data for key, content in zip(keys, store.contents(keys)) for each in
            pcap.decode(gzip.decompress(content) if key.endswith(".gz") else content).records]


def path_records(service):
    return list(Path(service.gpucap.environment["STATE_DIRECTORY"], ".upload-paths").iterdir())


@pytest.mark.races
def test_files_that_wait_are_uploaded_after_reloads_change_the_path(service, memif, store):
    service.start(memif, sensor="a", **uploading(rotate_size="10K"))
    store.kill()
    for backlog, path in [(3, "second.pcap"), (6, "third.pcap")]:
        service.deliver(memif, packets.series(25, size=1000))
        service.reload(sensor="a", **uploading(path, rotate_size="10K"))
        service.wait_for(lambda: counts(service)["upload_backlog"] == backlog, "the backlog")
    service.deliver(memif, packets.series(1))
    store.start()
    wait_until_uploaded(service, 6)
    assert "have not been uploaded" not in service.stop().stderr
    paths = sorted(service.folder.glob("*_0*.pcap"))
    assert len(recordings.records(paths)) == 51
    assert_uploaded(store, paths)


@pytest.mark.parametrize("path", ["all.pcap", "second.pcap"])
def test_the_backlog_stays_through_a_reload_while_the_store_hangs(service, memif, store, path):
    service.start(memif, sensor="a", **uploading(rotate_size="10K"))
    processes.suspend(store.run.pid)
    service.deliver(memif, packets.series(25, size=1000))
    service.wait_for(lambda: counts(service)["upload_backlog"] == 2, "the backlog")
    service.reload(sensor="a", **uploading(path, rotate_size="20K"))
    assert {counts(service)["upload_backlog"] for _ in range(100)} <= {2, 3}
    store.kill()


@pytest.mark.parametrize("end, reloads", [(signal.SIGTERM, False), (signal.SIGKILL, False),
                                          (signal.SIGKILL, True)])
def test_files_that_wait_are_uploaded_after_a_restart_changes_the_path(service, memif, store, end,
                                                                       reloads):
    service.start(memif, sensor="a", **uploading(rotate_size="10K", unbuffered=True))
    store.kill()
    frames = packets.series(25, size=1000)
    service.deliver(memif, frames)
    service.wait_for(lambda: len(recordings.records(files(service.folder))) == 25, "the packets")
    (service.folder / "new").mkdir()
    keys = dict(sensor="a", **uploading("new/other.pcap", rotate_size="10K"))
    if reloads:
        service.reload(**keys)
    service.stop(0 if end == signal.SIGTERM else -end, end)
    memif.disconnect()
    store.start()
    service.start(memif, **keys)
    wait_until_uploaded(service, 3)
    service.stop()
    assert_uploaded(store, files(service.folder) + list(service.folder.glob("new/*.pcap")))
    assert stored_frames(store) == frames
    assert len(path_records(service)) == 1


def leave_files(service, store, capture, **keys):
    """Returns the frames in them."""
    frames = packets.series(25, size=1000)
    store.kill()
    record(service, store, capture(frames), 1, sensor="a", **uploading(rotate_size="10K", **keys))
    store.start()
    return frames


def local(path="all.pcap", name="private", **keys):
    return dict(captures=[dict(name=name, path=path, rotate_size="10K") | keys],
                rules=[dict(name="all", to=[name])])


def beside(keys, other):
    """The other capture gets no packets."""
    return dict(sensor="a", captures=keys["captures"] + other["captures"],
                rules=keys["rules"] + [dict(other["rules"][0], name="other", match="arp")])


def move(service, store, capture, **keys):
    return record(service, store, capture([]), sensor="a",
                  **uploading("other.pcap", rotate_size="10K", **keys))


def crash(service, memif, frames, folder=None, **keys):
    service.start(memif, sensor="a", **uploading(unbuffered=True, **keys))
    service.deliver(memif, frames)
    service.wait_for(lambda: recordings.records(files(folder or service.folder))[len(frames) - 1:],
                     "the packets")
    service.stop(-signal.SIGKILL, signal.SIGKILL)
    memif.disconnect()


def test_files_that_a_capture_found_are_uploaded_after_its_path_changes(service, store, capture):
    service.read(capture(found := packets.series(3, size=300)), **local(name="all"))
    frames = leave_files(service, store, capture)
    move(service, store, capture)
    assert stored_frames(store) == found + frames


@pytest.mark.parametrize("name", ["private", "all"])
@pytest.mark.parametrize("indexes", ["kept", "not handed on", "deleted"])
def test_what_is_written_there_later_is_not_uploaded(service, store, capture, name, indexes):
    frames = leave_files(service, store, capture, post_rotate=["gzip"])
    earlier = set(service.folder.glob("all*.gz"))
    service.read(capture(packets.series(25, size=900)), **local(name=name, post_rotate=["gzip"]))
    later = set(service.folder.glob("all*.gz")) - earlier
    for path in later:
        if indexes == "not handed on":
            index_of(path).rename(index_of(path.with_suffix("")))
        elif indexes == "deleted":
            index_of(path).unlink()
    move(service, store, capture)
    assert len(later) == 3 and stored_frames(store) == frames


def test_a_capture_that_takes_a_local_ones_path_leaves_its_files(service, store, capture):
    service.read(capture(frames := packets.series(5)), **local())
    keys = dict(sensor="a", **uploading(rotate_size="10K"))
    assert "does not upload files that a capture with no upload wrote" in record(
        service, store, capture([]), **keys).stderr
    assert stored_frames(store) == []
    index_of(files(service.folder)[0]).unlink()
    record(service, store, capture([]), **keys)
    assert stored_frames(store) == frames


def test_a_new_command_does_not_make_a_neighbours_files_its_own(service, store, capture):
    service.read(capture(packets.series(5)), **local("all.pcap.zst"))
    for path in service.folder.glob("all*.zst"):
        index_of(path).unlink()
    frames = leave_files(service, store, capture)
    move(service, store, capture, post_rotate=["true"])
    assert stored_frames(store) == frames


def test_a_strangers_unfinished_file_there_is_left_alone(service, store, capture):
    leave_files(service, store, capture)
    torn = capture(packets.series(5, size=1000)).read_bytes()[:-300]
    for path in files(service.folder):
        path.unlink()
    (service.folder / "all.pcap").write_bytes(torn)
    move(service, store, capture)
    assert (service.folder / "all.pcap").read_bytes() == torn


def test_what_another_captures_retention_deletes_is_a_recorded_loss(service, store, capture):
    leave_files(service, store, capture)
    run = service.read(capture([]), **local(keep_files=2))
    assert run.stats["destinations"]["private"]["deleted_not_uploaded"] == 2
    move(service, store, capture)
    assert len(stored_frames(store)) == 5
    assert any(key.endswith("-not_uploaded") for key in store.keys())


def test_a_path_with_two_records_counts_once(service, store, capture):
    leave_files(service, store, capture)
    store.kill()
    (service.folder / ".all.pcap.losses").write_text("gpucap losses 1 since 1\n5,6,100,disk_full\n")
    for path in "all.pcap", "other.pcap":
        run = record(service, store, capture([]), 1, sensor="a",
                     **uploading(path, rotate_size="10K", post_rotate=["true"]))
    assert len(path_records(service)) == 3
    assert run.stats["destinations"]["all"]["upload_backlog"] == len(files(service.folder)) + 1
    store.start()
    move(service, store, capture)
    assert [key.split("-", 1)[1] for key in store.keys() if "/losses/" in key] == [
        "5-100-disk_full"]


def test_a_crash_among_stripes_is_recorded_under_the_new_path(service, memif, store):
    crash(service, memif, packets.series(5), rotate_size="1G", stripes=2)
    service.start(memif, sensor="a", **uploading("other.pcap", rotate_size="1G"))
    service.wait_for(lambda: any(key.endswith("-crash") for key in store.keys()), "the loss")


@pytest.mark.races
@pytest.mark.parametrize("other", ["all.pcap", "elsewhere.pcap"])
def test_the_command_has_its_turn_on_a_file_that_a_crash_left(service, memif, store, other):
    keys = dict(rotate_size="1G", post_rotate=["gzip"])
    crash(service, memif, packets.series(5), **keys)
    service.start(memif, **beside(uploading("other.pcap", **keys), local(other)))
    wait_until_uploaded(service, 1)
    assert [Path(each).suffix for each in store.files()] == [".gz"]
    assert stored_frames(store) == packets.series(5)


def test_each_start_warns_of_files_whose_capture_is_gone(service, store, capture):
    frames = leave_files(service, store, capture)
    for _ in range(2):
        run = service.read(capture([]), **local("new.pcap"))
        assert '3 files of capture "all" have not been uploaded' in run.stderr
    move(service, store, capture)
    assert stored_frames(store) == frames


def test_a_dead_disk_at_an_abandoned_path_holds_up_no_start_or_reload(service, memif, store,
                                                                      capture):
    leave_files(service, store, capture)
    service.use(memif)
    service.write(**local("new.pcap"))
    service.launch(prefix=[*memif.prefix, *preload.prefix(service.folder, "dead_folder")]
                   ).wait_for_message("listening")
    service.reload(**local("newer.pcap"))
    assert service.stop().stderr.count("one of those folders may not answer") == 2


def test_files_that_wait_are_uploaded_after_the_settings_file_moves_too(service, store, capture):
    frames = leave_files(service, store, capture)
    service.path = service.path.rename(service.folder / "moved.conf")
    assert "have not been uploaded" not in move(service, store, capture).stderr
    assert stored_frames(store) == frames
    assert len(path_records(service)) == 1


def test_a_settings_file_may_be_spelt_another_way(service, store, capture):
    frames = leave_files(service, store, capture)
    (service.folder / "link").symlink_to(service.path.parent)
    service.path = service.folder / "link" / service.path.name
    move(service, store, capture)
    assert stored_frames(store) == frames


def test_a_reload_that_gives_up_inherited_files_warns(service, memif, store, capture):
    leave_files(service, store, capture)
    store.kill()
    service.path = service.path.rename(service.folder / "moved.conf")
    service.start(memif, sensor="a", **uploading("other.pcap", rotate_size="10K"))
    service.wait_for(lambda: counts(service)["upload_backlog"] == 3, "the backlog")
    service.reload(sensor="a", **uploading("other.pcap", "s3://packets/new", rotate_size="10K"))
    assert service.stop().stderr.count('3 files of capture "all" of ') == 1


@pytest.mark.parametrize("is_gone, sensor, place", [(False, "a", PLACE), (True, "b", PLACE),
                                                    (True, "a", "s3://packets/elsewhere")])
def test_what_may_be_another_services_files_are_left_with_a_warning(service, store, capture,
                                                                    is_gone, sensor, place):
    frames = leave_files(service, store, capture)
    first, service.path = service.path, service.folder / "second.conf"
    if is_gone:
        first.unlink()
    for _ in range(2):
        run = record(service, store, capture([]), sensor=sensor,
                     **uploading("other.pcap", place, rotate_size="10K"))
        assert f'3 files of capture "all" of {first} have not been uploaded' in run.stderr
    assert stored_frames(store) == []
    first.unlink(missing_ok=True)
    move(service, store, capture)
    assert stored_frames(store) == frames


def test_files_on_a_disk_that_comes_late_are_uploaded(service, memif, store):
    disk, away = service.folder / "disk", service.folder / "away"
    disk.mkdir()
    crash(service, memif, frames := packets.series(5), disk, path="disk/all.pcap", rotate_size="1G")
    disk.rename(away)
    service.start(memif, sensor="a", **uploading(rotate_size="1G"))
    service.ctl("rotate")
    wait_until_uploaded(service, 1)
    away.rename(disk)
    service.ctl("rotate")
    wait_until_uploaded(service, 3)
    assert stored_frames(store) == frames


def test_a_state_folder_that_cannot_be_made_is_refused(service, store, capture):
    service.gpucap.environment["STATE_DIRECTORY"] = "/dev/null/state"
    run = record(service, store, capture([]), 1, **uploading(rotate_size="10K"))
    assert "/dev/null/state/.upload-paths" in run.stderr and "STATE_DIRECTORY" in run.stderr


@pytest.mark.parametrize("fate", ["moved aside", "removed"])
def test_a_file_that_takes_a_waiting_ones_name_is_not_uploaded(service, memif, store, fate):
    service.start(memif, sensor="a", **uploading("first.pcap"))
    store.kill()
    service.deliver(memif, packets.series(5))
    keys = dict(sensor="a", **uploading("second.pcap"))
    service.reload(**keys)
    service.wait_for(lambda: counts(service)["upload_backlog"] == 1, "the backlog")
    if fate == "removed":
        (service.folder / "first.pcap").unlink()
    keys["captures"] += [dict(name="private", path="first.pcap")]
    keys["rules"] = [dict(name="all", match="arp", to=["all"]), dict(name="rest", to=["private"])]
    service.reload(**keys)
    service.deliver(memif, packets.series(7, size=200))
    store.start()
    service.stop()
    # An attempt that had the file open may still succeed.
    assert stored_frames(store) in [packets.series(5)] + [[]] * (fate == "removed")
