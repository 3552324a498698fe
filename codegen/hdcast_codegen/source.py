"""Reading the kernel's source: the facts that inlining needs, and the words that C repeats."""

import ast
import inspect
import re
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from hdcast_firmware import kernel

_COMMENT = re.compile(r"(?:^\s*|  )# (?!noqa|type:)(.*?)(?:  # .*)?$")
_EXPLAINED = re.compile(r"^(?:([A-Z]\w*) = |    (\w+): int\b).*?(?:  # (?!noqa)(.*))?$", re.M)


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    file: str
    summary: str  # the docstring
    parameters: tuple[str, ...]
    body: list[ast.stmt]  # without the docstring
    changing: frozenset[str]  # names that are bound more than once
    is_expression: bool  # the body is one return
    uses: Counter[str]
    lines: list[str]  # of the whole file

    def comments(self, line: int) -> list[str]:
        """Those just above a line, and at its end."""
        first = line - 1
        while self.lines[first - 1].lstrip().startswith("#"):
            first -= 1
        return [found[1] for text in self.lines[first:line] if (found := _COMMENT.search(text))]


@cache
def _parsed(path: str) -> tuple[dict[int, ast.FunctionDef], list[str]]:
    text = Path(path).read_text(encoding="utf-8")
    functions = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    return {node.lineno: node for node in functions}, text.splitlines()


@cache
def source_of(function: FunctionType) -> Source:
    path = inspect.getfile(function)
    definitions, lines = _parsed(path)
    definition = definitions[function.__code__.co_firstlineno]
    summary = ast.get_docstring(definition) or ""
    body = definition.body[1:] if summary else definition.body
    parameters = tuple(argument.arg for argument in definition.args.args)
    bindings = Counter(parameters)
    uses: Counter[str] = Counter()
    for node in ast.walk(definition):
        if isinstance(node, ast.Name):
            uses[node.id] += 1
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            bindings.update(target.id for target in targets if isinstance(target, ast.Name))
    changing = frozenset(name for name, count in bindings.items() if count > 1)
    is_expression = len(body) == 1 and isinstance(body[0], ast.Return)
    name, file = definition.name, Path(path).name
    return Source(name, file, summary, parameters, body, changing, is_expression, uses, lines)


@cache
def holds(statement: ast.stmt, kind: Any) -> bool:
    """Whether a statement is, or has within it, one of that kind."""
    inner = (*getattr(statement, "body", ()), *getattr(statement, "orelse", ()))
    return isinstance(statement, kind) or any(holds(each, kind) for each in inner)


@cache
def _explanations() -> dict[tuple[str, int | None], set[str]]:
    found: dict[tuple[str, int | None], set[str]] = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(kernel.__name__ + "."):
            text = Path(inspect.getfile(module)).read_text(encoding="utf-8")
            for constant, attribute, comment in _EXPLAINED.findall(text):
                if attribute:
                    found.setdefault((attribute.upper(), None), set()).add(comment)
                elif isinstance(value := getattr(module, constant, None), int):
                    found.setdefault((constant, value), set()).add(comment)
    return found


def explanation(name: str, value: int) -> str:
    """The comment beside a constant of the kernel or of the model, unless there may be two."""
    comments = _explanations().get((name, value)) or _explanations().get((name, None), set())
    return min(comments) if len(comments) == 1 else ""
