"""tests/bench/targets runs the rows that it is asked for, and judges them rightly."""

import json
import shlex
import sys

import pytest

from support.programs import BIN, ROOT, Run

REPORT = {"mpps": 100, "gbps": 100, "offered_mpps": 100, "method": "no-drop", "cores": 12,
          "dropped": 0, "missed": 7, "missed_percent": 0.1, "checked": {"in_file": 1},
          "latency_us": {"p99": 250}, "without_reloads": {"dropped": 0, "missed": 7},
          "cpu": "a CPU", "host_cores": 16, "backend": "cuda", "device": "a GPU"}


@pytest.fixture
def targets(gpucap):
    def run(*arguments, status=0):
        command = [sys.executable, ROOT / "tests" / "bench" / "targets", *arguments]
        return Run(gpucap, command).finish(status)

    return run


@pytest.fixture
def fake_bundle(tmp_path):
    """Its gpucap-bench gives the same report for any row."""
    def make(name, status=0, help_text="--only-counts", **changes):
        program = tmp_path / name / "bin" / "gpucap-bench"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\n[ $1 != --help ] || exec echo {help_text}\n"
                           f"echo '{json.dumps(REPORT | changes)}'\nexit {status}\n")
        program.chmod(0o755)
        return tmp_path / name

    return make


def verdicts(run):
    lines = [line for line in run.stdout.decode().splitlines() if line.split()[1:2] == ["this"]]
    return {line.split()[0]: next(word for word in ["not met", "met", "unknown", "failed"]
                                  if f" {word}" in line) for line in lines}


def test_a_row_runs_and_its_report_is_kept(targets, tmp_path):
    run = targets("record-64", "--build", BIN.parent, "--backend=cpu", "--duration=50ms",
                  "--json=log", "--", "--buffer=16M", "--frames=1000", "--rate=0.04")
    assert verdicts(run) == {"record-64": "not met"} and b"not a NIC" in run.stdout
    line = json.loads((tmp_path / "log").read_text())
    assert line["work"] == "record-64" and line["result"]["kept"] == line["result"]["received"] > 0


def test_gpucap_bench_takes_every_rows_options(targets, gpucap):
    rows = targets("--list").stdout.decode().splitlines()
    assert len(rows) > 10
    for row in rows:
        gpucap.run_exactly(*shlex.split(row)[1:], "--version", program="gpucap-bench")


def test_each_row_is_held_to_its_target(targets, fake_bundle):
    found = verdicts(targets("--build", fake_bundle("new")))
    assert {name for name in found if found[name] == "met"} == {
        "record-64", "record-stripes", "cutoff", "forward-tail", "latency-strings",
        "latency-forward", "connections", "ids", "reloads"}
    assert {name for name in found if found[name] == "unknown"} == {
        "strings", "domains", "addresses", "expression"}


@pytest.mark.parametrize("row, changes", [
    ("cutoff", {"cores": 15.1}), ("cutoff", {"mpps": 99.9}), ("reloads", {"missed": 8}),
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
    old = fake_bundle("old", help_text="--rate")
    assert "cannot search" in targets("--baseline", old, status=2).stderr
