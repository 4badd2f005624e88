"""Host names that need reassembly or decryption, in rules with no flow."""

import itertools
import random
import struct

import pytest

from support import flows, hellos, lists, packets, tshark
from support.flows import Conversation
from support.hellos import CHANGE_CIPHER_SPEC, crypto, dtls, dtls_body, initial, message, records
from support.names import dns, labels, request, sized
from support.packets import TCP, UDP
from support.programs import KERNELS
from support.service import captures, rule

NAME, OTHER = b"www.listed.example", b"www.unlisted.example"
HOST = b"Host: " + NAME
HELLO = records(message(NAME))
PROXY_2 = b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + sized(2, bytes(12))
HTTP2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
END_HEADERS, PADDED, PRIORITY = 4, 8, 32


def frame(kind, flags, content):
    return len(content).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, 1) + content


def authority(name):
    """A request's header block, which adds the name to the table."""
    return b"\x82\x86\x84\x41" + sized(1, name)


def upto(text, word, more=0):
    return text.rindex(word) + len(word) + more


def said(text, word=NAME, more=0, port=80):
    """A client's bytes, how many of them complete the name, and the server's port."""
    return text, upto(text, word, more), port


SOCKS_REQUEST = b"\5\1\0\3" + sized(1, NAME) + b"\1\xbb"
CHUNKED = request(b"Host: " + OTHER, b"Transfer-Encoding: chunked", start=b"POST / HTTP/1.1",
                  body=b"1a;x=y\r\n" + b"\0" * 26 + b"\r\n0\r\nExpires: 0\r\n\r\n")
SAYINGS = {
    "hello": said(records(message(NAME, 1700, 300))),
    "records": said(records(message(NAME, 40, 40), 7)[:-1], b"ple"),
    "second hello": said(records(message(OTHER, 0, 50)) + CHANGE_CIPHER_SPEC + HELLO),
    "text proxy": said(b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n" + HELLO),
    "binary proxy": said(PROXY_2 + request(HOST), more=1),
    "host": said(request(b"Cookie: " + b"c" * 2000, HOST + b":80"), more=1),
    "pipelined": said(request(b"Host: " + OTHER) + request(HOST), more=1),
    "after a body": said(request(b"Content-Length: 30", start=b"POST / HTTP/1.1",
                                 body=bytes(30) + b"\r\n") + request(HOST), more=1),
    "after chunks": said(CHUNKED + request(HOST), more=1),
    "connect": said(request(start=b"CONNECT " + NAME + b":443 HTTP/1.0"), b"1.0\r\n"),
    "within connect": said(request(start=b"CONNECT 192.0.2.1:443 HTTP/1.1") + HELLO),
    "absolute": said(request(start=b"GET http://me:pw@" + NAME + b"/a@b HTTP/1.1"), b"1.1\r\n"),
    "http/2": said(HTTP2 + frame(4, 0, b"") + frame(1, END_HEADERS, authority(NAME))),
    "continuation": said(HTTP2 + frame(1, PADDED | PRIORITY, b"\3" + bytes(5) + b"\x82\x41" +
                                       bytes(3))
                         + frame(9, END_HEADERS, sized(1, NAME))),
    "upgrade": said(request(b"Upgrade: h2c") + HTTP2 + frame(0, 0, bytes(99)) +
                    frame(1, END_HEADERS, authority(NAME + b":80")), b":80"),
    "socks 5": said(b"\5\2\0\2" + b"\1" + sized(1, b"me") + sized(1, b"pw") + SOCKS_REQUEST),
    "socks 4a": said(b"\4\1\1\xbb\0\0\0\1me\0" + NAME + b"\0", more=1),
    "within socks": said(b"\5\1\0" + b"\5\1\0\1" + bytes(6) + HELLO),
    "dns": said(dns([labels(OTHER)], protocol=TCP) + dns([labels(NAME)], protocol=TCP),
                labels(NAME), port=53),
    "alias": said(dns([labels(OTHER)], [labels(NAME)], TCP), labels(NAME), port=53),
}
NEED_A_HANDSHAKE = ["second hello", "socks 5"]


class Scene:
    """Conversations on ports of their own, and the packets in them that are to match."""

    def __init__(self):
        self.traffic, self.expected, self.labels = [], [], []
        self.ports = itertools.count(10000)

    def talk(self, protocol=TCP, server_port=443):
        return Conversation(next(self.ports), protocol, server_port=server_port)

    def add(self, label, *traffic, matches=()):
        self.expected += [len(self.traffic) + at for at in matches]
        self.traffic += traffic
        self.labels += [label] * len(traffic)

    def datagrams(self, label, *payloads, matches):
        talk = self.talk(UDP)
        self.add(label, *(talk.say(0, each) for each in payloads), matches=matches)

    def judge(self, service):
        """Returns the names in the events."""
        frames = [each.frame for each in self.traffic]
        listed = lists.write(service.folder / "domains", [flows.DOMAIN])
        run = service.read(flows.write(service.folder / "in.pcap", self.traffic),
                           captures=captures("hits"),
                           rules=[rule("hits", domains=listed, event=True)])
        lists.assert_packets(flows.numbers(service.frames("hits")), self.expected,
                             list(zip(self.labels, frames)), "domains")
        assert run.stats["flows"]["tracked"] == run.stats["names"]["evictions"] == 0
        return {event["name"] for event in service.events("match")}


def segment(talk, first, text, start, end):
    talk.sequences[0] = (first + start) % 2**32
    return talk.say(0, text[start:end])


def add_cut(scene, label, saying, spans, opens=True):
    """The name counts where its last missing byte comes."""
    text, needed, port = saying
    talk = scene.talk(TCP, port)
    talk.sequences[0] = 2**32 - 50
    scene.add(label, *talk.open() * opens)
    first = talk.sequences[0]
    missing = set(range(needed))
    for start, end in spans:
        was_missing = bool(missing)
        missing -= set(range(start, end))
        scene.add(f"{label} {spans}", segment(talk, first, text, start, end),
                  matches=[0] * (was_missing and not missing))


def spans_of(cuts, size):
    return list(itertools.pairwise([0, *sorted(set(cuts)), size]))


@pytest.mark.conformance
def test_every_kind_however_it_is_cut(service, backend):
    scene = Scene()
    for label, saying in SAYINGS.items():
        size = len(saying[0])
        add_cut(scene, label, saying, [(0, size)])
        add_cut(scene, label, saying, [(0, size)], opens=label in NEED_A_HANDSHAKE)
        add_cut(scene, label, saying, spans_of(range(1, size), size))
        for cut in {*range(1, min(size, 40)), *range(max(saying[1] - 40, 1), size)[:50]}:
            add_cut(scene, label, saying, spans_of([cut], size))
    assert scene.judge(service) == {NAME.decode()}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_hello_in_any_order_with_repeats_and_overlaps(service, backend, seed):
    rng = random.Random(seed)
    scene = Scene()
    text, needed, _ = saying = SAYINGS["hello"]
    for order in itertools.permutations(spans_of([3, 900, needed - 5], len(text))):
        add_cut(scene, "permutation", saying, order)
    for _ in range(400):
        label = rng.choice(["hello", "records"])
        text, needed, _ = saying = SAYINGS[label]
        cuts = [rng.randrange(1, needed), *rng.sample(range(1, len(text)), rng.choice([0, 2, 30]))]
        spans = spans_of(cuts, len(text))
        spans += rng.choices(spans, k=rng.randrange(4))
        spans += [sorted(rng.sample(range(1, len(text)), 2)) for _ in range(rng.randrange(3))]
        rng.shuffle(spans)
        add_cut(scene, label, saying, spans)
    scene.judge(service)


def test_other_kinds_in_any_order(service):
    """A later message may give its name before the gap ahead of it is filled, but only once."""
    rng = random.Random(3)
    scene = Scene()
    for label, (text, needed, port) in list(SAYINGS.items()) * 20:
        talk = scene.talk(TCP, port)
        scene.add(label, *talk.open())
        # So no segment holds the whole name.
        spans = spans_of([needed - 9, *rng.sample(range(1, len(text)), 4)], len(text))
        scene.add(label, *(segment(talk, 1001, text, *span)
                           for span in rng.sample(spans, len(spans))))
    listed = lists.write(service.folder / "domains", [flows.DOMAIN])
    service.read(flows.write(service.folder / "in.pcap", scene.traffic),
                 rules=[dict(name="hits", domains=listed, event=True)])
    assert [event["src_port"] for event in service.events("match")] == list(
        range(10000, next(scene.ports)))


def test_connections_with_losses_strays_and_other_names(service):
    scene = Scene()
    head, rest = HELLO[:50], HELLO[50:]
    for label, (text, _, port) in SAYINGS.items():
        talk = scene.talk(TCP, port)
        changed = text.replace(b"listed", b"lasted").replace(b"list", b"last").replace(b"ple",
                                                                                       b"pie")
        scene.add(label, *talk.open(), talk.say(0, changed[:9]), talk.say(0, changed[9:]))
    talk = scene.talk()
    scene.add("no handshake", talk.say(0, head), talk.say(0, rest), matches=[1])
    talk = scene.talk()
    scene.add("no handshake, and a second hello",
              talk.say(0, records(message(OTHER)) + CHANGE_CIPHER_SPEC + head), talk.say(0, rest),
              matches=[1])
    talk = scene.talk()
    scene.add("no SYN", talk.open()[1], *[talk.say(0, head), talk.say(0, rest)][::-1], matches=[2])
    talk = scene.talk()
    scene.add("a late body", talk.say(0, request(b"Content-Length: 2", start=b"PUT / HTTP/1.1")),
              talk.say(0, b"ok" + request(HOST)), matches=[1])
    talk = scene.talk()
    scene.add("a gap", *talk.open(), talk.say(0, head), talk.say(0, bytes(2)) and talk.say(0, rest))
    talk, stray = scene.talk(), Conversation()
    stray.ends, stray.sequences = talk.ends, [5**13, 0]
    scene.add("strays", *talk.open(), talk.say(0, head), stray.say(0, flags=packets.SYN),
              stray.say(0, b"wild"),
              talk.say(0, rest), matches=[6])
    talk = scene.talk()
    scene.add("after a lost request", *talk.open(), talk.say(0, request()) and
              talk.say(0, b"GET / "),
              talk.say(0, b"HTTP/1.1\r\n" + HOST + b"\r\n\r\n"), matches=[4])
    talk = scene.talk()
    opening = [*talk.open(), talk.say(0, b"EHLO me\r\n"), talk.say(0, b"STARTTLS\r\n")]
    scene.add("starttls", *opening, *[talk.say(0, head), talk.say(0, rest)][::-1], matches=[6])
    talk = scene.talk()
    scene.add("indexed authority", talk.say(0, HTTP2 + frame(1, END_HEADERS, authority(NAME))),
              talk.say(0, frame(1, END_HEADERS, authority(OTHER))),
              talk.say(0, frame(1, END_HEADERS, b"\x82\xbf")), matches=[0, 2])
    talk = scene.talk()
    scene.add("in a body", *talk.open(), talk.say(0, request(
        b"Content-Length: 99", start=b"POST / HTTP/1.1", body=b"x\r\n" + request(HOST))))
    talk = scene.talk()
    replayed = [*talk.open(), talk.say(0, head), talk.say(0, rest)]
    scene.add("the same numbers again", *replayed[:4], *replayed * 2, matches=[8, 13])
    talk = scene.talk()
    scene.add("a whole copy", *talk.open(), *[talk.say(0, PROXY_2 + HELLO)] * 2, matches=[3, 4])
    scene.judge(service)


def quic_scene(versions):
    scene = Scene()
    short, long = message(NAME), message(NAME, 1700)
    for version in versions:
        def part(first_id, content, start=0, end=None):
            return initial(crypto(content, start, end), b"%8x" % version + first_id, version, start)

        scene.datagrams("one", part(b"1", short), matches=[0])
        scene.datagrams("other", part(b"2", message(OTHER)), matches=[])
        scene.datagrams("two", part(b"3", long, 0, 1000), part(b"3", long, 1000), matches=[1])
        scene.datagrams("reversed", part(b"4", long, 1000), part(b"4", long, 0, 1000), matches=[1])
    body = dtls_body(NAME, 300)
    scene.datagrams("dtls", dtls(body), matches=[0])
    scene.datagrams("cookie", dtls(dtls_body(NAME, cookie=b"c" * 32), number=1), matches=[0])
    scene.datagrams("fragments", dtls(body, 0, 200), dtls(body, 200), matches=[1])
    return scene


def test_the_made_up_datagrams_are_what_tshark_reads(tmp_path):
    scene = quic_scene(hellos.SALTS)
    seen = tshark.fields(flows.write(tmp_path / "in.pcap", scene.traffic),
                         "tls.handshake.extensions_server_name",
                         "dtls.handshake.extensions_server_name")
    assert [at for at, each in enumerate(seen) if [NAME.decode()] in each] == scene.expected


def test_quic_and_dtls(service, backend):
    rng = random.Random(4)
    scene = quic_scene(hellos.SALTS)
    short, long = message(NAME), message(NAME, 1700)
    first, second = initial(crypto(long, 0, 1000)), initial(crypto(long, 1000), number=1)
    for _ in range(100):
        frames = [crypto(long, *span) for span in spans_of(rng.sample(range(1, 1700), 9), 1775)]
        frames += [hellos.PING, hellos.ACK, bytes(5), crypto(long, 1775)]
        rng.shuffle(frames)
        cut = rng.randrange(len(frames))
        # The last frame has only what follows the name.
        parts = frames[:cut], frames[cut:]
        completes = max(at for at, part in enumerate(parts) for each in part
                        if each[0] == 6 and each != crypto(long, 1775))
        scene.datagrams("shuffled", *(initial(b"".join(part), number=at,
                                              number_size=rng.randint(1, 4),
                                              token=bytes(rng.choice([0, 70])))
                                      for at, part in enumerate(parts)), matches=[completes])
    scene.datagrams("repeats", first, first, second, second, first, matches=[2])
    scene.datagrams("whole copy", *[initial(crypto(short))] * 2, matches=[0, 1])
    scene.datagrams("coalesced", first + second + b"\x40short header", matches=[0])
    scene.datagrams("the server's ID", first,
                    initial(crypto(long, 1000), number=1, destination=b"server"), matches=[1])
    scene.datagrams("a high number", initial(crypto(long, 0, 1000), number=70000, number_size=4),
                    initial(crypto(long, 1000), number=70001, number_size=1), matches=[1])
    scene.datagrams("retry", first, initial(crypto(short), b"retry", token=b"t"), matches=[1])
    scene.datagrams("second hello", initial(crypto(message(OTHER))),
                    initial(crypto(short, base=len(message(OTHER))), number=1), matches=[1])
    scene.datagrams("two at once", first, initial(crypto(long, 0, 1000), b"another"), second,
                    initial(crypto(long, 1000), b"another", number=1), matches=[2, 3])
    scene.datagrams("damaged", first, second[:-1] + bytes([second[-1] ^ 1]), second[:-1],
                    matches=[])
    scene.datagrams("a server's", initial(crypto(short), sender=b"server in"), matches=[])
    body, again = dtls_body(NAME, 300), dtls_body(NAME, 300, random=b"r" * 32)
    scene.datagrams("reversed", dtls(body, 200), dtls(body, 0, 200), matches=[1])
    scene.datagrams("one datagram", dtls(body, 0, 99) + dtls(body, 99), matches=[0])
    scene.datagrams("overlap", dtls(body, 0, 200), dtls(body, 0, 200), dtls(body, 100), matches=[2])
    scene.datagrams("same ports", *(dtls(each, *span) for each in (body, again)
                                    for span in [(0, 200), (200, None)]), matches=[1, 3])
    scene.datagrams("encrypted", dtls(body, epoch=1), matches=[])
    assert scene.judge(service) == {NAME.decode()}


def test_a_rules_other_conditions_hold_for_the_last_packet(service, backend):
    talk, other = Conversation(), Conversation(40001)
    traffic = [each.say(0, part, urgent=urgent) for each,
               urgents in [(talk, (0, 1)), (other, (1, 0))]
               for part, urgent in zip([HELLO[:50], HELLO[50:]], urgents)]
    listed = dict(domains=[flows.DOMAIN])
    found = lists.judge(service, [each.frame for each in traffic], dict(
        urgent=listed | dict(match=flows.URGENT), near=listed | dict(addresses=["10.0.0.1"]),
        far=listed | dict(addresses=["10.9.9.9"]), regex=listed | dict(regexes=["w{3}"]),
        split=listed | dict(strings=[lists.escape(HELLO[45:55])], stream=True),
        unsplit=listed | dict(strings=[lists.escape(HELLO[45:55])])))
    assert {name: list(each) for name, each in found.items()} == dict(
        urgent=[1], near=[1, 3], far=[], regex=[1, 3], split=[1, 3], unsplit=[])
    assert [each["list"] for each in found["split"][1]] == ["domains", "strings"]


def test_a_kernel_edits_the_packet_that_completes_a_name(service, backend):
    talk = Conversation()
    traffic = [talk.say(0, HELLO[:50]), talk.say(0, HELLO[50:]), talk.say(1, b"answer")]
    source = flows.write(service.folder / "in.pcap", traffic)
    listed = lists.write(service.folder / "domains", [flows.DOMAIN])
    run = service.read(source, captures=captures("hits"),
                       rules=[rule("hits", domains=listed, kernel=KERNELS / "invert.c")])
    assert service.frames("hits") == [bytes(255 - byte
                                            for byte in flows.numbered(traffic)[1].frame)]
    assert "warning" not in run.stderr and run.stats["rules"]["hits"]["packets"] == 1


@pytest.mark.conformance
def test_a_kernel_sees_no_packet_that_cannot_meet_its_rule(service, backend):
    """It would crash on the two short ones."""
    (service.folder / "short.c").write_text((KERNELS / "crash.c").read_text().replace(
        "MARK != 0", "lPacketInfo->mSize_byte < 100").replace("testing.h", f"{KERNELS}/testing.h"))
    traffic = [Conversation(protocol=UDP).say(0, b"unlisted"),
               Conversation(hosts=("10.9.9.8", "10.9.9.9")).say(0, b"far"),
               Conversation().say(0, HELLO)]
    found = lists.judge(service, [each.frame for each in traffic], dict(hits=dict(
        domains=[flows.DOMAIN], addresses=["10.0.0.1"], kernel="short.c", readonly=True)))
    assert list(found["hits"]) == [2]


def test_each_name_of_a_long_dns_message_counts_once(gpucap, timed, tmp_path):
    talk = Conversation(server_port=53)
    text = dns([labels(NAME)] + [b"\xc0\x0c"] * 5000 + [labels(OTHER)] * 99, protocol=TCP)
    traffic = [talk.say(0, text[at:at + 30]) for at in range(0, len(text), 30)]
    run = gpucap.filter(timed(traffic), "--domains", lists.write(tmp_path / "list", [flows.DOMAIN]))
    assert flows.kept(run) == list(range(1, (14 + 24 + 4999 * 6 + 1) // 30 + 1))


def test_an_event_has_the_name_as_plain_text(service, capture):
    spelt = b'A"\\\n\xff\0.' + flows.DOMAIN.encode()
    frames = [Conversation().say(0, records(message(spelt))).frame,
              Conversation(protocol=UDP, server_port=53).say(0, dns([labels(NAME.upper())])).frame]
    service.read(capture(frames), rules=[dict(
        name="hits", event=True, domains=lists.write(service.folder / "domains", [flows.DOMAIN]))])
    assert [event["name"] for event in service.events()] == [
        'a"\\x5c\\x0a\\xff\\x00.' + flows.DOMAIN, NAME.decode()]
