"""The one rule for time, which the host and the board share."""

from hdcast_firmware.kernel.frame import MISSING, NO_CLOCK, TIME_WRAP, Frame
from hdcast_firmware.kernel.language import clamp, magnitude

TOO_EARLY = -1


def skipped_periods(m: Frame) -> int:
    """Periods with no reading before `m.time`, at most `m.longest_gap`; or TOO_EARLY."""
    skipped = 0
    if m.time != MISSING and m.clock != NO_CLOCK:
        elapsed = clamp(m.time, 0, TIME_WRAP - 1) - m.clock
        if elapsed < -(TIME_WRAP // 2):
            elapsed += TIME_WRAP
        elif elapsed >= TIME_WRAP // 2:
            elapsed -= TIME_WRAP
        late = elapsed - m.period
        if late < -m.earliness:
            skipped = early_or_set_back(m, late)
        else:
            for missed in range(m.longest_gap):
                if late <= m.period // 2:
                    break
                late -= m.period
                skipped = missed + 1
    return skipped


def early_or_set_back(m: Frame, late: int) -> int:
    hour = 3600 * m.ticks_per_second
    if m.period < hour:  # noqa: SIM102 (the outer test is decided when the kernel is generated)
        if magnitude(late + hour) <= m.period // 2:
            return 0  # summer time has ended
    if late < -min(m.longest_gap * m.period, TIME_WRAP):
        return m.longest_gap  # too far back to wait for: start again
    return TOO_EARLY


def tick(m: Frame, time: int) -> None:
    """Move the clock to `time`, or on by a period if that is MISSING."""
    clock = m.clock
    if time != MISSING:
        m.clock = clamp(time, 0, TIME_WRAP - 1)
    elif clock != NO_CLOCK:
        clock += m.period
        if clock >= TIME_WRAP:
            clock -= TIME_WRAP
        m.clock = clock
