"""A GPU that cannot pin memory read-only, and one in exclusive-process mode."""

import shutil

import pytest

from support import lists, packets, pcap
from support.programs import BIN, KERNELS, LIBEXEC
from support.service import captures, rule

pytestmark = pytest.mark.parametrize("backend", [pytest.param("cuda", marks=pytest.mark.gpu)],
                                     indirect=True)


@pytest.fixture
def service(service, tmp_path):
    """A gpucapd that finds the worker of tests/tools/lesser_gpu.c."""
    workers = tmp_path / "libexec" / "gpucap"
    workers.mkdir(parents=True)
    (workers / "gpucap-worker-cuda").symlink_to(LIBEXEC / "lesser-gpu-worker")
    (tmp_path / "lib").symlink_to(BIN.parent / "lib")
    (tmp_path / "bin").mkdir()
    service.program = shutil.copy(BIN / "gpucapd", tmp_path / "bin")
    return service


@pytest.mark.parametrize("size", [64, 1500])
def test_every_kind_of_rule_works_on_staged_copies(service, backend, memif, tmp_path, size):
    service.gpucap.environment["NO_READ_ONLY"] = "1"
    frames = [packets.numbered(number, size, 53 + number % 2, mark=[0x45564921, 0][number % 2])
              for number in range(6000)]
    kinds = [dict(match="udp port 53"), dict(strings=lists.write(tmp_path / "list", ["EVI!"])),
             dict(regexes=lists.write(tmp_path / "regexes", ["EVI+!"])),
             dict(match="udp port 53", flow=True),
             dict(match="udp port 53", kernel=KERNELS / "stamp.c", defines=dict(STAMP=0x45564921))]
    service.start(memif, captures=captures("out"), rules=[rule("out", **kinds[0])])
    for kind in kinds:
        service.reload(captures=captures("out"), rules=[rule("out", **kind)])
        service.deliver(memif, frames)
    run = service.stop()
    assert "the driver will stage each copy" in run.stderr and not run.stats["worker_faults"]
    pcap.assert_same(service.frames("out"), frames[::2] * len(kinds))


def test_exclusive_process_mode_is_named_with_its_remedy(service, backend, memif, tmp_path):
    (tmp_path / "gpu").touch()
    service.gpucap.environment["EXCLUSIVE"] = str(tmp_path / "gpu")
    keys = dict(captures=captures("out"), rules=[rule("out")])
    service.use(memif)
    texts = [service.check(**keys).stderr]
    service.start(memif, **keys)
    texts += service.wait_for(lambda: service.status()["problems"], "the problem")
    texts.append(service.try_reload(**keys)["error"])
    for text in texts:
        assert "exclusive-process mode" in text and "nvidia-smi -c DEFAULT" in text
    service.deliver(memif, packets.series(100))
    pcap.assert_same(service.frames("out"), packets.series(100))
