"""Prints a kernel as one viper function.

Viper has no optimizer, so the shape of the text is the shape of the machine code. Only the two
arguments get registers: one holds the state, and the other is lent, as `hot`, to whichever local
is busiest at the time.
"""

from collections import Counter
from collections.abc import Iterator

from hdcast_codegen import ir
from hdcast_codegen.printer import INDENT, Printer
from hdcast_codegen.tidy import Local, lifetimes, rewrite
from hdcast_firmware.kernel.language import BIT_HASH

HOT = "hot"
PASSES_OF_A_BIT_LOOP = 4


def _item_size(storage: ir.Storage) -> int:
    return 4 if storage.values is None else storage.values.itemsize


def _count_uses(body: list[ir.Statement], weight: float, uses: Counter[Local]) -> None:
    for statement in body:
        inner = weight / 2
        for local in ir.locals_read(statement) + ir.written(statement):
            uses[local] += weight  # type: ignore[assignment]
        if isinstance(statement, ir.Loop):
            inner = weight * (1 if ir.leaves_loop(statement.body) else statement.count)
            uses[statement.counter] += 3 * inner  # type: ignore[assignment]
        elif isinstance(statement, ir.BitLoop):
            inner = weight * PASSES_OF_A_BIT_LOOP
            uses[statement.word] += 5 * inner  # type: ignore[assignment]
        for block in ir.blocks_of(statement):
            _count_uses(block, inner, uses)


def lend_register(kernel: ir.Kernel) -> None:
    """Rename to `hot` the locals, never alive together, that are used most in all."""
    uses: Counter[Local] = Counter()
    _count_uses(kernel.body, 1.0, uses)
    # Weighted interval scheduling: the best choice that ends by each local's last use.
    best: list[tuple[int, float, tuple[Local, ...]]] = [(-2, 0.0, ())]
    for local, (first, last) in sorted(lifetimes(kernel).items(), key=lambda item: item[1][1]):
        _, gain, chosen = next(entry for entry in reversed(best) if entry[0] < first)
        if local != ir.READING and gain + uses[local] > best[-1][1]:
            best.append((last, gain + uses[local], (*chosen, local)))
    lent = set(best[-1][2])

    def renamed(local: Local) -> Local:
        if local not in lent:
            return local
        return ir.Var(HOT) if isinstance(local, ir.Var) else ir.Pointer(HOT, local.storage)

    rewrite(kernel, renamed)


class ViperPrinter(Printer):
    logic = {"and": "and", "or": "or"}  # noqa: RUF012

    def __init__(self, word_bits: int) -> None:
        self.word_bits = word_bits
        self.fields: dict[str, int] = {}

    def offset(self, storage: ir.Storage) -> str:
        """The name of a constant: where a storage starts, in its own kind of word."""
        name = f"_{storage.name.upper()}"
        self.fields[name] = storage.start // _item_size(storage)
        return name

    def place(self, load: ir.Load) -> str:
        storage, pointer, size = load.storage, load.pointer, _item_size(load.storage)
        index, constant = ir.split_constant(load.index)
        lanes = len(storage.lanes)
        index = ir.binary("*", index, ir.Const(lanes))
        constant = constant * lanes + load.lane
        fixed = [] if pointer else [self.offset(storage)]
        fixed += [str(constant)] if constant or (pointer and index == ir.ZERO) else []
        text = " + ".join(fixed)
        if index != ir.ZERO:
            tail = f"({text})" if len(fixed) > 1 else text
            text = f"{self.side(index, '+', True)} + {tail}" if fixed else self.expr(index)
        array = pointer.name if pointer else "state" if storage.values is None else "tables"
        if array == HOT or (array == "tables" and size != 4):
            array = f"ptr{8 * size}({array})"
        return f"{array}[{text}]"

    def load(self, load: ir.Load) -> str:
        """Viper loads without the sign, unless the element fills a machine word."""
        values = load.storage.values
        lane = load.storage.lanes[load.lane]
        spare = self.word_bits - 8 * _item_size(load.storage)
        is_signed = not lane.packed and (lane.low if values is None else values.min()) < 0
        text = self.place(load)
        return f"({text} << {spare} >> {spare})" if is_signed and spare else text

    def atom(self, expr: ir.Const | ir.Var | ir.Load | ir.Primitive) -> str:
        match expr:
            case ir.Const(value):
                return str(value)
            case ir.Var(name):
                return name
            case ir.Load():
                return self.load(expr)
        first, *rest = map(self.operand, expr.args)
        if expr.name == "popcount":
            return self.popcount(first)
        if expr.name == "bits_at":
            shifted = first if rest[0] == "0" else f"({first} >> {rest[0]})"
            return f"({shifted} & {(1 << int(rest[1])) - 1})"
        return first if rest[0] == "0" else f"({first} << {rest[0]})"

    def popcount(self, bits: str) -> str:
        # Every mask is below 2**30, which viper requires, and clears the bits a sign could fill.
        nibbles = " + ".join(f"(({bits} >> {shift}) & 0x11111111)" for shift in (1, 2, 3))
        nibbles = f"(({bits} & 0x11111111) + {nibbles})"
        return f"((((({nibbles} * 0x11) >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24) & 63)"

    def comparison(self, compare: ir.Compare) -> str:
        if compare.right == ir.ZERO and compare.op in ("==", "!="):
            return ("not " if compare.op == "==" else "") + self.operand(compare.left)
        return super().comparison(compare)

    def point(self, statement: ir.Point) -> str:
        pointer, storage = statement.pointer, statement.pointer.storage
        size = _item_size(storage)
        stride = size * len(storage.lanes)
        index, constant = ir.split_constant(statement.index)
        owner = "state" if storage.values is None else "tables"
        base = statement.base.name if statement.base else owner
        start = constant * stride + (0 if statement.base else storage.start)
        address = f"{self.side(ir.binary('*', index, ir.Const(stride)), '+', True)} + int({base})"
        address += f" + {start}" if start else ""
        value = address if pointer.name == HOT else f"ptr{8 * size}({address})"
        return f"{pointer.name} = {value}  # into {storage.name}"

    def clamp(self, name: str, low: int | None, high: int | None) -> Iterator[str]:
        if low is not None and high is not None and (high - low + 1).bit_count() == 1:
            moved = f"({name} + {-low})" if -(1 << 30) < low < 0 else f"({name} - {low})"
            yield f"if {moved if low else name} >> {(high - low).bit_length()}:"
            # The sign picks the end, in a third of the code that a branch takes.
            by_sign = {~high: f"({name} >> 31) ^ {high}", 0: f"(({name} >> 31) + 1) * {high}"}
            yield f"{INDENT}{name} = {by_sign.get(low, f'{low} if {name} < {low} else {high}')}"
            return
        ends = [(op, end) for op, end in (("<", low), (">", high)) if end is not None]
        for keyword, (op, end) in zip(("if", "elif"), ends, strict=False):
            yield f"{keyword} {name} {op} {end}:"
            yield f"{INDENT}{name} = {end}"

    def suite(self, body: list[ir.Statement]) -> list[str]:
        is_empty = all(isinstance(statement, ir.Note) for statement in body)
        return [f"{INDENT}pass"] if is_empty else self.block(body)

    def statement(self, statement: ir.Statement) -> Iterator[str]:
        match statement:
            case ir.Assign(target=ir.Var(name)):
                yield f"{name} = {self.expr(statement.value)}"
            case ir.Assign(target=ir.Load() as place):
                yield f"{self.place(place)} = {self.expr(statement.value)}"
            case ir.Point():
                yield self.point(statement)
            case ir.Clamp():
                yield from self.clamp(statement.target.name, statement.low, statement.high)
            case ir.If():
                yield f"if {self.condition(statement.condition)}:"
                yield from self.suite(statement.then)
                if statement.otherwise:
                    yield "else:"
                    yield from self.suite(statement.otherwise)
            case ir.Loop(counter=ir.Var(name)):
                yield f"{name} = 0"
                yield f"while {name} - {statement.count}:"
                yield from self.block(statement.body)
                yield f"{INDENT}{name} += 1"
            case ir.BitLoop(slot=ir.Var(slot), word=ir.Var(word)):
                yield f"while {word}:"
                yield f"{INDENT}{slot} = ((((0 - {word}) & {word}) * {BIT_HASH:#x}) >> 27) & 31"
                yield f"{INDENT}{word} = ({word} - 1) & {word}"
                yield from self.block(statement.body)
            case ir.Break():
                yield "break"
            case ir.Note():
                yield f"# {statement.text}"


def function(kernel: ir.Kernel, word_bits: int) -> tuple[list[str], list[str]]:
    """The lines of the constants that `step_fixed` needs, and of the function itself."""
    printer = ViperPrinter(word_bits)
    body = printer.block(kernel.body)
    lines = [
        "@micropython.viper",
        f"def step_fixed(state: ptr32, {HOT}: int) -> int:",
        f"{INDENT}reading = {HOT}  # the argument's register goes on to serve the busiest locals",
        f"{INDENT}tables = ptr32(_TABLES)",
        *body,
        f"{INDENT}return {printer.expr(kernel.result)}",
    ]
    return [f"{name} = const({start})" for name, start in printer.fields.items()], lines
