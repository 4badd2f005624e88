"""Host names in packets that IP has cut into fragments, at their own layer or at a tunnel's."""

import itertools
import struct

import pytest

from support import flows, lists, packets
from support.flows import DOMAIN, Conversation, hello_for, kept
from support.hellos import crypto, initial, message
from support.names import dns, labels
from support.packets import ACK, FIN, UDP
from support.programs import FILTERS

NAME = DOMAIN.encode()
ORDERS = list(itertools.permutations(range(3)))
TUNNELS = {4: packets.HOSTS[:2], 6: packets.HOSTS6[:2]}


@pytest.fixture
def domains(tmp_path):
    return lists.write(tmp_path / "domains", [DOMAIN])


def cut(carrier, data, identification, cuts=(104, 200)):
    edges = [0, *cuts, len(data)]
    return [flows.Packet(carrier.carry(0, data[start:end], False, identification, start,
                                       end < len(data)))
            for start, end in itertools.pairwise(edges)]


def in_place(talk, packet, identification, **keys):
    return cut(talk, packet.frame[14 + (40 if talk.is_ipv6 else 20):], identification, **keys)


def in_tunnel(version, packet, identification, **keys):
    """The mirrored frame has its checksum after it."""
    vxlan = packets.udp(5, 4789, b"\x08" + bytes(7) + packet.frame + b"\xff" * 4)
    return cut(Conversation(1, UDP, TUNNELS[version]), vxlan, identification, **keys)


def cutters(talk):
    return [lambda *rest: in_place(talk, *rest), lambda *rest: in_tunnel(4, *rest),
            lambda *rest: in_tunnel(6, *rest)]


@pytest.mark.conformance
def test_the_fragment_that_completes_a_name_meets_the_rule(gpucap, backend, timed, domains):
    traffic, expected = [], []
    numbers = itertools.count(1000)
    for hosts, way, order, name in itertools.product(TUNNELS.values(), range(3), ORDERS,
                                                     [DOMAIN, "other.example"]):
        tls, split, quic, resolver = (
            Conversation(next(numbers), protocol, hosts, port)
            for protocol, port in [(packets.TCP, 443)] * 2 + [(UDP, 443), (UDP, 53)])
        hello = hello_for(name, 400)
        aliases = [labels(b"x" * 60 + b".example")] * 3 + [labels(name.encode())]
        for talk, packet, after in [
            (tls, tls.say(0, hello, ACK | FIN), []),
            (split, split.say(0, hello[:300]), [split.say(0, hello[300:])]),
            (quic, quic.say(0, initial(crypto(message(name.encode(), 300)))), []),
            (resolver, resolver.say(0, dns([labels(b"a.example")], aliases)), []),
        ]:
            parts = cutters(talk)[way](packet, next(numbers))
            traffic += [*(parts[at] for at in order), *after]
            expected += [len(traffic) - 1] * (name == DOMAIN)
    run = gpucap.filter(timed(traffic), "--domains", domains)
    assert kept(run) == expected
    assert run.stats["names"]["timeouts"] == run.stats["names"]["overflows"] == 0


def test_a_name_in_a_first_fragment_counts_once(gpucap, timed, domains):
    tls, resolver = Conversation(1), Conversation(2, UDP, server_port=53)
    answer = dns([labels(NAME)], [labels(b"x" * 60 + b".example")] * 4)
    traffic = [*tls.open(), *in_place(tls, tls.say(0, hello_for(DOMAIN) + bytes(300)), 1,
                                      cuts=[200]),
               *in_place(resolver, resolver.say(0, answer), 2)]
    assert kept(gpucap.filter(timed(traffic), "--domains", domains)) == [3, 5]


def hello_in_tunnel(port, name, identification):
    return in_tunnel(4, Conversation(port).say(0, hello_for(name, 400)), identification)


@pytest.mark.parametrize("order", ORDERS[::2])
@pytest.mark.parametrize("copies", [1, 2])
def test_an_identification_is_used_again(gpucap, timed, domains, order, copies):
    names = [DOMAIN, "lasted.example"] * 3
    traffic = [hello_in_tunnel(port, name, 1)[at] for port, name in enumerate(names)
               for at in order for _ in range(copies)]
    # The middle fragments are all alike, so no copy may still be expected.
    times = [at // (3 * copies) * 50 for at in range(len(traffic))]
    assert kept(gpucap.filter(timed(traffic, times), "--domains", domains)) == [
        (3 * at + 2) * copies for at in (0, 2, 4)]


def test_a_datagram_that_lacks_a_fragment_is_counted(gpucap, timed, domains):
    traffic = [*hello_in_tunnel(2, "lasted.example", 2)[::2], *hello_in_tunnel(3, DOMAIN, 2)]
    run = gpucap.filter(timed(traffic), "--domains", domains)
    assert kept(run) == [4] and run.stats["names"]["timeouts"] == 1


def test_an_old_fragment_is_joined_only_if_the_checksum_holds(gpucap, timed, domains):
    def answer(port, name):
        data = packets.udp(53, port, dns([labels(b"a.example")], [labels(name)]).ljust(90, b"\0"))
        pseudo = b"".join(map(packets.address, TUNNELS[4])) + struct.pack("!HH", UDP, len(data))
        checksum = 0xFFFF - int.from_bytes(pseudo + data, "big") % 0xFFFF
        return cut(Conversation(1, UDP, TUNNELS[4]),
                   data[:6] + struct.pack("!H", checksum) + data[8:], 1, cuts=[40])

    traffic = [answer(1, NAME)[1], *answer(2, b"lasted.example"), answer(3, b"lasted.example")[1],
               *answer(4, NAME), *answer(5, NAME)[::-1]]
    source = timed(traffic, [0, 500, 501, 1000, 1500, 1501, 2000, 2500])
    assert kept(gpucap.filter(source, "--domains", domains)) == [5, 7]


def test_an_old_fragment_with_no_checksum_hides_no_name(gpucap, timed, domains):
    def answer(name):
        data = packets.udp(53, 9, dns([labels(b"a.example")], [labels(name)]).ljust(90, b"\0"))
        return cut(Conversation(1, UDP, TUNNELS[4]), data[:6] + bytes(2) + data[8:], 1, cuts=[40])

    source = timed([answer(b"lasted.example")[1], *answer(NAME)], [0, 500, 520])
    assert kept(gpucap.filter(source, "--domains", domains)) == [2]


@pytest.mark.parametrize("size", [8, 16, 32])
def test_a_first_fragment_may_have_next_to_no_payload(gpucap, timed, domains, size):
    talk = Conversation(1, UDP)
    traffic = in_place(talk, talk.say(0, initial(crypto(message(NAME)))), 1, cuts=[size])
    assert kept(gpucap.filter(timed(traffic), "--domains", domains)) == [1]


def test_the_first_fragment_has_the_ports_for_the_rule_and_its_event(service, timed, domains):
    service.read(timed(hello_in_tunnel(7, DOMAIN, 1) + hello_in_tunnel(8, DOMAIN, 2)),
                 rules=[dict(name="hits", domains=domains, inner="tcp port 7", event=True)])
    assert [(each["tunnel"], each["inner_src_port"], each["name"])
            for each in service.events("match")] == [("vxlan", 7, DOMAIN)]


def test_the_whole_flow_follows_with_a_kernel_too(gpucap, backend, timed, domains):
    talk = Conversation()
    traffic = [*talk.open(), *in_place(talk, talk.say(0, hello_for(DOMAIN, 400)), 1),
               talk.say(1, b"answer"), Conversation(2).say(0, b"other")]
    run = gpucap.filter(timed(traffic), "--domains", domains, "--flow", "--history=1s",
                        "--kernel", FILTERS / "forward_all.c")
    assert kept(run) == list(range(7))


def test_a_flood_of_fragments_is_bounded(gpucap, timed, domains):
    carrier, talk = Conversation(1, UDP), Conversation()
    flood = [flows.Packet(carrier.carry(0, struct.pack("!Q", number), False, number, 30000, True))
             for number in range(1000)]
    run = gpucap.filter(timed(flood + in_place(talk, talk.say(0, hello_for(DOMAIN, 400)), 1)),
                        "--domains", domains)
    assert kept(run) == [1002] and run.stats["names"]["evictions"] > 0
    assert run.stats["names"]["used_bytes"] < 33 << 20
