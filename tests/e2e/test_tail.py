"""Live readers: gpucapctl tail, and Wireshark through gpucap-extcap."""

import json
import shutil
import signal
import subprocess

import pytest

from support import packets, pcap, pcapng, processes, recordings
from support.programs import BIN, Run, dropped
from support.service import captures, rule

DNS = packets.series(50, port=53)
OTHERS = packets.series(50, port=80)


def wait_for_readers(service, count):
    return service.wait_for_stats(lambda stats: stats["tail"]["readers"] == count,
                                  f"{count} readers")


def frames_of(run):
    return [record.data for record in recordings.decode(run.stdout, growing=True).records]


@pytest.fixture
def keeping_udp(service, memif):
    return service.start(memif, captures=captures("udp"), rules=[rule("udp", match="udp")])


def test_reader_sees_kept_packets_as_they_come_and_through_a_reload(keeping_udp, memif):
    service = keeping_udp
    everything, dns = service.start_ctl("tail"), service.start_ctl("tail", "--pcapng", "port", 53)
    wait_for_readers(service, 2)
    memif.send(OTHERS + packets.tcp_under_tags() + DNS[:1])
    everything.wait_while_running(lambda: frames_of(everything) == OTHERS + DNS[:1], "the packets")
    service.reload(captures=captures("udp"), rules=[dict(name="renamed", to=["udp"])])
    memif.send(DNS[1:])
    dns.wait_while_running(lambda: frames_of(dns) == DNS, "the later packets")
    written = pcapng.decode(dns.stop(signal_number=signal.SIGINT).stdout)
    assert [each.comment for each in written.packets] == ["udp"] + ["renamed"] * 49
    assert written.interfaces[0].name == "tap"
    wait_for_readers(service, 1)
    service.stop()
    followed = pcap.decode(everything.finish().stdout).records
    assert followed == pcap.records(service.folder / "udp.pcap")
    assert "gpucapd has stopped" in everything.stderr


def test_slow_reader_loses_only_its_own_packets_and_is_told(keeping_udp, memif):
    service = keeping_udp
    slow = service.start_ctl("tail", "-w", "slow.pcap")
    wait_for_readers(service, 1)
    slow.wait_while_running((service.folder / "slow.pcap").exists, "its file")
    processes.suspend(slow.pid)
    frames = packets.series(1000, size=1400)
    for lap in range(1, 7):
        memif.flood(frames, 4)
        stats = service.settle(4000 * lap)
    lost = stats["tail"]["dropped"]["queue_full"]
    assert lost > 0 and stats["tail"]["sent"] + stats["tail"]["queued"] + lost == 24_000
    assert stats["destinations"]["udp"]["sent"] == 24_000 and dropped(stats) == 0
    assert not stats["degraded"]

    slow.process.send_signal(signal.SIGCONT)
    service.wait_for_stats(lambda stats: stats["tail"]["queued"] == 0, "the reader to catch up")
    slow.wait_for_message("too slow")
    service.stop()
    assert f"{lost} kept packets were lost" in slow.finish().stderr
    assert len(pcap.frames(service.folder / "slow.pcap")) == 24_000 - lost


def test_the_daemon_spares_each_reader_what_its_expression_does_not_want(keeping_udp, memif):
    """The last two are too long for that, and jump back."""
    service = keeping_udp
    many = " or ".join(f"port {port}" for port in [53, *range(100, 140)])
    readers = [service.start_ctl("tail", expression)
               for expression in ["port 53", "port 80", "port 7", many, "protochain 17"]]
    wait_for_readers(service, len(readers))
    frames = [frame for pair in zip(DNS, OTHERS) for frame in pair]
    service.deliver(memif, frames)
    assert service.stop().stats["tail"]["sent"] == 50 + 50 + 0 + 100 + 100
    assert [frames_of(each.finish()) for each in readers] == [DNS, OTHERS, [], DNS, frames]


def test_the_daemon_takes_an_expression_of_128_instructions(keeping_udp, memif, gpucap):
    service = keeping_udp
    expression = "host " + " or ".join(f"240.0.0.{number}" for number in range(39))
    assert gpucap.run_exactly("-ddd", expression).stdout.split()[0] == b"128"
    reader = service.start_ctl("tail", expression)
    wait_for_readers(service, 1)
    service.deliver(memif, DNS)
    assert service.stop().stats["tail"]["sent"] == 0 and not frames_of(reader.finish())


@pytest.mark.parametrize("program, message", [
    ([], "from 1 to 272"),
    ([[6, 0, 0, 1]] * 273, "from 1 to 272"),
    ([[6, 0, 0]], "is not [code"),
    ([[6, 0, 256, 1]], "is not [code"),
    ([[0, 0, 0, 0], [5, 0, 0, 2**32 - 2], [6, 0, 0, 1]], "jumps back"),
    ([[0x38, 0, 0, 0], [6, 0, 0, 1]], "is unknown"),
    ([[0x15, 5, 0, 0], [6, 0, 0, 1]], "not a valid"),
], ids=range(7))
def test_a_bad_filter_is_refused(keeping_udp, program, message):
    assert message in json.loads(keeping_udp.request("tail", bpf=program).readline())["error"]


def test_reader_knows_when_the_daemon_did_not_finish(keeping_udp, memif):
    reader = keeping_udp.start_ctl("tail")
    wait_for_readers(keeping_udp, 1)
    memif.send(DNS)
    reader.wait_while_running(lambda: frames_of(reader) == DNS, "the packets")
    keeping_udp.stop(-signal.SIGKILL, signal.SIGKILL)
    assert "before this reader had all" in reader.finish(1).stderr


def test_stuck_reader_holds_up_neither_a_stop_nor_its_own_end(keeping_udp, memif):
    service = keeping_udp
    stuck = service.start_ctl("tail", stdout=subprocess.PIPE)
    wait_for_readers(service, 1)
    memif.flood(packets.series(1000, size=1400), 8)
    service.settle(8000)
    tail = service.stop().stats["tail"]
    assert tail["sent"] + dropped(tail) == 8000 and tail["dropped"]["shutdown"] > 0
    stuck.stop()


def test_reader_ends_with_its_count_or_its_pipe(keeping_udp, memif):
    service = keeping_udp
    counted = service.start_ctl("tail", "--count", 3)
    piped = service.start_ctl("tail", stdout=subprocess.PIPE)
    wait_for_readers(service, 2)
    assert len(piped.process.stdout.read(pcap.FILE_HEADER_BYTES)) == pcap.FILE_HEADER_BYTES
    piped.process.stdout.close()
    memif.send(DNS)
    assert frames_of(counted.finish()) == DNS[:3] and piped.finish().stderr == ""
    assert not wait_for_readers(service, 0)["degraded"]


def test_refusals(keeping_udp):
    service = keeping_udp
    assert "bad expression" in service.ctl("tail", "port 99999", status=2).stderr
    assert "will not overwrite" in service.ctl("tail", "-w", "udp.pcap", status=2).stderr
    assert "is writing it" in service.gpucap.run("-r", pcap.write(service.folder / "in", []), "-w",
                                                 "udp.pcap", status=1).stderr
    wait_for_readers(service, 0)
    readers = [service.request("tail") for _ in range(8)]
    assert all(b"true" in reader.readline() for reader in readers)
    assert "limit" in service.ctl("tail", status=1).stderr


def test_tshark_captures_through_extcap(keeping_udp, memif, tmp_path):
    if shutil.which("tshark") is None:
        pytest.skip("tshark is not installed")
    service = keeping_udp
    service.gpucap.environment |= dict(HOME=str(tmp_path), XDG_CONFIG_HOME=str(tmp_path))
    for folder in tmp_path / "wireshark/extcap", tmp_path / ".local/lib/wireshark/extcap":
        folder.mkdir(parents=True)
        (folder / "gpucap-extcap").symlink_to(BIN / "gpucap-extcap")
    tshark = Run(service.gpucap, [
        "tshark", "-n", "-i", "gpucap", "-o", f"extcap.gpucap.socket:{service.control}",
        "-f", "port 53", "-c", len(DNS), "-T", "fields",
        "-e", "udp.dstport", "-e", "frame.comment"])
    tshark.wait_while_running(lambda: service.stats()["tail"]["readers"], "tshark to connect")
    memif.send(OTHERS + DNS)
    assert tshark.finish().stdout == b"53\tudp\n" * len(DNS)
    wait_for_readers(service, 0)


def test_extcap_checks_a_filter(gpucap):
    def complaint(text):
        return gpucap.run_exactly("--extcap-interface", "gpucap", "--extcap-capture-filter", text,
                                  program="gpucap-extcap").stdout

    assert complaint("port 53") == b"" and b"syntax error" in complaint("port and")
