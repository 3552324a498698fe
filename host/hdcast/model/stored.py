"""A model of any version as plain data, with its state by name, so that it can be migrated."""

import copy
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hdcast_codegen.program import TABLE_TYPES, Program, Schema, Words

Tables = Mapping[str, NDArray[Any]]
_TYPES = {name: np.dtype(name) for name in TABLE_TYPES}
_OF_THE_FILE = ("identity", "origins", "notes")  # keys that an origin need not repeat


def state_crc(words: Words) -> int:
    return zlib.crc32(words.astype("<i4").tobytes())


def schema_words(schema: Schema) -> int:
    return sum(field["shape"][0] * field["shape"][1] * len(field["lanes"]) for field in schema)


def _key(field: str, lane: str) -> str:
    return f"{field}.{lane}" if lane else field


def _by_name(schema: Schema, words: Words) -> dict[str, Any]:
    if len(words) != schema_words(schema):
        raise ValueError(f"the state has {len(words)} words, not {schema_words(schema)}")
    state, at = {}, 0
    for field in schema:
        size = schema_words([field])
        records = words[at : at + size].astype(np.int64).reshape(*field["shape"], -1)
        at += size
        for index, (lane, low, high) in enumerate(field["lanes"]):
            key, values = _key(field["name"], lane), records[..., index]
            if key in state:
                raise ValueError(f"the state names {key} twice")
            if values.min() < low or values.max() > high:
                raise ValueError(f"the state is damaged: {key} is out of bounds")
            state[key] = values
    return state


@dataclass
class Stored:
    """`state` has an int64 array, by series and element, for each `field` or `field.lane`.

    A field that all series share has one row. A field with no words has no entry.
    """

    version: int
    header: dict[str, Any]
    tables: dict[str, NDArray[Any]]
    state: dict[str, Any]
    start_crc: int  # of the state's words as they were stored; it names a board's saved states

    @classmethod
    def of(cls, version: int, header: dict[str, Any], tables: Tables, words: Words) -> Self:
        state = _by_name(header["state"], words)
        return cls(version, header, dict(tables), state, state_crc(words))

    @property
    def core(self) -> str:
        return self.header["core"]

    @property
    def constants(self) -> dict[str, Any]:
        return self.header["constants"]

    def with_words(self, words: Words) -> "Stored":
        """The same model with another state of its own layout."""
        return Stored.of(self.version, self.header, self.tables, words)

    def rename(self, old: str, new: str) -> None:
        """Rename a constant, a table, a `field.lane` or a whole field, if this model has it."""
        for part in (self.constants, self.tables, self.state):
            for key in [key for key in part if old in (key, key.partition(".")[0])]:
                part[new + key.removeprefix(old)] = part.pop(key)

    def drop(self, *names: str) -> None:
        """Give up constants, tables, lanes or whole fields, if this model has them."""
        for part in (self.constants, self.tables, self.state):
            for key in [key for key in part if {key, key.partition(".")[0]} & set(names)]:
                del part[key]

    def words_for(self, program: Program) -> Words:
        """The state, copied by name into the layout of `program`. Its other lanes start afresh."""
        words, left = program.initial_state(), dict(self.state)
        for name, placed in program.layout.items():
            for lane in placed.field.lanes if placed.words else ():
                key = _key(name, lane.name)
                values = np.asarray(left.pop(key, lane.initial))
                if values.ndim and values.shape[-1] != placed.each:
                    raise ValueError(f"{key} has {values.shape[-1]} elements, not {placed.each}")
                if values.min() < lane.low or values.max() > lane.high:
                    raise ValueError(f"the state is damaged: {key} is out of bounds")
                values = np.broadcast_to(values, (placed.copies, placed.each))
                program.view(words, name, lane.name)[:] = values.ravel()
        if left:
            raise ValueError(f"the kernel has no place for {', '.join(left)}")
        return words

    def as_origin(
        self, header: Mapping[str, Any], tables: Tables, became_crc: int | None
    ) -> dict[str, Any]:
        """How this model, less its state, differs from the one that it became.

        With that, a state that a board saved before the migration can still be migrated.
        `became_crc` is that of the state that this one's became, if it is known.
        """

        def unless_kept(name: str, table: NDArray[Any]) -> list[Any] | None:
            kept = tables.get(name)
            is_kept = kept is not None and kept.dtype == table.dtype and np.array_equal(kept, table)
            return None if is_kept else [table.dtype.name, table.tolist()]

        header = json.loads(json.dumps(header))
        return {
            "version": self.version,
            "identity": self.header["identity"],
            "start_crc": self.start_crc,
            "became_crc": became_crc,
            "header": {
                key: value
                for key, value in self.header.items()
                if key not in _OF_THE_FILE and (key not in header or header[key] != value)
            },
            "tables": {name: unless_kept(name, table) for name, table in self.tables.items()},
        }

    @classmethod
    def from_origin(cls, origin: dict[str, Any], header: Mapping[str, Any], tables: Tables) -> Self:
        """Undo `as_origin`. The result has no state."""
        own = {"identity": origin["identity"], "origins": [], "notes": {}}
        earlier = {
            name: tables[name] if table is None else np.array(table[1], _TYPES[table[0]])
            for name, table in origin["tables"].items()
        }
        header = json.loads(json.dumps({**header, **origin["header"], **own}))
        return cls(origin["version"], dict(header), earlier, {}, origin["start_crc"])

    def copy(self) -> Self:
        return copy.deepcopy(self)
