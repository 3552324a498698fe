"""Gathers the statements that were inlined from one call into a function again."""

from collections.abc import Callable
from itertools import groupby

from hdcast_codegen import ir, tidy

_MOST_PARAMETERS = 14
_FEWEST_STATEMENTS = 5
_FEWEST_WITH_A_RESULT = 3


def calls_below(call: ir.Call, statement: ir.Statement) -> list[ir.Call]:
    """The calls that lead from `call` down to a statement."""
    calls, inner = [], statement.origin.call
    while inner is not call and inner.caller:
        calls.append(inner)
        inner = inner.caller
    return calls[::-1]


class Outliner:
    """`define` is given each stage, inner ones first, and returns the name to call it by."""

    def __init__(self, kernel: ir.Kernel, define: Callable[[ir.Kernel], str]) -> None:
        self.define = define
        self.extents: dict[ir.Statement, tidy.Span] = {}
        self.spans = tidy.lifetimes(kernel, self.extents)

    def outlined(self, body: ir.Block, call: ir.Call) -> ir.Block:
        kept: ir.Block = []
        for callee, group in groupby(body, lambda each: calls_below(call, each)[:1]):
            statements = list(group)
            if callee:
                kept += self.stage(statements, callee[0], call)
                continue
            for statement in statements:
                for block in ir.blocks_of(statement):
                    block[:] = self.outlined(block, call)
            kept += statements
        return kept

    def stage(self, body: ir.Block, call: ir.Call, caller: ir.Call) -> ir.Block:
        """A call of the stage or, where that would be short or clumsy, its statements."""
        statements, end = list(ir.walk(body)), self.extents[body[-1]][1]
        written = {local: None for each in statements for local in ir.written(each)}
        results = [local for local in written if self.spans[local][1] > end]
        fewest = _FEWEST_WITH_A_RESULT if results else _FEWEST_STATEMENTS
        if len(statements) < fewest or [*map(type, results)] not in ([], [ir.Var]):
            return self.outlined(body, call)
        needed = sorted(tidy.needed_by(body, results), key=self.spans.__getitem__)
        if len(needed) > _MOST_PARAMETERS:
            return self.outlined(body, call)
        result = results[0] if results else None
        stage = ir.Kernel(self.outlined(body, call), result, tuple(needed), call)  # type: ignore[arg-type]
        use, origin = ir.Primitive(self.define(stage), tuple(needed)), ir.Origin(caller, call.line)
        return [ir.Assign(result, use, origin=origin) if result else ir.Run(use, origin=origin)]  # type: ignore[arg-type]
