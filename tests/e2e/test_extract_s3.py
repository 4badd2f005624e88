"""gpucapctl extract over sensors' uploads, on a real S3 server."""

import os
import pty
import re
import struct
import subprocess
import time
from email.utils import formatdate

import pytest

from support import conversations, flows, guides, lists, mirrors, packets, pcap, recordings, tcpdump
from support.flows import Conversation
from support.packets import UDP
from support.programs import BIN, Run
from support.recordings import epoch, files
from support.s3 import PLACE, record, uploading
from support.service import Service

HOUR_NS = 3600 * pcap.NS_PER_S


def upload(store, sensor, records, path="all.pcap", settings={}, **keys):
    """Returns the files."""
    folder = store.gpucap.unique_path("sensor")
    folder.mkdir()
    record(Service(store.gpucap), store, pcap.write(folder / "in", records), sensor=sensor,
           **uploading(folder / path, **keys), **settings)
    return files(folder)


def extract(store, *arguments, place=PLACE, status=0):
    run = Run(store.gpucap, [*store.namespace.prefix, BIN / "gpucapctl", "extract", place, "-w",
                             "-", *arguments]).finish(status)
    run.found = recordings.decode(run.stdout) if run.stdout else None
    return run


def numbered(count, size=1000):
    return [pcap.Record(pcap.START_NS + 10**7 * at, size, frame)
            for at, frame in enumerate(packets.series(count, size=size))]


def test_a_query_over_more_than_a_thousand_objects(store, capture):
    """The first sensor alone needs two pages of a listing."""
    talks = [Conversation(1024 + at, UDP, (f"10.{at >> 8}.{at & 255}.1", "10.0.0.2"))
             for at in range(4000)]
    frames = [talk.say(turn % 2, bytes(8000)).frame for talk in talks for turn in range(4)]
    records = [pcap.Record(pcap.START_NS + 10**7 * at, len(each), each)
               for at, each in enumerate(frames)]
    shares = dict(a=[each for at, each in enumerate(records) if at % 16 > 1], b=records[::16],
                  c=records[1::16])
    stored = sum(path.stat().st_size for name, share in shares.items() for path in upload(
        store, name, share, "all.pcapng" if name == "b" else "all.pcap", rotate_size="200K"))
    assert sum(each.startswith("site/a/") for each in store.keys()) > 1000
    source = capture(records)
    for expression in ["host 10.3.7.1 or port 4000", "udp[0:2] & 63 = 5"]:
        pcap.assert_same(extract(store, expression).found.records,
                         tcpdump.select(source, expression).records)

    (name,) = conversations.by_tshark(capture(records[8000:8004]))
    before = store.transferred_bytes()
    assert extract(store, "--community-id", name).found.records == records[8000:8004]
    assert store.transferred_bytes() - before < 0.05 * stored


@pytest.mark.races
@pytest.mark.parametrize("path", ["all.pcap", "all.pcapng.zst"])
def test_conversations_are_merged_with_an_interface_for_each_sensor(store, capture, path):
    records, _ = conversations.traffic(2, 1800)
    expected = conversations.by_tshark(capture(records))
    for at, sensor in enumerate("ab"):
        upload(store, sensor, records[at::2], path, rotate_size="1G")
    ids = sorted(expected)[:60]
    found = extract(store, "--pcapng", *(f"--community-id={each}" for each in ids)).found
    places = sorted(at for each in ids for at in expected[each])
    pcap.assert_same(found.records, [records[at] for at in places])
    assert [each.interface.name[0] for each in found.packets] == ["ab"[at % 2] for at in places]
    assert extract(store, "--sensor", "b").found.records == records[1::2]
    assert extract(store, "--inner", "host 192.0.2.99").found.records == []
    assert len(extract(store, "--count", 3).found.records) == 3


def test_it_lists_by_time_and_finds_a_file_that_began_long_before(store):
    records = [each._replace(time_ns=pcap.START_NS + at * HOUR_NS // 20)
               for at, each in enumerate(numbered(1000))]
    upload(store, "brief", records[::2], rotate_size="5K")
    upload(store, "long", records[1::2], rotate_size="1G")
    for first, end in [(0, 1), (503, 530), (998, 999)]:
        run = extract(store, "--from", epoch(records[first].time_ns), "--to",
                      epoch(records[end].time_ns))
        assert run.found.records == records[first:end]
        assert int(re.search(r"in (\d+) files", run.stderr)[1]) <= 6
    assert extract(store, "--to", "2000-01-01").found.records == []


def test_a_missing_or_damaged_object_is_named(store):
    records = numbered(600)
    paths = upload(store, "a", records, rotate_size="100K")
    keys = store.files()
    indexes = [each for each in store.keys() if each.endswith(".idx")]
    store.ask("DELETE", indexes[0])
    store.ask("PUT", indexes[1], body=store.ask("GET", indexes[1]).replace(b"\0\0\0", b"\0\1\0", 9))
    run = extract(store, status=1)
    assert run.found.records == records and run.stderr.count("for want of its index") == 2

    store.ask("DELETE", keys[2])
    store.ask("PUT", keys[3], body=paths[3].read_bytes()[:-1016])
    for at in (0, 4):
        store.ask("PUT", keys[at], body=paths[at].read_bytes()[:-1] + b"!")
    run = extract(store, status=1)
    assert run.found.records == recordings.records([paths[1], paths[5]])
    for at, cause in [(0, "damaged"), (2, "missing"), (3, "damaged"), (4, "damaged")]:
        assert re.search(f"error: .*s3://packets/{keys[at]}.* is {cause}", run.stderr)


@pytest.mark.parametrize("gone", [[0], [2, 3], [5], range(6)])
@pytest.mark.parametrize("step_ns", [10**7, HOUR_NS // 50], ids=["brief", "long"])
def test_a_file_that_was_deleted_with_its_index_is_named(store, gone, step_ns):
    records = [each._replace(time_ns=pcap.START_NS + step_ns * at)
               for at, each in enumerate(numbered(600))]
    paths = upload(store, "a", records, rotate_size="100K")
    folders = {key.rsplit("/", 1)[1]: key.rsplit("/", 1)[0] for key in store.files()}
    deleted = [folders[paths[at].name] for at in gone]
    for key in store.keys():
        if key.rsplit("/", 1)[0] in deleted:
            store.ask("DELETE", key)
    run = extract(store, status=1)
    assert run.found.records == recordings.records(
        [path for at, path in enumerate(paths) if at not in gone])
    assert re.findall(r"error: .* s3://packets/(\S+)/ are missing", run.stderr) == deleted

    middle = recordings.records([paths[gone[0]]])[40].time_ns
    run = extract(store, "--from", epoch(middle), "--to", epoch(middle + 1), status=1)
    assert deleted[0] in run.stderr
    status = int(len(gone) == len(paths))
    later = epoch(records[-1].time_ns + HOUR_NS)
    assert "are missing" not in extract(store, "--from", later, status=status).stderr

    for folder in deleted:
        store.ask("DELETE", folder.replace("site/a/", "site/a/receipts/"))
    assert "are missing" not in extract(store, status=status).stderr


@pytest.mark.parametrize("survivor", ["file", "index", "receipt"])
@pytest.mark.parametrize("stored_at, expires_in_s, status", [
    ("12:00", -60, 0), ("12:00", 3600, 1), ("00:00", 3600, 0), ("00:00", 90000, 1)])
def test_what_a_lifecycle_rule_is_deleting_is_not_lost(store, survivor, stored_at, expires_in_s,
                                                       status):
    """The relay tells of the rule as Amazon does, since MinIO would delete the survivor at once."""
    paths = upload(store, "a", numbered(200), rotate_size="100K")
    for key in store.keys():
        if paths[0].name in key and survivor != ("index" if key.endswith(".idx") else "file"):
            store.ask("DELETE", key)
    expiry = formatdate(time.time() + expires_in_s, usegmt=True)
    headers = (f"Last-Modified: Tue, 01 Dec 2026 {stored_at}:01 GMT\r\n"
               f'X-Amz-Expiration: expiry-date="{expiry}", rule-id="old"')
    store.relay(on_reply=lambda piece: re.sub(rb"Last-Modified: [^\r]*", headers.encode(), piece))
    run = extract(store, status=status)
    assert run.found.records == recordings.records(paths[survivor != "file":])
    assert (" missing" if status else "just expired") in run.stderr


def test_an_index_that_is_on_its_way_is_waited_for(store):
    upload(store, "a", records := numbered(3), rotate_size="1G")
    listings = []

    def hide_it_at_first(piece):
        listings.extend([True] * (b"/.all" in piece))
        return piece.replace(b"/.all", b"//all") if len(listings) == 1 else piece

    store.relay(lambda piece: piece.replace(b"Encoding: gzip", b"Encoding: none"), hide_it_at_first)
    assert extract(store).found.records == records and len(listings) == 2


def test_an_odd_prefix_and_name_and_a_sensors_tunnel_ports(store):
    place = "s3://packets/a b+c&d=%2F/ø/"
    inside = mirrors.in_vxlan(Conversation().say(0).frame)
    frames = [inside[:36] + struct.pack("!H", 4788) + inside[38:]] * 2
    upload(store, "a", frames, "all ?#&.pcap", dict(tunnel_ports=dict(vxlan=[4788])), upload=place,
           rotate_size="100")
    assert all(each.startswith("a b+c&d=%2F/ø/a/") for each in store.keys())
    for missing, index in enumerate(each for each in store.keys() if each.endswith(".idx")):
        run = extract(store, "--inner", "tcp port 80", place=place[:-1], status=missing)
        assert [each.data for each in run.found.records] == frames
        store.ask("DELETE", index)
    assert "tunnel_ports" in extract(store, "--inner", "tcp", place=place, status=1).stderr


def test_two_sensors_with_other_clocks_and_links_both_give_a_datagram(store, capture):
    parts = [each.frame for each in Conversation(1, UDP).fragments(0, 7, [bytes(16)] * 2)]
    (name,) = conversations.by_tshark(capture(parts))
    for sensor, skew_ms, cut in [("a", 0, 14), ("b", 15, 0)]:
        source = capture([pcap.Record(pcap.START_NS + (skew_ms + 30 * at) * flows.MS,
                                      len(each) - cut, each[cut:])
                          for at, each in enumerate(parts)],
                         link_type=101 if cut else pcap.ETHERNET)
        record(Service(store.gpucap), store, source, sensor=sensor, **uploading(f"{sensor}.pcap"))
    assert len(extract(store, "--pcapng", "--community-id", name).found.records) == 4
    assert len(extract(store, "--pcapng", "not ether host 2:2:2:2:2:2").found.records) == 2


def test_a_wrong_place_is_no_empty_answer(store):
    (first,) = numbered(1)
    upload(store, "a", [first])
    upload(store, "a", [first, first._replace(time_ns=first.time_ns + 2 * HOUR_NS)])
    for place, arguments, complaint in [
            ("s3://packets", [], "has no sensor's uploads"), ("s3://other", [], "NoSuchBucket"),
            (PLACE + "/a", [], "has no sensor's uploads"), (PLACE, ["--sensor=b"], 'a sensor "b"')]:
        assert complaint in extract(store, *arguments, place=place, status=1).stderr
    store.kill()
    assert f"cannot list {PLACE}" in extract(store, status=1).stderr


def test_a_failed_request_is_tried_again(store):
    upload(store, "a", records := numbered(300), rotate_size="100K")
    replies = iter(range(1000))
    store.relay(on_reply=lambda piece: piece.replace(b"HTTP/1.1 206", b"HTTP/1.1 503", 1)
                if piece.startswith(b"HTTP/1.1 206") and next(replies) in (0, 5) else piece)
    assert extract(store).found.records == records and next(replies) > 7


def test_progress_is_shown_on_a_terminal_only(store, cleanup):
    upload(store, "a", numbered(300), rotate_size="100K")
    assert "%" not in extract(store).stderr
    screen, terminal = (cleanup.enter_context(open(fd, "r+b", 0)) for fd in pty.openpty())
    subprocess.run([*store.namespace.prefix, BIN / "gpucapctl", "extract", PLACE, "-w", os.devnull],
                   stderr=terminal, env=store.gpucap.environment, check=True, timeout=60)
    assert re.search(rb"\d+%, \d+ of \d+ KiB fetched", screen.read(65536))


def test_the_guides_hunt(store, tmp_path):
    made = [Conversation(at, hosts=(f"10.0.1.{at % 5}", "10.0.0.2")).say(0) for at in range(20)]
    upload(store, "a", [each.frame for each in flows.numbered(made)])
    lists.write(tmp_path / "new-feed.txt", ["10.0.1.3"])
    command = guides.block(guides.read("hunt"), "gpucapctl extract s3:")
    store.gpucap.environment["PATH"] = f"{BIN}:{os.environ['PATH']}"
    Run(store.gpucap, [*store.namespace.prefix, "bash", "-o", "pipefail", "-c",
                       command.replace("-7d", "1970-01-02")]).finish()
    assert flows.numbers(recordings.frames([tmp_path / "past.pcapng"])) == [3, 8, 13, 18]
