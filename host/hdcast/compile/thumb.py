"""A model's step and routines as blocks of Thumb code that run wherever they are put."""

import io

from hdcast.compile.toolchain import compile_c
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast_codegen import python_module
from hdcast_codegen.description import filled
from hdcast_codegen.generate import c_types, c_unit
from hdcast_codegen.simplify import Audience
from hdcast_firmware.kernel.boundary import UNCONVERTED

# Otherwise clang turns the loop over skipped periods into a call of its division routine.
NO_DIVISION = ("-mllvm", "-replexitval=never")
# With eight registers and no conditional move, a value that is kept for later, or picked without a
# branch, costs more than it saves.
_FEW_REGISTERS = (
    *("-disable-constant-hoisting", "-disable-machine-cse", "-enable-pre=false"),
    *("-phi-node-folding-threshold=0", "-two-entry-phi-node-folding-threshold=0"),
)
# A section for each function, with nothing that depends on where it is loaded.
_FLAGS = (
    *("-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0plus", "-O2", "-g0", "-c"),
    *("-ffreestanding", "-ffunction-sections", "-fno-jump-tables", "-fno-unwind-tables"),
    *("-fno-strict-aliasing", "-fomit-frame-pointer"),
    *NO_DIVISION,
    *(word for option in _FEW_REGISTERS for word in ("-mllvm", option)),
)
_STEP = """
int32_t step(model_state *state, int32_t reading, const model_tables_type *tables)
{
    return model_kernel(state, tables, reading);
}
"""


def _source(model: Model) -> str:
    parts = ["#include <stdint.h>", c_types(model.program, "model")]
    unit = c_unit(model.program, "model", Audience.COMPILER)
    for routine in python_module.board_routines(model, 32):
        prefix = "model"
        if routine.machine is not model.program:
            prefix = routine.name
            parts.append(routine.c_types(prefix))
        routine.add_to(unit, routine.name, prefix, "__attribute__((always_inline)) ")
    parts += [unit.text(), _STEP]
    sizes = {"series_count": len(model.scales), "table_bytes": len(model.program.table_bytes)}
    return "\n\n".join([*parts, filled("step_float.c.in", model, unconverted=UNCONVERTED, **sizes)])


def machine_code(model: Model) -> dict[str, bytes]:
    from elftools.elf.elffile import ELFFile

    sections = list(ELFFile(io.BytesIO(compile_c(_source(model), _FLAGS))).iter_sections())
    if any(section.name.startswith(".rel.text") for section in sections):
        raise HdcastError("this model's machine code is not self-contained; use --format viper")
    return {s.name.removeprefix(".text."): s.data() for s in sections if ".text." in s.name}
