"""Which readings to believe.

A first leap cannot be told from a glitch, but the next readings tell. So the guard counts how
each kind of suspect has turned out, and treats the next one accordingly.
"""

from hdcast_firmware.kernel.frame import (
    ABOVE,
    BELOW,
    GATE_ABOVE,
    GATE_BELOW,
    LIMIT,
    LOWEST,
    MISSING,
    MOST_PATIENCE,
    OPEN_GATE,
    PATIENCE,
    RECURRING,
    SPREAD_BITS,
    VERDICT_LIMIT,
    Frame,
)
from hdcast_firmware.kernel.language import clamp, larger, magnitude

NO_SUSPECT = -1
REFUSE, TAKE = -1, 0  # above that: take it, and mend so many values of the history
UNSEEN_MOVE_MAX = 1 << 19
GATE_BITS = 2


def unless_code(m: Frame, value: int, column: int) -> int:
    """MISSING for a value that stands for none. Columns are the series, and then the inputs."""
    for code in range(m.code_count):
        at = 2 * (column * m.code_count + code)
        if value >= m.codes[at] and value <= m.codes[at + 1]:
            value = MISSING
    return value


def suspicion(m: Frame, reading: int, expected: int) -> int:
    """ABOVE or BELOW for an inner reading that is far from both the forecast and the last one."""
    kind = NO_SUSPECT
    # The gate widens only for much larger errors, or each spike let in would let in more.
    usual = larger(m.tracks[0].spread >> 2, m.usual_spread[0]) >> SPREAD_BITS
    miss = reading - expected
    side = ABOVE
    gate = m.guard[GATE_ABOVE]
    if miss < 0:
        miss = -miss
        side = BELOW
        gate = m.guard[GATE_BELOW]
    allowed = usual * gate >> GATE_BITS
    if miss > allowed and gate != OPEN_GATE:
        jump = reading - m.newest
        if side == BELOW:
            jump = -jump
        # The signal may have moved as far again in each period that had no reading.
        allowed += clamp(allowed, 0, UNSEEN_MOVE_MAX) * (m.replaced - m.refused)
        if miss > allowed and jump > allowed and m.replaced < m.longest_gap:
            kind = side
    return kind


def judge(m: Frame, reading: int, expected: int) -> int:
    """What to do with `m.reading`, whose inner value is `reading`."""
    kind = suspicion(m, reading, expected)
    ruling = TAKE
    if m.doubted:
        ruling = follow_up(m, kind)
    elif kind != NO_SUSPECT:
        ruling = doubt(m, kind)
    return ruling


def doubt(m: Frame, kind: int) -> int:
    ruling = TAKE
    if m.reading == m.glitch:
        kind = RECURRING
    if m.guard[PATIENCE + kind]:
        m.doubted = 1
        m.suspect = clamp(m.reading, LOWEST, LIMIT)
        m.suspect_kind = kind
        m.before = m.last
        if m.verdicts[kind] <= 0:
            ruling = REFUSE
    return ruling


def follow_up(m: Frame, suspected: int) -> int:
    """A suspect was false if the signal comes back, and true if it outlasts the patience."""
    kind = m.suspect_kind
    given = clamp(m.reading, LOWEST, LIMIT)
    doubted = m.doubted
    is_back = 0
    ruling = TAKE
    if not m.refused:
        # Back to within a quarter of the leap.
        if magnitude(m.suspect - m.before) >> 2 > magnitude(given - m.before):
            is_back = 1
            ruling = doubted
    elif suspected == NO_SUSPECT:
        is_back = 1
    else:
        ruling = REFUSE
    patience = m.guard[PATIENCE + kind]
    if kind == RECURRING and given != m.suspect:
        patience = 0  # it was no stuck sensor, though it may be one spike after another
        if suspected != NO_SUSPECT:
            patience = m.guard[PATIENCE + suspected]
    verdict = m.verdicts[kind]
    m.doubted = clamp(doubted + 1, 0, MOST_PATIENCE)
    if is_back:
        verdict -= 1
        m.glitch = m.suspect
        m.doubted = 0
    elif doubted >= patience:
        if m.refused:
            ruling = m.replaced
        # A value that repeats exactly may be a stuck sensor's, so its verdict waits longer.
        if given != m.suspect or doubted >= m.guard[PATIENCE + RECURRING]:
            verdict += 2  # to lose a true event is worse than to take a glitch
            m.doubted = 0
    m.verdicts[kind] = clamp(verdict, -VERDICT_LIMIT, VERDICT_LIMIT)
    return ruling
