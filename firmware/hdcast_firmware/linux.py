"""Runs the server under CPython, on a serial port or standard input. Standard library only."""

from __future__ import annotations  # for Python 3.9

import argparse
import fcntl
import importlib
import os
import select
import signal
import sys
import termios
import tty
from pathlib import Path

from hdcast_firmware.server import Server
from hdcast_firmware.session import Session
from hdcast_firmware.store import SD_CARD

HEADER = "header"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PAUSE_WITHIN_A_FRAME_MS = 100


class Port:
    """A signal takes effect only while this waits, so it never splits a step from its record."""

    def __init__(self, source: int, sink: int) -> None:
        self._source, self._sink = source, sink
        self._buffer = bytearray()
        self._ended = False
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: None)

    def wait(self, milliseconds: int) -> tuple[bool, ...]:
        if not self._buffer:
            self._fill(milliseconds)
        return (True,) if self._buffer or self._ended else ()

    def readinto(self, target: bytearray | memoryview) -> int:
        while len(self._buffer) < len(target) and self._fill(_PAUSE_WITHIN_A_FRAME_MS):
            pass
        count = min(len(target), len(self._buffer))
        target[:count] = self._buffer[:count]
        del self._buffer[:count]
        return count

    def write(self, data: bytes | bytearray) -> None:
        while data:
            self._select([], [self._sink], None)
            data = data[os.write(self._sink, data[: select.PIPE_BUF]) :]

    def _fill(self, milliseconds: int) -> bool:
        if self._ended or not self._select([self._source], [], milliseconds / 1000):
            return False
        data = os.read(self._source, 4096)
        self._ended = not data
        self._buffer += data
        return bool(data)

    def _select(self, sources: list[int], sinks: list[int], seconds: float | None) -> bool:
        readable, writable, _ = select.select([self._signals, *sources], sinks, [], seconds)
        if self._signals in readable:
            raise KeyboardInterrupt
        return bool(readable or writable)


def device_path(port: str, compatible: str = "/proc/device-tree/compatible") -> str:
    """`header` is the UART on pins 8 and 10. On a Pi 5, serial0 is the debug connector instead."""
    if port != HEADER:
        return port
    is_pi_5 = os.path.exists(compatible) and b"brcm,bcm2712" in Path(compatible).read_bytes()
    return "/dev/ttyAMA0" if is_pi_5 else "/dev/serial0"


def _open_serial(path: str, baud: int) -> int:
    device = os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)  # don't wait for a carrier
    tty.setraw(device)
    settings = termios.tcgetattr(device)
    settings[2] |= termios.CLOCAL | termios.CREAD
    settings[4] = settings[5] = getattr(termios, f"B{baud}")
    termios.tcsetattr(device, termios.TCSANOW, settings)
    return device


def _claim(folder: str, identity: int) -> None:
    """Two servers of one model would each save over what the other has learned."""
    lock = os.open(f"{folder}/hdcast-{identity:08x}.lock", os.O_CREAT | os.O_WRONLY, 0o644)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise OSError(f"a server already learns in {folder}; stop it, or set --state") from None


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Serve an exported hdcast model.")
    parser.add_argument("module", help="the name of the exported module")
    parser.add_argument(
        "--port",
        type=device_path,
        help=f"a device, or `{HEADER}` for pins 8 and 10 (default: standard input and output)",
    )
    parser.add_argument("--baud", type=int, default=115200)
    parser.add_argument("--state", default=".", help="the folder for what the model learns")
    parser.add_argument("--model-file", default="model.hdc", help="what `hdcast pull` is given")
    options = parser.parse_args()
    if options.baud <= 0 or not hasattr(termios, f"B{options.baud}"):
        parser.error(f"{options.baud} is not a standard baud rate")
    return options


def main() -> int:
    options = _parse_options()
    try:
        os.makedirs(options.state, exist_ok=True)
        module = importlib.import_module(options.module)
        _claim(options.state, module.IDENTITY)
        device = _open_serial(options.port, options.baud) if options.port else None
        port = Port(0, 1) if device is None else Port(device, device)
        session = Session(module, options.state, options.model_file, SD_CARD)
    except (ImportError, OSError, termios.error) as error:
        print(f"cannot start: {error}", file=sys.stderr)
        return 2
    if options.port:
        print(f"serving on {options.port}", flush=True)
    problem = None
    try:
        Server(session, port, console=False).run()
        if options.port:
            problem = f"{options.port} has gone"
    except KeyboardInterrupt:
        pass
    except OSError as error:
        problem = f"the connection failed: {error}"
    finally:
        if not session.save():
            problem = f"not saved: {session.store.problem}"
    if problem:
        print(problem, file=sys.stderr)
    return 1 if problem else 0


if __name__ == "__main__":
    sys.exit(main())
