"""Flows in public captures, against tshark's streams and Community IDs."""

import collections
import re

import pytest

from support import corpus, lists, pcap, recordings, tshark
from support.service import captures, rule

WITH_CONNECTIONS = [
    "zeek-bro.org.pcap", "zeek-wikipedia.pcap", "zeek-timestamp.pcap", "zeek-http-post-large.pcap",
    "ark-v6-http.pcap", "ark-mpls-basic.pcap", "ppp-raw_ip.pcap", "td-geneve.pcap",
    "zeek-gre-sample.pcap", "zeek-pppoe-over-qinq.pcap", "zeek-mixed-vlan-mpls.pcap",
    "zeek-vxlan-encapsulated-http.pcap", "zeek-gtp1_gn_normal_incl_fragmentation.pcap",
]
STRING_BYTES = 16


def connections(path):
    """Each stream's packets, and a string from its second half that is in no other packet."""
    records = pcap.records(path)
    places, payloads = collections.defaultdict(set), collections.defaultdict(list)
    # tshark gives a stream to a datagram's last fragment, or with no reassembly, to its first.
    for options in ([], ["-o", "ip.defragment:FALSE"]):
        dissected = tshark.fields(path, "tcp.stream", "tcp.payload", "ip.fragment", options=options)
        for place, (stream, payload, fragments) in enumerate(dissected):
            if stream:
                places[stream[-1]] |= {place, *(int(number) - 1 for number in fragments)}
            if payload and options:
                payloads[stream[-1]].append(bytes.fromhex(payload[-1]))
    for stream, texts in payloads.items():
        others = b"".join(each.data for at, each in enumerate(records) if at not in places[stream])
        strings = (text[at:at + STRING_BYTES] for text in texts[len(texts) // 2:]
                   for at in range(0, len(text) - STRING_BYTES, 8))
        if string := next((each for each in strings if each not in others), None):
            yield string, [records[place] for place in sorted(places[stream])]


@pytest.mark.parametrize("name", WITH_CONNECTIONS)
def test_a_string_gives_its_whole_connection(service, name):
    found = dict(enumerate(connections(corpus.path(name))))
    rules = [rule(f"c{number}", flow=True, history="1h",
                  strings=lists.write(service.folder / f"{number}.txt", [lists.escape(string)]))
             for number, (string, _) in found.items()]
    run = service.read(corpus.path(name), rules=rules, flow_timeout="1h",
                       captures=captures(*(each["name"] for each in rules)))
    for number, (_, expected) in found.items():
        pcap.assert_same(pcap.records(service.folder / f"c{number}.pcap"), expected)
    assert all(counts["flows"] == 1 for counts in run.stats["rules"].values())
    assert any(counts["from_history"] for counts in run.stats["rules"].values())


def test_the_options_give_what_tshark_writes(gpucap, backend, tmp_path):
    source = corpus.path("zeek-bro.org.pcap")
    string, _ = next(connections(source))
    run = gpucap.filter(source, "--strings", lists.write(tmp_path / "iocs", [lists.escape(string)]),
                        "--flow", "--history", "1m")
    stream = recordings.tool("tshark", "-r", "-", "-F", "pcap", "-w", "-", "tcp.stream == 0",
                             input=source.read_bytes()).stdout
    pcap.assert_same(run.capture.records, pcap.decode(stream).records)
    assert min(run.rule["from_history"], run.rule["followed"]) > 10


@pytest.mark.parametrize("name", ["ark-tls-split-client-hello.pcap",
                                  "zeek-chrome-1250-tls-x25519-kyber.pcap"])
def test_a_server_name_in_a_split_hello(gpucap, backend, tmp_path, name):
    source = corpus.path(name)
    ((server,),) = [names for _, names, _ in tshark.names(source) if names]
    run = gpucap.filter(source, "--domains", lists.write(tmp_path / "names", [server]), "--flow",
                        "--history", "1m")
    assert run.capture.records == pcap.records(source) and run.rule["packets"] == 1


@pytest.mark.parametrize("name", corpus.names())
def test_community_ids_are_tsharks(service, name):
    source = corpus.path(name)
    dissected = tshark.fields(
        source, "communityid", "frame.protocols", "ip.cur_rt", "ip.fragment", "ipv6.fragment",
        options=["--enable-protocol", "communityid", "--disable-protocol", "openflow", "-Y",
                 "frame.encap_type"])
    expected = {}
    for place, (ids, (layers,), source_route, *fragments) in enumerate(dissected):
        # tshark hashes a lone fragment without ports, and a source route's last address.
        if ids and not source_route and not re.search(":(ip|ipv6.fraghdr):data$", layers):
            places = [place] + [int(number) - 1 for number in sum(fragments, [])]
            expected |= dict.fromkeys(places, ids[-1])
    service.read(source, rules=[dict(name="all", event=True, flow=True)])
    events = service.events("match")
    assert len(events) == len(dissected)
    assert {place: events[place].get("community_id") for place in expected} == expected
