"""Runs the kernel's source on a model's constants, and keeps what is left for the board."""

import ast
import builtins
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from hdcast_codegen import ir
from hdcast_codegen.program import KernelError, Program
from hdcast_codegen.source import holds, source_of
from hdcast_codegen.values import (
    Machine,
    View,
    as_condition,
    as_constant,
    as_expr,
    as_int,
    as_packed,
    is_dynamic,
    named,
    unwrapped,
    with_form,
)
from hdcast_firmware.kernel import language

SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.In: "in", ast.NotIn: "not in"},
}
ON_CONSTANTS: dict[str, Callable[[Any, Any], Any]] = {
    **ir.ARITHMETIC,
    **{"//": operator.floordiv, "%": operator.mod, "==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"in": lambda item, items: item in items, "not in": lambda item, items: item not in items},
}
CHOICES = (language.smaller, language.larger, language.magnitude)
MAX_STATEMENTS = 200_000


@dataclass
class Scope:
    """One inlined call."""

    function: FunctionType
    call: ir.Call
    names: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    began: int = 0  # how many statements came before its own
    branches: int = 0  # how many run-time branches enclose the current statement


class Specializer:
    def __init__(self, entry: FunctionType, replacements: Mapping[Any, Any]) -> None:
        self.replacements = replacements
        self.block: ir.Block = []
        self.scope = Scope(entry, ir.Call(source_of(entry), None, 0))
        self.origin = ir.Origin(self.scope.call, entry.__code__.co_firstlineno)
        self.made: Counter[str] = Counter()
        self.statements = 0

    def emit(self, statement: ir.Statement) -> None:
        self.statements += 1
        if self.statements > MAX_STATEMENTS:
            raise KernelError("the kernel unrolls to too many statements")
        self.block.append(statement)

    @contextmanager
    def nested(self) -> Iterator[ir.Block]:
        outer, self.block = self.block, []
        self.scope.branches += 1
        yield self.block
        self.scope.branches -= 1
        self.block = outer

    def fresh(self, name: str) -> str:
        self.made[name] += 1
        return f"{name}#{self.made[name]}"

    def variable(self, name: str, value: Any) -> ir.Var:
        expr = as_expr(value)
        var = ir.Var(self.fresh(name), ir.is_packed(expr))
        self.emit(ir.Assign(var, expr, origin=self.origin))
        return var

    def held(self, name: str, value: Any) -> Any:
        """`value` in a form that is cheap to use again and that later stores cannot change."""
        if isinstance(value, View):
            if isinstance(value.at, ir.Const):
                return value
            pointer = ir.Pointer(self.fresh(name), value.storage)
            self.emit(ir.Point(pointer, value.pointer, value.at, origin=self.origin))
            return View(value.storage, pointer, ir.ZERO, value.is_record)
        return self.variable(name, value) if is_dynamic(value) else value

    # Calls

    def inline(self, function: FunctionType, args: list[Any]) -> Any:
        source = source_of(function)
        scope = Scope(function, ir.Call(source, self.scope.call, self.origin.line))
        omitted, defaults = len(source.parameters) - len(args), function.__defaults__ or ()
        if not 0 <= omitted <= len(defaults):
            raise KernelError(f"{source.name} takes {len(source.parameters)} arguments")
        args = [*args, *defaults[len(defaults) - omitted :]]
        for name, value in zip(source.parameters, args, strict=True):
            if name in source.changing and isinstance(value, int | ir.Expr):
                value = self.variable(name, value)
            elif not isinstance(value, ir.Var | Machine) and not (
                source.is_expression and source.uses[name] == 1
            ):
                value = self.held(name, value)
            scope.names[name] = value
        outer, origin, self.scope = self.scope, self.origin, scope
        scope.began = self.statements
        self.run(source.body)
        self.scope, self.origin = outer, origin
        return scope.result

    def hands_on(self, name: str, node: ast.Call) -> bool:
        """Whether the function calls itself, giving it the only local that it changes."""
        source = self.scope.call.source
        if getattr(node.func, "id", None) != source.name:
            return False
        given = dict(zip(source.parameters, map(ast.unparse, node.args), strict=False))
        is_whole = len(given) == len(source.parameters)
        return is_whole and source.changing == {name} and given.get(name) == name

    def recur(self, name: str, node: ast.Call) -> None:
        """`name = itself(..., name)`. All depths share that local, and are one stage."""
        outer, source = self.scope, self.scope.call.source
        names = dict(zip(source.parameters, self.values(node.args), strict=True))
        self.scope = Scope(outer.function, outer.call, names, began=self.statements)
        self.run(source.body)
        result, self.scope = self.scope.result, outer
        self.assign(ast.Name(name), result)

    def call(self, node: ast.Call) -> Any:
        function = self.value(node.func)
        if function is getattr or function is setattr:  # with a constant name
            place = ast.Attribute(node.args[0], self.value(node.args[1]))
            if function is getattr:
                return self.value(place)
            return self.assign(place, self.value(node.args[2]))
        if node.keywords:
            raise KernelError("keyword arguments are outside the subset")
        args = self.values(node.args)
        if function is language.to_bits:
            return ir.Primitive("to_bits", (*map(as_int, args), ir.ZERO)[:2])
        if not any(map(is_dynamic, args)):
            return function(*args)
        if function is language.clamp:
            value, low, high = args
            ends = (ir.Const(as_constant(end)) for end in (low, high))
            return ir.Primitive("clamp", (as_int(value), *ends))
        if function in CHOICES:
            return ir.Primitive(function.__name__, tuple(map(as_int, args)))
        if function is language.popcount:
            return ir.Primitive("popcount", (as_packed(args[0]),))
        if function is language.bits_at:
            count = ir.Const(as_constant(args[2]))
            return ir.Primitive("bits_at", (as_packed(args[0]), as_int(args[1]), count))
        if not isinstance(function, FunctionType) or function is language.set_bits:
            raise KernelError(f"{ast.unparse(node.func)} cannot be called here on the board")
        replacement = self.replacements.get(function, function)
        is_own_call = replacement.__module__ == self.scope.function.__module__
        return self.inline(function if is_own_call else replacement, args)

    # Expressions

    def values(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            before = len(self.block)
            value = self.value(node)
            if (
                len(self.block) > before
                and any(isinstance(part, ir.Load) for part in ir.parts(*found))
                and any(map(ir.stored, ir.walk(self.block[before:])))
            ):
                raise KernelError("a call that changes the state needs a statement of its own")
            found.append(value)
        return found

    def operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        symbol = SYMBOLS.get(type(op))
        if symbol and not is_dynamic(left) and not is_dynamic(right):
            return with_form(ON_CONSTANTS[symbol](left, right), symbol, left, right)
        if symbol in ir.OPPOSITE:
            if right != 0 or symbol not in ("==", "!="):
                left, right = as_int(left), as_int(right)
            return ir.Compare(symbol, as_expr(left), as_expr(right))
        if symbol not in ir.ARITHMETIC:
            raise KernelError(f"the operator {type(op).__name__} is outside the subset")
        if symbol in "&|^" and ir.is_packed(as_expr(left)):
            return ir.Binary(symbol, as_packed(left), as_packed(right))
        return unwrapped(ir.binary(symbol, as_int(left), as_int(right)))

    def logic(self, op: str, nodes: list[ast.expr]) -> Any:
        decisive = op == "or"
        combined: ir.Condition | None = None
        for node in nodes:
            before = len(self.block)
            value = self.value(node)
            condition = as_condition(value)
            if combined and len(self.block) > before:
                raise KernelError(f"after `{op}`, a call with statements needs an `if` of its own")
            if condition is decisive:
                return decisive if combined else value  # as Python: `0 or 7` is 7
            if not isinstance(condition, bool):
                combined = ir.Logic(op, combined, condition) if combined else condition
        return combined or value

    def element(self, array: Any, index: ast.expr) -> Any:
        if isinstance(index, ast.Slice):
            ends = [part and self.value(part) for part in (index.lower, index.upper, index.step)]
            if not isinstance(array, View):
                return array[slice(*ends)]
            if index.upper or index.step:
                raise KernelError("a view has only a start")
            return array.moved(as_int(ends[0]))
        if isinstance(array, ir.Expr):
            raise KernelError("an integer has no elements")
        if not isinstance(array, View):
            return array[as_constant(self.value(index))]
        is_record = len(array.storage.lanes) > 1
        view = array.moved(as_int(self.value(index)), is_record)
        return view if is_record else view.load()

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name():
                name = node.id
                if name in self.scope.names:
                    return self.scope.names[name]
                for names in (self.scope.function.__globals__, vars(builtins)):
                    if name in names:
                        return named(names[name], name)
                raise KernelError(f"{name} is not defined")
            case ast.Constant(value=int() as number):
                return number
            case ast.Attribute(attr=name):
                owner = self.value(node.value)
                if isinstance(owner, Machine):
                    return owner.attribute(name)
                return owner.load(name) if isinstance(owner, View) else getattr(owner, name)
            case ast.Subscript():
                return self.element(self.value(node.value), node.slice)
            case ast.BinOp():
                return self.operate(node.op, *self.values([node.left, node.right]))
            case ast.Compare(ops=[op], comparators=[right]):
                return self.operate(op, *self.values([node.left, right]))
            case ast.UnaryOp(op=ast.USub()):
                return self.operate(ast.Sub(), 0, self.value(node.operand))
            case ast.UnaryOp(op=ast.Not()):
                condition = as_condition(self.value(node.operand))
                return not condition if isinstance(condition, bool) else ir.negated(condition)
            case ast.BoolOp():
                return self.logic(type(node.op).__name__.lower(), node.values)
            case ast.IfExp():
                condition = as_condition(self.value(node.test))
                return self.value(node.body if as_constant(condition) else node.orelse)
            case ast.Call():
                return self.call(node)
            case ast.Tuple() | ast.List():
                return tuple(self.values(node.elts))
            case ast.ListComp(generators=[ast.comprehension(ifs=[]) as generator]):
                return self.comprehension("item", node.elt, generator)
        raise KernelError(f"`{ast.unparse(node)}` is outside the subset")

    def comprehension(self, name: str, item: ast.expr, generator: ast.comprehension) -> tuple:
        outer, items = dict(self.scope.names), []
        for each in self.value(generator.iter):
            self.unpack(generator.target, each)
            items.append(self.held(name, self.value(item)))
        self.scope.names = outer
        return tuple(items)

    # Statements

    def unpack(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self.unpack(part, item)
        elif isinstance(target, ast.Name):
            self.scope.names[target.id] = value
        else:
            raise KernelError("a loop variable must be a name")

    def assign(self, target: ast.expr, value: Any) -> None:
        place = self.scope.names.get(target.id) if isinstance(target, ast.Name) else None
        if isinstance(target, ast.Name):
            if target.id not in self.scope.call.source.changing:
                self.scope.names[target.id] = self.held(target.id, value)
                return
            if not isinstance(place, ir.Var):
                self.scope.names[target.id] = self.variable(target.id, value)
                return
        else:
            place = self.value(target)
            if not isinstance(place, ir.Load) or place.storage.values is not None:
                raise KernelError("only locals and the state can be assigned")
        value = as_packed(value) if ir.is_packed(place) else as_int(value)
        self.emit(ir.Assign(place, value, origin=self.origin))

    def give_back(self, node: ast.expr | None) -> None:
        if node is None:
            return
        value, scope = self.value(node), self.scope
        if not scope.branches:
            # A stage of the generated C must work out its result itself.
            if self.statements > scope.began and isinstance(value, ir.Binary | ir.Primitive):
                value = self.variable(scope.function.__name__, value)
            scope.result = value
            return
        if scope.result is None:
            scope.result = ir.Var(self.fresh(scope.function.__name__), ir.is_packed(as_expr(value)))
        self.emit(ir.Assign(scope.result, as_expr(value), origin=self.origin))

    def loop(self, node: ast.For) -> None:
        if node.orelse or holds(node, ast.Return):
            raise KernelError("`else` and `return` are outside the subset in a loop")
        call = node.iter if isinstance(node.iter, ast.Call) else None
        name = node.target.id if isinstance(node.target, ast.Name) else ""
        counter = ir.Var(self.fresh(name))
        loop: ir.Loop | ir.BitLoop
        if call and self.value(call.func) is language.set_bits:
            word = self.variable("bits", as_packed(self.value(call.args[0])))
            loop = ir.BitLoop(counter, word, [], origin=self.origin)
        else:
            items = self.value(node.iter)
            if is_dynamic(items):
                raise KernelError("a loop needs a constant to run over")
            breaks = holds(node, ast.Break)
            if not isinstance(items, range) or (len(items) < 2 and not breaks):
                for item in items:
                    self.unpack(node.target, item)
                    with self.unrolled_pass():
                        self.run(node.body)
                return
            if (items.start, items.step) != (0, 1):
                raise KernelError("a loop on the board counts up from 0")
            count = self.value(call.args[0]) if call and len(call.args) == 1 else None
            count = count if isinstance(count, ir.Named) and count == len(items) else len(items)
            loop = ir.Loop(counter, count, [], origin=self.origin)
        self.unpack(node.target, counter)
        with self.nested() as loop.body:
            self.run(node.body)
        self.emit(loop)

    @contextmanager
    def unrolled_pass(self) -> Iterator[None]:
        before = len(self.block)
        yield
        if ir.leaves_loop(self.block[before:]):
            raise KernelError("`break` is outside the subset in an unrolled loop")

    def run(self, body: list[ast.stmt]) -> None:
        for position, node in enumerate(body):
            self.origin = ir.Origin(self.scope.call, node.lineno)
            match node:
                case ast.Assign(
                    targets=[ast.Name(id=name)],
                    value=ast.ListComp(generators=[ast.comprehension(ifs=[]) as each]) as items,
                ):
                    self.scope.names[name] = self.comprehension(name.rstrip("s"), items.elt, each)
                case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call) if (
                    self.hands_on(name, call)
                ):
                    self.recur(name, call)
                case (
                    ast.Assign(targets=[target], value=value)
                    | ast.AnnAssign(target=target, value=ast.expr() as value)
                ):
                    self.assign(target, self.value(value))
                case ast.AugAssign():
                    operands = self.values([node.target, node.value])
                    self.assign(node.target, self.operate(node.op, *operands))
                case ast.Expr(value=ast.Call() as call):
                    self.call(call)
                case ast.If():
                    # What follows a branch that may return belongs to the branches that don't.
                    rest = body[position + 1 :] if holds(node, ast.Return) else []
                    self.branch(node, rest)
                    if holds(node, ast.Return):
                        return
                case ast.For():
                    self.loop(node)
                case ast.Break():
                    self.emit(ir.Break(origin=self.origin))
                    return
                case ast.Return():
                    self.give_back(node.value)
                    return
                case _:
                    raise KernelError(f"{type(node).__name__} is outside the subset")

    def branch(self, node: ast.If, rest: list[ast.stmt]) -> None:
        condition, origin = as_condition(self.value(node.test)), self.origin
        if isinstance(condition, bool):
            self.run((node.body if condition else node.orelse) + rest)
            return
        with self.nested() as then:
            self.run(node.body + rest)
        with self.nested() as otherwise:
            self.run(node.orelse + rest)
        self.emit(ir.If(condition, then, otherwise, origin=origin))


def specialize(
    entry: Any, program: Program, replacements: Mapping[Any, Any] | None = None
) -> ir.Kernel:
    """Inline and fold `entry(m, ...)` for one model. Its other parameters are any 32-bit values.

    A function's replacement is called in its place, except from the replacement's own module.
    """
    specializer = Specializer(entry, replacements or {})
    scope = specializer.scope
    names = scope.call.source.parameters
    parameters = tuple(map(ir.Var, names[1:]))
    scope.names.update(zip(names, [Machine(program), *parameters], strict=True))
    try:
        specializer.run(scope.call.source.body)
        result = as_int(scope.result)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise KernelError(f"{specializer.origin}: {error}") from error
    return ir.Kernel(specializer.block, result, parameters, scope.call)
