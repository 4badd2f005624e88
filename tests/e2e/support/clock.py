"""A wall clock that a test can step. Only the view of the program that gets `prefix` changes."""

import struct

from . import preload

YEAR_S = 365 * 86400


class SteppedClock:
    def __init__(self, folder):
        self._path = folder / "shifts"
        self._path.write_bytes(bytes(16))
        self.prefix = [*preload.prefix(folder, "stepped_clock"), f"STEPPED_CLOCK={self._path}"]

    def shift(self, clock_s, stamps_s=0):
        """Puts the clock, and the stamps of a kernel interface, this far from the true time."""
        with open(self._path, "r+b") as file:
            file.write(struct.pack("qq", clock_s, stamps_s))
