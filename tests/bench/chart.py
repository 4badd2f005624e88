#!/usr/bin/env python3
"""Draws docs/speed.svg from docs/figures.jsonl, and fills in the tables of docs/performance.md that
stand between marks. With --check, it only says whether they are up to date."""

import json
import pathlib
import re
import sys
from typing import Any

Figures = dict[str, Any]

DOCS = pathlib.Path(__file__).resolve().parents[2] / "docs"
NAMES = {"link": "the link", "cuda": "gpucap, CUDA", "opencl": "gpucap, OpenCL",
         "cpu": "gpucap, CPU", "loop": "CPU loop"}
COLOURS = {"link": "#c9ced6", "cuda": "#1f6feb", "opencl": "#8fb8f6", "cpu": "#8fb8f6"}
PEER_COLOUR = "#d9822b"
PANELS = ["100,000 strings", "1,000 regexes", "a million strings", "30 expressions",
          "one expression"]
COMPARED = ["one expression", "30 expressions", "a million strings", "a million strings, IMIX",
            "a million strings, near misses", "100,000 strings", "100,000 strings, random",
            "1,000 regexes"]
TARGETS = {
    "record-imix": "record everything to `/dev/null`, IMIX",
    "record-64": "the same at 64 bytes",
    "record-stripes": "record everything in 8 indexed stripes on tmpfs, IMIX",
    "flow": "100,000 strings with `flow`, IMIX, a million flows",
    "history-1g": "the same with `history`, in 1G",
    "history-16g": "the same in 16G",
    "cutoff": "a cutoff that counts a million flows, IMIX",
    "forward": "forward everything in order, 64 bytes",
    "forward-tail": "the same while `tail` reads one host and a rule follows flows",
}
SIZES = ["10 strings", "1,000 strings", "10,000 strings", "100,000 strings", "a million strings"]
WIDTH, LEFT, BAR, ROW = 720, 130, 400, 19


def unit_of(result: Figures) -> tuple[str, float]:
    """Its name, and how many of it make one Mpps."""
    size = result["frame_bytes"]
    return ("Mpps", 1) if size == 64 else ("Gbit/s", size * 8 / 1000)


def rates(result: Figures, run: Figures) -> list[float]:
    return [run[key] * unit_of(result)[1] for key in ("mpps", "least_mpps", "most_mpps")]


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 20 else f"{value:.1f}"


def cell(result: Figures, name: str) -> str:
    return "".join("{} ({}–{})".format(*map(number, rates(result, run)))
                   for run in result["contenders"] if run["name"] == name)


def table(heads: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


def tables(figures: Figures) -> dict[str, str]:
    cores = [[work.removeprefix("cores, "), NAMES[run["name"]], str(run["queues"]),
              f"{run['cores']:.1f}", f"{number(rates(result, run)[0])} {unit_of(result)[0]}"]
             for work, result in figures.items() if work.startswith("cores, ")
             for run in sorted(result["contenders"] + figures[work[7:]]["contenders"],
                               key=lambda run: (run["name"], run["queues"]))
             if run["name"] in ("cuda", "loop")]
    targets = [[f"`{row}`", work, number(run["mpps"]), number(run["gbps"]), str(run["queues"]),
                f"{run['cores']:.1f}", f"{run['missed_percent']:.2f}%",
                f"{run['control']['missed_percent']:.2f}%"]
               for row, work in TARGETS.items() for run in [figures[row]]]
    return {
        "peers": table(["Work", "Unit", *NAMES.values()],
                       [[work, unit_of(figures[work])[0],
                         *(cell(figures[work], name) for name in NAMES)] for work in COMPARED]),
        "sizes": table(["Gbit/s", NAMES["cuda"], NAMES["loop"]],
                       [[work, cell(figures[work], "cuda"), cell(figures[work], "loop")]
                        for work in SIZES]),
        "cores": table(["Work", "Design", "Queues", "Cores", "Rate"], cores),
        "targets": table(["Row", "Work", "Mpps", "Gbit/s", "Queues", "Cores", "Missed", "Control"],
                         targets),
    }


def panel(work: str, result: Figures, top: int) -> list[str]:
    runs = result["contenders"]
    scale = BAR / max(rates(result, run)[2] for run in runs)
    parts = [f'<text x="10" y="{top}" font-weight="bold">{work.capitalize()}, '
             f'{result["frame_bytes"]:.0f}-byte frames, in {unit_of(result)[0]}</text>']
    for place, run in enumerate(runs):
        y = top + 8 + place * ROW
        median, least, most = rates(result, run)
        name = f"CPU, {run['device']}" if run["name"] == "loop" else NAMES[run["name"]]
        cores = f", on {run['cores']:.0f} cores" if run["queues"] else ""
        parts += [f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{name}</text>',
                  f'<rect x="{LEFT}" y="{y}" width="{median * scale:.1f}" height="15" '
                  f'fill="{COLOURS.get(run["name"], PEER_COLOUR)}"/>',
                  f'<path d="M{LEFT + least * scale:.1f} {y + 7.5}H{LEFT + most * scale:.1f}" '
                  'stroke="#222"/>',
                  f'<text x="{LEFT + most * scale + 6:.1f}" y="{y + 12}">'
                  f"{number(median)}{cores}</text>"]
    return parts


def chart(figures: Figures) -> str:
    parts, top = [], 24
    for work in PANELS:
        parts += panel(work, figures[work], top)
        top += len(figures[work]["contenders"]) * ROW + 36
    device = figures[PANELS[0]]["contenders"][0]["device"]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 6}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>', *parts,
        f'<text x="10" y="{top - 6}" fill="#666">{device}. Saturation rates, median and spread. '
        "Packets from an in-process port, not a NIC.</text>", "</svg>\n"])


def main() -> None:
    lines = map(json.loads, (DOCS / "figures.jsonl").read_text().splitlines())
    figures = {line["work"]: line["result"] for line in lines}
    made = tables(figures)
    page = re.sub(r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
                  lambda found: f"{found[1]}\n{made[found[2]]}\n{found[3]}",
                  (DOCS / "performance.md").read_text("utf-8"), flags=re.S)
    for path, text in [(DOCS / "speed.svg", chart(figures)), (DOCS / "performance.md", page)]:
        if "--check" not in sys.argv:
            path.write_text(text, "utf-8")
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path} does not follow from figures.jsonl")


if __name__ == "__main__":
    main()
