"""Rings of past values, and the signals that cores read from them."""

from hdcast_firmware.kernel.frame import (
    CONSTANT,
    LIMIT,
    LOWEST,
    MOST_PATIENCE,
    NO_CLOCK,
    NO_LAG,
    TARGET,
    TIME_OF_DAY,
    TIME_WRAP,
    WEEKDAY,
    Frame,
    Ring,
    Signal,
)
from hdcast_firmware.kernel.language import Array, clamp

CONSTANT_SIGNAL = 64


def place(m: Frame, size: int, lag: int) -> int:
    """Where a ring of `size` keeps what came `lag` steps before the newest value."""
    return (m.head + lag) & (size - 1)


def recall(m: Frame, values: Array, ring: Ring, lag: int) -> int:
    return values[place(m, ring.size, lag) + ring.start]


def remember(m: Frame, values: Array, ring: Ring, value: int) -> None:
    """Store the newest value. The first of a history stands in for all before it."""
    if ring.size > 1 and m.age == 0:
        for position in range(ring.size):
            values[position + ring.start] = value
    else:
        values[place(m, ring.size, 0) + ring.start] = value


def past_reading(m: Frame, lag: int) -> int:
    return recall(m, m.history, m.rings[TARGET], lag)


def mend(m: Frame, count: int, value: int) -> None:
    """Overwrite the target's newest values, once the guard knows that they were wrong."""
    ring = m.rings[TARGET]
    for lag in range(min(ring.size, MOST_PATIENCE)):
        if lag < count:
            m.history[place(m, ring.size, lag) + ring.start] = value


def estimate(m: Frame, ahead: int, lag: int) -> int:
    """The core's forecast for `ahead` + 1 steps on, as made `lag` steps ago."""
    return m.estimates[place(m, m.pending, lag) * m.near + ahead]


def set_estimate(m: Frame, ahead: int, value: int) -> None:
    m.estimates[place(m, m.pending, 0) * m.near + ahead] = clamp(value, LOWEST, LIMIT)


def calendar(m: Frame, source: int) -> int:
    """Ticks since midnight or days since Thursday, by long division; NO_CLOCK if never told."""
    ticks = m.rhythm[0].moment if m.follows_clock else m.clock
    day = 86_400 * m.ticks_per_second
    weekday = NO_CLOCK
    if ticks >= 0:
        for bit in reversed(
            range(0 if m.follows_clock else (TIME_WRAP // (7 * day) - 1).bit_length())
        ):
            if ticks >= 7 * day << bit:
                ticks -= 7 * day << bit
        weekday = 0
        for days in (4, 2, 1):
            if ticks >= days * day:
                ticks -= days * day
                weekday += days
    return weekday if source == WEEKDAY else ticks


def read(m: Frame, signal: Signal, newest: int) -> int:
    """The value of a signal. `newest` is `m.newest`, which many signals share."""
    if signal.source == CONSTANT:
        return CONSTANT_SIGNAL
    if signal.source in (TIME_OF_DAY, WEEKDAY):
        return calendar(m, signal.source)
    if signal.minus_lag == NO_LAG:
        return lagged(m, signal.source, signal.lag, newest)
    return lagged(m, signal.source, signal.lag, newest) - lagged(
        m, signal.source, signal.minus_lag, newest
    )


def lagged(m: Frame, source: int, lag: int, newest: int) -> int:
    return newest if source == TARGET and lag == 0 else recall(m, m.history, m.rings[source], lag)
