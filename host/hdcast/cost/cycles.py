"""Counting the cycles of a model's steps. The simulator takes those that are not counted."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import hdcast_boards
from hdcast.cost.typical import typical_rows
from hdcast.model import Model
from hdcast.run.emulator.bare import BareKernel, Words
from hdcast.run.emulator.linking import link_kernel
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import (
    FROZEN_AT,
    LIMIT,
    MISSING,
    SERIES_AT,
    TIME_AT,
    TIME_WRAP,
)
from hdcast_firmware.kernel.rhythm.state import phases

# What stock MicroPython 1.25 spends around the kernel in `model.step_fixed(q)`: the method lookup,
# the call and the conversions. tests/test_footprint.py measures it again.
_CALL_CYCLES = {"viper": 1571, "native": 1504, "c": 0}
_BUDGET = 1_000_000  # cycles, a fraction of a second of emulation, for each sample of steps
_SAMPLED_BYTES = 50_000_000  # of the states that a sample's steps start from
_FEWEST_COUNTED, _ENOUGH_COUNTED = 6, 48  # the second may take several budgets
_QUANTILES, _SLOWEST = 16, 4  # the steps of a guide that are counted again
_TYPICAL_STEPS = 1000
_SKIPPED_PERIODS = 4
# Added to readings: spikes, a change of level, and one that saturates the learner.
_UPSETS = np.array([1 << 13, 0, -(1 << 13), 0, *[1 << 14] * 8, *[0] * 8, *[LIMIT] * 8, 0, 0])


class _Step(NamedTuple):
    state: Words
    row: Words
    cycles: int  # in the kernel


class Cycles:
    """Of one `step_fixed` on a Cortex-M0+, on `rows` or on rows that are typical of the model.

    The first rows fill the history. They teach nothing, so the mean leaves them out. A step that
    is slow in one form is slow in all, so C, which is quickest to emulate, can be the `guide` to
    which few steps of another form to count.
    """

    _rows: Words
    _settled: Words  # the state after them
    _usual: list[_Step]

    def __init__(
        self,
        model: Model,
        form: str,
        rows: Words | None = None,
        frozen: bool = False,
        guide: "Cycles | None" = None,
    ) -> None:
        self._model, self._form, self._guide = model, form, guide
        self._shape, self._frozen = model.program.shape, frozen
        linked = link_kernel(model, hdcast_boards.load("pico"), form)
        self._kernel = BareKernel(linked, model.state, outputs=0)
        if guide:
            self._rows, self._settled = guide._rows, guide._settled
            ranked = sorted(guide._usual, key=lambda step: step.cycles)
            parts = np.array_split(np.arange(len(ranked)), min(_QUANTILES, len(ranked)))
            steps = [ranked[part[len(part) // 2]] for part in parts]
            ratio = sum(map(self._again, steps)) / sum(step.cycles for step in steps)
            self.mean: float = ratio * guide.mean + _CALL_CYCLES[form]
            return
        cold = self._shape.warm_up + model.horizon if model.task == "forecast" else 0
        self._rows = typical_rows(model, cold + _TYPICAL_STEPS) if rows is None else rows.copy()
        self._rows[:, FROZEN_AT] = frozen
        self._usual, self._settled = self._sample(model.state, self._rows, cold)
        self.mean = float(np.mean([step.cycles for step in self._usual])) + _CALL_CYCLES[form]

    @cached_property
    def worst(self) -> int:
        """The slowest step seen on the rows, on upsets, and on the restart after an outage."""
        if self._form == "c":
            return self._slowest[-1].cycles
        guide = self._guide or Cycles(self._model, "c", self._rows, self._frozen)
        return max(map(self._again, guide._slowest)) + _CALL_CYCLES[self._form]

    @cached_property
    def _slowest(self) -> list[_Step]:
        # Readings out of order set more bits than usual ones, and each set bit costs cycles.
        shuffled = np.random.default_rng(0).permutation(self._next_rows(_TYPICAL_STEPS))
        steps, state = self._sample(self._settled, shuffled)
        upset = shuffled[-len(_UPSETS) :]
        upset[:, -1] = (upset[:, -1] + _UPSETS).clip(-LIMIT, LIMIT)
        steps += self._usual + self._sample(state, upset)[0]
        if self._model.task == "forecast":
            longest = self._shape.longest_gap
            outage = self._next_rows(longest + 2)
            outage[:longest, -1] = MISSING
            steps += self._sample(self._settled, outage, longest)[0]
        return sorted(steps, key=lambda step: step.cycles)[-_SLOWEST:]

    @cached_property
    def skipped_period(self) -> int | None:
        """What each period of a gap adds to the next step; None if the model takes no time."""
        skipped = min(_SKIPPED_PERIODS, self._shape.longest_gap - 1)
        if self._model.task != "forecast" or not self._shape.ticks_per_second or not skipped:
            return None
        state, (row,), spent = self._settled.copy(), self._next_rows(1), []
        for name in ("clock", "stamp", "unsure"):
            self._model.program.view(state, name)[:] = 0
        row[-1] = MISSING  # a reading teaches less after a gap, which would hide the gap's cost
        for periods in (1, 1 + skipped):
            row[TIME_AT] = periods * self._shape.period % TIME_WRAP
            spent.append(self._counted(state, row).cycles)
        return round((spent[1] - spent[0]) / skipped)

    def _next_rows(self, count: int) -> Words:
        rows = np.resize(self._rows[::-1], (count, self._rows.shape[1]))
        rows[:, SERIES_AT], rows[:, TIME_AT] = self._rows[-1, SERIES_AT], MISSING
        return rows

    def _sample(self, state: Words, rows: Words, first: int = 0) -> tuple[list[_Step], Words]:
        """The steps on the rows from `first` on, or a sample of them; and the final state."""
        simulator, steps = Simulator(self._model.with_state(state)), []
        simulator.watch(rows[:first], [])
        rows, random = rows[first:], np.random.default_rng(0)
        cycles = self._counted(simulator.words, rows[0]).cycles
        wanted = max(_BUDGET // cycles, min(4 * _BUDGET // cycles, _ENOUGH_COUNTED))
        affordable = max(min(wanted, _SAMPLED_BYTES // state.nbytes), _FEWEST_COUNTED)
        stretches = np.array_split(
            self._by_work(simulator.state(), rows), min(affordable, len(rows))
        )
        done = 0
        for chosen in sorted(random.choice(stretch) for stretch in stretches):
            simulator.watch(rows[done:chosen], [])
            steps.append(self._counted(simulator.state(), rows[chosen].copy()))
            done = chosen
        simulator.watch(rows[done:], [])
        return steps, simulator.words

    def _by_work(self, state: Words, rows: Words) -> NDArray[np.intp]:
        """The rows' numbers, with steps of like work together, so that each kind gets its share
        of a sample. One that redraws the horizon or searches takes several times the mean."""
        if not self._shape.anchors:
            return np.arange(len(rows))
        view, places = self._model.program.view, np.arange(len(state), dtype=np.int32)
        signs = [view(places, "tallies", "turn"), view(places, "mood", "stale")[:1]]
        if phases(self._shape):
            signs.append(view(places, "misfits")[:1])
        watched = np.concatenate(signs)
        seen = Simulator(self._model.with_state(state)).watch(rows, watched.tolist())
        moved = np.diff(seen, axis=0, prepend=state[watched][None]) != 0
        turns = len(signs[0])
        learned, is_redrawn = moved[:, :turns].sum(axis=1), seen[:, turns] == 0
        return np.lexsort([learned, is_redrawn, moved[:, turns + 1 :].any(axis=1)])

    def _counted(self, state: Words, row: Words) -> _Step:
        self._kernel.load(state)
        self._kernel.run(row[None])
        return _Step(state, row, int(self._kernel.cycles[0]))

    def _again(self, step: _Step) -> int:
        return self._counted(step.state, step.row).cycles
