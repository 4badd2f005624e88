"""The parser and `domains` on the public captures: against tshark, and against the tests' own model
for a GPU host, which may have no tshark."""

import pytest

from support import corpus, dissect, lists, names, pcap, tshark


@pytest.fixture(scope="module")
def links():
    return corpus.frames_by_link()


def lists_of(known):
    """Each list has a share of the names, or their parents."""
    listable = sorted({name for each in known for name in each if names.is_listable(name)})
    named = {f"share{number}": listable[number::8] for number in range(8)}
    named["parents"] = sorted({name.split(".", 1)[-1] for name in listable})
    named["tops"] = sorted({name.split(".")[-1] for name in listable} | {"com", "net", "org"})
    return named


def assert_names_agree(service, frames, link_type, known):
    """For the packets that plainly hold a name. Returns how many of those match."""
    if not any(known) or link_type not in dissect.LINKS:
        return 0
    named = lists_of(known)
    found = lists.judge(service, frames, {name: dict(domains=each) for name, each in named.items()},
                        link_type)
    for name, lines in named.items():
        found[name] = {index: each for index, each in found[name].items() if known[index]}
        lists.assert_entries(found[name], names.narrowest(lines, known), "domains", lines, known,
                             name)
    return len(found["tops"])


def test_each_conversation_has_the_names_that_tshark_reassembles(service, capture, links):
    """tshark shows a name where its message ends, which may be in a later packet."""
    in_quic = 0
    for link_type in links.keys() & set(dissect.LINKS):
        source = capture(links[link_type], link_type=link_type)
        theirs = tshark.names(source)
        named = lists_of(each for _, each, _ in theirs)
        service.read(source, buffer="64M", rules=[
            dict(name=name, event=True, domains=lists.write(service.folder / name, lines))
            for name, lines in named.items()])
        ours = [(event["rule"], theirs[lists.index_of_event(event)][0], event["name"])
                for event in service.events("match")]
        service.events_path.unlink()
        assert {each[1:] for each in ours} <= {(ports, name) for ports, each, _ in theirs
                                               for name in each}
        for rule, lines in named.items():
            listed = names.narrowest(lines, [each for _, each, _ in theirs])
            told = {each[1:] for each in ours if each[0] == rule}
            for (ports, each, _), entries in zip(theirs, listed):
                assert not entries or told & {(ports, name) for name in each}, (ports, each)
        in_quic += sum(bool(each) and is_quic for _, each, is_quic in theirs)
    assert in_quic


def test_layers_and_names_are_tsharks(service, capture, links):
    tunnelled = with_names = 0
    for link_type, frames in links.items():
        theirs = tshark.dissect(capture(frames, link_type=link_type))
        ours = dissect.by_product(service.gpucap, frames, link_type)
        for frame, expected, layers in zip(frames, theirs, ours, strict=True):
            ports = (layers.source_port, layers.destination_port) if layers.transport else ()
            payload = layers.payload_of(frame[:expected.end]) if ports else b""
            assert (layers.ip, ports, payload) == expected[:3], frame[:120].hex()
            tunnelled += len(layers.ip) > 1
        known = [each.names for each in theirs]
        with_names += assert_names_agree(service, frames, link_type, known)
    assert tunnelled and with_names


def test_layers_and_names_are_the_models(service, backend, links):
    with_names = 0
    for link_type, frames in links.items():
        expected = [dissect.by_model(frame, link_type) for frame in frames]
        pcap.assert_same(dissect.by_product(service.gpucap, frames, link_type), expected)
        known = list(map(names.in_packet, frames, expected))
        with_names += assert_names_agree(service, frames, link_type, known)
    assert with_names
