"""A model's state and tables in C."""

import textwrap
from typing import NamedTuple

from hdcast_codegen.printer import indented
from hdcast_codegen.program import Program
from hdcast_firmware.kernel.language import Lane


class Types(NamedTuple):
    """How a function takes its state and its tables."""

    prefix: str
    is_const: bool = False
    is_plain: bool = False  # the state is one array of words, and no struct

    @property
    def state(self) -> str:
        kind = "int32_t" if self.is_plain else f"{self.prefix}_state"
        return f"{'const ' * self.is_const}{kind} *state"

    @property
    def tables(self) -> str:
        return f"const {self.prefix}_tables_type *tables"


def word_type(packed: bool) -> str:
    return "uint32_t" if packed else "int32_t"


def element_type(name: str, field: str, lanes: tuple[Lane, ...]) -> str:
    return f"{name}_{field}_record" if len(lanes) > 1 else word_type(lanes[0].packed)


def array_items(values: list[str]) -> list[str]:
    return indented(textwrap.wrap(", ".join(values), 92, break_on_hyphens=False))


def state_type(program: Program, name: str) -> str:
    records, members = [], []
    for field_name, placed in program.layout.items():
        if not placed.words:
            continue
        lanes = placed.field.lanes
        element = element_type(name, field_name, lanes)
        if len(lanes) > 1:
            words = " ".join(f"{word_type(lane.packed)} {lane.name};" for lane in lanes)
            records.append(f"typedef struct {{ {words} }} {element};")
        size = "" if placed.is_scalar else f"[{placed.each * placed.copies}]"
        members.append(f"{element} {field_name}{size}; /* {placed.field.meaning} */")
    return "\n".join([*records, "", "typedef struct {", *indented(members), f"}} {name}_state;"])


def tables_type(program: Program, name: str) -> str:
    members = []
    for table in program.table_offsets:
        values = program.tables[table]
        padded = -(-values.nbytes // 4) * 4 // values.itemsize
        members.append(f"{values.dtype}_t {table}[{padded}];")
    return "\n".join(["typedef struct {", *indented(members), f"}} {name}_tables_type;"])


def tables(program: Program, name: str) -> str:
    lines = []
    for table in program.table_offsets:
        values = program.tables[table]
        pattern = "0x{:08x}u" if values.dtype == "uint32" else "{}"
        lines += [f"{{ /* {table} */", *array_items([*map(pattern.format, values.tolist())]), "},"]
    return "\n".join(
        [f"static const {name}_tables_type {name}_tables = {{", *indented(lines), "};"]
    )
