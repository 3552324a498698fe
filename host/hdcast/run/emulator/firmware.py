"""An emulated Pico that boots a flash image, such as stock MicroPython, in a thread.

with Pico("RPI_PICO.uf2", {"traffic.mpy": module}) as pico:
    pico.run("import traffic; print(traffic.HORIZON)")
    subprocess.run(["mpremote", "connect", pico.port, "ls"])
"""

import io
import os
import queue
import select
import textwrap
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path, PurePosixPath
from typing import Self, TypeVar

from intelhex import IntelHex
from littlefs import LittleFS, UserContext
from rp2040py.device.load_flash import load_uf2
from rp2040py.usb.cdc import USBCDC

import hdcast_boards
from hdcast.files import PathLike
from hdcast.run.emulator.chip import FLASH_START, STOPWATCH, Chip
from hdcast.run.emulator.wire import Wire
from hdcast_codegen.images import SECTOR, littlefs_sectors

_SLICE_SECONDS = 0.005  # of emulated time, between looks at whether the guest is asleep
_UART_FIFO = 32
_T = TypeVar("_T")

_TIMED = """\
def _timed():
    from machine import disable_irq, enable_irq, mem32 as _mem32
{setup}
    _irq = disable_irq()
    try:
        _mem32[{stopwatch}] = 0
        _mem32[{stopwatch}] = 0
        {loop}:
{before}
            _mem32[{stopwatch}] = 0
{code}
            _mem32[{stopwatch}] = 0
    finally:
        enable_irq(_irq)
_timed()
"""


class GuestError(RuntimeError):
    """Code on the emulated board raised; the message is its traceback."""


class _UsbHost:
    """A USB host that, like a real one, answers the board's read only once it has bytes."""

    def __init__(self, chip: Chip, wire: Wire) -> None:
        self._controller, self._wire = chip.rp2040.usb_ctrl, wire
        self._read: tuple[int, int] | None = None
        self._connected = False
        cdc = USBCDC(self._controller)
        cdc.on_serial_data = wire.give_from_board
        cdc.on_device_connected = self._on_connected
        self._control_read = self._controller.on_endpoint_read
        self._forget_enumeration = self._controller.on_reset
        self._controller.on_endpoint_read = self._on_read
        self._controller.on_reset = self._on_reset

    def feed(self) -> bool:
        if self._read is None or not self._connected:
            return False
        endpoint, size = self._read
        data = self._wire.take_for_board(size)
        if data:
            self._read = None
            self._controller.endpoint_read_done(endpoint, data)
        return bool(data)

    def _on_connected(self) -> None:
        self._connected = True

    def _on_read(self, endpoint: int, size: int) -> None:
        if endpoint == 0:
            self._control_read(endpoint, size)
        else:
            self._read = endpoint, size
            self.feed()

    def _on_reset(self) -> None:
        self._read, self._connected = None, False
        self._forget_enumeration()


class Pico:
    """A running board. `usb` and `uart` (UART0) are its wires, and both survive a reset.

    `image` is a .uf2 or .hex file, or the raw bytes of flash. `files` replaces the filesystem.
    While the guest sleeps, its clock runs at most `idle_speed` times as fast as the host's.
    """

    def __init__(
        self,
        image: PathLike | bytes,
        files: Mapping[str, bytes | str] | None = None,
        idle_speed: float = 1,
    ) -> None:
        self.chip = Chip()
        self.idle_speed = idle_speed
        self._board = hdcast_boards.load("pico")
        self._load(image)
        if files is not None:
            self._format(files)
        self._wake_reader, self._wake_writer = os.pipe()
        self.usb, self.uart = Wire(self._wake), Wire(self._wake)
        self.port = self.usb.port
        self._usb_host = _UsbHost(self.chip, self.usb)
        self.chip.rp2040.uart[0].on_byte = lambda byte: self.uart.give_from_board(bytes([byte]))
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._open = True
        self.chip.restart()
        self._thread = threading.Thread(target=self._execute, name="pico", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._open:
            self._open = False
            self._wake()
            self._thread.join()
            self.usb.close()
            self.uart.close()
            os.close(self._wake_reader)
            os.close(self._wake_writer)

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    @property
    def seconds(self) -> float:
        """How long the board has run, by its own clock."""
        return self.chip.clock.nanos / 1e9

    def run(self, code: str, timeout: float = 300) -> str:
        """Interrupt the board, run `code` in the raw REPL and return what it printed.

        Globals persist from one call to the next. No other program may have `port` open.
        """
        self._enter_raw_repl(timeout)
        self.usb.write(textwrap.dedent(code).encode() + b"\n\x04")
        self.usb.read_until(b"OK", timeout)
        printed = self.usb.read_until(b"\x04", timeout)[:-1]
        traceback = self.usb.read_until(b"\x04>", timeout)[:-2]
        if traceback:
            raise GuestError((printed[-1000:] + traceback).decode(errors="replace"))
        return printed.decode().replace("\r\n", "\n")

    def cycles(
        self, code: str, setup: str = "", loop: str = "for _ in (0,)", before: str = ""
    ) -> list[int]:
        """The exact cycles that `code` takes on each pass of `loop`, with interrupts off.

        `setup` runs once, in the same function, and `before` runs untimed on each pass.
        """

        def block(text: str, depth: int) -> str:
            return textwrap.indent(textwrap.dedent(text), "    " * depth)

        self.chip.marks.clear()
        parts = {"setup": block(setup, 1), "before": block(before, 3), "code": block(code, 3)}
        self.run(_TIMED.format(stopwatch=STOPWATCH, loop=loop, **parts), timeout=3600)
        marks = self.chip.marks
        empty, *spans = (end - start for start, end in zip(marks[::2], marks[1::2], strict=True))
        return [span - empty for span in spans]

    def power_cycle(self) -> None:
        """Cut the power wherever the guest is, and boot again from the same flash."""

        def cut() -> None:
            self.chip.restart()
            for wire in (self.usb, self.uart):
                wire.take_for_board(1 << 30)
                wire.read_all()

        self._between_slices(cut)

    def flash(self) -> bytes:
        """A copy of the whole flash, from which another `Pico` can boot."""
        size = self._board.flash_bytes or 0
        return self._between_slices(lambda: bytes(self.chip.memory(FLASH_START, size)))

    def files(self) -> dict[str, bytes]:
        """Every file now on the board, read from a copy of its flash."""
        copy = self._between_slices(lambda: bytearray(self._filesystem()))
        blocks = len(copy) // SECTOR
        filesystem = LittleFS(
            UserContext(buffer=copy), False, block_size=SECTOR, block_count=blocks
        )
        filesystem.mount()
        found = {}
        for folder, _, names in filesystem.walk("/"):
            for path in (str(PurePosixPath(folder, name)) for name in names):
                with filesystem.open(path, "rb") as file:
                    found[path.lstrip("/")] = file.read()
        return found

    def _load(self, image: PathLike | bytes) -> None:
        if isinstance(image, bytes):
            self.chip.memory(FLASH_START, len(image))[:] = image
        elif Path(image).suffix == ".hex":
            records = IntelHex(io.StringIO(Path(image).read_text(encoding="ascii")))
            self._load(records.tobinstr(start=FLASH_START))
        else:
            load_uf2(Path(image), self.chip.rp2040)

    def _filesystem(self) -> memoryview:
        start, size = self._board.filesystem_start, self._board.filesystem_bytes
        assert start is not None and size is not None
        return self.chip.memory(start, size)

    def _format(self, files: Mapping[str, bytes | str]) -> None:
        flash = self._filesystem()
        encoded = {name: d.encode() if isinstance(d, str) else d for name, d in files.items()}
        for offset, sector in littlefs_sectors(encoded, len(flash)).items():
            flash[offset : offset + len(sector)] = sector

    def _enter_raw_repl(self, timeout: float) -> None:
        # Ctrl-C stops a running program, which may swallow the Ctrl-A that follows: try again.
        for _ in range(max(1, int(timeout / 2))):
            self.usb.write(b"\r\x03\x01")
            try:
                self.usb.read_until(b"raw REPL; CTRL-B to exit\r\n>", 2)
            except TimeoutError:
                continue
            return
        raise TimeoutError("the board did not enter the raw REPL")

    def _wake(self) -> None:
        os.write(self._wake_writer, b".")

    def _between_slices(self, job: Callable[[], _T]) -> _T:
        result: Future[_T] = Future()
        self._jobs.put(lambda: result.set_result(job()))
        self._wake()
        return result.result(timeout=60)

    def _feed_uart(self) -> bool:
        uart = self.chip.rp2040.uart[0]
        room = _UART_FIFO - uart.rx_fifo.item_count if uart.enabled else 0
        data = self.uart.take_for_board(room)
        for byte in data:
            uart.feed_byte(byte)
        return bool(data)

    def _execute(self) -> None:
        def end_slice() -> None:
            self.chip.stop()
            alarm.schedule(_SLICE_SECONDS * 1e9)

        alarm = self.chip.clock.create_alarm(end_slice)
        end_slice()
        while self._open:
            while not self._jobs.empty():
                self._jobs.get()()
            self.chip.run_briefly()
            ports = self.usb.exchange(self.seconds) + self.uart.exchange(self.seconds)
            fed = self._usb_host.feed() | self._feed_uart()
            asleep = self.chip.rp2040.core.waiting and not fed
            pause = _SLICE_SECONDS / self.idle_speed if asleep else 0
            if self._wake_reader in select.select([self._wake_reader, *ports], [], [], pause)[0]:
                os.read(self._wake_reader, 4096)
