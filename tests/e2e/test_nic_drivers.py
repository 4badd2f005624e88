"""What each NIC's driver needs, against a fake that has its capabilities, limits and counters."""

import shutil
import subprocess

import pytest

from support import packets, pcap, preload
from support.fake_nics import ADDRESS, MODELS, PAUSE_FULL, PAUSE_OFF
from support.programs import dropped
from support.service import captures, rule


def start(service, nic, to=(), **port_keys):
    service.defaults["ports"] = [dict(name="tap", device=ADDRESS, queues=1) | port_keys]
    service.write(captures=captures("all"), rules=[rule("all", to=["all", *to])])
    service.launch(prefix=nic.prefix).wait_for_message("listening on")
    nic.connect()
    service.wait_for_link("tap")


def configure(gpucap, nic, *words, status=0):
    """Only opens and closes it."""
    return gpucap.run("-i", ADDRESS, "--buffer", "16M", "--duration", "1ms", *words, status=status,
                      prefix=nic.prefix)


@pytest.mark.parametrize("model", MODELS)
def test_jumbo_frames_are_recorded_and_forwarded(service, fake_nic, model):
    nic = fake_nic(model)
    frames = [packets.numbered(size, size) for size in range(60, 9015, 242)]
    start(service, nic, to=["tap"])
    nic.send(frames)
    pcap.assert_same(nic.receive(len(frames)), frames)
    service.stop()
    pcap.assert_same(service.frames("all"), frames)


def test_a_port_is_found_by_its_device_if_it_has_another_name(gpucap, fake_nic):
    nic = fake_nic("unlisted", driver="net_mlx4", renames_port=1)
    assert "net_mlx4, MTU" in configure(gpucap, nic).stderr


@pytest.mark.parametrize("words, queues", [([], 3), (["--flow", "--history=1s"], 2)], ids=str)
def test_history_leaves_fewer_cores_to_the_queues(gpucap, fake_nic, out, words, queues):
    nic = fake_nic("i40e")
    cores = preload.prefix(gpucap.folder, "many_cores")[1].removeprefix("LD_PRELOAD=")
    nic.prefix[-3] += f":{cores}"
    configure(gpucap, nic, "-w", out, *words, "udp")
    assert [each["queues"] for each in nic.asked("configure")] == [queues]


def test_mlx5_gets_whole_frames_a_whole_ring_and_no_stamps(gpucap, fake_nic):
    nic = fake_nic("mlx5")
    assert "mlx5_pci, MTU 9600, host timestamps" in configure(gpucap, nic, "--queues", 1).stderr
    (asked,) = nic.asked("configure")
    assert not asked["scatter"] and not asked["stamps"]
    assert nic.asked("ring") == [dict(size=4096, data_bytes=10240)]
    assert nic.kernel_mtu == 1500


def test_mtu_and_timestamps_are_settings(service, gpucap, fake_nic):
    nic = fake_nic("mlx5")
    told = configure(gpucap, nic, "--queues", 1, "--mtu", 3000, "--timestamps", "nic").stderr
    assert "MTU 3000, NIC timestamps" in told
    start(service, nic, mtu=1500, timestamps="nic")
    assert [each["stamps"] for each in nic.asked("configure")] == [True, True]
    assert [each["data_bytes"] for each in nic.asked("ring")] == [3072, 2048]
    service.deliver(nic, packets.series(5))
    for key, value in dict(mtu=1600, timestamps="host").items():
        ports = [service.defaults["ports"][0] | {key: value}]
        assert key in service.try_reload(ports=ports, rules=[dict(name="x", event=True)])["error"]


@pytest.mark.parametrize("words, cause", [
    (["--timestamps", "nic"], "known to be right only on mlx5"),
    (["--mtu", 9703], "can be at most 9702"),
])
def test_what_a_nic_cannot_do_is_refused(gpucap, fake_nic, words, cause):
    assert cause in configure(gpucap, fake_nic("ice"), *words, status=2).stderr


@pytest.mark.parametrize("words", [["--mtu", 9000], ["--timestamps", "nic"]])
def test_they_are_refused_for_other_devices(gpucap, service, words):
    assert "PCI address" in gpucap.run("--check", "-i", "net_null0", *words, status=2).stderr
    ports = [{"name": "tap", "device": "net_null0", words[0][2:]: words[1]}]
    assert "PCI address" in service.check(ports=ports, rules=[dict(name="x", event=True)],
                                          status=2).stderr


def test_a_clock_that_is_not_known_to_be_right_is_not_used(gpucap, fake_nic):
    nic = fake_nic("ice")
    configure(gpucap, nic)
    assert not nic.asked("configure")[0]["stamps"]


@pytest.mark.parametrize("ignores", [0, 1], ids=["set-in-configure", "ignored-in-configure"])
@pytest.mark.parametrize("found, may_change", [(1500, True), (1500, False), (9000, False)])
def test_mlx5_raises_the_kernels_mtu_or_counts_what_it_loses(service, fake_nic, namespace, found,
                                                             may_change, ignores):
    nic = fake_nic("mlx5", configure_ignores_mtu=ignores)
    namespace.ip("link", "set", "shared", "mtu", found)
    if not may_change:
        nic.drop("net_admin")
    start(service, nic, to=["tap"])
    assert nic.kernel_mtu == (9600 if may_change else found)
    frames = [packets.numbered(size, size) for size in [9614, 9014, 1514]]
    fitting = [frame for frame in frames if len(frame) <= nic.kernel_mtu + 14]
    nic.send(frames)
    pcap.assert_same(nic.receive(len(fitting)), fitting)
    run = service.stop()
    assert run.stats["missed"] == len(frames) - len(fitting)
    assert ("run ip link set shared mtu 9600" in run.stderr) != may_change
    assert nic.kernel_mtu == found


def test_a_virtual_function_falls_back_if_its_host_refuses_jumbo_frames(gpucap, fake_nic):
    told = configure(gpucap, fake_nic("ixgbevf", host_mtu=1500), "--queues", 3).stderr
    assert "it refuses jumbo frames" in told and "net_ixgbe_vf, MTU 1500" in told
    assert "so it has 2" in told


def test_a_frame_over_the_mtu_in_force_is_not_sent(gpucap, fake_nic, capture):
    nic = fake_nic("mlx5")
    nic.drop("net_admin")
    frames = [packets.numbered(0, 3000), packets.numbered(1, 1514)]
    run = gpucap.start("-r", capture(frames), "--forward", ADDRESS, prefix=nic.prefix)
    run.wait_for_message("mlx5_pci")
    nic.connect()
    assert nic.receive(1) == frames[1:]
    assert run.finish(1).stats["destinations"][ADDRESS]["dropped"]["too_long"] == 1


@pytest.mark.parametrize("model, xstats, missed, errors", [
    ("mlx5", dict(rx_out_of_buffer=100, rx_phy_discard_packets=4000, rx_phy_crc_errors=7), 4120, 7),
    ("ena", {}, 100, 20), ("ixgbe", {}, 100, 20), ("i40e", {}, 100, 20),
    ("ixgbevf", {}, None, 20), ("unlisted", {}, 100, 20),
])
def test_missed_is_what_was_lost_and_errors_are_apart(service, fake_nic, model, xstats, missed,
                                                      errors):
    nic = fake_nic(model, imissed=5, ierrors=5)
    start(service, nic)
    assert service.stats()["missed"] == (None if model in ("ixgbevf", "unlisted") else 0)
    nic.set(imissed=105, ierrors=25, rx_nombuf=3)
    nic.count(**xstats)
    run = service.stop()
    counts = run.stats["ports"]["tap"]
    assert (counts["missed"], counts["errors"], counts["rx_nombuf"]) == (missed, errors, 3)
    assert f"found {errors} frames damaged" in run.stderr and "rx_nombuf" in run.stderr


@pytest.mark.parametrize("model", ["i40e", "ice", "ixgbe"])
def test_a_frame_over_the_mtu_is_missed_and_no_error(service, fake_nic, model):
    nic = fake_nic(model)
    start(service, nic, mtu=1500)
    nic.send([packets.numbered(0, 2000), packets.numbered(1)])
    counts = service.settle(1)["ports"]["tap"]
    assert (counts["received"], counts["missed"], counts["errors"]) == (1, 1, 0)


@pytest.mark.parametrize("model", ["i40e", "ice", "iavf", "mlx5"])
def test_a_frame_that_would_hang_the_nic_is_padded(gpucap, fake_nic, capture, model):
    nic = fake_nic(model)
    least = MODELS[model]["hangs_below"]
    frames = [packets.numbered(size)[:size] for size in [14, least - 1, least, 64]]
    run = gpucap.start("-r", capture(frames), "--forward", ADDRESS, prefix=nic.prefix)
    run.wait_for_message(MODELS[model]["driver"])
    nic.connect()
    assert nic.receive(4) == [frame.ljust(60 * (len(frame) < least), b"\0") for frame in frames]
    run.finish()


@pytest.mark.parametrize("model, modes", [("mlx5", [PAUSE_OFF, PAUSE_FULL]), ("igb", [PAUSE_OFF]),
                                          ("bnxt", [PAUSE_OFF]), ("i40e", [])])
@pytest.mark.parametrize("receives", [True, False])
def test_flow_control_is_off_while_it_runs(gpucap, fake_nic, mixed, model, modes, receives):
    nic = fake_nic(model)
    words = ["-i", ADDRESS] if receives else ["-r", mixed, "--forward", ADDRESS]
    run = gpucap.start(*words, "--buffer", "16M", prefix=nic.prefix)
    run.wait_for_message("flow control off")
    assert [each["mode"] for each in nic.asked("pause")] == modes[:1]
    run.stop(status=(0, 1))
    assert [each["mode"] for each in nic.asked("pause")] == modes


def test_flow_control_that_cannot_be_turned_off_is_told(gpucap, fake_nic):
    nic = fake_nic("mlx5")
    nic.drop("net_admin")
    assert "run ethtool -A shared rx off tx off" in configure(gpucap, nic).stderr


def assert_resumes(service, cause):
    assert cause in service.wait_for_events("port_lost")[0]["message"]
    service.wait_for_events("port_resumed")
    assert service.status()["state"] == "running"


@pytest.mark.parametrize("model, device", [("iavf", ADDRESS), ("ixgbevf", "3B:00.0"),
                                           ("ena", ADDRESS)])
def test_a_nic_that_is_reset_is_opened_again(service, fake_nic, model, device):
    nic = fake_nic(model)
    start(service, nic, to=["tap"], device=device)
    nic.set(imissed=4)
    before = service.stats()["missed"]
    nic.raise_event("reset")
    assert_resumes(service, "the NIC was reset")
    assert len(nic.asked("probe")) == 2
    nic.connect()
    service.wait_for_link("tap")
    nic.send(packets.series(20))
    pcap.assert_same(nic.receive(20), packets.series(20))
    assert service.stop().stats["missed"] == before


def test_a_nic_that_is_removed_is_degraded_until_it_returns(service, fake_nic, tmp_path):
    nic = fake_nic("mlx5")
    start(service, nic)
    nic.set(refuses_probe=1)
    nic.raise_event("removal")
    service.wait_for_events("port_lost")
    shutil.move(nic.folder, tmp_path / "away")
    service.wait_for(lambda: service.status()["problems"] == ['port "tap": the NIC was removed'],
                     "the problem")
    nic.set(refuses_probe=0)
    shutil.move(tmp_path / "away", nic.folder)
    assert_resumes(service, "the NIC was removed")


def test_the_counters_of_a_nic_that_was_pulled_out_are_not_believed(fake_nic, out):
    nic = fake_nic("ixgbe")
    run = nic.listen("-w", out)
    (nic.folder / "config").write_bytes(b"\xff" * 64)
    nic.set(imissed=0xFFFFFFFF)
    assert "the NIC was removed" in run.finish(1).stderr and run.stats["missed"] == 0


def test_a_driver_that_recovers_by_itself_is_left_to_it(service, fake_nic):
    nic = fake_nic("bnxt")
    start(service, nic)
    nic.set(imissed=100)
    assert service.stats()["missed"] == 100
    nic.raise_event("recovering")
    service.wait_for_events("port_lost")
    nic.set(imissed=7)
    nic.raise_event("recovered")
    assert_resumes(service, "its driver is restarting it")
    assert len(nic.asked("probe")) == 1
    assert service.stop().stats["missed"] == 107


def test_a_link_that_cannot_be_read_is_down_and_degraded(service, fake_nic):
    nic = fake_nic("iavf")
    start(service, nic)
    nic.set(link_errno=5)
    stats = service.wait_for_stats(lambda stats: stats["degraded"], "the problem")
    assert not stats["ports"]["tap"]["link_up"]
    nic.set(link_errno=0)
    assert_resumes(service, "Input/output error")


def test_a_file_waits_for_the_link_and_frames_that_fail_are_not_sent(gpucap, fake_nic):
    nic = fake_nic("i40e", link_is_down=1)
    run = gpucap.start("-r", "-", "--forward", ADDRESS, prefix=nic.prefix, stdin=subprocess.PIPE)
    run.feed(pcap.encode(packets.series(50)))
    run.wait_for_message("net_i40e")
    nic.connect()
    assert nic.drain(quiet_ms=300) == 0
    nic.set(link_is_down=0)
    pcap.assert_same(nic.receive(50), packets.series(50))
    nic.set(oerrors=3)
    run.process.stdin.close()
    counts = run.finish(1).stats["destinations"][ADDRESS]
    assert (counts["sent"], counts["dropped"]["write_error"], dropped(counts)) == (47, 3, 3)


def test_a_file_is_refused_if_no_link_comes(gpucap, fake_nic, mixed):
    run = gpucap.run("-r", mixed, "--forward", ADDRESS, prefix=fake_nic("i40e").prefix, status=1)
    assert "it has no link after 10 s" in run.stderr


def test_live_packets_for_a_nic_with_no_link_are_counted(service, fake_nic):
    nic = fake_nic("i40e")
    start(service, nic, to=["tap"])
    nic.set(link_is_down=1)
    service.wait_for_stats(lambda stats: not stats["ports"]["tap"]["link_up"], "no link")
    counts = service.deliver(nic, packets.series(9))["destinations"]["tap"]
    assert (counts["sent"], counts["dropped"]["link_down"]) == (0, 9)


@pytest.mark.parametrize("model, changes, told", [
    ("i40e", {}, "symmetric RSS on outer headers"), ("bnxt", {}, "on the inner headers"),
    ("mlx5", {}, "on the inner headers"), ("mlx5", dict(has_flow_rules=0), "on outer headers"),
    ("unlisted", dict(keeps_its_key=1), "the device's own key"),
    ("ena", dict(hides_key=1), "the device's own key"), ("vmxnet3", {}, "symmetric RSS"),
])
def test_the_start_says_which_rss_is_in_force(gpucap, fake_nic, model, changes, told):
    nic = fake_nic(model, **changes)
    assert told in configure(gpucap, nic, "--queues", 3).stderr
    (asked,) = nic.asked("configure")
    assert (asked["symmetric"], asked["inner"]) == (True, model == "bnxt")
    assert asked["queues"] == (2 if model == "vmxnet3" else 3)
    rules = {(each["level"], each["queues"], each["gre"]) for each in nic.asked("flow")}
    assert rules == {(2, 3, gre) for gre in [0, 0x0800, 0x86DD, 0x6558]
                     if model == "mlx5" and not changes}
