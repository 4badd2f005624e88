"""Flows on a live port: reloads, stops, faults, and what is late and what is not."""

import os
import signal

import pytest

from support import pcap
from support.flows import BAD, Conversation, tell
from support.service import captures, rule


@pytest.fixture
def hits(iocs):
    """The settings for one rule that follows flows into hits.pcap."""
    return lambda **keys: dict(history_buffer="8M", captures=captures("hits"),
                               rules=[rule("hits", strings=iocs, flow=True) | keys])


def test_a_flow_survives_a_reload_that_keeps_its_rules_name(service, memif, backend, hits):
    talk = Conversation()
    service.start(memif, **hits())
    expected = tell(service, memif, talk.say(0, BAD))
    changed = hits(strings=None, match="port 1")
    changed["rules"].insert(0, dict(name="first", match="port 2", flow=True, to=["hits"]))
    service.reload(**changed)
    expected += tell(service, memif, talk.say(1, b"followed"))
    service.reload(**hits(name="renamed"))
    tell(service, memif, talk.say(1, b"not followed"))
    service.reload(**hits())
    tell(service, memif, talk.say(1, b"nor again"))
    service.stop()
    assert service.frames("hits") == expected


def test_a_cutoff_goes_on_counting_over_a_reload(service, memif, hits):
    talk = Conversation()
    service.start(memif, **hits(cutoff="1"))
    expected = tell(service, memif, talk.say(0, BAD.ljust(46)), talk.say(1))[:1]
    service.reload(**hits(cutoff="200"))
    expected += tell(service, memif, *(talk.say(0, bytes(46)) for _ in range(3)))[:1]
    assert service.stop().stats["rules"]["hits"]["cut_off"] == 3
    assert service.frames("hits") == expected


def test_a_flow_and_its_history_survive_the_worker(service, memif, backend, hits):
    talk = Conversation()
    service.start(memif, **hits(history="1h"))
    expected = tell(service, memif, *talk.open(), talk.say(0, BAD[:5]))
    os.kill(service.workers()[0], signal.SIGKILL)
    expected += tell(service, memif, talk.say(0, BAD[5:]), *talk.close())
    service.stop()
    assert service.frames("hits") == expected


def test_forwarding_does_not_wait_and_a_stop_flushes_the_capture(service, memif, second_memif,
                                                                 backend, hits):
    talk = Conversation()
    service.start(memif, second_memif, **hits(history="1h", to=["hits", "tap1"]))
    service.wait_for_link("tap1")
    frames = tell(service, memif, *talk.open(), talk.say(0, BAD), talk.say(1),
                  Conversation(40001).say(0))
    assert second_memif.receive(5) == frames[:5]
    stats = service.stats()
    assert (stats["kept"], stats["in_flight"], stats["destinations"]["hits"]["queued"]) == (5, 1, 5)
    assert service.frames("hits") == []
    assert service.stop().stats["filtered"] == 1
    assert service.frames("hits") == frames[:5]


def test_a_quiet_link_still_writes_its_history_and_forgets_its_flows(service, memif, hits):
    talk = Conversation()
    service.start(memif, flow_timeout="1s", **hits(history="500ms"))
    traffic = [*talk.open(), talk.say(0, BAD), Conversation(40001).say(0)]
    service.deliver(memif, [each.frame for each in traffic])
    assert service.frames("hits") == [each.frame for each in traffic[:4]]
    stats = service.wait_for_stats(lambda stats: not stats["flows"]["tracked"], "an empty table")
    assert stats["history"]["used_bytes"] == stats["flows"]["evictions"] == 0


def test_status_shows_the_reach(service, memif, hits):
    service.start(memif, **hits(history="1h") | dict(history_buffer="1M"))
    service.wait_for_stats(lambda stats: stats["history"]["reach_seconds"] > 1, "a second")
    for _ in range(3):
        tell(service, memif, *(Conversation().say(0, bytes(1400)) for _ in range(800)))
    stats = service.stats()
    assert stats["history"]["used_bytes"] == stats["history"]["size_bytes"] == 2**20
    assert stats["history"]["wanted_seconds"] == 3600 and stats["filtered"] > 1000
    assert " s of 3600 s" in service.ctl("status").stdout.decode()


def test_history_comes_and_goes_with_reloads_in_a_stream(service, memif, backend, hits):
    """Every packet belongs to one followed flow, so the file must have them all, in order."""
    talk = Conversation()
    service.start(memif, **hits())
    expected = tell(service, memif, talk.say(0, BAD))
    for history in ["1h", "20ms", None, "1h", None, "1h"]:
        service.write(**hits(history=history))
        reload = service.start_ctl("reload")
        while reload.process.poll() is None:
            frames = [talk.say(1, b"more").frame for _ in range(20)]
            memif.send(frames, gap_us=200)
            expected += frames
        reload.finish()
    service.wait_for_stats(lambda stats: stats["kept"] == len(expected), "every packet")
    service.stop()
    pcap.assert_same(service.frames("hits"), expected)


def test_a_capture_that_a_reload_removes_gets_what_waited(service, memif, hits):
    talk = Conversation()
    service.start(memif, **hits(history="1h"))
    expected = tell(service, memif, *talk.open(), talk.say(0, BAD))
    service.reload(captures=captures("other"), rules=[rule("other")])
    service.run.wait_for_records(service.folder / "hits.pcap", len(expected))
    assert service.settle(len(expected))["kept"] == len(expected)
    assert service.frames("hits") == expected


def test_from_bounds_a_flow(service, memif, second_memif, hits):
    talk = Conversation()
    settings = hits(history="1h", **{"from": ["tap"]})
    settings["captures"] += captures("both")
    settings["rules"].append(settings["rules"][0] | {"name": "both", "to": ["both"], "from": None})
    service.start(memif, second_memif, **settings)
    frames = [tell(service, link, talk.say(side, text))[0] for link, side, text in [
        (second_memif, 1, b"before"), (memif, 0, BAD), (second_memif, 1, b"after"),
        (memif, 0, b"")]]
    service.stop()
    assert (service.frames("hits"), service.frames("both")) == (frames[1::2], frames)


@pytest.mark.parametrize("key, value", [("max_flows", 5000), ("history_buffer", "4M")])
def test_a_bound_that_is_in_use_needs_a_restart(service, memif, hits, key, value):
    service.start(memif, **hits(flow=False))
    service.reload(**hits(history="1s") | {key: value})
    answer = service.try_reload(**hits(history="1s"))
    assert not answer["ok"] and f'"{key}" needs a restart' in answer["error"]


def test_an_event_with_history_names_only_its_capture(service, memif, hits):
    rotating = [dict(name="hits", path="hits.pcap", rotate_size="1M")]
    service.start(memif, **hits(history="50ms", event=True) | dict(captures=rotating))
    for count in (1, 2):
        tell(service, memif, Conversation(count).say(0, BAD))
        service.wait_for_stats(lambda stats: stats["destinations"]["hits"]["sent"] == count, "it")
        service.ctl("rotate")
    service.stop()
    assert [(event["capture"], event.get("file")) for event in service.events("match")] == [
        ("hits", None)] * 2


@pytest.mark.parametrize("change", [dict(keep_time="2h"), dict(name="renamed", path="new.pcap")],
                         ids=str)
def test_history_survives_a_reload_that_changes_its_capture(service, memif, backend, hits, change):
    def settings(**keys):
        capture = dict(name="hits", path="hits.pcap", rotate_size="1M", keep_time="1h") | keys
        return hits(history="1h", to=[capture["name"]]) | dict(captures=[capture])

    early, talk = Conversation(40001), Conversation()
    service.start(memif, **settings())
    expected = tell(service, memif, *(talk.say(0, b"before") for _ in range(50)), early.say(0, BAD),
                    *(talk.say(1, b"before") for _ in range(50)))
    service.reload(**settings(**change))
    expected += tell(service, memif, talk.say(0, BAD), *(talk.say(1) for _ in range(10)))
    stats = service.stop().stats
    if "name" in change:
        expected.insert(0, expected.pop(50))
    assert [each.data for path in sorted(service.folder.glob("*_0*.pcap"))
            for each in pcap.records(path)] == expected
    assert stats["rules"]["hits"]["short_histories"] == 0
    assert all(each["queued"] == 0 for each in stats["destinations"].values())


def test_history_goes_through_a_stream_of_changes_to_its_capture(service, memif, hits):
    def settings(hours):
        return hits(history="1h") | dict(captures=[
            dict(name="hits", path="hits.pcap", rotate_size="1M", keep_time=f"{hours}h")])

    talks = [Conversation(port) for port in range(1000, 1020)]
    service.start(memif, **settings(1))
    expected = []
    for hours, matching in enumerate(talks[:5], 2):
        service.write(**settings(hours))
        reload = service.start_ctl("reload")
        while reload.process.poll() is None:
            frames = [talk.say(0, BAD if talk is matching else b"more").frame for talk in talks]
            memif.send(frames, gap_us=200)
            expected += frames
        reload.finish()
    service.wait_for_stats(lambda stats: stats["received"] == len(expected), "every packet")
    expected += tell(service, memif, *(talk.say(1, BAD) for talk in talks))
    assert service.stop().stats["destinations"]["hits"]["sent"] == len(expected)
    pcap.assert_same([each.data for path in sorted(service.folder.glob("hits-*"))
                      for each in pcap.records(path)], expected)


@pytest.mark.parametrize("name, rate", [("veth", "the line rate of 10 Gbit/s\n"),
                                        ("memif", "10 Gbit/s; the line rate is not known\n")])
def test_the_start_says_how_long_the_history_buffer_lasts(request, service, hits, name, rate):
    """8 MiB is 5,243 frames of 1,514 bytes, or 65,536 of 60. A veth pair claims 10 Gbit/s."""
    service.start(request.getfixturevalue(name), **hits(history="1s"))
    assert ("the history buffer holds 0.00645 s of full frames, or 0.0044 s of the smallest, at "
            + rate) in service.stop().stderr
