"""The exported Python module: one API around a kernel in viper, machine code or a C library."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hdcast_codegen.description import (
    Description,
    Scale,
    banner,
    checked_bounds,
    exact_offset,
    filled,
    state_runs,
)
from hdcast_codegen.generate import viper_kernel
from hdcast_codegen.printer import indented
from hdcast_codegen.program import Program
from hdcast_firmware.kernel import frame


class Binding(NamedTuple):
    """Source that defines `_State`, an array of words with the method `step_fixed`."""

    imports: str
    source: str


def _bytes_literal(data: bytes) -> str:
    lines = [repr(data[start : start + 24]) for start in range(0, len(data), 24)]
    return lines[0] if len(lines) == 1 else "\n".join(["(", *indented(lines), ")"])


def _tuple(items: Iterable[str]) -> str:
    lines = indented([item.replace("\n", "\n    ") + "," for item in items])
    return "\n".join(["(", *lines, ")"]) if lines else "()"


def _state_class(method: list[str]) -> list[str]:
    return [
        "class _State(array):",
        "    # As a method of the array, the kernel is called with no Python frame in between.",
        *indented(method),
    ]


def viper_binding(program: Program, word_bits: int) -> Binding:
    constants, method = viper_kernel(program, word_bits)
    lines = [
        f"_TABLES = const({_bytes_literal(program.table_bytes)})",
        "# Where the fields start in the state, and the tables in _TABLES.",
        *constants,
        "\n",
        "@micropython.viper",
        "def _suits_this_machine() -> bool:",
        "    sign_bit = 1",
        f"    return (sign_bit << 31 {'<' if word_bits == 32 else '>'} 0)"
        " and (int(ptr8(_TABLES)) & 3 == 0)",
        "\n",
        "if not _suits_this_machine():",
        f'    raise ImportError("needs {word_bits}-bit words and aligned tables: export again")',
        "\n",
        *_state_class(method),
    ]
    return Binding("\nimport micropython\nfrom micropython import const", "\n".join(lines))


def _data_lines(data: bytes) -> list[str]:
    halfwords = np.frombuffer(data + bytes(-len(data) % 4), "<u2")
    rows = (halfwords[start : start + 10] for start in range(0, len(halfwords), 10))
    return [f"data(2, {', '.join(f'{half:#06x}' for half in row)})" for row in rows]


def native_binding(code: bytes, tables: bytes) -> Binding:
    """`code` is position-independent Thumb that starts with step(state, reading, tables)."""
    body = [
        "align(4)",
        "bl(start)  # leaves the address of the tables, plus one, in lr",
        *_data_lines(tables),
        "label(kernel)",
        *_data_lines(code),
        "label(start)",
        "mov(r2, lr)",
        "sub(r2, 1)",
        "bl(kernel)",
    ]
    method = ["@micropython.asm_thumb", "def step_fixed(r0, r1) -> int:", *indented(body)]
    return Binding("\nimport micropython", "\n".join(_state_class(method)))


def ctypes_binding(model: Description, name: str, identity: int) -> Binding:
    source = filled("ctypes.py.in", model, name=name, identity=identity)
    return Binding("import ctypes\nimport os\nimport platform", "\n" + source.rstrip())


def module(model: Description, name: str, identity: int, binding: Binding) -> str:
    def scales(each: Iterable[Scale]) -> str:
        return _tuple(f"({exact_offset(scale.offset)}, ldexp(1, {scale.shift}))" for scale in each)

    runs = state_runs(model)
    last_series = len(model.scales) - 1
    return filled(
        "module.py.in",
        model,
        banner="\n".join(f"# {line}" for line in banner(model, name, identity)),
        imports=binding.imports,
        kernel=binding.source,
        identity=identity,
        task=ascii(model.task),
        target=ascii(model.target),
        inputs=ascii(tuple(each.name for each in model.inputs)),
        categories=ascii(tuple(each.categories for each in model.inputs)),
        series=_tuple(map(ascii, model.series)),
        frozen_at=frame.FROZEN_AT,
        series_at=frame.SERIES_AT,
        time_at=frame.TIME_AT,
        inputs_at=frame.INPUTS_AT,
        outputs_at=frame.INPUTS_AT + len(model.inputs),
        output_words=frame.FORECAST + 3 * model.horizon,
        status_names=ascii(frame.STATUS_NAMES),
        selected=f"min(max(self.words[SERIES_AT], 0), {last_series})" if last_series else "0",
        series_scales=scales(model.scales),
        input_scales=scales(each.scale for each in model.inputs),
        start=_tuple(f"({at}, {_bytes_literal(words.tobytes())}, {n})" for at, words, n in runs),
        bounds=_bytes_literal(np.array(checked_bounds(model.program), np.int32).tobytes()),
    )
