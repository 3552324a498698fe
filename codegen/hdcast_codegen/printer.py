"""What the viper and C printers share: the walk over statements, and operator precedence."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from hdcast_codegen import ir

INDENT = "    "


def indented(lines: Iterator[str] | list[str]) -> list[str]:
    return [INDENT + line if line else line for line in lines]


class Printer(ABC):
    logic: dict[str, str]

    @abstractmethod
    def atom(self, expr: ir.Const | ir.Var | ir.Load | ir.Primitive) -> str:
        """An expression that needs no parentheses."""

    @abstractmethod
    def statement(self, statement: ir.Statement) -> Iterator[str]: ...

    def block(self, body: list[ir.Statement]) -> list[str]:
        return indented([line for statement in body for line in self.statement(statement)])

    def operand(self, expr: ir.Expr) -> str:
        return f"({self.expr(expr)})" if isinstance(expr, ir.Binary) else self.atom(expr)

    def expr(self, expr: ir.Expr) -> str:
        if not isinstance(expr, ir.Binary):
            return self.atom(expr)
        op, right = expr.op, expr.right
        if op == "+" and isinstance(right, ir.Const) and -(1 << 30) < right.value < 0:
            op, right = "-", ir.Const(-right.value)
        if op == "-" and expr.left == ir.ZERO:
            return f"0 - {self.operand(right)}"
        return f"{self.side(expr.left, op, True)} {op} {self.side(right, op, False)}"

    def side(self, expr: ir.Expr, outer: str, is_left: bool) -> str:
        """Parentheses go wherever a reader, or either language, might doubt the order."""
        if isinstance(expr, ir.Binary) and (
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
