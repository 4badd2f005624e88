"""Files that are still being written: for `watch`, for a reload, and at a start."""

import json
import os
import shutil
import subprocess
import time

import pytest

from support.packets import IPV4, UDP, ethernet, ipv4, udp
from support.programs import KERNELS
from support.service import captures, render, rule

# Longer than `watch` takes to load a file that has stopped changing.
PAUSE_S = 0.9
WORDS = ["first", "second", "third"]
FRAMES = [ethernet(IPV4, ipv4(UDP, udp(1, 2, word.encode() + bytes(20)))) for word in WORDS]


def listing(path, **keys):
    return dict(captures=captures("out"), rules=[rule("out", strings=path)]) | keys


def kept_now(service, link):
    before = len(service.frames("out"))
    service.deliver(link, FRAMES)
    return [WORDS[FRAMES.index(frame)] for frame in service.frames("out")[before:]]


def reloads(service):
    counts = service.stats()["reloads"]
    return counts["succeeded"], counts["failed"]


def wait_for_reloads(service, count):
    service.wait_for(lambda: reloads(service)[0] >= count, f"{count} reloads", timeout=20)
    assert reloads(service) == (count, 0)


@pytest.fixture
def words(tmp_path):
    (tmp_path / "words.txt").write_text("first\n")
    return tmp_path / "words.txt"


@pytest.mark.races
def test_watch_waits_for_the_writer_of_each_kind_of_file(service, memif, tmp_path, words, cleanup):
    shutil.copy(KERNELS / "testing.h", tmp_path)
    shutil.copy(KERNELS / "count.c", tmp_path)
    (tmp_path / "step.h").write_text("#define STEP 1\n")
    (tmp_path / "mine.c").write_text('#include "step.h"\n#include "count.c"\n')
    (tmp_path / "total").write_bytes(b"12345678")
    rules = [rule("out", strings=words, kernel="mine.c",
                  buffers=[dict(name="total", size="8", file="total")])]
    (tmp_path / "part.conf").write_text(f"rules = {render(rules)};\n")
    service.start(memif, text='@include "part.conf"', captures=captures("out"), watch=True)

    paths = [service.path, words, *(tmp_path / name
                                    for name in ["part.conf", "mine.c", "step.h", "total"])]
    # Each is begun before the one before it is closed, so there is never a whole set to load.
    file, rest = None, b""
    for path in paths:
        content = b"second\nthird\n" if path == words else path.read_bytes()
        following = cleanup.enter_context(open(path, "wb", buffering=0))
        following.write(content[:len(content) // 2])
        if file:
            file.write(rest)
            file.close()
        file, rest = following, content[len(content) // 2:]
        time.sleep(0.6)
        assert reloads(service) == (0, 0), path.name
    assert kept_now(service, memif) == ["first"] and service.status()["state"] == "running"
    file.write(rest)
    file.close()
    wait_for_reloads(service, 1)
    assert kept_now(service, memif) == ["second", "third"]


WITHOUT = {
    "leases": ["setpriv", "--bounding-set", "-lease", "--inh-caps", "-lease"],
    "inotify": ["unshare", "--map-root-user", "sh", "-c",
                'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"', "sh"],
}


@pytest.mark.parametrize("lacking", WITHOUT)
def test_watch_waits_for_a_new_file_without(service, memif, words, lacking):
    if os.geteuid() or subprocess.run([*WITHOUT[lacking], "true"]).returncode:
        pytest.skip(f"cannot take {lacking} away")
    memif.prefix = WITHOUT[lacking]
    service.start(memif, **listing(words, watch=True))
    words.unlink()
    with open(words, "wb", buffering=0) as file:
        if lacking == "leases":
            os.chown(words, 65534, 65534)
        file.write(b"second\n")
        time.sleep(PAUSE_S)
        assert reloads(service) == (0, 0)
        file.write(b"third\n")
    wait_for_reloads(service, 1)
    assert kept_now(service, memif) == ["second", "third"]


def test_watch_follows_a_swapped_link_and_takes_a_rename_as_the_end(service, memif, words):
    link, draft, other = (words.with_name(name) for name in ["link", "draft", "other"])
    link.symlink_to(words)
    service.start(memif, **listing(link, watch=True))
    with open(other, "wb", buffering=0) as file:
        draft.symlink_to(other)
        draft.rename(link)
        time.sleep(PAUSE_S)
        assert reloads(service) == (0, 0)
        file.write(b"second\n")
    wait_for_reloads(service, 1)
    assert kept_now(service, memif) == ["second"]
    with open(draft, "wb", buffering=0) as file:
        file.write(b"third\n")
        draft.rename(other)
        wait_for_reloads(service, 2)
        assert kept_now(service, memif) == ["third"]


@pytest.mark.races
def test_file_that_is_begun_while_a_reload_reads_does_not_take_over(service, memif, words, disk):
    slow = disk("ext4", 16)
    service.start(memif, **listing(words))
    service.write(**listing(words, events=slow.path / "events"))
    # This holds the reload up between reading the settings and reading the list.
    with slow.stalled():
        answer = service.request("reload")
        time.sleep(0.3)
        file = open(words, "wb", buffering=0)
        file.write(b"second\n")
    with file:
        time.sleep(0.5)
        assert reloads(service) == (0, 0) and kept_now(service, memif) == ["first"]
        file.write(b"third\n")
    assert json.loads(answer.readline())["generation"] == 2
    assert reloads(service) == (1, 0) and kept_now(service, memif) == ["second", "third"]


def test_file_that_stays_open_is_refused_by_a_reload_and_mended_after_a_start(
        service, gpucap, memif, second_memif, words):
    running = type(service)(gpucap)
    running.start(second_memif, rules=[dict(name="words", strings=words, event=True)])
    with open(words, "wb", buffering=0) as file:
        file.write(b"second\n")
        refusal = running.request("reload")
        service.start(memif, **listing(words))
        assert f"{words} is still being written" in json.loads(refusal.readline()).get("error", "")
        assert running.stats()["generation"] == 1

        # Capturing by part of the list is better than not capturing.
        assert kept_now(service, memif) == ["second"]
        assert str(words) in service.wait_for_events("file_incomplete")[0]["message"]
        assert service.status()["state"] == "degraded"
        file.write(b"third\n")
    wait_for_reloads(service, 1)
    assert kept_now(service, memif) == ["second", "third"]
    assert service.status()["state"] == "running"


def test_a_run_over_a_file_waits_for_the_writer(service, gpucap, capture, words, out):
    source = capture(FRAMES)
    with open(words, "wb", buffering=0) as file:
        file.write(b"second\n")
        service.write(**listing(words))
        service.launch("-r", source)
        run = gpucap.start("-r", source, "--strings", words, "-w", out.with_name("cli.pcap"))
        time.sleep(PAUSE_S)
        file.write(b"third\n")
    assert service.finish().stats["kept"] == run.finish().stats["kept"] == 2
