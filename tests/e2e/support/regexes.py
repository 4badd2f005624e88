"""Seeded regular expressions, each in Hyperscan's syntax and in Python's, with text to match it."""

import functools
import re
import warnings
from typing import Callable, NamedTuple

LETTERS = b"abcdefgxyzABCXYZ0123 _-./:=\n\0\xe9\xff"
CLASSES = [r"\d", r"\w", r"\s", r"\D", r"\W", r"\S", ".", "[a-f]", "[A-Z]", "[0-9a-fA-F]", "[xX]",
           "[^a-z]", r"[^\n]", r"[^\x00-\x7f]", r"[\x00-\x1f]", r"[\d_-]", r"[^\w ]", "[X-c]",
           r"[\]\\^]", "[.*+?(|]", "[^A]"]
MEMBERS = {text: bytes(byte for byte in range(256) if re.match(text.encode(), bytes([byte])))
           for text in CLASSES}
REPEATS = {"?": (0, 1), "*": (0, 6), "+": (1, 6), "{2}": (2, 2), "{5}": (5, 5), "{0,2}": (0, 2),
           "{1,3}": (1, 3), "{3,9}": (3, 9), "{2,}": (2, 12), "*?": (0, 3), "+?": (1, 3)}
BOUNDED = ["?", "{2}", "{0,2}", "{1,3}"]


class Regex(NamedTuple):
    text: str
    python: str
    example: Callable  # makes bytes that it is likely to match

    def around(self, before, after, python=None):
        python_before, python_after = python or (before, after)
        return self._replace(text=before + self.text + after,
                             python=python_before + self.python + python_after)


def joined(parts):
    return Regex("".join(part.text for part in parts), "".join(part.python for part in parts),
                 lambda: b"".join(part.example() for part in parts))


class Generator:
    def __init__(self, rng):
        self.rng = rng

    def literal(self, sizes=(1, 2, 3, 4, 6, 9, 18)):
        content = bytes(self.rng.choices(LETTERS, k=self.rng.choice(sizes)))
        text = "".join(chr(byte) if bytes([byte]).isalnum() else
                       "\\" + chr(byte) if byte in b"./-" else f"\\x{byte:02x}" for byte in content)
        return Regex(text, text, lambda: content)

    def one_of(self):
        text = self.rng.choice(CLASSES)
        return Regex(text, text, lambda: bytes([self.rng.choice(MEMBERS[text])]))

    def repeated(self, part, choices):
        text = self.rng.choice(choices)
        return part.around("", text)._replace(example=lambda: b"".join(
            part.example() for _ in range(self.rng.randint(*REPEATS[text]))))

    def alternatives(self, parts):
        return Regex("|".join(part.text for part in parts), "|".join(part.python for part in parts),
                     lambda: self.rng.choice(parts).example())

    def flagged(self, part):
        flags = self.rng.choice(["i", "i", "s", "-i", "is"])
        if flags in ("i", "is"):
            plain = part
            part = part._replace(example=lambda: plain.example().swapcase())
        # Python has no flag that lasts until the end of its group.
        opening = self.rng.choice([f"(?{flags}:", f"((?{flags})"])
        return part.around(opening, ")", (f"(?{flags}:", ")"))

    def piece(self, depth, literals):
        """Only single bytes repeat without bound, or Python would backtrack for ever."""
        kind = self.rng.choices(["literal", "last", "class", "run", "gap", "group", "flags"],
                                [5 * literals, literals, 2, 3, 1, 3 * depth, depth])[0]
        if kind == "literal":
            return self.literal()
        if kind == "last":
            return joined([self.literal(), self.repeated(self.literal([1]), list(REPEATS))])
        if kind == "class":
            return self.one_of()
        if kind == "run":
            return self.repeated(self.one_of(), list(REPEATS))
        if kind == "gap":
            return Regex(".*", ".*", lambda: b"~" * self.rng.choice([0, 1, 40]))
        if kind == "flags":
            return self.flagged(self.sequence(depth - 1, literals))
        branches = [self.sequence(depth - 1, literals) for _ in range(self.rng.randint(1, 3))]
        if self.rng.random() < 0.1:
            branches.append(joined([]))
        group = self.alternatives(branches).around(self.rng.choice(["(", "(?:"]), ")")
        return self.repeated(group, BOUNDED) if self.rng.random() < 0.4 else group

    def sequence(self, depth, literals, sizes=(1, 1, 2)):
        return joined([self.piece(depth, literals) for _ in range(self.rng.choice(sizes))])

    def branch(self, literals):
        before, after = self.rng.choice([("", "")] * 7 + [
            ("^", ""), ("", "$"), ("^", "$"), (r"\A", ""), ("", r"\z")])
        body = self.sequence(self.rng.choice([0, 1, 1]), literals, (2, 3, 4))
        return body.around(before, after, (before, after.replace("z", "Z")))

    def regex(self, literals=True):
        """One that some payloads match, but not the empty one and not most."""
        while True:
            regex = self.alternatives([self.branch(literals)
                                       for _ in range(self.rng.choice([1, 1, 1, 2]))])
            regex = regex.around(self.rng.choice([""] * 6 + ["(?i)", "(?s)", "(?m)"]), "")
            if len(re.findall(r"[*+]|,}", regex.text)) > 3:
                continue
            search = re.compile(regex.python.encode()).search
            probes = [b""] + [self.filler(12) for _ in range(6)]
            if not any(map(search, probes)) and search(regex.example()):
                return regex

    def filler(self, *sizes):
        return bytes(self.rng.choices(LETTERS, k=self.rng.choice(sizes)))

    def damaged(self, content):
        at = self.rng.randrange(len(content) or 1)
        return self.rng.choice([
            content[:at] + content[at + 1:], content[:at] + self.filler(1) + content[at + 1:],
            content[:at] + self.filler(1) + content[at:], content[1:], content[:-1],
            content.swapcase()])

    def payloads(self, regex, count):
        """Half are made to match, and half to miss narrowly."""
        found = []
        for index in range(count):
            content = self.damaged(regex.example()) if index % 2 else regex.example()
            found.append(self.filler(0, 0, 0, 1, 7, 30) + content + self.filler(0, 0, 0, 1, 20))
        return found


def example(source, rng):
    """Text that a regex is likely to match, or None if Python cannot read the regex."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return bytes(spell(re._parser.parse(source.encode()), rng))
    except re.error:
        return None


@functools.cache
def members_of(operator, argument):
    """Of a class: its letters and digits, if it has any."""
    atom = re._compiler.compile(re._parser.SubPattern(re._parser.State(), [(operator, argument)]))
    members = atom.findall(bytes(range(256)))
    return b"".join([each for each in members if each.isalnum()] or members)


def spell(pattern, rng):
    for operator, argument in pattern:
        if operator.name == "LITERAL":
            yield argument
        elif operator.name in ("ANY", "NOT_LITERAL", "IN"):
            yield rng.choice(members_of(operator, tuple(argument) if operator.name == "IN"
                                        else argument))
        elif operator.name == "BRANCH":
            yield from spell(rng.choice(argument[1]), rng)
        elif operator.name == "SUBPATTERN":
            yield from spell(argument[3], rng)
        elif operator.name.endswith("REPEAT"):
            least, most, turn = argument
            most = most if most < 2000 else least + 3
            for _ in range(rng.choice([least, min(most, least + 1), most])):
                yield from spell(turn, rng)
