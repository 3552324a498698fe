"""Any ARM core under unicorn: about 25 times faster than rp2040py, but blind to cycles."""

import unicorn
from unicorn import arm64_const, arm_const

import hdcast_boards
from hdcast.run.emulator.bare import FLASH_BYTES
from hdcast.run.emulator.chip import FLASH_START, RAM_BYTES, RAM_START, STOPWATCH

_EXIT_AT = FLASH_START + FLASH_BYTES - 4
_TRANSLATED_BYTES = 64 << 20  # unicorn would reserve a gigabyte
_CORES = {
    "Cortex-M0+": (unicorn.UC_MODE_THUMB, arm_const.UC_CPU_ARM_CORTEX_M0),
    "Cortex-M33": (unicorn.UC_MODE_THUMB, arm_const.UC_CPU_ARM_CORTEX_M33),
    "ARM1176": (unicorn.UC_MODE_ARM, arm_const.UC_CPU_ARM_1176),
}


class UnicornMachine:
    """A `Machine` with the named board's instruction set. A stray access raises `UcError`."""

    def __init__(self, board: str) -> None:
        self.board = hdcast_boards.load(board)
        if self.board.word_bits == 64:
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
            self._cpu.reg_write(arm64_const.UC_ARM64_REG_CPACR_EL1, 3 << 20)  # vector unit on
            self._stack, self._link = arm64_const.UC_ARM64_REG_SP, arm64_const.UC_ARM64_REG_LR
        else:
            mode, model = _CORES[self.board.core]
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, mode)
            self._cpu.ctl_set_cpu_model(model)
            self._stack, self._link = arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_LR
        self._cpu.ctl_set_tcg_buffer_size(_TRANSLATED_BYTES)  # type: ignore[attr-defined]
        for start, size in ((FLASH_START, FLASH_BYTES), (RAM_START, RAM_BYTES), (STOPWATCH, 4096)):
            self._cpu.mem_map(start, size)

    def write(self, address: int, data: bytes) -> None:
        self._cpu.mem_write(address, data)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._cpu.mem_read(address, size))

    def call(self, entry: int) -> list[int]:
        self._cpu.reg_write(self._stack, RAM_START + RAM_BYTES)
        self._cpu.reg_write(self._link, _EXIT_AT | entry & 1)
        self._cpu.emu_start(entry, _EXIT_AT)
        return []
