"""A model as a module, a header or a library."""

import keyword
import re
import sys
from functools import partial

from hdcast.compile.remembering import remembered
from hdcast.compile.thumb import machine_code
from hdcast.compile.toolchain import compile_c, compile_mpy
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.model.limits import MAX_NAME_LENGTH
from hdcast_boards import Board
from hdcast_codegen import c_header as c_header_text
from hdcast_codegen import python_module
from hdcast_codegen.description import filled

# Modules that a model of the same name would hide, or be hidden by, on a board.
BOARD_MODULES = frozenset(
    "boot main machine micropython network rp2 bluetooth framebuf neopixel onewire dht ds18x20 vfs "
    "uctypes deflate cryptolib btree mip ntptime requests".split()
)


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
    text = partial(c_header_text.header, model, check_name(name), model.identity, model.period_ms)
    return remembered(("header", name), model, text)


def library_source(model: Model, name: str) -> str:
    """One C file for the library that the ctypes module loads.

    The identity in its symbol keeps a module from running with another model's library.
    """
    return c_header(model, name) + filled("library.c.in", model, name=name, identity=model.identity)


def shared_library(model: Model, name: str, board: Board | None) -> bytes:
    """The kernel as a Linux library for `board`, or for this machine."""
    target = ["-target", board.c_target] if board else []
    cpu = f"-mcpu={board.c_cpu if board else 'baseline'}"
    flags = [*target, cpu, "-O2", "-s", "-shared", "-fPIC", "-nostdlib", "-ffreestanding"]
    flags.append("-fno-unwind-tables")  # on 32-bit ARM they would need a library
    return compile_c(library_source(model, name), flags)


def module_source(model: Model, name: str, board: Board, form: str) -> str:
    what = form, check_name(name), board.word_bits, board.runs_native
    return remembered(what, model, partial(_module_source, model, name, board, form))


def _module_source(model: Model, name: str, board: Board, form: str) -> str:
    if form == "ctypes":
        binding = python_module.ctypes_binding(model, name, model.identity)
    elif form == "viper":
        binding = python_module.viper_binding(model, board.word_bits)
    elif board.runs_native:
        binding = python_module.native_binding(model, machine_code(model))
    else:
        raise HdcastError(f"native code is for ARM boards, not {board.title}; use --format viper")
    return python_module.module(model, name, model.identity, binding)


def module_binary(model: Model, name: str, board: Board, form: str) -> bytes:
    if board.mpy_arch is None:
        raise HdcastError(f"{board.title} runs CPython, not MicroPython; choose another --board")
    return compile_mpy(module_source(model, name, board, form), name, board.mpy_arch)
