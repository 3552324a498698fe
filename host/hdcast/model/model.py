"""A trained model: an integer kernel, its state, and how a log's columns reach it."""

import dataclasses
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdcast.errors import HdcastError
from hdcast.model.summary import Summary
from hdcast_codegen.description import Description, Input, to_fixed
from hdcast_codegen.program import Words
from hdcast_codegen.units import category_code, to_ticks
from hdcast_firmware.kernel.frame import (
    FROZEN_AT,
    INPUTS_AT,
    MISSING,
    SERIES_AT,
    TIME_AT,
)


class Readings(Protocol):
    """What a model needs of a log. `hdcast.logs.Log` describes each part."""

    @property
    def target(self) -> NDArray[np.float64]: ...
    @property
    def time(self) -> NDArray[np.int64] | None: ...
    @property
    def series(self) -> NDArray[np.int32]: ...
    @property
    def series_names(self) -> tuple[str, ...]: ...
    @property
    def inputs(self) -> Mapping[str, NDArray[Any]]: ...


def input_numbers(each: Input, values: NDArray[Any]) -> NDArray[np.float64]:
    """A column as numbers: a category's place, or NaN for one never seen in training."""
    if each.categories:
        cells = values.tolist()
        codes = {cell: category_code(cell, each.categories) for cell in set(cells)}
        return np.array([codes.get(cell) for cell in cells], float)
    try:
        return values.astype(float)
    except ValueError:
        raise HdcastError(
            f"the input {each.name!r} holds text, but held numbers in training; check the column"
        ) from None


@dataclass(frozen=True, eq=False, repr=False)
class Model(Description):
    preset: str | None = None
    period_ms: int | None = None
    reading: dict[str, Any] = field(default_factory=dict)  # how the training log was read
    notes: dict[str, Any] = field(default_factory=dict)  # what training found
    origins: tuple[dict[str, Any], ...] = ()  # what it was before each migration

    def __repr__(self) -> str:
        return f"<hdcast model {self.identity:08x} of {self.target!r}, horizon {self.horizon}>"

    def __str__(self) -> str:
        return str(Summary(self))

    def _repr_html_(self) -> str:
        return Summary(self).html()

    def behaviour(self) -> dict[str, Any]:
        """All that decides the forecasts, apart from the tables and the state."""
        return {
            "core": self.program.core,
            "constants": self.program.constants,
            "state": self.program.schema,
            "target": self.target,
            "inputs": [dataclasses.asdict(each) for each in self.inputs],
            "series": self.series,
            "scales": [dataclasses.asdict(scale) for scale in self.scales],
        }

    @cached_property
    def identity(self) -> int:
        """A checksum that learning does not change, small enough not to allocate on a board."""
        text = json.dumps(self.behaviour(), sort_keys=True, separators=(",", ":"))
        return zlib.crc32(text.encode() + self.program.table_bytes) >> 2

    def with_state(self, words: ArrayLike) -> "Model":
        state = np.array(words, np.int32)
        if state.shape != (self.program.state_words,):
            raise HdcastError(
                f"the state has {state.size} words where this model has "
                f"{self.program.state_words}; use the model that it came from"
            )
        invalid = self.program.first_invalid(state)
        if invalid is not None:
            raise HdcastError(
                f"the state is damaged: {self.program.describe_word(invalid)} is out of bounds; "
                "use an earlier copy"
            )
        return dataclasses.replace(self, state=state)

    @cached_property
    def _offsets(self) -> NDArray[np.float64]:
        return np.array([scale.offset for scale in self.scales])

    @cached_property
    def _shifts(self) -> NDArray[np.int32]:
        return np.array([scale.shift for scale in self.scales], np.int32)

    def to_fixed(self, values: ArrayLike, series_index: Any = 0) -> Words:
        return to_fixed(values, self._offsets[series_index], self._shifts[series_index])

    def from_fixed(self, values: ArrayLike, series_index: Any = 0) -> NDArray[np.float64]:
        fixed = np.asarray(values)
        real = np.ldexp(fixed.astype(float), -self._shifts[series_index])
        return np.where(fixed == MISSING, np.nan, real + self._offsets[series_index])

    def series_indices(self, log: Readings) -> NDArray[np.int32]:
        """The model's index for the series of each entry in a log."""
        if len(self.scales) == 1 and len(log.series_names) <= 1:
            return np.zeros(len(log.target), np.int32)
        places = {name: place for place, name in enumerate(self.series)}
        indices = np.array([places.get(name, -1) for name in log.series_names or ("",)], np.int32)
        found = indices[log.series]
        if (found < 0).any():
            name = (log.series_names or ("",))[log.series[np.argmin(found)]]
            raise HdcastError(
                f"the model was not trained on the series {name!r}; train it on all the series"
                if name
                else "the model has several series and the data names none; add the series column"
            )
        return found

    def rows(self, log: Readings, frozen: bool = False) -> Words:
        """The kernel's input for each entry: frozen, series, time, the inputs, the reading."""
        rows = np.empty((len(log.target), self.outputs.start + 1), np.int32)
        series = self.series_indices(log)
        ticks_per_second = self.program.shape.ticks_per_second
        rows[:, FROZEN_AT] = frozen
        rows[:, SERIES_AT] = series
        if ticks_per_second and log.time is not None:
            rows[:, TIME_AT] = to_ticks(log.time, ticks_per_second)
        else:
            rows[:, TIME_AT] = MISSING
        for column, each in enumerate(self.inputs, INPUTS_AT):
            if each.name not in log.inputs:
                raise HdcastError(f"the data lacks the input {each.name!r}; add that column")
            rows[:, column] = each.scale.to_fixed(input_numbers(each, log.inputs[each.name]))
        rows[:, -1] = self.to_fixed(log.target, series if len(self.scales) > 1 else 0)
        return rows
