#!/usr/bin/env python3
"""Draws docs/speed.svg from docs/figures.jsonl, and fills in the tables of docs/performance.md that
stand between marks."""

import argparse
import json
import pathlib
import re
import sys
from typing import Any

Figures = dict[str, Any]

DOCS = pathlib.Path(__file__).resolve().parents[2] / "docs"
NAMES = {"cuda": "gpucap, CUDA", "loop": "CPU loop"}
COLOURS = {"cuda": "#1f6feb", "loop": "#d9822b"}
PEERS = {
    "real regexes": "1,000 published regexes, real traffic",
    "real strings": "published strings, real traffic",
    "1,000 regexes": "1,000 made-up regexes, text",
    "1,000 regexes, near misses": "the same, full of near misses, to /dev/null",
    "10,000 regexes": "10,000 made-up regexes, text",
    "one expression": "one expression, 64 bytes",
}
TARGETS = {
    "record-imix": ("record everything to `/dev/null`, IMIX", "120 Gbit/s"),
    "record-64": ("the same at 64 bytes", "100 Mpps"),
    "record-stripes": ("record everything in 8 indexed stripes on tmpfs, IMIX", "100 Gbit/s"),
    "flow": ("100,000 strings with `flow`, IMIX, a million flows", "180 Gbit/s"),
    "history-1g": ("the same with `history`, in 1G", "130 Gbit/s"),
    "history-16g": ("the same in 16G", "130 Gbit/s"),
    "cutoff": ("a cutoff that counts a million flows, IMIX", "100 Mpps"),
    "forward": ("forward everything in order, 64 bytes", "149 Mpps"),
    "forward-tail": ("the same while `tail` reads one host and a rule follows flows",
                     "85% of `forward`"),
    "strings": ("a million strings, 1514 bytes", ""),
    "expression": ("one expression, 64 bytes", ""),
    "addresses": ("a million addresses, IMIX", ""),
    "domains": ("a million domains, IMIX", ""),
    "connections": ("a million domains, with a split hello or QUIC in every 160 packets",
                    "100 Gbit/s"),
    "ids": ("`dedup`, `strip` and a group of four ports, IMIX in VXLAN, a million flows, "
            "on 16 cores", "100 Gbit/s"),
    "indicators": ("a million indicators, real traffic, on 16 cores", "150 Gbit/s"),
    "except": ("real traffic to `/dev/null`, except a million addresses",
               "85% of `everything`"),
    "everything": ("the same with no exception", ""),
}
LATENCIES = {"latency-strings": "a million strings", "latency-forward": "forward everything"}
RULES = {
    "one expression": "one expression",
    "addresses": "1,000,000 addresses",
    "strings": "1,000,000 strings",
    "hard strings": "1,000,000 hard strings",
    "entropy.c": "`filters/entropy.c`, on text",
}
BACKENDS = {"cuda, 1514": "CUDA, 1514 bytes", "cuda, imix": "CUDA, IMIX",
            "opencl, 1514": "OpenCL, 1514 bytes", "cpu, 1514": "CPU back end, 1514 bytes"}
# They cover every trial of a search, and not just the one that is published.
UNPUBLISHED = ("counters", "trials")
WIDTH, LEFT, BAR, ROW = 720, 130, 400, 19


def rate_of(result: Figures, run: Figures) -> tuple[float, str]:
    return (run["mpps"], "Mpps") if result["frame_bytes"] == 64 else (run["gbps"], "Gbit/s")


def contenders(result: Figures) -> list[Figures]:
    return [run for run in result["contenders"] if run["name"] in NAMES]


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 20 else f"{value:.1f}"


def cell(result: Figures, run: Figures) -> str:
    rate, unit = rate_of(result, run)
    return f"{number(rate)} {unit} on {run['cores']:.0f} cores"


def misses(run: Figures) -> list[str]:
    return [f"{run['missed_percent']:.2f}%", f"{run['control']['missed_percent']:.2f}%"]


def table(heads: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


def tables(figures: Figures) -> dict[str, str]:
    peers = [[work, *(cell(result, run) for run in contenders(result)),
              *misses(contenders(result)[0]), str(figures[row]["score"])]
             for row, work in PEERS.items() for result in [figures[row]["result"]]]
    targets = [[f"`{row}`", work, number(run["mpps"]), number(run["gbps"]), target,
                str(run["queues"]), f"{run['cores']:.1f}", *misses(run), str(figures[row]["score"])]
               for row, (work, target) in TARGETS.items() for run in [figures[row]["result"]]]
    latencies = [[f"`{row}`", work, number(run["mpps"]), f"{run['latency_us']['median']:,}",
                  f"{run['latency_us']['p99']:,}", str(figures[row]["score"])]
                 for row, work in LATENCIES.items() for run in [figures[row]["result"]]]
    backends = [[rule, *(number(figures[work]["result"]["gbps"]) if work in figures else ""
                         for column in BACKENDS for work in [f"{row}, {column}"])]
                for row, rule in RULES.items()]
    return {
        "backends": table(["Rule", *BACKENDS.values()], backends),
        "peers": table(["Work", *NAMES.values(), "Missed", "Control", "Host"], peers),
        "targets": table(["Row", "Work", "Mpps", "Gbit/s", "Target", "Queues", "Cores", "Missed",
                          "Control", "Host"], targets),
        "latencies": table(["Row", "Work", "Mpps", "Median, µs", "p99, µs", "Host"], latencies),
    }


def panel(work: str, result: Figures, top: int) -> list[str]:
    runs = contenders(result)
    scale = BAR / max(rate_of(result, run)[0] for run in runs)
    parts = [f'<text x="10" y="{top}" font-weight="bold">{work.capitalize()}</text>']
    for place, run in enumerate(runs):
        y = top + 8 + place * ROW
        width = rate_of(result, run)[0] * scale
        name = f"CPU, {run['device']}" if run["name"] == "loop" else NAMES[run["name"]]
        parts += [f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{name}</text>',
                  f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="15" '
                  f'fill="{COLOURS[run["name"]]}"/>',
                  f'<text x="{LEFT + width + 6:.1f}" y="{y + 12}">{cell(result, run)}</text>']
    return parts


def chart(figures: Figures) -> str:
    parts, top = [], 24
    for row, work in PEERS.items():
        parts += panel(work, figures[row]["result"], top)
        top += len(NAMES) * ROW + 36
    device = contenders(figures["real regexes"]["result"])[0]["device"]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 6}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>', *parts,
        f'<text x="10" y="{top - 6}" fill="#666">{device}. No-drop rates for gpucap; the loop is '
        "unpaced. Packets from an in-process port, not a NIC.</text>", "</svg>\n"])


def published_part(report: Figures) -> Figures:
    return {key: value for key, value in report.items() if key not in UNPUBLISHED}


def read(path: pathlib.Path) -> Figures:
    lines = (json.loads(text, object_hook=published_part)
             for text in path.read_text("utf-8").splitlines())
    return {line["work"]: line for line in lines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", type=pathlib.Path, metavar="FILE",
                        help="from --json of targets or contest; its runs replace those published")
    parser.add_argument("--check", action="store_true", help="only say whether all is up to date")
    arguments = parser.parse_args()
    figures = read(DOCS / "figures.jsonl")
    for path in arguments.results:
        figures |= {work: line for work, line in read(path).items()
                    if not work.endswith(", baseline")}
    made = tables(figures)
    page = re.sub(r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
                  lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}",
                  (DOCS / "performance.md").read_text("utf-8"), flags=re.S)
    lines = "".join(json.dumps(line) + "\n" for line in figures.values())
    for name, text in {"figures.jsonl": lines, "speed.svg": chart(figures),
                       "performance.md": page}.items():
        path = DOCS / name
        if not arguments.check:
            path.write_text(text, "utf-8")
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path} does not follow from figures.jsonl")


if __name__ == "__main__":
    main()
