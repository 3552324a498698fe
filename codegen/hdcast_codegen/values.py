"""What a name in the kernel can stand for while it is being specialized."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from hdcast_codegen import ir
from hdcast_codegen.program import KernelError, Program
from hdcast_firmware.kernel.language import Lane


@dataclass(frozen=True)
class View:
    """An array from `at` on or, as a record, the element there."""

    storage: ir.Storage
    pointer: ir.Pointer | None
    at: ir.Expr
    is_record: bool = False

    def moved(self, by: ir.Expr, is_record: bool = False) -> "View":
        rest, constant = ir.split_constant(self.at)
        more, more_constant = ir.split_constant(by)
        total = ir.Const(ir.added(constant, more_constant))
        at = ir.binary("+", ir.binary("+", rest, more), total)
        return View(self.storage, self.pointer, at, is_record)

    def load(self, lane: str = "") -> ir.Load:
        names = [each.name for each in self.storage.lanes]
        if lane not in names:
            raise KernelError(f"{self.storage.name} has no lane {lane!r}")
        return ir.Load(self.storage, self.pointer, self.at, names.index(lane))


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
            return named(getattr(self.program.shape, name), name.upper())
        view = View(self.storage[name], None, ir.ZERO)
        placed = self.program.layout.get(name)
        if placed is None:
            return view
        if placed.copies > 1:
            view = view.moved(ir.binary("*", self.attribute("selected"), ir.Const(placed.each)))
        return view.load() if placed.field.size is None else view


_DYNAMIC = frozenset([*get_args(ir.Expr | ir.Condition), View, Machine])


def is_dynamic(value: Any) -> bool:
    """Whether a value exists only on the board."""
    return type(value) in _DYNAMIC


def named(value: Any, name: str) -> Any:
    return ir.Named(value, name) if type(value) is int else value


def with_form(value: Any, op: str, left: Any, right: Any) -> Any:
    """The result of an operation on constants, with how it came about while that is short."""
    forms = [each.form for each in (left, right) if isinstance(each, ir.Named)]
    if not forms or op not in ("+", "-", "*", "<<") or type(value) is not int:
        return value
    if op == "+" and not (left and right):
        return ir.added(left, right)
    is_small = all(abs(each) <= 1 << 30 for each in (value, left, right))
    sides: list[Any] = [side for form in forms if isinstance(form, ir.Binary) for side in form[1:]]
    inner = [side.value for side in sides]
    is_deep = any(isinstance(getattr(each, "form", ""), ir.Binary) for each in inner)
    if value == 0 or not is_small or is_deep or len(inner) > 2 or (op == "<<" and left < 0):
        return value
    return ir.Named(value, ir.Binary(op, as_expr(left), as_expr(right)))


def as_expr(value: Any) -> ir.Expr:
    if isinstance(value, ir.Expr):
        return value
    if isinstance(value, int):
        return ir.Const(as_constant(value))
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
    return value if isinstance(value, ir.Named) else int(value)  # a bool would be printed by name


def as_condition(value: Any) -> ir.Condition | bool:
    if isinstance(value, ir.Condition):
        return value
    return ir.Compare("!=", as_expr(value), ir.ZERO) if is_dynamic(value) else bool(value)


def unwrapped(expr: ir.Expr) -> Any:
    return expr.value if isinstance(expr, ir.Const) else expr
