"""NICs that cannot be emulated, as tests/tools/fake_nic.c plays them.

The capabilities, limits and counters' names are those of each driver in DPDK 22.11.
"""

import json
import os

import pytest

from .links import Memif
from .programs import LIBEXEC

ADDRESS = "0000:3b:00.0"
PAUSE_OFF, PAUSE_FULL = 0, 3
INTEL = dict(max_queues=64, max_rx_pktlen=9728, max_mtu=9702, hash_key_size=52)
OVERSIZE = dict(too_long_xstat="rx_oversize_errors")
MODELS = dict(
    mlx5=dict(ids=(0x15B3, 0x1017), driver="mlx5_pci", max_queues=1024, max_mtu=9978,
              max_rx_pktlen=10000, hash_key_size=40, has_stamps=1, has_flow_rules=1,
              tells_removal=1, pause=PAUSE_FULL, interface="shared", hangs_below=19,
              too_long_ethtool="rx_oversize_pkts_phy",
              xstats=dict(rx_out_of_buffer=0, rx_phy_discard_packets=0, rx_phy_crc_errors=0)),
    i40e=INTEL | OVERSIZE | dict(ids=(0x8086, 0x1583), driver="net_i40e", hangs_below=17,
                                 pause=PAUSE_OFF),
    # It has a clock from 25.11, but that is the host's.
    ice=INTEL | OVERSIZE | dict(ids=(0x8086, 0x1592), driver="net_ice", hangs_below=17,
                                has_stamps=1),
    iavf=INTEL | dict(ids=(0x8086, 0x1889), driver="net_iavf", hangs_below=17, max_queues=16),
    ixgbe=OVERSIZE | dict(ids=(0x8086, 0x1528), driver="net_ixgbe", max_queues=128, max_mtu=15854,
                          max_rx_pktlen=15872, hash_key_size=40, pause=PAUSE_OFF),
    ixgbevf=dict(ids=(0x8086, 0x1515), driver="net_ixgbe_vf", max_queues=8, max_mtu=9710,
                 max_rx_pktlen=9728, hash_key_size=40),
    igb=OVERSIZE | dict(ids=(0x8086, 0x1521), driver="net_e1000_igb", max_queues=8, max_mtu=16361,
                        max_rx_pktlen=16383, hash_key_size=40, pause=PAUSE_FULL, hides_pause=1),
    ena=dict(ids=(0x1D0F, 0xEC20), driver="net_ena", max_queues=8, max_mtu=9216, max_rx_pktlen=9234,
             hash_key_size=40, has_timer=1),
    bnxt=dict(ids=(0x14E4, 0x1750), driver="net_bnxt", max_queues=32, max_mtu=9574,
              max_rx_pktlen=9600, hash_key_size=40, has_rss_level=1, rings=5, pause=PAUSE_FULL,
              hides_pause=1),
    vmxnet3=dict(ids=(0x15AD, 0x07B0), driver="net_vmxnet3", max_queues=16, max_mtu=9000,
                 max_rx_pktlen=16384, hash_key_size=0, rings=2, power_of_two=1, hides_key=1),
    unlisted=INTEL | dict(ids=(0x1234, 0x5678), driver="net_other"),
)


class FakeNic(Memif):
    """A link whose near end is the PCI device at ADDRESS, on a FakeHost in a network namespace."""

    def __init__(self, gpucap, host, namespace, model, node=0, **changes):
        library = LIBEXEC / "fake-nic.so"
        if not library.exists():
            pytest.skip(f"{library} has not been built")
        super().__init__(gpucap, prefix=namespace.prefix, bsize=16384)
        self._path = gpucap.unique_path("nic", ".json")
        self._state = dict(xstats={}, events=[], memif=self.device) | MODELS[model]
        self.set(**changes)
        self.device = ADDRESS
        self.prefix = [*namespace.prefix, *host.prefix, "env", f"LD_PRELOAD={library}",
                       f"FAKE_NIC={self._path}", "ASAN_OPTIONS=verify_asan_link_order=0"]
        self._namespace = namespace
        interface = self._state.get("interface")
        if interface:
            namespace.add_veth(interface, "far", 1500)
        bound = "mlx5_core" if interface else "vfio-pci"
        self.folder = host.add(ADDRESS, self._state["ids"], bound, node=node, interface=interface)

    def drop(self, capability):
        self.prefix.insert(-4, "setpriv")
        self.prefix.insert(-4, f"--bounding-set=-{capability}")

    def connect(self, queues=1):
        own, self.prefix = self.prefix, self._namespace.prefix
        super().connect(queues)
        self.prefix = own

    def listen(self, *arguments, queues=1, **options):
        more = ["--queues", 1] * (queues == 1)
        return super().listen(*more, *arguments, queues=queues, **options)

    def set(self, **changes):
        self._state |= changes
        self._path.with_suffix(".draft").write_text(json.dumps(self._state))
        os.replace(self._path.with_suffix(".draft"), self._path)

    def count(self, **xstats):
        self.set(xstats=self._state["xstats"] | xstats)

    def raise_event(self, name):
        """memif cannot listen at one address twice, so the next probe gets another."""
        self._socket = self._socket.replace(",bsize", "+,bsize")
        self.set(events=[*self._state["events"], name],
                 memif=f"net_memif0,role=server,{self._socket}")

    def asked(self, call):
        """What the program has asked of it, of one kind."""
        lines = map(json.loads, self._path.with_suffix(".json.log").read_text().splitlines())
        return [line for line in lines if line.pop("call") == call]

    @property
    def kernel_mtu(self):
        return self._namespace.details(self._state["interface"])["mtu"]
