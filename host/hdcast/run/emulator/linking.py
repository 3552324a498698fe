"""The machine code of an exported kernel, placed at addresses from which it can be called."""

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from elftools.elf.elffile import ELFFile

from hdcast.compile.code import c_header, module_binary
from hdcast.compile.thumb import NO_DIVISION
from hdcast.compile.toolchain import compile_c
from hdcast.model import Model
from hdcast.run.emulator.chip import FLASH_START
from hdcast.run.emulator.mpy import CompiledModule, Kind, Tag, read_mpy
from hdcast_boards import Board

NAME = "model"
KERNEL_AT = FLASH_START + 0x10_0000

_BULK_AT = KERNEL_AT + 256  # beyond the few instructions that call into it
_THUMB = 1
_RETURN, _BREAK = b"\x70\x47", b"\xff\xbe"
_HELPERS = 128  # more than MicroPython's table of runtime functions holds
_CONVERSIONS = (3, 4)  # the entries that turn objects into machine words and back

_C_ENTRY = f"""
__attribute__((used, retain)) void start({NAME}_state *state) {{ {NAME}_init(state); }}
int32_t entry({NAME}_state *state, int32_t reading) {{ return {NAME}_step_fixed(state, reading); }}
"""


@dataclass(frozen=True)
class Linked:
    """Segments of memory by address, and where to call. Viper code also needs its function."""

    segments: dict[int, bytes]
    entry: int
    function_object: int = 0
    after_state: bytes = b""

    @property
    def size(self) -> int:
        return sum(map(len, self.segments.values()))


def link_kernel(model: Model, board: Board, form: str) -> Linked:
    """The very code that `export` writes in this form: "viper", "native" or "c"."""
    if form == "c":
        return link_c(c_header(model, NAME) + _C_ENTRY, board)
    module = read_mpy(module_binary(model, NAME, board, form))
    if form == "native":
        segments = {KERNEL_AT: module.last(Kind.ASSEMBLY), _BULK_AT: module.tail}
        return Linked(segments, KERNEL_AT | _THUMB, after_state=struct.pack("<I", _BULK_AT))
    return link_viper(module)


def link_c(
    source: str,
    board: Board,
    address: int = KERNEL_AT,
    runtime: bool = False,
    extra_flags: Sequence[str] = (),
) -> Linked:
    """Compile the function `entry` with -O2; `runtime` adds the compiler's helper routines."""
    flags = ["-target", board.c_target, f"-mcpu={board.c_cpu}", "-O2", "-ffreestanding", "-static"]
    flags += [
        "-fno-stack-protector",
        "-fomit-frame-pointer",
        "-fno-unwind-tables",
        "-s",
        *NO_DIVISION,
    ]
    flags += ["-Wl,-e,entry", f"-Wl,--image-base={address:#x}", *([] if runtime else ["-nostdlib"])]
    elf = ELFFile(io.BytesIO(compile_c(source, [*flags, *extra_flags])))
    loaded = (section for section in elf.iter_sections() if section["sh_addr"])
    return Linked({section["sh_addr"]: section.data() for section in loaded}, elf["e_entry"])


def link_viper(module: CompiledModule) -> Linked:
    """Stand in for the little of MicroPython that a viper kernel touches.

    An object is its own machine word here, so conversions do nothing. Any other call into the
    runtime would be a fault of the generator, and stops at a breakpoint.
    """
    memory = bytearray()

    def place(data: bytes) -> int:
        memory.extend(bytes(-len(memory) % 16))  # as MicroPython's heap aligns
        memory.extend(data)
        return KERNEL_AT + len(memory) - len(data)

    def place_words(*words: int) -> int:
        return place(struct.pack(f"<{len(words)}I", *words))

    identity, trap = place(_RETURN) | _THUMB, place(_BREAK) | _THUMB
    helpers = place_words(*(identity if i in _CONVERSIONS else trap for i in range(_HELPERS)))
    constants = [
        helpers if constant.tag == Tag.FUNCTION_TABLE else place(constant.data)
        for constant in module.constants
    ]
    context = place_words(0, 0, 0, place_words(*constants))
    function_object = place_words(0, context)
    entry = place(module.last(Kind.VIPER)) | _THUMB
    return Linked({KERNEL_AT: bytes(memory)}, entry, function_object)
