"""The one rule for time, which the host and the board share.

Stamps are trusted while each follows plausibly from the last. Otherwise readings are counted, so
the model keeps its phase and is never deaf, until two stamps in a row agree again.
"""

from hdcast_firmware.kernel.frame import (
    GAP_WEIGHT,
    IS_GAP,
    LIMIT,
    LOWEST,
    MISSING,
    NO_CLOCK,
    STEADILY_LATE,
    TIME_WRAP,
    Frame,
)
from hdcast_firmware.kernel.language import clamp, divided, larger, magnitude

DAY_SECONDS = 86_400
BOOT_SECONDS = (0, 946_684_800, 1_609_459_200)  # where unset clocks start: 1970, 2000 and 2021
LONGEST_OUTAGE_DAYS = 40  # a stamp further ahead needs a second one


def nearest(ticks: int) -> int:
    """A difference of two times, the short way round."""
    if ticks < -(TIME_WRAP // 2):
        ticks += TIME_WRAP
    elif ticks >= TIME_WRAP // 2:
        ticks -= TIME_WRAP
    return ticks


def later(time: int, ticks: int) -> int:
    time += ticks
    if time < 0:
        time += TIME_WRAP
    elif time >= TIME_WRAP:
        time -= TIME_WRAP
    return clamp(time, 0, TIME_WRAP - 1)


def move_clock(m: Frame, ticks: int) -> None:
    clock = m.clock
    if clock != NO_CLOCK:
        m.clock = later(clock, ticks)


def restart(m: Frame) -> None:
    """Have the history start again at the next reading."""
    m.status |= IS_GAP
    m.replaced = m.longest_gap
    m.periods = m.longest_gap


def ticks_passed(m: Frame) -> int:
    """The best belief of the time from the last reading to this one."""
    passed = m.pace
    stamp = m.stamp
    if m.time == MISSING:
        if not m.averages:
            passed = m.period
            m.since = 0
        if stamp != NO_CLOCK:
            m.stamp = later(stamp, passed)
    else:
        time = clamp(m.time, 0, TIME_WRAP - 1)
        moved = nearest(time - stamp)
        m.stamp = time
        outage = min(LONGEST_OUTAGE_DAYS * DAY_SECONDS * m.ticks_per_second, TIME_WRAP // 7)
        plausible = min(max(outage, 2 * m.longest_gap * m.period), TIME_WRAP // 2)
        if moved > 0 and moved <= plausible and not m.unsure and stamp != NO_CLOCK:
            passed = moved
            m.stalled = 0
        else:
            passed = weigh_odd_stamp(m, time, stamp, moved)
    return passed


def weigh_odd_stamp(m: Frame, time: int, stamp: int, moved: int) -> int:
    hour = 3600 * m.ticks_per_second
    patience = min(m.most_repeats * m.pace, TIME_WRAP // 4)
    is_unset = near_boot(m, time)
    passed = m.pace
    adopts = 0
    if stamp == NO_CLOCK:
        adopts = 1
        m.unsure = is_unset
    elif m.unsure:
        # A 64th of the period, or 5 seconds.
        least = max(min(m.earliness, max(m.period >> 6, 5 * m.ticks_per_second)), 1)
        if moved >= least and moved <= 2 * m.period:
            m.unsure = 0
            adopts = 1 - is_unset  # an unset clock tells how much time passes, and no more
        elif moved > 0 and moved < least:
            m.stamp = stamp  # small moves may be the jitter of a clock that restarts at each wake
    elif m.period < hour and moved >= m.pace // 2 - hour and moved <= m.pace + m.pace // 2 - hour:
        move_clock(m, -hour)  # summer time has ended
        passed = moved + hour
    else:
        stalled = m.stalled + m.pace
        if stalled > patience or moved > 0 or moved < -patience or (moved and is_unset):
            passed = stalled  # any readings that were ignored were no repeats
            m.stalled = 0
            m.unsure = 1
        else:
            passed = 0
            m.stalled = stalled
            m.stamp = stamp
    if adopts:
        set_clock(m, time)
    return passed


def near_boot(m: Frame, time: int) -> int:
    uptime = min(max(3 * m.period, 3600 if m.ticks_per_second == 1 else 60_000), TIME_WRAP // 64)
    found = 0
    for boot in [seconds * m.ticks_per_second % TIME_WRAP for seconds in BOOT_SECONDS]:
        if time >= boot and time <= boot + uptime:
            found = 1
    return found


def set_clock(m: Frame, time: int) -> None:
    """Believe that this reading, a usual pace after the last, comes at `time`."""
    since = m.period
    if m.averages:
        since += clamp(divided(time, m.period)[1], 0, m.period)
    clock = later(time, -since)
    hour = 3600 * m.ticks_per_second
    far = min(max(m.longest_gap * m.period, hour + 2 * m.period), TIME_WRAP)
    error = magnitude(nearest(clock - m.clock))
    if error > far and m.clock != NO_CLOCK:
        restart(m)
        if m.averages:
            m.mean_count = 0
    m.clock = clock
    m.since = since - m.pace


def periods_due(m: Frame) -> int:
    """How many steps this reading brings, the last of them its own. 0 if it comes too early."""
    passed = ticks_passed(m)
    late = m.since + passed - m.period
    due = 0
    if late < -m.earliness:
        m.since = clamp(late + m.period, LOWEST, LIMIT)
    else:
        due = 1
        if late > m.period // 2:
            due = count_gap(m, late)
            late = m.since
        elif m.gaps:
            m.gaps = larger(m.gaps - 1, 0)
        # Among frequent readings one always comes early, which must not shorten the period.
        if late >= 0 or m.since <= 0:
            if late:
                move_clock(m, clamp(late, LOWEST, LIMIT))
            late = 0
        m.since = clamp(late, LOWEST, LIMIT)
    return due


def count_gap(m: Frame, late: int) -> int:
    """The steps for a late reading. What they leave of the time goes into `m.since`."""
    m.status |= IS_GAP
    due = 1
    if late > min((m.longest_gap - 1) * m.period + m.period // 2, LIMIT):
        # A logger that is always this slow gets a step for each reading, and its history lasts.
        if m.gaps < STEADILY_LATE:
            restart(m)
    else:
        for skipped in range(m.longest_gap - 1):
            if late <= m.period // 2:
                break
            late -= m.period
            due = skipped + 2
    m.since = clamp(late, LOWEST, LIMIT)
    m.gaps = clamp(m.gaps + GAP_WEIGHT, 0, STEADILY_LATE)
    return due
