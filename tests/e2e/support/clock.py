"""A wall clock that a test can step. Only the view of the program that gets `prefix` changes."""

import struct
import subprocess
from pathlib import Path

YEAR_S = 365 * 86400


class SteppedClock:
    def __init__(self, folder):
        library, self._path = folder / "stepped_clock.so", folder / "shifts"
        source = Path(__file__).with_name("stepped_clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        self._path.write_bytes(bytes(16))
        self.prefix = ["env", f"LD_PRELOAD={library}", f"STEPPED_CLOCK={self._path}",
                       "ASAN_OPTIONS=verify_asan_link_order=0"]

    def shift(self, clock_s, stamps_s=0):
        """Puts the clock, and the stamps of a kernel interface, this far from the true time."""
        with open(self._path, "r+b") as file:
            file.write(struct.pack("qq", clock_s, stamps_s))
