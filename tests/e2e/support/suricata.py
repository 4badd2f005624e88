"""A real Suricata, which scripts/fetch-suricata gets."""

import json
import os
import shutil

import pytest

from .programs import ROOT, Run

PROGRAM = shutil.which("suricata", path=f"{ROOT}/build/suricata:{os.environ['PATH']}")
SETTINGS = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filename: eve.json, types: [alert]}
logging: {default-log-level: notice, outputs: [console: {enabled: yes}]}
af-packet: [{interface: default, threads: 1, cluster-id: CLUSTER, use-mmap: yes,
             disable-offload: no}]
capture: {disable-offloading: no}
app-layer: {protocols: {http: {enabled: yes}, tls: {enabled: yes}, dns: {enabled: yes}}}
stats: {enabled: no}
unix-command: {enabled: no}
vlan: {use-for-tracking: no}
"""


class Suricata:
    """`rules` have no action and no sid. `source` is ["-r", PATH] or ["--af-packet=NAME"]."""

    def __init__(self, gpucap, rules, source, prefix=()):
        if PROGRAM is None:
            pytest.skip("Suricata is not installed; scripts/fetch-suricata build/suricata gets it")
        folder = gpucap.unique_path("suricata")
        folder.mkdir()
        self.log = folder / "eve.json"
        (folder / "settings").write_text(SETTINGS.replace("CLUSTER", folder.name.split("-")[1]))
        (folder / "rules").write_text("".join(
            f"alert {each[:-1]} sid:{sid};)\n" for sid, each in enumerate(rules, 1)))
        self.run = Run(gpucap, [*prefix, PROGRAM, "-c", folder / "settings", "-S", folder / "rules",
                                "-l", folder, "-k", "none", "--runmode", "single",
                                "--init-errors-fatal", *source])

    def wait_until_ready(self):
        self.run.wait_while_running(lambda: b"Engine started" in self.run.stdout, "Suricata")
        return self

    def lines(self):
        return self.log.read_bytes().split(b"\n")[:-1]

    def alerts(self):
        return sorted(
            (event["alert"]["signature_id"], event["proto"], event["src_ip"],
             event.get("src_port", 0), event["dest_ip"], event.get("dest_port", 0))
            for event in map(json.loads, self.lines()))


def alerts_in(gpucap, rules, path):
    suricata = Suricata(gpucap, rules, ["-r", path])
    suricata.run.finish()
    return suricata.alerts()
