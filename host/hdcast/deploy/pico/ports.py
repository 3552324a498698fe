"""Finding and opening serial ports."""

import errno
import os
import re
import time

import serial
from serial.tools import list_ports

import hdcast_boards
from hdcast.errors import HdcastError

_DEFAULT_BAUD = 115200
_READ_SECONDS = 0.02
_WRITE_SECONDS = 2
_BUSY_SECONDS = 0.5  # for a program that is just letting go of the port
_BUSY = "another program is using it; close Thonny, mpremote or your terminal"
_CAUSES = {
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
    errno.EACCES: "permission denied; join the group that owns it (often dialout) and log in again",
    errno.ENOENT: "there is no such port; plug the board in, and see `mpremote devs`",
}


def find_port(port: str | None) -> str:
    """`port`, or else the only attached board with a known USB id. No port is opened to look."""
    if port is not None:
        return port
    known = {hdcast_boards.load(name).usb_id for name in hdcast_boards.names()}
    usb = {
        found.device: f"{found.vid:04x}:{found.pid:04x}"
        for found in list_ports.comports()
        if found.vid is not None and found.pid is not None
    }
    boards = sorted(device for device, usb_id in usb.items() if usb_id in known)
    if len(boards) > 1:
        raise HdcastError(f"found several boards ({', '.join(boards)}); choose one with --port")
    if not boards:
        others = f" (other USB ports: {', '.join(sorted(usb))})" if usb else ""
        raise HdcastError(
            f"found no Pico running MicroPython{others}; plug it in with a data cable, install "
            "MicroPython from micropython.org, or name the port with --port"
        )
    return boards[0]


def split_baud(port: str) -> tuple[str, int]:
    """A port is DEVICE or DEVICE@BAUD."""
    device, _, baud = port.rpartition("@")
    return (device, int(baud)) if device and baud.isdecimal() else (port, _DEFAULT_BAUD)


def device_address(port: str) -> str:
    """The device's name as it holds in any folder. COM3 is no path, though Windows finds it."""
    device = split_baud(port)[0]
    return device if os.name == "nt" else os.path.realpath(device)


def open_port(port: str) -> serial.Serial:
    device, baud = split_baud(port)
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return serial.Serial(
                device, baud, timeout=_READ_SECONDS, write_timeout=_WRITE_SECONDS, exclusive=True
            )
        except (OSError, ValueError, OverflowError) as error:
            code = _error_number(error)
            if code not in (errno.EBUSY, errno.EAGAIN) or time.monotonic() > deadline:
                cause = _CAUSES.get(code, f"{error}; check that it is a free serial port")
                raise HdcastError(f"cannot open {device}: {cause}") from error
        time.sleep(_READ_SECONDS)


def _error_number(error: Exception) -> int:
    """On Windows pyserial only quotes the error, and a port that is in use denies access."""
    if quoted := re.search(r"Error\((\d+),", str(error)):
        return errno.EBUSY if int(quoted[1]) == errno.EACCES else int(quoted[1])
    return getattr(error, "errno", 0)
