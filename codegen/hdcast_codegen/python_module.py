"""The exported Python module: one API around a kernel in viper, machine code or a C library."""

import hashlib
import inspect
import struct
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from hdcast_codegen import routines, units
from hdcast_codegen.description import Description, banner, filled
from hdcast_codegen.generate import viper_kernel
from hdcast_codegen.printer import indented
from hdcast_codegen.program import schema_text
from hdcast_codegen.routines import Routine
from hdcast_firmware.kernel import frame, queries
from hdcast_firmware.kernel.boundary import UNCONVERTED

# Up to this many bytes, a state is made from zeros, which is quick but takes twice the RAM.
_QUICK_STATE_BYTES = 32_768
_MICROPYTHON_IMPORTS = """\
# Without the u, MicroPython would first search the flash. `const` and `micropython` need no import.
from math import floor, ldexp
from uarray import array
from ustruct import unpack_from"""
_CPYTHON_IMPORTS = """\
import ctypes
import os
import platform
from array import array
from math import floor, ldexp
from struct import unpack_from

const = int"""
_SHORTCUTS_NEED = """
        self._box = array("f", _BOX)
        self._moment = array("q", (0,))
        self.intercept(None)"""
_RECORD = {"readings_taken", "readings_refused", "readings_missing", "recent_error", "recent_move"}
_SEAL_BYTES = 8
_MOST_PASSING_BYTES = 20_480  # within the room that a board keeps beside a model and its server
_LONG_BULK = 4096  # for less, opening the file again costs more than it saves
_ENCODE_CATEGORIES = """
        values = list(values)
        for at in {places}:
            values[at] = category_code(values[at], CATEGORIES[at])"""


class Binding(NamedTuple):
    """Source that defines the routines, and `_State`, an array with the method `step_fixed`."""

    imports: str
    source: str
    has_shortcuts: bool = False  # it also converts the bits of 32-bit floats
    prepare: str = ""  # lines for the end of `Model.__init__`
    spare_words: int = 0  # after the state, for the kernel's own use
    bulk: bytes = b""  # the value of `_BULK`
    holds_kernel: bool = False  # in the bulk


def _bytes_literal(data: bytes) -> str:
    lines = [repr(data[start : start + 24]) for start in range(0, len(data), 24)]
    return lines[0] if len(lines) == 1 else "\n".join(["(", *indented(lines), ")"])


def _tuple(items: Iterable[str]) -> str:
    lines = indented([item.replace("\n", "\n    ") + "," for item in items])
    return "\n".join(["(", *lines, ")"]) if lines else "()"


def _state_class(method: list[str]) -> list[str]:
    """It comes after all other machine code, which is how the emulator finds the kernel."""
    return [
        "class _State(array):",
        "    # As a method of the array, the kernel is called with no Python frame in between.",
        *indented(method),
    ]


def _float_helper(template: str, model: Description) -> list[str]:
    return [filled(template, model, unconverted=UNCONVERTED).rstrip(), "\n"]


def board_routines(model: Description, word_bits: int) -> list[Routine]:
    floats = routines.float_routines(model) if word_bits == 32 else []
    on_states = [routines.restoration(model), routines.validation(model.program)]
    return [*routines.query_routines(model.program), *on_states, *floats]


def _bulk(model: Description, first: bytes = b"") -> tuple[bytes, list[str]]:
    """The long constants that stay in RAM, and a line that names the bounds among them."""
    first += bytes(-len(first) % 4)
    line = f"_BOUNDS = memoryview(_BULK)[{len(first)}:]  # what the kernel is proved safe within"
    return first + routines.validation(model.program).machine.table_bytes, [line]


def viper_binding(model: Description, word_bits: int) -> Binding:
    program, has_shortcuts = model.program, word_bits == 32
    method, offsets, spare_words = viper_kernel(program, word_bits)
    functions = []
    for routine in board_routines(model, word_bits):
        function = routine.viper_function(word_bits)
        offsets |= function.offsets
        functions += [*function.lines, "\n"]
    if has_shortcuts:
        functions += _float_helper("floats.py.in", model) + _float_helper("step_float.py.in", model)
    bulk, parts = _bulk(model)
    lines = [
        *parts,
        f"_TABLES = const({_bytes_literal(program.table_bytes)})",
        "# Where the fields start in the state, and the tables in _TABLES.",
        *(f"{name} = const({start})" for name, start in offsets.items()),
        "\n",
        "@micropython.viper",
        "def _suits_this_machine() -> bool:",
        "    sign_bit = 1",
        f"    return (sign_bit << 31 {'<' if word_bits == 32 else '>'} 0)"
        " and ((int(ptr8(_TABLES)) | int(ptr8(_BULK))) & 3 == 0)",
        "\n",
        "if not _suits_this_machine():",
        f'    raise ImportError("needs {word_bits}-bit words and aligned tables: export again")',
        "\n",
        *functions,
        *_state_class(method),
        *["\n", "_step_fixed = _State.step_fixed"] * has_shortcuts,
    ]
    prepare = _SHORTCUTS_NEED * has_shortcuts
    return Binding(
        _MICROPYTHON_IMPORTS, "\n".join(lines), has_shortcuts, prepare, spare_words, bulk
    )


def _data_lines(data: bytes) -> list[str]:
    halfwords = np.frombuffer(data + bytes(-len(data) % 4), "<u2")
    rows = (halfwords[start : start + 10] for start in range(0, len(halfwords), 10))
    return [f"data(2, {', '.join(f'{half:#06x}' for half in row)})" for row in rows]


def _assembly(name: str, arguments: int, body: list[str]) -> list[str]:
    registers = ", ".join(f"r{number}" for number in range(arguments))
    return ["@micropython.asm_thumb", f"def {name}({registers}) -> int:", *indented(body)]


def _loading(register: str, value: int) -> list[str]:
    """ARMv6-M takes a constant a byte at a time."""
    first, *rest = value.to_bytes(max(-(-value.bit_length() // 8), 1), "big")
    steps = ([f"lsl({register}, {register}, 8)", f"add({register}, {byte})"] for byte in rest)
    return [f"mov({register}, {first})", *(line for step in steps for line in step)]


def native_binding(model: Description, code: Mapping[str, bytes]) -> Binding:
    """`code` has position-independent Thumb by name: each routine, and the two steps.

    The bulk starts with the tables and the kernel, and the word after the state has its address.
    """
    tables, words = model.program.table_bytes, model.program.state_words
    bulk, lines = _bulk(model, tables + code["step"])
    lines += ["\n", *_assembly("_address", 1, ["nop()"]), "\n", "if _address(_BULK) & 3:"]
    lines += ['    raise ImportError("needs aligned tables: import it from a file")', "\n"]
    arguments = {each.name: each.argument_count for each in board_routines(model, 32)}
    for name, count in {**arguments, "step_float": 3}.items():
        body = ["bl(code)", "bl(end)", "align(4)", "label(code)", *_data_lines(code[name])]
        lines += [*_assembly(f"_{name}", count, [*body, "label(end)"]), "\n"]
    body = [
        *_loading("r2", 4 * words),
        "add(r2, r2, r0)",
        "ldr(r2, [r2, 0])  # the tables",
        *_loading("r3", len(tables) + 1),
        "add(r3, r3, r2)",
        "data(2, 0x4798)  # blx r3",
    ]
    lines += _float_helper("floats.py.in", model) + _state_class(_assembly("step_fixed", 2, body))
    prepare = _SHORTCUTS_NEED + "\n        state[STATE_WORDS] = _address(_BULK)"
    return Binding(_MICROPYTHON_IMPORTS, "\n".join(lines), True, prepare, 1, bulk, True)


def ctypes_binding(model: Description, name: str, identity: int) -> Binding:
    source = filled("ctypes.py.in", model, name=name, identity=identity)
    return Binding(_CPYTHON_IMPORTS, "\n" + source.rstrip())


def _units_source(has_categories: bool) -> str:
    for_categories = [units.category_name, units.plain_number, units.category_code]
    functions = [
        units.to_fixed,
        units.to_ticks,
        units.recent_mean,
        *for_categories * has_categories,
    ]
    return "\n\n".join(map(inspect.getsource, functions)).rstrip()  # type: ignore[arg-type]


def _packed_start(model: Description) -> bytes:
    return routines.restoration(model).machine.table_bytes


def passing_bytes(model: Description) -> int:
    """Of a module's tail, those that are in RAM only during `Model()` and `reset()`."""
    size = len(_packed_start(model))
    return size if size <= _MOST_PASSING_BYTES else 0


def tail(model: Description, binding: Binding) -> bytes:
    """What is better kept after the compiled module, in the same file."""
    data = binding.bulk + _packed_start(model)
    is_worth_it = len(data) >= _LONG_BULK or binding.holds_kernel
    return data + hashlib.sha256(data).digest()[:_SEAL_BYTES] if is_worth_it else b""


def _bulk_source(model: Description, bulk: bytes, tail: bytes) -> str:
    if tail:
        sizes = {"bulk_size": len(bulk), "start_size": len(tail) - len(bulk)}
        seal = {"seal": tail[-_SEAL_BYTES:], "seal_size": _SEAL_BYTES}
        unused = "_unused.pop()" if passing_bytes(model) else "_unused[0]"
        return filled("tail.py.in", model, unused=unused, **seal, **sizes)
    if not bulk:
        return "_BOUNDS = None  # the library has these, and the exported state\n_start = bytes"
    start = "\n".join(indented(f"return {_bytes_literal(_packed_start(model))}".splitlines()))
    return f"_BULK = {_bytes_literal(bulk)}\n\n\ndef _start():\n{start}\n"


def module(
    model: Description, name: str, identity: int, binding: Binding, tail: bytes = b""
) -> str:
    program, last_series = model.program, len(model.scales) - 1
    words = program.state_words + binding.spare_words
    places = tuple(at for at, each in enumerate(model.inputs) if each.categories)
    scales = {
        "selected": "_selected(self.words)" if last_series else "0",
        "scales_at": routines.SCALES_AT,
        "scale_bytes": struct.calcsize(routines.SCALE_FORMAT),
    }
    starts = {name: program.layout[name].start for name in _RECORD & program.layout.keys()}
    keeps_record = len(starts) == len(_RECORD)  # a frozen export does not
    return filled(
        "module.py.in",
        model,
        **scales,
        record=filled("record.py.in", model, **scales, **starts) if keeps_record else "",
        recent_bits=frame.RECENT_BITS,
        half_width=queries.HALF_WIDTH,
        banner="\n".join(f"# {line}" for line in banner(model, name, identity)),
        imports=binding.imports,
        kernel=binding.source,
        prepare=binding.prepare,
        shortcuts=filled("shortcuts.py.in", model) * binding.has_shortcuts,
        units=_units_source(bool(places)),
        encode=_ENCODE_CATEGORIES.format(places=places) * bool(places),
        identity=identity,
        start_crc=zlib.crc32(model.state.tobytes()),
        layout=schema_text(program.schema).encode(),
        task=ascii(model.task),
        target=ascii(model.target),
        inputs=ascii(tuple(each.name for each in model.inputs)),
        categories=ascii(tuple(each.categories for each in model.inputs)),
        series=_tuple(map(ascii, model.series)),
        frozen_at=frame.FROZEN_AT,
        series_at=frame.SERIES_AT,
        time_at=frame.TIME_AT,
        inputs_at=frame.INPUTS_AT,
        outputs_at=model.outputs.start,
        output_words=len(model.outputs),
        forecast_at=model.outputs[frame.FORECAST],
        input_count=len(model.inputs),
        only_numbers=int(bool(model.inputs and not places)),
        series_count=len(model.scales),
        status_names=ascii(frame.STATUS_NAMES),
        above=queries.ABOVE,
        below=queries.BELOW,
        certain=queries.CERTAIN,
        scales=_bytes_literal(routines.box_bytes(model)),
        blank=f"bytearray({4 * words})" if 4 * words <= _QUICK_STATE_BYTES else f"range({words})",
        bulk=_bulk_source(model, binding.bulk, tail),
    )
