"""Prints a kernel, its state and its tables as C99."""

import textwrap
from collections.abc import Iterator

from hdcast_codegen import ir
from hdcast_codegen.printer import INDENT, Printer, indented
from hdcast_codegen.program import Program
from hdcast_firmware.kernel.language import BIT_HASH, Lane

POPCOUNT = """static inline int32_t {name}_popcount(uint32_t bits)
{{
    bits -= (bits >> 1) & 0x55555555u;
    bits = (bits & 0x33333333u) + ((bits >> 2) & 0x33333333u);
    return (int32_t)((((bits + (bits >> 4)) & 0x0f0f0f0fu) * 0x01010101u) >> 24);
}}
"""


def _word_type(packed: bool) -> str:
    return "uint32_t" if packed else "int32_t"


def _element_type(name: str, field: str, lanes: tuple[Lane, ...]) -> str:
    return f"{name}_{field}_record" if len(lanes) > 1 else _word_type(lanes[0].packed)


def array_items(values: list[str]) -> list[str]:
    return indented(textwrap.wrap(", ".join(values), 92))


def state_type(program: Program, name: str) -> str:
    records, members = [], []
    for field_name, placed in program.layout.items():
        if not placed.words:
            continue
        lanes = placed.field.lanes
        element = _element_type(name, field_name, lanes)
        if len(lanes) > 1:
            words = " ".join(f"{_word_type(lane.packed)} {lane.name};" for lane in lanes)
            records.append(f"typedef struct {{ {words} }} {element};")
        size = "" if placed.is_scalar else f"[{placed.each * placed.copies}]"
        members.append(f"{element} {field_name}{size}; /* {placed.field.meaning} */")
    return "\n".join([*records, "", "typedef struct {", *indented(members), f"}} {name}_state;"])


def tables_type(program: Program, name: str) -> str:
    members = []
    for table in program.table_offsets:
        values = program.tables[table]
        padded = -(-values.nbytes // 4) * 4 // values.itemsize
        members.append(f"{values.dtype}_t {table}[{padded}];")
    return "\n".join(["typedef struct {", *indented(members), f"}} {name}_tables_type;"])


def tables(program: Program, name: str) -> str:
    lines = []
    for table in program.table_offsets:
        values = program.tables[table]
        pattern = "0x{:08x}u" if values.dtype == "uint32" else "{}"
        lines += [f"{{ /* {table} */", *array_items([*map(pattern.format, values.tolist())]), "},"]
    return "\n".join(
        [f"static const {name}_tables_type {name}_tables = {{", *indented(lines), "};"]
    )


class CPrinter(Printer):
    logic = {"and": "&&", "or": "||"}  # noqa: RUF012

    def __init__(self, name: str) -> None:
        self.name = name

    def array(self, storage: ir.Storage, pointer: ir.Pointer | None) -> str:
        owner = "state" if storage.values is None else "tables"
        return pointer.name if pointer else f"{owner}->{storage.name}"

    def atom(self, expr: ir.Const | ir.Var | ir.Load | ir.Primitive) -> str:
        match expr:
            case ir.Const(value):
                return str(value)
            case ir.Var(name):
                return name
            case ir.Load(storage, pointer, index, lane):
                text = self.array(storage, pointer)
                if not storage.is_scalar:
                    text += f"[{self.expr(index)}]"
                return f"{text}.{storage.lanes[lane].name}".rstrip(".")
        first, *rest = map(self.operand, expr.args)
        if expr.name == "popcount":
            return f"{self.name}_popcount({first})"
        if expr.name == "bits_at":
            return f"(int32_t)(({first} >> {rest[0]}) & {(1 << int(rest[1])) - 1}u)"
        return f"((uint32_t){first} << {rest[0]})"

    def expr(self, expr: ir.Expr) -> str:
        if isinstance(expr, ir.Binary) and expr.op == "<<":
            # Shifting a negative value left is undefined in C; multiplying is not.
            factor = ir.binary("<<", ir.Const(1), expr.right)
            return f"({self.operand(expr.left)} * ({super().expr(factor)}))"
        return super().expr(expr)

    def statement(self, statement: ir.Statement) -> Iterator[str]:
        match statement:
            case ir.Assign():
                yield f"{self.atom(statement.target)} = {self.expr(statement.value)};"
            case ir.Point(pointer=pointer):
                array = self.array(pointer.storage, statement.base)
                yield f"{pointer.name} = {array} + {self.operand(statement.index)};"
            case ir.Clamp(target=ir.Var(name), low=int() as low, high=int() as high):
                is_outside = f"(uint32_t){name} + {-low & 0xFFFFFFFF}u > {high - low}u"
                yield f"if ({self.name}_RARELY({is_outside}))"
                yield f"{INDENT}{name} = {name} < {low} ? {low} : {high};"
            case ir.Clamp(target=ir.Var(name)):
                op, end = (">", statement.high) if statement.low is None else ("<", statement.low)
                yield f"if ({name} {op} {end}) {name} = {end};"
            case ir.If():
                yield f"if ({self.condition(statement.condition)}) {{"
                yield from self.block(statement.then)
                if statement.otherwise:
                    yield "} else {"
                    yield from self.block(statement.otherwise)
                yield "}"
            case ir.Loop(counter=ir.Var(name)):
                yield f"for ({name} = 0; {name} < {statement.count}; {name}++) {{"
                yield from self.block(statement.body)
                yield "}"
            case ir.BitLoop(slot=ir.Var(slot), word=ir.Var(word)):
                yield f"while ({word}) {{"
                yield f"{INDENT}uint32_t lowest_bit = {word} & (0u - {word});"
                yield f"{INDENT}{word} ^= lowest_bit;"
                yield f"{INDENT}{slot} = (int32_t)((lowest_bit * {BIT_HASH:#x}u) >> 27);"
                yield from self.block(statement.body)
                yield "}"
            case ir.Break():
                yield "break;"
            case ir.Note():
                yield f"/* {statement.text} */"

    def declaration(self, local: ir.Var | ir.Pointer) -> str:
        if isinstance(local, ir.Var):
            return f"{_word_type(local.packed)} {local.name};"
        storage = local.storage
        if storage.values is not None:
            return f"const {storage.values.dtype}_t *{local.name};"
        return f"{_element_type(self.name, storage.name, storage.lanes)} *{local.name};"


def function(kernel: ir.Kernel, name: str) -> str:
    """`NAME_kernel(state, tables, reading)`, with what it needs but the two types."""
    printer = CPrinter(name)
    statements = list(ir.walk(kernel.body))
    local_names = {local: None for s in statements for local in ir.written(s)}
    local_names.pop(ir.READING, None)
    counts_bits = any(
        isinstance(part, ir.Primitive) and part.name == "popcount"
        for statement in statements
        for part in ir.operands(statement)
    )
    lines = [
        "#ifdef __GNUC__",
        f"#define {name}_RARELY(condition) __builtin_expect(condition, 0)",
        "#else",
        f"#define {name}_RARELY(condition) (condition)",
        "#endif",
        POPCOUNT.format(name=name) if counts_bits else "",
        f"static inline int32_t {name}_kernel(",
        f"{INDENT}{name}_state *state, const {name}_tables_type *tables, int32_t reading)",
        "{",
        *indented([printer.declaration(local) for local in local_names]),
        *printer.block(kernel.body),
        f"{INDENT}return {printer.expr(kernel.result)};",
        "}",
    ]
    return "\n".join(lines)
