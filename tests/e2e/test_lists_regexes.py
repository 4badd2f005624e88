"""`regexes` against Python's `re` on bytes.

Most lists here have one regex, lest another's match cover for it.
"""

import random
import re

import pytest

from support import layered, lists, packets
from support.packets import IPV4, TCP, UDP, ethernet, ipv4, tcp, udp
from support.regexes import Generator

# Hyperscan's spelling, Python's if that differs, and payloads of which the first matches.
SYNTAX = [
    (r"\Qa.b*(c\E+d", r"a\.b\*\(c+d", [b"a.b*(ccd", b"axb*(cd", b"a.b*(d"]),
    (r"key\Q|]\E?end", r"key\|\]?end", [b"key|end", b"key|]end", b"keyend"]),
    (r"id[[:digit:][:upper:]]{3}x", r"id[0-9A-Z]{3}x", [b"id1A2x", b"id1a2x"]),
    (r"un[[:^alpha:]]known", r"un[^A-Za-z]known", [b"un:known", b"unaknown"]),
    (r"oct\101\0\07al", r"octA\x00\x07al", [b"octA\0\7al", b"oct101007al"]),
    (r"hex\x{41}\x9z", r"hexA\tz", [b"hexA\tz", b"hexA\x9a"]),
    (r"ctl\cA\e\a\f\t\r\n", r"ctl\x01\x1b\a\f\t\r\n", [b"ctl\1\x1b\a\f\t\r\n", b"ctlcAeaftrn"]),
    (r"wide\h\vspace", r"wide[ \t\xa0][\n-\r\x85]space",
     [b"wide\t\nspace", b"wide\xa0\x85space", b"widehvspace", b"wide\n space"]),
    (r"not\H\Vspace", r"not[^ \t\xa0][^\n-\r\x85]space", [b"notabspace", b"not bspace"]),
    (r"white\sspace", None, [b"white\vspace", b"white\fspace", b"white\xa0space"]),
    (r"(?x) spa ced \ out [ ]x", r"spaced out x", [b"spaced out x", b" spa ced  out  x"]),
    (r"com(?#a|b)ment", "comment", [b"comment", b"coma", b"bment"]),
    (r"(?<one>name)(?P<two>d)(?'three'group)", "namedgroup", [b"namedgroup", b"onename"]),
    (r"brace{,2}s{x}", r"brace\{,2}s\{x}", [b"brace{,2}s{x}", b"braces{x}"]),
    (r"zero(never){0,1}times", None, [b"zerotimes", b"zeronevertimes", b"zeronever"]),
    (r"first[]x]bracket[^]x]", None, [b"first]bracket.", b"firstxbracket]"]),
    (r"back[\b]space", None, [b"back\bspace", b"backbspace"]),
    (r"dash[a\-z][+-]es", None, [b"dash--es", b"dashz+es", b"dashm-es"]),
    (r"Mid(?i)dle(?-i)End", r"Mid(?i:dle)End", [b"MidDLEEnd", b"midDLEEnd", b"MidDLEend"]),
    (r"(left(?i)x|right)Side", r"(left(?i:x)|(?i:right))Side", [b"RIGHTSide", b"LEFTxSide"]),
    (r"one(?i)s|others", r"one(?i:s)|(?i:others)", [b"OTHERS", b"oneS", b"ONES"]),
    (r"(?i)caf\xe9[\xe0-\xe5]", None, [b"CAF\xe9\xe0", b"CAF\xc9\xe0", b"caf\xe9\xc0"]),
    ("naïve+", None, ["naïve".encode(), b"na\xefve"]),
    (r"\bword\b", None, [b"a word.", b"word", b"sword", b"words"]),
    (r"\Binner\B", None, [b"winners", b"inner", b"winner"]),
    (r"dot.line", None, [b"dot\rline", b"dot\0line", b"dot\nline"]),
    (r"(?s)dots.{2}line", None, [b"dots\n\nline", b"dots\nline"]),
    (r"(?m)^Line: \d+$", None, [b"a\nLine: 1\nb", b"Line: 22", b"aLine: 1", b"Line: 1\r\n"]),
    (r"(^|&)arg=(&|$)", None, [b"arg=", b"x&arg=&y", b"xarg=", b"arg=1"]),
    (r"finish$", None, [b"finish", b"finish\n", b"finish\n\n", b"finish."]),
    (r"ending\Z", "ending$", [b"ending\n", b"ending", b"endingZ"]),
    (r"strict\z", r"strict\Z", [b"strict", b"strict\n", b"strictz"]),
    (r"\x23hash tag ", "#hash tag ", [b"#hash tag ", b"#hash tag"]),
    (r"(ab|cd)+(ef)*gh", None, [b"abcdefefgh", b"cdgh", b"efgh"]),
    (r"far[^!]{300}away", None, [b"far" + b"." * size + b"away" for size in (300, 299, 301)]),
    (r"(?s)head.*tail", None, [b"head" + bytes(60_000) + b"tail", b"tail head"]),
    (r"^.{4}\xff\xfe", None, [b"1234\xff\xfe", b"12345\xff\xfe"]),
    (r"[0-9a-f]{32}", None, [b"0f" * 16, b"0f" * 15 + b"0g"]),
    (r"\d{3}-\d\d-\d{4}", None, [b"123-45-6789", b"123-45-678"]),
    (r"!|rather long", None, [b"!", b"rather long", b"rather"]),
    (r"[\Q]^\E]quoted", r"[\]^]quoted", [b"]quoted", b"^quoted", b"Qquoted"]),
    (r"(?m)^$", r"(?m)^$(?!\Z)", [b"blank\n\nline", b"no blank line\n"]),
    (r"host=[\w[:]+!", r"host=[\w\[:]+!", [b"host=[a:!", b"host=]!"]),
    (r"(?i)case[^a]", None, [b"CASEb", b"caseA", b"casea"]),
    (r"wide.{0,300}=ftp", None, [b"wide" + b"=" * size + b"=ftp" for size in (300, 301, 63)]),
    (r"(?:\*\?){700}", None, [b"*?" * 700, b"*?" * 699 + b"**?"]),
    (r"^\x07$", None, [b"\7", b"\7\7"]),
]


def matchers(sources, payloads, nocase=False):
    """For each payload, the indices of the regexes that match it."""
    searches = list(enumerate(re.compile(source.encode(), re.I * nocase).search
                              for source in sources))
    return [{index for index, search in searches if search(payload)} for payload in payloads]


def assert_agrees(service, groups, payloads, frames=None):
    """Each group is a rule: ([(Hyperscan's text, Python's)], nocase). Returns the oracle's sets."""
    rules = {f"rule{number}": dict(regexes=[text for text, _ in pairs], nocase=nocase)
             for number, (pairs, nocase) in enumerate(groups)}
    found = lists.judge(service, frames or layered.carried(payloads), rules)
    answers = []
    for (name, keys), (pairs, nocase) in zip(rules.items(), groups):
        answers.append(matchers([python for _, python in pairs], payloads, nocase))
        firsts = [sorted(each)[:1] for each in answers[-1]]
        lists.assert_entries(found[name], firsts, "regexes", keys["regexes"], payloads,
                             f"{keys}"[:500])
    return answers


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_random_regexes_each_alone(service, backend, seed):
    generator = Generator(random.Random(seed))
    regexes = [generator.regex(literals=number % 6 > 0) for number in range(60)]
    payloads = [b""] + [each for regex in regexes for each in generator.payloads(regex, 16)]
    groups = [([regex[:2]], number % 5 == 0) for number, regex in enumerate(regexes)]
    answers = assert_agrees(service, groups, payloads)
    assert sum(map(any, answers)) >= 55


@pytest.mark.conformance
def test_random_regexes_in_one_list(service, backend):
    generator = Generator(random.Random(100))
    regexes = []
    while len(regexes) < 150:
        regex = generator.regex()
        if min(len(regex.example()) for _ in range(20)) >= 10:
            regexes.append(regex)
    payloads = [each for regex in regexes for each in generator.payloads(regex, 6)]
    (answer,) = assert_agrees(service, [([regex[:2] for regex in regexes], False)], payloads)
    assert 0.3 < sum(map(bool, answer)) / len(payloads) < 0.9


def test_syntax_that_could_be_misread(service, backend):
    payloads = [payload for _, _, examples in SYNTAX for payload in examples]
    groups = [([(text, python or text)], False) for text, python, _ in SYNTAX]
    for (text, _, examples), answer in zip(SYNTAX, assert_agrees(service, groups, payloads)):
        own = [bool(answer[payloads.index(example)]) for example in examples]
        assert own[0] and not all(own), text


def test_anchors_are_the_ends_of_the_payload_not_of_the_frame(service, backend):
    payloads = [b"GET /x", b" GET /x", b"GET /x.", b"GET /", b"x", b""]
    frames = [ethernet(IPV4, ipv4(TCP, tcp(1, 2, payload=payload, options=b"GET ")))
              for payload in payloads]
    frames += [ethernet(IPV4, ipv4(UDP, udp(1, 2, payload))) + b"x" for payload in payloads]
    texts = ["^GET /", "/x$", "^GET /x$", "GET /x", "GET +GET|^x", r"(?s)^.{6}\Z"]
    answers = assert_agrees(service, [([(text, text)], False) for text in texts], payloads * 2,
                            frames)
    assert all(map(any, answers))


def test_candidates_that_fail_are_not_kept_in_any_block(gpucap, backend, capture, tmp_path):
    path = lists.write(tmp_path / "list.txt", [r"password=\d{4};"])
    frames = [ethernet(IPV4, ipv4(UDP, udp(1, 2, b"PassWord=%d;" % number)))
              for number in range(7000, 7000 + 5 * packets.BLOCK_PACKETS)]
    run = gpucap.filter(capture(frames), "--regexes", path, "--nocase")
    assert [record.data for record in run.capture.records] == frames[:3000]
    assert (run.rule["packets"], run.stats["filtered"]) == (3000, len(frames) - 3000)


FALLBACKS = [(r"begin(?:ab|ba|c){900}end",) * 2, ("(*UTF8)café.!", r"café(?:[^\n]|\xc3.)!")]


@pytest.mark.conformance
def test_hyperscan_decides_the_regexes_that_have_no_exact_automaton(service, backend):
    """An event names the first that matches, whichever of the two has found it."""
    long = [b"begin" + b"ab" * turns + b"end" for turns in (900, 899, 901)]
    payloads = long + [text.encode() for text in ["caféé!", "caféxx!", "first", "last", "none"]]
    payloads += [one + b" " + other for one in payloads for other in payloads]
    pairs = [("first", "first"), *FALLBACKS, ("last", "last")]
    answers = assert_agrees(service, [(pairs, False), (pairs[::-1], False), (pairs[:1], False)],
                            payloads * 20)
    assert answers[0][:8] == [{1}, set(), set(), {2}, set(), {0}, {3}, set()]


def test_largest_list_and_more_hits_than_a_packet_has_room_for(service, backend):
    texts = [f"key{number:05}=\\d" for number in range(10_000)]
    misses = b"".join(b"key%05d=7"[:-1] % number + b"x" for number in range(0, 6000, 7))
    payloads = [misses, misses + b"key09999=1", b"key09998=2" + misses + b"key00000=3",
                b"key00042=1" * 5000 + b"key00041=1"]
    found = lists.judge(service, layered.carried(payloads), {"all": dict(regexes=texts)})["all"]
    assert {index: item["line"] for index, (item,) in found.items()} == {1: 10_000, 2: 1, 3: 42}


def test_event_names_the_regex_of_a_segment_that_completes_a_split_string(service, backend):
    frames = [ethernet(IPV4, ipv4(TCP, tcp(1, 2, payload=payload, sequence=sequence)))
              for sequence, payload in [(1, b"a nee"), (6, b"dle, serial 12")]]
    found = lists.judge(service, frames, {"both": dict(
        strings=["needle"], regexes=["other", r"serial \d+"], flow=True)})["both"]
    assert [(item["list"], item["line"]) for item in found[1]] == [("strings", 1), ("regexes", 2)]


def test_check_names_each_regex_that_is_left_to_hyperscan(gpucap, backend, tmp_path):
    path = lists.write(tmp_path / "list.txt", [
        "# a comment", r"[a-z]+\s", FALLBACKS[0][0], r"(?x) x{300,} y", FALLBACKS[1][0]])
    run = gpucap.run_exactly("--check", "--backend", backend, "--regexes", path)
    assert re.findall(r"list.txt:(\d+): .* Hyperscan on the CPU, because (.*)", run.stderr) == [
        ("3", "it needs more than 2,048 states once its repeats are written out"),
        ("5", "it is for Unicode text")]
    assert run.stderr.count("warning") == 2
