"""The emulated board's clock, as the program at the other end of its serial port can read it.

The emulator is much slower than a board, by a factor that follows the computer's load, so no
wait in real seconds suits it. Its clock travels in the pseudo-terminal's size in pixels, which a
serial port has no use for.
"""

import struct
import sys
from contextlib import suppress

if sys.platform != "win32":
    import fcntl
    import termios

WRAP_MILLISECONDS = 1 << 16
_SIZE = struct.Struct("4H")  # rows, columns, width and height
_MARK = (0, 0, 0x4844)  # no window has a width but no columns


def publish(descriptor: int, milliseconds: int) -> None:
    size = _SIZE.pack(*_MARK, milliseconds % WRAP_MILLISECONDS)
    with suppress(OSError):  # some systems refuse while nobody has the port open
        fcntl.ioctl(descriptor, termios.TIOCSWINSZ, size)


def read(descriptor: int) -> int | None:
    """The board's milliseconds, or None if this is not the port of an emulated board."""
    *mark, milliseconds = _SIZE.unpack(fcntl.ioctl(descriptor, termios.TIOCGWINSZ, bytes(8)))
    return milliseconds if tuple(mark) == _MARK else None
