"""The datapath with helpers, which share bursts that are large enough. Any host is made to seem to
have the cores for them, and the worker is held up to make such bursts."""

import json
from pathlib import Path

import pytest

from support import conversations, mirrors, packets, pcap, preload, processes, recordings
from support.flows import BAD, Conversation, numbered
from support.programs import BIN, Run, dropped
from support.service import captures, rule

pytestmark = pytest.mark.races


def start(service, *links, **keys):
    service.use(*links)
    service.write(buffer="64M", filter_timeout="60s", event_rate=10_000, **keys)
    run = service.launch(prefix=preload.prefix(service.folder, "many_cores"))
    run.wait_for_message("listening on")
    for link in links:
        link.connect()
    service.wait_for(lambda: "helper" in processes.thread_names(run.pid), "the helpers")


def deliver_at_once(service, link, frames):
    with service.held_up(len(frames)):
        link.send(frames)


@pytest.mark.parametrize("stripes", [1, 3])
def test_every_sink_gets_its_packets_in_order(service, memif, second_memif, tmp_path, stripes):
    frames = [packets.numbered(n, 64 + n % 300, port=53 if n % 101 == 0 else 9 + n % 2)
              for n in range(20_000)]
    start(service, memif, second_memif,
          captures=[dict(name="all", path="all.pcapng", comments=True, rotate_size="1M",
                         stripes=stripes), dict(name="odd", path="odd.pcap", snaplen=70)],
          rules=[rule("all"), rule("odd", match="port 10"),
                 dict(name="dns", match="port 53", event=True, to=["all", "tap1"])])
    service.wait_for_link("tap1")
    tail = service.start_ctl("tail", "--count", len(frames))
    service.wait_for_stats(lambda stats: stats["tail"]["readers"] == 1, "the reader")
    deliver_at_once(service, memif, frames)
    assert second_memif.receive(len(frames[::101])) == frames[::101]
    pcap.assert_same(tail.finish().stdout_frames, frames)
    stats = service.stop().stats
    assert (stats["kept"], dropped(stats), stats["late"]) == (len(frames), 0, 0)

    pcap.assert_same(service.frames("odd"),
                     [frame[:70] for n, frame in enumerate(frames) if n % 2 and n % 101])
    service.ctl("-c", service.path, "extract", "all", "-w", "whole.pcapng")
    whole = recordings.read(tmp_path / "whole.pcapng")
    pcap.assert_same([record.data for record in whole.records], frames)
    assert [each.comment for each in whole.packets] == [
        "all" if n % 101 else "all, dns" for n in range(len(frames))]
    events = service.events("match")
    contents = {name: recordings.frames([Path(name)]) for name in {e["file"] for e in events}}
    assert len(events) == len(frames[::101])
    assert all(frame in contents[event["file"]] for frame, event in zip(frames[::101], events))


@pytest.mark.parametrize("more", [["--vxlan", "--strip", "--dedup=10ms"], ["--transmit-queues=2"],
                                  ["--follow=udp port 53", "--tail"]])
def test_a_groups_ports_get_their_packets_in_order(gpucap, more):
    """The benchmark floods the datapath, and compares each packet that reaches a port."""
    run = Run(gpucap, [*preload.prefix(gpucap.folder, "many_cores"), BIN / "gpucap-bench", "--json",
                       "--backend=cpu", "--buffer=16M", "--frames=1000", "--size=imix",
                       "--queues=2", "--flows=5000", "--rate=max", "--duration=200ms", "--forward",
                       "--balance", *more, "ip"]).finish()
    report = json.loads(run.stdout)
    assert report["kept"] == report["expected_kept"] and report["checked"]["at_port"] > 0


@pytest.mark.parametrize("history", [None, "1h"])
def test_flows_are_followed_beside_a_plain_rule(service, memif, iocs, history):
    """Of 400 conversations, every third has a string in its twentieth packet."""
    talks = [Conversation(20_000 + number) for number in range(400)]
    turns = [(turn, number) for turn in range(40) for number in range(len(talks))]
    frames = [each.frame for each in numbered(
        [talks[number].say(turn % 2, BAD if turn == 20 and number % 3 == 0 else b"words")
         for turn, number in turns])]
    start(service, memif, history_buffer="64M",
          captures=[dict(name=name, path=f"{name}.pcap") for name in ("hits", "all")],
          rules=[rule("hits", strings=iocs, flow=True, history=history), rule("all")])
    deliver_at_once(service, memif, frames)
    assert dropped(service.stop().stats) == 0
    pcap.assert_same(service.frames("all"), frames)
    pcap.assert_same(service.frames("hits"), [frame for frame, (turn, number) in zip(frames, turns)
                                              if number % 3 == 0 and (history or turn >= 20)])


def test_a_tunnels_fragments_are_joined_for_captures_and_ports(service, memif, second_memif):
    traffic, frames = conversations.in_fragmented_tunnels(5, 5000)
    members = ["a", "out"]
    start(service, memif, second_memif, captures=captures("all", "a", strip=True),
          ports=[dict(name="tap", device=memif.device),
                 dict(name="out", device=second_memif.device, receive=False, strip=True)],
          groups=[dict(name="ids", members=members)], rules=[dict(name="all", to=["all", "ids"])])
    service.wait_for_link("out")
    deliver_at_once(service, memif, frames)
    shares = [[each.frame for each in traffic if mirrors.member(each.key, members) == name]
              for name in members]
    pcap.assert_same(second_memif.receive(len(shares[1])), shares[1])
    assert not dropped(service.stop().stats)
    pcap.assert_same(service.frames("a"), shares[0])
    pcap.assert_same(service.frames("all"), [each.frame for each in traffic])
