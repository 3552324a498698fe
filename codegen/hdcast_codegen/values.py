"""What a name in the kernel can stand for while it is being specialized."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdcast_codegen import ir
from hdcast_codegen.program import KernelError, Program
from hdcast_firmware.kernel.language import Lane


@dataclass(frozen=True)
class View:
    """An array from `index` on or, as a record, the element there."""

    storage: ir.Storage
    pointer: ir.Pointer | None
    index: ir.Expr
    is_record: bool = False

    def moved(self, by: ir.Expr, is_record: bool = False) -> "View":
        rest, constant = ir.split_constant(self.index)
        more, more_constant = ir.split_constant(by)
        index = ir.binary("+", ir.binary("+", rest, more), ir.Const(constant + more_constant))
        return View(self.storage, self.pointer, index, is_record)

    def load(self, lane: str = "") -> ir.Load:
        names = [each.name for each in self.storage.lanes]
        if lane not in names:
            raise KernelError(f"{self.storage.name} has no lane {lane!r}")
        return ir.Load(self.storage, self.pointer, self.index, names.index(lane))


class Machine:
    """The kernel's `m`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.storage: dict[str, ir.Storage] = {}
        for name, placed in program.layout.items():
            length = placed.each * placed.copies
            lanes = placed.field.lanes
            self.storage[name] = ir.Storage(name, lanes, length, 4 * placed.start, placed.is_scalar)
        for name, values in program.tables.items():
            lanes = (Lane("", 0, 0, packed=values.dtype == np.uint32),)
            start = program.table_offsets.get(name, 0)
            self.storage[name] = ir.Storage(name, lanes, len(values), start, values=values)

    def attribute(self, name: str) -> Any:
        if name not in self.storage:
            return getattr(self.program.shape, name)
        view = View(self.storage[name], None, ir.ZERO)
        placed = self.program.layout.get(name)
        if placed is None:
            return view
        if placed.copies > 1:
            view = view.moved(ir.binary("*", self.attribute("selected"), ir.Const(placed.each)))
        return view.load() if placed.field.size is None else view


def is_dynamic(value: Any) -> bool:
    """Whether a value exists only on the board."""
    return isinstance(value, ir.Expr | ir.Condition | View | Machine)


def as_expr(value: Any) -> ir.Expr:
    if isinstance(value, ir.Expr):
        return value
    if isinstance(value, int):
        return ir.Const(int(value))
    raise KernelError(f"expected an integer, not {type(value).__name__}")


def as_int(value: Any) -> ir.Expr:
    expr = as_expr(value)
    if ir.is_packed(expr):
        raise KernelError("expected an int, not packed bits")
    return expr


def as_packed(value: Any) -> ir.Expr:
    expr = as_expr(value)
    if not ir.is_packed(expr):
        raise KernelError("expected packed bits; use to_bits")
    return expr


def as_constant(value: Any) -> int:
    if not isinstance(value, int):
        raise KernelError("expected a constant")
    return int(value)  # a bool would be printed by name


def as_condition(value: Any) -> ir.Condition | bool:
    if isinstance(value, ir.Condition):
        return value
    return ir.Compare("!=", as_expr(value), ir.ZERO) if is_dynamic(value) else bool(value)


def unwrapped(expr: ir.Expr) -> Any:
    return expr.value if isinstance(expr, ir.Const) else expr
