"""Prints a model's kernels as C functions, with the source's names and comments."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from hdcast_codegen import ir, tidy
from hdcast_codegen.c.declarations import Types, element_type, word_type
from hdcast_codegen.c.helpers import HELPERS, MACROS, PREAMBLE, RELOAD
from hdcast_codegen.c.stages import Outliner, calls_below
from hdcast_codegen.loops import frequencies, passes
from hdcast_codegen.printer import INDENT, Printer, indented, spelled_out
from hdcast_codegen.simplify import Audience
from hdcast_codegen.source import explanation
from hdcast_firmware.kernel import frozen
from hdcast_firmware.kernel.language import BIT_HASH

WIDTH = 100
_BUSY_PASSES = 5
_MOST_UNROLLED_WORDS, _MOST_UNROLLED_PASSES = 8, 20
_BOUNDS = {"smaller": "at_most", "larger": "at_least"}  # a constant is seldom the one chosen
_FOREST = frozen.descend.__name__
_TERMS = frozen.add_terms.__name__
_OVER_RINGS = (_TERMS, frozen.weigh.__name__, frozen.newest_first.__name__)
RESERVED = frozenset(
    "state tables lowest_bit int auto bool case char const default delete do double enum extern "
    "float goto inline long new register short signed sizeof static struct switch template this "
    "typedef union unsigned void volatile".split()
)


def comment(text: str) -> list[str]:
    lines = textwrap.wrap(text.replace("*/", "* /").replace("/*", "/ *"), WIDTH - 12)
    return "\n * ".join(lines).join(["/* ", " */"]).splitlines() if lines else []


def _literal(value: int) -> str:
    size = abs(value)
    if value < 0:
        return f"-{_literal(size)}"
    if size >= 1 << 15 and size.bit_count() == 1:
        return f"(1 << {size.bit_length() - 1})"
    if size >= 1 << 15 and (size + 1).bit_count() == 1:
        return f"((1 << {size.bit_length()}) - 1)"
    return f"{size:d}"


def _wrapped(line: str) -> list[str]:
    """Long code is broken before an operator or after a comma, as far outside as can be."""
    if len(line) <= WIDTH or line.lstrip().startswith(("/*", "* ")):
        return [line]
    margin = len(line) - len(line.lstrip())
    places = [found.start() for found in re.finditer(r" (?=[-+*&|^<>=!]+ )|(?<=[,=]) ", line)]
    fitting = [at for at in places if margin + 24 < at <= WIDTH]
    if not fitting:
        return [line]
    depth = {
        at: sum(map(line[:at].count, "([")) - sum(map(line[:at].count, ")]")) for at in fitting
    }
    at = min(fitting, key=lambda at: 30 * depth[at] - 20 * (line[at - 1] == ",") - at)
    first, *rest = _wrapped(" " * (margin + 4) + line[at + 1 :])
    return [line[:at], first, *(" " * (margin + 4) + each.lstrip() for each in rest)]


class Unit:
    """The C for one model: macros, helpers and functions, all under the prefix `name`.

    `public` holds the macros that are defined already, with the values of those that have one.
    """

    def __init__(
        self, name: str, audience: Audience, public: Mapping[str, int | None] | None = None
    ) -> None:
        self.name, self.upper = name, name.upper()
        self.audience, self.is_read = audience, audience is Audience.READER
        self.public = {**dict.fromkeys(MACROS), **(public or {})}
        self.constants: dict[str, int | None] = dict(self.public)
        self.helpers: set[str] = set()
        self.stages: dict[str, str] = {}  # names, by text
        self.contexts: dict[str, list[str]] = {}  # which of `state` and `tables` each stage takes
        self.functions: list[str] = []
        self.is_large = False  # the kernel that is being added
        self.has_room = False  # for unrolled loops: it is small, and the first, which is the step

    def macro(self, constant: ir.Named) -> str:
        names = tidy.numbered(str(constant.form))
        name = next(name for name in names if self.constants.setdefault(name, constant) == constant)
        return f"{self.upper}_{name}"

    def add(self, kernel: ir.Kernel, signature: str, types: Types) -> None:
        """Define a function of `state`, `tables` and the kernel's parameters. It uses that up."""
        calls = {each.origin.call.source.name for each in ir.walk(kernel.body)}
        given = kernel.parameters
        self.is_large = kernel.is_large
        self.has_room = not self.functions and not self.is_large
        tidy.merge_copies(kernel, lambda local: ir.stem(local) in calls and local not in given)
        if self.is_read:
            tidy.split_locals(kernel)  # which tells what a stage hands on from what it reuses
            outliner = Outliner(kernel, lambda each: self.stage(each, types))
            kernel.body = outliner.outlined(kernel.body, kernel.call)
        printer = _Function(self, kernel, types)
        body = printer.body()
        unused = [each for each in ("state", "tables") if f"*{each}" in signature]
        unused = [f"(void){each};" for each in unused if each not in printer.context]
        unused += [f"(void){printer.names[each]};" for each in printer.unused_parameters()]
        summary = comment(kernel.call.source.summary) if self.is_read else []
        lines = [*summary, *_wrapped(signature), "{", *indented(unused), *body, "}"]
        self.functions.append("\n".join(lines))

    def stage(self, kernel: ir.Kernel, types: Types) -> str:
        printer = _Function(self, kernel, types)
        body = ["{", *printer.body(), "}"]
        typed = {"state": types.state, "tables": types.tables}
        context = [each for each in typed if each in printer.context]
        parameters = [*map(typed.get, context), *map(printer.declaration, kernel.parameters)]
        result = word_type(ir.is_packed(kernel.result)) if kernel.result else "void"
        arguments = f"({', '.join(parameters) or 'void'})"  # type: ignore[arg-type]
        text = "\n".join([kernel.call.source.name, result, arguments, *body])
        if text not in self.stages:
            names = tidy.numbered(f"{self.name}_stage_{kernel.call.source.name}")
            name = self.stages[text] = next(name for name in names if name not in self.contexts)
            self.contexts[name] = context
            # In a large kernel, a busy loop gains by having the registers to itself.
            is_apart = self.is_large and max(frequencies(kernel.body).values()) >= _BUSY_PASSES
            is_apart |= kernel.call.source.name == frozen.weigh.__name__
            head = f"{self.upper}_{'APART' if is_apart else 'INLINE'} {result} {name}"
            is_short = len(head + arguments) <= WIDTH
            heads = (
                [head + arguments] if is_short else [head + "(", *_wrapped(INDENT + arguments[1:])]
            )
            self.functions.append("\n".join([*comment(kernel.call.source.summary), *heads, *body]))
        return self.stages[text]

    def text(self) -> str:
        macros = []
        for name, value in sorted(self.constants.items()):
            if name not in self.public and isinstance(value, ir.Named):
                note = " ".join(comment(explanation(str(value.form), value)[: WIDTH - 12]))
                number = f"({_literal(value)})" if value < 0 else _literal(value)
                macros.append(f"#define {self.upper}_{name} {number} {note}".rstrip())
        helpers = [
            f"{self.upper}_INLINE int32_t {self.name}_{helper}{text.format(NAME=self.upper)}"
            for helper, text in HELPERS.items()
            if helper in self.helpers
        ]
        helpers += [RELOAD.format(NAME=self.upper)] * ("RELOAD" in self.helpers)
        parts = ["\n".join(macros), PREAMBLE.format(NAME=self.upper), *helpers, *self.functions]
        return "\n\n".join(filter(None, parts))


class _Function(Printer):
    logic = {"and": "&&", "or": "||"}  # noqa: RUF012

    def __init__(self, unit: Unit, kernel: ir.Kernel, types: Types) -> None:
        self.unit, self.kernel, self.types, self.is_read = unit, kernel, types, unit.is_read
        self.context: set[str] = set()
        self.explained: set[Any] = set()
        if self.is_read:
            tidy.fold_temporaries(kernel, self.is_argument)
            tidy.unsplit_locals(kernel)
        bit_loops = [each for each in ir.walk(kernel.body) if isinstance(each, ir.BitLoop)]
        self.over_bits = {statement for loop in bit_loops for statement in loop.body}
        short = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Loop) and self.is_unrolled(s)]
        self.choices = {
            each
            for loop in short
            for each in loop.body
            if isinstance(each, ir.If) and len(each.then) == 1 and not each.otherwise
        }
        self.spans = tidy.lifetimes(kernel)
        self.names = tidy.source_names(self.spans, RESERVED)
        self.visible = {self.names[parameter] for parameter in kernel.parameters}
        users: dict[ir.Local, list[ir.Statement]] = {}
        for statement in ir.walk(kernel.body):
            for local in (*ir.locals_read(statement), *ir.written(statement)):
                users.setdefault(local, []).append(statement)
        nesting, returned = tidy.Nesting(kernel.body), ir.locals_in(kernel.result)
        self.declared_before: dict[ir.Statement, list[ir.Local]] = {}
        for local, (first, *_) in users.items():
            outer = nesting.paths[first][0] if local in returned else None
            home = outer or nesting.around(first, users[local][-1])[0]
            self.declared_before.setdefault(home, []).append(local)

    def is_argument(self, temporary: ir.Assign, user: Any) -> bool:
        """Whether a local only hands a value to a stage, or on from one."""
        use = user.call if type(user) is ir.Run else getattr(user, "value", None)
        if self.is_stage(temporary.value):
            return use == temporary.target and type(user.target) is ir.Var
        return self.is_stage(use) and temporary.origin == user.origin

    def is_unrolled(self, loop: ir.Loop) -> bool:
        inner = {type(each) for each in ir.walk(loop.body)}
        if ir.BitLoop in inner:
            return ir.Loop not in inner and loop.count <= _MOST_UNROLLED_WORDS
        is_short = 1 < passes(loop) <= _MOST_UNROLLED_PASSES
        return is_short and ir.Loop not in inner and self.unit.has_room

    def is_stage(self, expr: Any) -> bool:
        return type(expr) is ir.Primitive and expr.name in self.unit.contexts

    def unused_parameters(self) -> list[ir.Local]:
        return [each for each in self.kernel.parameters if self.spans[each][1] < 0]

    def declaration(self, local: ir.Local) -> str:
        if isinstance(local, ir.Var):
            return f"{word_type(local.packed)} {self.names[local]}"
        storage = local.storage
        if storage.values is not None:
            return f"const {storage.values.dtype}_t *{self.names[local]}"
        element = element_type(self.types.prefix, storage.name, storage.lanes)
        return f"{'const ' * self.types.is_const}{element} *{self.names[local]}"

    def array(self, storage: ir.Storage, pointer: ir.Pointer | None) -> str:
        if pointer:
            return self.names[pointer]
        owner = "state" if storage.values is None else "tables"
        self.context.add(owner)
        return owner if owner == "state" and self.types.is_plain else f"{owner}->{storage.name}"

    def atom(self, expr: Any) -> str:
        kind = type(expr)
        if kind is ir.Var:
            return self.names[expr]
        if kind is ir.Const:
            is_named = isinstance(expr.value, ir.Named)
            return self.unit.macro(expr.value) if is_named else _literal(expr.value)
        if kind is ir.Load:
            storage, pointer, at, lane = expr
            array, member = self.array(storage, pointer), storage.lanes[lane].name
            if member and pointer and at == ir.ZERO:
                return f"{array}->{member}"
            element = array if storage.is_scalar else f"{array}[{self.expr(at)}]"
            return f"{element}.{member}" if member else element
        if expr.name == "bits_at":
            word, shift = map(self.operand, expr.args[:2])
            return f"(int32_t)(({word} >> {shift}) & {(1 << expr.args[2].value) - 1}u)"
        if expr.name == "to_bits":
            return "((uint32_t){} << {})".format(*map(self.operand, expr.args))
        arguments = [
            self.expr(each) if type(each) is not ir.Pointer else self.names[each]
            for each in expr.args
        ]
        if self.is_stage(expr):
            self.context.update(context := self.unit.contexts[expr.name])
            return f"{expr.name}({', '.join(context + arguments)})"
        is_bound = type(expr.args[-1]) is ir.Const
        helper = _BOUNDS.get(expr.name, expr.name) if is_bound else expr.name
        self.unit.helpers.add(helper)
        return f"{self.unit.name}_{helper}({', '.join(arguments)})"

    def expr(self, expr: Any) -> str:
        expr = spelled_out(expr)
        if type(expr) is ir.Binary and expr.op == "-" and expr.left == ir.ZERO:
            text = self.operand(expr.right)
            return f"-({text})" if text.startswith("-") else f"-{text}"
        if (
            type(expr) is ir.Binary
            and expr.op == "<<"
            and (type(expr.left) is not ir.Const or expr.left.value < 0)
        ):
            # Shifting a negative value left is undefined in C; multiplying is not.
            return f"{self.operand(expr.left)} * (1 << {self.operand(expr.right)})"
        return super().expr(expr)

    def comments(self, statement: ir.Statement) -> Iterator[str]:
        """The source's, at each call on the way to a statement and at the statement, once each."""
        calls = calls_below(self.kernel.call, statement)
        lines = [*(call.line for call in calls), statement.origin.line]
        for call, line in zip([self.kernel.call, *calls], lines, strict=True):
            source = call.source
            if call is not self.kernel.call and source.summary and source not in self.explained:
                yield from comment(f"{source.name}: {source.summary}")
            if (source, line) not in self.explained:
                yield from comment(" ".join(source.comments(line)))
            self.explained |= {source, (source, line)}

    def block(self, body: ir.Block) -> list[str]:
        outer, self.visible = self.visible, set(self.visible)
        lines = super().block(body)
        self.visible = outer
        return lines

    def statement(self, statement: Any) -> Iterator[str]:
        if self.is_read:
            yield from self.comments(statement)
        kind, own = type(statement), ir.written(statement)[-1:]
        function = statement.origin.call.source.name
        target = self.names[own[0]] if own else ""
        for local in self.declared_before.get(statement, ()):
            if self.names[local] not in self.visible:
                is_counter = kind in (ir.Loop, ir.BitLoop) and local in own
                self.visible |= set() if is_counter else {self.names[local]}
                if local in own:
                    target = self.declaration(local)
                else:
                    yield f"{self.declaration(local)};"
        if kind is ir.Assign:
            if target != self.names.get(statement.value):  # two locals may share a name
                yield f"{self.assignment(statement, target or self.atom(statement.target))};"
                if function == _TERMS and own and own[0] in ir.locals_read(statement):
                    yield f"{self.unit.upper}_SETTLE({self.names[own[0]]});"
        elif kind is ir.Point:
            array = self.array(statement.pointer.storage, statement.base)
            yield f"{target} = &{array}[{self.expr(statement.at)}];"
            is_looked_up = any(type(part) is ir.Load for part in ir.parts(statement.at))
            is_table = statement.pointer.storage.values is not None
            is_far = self.unit.is_large and type(statement.at) is not ir.Const
            is_busy = statement in self.over_bits or function in _OVER_RINGS
            if (is_looked_up and is_table) or is_far or is_busy:
                yield f"{self.unit.upper}_SETTLE({self.names[statement.pointer]});"
        elif kind is ir.Run:
            yield f"{self.atom(statement.call)};"
        elif kind is ir.If:
            if function == _FOREST:
                self.unit.helpers.add("RELOAD")
                yield f"{self.unit.upper}_RELOAD;"
            yield f"if ({self.condition(statement.condition)}) {{"
            yield from self.block(statement.then)
            if statement in self.choices:
                yield f"{INDENT}{self.unit.upper}_STAY_A_BRANCH;"
            if statement.otherwise:
                first, *rest = lines = self.block(statement.otherwise)
                if len(statement.otherwise) == 1 and first.startswith(f"{INDENT}if ("):
                    yield f"}} else {first.lstrip()}"
                    yield from (line.removeprefix(INDENT) for line in rest)
                    return
                yield from ["} else {", *lines]
            yield "}"
        elif kind is ir.Loop:
            counter, count = self.names[statement.counter], self.expr(ir.Const(statement.count))
            if self.is_unrolled(statement):
                yield f"{self.unit.upper}_UNROLL"
            yield f"for ({target} = 0; {counter} < {count}; {counter}++) {{"
            yield from [*self.block(statement.body), "}"]
        elif kind is ir.BitLoop:
            word = self.names[statement.word]
            yield f"while ({word}) {{"
            yield f"{INDENT}uint32_t lowest_bit = {word} & (0u - {word});"
            yield f"{INDENT}{target} = (int32_t)((lowest_bit * {BIT_HASH:#x}u) >> 27); /* slot */"
            yield f"{INDENT}{word} ^= lowest_bit;"
            yield f"{INDENT}{self.unit.upper}_SETTLE({word});"
            yield from [*self.block(statement.body), "}"]
        else:
            yield "break;"

    def assignment(self, statement: ir.Assign, target: str) -> str:
        value = statement.value
        if (
            type(value) is ir.Binary
            and value.op != "<<"
            and type(value.left) is type(statement.target)
        ) and self.atom(value.left) == target:
            return f"{target} {value.op}= {self.expr(value.right)}"
        return f"{target} = {self.expr(value)}"

    def body(self) -> list[str]:
        body, result = self.kernel.body, self.kernel.result
        if body and type(last := body[-1]) is ir.Assign and last.target == result:
            body, result = body[:-1], last.value
            ending = list(self.comments(last)) if self.is_read else []
        else:
            ending = []
        lines = self.block(body) + indented(
            [*ending, f"return {self.expr(result)};"] if result else []
        )
        return [part for line in lines for part in _wrapped(line)] if self.is_read else lines
