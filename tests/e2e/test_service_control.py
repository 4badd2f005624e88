"""The control socket: who may use it, and that no client can do harm."""

import contextlib
import json
import random
import signal
import socket
import stat
import time

import pytest

from support import links, packets, pcap, processes
from support.programs import dropped
from support.service import Service, captures, rule

RECORD_ALL = dict(captures=captures("all"), rules=[rule("all")])


def read_to_end(client):
    content = b""
    with contextlib.suppress(ConnectionResetError):
        while more := client.recv(1 << 16):
            content += more
    return content


def assert_refused(client, what):
    """The daemon hangs up, perhaps after saying why."""
    content = read_to_end(client)
    assert not content or json.loads(content)["ok"] is False, what


@pytest.fixture
def busy(service, memif):
    """Runs a test beside traffic, none of which may be lost, and checks that it leaks nothing."""
    def sockets():
        return sum(target.startswith("socket:")
                   for target in processes.descriptors(service.run.pid))

    @contextlib.contextmanager
    def beside_traffic():
        service.start(memif, **RECORD_ALL)
        service.workers()
        before = sockets()
        stream = links.Stream(memif)
        yield
        sent = stream.stop()
        assert dropped(service.settle(len(sent))) == 0
        service.wait_for(lambda: sockets() <= before, "the clients' sockets to close")
        service.stop()
        pcap.assert_same(service.frames("all"), sent)

    return beside_traffic


@pytest.mark.parametrize("umask", [0, 0o077])
def test_socket_is_for_its_owner_and_group_and_goes_at_the_end(service, memif, umask):
    service.use(memif)
    service.write(**RECORD_ALL)
    service.launch(umask=umask).wait_for_message("listening on")
    assert stat.filemode(service.control.stat().st_mode) == "srw-rw----"
    service.stop(signal_number=signal.SIGINT)
    assert not service.control.exists()


def test_status_describes_the_daemon(service, backend, memif):
    service.start(memif, **RECORD_ALL)
    workers = service.workers()
    with service.request("status") as lines:
        (answer,) = map(json.loads, lines)
    status = answer["status"]
    assert (status["state"], status["problems"], status["last_reload_error"]) == (
        "running", [], None)
    assert (status["pid"], status["settings"]) == (service.run.pid, str(service.path))
    assert status["device"] and status["version"] and 0 <= status["uptime_seconds"] < 120
    assert set(workers) <= set(processes.children(service.run.pid)) and len(set(workers)) == 2
    assert (answer["stats"]["backend"], answer["stats"]["generation"]) == (backend, 1)


def test_empty_path_means_no_socket(service, memif, tmp_path):
    service.start(memif, control="", **RECORD_ALL)
    memif.send(packets.series(10))
    service.run.wait_for_records(tmp_path / "all.pcap", 10)
    assert not any(path.is_socket() for path in [service.control, *tmp_path.iterdir()])


def test_garbled_and_oversized_requests_are_refused(service, busy):
    rng = random.Random(3)
    requests = [
        b"\n", b"status\n", b"{}\n", b"[]\n", b"null\n", b'"status"\n', b'{"command": 1}\n',
        b'{"command": null}\n', b'{"command": "explode"}\n', b'{"command": "%n%s%s"}\n',
        b'{"command": "\xff\xfe"}\n', b'{"command": "stats\\u0000x"}\n', b'{"command": "stats"\n',
        b"[" * 4000 + b"\n", b"\0" * 100 + b"\n", b"x" * 1_000_000,
        b'{"command": "stats", "padding": "' + b"x" * 10_000 + b'"}\n',
        *(rng.randbytes(rng.randrange(1, 300)) + b"\n" for _ in range(50)),
    ]
    with busy():
        for request in requests:
            with service.connect() as client:
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    client.sendall(request)
                assert_refused(client, request[:60])
        answer = service.ask("explode")
        assert (answer["ok"], answer["status"]) == (False, 2)


def test_request_may_come_in_pieces_from_a_client_that_then_stops_sending(service, memif):
    service.start(memif, **RECORD_ALL)
    with service.connect() as client:
        for piece in b'{"comm', b'and": "rel', b'oad"}', b"\n":
            client.sendall(piece)
            time.sleep(0.02)
        client.shutdown(socket.SHUT_WR)
        assert json.loads(read_to_end(client))["generation"] == 2


def test_clients_that_hang_up_early(service, busy):
    with busy():
        for command in ["status", "stats", "events"] * 30 + ["reload"]:
            service.connect().close()
            service.request(command, follow=True).close()
        service.wait_for_stats(lambda stats: stats["generation"] == 2, "the reload")


def test_stuck_clients_hold_up_nobody_and_are_disconnected(service, busy):
    with busy():
        follower = service.request("events", follow=True)
        silent, halting = service.connect(), service.connect()
        halting.sendall(b'{"command": "sta')
        assert service.status()["state"] == "running"
        # It is still connected, so that answer did not wait for it to be timed out.
        halting.sendall(b"t")
        assert_refused(silent, "silent")
        assert_refused(halting, "halting")
        # A follower is as quiet, but is meant to stay.
        service.reload()
        assert any(json.loads(line).get("type") == "reload" for line in follower)
        follower.close()


def test_very_many_idle_clients_make_way(service, busy):
    with busy():
        before = len(processes.descriptors(service.run.pid))
        clients = [service.connect() for _ in range(300)]
        assert service.reload() == 2
        service.wait_for(lambda: len(processes.descriptors(service.run.pid)) <= before + 64,
                         "the oldest clients to go", timeout=3)
        assert_refused(clients[0], "the oldest")
        for client in clients:
            client.close()


def test_very_many_followers_do_not_lock_the_operator_out(service, busy):
    with busy():
        followers = []
        for _ in range(80):
            followers.append(service.request("events", follow=True))
            assert followers[-1].readline()
        assert service.reload() == 2
        for follower in followers:
            follower.close()


def test_follower_that_never_reads_is_disconnected(service, memif):
    name = "n" * 63
    service.start(memif, event_rate=1_000_000, events=None, captures=captures("all"),
                  rules=[rule(name, to=["all"], event=True)])
    deaf = service.request("events", follow=True)
    attentive = service.request("events", follow=True)
    assert json.loads(attentive.readline())["ok"]
    lap, laps = packets.series(500), 50
    for _ in range(laps):
        service.deliver(memif, lap)
        assert all(json.loads(attentive.readline())["rule"] == name for _ in lap)
    assert 0 < len(deaf.readlines()) < laps * len(lap)
    service.stop()
    pcap.assert_same(service.frames("all"), lap * laps)


def test_socket_left_by_a_killed_daemon_is_replaced(service, memif):
    service.use(memif)
    service.start(**RECORD_ALL).stop(-signal.SIGKILL, signal.SIGKILL)
    assert service.control.is_socket()
    assert service.start(**RECORD_ALL).status()["pid"] == service.run.pid


def test_second_daemon_leaves_the_first_its_socket_and_its_capture(service, memif, second_memif):
    service.start(memif, **RECORD_ALL)
    service.deliver(memif, packets.series(10))
    second = Service(service.gpucap)
    second.use(second_memif)
    second.write(control=service.control, **RECORD_ALL)
    assert str(service.control) in second.launch().finish((1, 2)).stderr
    assert service.status()["pid"] == service.run.pid
    service.deliver(memif, packets.series(10, first=10))
    assert service.frames("all") == packets.series(20)


def test_ordinary_file_in_the_sockets_place_is_left_alone(service, memif):
    service.control.write_text("precious")
    service.use(memif)
    service.write(**RECORD_ALL)
    assert str(service.control) in service.launch().finish((1, 2)).stderr
    assert service.control.read_text() == "precious"
