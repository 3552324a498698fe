"""The mean of each period's readings. Periods start at whole multiples of the period.

Here `m.clock` is the start of the last period that has closed.
"""

from hdcast_firmware.kernel.clock import move_clock, restart, ticks_passed
from hdcast_firmware.kernel.frame import (
    IS_GAP,
    IS_MISSING,
    LIMIT,
    LOWEST,
    MISSING,
    MOST_AVERAGED,
    Frame,
)
from hdcast_firmware.kernel.language import clamp, divided, smaller


def add(m: Frame, reading: int) -> None:
    """A running mean that carries its remainder is exact, and needs no sum beyond 32 bits."""
    count = clamp(m.mean_count + 1, 1, MOST_AVERAGED)
    m.mean_count = count
    if count == 1:
        m.mean = reading
        m.mean_rest = 0
    excess = clamp(reading - m.mean + m.mean_rest, -(1 << 30), (1 << 30) - 1)
    sign = excess >> 31  # rounding down a negative is rounding down its complement
    parts = divided((excess ^ sign) & (1 << 30) - 1, count)
    m.mean = clamp(m.mean + (parts[0] ^ sign), LOWEST, LIMIT)
    m.mean_rest = clamp((parts[1] ^ sign) + (count & sign), 0, MOST_AVERAGED)


def closed_mean(m: Frame) -> int:
    mean = MISSING
    if m.mean_count:
        mean = m.mean
    m.mean_count = 0
    return mean


def average(m: Frame) -> tuple[int, int]:
    """Take in `m.reading`, and replace it by the mean of the last period that it closes.

    Returns how many periods close, and the mean of the first. A reading closes those before its
    own, and its own too if the next reading is not expected within it.
    """
    passed = ticks_passed(m)
    into = m.since + passed - m.period  # the open period
    due = 0
    first = MISSING
    if into >= m.period:
        first = closed_mean(m)
        parts = divided(clamp(into, 0, (1 << 30) - 1), m.period)
        rest = clamp(parts[1], 0, m.period)
        due = clamp(parts[0], 0, m.longest_gap)
        if due > 1:
            m.status |= IS_GAP
        if due == m.longest_gap:
            restart(m)
            move_clock(m, clamp(into - rest, LOWEST, LIMIT))
            due = 0
        into = rest
    reading = m.reading
    if reading != MISSING and into >= 0:
        add(m, clamp(reading, LOWEST, LIMIT))
    m.reading = MISSING
    if due == 1:
        m.reading = first
    expected = smaller(passed, m.last_passed)  # one pause says little of the next
    m.last_passed = clamp(passed, 0, m.pace)
    if into + expected >= m.period:
        m.reading = closed_mean(m)
        into -= m.period
        due += 1
    if due:  # the flag is the period's
        m.status ^= m.status & IS_MISSING
        if m.reading == MISSING:
            m.status |= IS_MISSING
    m.since = clamp(into + m.period, LOWEST, LIMIT)
    return clamp(due, 0, m.longest_gap), first
