"""`domains` against sets of suffixes, on DNS, TLS and HTTP payloads whose names are known."""

import random

import pytest

from support import dissect, layered, lists, names
from support.layered import Builder
from support.names import DNS_PORTS, dns, extension, hello, labels, request, server_name
from support.packets import ICMP, TCP, UDP

LABELS = ["a", "b", "ab", "ba", "com", "co", "om", "example", "xn--p1ai", "_srv", "a-1", "z" * 63]
METHODS = b"GET POST HEAD PUT DELETE OPTIONS PATCH CONNECT TRACE PROPFIND".split()
NAME = b"www.evil.example"
WEB = 40000, 80


def random_name(rng, most_labels):
    while len(name := ".".join(rng.choices(LABELS, k=rng.randint(1, most_labels)))) > 253:
        pass
    return name


def carrying(builder, name):
    """A frame in which this is the name that counts."""
    rng = builder.rng
    spelt = rng.choice([name, name, name.upper(), name.title()]).encode()
    kind = rng.choice(["dns", "tls", "http"])
    if kind == "dns":
        protocol = rng.choice([UDP, UDP, TCP])
        answers = [labels(b"example.com")] * rng.randrange(2)
        ports = rng.sample([rng.choice(DNS_PORTS), 40000], 2)
        return builder.frame(dns([labels(spelt)], answers, protocol, names.PTR), protocol, ports)
    if kind == "tls":
        others = [extension(rng.randrange(1, 65536), builder.noise(0, 2, 40, 1200))
                  for _ in range(rng.randrange(5))]
        others.insert(rng.randint(0, len(others)), server_name(spelt))
        payload = hello(b"".join(others), builder.noise(0, 32), builder.noise(2, 60, 300))
    else:
        headers = [b"Referer: http://example.com/", b"X-Host: a.com", b"Cookie: " + b"c" * 900]
        headers = rng.sample(headers, rng.randrange(4))
        headers.insert(rng.randint(0, len(headers)),
                       rng.choice([b"Host: ", b"Host: ", b"host:", b"HOST: \t "]) + spelt +
                       rng.choice([b"", b"", b":8080", b".", b".:80", b" "]))
        start = b"%s /%s HTTP/1.%d" % (rng.choice(METHODS), b"p" * rng.randrange(70),
                                       rng.randrange(2))
        payload = request(*headers, start=start)
    return builder.frame(payload, TCP, (40000, rng.choice([80, 443, 8443, 1])))


def assert_agrees(service, named, stacks, known):
    """`known` has each packet's names. Returns {list: how many packets matched}."""
    found = lists.judge(service, [stack.data for stack in stacks],
                        {name: dict(domains=lines) for name, lines in named.items()})
    payloads = [stack.payload for stack in stacks]
    for name, lines in named.items():
        lists.assert_entries(found[name], names.narrowest(lines, known), "domains", lines, payloads,
                             name)
    return {name: len(each) for name, each in found.items()}


def assert_cases(service, cases):
    """Each case is (payload, protocol, ports, whether NAME counts in it)."""
    builder = Builder(random.Random(0))
    stacks = [builder.frame(*case[:3]) for case in cases]
    known = [[NAME.decode()] if case[3] else [] for case in cases]
    assert_agrees(service, dict(parent=["evil.example"], exact=[NAME.decode()]), stacks, known)


def test_random_names_under_random_lists(service, backend):
    rng = random.Random(1)
    named = {f"list{size}": sorted({random_name(rng, 4) for _ in range(size)} - set(LABELS[4:]))
             for size in (2, 5, 20, 100, 1000)}
    known = [random_name(rng, 6) for _ in range(1200)]
    for line in rng.sample([line for lines in named.values() for line in lines], 250):
        known += [line, f"x.{line}", f"x{line}", f"x-{line}", f"{line}x", f"{line}.x"]
    longest = ".".join(["y" * 63] * 3 + ["y" * 61])
    named["extremes"] = [longest, ".".join("q" * 127), "q"]
    known += [longest, longest[1:], ".".join("q" * 127), ".".join("q" * 126)] * 6
    known = [name for name in known if max(map(len, name.split("."))) <= 63 and len(name) <= 253]
    builder = Builder(rng)
    stacks = [carrying(builder, name) for name in known]
    assert all(assert_agrees(service, named, stacks, [[name] for name in known]).values())
    # The corpus is judged by the model.
    for stack, name in zip(stacks, known):
        assert names.in_packet(stack.data, dissect.by_model(stack.data)) == [name]


def test_which_dns_names_count(service, backend):
    query, other = 40000, labels(b"other.test")
    ports = query, 53
    # A message's first name is at 12, so "example" is at 18 in this one.
    first = labels(b"other.example")
    assert_cases(service, [
        (dns([labels(NAME)]), UDP, ports, True),
        (dns([other, labels(NAME)]), UDP, ports, True),
        (dns([other] * 40 + [labels(NAME), other]), UDP, (5353, 5353), True),
        (dns([b"\0", labels(NAME)], protocol=TCP), TCP, (53, query), True),
        (dns([first, b"\3www\4evil\xc0\x12"]), UDP, (5353, 5353), True),
        (dns([first, b"\3www\4evil\xc0\x12"], protocol=TCP), TCP, ports, True),
        (dns([first, b"\4good\xc0\x12", labels(NAME)]), UDP, ports, True),
        (dns([other], [labels(NAME)]), UDP, (53, query), True),
        (dns([first], [other, b"\3www\4evil\xc0\x12"]), UDP, (53, query), True),
        (dns([other], [labels(NAME)], kind=names.PTR), UDP, (53, query), False),
        (dns([other], [labels(NAME)])[:-1], UDP, (53, query), False),
        (dns([other]) + labels(NAME) + b"\0\1\0\1", UDP, ports, False),
        (dns([labels(NAME)]), UDP, (query, 54), False),
        (dns([labels(NAME)]), UDP, (5354, 53 << 8), False),
        (dns([labels(NAME)]), ICMP, None, False),
        (dns([labels(NAME + b".test")]), UDP, ports, False),
        (dns([labels(NAME + b"\0")]), UDP, ports, False),
        (dns([b"\xc0\x0c"]), UDP, ports, False),
        (dns([b"\3www\xc0\x0c"]), UDP, ports, False),
        (dns([b"\3www\xff\xff"]), UDP, ports, False),
        (b"\0\7\1\0\xff\xff" + bytes(6) + other, UDP, ports, False),
    ])


@pytest.mark.conformance
def test_which_tls_and_http_names_count(service, backend):
    host, sni = b"Host: " + NAME, server_name(NAME)
    assert_cases(service, [
        (hello(sni), TCP, WEB, True),
        (hello(extension(21, b"") * 200 + sni), TCP, WEB, True),
        (hello(sni), TCP, (40000, 53), True),
        (hello(sni), UDP, (40000, 443), False),
        (hello(sni, kind=2), TCP, WEB, False),
        (b"\x17" + hello(sni)[1:], TCP, WEB, False),
        (b"\0" + hello(sni), TCP, WEB, False),
        (hello(extension(16, sni)), TCP, WEB, False),
        (hello(b"", session=sni), TCP, WEB, False),
        (hello(b"") + sni, TCP, WEB, False),
        (hello(server_name(b"")), TCP, WEB, False),
        (request(host), TCP, WEB, True),
        (request(host), TCP, (40000, 53), True),
        (request(host).replace(b"\r", b""), TCP, WEB, True),
        (request(b"Cookie: " + b"c" * 8000, host), TCP, WEB, True),
        (request(host), UDP, WEB, False),
        (request(host, start=b"HTTP/1.1 200 OK"), TCP, WEB, False),
        (request(host, start=b"Accept: */*"), TCP, WEB, False),
        (request(b"X-Forwarded-" + host), TCP, WEB, False),
        (request(b"Hostname: " + NAME), TCP, WEB, False),
        (request(b"Accept: */*", body=host + b"\r\n"), TCP, WEB, False),
        (request(b"Host: other.test", b"Referer: http://" + NAME), TCP, WEB, False),
        (request(b"Host:", NAME), TCP, WEB, False),
        (request(b"Host: [2001:db8::1]:80"), TCP, WEB, False),
    ])


def test_name_counts_only_if_it_is_whole(service, backend):
    builder = Builder(random.Random(2))
    name = NAME + b".test"
    stacks, known = [], []
    for payload, spelt, protocol, ports in [
        (dns([labels(name)]), labels(name), UDP, (40000, 53)),
        (dns([labels(name)], protocol=TCP), labels(name), TCP, (40000, 53)),
        (hello(server_name(name) + extension(21, bytes(20))), name, TCP, WEB),
        (request(b"Host: " + name, b"Accept: */*"), name + b"\r", TCP, WEB),
    ]:
        end = payload.index(spelt) + len(spelt)
        # Just after the name's end, either answer is right.
        for size in [*range(end), *range(end + 4, len(payload) + 1)]:
            packet = builder.ipv4(builder.transport(payload[:size], protocol, ports))
            whole = builder.frame(payload, protocol, ports)
            stacks += [builder.plain_ethernet(packet).padded(payload[size:]),
                       whole.cut(whole.header_bytes + size)]
            known += [[name.decode()] if size > end else []] * 2
    starts = [name[:size].decode() for size in range(1, len(name)) if name[size - 1] != ord(".")]
    counts = assert_agrees(service, dict(whole=[name.decode()], starts=starts), stacks, known)
    assert counts["whole"] and not counts["starts"]


def test_hundred_thousand_domains(service, backend):
    rng = random.Random(3)
    lines = [f"h{number:x}.{LABELS[number % 8]}" for number in range(100_000)]
    known = [name for line in [lines[0], lines[-1], *rng.sample(lines, 500)]
             for name in (line, f"www.{line}", f"h{line}")]
    builder = Builder(rng)
    counts = assert_agrees(service, dict(many=lines), [carrying(builder, name) for name in known],
                           [[name] for name in known])
    assert counts["many"] == 2 * len(known) // 3


def test_command_line_on_another_link_type(gpucap, backend, capture, tmp_path):
    builder = Builder(random.Random(4))
    frames = [builder.frame(dns([labels(name)]), UDP, (40000, 53), [tunnel], dissect.LOOP).data
              for tunnel in layered.TUNNELS for name in (NAME, b"good.example")]
    run = gpucap.filter(capture(frames, link_type=dissect.LOOP), "--domains",
                        lists.write(tmp_path / "list.txt", ["evil.example"]))
    assert [record.data for record in run.capture.records] == frames[::2]
