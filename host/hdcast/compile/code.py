"""A model as a module, a header or a library."""

import json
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


def _binding(model: Model, name: str, board: Board, form: str) -> python_module.Binding:
    if form == "ctypes":
        return python_module.ctypes_binding(model, name, model.identity)
    if form == "viper":
        return python_module.viper_binding(model, board.word_bits)
    if board.runs_native:
        return python_module.native_binding(model, machine_code(model))
    raise HdcastError(f"native code is for ARM boards, not {board.title}; use --format viper")


def _module(model: Model, name: str, board: Board, form: str, tail: bool) -> tuple[str, bytes]:
    """The source and, if it may have a `tail`, the bytes that must follow it once compiled."""

    def generate() -> str:
        binding = _binding(model, name, board, form)
        after = python_module.tail(model, binding) if tail else b""
        source = python_module.module(model, name, model.identity, binding, after)
        return json.dumps([source, after.hex()])

    what = form, check_name(name), board.word_bits, board.runs_native, tail
    source, after = json.loads(remembered(what, model, generate))
    return source, bytes.fromhex(after)


def module_source(model: Model, name: str, board: Board, form: str) -> str:
    return _module(model, name, board, form, tail=False)[0]


def module_binary(model: Model, name: str, board: Board, form: str) -> bytes:
    if board.mpy_arch is None:
        raise HdcastError(f"{board.title} runs CPython, not MicroPython; choose another --board")
    source, tail = _module(model, name, board, form, tail=True)
    return compile_mpy(source, name, board.mpy_arch) + tail
