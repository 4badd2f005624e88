"""A capture's files on their way to a real S3 server."""

import errno
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import links, packets, pcap, processes, recordings, s3
from support.programs import BIN, Run, dropped
from support.recordings import files, index_of, script, tool
from support.s3 import assert_uploaded, counts, record, uploading, wait_until_uploaded
from support.service import Service


@pytest.fixture
def memif(gpucap, namespace):
    return links.Memif(gpucap, prefix=namespace.prefix)


def forget_uploads(paths):
    for path in paths:
        index_of(path).unlink()


def test_three_daemons_outlast_their_deaths_and_the_servers(gpucap, namespace, store):
    rng = random.Random(1)
    sensors = {name: (Service(gpucap), links.Memif(gpucap, number, prefix=namespace.prefix))
               for number, name in enumerate("abc")}

    def start(name):
        service, link = sensors[name]
        (gpucap.folder / name).mkdir(exist_ok=True)
        service.start(link, sensor=name, **uploading(
            f"{name}/all.pcap{'ng.zst' * (name == 'b')}", rotate_size="40K",
            stripes=1 + (name == "c")))

    for name in sensors:
        start(name)
    for turn in range(6):
        for service, link in sensors.values():
            service.deliver(link, [each + rng.randbytes(900) for each in packets.series(400)])
        if turn in (1, 4):
            store.kill()
        if turn in (2, 4):
            store.start()
        service, link = sensors[name := "abc"[turn % 3]]
        service.stop(-signal.SIGKILL, signal.SIGKILL)
        link.disconnect()
        start(name)
    for name, (service, link) in sensors.items():
        service.deliver(link, packets.series(5))
        wait_until_uploaded(service, 0)
        service.stop()
        paths = files(gpucap.folder / name)
        assert len(recordings.records(paths)) == 6 * 400 + 5
        assert_uploaded(store, paths, name)


@pytest.mark.races
def test_a_stalled_or_dead_store_costs_no_packet_and_retention_tells(service, memif, store):
    service.start(memif, sensor="a", **uploading(rotate_size="10K", keep_files=6))
    service.deliver(memif, packets.series(21, size=1000))
    wait_until_uploaded(service, 2)
    processes.suspend(store.run.pid)
    service.deliver(memif, packets.series(50, 21, size=1000))
    service.wait_for(lambda: counts(service)["upload_backlog"] == 5, "a backlog")
    assert counts(service)["deleted_not_uploaded"] == 0
    assert "all: backlog 5 files" in service.ctl("status").stdout.decode()
    store.kill()
    service.wait_for(lambda: service.status()["problems"], "a problem")
    assert "cannot upload" in service.status()["problems"][0]
    service.deliver(memif, packets.series(20, 71, size=1000))
    service.wait_for(lambda: counts(service)["deleted_not_uploaded"] == 2, "deletions")
    store.start()
    wait_until_uploaded(service, 7)
    service.wait_for(lambda: not service.status()["problems"], "the problem to end")
    assert dropped(service.stop().stats["destinations"]["all"]) == 0
    run = Run(service.gpucap, [*store.namespace.prefix, BIN / "gpucapctl", "extract", s3.PLACE,
                               "-w", "-"]).finish()
    assert "sensor a deleted files from between" in run.stderr
    assert len(pcap.decode(run.stdout).records) == 71


def test_files_that_are_not_uploaded_are_deleted_last(service, store, capture):
    record(service, store, capture(packets.series(40, size=1000)), sensor="a",
           **uploading(rotate_size="10K"))
    oldest, *others = files(service.folder)
    header = index_of(oldest).read_bytes()
    forget_uploads([oldest])
    service.ctl("-c", service.path, "reindex", "all")
    assert index_of(oldest).read_bytes() != header
    store.kill()
    run = record(service, store, capture(packets.series(1)), status=1, sensor="a",
                 **uploading(rotate_size="10K", keep_files=3))
    assert files(service.folder)[:2] == [oldest, others[-1]]
    assert "2 files of capture \"all\" have not been uploaded" in run.stderr


def test_a_file_that_cannot_be_deleted_is_no_loss(service, store, capture):
    store.kill()
    keys = dict(sensor="a", **uploading(rotate_size="10K"))
    record(service, store, capture(packets.series(5, size=1000)), status=1, **keys)
    [held] = files(service.folder)
    if subprocess.run(["chattr", "+i", held]).returncode:
        pytest.skip("no file can be made immutable here")
    try:
        run = record(service, store, capture(packets.series(5, 5, size=1000)), status=1, sensor="a",
                     **uploading(rotate_size="10K", keep_files=1))
    finally:
        subprocess.run(["chattr", "-i", held], check=True)
    assert f"cannot delete {held}" in run.stderr
    store.start()
    record(service, store, capture([]), **keys)
    run = Run(service.gpucap, [*store.namespace.prefix, BIN / "gpucapctl", "extract", s3.PLACE,
                               "-w", "-"]).finish()
    assert "deleted files" not in run.stderr and len(pcap.decode(run.stdout).records) == 10


def test_a_large_file_goes_in_parts_which_the_server_verifies(service, store, capture):
    spoilt = []

    def spoil_once(piece):
        if len(piece) < 20000 or spoilt:
            return piece
        spoilt.append(True)
        return piece[:-1] + bytes([piece[-1] ^ 1])

    store.relay(spoil_once)
    source = capture(packets.series(14000, size=1500))
    run = record(service, store, source, (0, 1), sensor="a", **uploading(rotate_size="1G"))
    if run.process.returncode:
        record(service, store, capture([]), sensor="a", **uploading(rotate_size="1G"))
    assert "the store answered 400" in run.stderr
    assert_uploaded(store, files(service.folder))
    key = store.files()[0]
    assert b'-3"' in store.curl("--head", store.url_of(key)).stdout

    store.ask("DELETE", key)
    store.ask("POST", key, "?uploads=")
    assert store.unfinished_uploads(key)
    forget_uploads(files(service.folder))
    record(service, store, capture([]), sensor="a", **uploading(rotate_size="1G"))
    assert key in store.files() and not store.unfinished_uploads(key)


def test_nothing_is_overwritten_or_sent_twice(service, store, capture):
    keys = dict(sensor="a", **uploading(rotate_size="10K"))
    record(service, store, capture(packets.series(20, size=1000)), **keys)
    paths, (taken, kept) = files(service.folder), store.files()
    store.ask("PUT", taken, body=b"another's")
    forget_uploads(paths)
    record(service, store, capture(packets.series(1)), **keys)
    found = dict(zip(store.files(), store.contents(store.files())))
    assert found.pop(taken) == b"another's" and kept in found
    assert sorted(found.values()) == sorted(each.read_bytes() for each in files(service.folder))


def test_the_command_comes_first_and_gets_no_secret(service, memif, store, tmp_path):
    command = script(tmp_path / "pack",
                     'cat /proc/$$/environ /proc/$PPID/environ >> seen; gzip "$1"')
    service.gpucap.environment["AWS_SECRET_ACCESS_KEY"] = ""
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets" / "AWS_SECRET_ACCESS_KEY").write_text(s3.SECRET + "\n")
    service.gpucap.environment["CREDENTIALS_DIRECTORY"] = str(tmp_path / "secrets")
    service.start(memif, sensor="a", **uploading(rotate_size="10K", post_rotate=[command]))
    service.deliver(memif, packets.series(25, size=1000))
    seen = b"".join(Path(f"/proc/{pid}/environ").read_bytes() for pid in service.workers())
    service.stop()
    assert [each.suffix for each in files(tmp_path)] == [".gz"] * 3
    assert_uploaded(store, files(tmp_path))
    seen += (tmp_path / "seen").read_bytes()
    assert b"AWS_ENDPOINT_URL" in seen
    assert not any(each.encode() in seen for each in (s3.KEY_ID, s3.SECRET, "/secrets"))


def test_with_no_upload_the_command_keeps_its_variables(service, mixed, tmp_path):
    service.gpucap.environment["AWS_SECRET_ACCESS_KEY"] = "its own"
    command = script(tmp_path / "send", 'echo "$AWS_SECRET_ACCESS_KEY" > seen')
    service.read(mixed, **recordings.everything("all.pcap", post_rotate=[command]))
    assert (tmp_path / "seen").read_text() == "its own\n"


def test_a_refusal_is_told_without_the_secrets(service, store, mixed):
    service.gpucap.environment["AWS_SECRET_ACCESS_KEY"] = "a wrong secret"
    run = record(service, store, mixed, status=1, **uploading(rotate_size="1G"))
    assert "403 SignatureDoesNotMatch" in run.stderr
    assert s3.KEY_ID not in run.stderr and "a wrong secret" not in run.stderr


def test_temporary_credentials_sign_every_header(service, store, mixed, tmp_path):
    body = b"Action=AssumeRole&Version=2011-06-15"
    grant = ElementTree.fromstring(store.curl("--aws-sigv4", "aws:amz:us-east-1:sts", "-d", "@-",
                                              f"{store.url}/", body=body).stdout)
    for name, element in [("ACCESS_KEY_ID", "AccessKeyId"), ("SESSION_TOKEN", "SessionToken"),
                          ("SECRET_ACCESS_KEY", "SecretAccessKey")]:
        service.gpucap.environment[f"AWS_{name}"] = grant.find(f".//{{*}}{element}").text
    record(service, store, mixed, sensor="a", **uploading(rotate_size="1G"))
    assert_uploaded(store, files(tmp_path))


def test_certificates_are_verified(service, namespace, mixed, tmp_path):
    folder = tmp_path / "certificates"
    folder.mkdir()
    tool("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-keyout", folder / "private.key", "-out", folder / "public.crt",
         "-subj", "/CN=store", "-addext", "subjectAltName=IP:127.0.0.1")
    store = s3.Store(service.gpucap, namespace, folder)
    keys = dict(sensor="a", **uploading(rotate_size="1G"))
    assert "certificate" in record(service, store, mixed, 1, **keys).stderr and not store.keys()
    service.gpucap.environment["AWS_CA_BUNDLE"] = str(folder / "public.crt")
    record(service, store, mixed, **keys)
    assert_uploaded(store, files(tmp_path))


@pytest.mark.races
def test_a_reload_adds_changes_and_removes_it(service, memif, store):
    service.defaults["sensor"] = "a"
    service.start(memif, **recordings.everything("all.pcap", rotate_size="10K"))
    for keys in [uploading(rotate_size="10K"), uploading(rotate_size="20K"),
                 recordings.everything("all.pcap", rotate_size="10K")]:
        service.deliver(memif, packets.series(25, size=1000))
        service.reload(**keys)
    service.stop()
    assert_uploaded(store, [each for each in files(service.folder)
                            if pcap.frames(each) or each.name in str(store.keys())])


@pytest.mark.races
def test_a_reload_during_an_upload_sends_no_file_twice(service, memif, store):
    service.start(memif, sensor="a", **uploading(rotate_size="10K"))
    processes.suspend(store.run.pid)
    service.deliver(memif, packets.series(35, size=1000))
    service.reload(sensor="b", **uploading(rotate_size="10K"))
    time.sleep(0.3)
    os.kill(store.run.pid, signal.SIGCONT)
    wait_until_uploaded(service, 4)
    service.stop()
    assert sorted(Path(each).name for each in store.files()) == [
        each.name for each in files(service.folder)]


def test_a_file_that_is_half_uploaded_keeps_its_sensors_earlier_name(service, store, capture):
    record(service, store, capture(packets.series(20, size=1000)), sensor="a",
           **uploading(rotate_size="10K"))
    (begun, lost), paths = store.files(), files(service.folder)
    for key in [index_of(Path(begun)), lost, index_of(Path(lost))]:
        store.ask("DELETE", str(key))
    forget_uploads(paths)
    try:
        os.getxattr(paths[0], "user.gpucap.sensor")
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            pytest.skip("this file system has no extended attributes")
    record(service, store, capture(packets.series(1)), sensor="b", **uploading(rotate_size="10K"))
    assert_uploaded(store, paths[:1], "a")
    assert_uploaded(store, files(service.folder)[1:], "b")


def test_wrong_credentials_do_not_make_it_forget_an_earlier_sensor(service, store, capture):
    keys = uploading(rotate_size="1G")
    record(service, store, capture(packets.series(10)), sensor="a", **keys)
    (begun,) = store.files()
    store.ask("DELETE", str(index_of(Path(begun))))
    forget_uploads(files(service.folder))
    for secret, status in ("mistyped", 1), (s3.SECRET, 0):
        service.gpucap.environment["AWS_SECRET_ACCESS_KEY"] = secret
        record(service, store, capture([]), status=status, sensor="b", **keys)
    assert [key for key in store.files() if Path(key).name == Path(begun).name] == [begun]
    assert str(index_of(Path(begun))) in store.keys()


def test_a_commands_copy_is_not_uploaded_once_its_original_has_gone(service, memif, store):
    service.start(memif, **uploading(rotate_size="10K", keep_files=3, post_rotate=["gzip", "-k"]))
    for count in range(1, 6):
        service.deliver(memif, packets.series(10 + (count == 1), size=1000))
        wait_until_uploaded(service, count)
    assert service.stop().stats["destinations"]["all"]["deleted_not_uploaded"] == 0
    assert [Path(each).suffix for each in store.files()] == [".pcap"] * 6


def test_a_stop_does_not_wait_long_for_a_store_that_hangs(service, memif, store):
    service.start(memif, **uploading(rotate_size="10K"))
    os.kill(store.run.pid, signal.SIGSTOP)
    service.deliver(memif, packets.series(25, size=1000))
    time.sleep(0.1)
    assert "3 files of capture \"all\" have not been uploaded" in service.stop().stderr


@pytest.mark.parametrize("keys, complaint", [
    (uploading(upload="https://user:secret@host/b"), "is like s3://bucket/prefix"),
    (uploading(upload="s3://bucket/a/../b"), "has a control character, or a part"),
    (uploading("-"), "cannot be uploaded"), (uploading("tcp://127.0.0.1:9"), "has no files"),
    (uploading(s3.PLACE), "give a place in S3 as upload"),
    (uploading() | dict(sensor="a/b"), "a sensor's name has")])
def test_bad_settings_are_refused(service, keys, complaint):
    said = service.check(ports=[dict(name="tap", device="net_null0")], status=2, **keys).stderr
    assert complaint in said and "secret" not in said


def test_missing_credentials_are_named_before_a_file_is_made(service, namespace, mixed):
    service.gpucap.environment |= dict(AWS_ACCESS_KEY_ID="", AWS_ENDPOINT_URL="http://127.0.0.1:9")
    service.write(**uploading(rotate_size="1G"))
    service.launch("-r", mixed, prefix=namespace.prefix)
    assert "S3 needs AWS_ACCESS_KEY_ID" in service.finish(2).stderr and not files(service.folder)
