"""The CUDA back end's own kernels and the kit, under NVIDIA's compute-sanitizer."""

import os
import re
import shutil
import subprocess

import pytest

from support import packets
from support.programs import FILTERS, KERNELS

pytestmark = pytest.mark.parametrize("backend", [pytest.param("cuda", marks=pytest.mark.gpu)],
                                     indirect=True)
PROGRAM = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
RULES = {
    "expression": ["tcp port 80"],
    "lists": ["--inner=ip", "--addresses=addresses", "--strings=words", "--regexes=words",
              "--kernel", KERNELS / "invert.c"],
    "domains": ["--domains=words"],
    "indicators": ["--indicators=feed", "--except-addresses=addresses"],
    "flows": ["--strings=words", "--domains=words", "--flow", "--history=1s"],
    "cutoff": ["--cutoff=1K"],
    "cooperate": ["--kernel", KERNELS / "cooperate.c", "greater 90"],
    "look_up": ["--kernel", FILTERS / "entropy.c", "--readonly"],
    "atomics": ["--kernel", KERNELS / "atomics.c", "--zero-buffer=words=40",
                "--zero-buffer=wide=24"],
    "records": ["--kernel", KERNELS / "emit.c", "--record-size=8", "--max-records=3"],
    "totals": ["--kernel", FILTERS / "totals.c", "--zero-buffer=totals=64", "--parallel"],
    "anonymize": ["--kernel", FILTERS / "anonymize.c", "--load-buffer=key=key"],
}
FAULTY = """OPEN_NET_KERNEL void Filter(OpenNet_BufferHeader *aBufferHeader, uint32_t *words)
{
    __shared__ volatile uint32_t shared[1024];
    shared[threadIdx.x] = aBufferHeader->mPacketQty;
    words[threadIdx.x] = shared[1023 - threadIdx.x];
}
"""


@pytest.fixture(params=["memcheck", "racecheck"])
def findings(request, gpucap, backend, capture, tmp_path):
    """Runs a rule under one tool, and returns how many errors and hazards that reports."""
    if not PROGRAM:
        pytest.skip("compute-sanitizer is not installed")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "unconfine.so",
                    KERNELS.parents[1] / "tools" / "unconfine.c"], check=True)
    gpucap.environment["LD_PRELOAD"] = str(tmp_path / "unconfine.so")
    (tmp_path / "addresses").write_text("10.0.0.0/8")
    (tmp_path / "words").write_text("GET\nexample.org")
    (tmp_path / "feed").write_text("10.0.0.2:80\n192.0.2.0/24\nexample.org\nexample.com/a")
    (tmp_path / "key").write_bytes(bytes(range(16)))
    source = capture(packets.mixed(1, 2081, truncated=0))

    def run(*rule, status=0):
        said = gpucap.filter(source, "--filter-timeout=60s", *rule, status=status, prefix=[
            PROGRAM, f"--tool={request.param}", "--target-processes=all"]).stdout.decode()
        return int(re.search(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)", said)[1])

    return run


@pytest.mark.parametrize("rule", RULES)
def test_is_clean(findings, rule):
    assert findings(*RULES[rule]) == 0


def test_a_faulty_kernel_is_found_out(findings, tmp_path):
    (tmp_path / "faulty.c").write_text(FAULTY)
    assert findings("--kernel=faulty.c", "--zero-buffer=words=4000", status=(0, 1)) > 0
