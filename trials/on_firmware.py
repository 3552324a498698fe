"""Measuring an exported module inside stock MicroPython on the emulated Pico."""

import numpy as np
from numpy.typing import NDArray

import hdcast_boards
from hdcast.compile.code import module_binary
from hdcast.files import PathLike
from hdcast.model import Model
from hdcast.run.emulator.bare import Words
from hdcast.run.emulator.firmware import Pico

_SETUP = """
import model as module
from array import array
model = module.Model()
row = array("i", range(module.OUTPUTS_AT + 1))
file = open("rows", "rb")
"""
_NEXT_ROW = """
model.words[: module.OUTPUTS_AT] = row[:-1]
q = row[-1]
reading = model.from_fixed(q)
model.step_fixed  # the lines above may have evicted it from MicroPython's cache of names
"""


def _boot(image: PathLike, model: Model, form: str, rows: bytes = b"") -> Pico:
    module = module_binary(model, "model", hdcast_boards.load("pico"), form)
    return Pico(image, {"model.mpy": module, "rows": rows})


def step_cycles(
    image: PathLike, model: Model, form: str, rows: Words, call: str = "model.step_fixed(q)"
) -> NDArray[np.int64]:
    """The cycles of `call` for each row. The reading is in `q`, and as a float in `reading`."""
    with _boot(image, model, form, rows.astype("<i4").tobytes()) as pico:
        return np.array(pico.cycles(call, _SETUP, "while file.readinto(row)", _NEXT_ROW))


def start_cycles(image: PathLike, model: Model, form: str) -> tuple[int, int]:
    """The cycles of the import, and of making a `Model`."""
    with _boot(image, model, form) as pico:
        return pico.cycles("import model")[0], pico.cycles("model.Model()", "import model")[0]


def heap_bytes(image: PathLike, model: Model, form: str) -> int:
    """What the module and one `Model` keep allocated."""
    program = """
        import gc
        gc.collect()
        before = gc.mem_alloc()
        import model
        instance = model.Model()
        gc.collect()
        print(gc.mem_alloc() - before)
    """
    with _boot(image, model, form) as pico:
        return int(pico.run(program))


def allocated_bytes(image: PathLike, model: Model, form: str, rows: Words) -> int:
    """What `step_fixed` takes from the heap over all the rows."""
    program = """
import gc
at = before = allocated = None
gc.disable()
before = gc.mem_alloc()
while file.readinto(row):
    for at in range(module.OUTPUTS_AT):
        model.words[at] = row[at]
    model.step_fixed(row[-1])
allocated = gc.mem_alloc() - before
print(allocated)
"""
    with _boot(image, model, form, rows.astype("<i4").tobytes()) as pico:
        return int(pico.run(_SETUP + program, timeout=3600))
