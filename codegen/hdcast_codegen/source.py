"""Reading a kernel function's source, and the facts about it that inlining needs."""

import ast
import inspect
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType


@dataclass(frozen=True)
class Source:
    file: str
    body: list[ast.stmt]  # without the docstring
    changing: frozenset[str]  # names that are bound more than once
    is_expression: bool  # the body is one return
    uses: Counter[str]


@cache
def _definitions(path: str) -> dict[int, ast.FunctionDef]:
    tree = ast.parse(Path(path).read_text(encoding="utf-8"))
    return {node.lineno: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}


@cache
def source_of(function: FunctionType) -> Source:
    path = inspect.getfile(function)
    definition = _definitions(path)[function.__code__.co_firstlineno]
    body = definition.body[1:] if ast.get_docstring(definition) else definition.body
    bindings = Counter(argument.arg for argument in definition.args.args)
    uses: Counter[str] = Counter()
    for node in ast.walk(definition):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            bindings.update(target.id for target in targets if isinstance(target, ast.Name))
        elif isinstance(node, ast.Name):
            uses[node.id] += 1
    changing = frozenset(name for name, count in bindings.items() if count > 1)
    is_expression = len(body) == 1 and isinstance(body[0], ast.Return)
    return Source(Path(path).name, body, changing, is_expression, uses)


@cache
def has_return(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))
