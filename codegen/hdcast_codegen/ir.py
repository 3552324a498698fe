"""A specialized kernel: what the prover checks and the printers print."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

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


@dataclass(frozen=True, eq=False)
class Storage:
    """A field of the state or, with `values`, a table."""

    name: str
    lanes: tuple[Lane, ...]
    length: int  # elements
    start: int  # bytes into the state or the tables
    is_scalar: bool = False
    values: NDArray[Any] | None = None


@dataclass(frozen=True)
class Const:
    value: int


@dataclass(frozen=True)
class Var:
    name: str
    packed: bool = False


@dataclass(frozen=True)
class Pointer:
    """A local that points at an element of `storage`."""

    name: str
    storage: Storage


@dataclass(frozen=True)
class Load:
    storage: Storage
    pointer: Pointer | None  # None counts `index` from the start of the storage
    index: "Expr"
    lane: int = 0


@dataclass(frozen=True)
class Binary:
    op: str
    left: "Expr"
    right: "Expr"


@dataclass(frozen=True)
class Primitive:
    name: str  # popcount, bits_at or to_bits
    args: tuple["Expr", ...]


Expr = Const | Var | Load | Binary | Primitive


@dataclass(frozen=True)
class Compare:
    op: str
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Logic:
    op: str  # and, or
    left: "Condition"
    right: "Condition"


Condition = Compare | Logic
OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
OPPOSITE |= {"and": "or", "or": "and"}


@dataclass(eq=False)
class Statement:
    where: str = field(default="", kw_only=True)  # file and line in the kernel source


@dataclass(eq=False)
class Assign(Statement):
    target: Var | Load
    value: Expr


@dataclass(eq=False)
class Point(Statement):
    pointer: Pointer
    base: Pointer | None
    index: Expr


@dataclass(eq=False)
class Clamp(Statement):
    target: Var
    low: int | None  # the prover removes a side that cannot be reached
    high: int | None


@dataclass(eq=False)
class If(Statement):
    condition: Condition
    then: list[Statement]
    otherwise: list[Statement]


@dataclass(eq=False)
class Loop(Statement):
    counter: Var
    count: int
    body: list[Statement]


@dataclass(eq=False)
class BitLoop(Statement):
    """Runs `body` for each set bit of `word`, which it empties, with the bit's slot in `slot`."""

    slot: Var
    word: Var
    body: list[Statement]


@dataclass(eq=False)
class Break(Statement):
    pass


@dataclass(eq=False)
class Note(Statement):
    text: str


READING = Var("reading")


@dataclass
class Kernel:
    body: list[Statement]
    result: Expr
    parameters: tuple[Var, ...] = (READING,)  # after the state


ZERO = Const(0)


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
    match expr:
        case Const(value):
            return ZERO, value
        case Binary("+", left, Const(value)):
            return left, value
    return expr, 0


def binary(op: str, left: Expr, right: Expr) -> Expr:
    """Build an operation, folded, with any constant on the right."""
    if isinstance(left, Const) and isinstance(right, Const):
        return Const(ARITHMETIC[op](left.value, right.value))
    if isinstance(left, Const) and op in ("+", "*", "&", "|", "^"):
        left, right = right, left
    if isinstance(right, Const):
        if op == "+":
            left, extra = split_constant(left)
            right = Const(right.value + extra)
        if right.value == 0:
            return ZERO if op in ("*", "&") else left
        if op == "*" and right.value == 1:
            return left
    return Binary(op, left, right)


def parts(node: Expr | Condition | Pointer) -> Iterator[Expr | Condition | Pointer]:
    """A node and everything in it."""
    yield node
    match node:
        case Binary() | Compare() | Logic():
            yield from parts(node.left)
            yield from parts(node.right)
        case Load():
            if node.pointer:
                yield node.pointer
            yield from parts(node.index)
        case Primitive():
            for arg in node.args:
                yield from parts(arg)


def blocks_of(statement: Statement) -> list[list[Statement]]:
    match statement:
        case If():
            return [statement.then, statement.otherwise]
        case Loop() | BitLoop():
            return [statement.body]
    return []


def walk(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for block in blocks_of(statement):
            yield from walk(block)


def written(statement: Statement) -> list[Var | Pointer]:
    """The locals that a statement itself sets."""
    match statement:
        case Assign(target=Var() as target) | Clamp(target=target) | Loop(counter=target):
            return [target]
        case Point():
            return [statement.pointer]
        case BitLoop():
            return [statement.slot, statement.word]
    return []


def operands(statement: Statement) -> Iterator[Expr | Condition | Pointer]:
    """Everything that a statement itself reads, and the element that it stores to."""
    match statement:
        case Assign():
            yield from parts(statement.value)
            if isinstance(statement.target, Load):
                yield from parts(statement.target)
        case Point():
            yield from parts(statement.index)
            if statement.base:
                yield statement.base
        case Clamp():
            yield statement.target
        case If():
            yield from parts(statement.condition)
        case BitLoop():
            yield statement.word


def locals_read(statement: Statement) -> list[Var | Pointer]:
    return [part for part in operands(statement) if isinstance(part, Var | Pointer)]


def leaves_loop(body: list[Statement]) -> bool:
    """Whether `body` can break out of the loop around it."""
    return any(
        isinstance(s, Break) or (isinstance(s, If) and leaves_loop(s.then + s.otherwise))
        for s in body
    )
