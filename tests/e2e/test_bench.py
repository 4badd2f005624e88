"""gpucap-bench follows its method, and its checks find faults. Its speed is not judged here."""

import json
import signal
import subprocess
import sys
import time

import pytest

from support import lists, packets, pcap, processes
from support.programs import BIN, FILTERS, ROOT, Run

SMALL = ["--buffer=16M", "--frames=1000"]


@pytest.fixture
def any_bench(gpucap):
    def run(*arguments, status=0):
        return gpucap.run_exactly("--backend", gpucap.backend, *SMALL, *arguments, status=status,
                                  program="gpucap-bench")

    return run


@pytest.fixture
def bench(any_bench):
    """At a pace that fills the ring in 0.1 s, so that a busy host still gets whole laps."""
    def run(*arguments, status=0):
        return any_bench("--duration=80ms", "--rate=0.04", *arguments, status=status)

    return run


def report_of(run):
    report = json.loads(run.stdout)
    assert report["port"] == "in-process, not a NIC"
    assert 0 < report["kept"] == report["expected_kept"]
    return report


@pytest.mark.parametrize("more", [["--vxlan"], ["--flow", "--history=1s", "--history-buffer=8M"]])
def test_what_goes_before_an_ids_is_checked_at_four_ports(bench, backend, more):
    report = report_of(bench("--json", "--size=imix", "--flows=5000", "--dedup=1s", "--strip",
                             "--forward", "--balance", *more, "ip"))
    assert report["kept"] == report["received"] and report["checked"]["at_port"] > 1000


def test_report_as_json(gpucap, backend, out):
    report = report_of(gpucap.run_exactly(
        "--backend", backend, "--json", "--buffer=16M", "--duration=80ms", "--rate=0.1",
        "--queues=2", "--size=128", "-w", out, program="gpucap-bench"))
    assert report["backend"] == backend and report["cpu"] and report["method"] == "paced"
    assert (report["frames"], report["ring"]) == (65536, 4096)
    assert report["gbps"] == pytest.approx(report["mpps"] * 128 * 8 / 1000, rel=0.001)
    assert report["missed"] >= 0 and report["control"]["missed"] >= 0
    records = pcap.records(out)
    assert len(records) == report["checked"]["in_file"] > 0
    assert {record.wire_length for record in records} == {128}


def test_the_headline_is_the_highest_trial_that_passed(any_bench):
    report = report_of(any_bench("--json", "--duration=30ms", "--queues=1"))
    search = report["no_drop"]
    passed = [each["offered_mpps"] for each in search["trials"] if each["outcome"] == "passed"]
    failed = [each["offered_mpps"] for each in search["trials"] if each["outcome"] != "passed"]
    assert report["method"] == "no-drop" and report["dropped"] == 0
    assert report["offered_mpps"] == max(passed) < min(failed) < 1.021 * max(passed)
    assert report["mpps"] == search["mpps"] and report["seconds"] >= 0.03


def test_a_share_is_of_a_rate_that_passed_at_full_length(any_bench):
    report = report_of(any_bench("--json", "--duration=20ms", "--repeat=2", "--queues=1",
                                 "--rate=50%"))
    best = [each for each in report["no_drop"]["trials"] if each["outcome"] == "passed"][-1]
    assert best["seconds"] >= 0.04 and best["offered_mpps"] == report["no_drop"]["offered_mpps"]
    assert report["method"] == "paced"
    assert report["offered_mpps"] == pytest.approx(report["no_drop"]["offered_mpps"] / 2, rel=0.001)


def test_what_overflows_the_ring_is_missed(bench):
    """No host takes 50,000 Mpps, even in an empty loop."""
    report = report_of(bench("--json", "--queues=1", "--rate=50000", "--duration=200ms"))
    assert report["missed"] > report["received"] and report["control"]["missed"] > 0


def test_counts_are_exact_under_overload(bench, tmp_path):
    report = report_of(bench("--json", "--rate=max", "--queues=2", "--size=1514",
                             "--kernel", slow_kernel(tmp_path, laps=20000), "udp"))
    assert report["method"] == "saturation" and sum(report["counters"]["dropped"].values()) > 0


@pytest.mark.parametrize("damage, words, complaint", [
    ("bytes", [], "of the file has the wrong bytes"),
    ("order", [], "or is out of order"),
    ("bytes", ["--forward"], "reached the port with the wrong bytes"),
    ("order", ["--forward"], "reached the port out of order")], ids=str)
def test_the_checks_find_a_fault_that_leaves_the_counts_right(gpucap, bench, damage, words,
                                                              complaint):
    gpucap.environment["GPUCAP_BENCH_DAMAGE"] = damage
    run = bench("--json", "--queues=1", *words, "ip", status=1)
    assert "wrong result" in run.stderr and complaint in run.stderr
    report_of(run)


def test_replay_with_the_users_own_rule(bench, backend, capture, out):
    frames = [packets.numbered(n, 200, port=7 + n % 4, tags=[(packets.DOT1Q, 5)] * (n % 3 == 0))
              for n in range(40)]
    report = report_of(bench("--json", "--replay", capture(frames), "-w", out,
                             "--kernel", FILTERS / "forward_all.c", "dst port 7"))
    assert report["kept"] < report["received"]
    assert set(pcap.frames(out)) == set(frames[::4])


@pytest.mark.parametrize("kind, more, oracle", [
    ("strings", ["--hyperscan", "--payload=text"], "a plain search"),
    ("hard-strings", ["--matching=near"], "a plain search"),
    ("regexes", ["--hyperscan"], "Hyperscan"),
    ("domains", [], "how the packets were made"),
    ("addresses", ["--matching=near"], "a binary search")], ids=str)
def test_made_up_list_keeps_what_its_oracle_does(bench, backend, kind, more, oracle):
    report = report_of(bench("--json", "--size=imix", "--workload", kind, "--entries=100", *more))
    assert (report["workload"]["list"], report["oracle"]) == (kind, oracle)
    assert report["checked"]["in_file"] > 0 and report["kept"] < report["received"] / 20
    assert ("hyperscan_gbps" in report) == ("--hyperscan" in more)


def test_connections_give_their_names(bench, backend):
    """Of the small frames, only those of the two listed connections in 200 can match."""
    report = report_of(bench("--json", "--workload=domains", "--connection-every=8",
                             "--frames=3200", "--duration=600ms", "--queues=1", "--rate=0.02"))
    assert report["kept"] >= report["received"] // 3200 * 4 > 0 and report["dropped"] == 0


def test_lookups_range_over_the_whole_table_of_domains(bench, out):
    report = report_of(bench("--json", "--frames=256", "--queues=1", "--size=590", "--rate=0.1",
                             "--workload=domains", "--entries=20000", "--matching=all", "-w", out))
    assert len(set(pcap.frames(out))) > min(report["checked"]["in_file"], 4096) / 2 > 256


def test_the_oracle_reads_every_form_of_address(bench, capture, tmp_path, out):
    listed = ["10.1.0.7", "10.2.3.255", "10.3.0.5", "10.3.0.200", "10.4.0.1"]
    unlisted = ["10.1.0.8", "10.2.4.0", "10.3.0.4", "10.3.0.201"]
    frames = [packets.ethernet(packets.IPV4, packets.ipv4(packets.UDP, packets.udp(9, 9, b"x"),
                                                          destination=address))
              for address in listed + unlisted]
    path = lists.write(tmp_path / "list", ["10.1.0.7 # one", "10.2.1.9/22", "10.3.0.5 - 10.3.0.200",
                                           "10.3.0.8/30", "10.4.0.1 host.example", "a01::/16"])
    report = report_of(bench("--json", "--queues=1", "--replay", capture(frames),
                             "--addresses", path, "-w", out))
    assert report["oracle"] == "a binary search"
    assert set(pcap.frames(out)) == set(frames[:len(listed)])


@pytest.mark.parametrize("words", [
    ["--cutoff=1", "ip"], ["--flow", "--history=50ms", "udp port 53"],
    ["--flow", "--workload=strings", "--entries=200"]], ids=str)
def test_flows_keep_what_the_oracle_does(bench, backend, words):
    report = report_of(bench("--json", "--size=imix", "--queues=2", "--flows=4000", "--rate=0.08",
                             "--history-buffer=64M", *words))
    assert report["flows"] == 4000 and report["checked"]["in_file"] > 0
    assert report["kept"] < report["received"]


def test_written_list_is_one_that_gpucap_reads(bench, tmp_path):
    bench("--workload", "hard-strings", "--entries", 30, "--write-list", "list.txt")
    assert len((tmp_path / "list.txt").read_text().splitlines()) == 30
    table = bench("--strings", "list.txt", "--size=imix").stdout.decode()
    for words in ["by a plain search", "Gbit/s", "not a NIC", "an empty receive loop missed"]:
        assert words in table


def compare(gpucap, names, *arguments, status=0):
    run = gpucap.run_exactly("--json", "--duration=20ms", "--rate=max", *SMALL, "--compare", names,
                             *arguments, status=status, program="gpucap-bench")
    report = json.loads(run.stdout)
    assert report["port"] == "in-process, not a NIC"
    return report["contenders"]


@pytest.mark.parametrize("words", [["--rules=12"], ["--forward", "udp"]], ids=str)
def test_contenders_keep_what_the_oracle_does(gpucap, words):
    results = compare(gpucap, "cpu:2,loop:1", *words)
    assert [(each["name"], each["queues"]) for each in results] == [("cpu", 2), ("loop", 1)]
    assert results[1]["device"] == "native code"
    for each in results:
        assert each["periods"] == 5 and each["least_mpps"] <= each["mpps"] <= each["most_mpps"]
        assert 0 < each["kept"] == each["expected_kept"]


def test_the_loop_takes_a_users_lists_and_capture(gpucap, capture, tmp_path):
    payloads = [b"..A\0B id=12", b"..a\0b id=", b"id=12", b"nothing"]
    frames = [packets.ethernet(packets.IPV4, packets.ipv4(packets.UDP, packets.udp(9, 9, payload)))
              for payload in payloads]
    (loop,) = compare(gpucap, "loop:1", "--replay", capture(frames), "--forward", "--nocase",
                      "--strings", lists.write(tmp_path / "strings", [r"a\x00b"]),
                      "--regexes", lists.write(tmp_path / "regexes", [r"id=\d+"]))
    assert 0 < loop["kept"] == loop["expected_kept"] == loop["received"] / 4


@pytest.mark.parametrize("backend", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_contenders_on_the_gpu(gpucap, backend):
    link, cuda = compare(gpucap, "link,cuda:2")
    assert link["gbps"] > 0 and link["device"] == cuda["device"]
    assert 0 < cuda["kept"] == cuda["expected_kept"]


def test_a_contender_that_cannot_run_says_why(gpucap):
    (loop,) = compare(gpucap, "loop", "--flow", status=1)
    assert "only expressions" in loop["not_measured"]


def test_latency_and_stages_include_the_wait_for_a_block(bench, backend):
    report = report_of(bench("--json", "--forward", "--stages", "--rate=0.01", "--flush-us=20000",
                             "--duration=300ms", "ip"))
    latency = report["latency_us"]
    assert 5000 < latency["median"] <= latency["p99"] <= latency["most"]
    stages = report["stages"]
    assert 0 < stages.pop("batches") < stages.pop("packets") < report["received"]
    assert list(stages) == ["fill", "wait", "queue", "start", "device", "collect", "merge"]
    assert stages["fill"]["us"]["median"] > 15000 and stages["fill"]["batches_held"] > 0
    for name, stage in stages.items():
        assert 0 < stage["us"]["median"] <= stage["us"]["p99"] <= stage["us"]["most"], name


def test_latency_starts_when_a_packet_falls_due(gpucap):
    """The process is stopped again and again, and at this pace the ring holds all that falls due
    meanwhile. Those are most of the packets."""
    run = Run(gpucap, [BIN / "gpucap-bench", "--backend=cpu", "--json", *SMALL, "--queues=1",
                       "--forward", "--rate=0.005", "--duration=400ms", "--only-counts", "ip"])
    run.wait_while_running(lambda: processes.children(run.pid), "a worker")
    while run.process.poll() is None:
        run.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        run.process.send_signal(signal.SIGCONT)
        time.sleep(0.05)
    assert report_of(run.finish())["latency_us"]["p99"] > 50000


def test_the_port_gets_all_that_several_queues_send(bench):
    report = report_of(bench("--json", "--forward", "--queues=3", "--transmit-queues=3", "ip"))
    assert report["transmit_queues"] == 3 and report["checked"]["at_port"] > 0
    assert report["counters"]["destinations"]["net_null0"]["sent"] == report["received"]


def test_forwarding_beside_a_tail_client_and_followed_flows(bench, backend):
    report = report_of(bench("--json", "--forward", "--tail", "--follow=udp port 53", "--queues=2",
                             "--flows=4000", "ip"))
    assert report["checked"]["at_port"] > 0 and 0 < report["checked"]["in_file"] < report["kept"]
    assert 0 < report["tail"]["matched"] <= report["tail"]["read"] < report["kept"]
    assert report["counters"]["flows"]["tracked"] > 0


def test_stripes_share_the_packets(bench, tmp_path):
    report = report_of(bench("--json", "--stripes=3", "--size=1514", "-w", "all.pcap", "ip"))
    counts = [len(pcap.records(path)) for path in tmp_path.glob("all-*")]
    assert len(counts) == 3 and sum(counts) == report["kept"] > max(counts)
    assert len(list(tmp_path.glob(".all-*.idx"))) == 3


def test_many_small_blocks_of_several_queues_keep_their_order(bench, backend):
    report = report_of(bench("--json", "--queues=4", "--flush-us=10", "--size=imix", "--rate=0.2"))
    assert report["checked"]["in_file"] > 0


def slow_kernel(folder, laps):
    kernel = folder / "slow.c"
    kernel.write_text(f"""
        #include <OpenNetK/Kernel.h>
        OPEN_NET_KERNEL void Filter(OPEN_NET_GLOBAL OpenNet_BufferHeader *aBufferHeader) {{
            OPEN_NET_KERNEL_BEGIN
            for (volatile int lap = 0; lap < {laps}; lap++) {{}}
            lPacketInfo->mSendTo = OPEN_NET_PACKET_PROCESSED | 1;
            OPEN_NET_KERNEL_END
        }}""")
    return kernel


def test_stages_show_a_slow_kernel_in_the_worker(bench, tmp_path):
    lines = bench("--stages", "--rate=0.001", "--flush-us=50000", "--duration=300ms",
                  "--kernel", slow_kernel(tmp_path, laps=100000)).stdout.decode().splitlines()
    assert [int(line.split()[1]) > 500 for line in lines if line.startswith("start ")] == [True]


def test_no_latency_is_reported_without_a_packet(bench):
    assert b"not known" in bench("--forward", "tcp port 1").stdout


def test_many_rules_are_judged_apart_on_short_packets(bench, capture):
    empty = packets.ethernet(packets.IPV4, packets.ipv4(packets.UDP, packets.udp(9, 53, b"")))
    report = report_of(bench("--json", "--replay", capture([empty]), "--rules=12"))
    assert report["kept"] == report["received"]


def test_reloads_are_measured_beside_a_run_without(bench, backend):
    report = report_of(bench("--json", "--reload=50ms", "--rules=3"))
    assert report["counters"]["generation"] == report["reloads"] + 1 > 1
    assert report["without_reloads"].keys() == report["control"].keys() >= {"dropped", "missed"}
    assert report["checked"]["in_file"] > 0


@pytest.mark.parametrize("words, cause", [
    (["--size=huge"], "--size"), (["--rate=-1"], "not a rate"), (["udp port"], "syntax"),
    (["--frames=1"], "--frames"), (["--entries=9"], "needs --workload"),
    (["--workload=domains", "tcp"], "no other condition"), (["--compare=gpu"], "opencl"),
    (["--compare=cpu:0"], "--compare"), (["--compare=cpu"], "--rate"),
    (["--rules=2", "--flow"], "plain expressions"), (["--forward", "-w", "x"], "no file"),
    (["--transmit-queues=2"], "needs --forward"), (["--follow=udp"], "needs --forward"),
    (["--forward", "--follow=udp", "tcp"], "only packets that are forwarded")], ids=str)
def test_bad_usage(bench, words, cause):
    run = bench(*words, status=2)
    assert cause in run.stderr and run.stdout == b""


def test_the_chart_and_the_tables_follow_from_the_figures():
    subprocess.run([sys.executable, ROOT / "tests" / "bench" / "chart.py", "--check"], check=True)
