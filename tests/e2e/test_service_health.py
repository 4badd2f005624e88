"""When gpucapd says that it is degraded, and who may read what it writes."""

import os
import socket
import stat
import urllib.request

import pytest

from support import packets
from support.programs import KERNELS
from support.service import captures, rule


class Watched:
    """A service with every means of learning its state."""

    def __init__(self, service, cleanup):
        self.service = service
        self.systemd = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.systemd.bind(str(service.control.with_name("notify")))
        self.systemd.settimeout(20)
        service.gpucap.environment["NOTIFY_SOCKET"] = self.systemd.getsockname()
        with socket.create_server(("127.0.0.1", 0)) as free:
            service.defaults["metrics"] = f"127.0.0.1:{free.getsockname()[1]}"

    def assert_state(self, generation, problem=None):
        status = self.service.status()
        assert status["state"] == ("degraded" if problem else "running")
        assert [problem in each for each in status["problems"]] == ([True] if problem else [])
        assert self.service.stats()["degraded"] == bool(problem)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.service.defaults['metrics']}/metrics") as page:
            assert f"\ngpucap_degraded {int(bool(problem))}\n" in page.read().decode()

        def told():
            text = self.systemd.recv(4096).decode()
            return (f"Generation {generation} " in text and
                    text.startswith("STATUS=Degraded: ") == bool(problem) and
                    (problem or "") in text)

        self.service.wait_for(told, "systemd's status", timeout=20)


@pytest.mark.races
def test_refused_reload_is_degraded_until_one_succeeds(service, memif, cleanup):
    watched = Watched(service, cleanup)
    keys = dict(rules=[dict(name="all", event=True)])
    service.start(memif, **keys)
    assert not service.try_reload("wacth = true;", **keys)["ok"]
    watched.assert_state(1, "wacth")
    service.reload(**keys)
    watched.assert_state(2)


@pytest.mark.parametrize("kind, entry", [("addresses", "192.0.2.1"), ("strings", "word")])
def test_empty_list_is_degraded_until_it_has_an_entry(service, memif, cleanup, kind, entry):
    watched = Watched(service, cleanup)
    path = service.folder / "list.txt"
    path.write_text("")
    service.start(memif, rules=[dict(name="listed", event=True, **{kind: path})])
    assert service.status()["state"] == "degraded"
    path.write_text(f"{entry}\n")
    service.reload()
    watched.assert_state(2)
    path.write_text("# nothing today\n")
    service.reload()
    watched.assert_state(3, str(path))
    assert [(event["generation"], event["rule"], str(path) in event["message"])
            for event in service.events("list_empty")] == [(1, "listed", True), (3, "listed", True)]
    service.stop()


def test_empty_list_is_logged_but_is_no_failure_with_a_file(service, capture):
    (service.folder / "list.txt").write_text("")
    run = service.read(capture(packets.series(3)),
                       rules=[dict(name="listed", strings="list.txt", event=True)])
    assert run.stats["filtered"] == 3 and "list.txt is empty" in run.stderr and not service.events()


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mask, expected", [(0o022, 0o640), (0o077, 0o600)], ids=oct)
def test_service_keeps_its_files_from_other_users(service, memif, cleanup, tmp_path, mask,
                                                  expected):
    cleanup.callback(os.umask, os.umask(mask))
    service.control = service.defaults["control"] = service.control.parent / "new" / "control"
    (tmp_path / "earlier").write_bytes(bytes(8))
    service.start(memif, captures=captures("new", "earlier"), rules=[
        rule(name, kernel=KERNELS / "count.c", defines=dict(STEP=1), event=True,
             buffers=[dict(name="total", size="8", save=name)]) for name in ["new", "earlier"]])
    moved = service.events_path.rename(tmp_path / "moved")
    service.deliver(memif, packets.series(1))
    service.wait_for_events("match")
    assert mode(service.control) == 0o660
    assert mode(service.control.parent) == 0o750 & ~mask
    service.stop()
    made = [moved, service.events_path, *tmp_path.glob("stats*"), *tmp_path.glob("*new*"),
            *tmp_path.glob("*earlier*")]
    assert len(made) == 11
    assert {path.name: mode(path) for path in made} == {path.name: expected for path in made}


def test_gpucap_leaves_modes_to_the_umask(gpucap, capture, cleanup, out, tmp_path):
    cleanup.callback(os.umask, os.umask(0o022))
    gpucap.run("-r", capture(packets.series(1)), "-w", out, "--events", "events", "--kernel",
               KERNELS / "count.c", "--define", "STEP=1", "--zero-buffer", "total=8",
               "--save-buffer",
               "total=total")
    assert {mode(path) for path in [out, tmp_path / "events", tmp_path / "total"]} == {0o644}
