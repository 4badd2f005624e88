"""The same addresses and ports under different VLANs and tunnels."""

import struct

import pytest

from support import flows, hellos, lists, packets
from support.flows import BAD, Conversation, kept
from support.packets import DOT1Q, GRE, IPV4, UDP, ethernet, ipv4, udp
from support.service import captures, rule


def tagged(*vlans):
    return lambda kind, data: ethernet(kind, data, [(DOT1Q, each) for each in vlans])


def tunnelled(protocol, header, ends=("192.0.2.1", "192.0.2.2"), port=None):
    def wrap(kind, data):
        content = header(kind, data)
        return ethernet(IPV4, ipv4(protocol, udp(port, port, content) if port else content, *ends))

    return wrap


def vxlan(number, *ends):
    return tunnelled(UDP, lambda kind, data: struct.pack("!II", 8 << 24, number << 8) +
                     ethernet(kind, data), ends, 4789)


def gre(key):
    return tunnelled(GRE, lambda kind, data: struct.pack("!HHI", 0x2000, kind, key) + data)


def gtp(number, *ends):
    return tunnelled(UDP, lambda _, data: struct.pack("!BBHI", 0x30, 255, len(data), number) + data,
                     ends, 2152)


A, B, C = "192.0.2.1", "192.0.2.2", "192.0.2.3"
# Which part tells them apart; then for each of two tenants, how each end's packets are wrapped.
TENANTS = [
    ("vlan", [tagged(10), tagged(0x2000 | 10)], [tagged(20)] * 2),
    ("vlan", [tagged(), tagged(0)], [tagged(20)] * 2),
    ("vlan", [tagged(1, 2)] * 2, [tagged(2, 1)] * 2),
    ("tunnel", [vxlan(1, A, B), vxlan(1, C, A)], [vxlan(2, A, B)] * 2),
    ("tunnel", [gre(1)] * 2, [gre(2)] * 2),
    ("tunnel", [gtp(1, A, B), gtp(2, B, A)], [gtp(1, A, C), gtp(2, C, A)]),
]


class Tenant(Conversation):
    def __init__(self, port, wraps, first_sequence, **options):
        super().__init__(port, **options)
        self.wraps = wraps
        self.sequences = [first_sequence, first_sequence + 5000]

    def carry(self, side, *arguments):
        self.wrap = self.wraps[side]
        return super().carry(side, *arguments)


def scene(matching_side):
    """Returns packets, each with the part that tells it from the match's flow, or None."""
    traffic = []
    for port, (part, ours, theirs) in enumerate(TENANTS * 2, 1):
        hosts = (packets.HOSTS if port <= len(TENANTS) else packets.HOSTS6)[:2]
        talk, other = Tenant(port, ours, 1000, hosts=hosts), Tenant(port, theirs, 9**9, hosts=hosts)
        traffic += [(each, "early") for each in talk.open()] + [(talk.say(matching_side, BAD),
                                                                 None)]
        traffic += [(each, part) for each in [*other.open(), other.say(0, b"x"), *other.close()]]
        traffic += [(talk.say(0, b"later"), None), (talk.say(1, b"later"), None)]
    return zip(*traffic)


@pytest.mark.parametrize("parts", [
    pytest.param(["vlan", "tunnel"], marks=pytest.mark.conformance), ["vlan"], ["tunnel"], []],
    ids="+".join)
def test_the_parts_that_are_named_tell_flows_apart(gpucap, backend, timed, iocs, parts):
    """Without them the other tenant's packets are kept too, and its handshake ends nothing."""
    traffic, apart = scene(len(parts) % 2)
    run = gpucap.filter(timed(traffic), "--strings", iocs, "--flow",
                        *(f"--flow-key={each}" for each in parts))
    assert kept(run) == [at for at, part in enumerate(apart) if part not in ["early", *parts]]


@pytest.mark.parametrize("side", [0, 1])
def test_neither_another_tenants_fins_nor_its_handshake_end_a_flow(gpucap, timed, iocs, side):
    talk, other = Tenant(1, [tagged(1), tagged(2)], 1000), Tenant(1, [tagged(3)] * 2, 9**9)
    syn, *rest = other.open()
    traffic = [*talk.open(), syn, talk.say(side, BAD), *rest, *other.close(), talk.say(0)]
    talk.sequences = [5**9, 6**9]
    source = timed([*traffic, *talk.open()], [0] * 10 + [600_000] * 4)
    assert kept(gpucap.filter(source, "--strings", iocs, "--flow")) == list(range(4, 12))


def test_fragments_hellos_and_community_ids_under_two_tags(service, timed):
    hello = flows.hello_for(flows.DOMAIN)
    hosts = packets.HOSTS6[:2]
    ours, theirs = (Tenant(1, [tagged(vlan)] * 2, 1000, hosts=hosts) for vlan in (1, 2))
    one, other = (Tenant(vlan, [tagged(vlan)] * 2, 0, protocol=UDP, hosts=hosts).fragments(
        0, 7, [bytes(8), bytes(8)]) for vlan in (1, 2))
    source = timed([ours.say(0, hello[:9]), theirs.say(0, hello[:9]), theirs.say(0, hello[9:]),
                    ours.say(0, hello[9:]), one[0], other[0], one[1], other[1]])
    service.read(source, flow_key=["vlan"], captures=captures("all"), rules=[
        rule("all", cutoff="1M", event=True), dict(
            name="name", event=True, domains=lists.write(service.folder / "list", [flows.DOMAIN]))])
    events = service.events()
    assert [event["vlans"] for event in events if event["rule"] == "name"] == [[2], [1]]
    ids = [event["community_id"] for event in events[-4:]]
    assert ids[:2] == ids[2:] and ids[0] != ids[1]


def test_each_copy_of_a_connection_meets_the_rule_that_wants_it(service, timed, iocs):
    hello, long = flows.hello_for(flows.DOMAIN), hellos.message(flows.DOMAIN.encode(), 1700)
    quic = [hellos.initial(hellos.crypto(long, *span), number=span[0])
            for span in [(0, 999), (999,)]]
    traffic = []
    for port, (protocol, parts) in enumerate([(packets.TCP, [hello[:9], hello[9:]]), (UDP, quic),
                                              (packets.TCP, [BAD[:5], BAD[5:]])], 1):
        copies = [Tenant(port, [tagged(vlan)] * 2, 1000, protocol=protocol) for vlan in (1, 2, 2)]
        traffic += [copy.say(0, part) for part in parts for copy in copies]
    listed = lists.write(service.folder / "list", [flows.DOMAIN])
    service.read(timed(traffic), captures=captures("1", "2"), rules=[
        dict(name=f"{kind}{vlan}", match=f"vlan {vlan}", to=[vlan], **keys) for vlan in "12"
        for kind, keys in dict(name=dict(domains=listed),
                               text=dict(strings=iocs, stream=True)).items()])
    assert [flows.numbers(service.frames(vlan)) for vlan in "12"] == [[3, 9, 15], [4, 10, 16]]


def test_bad_parts_and_a_change_are_refused(service, memif, gpucap, mixed):
    assert "vlan, tunnel" in gpucap.filter(mixed, "--flow-key=vlan,port", status=2).stderr
    rules = [dict(name="all", event=True)]
    service.start(memif, rules=rules, flow_key=["vlan"])
    assert "restart" in service.try_reload(rules=rules, flow_key=["tunnel"])["error"]
    assert "flow_key" in service.check(rules=rules, flow_key=[1], status=2).stderr
