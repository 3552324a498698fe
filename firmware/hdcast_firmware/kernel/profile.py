"""The usual reading at each time of the day or the week, which all horizons share."""

from typing import Protocol

from hdcast_firmware.kernel.frame import LIMIT, LOWEST, NO_CLOCK, TIME_WRAP, Frame
from hdcast_firmware.kernel.history import remember
from hdcast_firmware.kernel.language import (
    Array,
    Field,
    clamp,
    ints,
    larger,
    magnitude,
    shift_to_nearest,
    smaller,
)

RATE_BITS = 4  # a reading moves its time of every day by this share, and its own slot twice
ODD_DEVIATION = 3  # times the mean: a holiday moves the profile no more than that would
SIZE_BITS = 8  # of that mean's fraction, and of the steps that it spans
WEIGHT_BITS = 8
MOVE_LIMIT = 1 << 20


class Profiled(Frame, Protocol):
    # Constants
    season: int  # periods in a day or a week; 0 for a model with no profile
    day: int  # periods in a day
    season_phase: int  # ticks to add to the clock, so that readings fall in mid-slot
    # Tables
    profile_weights: Array  # by horizon, Q8
    # State: see `fields`
    slot: int
    usual: int
    deviation_size: int
    profile: Array


def fields(m: Profiled) -> list[Field]:
    if not m.season:
        return []
    value, size = ints(LOWEST, LIMIT), ints(0, LIMIT)
    return [
        Field("slot", ints(0, m.season - 1), "the newest reading's place in the season"),
        Field("usual", value, "the profile there, before that reading"),
        Field("deviation_size", size, "the mean distance from it, Q8", per_series=True),
        Field("profile", value, "the usual reading in each slot", m.season, per_series=True),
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


def adapt(m: Profiled, slot: int, deviation: int) -> None:
    deviation = clamp(deviation, -MOVE_LIMIT, MOVE_LIMIT - 1)
    size = m.deviation_size
    m.deviation_size = clamp(size + magnitude(deviation) - (size >> SIZE_BITS), 0, LIMIT)
    bound = (size >> SIZE_BITS) * ODD_DEVIATION
    step = shift_to_nearest(larger(smaller(deviation, bound), -bound), RATE_BITS)
    # The loop comes round to the slot where it began.
    for _ in range(m.season // m.day + 1):
        m.profile[slot] = clamp(m.profile[slot] + step, LOWEST, LIMIT)
        slot += m.day
        if slot >= m.season:
            slot -= m.season


def follow(m: Profiled, newest: int) -> None:
    """Keep the newest reading's deviation as the last source, and adapt the profile to it."""
    deviation = 0
    if m.clock != NO_CLOCK:
        slot = slot_at(m, m.clock + m.season_phase)
        usual = m.profile[slot]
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
        for bit in reversed(range((m.horizon // m.season + 1).bit_length())):
            if slot >= m.season << bit:
                slot -= m.season << bit
        move = m.profile[clamp(slot, 0, m.season - 1)] - m.usual
        move = clamp(move, -MOVE_LIMIT, MOVE_LIMIT - 1)
        move = shift_to_nearest(move * m.profile_weights[ahead], WEIGHT_BITS)
    return move
