"""A kernel that only predicts: the step with `frozen` set for good, and what that leaves of it.

A lane of the state that is then never changed becomes a constant or a table, and one that no
output depends on is dropped. So the outputs are, bit for bit, those of the whole model, frozen.
"""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hdcast_codegen import ir
from hdcast_codegen.program import Placed, Program, Words, laid_out
from hdcast_codegen.simplify import Audience, simplified
from hdcast_codegen.tidy import remove_dead_code
from hdcast_codegen.values import Machine
from hdcast_firmware.kernel.frozen import ASSUMPTIONS
from hdcast_firmware.kernel.language import Field

Lanes = set[tuple[str, int]]  # by field, and place in its element


@dataclass(frozen=True, eq=False)
class FrozenProgram(Program):
    fields: tuple[Field, ...] = ()
    step: ir.Kernel = field(kw_only=True)

    def __reduce__(self) -> Any:
        raise TypeError("a frozen program is for export; keep the model that it came from")

    @cached_property
    def layout(self) -> dict[str, Placed]:
        return laid_out(self.fields, self.shape.series_count)


def _lane(load: ir.Load) -> tuple[str, int]:
    return load.storage.name, load.lane


def _loads(kernel: ir.Kernel) -> list[ir.Load]:
    nodes = [node for statement in ir.walk(kernel.body) for node in ir.operands(statement)]
    parts = ir.parts(kernel.result, *nodes)
    return [part for part in parts if type(part) is ir.Load and part.storage.values is None]


def _changed(kernel: ir.Kernel, change: Any, stores: Lanes) -> ir.Kernel:
    """A copy with `change` applied to every expression, and with stores only to those lanes."""

    def everywhere(node: Any) -> Any:
        return change(ir.mapped(node, everywhere))

    def visit(body: ir.Block) -> ir.Block:
        kept = [each for each in body if not (at := ir.stored(each)) or _lane(at) in stores]
        for statement in kept:
            ir.change_operands(statement, everywhere)
            for block in ir.blocks_of(statement):
                block[:] = visit(block)
        return kept

    body = visit(ir.copied(kernel.body))
    return ir.Kernel(body, everywhere(kernel.result), kernel.parameters, kernel.call)


class _Freezer:
    def __init__(self, program: Program, state: Words) -> None:
        self.program = program
        self.values = {
            (name, at): program.view(state, name, lane.name)
            for name, placed in program.layout.items()
            for at, lane in enumerate(placed.field.lanes)
        }
        self.values["frozen", 0] = np.ones(1, np.int32)
        self.uniform = {
            lane: ir.Const(int(values[0]))
            for lane, values in self.values.items()
            if len(values) and values.min() == values.max()
        }
        roles = {name: placed.described()["role"] for name, placed in program.layout.items()}
        self.shared = {lane for lane in self.values if roles[lane[0]] != "own"}

    def changing(self, kernel: ir.Kernel) -> Lanes:
        stores: list[Any] = [each for each in ir.walk(kernel.body) if ir.stored(each)]
        lanes = {_lane(s.target) for s in stores if s.value != self.uniform.get(_lane(s.target))}
        return lanes | self.shared

    def with_constants(self, kernel: ir.Kernel) -> ir.Kernel:
        """Each lane that turns out to be constant may cut off the stores to others."""
        kernel, changing = simplified(kernel, Audience.READER), None

        def constant(node: Any) -> Any:
            if type(node) is not ir.Load or node.storage.values is not None or ir.is_packed(node):
                return node
            if _lane(node) in changing and node.storage.name != "frozen":  # type: ignore[operator]
                return node
            value = self.uniform.get(_lane(node))
            if not node.pointer and type(node.at) is ir.Const:
                value = ir.Const(int(self.values[_lane(node)][node.at.value]))
            return value if value and ir.is_small(value.value) else node

        while changing != (changing := self.changing(kernel)):
            kernel = simplified(_changed(kernel, constant, changing), Audience.READER)
        return kernel

    def without_unused(self, kernel: ir.Kernel, needed: Lanes) -> tuple[ir.Kernel, Lanes]:
        while True:
            trial = _changed(kernel, lambda node: node, needed)
            remove_dead_code(trial)
            if needed == (needed := needed | {*map(_lane, _loads(trial))}):
                return trial, needed


def _drop_assumptions(body: ir.Block) -> None:
    names = {function.__name__ for function in ASSUMPTIONS}
    body[:] = [each for each in body if each.origin.call.source.name not in names]
    for statement in body:
        for block in ir.blocks_of(statement):
            _drop_assumptions(block)


def _narrowest(values: Words, packed: bool) -> Any:
    is_short = not packed and np.array_equal(values, values.astype(np.uint16))
    return values.astype(np.uint32 if packed else np.uint16 if is_short else np.int32)


def _relocated(kernel: ir.Kernel, program: Program, places: dict[Any, tuple[str, int]]) -> None:
    """Point each element at its new place. Fields lose lanes, so pointers become indices."""
    storages = Machine(program).storage
    moved = {name for name, _ in places}

    def index(pointer: ir.Pointer | None, at: ir.Expr) -> ir.Expr:
        rest, constant = ir.split_constant(at)
        start = ir.binary("+", ir.Var(pointer.name), rest) if pointer else rest
        return ir.binary("+", start, ir.Const(constant))

    def change(node: Any) -> Any:
        node = ir.mapped(node, change)
        if type(node) is ir.Pointer and node.storage.name not in moved:
            return ir.Pointer(node.name, storages[node.storage.name])
        if type(node) is not ir.Load:
            return node
        if node.storage.name not in moved:
            return node._replace(storage=storages[node.storage.name])
        name, lane = places[_lane(node)]
        return ir.Load(storages[name], None, index(node.pointer, node.at), lane)

    def visit(body: ir.Block) -> None:
        for at, each in enumerate(body):
            if type(each) is ir.Point and each.pointer.storage.name in moved:
                start = index(each.base, change(each.at))
                body[at] = ir.Assign(ir.Var(each.pointer.name), start, origin=each.origin)
            elif type(each) is ir.Assign:
                each.target, each.value = change(each.target), change(each.value)
            else:
                ir.change_operands(each, change)
                ir.change_written(each, change)
            for block in ir.blocks_of(each):
                visit(block)

    visit(kernel.body)
    kernel.result = change(kernel.result)


def freeze(
    program: Program, state: Words, step: ir.Kernel, queries: list[ir.Kernel]
) -> tuple[FrozenProgram, Words]:
    """What is left of a model and its state. The queries' fields stay as they are."""
    freezer = _Freezer(program, state)
    asked = {load.storage.name for query in queries for load in _loads(query)}
    freezer.shared |= {lane for lane in freezer.values if lane[0] in asked}
    kernel = freezer.with_constants(step)
    _drop_assumptions(kernel.body)
    kernel, needed = freezer.without_unused(kernel, freezer.shared)
    changing = freezer.changing(kernel)
    parts = ir.parts(
        kernel.result, *(node for each in ir.walk(kernel.body) for node in ir.operands(each))
    )
    used = {part.storage.name for part in parts if type(part) in (ir.Load, ir.Pointer)}
    tables = {name: values for name, values in program.tables.items() if name in used}
    fields: list[Field] = []
    places: dict[tuple[str, int], tuple[str, int]] = {}
    for name, placed in program.layout.items():
        lanes = placed.field.lanes
        kept = [at for at in range(len(lanes)) if (name, at) in needed & changing]
        if kept:
            chosen = tuple(lanes[at] for at in kept) if len(kept) > 1 else ()
            only = (lanes[kept[0]]._replace(name=""),)
            fields.append(placed.field._replace(lanes=chosen or only))
        if len(kept) < len(lanes):
            places |= {(name, at): (name, new) for new, at in enumerate(kept)}
        for at, lane in enumerate(lanes):
            if (name, at) in needed - changing:
                table = f"learned_{name}_{lane.name}".rstrip("_")
                tables[table] = _narrowest(freezer.values[name, at], lane.packed)
                places[name, at] = table, 0
    # Some of what was learned is now only in the code, and the identity must cover that too.
    digest = hashlib.sha256(program.table_bytes + state.tobytes()).digest()
    constants = {**program.constants, "frozen_from": list(digest[:16])}
    frozen = FrozenProgram(program.core, constants, tables, tuple(fields), step=kernel)
    _relocated(kernel, frozen, places)
    words = np.zeros(frozen.state_words, np.int32)
    for (name, at), values in freezer.values.items():
        if (name, at) in needed & changing:
            lane = frozen.layout[name].field.lanes[places.get((name, at), (name, at))[1]]
            frozen.view(words, name, lane.name)[:] = values
    return frozen, words
