"""Running a kernel's ARM code with no firmware, a batch of rows at a time."""

import struct
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

import hdcast_boards
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.run.emulator.chip import FLASH_START, RAM_BYTES, RAM_START, STOPWATCH, Chip
from hdcast.run.emulator.linking import KERNEL_AT, Linked, link_c, link_kernel
from hdcast_boards import Board

Words = NDArray[np.int32]

# The emulated flash is 16 MB, writable and as fast as RAM, so all but the state lives there. So
# does a state that is too large for RAM, which lets a model for a larger board be timed.
FLASH_BYTES = 0x100_0000
_JOB_AT = FLASH_START + 0xF_0000
_LARGE_STATE_AT = FLASH_START + 0x60_0000
_ROWS_AT = FLASH_START + 0xC0_0000
_OUTPUTS_AT = FLASH_START + 0xE0_0000
_BATCH_WORDS = 0x2_0000
_STACK_BYTES = 32_768  # with room for the locals that viper keeps after the state

_DRIVER = f"""
#include <stdint.h>
typedef struct {{
    uintptr_t kernel, function_object, count, inputs, outputs;
    int32_t *state, *row, *output;
}} job;
typedef int32_t c_step(int32_t *state, int32_t reading);
typedef int32_t viper_step(uintptr_t function, uintptr_t count, uintptr_t named, intptr_t *values);
#define STOPWATCH (*(volatile uintptr_t *){STOPWATCH:#x})

__attribute__((noinline)) static int32_t timed(const job *j, intptr_t *values) {{
    int32_t forecast;
    STOPWATCH = 0;
    if (j->function_object) forecast = ((viper_step *)j->kernel)(j->function_object, 2, 0, values);
    else forecast = ((c_step *)j->kernel)(j->state, (int32_t)values[1]);
    STOPWATCH = 0;
    return forecast;
}}

void entry(void) {{
    job *j = (job *){_JOB_AT:#x};
    for (; j->count; j->count--) {{
        for (uintptr_t i = 0; i < j->inputs; i++) j->state[i] = *j->row++;
        intptr_t values[2] = {{(intptr_t)j->state, *j->row++}};
        *j->output++ = timed(j, values);
        for (uintptr_t i = 0; i < j->outputs; i++) *j->output++ = j->state[j->inputs + i];
    }}
}}
"""


class Machine(Protocol):
    """A processor with the RP2040's memory map."""

    board: Board

    def write(self, address: int, data: bytes) -> None: ...
    def read(self, address: int, size: int) -> bytes: ...
    def call(self, entry: int) -> list[int]:
        """Run a function to its end; return the cycle count at each press of the stopwatch."""


class CortexM0:
    """The cycle-counting machine."""

    _EXIT_AT = _JOB_AT - 4

    def __init__(self) -> None:
        self.board = hdcast_boards.load("pico")
        self.chip = Chip()
        self.write(self._EXIT_AT, b"\x00\xbe")  # a breakpoint

    def write(self, address: int, data: bytes) -> None:
        self.chip.memory(address, len(data))[:] = data

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.chip.memory(address, size))

    def call(self, entry: int) -> list[int]:
        chip, core = self.chip, self.chip.rp2040.core
        core.sp, core.lr, core.pc = RAM_START + RAM_BYTES, self._EXIT_AT | 1, entry & ~1
        chip.marks.clear()
        chip.run_briefly()
        while not chip.stopped and not chip.log.last_warning:
            chip.run_briefly()
        if chip.log.last_warning or core.pc != self._EXIT_AT + 2:
            cause = chip.log.last_warning or "it called into MicroPython's runtime"
            raise RuntimeError(f"the ARM code faulted near {core.pc:#x}: {cause}")
        return chip.marks


class BareKernel:
    """Any linked `step(state, reading)` that reads and writes a frame at the start of its state."""

    def __init__(
        self, linked: Linked, state: Words, outputs: int, machine: Machine | None = None
    ) -> None:
        if _LARGE_STATE_AT + state.nbytes > _ROWS_AT or KERNEL_AT + linked.size > _LARGE_STATE_AT:
            raise HdcastError(
                f"the model has {state.nbytes:,} bytes of state and {linked.size:,} of code and "
                f"tables, too much for the emulated Pico; use the target sim, or a smaller model"
            )
        self._state_at = RAM_START if state.nbytes <= RAM_BYTES - _STACK_BYTES else _LARGE_STATE_AT
        self._machine = machine or CortexM0()
        self._linked, self._outputs, self._state_bytes = linked, outputs, state.nbytes
        self._driver = link_c(_DRIVER, self._machine.board, FLASH_START)
        for address, data in (self._driver.segments | linked.segments).items():
            self._machine.write(address, data)
        self.load(state)
        self.returned = np.zeros(0, np.int32)
        self._spans = np.zeros(0, np.int64)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Nothing outlives the object."""

    def load(self, state: Words) -> None:
        self._machine.write(
            self._state_at, state.astype("<i4").tobytes() + self._linked.after_state
        )

    def state(self) -> Words:
        return np.frombuffer(self._machine.read(self._state_at, self._state_bytes), "<i4").copy()

    def run(self, rows: Words) -> Words:
        """The outputs for each row. `returned` and `cycles` then describe these steps."""
        results = np.empty((len(rows), 1 + self._outputs), np.int32)
        self._spans = np.zeros(len(rows), np.int64)
        size = max(1, _BATCH_WORDS // max(rows.shape[1], results.shape[1]))
        for start in range(0, len(rows), size):
            batch = slice(start, start + size)
            self._machine.write(_ROWS_AT, rows[batch].astype("<i4").tobytes())
            self._spans[batch] = self._drive(self._linked.entry, *rows[batch].shape)
            data = self._machine.read(_OUTPUTS_AT, results[batch].nbytes)
            results[batch] = np.frombuffer(data, "<i4").reshape(-1, results.shape[1])
        self.returned = results[:, 0]
        return np.ascontiguousarray(results[:, 1:])

    @property
    def cycles(self) -> NDArray[np.int64]:
        """Of each step of the last run, from the call instruction to the return."""
        return self._spans - self._driver_cycles

    @cached_property
    def _driver_cycles(self) -> int:
        empty_at = _JOB_AT - 8
        self._machine.write(empty_at, b"\x70\x47")
        call_and_return = 5
        return int(self._drive(empty_at | 1, 1, 1)[0]) - call_and_return

    def _drive(self, entry: int, count: int, width: int) -> NDArray[np.int64]:
        job = (entry, self._linked.function_object, count, width - 1, self._outputs)
        layout = "<8Q" if self._machine.board.word_bits == 64 else "<8I"
        self._machine.write(
            _JOB_AT, struct.pack(layout, *job, self._state_at, _ROWS_AT, _OUTPUTS_AT)
        )
        marks = np.array(self._machine.call(self._driver.entry), np.int64)
        return marks[1::2] - marks[::2] if len(marks) else np.zeros(count, np.int64)


def emulate(model: Model, form: str, machine: Machine | None = None) -> BareKernel:
    """The model's exported code as a target, starting from the model's state."""
    machine = machine or CortexM0()
    linked = link_kernel(model, machine.board, form)
    return BareKernel(linked, model.state, len(model.outputs), machine)
