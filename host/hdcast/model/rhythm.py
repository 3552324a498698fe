"""A model's rhythm: a day, a week or another season in slots, and what it has learned of them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model.model import Model
from hdcast_firmware.kernel.clock import DAY_SECONDS
from hdcast_firmware.kernel.rhythm.state import MOST_VISITS, SHARE_BITS

MOST_SLOTS = 288  # in a cycle: five minutes each, in a day
MOST_WEEK_SLOTS = 672
SHORTEST_PERIOD = 30  # seconds; with faster readings, a horizon is too short for the day to matter
DAY_MEMORY, WEEK_MEMORY = 32, 8  # cycles and weeks
LEAST_CYCLE_BITS = 3


class Rhythm(NamedTuple):
    """See `rhythm.state.Rhythmic`."""

    cycle: int = 0
    season: int = 0
    slot_ticks: int = 1
    beat: int = 1
    slot_phase: int = 0
    week_slots: int = 0
    week_shift: int = 0
    cycle_bits: int = LEAST_CYCLE_BITS
    follows_clock: bool = False
    uses_week: bool = False

    @classmethod
    def of_clock(cls, period: int, ticks_per_second: int) -> "Rhythm":
        """The day and the week or, for slower readings, the week. `period` is in ticks."""
        day = DAY_SECONDS * ticks_per_second
        if not ticks_per_second or not SHORTEST_PERIOD * ticks_per_second <= period <= 7 * day // 2:
            return cls()
        length, cycles = (day, 7) if 2 * period <= day else (7 * day, 1)
        counts = range(min(length // period, MOST_SLOTS), 0, -1)
        cycle = next(count for count in counts if length % count == 0)
        # Slots of a fine grid share their weekly remainder, which changes slowly.
        week_shift = 0
        while cycle * 7 >> week_shift > MOST_WEEK_SLOTS and cycle % (2 << week_shift) == 0:
            week_shift += 1
        return cls(
            cycle=cycle,
            season=cycle * cycles,
            slot_ticks=length // cycle,
            beat=period,
            slot_phase=min(period, length // cycle) // 2,
            week_slots=cycle * 7 >> week_shift if cycles > 1 else 0,
            week_shift=week_shift,
            cycle_bits=cycle_bits(length / period),
            follows_clock=True,
        )

    @classmethod
    def of_steps(cls, steps: int) -> "Rhythm":
        """A season that is followed by counting."""
        return cls(cycle=steps, season=steps, cycle_bits=cycle_bits(steps))

    @classmethod
    def of_level(cls, horizon: int) -> "Rhythm":
        """No season: only a level, which spans some horizons."""
        return cls(cycle=1, season=1, cycle_bits=cycle_bits(2 * horizon))

    @property
    def is_aligned(self) -> bool:
        """Whether each step has a slot of its own."""
        return self.cycle > 1 and self.slot_ticks == self.beat

    @property
    def cycle_steps(self) -> float:
        return self.cycle * self.slot_ticks / self.beat if self.cycle > 1 else 1 << self.cycle_bits

    def centred_on(self, clock: NDArray[np.int64]) -> "Rhythm":
        """With the readings at these ticks in mid-slot, so that jitter moves none to another."""
        if not (self.follows_clock and self.is_aligned):
            return self
        turn = np.exp(2j * np.pi * (clock % self.beat) / self.beat).sum()
        # Eighths of a period are close enough, and let more logs share a compiled kernel.
        eighths = round(8 * (0.5 - np.angle(turn) / (2 * np.pi))) % 8
        return self._replace(slot_phase=eighths * self.beat // 8)

    def without_week(self) -> "Rhythm":
        return self._replace(week_slots=0, week_shift=0, uses_week=False)

    def tables(self, horizon: int) -> dict[str, NDArray[Any]]:
        if not self.cycle:
            return {}
        visits = np.arange(MOST_VISITS + 1)
        slots = np.rint(np.arange(1, horizon + 1) * self.beat / self.slot_ticks).astype(int)
        tables = {
            "day_shares": (1 << SHARE_BITS) // np.minimum(visits + 1, DAY_MEMORY),
            "week_shares": (1 << SHARE_BITS) // np.clip((visits + 6) // 7, 1, WEEK_MEMORY),
            "slots_ahead": slots % self.season,
            "hours_ahead": slots % self.cycle,
        }
        return {name: values.astype(np.uint16) for name, values in tables.items()}


def cycle_bits(steps: float) -> int:
    return max(round(math.log2(steps)), LEAST_CYCLE_BITS)


class UsualReadings(NamedTuple):
    values: NDArray[np.float64]  # [series, slot of the day or week]
    first_time: int  # local milliseconds since 1970 at which slot 0 falls, in any day or week
    slot_ms: int


def usual_readings(model: Model) -> UsualReadings | None:
    """What the model now expects at each time of the day or week; None if it keeps no rhythm."""
    program, shape = model.program, model.program.shape
    if not shape.follows_clock:
        return None

    def view(field: str, lane: str = "") -> NDArray[np.int64]:
        return (
            program.view(model.state, field, lane).reshape(len(model.scales), -1).astype(np.int64)
        )

    if not view("slots", "visits").any():
        return None
    inner = view("rhythm", "level") + view("slots", "usual")
    if shape.week_slots:
        inner = np.tile(inner, 7) + np.repeat(view("week"), 1 << shape.week_shift, 1)
    outer = np.ldexp(inner, view("zoom_out") - view("zoom_in")) + view("origin")
    series = np.arange(len(model.scales))[:, None]
    ticks = shape.slot_ticks // 2 - shape.slot_phase  # readings fall in mid-slot
    tick_ms = 1000 // shape.ticks_per_second
    values = model.from_fixed(outer.clip(view("floor"), view("ceiling")), series)
    return UsualReadings(values, ticks * tick_ms, shape.slot_ticks * tick_ms)
