"""The metrics and the sample alerts, judged by Prometheus's own programs."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.parse
from pathlib import Path

import pytest

from support import packets
from support.processes import PATIENCE_S
from support.programs import ROOT, Run
from support.service import captures

ALERTS = ROOT / "conf" / "alerts.yml"
ODD_NAME = 'say "hé", \\n} 1 #'
RULES = [dict(name="dns", match="udp port 53", to=["hits"]),
         dict(name=ODD_NAME, match="udp port 123", event=True)]
SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\d+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
MAX_CLIENTS = 32


def installed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def promtool(*arguments, text=None):
    done = subprocess.run([installed("promtool"), *arguments], input=text, encoding="utf-8",
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE_S)
    return done.returncode, done.stdout


@pytest.fixture
def reserve(cleanup):
    """Gives a loopback port that nothing else is given, but that a server may still bind."""
    def port(host="127.0.0.1"):
        holder = cleanup.enter_context(socket.socket(socket.AF_INET6 if ":" in host else
                                                     socket.AF_INET))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, 0))
        return holder.getsockname()[1]

    return port


@pytest.fixture
def port(service, memif, reserve):
    """The metrics port of a daemon that has seen some traffic."""
    number = reserve()
    service.defaults |= dict(metrics=f"127.0.0.1:{number}", captures=captures("hits"))
    service.start(memif, rules=RULES)
    memif.send(packets.series(30, port=53) + packets.series(2, port=123) + packets.series(8))
    service.settle(40)
    return number


def fetch(port, path="/metrics", method="GET", host="127.0.0.1", timeout=PATIENCE_S):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=timeout)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(port, **options):
    """The samples, each under its name followed by its labels' values."""
    status, text = fetch(port, **options)
    assert status == 200
    samples = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            name, labels, value = SAMPLE.fullmatch(line).groups()
            key = name, *[json.loads(f'"{text}"') for _, text in LABEL.findall(labels or "")]
            assert key not in samples
            samples[key] = int(value)
    return samples


def numbers_in(value, keys=()):
    if isinstance(value, dict):
        for key, member in value.items():
            yield from numbers_in(member, (*keys, key))
    elif isinstance(value, (int, float)):
        yield keys, value


def sample_key(keys):
    """rules.dns.packets is ("gpucap_rule", "dns") once the words for units are left out."""
    words, labels, keys = ["gpucap"], [], list(keys)
    while keys:
        key = keys.pop(0)
        if key in ("ports", "queues", "rules", "destinations", "dropped", "reloads"):
            labels.append(keys.pop(0))
        words.append(key[:-1] if key in ("ports", "queues", "rules", "destinations") else key)
    name = re.sub("^(gpucap_flow|gpucap_name)s_(?!tracked|used)", r"\1_", "_".join(words))
    return without_units(name), *labels


def without_units(name):
    return re.sub("(_packets|_files)?(_total)?$", "", name)


def test_every_number_has_a_metric(service, port):
    assert not service.try_reload("no_such_key = 1;")["ok"]
    service.reload(rules=RULES)

    def scrape_at_rest():
        before, samples, after = service.stats(), scrape(port), service.stats()
        return before == after and (after, samples)

    stats, samples = service.wait_for(scrape_at_rest, "the counters to stand still")
    assert samples["gpucap_rule_packets_total", ODD_NAME] == 2
    assert samples["gpucap_reloads_total", "failed"] == 1
    assert samples.pop(("gpucap_backend_info", "cpu")) == 1
    assert {(without_units(name), *labels): value for (name, *labels), value in samples.items()} \
        == {sample_key(keys): value for keys, value in numbers_in(stats)}


def test_undecoded_frames_have_their_type_as_a_label(service, memif, reserve):
    port = reserve()
    service.start(memif, metrics=f"127.0.0.1:{port}", captures=captures("out"),
                  rules=[dict(name="out", inner="udp", to=["out"])])
    service.deliver(memif, [packets.ethernet(0x88B5, bytes(50))] * 3)
    assert scrape(port)["gpucap_undecoded_packets_total", "0x88b5"] == 3


def test_promtool_finds_nothing_wrong(port):
    assert promtool("check", "metrics", text=fetch(port)[1]) == (0, "")


def test_docs_and_alerts_name_the_metrics_that_exist(port):
    # memif may not know what it missed, and no frame has been undecoded.
    served = {key[0] for key in scrape(port)} | {"gpucap_missed_packets_total",
                                                 "gpucap_undecoded_packets_total",
                                                 "gpucap_port_missed_packets_total"}
    documented = (ROOT / "docs" / "counters.md").read_text()
    assert set(re.findall(r"\bgpucap_\w+", documented)) == served
    assert set(re.findall(r"\bgpucap_\w+", ALERTS.read_text())) <= served


def test_alerts_are_valid_and_fire_when_they_should():
    for arguments in [("check", "rules", "--lint-fatal", ALERTS),
                      ("test", "rules", Path(__file__).with_name("alerts_test.yml"))]:
        status, output = promtool(*arguments)
        assert status == 0 and "SUCCESS" in output, output


def test_prometheus_scrapes_the_daemon(service, port, reserve, tmp_path):
    job = dict(job_name="gpucap", scrape_interval="1s",
               static_configs=[dict(targets=[f"127.0.0.1:{port}"])])
    settings = tmp_path / "prometheus.yml"
    settings.write_text(json.dumps({"global": dict(evaluation_interval="200ms"),
                                    "rule_files": [str(ALERTS)], "scrape_configs": [job]}))
    web = reserve()
    server = Run(service.gpucap, [installed("prometheus"), f"--config.file={settings}",
                                  f"--storage.tsdb.path={tmp_path / 'data'}",
                                  f"--web.listen-address=127.0.0.1:{web}"])
    server.wait_for_message("Server is ready")

    def query(expression, label):
        def result():
            body = fetch(web, "/api/v1/query?" + urllib.parse.urlencode(dict(query=expression)))[1]
            return json.loads(body)["data"]["result"]

        return {each["metric"][label]: int(each["value"][1])
                for each in server.wait_while_running(result, expression)}

    assert query("gpucap_rule_packets_total", "rule") == {"dns": 30, ODD_NAME: 2}
    assert query("up", "job") == {"gpucap": 1}
    assert not service.try_reload("no_such_key = 1;")["ok"]
    assert query('ALERTS{alertstate="firing"}', "alertname") == {"GpucapReloadFailed": 1}


def test_other_requests_are_refused(port):
    assert fetch(port, "/")[0] == 404
    assert fetch(port, method="POST")[0] == 405
    assert fetch(port, method="HEAD") == (200, "")
    for nonsense in [b"\xff nonsense\r\n\r\n", b"GET /" + b"x" * 50_000]:
        with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as client, \
                contextlib.suppress(ConnectionError):
            client.sendall(nonsense)
            assert b"gpucap_" not in client.recv(65536)
    assert scrape(port)["gpucap_received_packets_total", ] == 40


def socket_names(pid):
    names = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names.add(os.readlink(link))
    return {name for name in names if name.startswith("socket:")}


def test_stuck_clients_hold_up_neither_a_scrape_nor_a_stop(service, port, cleanup):
    service.workers()
    before = socket_names(service.run.pid)
    for _ in range(3 * MAX_CLIENTS):
        client = cleanup.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE_S))
        client.sendall(b"GET /metr")
    assert scrape(port, timeout=5)["gpucap_received_packets_total", ] == 40
    service.wait_for(lambda: len(socket_names(service.run.pid) - before) <= MAX_CLIENTS,
                     "the oldest clients to be closed", 5)
    started = time.monotonic()
    service.stop()
    assert time.monotonic() - started < 5


def test_sockets_are_closed_on_exec(service, port):
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S):
        scrape(port)
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        ours = {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}")}
        flags = []
        for link in Path(f"/proc/{service.run.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(link) in ours:
                    details = (link.parent.with_name("fdinfo") / link.name).read_text()
                    flags.append(int(re.search(r"flags:\s*(\d+)", details).group(1), 8))
    assert len(flags) >= 2 and all(each & os.O_CLOEXEC for each in flags)


@pytest.mark.parametrize("written, host", [("localhost", "127.0.0.1"), ("[::1]", "::1")])
def test_loopback_addresses(service, memif, reserve, written, host):
    try:
        number = reserve(host)
    except OSError as error:
        pytest.skip(f"cannot bind {host}: {error}")
    service.start(memif, metrics=f"{written}:{number}", rules=RULES[1:])
    assert scrape(number, host=host)["gpucap_generation", ] == 1


def test_port_alone_listens_on_every_address(service, veth):
    service.start(veth, metrics=":9464", rules=RULES[1:])
    tables = "".join(path.read_text() for path in Path(f"/proc/{service.run.pid}/net").glob("tcp*"))
    assert re.search(f" 0+:{9464:04X} 0+:0000 0A ", tables)


@pytest.mark.parametrize("address", [
    "9464", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:http", "::1:9464", "[::1]",
    "[:9464", "[]:9464", "127.1:9464", "http://127.0.0.1:9464", "1" * 100 + ":9464"])
def test_bad_address_is_refused(service, memif, address):
    service.use(memif)
    run = service.check(f'metrics = "{address}";', rules=RULES[1:], status=2)
    assert f'"{address}" is not an IP address and a port' in run.stderr


def test_port_in_use_fails_the_start(service, memif):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        address = f"127.0.0.1:{occupant.getsockname()[1]}"
        service.use(memif)
        service.write(metrics=address, rules=RULES[1:])
        run = service.launch().finish(1)
    assert f"cannot serve metrics on {address}: Address already in use" in run.stderr
