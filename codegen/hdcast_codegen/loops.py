"""How often statements run, which loops to unroll, and what to take out of the others."""

from collections import Counter
from itertools import count
from typing import Any

from hdcast_codegen import ir

PASSES_OF_A_BIT_LOOP = 2
# In nodes of an expression, each about two bytes of a board's RAM.
LARGEST_UNROLLED_LOOP = 500
UNROLLED_IN_ALL = 2500


def frequencies(body: ir.Block, each_step: float = 1.0) -> dict[ir.Statement, float]:
    """A guess at how often a step runs each statement. A branch is as likely as not."""
    found = {}
    for statement in body:
        found[statement] = each_step
        for block in ir.blocks_of(statement):
            found |= frequencies(block, each_step * passes(statement))
    return found


def passes(statement: ir.Statement) -> float:
    if isinstance(statement, ir.Loop):
        return 1 if ir.leaves_loop(statement.body) or _fills(statement) else statement.count
    return PASSES_OF_A_BIT_LOOP if isinstance(statement, ir.BitLoop) else 0.5


def _fills(loop: ir.Loop) -> bool:
    """Whether a loop only sets an array to one value, as happens at a rare restart."""
    return all(
        isinstance(each, ir.Point)
        or (ir.stored(each) and all(local == each.value for local in ir.locals_in(each.value)))  # type: ignore[attr-defined]
        for each in loop.body
    ) and not any(getattr(each, "value", None) == loop.counter for each in loop.body)


def worth_unrolling(kernel: ir.Kernel) -> set[ir.Loop]:
    """The short inner loops that spend most on counting, for their size."""
    ranked = []
    for loop, frequency in frequencies(kernel.body).items():
        if isinstance(loop, ir.Loop) and passes(loop) > 1:
            inner = list(ir.walk(loop.body))
            if not any(isinstance(each, ir.Loop | ir.BitLoop) for each in inner):
                nodes = ir.parts(*(node for each in inner for node in ir.operands(each)))
                size = len(nodes) + 12 * sum(type(n) in (ir.Primitive, ir.Compare) for n in nodes)
                ranked.append((max(frequency, 0.25) / size, size * loop.count, loop))
    chosen, room = set(), UNROLLED_IN_ALL
    for _, size, loop in sorted(ranked, key=lambda entry: -entry[0]):
        if size <= min(room, LARGEST_UNROLLED_LOOP):
            chosen.add(loop)
            room -= size
    return chosen


class _Hoister:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.writes: Counter[Any] = Counter(kernel.parameters)
        self.writes.update(local for s in ir.walk(kernel.body) for local in ir.written(s))
        self.numbers = count()

    def visit(self, body: ir.Block) -> None:
        kept: ir.Block = []
        for statement in body:
            for block in ir.blocks_of(statement):
                self.visit(block)
            if isinstance(statement, ir.Loop) and passes(statement) > 1:
                self.hoist(statement, kept)
            kept.append(statement)
        body[:] = kept

    def hoist(self, loop: ir.Loop, before: ir.Block) -> None:
        changing: set[Any] = {local for s in ir.walk([loop]) for local in ir.written(s)}
        changing |= {(at.storage, at.lane) for s in ir.walk(loop.body) if (at := ir.stored(s))}
        holders: dict[ir.Expr, ir.Var] = {}

        def is_steady(parts: list[Any]) -> bool:
            return changing.isdisjoint(
                (part.storage, part.lane) if type(part) is ir.Load else part for part in parts
            )

        def lifted(node: Any) -> Any:
            parts = ir.parts(node)
            if len(parts) <= 3 or type(node) is ir.Logic:
                return node
            if type(node) is ir.Compare or not is_steady(parts):
                return ir.mapped(node, lifted)
            if node not in holders:
                holders[node] = ir.Var(f"steady#{next(self.numbers)}")
                self.writes[holders[node]] = 1
                before.append(ir.Assign(holders[node], node, origin=loop.origin))
            return holders[node]

        for statement in list(loop.body):
            is_only_write = type(statement) is ir.Assign and self.writes[statement.target] == 1
            if is_only_write and is_steady(ir.parts(*ir.operands(statement))):
                loop.body.remove(statement)
                before.append(statement)
                changing.difference_update(ir.written(statement))
            else:
                ir.change_operands(statement, lifted)


def hoist(kernel: ir.Kernel) -> None:
    """Work out before a loop what each of its passes would work out alike."""
    _Hoister(kernel).visit(kernel.body)
