"""What earlier releases stored opens whole, and a service goes on in their folders."""

import re
import time

import pytest

from support import format_1, packets, pcap, recordings, released
from support.packets import IPV4, IPV6, UDP, ethernet, ipv4, ipv6, udp
from support.recordings import files, index_of

SETTINGS = """backend = "cpu"; control = "";
ports = ({ name = "tap"; device = "net_null0"; });
captures = ({ name = "plain"; path = "plain/a.pcap"; rotate_size = "1M"; },
            { name = "packed"; path = "packed/a.pcapng.zst"; rotate_size = "1M"; });
rules = ({ name = "all"; to = ["plain", "packed"]; });
"""
RARE = "198.51.100.7"


def generate(folder):
    def record(number):
        datagram = udp(40000 + number // 100, 9, b"%06d" % number + bytes(400))
        frame = (ethernet(IPV6, ipv6(UDP, datagram)) if number % 100 == 1 else
                 ethernet(IPV4, ipv4(UDP, datagram, "10.0.0.1" if number % 250 else RARE)))
        return pcap.Record(pcap.START_NS + number * 10**7, len(frame), frame)

    (folder / "gpucap.conf").write_text(SETTINGS)
    for name, suffix in ("plain", "pcap"), ("packed", "pcapng.zst"):
        (folder / name).mkdir()
        for number, first in enumerate(range(0, 1200, 400), 1):
            stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(record(first).time_ns // 10**9))
            format_1.write(folder / name / f"a-{stamp}_{number:08}.{suffix}",
                           [list(map(record, range(start, start + 100)))
                            for start in range(first, first + 400, 100)])
        (folder / name / f".a.{suffix}.number").write_text(f"{3:017}\n")


class Stored:
    """One capture of an old folder. `records` is what it held, as Python reads it."""

    def __init__(self, gpucap, name):
        self.gpucap = gpucap
        self.name = name
        self.settings = gpucap.folder / "gpucap.conf"
        self.old_files = self.files()
        self.records = recordings.records(self.old_files)
        assert len(self.old_files) >= 3 and len(self.records) >= 1000

    def files(self):
        return sorted(files(self.gpucap.folder / self.name, "a*"), key=number_of)

    def ctl(self, command, *arguments):
        run = self.gpucap.run_exactly("-c", self.settings, command, self.name, *arguments,
                                      program="gpucapctl")
        assert "warning" not in run.stderr
        return run

    def extract(self, *arguments):
        """Returns the records, and the share of the files' bytes that was read."""
        run = self.ctl("extract", "--nano", "-w", "-", *arguments)
        read, total = map(int, re.search(r"read (\d+) of (\d+) bytes", run.stderr).groups())
        return recordings.decode(run.stdout).records, read / total

    def record_more(self):
        """Runs the service for a few packets, which it returns."""
        start_ns = self.records[-1].time_ns + 10**9
        more = [pcap.Record(start_ns + 1000 * number, 64, packets.numbered(number))
                for number in range(5)]
        source = pcap.write(self.gpucap.folder / "more.pcap", more)
        self.gpucap.run_exactly("-c", self.settings, "-r", source, program="gpucapd")
        return more


def number_of(path):
    return int(re.search(r"_(\d+)\.", path.name)[1])


def seconds(record):
    return "%d.%09d" % divmod(record.time_ns, 10**9)


@pytest.fixture(params=["generated", *released.names()])
def folder(request, tmp_path):
    if request.param == "generated":
        generate(tmp_path)
    else:
        released.copy(request.param, tmp_path)


@pytest.fixture(params=["plain", "packed"])
def stored(request, gpucap, folder):
    return Stored(gpucap, request.param)


def assert_extracts(stored):
    records = stored.records
    pcap.assert_same(stored.extract()[0], records)
    found, share = stored.extract("--from", seconds(records[10]), "--to", seconds(records[60]))
    assert found == records[10:60] and share < 0.6
    rare = [record for record in records if record.data[26:30] == packets.address(RARE)]
    assert stored.extract(f"src host {RARE}")[0] == rare != []
    port = records[1].data[54:56] if records[1].data[12] == 0x86 else records[1].data[34:36]
    assert records[1] in stored.extract(f"udp src port {int.from_bytes(port, 'big')}")[0]
    found, share = stored.extract("host 203.0.113.99")
    assert found == [] and share < 0.1


def test_extract_finds_everything_and_skips_by_the_old_index(stored):
    assert_extracts(stored)
    for path in stored.old_files:
        index_of(path).unlink()
    assert stored.extract("host 203.0.113.99")[1] >= 1


def test_reindex_gives_the_same_answers_and_leaves_the_captures_alone(stored):
    contents = [path.read_bytes() for path in stored.old_files]
    index_of(stored.old_files[0]).unlink()
    stored.ctl("reindex")
    assert_extracts(stored)
    assert [path.read_bytes() for path in stored.files()] == contents


def test_a_search_reads_all_that_has_an_old_index_until_reindex(stored):
    rare = [record for record in stored.records if record.data[26:30] == packets.address(RARE)]
    for version in (1, 2):
        assert {index_of(path).read_bytes()[8] for path in stored.old_files} == {version}
        assert stored.extract("--inner", f"src host {RARE}")[0] == rare
        assert (stored.extract("--inner", "host 203.0.113.99")[1] < 0.4) == (version == 2)
        stored.ctl("reindex")


def test_gpucap_reads_the_files(stored, gpucap):
    arguments = [word for path in stored.old_files for word in ("-r", path)]
    run = gpucap.run(*arguments, "--nano", "-w", "-")
    pcap.assert_same(pcap.decode(run.stdout).records, stored.records)


def test_file_that_was_left_open_is_extracted_and_then_mended(stored):
    last = stored.old_files[-1]
    whole = last.read_bytes()
    index_of(last).write_bytes(format_1.open_header() + index_of(last).read_bytes()[64:])
    last.write_bytes(whole[:-3] + format_1.piece(bytes(900))[:50] if last.suffix == ".zst"
                     else whole + pcap.encode([bytes(900)])[pcap.FILE_HEADER_BYTES:][:50])
    pcap.assert_same(stored.extract()[0], stored.records)
    more = stored.record_more()
    assert last.read_bytes() == whole
    pcap.assert_same(stored.extract()[0], stored.records + more)


def test_service_goes_on_with_the_numbers_and_the_retention(stored):
    last = number_of(stored.old_files[-1])
    kept = recordings.records(stored.old_files[-2:])
    stored.settings.write_text(
        stored.settings.read_text().replace("rotate_size", "keep_files = 3; rotate_size"))
    more = stored.record_more()
    assert list(map(number_of, stored.files())) == [last - 1, last, last + 1]
    assert not any(index_of(path).exists() for path in stored.old_files[:-2])
    pcap.assert_same(stored.extract()[0], kept + more)


def test_numbers_go_on_once_the_old_files_have_been_moved_away(stored):
    for path in stored.old_files:
        path.unlink()
    stored.record_more()
    assert list(map(number_of, stored.files())) == [number_of(stored.old_files[-1]) + 1]
