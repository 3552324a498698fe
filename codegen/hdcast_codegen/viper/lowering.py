"""Turns primitives, pointers and comparisons into what viper does cheaply.

Afterwards every local is a machine word, and an element is an address and a count of items.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from hdcast_codegen import ir
from hdcast_codegen.loops import frequencies
from hdcast_codegen.prove import MIRRORED
from hdcast_codegen.tidy import Nesting
from hdcast_firmware.kernel.language import BIT_HASH

STATE, TABLES = ir.Var("state"), ir.Var("tables")
REACH = 32  # the items from an address on that one Thumb instruction loads or stores
_PAGE_GAP = 10  # statements between two uses of an array's page; single words keep theirs
_PAGE_CYCLES = 7


def item_size(storage: ir.Storage) -> int:
    return 4 if storage.values is None else storage.values.itemsize


def _chain(first: Any, *steps: Any) -> ir.Expr:
    """`first`, then each operator and operand in turn."""
    expr = ir.Const(first) if isinstance(first, int) else first
    for op, operand in zip(steps[::2], steps[1::2], strict=True):
        expr = ir.binary(op, expr, ir.Const(operand) if isinstance(operand, int) else operand)
    return expr


def _cycles_to_make(constant: int) -> int:
    size = abs(constant)
    if size > 255:
        is_shifted_byte = size // (size & -size) < 256
        return (2 if is_shifted_byte else 3 if size < 1 << 16 else 5) + (constant < 0)
    return 1 + (constant < 0)


def _shifted(offset: Any, items: int) -> int:
    """A field's named offset, moved."""
    name, old = ir.split_constant(offset.form) if type(offset.form) is ir.Binary else (None, 0)
    form = ir.Binary("+", name or ir.Const(offset), ir.Const(old + items))
    return ir.Named(offset + items, form) if old + items else form.left.value  # type: ignore[union-attr]


def _busiest_word(kernel: ir.Kernel) -> int:
    """Where the state's register should point, so that most accesses are within its reach."""
    uses: Counter[int] = Counter()
    for statement, frequency in frequencies(kernel.body).items():
        for part in [*ir.parts(*ir.operands(statement)), *[ir.stored(statement)] * 2]:
            is_field = type(part) is ir.Load and part.storage.values is None and not part.pointer
            if is_field and type(part.at) is ir.Const:
                word = part.storage.start // 4 + part.at.value * len(part.storage.lanes) + part.lane
                uses[word] += max(frequency, 0.25)  # type: ignore[assignment]

    def gain(start: int) -> float:
        within = sum(uses.get(word, 0) for word in range(start, start + REACH))
        return within - 3 * bool(start) - sum(n for word, n in busiest if word < start) / 3

    busiest = uses.most_common(200)
    return max([0, *(word for word, _ in busiest)], key=gain)


class _Lowering:
    def __init__(self, word_bits: int, bias: int) -> None:
        self.word_bits, self.bias = word_bits, bias
        self.numbers = count()
        self.into: ir.Block = []
        self.origin: ir.Origin

    def assign(self, target: Any, value: Any) -> ir.Assign:
        return ir.Assign(target, _chain(value), origin=self.origin)

    def copy(self, value: Any) -> ir.Var:
        var = ir.Var(f"part#{next(self.numbers)}")
        self.into.append(self.assign(var, value))
        return var

    def held(self, value: ir.Expr) -> Any:
        return value if type(value) in (ir.Var, ir.Const) else self.copy(value)

    def when(self, op: str, left: Any, right: Any, *then: ir.Statement) -> ir.If:
        return ir.If(self.comparison(op, left, _chain(right)), [*then], [], origin=self.origin)

    # Addresses

    def start(self, storage: ir.Storage, pointer: Any, items: int) -> tuple[ir.Var, int]:
        """An item of a storage, or from a pointer on, as a local and a count of items."""
        if pointer:
            return ir.Var(pointer.name), items
        offset = ir.Named(storage.start // item_size(storage), f"_AT_{storage.name.upper()}")
        if storage.values is None:
            return STATE, _shifted(offset, items - self.bias)
        return TABLES, _shifted(offset, items)

    def address(self, storage: ir.Storage, base: ir.Var, index: ir.Expr, items: int) -> ir.Expr:
        size = item_size(storage)
        if isinstance(items, ir.Named) and size > 1:
            items = ir.Named(items * size, ir.Binary("*", ir.Const(items), ir.Const(size)))
        elif size > 1:
            items *= size
        return _chain(index, "*", size * len(storage.lanes), "+", base, "+", items)

    def place(self, load: ir.Load) -> ir.Load:
        storage, lanes = load.storage, len(load.storage.lanes)
        index, constant = ir.split_constant(self.expr(load.at))
        base, items = self.start(storage, load.pointer, constant * lanes + load.lane)
        if index == ir.ZERO and (items >= 0 or base == STATE):
            return ir.Load(storage, base, ir.Const(items), load.lane)
        if 0 <= items < REACH:
            return ir.Load(storage, self.address(storage, base, index, 0), _chain(items), load.lane)
        if base == STATE and lanes == 1:
            return ir.Load(storage, base, _chain(index, "+", items), load.lane)
        return ir.Load(storage, self.address(storage, base, index, items), ir.ZERO, load.lane)

    def load(self, load: ir.Load) -> ir.Expr:
        """Viper loads without the sign, unless the element fills a machine word."""
        values, lane = load.storage.values, load.storage.lanes[load.lane]
        spare = self.word_bits - 8 * item_size(load.storage)
        if spare and not lane.packed and (lane.low if values is None else values.min()) < 0:
            return _chain(self.place(load), "<<", spare, ">>", spare)
        return self.place(load)

    # Expressions

    def expr(self, expr: Any) -> ir.Expr:
        kind = type(expr)
        if kind is ir.Binary:
            left, right = self.expr(expr.left), self.expr(expr.right)
            if (
                expr.op == "*"
                and type(right) is ir.Const
                and right.value > 255
                and right.value.bit_count() == 1
            ):
                return _chain(left, "<<", right.value.bit_length() - 1)
            return ir.Binary(expr.op, left, right)
        if kind is ir.Load:
            return self.load(expr)
        if kind is ir.Primitive:
            return getattr(self, expr.name)(*map(self.expr, expr.args))
        return ir.Var(expr.name) if kind is ir.Var else ir.Const(int(expr.value))

    def to_bits(self, value: ir.Expr, shift: ir.Expr) -> ir.Expr:
        if type(value) is type(shift) is ir.Const and not ir.is_small(value.value << shift.value):
            value = self.copy(value)
        return _chain(value, "<<", shift)

    def bits_at(self, word: ir.Expr, shift: ir.Expr, length: ir.Const) -> ir.Expr:
        return _chain(word, ">>", shift, "&", (1 << length.value) - 1)

    def popcount(self, word: ir.Expr) -> ir.Expr:
        # Every mask is below 2**30, which viper requires, and clears the bits a sign could fill.
        bits = self.held(word)
        first, *others = (_chain(bits, ">>", shift, "&", 0x11111111) for shift in range(4))
        nibbles = _chain(first, *(step for other in others for step in ("+", other)))
        counts = _chain(nibbles, "*", 0x11, ">>", 4, "&", 0x0F0F0F0F)
        return _chain(counts, "*", 0x01010101, ">>", 24, "&", 63)

    def magnitude(self, value: ir.Expr) -> ir.Expr:
        var = self.held(value)
        return _chain(var, ">>", 31, "|", 1, "*", var)

    def smaller(self, value: ir.Expr, other: ir.Expr) -> ir.Expr:
        if other == ir.ZERO:
            var = self.held(value)
            return _chain(var, ">>", 31, "&", var)
        return self.replaced_if(">", value, other)

    def larger(self, value: ir.Expr, other: ir.Expr) -> ir.Expr:
        if other == ir.ZERO:
            var = self.held(value)
            return _chain(var, ">>", 31, "+", 1, "*", var)
        return self.replaced_if("<", value, other)

    def smaller_by_difference(self, value: ir.Expr, other: ir.Expr) -> ir.Expr:
        return self.by_difference(self.smaller, value, other)

    def larger_by_difference(self, value: ir.Expr, other: ir.Expr) -> ir.Expr:
        return self.by_difference(self.larger, value, other)

    def by_difference(self, choose: Any, value: ir.Expr, other: ir.Expr) -> ir.Expr:
        """Where the difference fits, this is as quick as a branch and two thirds of its size."""
        if type(value) is ir.Const:
            value, other = other, value
        if type(other) is ir.Const and _cycles_to_make(other.value) > 2:
            return choose(value, other)
        other = self.held(other)
        return _chain(choose(_chain(value, "-", other), ir.ZERO), "+", other)

    def replaced_if(self, op: str, value: ir.Expr, other: ir.Expr) -> ir.Expr:
        if type(value) is ir.Const:
            value, other = other, value
        other, var = self.held(other), self.copy(value)
        self.into.append(self.when(op, var, other, self.assign(var, other)))
        return var

    def capped(self, value: ir.Expr, most: ir.Const) -> ir.Expr:
        """`smaller` for a value that is not negative and one less than a power of two."""
        var = self.copy(value)
        excess = _chain(var, ">>", most.value.bit_length())
        self.into.append(self.when("!=", excess, 0, self.assign(var, most)))
        return var

    def clamp(self, value: ir.Expr, least: ir.Const, most: ir.Const) -> ir.Expr:
        var, low, high = self.copy(value), least.value, most.value
        if (high - low + 1).bit_count() == 1 and low in (0, ~high) and ir.is_small(-low):
            # The sign picks the end, in a third of the code that a branch takes.
            end = _chain(var, ">>", 31, *(("^", high) if low else ("+", 1, "*", high)))
            excess = _chain(var, "+", -low, ">>", (high - low).bit_length())
            self.into.append(self.when("!=", excess, 0, self.assign(var, end)))
        else:
            self.into.append(self.when("<", var, low, self.assign(var, low)))
            self.into.append(self.when(">", var, high, self.assign(var, high)))
        return var

    def comparison(self, op: str, left: Any, right: Any) -> ir.Compare:
        """A test for zero is the cheapest, as any other comparison first becomes a 0 or a 1."""
        if type(left) is ir.Const:
            op, left, right = MIRRORED[op], right, left
        if op in ("==", "!="):
            return ir.Compare(op, _chain(left, "^", right), ir.ZERO)
        if type(right) is ir.Const:
            edge = right.value + (op in (">", "<="))  # the least value on the upper side
            if edge == 0:
                return ir.Compare("!=" if "<" in op else "==", _chain(left, ">>", 31), ir.ZERO)
            if ir.is_small(edge) and _cycles_to_make(edge) <= _cycles_to_make(edge - 1):
                return ir.Compare("<" if "<" in op else ">=", left, ir.Const(edge))
            if ir.is_small(edge - 1):
                return ir.Compare("<=" if "<" in op else ">", left, ir.Const(edge - 1))
        return ir.Compare(op, left, right)

    def condition(self, condition: Any) -> ir.Condition:
        if type(condition) is ir.Compare:
            left, right = self.expr(condition.left), self.expr(condition.right)
            return self.comparison(condition.op, left, right)
        first, outer, self.into = self.condition(condition.left), self.into, []
        second, preparation, self.into = self.condition(condition.right), self.into, outer
        if not preparation:
            return ir.Logic(condition.op, first, second)
        # The second test may be safe to prepare only once the first has been made.
        is_or = condition.op == "or"
        tests = [ir.negated(test) if is_or else test for test in (first, second)]
        both = self.copy(0)
        preparation.append(ir.If(tests[1], [self.assign(both, 1)], [], origin=self.origin))
        self.into.append(ir.If(tests[0], preparation, [], origin=self.origin))
        return ir.Compare("==" if is_or else "!=", both, ir.ZERO)

    # Statements

    def block(self, body: ir.Block) -> ir.Block:
        outer, self.into = self.into, []
        for statement in body:
            self.origin = statement.origin
            lowered = self.statement(statement)
            self.into.append(lowered)
        block, self.into = self.into, outer
        return block

    def statement(self, statement: Any) -> ir.Statement:
        kind, origin = type(statement), statement.origin
        if kind is ir.Assign:
            value, target = self.expr(statement.value), statement.target
            return self.assign(
                (self.place if type(target) is ir.Load else self.expr)(target), value
            )
        if kind is ir.Point:
            name, storage = statement.pointer
            index, constant = ir.split_constant(self.expr(statement.at))
            base, items = self.start(storage, statement.base, constant * len(storage.lanes))
            return self.assign(ir.Var(name), self.address(storage, base, index, items))
        if kind is ir.If:
            test = self.condition(statement.condition)
            return ir.If(test, *map(self.block, ir.blocks_of(statement)), origin=origin)
        if kind is ir.Loop:
            return ir.Loop(
                statement.counter, statement.count, self.block(statement.body), origin=origin
            )
        if kind is ir.BitLoop:
            word = ir.Var(statement.word.name)
            slot = _chain(0, "-", word, "&", word, "*", BIT_HASH, ">>", 27, "&", 31)
            first = self.assign(statement.slot, slot)
            last = self.assign(word, _chain(word, "-", 1, "&", word))
            return ir.BitLoop(None, word, [first, *self.block(statement.body), last], origin=origin)
        return statement


@dataclass
class _Page:
    """Words of the state beyond its register's reach, which nearby statements use."""

    low: int
    high: int
    array: ir.Storage | None  # that it is kept for
    position: int = 0
    saving: int = 0  # cycles
    users: list[ir.Statement] = field(default_factory=list)
    words: set[int] = field(default_factory=set)

    def rebase(self, var: ir.Var, node: Any) -> Any:
        if _far_word(node) in self.words:
            return node._replace(pointer=var, at=ir.Const(_shifted(node.at.value, -self.low)))
        return ir.mapped(node, lambda child: self.rebase(var, child))


def _far_word(node: Any) -> int | None:
    is_fixed = type(node) is ir.Load and node.pointer == STATE and type(node.at) is ir.Const
    return node.at.value if is_fixed and not 0 <= node.at.value < REACH else None


def _pages(body: ir.Block) -> list[_Page]:
    pages: list[_Page] = []
    for position, statement in enumerate(ir.walk(body)):
        store = ir.stored(statement)
        for part in [*ir.parts(*ir.operands(statement)), store]:
            if (word := _far_word(part)) is None:
                continue
            array = part.storage if part.storage.length > 4 else None
            for page in reversed(pages):
                is_near = max(page.high, word) - min(page.low, word) < REACH
                is_recent = not array or position - page.position <= _PAGE_GAP
                if is_near and is_recent and page.array is array:
                    break
            else:
                pages.append(page := _Page(word, word, array))
            page.low, page.high, page.position = min(page.low, word), max(page.high, word), position
            page.users.append(statement)
            page.words.add(word)
            page.saving += 2 if part is not store else 3 if word < 3 * REACH else 8
    return [page for page in pages if page.saving >= _PAGE_CYCLES or page.low < 0]


def _add_pages(body: ir.Block) -> None:
    nesting = Nesting(body)
    for number, page in enumerate(_pages(body)):
        var = ir.Var(f"page#{number}")
        for user in dict.fromkeys(page.users):
            ir.change_operands(user, lambda node, p=page, v=var: p.rebase(v, node))  # type: ignore[misc]
            if isinstance(user, ir.Assign) and _far_word(user.target) is not None:
                user.target = page.rebase(var, user.target)
        first, _ = nesting.around(page.users[0], page.users[-1])
        start = ir.Assign(var, _chain(STATE, "+", 4 * page.low), origin=first.origin)
        nesting.blocks[first].insert(nesting.blocks[first].index(first), start)


def lowered(kernel: ir.Kernel, word_bits: int) -> tuple[ir.Kernel, int]:
    """The kernel, and the word of the state that `STATE` must point at for it."""
    lowering = _Lowering(word_bits, _busiest_word(kernel))
    result = ir.Var("result#")
    ending = ir.Assign(result, kernel.result, origin=ir.Origin(kernel.call, 0))
    body = lowering.block([*kernel.body, ending])
    _add_pages(body)
    return ir.Kernel(body[:-1], body[-1].value, kernel.parameters, kernel.call), lowering.bias  # type: ignore[attr-defined]
