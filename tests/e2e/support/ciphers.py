"""Made-up TLS, QUIC and SSH. Each packet comes with whether it holds only encrypted data."""

import struct

from . import flows, names
from .names import sized

CHANGE_CIPHER_SPEC, ALERT, HANDSHAKE, DATA = 20, 21, 22, 23
HEADER_BYTES = 6  # gpucap keeps a segment until it has had this much of a record


def record(kind, content):
    return bytes([kind, 3, 3]) + sized(2, content)


def handshake(kind, content):
    return record(HANDSHAKE, bytes([kind]) + sized(3, content))


def noise(rng, size):
    """With no byte that starts a record, so that a search for one finds only true ones."""
    return rng.randbytes(size).replace(bytes([DATA]), b"?")


def data(rng, size):
    return record(DATA, noise(rng, size))


def flight(talk, side, clear, encrypted=(), size=1400):
    """Segments of some bytes that are kept, and then of records or other pieces that are not."""
    starts, text = [], clear
    for each in encrypted:
        starts.append(len(text))
        text += each
    return [(talk.say(side, text[at:at + size]), at >= len(clear) and not any(
        0 < min(at + size, len(text)) - start < HEADER_BYTES and text[start] == DATA
        for start in starts)) for at in range(0, len(text), size)]


def kept(traffic):
    return [(each, False) for each in traffic]


def tls_handshake(rng, talk, version, name=flows.DOMAIN):
    made = flight(talk, 0, flows.hello_for(name, rng.choice([0, 1700])))
    answer = names.hello(b"", kind=2)
    finish = record(CHANGE_CIPHER_SPEC, b"\1")
    if version == "1.3":
        made += flight(talk, 1, answer + finish + data(rng, 40) + data(rng, 3000))
        return made + flight(talk, 0, finish + data(rng, 53))
    finish += record(HANDSHAKE, bytes(8) + noise(rng, 32))
    made += flight(talk, 1, answer + handshake(11, noise(rng, 3000)) + handshake(14, b""))
    made += flight(talk, 0, handshake(16, noise(rng, 33)) + finish, [data(rng, 100)])
    return made + flight(talk, 1, handshake(4, noise(rng, 200)) + finish)


def tls(rng, talk, version):
    made = tls_handshake(rng, talk, version)
    for _ in range(rng.randrange(1, 5)):
        side = rng.randrange(2)
        records = [data(rng, rng.choice([19, 700, 1393, 5000])) for _ in range(rng.randrange(1, 4))]
        made += flight(talk, side, b"", records, rng.choice([536, 1400]))
        made += kept([talk.say(1 - side)])
    return made + flight(talk, 0, record(ALERT, noise(rng, 26)))


def ssh_packet(kind, content):
    padding = 4 + -(len(content) + 10) % 8 + 8 * (len(content) < 4)
    padding = 10 if not content else padding
    return struct.pack("!IBB", len(content) + padding + 2, padding, kind) + content + bytes(padding)


def ssh_handshake(rng, talk):
    made = []
    for side in (1, 0):
        made += flight(talk, side, b"SSH-2.0-Made_up\r\n" + ssh_packet(20, noise(rng, 1500)))
    made += flight(talk, 0, ssh_packet(30, noise(rng, 36)))
    made += flight(talk, 1, ssh_packet(31, noise(rng, 500)) + ssh_packet(21, b""))
    return made + flight(talk, 0, ssh_packet(21, b""), [noise(rng, 44)])


def ssh(rng, talk):
    made = ssh_handshake(rng, talk)
    for _ in range(rng.randrange(1, 6)):
        made += flight(talk, rng.randrange(2), b"", [noise(rng, rng.choice([36, 3000]))])
    return made


def long_header(kind, destination, source, version=1):
    return struct.pack("!BI", 0xC0 | kind << 4, version) + sized(1, destination) + sized(1, source)


def quic(rng, talk, ids=(b"", b"server's")):
    made = kept(talk.say(side, long_header(kind, ids[1 - side], ids[side]) + noise(rng, 200))
                for side, kind in [(0, 0), (1, 0), (1, 2), (0, 2)])
    for side in rng.choices([0, 1], k=rng.randrange(1, 8)):
        made.append((talk.say(side, b"\x43" + ids[1 - side] + noise(rng, 300)), True))
    return made
