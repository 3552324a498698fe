"""The usual reading at each time of the day or the week, which all horizons share.

The trained profile is a table. The board learns corrections to it, and drops them once they
clearly hurt, as after a sensor's fault.
"""

from typing import Protocol

from hdcast_firmware.kernel.frame import LIMIT, LOWEST, NO_CLOCK, TIME_WRAP, Frame
from hdcast_firmware.kernel.history import remember
from hdcast_firmware.kernel.language import (
    Array,
    Field,
    Lane,
    clamp,
    ints,
    larger,
    magnitude,
    shift_to_nearest,
    smaller,
)

RATE_BITS = 4  # a reading moves its time of every day by this share, and its own slot twice
ODD_DEVIATION = 3  # times the mean: a holiday moves the profile no more than that would
SIZE_BITS = 7  # of a moving mean's fraction, and of the steps that it spans
WEIGHT_BITS = 8
MOVE_LIMIT = 1 << 20
USUAL_LIMIT = 1 << 28


class Fit(Protocol):
    size: int
    harm: int
    corrected: int
    trained: int


class Profiled(Frame, Protocol):
    # Constants
    season: int  # periods in a day or a week; 0 for a model with no profile
    day: int  # periods in a day
    season_phase: int  # ticks to add to the clock, so that readings fall in mid-slot
    # Tables
    profile: Array  # by series, then by slot
    profile_weights: Array  # by horizon, Q8
    # State: see `fields`
    slot: int
    usual: int
    profile_fit: Array
    profile_corrections: Array


def fields(m: Profiled) -> list[Field]:
    if not m.season:
        return []
    last = [Lane(name, -MOVE_LIMIT, MOVE_LIMIT - 1) for name in ("corrected", "trained")]
    fit = (Lane("size", 0, LIMIT), Lane("harm", LOWEST, 0), *last)
    correction = ints(-USUAL_LIMIT, USUAL_LIMIT - 1)
    return [
        Field("slot", ints(0, m.season - 1), "the newest reading's place in the season"),
        Field("usual", ints(LOWEST, LIMIT), "the profile there, before that reading"),
        Field(
            "profile_fit",
            fit,
            "mean deviation and harm by corrections, Q7; the last deviation with and without them",
            1,
            per_series=True,
        ),
        Field("profile_corrections", correction, "by slot", m.season, per_series=True),
    ]


def slot_at(m: Profiled, ticks: int) -> int:
    """ticks // period % season, by long division."""
    length = m.season * m.period
    for bit in reversed(range((TIME_WRAP // length).bit_length())):
        if ticks >= length << bit:
            ticks -= length << bit
    slot = 0
    for bit in reversed(range((m.season - 1).bit_length())):
        if ticks >= m.period << bit:
            ticks -= m.period << bit
            slot += 1 << bit
    return clamp(slot, 0, m.season - 1)


def usual_at(m: Profiled, slot: int) -> int:
    return m.profile[m.selected * m.season + slot] + m.profile_corrections[slot]


def misfit(deviation: int, previous: int) -> int:
    """The next forecast rests on the change of the deviation, and later ones on its level."""
    return (magnitude(deviation) >> 2) + magnitude(deviation - previous)


def harm_done(fit: Fit, corrected: int, trained: int) -> int:
    """Above 0 once corrections have lately added a quarter to the misfit."""
    without = misfit(trained, fit.trained)
    harm = fit.harm
    harm += misfit(corrected, fit.corrected) - without - (without >> 2) - (harm >> SIZE_BITS)
    fit.harm = clamp(harm, LOWEST, 0)
    fit.corrected = corrected
    fit.trained = trained
    return harm


def adapt(m: Profiled, slot: int, deviation: int) -> None:
    fit = m.profile_fit[0]
    trained = clamp(deviation + m.profile_corrections[slot], -MOVE_LIMIT, MOVE_LIMIT - 1)
    deviation = clamp(deviation, -MOVE_LIMIT, MOVE_LIMIT - 1)
    harm = harm_done(fit, deviation, trained)
    if harm > 0:
        for each in range(m.season):
            m.profile_corrections[each] = 0
    else:
        size = fit.size
        fit.size = clamp(size + magnitude(deviation) - (size >> SIZE_BITS), 0, LIMIT)
        bound = (size >> SIZE_BITS) * ODD_DEVIATION
        step = shift_to_nearest(larger(smaller(deviation, bound), -bound), RATE_BITS)
        # The loop comes round to the slot where it began.
        for _ in range(m.season // m.day + 1):
            correction = m.profile_corrections[slot] + step
            m.profile_corrections[slot] = clamp(correction, -USUAL_LIMIT, USUAL_LIMIT - 1)
            slot += m.day
            if slot >= m.season:
                slot -= m.season


def follow(m: Profiled, newest: int) -> None:
    """Keep the newest reading's deviation as the last source, and adapt the profile to it."""
    deviation = 0
    if m.clock != NO_CLOCK:
        slot = slot_at(m, m.clock + m.season_phase)
        usual = usual_at(m, slot)
        m.slot = slot
        m.usual = usual
        deviation = clamp(newest - usual, LOWEST, LIMIT)
        if m.replaced < m.longest_gap:
            adapt(m, slot, deviation)
    if m.rings[m.input_count + 1].size:
        remember(m, m.history, m.rings[m.input_count + 1], deviation)


def usual_move(m: Profiled, ahead: int) -> int:
    """The profile's part in the change over the next `ahead` + 1 steps."""
    move = 0
    if m.clock != NO_CLOCK:
        slot = m.slot + ahead + 1
        for bit in reversed(range((m.near // m.season + 1).bit_length())):
            if slot >= m.season << bit:
                slot -= m.season << bit
        move = usual_at(m, clamp(slot, 0, m.season - 1)) - m.usual
        move = clamp(move, -MOVE_LIMIT, MOVE_LIMIT - 1)
        move = shift_to_nearest(move * m.profile_weights[ahead], WEIGHT_BITS)
    return move
