"""A model as a module, a header or a library."""

import io
import keyword
import re
import sys

from hdcast.compile.toolchain import compile_c, compile_mpy
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.model.limits import MAX_NAME_LENGTH
from hdcast_boards import Board
from hdcast_codegen import c_header as c_header_text
from hdcast_codegen import python_module
from hdcast_codegen.generate import c_kernel

# Modules that a model of the same name would hide, or be hidden by, on a board.
BOARD_MODULES = frozenset(
    "boot main machine micropython network rp2 bluetooth framebuf neopixel onewire dht ds18x20 vfs "
    "uctypes deflate cryptolib btree mip ntptime requests".split()
)
# Otherwise clang turns the loop over skipped periods into a call of its division routine.
NO_DIVISION = ("-mllvm", "-replexitval=never")
# One section, with the entry first and nothing that depends on where it is loaded.
NATIVE_FLAGS = (
    *("-target", "thumb-freestanding-eabi", "-mcpu=cortex_m0plus", "-O2", "-g0", "-c"),
    *("-ffreestanding", "-fno-function-sections", "-fno-jump-tables", "-fno-unwind-tables"),
    *NO_DIVISION,
)
NATIVE_ENTRY = """
int32_t step(model_state *state, int32_t reading, const model_tables_type *tables)
{
    return model_kernel(state, tables, reading);
}
"""


def check_name(name: str) -> str:
    """A name goes into C, Python and file names, so it must be a plain identifier."""
    if not re.fullmatch(rf"[A-Za-z][A-Za-z0-9_]{{0,{MAX_NAME_LENGTH - 1}}}", name):
        raise HdcastError(
            f"the name {name!r} is not an identifier; give --name up to {MAX_NAME_LENGTH} letters, "
            "digits and underscores, starting with a letter"
        )
    is_module = name in BOARD_MODULES or name in sys.stdlib_module_names
    if keyword.iskeyword(name) or is_module or name.startswith("hdcast"):
        raise HdcastError(f"the name {name!r} is taken in Python; give another with --name")
    return name


def c_header(model: Model, name: str) -> str:
    return c_header_text.header(model, check_name(name), model.identity)


def library_source(model: Model, name: str) -> str:
    """One C file for the library that the ctypes module loads.

    The identity in its symbol keeps a module from running with another model's library.
    """
    return (
        f"{c_header(model, name)}\n"
        f"int32_t {name}_library_step_{model.identity}({name}_state *state, int32_t reading)\n"
        f"{{\n    return {name}_step_fixed(state, reading);\n}}\n"
    )


def shared_library(model: Model, name: str, board: Board | None) -> bytes:
    """The kernel as a Linux library for `board`, or for this machine."""
    target = ["-target", board.c_target] if board else []
    cpu = f"-mcpu={board.c_cpu if board else 'baseline'}"
    flags = [*target, cpu, "-O2", "-s", "-shared", "-fPIC", "-nostdlib", "-ffreestanding"]
    flags.append("-fno-unwind-tables")  # on 32-bit ARM they would need a library
    return compile_c(library_source(model, name), flags)


def _machine_code(model: Model) -> bytes:
    """Thumb code for step(state, reading, tables) that runs wherever it is put."""
    from elftools.elf.elffile import ELFFile

    source = "#include <stdint.h>\n" + c_kernel(model.program, "model") + NATIVE_ENTRY
    built = ELFFile(io.BytesIO(compile_c(source, NATIVE_FLAGS)))
    code = built.get_section_by_name(".text")
    if code is None or built.get_section_by_name(".rel.text"):
        raise HdcastError("this model's machine code is not self-contained; use --format viper")
    return code.data()


def module_source(model: Model, name: str, board: Board, form: str) -> str:
    check_name(name)
    if form == "ctypes":
        binding = python_module.ctypes_binding(model, name, model.identity)
    elif form == "viper":
        binding = python_module.viper_binding(model.program, board.word_bits)
    elif board.runs_native:
        binding = python_module.native_binding(_machine_code(model), model.program.table_bytes)
    else:
        raise HdcastError(f"native code is for ARM boards, not {board.title}; use --format viper")
    return python_module.module(model, name, model.identity, binding)


def module_binary(model: Model, name: str, board: Board, form: str) -> bytes:
    if board.mpy_arch is None:
        raise HdcastError(f"{board.title} runs CPython, not MicroPython; choose another --board")
    return compile_mpy(module_source(model, name, board, form), name, board.mpy_arch)
