"""A Pico to try without one: stock MicroPython on the emulator, with its flash in a file."""

import fcntl
import os
import select
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import hdcast_boards
from hdcast.errors import HdcastError
from hdcast.files import PathLike, write_atomically
from hdcast.run.emulator.firmware import Pico
from hdcast_codegen.images import ERASED, SECTOR, Image

RESET = "~reset"
_LOOK_SECONDS = 0.05  # between looks at the keyboard and the board
_SAVE_SECONDS = 0.5
_HANDOVER_SECONDS = 0.15  # of the board's own
_STOP_SECONDS = 2.0  # of the board's own, for its program to save

_PICO = hdcast_boards.load("pico")
assert _PICO.flash_start and _PICO.flash_bytes and _PICO.filesystem_start
_FLASH_START, _FLASH_BYTES = _PICO.flash_start, _PICO.flash_bytes
_FILES_AT = _PICO.filesystem_start - _FLASH_START


class FlashFile:
    """A copy of the whole flash. Each one written is what a power cut would have left."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(os.path.realpath(path))
        self._name, self._saved = path, b""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two boards on one file would each undo what the other had learned."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = self.path.with_name(f".{self.path.name}.lock")
        with open(lock, "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise HdcastError(
                    f"another emulated Pico is using {self._name}; stop it, or name another --flash"
                ) from error
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)

    def read_files(self) -> bytes | None:
        """The filesystem's part of the flash, if one has been kept."""
        size = self.path.stat().st_size if self.path.exists() else 0
        if not size:
            return None
        is_whole = size == _FLASH_BYTES and self.path.is_file()
        files = self.path.read_bytes()[_FILES_AT:] if is_whole else b""
        first_blocks = files[: 2 * SECTOR]
        if not (b"littlefs" in first_blocks or first_blocks == ERASED * 2 * SECTOR):
            raise HdcastError(
                f"{self._name} exists and is not the flash of a Pico; name another --flash"
            )
        return files

    def save(self, flash: bytes) -> None:
        if flash != self._saved:
            write_atomically(self.path, flash)
            self._saved = flash


class EmulatedBoard:
    """A running Pico, and the terminal that it has whenever no program has its port open."""

    def __init__(self, firmware: Image, flash_path: PathLike | None) -> None:
        flash = firmware.read(_FLASH_START, _FLASH_BYTES)
        self._file = FlashFile(flash_path) if flash_path is not None else None
        with ExitStack() as resources:
            if self._file:
                resources.enter_context(self._file.locked())
                # As on a board, new firmware leaves the files alone.
                flash = flash[:_FILES_AT] + (self._file.read_files() or flash[_FILES_AT:])
                self._file.save(flash)
            self.pico = resources.enter_context(Pico(flash))
            self._resources = resources.pop_all()

    def converse(self, show: Callable[[str], None], stopped: Callable[[], bool]) -> None:
        """Pass lines from standard input to the board, and `show` its own, until `stopped`."""
        typed, printed, saved_at = b"", b"", time.monotonic()
        waiting: deque[bytes] = deque()
        keyboard = [sys.stdin.fileno()] if sys.stdin else []
        while not stopped():
            if not self.pico.running:
                raise HdcastError("the emulator has failed on this firmware or program")
            listening = [keys for keys in keyboard if not _belongs_to_the_shell(keys)]
            for keys in select.select(listening, [], [], _LOOK_SECONDS)[0]:
                if not (data := os.read(keys, 4096)):
                    keyboard, data = [], b"\n" * bool(typed)
                *lines, typed = (typed + data).split(b"\n")
                waiting += lines
            while waiting and self._type(waiting[0].rstrip(b"\r")):
                waiting.popleft()
            *lines, printed = (printed + self.pico.usb.read_all()).split(b"\n")
            if not self._is_ours():
                lines, printed = [], b""
            for line in lines:
                show(line.rstrip(b"\r").decode(errors="replace"))
            self.pico.uart.read_all()  # nobody is listening
            if self._file and time.monotonic() - saved_at > _SAVE_SECONDS:
                self._file.save(self.pico.flash())
                saved_at = time.monotonic()

    def close(self) -> None:
        """Interrupt the board's program, at which a server saves, and then keep the flash."""
        with self._resources:
            if not (self._file and self.pico.running):
                return
            self.pico.usb.take_over()
            self.pico.usb.write(b"\x03\x02")
            deadline = self.pico.seconds + _STOP_SECONDS
            while self.pico.running and self.pico.seconds < deadline:
                with suppress(TimeoutError):
                    self.pico.usb.read_until(b">>> ", _LOOK_SECONDS)
                    break
            self._file.save(self.pico.flash())

    def _is_ours(self) -> bool:
        """Whether the port is free, and the board has finished answering whoever had it."""
        return self.pico.seconds - self.pico.usb.used_at > _HANDOVER_SECONDS

    def _type(self, line: bytes) -> bool:
        """False if the line has to wait, because it would garble what a program is sending."""
        if line.strip() == RESET.encode():
            self.pico.power_cycle()
        elif not self._is_ours():
            return False
        else:
            self.pico.usb.write(line + b"\r")
        return True


def _belongs_to_the_shell(descriptor: int) -> bool:
    """Reading the terminal from the background would suspend this process."""
    try:
        return os.tcgetpgrp(descriptor) != os.getpgrp()
    except OSError:
        return False
