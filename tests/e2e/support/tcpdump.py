"""tcpdump as the oracle."""

import shutil
import subprocess

import pytest

from . import pcap
from .programs import Run

PROGRAM = shutil.which("tcpdump")


def run(source, *arguments):
    """Uses only standard input and output, which tcpdump's confinement always allows."""
    if PROGRAM is None:
        pytest.skip("tcpdump is not installed")
    with open(source, "rb") as content:
        return subprocess.run([PROGRAM, "-Z", "root", "-r", "-", *arguments], stdin=content,
                              capture_output=True, timeout=60)


def listen(gpucap, veth, *words):
    """Starts a live capture to standard output. The short snaplen gives its ring many slots."""
    return Run(gpucap, [*veth.prefix, PROGRAM, "-Z", "root", "--immediate-mode", "-s", 1600,
                        "-B", 4096, "-U", "-w", "-", *words])


def list_of(paths):
    return "".join(f"{path}\n" for path in paths).encode()


def run_on_list(paths, *arguments):
    """Returns the standard output of -V."""
    return subprocess.run([PROGRAM, "-Z", "root", "-V", "-", *arguments], input=list_of(paths),
                          capture_output=True, check=True, timeout=60).stdout


def try_select(source, expression="", nano=False):
    """The capture that tcpdump writes, or None if it refuses the file or the expression."""
    result = run(source, "--nano" if nano else "--micro", "-w", "-", "--", expression)
    assert result.returncode in (0, 1), f"tcpdump crashed on {expression!r}"
    return pcap.decode(result.stdout) if result.returncode == 0 else None


def select(source, expression="", nano=False):
    selected = try_select(source, expression, nano)
    assert selected is not None, f"tcpdump refuses {expression!r} on {source}"
    return selected


def assert_same_capture(actual, expected, what):
    assert (actual.link_type, actual.nano) == (expected.link_type, expected.nano), what
    pcap.assert_same(actual.records, expected.records, what)


def assert_agrees(gpucap, source, expression, nano=False):
    """Runs gpucap and tcpdump on one expression. Returns the records that both kept."""
    expected = select(source, expression, nano)
    run = gpucap.filter(source, *(["--nano"] if nano else []), expression)
    assert_same_capture(run.capture, expected, expression)
    assert run.stats["kept"] == len(expected.records)
    return expected.records


def assert_agrees_on_many(gpucap, source, expressions):
    """The same with a rule for each expression that tcpdump accepts. Returns {expression: kept}."""
    answers = {text: try_select(source, text, nano=True) for text in expressions}
    accepted = [text for text in answers if answers[text] is not None]
    for text, actual in zip(accepted, gpucap.match_many(source, accepted), strict=True):
        assert_same_capture(actual, answers[text], text)
    return {text: answers[text].records for text in accepted}
