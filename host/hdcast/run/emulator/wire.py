"""The host's end of a serial link to the emulated board."""

import contextlib
import math
import os
import threading
import tty
from collections.abc import Callable

from hdcast.run.emulator import pulse

_MOST_UNREAD = 1 << 20  # for a program that has the port open; a board drops what is not read too


class Wire:
    """Talk through `write` and `read_until`, or let another program open `port`.

    What the board sends goes to the program that has `port` open, if there is one, and is
    otherwise kept for `read_until`.
    """

    def __init__(self, wake: Callable[[], object]) -> None:
        self._wake = wake
        self._changed = threading.Condition()
        self._to_board = bytearray()
        self._received = bytearray()
        self._to_port = bytearray()
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.port = os.ttyname(slave)
        os.close(slave)  # the master now reports a hang-up whenever no program has the port open
        os.set_blocking(self._master, False)
        self._taken_over = False
        self.used_at = -math.inf  # the board's seconds when a program last had the port open
        pulse.publish(self._master, 0)

    def write(self, data: bytes) -> None:
        with self._changed:
            self._to_board += data
        self._wake()

    def read_until(self, ending: bytes = b"\n", timeout: float = 120) -> bytes:
        """Wait for `ending` and return everything up to and including it."""
        with self._changed:
            if not self._changed.wait_for(lambda: ending in self._received, timeout):
                tail = bytes(self._received[-300:])
                raise TimeoutError(f"the board did not send {ending!r}; it last sent {tail!r}")
            return _take(self._received, self._received.index(ending) + len(ending))

    def read_all(self) -> bytes:
        """What has arrived so far, without waiting."""
        with self._changed:
            return _take(self._received, len(self._received))

    def take_over(self) -> None:
        """From now on ignore any program that has the port open, and what is still under way."""
        with self._changed:
            self._taken_over = True
            self._to_board.clear()
            self._received.clear()

    # The rest is for the emulator's thread.

    def take_for_board(self, most: int) -> bytes:
        with self._changed:
            return _take(self._to_board, most)

    def give_from_board(self, data: bytes | bytearray) -> None:
        if self._read_port():
            self._to_port += data
            del self._to_port[:-_MOST_UNREAD]
            self._flush()
        else:
            with self._changed:
                self._received += data
                self._changed.notify_all()

    def exchange(self, seconds: float) -> list[int]:
        """Move bytes to and from the port; return its descriptor if it is worth waiting on."""
        pulse.publish(self._master, int(seconds * 1000))
        if not self._read_port():
            self._to_port.clear()
            return []
        self.used_at = seconds
        self._flush()
        return [self._master]

    def close(self) -> None:
        os.close(self._master)

    def _read_port(self) -> bool:
        """Take what a program has written, and return whether one has the port open.

        This asks by reading, because macOS cannot poll a terminal.
        """
        if self._taken_over:
            return False
        try:
            data = os.read(self._master, 4096)
            in_use = bool(data)
        except OSError as error:
            data, in_use = b"", isinstance(error, BlockingIOError)
        with self._changed:
            self._to_board += data
        return in_use

    def _flush(self) -> None:
        if self._to_port:
            with contextlib.suppress(OSError):  # full, or just closed
                del self._to_port[: os.write(self._master, self._to_port)]


def _take(buffer: bytearray, count: int) -> bytes:
    taken = bytes(buffer[:count])
    del buffer[:count]
    return taken
