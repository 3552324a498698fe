"""The time by which we wait for a board."""

import sys
import time
from contextlib import suppress

import serial

from hdcast.run.emulator import pulse

_STALLED_SECONDS = 30  # an emulator that stands still for this long has been suspended


class BoardClock:
    """Seconds since it was made: real ones, or those of an emulated board if they are slower."""

    def __init__(self, port: serial.Serial) -> None:
        self._port = port
        self._seconds = 0.0
        self._real = self._moved = time.monotonic()
        self._pulse = self._read_pulse()

    @property
    def emulated(self) -> bool:
        return self._pulse is not None

    def now(self) -> float:
        real, before = time.monotonic(), self._pulse
        passed, self._real = real - self._real, real
        if before is not None:
            self._pulse = self._read_pulse()
        if before is not None and self._pulse is not None:
            if self._pulse != before:
                self._moved = real
            if real - self._moved < _STALLED_SECONDS:
                passed = min(passed, (self._pulse - before) % pulse.WRAP_MILLISECONDS / 1000)
        self._seconds += passed
        return self._seconds

    def _read_pulse(self) -> int | None:
        if sys.platform != "win32":
            with suppress(OSError):  # closed, unplugged or not a terminal
                return pulse.read(self._port.fileno())
        return None
