"""gpucap-bench runs and its counts are right. Its speed is not judged here."""

import json
import subprocess
import sys

import pytest

from support import packets, pcap
from support.programs import FILTERS, ROOT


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


def compare(gpucap, names, *arguments, status=0):
    run = gpucap.run_exactly("--json", "--duration=60ms", "--buffer=16M", "--compare", names,
                             *arguments, status=status, program="gpucap-bench")
    return json.loads(run.stdout)["contenders"]


@pytest.mark.parametrize("words", [
    ["--rules=30"], ["--forward", "udp"], ["--forward", "ip"],
    ["--workload=strings", "--entries=200", "--size=imix"]], ids=str)
def test_contenders_keep_what_the_oracle_does(gpucap, words):
    results = compare(gpucap, "cpu:2,loop:1", *words)
    assert [(each["name"], each["queues"]) for each in results] == [("cpu", 2), ("loop", 1)]
    for each in results:
        assert each["periods"] == 5 and each["least_mpps"] <= each["mpps"] <= each["most_mpps"]
        assert 0 < each["kept"] == each["expected_kept"]


@pytest.mark.parametrize("backend", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_contenders_on_the_gpu(gpucap, backend):
    link, *others = compare(gpucap, "link,cuda:2,opennet:2")
    assert link["gbps"] > 0 and link["device"] == others[0]["device"]
    assert [0 < each["kept"] == each["expected_kept"] for each in others] == [True, True]


def test_a_contender_that_cannot_run_says_why(gpucap):
    (loop,) = compare(gpucap, "loop", "--flow", status=1)
    assert "only expressions" in loop["not_measured"]


def test_latency_of_a_paced_run_includes_the_wait_for_a_block(bench):
    run = bench("--json", "--forward", "--rate=0.01", "--flush-us=20000", "ip")
    report = json.loads(run.stdout)
    latency = report["latency_us"]
    assert 5000 < latency["median"] <= latency["p99"] <= latency["most"]
    assert report["counters"]["destinations"]["net_null0"]["sent"] == report["received"]


def test_the_port_gets_all_that_several_queues_send(bench):
    run = bench("--json", "--forward", "--queues=3", "--transmit-queues=3", "ip")
    report = json.loads(run.stdout)
    assert report["transmit_queues"] == 3 and report["latency_us"]["median"] > 0
    assert report["counters"]["destinations"]["net_null0"]["sent"] == report["received"] > 0


@pytest.mark.parametrize("size", ["64", "imix"])
def test_many_small_blocks_of_several_queues_keep_what_the_oracle_does(bench, backend, size):
    report = json.loads(bench("--json", "--queues=4", "--flush-us=10", "--size", size).stdout)
    assert report["kept"] == report["expected_kept"] > 0


def test_stages_show_that_a_quiet_link_waits_for_its_blocks(bench, backend):
    report = json.loads(bench("--json", "--stages", "--rate=0.01", "--flush-us=20000").stdout)
    stages = report["stages"]
    assert 0 < stages.pop("batches") < stages.pop("packets") < report["received"]
    assert list(stages) == ["fill", "wait", "queue", "start", "device", "collect", "merge"]
    assert stages["fill"]["us"]["median"] > 15000 and stages["fill"]["batches_held"] > 0
    for name, stage in stages.items():
        assert 0 < stage["us"]["median"] <= stage["us"]["p99"] <= stage["us"]["most"], name


def test_stages_show_a_slow_kernel_in_the_worker(bench, tmp_path):
    kernel = tmp_path / "slow.c"
    kernel.write_text("""
        #include <OpenNetK/Kernel.h>
        OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader) {
            OPEN_NET_KERNEL_BEGIN
            for (volatile int lap = 0; lap < 100000; lap++) {}
            OPEN_NET_KERNEL_END
        }""")
    lines = bench("--stages", "--rate=0.001", "--flush-us=50000", "--kernel", kernel).stdout
    medians = {line.split()[0]: int(line.split()[1]) for line in lines.decode().splitlines()[-7:]}
    assert medians["start"] > 500 + medians["device"]


def test_no_latency_is_reported_without_a_packet(bench):
    assert b"not known" in bench("--forward", "tcp port 1").stdout


def test_many_rules_are_judged_apart_on_short_packets(bench, capture):
    empty = packets.ethernet(packets.IPV4, packets.ipv4(packets.UDP, packets.udp(9, 53, b"")))
    report = json.loads(bench("--json", "--replay", capture([empty]), "--rules=30").stdout)
    assert report["kept"] == report["expected_kept"] == report["received"]


def test_reloads_under_load_keep_what_the_oracle_does(bench, backend):
    report = json.loads(bench("--json", "--reload=100ms", "--rules=3").stdout)
    assert report["counters"]["generation"] == report["reloads"] + 1 > 1
    assert 0 < report["kept"] == report["expected_kept"]


@pytest.mark.parametrize("words, cause", [
    (["--compare=gpu"], "opennet"), (["--compare=cpu:0"], "--compare"),
    (["--compare=cpu"], "--rate"), (["--rules=2", "--flow"], "plain expressions"),
    (["--forward", "-w", "x"], "no file"), (["--transmit-queues=2"], "needs --forward")], ids=str)
def test_options_that_clash(bench, words, cause):
    assert cause in bench(*words, status=2).stderr


def test_the_chart_and_the_tables_follow_from_the_figures():
    subprocess.run([sys.executable, ROOT / "tests" / "bench" / "chart.py", "--check"], check=True)
