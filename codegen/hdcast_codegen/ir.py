"""A specialized kernel: what the prover checks, the optimizer rewrites and the printers print."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hdcast_codegen.source import Source
from hdcast_firmware.kernel.language import Lane

ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
SMALL = (-(1 << 30), (1 << 30) - 1)  # the constants that MicroPython's compiler takes


@dataclass(frozen=True, eq=False)
class Storage:
    """A field of the state or, with `values`, a table."""

    name: str
    lanes: tuple[Lane, ...]
    length: int  # elements
    start: int  # bytes into the state or the tables
    is_scalar: bool = False
    values: NDArray[Any] | None = None


class Named(int):
    """A constant that remembers what the source calls it, or how it is made from such ones."""

    form: "str | Binary"

    def __new__(cls, value: int, form: "str | Binary") -> "Named":
        number = super().__new__(cls, value)
        number.form = form
        return number


# Expressions are tuples, so that comparing and hashing them is quick.


class Const(NamedTuple):
    value: int


class Var(NamedTuple):
    name: str
    packed: bool = False


class Pointer(NamedTuple):
    """A local that points at an element of `storage`."""

    name: str
    storage: Storage


class Load(NamedTuple):
    storage: Storage
    pointer: Any  # a Pointer, or None for the start of the storage; for viper, any address
    at: "Expr"
    lane: int = 0


class Binary(NamedTuple):
    op: str
    left: "Expr"
    right: "Expr"


class Primitive(NamedTuple):
    name: str  # of a function in kernel/language.py or, in C, of a stage
    args: tuple[Any, ...]


class Compare(NamedTuple):
    op: str
    left: "Expr"
    right: "Expr"


class Logic(NamedTuple):
    op: str  # and, or
    left: "Condition"
    right: "Condition"


Expr = Const | Var | Load | Binary | Primitive
Condition = Compare | Logic
Local = Var | Pointer
OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
OPPOSITE |= {"and": "or", "or": "and"}
ZERO = Const(0)


@dataclass(frozen=True, eq=False)
class Call:
    """One inlined call of a kernel function."""

    source: Source
    caller: "Call | None"
    line: int  # in the caller


class Origin(NamedTuple):
    """The line of the kernel's source that a statement comes from."""

    call: Call
    line: int

    def __str__(self) -> str:
        return f"{self.call.source.file}:{self.line}"


@dataclass(eq=False)
class Statement:
    origin: Origin = field(kw_only=True)


Block = list[Statement]


@dataclass(eq=False)
class Assign(Statement):
    target: Var | Load
    value: Expr


@dataclass(eq=False)
class Point(Statement):
    pointer: Pointer
    base: Pointer | None
    at: Expr


@dataclass(eq=False)
class If(Statement):
    condition: Condition
    then: Block
    otherwise: Block


@dataclass(eq=False)
class Loop(Statement):
    counter: Var
    count: int
    body: Block


@dataclass(eq=False)
class BitLoop(Statement):
    """Runs `body` for each set bit of `word`, which it empties, with the bit's slot in `slot`."""

    slot: Var | None  # None where the body finds the slot and clears the bit itself
    word: Var
    body: Block


@dataclass(eq=False)
class Break(Statement):
    pass


@dataclass(eq=False)
class Run(Statement):
    """In C, the call of a stage that returns nothing."""

    call: Primitive


@dataclass
class Kernel:
    body: Block
    result: Expr
    parameters: tuple[Any, ...]  # locals, after the state
    call: Call

    @property
    def is_large(self) -> bool:
        """Whether it has so much code that RAM and registers are dearer than a few cycles."""
        return sum(1 for _ in walk(self.body)) > 1000


def is_small(constant: int) -> bool:
    return SMALL[0] <= constant <= SMALL[1]


def is_packed(expr: Expr) -> bool:
    match expr:
        case Var():
            return expr.packed
        case Load():
            return expr.storage.lanes[expr.lane].packed
        case Binary():
            return is_packed(expr.left)
        case Primitive():
            return expr.name == "to_bits"
    return False


def negated(condition: Condition) -> Condition:
    if isinstance(condition, Compare):
        return Compare(OPPOSITE[condition.op], condition.left, condition.right)
    return Logic(OPPOSITE[condition.op], negated(condition.left), negated(condition.right))


def split_constant(expr: Expr) -> tuple[Expr, int]:
    """`expr` as something plus a constant."""
    if type(expr) is Const:
        return ZERO, expr.value
    if type(expr) is Binary and expr.op == "+" and type(expr.right) is Const:
        return expr.left, expr.right.value
    return expr, 0


def added(one: int, other: int) -> int:
    """Their sum, which keeps the name of one that is added to nothing."""
    if one and other:
        return one + other
    return one or other or (one if isinstance(one, Named) else other)


def binary(op: str, left: Expr, right: Expr) -> Expr:
    """Build an operation, folded, with any constant on the right."""
    if type(left) is Const:
        if type(right) is Const:
            return Const((added if op == "+" else ARITHMETIC[op])(left.value, right.value))
        if op in "+*&|^":
            left, right = right, left
        elif left.value == 0 and op != "-":
            return ZERO
    if type(right) is Const:
        if op == "+":
            left, extra = split_constant(left)
            right = Const(added(right.value, extra))
        if right.value == 0:
            return ZERO if op in "*&" else left
        if op == "*" and right.value == 1:
            return left
    return Binary(op, left, right)


def mapped(node: Any, change: Callable[[Any], Any]) -> Any:
    """`node` with `change` applied to each of its children."""
    kind = type(node)
    if kind is Binary or kind is Compare or kind is Logic:
        return kind(node.op, change(node.left), change(node.right))
    if kind is Load:
        return Load(node.storage, node.pointer and change(node.pointer), change(node.at), node.lane)
    if kind is Primitive:
        return Primitive(node.name, tuple(map(change, node.args)))
    return node


def parts(*nodes: Any) -> list[Any]:
    """The nodes and everything in them."""
    found = list(nodes)
    for node in found:
        kind = type(node)
        if kind is Binary or kind is Compare or kind is Logic:
            found += node[1:]
        elif kind is Load:
            found += node[1:3] if node.pointer else node[2:3]
        elif kind is Primitive:
            found += node.args
    return found


def locals_in(*nodes: Any) -> list[Local]:
    return [part for part in parts(*nodes) if type(part) is Var or type(part) is Pointer]


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if type(statement) is If:
        return statement.then, statement.otherwise
    if type(statement) is Loop or type(statement) is BitLoop:
        return (statement.body,)
    return ()


def walk(body: Block) -> Iterator[Statement]:
    waiting = body[::-1]
    while waiting:
        yield (statement := waiting.pop())
        for block in blocks_of(statement)[::-1]:
            waiting += block[::-1]


def copied(body: Block) -> Block:
    statements = [replace(statement) for statement in body]
    for statement in statements:
        for name, part in vars(statement).items():
            if isinstance(part, list):
                setattr(statement, name, copied(part))
    return statements


def written(statement: Statement) -> tuple[Local, ...]:
    """The locals that a statement itself sets."""
    if type(statement) is Assign:
        return (statement.target,) if type(statement.target) is Var else ()
    if type(statement) is Point:
        return (statement.pointer,)
    if type(statement) is Loop:
        return (statement.counter,)
    if type(statement) is BitLoop:
        return (statement.word, statement.slot) if statement.slot else (statement.word,)
    return ()


def stored(statement: Any) -> Any:
    """The element that a statement itself stores to, or None."""
    is_store = type(statement) is Assign and type(statement.target) is Load
    return statement.target if is_store else None


def operands(statement: Statement) -> tuple[Any, ...]:
    """What a statement itself evaluates. Of an element that it stores to, that is the address."""
    if type(statement) is Assign:
        place = statement.target
        if type(place) is Load:
            return (statement.value, *(place[1:3] if place.pointer else place[2:3]))
        return (statement.value,)
    if type(statement) is If:
        return (statement.condition,)
    if type(statement) is Point:
        return (statement.at, statement.base) if statement.base else (statement.at,)
    if type(statement) is BitLoop:
        return (statement.word,)
    return (statement.call,) if type(statement) is Run else ()


def change_operands(statement: Statement, change: Callable[[Any], Any]) -> None:
    if type(statement) is Assign:
        statement.value, statement.target = (
            change(statement.value),
            mapped(statement.target, change),
        )
    elif type(statement) is If:
        statement.condition = change(statement.condition)
    elif type(statement) is Point:
        statement.base = statement.base and change(statement.base)
        statement.at = change(statement.at)
    elif type(statement) is BitLoop:
        statement.word = change(statement.word)
    elif type(statement) is Run:
        statement.call = change(statement.call)


def change_written(statement: Statement, change: Callable[[Any], Any]) -> None:
    """The word of a loop over bits is left out: it counts as an operand."""
    if type(statement) is Assign and type(statement.target) is Var:
        statement.target = change(statement.target)
    elif type(statement) is Point:
        statement.pointer = change(statement.pointer)
    elif type(statement) is Loop:
        statement.counter = change(statement.counter)
    elif type(statement) is BitLoop and statement.slot:
        statement.slot = change(statement.slot)


def on_locals(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function that applies `change` to each local in an expression."""

    def changed(node: Any) -> Any:
        kind = type(node)
        if kind is Var or kind is Pointer:
            return change(node)
        return node if kind is Const else mapped(node, changed)

    return changed


def locals_read(statement: Statement) -> list[Local]:
    return locals_in(*operands(statement))


def leaves_loop(body: Block) -> bool:
    """Whether `body` can break out of the loop around it."""
    return any(
        isinstance(s, Break) or (isinstance(s, If) and leaves_loop(s.then + s.otherwise))
        for s in body
    )


def stem(local: Local) -> str:
    """What the source calls a local. A number after `#` tells locals of one name apart."""
    return local.name.partition("#")[0]
