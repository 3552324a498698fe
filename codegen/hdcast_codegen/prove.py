"""Proves by interval analysis that a step is safe from any state whose fields are within bounds.

No value leaves 32 bits, no index leaves its array, and every store keeps its field within bounds.
By induction that holds after any number of steps, on any input.
"""

from collections import Counter
from typing import Any

from hdcast_codegen import ir
from hdcast_codegen.program import KernelError
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN

Range = tuple[int, int]
Known = dict[str, Range]  # by local; a pointer's range is that of the index it points at
ANY = (INT_MIN, INT_MAX)
MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}


def either(first: Known | None, second: Known | None) -> Known | None:
    """What is known where two paths meet. None is a path that cannot be taken."""
    if first is None or second is None:
        return second if first is None else first
    return {
        name: one if one is other else (min(one[0], other[0]), max(one[1], other[1]))
        for name, one in first.items()
        if (other := second.get(name))
    }


def _bitwise(op: str, left: Range, right: Range) -> Range:
    if left[0] == left[1] and right[0] == right[1]:
        return (ir.ARITHMETIC[op](left[0], right[0]),) * 2
    if op == "&" and (left[0] >= 0 or right[0] >= 0):
        return 0, min(high for low, high in (left, right) if low >= 0)
    bits = max(max(high, ~low).bit_length() for low, high in (left, right))
    return (0 if min(left[0], right[0]) >= 0 else -(1 << bits)), (1 << bits) - 1


def _adds_to(expr: Any, var: ir.Var) -> bool:
    if type(expr) is ir.Binary and expr.op in "+-":
        return _adds_to(expr.left, var) or (expr.op == "+" and _adds_to(expr.right, var))
    return expr == var


def _running_sums(body: ir.Block) -> set[str]:
    """The locals that a loop only adds to: each pass widens them as much as the last."""
    mentions: Counter[str] = Counter()
    for statement in ir.walk(body):
        mentions.update(each.name for each in (*ir.locals_read(statement), *ir.written(statement)))
        match statement:
            case ir.Assign(target=ir.Var() as var) if _adds_to(statement.value, var):
                mentions[var.name] -= 2
    return {name for name, others in mentions.items() if not others}


class Prover:
    def __init__(self) -> None:
        self.origin: ir.Origin | None = None
        self.breaks: Known | None = None
        self.table_ranges: dict[tuple[ir.Storage, int, int], Range] = {}
        self.running_sums: dict[ir.Statement, set[str]] = {}

    def beyond(self, found: Range, allowed: Range, what: str) -> Range:
        raise KernelError(
            f"{self.origin}: {what} spans {found[0]}..{found[1]}, beyond {allowed[0]}..{allowed[1]}"
        )

    def within(self, found: Range, allowed: Range, what: str, name: str = "") -> Range:
        if found[0] < allowed[0] or found[1] > allowed[1]:
            return self.beyond(found, allowed, what + name)
        return found

    # Expressions

    def element(self, load: ir.Load, index: Range, known: Known) -> Range:
        storage = load.storage
        if load.pointer:
            start = known[load.pointer.name]
            index = index[0] + start[0], index[1] + start[1]
        low, high = self.within(index, (0, storage.length - 1), "the index of ", storage.name)
        lane = storage.lanes[load.lane]
        if lane.packed:
            return ANY
        return (lane.low, lane.high) if storage.values is None else self.entries(storage, low, high)

    def entries(self, table: Any, first: int, last: int) -> Range:
        if first == last:
            return (int(table.values[first]),) * 2
        key = (table, first, last)
        if key not in self.table_ranges:
            values = table.values[first : last + 1]
            self.table_ranges[key] = int(values.min()), int(values.max())
        return self.table_ranges[key]

    def range(self, expr: Any, known: Known) -> Range:
        kind = type(expr)
        if kind is ir.Var:
            if expr.name not in known:
                raise KernelError(f"{self.origin}: {ir.stem(expr)} may not have been set")
            return known[expr.name]
        if kind is ir.Const:
            return self.within((expr.value, expr.value), ir.SMALL, "a constant")
        if kind is ir.Binary:
            return self.operated(expr, self.range(expr.left, known), self.range(expr.right, known))
        if kind is ir.Load:
            return self.element(expr, self.range(expr.at, known), known)
        return self.primitive(expr.name, [self.range(arg, known) for arg in expr.args])

    def operated(self, expr: ir.Binary, left: Range, right: Range) -> Range:
        op = expr.op
        if op == "+":
            found = left[0] + right[0], left[1] + right[1]
        elif op == "-":
            found = left[0] - right[1], left[1] - right[0]
        elif op in "&|^":
            return _bitwise(op, left, right)
        else:
            if op != "*":
                right = self.within(right, (0, 31 if op == ">>" else 30), "a shift")
            operate = ir.ARITHMETIC[op]
            corners = [operate(one, other) for one in left for other in right]
            is_square = op == "*" and expr.left == expr.right
            found = max(min(corners), 0) if is_square else min(corners), max(corners)
        return self.within(found, ANY, "the result of ", op)

    def primitive(self, name: str, args: list[Range]) -> Range:
        low, high = args[0]
        if name == "clamp":
            least, most = args[1][0], args[2][0]
            self.within((least, least), (INT_MIN, most), "a clamp's low end")
            return min(max(low, least), most), min(max(high, least), most)
        if name in ("smaller", "larger"):
            choose = min if name == "smaller" else max
            return choose(low, args[1][0]), choose(high, args[1][1])
        if name == "magnitude":
            return self.within((max(low, -high, 0), max(high, -low)), ANY, "the result of -")
        if name == "popcount":
            return 0, 32
        if name == "bits_at":
            count = self.within(args[2], (1, 29), "the count of bits")[0]
            self.within(args[1], (0, 32 - count), "a shift")
            return 0, (1 << count) - 1
        shift = self.within(args[1], (0, 31), "a shift")[1]
        self.within(args[0], (0, (1 << (32 - shift)) - 1), "the value to pack")
        return ANY

    def sides(self, condition: Any, known: Known | None) -> tuple[Known | None, Known | None]:
        """What is known once `condition` has held, and once it has failed."""
        if known is None:
            return None, None
        if type(condition) is ir.Logic:
            held, failed = self.sides(condition.left, known)
            if condition.op == "and":
                held, second_failed = self.sides(condition.right, held)
                return held, either(failed, second_failed)
            second_held, failed = self.sides(condition.right, failed)
            return either(held, second_held), failed
        ranges = self.range(condition.left, known), self.range(condition.right, known)
        return given(condition, *ranges, known), given(ir.negated(condition), *ranges, known)

    # Statements

    def repeat(self, loop: ir.Loop | ir.BitLoop, known: Known) -> tuple[Known, Known]:
        """What is known as any pass begins, and after the loop."""
        count = loop.count if isinstance(loop, ir.Loop) else 32
        known = known | {ir.written(loop)[-1].name: (0, count - 1)}
        outer, self.breaks = self.breaks, None
        wider = known
        while count:
            known, count = wider, count - 1
            wider = either(known, self.run(loop.body, dict(known))) or known
            if wider == known:
                break
            if count > 1 and (skipped := self.skip(loop, known, wider, count - 1)):
                wider, count = skipped, 1
        after, self.breaks = either(wider, self.breaks), outer
        return known, after or wider

    def skip(self, loop: Any, before: Known, after: Known, passes: int) -> Known | None:
        """What that many more passes lead to, if the last one widened only running sums."""
        if loop not in self.running_sums:
            self.running_sums[loop] = _running_sums(loop.body)
        widened = {name for name, found in after.items() if found != before[name]}
        if not widened <= self.running_sums[loop]:
            return None
        known = dict(after)
        for name in widened:
            (low, high), (old_low, old_high) = after[name], before[name]
            known[name] = low + (low - old_low) * passes, high + (high - old_high) * passes
        return known

    def run(self, body: ir.Block, known: Known | None) -> Known | None:
        for statement in body:
            if known is None:
                break
            self.origin = statement.origin
            known = self.step(statement, known)
        return known

    def step(self, statement: Any, known: Known) -> Known | None:
        kind = type(statement)
        if kind is ir.Assign:
            target, found = statement.target, self.range(statement.value, known)
            if type(target) is ir.Var:
                known[target.name] = found
            else:
                allowed = self.range(target, known)
                self.within(found, allowed, "the value stored in ", target.storage.name)
        elif kind is ir.Point:
            self.point(statement, self.range(statement.at, known), known)
        elif kind is ir.If:
            held, failed = self.sides(statement.condition, known)
            return either(self.run(statement.then, held), self.run(statement.otherwise, failed))
        elif kind is ir.Break:
            self.breaks = either(self.breaks, known)
            return None
        else:
            return self.repeat(statement, known)[1]
        return known

    def point(self, statement: ir.Point, index: Range, known: Known) -> None:
        name, storage = statement.pointer
        start = known[statement.base.name] if statement.base else (0, 0)
        found = index[0] + start[0], index[1] + start[1]
        known[name] = self.within(found, (0, storage.length), "a view of ", storage.name)


def given(compare: Any, left: Range, right: Range, known: Known) -> Known | None:
    """What is known once a comparison of values in these ranges has held."""
    known = dict(known)
    for expr, op, (low, high), (least, most) in (
        (compare.left, compare.op, left, right),
        (compare.right, MIRRORED[compare.op], right, left),
    ):
        if op == "!=" and least == most:
            low, high = low + (low == least), high - (high == least)
        if op in ("<", "<=", "=="):
            high = min(high, most - (op == "<"))
        if op in (">", ">=", "=="):
            low = max(low, least + (op == ">"))
        if low > high:
            return None
        if type(expr) is ir.Var and not expr.packed:
            known[expr.name] = low, high
    return known


def at_entry(kernel: ir.Kernel) -> Known:
    return {parameter.name: ANY for parameter in kernel.parameters}


def prove(kernel: ir.Kernel) -> None:
    """Raise KernelError unless the kernel is safe."""
    prover = Prover()
    prover.range(kernel.result, prover.run(kernel.body, at_entry(kernel)) or {})
