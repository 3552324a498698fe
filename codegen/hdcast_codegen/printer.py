"""What the viper and C printers share: the walk over statements, and operator precedence."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from hdcast_codegen import ir

INDENT = "    "


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else line for line in lines]


def spelled_out(expr: Any) -> Any:
    """A constant that is made from named ones, as that operation."""
    if type(expr) is ir.Const and type(getattr(expr.value, "form", None)) is ir.Binary:
        return expr.value.form  # type: ignore[attr-defined]
    return expr


class Printer(ABC):
    logic: dict[str, str]

    @abstractmethod
    def atom(self, expr: Any) -> str:
        """An expression that needs no parentheses."""

    @abstractmethod
    def statement(self, statement: ir.Statement) -> Iterator[str]: ...

    def block(self, body: ir.Block) -> list[str]:
        return indented([line for statement in body for line in self.statement(statement)])

    def operand(self, expr: Any) -> str:
        expr = spelled_out(expr)
        return f"({self.expr(expr)})" if type(expr) is ir.Binary else self.atom(expr)

    def expr(self, expr: Any) -> str:
        expr = spelled_out(expr)
        if type(expr) is not ir.Binary:
            return self.atom(expr)
        op, left, right = expr
        if (
            op == "+"
            and type(right) is ir.Const
            and type(right.value) is int
            and -(1 << 30) < right.value < 0
        ):
            op, right = "-", ir.Const(-right.value)
        return f"{self.side(left, op, True)} {op} {self.side(right, op, False)}"

    def side(self, expr: Any, outer: str, is_left: bool) -> str:
        """Parentheses go wherever a reader, or either language, might doubt the order."""
        expr = spelled_out(expr)
        if type(expr) is ir.Binary and (
            (outer in "+-" and (expr.op == "*" or (is_left and expr.op in "+-")))
            or (is_left and expr.op == outer and outer in "&|^*")
        ):
            return self.expr(expr)
        return self.operand(expr)

    def comparison(self, compare: ir.Compare) -> str:
        return f"{self.operand(compare.left)} {compare.op} {self.operand(compare.right)}"

    def condition(self, condition: ir.Condition) -> str:
        if isinstance(condition, ir.Compare):
            return self.comparison(condition)
        return f" {self.logic[condition.op]} ".join(
            f"({self.condition(part)})"
            if isinstance(part, ir.Logic) and part.op != condition.op
            else self.condition(part)
            for part in (condition.left, condition.right)
        )
