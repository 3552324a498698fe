"""Rewrites a proved kernel by what interval analysis knows: what cannot happen is left out."""

from enum import Enum, auto
from typing import Any

import numpy as np

from hdcast_codegen import ir
from hdcast_codegen.prove import ANY, Known, Prover, Range, at_entry, either, given
from hdcast_firmware.kernel.cores import CHECKED_TABLES


class Audience(Enum):
    """Who takes the kernel next."""

    SIMULATOR = auto()  # its tables can change while it runs, so their values are not relied on
    READER = auto()  # the C header, which keeps the source's names
    COMPILER = auto()  # C that cannot see into the tables, so their entries become constants
    VIPER = auto()  # which has no optimizer at all


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def _place(load: ir.Load) -> tuple[Any, ...]:
    """What a store marks as changed: one element where it is known which, or else any."""
    is_fixed = not load.pointer and type(load.at) is ir.Const
    return load.storage, load.lane, load.at if is_fixed else None


class Simplifier(Prover):
    def __init__(self, audience: Audience, unrolled: set[ir.Loop]) -> None:
        super().__init__()
        self.audience, self.unrolled = audience, unrolled
        self.time = 0
        self.changed: dict[Any, int] = {}  # when each local, element and lane was last written
        self.holders: dict[Any, tuple[Any, int]] = {}  # what has a value already, and since when

    def beyond(self, found: Range, allowed: Range, what: str) -> Range:
        """The proof has shown that the value is within bounds, by a finer analysis."""
        low, high = max(found[0], allowed[0]), min(found[1], allowed[1])
        return (low, high) if low <= high else allowed

    def entries(self, table: Any, first: int, last: int) -> Range:
        is_checked = table.name in CHECKED_TABLES and self.audience is not Audience.READER
        if self.audience is Audience.SIMULATOR or is_checked:
            return int(np.iinfo(table.values.dtype).min), int(np.iinfo(table.values.dtype).max)
        return super().entries(table, first, last)

    # What is at hand

    def mark(self, statement: ir.Statement) -> None:
        self.time += 1
        for local in ir.written(statement):
            self.changed[local] = self.time
        if place := ir.stored(statement):
            self.changed[_place(place)] = self.changed[place.storage, place.lane] = self.time

    def last_change(self, *nodes: Any) -> int:
        keys: list[Any] = []
        for part in ir.parts(*nodes):
            if type(part) is ir.Load:
                storage, lane, at = place = _place(part)
                keys += [place, (storage, lane, None)] if at else [(storage, lane)]
            elif type(part) is ir.Var or type(part) is ir.Pointer:
                keys.append(part)
        return max((self.changed.get(key, 0) for key in keys), default=0)

    def holder(self, expr: ir.Expr) -> Any:
        holder, since = self.holders.get(expr, (None, 0))
        return holder if holder and self.last_change(expr, holder) <= since else None

    def note(self, target: ir.Var | ir.Load, value: ir.Expr) -> None:
        """Remember that the two are equal, where one is cheaper to read than the other."""
        if type(target) is ir.Load and any(type(p) is ir.Load for p in ir.parts(target.at)):
            return  # the store may have moved the place itself
        if type(value) is ir.Const or (type(value) is ir.Var and self.audience is Audience.VIPER):
            if type(target) is ir.Load or type(value) is ir.Var:
                self.holders[target] = value, self.time
        elif self.audience is Audience.VIPER and type(target) is ir.Var:
            is_cheap = type(value) is ir.Load and value.storage.is_scalar
            if not is_cheap and target not in ir.locals_in(value):
                self.holders[value] = target, self.time

    # Expressions

    def expr(self, expr: Any, known: Known) -> tuple[ir.Expr, Range]:
        kind = type(expr)
        if kind is ir.Const:
            return expr, (expr.value, expr.value)
        if kind is ir.Var:
            found = known[expr.name]
        elif kind is ir.Binary:
            expr, found = self.binary(expr, known)
        elif kind is ir.Load:
            at, index = self.expr(expr.at, known)
            expr = ir.Load(expr.storage, expr.pointer, at, expr.lane)
            found = self.element(expr, index, known)
        else:
            expr, found = self.choice(expr, known)
        if expr in self.holders and (holder := self.holder(expr)):
            if type(holder) is ir.Const:
                return holder, (holder.value, holder.value)
            if not (type(expr) is ir.Load and expr.storage.is_scalar):
                expr = holder
            found = self.beyond(known[holder.name], found, "")
        is_wanted = found[0] == 0 or self.audience is not Audience.READER
        if found[0] == found[1] and ir.is_small(found[0]) and is_wanted and not ir.is_packed(expr):
            return expr if type(expr) is ir.Const else ir.Const(int(found[0])), found
        return expr, found

    def binary(self, expr: ir.Binary, known: Known) -> tuple[ir.Expr, Range]:
        (left, one), (right, other) = self.expr(expr.left, known), self.expr(expr.right, known)
        found = self.operated(ir.Binary(expr.op, left, right), one, other)
        if (
            expr.op == "&"
            and type(right) is ir.Const
            and _is_power_of_two(right.value + 1)
            and one[0] >= 0
            and one[1] <= right.value
        ):
            return left, one
        folded = ir.binary(expr.op, left, right)
        is_printable = ir.is_small(ir.split_constant(folded)[1])
        return folded if is_printable else ir.Binary(expr.op, left, right), found

    def choice(self, expr: ir.Primitive, known: Known) -> tuple[ir.Expr, Range]:
        name = expr.name
        args, ranges = map(list, zip(*(self.expr(arg, known) for arg in expr.args), strict=True))
        found, (low, high) = self.primitive(name, ranges), ranges[0]
        if name == "clamp" and low >= ranges[1][0]:
            name = "smaller"
            del args[1], ranges[1]
        elif name == "clamp" and high <= ranges[2][0]:
            name = "larger"
            del args[2], ranges[2]
        if name in ("smaller", "larger"):
            if high <= ranges[1][0] or low >= ranges[1][1]:
                return args[(high <= ranges[1][0]) == (name == "larger")], found
            is_cap = name == "smaller" and low >= 0 and type(args[1]) is ir.Const
            if is_cap and self.audience is Audience.VIPER and _is_power_of_two(args[1].value + 1):
                name = "capped"
            elif (
                self.audience is Audience.VIPER
                and max(high - ranges[1][0], ranges[1][1] - low) <= ANY[1]
            ):
                name += "_by_difference"
        elif name == "magnitude" and (low >= 0 or high <= 0):
            return args[0] if low >= 0 else ir.binary("-", ir.ZERO, args[0]), found
        return ir.Primitive(name, tuple(args)), found

    def condition(self, condition: Any, known: Known) -> tuple[Any, Known | None, Known | None]:
        """The test that is left to make, and what is known once it has held and has failed."""
        if type(condition) is ir.Compare:
            return self.comparison(condition, known)
        is_and = condition.op == "and"
        first, held, failed = self.condition(condition.left, known)
        undecided, decided = (held, failed) if is_and else (failed, held)
        if undecided is None:
            return first, held, failed
        second, held, failed = self.condition(condition.right, undecided)
        test = ir.Logic(condition.op, first, second)
        if decided is None or (failed if is_and else held) is None:
            test = second if decided is None else first
        if is_and:
            return test, held, either(decided, failed)
        return test, either(decided, held), failed

    def comparison(self, compare: ir.Compare, known: Known) -> tuple[Any, ...]:
        (left, one), (right, other) = (
            self.expr(compare.left, known),
            self.expr(compare.right, known),
        )
        test, sides = ir.Compare(compare.op, left, right), []
        for old, new in ((compare, test), (ir.negated(compare), ir.negated(test))):
            side = given(old, one, other, known)
            sides.append(side if side is None or old == new else given(new, one, other, side))
        if self.audience is Audience.VIPER and type(right) is ir.Const and one[0] >= 0:
            edge = right.value + (test.op in (">", "<="))
            if test.op not in ("==", "!=") and _is_power_of_two(edge):
                high_bits = ir.binary(">>", left, ir.Const(edge.bit_length() - 1))
                test = ir.Compare("!=" if ">" in test.op else "==", high_bits, ir.ZERO)
        return test, *sides

    # Statements

    def block(self, body: ir.Block, known: Known | None, into: ir.Block) -> Known | None:
        for statement in body:
            if known is None:
                break
            known = self.statement(statement, known, into)
        return known

    def branch(self, body: ir.Block, known: Known | None, into: ir.Block) -> Known | None:
        holders, self.holders = self.holders, dict(self.holders)
        known = self.block(body, known, into)
        self.holders = holders
        return known

    def statement(self, statement: Any, known: Known, into: ir.Block) -> Known | None:
        kind, origin = type(statement), statement.origin
        if kind is ir.Assign:
            self.assign(statement, known, into)
        elif kind is ir.Point:
            at, index = self.expr(statement.at, known)
            into.append(ir.Point(statement.pointer, statement.base, at, origin=origin))
            self.point(statement, index, known)
            self.mark(statement)
        elif kind is ir.If:
            test, held, failed = self.condition(statement.condition, known)
            if held is None or failed is None:
                taken = statement.otherwise if held is None else statement.then
                return self.block(taken, either(held, failed), into)
            into.append(choice := ir.If(test, [], [], origin=origin))
            held = self.branch(statement.then, held, choice.then)
            return either(held, self.branch(statement.otherwise, failed, choice.otherwise))
        elif kind is ir.Break:
            into.append(ir.Break(origin=origin))
            return None
        else:
            return self.loop(statement, known, into)
        return known

    def assign(self, statement: ir.Assign, known: Known, into: ir.Block) -> None:
        target, (value, found) = statement.target, self.expr(statement.value, known)
        if type(target) is ir.Load:
            target = target._replace(at=self.expr(target.at, known)[0])
        else:
            known[target.name] = ANY if target.packed else found  # type: ignore[union-attr]
        if value != target:
            into.append(ir.Assign(target, value, origin=statement.origin))
            self.mark(into[-1])
            self.note(target, value)

    def loop(self, loop: Any, known: Any, into: ir.Block) -> Known | None:
        if loop in self.unrolled:
            for index in range(loop.count):
                start = ir.Assign(loop.counter, ir.Const(index), origin=loop.origin)
                known = self.block([start, *loop.body], known, into)
            return known
        during, after = self.repeat(loop, known)
        for statement in ir.walk([loop]):
            self.mark(statement)
        into.append(rewritten := type(loop)(**vars(loop) | {"body": []}))
        self.branch(loop.body, dict(during), rewritten.body)
        return after


def simplified(kernel: ir.Kernel, audience: Audience, unrolled: Any = frozenset()) -> ir.Kernel:
    """A kernel that does the same, with those of its loops unrolled. The given one is unchanged."""
    simplifier = Simplifier(audience, unrolled)
    body: ir.Block = []
    known = simplifier.block(kernel.body, at_entry(kernel), body) or {}
    return ir.Kernel(body, simplifier.expr(kernel.result, known)[0], kernel.parameters, kernel.call)
