"""Files that wait for upload while their capture's path changes."""

import gzip
import signal
from pathlib import Path

import pytest

from support import links, packets, pcap, recordings
from support.recordings import files
from support.s3 import assert_uploaded, counts, record, uploading, wait_until_uploaded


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


def test_files_that_a_capture_found_are_uploaded_after_its_path_changes(service, store, capture):
    found = packets.series(3, size=300)
    service.read(capture(found), captures=[dict(name="old", path="all.pcap", rotate_size="10K")],
                 rules=[dict(name="all", to=["old"])])
    frames = leave_files(service, store, capture)
    record(service, store, capture([]), sensor="a", **uploading("other.pcap", rotate_size="10K"))
    assert stored_frames(store) == found + frames


def test_what_another_capture_wrote_there_meanwhile_is_not_uploaded(service, store, capture):
    frames = leave_files(service, store, capture, post_rotate=["gzip"])
    service.read(capture(packets.series(25, size=900)), rules=[dict(name="all", to=["private"])],
                 captures=[dict(name="private", path="all.pcap", rotate_size="10K",
                                post_rotate=["gzip"])])
    record(service, store, capture([]), sensor="a", **uploading("other.pcap", rotate_size="10K"))
    assert len(list(service.folder.glob("all*.gz"))) == 6
    assert stored_frames(store) == frames


def test_the_command_has_its_turn_on_a_file_that_a_crash_left_there(service, memif, store):
    keys = dict(rotate_size="1G", unbuffered=True, post_rotate=["gzip"])
    service.start(memif, sensor="a", **uploading(**keys))
    service.deliver(memif, packets.series(5))
    service.wait_for(lambda: len(recordings.records(files(service.folder))) == 5, "the packets")
    service.stop(-signal.SIGKILL, signal.SIGKILL)
    memif.disconnect()
    service.start(memif, sensor="a", **uploading("other.pcap", **keys))
    wait_until_uploaded(service, 1)
    assert [Path(each).suffix for each in store.files()] == [".gz"]
    assert stored_frames(store) == packets.series(5)


def test_each_start_warns_of_files_whose_capture_is_gone(service, store, capture):
    frames = leave_files(service, store, capture)
    for _ in range(2):
        run = service.read(capture([]), captures=[dict(name="new", path="new.pcap")],
                           rules=[dict(name="all", to=["new"])])
        assert '3 files of capture "all" have not been uploaded' in run.stderr
    record(service, store, capture([]), sensor="a", **uploading("other.pcap", rotate_size="10K"))
    assert stored_frames(store) == frames


def test_a_path_is_remembered_while_its_disk_is_away(service, store, capture):
    disk, away = service.folder / "disk", service.folder / "away"
    disk.mkdir()
    frames = leave_files(service, store, capture, path="disk/all.pcap")
    for source, target in (disk, away), (away, disk):
        source.rename(target)
        record(service, store, capture([]), sensor="a", **uploading(rotate_size="10K"))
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
    warned = "first.pcap was waiting for upload, and has been removed" in service.stop().stderr
    stored = stored_frames(store)
    assert warned == (fate == "removed")
    # An attempt that had the file open may still succeed.
    assert stored == packets.series(5) or (warned and not stored)
