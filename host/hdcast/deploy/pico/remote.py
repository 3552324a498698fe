"""A MicroPython board, driven through mpremote's command line (its Python API is unstable)."""

import json
import subprocess
import sys
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hdcast.deploy.pico import layout
from hdcast.deploy.pico.clock import BoardClock
from hdcast.deploy.pico.ports import device_address, open_port
from hdcast.errors import HdcastError

_PROMPT_SECONDS = 4.5
# mpremote can wait for ever on a board that has stopped answering.
_CALL_SECONDS = 90
_SLOWEST_BYTES_A_SECOND = 100
_EMULATOR_SLOWDOWN = 20  # mpremote holds the port, and with it the board's clock
_UPLOAD_BYTES = 3072  # in one script, which the board holds in RAM a few times over
_RESULT = "hdcast-result:"


class Remote:
    def __init__(self, port: str) -> None:
        self.port = port
        self._slowdown = 1

    def interrupt(self) -> None:
        """Stop the board's program, which gives a server time to save, and wait for a prompt."""
        self._write_until(b"\r\x03\x02", b">>> ")

    def restart(self) -> None:
        """Soft reset, which runs main.py as power-on does and keeps the USB port in place."""
        self.interrupt()
        self._write_until(b"\x04", b"soft reboot", repeat=False)

    def call(self, function: str, *arguments: object) -> Any:
        """Call a function of the installer on a freshly reset board, and return its result."""
        call = f"import json\nprint({_RESULT!r} + json.dumps({function}(*{arguments!r})))\n"
        script = layout.firmware_source("installer") + call
        printed = self._run([script])
        return json.loads(printed.rpartition(_RESULT)[2])

    def upload(self, files: dict[str, bytes]) -> None:
        """Copy files into folders that exist. A copy that is cut off leaves part of a file."""
        # mpremote's cp sends each 256 bytes as a program of its own, with most bytes escaped.
        scripts = [script for path, data in files.items() for script in _writing(path, data)]
        self._run(scripts)

    def _write_until(self, keys: bytes, expected: bytes, repeat: bool = True) -> None:
        heard = b""
        writes = 0
        with open_port(self.port) as serial:
            clock = BoardClock(serial)
            self._slowdown = _EMULATOR_SLOWDOWN if clock.emulated else 1
            try:
                while (waited := clock.now()) < _PROMPT_SECONDS:
                    if writes == 0 or (repeat and waited > writes):
                        serial.write(keys)
                        writes += 1
                    heard = heard[-len(expected) :] + serial.read(serial.in_waiting or 1)
                    if expected in heard:
                        return
            except OSError as error:
                raise HdcastError(f"lost the connection to {self.port}; check the cable") from error
        raise HdcastError(
            f"no answer from MicroPython on {self.port}; check that this is the board's port and "
            "that it runs MicroPython, or unplug it and plug it in again"
        )

    def _run(self, scripts: list[str]) -> str:
        """Run `scripts` after a soft reset, which from 1.30 on mpremote does only when told."""
        commands = ["connect", f"port:{device_address(self.port)}", "soft-reset"]
        seconds = _CALL_SECONDS + sum(map(len, scripts)) / _SLOWEST_BYTES_A_SECOND
        with tempfile.TemporaryDirectory(prefix="hdcast-") as folder:
            for number, script in enumerate(scripts):
                Path(folder, str(number)).write_bytes(script.encode())
                commands += ["run", str(number)]
            try:
                done = subprocess.run(
                    [sys.executable, "-m", "mpremote", *commands],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=seconds * self._slowdown,
                    encoding="utf-8",
                    errors="replace",
                )
            except subprocess.TimeoutExpired as error:
                raise HdcastError(
                    f"the board on {self.port} stopped answering; reconnect it and try again"
                ) from error
        if done.returncode:
            raise HdcastError(self._explain(done.stderr.strip() or done.stdout.strip()))
        return done.stdout

    def _explain(self, output: str) -> str:
        last = output.rpartition("\n")[2].strip()
        if "MemoryError" in last:
            return f"the board on {self.port} ran out of RAM; train with a smaller --max-ram"
        if "No space left" in last or "ENOSPC" in last or last.endswith("OSError: 28"):
            return f"the filesystem of the board on {self.port} is full; remove some of its files"
        return f"mpremote failed on {self.port} ({last}); check the cable and try again"


def _writing(path: str, data: bytes) -> Iterator[str]:
    """Scripts that write a file when they are run in order."""
    script = f"from binascii import a2b_base64\nfile = open({path!r}, 'wb')\n"
    for at in range(0, len(data), _UPLOAD_BYTES):
        if at:
            yield script
            script = ""
        chunk = data[at : at + _UPLOAD_BYTES]
        script += f"if file.write(a2b_base64({b64encode(chunk)!r})) != {len(chunk)}:\n"
        script += "    raise OSError(28)\n"
    yield script + "file.close()\n"
