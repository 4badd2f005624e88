"""What `cmake --install` and the Debian package deliver, away from the checkout."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from support import packets, pcap
from support.programs import BIN, FILTERS, LIBEXEC, ROOT
from systemd import package
from systemd.package import run

PROGRAMS = ["gpucap", "gpucap-bench", "gpucap-extcap", "gpucapctl", "gpucapd"]
UNIT = "lib/systemd/system/gpucap.service"
HEADERS_BYTES = 42
SETTINGS = """
backend = "cpu";
ports = ({{ name = "tap"; device = "unopened"; }});
captures = ({{ name = "hits"; path = "daemon.pcap"; }});
rules = ({{ name = "dns"; match = "udp port 53"; kernel = "{kernel}"; to = ["hits"]; }});
"""


def install(prefix, destdir=""):
    package.require_installable_build()
    run("cmake", "--install", package.BUILD, "--prefix", prefix,
        env=os.environ | {"DESTDIR": str(destdir)})


def commands(unit):
    """The words of each Exec line, by its key."""
    return {key: shlex.split(line.replace("%%", "%"))
            for key, line in re.findall(r"^(Exec\w+)=(.*)", unit.read_text(), re.MULTILINE)}


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return package.build(tmp_path_factory)


@pytest.fixture(params=["installed", "unpacked"])
def prefix(request, tmp_path):
    """Runs a test on an installed tree, and on the package's."""
    if request.param == "installed":
        install(tmp_path / "prefix")
        return tmp_path / "prefix"
    run("dpkg-deb", "--extract", request.getfixturevalue("deb"), tmp_path / "root")
    return tmp_path / "root" / "usr"


@pytest.fixture
def every_key(tmp_path):
    """The shipped settings, with every setting that is commented out put in."""
    shipped = (ROOT / "conf" / "gpucap.conf").read_text()
    path = tmp_path / "gpucap.conf"
    path.write_text(re.sub(r"^( *)#(?=\S|  \w)", r"\1", shipped, flags=re.MULTILINE))
    shutil.copy(FILTERS / "tcp_flags.c", tmp_path)
    return path


def test_programs_do_the_main_job(prefix, tmp_path, capture):
    dns = packets.series(50, port=53, size=200)
    source = capture(packets.series(50) + dns)
    kernel = prefix / "share/gpucap/filters/cut_to_headers.c"
    (tmp_path / "job.conf").write_text(SETTINGS.format(kernel=kernel))
    options = {"cwd": tmp_path,
               "env": {"PATH": "/usr/bin:/bin", "RUNTIME_DIRECTORY": str(tmp_path)}}

    run(prefix / "bin/gpucap", "--backend", "cpu", "-r", source, "--kernel", kernel,
        "-w", "tool.pcap", "udp port 53", **options)
    run(prefix / "bin/gpucapd", "-c", "job.conf", "-r", source, **options)

    for name in "tool.pcap", "daemon.pcap":
        assert pcap.frames(tmp_path / name) == [frame[:HEADERS_BYTES] for frame in dns]


def test_tree_is_whole_and_has_no_test_tool(prefix):
    def names(folder, pattern="*"):
        return {path.name.removesuffix(".gz") for path in folder.glob(pattern)}

    assert names(prefix / "bin") == set(PROGRAMS)
    assert names(prefix / "libexec/gpucap") == names(LIBEXEC, "gpucap-worker-*")
    assert names(prefix / "include", "*/*.h") == names(ROOT / "include", "*/*.h")
    assert names(prefix / "share/doc/gpucap/docs", "**/*.*") == \
        names(ROOT / "docs", "**/*.*") - names(ROOT / "docs/man")
    assert names(prefix / "share/bash-completion/completions") == {"gpucap", "gpucapd", "gpucapctl"}
    assert names(prefix / "lib/systemd/system") == names(ROOT / "systemd", "*.service")
    for section in "1578":
        assert names(prefix / f"share/man/man{section}") == names(ROOT, f"docs/man/*.{section}")


def test_cuda_worker_still_finds_nvrtc(prefix):
    if not (LIBEXEC / "gpucap-worker-cuda").exists():
        pytest.skip("built without CUDA")
    dynamic = run("readelf", "--dynamic", prefix / "libexec/gpucap/gpucap-worker-cuda").stdout
    assert "(RPATH)" in dynamic and "(RUNPATH)" not in dynamic
    run(prefix / "bin/gpucap", "--check", "--backend", "cuda",
        "--kernel", prefix / "share/gpucap/filters/forward_all.c", env={})


@pytest.mark.parametrize("chosen, etc", [
    ("/usr", "/etc"),
    ("/usr/local", "/etc"),
    ("/opt/gpucap", "/opt/gpucap/etc"),
    ("/opt/100% odd", "/opt/100% odd/etc"),
])
def test_unit_names_the_installed_files(tmp_path, chosen, etc):
    install(chosen, destdir=tmp_path)
    settings = f"{etc}/gpucap/gpucap.conf"
    assert commands(Path(f"{tmp_path}{chosen}") / UNIT) == {
        "ExecStart": [f"{chosen}/bin/gpucapd", "-c", settings],
        "ExecReload": [f"{chosen}/bin/gpucapctl", "reload"],
    }
    assert Path(f"{tmp_path}{settings}").read_text() == (ROOT / "conf/gpucap.conf").read_text()


def test_installing_again_keeps_the_settings(tmp_path):
    install(tmp_path)
    edited = [tmp_path / "etc/gpucap/gpucap.conf", tmp_path / "etc/logrotate.d/gpucap"]
    for path in edited:
        path.write_text("# mine\n")
    install(tmp_path)
    assert [path.read_text() for path in edited] == ["# mine\n"] * 2


def test_package_depends_on_what_it_links_loads_and_runs(deb):
    linked = set()
    for program in [*(BIN / name for name in PROGRAMS), LIBEXEC / "gpucap-worker-cpu"]:
        linked |= set(re.findall(r"NEEDED.*\[(lib.*)\]", run("readelf", "-d", program).stdout))
    abi = next(name for name in linked if name.startswith("librte_eal.")).rpartition(".")[2]
    plug_ins = {f"librte_{driver}.so.{abi}" for driver in
                ["bus_pci", "bus_vdev", "mempool_ring", "net_af_xdp", "net_memif", "net_ring"]}

    assert linked | plug_ins | {"gcc", "stdint.h", "libm.so"} <= package.files_depended_on(deb)
    relations = run("dpkg-deb", "--field", deb, "Depends", "Recommends").stdout
    assert not re.search("cuda|nvidia|nvrtc", relations)
    assert re.search("Recommends:.* tcpdump", relations)


def test_package_marks_all_of_etc_as_settings_and_gives_root_every_file(deb):
    rows = [line.split() for line in run("dpkg-deb", "--contents", deb).stdout.splitlines()]
    in_etc = {row[5][1:] for row in rows if row[0][0] == "-" and row[5].startswith("./etc/")}
    assert set(run("dpkg-deb", "--info", deb, "conffiles").stdout.split()) == in_etc
    assert {row[1] for row in rows} == {"root/root"}
    assert {row[0] for row in rows} <= {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}


def test_shipped_settings_pass_the_check(gpucap):
    checked = gpucap.run_exactly("--check", "-c", ROOT / "conf/gpucap.conf", program="gpucapd")
    assert not re.search("warning: (?!cannot create /var/lib/gpucap/)", checked.stderr)


def test_shipped_examples_pass_the_check(gpucap, every_key):
    assert re.search(r'^ *kernel = "tcp_flags.c"', every_key.read_text(), re.MULTILINE)
    # This host need not have the example's cores.
    core = str(min(os.sched_getaffinity(0)))
    every_key.write_text(re.sub(r"cores = \[.*\]", lambda cores: re.sub(r"\d+", core, cores[0]),
                                every_key.read_text()))
    for kind in "addresses", "domains", "feed", "strings", "regexes":
        every_key.with_name(f"{kind}.txt").touch()
    gpucap.run_exactly("--check", "-c", every_key, program="gpucapd")


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("docs/man/*")))
def test_manual_is_well_formed(name):
    package.require_tools("groff")
    assert run("groff", "-man", "-Tutf8", "-ww", "-z", ROOT / "docs/man" / name).stderr == ""
