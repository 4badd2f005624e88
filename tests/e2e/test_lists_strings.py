"""`strings` against Python's `in`, on seeded lists and payloads.

Each list is tried as it is and with filler added, because the CPU back end leaves Hyperscan for
the GPU's tables when a list has a long string.
"""

import itertools
import random

import pytest

from support import layered, lists, packets, pcap
from support.layered import Builder
from support.packets import ICMP, IPV4, IPV6, TCP, UDP, ethernet, ipv4, ipv6, tcp, udp

NOT_A_DOT = bytes(range(256)).replace(b".", b"")

# Too long to turn up by chance, so the oracle leaves it out.
FILLER = [lists.escape(random.Random(-1).randbytes(300))]


def word(rng, size, alphabet=NOT_A_DOT):
    return bytes(rng.choices(alphabet, k=size))


def altered(string, position, bits=1):
    return string[:position] + bytes([string[position] ^ bits]) + string[position + 1:]


def holders(strings, payloads, nocase):
    """For each payload, the indices of the strings in it."""
    def text(content):
        # Text is searched faster, and the bytes' own lower() folds only ASCII.
        return (content.lower() if nocase else content).decode("latin-1")

    needles = list(enumerate(map(text, strings)))
    return [{index for index, needle in needles if needle in haystack}
            for haystack in map(text, payloads)]


def assert_agrees(service, named, payloads, frames=None, cases=(False,)):
    """`named` is {name: strings}. Returns {name: how many packets matched, in the last case}."""
    frames = frames or layered.carried(payloads)
    lines = {name: list(map(lists.escape, strings)) for name, strings in named.items()}
    rules = {f"{name}-{nocase}-{size}": dict(strings=lines[name] + more, nocase=nocase)
             for name in named for nocase in cases
             for size, more in [("short", []), ("long", FILLER)]}
    found = lists.judge(service, frames, rules)
    counts = {}
    for name, nocase in itertools.product(named, cases):
        allowed = holders(named[name], payloads, nocase)
        for rule in f"{name}-{nocase}-short", f"{name}-{nocase}-long":
            lists.assert_entries(found[rule], allowed, "strings", lines[name], payloads, rule)
        counts[name] = sum(map(bool, allowed))
        assert 0 < counts[name] < len(payloads), f"{name} is no longer exercised"
    return counts


@pytest.mark.conformance
def test_every_short_length_at_both_ends_and_nearly(service, backend):
    rng = random.Random(1)
    strings = [word(rng, size) for size in range(1, 17)]
    payloads = [b""]
    for string in strings:
        for gap in range(34):
            dots = b"." * gap
            payloads += [dots + string, string + dots, dots + string[:-1], string[1:] + dots]
        payloads += [b"." * rng.randrange(20) + altered(string, position, 1 << bit) + b".."
                     for position in range(len(string)) for bit in (0, 5, 7)]
    named = {f"length{len(string)}": [string] for string in strings}
    assert_agrees(service, named | dict(all=strings, longer=strings[4:]), payloads)


def test_long_strings_and_their_near_misses(service, backend):
    rng = random.Random(2)
    sizes = [17, 23, 24, 25, 31, 32, 33, 63, 64, 65, 127, 255, 256, 257, 1000, 4095, 4096]
    strings = [word(rng, size) for size in sizes]
    payloads = []
    for string in strings:
        size = len(string)
        payloads += [string, b"." + string, string + b".", string[1:], string[:-1],
                     string[:-1] + string, string[:size // 2] + b"." + string[size // 2:]]
        payloads += [altered(string, position) for position in range(size)
                     if size <= 257 or position % 61 == 0 or not 18 < position < size - 18]
    counts = assert_agrees(service, dict(all=strings, longest=strings[-1:]), payloads,
                           cases=(True, False))
    assert counts == dict(all=4 * len(sizes), longest=4)


def test_every_place_in_a_full_packet_and_in_jumbo_ones(service, backend):
    rng = random.Random(3)
    strings = [word(rng, size) for size in (1, 3, 4, 7, 8, 21)]
    payloads = [(b"." * place + string).ljust(1100, b".")
                for place in range(1100) for string in strings[place % 2::2]]
    payloads += [(b"." * place + string).ljust(size, b".")
                 for size in (9000, 65400, 200_000) for string in strings[::2]
                 for place in (0, 8190, size // 2, size - len(string))]
    payloads += [b"." * 65535 + strings[-1], b"." * 100_000 + strings[-1][:-1]]
    assert_agrees(service, dict(all=strings, longer=strings[3:]), payloads)


def test_strings_that_resemble_each_other(service, backend):
    rng = random.Random(4)
    stem = word(rng, 40)
    named = dict(
        prefixes=[stem[:size] for size in range(5, 41)],
        suffixes=[stem[-size:] for size in range(40, 4, -1)],
        same_start=[b"Host: www.example.com/a" + word(rng, 1 + n % 9, b"abcd") for n in range(300)],
        same_end=[word(rng, 1 + n % 9, b"abcd") + b".cdn.example.net/x.js" for n in range(300)],
        same_ends=[b"0123456789abcdef" + word(rng, 2) + b"fedcba9876543210" for _ in range(300)],
        periodic=[b"ab" * 9 + b"c", b"c" + b"ab" * 9, b"a" * 33, b"aab" * 5, b"a" * 15 + b"b"],
        zeros=[bytes(12), b"\0\0\0\1", b"\1\0", b"\xff" * 9, b"x\0\0\0\0\0\0\0", b"\0\0\0\0\0y"],
    )
    payloads = [unit * count for unit in (b"a", b"ab", b"aab", b"\0", b"\xff")
                for count in range(1, 36)]
    for strings in named.values():
        for string in rng.choices(strings, k=60):
            other, split = rng.choice(strings), rng.randrange(len(string))
            payloads += [string[:split] + string, string[:split] + other[split + 1:], string[1:],
                         string[:-1], b"." * split + altered(string, split, 0x10) + other[:-1]]
    assert_agrees(service, named, payloads)


@pytest.mark.parametrize("seed", range(2))
def test_random_lists_over_small_alphabets(service, backend, seed):
    rng = random.Random(seed)
    shapes = [(b"ab", 9), (b"\0\1", 9), (b"acgt", 5), (b"aAbB", 6), (b"\0 @`\x80\xa0", 4)]
    named, payloads = {}, []
    for number, (alphabet, shortest) in enumerate(shapes):
        named[f"list{number}"] = [word(rng, shortest + rng.randrange(12), alphabet)
                                  for _ in range(rng.choice([12, 40, 150]))]
        payloads += [word(rng, rng.choice([6, 14, 40, 150]), alphabet) for _ in range(250)]
    assert_agrees(service, named, payloads, cases=(True, False))


def test_nocase_folds_ascii_letters_and_nothing_else(service, backend):
    rng = random.Random(5)
    # Each byte has surroundings of its own, so that no other string covers for it.
    strings = [bytes([byte]) + b"%03d" % byte + b"-" * (byte % 15) + bytes([byte])
               for byte in range(256)]
    payloads = [altered(string, position, bits) for string in strings
                for position in (0, len(string) - 1) for bits in (0, 0x20, 0x80)]
    text = word(rng, 300, b"abcxyzABCXYZ")
    payloads += [text.upper(), text.lower(), text.swapcase(), text, b"q", b"Q", b"zZ", b"{"]
    named = dict(bytes=strings, text=[text], letters=[b"Q", b"Zz"], signs=[b"@", b"[", b"\xc1"],
                 twins=[text.lower(), text.upper()])
    counts = assert_agrees(service, named, payloads, cases=(False, True))
    assert (counts["bytes"], counts["text"]) == (2 * (256 + 52), 4)


def test_only_the_payload_of_one_packet_is_searched(service, backend):
    string = b"\xc0\x00\x02\x01needle42"
    cases = []
    for split in range(len(string) + 1):
        start, end = string[:split], string[split:]
        for dots in b"", b"." * (22 - split):
            cases += [(ethernet(IPV4, ipv4(UDP, udp(1, 2, part))), part)
                      for part in (dots + start, end)]
        # Into the padding, into what a snaplen cut off, and out of the last header.
        cases += [(ethernet(IPV4, ipv4(UDP, udp(1, 2, start))) + end, start),
                  (ethernet(IPV6, ipv6(TCP, tcp(1, 2, payload=start))) + end, start),
                  (ethernet(IPV4, ipv4(UDP, udp(1, 2, string)))[:42 + split], start),
                  (ethernet(IPV4, ipv4(TCP, tcp(1, 2, 0, end, start.rjust(12)))), end),
                  (ethernet(IPV4, ipv4(ICMP, end, options=start.rjust(12))), end)]
    inner = ethernet(IPV4, ipv4(UDP, udp(1, 2, b"inside")))
    cases += [(string + inner[12:], b"inside"),
              (ethernet(IPV4, ipv4(UDP, packets.geneve(1, inner, string))), b"inside"),
              (ethernet(IPV4, ipv4(UDP, packets.geneve(1, inner + string))), b"inside"),
              (ethernet(IPV4, ipv4(UDP, string, fragment=9)), string),
              (ethernet(layered.OTHER, string), string)]
    frames, payloads = zip(*cases)
    assert_agrees(service, dict(whole=[string], start=[string[:3]], end=[b"2"]), payloads, frames)


def test_strings_cut_from_anywhere_in_layered_packets(service, backend):
    rng = random.Random(6)
    stacks = Builder(rng, rough=True).varied(1200)
    strings = []
    for stack in rng.sample(stacks, 500):
        layers = stack.layers
        edge = rng.choice([layers.payload, layers.payload + layers.payload_size - 5])
        start = max(0, edge + rng.choice([-1, 0, 0, 1]))
        strings += [piece for piece in [stack.data[start:start + 5]] if len(piece) == 5]
    assert_agrees(service, dict(pieces=strings), [stack.payload for stack in stacks],
                  [stack.data for stack in stacks])


def test_hundred_thousand_strings(service, backend):
    rng = random.Random(7)
    lines = [rng.randbytes(rng.randrange(6, 20)).hex() for _ in range(100_000)]
    chosen = [0, len(lines) - 1, *rng.sample(range(len(lines)), 1500)]
    payloads, allowed = [], []
    for index in chosen:
        string = lines[index].encode()
        payloads += [b"." * (index % 40) + string,
                     altered(string, rng.randrange(len(string)), 0x80)]
        allowed += [{index}, set()]
    found = lists.judge(service, layered.carried(payloads), dict(many=dict(strings=lines)))
    lists.assert_entries(found["many"], allowed, "strings", lines, payloads, "many")


def test_every_packet_matches_everywhere(gpucap, backend, capture, tmp_path):
    path = lists.write(tmp_path / "list.txt", ["a" * size for size in range(1, 20)] + FILLER)
    frames = [ethernet(IPV4, ipv4(UDP, udp(1, 2, b"A" * 1400)))] * 3000
    run = gpucap.filter(capture(frames), "--strings", path, "--nocase")
    pcap.assert_same([record.data for record in run.capture.records], frames)
