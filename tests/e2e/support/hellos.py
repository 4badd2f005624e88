"""A ClientHello in QUIC's and DTLS's datagrams, and in TLS's records."""

import hmac
import struct

import pytest

from . import names
from .names import sized

V1, V2, DRAFT_29, MVFST = 1, 0x6B3343CF, 0xFF00001D, 0xFACEB002
SALTS = {V1: "38762cf7f55934b34d179ae6a4c80cadccbb7f0a",
         V2: "0dede3def700a6db819381be6e269dcbf9bd2ed9",
         DRAFT_29: "afbfec289993d24c9e9786f19c6111e04390a899",
         MVFST: "c3eef712c72ebb5a11a7d2432bb46365bef9f502"}
CHANGE_CIPHER_SPEC = b"\x14\3\3\0\1\1"
PING, ACK = b"\1", b"\2\0\0\0\0"


def message(name, before=0, after=0):
    """The handshake message, with so much padding on either side of its name."""
    return names.hello(names.extension(21, bytes(before)) + names.server_name(name) +
                       names.extension(21, bytes(after)))[5:]


def records(content, size=16384):
    return b"".join(b"\x16\3\1" + sized(2, content[at:at + size])
                    for at in range(0, len(content), size))


def varint(number):
    return struct.pack("!H", 0x4000 | number) if number < 2**14 else struct.pack(
        "!I", 0x80000000 | number)


def crypto(content, start=0, end=None, base=0):
    """A QUIC frame with that part of the content, which starts at `base` in its stream."""
    part = content[start:end]
    return b"\6" + varint(base + start) + varint(len(part)) + part


def expand(secret, label, size):
    info = struct.pack("!H", size) + sized(1, b"tls13 " + label) + b"\0"
    return hmac.digest(secret, info + b"\1", "sha256")[:size]


def initial(frames, first_id=b"firstid!", version=V1, number=0, number_size=2, destination=None,
            token=b"", least=1200, sender=b"client in"):
    """Its keys are `first_id`'s, whatever its destination."""
    ciphers = pytest.importorskip("cryptography.hazmat.primitives.ciphers")
    aead = pytest.importorskip("cryptography.hazmat.primitives.ciphers.aead")
    secret = expand(hmac.digest(bytes.fromhex(SALTS[version]), first_id, "sha256"), sender, 32)
    prefix = b"quicv2 " if version == V2 else b"quic "
    frames = frames.ljust(least - 40, b"\0")
    header = (struct.pack("!BI", 0xC0 | (version == V2) << 4 | number_size - 1, version) +
              sized(1, first_id if destination is None else destination) + sized(1, b"own") +
              varint(len(token)) + token + varint(number_size + len(frames) + 16))
    written = number.to_bytes(8, "big")[-number_size:]
    nonce = int.from_bytes(expand(secret, prefix + b"iv", 12), "big") ^ number
    sealed = aead.AESGCM(expand(secret, prefix + b"key", 16)).encrypt(
        nonce.to_bytes(12, "big"), frames, header + written)
    masker = ciphers.Cipher(ciphers.algorithms.AES(expand(secret, prefix + b"hp", 16)),
                            ciphers.modes.ECB()).encryptor()
    mask = masker.update((written + sealed)[4:20])
    return (bytes([header[0] ^ mask[0] & 15]) + header[1:] +
            bytes(byte ^ other for byte, other in zip(written, mask[1:])) + sealed)


def dtls_body(name, before=0, cookie=b"", random=bytes(32)):
    return (b"\xfe\xfd" + random + sized(1, b"") + sized(1, cookie) + sized(2, b"\xc0\x2b") +
            sized(1, b"\0") + sized(2, names.extension(21, bytes(before)) +
                                    names.server_name(name)))


def dtls(body, start=0, end=None, number=0, epoch=0):
    """A record with that fragment of a hello."""
    return struct.pack("!BHH2xI", 22, 0xFEFD, epoch, start) + sized(
        2, b"\1" + len(body).to_bytes(3, "big") + struct.pack("!H", number) +
        start.to_bytes(3, "big") + sized(3, body[start:end]))
