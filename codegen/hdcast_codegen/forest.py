"""Recasts a model for `kernel.frozen`: its masks as comparisons, and its short rings mirrored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hdcast_codegen import ir
from hdcast_codegen.program import Program, Words
from hdcast_firmware.kernel.language import bit_slot, ints
from hdcast_firmware.kernel.scaling import measured_lanes

MOST_WORDS = 8  # for more dimensions, comparisons take much more room than masks
LONGEST_MIRRORED = 32  # words, which is as far as a Cortex-M0+ reaches from a pointer
SETTLED = 0.5  # what passing one test of a node is worth, against ruling the node out


class Test(NamedTuple):
    channel: int
    lag: int
    threshold: int
    reached: bool
    share: float  # of the channel's levels that pass: a guess at how often it holds

    def implies(self, other: "Test") -> bool:
        is_alike = self[:2] == other[:2] and self.reached == other.reached
        return is_alike and (self == other or (self.threshold > other.threshold) == self.reached)

    def opposite(self) -> "Test":
        return self._replace(reached=not self.reached, share=1 - self.share)


Node = tuple[frozenset[Test], int]  # with its weight


@dataclass(frozen=True, eq=False)
class _Recast(Program):
    @cached_property
    def shape(self) -> Any:
        shape = Program(self.core, self.constants, self.tables).shape
        target = shape.rings[0]
        changes: dict[str, dict[str, Any]] = {
            "history": {"size": _words(shape.rings), "measured": _words([target])},
            "levels": {
                "name": "signals",
                "lanes": ints(),
                "meaning": "a ring for each channel",
                "size": _words(shape.channels),
            },
        }
        shape.fields = [field._replace(**changes.get(field.name, {})) for field in shape.fields]
        shape.measured = tuple(measured_lanes(shape.fields, shape.series_count))
        return shape


def _words(rings: Sequence[Any]) -> int:
    return sum(ring.size * ring.copies for ring in rings)


def _mirrored(rings: Sequence[Mapping[str, int]], longest: int) -> tuple[list[Any], list[int]]:
    """The rings in their new places, and the old place of each new word."""
    moved, sources = [], list[int]()
    for ring in rings:
        copies = 2 if 1 < ring["size"] <= longest else 1
        moved.append({**ring, "start": len(sources), "copies": copies})
        sources += [*range(ring["start"], ring["start"] + ring["size"])] * copies
    return moved, sources


def _least_values(program: Program, channel: Any) -> Any:
    """By level, a value that has it, unless equal thresholds leave the level empty."""
    cuts = program.tables["thresholds"][channel.thresholds_at :][: (1 << channel.depth) - 1]
    return np.append(int(cuts[0]) - 1 if len(cuts) else 0, cuts.astype(np.int64))


def _nodes(program: Program) -> list[Node] | None:
    """None unless each dimension allows one run of each input's levels, as a tree's node does."""
    shape, tables = program.shape, program.tables
    tests: dict[int, set[Test]] = {at: set() for at in range(32 * shape.words)}
    for binding in shape.bindings:
        least = _least_values(program, shape.channels[binding.channel])
        if (np.diff(least) < 0).any() or not all(map(ir.is_small, least.tolist())):
            return None
        levels = np.flatnonzero(np.append(np.diff(least), 1))
        rows = tables["rows"][binding.rows_at + levels].astype(np.intp)
        for column, word in enumerate(binding.words):
            for position in range(32):
                allowed = np.flatnonzero(tables["masks"][rows + column] >> position & 1)
                dimension = 32 * word + bit_slot(position)
                if not len(allowed):
                    tests.pop(dimension, None)
                    continue
                if allowed[-1] - allowed[0] >= len(allowed):
                    return None
                for edge, reached in ((int(allowed[0]), True), (int(allowed[-1]) + 1, False)):
                    if 0 < edge < len(levels) and dimension in tests:
                        share = round(64 * edge / len(levels)) / 64  # so that 1 - share is exact
                        cut = binding.channel, binding.lag, int(least[levels[edge]])
                        below = Test(*cut, False, share)
                        tests[dimension].add(below.opposite() if reached else below)
    weights = tables["bit_weights"].tolist()
    return [(frozenset(each), weights[at]) for at, each in tests.items() if weights[at]]


def _best_test(nodes: Sequence[Node]) -> Test:
    """The comparison that is likely to rule out or settle most nodes."""
    uses = Counter(test for tests, _ in nodes for test in tests)
    alike: dict[tuple[int, int], list[Test]] = {}
    for test in uses:
        alike.setdefault(test[:2], []).append(test)

    def worth(test: Test) -> float:
        return sum(
            uses[other] * (1 - side.share + SETTLED * side.share * (other == side))
            for side in (test, test.opposite())
            for other in alike[test[:2]]
            if other.implies(side)
        )

    return max(sorted(uses), key=worth)


def _branch(nodes: Sequence[Node]) -> dict[str, Any]:
    weight, splits = sum(weight for tests, weight in nodes if not tests), []
    nodes = [node for node in nodes if node[0]]
    while nodes:
        test = _best_test(nodes)
        split: dict[str, Any] = dict(zip(Test._fields[:3], test, strict=False))
        for side in (test, test.opposite()):
            inside = [node for node in nodes if any(each.implies(side) for each in node[0])]
            nodes = [node for node in nodes if node not in inside]
            rest = [(tests - {side}, weight) for tests, weight in inside]
            split["reached" if side.reached else "below"] = _branch(rest)
        splits.append(split)
    return {"weight": weight, "splits": splits}


def _is_suited(program: Program, state: Words) -> bool:
    """One step ahead, from one set of trained weights whose corrections do not count."""
    shape = program.shape
    return bool(
        program.core == "levels"
        and shape.forecasts
        and (shape.near, shape.weight_sets, shape.anchors) == (1, 1, 0)
        and shape.words <= MOST_WORDS
        and program.view(state, "merits", "lead")[0] <= 0
    )


def recast(program: Program, state: Words) -> tuple[Program, Words] | None:
    """The model and its state as `kernel.frozen` takes them, or None if it is not suited."""
    nodes = _nodes(program) if _is_suited(program, state) else None
    if nodes is None:
        return None
    series = program.shape.series_count
    signals = program.view(state, "levels").reshape(series, -1).copy()
    for channel in program.shape.channels:
        ring, least = (
            signals[:, channel.start :][:, : channel.size],
            _least_values(program, channel),
        )
        ring[:] = least[np.minimum(ring, len(least) - 1)]
    rings, from_history = _mirrored(program.constants["rings"], LONGEST_MIRRORED)
    channels, from_signals = _mirrored(program.constants["channels"], LONGEST_MIRRORED)
    changes = {"rings": rings, "channels": channels, "forest": _branch(nodes)}
    changed = _Recast(program.core, {**program.constants, **changes}, program.tables)
    moved = {
        "history": program.view(state, "history").reshape(series, -1)[:, from_history].ravel(),
        "levels": signals[:, from_signals].ravel(),
    }
    parts = [
        moved.get(name, state[placed.start : placed.start + placed.words])
        for name, placed in program.layout.items()
    ]
    return changed, np.concatenate(parts)
