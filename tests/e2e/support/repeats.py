"""Lists of strings that repeat or overlap, each with a text that nearly matches at every place."""

import random


def noise(seed, size):
    return bytes(random.Random(seed).choices(range(0x80, 0x100), k=size))


def cycled(text, size):
    return (text * (size // len(text) + 1))[:size]


def hard_lists(size):
    """{name: (strings of up to `size` bytes, a text that holds none however often it follows
    itself)}"""
    def periodic(unit):
        return [cycled(unit, size)], cycled(unit, size - 1) + b"!"

    def run_with(place):
        return bytes(place) + b"x" + bytes(size - 1 - place)

    stem = noise(1, size)
    half = size // 2
    tags = [noise(100 + number, 8) for number in range(size // 16)]
    return {
        "zeros": periodic(b"\0"),
        **{f"period {period}": periodic(noise(period, period)) for period in (2, 3, 7, 9, 100)
           if period < half},
        "odd first byte": ([run_with(0)], bytes(size - 2) + b"x"),
        "odd middle byte": ([run_with(half)], bytes(half - 2) + b"x"),
        "odd last byte": ([run_with(size - 1)], bytes(size - 2) + b"x" + bytes(size) + b"!"),
        "odd byte anywhere": ([run_with(place) for place in range(1, size - 1, 7)],
                              bytes(size) + b"!"),
        "runs of each length": ([bytes(length) + b"x" for length in range(half, size)],
                                bytes(size) + b"!" + bytes(half - 1) + b"x"),
        "prefixes": ([cycled(b"ab", length) for length in range(half, size)],
                     cycled(b"ab", half - 1) + b"!"),
        "shared run last": ([noise(number, 6) + bytes(size - 6) for number in range(1000)],
                            bytes(size)),
        "shared run first": ([bytes(size - 6) + noise(number, 6) for number in range(1000)],
                             bytes(size)),
        "shared end": ([noise(number, 6) + stem[:8] for number in range(5000)], stem[:8]),
        "shared short end": ([noise(number, 6 + number % 9) + b".com" for number in range(5000)] +
                             [b"-" * length for length in range(1, 8)], b".com"),
        "shared start": ([stem[:half - 8] + b"-" * 8 * (number + 1) + tag
                          for number, tag in enumerate(tags[:-1])],
                         stem[:half - 8] + b"!" * 8 + b"".join(tags)),
        "rotations": ([(stem + stem)[place:place + size] for place in range(0, size, 5)],
                      stem[:size - 3] + b"!"),
    }
