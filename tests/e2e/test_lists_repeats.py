"""Strings that repeat or overlap, on traffic that nearly matches them at every place.

A search whose cost grows with the strings' length takes a hundred times as long here, and so
meets the filter's timeout or the limit on CPU time."""

import itertools
import random

import pytest

from support import lists, packets, pcap, repeats
from support.flows import Conversation
from support.service import captures, rule

LARGEST_PAYLOAD_BYTES = 262_144 - 14
CPU_LIMIT = ["prlimit", "--cpu=4"]


def write_list(path, strings):
    return lists.write(path, map(lists.escape, strings))


def carrying(payload):
    return packets.ethernet(0x88B5, payload)


@pytest.mark.parametrize("size", [256, 1000])
def test_each_kind_is_found_and_its_near_misses_are_not(service, backend, size):
    rng = random.Random(size)
    cases = repeats.hard_lists(size)
    payloads = []
    for strings, text in cases.values():
        near = repeats.cycled(text, 9000)
        payloads += [near, near.upper()]
        for place in 0, rng.randrange(9000), 9000:
            payloads.append(near[:place] + rng.choice(strings) + near[place:])
    rules = {f"rule{number}": dict(strings=list(map(lists.escape, strings[:150] + strings[-50:])),
                                   nocase=number % 2 == 1)
             for number, (strings, _) in enumerate(cases.values())}
    found = lists.judge(service, list(map(carrying, payloads)), rules)
    for (name, keys), (strings, _) in zip(rules.items(), cases.values()):
        fold = bytes.lower if keys["nocase"] else bytes
        needles = list(map(fold, strings[:150] + strings[-50:]))
        allowed = [{index for index, needle in enumerate(needles) if needle in payload}
                   for payload in map(fold, payloads)]
        lists.assert_entries(found[name], allowed, "strings", keys["strings"], payloads, name)


@pytest.mark.parametrize("name, size", [
    ("zeros", 4096), ("period 2", 4096), ("prefixes", 4096), ("shared end", 256)])
def test_near_misses_do_not_time_out(gpucap, backend, capture, tmp_path, name, size):
    """The last frame's event repeats the search in the daemon."""
    strings, text = repeats.hard_lists(size)[name]
    near = repeats.cycled(text, LARGEST_PAYLOAD_BYTES)
    frames = [carrying(near)] * 40 + [carrying(near[:-size - 1] + b"!" + strings[0])]
    run = gpucap.filter(capture(frames), "--strings", write_list(tmp_path / "list", strings),
                        "--nocase", "--events", "events", "--filter-timeout", "5s",
                        prefix=CPU_LIMIT if backend == "cpu" else [])
    pcap.assert_same([each.data for each in run.capture.records], frames[-1:])
    assert '"line":1,' in (tmp_path / "events").read_text().replace(" ", "")


@pytest.mark.parametrize("string, step, count, list_count", [
    (bytes(4000), 1400, 5000, 1), (b"ab" * 2048, 1, 16_000, 20),
    (repeats.noise(1, 4096), 1, 16_000, 40),
], ids=["full segments", "single bytes", "single bytes of an ordinary string"])
def test_near_misses_across_segments_take_little_time(service, capture, string, step, count,
                                                      list_count):
    talk = Conversation()
    text = repeats.cycled(string[:-1] + b"!", step * count) + b"!" + string
    frames = [talk.say(0, text[at:at + step]).frame for at in range(0, len(text), step)]
    service.write(captures=captures("hits"), rules=[
        dict(name=f"rule{number}", to=["hits"], flow=True,
             strings=write_list(service.folder / f"list{number}", [string]))
        for number in range(list_count)])
    service.launch("-r", capture(frames), prefix=CPU_LIMIT)
    service.finish()
    pcap.assert_same(service.frames("hits"), frames[-1:])


@pytest.mark.conformance
def test_each_segment_that_completes_a_string_meets_the_rule(service, backend):
    rng = random.Random(1)
    stem = repeats.noise(2, 300)
    named = dict(
        short=[stem[:size] for size in (5, 9, 12, 20, 32)],
        long=[stem[:size] for size in (31, 33, 34, 70, 300)] + [stem[40:140]],
        periodic=[b"ab" * 16, b"ab" * 60 + b"c", bytes(90), b"c" + bytes(33)])
    strings = sum(named.values(), [])
    frames, texts = [], []
    for port in range(60):
        talk = Conversation(port)
        text = b"".join(string[:rng.choice([len(string), rng.randrange(len(string))])]
                        for string in rng.choices(strings, k=8))
        sizes = rng.choices([1, 2, 7, 8, 30, 31, 32, 33, 100, 400][:3 + port % 8], k=len(text))
        for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0)):
            if start < len(text):
                frames.append(talk.say(port % 2, text[start:end]).frame)
                texts.append((text[:end], start))
    lines = {name: list(map(lists.escape, each)) for name, each in named.items()}
    source = pcap.write(service.folder / "in.pcap", frames)
    service.read(source, rules=[
        dict(name=name, event=True, flow=True, strings=write_list(service.folder / name, each))
        for name, each in named.items()])
    for name, found in lists.matches(service, named).items():
        allowed = [{index for index, string in enumerate(named[name])
                    if string in text[max(0, start - len(string) + 1):]} for text, start in texts]
        lists.assert_entries(found, allowed, "strings", lines[name], texts, name)


def test_a_long_string_is_found_across_a_reload_of_its_list(service, memif):
    string = b"ab" * 300 + b"c"
    path = write_list(service.folder / "list", [string])
    service.start(memif, captures=captures("hits"), rules=[rule("hits", strings=path, flow=True)])
    talk = Conversation()
    service.deliver(memif, [talk.say(0, b"ab" * 200).frame, talk.say(0, b"ab" * 200).frame])
    write_list(path, [b"ab" * 20 + b"d", bytes(100), string])
    service.reload()
    last = talk.say(0, b"c").frame
    service.deliver(memif, [last])
    assert service.frames("hits") == [last]
