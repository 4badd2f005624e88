"""Payloads that hold host names, and a model of how `domains` finds and compares them."""

import re
import struct

from .packets import TCP, UDP

DNS_PORTS = [53, 5353, 5355]
CNAME, PTR = 5, 12
REQUEST = re.compile(rb"[A-Z-]+ \S+ HTTP/1\.\d\r?\n")


def sized(width, content):
    return len(content).to_bytes(width, "big") + content


def labels(name):
    return b"".join(sized(1, label) for label in name.split(b".")) + b"\0"


def dns(questions, answers=(), protocol=UDP, kind=CNAME):
    """All are names in wire format. Each answer is a record of that kind for the first question."""
    message = struct.pack("!6H", 7, 0x8180 if answers else 0x0100, len(questions), len(answers),
                          0, 0)
    message += b"".join(name + b"\0\1\0\1" for name in questions)
    message += b"".join(struct.pack("!HHHI", 0xC00C, kind, 1, 1) + sized(2, name)
                        for name in answers)
    return sized(2, message) if protocol == TCP else message


def extension(kind, body):
    return struct.pack("!H", kind) + sized(2, body)


def server_name(name):
    return extension(0, sized(2, b"\0" + sized(2, name)))


def hello(extensions, session=b"", suites=b"\x13\x01", kind=1):
    body = (b"\3\3" + bytes(32) + sized(1, session) + sized(2, suites) + sized(1, b"\0") +
            sized(2, extensions))
    return b"\x16\3\1" + sized(2, bytes([kind]) + sized(3, body))


def request(*headers, start=b"GET / HTTP/1.1", body=b""):
    return b"\r\n".join([start, *headers, b"", body])


class Reader:
    """Raises EOFError for what is not all there."""

    def __init__(self, content, at=0):
        self.content = content
        self.at = at

    def take(self, size):
        if self.at + size > len(self.content):
            raise EOFError
        self.at += size
        return self.content[self.at - size:self.at]

    def number(self, width):
        return int.from_bytes(self.take(width), "big")

    def field(self, width):
        return self.take(self.number(width))


def read_labels(reader):
    start = reader.at
    found = []
    while size := reader.number(1):
        if size >= 64:
            target = (size & 63) << 8 | reader.number(1)
            if size < 192 or target >= start:
                raise EOFError
            return found + read_labels(Reader(reader.content, target))
        found.append(reader.take(size))
    return found


def dns_names_in(message):
    reader = Reader(message)
    questions, answers = struct.unpack("!4xHH4x", reader.take(12))
    for _ in range(questions):
        yield b".".join(read_labels(reader))
        reader.take(4)
    for _ in range(answers):
        read_labels(reader)
        kind, size = struct.unpack("!H6xH", reader.take(10))
        if kind == CNAME:
            yield b".".join(read_labels(Reader(message, reader.at)))
        reader.take(size)


def server_names_in(record):
    reader = Reader(record)
    reader.take(5 + 4 + 2 + 32)
    for width in 1, 2, 1:
        reader.field(width)
    end = reader.number(2) + reader.at
    while reader.at < end:
        if reader.number(2) == 0:
            reader.take(2 + 2 + 1)
            yield reader.field(2)
            return
        reader.field(2)


def hosts_in(text):
    head = re.split(rb"(?<=\n)\r?\n", text)[0]
    return re.findall(rb"(?i)\nhost:[ \t]*([^\s:]+)[\s:]", head)[:1]


def in_packet(frame, layers):
    """The names that count, in lower case."""
    payload = layers.payload_of(frame)
    sources = []
    if layers.transport and {layers.source_port, layers.destination_port} & set(DNS_PORTS):
        sources.append(dns_names_in(payload[2:] if layers.protocol == TCP else payload))
    if layers.transport and layers.protocol == TCP:
        if payload[:2] == b"\x16\3" and payload[5:6] == b"\1":
            sources.append(server_names_in(payload))
        if REQUEST.match(payload):
            sources.append(hosts_in(payload))
    found = []
    for source in sources:
        try:
            for name in source:
                found.append(name.lower().decode("latin-1").removesuffix("."))
        except EOFError:
            pass
    return found


def narrowest(lines, packets):
    """For each packet's names, the index of the longest listed suffix of each."""
    listed = {line: index for index, line in enumerate(lines)}
    assert len(listed) == len(lines)

    def longest(name):
        parts = name.lower().split(".")
        suffixes = (".".join(parts[first:]) for first in range(len(parts)))
        return next((listed[suffix] for suffix in suffixes if suffix in listed), None)

    return [set(map(longest, names)) - {None} for names in packets]


def is_listable(name):
    return re.fullmatch(r"([\w-]{1,63}\.)*[\w-]*[a-z][\w-]*", name, re.ASCII)
