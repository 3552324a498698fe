"""A kernel for one model: its core, constants and tables, and the layout of its state."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.cores import CORES
from hdcast_firmware.kernel.language import Field
from hdcast_firmware.kernel.outlook import state as outlook
from hdcast_firmware.kernel.rhythm import state as rhythm
from hdcast_firmware.kernel.scaling import measured_lanes

Words = NDArray[np.int32]
Schema = list[dict[str, Any]]  # docs/model-format.md gives its keys
TABLE_TYPES = ("int32", "uint32", "int16", "uint16", "int8", "uint8")  # uint32 is packed bits
MAX_STATE_WORDS = 1 << 25


class KernelError(ValueError):
    """The kernel leaves the subset, or cannot be proved safe with these constants and tables."""


@dataclass(frozen=True)
class Placed:
    """A field and where it lies in the state."""

    field: Field
    start: int
    copies: int  # one for each series, or one

    @property
    def each(self) -> int:
        """Elements in one copy."""
        return 1 if self.field.size is None else self.field.size

    @property
    def words(self) -> int:
        return self.copies * self.each * len(self.field.lanes)

    @property
    def is_scalar(self) -> bool:
        return self.field.size is None and self.copies == 1

    def described(self) -> dict[str, Any]:
        role = self.field.meaning.partition(":")[0]
        return {
            "name": self.field.name,
            "role": role if role in ("in", "out") else "own",
            "shape": [self.copies, self.each],
            "lanes": [[lane.name, lane.low, lane.high] for lane in self.field.lanes],
        }


def laid_out(fields: Iterable[Field], series_count: int) -> dict[str, Placed]:
    placed, start = {}, 0
    for field in fields:
        placed[field.name] = Placed(field, start, series_count if field.per_series else 1)
        start += placed[field.name].words
        if placed[field.name].words < 0 or start > MAX_STATE_WORDS:
            raise KernelError(f"the state must have at most {MAX_STATE_WORDS:,} words")
    return placed


def schema_text(schema: Schema) -> str:
    """One line that names every word, as in `head[2] tracks[2][3]{spread,width}`."""
    parts = []
    for field in schema:
        sizes = "".join(f"[{size}]" for size in field["shape"] if size > 1)
        lanes = ",".join(name for name, *_ in field["lanes"])
        parts.append(field["name"] + sizes + (f"{{{lanes}}}" if lanes else ""))
    return " ".join(parts)


def _as_attributes(value: Any) -> Any:
    if isinstance(value, Mapping):
        return SimpleNamespace(**{key: _as_attributes(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return tuple(map(_as_attributes, value))
    if isinstance(value, int):
        return value
    raise KernelError(f"a constant must be an integer, not {type(value).__name__}")


@dataclass(frozen=True, eq=False)
class Program:
    core: str
    constants: Mapping[str, Any]  # integers, and lists and mappings of them
    tables: Mapping[str, NDArray[Any]]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Program, (self.core, self.constants, self.tables)  # `shape` holds a module

    @cached_property
    def shape(self) -> Any:
        """The constants as the kernel sees them."""
        shape = SimpleNamespace(**vars(_as_attributes(self.constants)), core=CORES[self.core])
        shape.fields = [
            field for part in (frame, shape.core, rhythm, outlook) for field in part.fields(shape)
        ]
        shape.measured = tuple(measured_lanes(shape.fields, shape.series_count))
        return shape

    @cached_property
    def layout(self) -> dict[str, Placed]:
        return laid_out(self.shape.fields, self.shape.series_count)

    @cached_property
    def schema(self) -> Schema:
        """The layout as plain data, for a model file and its identity."""
        return [placed.described() for placed in self.layout.values() if placed.words]

    @cached_property
    def state_words(self) -> int:
        return sum(placed.words for placed in self.layout.values())

    @cached_property
    def table_offsets(self) -> dict[str, int]:
        """Where each table starts in `table_bytes`. Short ones come first, within cheap reach."""
        offsets, start = {}, 0
        for name in sorted(self.tables, key=lambda name: (self.tables[name].nbytes, name)):
            if self.tables[name].size:
                offsets[name] = start
                start += -(-self.tables[name].nbytes // 4) * 4
        return offsets

    @cached_property
    def table_bytes(self) -> bytes:
        parts = (self.tables[name].tobytes() for name in self.table_offsets)
        return b"".join(part + bytes(-len(part) % 4) for part in parts)

    def view(self, state: Words, name: str, lane: str = "") -> Words:
        """One lane of a field, for all series, sharing memory with `state`."""
        placed = self.layout[name]
        names = [each.name for each in placed.field.lanes]
        return state[placed.start + names.index(lane) : placed.start + placed.words : len(names)]

    def lane_bounds(self) -> Iterator[tuple[int, int, int, int, int]]:
        """The start, stop and stride of each lane's words, and their least and greatest value."""
        for placed in self.layout.values():
            lanes = placed.field.lanes
            for index, lane in enumerate(lanes if placed.words else ()):
                stop = placed.start + placed.words
                yield placed.start + index, stop, len(lanes), lane.low, lane.high

    def initial_state(self) -> Words:
        state = np.zeros(self.state_words, np.int32)
        for name, placed in self.layout.items():
            for lane in placed.field.lanes:
                self.view(state, name, lane.name)[:] = lane.initial
        return state

    def first_invalid(self, state: Words) -> int | None:
        """The index of a word outside its bounds. The kernel is safe from any state with none."""
        for start, stop, stride, low, high in self.lane_bounds():
            words = state[start:stop:stride]
            if words.min() < low or words.max() > high:
                return start + stride * int(np.argmax((words < low) | (words > high)))
        return None

    def describe_word(self, index: int) -> str:
        """A name for a word of the state, such as `tracks[2].width`."""
        placed = next(p for p in self.layout.values() if index < p.start + p.words)
        element, lane = divmod(index - placed.start, len(placed.field.lanes))
        name = placed.field.name if placed.is_scalar else f"{placed.field.name}[{element}]"
        return f"{name}.{placed.field.lanes[lane].name}".rstrip(".")
