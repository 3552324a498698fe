"""The entry points beside the step: the queries, and what crosses the kernel's boundary.

Each is written in the kernel's subset and proved like the step, but printed as one small function.
"""

import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast_codegen import c_printer, ir, viper_printer
from hdcast_codegen.description import Description, Scale
from hdcast_codegen.generate import proved_kernel
from hdcast_codegen.printer import INDENT, indented
from hdcast_codegen.program import Placed, Program
from hdcast_codegen.tidy import with_source_names
from hdcast_firmware.kernel import boundary, queries
from hdcast_firmware.kernel.frame import LIMIT
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN, PACKED, Field, Lane, ints

_SCALE_LANES = (
    Lane("offset", INT_MIN, INT_MAX),  # a float's bits; this and `exponent` are for `units`
    Lane("exponent", INT_MIN, INT_MAX),
    Lane("shift", -boundary.SHIFT_MAX, boundary.UNSUITED),
    Lane("whole", -LIMIT, LIMIT - 1),
    Lane("part", 0, boundary.PART_ONE - 1),
)
_SHORTEST_RUN = 8  # words; a shorter run of equal words costs more to describe than to list
SCALE_FORMAT = "<fiiii"
SCALES_AT = 12  # bytes into the box


@dataclass(frozen=True, eq=False)
class Buffer(Program):
    """A machine whose state is these fields, and not a model's."""

    fields: tuple[Field, ...] = ()

    @cached_property
    def shape(self) -> Any:
        return SimpleNamespace(**self.constants)

    @cached_property
    def layout(self) -> dict[str, Placed]:
        placed, start = {}, 0
        for field in self.fields:
            placed[field.name] = Placed(field, start, 1)
            start += placed[field.name].words
        return placed


def _buffer(
    *fields: Field, tables: Mapping[str, NDArray[Any]] | None = None, **constants: int
) -> Buffer:
    return Buffer("", constants, tables or {}, fields)


class _CPrinter(c_printer.CPrinter):
    def array(self, storage: ir.Storage, pointer: ir.Pointer | None) -> str:
        # A plain pointer, since C lets no other struct stand for the model's.
        return "state" if storage.name == "words" else super().array(storage, pointer)


@dataclass(frozen=True)
class Routine:
    """Generated code takes the machine's state, then the entry's parameters, then any tables."""

    entry: Callable[..., int]
    machine: Program

    @property
    def name(self) -> str:
        return self.entry.__name__

    @property
    def takes_tables(self) -> bool:
        return isinstance(self.machine, Buffer) and bool(self.machine.tables)

    @cached_property
    def kernel(self) -> ir.Kernel:
        return with_source_names(proved_kernel(self.machine, self.entry))

    @property
    def parameters(self) -> list[str]:
        return [parameter.name for parameter in self.kernel.parameters]

    @property
    def argument_count(self) -> int:
        return 1 + len(self.parameters) + self.takes_tables

    def c_types(self, prefix: str) -> str:
        """What `c_function` needs declared, for a machine that is a Buffer."""
        if self.takes_tables:
            return c_printer.tables_type(self.machine, prefix)
        return c_printer.state_type(self.machine, prefix)

    def c_function(self, name: str, prefix: str, linkage: str = "static inline ") -> str:
        """The function `name`, on the types whose names start with `prefix`."""
        kernel, printer = self.kernel, _CPrinter(prefix)
        statements = list(ir.walk(kernel.body))
        writes = any(isinstance(s, ir.Assign) and isinstance(s.target, ir.Load) for s in statements)
        points = any(isinstance(statement, ir.Point) for statement in statements)
        state = "int32_t" if "words" in self.machine.layout else f"{prefix}_state"
        parameters = [f"{'' if writes or points else 'const '}{state} *state"]
        parameters += [f"int32_t {parameter}" for parameter in self.parameters]
        parameters += [f"const {prefix}_tables_type *tables"] * self.takes_tables
        written = {local: None for statement in statements for local in ir.written(statement)}
        declared = [printer.declaration(each) for each in written if each not in kernel.parameters]
        body = [*indented(declared), *printer.block(kernel.body)]
        lines = [
            f"{linkage}int32_t {name}({', '.join(parameters)})",
            "{",
            *(line.replace(f"{prefix}_RARELY", "") for line in body),
            f"{INDENT}return {printer.expr(kernel.result)};",
            "}",
        ]
        return "\n".join(lines)

    def viper_function(self, word_bits: int) -> tuple[dict[str, int], list[str]]:
        """The constants that the function `_NAME` needs, and its lines."""
        printer = viper_printer.ViperPrinter(word_bits)
        parameters = ["state: ptr32", *(f"{parameter}: int" for parameter in self.parameters)]
        parameters += ["tables: ptr32"] * self.takes_tables
        lines = [
            "@micropython.viper",
            f"def _{self.name}({', '.join(parameters)}) -> int:",
            *printer.block(self.kernel.body),
            f"{INDENT}return {printer.expr(self.kernel.result)}",
        ]
        return printer.fields, lines


def query_routines(program: Program) -> list[Routine]:
    return [Routine(queries.chance, program)]


def published(model: Description) -> Buffer:
    """A step's outputs alone, as every target reports them."""
    program = model.program
    placed = (each for each in program.layout.values() if each.start in model.outputs)
    fields = (each.field for each in placed if each.words)
    return _buffer(*fields, horizon=program.shape.horizon, miss_rate=program.shape.miss_rate)


def _narrowed(columns: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Each byte of a module adds to the time that a board takes to import it."""
    types = {name: np.min_scalar_type(max(column)) for name, column in columns.items()}
    return {
        name: np.array(column, types[name] if types[name].itemsize < 4 else np.int32)
        for name, column in columns.items()
    }


def restoration(model: Description) -> Routine:
    """A fresh state is mostly lanes of one value."""
    runs: list[list[int]] = []  # first word, stride, final index, first value, whether listed
    values: list[int] = []
    for placed in model.program.layout.values():
        lanes = model.state[placed.start :][: placed.words].reshape(-1, len(placed.field.lanes)).T
        is_even = (lanes == lanes[:, :1]).all(axis=1) & (lanes.shape[1] >= _SHORTEST_RUN)
        if is_even.any():
            for index, (lane, even) in enumerate(zip(lanes.tolist(), is_even, strict=True)):
                runs.append(
                    [placed.start + index, len(lanes), len(lane) - 1, len(values), not even]
                )
                values += lane[:1] if even else lane
        elif placed.words:
            if not (runs and runs[-1][1] == runs[-1][4] == 1):
                runs.append([placed.start, 1, -1, len(values), 1])
            runs[-1][2] += placed.words
            values += lanes.T.ravel().tolist()
    names = ("run_first", "run_stride", "run_final", "run_source", "run_is_listed")
    columns = dict(zip(names, np.array(runs, int).T, strict=True))
    machine = _buffer(
        Field("words", ints(), "a state", model.program.state_words),
        tables={**_narrowed(columns), "values": np.array(values, np.int32)},
        runs=len(runs),
        longest=int(columns["run_final"].max()) + 1,
        value_count=len(values),
        size=model.program.state_words,
    )
    return Routine(boundary.restore, machine)


def validation(program: Program) -> Routine:
    lanes = [lane for lane in program.lane_bounds() if lane[3:] != (INT_MIN, INT_MAX)]
    first, stop, stride, least, greatest = np.array(lanes, np.int32).T
    later = (stop - 1 - first) // stride
    columns = {"first": first, "last": first + later * stride, "stride": stride}
    machine = _buffer(
        Field("words", ints(), "a state", program.state_words),
        tables={**_narrowed(columns), "least": least, "greatest": greatest},
        lanes=len(lanes),
        longest=int(later.max()) + 1,
        size=program.state_words,
    )
    return Routine(boundary.within_bounds, machine)


def all_scales(model: Description) -> list[Scale]:
    return [*model.scales, *(each.scale for each in model.inputs)]


def float_routines(model: Description) -> list[Routine]:
    """For boards whose floats have 32 bits."""
    count = len(all_scales(model))
    box = _buffer(
        Field("floats", PACKED, "a reading or a result, and any other value", 2),
        Field("tables", PACKED, "the address of a native kernel's tables"),
        Field("scales", _SCALE_LANES, "of each series, then of each input", count),
        scale_count=count,
    )
    moment = _buffer(
        Field("seconds", PACKED, "since 1970, the low word first", 2),
        ticks_per_second=model.program.shape.ticks_per_second,
    )
    return [
        Routine(boundary.float_to_fixed, box),
        Routine(boundary.fixed_to_float, box),
        Routine(boundary.seconds_to_ticks, moment),
    ]


def box_bytes(model: Description) -> bytes:
    """The first state of the float routines' machine."""
    records = []
    for scale in all_scales(model):
        parts = math.ldexp(scale.offset, scale.shift + boundary.PART_BITS)
        whole, part = divmod(int(parts), boundary.PART_ONE)
        suits = parts.is_integer() and abs(whole) < LIMIT and abs(scale.shift) <= boundary.SHIFT_MAX
        fast = (scale.shift, whole, part) if suits else (boundary.UNSUITED, 0, 0)
        records.append(struct.pack(SCALE_FORMAT, scale.offset, scale.shift, *fast))
    return bytes(SCALES_AT) + b"".join(records)
