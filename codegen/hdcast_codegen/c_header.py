"""The exported C header."""

import re
import unicodedata
import zlib
from collections.abc import Iterator

from hdcast_codegen import routines
from hdcast_codegen.c import declarations
from hdcast_codegen.description import Description, banner, filled
from hdcast_codegen.generate import c_types, c_unit
from hdcast_codegen.printer import indented
from hdcast_codegen.simplify import Audience
from hdcast_codegen.tidy import numbered
from hdcast_firmware import store
from hdcast_firmware.kernel import queries
from hdcast_firmware.kernel.frame import MISSING, STATUS_NAMES


def _identifier(text: str, number: int) -> str:
    """A user's name as part of a macro's or, if it has no letter or digit of ASCII, its number."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Z0-9]+", plain.upper()))[:40].rstrip("_") or str(number)


def _macros(model: Description, identity: int, period_ms: int) -> Iterator[tuple[str, int, str]]:
    shape = model.program.shape
    yield "MISSING", MISSING, "in place of a fixed-point value"
    yield "IDENTITY", identity, ""
    yield "HORIZON", model.horizon, ""
    yield "PERIOD_MS", period_ms, "between two steps; 0 if the model was given no times"
    yield "TICKS_PER_SECOND", shape.ticks_per_second, "0 if the model takes no time"
    yield "INPUTS", len(model.inputs), ""
    yield "SERIES", len(model.scales), ""
    yield "STATE_WORDS", model.program.state_words, ""
    yield "ABOVE", queries.ABOVE, ""
    yield "BELOW", queries.BELOW, ""
    yield "CERTAIN", queries.CERTAIN, "a chance of 1, in fixed point"
    yield "HALF_WIDTH", queries.HALF_WIDTH, "a surprise of 1, in fixed point"
    for bit, flag in enumerate(STATUS_NAMES):
        yield f"IS_{_identifier(flag, bit)}", 1 << bit, "" if bit else "flags in `status`"
    inputs = [f"INPUT_{_identifier(each.name, at)}" for at, each in enumerate(model.inputs)]
    for index, name in enumerate(inputs):
        yield name, index, "" if index else "indices for `set_input`"
    for name, each in zip(inputs, model.inputs, strict=True):
        for number, category in enumerate(each.categories):
            yield f"{name}_IS_{_identifier(category, number)}", number, "" if number else "values"
    for index, series in enumerate(model.series):
        yield f"SERIES_{_identifier(series, index)}", index, "" if index else "for `series`"


def _crc_table() -> list[str]:
    """What each low nibble adds as it is shifted out."""
    entries = (zlib.crc32(bytes([nibble << 4]), 0xFFFFFFFF) ^ 0xFFFFFFFF for nibble in range(16))
    return indented(declarations.array_items([f"{entry:#010x}u" for entry in entries]))


def header(model: Description, name: str, identity: int, period_ms: int | None = None) -> str:
    upper, program = name.upper(), model.program
    public: dict[str, int | None] = {"HDCAST_H": None}
    macros = []
    for stem, value, note in _macros(model, identity, period_ms or 0):
        macro = next(each for each in numbered(stem) if each not in public)
        public[macro] = value
        text = f"#define {upper}_{macro} {f'({value})' if value < 0 else value}"
        macros.append(f"{text} /* {note} */" if note else text)
    unit = c_unit(program, name, Audience.READER, public)
    types, tables = [c_types(program, name)], [declarations.tables(program, name)]
    for query in routines.query_routines(program):
        query.add_to(unit, f"{name}_{query.name}_fixed", name)
    for routine, prefix in (
        (routines.restoration(model), f"{name}_start"),
        (routines.validation(program), f"{name}_bounds"),
    ):
        types.append(routine.c_types(prefix))
        tables.append(declarations.tables(routine.machine, prefix))
        routine.add_to(unit, f"{name}_{routine.name}", prefix)
    scales = (f"{{{each.offset!r}, {2.0**each.shift!r}}}," for each in routines.all_scales(model))
    return filled(
        "header.h.in",
        model,
        banner="\n * ".join(["/*", *banner(model, name, identity)]) + "\n */",
        name=name,
        NAME=upper,
        macros="\n".join(macros),
        types="\n\n".join(types),
        kernel=unit.text(),
        tables="\n\n".join(tables),
        scales="\n".join(indented(scales)),
        crc_table="\n".join(_crc_table()),
        magic=f"{int.from_bytes(store.MAGIC, 'little'):#x}u",
        version=store.VERSION,
        set_input=filled("set_input.h.in", model, name=name, NAME=upper) if model.inputs else "",
    )
