"""List files as people save them, bad lines, and the limits."""

import gzip

import pytest

from support import lists, names, pcap
from support.packets import IPV4, IPV6, UDP, ethernet, ipv4, ipv6, udp

BOM = b"\xef\xbb\xbf"
LISTED = {
    "addresses": [b"192.0.2.1", b"192.0.2.3"],
    "domains": [b"one.example", b"three.example"],
    "strings": [b"\\x03one", b"three"],
    "regexes": [b"\\x03on[e]", b"thre+"],
}
SAVED = {
    "clean": lambda lines: b"\n".join(lines) + b"\n",
    "no final newline": b"\n".join,
    "CRLF": lambda lines: b"\r\n".join(lines) + b"\r\n",
    "CR": b"\r".join,
    "byte order marks": lambda lines: b"".join(BOM + line + b"\r\n" for line in lines),
    "a mark before a comment": lambda lines: b"\n".join([BOM + b"# two \xff", *lines, b"#"]),
    "blank lines": lambda lines: b"\n\n" + b"\n \t\n\r\n".join(lines) + b"\n\n  ",
    "duplicates": lambda lines: b"\n".join(lines * 3),
    "gzip": lambda lines: gzip.compress(BOM + b"\r\n".join(lines)),
    "joined gzips": lambda lines: b"".join(gzip.compress(line + b"\n") for line in lines),
    "padded gzips": lambda lines: b"".join(gzip.compress(line + b"\n") + bytes(512)
                                           for line in [*lines, b""]),
}


def query(number, name):
    payload = udp(40000, 53, names.dns([names.labels(name)]))
    return ethernet(IPV4, ipv4(UDP, payload, f"192.0.2.{number}", "198.51.100.1"))


FRAMES = [query(1, b"one.example"), query(2, b"two.example"), query(3, b"www.three.example"),
          ethernet(IPV6, ipv6(UDP, udp(1, 2), "2001:db8::a", "2001:db8:1::1"))]


def kept_by(service, kind, contents):
    """For each file's bytes, the indices of the frames that it matches."""
    rules = {}
    for number, content in enumerate(contents):
        rules[f"rule{number}"] = {kind: service.folder / f"list{number}"}
        rules[f"rule{number}"][kind].write_bytes(content)
    return [sorted(each) for each in lists.judge(service, FRAMES, rules).values()]


@pytest.fixture
def refused(gpucap, tmp_path):
    """Returns the error about a list with these bytes."""
    def run(kind, content):
        (tmp_path / "list.txt").write_bytes(content)
        return gpucap.run_exactly("--check", "--backend", "cpu", f"--{kind}", "list.txt",
                                  status=2).stderr

    return run


@pytest.mark.parametrize("kind", lists.KINDS)
def test_however_it_is_saved(service, kind):
    found = kept_by(service, kind, [save(LISTED[kind]) for save in SAVED.values()])
    assert dict(zip(SAVED, found)) == dict.fromkeys(SAVED, [0, 2])
    assert "warning" not in service.run.stderr


@pytest.mark.parametrize("kind, spellings", [
    ("addresses", {
        b"  192.0.2.1\t": [0], b"192.0.2.1 # one": [0], b"192.0.2.1;SBL1": [0], b"192.0.2.1.": [0],
        b"192.0.2[.]1": [0], b"192(.)0{.}2[DOT]1": [0], b"192.0.2.2/31 ; net": [1, 2],
        b"192.0.2.3/31": [1, 2], b"192.0.2.1 - 192.0.2.2": [0, 1], b"192[.]0.2.0/24": [0, 1, 2],
        b"192.0.2.2\ttwo.example two": [1], b"2001:DB8::A": [3], b"2001[:]db8[:]:a": [3],
        b"; note\n  # note\n2001:db8::a%lo0 localhost": [3],
        b"127.0.0.1 localhost box.example\n127.0.1.1 box\n::1 ip6-localhost ip6-loopback\n"
        b"255.255.255.255 broadcasthost\n192.0.2.3 three.example": [2],
    }),
    ("domains", {
        b" \tone.example  ": [0], b"ONE.Example": [0], b"one.example.": [0],
        b"one.example# x": [0], b"one.example ; two.example": [0], b"*.three.example": [2],
        b"*.one.example": [0], b".one.example": [0], b"one[.]example": [0],
        b"www(dot)three{.}example[.]": [2], b"0.0.0.0 one.example": [0],
        b"::1\tone.example  two.example # three.example": [0, 1],
        b"127.0.0.1 localhost\nfe80::1%lo0 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0 two.example": [1],
    }),
    ("strings", {b"one ": [], b" one": [], b"ONE": [], b"one # x": [], b"\\x6F\\x6ee": [0]}),
])
def test_how_an_entry_may_be_spelt(service, kind, spellings):
    assert dict(zip(spellings, kept_by(service, kind, spellings))) == spellings


def test_event_has_the_entry_as_written_without_its_comment(service):
    long_one = "(?#" + "é" * 200 + ")one"
    found = lists.judge(service, FRAMES[:1], dict(all=dict(
        addresses=["# list", "", " 192.0.2[.]0/24 ; lab"], domains=["*.ONE.example # x"],
        strings=["two", "\\x03one"], regexes=[long_one])))
    assert found["all"][0] == [dict(list="addresses", line=3, entry="192.0.2[.]0/24"),
                               dict(list="domains", line=1, entry="*.ONE.example"),
                               dict(list="strings", line=2, entry="\\x03one"),
                               dict(list="regexes", line=1, entry=long_one[:129])]


@pytest.mark.parametrize("shift", range(3))
def test_line_numbers_hold_across_reads(refused, shift):
    """The file is read a mebibyte at a time, and some CRLF lies across that."""
    assert "list.txt:400002:" in refused("domains",
                                         b"#" * shift + b"\r\n" + b"a\r\n" * 400_000 + b"a b")


@pytest.mark.parametrize("kind, line, cause", [
    ("addresses", b"192.0.2", "not an address"), ("addresses", b"192.0.2.256", "not an address"),
    ("addresses", b"192.0.2.1:80", "not an address"), ("addresses", b"a.example", "not an address"),
    ("addresses", b"192.0.2.0/33", "prefix length"), ("addresses", b"::/129", "prefix length"),
    ("addresses", b"192.0.2.0/", "prefix length"), ("addresses", b"192.0.2.0/-1", "prefix length"),
    ("addresses", b"192.0.2.9-192.0.2.1", "ends before"),
    ("addresses", b"192.0.2.1-::1", "not an address"),
    ("addresses", b"192.0.2.1 192.0.2.2", "one entry a line"),
    ("addresses", b"192.0.2.1,192.0.2.2", "one entry a line"),
    ("addresses", b"192.0.2.1 to 192.0.2.9", "one entry a line"),
    ("addresses", b"198.51.100.0 24", "one entry a line"),
    *(("addresses", line, "as domains") for line in [
        b"0.0.0.0 ads.example", b"127.0.0.1\tads.example ads # ads", b":: ads.example",
        b"::1 ads.example", b"127.0.0.2 ads", "0.0.0.0 é.example".encode()]),
    ("domains", b"192.0.2.1-192.0.2.9", "as indicators"),
    ("domains", b"a.example##.ad", "not a domain"),
    ("domains", b"https://a.example/x", "URL"), ("domains", b"192.0.2.1", "address"),
    ("domains", b"a.example b.example", "one domain a line"), ("domains", b"a..example", "empty"),
    ("domains", b".", "empty"), ("domains", b"a.*.example", "not a domain"),
    ("domains", b"||a.example^", "not a domain"), ("domains", "é.example".encode(), "xn--"),
    ("domains", b"a" * 64 + b".example", "63"), ("domains", b"a." * 127 + b"a", "longer"),
    ("strings", b"C:\\temp", "backslash"), ("strings", b"a\\x4", "backslash"),
    ("strings", b"a\\", "backslash"), ("strings", b"a" * 4097, "4096"),
    ("strings", b"a\0b", "NUL"), ("strings", b"#" * 65537, "65536"),
    ("regexes", b"a(b", "parenthesis"), ("regexes", b"(a)\\1", "Back-references"),
    ("regexes", b"a*", "empty payload"),
], ids=lambda value: ascii(value[:24]))
def test_bad_line_is_named(refused, kind, line, cause):
    message = refused(kind, b"\n".join([b"# note", LISTED[kind][0], b"", line, LISTED[kind][1]]))
    assert "list.txt:4:" in message and cause in message


def test_bad_line_cannot_drive_the_terminal(refused):
    assert "\x1b" not in refused("domains", b"\x1b]0;title\x07%s%n")


def test_file_that_is_not_whole_text_is_refused(refused, gpucap):
    assert "UTF-8" in refused("domains", "one.example\n".encode("utf-16-le"))
    for encoding in "utf-16-le", "utf-16-be":
        assert "UTF-16" in refused("strings", "\ufeff恶意软件".encode(encoding))
    for path, cause in [("absent", "No such file"), (".", "Is a directory"), ("/dev/zero", "NUL")]:
        assert cause in gpucap.run_exactly("--check", "--strings", path, status=2).stderr


@pytest.mark.parametrize("damage, cause", [
    (lambda packed: packed + b"more.example\n", "something that is not gzip follows"),
    (lambda packed: packed + bytes(70_000) + b"more", "something that is not gzip follows"),
    (lambda packed: packed + b"\x1e" + packed[1:], "something that is not gzip follows"),
    (lambda packed: packed + b"\x1f\x8a" + packed[2:], "incorrect header check"),
    (lambda packed: packed + packed[:1], "unexpected end of file"),
    (lambda packed: packed + packed[:len(packed) // 2], "unexpected end of file"),
    (lambda packed: packed[:-3], "unexpected end of file"),
    (lambda packed: packed[:-8] + bytes(8), "incorrect data check"),
    (lambda packed: packed + packed[:-4] + bytes(4), "incorrect length check"),
], ids=["text", "text after zeros", "first magic byte", "second magic byte", "one byte more",
        "half a member", "cut trailer", "checksum", "length"])
def test_damaged_gzip_list_is_refused(refused, damage, cause):
    packed = gzip.compress(b"".join(b"host%d.example\n" % number for number in range(5000)))
    assert f"list.txt: {cause}" in refused("domains", damage(packed))


@pytest.mark.parametrize("kind, most", [("addresses", 10**7), ("domains", 10**7),
                                        ("strings", 2 * 10**6), ("regexes", 10**4)])
def test_one_entry_too_many_is_refused(refused, kind, most):
    message = refused(kind, b"a\n" * (most + 1))
    assert f"list.txt:{most + 1}:" in message and f"limit of {most} {kind}" in message


@pytest.mark.parametrize("kind", lists.KINDS)
def test_empty_list_matches_nothing_and_warns(service, backend, kind):
    assert kept_by(service, kind, [b"", BOM + b"# none yet\r\n\r\n"]) == [[], []]
    assert service.run.stderr.count("is empty") == 2


@pytest.mark.parametrize("kind, line, warning", [
    ("domains", "127.0.0.1 localhost", "matches nothing"), ("regexes", "/evil/i", "slashes")])
def test_list_that_will_disappoint_is_warned_of(gpucap, tmp_path, kind, line, warning):
    path = lists.write(tmp_path / "list.txt", [line])
    assert warning in gpucap.run_exactly("--check", "--backend", "cpu", f"--{kind}", path).stderr


@pytest.mark.parametrize("kind", ["strings", "regexes"])
def test_bytes_that_an_editor_hides_are_warned_of(gpucap, tmp_path, kind):
    def warnings(*lines):
        (tmp_path / "list.txt").write_bytes(b"\r\n".join(lines))
        run = gpucap.run_exactly("--check", "--backend", "cpu", f"--{kind}", "list.txt")
        return [line for line in run.stderr.splitlines() if "warning" in line]

    stray = {b"evil ": ("ends with a space", r"\x20"), b"evil\\\\\t": ("ends with a tab", r"\x09"),
             b"  # evil": ("starts with a space", r"\x20"), b"caf\xe9": ("not UTF-8", r"\xNN"),
             "an\u00a0evil".encode(): ("a no-break space", r"\xc2\xa0")}
    meant = [b"# note ", rb"\x20an evil\x20", rb"evil\xc2\xa0", "café".encode(), b" \t"]
    meant += [rb"evil\ "] * (kind == "regexes")
    found = warnings(*meant, *stray)
    assert len(found) == len(stray)
    for number, (warning, (what, escape)) in enumerate(zip(found, stray.values()), len(meant) + 1):
        assert f"list.txt:{number}:" in warning and what in warning and escape in warning
    found = warnings(*(b"evil%d " % number for number in range(100)))
    assert len(found) == 6 and "list.txt has 100 such lines" in found[-1]


def test_list_from_a_pipe(gpucap, capture, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(b"three\n"))
    run = gpucap.filter(capture(FRAMES), "--strings", "/dev/fd/7",
                        prefix=["bash", "-c", 'exec "$@" 7< <(cat packed)', "-"])
    pcap.assert_same([each.data for each in run.capture.records], FRAMES[2:3])


def test_output_does_not_overwrite_a_list(gpucap, capture, tmp_path):
    path = lists.write(tmp_path / "list.txt", ["one"])
    gpucap.run("-r", capture(FRAMES), "--strings", path, "-w", path, status=1)
    assert path.read_text() == "one\n"
