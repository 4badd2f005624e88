"""The scripts that measure the published figures run what they are asked for, and judge and
publish it rightly."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from support.programs import BIN, ROOT, Run

REPORT = {"mpps": 100, "gbps": 100, "offered_mpps": 100, "method": "no-drop", "cores": 12,
          "dropped": 0, "missed": 7, "missed_percent": 0.1, "checked": {"in_file": 1},
          "latency_us": {"p99": 250}, "without_reloads": {"dropped": 0, "missed": 7},
          "cpu": "a CPU", "host_cores": 16, "backend": "cuda", "device": "a GPU"}
VERDICTS = ["not met", "met", "unknown", "failed", "skipped", ""]
CONTEST = ROOT / "tests" / "bench" / "contest"
PROFILES = ROOT / "tests" / "bench" / "profiles"


@pytest.fixture
def targets(gpucap):
    gpucap.environment.pop("REAL", None)

    def run(*arguments, status=0, script=ROOT / "tests" / "bench" / "targets"):
        command = [sys.executable, script, *arguments]
        return Run(gpucap, command).finish(status)

    return run


@pytest.fixture
def fake_bundle(tmp_path):
    """Its gpucap-bench gives the same report for any row, and notes its arguments."""
    def make(name, status=0, help_text="--only-counts", **changes):
        program = tmp_path / name / "bin" / "gpucap-bench"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\n[ $1 != --help ] || exec echo {help_text}\n"
                           f'echo "$*" >>$0.log\n'
                           f"echo '{json.dumps(REPORT | changes)}'\nexit {status}\n")
        program.chmod(0o755)
        return tmp_path / name

    return make


def verdicts(run):
    lines = [line for line in run.stdout.decode().splitlines() if line.split()[1:2] == ["this"]]
    return {line.split()[0]: next(word for word in VERDICTS if f" {word}" in line)
            for line in lines}


def test_a_row_runs_and_its_report_is_kept(targets, tmp_path):
    run = targets("record-64", "--build", BIN.parent, "--backend=cpu", "--duration=50ms",
                  "--json=log", "--", "--buffer=16M", "--frames=1000", "--rate=0.04")
    assert verdicts(run) == {"record-64": "not met"} and b"not a NIC" in run.stdout
    line = json.loads((tmp_path / "log").read_text())
    assert line["work"] == "record-64" and line["result"]["kept"] == line["result"]["received"] > 0


def test_a_row_is_profiled_at_the_rate_that_it_reached(targets, tmp_path):
    probe = ["perf", "record", "-e", "cpu-clock", "-o", tmp_path / "probe", "true"]
    if not shutil.which("perf") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("perf is not installed, or may not sample here")
    (tmp_path / "log").write_text(json.dumps({
        "work": "slow", "options": "--backend cpu --buffer 16M --frames 1000 -w /dev/null ip",
        "result": {"offered_mpps": 0.2, "queues": 1, "host_cores": 2}}))
    assert 'no row "fast"' in targets("log", "fast", script=PROFILES, status=2).stderr
    text = targets("log", "slow", "--build", BIN.parent, script=PROFILES).stdout.decode()
    assert text.startswith("slow: ") and 0 < float(text.split()[1]) <= 0.2
    assert 0 < float(re.search(r"^ +([\d.]+) receive\n {8}", text, re.MULTILINE)[1]) < 1.1


def test_gpucap_bench_takes_every_rows_options(targets, gpucap):
    rows = targets("--list").stdout.decode().splitlines()
    runs = targets("--list", script=CONTEST).stdout.decode().splitlines()
    assert len(rows) > 10 and len(runs) > 10
    for row in rows + runs:
        gpucap.run_exactly(*shlex.split(row[row.index(" -" if " -" in row else " '"):]),
                           "--version", program="gpucap-bench")


def test_each_row_is_held_to_its_target(targets, fake_bundle):
    found = verdicts(targets("--build", fake_bundle("new")))
    assert {name for name in found if found[name] == "met"} == {
        "record-64", "record-stripes", "cutoff", "forward-tail", "latency-strings",
        "latency-forward", "connections", "ids", "reloads"}
    assert {name for name in found if found[name] == "unknown"} == {
        "strings", "domains", "addresses", "expression"}
    assert {name for name in found if found[name] == "skipped"} == {
        "indicators", "everything", "except"}


def test_rows_on_real_traffic_get_their_files(targets, fake_bundle, gpucap):
    gpucap.environment["REAL"] = "/a folder"
    bundle = fake_bundle("new")
    assert verdicts(targets("everything", "except", "--build", bundle)) == {
        "everything": "", "except": "met"}
    _, making, excepting = (bundle / "bin" / "gpucap-bench.log").read_text().splitlines()
    assert "--replay /a folder/traffic.pcap" in excepting
    assert f"--except-addresses {making.partition('--write-list ')[2]} ip" in excepting


def test_results_replace_the_published_figures(targets, fake_bundle, tmp_path):
    for name in "docs/figures.jsonl", "docs/performance.md", "tests/bench/chart.py":
        os.makedirs((tmp_path / name).parent, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    run = REPORT | {"gbps": 777, "queues": 3, "control": {"missed_percent": 0}, "frame_bytes": 64}
    bundle = fake_bundle("new", **run, contenders=[run | {"name": "cuda"}, run | {"name": "loop"}])
    targets("flow", "--build", bundle, "--baseline", fake_bundle("old"), "--json=results")
    targets("headers", "--build", bundle, "--json=results", script=CONTEST)
    targets("results", script=tmp_path / "tests/bench/chart.py")
    old, new = (set((root / "docs/performance.md").read_text().splitlines())
                for root in (ROOT, tmp_path))
    assert len(old - new) == 2 and sorted(line.split(" | ", 2)[2] for line in new - old) == [
        "100 Mpps on 12 cores | 0.10% | 0.00% | 777 |",
        "100 | 777 | 180 Gbit/s | 3 | 12.0 | 0.10% | 0.00% | 777 |"]
    assert "baseline" not in (tmp_path / "docs/figures.jsonl").read_text()


@pytest.mark.parametrize("row, changes", [
    ("cutoff", {"mpps": 99.9}), ("reloads", {"missed": 8}),
    ("latency-forward", {"dropped": 1}),
    ("latency-forward", {"latency_us": {"p99": 251}})], ids=str)
def test_a_row_that_falls_short(targets, fake_bundle, row, changes):
    assert verdicts(targets(row, "--build", fake_bundle("new", **changes))) == {row: "not met"}


def test_a_baseline_runs_beside_each_row(targets, fake_bundle):
    run = targets("strings", "expression", "--build", fake_bundle("new"),
                  "--baseline", fake_bundle("old", gbps=105, mpps=106))
    assert verdicts(run) == {"strings": "met", "expression": "not met"}
    assert b"105.0 Gbit/s" in run.stdout and b"106.0 Mpps" in run.stdout


def test_a_failed_run_fails_the_script_but_not_the_later_rows(targets, fake_bundle):
    run = targets("history", "--build", fake_bundle("new", status=1), status=1)
    assert verdicts(run) == {"history-1g": "failed", "history-16g": "failed"}


def test_bad_usage(targets, fake_bundle):
    assert "known: record-imix" in targets("fast", status=2).stderr
    assert "has no bin/gpucap-bench" in targets("--baseline", "nowhere", status=2).stderr
    assert "known: real" in targets("fast", status=2, script=CONTEST).stderr
    old = fake_bundle("old", help_text="--rate")
    assert "cannot search" in targets("--baseline", old, status=2).stderr
