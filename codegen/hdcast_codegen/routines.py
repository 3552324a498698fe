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

from hdcast_codegen import ir
from hdcast_codegen.c import declarations
from hdcast_codegen.c.printer import Unit
from hdcast_codegen.description import Description, Scale
from hdcast_codegen.generate import proved_kernel, tidied_kernel
from hdcast_codegen.program import Placed, Program, laid_out
from hdcast_codegen.viper import printer as viper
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
SCALES_AT = 8  # bytes into the box


@dataclass(frozen=True, eq=False)
class Buffer(Program):
    """A machine whose state is these fields, and not a model's."""

    fields: tuple[Field, ...] = ()

    @cached_property
    def shape(self) -> Any:
        return SimpleNamespace(**self.constants)

    @cached_property
    def layout(self) -> dict[str, Placed]:
        return laid_out(self.fields, 1)


def _buffer(
    *fields: Field, tables: Mapping[str, NDArray[Any]] | None = None, **constants: int
) -> Buffer:
    return Buffer("", constants, tables or {}, fields)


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

    @property
    def kernel(self) -> ir.Kernel:
        return proved_kernel(self.machine, self.entry)

    @property
    def parameters(self) -> list[str]:
        return [parameter.name for parameter in self.kernel.parameters]

    @property
    def argument_count(self) -> int:
        return 1 + len(self.parameters) + self.takes_tables

    def c_types(self, prefix: str) -> str:
        """What `add_to` needs declared, for a machine that is a Buffer."""
        if self.takes_tables:
            return declarations.tables_type(self.machine, prefix)
        return declarations.state_type(self.machine, prefix)

    def add_to(self, unit: Unit, name: str, prefix: str, linkage: str = "static inline ") -> None:
        """Define the C function `name`, on the types whose names start with `prefix`."""
        is_const = not any(map(ir.stored, ir.walk(self.kernel.body)))
        # Words are a plain pointer, since C lets no other struct stand for the model's.
        types = declarations.Types(prefix, is_const, is_plain="words" in self.machine.layout)
        parameters = [types.state, *(f"int32_t {parameter}" for parameter in self.parameters)]
        parameters += [types.tables] * self.takes_tables
        kernel = tidied_kernel(self.machine, unit.audience, self.entry)
        unit.add(kernel, f"{linkage}int32_t {name}({', '.join(parameters)})", types)

    def viper_function(self, word_bits: int) -> viper.Function:
        """The function `_NAME`."""
        prefix = f"_{self.name.upper()}" if isinstance(self.machine, Buffer) else ""
        words, name = self.machine.state_words, f"_{self.name}"
        return viper.function(self.kernel, name, word_bits, words, prefix, self.takes_tables)


def query_routines(program: Program) -> list[Routine]:
    return [Routine(queries.chance, program), Routine(queries.surprise, program)]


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
