"""Counting the cycles of a model's steps. The simulator takes those that are not counted."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hdcast.cost.typical import typical_rows
from hdcast.model import Model
from hdcast.run.emulator.bare import Words, emulate
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import (
    FROZEN_AT,
    LIMIT,
    MISSING,
    SERIES_AT,
    TIME_AT,
    TIME_WRAP,
)

Counts = NDArray[np.int64]

# What stock MicroPython 1.25 spends around the kernel in `model.step_fixed(q)`: the method lookup,
# the call and the conversions. tests/test_footprint.py measures it again.
_CALL_CYCLES = {"viper": 1571, "native": 1504, "c": 0}
_BUDGET = 6_000_000  # cycles, under a second of emulation; of more steps a sample is counted
_FEWEST_COUNTED = 6
_TYPICAL_STEPS = 1000
_SKIPPED_PERIODS = 4
# Added to readings: spikes, a change of level, and one that saturates the learner.
_UPSETS = np.array([1 << 13, 0, -(1 << 13), 0, *[1 << 14] * 8, *[0] * 8, *[LIMIT] * 8, 0, 0])


class Cycles:
    """Of one `step_fixed` on a Cortex-M0+, on `rows` or on rows that are typical of the model.

    The first rows fill the history. They teach nothing, so the mean leaves them out.
    """

    def __init__(
        self, model: Model, form: str, rows: Words | None = None, frozen: bool = False
    ) -> None:
        self._model, self._form, self._kernel = model, form, emulate(model, form)
        self._shape = shape = model.program.shape
        cold = shape.warm_up + model.horizon if model.task == "forecast" else 0
        self._rows = typical_rows(model, cold + _TYPICAL_STEPS) if rows is None else rows.copy()
        self._rows[:, FROZEN_AT] = frozen
        self._usual, self._settled = self._count(model.state, self._rows, cold)
        self.mean = float(self._usual.mean())

    @cached_property
    def worst(self) -> int:
        """The slowest step seen on the rows, on upsets, and on the restart after an outage."""
        # Readings out of order set more bits than usual ones, and each set bit costs cycles.
        upset = np.random.default_rng(0).permutation(self._next_rows(_TYPICAL_STEPS))
        last = upset[-len(_UPSETS) :, -1]
        last[:] = (last + _UPSETS).clip(-LIMIT, LIMIT)
        spent = [self._usual, self._count(self._settled, upset)[0]]
        if self._model.task == "forecast":
            longest = self._shape.longest_gap
            outage = self._next_rows(longest + 2)
            outage[:longest, -1] = MISSING
            spent.append(self._count(self._settled, outage, longest)[0])
        return int(np.concatenate(spent).max())

    @cached_property
    def skipped_period(self) -> int | None:
        """What each period of a gap adds to the next step; None if the model takes no time."""
        skipped = min(_SKIPPED_PERIODS, self._shape.longest_gap - 1)
        if self._model.task != "forecast" or not self._shape.ticks_per_second or not skipped:
            return None
        state, row, spent = self._settled.copy(), self._next_rows(1), []
        self._model.program.view(state, "clock")[:] = 0
        for periods in (1, 1 + skipped):
            row[0, TIME_AT] = periods * self._shape.period % TIME_WRAP
            spent.append(self._emulated(state, row)[0])
        return round((spent[1] - spent[0]) / skipped)

    def _next_rows(self, count: int) -> Words:
        rows = np.resize(self._rows[::-1], (count, self._rows.shape[1]))
        rows[:, SERIES_AT], rows[:, TIME_AT] = self._rows[-1, SERIES_AT], MISSING
        return rows

    def _count(self, state: Words, rows: Words, first: int = 0) -> tuple[Counts, Words]:
        """The cycles of the rows from `first` on, or of an even sample; and the final state."""
        simulator, counts = Simulator(self._model.with_state(state)), []
        simulator.watch(rows[:first], [])
        rows = rows[first:]
        affordable = max(_BUDGET // self._emulated(simulator.words, rows[:1])[0], _FEWEST_COUNTED)
        for part in np.array_split(rows, min(affordable, len(rows))):
            counts.append(self._emulated(simulator.words, part[:1]))
            simulator.watch(part, [])
        return np.concatenate(counts), simulator.words

    def _emulated(self, state: Words, rows: Words) -> Counts:
        self._kernel.load(state)
        self._kernel.run(rows)
        return self._kernel.cycles + _CALL_CYCLES[self._form]
