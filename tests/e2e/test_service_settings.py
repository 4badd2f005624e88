"""gpucapd's settings file: what each key does, and how mistakes are reported."""

import calendar
import os
import random
import re
import time

import pytest

from support import packets, pcap, processes
from support.programs import KERNELS, LIBEXEC
from support.service import captures, render, rule

FRAMES = [packets.numbered(number, size=200, port=53 + number % 2) for number in range(20)]

PORTS = 'ports = ({ name = "tap"; device = "net_null0"; });'
CAPTURES = 'captures = ({ name = "hits"; path = "hits.pcap"; unbuffered = true; });'
RULES = 'rules = ({ name = "dns"; match = "dst port 53"; to = ["hits"]; });'


def top(fault):
    return f"{PORTS}\n{CAPTURES}\n{fault} # here\n{RULES}"


def in_port(fault, head='name = "exit"; device = "net_null1";'):
    return (f'ports = (\n{{ name = "tap"; device = "net_null0"; }},\n{{ {head}\n{fault} # here\n'
            f'}});\n{CAPTURES}\n{RULES}')


def in_capture(fault):
    return (f'{PORTS}\ncaptures = (\n{{ name = "hits"; path = "hits.pcap";\n{fault} # here\n}});\n'
            f'{RULES}')


def in_rule(fault, head='name = "dns"; event = true;'):
    return f"{PORTS}\n{CAPTURES}\nrules = (\n{{ {head}\n{fault} # here\n}});"


def in_kernel_rule(fault):
    return in_rule(fault, f'name = "dns"; kernel = {render(KERNELS / "defines.c")};')


def second(key, element):
    """Adds an element, on a line of its own, to one of the three lists."""
    return "\n".join(text[:-2] + f",\n{element} # here\n);" if text.startswith(key) else text
                     for text in (PORTS, CAPTURES, RULES))


MISTAKES = {
    "syntax": (top("watch = = true;"), "syntax"),
    "repeated-key": (top("watch = true; watch = false;"), "duplicate|twice"),
    "top-key": (top("wacth = true;"), 'unknown key "wacth"; did you mean "watch"'),
    "port-key": (in_port("queue = 1;"), 'unknown key "queue"; did you mean "queues"'),
    "capture-key": (in_capture("snap_len = 1;"), 'unknown key "snap_len"; did you mean "snaplen"'),
    "rule-key": (in_rule('mach = "tcp";'), 'unknown key "mach"; did you mean "match"'),
    "key-like-no-other": (top("zzzzzzzzzzzz = 1;"), 'unknown key "zzzzzzzzzzzz"'),
    "text-for-number": (top('flush_us = "fast";'), "flush_us"),
    "text-for-boolean": (top('watch = "yes";'), "watch"),
    "number-for-text": (in_rule("match = 53;"), "match"),
    "numbers-for-names": (in_rule("to = [1];"), "name.*string"),
    "number-for-list": (f"{PORTS}\n{CAPTURES}\nrules = 1; # here", "rules"),
    "number-for-group": (second("rules", "7"), "rule"),
    "backend": (top('backend = "abacus";'), "abacus.*auto.*cpu"),
    "idle": (top('idle = "doze";'), "doze.*sleep.*poll"),
    "size": (top('buffer = "12 apples";'), "buffer.*12 apples"),
    "time": (top('filter_timeout = "soon";'), "filter_timeout.*soon"),
    "short-timeout": (top('filter_timeout = "1ms";'), "filter_timeout.*100ms"),
    "open-comment": (top("/* the rules"), "comment is not closed"),
    "open-quote": (f'{PORTS}\nwatch = false;" # here\nwatch = true;', "quote is not closed"),
    "absent-core": (in_port("cores = [1000];"), "core 1000"),
    "missing-list": (in_rule('strings = "absent.txt";'), r"absent\.txt.*No such file"),
    "inner": (in_rule('inner = "vlan";'), 'rule "dns".*inner'),
    "nocase-alone": (in_rule("nocase = true;"), "nocase.*strings"),
    "metrics": (top('metrics = "127.0.0.1:99999";'), "99999.*port"),
    "long-socket-path": (top(f'control = "{"x" * 200}";'), "control"),
    "negative": (top("flush_us = -1;"), "flush_us"),
    "too-large": (top("flush_us = 4294967296L;"), "flush_us"),
    "wraps-to-zero": (in_capture("snaplen = 4294967296;"), "snaplen|4294967296"),
    "wraps-to-one": (in_port("queues = 4294967297;"), "queues|4294967297"),
    "wraps-in-hex": (top("flush_us = 0x1000003e8;"), "flush_us|0x1000003e8"),
    "wraps-in-array": (in_port("cores = [4294967296];"), "core|4294967296"),
    "past-64-bits": (in_capture("snaplen = 18446744073709551617L;"), "snaplen|1844674407"),
    "transmit-queues": (in_port("transmit_queues = 9;"), "transmit_queues"),
    "cores-for-queues": (
        second("ports", '{ name = "b"; device = "net_null1"; queues = 2; cores = [0]; }'), "cores"),
    "no-device": (second("ports", '{ name = "exit"; }'), "device"),
    "no-path": (second("captures", '{ name = "more"; }'), "path"),
    "no-name": (second("rules", "{ event = true; }"), "name"),
    "no-effect": (second("rules", '{ name = "idle"; match = "tcp"; }'), '"idle".*to.*event'),
    "empty-name": (second("rules", '{ name = ""; event = true; }'), "name"),
    "long-name": (second("rules", f'{{ name = "{"n" * 64}"; event = true; }}'), "name.*63"),
    "control-character": (second("rules", r'{ name = "a\nb"; event = true; }'), "name"),
    "not-utf-8": (second("rules", r'{ name = "a\xffb"; event = true; }'), "UTF-8"),
    "rule-twice": (second("rules", '{ name = "dns"; event = true; }'), '"dns"'),
    "capture-twice": (second("captures", '{ name = "hits"; path = "b.pcap"; }'), '"hits"'),
    "named-as-a-port": (second("captures", '{ name = "tap"; path = "b.pcap"; }'), '"tap"'),
    "path-twice": (second("captures", '{ name = "more"; path = "hits.pcap"; }'), "hits"),
    "destination": (in_rule('to = ["hit"];'), r'rule "dns": no destination "hit" \(known: .*hits'),
    "source": (in_rule('from = ["tpa"];'), 'rule "dns".*"tpa".*tap'),
    "capture-as-source": (in_rule('from = ["hits"];'), '"hits"'),
    "expression": (in_rule('match = "udp prot 53";'), 'rule "dns".*syntax'),
    "missing-kernel": (in_rule('kernel = "absent.c";'), r"absent\.c.*No such file"),
    "fault-policy": (in_kernel_rule('on_filter_fault = "shrug";'), "shrug.*keep"),
    "function-name": (in_kernel_rule('function = "not a name";'), "not a name"),
    "define-name": (in_kernel_rule("defines = { not-c = 1; };"), "not-c"),
    "define-value": (in_kernel_rule("defines = { LIMITS = [1, 2]; };"), "LIMITS"),
    "needs-a-kernel": (in_rule('function = "Even";'), "function.*kernel"),
    "missing-include": (top('@include "absent.conf"'), r"absent\.conf"),
}


def assert_blames(run, path, line, cause):
    pattern = rf"^gpucapd: error: \S*{re.escape(path.name)}:{line}: .*({cause})"
    assert re.search(pattern, run.stderr, re.MULTILINE), run.stderr


@pytest.mark.parametrize("text, cause", MISTAKES.values(), ids=MISTAKES)
def test_mistake_is_reported_with_file_line_and_cause(service, text, cause):
    line = text[:text.index("# here")].count("\n") + 1
    assert_blames(service.check(text, status=2), service.path, line, cause)


def test_mistakes_in_and_after_an_included_file_name_the_right_place(service, tmp_path):
    part = tmp_path / "part.conf"
    text = f'{PORTS}\n@include "part.conf"\n{RULES}\n'
    part.write_text(f"# one\n# two\n{CAPTURES}\nwacth = true;\n")
    assert_blames(service.check(text, status=2), part, 4, "wacth")
    part.write_text(f"# one\n# two\n{CAPTURES}\n\n\n")
    assert_blames(service.check(text + "wacth = true;", status=2), service.path, 4, "wacth")


def test_missing_settings_file(service):
    assert re.search(f"{service.path.name}.*No such file", service.launch().finish(2).stderr)


def test_check_compiles_every_kernel(service, backend, tmp_path):
    (tmp_path / "broken.c").write_text("\n\nthis is not C\n")
    run = service.check(in_rule('kernel = "broken.c";'), status=2)
    assert re.search(r"broken\.c[:(]3", run.stderr)


@pytest.mark.parametrize("chosen", ["auto", "cpu", "cuda"])
def test_check_takes_every_key_and_touches_no_port_or_file(service, tmp_path, chosen):
    if chosen == "cuda" and not (LIBEXEC / "gpucap-worker-cuda").exists():
        pytest.skip("gpucap was built without CUDA")
    made = tmp_path / "made"
    made.mkdir()
    (made / "old.pcap").write_text("from an earlier run")
    memif = f"net_memif0,role=server,socket={service.control.parent}/memif,socket-abstract=no"
    service.check(
        backend=chosen, buffer="1G", metrics="127.0.0.1:9", events=made / "events.jsonl",
        event_rate=5, flush_us=200, idle="poll", watch=True, filter_timeout="1s",
        eal="--log-level=error",
        ports=[dict(name="tap", device="gpucap-absent", queues=1, promiscuous=False, cores=[0]),
               dict(name="exit", device=memif, receive=False)],
        captures=[dict(name="old", path=made / "old.pcap", snaplen=96, nanoseconds=True),
                  dict(name="new", path=made / "new.pcap", unbuffered=True)],
        rules=[{"name": "n" * 63, "from": ["tap"], "match": "udp", "to": ["old", "new", "exit"],
                "event": True, "kernel": KERNELS / "functions.c", "function": "Even",
                "defines": dict(A=1), "readonly": True, "on_filter_fault": "drop"}])
    assert {path.name: path.read_text() for path in made.iterdir()} == {
        "old.pcap": "from an earlier run"}
    assert list(service.control.parent.iterdir()) == []


def test_keys_take_bare_seconds_where_their_options_do(service):
    service.check(PORTS, flow_timeout="60", captures=captures("hits"),
                  rules=[rule("hits", flow=True, history="10")])
    assert "not a time" in service.check(top('filter_timeout = "5";'), status=2).stderr


def test_most_rules_and_destinations(service, backend, capture):
    frames = [packets.numbered(number, port=1000 + number % 64) for number in range(640)]
    outlets = captures(*(f"c{index}" for index in range(30)))
    rules = [rule(f"r{index}", match=f"dst port {1000 + index}", to=[f"c{index % 30}"])
             for index in range(64)]
    stats = service.read(capture(frames), captures=outlets, rules=rules).stats
    assert [each["packets"] for each in stats["rules"].values()] == [10] * 64
    for index in range(30):
        wanted = [frame for number, frame in enumerate(frames) if number % 64 % 30 == index]
        assert service.frames(f"c{index}") == wanted


def test_one_rule_or_destination_too_many(service):
    rules = [dict(name=f"r{index}", event=True) for index in range(65)]
    assert_blames(service.check(PORTS, rules=rules, status=2), service.path, r"\d+", "64 rules")
    names = [f"c{index}" for index in range(31)]
    for outlets, to in (names, names[:1]), (names[:30], names[:30] + ["tap"]):
        run = service.check(PORTS, captures=captures(*outlets), rules=[rule("r", to=to)], status=2)
        assert_blames(run, service.path, r"\d+", "30 destinations")


SAVED_AS = {
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "byte-order-mark": lambda content: b"\xef\xbb\xbf" + content,
    "last-hash-comment": lambda content: content + b"# the end",
    "last-slash-comment": lambda content: content + b"// the end",
    "no-last-newline": lambda content: content.rstrip(),
    "all-at-once": lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"# end",
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_file_loads_the_same_however_it_was_saved(service, capture, save):
    service.save(save(service.compose(f"{CAPTURES}\n{RULES}").encode()))
    service.launch("-r", capture(FRAMES)).finish()
    assert service.frames("hits") == FRAMES[::2]
    service.save(save(service.compose(top("wacth = true;")).encode()))
    assert_blames(service.launch("--check").finish(2), service.path, 3, "wacth")


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_included_file_loads_the_same_however_it_was_saved(service, capture, tmp_path, save):
    (tmp_path / "part.conf").write_bytes(save(f"{CAPTURES}\n".encode()))
    service.read(capture(FRAMES), f'@include "part.conf"\n{RULES}')
    assert service.frames("hits") == FRAMES[::2]


def test_comments_and_strings_are_not_taken_for_numbers_or_includes(service, capture):
    text = ('# 4294967296 "\n/*\n@include "absent.conf"\n*/\n' + CAPTURES +
            '\nrules = ({ name = "4294967296 # /* \\" "; to = ["hits"]; });')
    assert list(service.read(capture(FRAMES), text).stats["rules"]) == ['4294967296 # /* " ']


def test_relative_paths_start_at_the_settings_file(service, memif, tmp_path):
    home = service.control.parent
    service.path = home / "gpucap.conf"
    (home / "parts").mkdir()
    (home / "parts" / "rules.conf").write_text(
        'rules = ({ name = "a"; kernel = "k.c"; function = "Even"; to = ["hits"]; });')
    (home / "k.c").write_text((KERNELS / "functions.c").read_text())
    service.start(memif, text=f'{CAPTURES}\n@include "parts/rules.conf"', control="control.sock",
                  events="events.jsonl")
    service.reload()
    service.deliver(memif, FRAMES)
    service.stop()
    assert pcap.frames(home / "hits.pcap") == FRAMES
    assert "reload" in (home / "events.jsonl").read_text()
    assert not (tmp_path / "hits.pcap").exists()


def test_capture_keys(service, capture, tmp_path):
    records = [pcap.Record(pcap.START_NS + 1001 * n, 200, frame) for n, frame in enumerate(FRAMES)]
    service.gpucap.environment["TZ"] = "EAST-11"
    started = int(time.time())
    service.read(capture(records, nano=True), rules=[rule("all", to=["cut", "nano", "dated"])],
                 captures=[*captures("cut", snaplen=60), *captures("nano", nanoseconds=True),
                           dict(name="dated", path="at-%Y%m%d-%H%M%S.pcap")])
    assert [record[1:] for record in pcap.records(tmp_path / "cut.pcap")] == [
        (200, frame[:60]) for frame in FRAMES]
    assert pcap.records(tmp_path / "nano.pcap") == records
    (dated,) = tmp_path.glob("at-*")
    opened = calendar.timegm(time.strptime(dated.name, "at-%Y%m%d-%H%M%S.pcap"))
    assert started - 1 <= opened <= time.time() and pcap.frames(dated) == FRAMES


@pytest.mark.parametrize("value, expression, wanted", [
    ("-7", "VALUE + 10", 3),
    ("0x20", "VALUE", 32),
    ("12884901888L", "VALUE >> 32", 3),
    ("0.5", "VALUE * 10", 5),
    ("2.0", "1 / VALUE * 10", 5),
    ("true", "VALUE + 1", 2),
    ("false", "VALUE + 1", 1),
    ('"(2 + 3)"', "VALUE * 2", 10),
])
def test_each_kind_of_define(service, backend, capture, value, expression, wanted):
    service.read(capture(FRAMES[:1]), CAPTURES + f'''
        rules = ({{ name = "a"; to = ["hits"]; kernel = {render(KERNELS / "stamp.c")};
                    defines = {{ VALUE = {value}; STAMP = "(uint32_t)({expression})"; }}; }});''')
    assert service.frames("hits") == [packets.with_mark(FRAMES[0], wanted)]


def test_buffer_flush_time_queues_and_cores(service, memif):
    core = max(os.sched_getaffinity(0))
    service.write(CAPTURES + RULES, buffer="24M", flush_us=400_000, idle="sleep",
                  ports=[dict(name="tap", device=memif.device, queues=2, cores=[core, core])])
    run = service.launch()
    run.wait_for_message("listening on tap")
    memif.connect(queues=2)
    started = time.monotonic()
    memif.send(FRAMES, queue=memif.ALL_QUEUES)
    assert service.settle(len(FRAMES))["buffer"]["size_bytes"] == 24 << 20
    assert time.monotonic() - started >= 0.39
    assert service.frames("hits") == FRAMES[::2]
    assert [os.sched_getaffinity(each) for each in processes.threads(run.pid)].count({core}) >= 2


def test_idle_poll_spins(service, memif):
    service.start(memif, text=CAPTURES + RULES, idle="poll")
    for _ in range(10):
        time.sleep(0.01)
        assert processes.has_running_thread(service.run.pid)


def test_eal_arguments_reach_dpdk(service, memif):
    service.use(memif)
    service.write(CAPTURES + RULES, eal="--no-such-option")
    assert re.search("EAL|no-such-option", service.launch().finish((1, 2)).stderr)


@pytest.mark.parametrize("promiscuous, wanted", [(None, 1), (False, 0)])
def test_promiscuous(service, veth, promiscuous, wanted):
    service.start(veth, text=CAPTURES + RULES,
                  ports=[dict(name="tap", device=veth.device, promiscuous=promiscuous)])
    assert veth.promiscuity() == wanted


def test_no_settings_file_can_end_a_running_daemon(service, memif, tmp_path):
    service.start(memif, text=CAPTURES + RULES)
    good = service.path.read_bytes()
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "junk").write_bytes(random.Random(1).randbytes(100_000))
    (tmp_path / "outer").write_text('@include "."\n')
    included = [".", service.path.name, "fifo", "loop", "junk", "outer", "absent", "", "x" * 9000]
    contents = [
        *(good + f'@include "{name}"\n'.encode() for name in included),
        good + b' \t@include \t"."\n',
        good + b'/* */\r@include "."\n',
        good + b"\0watch = = ;",
        good + b"a = " + b"(" * 200_000,
        good + b"a = " + b"(" * 3000 + b")" * 3000 + b";",
        good + b"a = {" * 50_000,
        good + b"k" * 1_000_000 + b" = 1;",
        good + b'eal = "%n%s%s%s%n',
        good.replace(b"dst port 53", b"(" * 100_000),
        (tmp_path / "junk").read_bytes(),
        good.decode().encode("utf-16"),
        b"",
    ]

    def assert_refused(what):
        answer = service.try_reload()
        assert not answer["ok"] and answer["status"] == 2 and answer["error"], what

    for content in contents:
        service.save(content)
        assert_refused(content[-60:])
    service.path.unlink()
    assert_refused("a missing file")
    os.mkfifo(service.path)
    assert_refused("a FIFO")
    service.path.unlink()
    service.path.mkdir()
    assert_refused("a folder")

    stats = service.deliver(memif, FRAMES)
    assert (stats["generation"], stats["reloads"]["failed"]) == (1, len(contents) + 3)
    service.stop()
    assert service.frames("hits") == FRAMES[::2]


def test_randomly_damaged_rules_leave_the_daemon_running(service, memif):
    service.start(memif, text=CAPTURES + RULES)
    rng = random.Random(2)
    words = re.findall(r'"[^"]*"|\w+|\S', RULES)
    spare = words + ["1", "1.5", "true", "()", "[]", "{}", '""', "from", "defines", "kernel"]
    loaded = 0
    for _ in range(200):
        damaged = list(words)
        for _ in range(rng.choice([1, 1, 2])):
            at = rng.randrange(len(damaged))
            damaged[at:at + rng.choice([0, 1, 1, 1])] = [rng.choice(spare)]
        loaded += service.try_reload(CAPTURES + " ".join(damaged))["ok"]
    assert service.stop().stats["reloads"] == dict(succeeded=loaded, failed=200 - loaded)
