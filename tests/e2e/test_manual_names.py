"""The manual and the man pages name every setting and every counter, and no other."""

import json
import re

import pytest

from support.programs import ROOT
from support.service import captures, rule

DOCS = ROOT / "docs"
CONFIG = ROOT / "daemon" / "config"

# Each part of the settings, by the macro of its rows in table.c: the array or function in file/
# that has its other keys, its heading in configuration.md, and its headings in gpucap.conf.5.
PARTS = {
    "TOP": ("top_keys", "Top level",
            ["Settings that need a restart", "Settings that a reload applies"]),
    "PORT": ("read_port", "Ports", ["A port"]),
    "CAPTURE": ("read_capture", "Captures", ["A capture"]),
    "GROUP": ("read_group", "Groups", ["A group"]),
    "RULE": ("read_rule", "Rules", ["A rule"]),
    "BUFFER": ("read_buffer", "A filter's buffers", ["A filter's buffer"]),
}
NAMED_BY_USER = {"ports", "rules", "destinations"}
KEYED_BY_TRAFFIC = {"undecoded", "ports.NAME.queues"}


def by_heading(text, heading):
    _, *pieces = re.split(heading, text, flags=re.MULTILINE)
    return zip(pieces[::2], pieces[1::2])


def in_page(name):
    """(heading, name) for each name in backticks in the first column of a table."""
    return [(heading, word) for heading, text in by_heading((DOCS / name).read_text(), "^#+ (.*)")
            for cell in re.findall(r"^\|([^|]*)\|", text, re.MULTILINE)
            for word in re.findall("`([^`]*)`", cell)]


def in_man_page(name):
    """(heading, name) for each name that heads a paragraph."""
    page = (DOCS / "man" / name).read_text()
    return [(heading, word) for heading, text in by_heading(page, r"^\.S[HS] (.*)")
            for tag in re.findall(r"^\.T[PQ]\n\.B (.*)", text, re.MULTILINE)
            for word in tag.split(", ")]


@pytest.fixture(scope="module")
def settings():
    """(part, key) for each key that gpucapd reads, sorted."""
    if not CONFIG.is_dir():
        pytest.skip("the tables of settings are in daemon/, which is not here")
    rows = re.findall(r'\{"(\w+)",\s+SETTING_\w+,\s+(\w+)\(', (CONFIG / "table.c").read_text())
    found = {(part, key) for key, part in rows}
    parts = {holder: part for part, (holder, _, _) in PARTS.items()}
    for path in (CONFIG / "file").glob("*.c"):
        source = path.read_text()
        for table in re.finditer(r"struct key (\w+)\[\] = \{(.*?)\{0\}", source, re.DOTALL):
            holders = re.findall(r"^\w.*?(\w+)(?:\(|\[\] =)", source[:table.start(2)], re.MULTILINE)
            found |= {(parts[holders[-1]], key) for key in re.findall(r'\{"(\w+)",', table[2])}
    return sorted(found)


def fields_of(value, path=""):
    if not isinstance(value, dict) or path in KEYED_BY_TRAFFIC:
        return {path}
    assert value, f"the run has nothing under {path}"
    return {field for key, member in value.items()
            for field in fields_of(member, f"{path}.NAME" if path in NAMED_BY_USER
                                   else f"{path}.{key}".lstrip("."))}


@pytest.fixture
def counters(service, memif):
    """The dotted path of each field of a daemon with a port, a rule and a destination, sorted."""
    service.start(memif, captures=captures("all"), rules=[rule("all")])
    return sorted(fields_of(json.loads(service.ctl("stats", "--json").stdout)))


def test_configuration_page_names_the_settings(settings):
    parts = {heading: part for part, (_, heading, _) in PARTS.items()}
    assert sorted((parts.get(heading, heading), key)
                  for heading, key in in_page("configuration.md")) == settings


def test_man_page_names_the_settings(settings):
    parts = {heading: part for part, (_, _, headings) in PARTS.items() for heading in headings}
    assert sorted((parts.get(heading, heading), key)
                  for heading, key in in_man_page("gpucap.conf.5")) == settings


def test_shipped_settings_show_every_setting(settings):
    """A buffer's keys are only mentioned there, in a comment."""
    shipped = (ROOT / "conf" / "gpucap.conf").read_text()
    uncommented = re.sub(r"^( *)#(?=\S|  \w)", r"\1", shipped, flags=re.MULTILINE)
    text = re.sub(r'"[^"\n]*"|#.*|(?<=tunnel_ports =).*', "", uncommented)
    assert set(re.findall(r"\b([a-z_]+) =", text)) \
        == {key for part, key in settings if part != "BUFFER"}


def test_counters_page_names_the_counters(counters):
    assert sorted(field for _, field in in_page("counters.md")) == counters


def test_man_page_names_the_counters(counters):
    assert sorted(f"{heading.split()[1]}.{field}" if heading.startswith("Under ") else field
                  for heading, field in in_man_page("gpucap-counters.7")) == counters
