"""gpucap-bench runs and its counts are right. Its speed is not judged here."""

import json

import pytest

from support import packets, pcap
from support.programs import FILTERS


@pytest.fixture
def bench(gpucap):
    def run(*arguments, status=0):
        brief = ["--duration", "300ms", "--buffer", "16M", "--rate", "0.2"]
        return gpucap.run_exactly("--backend", gpucap.backend, *brief, *arguments, status=status,
                                  program="gpucap-bench")

    return run


def test_report_as_json(bench, backend, out):
    report = json.loads(bench("--json", "--queues", 2, "--size", 128, "-w", out).stdout)
    assert report["backend"] == backend and report["cpu"] and report["cores"] > 0
    assert report["gbps"] == pytest.approx(report["mpps"] * 128 * 8 / 1000, rel=0.05)
    assert report["mpps"] > 0 and report["missed"] >= 0
    assert 0 < report["kept"] == report["expected_kept"] < report["received"]
    assert {record.wire_length for record in pcap.records(out)} == {128}


def test_replay_with_the_users_own_rule(bench, backend, capture, out):
    frames = [packets.numbered(n, 200, port=7 + n % 4) for n in range(400)]
    run = bench("--json", "--replay", capture(frames), "-w", out,
                "--kernel", FILTERS / "forward_all.c", "dst port 7")
    report = json.loads(run.stdout)
    assert 0 < report["kept"] < report["received"]
    assert set(pcap.frames(out)) == set(frames[::4])


@pytest.mark.parametrize("kind, more", [
    ("strings", ["--hyperscan", "--payload", "text"]), ("hard-strings", ["--matching", "near"]),
    ("regexes", ["--hyperscan"]), ("domains", []), ("addresses", ["--matching", "near"]),
])
def test_made_up_list_keeps_what_its_oracle_does(bench, backend, kind, more):
    report = json.loads(bench("--json", "--size", "imix", "--rate", "0.02", "--workload", kind,
                              "--entries", 200, *more).stdout)
    assert report["workload"]["list"] == kind
    assert 0 < report["kept"] == report["expected_kept"] < report["received"] / 20
    assert ("hyperscan_gbps" in report) == ("--hyperscan" in more)


@pytest.mark.parametrize("words", [
    ["--flow", "udp port 53"], ["--cutoff=1K", "ip"], ["--flow", "--history=50ms", "udp port 53"],
    ["--flow", "--workload=strings", "--entries=200"]], ids=str)
def test_flows_keep_what_the_oracle_does(bench, backend, words):
    report = json.loads(bench("--json", "--size=imix", "--queues=2", "--flows=20000",
                              "--history-buffer=64M", *words).stdout)
    assert report["flows"] >= 20000
    assert 0 < report["kept"] == report["expected_kept"] < report["received"]


def test_written_list_is_one_that_gpucap_reads(bench, tmp_path):
    bench("--workload", "hard-strings", "--entries", 30, "--write-list", "list.txt")
    assert len((tmp_path / "list.txt").read_text().splitlines()) == 30
    assert json.loads(bench("--json", "--strings", "list.txt").stdout)["oracle"] != "libpcap"


def test_report_as_a_table(bench):
    table = bench("--size", "imix").stdout.decode()
    assert "Mpps" in table and "Gbit/s" in table and "NIC" in table


@pytest.mark.parametrize("words", [["--size", "huge"], ["--rate", "-1"], ["udp port"],
                                   ["--entries", "9"], ["--workload", "domains", "tcp"]], ids=str)
def test_bad_usage(bench, words):
    run = bench(*words, status=2)
    assert run.stderr and run.stdout == b""
