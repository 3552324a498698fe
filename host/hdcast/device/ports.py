"""Finding and opening serial ports."""

import errno

import serial
from serial.tools import list_ports

import hdcast_boards
from hdcast.errors import HdcastError

_DEFAULT_BAUD = 115200
_READ_SECONDS = 0.02
_WRITE_SECONDS = 2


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


def open_port(port: str) -> serial.Serial:
    device, baud = split_baud(port)
    try:
        return serial.Serial(
            device, baud, timeout=_READ_SECONDS, write_timeout=_WRITE_SECONDS, exclusive=True
        )
    except (OSError, ValueError, OverflowError) as error:
        code = getattr(error, "errno", None)
        if code in (errno.EBUSY, errno.EAGAIN):
            cause = "another program is using it; close Thonny, mpremote or your terminal"
        elif code == errno.EACCES:
            cause = (
                "permission denied; join the group that owns it (often dialout), and log in again"
            )
        elif code == errno.ENOENT:
            cause = "there is no such port; plug the board in, and see `mpremote devs`"
        else:
            cause = f"{error}; check that it is a free serial port"
        raise HdcastError(f"cannot open {device}: {cause}") from error
