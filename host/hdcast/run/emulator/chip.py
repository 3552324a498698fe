"""The RP2040 of rp2040py, set up for speed and with a stopwatch that the guest can press."""

import operator
from functools import partial
from typing import Any, cast

from rp2040py.device.bootrom import BOOTROM_B1
from rp2040py.execute_batch import execute_batch
from rp2040py.peripherals.peripheral import BasePeripheral
from rp2040py.peripherals.uart import UARTIMSC, UARTRXINTR
from rp2040py.rp2040 import RP2040

FLASH_START = 0x1000_0000
RAM_START = 0x2000_0000
RAM_BYTES = 264 * 1024
# Unmapped on silicon, and a small integer in MicroPython. A store here records the cycle count.
STOPWATCH = 0x3000_0000

_INSTRUCTIONS_A_TICK = 32  # timers see the clock this coarsely; cycle counts stay exact


class _Stopwatch(BasePeripheral):
    def __init__(self, mcu: Any, marks: list[int]) -> None:
        super().__init__(mcu, "STOPWATCH")
        self._core, self._marks = mcu.core, marks

    def write_uint32_atomic(self, offset: int, value: int, atomic_type: int) -> None:
        self._marks.append(self._core.cycles)


class _Log:
    """Keeps the last complaint about a stray access, without the cost of printing it."""

    def __init__(self) -> None:
        self.last_warning: str | None = None

    def debug(self, component_name: str, message: str) -> None:
        """Routine messages are dropped."""

    info = debug

    def warning(self, component_name: str, message: str) -> None:
        self.last_warning = message

    error = warning


def _interrupt_on_receiving(uart: Any) -> None:
    """Replaces rp2040py's transmit interrupt, which cannot be cleared and hangs MicroPython."""
    waiting = not uart.rx_fifo.empty and uart.read_uint32(UARTIMSC) & UARTRXINTR
    uart.rp2040.set_interrupt(uart.irq, bool(waiting))


class Chip:
    """One Cortex-M0+ core with memory, boot ROM and peripherals, apart from PIO."""

    def __init__(self) -> None:
        # rp2040py's instruction loop reads the attributes rp2040, clock and stopped.
        self.rp2040 = cast(Any, RP2040())
        self.clock = self.rp2040.clock
        self.stopped = False
        self.marks: list[int] = []
        self.log = self.rp2040.logger = _Log()
        self.rp2040.load_bootrom(BOOTROM_B1)
        self.rp2040.peripherals[STOPWATCH >> 12] = _Stopwatch(self.rp2040, self.marks)
        self.rp2040.on_break = lambda code: self.stop()
        self.rp2040.watchdog.on_watchdog_trigger = lambda: self.restart(by_watchdog=True)
        # Both would cost a trip through Python: one for each call, the other for each instruction.
        self.rp2040.core.bl_taken = operator.is_
        self._pio, self.rp2040.pio = self.rp2040.pio, ()
        for uart in self.rp2040.uart:
            uart.check_interrupts = partial(_interrupt_on_receiving, uart)

    def stop(self) -> None:
        self.stopped = True

    def run_briefly(self) -> None:
        """Execute until `stop` is called, a breakpoint is reached or some milliseconds pass."""
        self.stopped = False
        execute_batch(cast(Any, self), _INSTRUCTIONS_A_TICK)

    def restart(self, by_watchdog: bool = False) -> None:
        """Reset the chip and boot from flash, which keeps its contents."""
        self.rp2040.pio = self._pio
        self.rp2040.enter_reset(from_watchdog=by_watchdog)
        self.rp2040.pio = ()
        if not by_watchdog:
            self.rp2040.watchdog.reset()
            self.rp2040.sram[:] = bytes(RAM_BYTES)
        self.rp2040.leave_reset()

    def memory(self, address: int, size: int) -> memoryview:
        """A live view of flash or RAM."""
        in_ram = address >= RAM_START
        offset = address - (RAM_START if in_ram else FLASH_START)
        return (self.rp2040.sram if in_ram else self.rp2040.flash)[offset : offset + size]
