"""Tags and tunnels taken off on the way out."""

import struct

from support import corpus, mirrors, packets, pcap, tshark
from support.flows import Conversation
from support.packets import DOT1Q, IPV4, UDP
from support.service import captures, rule

FRAMES = [packets.numbered(1, 200), Conversation(hosts=packets.HOSTS6[:2]).say(0, b"six").frame,
          packets.ethernet(packets.ARP, packets.arp() + bytes(18)),
          packets.ethernet(0x88CC, b"\2\7" + bytes(44))]
WRAPPED = [(frame, wrap(frame, 1)) for frame in FRAMES for wrap in mirrors.ways_for(frame).values()]


def stripped(gpucap, source, *arguments):
    return [each[1:] for each in gpucap.filter(source, "--strip", *arguments).capture.records]


def test_both_lengths_are_the_inner_frames(gpucap, capture):
    pcap.assert_same(stripped(gpucap, capture([whole for _, whole in WRAPPED])),
                     [(len(frame), frame) for frame, _ in WRAPPED])


def test_macsecs_check_value_goes_with_its_tag(gpucap, capture):
    frame = FRAMES[0]
    secured = frame[:12] + struct.pack("!HHI", 0x88E5, 0, 1) + frame[12:] + b"\xaa" * 16
    assert stripped(gpucap, capture([secured])) == [(200, frame)]


def test_a_packet_that_was_cut_short_lacks_as_much_as_before(gpucap, capture):
    frame = FRAMES[0]
    wrapped = [wrap(frame, 1).removesuffix(b"\xff" * 4) for wrap in mirrors.FOR_IP.values()]
    source = capture([pcap.cut(each, -30) for each in pcap.as_records(wrapped)])
    assert stripped(gpucap, source) == [(200, frame[:-30])] * len(wrapped)
    assert stripped(gpucap, source, "-s", 60) == [(200, frame[:60])] * len(wrapped)


def test_no_cut_and_no_stray_port_garbles_a_packet(gpucap, capture):
    """A DNS answer may go to VXLAN's port."""
    same = [packets.ethernet(IPV4, packets.ipv4(UDP, packets.udp(53, port, b"\x6a" * 80)))
            for port in (4789, 5247, 3544)]
    assert stripped(gpucap, capture([mirrors.tagged(each, (DOT1Q, 5)) for each in same])) == [
        (len(each), each) for each in same]
    whole = pcap.as_records([mirrors.FOR_IP["tags around vxlan"](FRAMES[0], 1)])[0]
    cut = stripped(gpucap, capture([pcap.cut(whole, size) for size in range(len(whole.data))]))
    assert all(length >= len(data) for length, data in cut)
    assert [data for _, data in cut[72:-3]] == [FRAMES[0][:size] for size in range(14, 201)]


def test_each_destination_chooses_and_rules_see_the_tunnel(service, memif, second_memif):
    service.start(memif, captures=captures("whole") + captures("inner", strip=True),
                  ports=[dict(name="tap", device=memif.device),
                         dict(name="out", device=second_memif.device, receive=False, strip=True)],
                  rules=[rule("whole", match="udp port 4789", to=["whole", "inner", "out"])])
    second_memif.connect()
    service.wait_for_link("out")
    service.deliver(memif, [*FRAMES, *map(mirrors.in_vxlan, FRAMES)])
    assert second_memif.receive(len(FRAMES)) == FRAMES
    service.stop()
    assert service.frames("inner") == FRAMES
    assert service.frames("whole") == list(map(mirrors.in_vxlan, FRAMES))


def test_the_index_is_of_the_stripped_packets(service, capture, out):
    service.read(capture([mirrors.in_vxlan(FRAMES[0])]), captures=captures("inner", strip=True),
                 rules=[rule("inner")])
    service.ctl("extract", "inner", "-c", service.path, "-w", out, "host 10.0.0.1 and port 9")
    assert pcap.frames(out) == FRAMES[:1]


def test_another_link_type_is_refused(gpucap, capture):
    run = gpucap.filter(capture([FRAMES[0][14:]], link_type=pcap.RAW), "--strip", status=2)
    assert "cannot strip" in run.stderr and "not Ethernet" in run.stderr


def test_tshark_finds_the_same_inside_the_public_captures(gpucap, capture, tmp_path):
    """Fragments are left out, since joining them changes the packets' numbers."""
    frames = corpus.frames_by_link()[pcap.ETHERNET]
    parts = tshark.fields(capture(frames), "ip.flags.mf", "ip.frag_offset", "ipv6.fraghdr.ident")
    source = capture(frames := [frame for frame, each in zip(frames, parts)
                                if set(sum(each, [])) <= tshark.ZEROS])
    inner = gpucap.filter(source, "--strip").capture.records
    fields = "tcp.payload", "dns.qry.name", "frame.protocols"
    before = tshark.fields(source, *fields)
    after = tshark.fields(pcap.write(tmp_path / "inner.pcap", inner), *fields)
    assert len(inner) == len(frames) and sum(a.data != b for a, b in zip(inner, frames)) > 300
    for number, (old, new) in enumerate(zip(before, after)):
        # Some PPPoE lengths leave out zeros that their IP lengths have.
        assert new[:2] == old[:2] or (new[0] == ["00" * 6] and "pppoes" in old[2][0]), number
        layers = set(new[2][0].split(":"))
        assert "icmp" in layers or not ({"ip", "ipv6"} & layers and layers & {
            "vlan", "mpls", "pppoes", "vxlan", "geneve", "erspan"}), (number, layers)
