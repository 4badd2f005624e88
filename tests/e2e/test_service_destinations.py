"""What becomes of gpucapd's destinations through faults, reloads and other people's meddling."""

import os
import signal
import time

import pytest

from support import packets, pcap, processes
from support.programs import BIN, Run, dropped
from support.service import captures, rule

# Several times what a DPDK port queues.
BACKLOG = 20_000


@pytest.fixture
def fifo(tmp_path, cleanup):
    """The capture "pipe", whose reader takes nothing."""
    os.mkfifo(tmp_path / "pipe")
    cleanup.callback(os.close, os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK))
    return dict(name="pipe", path="pipe", unbuffered=True)


def send_through_a_fault(service, link, frames):
    worker, _ = service.workers()
    processes.suspend(worker)
    link.send(frames)
    service.wait_for_stats(lambda stats: stats["in_flight"] == len(frames), "the backlog")
    os.kill(worker, signal.SIGKILL)


def test_backlog_of_a_fault_does_not_overrun_a_port(service, memif, second_memif):
    frames = packets.series(BACKLOG)
    service.start(memif, second_memif, rules=[rule("tap1")], filter_timeout="60s")
    service.wait_for_link("tap1")
    second_memif.expect(BACKLOG)
    send_through_a_fault(service, memif, frames)
    pcap.assert_same([each.data for each in second_memif.collect()], frames)


def test_stuck_port_costs_the_others_nothing_after_a_fault(service, memif, second_memif):
    frames = packets.series(BACKLOG)
    service.start(memif, second_memif, captures=captures("all"), filter_timeout="60s",
                  rules=[rule("all", to=["all", "tap1"])])
    service.wait_for_link("tap1")
    send_through_a_fault(service, memif, frames)
    service.run.wait_for_records(service.folder / "all.pcap", BACKLOG)
    pcap.assert_same(service.frames("all"), frames)
    assert service.stats()["destinations"]["tap1"]["dropped"]["queue_full"] > 0


def test_deleted_capture_is_reported_and_begun_again(service, memif):
    service.start(memif, captures=captures("all"), rules=[rule("all")])
    (service.folder / "all.pcap").unlink()
    stats = service.deliver(memif, packets.series(3))
    assert not stats["degraded"] and dropped(stats["destinations"]["all"]) == 0
    assert "deleted" in service.wait_for_events("destination_failed")[0]["message"]
    assert service.frames("all") == packets.series(3)


def test_reload_starts_a_renamed_capture_afresh(service, memif):
    service.start(memif, captures=captures("all"), rules=[rule("all")])
    (service.folder / "all.pcap").rename(service.folder / "old.pcap")
    service.deliver(memif, packets.series(3))
    service.reload()
    service.deliver(memif, packets.series(2))
    assert (service.frames("old"), service.frames("all")) == (packets.series(3), packets.series(2))


def test_second_daemon_leaves_a_live_capture_alone(service, memif, capture):
    service.start(memif, captures=captures("all"), rules=[rule("all")])
    command = [BIN / "gpucapd", "-c", service.path, "-r", capture(packets.series(1))]
    assert "another gpucapd is writing" in Run(service.gpucap, command).finish(1).stderr
    service.deliver(memif, packets.series(3))
    assert service.frames("all") == packets.series(3)


def test_pipe_gets_no_second_header_and_its_losses_stay_in_sight(service, memif, fifo):
    service.start(memif, captures=[fifo], rules=[rule("pipe")])
    memif.send(packets.series(500, size=1000))
    service.wait_for_stats(lambda stats: stats["kept"] == 500, "the packets")
    answer = service.try_reload(captures=[fifo | dict(snaplen=96)], rules=[rule("pipe")])
    assert "needs a restart" in answer["error"]
    service.reload(captures=captures("all"), rules=[rule("all")])
    pipe = service.wait_for(lambda: service.stats()["destinations"].get("pipe"), "the loss")
    assert pipe["sent"] + pipe["dropped"]["shutdown"] == 500 and dropped(pipe) > 0


def test_standard_output_goes_on_through_a_reload(service, memif):
    service.start(memif, captures=[dict(name="all", path="/dev/stdout")], rules=[rule("all")])
    service.deliver(memif, packets.series(2))
    service.reload()
    service.deliver(memif, packets.series(3, first=2))
    run = service.stop()
    assert run.stdout_frames == packets.series(5)
    assert "listening on" in run.stderr


def test_refused_reload_leaves_outgoing_packets_captured(service, veth, namespace):
    service.start(veth, captures=captures("all"), rules=[rule("all")])
    (service.folder / "folder").mkdir()
    assert not service.try_reload(captures=[dict(name="all", path="folder")],
                                  rules=[rule("all", to=["all", "tap"])])["ok"]
    time.sleep(0.1)
    namespace.packet_socket("tap").send(packets.numbered(0))
    service.settle(1)
    assert service.frames("all") == packets.series(1)


def test_interface_that_is_made_again_is_sent_to_again(service, veth, namespace):
    namespace.add_veth("out", "out-far", 1500)
    service.start(veth, rules=[rule("out")],
                  ports=[dict(name="tap", device="tap"),
                         dict(name="out", device="out", receive=False)])
    namespace.ip("link", "del", "out")
    namespace.add_veth("out", "out-far", 1500)
    stats = service.deliver(veth, packets.series(10))
    assert stats["destinations"]["out"]["sent"] == 10
    service.wait_for_stats(lambda stats: not stats["degraded"], "the port to resume")


def test_outputs_may_not_share_a_file_under_another_name(service, capture):
    source = capture(packets.series(1))
    two = [dict(name="one", path="new.pcap"), dict(name="two", path="./new.pcap")]
    assert "already" in service.read(source, status=2, captures=two).stderr
    assert "will not write" in service.read(source, status=2, captures=two[:1],
                                            events="./new.pcap").stderr
    assert "will not write" in service.read(source, status=2, events=source).stderr
    service.write()
    before = service.path.read_text()
    command = [BIN / "gpucapd", "-c", service.path, "-r", source, "--stats-json", service.path]
    Run(service.gpucap, command).finish(2)
    assert service.path.read_text() == before and pcap.frames(source) == packets.series(1)
