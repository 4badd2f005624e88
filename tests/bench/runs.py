"""Runs gpucap-bench for the scripts beside it, and keeps each report as a line that `chart.py`
can publish. In a run's options, a few words stand for files:

    real/NAME      a file in the folder that REAL names
    filters/NAME   an example filter
    feed.csv       a made-up feed of a million indicators
    addresses.txt  a million made-up addresses
"""

import argparse
import functools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Optional, Sequence, TextIO

Report = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
ENTRIES = "1000000"
USUAL_CORES = 15
SCORE = "--rate max --size imix -w /dev/null ip"


def find_program(folder: str) -> Path:
    for program in Path(folder, "bin/gpucap-bench"), Path(folder, "build/bin/gpucap-bench"):
        if not program.exists():
            continue
        if b"--only-counts" not in subprocess.run([program, "--help"], stdout=subprocess.PIPE,
                                                  check=False).stdout:
            raise argparse.ArgumentTypeError(f"{program} cannot search for a no-drop rate")
        return program.resolve()
    raise argparse.ArgumentTypeError(f"{folder} has no bin/gpucap-bench")


def add_build_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build", type=find_program, metavar="FOLDER",
                        help="the bundle or checkout to measure (this one)")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--duration", default="5s", metavar="TIME", help="of a trial (5s)")
    add_build_option(parser)
    parser.add_argument("--json", type=argparse.FileType("a"), metavar="FILE",
                        help="append each run's whole report and the host's score, as a line")


def chosen_program(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> Path:
    try:
        return arguments.build or find_program(str(ROOT))
    except argparse.ArgumentTypeError as error:
        parser.error(str(error))


def lacks_real(options: str) -> bool:
    return " real/" in options and not os.environ.get("REAL")


class Runner:
    """`program` makes the lists, and gives the host's score with the options `for_score`."""

    def __init__(self, program: Path, log: Optional[TextIO], for_score: list[str]) -> None:
        self.program = program
        self.log = log
        self.for_score = for_score
        self.folder = tempfile.TemporaryDirectory()

    def resolve(self, word: str) -> str:
        if word.startswith("real/"):
            return os.environ["REAL"] + word.removeprefix("real")
        if word.startswith("filters/"):
            return str(ROOT / word)
        if word not in ("feed.csv", "addresses.txt"):
            return word
        made = Path(self.folder.name, word)
        if not made.exists() and word == "feed.csv":
            with made.open("wb") as feed:
                subprocess.run([sys.executable, ROOT / "tests/bench/made-up-feed", ENTRIES],
                               stdout=feed, check=True)
        elif not made.exists():
            subprocess.run([self.program, "--workload", "addresses", "--entries", ENTRIES,
                            "--write-list", made], stdout=subprocess.DEVNULL, check=True)
        return str(made)

    def measure(self, program: Path, options: list[str], cores: int = USUAL_CORES,
                in_memory: bool = False, prefix: Sequence[str] = ()) -> Optional[Report]:
        """Returns the report, or None once the cause is on standard error."""
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        command = [*prefix, str(program), "--json", *options]
        run = subprocess.run(command, stdout=subprocess.PIPE, check=False,
                             env=os.environ | ({"TMPDIR": "/dev/shm"} if in_memory else {}),
                             preexec_fn=lambda: os.sched_setaffinity(0, allowed))
        if run.returncode:
            print(f"exit status {run.returncode}: {shlex.join(command)}", file=sys.stderr)
            return None
        return json.loads(run.stdout)

    @functools.cached_property
    def score(self) -> Optional[int]:
        report = self.measure(self.program, [*self.for_score, *shlex.split(SCORE)])
        return round(report["gbps"]) if report else None

    def run(self, work: str, options: list[str], more: list[str], cores: int = USUAL_CORES,
            in_memory: bool = False, baseline: Optional[Path] = None) -> Optional[Report]:
        """`more` is the user's own options, in which no word stands for a file."""
        report = self.measure(baseline or self.program, [*map(self.resolve, options), *more], cores,
                              in_memory)
        if report and self.log:
            line = {"work": f"{work}, baseline" if baseline else work,
                    "options": shlex.join(options + more), "score": self.score, "result": report}
            print(json.dumps(line), file=self.log, flush=True)
        return report
