"""Prints a kernel as viper, with its operands in the order that keeps most in registers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hdcast_codegen import ir, tidy
from hdcast_codegen.loops import hoist, worth_unrolling
from hdcast_codegen.printer import INDENT, Printer, indented
from hdcast_codegen.simplify import Audience, simplified
from hdcast_codegen.viper.homes import HOT, KEPT_STATE, Homes, find_homes
from hdcast_codegen.viper.lowering import STATE, TABLES, item_size, lowered

STEP = "step_fixed"  # the one function that is worth more RAM
LONGEST_LINE = 36  # nodes: keeps lines readable, and within the depth that the compiler takes
# What working out an operand takes. A result waits in the register that it was worked out in,
# and goes to the stack if the next operand needs that.
NO_REGISTER, ONE_REGISTER, BOTH_REGISTERS = range(3)
_POINTERS = {f"ptr32(int({base.name}))": base.name for base in (STATE, TABLES)}


class Function(NamedTuple):
    lines: list[str]
    offsets: dict[str, int]  # the constants that it needs
    spare_words: int  # that it needs after the state


def _takes_both(node: Any) -> bool:
    if type(node) is ir.Load:
        return type(node.pointer) is not ir.Var or type(node.at) is not ir.Const
    return type(node) is not ir.Var and type(node) is not ir.Const


def _folds_freely(temporary: ir.Assign, user: ir.Statement) -> bool:
    """Whether nothing else in the user would push the temporary's value out to the stack."""
    operands = ir.operands(user)
    if len(ir.parts(temporary.value, *operands)) > LONGEST_LINE:
        return False
    if not _takes_both(temporary.value):
        return True
    while len(busy := [node for node in operands if _takes_both(node)]) == 1:
        if temporary.target not in ir.locals_in(busy[0]):
            return False
        operands = busy[0][1:3]
    return not busy


def _terms(expr: Any, op: str, sign: str) -> list[tuple[str, Any]]:
    """The operands of a chain of one operator, or of sums and differences, each with its own."""
    if type(expr) is not ir.Binary or (expr.op != op and (op, expr.op) != ("+", "-")):
        return [] if op == "+" and expr == ir.ZERO else [(sign, expr)]
    right_sign = {"+": "-", "-": "+"}[sign] if expr.op == "-" else sign
    return _terms(expr.left, op, sign) + _terms(expr.right, op, right_sign)


class ViperPrinter(Printer):
    logic = {"and": "and", "or": "or"}  # noqa: RUF012

    def __init__(self, homes: Homes, first_spare: int, prefix: str) -> None:
        self.prefix = prefix
        self.offsets: dict[str, int] = {}
        self.names = dict(homes.names)
        self.names |= {var: f"state[{first_spare + at}]" for var, at in homes.spilled.items()}
        self.stage: ir.Call | None = None

    def need(self, node: Any) -> int:
        if type(node) is ir.Const or (type(node) is ir.Var and self.is_register(node)):
            return NO_REGISTER
        return BOTH_REGISTERS if _takes_both(node) else ONE_REGISTER

    def is_register(self, var: ir.Var) -> bool:
        return self.names[var] in (HOT, STATE.name)

    def arranged(self, node: Any) -> Any:
        """Sums may wrap round on the way, which leaves the total as it is."""
        if type(node) is not ir.Binary or node.op in ("<<", ">>"):
            return ir.mapped(node, self.arranged)
        op = "+" if node.op == "-" else node.op
        terms = [(sign, self.arranged(term)) for sign, term in _terms(node, op, op)]
        # The demanding go first. An operand that takes nothing moves a lone value out of the way.
        terms.sort(key=lambda term: (1, 2, 0)[self.need(term[1])])
        plain = [term for term in terms if term[0] == op]
        needs = [self.need(term) for _, term in plain]
        if BOTH_REGISTERS in needs or not terms or self.need(terms[0][1]) < BOTH_REGISTERS:
            first = plain[needs.index(max(needs))] if plain else None
        else:
            first = plain[0] if NO_REGISTER in needs else None
        if first:
            terms.remove(first)
        expr = first[1] if first else ir.ZERO
        for sign, term in terms:
            expr = ir.Binary(sign, expr, term)
        return expr

    def atom(self, expr: Any) -> str:
        if type(expr) is ir.Var:
            name = self.names[expr]
            return f"int({name})" if name in (STATE.name, TABLES.name) else name
        if type(expr) is ir.Load:
            array = f"ptr{8 * item_size(expr.storage)}({self.expr(expr.pointer)})"
            return f"{_POINTERS.get(array, array)}[{self.expr(expr.at)}]"
        if isinstance(expr.value, ir.Named):
            self.offsets[name := f"{self.prefix}{expr.value.form}"] = int(expr.value)
            return name
        return str(expr.value)

    def comparison(self, compare: ir.Compare) -> str:
        if compare.right == ir.ZERO and compare.op in ("==", "!="):
            is_zero = compare.op == "=="
            return f"not {self.operand(compare.left)}" if is_zero else self.expr(compare.left)
        return super().comparison(compare)

    def assignment(self, target: Any, value: str) -> Iterator[str]:
        if type(target) is ir.Load:
            yield f"{self.atom(self.arranged(target))} = {value}"
        elif value != self.atom(target):
            name, stem = self.names[target], ir.stem(target)
            note = "" if name.startswith(stem) or stem in ("part", "state") else f"  # {stem}"
            yield f"{name} = {f'ptr32({value})' if name == STATE.name else value}{note}"

    def suite(self, body: ir.Block) -> list[str]:
        lines = self.block(body)
        is_empty = all(line.lstrip().startswith("#") for line in lines)
        return [f"{INDENT}pass"] if is_empty else lines

    def statement(self, statement: Any) -> Iterator[str]:
        kind, call = type(statement), statement.origin.call
        if call is not self.stage and len(call.source.body) > 3:
            self.stage = call
            yield f"# {call.source.name.replace('_', ' ')}"
        if kind is ir.Assign:
            yield from self.assignment(statement.target, self.expr(self.arranged(statement.value)))
        elif kind is ir.If:
            yield f"if {self.condition(self.arranged(statement.condition))}:"
            yield from self.suite(statement.then)
            if statement.otherwise:
                yield "else:"
                yield from self.suite(statement.otherwise)
        elif kind is ir.Loop:
            counter = self.atom(statement.counter)
            yield from self.assignment(statement.counter, "0")
            yield f"while {counter} - {statement.count:d}:"
            yield from self.block(statement.body)
            yield from indented(self.assignment(statement.counter, f"{counter} + 1"))
        elif kind is ir.BitLoop:
            yield f"while {self.atom(statement.word)}:"
            yield from self.block(statement.body)
        else:
            yield "break"


def _optimized(kernel: ir.Kernel, word_bits: int, unrolls: bool) -> tuple[ir.Kernel, int]:
    kernel = simplified(kernel, Audience.VIPER, worth_unrolling(kernel) if unrolls else set())
    tidy.remove_dead_code(kernel)
    kernel, bias = lowered(kernel, word_bits)
    tidy.split_locals(kernel)
    tidy.merge_copies(kernel, lambda local: ir.stem(local) == "part")
    hoist(kernel)
    tidy.fold_temporaries(kernel, _folds_freely)
    return kernel, bias


def function(
    kernel: ir.Kernel,
    name: str,
    word_bits: int,
    state_words: int,
    prefix: str = "",
    takes_tables: bool = False,
) -> Function:
    """A function of the state, the kernel's parameters and, unless they are `_TABLES`, the tables.

    The names of its constants start with `prefix`.
    """
    kernel, bias = _optimized(kernel, word_bits, unrolls=name == STEP and not kernel.is_large)
    homes = find_homes(kernel, word_bits)
    printer = ViperPrinter(homes, state_words - bias, prefix)
    given = [f"given_{ir.stem(each)}" if at else HOT for at, each in enumerate(kernel.parameters)]
    arguments = ["state: ptr32", *(f"{each}: int" for each in given)]
    start = []
    if takes_tables:
        arguments += [f"{TABLES.name}: ptr32"]
    elif homes.has_tables:
        start.append(f"{TABLES.name} = ptr32(_TABLES)")
    if bias:
        start.append(f"state = ptr32(int(state) + {4 * bias})  # near the busiest words")
    if homes.lends_state:
        start.append(f"{KEPT_STATE.name} = int(state)")
    for parameter, argument in zip(kernel.parameters, given, strict=True):
        start += printer.assignment(parameter, argument)
    lines = [
        "@micropython.viper",
        f"def {name}({', '.join(arguments)}) -> int:",
        *indented(start),
        *printer.block(kernel.body),
        f"{INDENT}return {printer.expr(printer.arranged(kernel.result))}",
    ]
    return Function(lines, printer.offsets, max(homes.spilled.values(), default=-1) + 1)
