"""What a model costs on a board: RAM, flash and cycles, taken from the code that export writes."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial

import hdcast_boards
from hdcast.compile.code import module_binary
from hdcast.compile.remembering import remembered
from hdcast.cost.cycles import Cycles
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.run.emulator.bare import Words
from hdcast.run.emulator.linking import NAME, link_kernel
from hdcast.run.emulator.mpy import Constant, Tag, read_mpy
from hdcast_boards import Board
from hdcast_codegen.python_module import passing_bytes

_HEAP_BLOCK = 16
_FUNCTION_BYTES = 16  # these two are fitted to the heap that the firmware reports
_NAME_BYTES = 12


@dataclass(frozen=True)
class Size:
    """Bytes. MicroPython loads code and tables into RAM; C leaves them in flash.

    For C they are those of a program that calls `init` and `step_fixed`.
    """

    ram: int
    flash: int


@dataclass(frozen=True)
class Cost:
    ram: int
    flash: int
    mean_cycles: float | None = None
    worst_cycles: int | None = None
    skipped_period_cycles: int | None = None


def forms(board: Board) -> tuple[str, ...]:
    if board.mpy_arch is None:
        return ("c",)
    return ("viper", "native", "c") if board.runs_native else ("viper", "c")


def size(model: Model, board: Board, form: str) -> Size:
    if form not in ("viper", "native") or board.mpy_arch is None:
        return Size(model.state.nbytes, link_kernel(model, board, "c").size)
    binary = module_binary(model, NAME, board, form)
    module = read_mpy(binary)
    ram = _on_heap(model.state.nbytes)
    if module.tail:
        ram += _on_heap(len(module.tail) - passing_bytes(model))
    ram += sum(_on_heap(len(code)) + _FUNCTION_BYTES for _, code in module.functions)
    ram += sum(len(name) + _NAME_BYTES for name in module.names if name)
    ram += sum(map(_constant_bytes, module.constants))
    return Size(ram, len(binary))


def footprint(model: Model, board: Board) -> dict[str, Size]:
    """The size of each form that the board can run."""
    with ThreadPoolExecutor() as pool:  # each form waits for a compiler
        return dict(
            zip(forms(board), pool.map(partial(size, model, board), forms(board)), strict=True)
        )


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
    return Cycles(model, form, rows, frozen)


def measure(model: Model, board: Board) -> dict[str, Cost]:
    """Size and cycles of each form. Only the Cortex-M0+ has an emulator that counts cycles."""
    what = "costs", board, model.notes
    text = remembered(what, model, lambda: json.dumps(_measured(model, board), default=asdict))
    return {form: Cost(**cost) for form, cost in json.loads(text).items()}


def _measured(model: Model, board: Board) -> dict[str, Cost]:
    sizes = footprint(model, board)
    costs = {form: Cost(needed.ram, needed.flash) for form, needed in sizes.items()}
    fitting = [form for form, needed in sizes.items() if needed.ram <= board.usable_ram]
    if fitting and board.core == hdcast_boards.load("pico").core:
        guide = Cycles(model, "c")
        for form in fitting:
            step = guide if form == "c" else Cycles(model, form, guide=guide)
            needed = sizes[form]
            costs[form] = Cost(needed.ram, needed.flash, step.mean, step.worst, step.skipped_period)
    return costs


def _remedy(model: Model, board: Board, form: str) -> str:
    factors = ((len(model.series) > 1, "fewer series"), (model.horizon > 1, "a shorter --horizon"))
    smaller = [advice for applies, advice in factors if applies] + ["fewer --dimensions"]
    last = "a shorter --window" if model.preset else f"--max-ram {board.usable_ram}"
    remedy = f"train with {' or '.join(smaller)}, or with {last}"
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
