"""What pcapng and zstd output hold."""

import os
import random

import pytest

from support import links, packets, pcap, pcapng, recordings, tcpdump
from support.recordings import FORMATS, everything, tool


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("count", [0, 6000])
def test_every_format_holds_the_same_packets(gpucap, capture, tmp_path, suffix, count):
    sizes = [bytes(size) for size in (1, 2, 3, pcap.MAX_SNAPLEN)] * 3
    items = (packets.mixed(seed=3, count=count) + pcap.as_records(sizes)) if count else []
    records = [record._replace(time_ns=record.time_ns + 7) for record in items]
    path = tmp_path / f"out.{suffix}"
    gpucap.run("-r", capture(records, nano=True), "--nano", "-w", path)
    pcap.assert_same(recordings.read(path).records, records)
    recordings.assert_wireshark_reads([path])
    if "zst" not in suffix:
        pcap.assert_same(tcpdump.select(path, nano=True).records, records)
    pcap.assert_same(gpucap.filter(path, "--nano").capture.records, records)


def test_compression_shrinks_in_one_frame_that_wireshark_can_follow(gpucap, capture, tmp_path):
    source = capture(packets.series(20_000) * 10)
    gpucap.run("-r", source, "-w", "out.pcap.zst")
    assert (tmp_path / "out.pcap.zst").stat().st_size < source.stat().st_size / 5
    listing = tool("zstd", "-lv", tmp_path / "out.pcap.zst").stdout.decode()
    assert listing.split("Frames:")[1].split()[0] == "1"
    assert tool("zstd", "-dc", tmp_path / "out.pcap.zst").stdout == source.read_bytes()
    assert b"200000" in tool("capinfos", "-cM", tmp_path / "out.pcap.zst").stdout


def test_compression_into_a_pipe(gpucap, capture, tmp_path):
    source = capture(packets.series(3000, size=1000))
    os.mkfifo(tmp_path / "pipe.zst")
    run = gpucap.start("-r", source, "-w", "pipe.zst")
    piped = (tmp_path / "pipe.zst").read_bytes()
    assert tool("zstd", "-dc", input=piped).stdout == source.read_bytes()
    run.finish()


def test_pcapng_on_standard_output_with_a_snaplen(gpucap, capture):
    records = pcap.as_records(packets.series(5, size=200))
    run = gpucap.run("-r", capture(records), "--pcapng", "-s", 61, "-w", "-")
    assert pcapng.decode(run.stdout).records == [pcap.cut(record, 61) for record in records]


def test_each_port_is_an_interface_with_its_counts(service, backend, memif, second_memif, tmp_path):
    service.start(memif, second_memif,
                  captures=[dict(name="all", path="all.pcapng", comments=True)],
                  rules=[dict(name="dns", match="port 53", to=["all"]),
                         dict(name="noted", match="udp", event=True),
                         dict(name='gr"öß', match="greater 100", to=["all"])])
    service.deliver(memif, packets.series(70, port=53) + packets.series(3))
    service.deliver(second_memif,
                    packets.series(70, port=53, size=200) + packets.series(1, size=200))
    service.stop()
    path = tmp_path / "all.pcapng"
    written = recordings.read(path)
    expected = [("tap", "dns")] * 70 + [("tap1", 'dns, gr"öß')] * 70 + [("tap1", 'gr"öß')]
    assert [(each.interface.name, each.comment) for each in written.packets] == expected
    assert [(each.description, each.statistics[pcapng.RECEIVED],
             each.statistics[pcapng.SYSTEM_DROPS])
            for each in written.interfaces] == [(memif.device, 73, 0), (second_memif.device, 71, 0)]
    assert any(record.time_ns % 1000 for record in written.records)
    shown = tool("tshark", "-r", path, "-T", "fields", "-e", "frame.interface_name", "-e",
                 "frame.comment", env=os.environ | {"LC_ALL": "C.UTF-8"}).stdout.decode()
    assert [tuple(line.split("\t")) for line in shown.splitlines()] == expected


def test_statistics_tell_of_what_the_buffer_dropped(memif, tmp_path):
    run = memif.listen("-w", "out.pcapng", buffer="1M")
    memif.flood([bytes(pcap.MAX_SNAPLEN + 1), *packets.series(2)], 1)
    run.stop()
    statistics = recordings.read(tmp_path / "out.pcapng").interfaces[0].statistics
    assert (statistics[pcapng.RECEIVED], statistics[pcapng.SYSTEM_DROPS]) == (3, 1)


def test_port_that_cannot_reach_a_capture_is_not_in_it(service, memif, second_memif, tmp_path):
    settings = everything("all.pcapng")
    settings["rules"][0]["from"] = ["tap1"]
    service.start(memif, second_memif, **settings).deliver(second_memif, packets.series(1))
    service.stop()
    written = recordings.read(tmp_path / "all.pcapng")
    assert [each.name for each in written.interfaces] == ["tap1"]
    assert written.packets[0].comment == ""


@pytest.mark.parametrize("suffix", FORMATS)
def test_open_file_becomes_readable_after_a_burst_and_under_a_trickle(service, memif, tmp_path,
                                                                      suffix):
    def readable():
        return recordings.frames([tmp_path / f"all.{suffix}"], growing=True)

    burst = packets.series(2000, size=1111)
    service.start(memif, **everything(f"all.{suffix}"))
    memif.send(burst)
    service.wait_for(lambda: readable() == burst, "the last part-page", timeout=10)
    service.settle(len(burst))
    assert recordings.frames([tmp_path / f"all.{suffix}"]) == burst
    stream = links.Stream(memif)
    wanted = len(burst) + len(stream.frames)
    service.wait_for(lambda: len(readable()) >= wanted, "the trickle", timeout=10)
    stream.stop()


def test_large_writes_bypass_the_page_cache(gpucap, capture, disk):
    path = disk("ext4", 64).path / "out.pcap"
    source = capture(packets.series(1000, size=1400) * 20)
    gpucap.run("-r", source, "-w", path)
    cached = int(tool("fincore", "--bytes", "--noheadings", "--output", "RES", path).stdout)
    assert cached < path.stat().st_size / 4
    assert path.read_bytes() == source.read_bytes()


@pytest.mark.parametrize("ending", [".gz", ".xz", ".bz2", ".lz4", ".GZ"])
def test_ending_of_a_compression_that_is_not_written_is_refused(service, capture, tmp_path, ending):
    source, name = capture(packets.series(1)), f"all.pcap{ending}"
    runs = [service.gpucap.run("-r", source, "-w", name, status=2),
            service.check(status=2, **recordings.everything(name)),
            service.read(source, status=2, **recordings.everything(name)),
            service.ctl("extract", "all", "-w", name, status=2),
            service.ctl("tail", "-w", name, status=2)]
    assert all(".zst" in run.stderr for run in runs) and not recordings.files(tmp_path)
    # What an earlier release stored under such a name.
    (tmp_path / name).write_bytes(source.read_bytes())
    found = service.ctl("-c", service.path, "extract", "all", "-w", "-").stdout
    assert pcap.decode(found).records == pcap.records(source)


def test_flipped_bit_in_a_compressed_file_is_an_error(service, capture, tmp_path):
    rng = random.Random(9)
    source = capture([rng.randbytes(1000) for _ in range(50)])
    service.read(source, **recordings.everything("all.pcap.zst"))
    service.gpucap.run("-r", source, "-w", "own.pcap.zst")
    for path in tmp_path / "all.pcap.zst", tmp_path / "own.pcap.zst":
        tool("zstd", "-t", path)
        content = bytearray(path.read_bytes())
        content[content.index(pcap.frames(source)[25]) + 500] ^= 1
        path.write_bytes(content)
        assert "damaged" in service.gpucap.filter(path, status=1).stderr
    run = service.ctl("-c", service.path, "extract", "all", "-w", "-", status=1)
    assert "damaged" in run.stderr
