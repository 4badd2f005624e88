"""Runs many rules with lists over many packets at once, and compares with an oracle."""

import calendar
import functools
import json
import re
import time

from . import pcap
from .service import captures

KINDS = ["addresses", "domains", "strings", "regexes"]
MAX_ENTRY_BYTES = 255


def escape(string):
    """The line that lists a string."""
    return "".join(chr(byte) if 32 < byte < 127 and byte not in b"\\#" else f"\\x{byte:02x}"
                   for byte in string)


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


@functools.cache
def seconds_of(text):
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%S"))


def index_of(time_ns):
    """Undoes the numbering of pcap.as_records."""
    return (time_ns - pcap.START_NS) // 1000


def index_of_event(event):
    return index_of(seconds_of(event["time"][:19]) * 10**9 + int(event["time"][20:29]))


def matches(service, rules):
    """{rule: {a packet's index: its event's `matched`}}"""
    found = {name: {} for name in rules}
    for line in service.events_path.read_text(encoding="utf-8").split("\n")[:-1]:
        event = json.loads(line)
        assert event["type"] == "match", event
        index = index_of_event(event)
        assert index not in found[event["rule"]], event
        found[event["rule"]][index] = event.get("matched", [])
    service.events_path.unlink()
    return found


def judge(service, frames, rules, link_type=pcap.ETHERNET):
    """`rules` is {name: keys}, where a list is a path or its lines. Returns as `matches` does.

    The first few rules also write captures, which must hold the packets of their events. Any other
    back end must give the very events that the CPU's gives."""
    def stored(key, value):
        is_lines = key in [*KINDS, "indicators"] and isinstance(value, list)
        return write(service.gpucap.unique_path(key, ".txt"), value) if is_lines else value

    source = pcap.write(service.gpucap.unique_path("in", ".pcap"), frames, link_type=link_type)
    written = list(rules)[:4]
    settings = [dict(name=name, event=True, to=[name] if name in written else None) |
                {key: stored(key, value) for key, value in keys.items()}
                for name, keys in rules.items()]
    results = []
    for backend in dict.fromkeys(["cpu", service.gpucap.backend]):
        run = service.read(source, backend=backend, buffer="64M", rules=settings,
                           captures=captures(*written, unbuffered=False))
        results.append(found := matches(service, rules))
        assert (run.stats["received"], run.stats["worker_faults"]) == (len(frames), 0)
        for name in rules:
            assert run.stats["rules"][name]["packets"] == len(found[name]), name
        for name in written:
            kept = pcap.records(service.folder / f"{name}.pcap")
            pcap.assert_same([index_of(each.time_ns) for each in kept], sorted(found[name]), name)
    for name in rules:
        assert_packets(results[-1][name], results[0][name], frames, f"{name}, against the CPU")
        assert results[-1][name] == results[0][name], name
    return results[-1]


def assert_packets(actual, expected, shown, what):
    """Compares sets of indices. `shown` has what to print of each packet."""
    wrong = sorted(set(actual) ^ set(expected))
    if wrong:
        index = wrong[0]
        raise AssertionError(
            f"{what}: {len(wrong)} packets are wrong, with {len(expected)} to match. Number "
            f"{index} was {'matched' if index in actual else 'missed'}: {shown[index]!r:.900}")


def assert_entries(actual, allowed, kind, lines, shown, what):
    """For a rule with one list. `allowed` has, for each packet, the indices of the lines that its
    event may name; with none, it must not match."""
    assert_packets(actual, [index for index, each in enumerate(allowed) if each], shown, what)
    for index, (item,) in actual.items():
        assert item["line"] - 1 in allowed[index], f"{what}: {item} for {shown[index]!r:.900}"
        entry = lines[item["line"] - 1][:MAX_ENTRY_BYTES]
        assert item == dict(list=kind, line=item["line"], entry=entry), what


def points_at(message, path, line):
    return re.search(rf"{re.escape(path.name)}:{line}\b", message)
