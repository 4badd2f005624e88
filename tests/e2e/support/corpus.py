"""The public captures, which are kept outside the project."""

import collections
import functools
import os
from pathlib import Path

import pytest

from . import pcap, reports, tcpdump

FOLDER = Path(os.environ["GPUCAP_CORPUS"]).resolve() if os.environ.get("GPUCAP_CORPUS") else None


def names():
    """For parametrising. With no corpus there is one placeholder, so that a skip is reported."""
    if FOLDER is None:
        return ["no-corpus"]
    found = sorted(path.name for path in FOLDER.iterdir() if path.suffix in (".pcap", ".pcapng"))
    assert found, f"GPUCAP_CORPUS names {FOLDER}, which holds no captures"
    return found


def path(name):
    if FOLDER is None:
        pytest.skip("GPUCAP_CORPUS is not set")
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in GPUCAP_CORPUS")
    return FOLDER / name


@functools.cache
def captures():
    """{name: what tcpdump reads of it}, without those that it cannot read"""
    return {name: capture for name in names() if (capture := tcpdump.try_select(path(name)))}


def frames_by_link():
    frames = collections.defaultdict(list)
    for capture in captures().values():
        frames[capture.link_type] += [each.data for each in capture.records
                                      if len(each.data) + len(reports.BLANK) <= pcap.MAX_SNAPLEN]
    return {link_type: each for link_type, each in frames.items() if each}


def real(name):
    if not os.environ.get("GPUCAP_REAL"):
        pytest.skip("GPUCAP_REAL is not set")
    return Path(os.environ["GPUCAP_REAL"]).resolve() / name
