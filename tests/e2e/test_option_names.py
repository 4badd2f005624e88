"""What helps a user to the right option: messages, completion, --help and the manual."""

import re
import shlex
import subprocess

import pytest

from support import tcpdump
from support.programs import BIN, ROOT

PAGES = {
    "gpucap": "gpucap.1",
    "gpucap-bench": "gpucap-bench.1",
    "gpucap-extcap": "gpucap-extcap.1",
    "gpucapctl": "gpucapctl.1",
    "gpucapd": "gpucapd.8",
}
OPTION = re.compile(r"(?<![\w-])(?:--[a-z][a-z0-9-]*|-([A-Za-z#])\1*(?![\w-]))")
COMPLETION = ROOT / "scripts" / "completion.bash"


def named_in(text):
    """-XX names -X."""
    return {found[0][:2] if found[1] else found[0] for found in OPTION.finditer(text)}


def options_of(gpucap, program):
    listed = gpucap.run_exactly("--list-options", program=program).stdout.decode()
    return {line.split("\t")[0] for line in listed.splitlines() if line.startswith("-")}


def manual():
    return [path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]]


@pytest.mark.parametrize("program", PAGES)
def test_help_and_man_page_list_every_option_and_no_other(gpucap, program):
    options = options_of(gpucap, program)
    help_text = gpucap.run_exactly("--help", program=program).stdout.decode()
    assert named_in(" ".join(re.findall(r"^ +(-.*?)(?:  |$)", help_text, re.M))) == options
    page = (ROOT / "docs" / "man" / PAGES[program]).read_text().replace("\\-", "-")
    tags = re.findall(r"^\.T[PQ]\n(.*)", re.sub(r"\\f[BIRP]", "", page), re.M)
    assert named_in(" ".join(tags)) == options


@pytest.mark.parametrize("program", ["gpucap", "gpucapd", "gpucapctl"])
def test_manual_names_every_option(gpucap, program):
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", "".join(manual()), re.S))
    assert options_of(gpucap, program) - named_in(code) == set()


def test_manual_names_no_other_option(gpucap):
    options = {program: options_of(gpucap, program) for program in PAGES}
    unknown = set()
    for text in manual():
        blocks = re.findall(r"```.*?```", text, re.S)
        spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.S))
        for span in spans:
            if span.startswith("-"):
                unknown |= named_in(span.split("=")[0]) - set().union(*options.values())
        for code in blocks + spans:
            commands = re.findall(r"(?<![\w.=-])(?<!-i )(gpucap(?:d|ctl|-bench)?) +([^|;&#\n]*)",
                                  code.replace("\\\n", ""))
            for program, words in commands:
                unknown |= {f"{program} {option}" for option in
                            named_in(re.sub(r"'.*?'|=\S*", "", words)) - options[program]}
    assert unknown == set()


def test_every_option_of_tcpdump_works_or_has_advice(gpucap):
    if tcpdump.PROGRAM is None:
        pytest.skip("tcpdump is not installed")
    usage = subprocess.run([tcpdump.PROGRAM, "--help"], capture_output=True, text=True)
    usage = usage.stdout + usage.stderr
    theirs = named_in(usage) | {f"-{letter}" for letter in re.search(r"\[-(\S+)\]", usage)[1]}
    others = theirs - options_of(gpucap, "gpucap")
    assert {"-I", "-j", "-T"} <= others
    for option in others | {"-m", "--monitor-mode", "--time-stamp-type=host", "--no-optimize"}:
        run = gpucap.run_exactly("-r", "absent.pcap", option, status=2)
        assert re.search(rf"there is no {option.split('=')[0]}; \S", run.stderr)


@pytest.mark.parametrize("program, words, advice", [
    ("gpucap", "-nnT rtp", "| tcpdump -r - -T"),
    ("gpucap", "-j adapter", "--timestamps nic"),
    ("gpucap", "--stirngs x", "--stirngs; the nearest is --strings,"),
    ("gpucap", "tcp --domain-list=x", "--domain-list; the nearest is --domains,"),
    ("gpucap", "--flows", "nearest is --flow,"),
    ("gpucap", "--History 1s", "nearest is --history,"),
    ("gpucap", "--except x", "nearest is --except-"),
    ("gpucap", "-n tcp -kernel x.c", "-kernel; did you mean --kernel?"),
    ("gpucap", "-flow", "did you mean --flow?"),
    ("gpucap", "-nR x", "-R; the nearest is -r,"),
    ("gpucap", "--" + "x" * 5000, "the nearest is"),
    ("gpucap", "-version", "did you mean --version?"),
    ("gpucap", "--read x", "use -r FILE"),
    ("gpucap", "--snaplen=96", "use -s N"),
    ("gpucap", "-é", "unknown option -é;"),
    ("gpucap", "-r -flow", "cannot open -flow"),
    ("gpucapd", "--chek", "nearest is --check,"),
    ("gpucapctl", "extract all --comunity-id x", "nearest is --community-id,"),
    ("gpucapctl", "status --jsno", "nearest is --json,"),
], ids=lambda value: value[:20])
def test_wrong_option_gets_advice(gpucap, program, words, advice):
    run = gpucap.run_exactly(*words.split(), program=program, status=1 if "open" in advice else 2)
    assert advice in run.stderr


def complete(line):
    """What bash would offer at the end of the line."""
    if not COMPLETION.exists():
        pytest.skip("the completion is not in the bundle")
    program, *words = re.sub("([=:])", r" \1 ", line).replace("  ", " ").split(" ")
    script = f"""
        compopt() {{ echo FILES; }}
        source {shlex.quote(str(COMPLETION))}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p {program} | cut -d' ' -f3)
        printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(subprocess.run(["bash", "-uc", script, "bash", BIN / program, *words], text=True,
                              capture_output=True, check=True).stdout.split())


@pytest.mark.parametrize("program", ["gpucap", "gpucapd", "gpucapctl"])
def test_completion_offers_every_option(gpucap, program):
    assert complete(f"{program} -") == options_of(gpucap, program)


@pytest.mark.parametrize("line, offered", [
    ("gpucap --hist", "--history --history-buffer"),
    ("gpucap --backend ", "auto cuda cpu opencl"),
    ("gpucap --backend=c", "cuda cpu"),
    ("gpucap -Q in", "in inout"),
    ("gpucap -nni an", "any"),
    ("gpucap --forward lo", "lo"),
    ("gpucap -y LI", "LINUX_SLL LINUX_SLL2"),
    ("gpucap -Z roo", "root"),
    ("gpucap --strings ", "FILES"),
    ("gpucap -w - > da", "FILES"),
    ("gpucap --load-buffer key=f", "FILES"),
    ("gpucap --load-buffer k", ""),
    ("gpucap -i xdp:lo", "lo"),
    ("gpucap -c ", ""),
    ("gpucapd -c ", "FILES"),
    ("gpucapctl st", "status stats"),
    ("gpucapctl -s x re", "reload reindex"),
    ("gpucapctl extract re", ""),
    ("gpucapctl buffer ", "read write clear"),
    ("gpucap --flow-key ", "vlan tunnel"),
    ("gpucapctl extract all --e", "--event"),
])
def test_completion(line, offered):
    assert complete(line) == set(offered.split())
