"""Interfaces that are deleted, set down, replaced or made again while they are ports."""

import os
import signal
from pathlib import Path

import pytest

from support import links, netns, packets, pcap, processes
from support.programs import dropped
from support.service import captures, rule


def make_link(gpucap, namespace, kind, name="tap"):
    link = (links.Xdp if kind == "xdp" else links.Veth)(gpucap, namespace, name)
    if kind == "net_pcap":
        link.device = f"net_pcap0,iface={name}"
    return link


def count_sockets(pid):
    return sum(path.is_socket() for path in Path(f"/proc/{pid}/fd").iterdir())


def wait_for_problem(service, text):
    service.wait_for(lambda: any(text in problem for problem in service.status()["problems"]),
                     f"the problem {text!r}")
    assert service.status()["state"] == "degraded"


def wait_until_resumed(service, port, times=1):
    assert port in service.wait_for_events("port_resumed", times)[-1]["message"]
    service.wait_for_link(port)
    assert service.status()["state"] == "running"


@pytest.mark.parametrize("kind", ["veth", "xdp", "net_pcap"])
def test_deleted_interface_is_told_and_resumes_while_the_others_go_on(gpucap, service, namespace,
                                                                      kind):
    link, other = make_link(gpucap, namespace, kind), links.Veth(gpucap, namespace, "other")
    service.start(link, other, captures=captures("all"), rules=[rule("all")])
    frames = packets.series(60)
    sockets = []
    for lap in range(2):
        mine = frames[30 * lap:]
        service.deliver(link, mine[:10])
        sockets.append(count_sockets(service.run.pid))
        link.delete()
        event = service.wait_for_events("port_lost", lap + 1)[-1]
        assert '"tap"' in event["message"]
        wait_for_problem(service, 'port "tap": the interface disappeared')
        assert not service.deliver(other, mine[10:20])["ports"]["tap"]["link_up"]
        link.create(mtu=1400 + lap)
        wait_until_resumed(service, "tap", lap + 1)
        service.deliver(link, mine[20:30])
        assert link.promiscuity() == 1
    # A client's connection may linger for a moment.
    service.wait_for(lambda: count_sockets(service.run.pid) <= sockets[0],
                     "no more sockets than before", timeout=5)
    stats = service.stop().stats
    assert (stats["ports"]["tap"]["received"], stats["missed"], dropped(stats)) == (40, 0, 0)
    assert len(service.events("port_lost")) == 2
    pcap.assert_same(service.frames("all"), frames)


@pytest.mark.parametrize("kind", ["veth", "xdp"])
@pytest.mark.parametrize("way", ["made again", "moved and returned"])
def test_interface_that_is_replaced_during_a_pause(gpucap, service, namespace, cleanup, kind, way):
    link = make_link(gpucap, namespace, kind)
    service.start(link, captures=captures("all"), rules=[rule("all")])
    processes.suspend(service.run.pid)
    link.send(packets.series(10))
    if way == "made again":
        link.delete()
        link.create()
    else:
        elsewhere = netns.Namespace(cleanup)
        namespace.ip("link", "set", "dev", "tap", "netns", elsewhere.name)
        elsewhere.ip("link", "set", "dev", "tap", "netns", namespace.name)
        namespace.bring_up("tap")
    os.kill(service.run.pid, signal.SIGCONT)
    wait_until_resumed(service, "tap")
    service.deliver(link, packets.series(10, first=10))
    assert service.frames("all") == packets.series(20)


def test_missed_stays_when_an_xdp_port_is_opened_again(gpucap, service, namespace):
    link = links.Xdp(gpucap, namespace, mtu=3400)
    service.start(link, captures=captures("all"), rules=[rule("all")])
    link.send([packets.numbered(0, 3400)] * 5)
    service.wait_for_stats(lambda stats: stats["missed"] == 5, "the long frames to be counted")
    link.delete()
    wait_for_problem(service, "disappeared")
    assert service.stats()["missed"] == 5
    link.create(mtu=3400)
    wait_until_resumed(service, "tap")
    link.send([packets.numbered(0, 3400)] * 2)
    assert service.stop().stats["missed"] == 7


@pytest.mark.parametrize("kind", ["veth", "xdp"])
def test_interface_that_is_set_down_is_told(gpucap, service, namespace, kind):
    link = make_link(gpucap, namespace, kind)
    service.start(link, captures=captures("all"), rules=[rule("all")])
    namespace.ip("link", "set", "dev", "tap", "down")
    assert "down" in service.wait_for_events("port_lost")[0]["message"]
    wait_for_problem(service, "the interface is down")
    namespace.bring_up(link.near, link.far)
    wait_until_resumed(service, "tap")
    service.deliver(link, packets.series(10))
    assert service.frames("all") == packets.series(10)


@pytest.mark.parametrize("kind, cause", [("veth", "link type is now RAW"), ("xdp", "not an Ether")])
def test_interface_that_returns_with_another_link_type_is_not_misread(gpucap, service, namespace,
                                                                      kind, cause):
    link = make_link(gpucap, namespace, kind)
    service.start(link, captures=captures("all"), rules=[rule("all")])
    link.delete()
    namespace.ip("tuntap", "add", "dev", "tap", "mode", "tun")
    namespace.ip("link", "set", "dev", "tap", "up")
    wait_for_problem(service, cause)
    assert not service.events("port_resumed")
    link.delete()
    link.create()
    wait_until_resumed(service, "tap")
    service.deliver(link, packets.series(10))
    assert service.frames("all") == packets.series(10)


@pytest.mark.parametrize("kind", ["veth", "xdp"])
def test_packets_for_a_lost_port_are_counted_until_it_resumes(gpucap, service, namespace, veth,
                                                              kind):
    def sent_and_lost(stats):
        out = stats["destinations"]["out"]
        return out["sent"], {cause: count for cause, count in out["dropped"].items() if count}

    sink = make_link(gpucap, namespace, kind, "out")
    service.start(veth, rules=[rule("out")], ports=[
        dict(name="tap", device="tap"), dict(name="out", device=sink.device, receive=False)])
    frames = packets.series(50)
    service.deliver(veth, frames[:10])
    assert sink.receive(10) == frames[:10]

    namespace.ip("link", "set", "dev", "out", "down")
    assert sent_and_lost(service.deliver(veth, frames[10:20])) == (10, {"link_down": 10})
    sink.delete()
    assert sent_and_lost(service.deliver(veth, frames[20:30])) == (10, {"link_down": 20})
    wait_for_problem(service, 'port "out": the interface disappeared')
    service.reload()

    sink.create(mtu=1000)
    wait_until_resumed(service, "out")
    stats = service.deliver(veth, [packets.numbered(0, 1400), *frames[30:]])
    assert sent_and_lost(stats) == (30, {"link_down": 20, "too_long": 1})
    assert sink.receive(20) == frames[30:]


def test_nothing_is_sent_to_an_interface_of_another_kind_with_the_ports_name(gpucap, service,
                                                                             namespace, veth):
    sink = links.Veth(gpucap, namespace, "out")
    service.start(veth, rules=[rule("out")], ports=[
        dict(name="tap", device="tap"), dict(name="out", device="out", receive=False)])
    sink.delete()
    namespace.ip("tuntap", "add", "dev", "out", "mode", "tun")
    namespace.ip("link", "set", "dev", "out", "up")
    wait_for_problem(service, "not an Ethernet interface")
    assert service.deliver(veth, packets.series(5))["destinations"]["out"]["sent"] == 0


def test_xdp_program_that_is_taken_off_is_told(service, xdp, namespace):
    service.start(xdp, captures=captures("all"), rules=[rule("all")])
    namespace.ip("link", "set", "dev", "tap", "xdp", "off")
    assert "XDP program" in service.wait_for_events("port_lost")[0]["message"]
    wait_until_resumed(service, "tap")
    service.deliver(xdp, packets.series(10))
    assert service.frames("all") == packets.series(10)


def test_watchdog_is_fed_while_a_port_is_lost(service, veth, cleanup):
    listener = service.watch_notifications(cleanup)
    service.start(veth, captures=captures("all"), rules=[rule("all")])
    veth.delete()
    while b"disappeared" not in listener.recv(4096):
        pass
    for _ in range(3):
        while b"WATCHDOG=1" not in listener.recv(4096):
            pass


@pytest.mark.parametrize("kind", ["veth", "xdp", "net_pcap"])
def test_gpucap_keeps_what_came_and_exits_when_its_interface_disappears(gpucap, namespace, out,
                                                                        kind):
    link = make_link(gpucap, namespace, kind)
    run = link.listen("-w", out)
    link.send(packets.series(10))
    link.delete()
    assert "disappeared" in run.finish(status=1, timeout=10).stderr
    assert pcap.frames(out) == packets.series(10) and run.stats["missed"] == 0


def test_xdp_port_works_again_after_kill_9(xdp, namespace, out):
    xdp.listen("-w", out).stop(status=-signal.SIGKILL, signal_number=signal.SIGKILL)
    host = namespace.packet_socket("tap", receive=True)
    host.settimeout(10)
    xdp.send(packets.series(1))
    assert host.recv(100) == packets.numbered(0) and xdp.promiscuity() == 0
    assert [record.data for record in xdp.record(packets.series(5), 5).capture.records] == (
        packets.series(5))
    assert "xdp" not in namespace.details("tap")
