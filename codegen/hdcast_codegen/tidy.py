"""Clears away what inlining leaves behind. A C compiler would; viper's does not."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

from hdcast_codegen import ir

Local = ir.Var | ir.Pointer
MAX_CHAIN = 8  # keeps lines readable, and within the depth that MicroPython's compiler takes


def _rewritten(node: Any, change: Callable[[Local], Any]) -> Any:
    match node:
        case ir.Var() | ir.Pointer():
            return change(node)
        case ir.Binary():
            left, right = _rewritten(node.left, change), _rewritten(node.right, change)
            return ir.Binary(node.op, left, right)
        case ir.Compare() | ir.Logic():
            return type(node)(
                node.op, _rewritten(node.left, change), _rewritten(node.right, change)
            )
        case ir.Load():
            pointer, index = _rewritten(node.pointer, change), _rewritten(node.index, change)
            return ir.Load(node.storage, pointer, index, node.lane)
        case ir.Primitive():
            return replace(node, args=tuple(_rewritten(arg, change) for arg in node.args))
    return node


def rewrite(kernel: ir.Kernel, change: Callable[[Local], Any]) -> None:
    """Replace each local by what `change` gives for it."""
    for statement in ir.walk(kernel.body):
        for name, part in vars(statement).items():
            setattr(statement, name, _rewritten(part, change))
    kernel.result = _rewritten(kernel.result, change)


def lifetimes(kernel: ir.Kernel) -> dict[Local, tuple[int, int]]:
    """The first and last position at which each local matters.

    A statement reads at an even position and writes at the next one.
    """
    spans: dict[Local, tuple[int, int]] = dict.fromkeys(kernel.parameters, (-1, -1))
    positions = count(0, 2)

    def touch(local: Local, position: int) -> None:
        spans[local] = spans.get(local, (position,))[0], position

    def visit(body: list[ir.Statement]) -> None:
        for statement in body:
            start = next(positions)
            for local in ir.locals_read(statement):
                touch(local, start)
            for local in ir.written(statement):
                touch(local, start + 1)
            for block in ir.blocks_of(statement):
                visit(block)
            if isinstance(statement, ir.Loop | ir.BitLoop):
                end = next(positions)
                for local, (first, last) in spans.items():
                    if first <= start + 1 <= last:  # the next pass may need it
                        spans[local] = first, end

    visit(kernel.body)
    end = next(positions)
    for part in ir.parts(kernel.result):
        if isinstance(part, ir.Var):
            touch(part, end)
    return spans


def _drop_unused(body: list[ir.Statement], read: set[Any]) -> None:
    def matters(statement: ir.Statement) -> bool:
        match statement:
            case ir.Assign(target=ir.Var() as target):
                return target in read and statement.value != target
            case ir.Clamp():
                return statement.target in read and (statement.low, statement.high) != (None, None)
            case ir.Point():
                return statement.pointer in read
            case ir.If() | ir.Loop() | ir.BitLoop():
                inner = (s for block in ir.blocks_of(statement) for s in block)
                return any(not isinstance(s, ir.Note) for s in inner)
        return True

    for statement in body:
        for block in ir.blocks_of(statement):
            _drop_unused(block, read)
    body[:] = filter(matters, body)


def _remove_dead_code(kernel: ir.Kernel) -> None:
    size = None
    while size != (size := sum(1 for _ in ir.walk(kernel.body))):
        read: set[Any] = {p for p in ir.parts(kernel.result) if isinstance(p, ir.Var)}
        for statement in ir.walk(kernel.body):
            own = () if isinstance(statement, ir.BitLoop) else ir.written(statement)
            read.update(local for local in ir.locals_read(statement) if local not in own)
        _drop_unused(kernel.body, read)


def _merge_copies(kernel: ir.Kernel) -> None:
    """Make `b = a` vanish where a's life ends as b's begins."""
    spans = lifetimes(kernel)
    born = {first: local for local, (first, _) in spans.items()}
    first_copy: dict[Local, ir.Var] = {}
    seen: set[Local] = set()
    for statement in ir.walk(kernel.body):
        match statement:
            case ir.Assign(target=ir.Var() as target, value=ir.Var() as source):
                if target not in seen and born.get(spans[source][1] + 1) == target:
                    first_copy[target] = source
        seen.update(ir.written(statement))
    merged: dict[Local, Local] = {}
    names: dict[Local, Local] = {}
    for copy, original in first_copy.items():
        root = merged[copy] = merged.get(original, original)
        if root.name.startswith("clamped") and names.get(root, root).name.startswith("clamped"):
            names[root] = copy
    rewrite(kernel, lambda local: names.get(root := merged.get(local, local), root))


def _chain(body: list[ir.Statement], reads: Counter[Local], writes: Counter[Local]) -> None:
    """Fold `x = a` into the next statement where that starts from x and nothing else needs it.

    Viper keeps the left operand of a chain in a register, and each statement goes through memory.
    """
    chained: list[ir.Statement] = []
    for statement in body:
        for block in ir.blocks_of(statement):
            _chain(block, reads, writes)
        last = chained[-1] if chained else None
        if (
            isinstance(last, ir.Assign)
            and isinstance(var := last.target, ir.Var)
            and isinstance(statement, ir.Assign)
            and ir.locals_read(statement).count(var) == 1
            and (statement.target == var or reads[var] == writes[var] == 1)
            and (value := _starting_from(statement.value, var, last.value))
            and sum(isinstance(part, ir.Binary) for part in ir.parts(value)) <= MAX_CHAIN
        ):
            statement.value = value
            chained.pop()
            reads[var] -= 1
            writes[var] -= 1
        chained.append(statement)
    body[:] = chained


def _starting_from(expr: ir.Expr, var: ir.Var, value: ir.Expr) -> ir.Expr | None:
    if expr == var:
        return value
    if isinstance(expr, ir.Binary) and (left := _starting_from(expr.left, var, value)):
        return ir.Binary(expr.op, left, expr.right)
    return None


def _name_locals(kernel: ir.Kernel, reserved: frozenset[str]) -> None:
    """Give locals their source names, numbered only where two of a name are alive at once."""
    busy_until: dict[Local, int] = {}
    owner: dict[str, Local] = {}
    final: dict[Local, Local] = {}
    for local, (first, last) in lifetimes(kernel).items():
        stem, numbered, _ = local.name.partition("#")
        if not numbered:  # the argument, or a local that was lent its register
            final[local], owner[stem], busy_until[local] = local, local, last
            continue
        for number in count(1):
            name = stem if number == 1 else f"{stem}_{number}"
            named = replace(local, name=name)
            is_free = owner.get(name, named) == named and busy_until.get(named, -2) < first
            if is_free and name not in reserved:
                break
        owner[name], busy_until[named], final[local] = named, last, named
    rewrite(kernel, final.__getitem__)


RESERVED = frozenset(
    "state tables hot lowest_bit int uint ptr8 ptr16 ptr32 auto case char const default do double "
    "enum extern float goto inline long new register short signed sizeof static struct switch "
    "this typedef union unsigned void volatile".split()
)


def tidy(kernel: ir.Kernel) -> None:
    _remove_dead_code(kernel)
    _merge_copies(kernel)
    _remove_dead_code(kernel)
    statements = list(ir.walk(kernel.body))
    reads = Counter(local for statement in statements for local in ir.locals_read(statement))
    reads.update(part for part in ir.parts(kernel.result) if isinstance(part, ir.Var))
    writes = Counter(local for statement in statements for local in ir.written(statement))
    _chain(kernel.body, reads, writes)


def with_source_names(kernel: ir.Kernel) -> ir.Kernel:
    _name_locals(kernel, RESERVED)
    _remove_dead_code(kernel)
    return kernel
