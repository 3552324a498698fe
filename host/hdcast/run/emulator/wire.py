"""The host's end of a serial link to the emulated board."""

import contextlib
import os
import select
import threading
import tty
from collections.abc import Callable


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
        self._poll = select.poll()
        self._poll.register(self._master, select.POLLIN)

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

    # The rest is for the emulator's thread.

    def take_for_board(self, most: int) -> bytes:
        with self._changed:
            return _take(self._to_board, most)

    def give_from_board(self, data: bytes | bytearray) -> None:
        if self._port_is_open():
            self._to_port += data
            self._flush()
        else:
            with self._changed:
                self._received += data
                self._changed.notify_all()

    def exchange(self) -> list[int]:
        """Move bytes to and from the port; return its descriptor if it is worth waiting on."""
        with contextlib.suppress(OSError), self._changed:  # nothing to read, or nobody there
            self._to_board += os.read(self._master, 4096)
        if not self._port_is_open():
            self._to_port.clear()
            return []
        self._flush()
        return [self._master]

    def close(self) -> None:
        os.close(self._master)

    def _port_is_open(self) -> bool:
        return not any(events & select.POLLHUP for _, events in self._poll.poll(0))

    def _flush(self) -> None:
        if self._to_port:
            with contextlib.suppress(BlockingIOError):
                del self._to_port[: os.write(self._master, self._to_port)]


def _take(buffer: bytearray, count: int) -> bytes:
    taken = bytes(buffer[:count])
    del buffer[:count]
    return taken
