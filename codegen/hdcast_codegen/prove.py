"""Proves by interval analysis that a step is safe from any state whose fields are within bounds.

No value leaves 32 bits, no index leaves its array, and every store keeps its field within bounds.
By induction that holds after any number of steps, on any input.
"""

from hdcast_codegen import ir
from hdcast_codegen.program import KernelError
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN

Range = tuple[int, int]
Known = dict[str, Range]  # by local; a pointer's range is that of the index it points at
ANY = (INT_MIN, INT_MAX)
MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}


def _either(first: Known | None, second: Known | None) -> Known | None:
    """What is known where two paths meet. None is a path that cannot be taken."""
    if first is None or second is None:
        return second if first is None else first
    return {
        name: one if one == other else (min(one[0], other[0]), max(one[1], other[1]))
        for name, one in first.items()
        if (other := second.get(name))
    }


def _bitwise(op: str, left: Range, right: Range) -> Range:
    if op == "&" and (left[0] >= 0 or right[0] >= 0):
        return 0, min(high for low, high in (left, right) if low >= 0)
    bits = max(max(high, ~low).bit_length() for low, high in (left, right))
    return (0 if min(left[0], right[0]) >= 0 else -(1 << bits)), (1 << bits) - 1


class Prover:
    def __init__(self) -> None:
        self.where = ""
        self.breaks: Known | None = None
        self.clamped: dict[ir.Clamp, Range] = {}
        self.table_ranges: dict[tuple[str, int, int], Range] = {}

    def within(self, found: Range, allowed: Range, what: str) -> Range:
        if found[0] < allowed[0] or found[1] > allowed[1]:
            raise KernelError(
                f"{self.where}: {what} spans {found[0]}..{found[1]}, "
                f"beyond {allowed[0]}..{allowed[1]}"
            )
        return found

    def index(self, base: ir.Pointer | None, index: ir.Expr, known: Known) -> Range:
        low, high = self.range(index, known)
        start = known[base.name] if base else (0, 0)
        return low + start[0], high + start[1]

    def element(self, load: ir.Load, known: Known) -> Range:
        storage = load.storage
        found = self.index(load.pointer, load.index, known)
        low, high = self.within(found, (0, storage.length - 1), f"the index of {storage.name}")
        lane = storage.lanes[load.lane]
        if lane.packed:
            return ANY
        if storage.values is None:
            return lane.low, lane.high
        key = (storage.name, low, high)
        if key not in self.table_ranges:
            values = storage.values[low : high + 1]
            self.table_ranges[key] = int(values.min()), int(values.max())
        return self.table_ranges[key]

    def range(self, expr: ir.Expr, known: Known) -> Range:
        match expr:
            case ir.Var():
                if expr.name not in known:
                    raise KernelError(f"{self.where}: {expr.name} may not have been set")
                return known[expr.name]
            case ir.Const(value):
                # MicroPython's compiler takes only small integers.
                return self.within((value, value), (-(1 << 30), (1 << 30) - 1), "a constant")
            case ir.Load():
                return self.element(expr, known)
            case ir.Primitive():
                return self.primitive(expr.name, [self.range(arg, known) for arg in expr.args])
        left, right = self.range(expr.left, known), self.range(expr.right, known)
        if expr.op in "&|^":
            return _bitwise(expr.op, left, right)
        if expr.op in ("<<", ">>"):
            self.within(right, (0, 31 if expr.op == ">>" else 30), "a shift")
        operate = ir.ARITHMETIC[expr.op]
        corners = [operate(one, other) for one in left for other in right]
        low = 0 if expr.op == "*" and expr.left == expr.right else min(corners)
        return self.within((low, max(corners)), ANY, f"the result of {expr.op}")

    def primitive(self, name: str, args: list[Range]) -> Range:
        if name == "popcount":
            return 0, 32
        if name == "bits_at":
            count = self.within(args[2], (1, 29), "the count of bits")[0]
            self.within(args[1], (0, 32 - count), "a shift")
            return 0, (1 << count) - 1
        shift = self.within(args[1], (0, 31), "a shift")[1]
        self.within(args[0], (0, (1 << (32 - shift)) - 1), "the value to pack")
        return ANY

    def given(self, condition: ir.Condition, known: Known | None) -> Known | None:
        """What is known once `condition` has held."""
        if known is None:
            return None
        if isinstance(condition, ir.Logic):
            first = self.given(condition.left, known)
            if condition.op == "and":
                return self.given(condition.right, first)
            rest = self.given(ir.negated(condition.left), known)
            return _either(first, self.given(condition.right, rest))
        left, right = self.range(condition.left, known), self.range(condition.right, known)
        known = dict(known)
        for expr, op, (low, high), (least, most) in (
            (condition.left, condition.op, left, right),
            (condition.right, MIRRORED[condition.op], right, left),
        ):
            if op == "!=" and least == most:
                low, high = low + (low == least), high - (high == least)
            if op in ("<", "<=", "=="):
                high = min(high, most - (op == "<"))
            if op in (">", ">=", "=="):
                low = max(low, least + (op == ">"))
            if low > high:
                return None
            if isinstance(expr, ir.Var) and not expr.packed:
                known[expr.name] = low, high
        return known

    def repeat(self, body: list[ir.Statement], count: int, known: Known) -> Known:
        """Cover every number of passes up to `count`, stopping once nothing widens."""
        outer, self.breaks = self.breaks, None
        for _ in range(count):
            wider = _either(known, self.run(body, dict(known)))
            if wider is None or wider == known:
                break
            known = wider
        after, self.breaks = _either(known, self.breaks), outer
        return after or known

    def run(self, body: list[ir.Statement], known: Known | None) -> Known | None:
        for statement in body:
            if known is None:
                break
            self.where = statement.where
            known = self.step(statement, known)
        return known

    def step(self, statement: ir.Statement, known: Known) -> Known | None:
        match statement:
            case ir.Assign(target=ir.Var() as var):
                known[var.name] = self.range(statement.value, known)
            case ir.Assign(target=ir.Load() as place):
                what = f"the value stored in {place.storage.name}"
                self.within(self.range(statement.value, known), self.element(place, known), what)
            case ir.Point(pointer=pointer):
                found = self.index(statement.base, statement.index, known)
                allowed = (0, pointer.storage.length)
                known[pointer.name] = self.within(
                    found, allowed, f"a view of {pointer.storage.name}"
                )
            case ir.Clamp(low=int() as least, high=int() as most):
                self.within((least, most), (-(1 << 30), (1 << 30) - 1), "a clamp")
                self.within((least, least), (INT_MIN, most), "a clamp's low end")
                low, high = self.range(statement.target, known)
                seen = self.clamped.get(statement, (low, high))
                self.clamped[statement] = min(low, seen[0]), max(high, seen[1])
                known[statement.target.name] = (
                    min(max(low, least), most),
                    min(max(high, least), most),
                )
            case ir.If():
                taken = self.given(statement.condition, known)
                skipped = self.given(ir.negated(statement.condition), known)
                return _either(
                    self.run(statement.then, taken), self.run(statement.otherwise, skipped)
                )
            case ir.Loop():
                known[statement.counter.name] = 0, statement.count - 1
                return self.repeat(statement.body, statement.count, known)
            case ir.BitLoop():
                known[statement.slot.name] = 0, 31
                return self.repeat(statement.body, 32, known)
            case ir.Break():
                self.breaks = _either(self.breaks, known)
                return None
        return known


def prove(kernel: ir.Kernel) -> None:
    """Raise KernelError unless the kernel is safe. Removes the sides of clamps that never act."""
    prover = Prover()
    given = {parameter.name: ANY for parameter in kernel.parameters}
    prover.range(kernel.result, prover.run(kernel.body, given) or {})
    for clamp, (low, high) in prover.clamped.items():
        if clamp.low is not None and low >= clamp.low:
            clamp.low = None
        if clamp.high is not None and high <= clamp.high:
            clamp.high = None
