"""Expressions on live frames with VLAN tags, beside a tcpdump that listens to the same frames."""

import random
import re

import pytest

from support import corpus, expressions, packets, pcap, tcpdump
from support.packets import DOT1AD, DOT1Q, IPV4, UDP, ethernet, ipv4
from support.service import captures, rule

pytestmark = pytest.mark.skipif(tcpdump.PROGRAM is None, reason="tcpdump is not installed")

TAGGINGS = [[], [(DOT1Q, 42)], [(DOT1Q, 0)], [(DOT1Q, 0xA000 | 10)], [(DOT1AD, 42)],
            [(DOT1AD, 10), (DOT1Q, 20)], [(DOT1Q, 42), (DOT1Q, 42)]]

WITH_VLAN = [
    "vlan", "not vlan", "vlan 0", "vlan 42 or vlan 20", "vlan and vlan and ip", "vlan 10 and tcp",
    "tcp or (vlan and tcp)", "not (udp or (vlan and udp))", "tcp and vlan 42", "udp or vlan 10",
    "host 10.0.0.1 and vlan", "ip and not vlan", "not tcp&&vlan(0x2a)", "ip6 and vlan\n( 012 )",
    "(udp or tcp) and vlan 42 and not port 53", "geneve and vlan 7", "ether proto 0x8100",
    "(tcp and vlan 42) or udp", "vlan 42 and tcp or udp", "not (tcp and vlan) and ip", "vlan or ip",
    "udp or (vlan and vlan and udp)", "not vlan icmp-unreach",
]


def traffic():
    rng = random.Random(4)
    frames = [packets.random_frame(rng) for _ in range(500)]
    inside = ethernet(IPV4, ipv4(UDP, packets.udp(1, 2, bytes(20))), [(DOT1Q, 7)])
    frames += [ethernet(IPV4, ipv4(UDP, packets.geneve(10, inside)))] * 16
    tags = [b"".join(kind.to_bytes(2, "big") + tci.to_bytes(2, "big") for kind, tci in tagging)
            for tagging in TAGGINGS]
    return [frame[:12] + tags[number % len(tags)] + frame[12:]
            for number, frame in enumerate(frames)]


def assert_keeps(peer, frames, what):
    peer.wait_while_running(lambda: len(peer.stdout_frames) >= len(frames), f"tcpdump's {what!r}")
    pcap.assert_same(frames, peer.stop().stdout_frames, what)


def assert_rules_agree(gpucap, service, link, veth, texts, frames, *options):
    """Returns how many frames each expression keeps."""
    names = [f"r{number}" for number in range(len(texts))]
    service.start(link, captures=captures(*names),
                  rules=[rule(name, match=text, to=[name]) for name, text in zip(names, texts)])
    peers = [tcpdump.listen(gpucap, veth, *options, "-i", veth.near, "--", text) for text in texts]
    for peer in peers:
        peer.wait_for_message("listening on")
    service.deliver(link, frames)
    if link is not veth:
        veth.send(frames)
    service.stop()
    for name, text, peer in zip(names, texts, peers):
        kept = service.frames(name)
        assert_keeps(peer, kept, text)
        # The kernel's count would tell of any more that tcpdump had not read yet.
        assert re.search(rf"^{len(kept)} packets? received by", peer.stderr, re.M), text
    return [len(service.frames(name)) for name in names]


def assert_as_in_a_file(link, capture, text, frames):
    """One more frame that is kept shows that all before it have been judged."""
    wanted = [record.data for record in tcpdump.select(capture(frames), text).records]
    run = link.record(frames + wanted[:1], len(wanted) + 1, text)
    assert wanted and [record.data for record in run.capture.records] == wanted + wanted[:1]


@pytest.mark.parametrize("device", ["veth", "memif"])
def test_vlan_may_come_anywhere(request, gpucap, service, backend, veth, device):
    """With no -O, libpcap 1.10.3 makes wrong code for Linux of `ip6 and vlan 10`."""
    link = request.getfixturevalue(device)
    assert all(assert_rules_agree(gpucap, service, link, veth, WITH_VLAN, traffic(), "-O"))


@pytest.mark.parametrize("half", [0, 1])
def test_expression_sees_past_the_outer_tag(gpucap, service, veth, half):
    """Linux has no loops, wraps long shifts, and leaves the tag out of a length or an offset."""
    texts = [text for text in expressions.VARIED
             if not re.search(r"protochain|<< \(|>> ip|len|less|greater|link\[", text)]
    assert sum(assert_rules_agree(gpucap, service, veth, veth, texts[half::2], traffic())) > 500


def test_real_tagged_traffic(gpucap, service, veth):
    frames = pcap.frames(corpus.path("zeek-vlan-collisions.pcap"))
    texts = ["tcp", "tcp or (vlan and tcp)", "not tcp"]
    assert assert_rules_agree(gpucap, service, veth, veth, texts, frames) == [28, 28, 14]


@pytest.mark.parametrize("link_type", ["LINUX_SLL", "LINUX_SLL2"])
@pytest.mark.parametrize("text", ["tcp[tcpflags] & tcp-syn != 0 or port 53", "geneve and ip"])
def test_cooked_links(gpucap, veth, out, link_type, text):
    words = ["-i", "any", "-y", link_type, f"inbound and ({text})"]
    run = gpucap.start("--buffer", "4M", "-w", out, *words, prefix=veth.prefix)
    peer = tcpdump.listen(gpucap, veth, *words)
    for each in run, peer:
        each.wait_for_message("listening on")
    veth.send(traffic())
    frames = [record.data for record in run.stop().capture.records]
    assert_keeps(peer, frames, link_type)
    assert len(frames) > 10


@pytest.mark.parametrize("text", [
    "vlan and (ether[14:2] & 0xfff = 42 or ether[14:2] & 0xfff = 10)", "ether[12:2] = 0x88a8",
    "len % 8 < 4", "less 13"])
def test_lengths_and_offsets_count_the_tag_as_in_a_file(memif, capture, text):
    assert_as_in_a_file(memif, capture, text, traffic() + [bytes(12), bytes(12) + b"\x81\0\0"])


@pytest.mark.parametrize("text", ["tcp or (vlan and tcp)", "not tcp", "(ip6 and vlan) or udp"])
def test_tag_that_linux_leaves_in_place_is_as_in_a_file(memif, capture, text):
    frames = [frame[:12] + bytes.fromhex("9100002a") + frame[12:] for frame in traffic()]
    assert_as_in_a_file(memif, capture, text, frames)


def test_vlan_in_a_program_that_libpcap_does_not_optimise(memif, capture):
    assert_as_in_a_file(memif, capture, "ip protochain 6 and not vlan", traffic())


def test_live_reader_sees_past_the_outer_tag(service, memif):
    """The daemon applies the first two expressions, and the reader the long one."""
    service.start(memif, captures=captures("all"), rules=[rule("all", to=["all"])])
    many = " or ".join(f"port {port}" for port in range(60, 100))
    readers = [service.start_ctl("tail", text) for text in ["port 80", "tcp and vlan 42", many]]
    service.wait_for_stats(lambda stats: stats["tail"]["readers"] == 3, "the readers")
    frames = packets.tcp_under_tags()
    service.deliver(memif, frames)
    assert service.stop().stats["tail"]["sent"] == 28 + 14 + 42
    shallow = [frame for number, frame in enumerate(frames) if number % 3 < 2]
    assert [each.finish().stdout_frames for each in readers] == [shallow, frames[1::3], shallow]


@pytest.mark.parametrize("text, named", [
    ("tcp and udp", "rejects all packets"), ("tcp and vlan 4096", "4096"),
    ("tcp) or (udp", "syntax error"), ("tcp and vlan (udp)", "syntax error")])
def test_refusals(gpucap, text, named):
    assert named in gpucap.run_exactly("--check", "--backend=cpu", text, status=2).stderr
