"""`tunnel_ports` and --tunnel-port: more UDP ports for tunnels, wherever a packet is parsed."""

import random

import pytest

from support import dissect, flows, lists, packets
from support.layered_rare import PlainBuilder
from support.packets import IPV4, TCP, UDP, ethernet, ipv4, udp
from support.service import captures, rule

# Each name in the setting, with its methods in the builder and in the model.
TUNNELS = {"vxlan": ("vxlan", "vxlan"), "vxlan-gpe": ("gpe", "gpe"), "geneve": ("geneve", "geneve"),
           "gtp": ("gtp", "gtp"), "gre": ("gre_in_udp", "gre"), "mpls": ("mpls_in_udp", "mpls"),
           "l2tp": ("l2tp_2", "l2tp"), "capwap": ("capwap", "capwap"), "tzsp": ("tzsp", "tzsp"),
           "hp-erm": ("hp_erm", "hp_erm"), "teredo": ("teredo", "teredo")}
ANSWERING = ["gtp", "l2tp", "capwap", "teredo"]
PORTS = {name: 7000 + index for index, name in enumerate(TUNNELS)}
INSIDE = "2001:db8::77"


def tunnelled(name, source, destination):
    """TCP to port 445 of INSIDE, in that tunnel between these ports."""
    builder = PlainBuilder(random.Random(destination), {6: [packets.address(INSIDE)]})
    packet = builder.ip(builder.transport(b"data", TCP, (1024, 445)), 6)
    datagram = getattr(builder, TUNNELS[name][0])(packet)
    return ethernet(IPV4, ipv4(UDP, udp(source, destination, datagram.data[8:])))


def options(ports):
    return [f"--tunnel-port={name}={port}" for name, port in ports]


def traffic():
    """Frames, and the indices of those that PORTS opens up."""
    cases = [case for name, port in PORTS.items() for case in [
        (tunnelled(name, 50000, port), True), (tunnelled(name, port, 50000), name in ANSWERING),
        (tunnelled(name, 50000, port + 64), False)]]
    cases.append((tunnelled("vxlan", 50000, 4789), True))
    return [frame for frame, _ in cases], [index for index, case in enumerate(cases) if case[1]]


def test_a_filter_sees_through_each_tunnel(gpucap, backend):
    frames, opened = traffic()
    found = dissect.by_product(gpucap, frames, options=options(PORTS.items()))
    assert [index for index, each in enumerate(found) if each.destination_port == 445] == opened
    more_ports = {port: TUNNELS[name][1] for name, port in PORTS.items()}
    assert found == [dissect.by_model(frame, more_ports=more_ports) for frame in frames]


def test_addresses_and_inner_see_through_each_tunnel(service, backend, capture, tmp_path):
    frames, opened = traffic()
    rules = [rule("listed", addresses=lists.write(tmp_path / "list.txt", [INSIDE])),
             rule("inner", inner="tcp dst port 445")]
    # A tunnel can have one port, or a list.
    ports = PORTS | dict(vxlan=[4788, PORTS["vxlan"]], gtp=[PORTS["gtp"]] * 2)
    service.read(capture(frames), rules=rules, captures=captures("listed", "inner"),
                 tunnel_ports=ports)
    assert service.frames("listed") == service.frames("inner") == [frames[at] for at in opened]


def test_a_port_can_be_given_to_another_tunnel(gpucap, backend, capture):
    frames = [tunnelled("geneve", 50000, 4789), tunnelled("vxlan", 50000, 4789),
              tunnelled("vxlan", 50000, 8472), tunnelled("vxlan", 50000, 2152),
              tunnelled("gtp", 2152, 50000)]
    run = gpucap.filter(capture(frames), "--inner", "tcp port 445",
                        *options([("geneve", 4789), ("vxlan", 2152)]))
    assert [record.data for record in run.capture.records] == [frames[0], *frames[2:4]]


@pytest.mark.parametrize("ports, expected", [([("vxlan", 4788)], [1, 3]), ([], [1, 2, 3])],
                         ids=["given", "not-given"])
def test_flows_are_those_inside(gpucap, backend, timed, iocs, ports, expected):
    """Without the port, the two conversations are one flow of UDP."""
    listed, other = flows.Conversation(40000), flows.Conversation(40001)
    listed.wrap = other.wrap = lambda *inner: ethernet(
        IPV4, ipv4(UDP, udp(5, 4788, b"\x08" + bytes(7) + ethernet(*inner))))
    source = timed([other.say(0, b"before"), listed.say(0, flows.BAD), other.say(1, b"between"),
                    listed.say(1, b"after")])
    run = gpucap.filter(source, "--strings", iocs, "--flow", *options(ports))
    assert flows.kept(run) == expected


def test_there_can_be_32_ports(gpucap, capture):
    ports = [("vxlan", port) for port in [65535, 1, *range(7030, 7000, -1)]]
    frames = [tunnelled("vxlan", 50000, port) for _, port in ports + [("vxlan", 7000)]]
    run = gpucap.filter(capture(frames), "--inner", "tcp", *options(ports + ports[:1]))
    assert [record.data for record in run.capture.records] == frames[:32]


MISTAKES = {
    "unknown-tunnel": ([("vxlam", 4788)], ["vxlam", "hp-erm"]),
    "port-0": ([("vxlan", 0)], ["port", "65535"]),
    "port-70000": ([("vxlan", 70000)], ["70000", "65535"]),
    "two-tunnels": ([("vxlan", 4788), ("gtp", 4788)], ["port 4788 is given to two tunnels"]),
    "too-many": ([("vxlan", 7000 + index) for index in range(33)], ["at most 32"]),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_explained(service, capture, out, name):
    ports, words = MISTAKES[name]
    typed = service.gpucap.run_exactly("-r", capture([]), "-w", out, *options(ports),
                                       status=2).stderr
    group = {tunnel: [port for each, port in ports if each == tunnel] for tunnel, _ in ports}
    written = check(service, tunnel_ports=group)
    assert all(word in typed and word in written for word in words), (typed, written)
    assert "--tunnel-port" in typed and not out.exists()
    assert f"{service.path.name}:" in written


def check(service, text="", **keys):
    return service.check(text, status=2, ports=[dict(name="tap", device="lo")],
                         rules=[dict(name="all", event=True)], **keys).stderr


@pytest.mark.parametrize("value, example", [
    ("4788", "{ vxlan = [4788]; }"), ('["vxlan"]', "{ vxlan = [4788]; }"),
    ('{ vxlan = "4788"; }', "[4788]"), ("{ vxlan = [47.88]; }", "[4788]"),
    ("{ vxlan = { port = 4788; }; }", "[4788]")])
def test_a_wrong_type_gets_an_example(service, value, example):
    message = check(service, f"tunnel_ports = {value};")
    assert lists.points_at(message, service.path, 1) and example in message


@pytest.mark.parametrize("text, words", [("vxlan", 'a name, "=" and a value'),
                                         ("vxlan=x", "a port")])
def test_an_option_needs_a_tunnel_and_a_port(gpucap, capture, text, words):
    run = gpucap.run_exactly("-r", capture([]), "--tunnel-port", text, status=2)
    assert "--tunnel-port" in run.stderr and words in run.stderr


def test_a_change_needs_a_restart(service, memif):
    def settings(ports, inner="tcp port 445"):
        return dict(tunnel_ports=ports, rules=[rule("hits", inner=inner)],
                    captures=captures("hits"))

    frames = [tunnelled("vxlan", 50000, port) for port in (4788, 4787, 4786)]
    service.start(memif, **settings(dict(vxlan=[4788, 4787], gtp=[9])))
    service.deliver(memif, frames)
    for ports in (None, dict(vxlan=[4788, 4786], gtp=[9]), dict(vxlan=[4788, 4787], l2tp=[9])):
        answer = service.try_reload(**settings(ports))
        assert not answer["ok"] and '"tunnel_ports" needs a restart' in answer["error"]
    service.reload(**settings(dict(gtp=9, vxlan=[4787, 4788]), "tcp"))
    service.deliver(memif, frames)
    service.stop()
    assert service.frames("hits") == frames[:2] * 2
