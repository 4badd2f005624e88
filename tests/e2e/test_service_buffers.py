"""A kernel's buffers in the service: across reloads and faults, and through gpucapctl."""

import os
import shutil
import signal
import struct

import pytest

from support import packets
from support.programs import BIN, KERNELS, LIBEXEC
from support.service import captures, rule


def counting(step=1, **buffer):
    return dict(captures=captures("count"), filter_timeout="30s", rules=[
        rule("count", kernel=KERNELS / "count.c", defines=dict(STEP=step),
             buffers=[dict(name="total", size="8") | buffer])])


def total(service):
    return struct.unpack_from("<I", service.ctl("buffer", "read", "count", "total").stdout)[0]


def write(service, content, status=0):
    path = service.folder / "content"
    path.write_bytes(content)
    with open(path, "rb") as source:
        return service.ctl("buffer", "write", "count", "total", stdin=source, status=status)


@pytest.mark.conformance
@pytest.mark.races
def test_a_buffer_lasts_until_its_size_changes_or_its_worker_dies(service, backend, memif):
    service.start(memif, **counting())
    service.deliver(memif, packets.series(50))
    service.reload(**counting(step=100))
    service.deliver(memif, packets.series(3))
    assert total(service) == 350

    write(service, struct.pack("<I", 7))
    service.deliver(memif, packets.series(1))
    assert total(service) == 107
    service.ctl("buffer", "clear", "count", "total")
    service.deliver(memif, packets.series(2))
    assert total(service) == 200

    service.reload(**counting(size="16", save="saved"))
    service.deliver(memif, packets.series(4))
    assert total(service) == 4

    os.kill(service.workers()[0], signal.SIGKILL)
    service.wait_for_events("buffers_reset")
    service.deliver(memif, packets.series(5))
    assert service.stop().stats["kept"] == 65
    assert (service.folder / "saved").read_bytes() == struct.pack("<I12x", 5)


def kill_worker(service):
    resets = len(service.events("buffers_reset"))
    os.kill(service.workers()[0], signal.SIGKILL)
    service.wait_for_events("buffers_reset", resets + 1)


@pytest.mark.races
def test_a_fault_restores_what_was_last_written_or_cleared(service, backend, memif):
    (service.folder / "first").write_bytes(struct.pack("<I", 9))
    keys = counting(file="first")
    keys["rules"].append(rule("bad", kernel=KERNELS / "faults.c", function="Crash", to=["count"],
                              match="port 666", defines=dict(POISON=13)))
    service.start(memif, **keys)
    write(service, struct.pack("<I", 1000))
    service.reload()
    assert not service.try_reload("nonsense")["ok"]
    service.deliver(memif, [packets.numbered(0, port=666, mark=13)])
    # The trials of that packet leave no trace, and it is then counted once.
    assert service.stats()["rules"]["bad"]["set_aside"] and total(service) == 1001

    service.ctl("buffer", "clear", "count", "total")
    kill_worker(service)
    assert total(service) == 0

    (service.folder / "first").write_bytes(struct.pack("<I", 77))
    service.reload(**counting(file="first"))
    service.reload(**counting())
    kill_worker(service)
    assert total(service) == 77


@pytest.mark.races
def test_a_fault_during_a_reload_restores_what_was_written(service, memif):
    keys = counting() | dict(filter_timeout="1s")
    keys["rules"].append(rule("bad", kernel=KERNELS / "faults.c", function="Hang", to=["count"],
                              match="port 666", defines=dict(POISON=13)))
    service.start(memif, **keys)
    write(service, struct.pack("<I", 1000))
    service.deliver(memif, packets.series(3))
    service.write(**counting())
    memif.send([packets.numbered(0, port=666, mark=13)])
    service.wait_for_stats(lambda stats: stats["in_flight"], "the hang")
    service.reload()
    service.settle(4)
    assert service.events("buffers_reset") and total(service) == 1001


@pytest.mark.races
def test_a_buffer_that_a_fault_has_reset_does_not_replace_its_saved_file(service, memif):
    saved = service.folder / "saved"
    saved.write_bytes(b"precious")
    service.start(memif, **counting(save="saved")).deliver(memif, packets.series(50))
    kill_worker(service)
    service.reload()
    service.deliver(memif, packets.series(2))
    assert "saved.before-fault" in service.stop().stderr
    assert saved.read_bytes() == struct.pack("<I4x", 2)
    assert (service.folder / "saved.before-fault").read_bytes() == b"precious"


@pytest.mark.parametrize("backend", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_what_was_written_moves_from_the_gpu_to_the_cpu(service, backend, memif, tmp_path):
    workers = tmp_path / "copy" / "libexec" / "gpucap"
    workers.mkdir(parents=True)
    (tmp_path / "copy" / "bin").mkdir()
    (tmp_path / "copy" / "lib").symlink_to(BIN.parent / "lib")
    for program in LIBEXEC.glob("gpucap-worker-*"):
        shutil.copy(program, workers)
    service.program = shutil.copy(BIN / "gpucapd", tmp_path / "copy" / "bin")
    service.start(memif, backend="auto", **counting())
    write(service, struct.pack("<I", 1000))
    on_the_gpu = service.workers()
    (workers / "gpucap-worker-cuda").unlink()
    for pid in reversed(on_the_gpu):
        os.kill(pid, signal.SIGKILL)
    service.wait_for_events("backend_changed")
    assert service.deliver(memif, packets.series(1))["backend"] == "cpu" and total(service) == 1001


def test_bad_requests_leave_a_buffer_as_it_was(service, memif):
    (service.folder / "first").write_bytes(struct.pack("<I", 9))
    service.start(memif, **counting(file="first"))
    assert "only 8" in write(service, bytes(9), status=2).stderr
    assert "total" in service.ctl("buffer", "clear", "count", "sum", status=(1, 2)).stderr
    assert total(service) == 9


def test_a_saved_buffer_starts_from_nothing_and_outlasts_its_rule(service, memif):
    keys = counting(file="kept", save="kept")
    service.start(memif, **keys).deliver(memif, packets.series(5))
    service.reload(captures=captures("count"), rules=[rule("count")])
    service.reload(**keys)
    service.deliver(memif, packets.series(2))
    service.stop()
    assert (service.folder / "kept").read_bytes() == struct.pack("<I4x", 7)


@pytest.mark.parametrize("target", ["settings", "events", "capture", "folder", "nowhere"])
def test_check_refuses_a_place_to_save_in(service, target):
    path = dict(settings=service.path, events=service.events_path, capture="count.pcap",
                folder=".", nowhere="absent/file")[target]
    run = service.check(**counting(save=path), ports=[dict(name="tap", device="net_null0")],
                        status=(1, 2))
    assert "write" in run.stderr


@pytest.mark.parametrize("option", ["-w", "--events", "--save-buffer"])
def test_a_buffers_file_is_never_overwritten(gpucap, capture, tmp_path, option):
    (tmp_path / "first").write_bytes(b"precious")
    gpucap.run("-r", capture(packets.series(1)), "--kernel", KERNELS / "atomics.c",
               "--load-buffer", "words=first", "--zero-buffer", "wide=24",
               option, "wide=first" if "buffer" in option else "first", status=(1, 2))
    assert (tmp_path / "first").read_bytes() == b"precious"
