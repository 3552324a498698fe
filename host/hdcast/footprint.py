"""What a model costs on a board: RAM, flash and cycles, taken from the code that export writes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import hdcast_boards
from hdcast.emulator.bare import Words, emulate
from hdcast.emulator.linking import NAME, link_kernel
from hdcast.emulator.mpy import Constant, Tag, read_mpy
from hdcast.errors import HdcastError
from hdcast.exporting import module_binary
from hdcast.model import Model
from hdcast_boards import Board
from hdcast_firmware.kernel.frame import (
    FROZEN_AT,
    INPUTS_AT,
    LIMIT,
    MISSING,
    SERIES_AT,
    TIME_AT,
    TIME_WRAP,
)

# What stock MicroPython 1.25 spends around the kernel in `model.step_fixed(q)`: the method lookup,
# the call and the conversions. tests/test_footprint.py measures it again.
_CALL_CYCLES = {"viper": 1571, "native": 1504, "c": 0}
_HEAP_BLOCK = 16
_FUNCTION_BYTES = 16  # these two are fitted to the heap that the firmware reports
_NAME_BYTES = 12
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Size:
    """Bytes. MicroPython loads code and tables into RAM; C leaves them in flash."""

    ram: int
    flash: int


@dataclass(frozen=True)
class Cycles:
    """Of one `step_fixed` on a Cortex-M0+.

    `worst` is the slowest step seen on typical rows, spikes, missing readings and a restart.
    A reading that follows a gap also pays for the skipped periods: `gap` is the slowest of those.
    """

    mean: float
    worst: int
    gap: int | None


@dataclass(frozen=True)
class Cost:
    ram: int
    flash: int
    mean_cycles: float | None
    worst_cycles: int | None


def forms(board: Board) -> tuple[str, ...]:
    if board.mpy_arch is None:
        return ("c",)
    return ("viper", "native", "c") if board.mpy_arch.startswith("arm") else ("viper", "c")


def size(model: Model, board: Board, form: str) -> Size:
    if form not in ("viper", "native") or board.mpy_arch is None:
        # Flash also holds the initial state.
        return Size(model.state.nbytes, link_kernel(model, board, "c").size + model.state.nbytes)
    binary = module_binary(model, NAME, board, form)
    module = read_mpy(binary)
    ram = _on_heap(model.state.nbytes)
    ram += sum(_on_heap(len(code)) + _FUNCTION_BYTES for _, code in module.functions)
    ram += sum(len(name) + _NAME_BYTES for name in module.names if name)
    ram += sum(map(_constant_bytes, module.constants))
    return Size(ram, len(binary))


def footprint(model: Model, board: Board) -> dict[str, Size]:
    """The size of each form that the board can run."""
    return {form: size(model, board, form) for form in forms(board)}


def require_fit(model: Model, board: Board, form: str) -> None:
    needed = size(model, board, form)
    flash = board.flash_bytes if form == "c" else board.filesystem_bytes
    for memory, wanted, room in (
        ("RAM", needed.ram, board.usable_ram),
        ("flash", needed.flash, flash),
    ):
        if room is not None and wanted > room:
            raise HdcastError(
                f"as {form} the model needs {wanted:,} bytes of {memory}, and the {board.title} "
                f"has {room:,} for it; {_remedy(model, board, form)}"
            )


def cycles(model: Model, form: str, rows: Words | None = None, frozen: bool = False) -> Cycles:
    """Emulate `rows`, or the typical rows kept in the model, and then some rare cases."""
    typical = np.array(_sample_rows(model) if rows is None else rows, np.int32)
    typical[:, FROZEN_AT] = frozen
    kernel = emulate(model, form)

    def spent(rows: Words) -> NDArray[np.int64]:
        kernel.run(rows)
        return kernel.cycles + _CALL_CYCLES[form]

    usual = spent(typical)
    # A model whose history is empty learns nothing at first, which would flatter the mean.
    settled = usual[_cold_steps(model, typical) :]
    worst = max(usual.max(), spent(_rare_rows(model, typical)).max())
    has_clock = model.task == "forecast" and model.program.shape.ticks_per_second
    gap = int(spent(_gap_rows(model, typical)).max()) if has_clock else None
    return Cycles(float(settled.mean()), int(worst), gap)


def measure(model: Model, board: Board, rows: Words | None = None) -> dict[str, Cost]:
    """Size and cycles of each form. Only the Cortex-M0+ has an emulator that counts cycles."""
    counted = board.core == hdcast_boards.load("pico").core
    costs = {}
    for form, needed in footprint(model, board).items():
        step = cycles(model, form, rows) if counted and needed.ram <= board.usable_ram else None
        mean, worst = (step.mean, step.worst) if step else (None, None)
        costs[form] = Cost(needed.ram, needed.flash, mean, worst)
    return costs


def _sample_rows(model: Model) -> Words:
    """Rows kept in training or, for a model that has seen no data, a noisy wave."""
    if model.notes.get("sample_rows"):
        return np.array(model.notes["sample_rows"], np.int32)
    count = _SAMPLE_ROWS + model.program.shape.warm_up
    rows = np.zeros((count, INPUTS_AT + len(model.inputs) + 1), np.int32)
    noise = np.random.default_rng(0).normal(0, 50, rows[:, INPUTS_AT:].shape)
    rows[:, INPUTS_AT:] = 1000 * np.sin(np.arange(count) / 4)[:, None] + noise
    rows[:, TIME_AT] = MISSING
    return rows


def _cold_steps(model: Model, rows: Words) -> int:
    if model.task != "forecast":
        return 0
    return min(model.program.shape.warm_up + model.horizon, len(rows) // 2)


def _rare_rows(model: Model, typical: Words) -> Words:
    """Spikes, a change of level that saturates the learner, an outage and the restart after it."""
    shift = np.array([0, 1 << 13, 0, -(1 << 13), 0, *[1 << 14] * 8, *[0] * 8, *[LIMIT] * 8, 0, 0])
    outage = model.program.shape.longest_gap + 1 if model.task == "forecast" else 1
    rows = np.resize(typical[-len(shift) :], (len(shift) + outage + 2, typical.shape[1]))
    rows[:, SERIES_AT], rows[:, TIME_AT] = typical[-1, SERIES_AT], MISSING
    rows[: len(shift), -1] = (rows[: len(shift), -1] + shift).clip(-LIMIT, LIMIT)
    rows[len(shift) :, -1] = [MISSING] * outage + [0, 0]
    return rows


def _gap_rows(model: Model, typical: Words) -> Words:
    """Two readings around the longest gap that is bridged, after two that restart the clock."""
    period, longest = model.program.shape.period, model.program.shape.longest_gap
    rows = np.repeat(typical[-1:], 4, axis=0)
    rows[:, TIME_AT] = np.array([TIME_WRAP // 2, 0, period, (1 + longest) * period]) % TIME_WRAP
    return rows


def _remedy(model: Model, board: Board, form: str) -> str:
    factors = ((len(model.series) > 1, "fewer series"), (model.horizon > 1, "a shorter --horizon"))
    smaller = [advice for applies, advice in factors if applies] + ["fewer --dimensions"]
    remedy = f"train with {' or '.join(smaller)}, or with --max-ram {board.usable_ram}"
    if form != "c" and model.state.nbytes <= board.usable_ram:
        remedy += ", or export it as C"
    return remedy


def _on_heap(length: int) -> int:
    return -(-length // _HEAP_BLOCK) * _HEAP_BLOCK


def _constant_bytes(constant: Constant) -> int:
    if constant.tag == Tag.TUPLE:
        return _on_heap(8 + 4 * len(constant.items)) + sum(map(_constant_bytes, constant.items))
    if constant.tag in (Tag.STR, Tag.BYTES):
        return _HEAP_BLOCK + _on_heap(len(constant.data) + 1)
    if constant.tag == Tag.INT:
        return 0 if abs(int(constant.data)) < 1 << 30 else 2 * _HEAP_BLOCK
    return _HEAP_BLOCK if constant.data else 0
