"""Runs scripts/demo, and follows each page of docs/guides from the files that it leaves."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from support import guides, links, packets, pcap, recordings, s3, suricata, tshark
from support.guides import Shell
from support.programs import BIN, LIBEXEC, ROOT, Run

INFECTED_PORT = (41500).to_bytes(2, "big")


def need(*programs):
    for name in programs:
        if shutil.which(name) is None:
            pytest.skip(f"{name} is not installed")


@pytest.fixture
def demo(gpucap, tmp_path):
    """Makes the test's folder a source tree that is already built, and runs the demo there."""
    if not (ROOT / "demo").exists() or not (LIBEXEC / "demo-traffic").exists():
        pytest.skip("the demo is missing, as it is from a bundle")
    for name in "scripts", "build":
        (tmp_path / name).mkdir()
    (tmp_path / "demo").symlink_to(ROOT / "demo")
    (tmp_path / "build/bin").symlink_to(BIN)
    (tmp_path / "build/libexec").symlink_to(LIBEXEC.parent)
    recordings.script(tmp_path / "scripts/build", "")
    for name in "BUILD_DIR", "DEMO_DIR":
        gpucap.environment.pop(name, None)
    gpucap.environment["TZ"] = "UTC"
    Run(gpucap, [shutil.copy(ROOT / "scripts/demo", tmp_path / "scripts")]).finish()
    return tmp_path / "build/demo"


@pytest.fixture
def conversation(demo):
    """The frames that the demo's feed should lead to, found without gpucap."""
    return [frame for frame in pcap.frames(demo / "day.pcap")
            if frame[23] == packets.TCP and INFECTED_PORT in (frame[34:36], frame[36:38])]


def test_the_demo_gives_one_event_and_its_whole_conversation(demo, conversation):
    (event,) = map(json.loads, (demo / "events.json").read_text().splitlines())
    assert [each["entry"] for each in event["matched"]] == ["http://updates.bad.example/gate.php"]
    assert len(conversation) == 9 and pcap.frames(demo / "hit.pcap") == conversation


def test_the_readmes_example(gpucap, demo, conversation):
    (command,) = re.findall("^gpucap -i eth1 .*", (ROOT / "README.md").read_text(), re.M)
    gpucap.run("-r", "day.pcap", *command.split()[3:], cwd=demo)
    assert pcap.frames(demo / "hits.pcap") == conversation


def test_record_and_then_hunt(gpucap, demo, conversation):
    need("jq")
    Shell(gpucap).follow(guides.read("record"))
    stored = recordings.frames(recordings.files(demo / "record"))
    assert stored == pcap.frames(demo / "day.pcap")
    assert pcap.frames(demo / "record/host.pcap")[2:] == conversation
    Shell(gpucap).follow(guides.read("hunt"))
    assert pcap.frames(demo / "hunt/hits.pcap") == conversation
    requests = [frame for frame in stored if b"Host: www7.example.com" in frame]
    assert recordings.frames([demo / "hunt/past.pcapng"]) == requests


def test_record_on_a_real_link(gpucap, demo, conversation, namespace):
    link = links.Veth(gpucap, namespace, "eth1")
    page = guides.read("record")
    (gpucap.folder / "record.conf").write_text(guides.block(page, "record.conf"))
    _, *arguments = re.search(r"`(gpucapd -c .*?)` as root", page)[1].split()
    daemon = Run(gpucap, [*namespace.prefix, BIN / "gpucapd", *arguments])
    daemon.wait_for_message("listening on")
    link.send(conversation)
    daemon.stop()
    assert recordings.frames(recordings.files(gpucap.folder)) == conversation


def test_hunt_on_a_real_link(gpucap, demo, conversation, namespace):
    link = links.Veth(gpucap, namespace, "eth1")
    (folder := demo / "hunt").mkdir()
    _, *arguments = shlex.split(guides.block(guides.read("hunt"), "gpucap -i"))
    run = gpucap.start(*arguments, prefix=namespace.prefix, cwd=folder)
    run.wait_for_message("listening on")
    link.send(conversation)
    run.stop()
    assert pcap.frames(folder / "live.pcap") == conversation
    assert len((folder / "live.json").read_text().splitlines()) == 1


def test_alert(gpucap, demo, conversation):
    need("tshark")
    page = guides.read("alert")
    shell = Shell(gpucap).follow(page)
    for name in "incident", "suricata", "zeek":
        assert recordings.frames([demo / f"alert/{name}.pcapng"]) == conversation
    shell.run(guides.block(page, "grep").replace("/var/log/gpucap/", "")
              .replace("gpucapctl", "gpucapctl -c alert.conf")
              .replace("wireshark -k -i -", "cat >latest.pcap"))
    assert pcap.frames(demo / "alert/latest.pcap") == conversation


def test_sensors(gpucap, demo, conversation, store):
    page = guides.read("sensors")
    for shown, own in [("https://s3.example.org:9000", store.url), ("YOUR_KEY_ID", s3.KEY_ID),
                       ("YOUR_SECRET", s3.SECRET)]:
        assert shown in page
        page = page.replace(shown, own)
    gpucap.environment = {name: value for name, value in gpucap.environment.items()
                          if not name.startswith("AWS_")}
    Shell(gpucap, store.namespace).follow(page)
    assert {key.split("/")[1] for key in store.files()} == {"east", "west"}
    incident = demo / "sensors/incident.pcapng"
    assert recordings.frames([incident]) == conversation
    assert tshark.fields(incident, "frame.interface_name") == 9 * [[["west"]]]


def test_ids(gpucap, demo, conversation, namespace):
    need("jq")
    if suricata.PROGRAM is None:
        pytest.skip("Suricata is not installed; scripts/fetch-suricata build/suricata gets it")
    gpucap.environment["PATH"] = os.pathsep.join(
        [str(Path(suricata.PROGRAM).parent), gpucap.environment["PATH"], "/usr/sbin", "/sbin"])
    Shell(gpucap, namespace, is_live=True).follow(guides.read("ids"))
    assert pcap.frames(demo / "ids/alerts.pcap") == conversation


def test_filter(gpucap, demo, namespace):
    namespace.ip("link", "set", "lo", "up")
    Shell(gpucap, namespace, is_live=True).follow(guides.read("filter"), failing="--sanitize")
    assert [frame[42:] for frame in pcap.frames(demo / "filter/kept.pcap")] == [
        b"hello, world", b"hi"]


def test_every_link_leads_to_a_heading_or_a_file():
    for path in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = name or path.name
            assert (path.parent / target).exists(), (path.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (path.parent / target).read_text())
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-")
                                  for each in headings], (path.name, target, anchor)


@pytest.mark.conformance
def test_examples_of_the_filters_reference(gpucap, backend, capture, tmp_path):
    manual = (ROOT / "docs" / "filters.md").read_text()
    *_, counting, parsing = [text for _, language, text in guides.BLOCK.findall(manual)
                             if language == "c"]
    (tmp_path / "count.c").write_text(counting)
    (tmp_path / "parse.c").write_text(
        "#include <gpucap/parse.h>\nOPEN_NET_KERNEL_DECLARE { OPEN_NET_KERNEL_BEGIN\n"
        f"{parsing}OPEN_NET_KERNEL_END }}")
    frames = [packets.ethernet(packets.IPV4, packets.ipv4(packets.TCP, packets.tcp(
        1, port, payload=payload))) for port in (443, 80) for payload in (b"\x16", b"\x17", b"")]
    source = capture(frames)
    gpucap.run(*re.search(r"(?m)^gpucap (.*count\.c.*)", manual)[1].split())
    assert (tmp_path / "total.bin").read_bytes() == bytes([6, 0, 0, 0])
    kept = gpucap.filter(source, "--kernel", "parse.c").capture.records
    assert [record.data for record in kept] == frames[:1]
