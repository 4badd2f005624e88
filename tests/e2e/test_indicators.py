"""Indicators that only a reassembled message shows: URLs, JA3, JA4 and certificates."""

import hashlib
import random
import struct

import pytest

from support import corpus, dissect, flows, hellos, lists, names, pcap, tshark
from support.feeds import get
from support.flows import Conversation
from support.names import extension, sized
from support.packets import UDP


def words(text):
    return bytes.fromhex(text.replace(",", ""))


# The example of JA4's specification, with GREASE added.
SUITES = words("0a0a,1301,1302,1303,c02b,c02f,c02c,c030,cca9,cca8,c013,c014,009c,009d,002f,0035")
TYPES = words("1a1a,001b,0000,0033,0010,4469,0017,002d,000d,0005,"
              "0023,0012,002b,ff01,000b,000a,0015")
SIGNATURES = words("0403,0804,0401,0503,0805,0501,0806,0601")
GOOGLE_QUIC = "0x54303530"
JA4 = "t13d1516h2_8daaf6152771_e5627efa2ab1"


def hello(signatures=SIGNATURES, protocol=b"h2"):
    bodies = {0: sized(2, b"\0" + sized(2, b"a.example")), 13: sized(2, signatures),
              16: sized(2, sized(1, protocol) + sized(1, b"x")),
              43: sized(1, words("2a2a03030304")),
              10: sized(2, words("3a3a001d0017")), 11: sized(1, b"\0"), 21: bytes(1500)}
    return names.hello(b"".join(extension(kind, bodies.get(kind, b""))
                                for (kind,) in struct.iter_unpack("!H", TYPES)), suites=SUITES)


def entries(service, traffic, lines):
    """{a packet's place: the entry that it matches}"""
    found = lists.judge(service, [each.frame for each in traffic],
                        dict(hits=dict(indicators=lines)))
    return {index: item["entry"] for index, (item,) in found["hits"].items()}


def in_parts(talk, side, text, size):
    return [talk.say(side, text[at:at + size]) for at in range(0, len(text), size)]


@pytest.mark.conformance
def test_ja4_is_that_of_its_specification(service, backend):
    variants = {JA4: hello(), "t13d1516h2_8daaf6152771_6d807ffa2a79": hello(b""),
                JA4.replace("h2", "ad"): hello(protocol=b"\xab\xcd"),
                JA4.replace("h2", "h1"): hello(protocol=b"http/1.1")}
    traffic = [Conversation(1000 + at).say(0, each)
               for at, each in enumerate([*variants.values(), hello(SIGNATURES[::-1])])]
    split, quic = Conversation(2000), Conversation(2001, UDP, server_port=443)
    traffic += [split.open()[0], *in_parts(split, 0, hello(), 1000)[::-1],
                quic.say(0, hellos.initial(hellos.crypto(hello()[5:], 900))),
                quic.say(0, hellos.initial(hellos.crypto(hello()[5:], 0, 900), number=1))]
    assert entries(service, traffic, [*variants, "q" + JA4[1:]]) == dict(enumerate(variants)) | {
        7: JA4, 9: "q" + JA4[1:]}


def random_hello(rng):
    """Returns it, its JA3 and its JA4."""
    def draw(*counts):
        return [rng.choice([rng.randrange(44, 10 ** rng.randrange(2, 6)) % 65536, 65535, 32768,
                            rng.randrange(16) * 0x1010 + 0x0a0a])
                for _ in range(rng.choice(counts))]

    def packed(values):
        return struct.pack(f"!{len(values)}H", *values)

    def real(values):
        return [each for each in values if each != (each & 0xf0) * 0x101 + 0x0a0a]

    def digits(values):
        return ",".join(f"{each:04x}" for each in values)

    def short_hash(text):
        return hashlib.sha256(text.encode()).hexdigest()[:12] if text else "0" * 12

    suites, groups, signatures, types = (draw(0, 1, 8, 9, 40, 170, 300) for _ in range(4))
    types = [each for each in types if each > 43] + [10, 11, 13]
    formats = rng.randbytes(rng.choice([0, 3, 255]))
    bodies = {10: sized(2, packed(groups)), 11: sized(1, formats), 13: sized(2, packed(signatures))}
    message = names.hello(b"".join(extension(kind, bodies.get(kind, b"")) for kind in types),
                          suites=packed(suites))
    suites, groups, signatures, types = map(real, (suites, groups, signatures, types))
    ja3 = ",".join("-".join(map(str, each)) for each in ([771], suites, types, groups, formats))
    return message, hashlib.md5(ja3.encode()).hexdigest(), "_".join([
        f"t12i{min(len(suites), 99):02}{min(len(types), 99):02}00",
        short_hash(digits(sorted(suites))),
        short_hash("_".join(filter(None, [digits(sorted(types)), digits(signatures)])))])


def test_fingerprints_of_long_empty_and_repeated_fields(service):
    rng = random.Random(1)
    messages, *kinds = zip(*(random_hello(rng) for _ in range(200)))
    traffic = [Conversation(1000 + at).say(0, each) for at, each in enumerate(messages)]
    for fingerprints in kinds:
        assert entries(service, traffic, [*fingerprints]) == dict(enumerate(fingerprints))


def test_a_certificate_in_clear(service, backend):
    def message(kind, body):
        return bytes([kind]) + sized(3, body)

    leaf, issuer, other = (bytes([0x30, number]) * 600 for number in range(3))
    traffic = []
    for port, chain in enumerate([[leaf, other], [other, issuer], [other]], 1000):
        talk = Conversation(port, server_port=443)
        flight = hellos.records(message(2, b"\3\3" + bytes(33) + words("c02f00")) + message(
            11, sized(3, b"".join(sized(3, each) for each in chain))), 700)
        traffic += [*talk.open(), talk.say(0, hello()), *in_parts(talk, 1, flight, 1400)]
    listed = [hashlib.sha1(leaf).hexdigest(), hashlib.sha1(issuer).digest().hex(":").upper()]
    assert entries(service, traffic, listed) == {4: listed[0], 11: listed[1]}


def test_a_url_is_a_host_and_a_path(service, backend):
    listed = ["https://me@A.example:8080/Get%20it#top", "b.example/x?id=1", "http://192.0.2.9/",
              "http://[2001:db8::1]:81/six"]
    requests = {
        get(b"a.EXAMPLE.:80", b"/Get%20it"): 0, get(b"a.example", b"/%47et%20it?any"): 0,
        get(b"c.example", b"http://b.example/x?id=1"): 1, get(b"192.0.2.9:81", b"/"): 2,
        get(b"[2001:db8::1]", b"/six"): 3, get(b"a.example", b"/") +
        get(b"b.example", b"/x?id=1"): 1,
        get(b"a.example", b"/get%20it"): None, get(b"a.example", b"/Get%20it/more"): None,
        get(b"www.a.example", b"/Get%20it"): None, get(b"b.example", b"/x?id=12"): None,
        get(b"b.example", b"/x"): None, get(b"c.example\r\nReferer: http://192.0.2.9/", b"/"): None,
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + sized(
            3, block := b"\x82\x44" + sized(1, b"/x?id=1") + b"\x41" + sized(1, b"b.example")
        )[:3] + struct.pack("!BBI", 1, 4, 1) + block: 1}
    whole = [Conversation(1000 + at).say(0, each) for at, each in enumerate(requests)]
    expected = {at: listed[each] for at, each in enumerate(requests.values()) if each is not None}
    assert entries(service, whole, listed) == expected
    talks = [Conversation(1000 + at) for at in range(len(requests))]
    traffic = [each for talk, text in zip(talks, requests)
               for each in [talk.open()[0], *in_parts(talk, 0, text, 3)]]
    assert [(traffic[at].key, entry) for at, entry in sorted(entries(service, traffic,
                                                                     listed).items())] == [
        (talks[at].key, entry) for at, entry in expected.items()]


def test_an_address_with_a_port_holds_both_ways_and_in_tunnels(service, backend):
    talk, inner = (Conversation(5000, protocol, server_port=8443) for protocol in (6, UDP))
    inner.wrap = flows.in_vxlan
    traffic = [talk.say(0), talk.say(1), inner.say(1), Conversation(8443, server_port=5000).say(0)]
    assert list(entries(service, traffic, ["10.0.0.2:8443"])) == [0, 1, 2]


@pytest.mark.parametrize("source", ["corpus", "real"])
def test_ja3_is_tsharks(service, capture, source):
    count = 0
    for link_type, frames in (corpus.frames_by_link() if source == "corpus" else {
            pcap.ETHERNET: pcap.frames(corpus.real("traffic.pcap"))}).items():
        if link_type not in dissect.LINKS:
            continue
        seen = tshark.fields(capture(frames, link_type=link_type), "tls.handshake.ja3", "icmp.type",
                             "tcp.port", "udp.port", "quic.version")
        theirs = {(frozenset((tcp or udp)[-2:]), each) for hashes, icmp, tcp, udp, quic in seen
                  for each in hashes if not icmp and GOOGLE_QUIC not in quic}
        if theirs:
            found = lists.judge(service, frames, dict(hits=dict(indicators=sorted(
                {each for _, each in theirs}))), link_type)["hits"]
            assert {(frozenset((seen[index][2] or seen[index][3])[-2:]), item["entry"])
                    for index, (item,) in found.items()} == theirs
            count += len(theirs)
    assert count
