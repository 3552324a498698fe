"""Following the level, and teaching each slot its reading."""

from hdcast_firmware.kernel.frame import LIMIT, LOWEST, NO_CLOCK, TIME_WRAP
from hdcast_firmware.kernel.history import remember
from hdcast_firmware.kernel.language import (
    clamp,
    larger,
    magnitude,
    shift_to_nearest,
    smaller,
    within,
    wrapped,
)
from hdcast_firmware.kernel.rhythm import phase
from hdcast_firmware.kernel.rhythm.state import (
    MEAN_BITS,
    MOST_VISITS,
    MOVE_LIMIT,
    PACE_BITS,
    SHARE_BITS,
    SWING_LIMIT,
    Rhythmic,
    is_lost,
    is_shifting,
    mean,
    phases,
    season_ticks,
    slot_ahead,
    swing,
    weekly_ahead,
)

ODD_DEVIATION = 4  # times the mean: a holiday moves a slot no more than that would
ODD_MOVE = 16
ODD_LAG = 2
TELLING_VISITS = 3  # until then a slot is too rough to call any reading odd
FORGET_BITS = 5  # a slot's top and bottom close in by this share of their distance from a reading


def follow_rhythm(m: Rhythmic, move: int) -> None:
    """Move on to `m.newest`, which is `move` from the value before. Stand-ins teach nothing."""
    newest = m.newest
    now = m.rhythm[0]
    is_new_slot = find_slot(m) if m.cycle > 1 else 0
    follow_pace(m, move)
    # The weekly remainder is noisy, so all but the core count half of it.
    distance = newest - now.level - now.usual - (now.weekly >> 1)
    reach = SWING_LIMIT - 1
    if m.age == 0 or now.has_shifted:
        reach = clamp(now.size >> MEAN_BITS, 0, SWING_LIMIT - 1)
    deviation = within(distance, reach)
    if deviation != distance:
        move_level(m, clamp(distance - deviation, -2 * LIMIT, 2 * LIMIT))
    if now.has_shifted:
        now.has_shifted = 0
        now.drift = 0
        now.lasting = 0
    now.deviation = deviation
    ring = m.rings[m.input_count + 1]
    if ring.size:
        weekly = now.weekly >> 1
        if m.uses_week:
            weekly = -weekly
        remember(m, m.history, ring, deviation + weekly + (now.drift >> MEAN_BITS))
    if not m.replaced:
        if m.slots[now.hour].visits:
            follow_level(m, deviation)
        if not now.taught:
            teach(m, newest, deviation)
    # After teaching, or the slots just before this one would have the only look at the readings.
    if phases(m) and is_new_slot:
        phase.check(m)


def find_slot(m: Rhythmic) -> int:
    """By the clock, or by counting steps where there is none. 1 if the slot is a new one."""
    now = m.rhythm[0]
    season = season_ticks(m)
    moment = now.moment + m.beat
    if m.follows_clock:
        ticks = m.clock
        if ticks != NO_CLOCK:
            for bit in reversed(range((TIME_WRAP // season - 1).bit_length())):
                if ticks >= season << bit:
                    ticks -= season << bit
            moment = clamp(ticks, 0, season - 1) + now.offset
    moment = wrapped(moment, season)
    now.moment = moment
    ticks = wrapped(moment + m.slot_phase, season)
    slot = 0
    hour = 0
    if m.season > m.cycle:
        for days in (4, 2, 1):
            if ticks >= days * m.cycle * m.slot_ticks:
                ticks -= days * m.cycle * m.slot_ticks
                slot += days * m.cycle
    for bit in reversed(range((m.cycle - 1).bit_length())):
        if ticks >= m.slot_ticks << bit:
            ticks -= m.slot_ticks << bit
            hour += 1 << bit
    hour = clamp(hour, 0, m.cycle - 1)
    slot = clamp(slot + hour, 0, m.season - 1)
    is_new = 0
    if m.beat >= m.slot_ticks or slot != now.slot or m.age == 0:
        is_new = 1
        now.slot = slot
        now.hour = hour
        now.taught = 0
        now.usual = m.slots[hour].usual
        if m.anchors:
            now.lately = m.slots[hour].lately
        if m.week_slots:
            now.weekly = m.week[slot >> m.week_shift]
    return is_new


def follow_pace(m: Rhythmic, whole_move: int) -> None:
    """A meter or a draining tank carries its level along, and a reset or a refill moves it."""
    now = m.rhythm[0]
    steps = now.steps
    gear = now.gear
    if gear < m.cycle_bits + 2:
        now.steps = clamp(steps + 1, 0, 16 << m.cycle_bits)
        if steps >> gear > 1:
            now.gear = gear + 1
    if m.age:
        trend = now.trend
        stir = now.stir
        move = clamp(whole_move, -MOVE_LIMIT, MOVE_LIMIT - 1)
        if gear > 2:
            move = within(move, clamp(((stir >> PACE_BITS) + 1) * ODD_MOVE, 0, MOVE_LIMIT - 1))
        if move != whole_move and trend != 0 and (move ^ trend) < 0:
            trend = whole_move
        else:
            pace = now.pace
            pace += ((move << PACE_BITS) - pace) >> gear
            stir += ((magnitude(move) << PACE_BITS) - stir) >> gear
            now.pace = clamp(pace, -MOVE_LIMIT << PACE_BITS, (MOVE_LIMIT << PACE_BITS) - 1)
            now.stir = clamp(stir, 0, MOVE_LIMIT << PACE_BITS)
            now.trend = 0
            # Within its first cycle, any morning looks like a trend. With no stir, the pace is only
            # what rounding down has left.
            # three quarters of the stir
            if magnitude(pace) > stir - (stir >> 2) and gear > m.cycle_bits and stir > 0:
                trend += follow_trend(
                    m, clamp(pace >> PACE_BITS, -MOVE_LIMIT, MOVE_LIMIT - 1), move
                )
            else:
                now.has_stopped = 0
        now.level = clamp(now.level + trend, LOWEST, LIMIT)


def follow_trend(m: Rhythmic, pace: int, move: int) -> int:
    """The pace is the trend, unless the flow has stopped as it seldom does, and the last value
    has become the better forecast. Returns by how much the level has then run on too far."""
    now = m.rhythm[0]
    hours = m.cycle_bits - 2  # 2**hours steps are about a quarter of a cycle
    behind = swing(now.behind - (now.behind >> hours) + move - pace)
    now.behind = behind
    overshoot = 0
    if not m.replaced:
        # A flow that has stopped falls 2**hours steps behind, which makes this twice its pace.
        lag = behind * -(pace >> 31 | 1) >> (hours - 1)  # by the pace's sign
        if lag < magnitude(pace) >> 1:
            now.has_stopped = 0
        if not now.has_stopped:
            usual = now.usually_behind
            size = magnitude(behind) << MEAN_BITS
            if lag > magnitude(pace) and size > usual * ODD_LAG and m.tracks[0].trust < 0:
                now.has_stopped = 1
                overshoot = behind
            now.usually_behind = mean(usual + ((size - usual) >> now.gear))
    if not now.has_stopped:
        now.trend = pace
    return overshoot


def move_level(m: Rhythmic, by: int) -> None:
    """After a pause, or a leap beyond all deviations."""
    now = m.rhythm[0]
    now.level = clamp(now.level + by, LOWEST, LIMIT)
    now.drift = mean(
        within(now.drift + (swing(by) << MEAN_BITS), ODD_DEVIATION * larger(now.size, 0))
    )


def follow_level(m: Rhythmic, deviation: int) -> None:
    now = m.rhythm[0]
    size = larger(now.size, 0)
    odd = ODD_DEVIATION * size + (16 << MEAN_BITS)
    lasting = now.lasting
    lasting += ((deviation << MEAN_BITS) - lasting) >> m.cycle_bits
    now.lasting = mean(lasting)
    # The level is the mean of four cycles, and of a quarter of one once it has clearly moved.
    step = shift_to_nearest(deviation, m.cycle_bits + 2)
    if magnitude(lasting) > odd:
        step = deviation >> (m.cycle_bits - 2)
    now.level = clamp(now.level + step, LOWEST, LIMIT)
    drift = now.drift
    now.drift = mean(within(drift + (step << MEAN_BITS) - (drift >> (m.cycle_bits + 4)), odd))
    sample = magnitude(deviation) << MEAN_BITS
    if now.gear == m.cycle_bits + 2:
        sample = smaller(sample, odd * 2)
    if not is_shifting(m):
        now.size = mean(size + ((sample - size) >> now.gear))


def teach(m: Rhythmic, newest: int, deviation: int) -> None:
    """A slot is a running mean of its first readings, and then a moving one."""
    now = m.rhythm[0]
    slot = m.slots[now.hour]
    visits = slot.visits
    if m.cycle > 1:
        now.taught = 1
    if visits == 0:
        now.deviation = 0
        if m.cycle > 1:
            slot.usual = swing(deviation + now.usual)
        if m.anchors:
            slot.lately = 0
            slot.top = newest
            slot.bottom = newest
    else:
        odd = SWING_LIMIT - 1
        if visits > TELLING_VISITS:
            odd = clamp((now.size >> MEAN_BITS) * ODD_DEVIATION + 16, 0, SWING_LIMIT - 1)
        if is_lost(m):
            odd = 0
        if is_shifting(m):
            deviation = 0
        step = 0
        if m.cycle > 1:
            # What all slots have in common belongs to the level.
            excess = swing(now.total >> (m.cycle - 1).bit_length())
            step = shift_to_nearest(
                (within(deviation, odd) - excess) * m.day_shares[visits], SHARE_BITS
            )
            now.total = clamp(now.total + step, -(1 << 29), (1 << 29) - 1)
            slot.usual = swing(slot.usual + step)
        if m.week_slots:
            teach_week(m, within(deviation - (now.weekly >> 1), odd), m.week_shares[visits])
        if m.anchors:
            slot.lately = swing(((slot.lately + deviation) >> 1) - step)
            slot.top = drawn_in(slot.top, newest, 1)
            slot.bottom = drawn_in(slot.bottom, newest, -1)
    slot.visits = clamp(visits + 1, 0, MOST_VISITS)
    if m.cycle > 1:
        lend_slot(m)


def drawn_in(extreme: int, reading: int, side: int) -> int:
    beyond = (extreme - reading) * side
    if beyond > 0:
        reading += (beyond - (beyond >> FORGET_BITS) - 1) * side
    return clamp(reading, LOWEST, LIMIT)


def teach_week(m: Rhythmic, remainder: int, share: int) -> None:
    slot = m.rhythm[0].slot
    if (slot + 1) & ((1 << m.week_shift) - 1) == 0:
        slot >>= m.week_shift
        m.week[slot] = swing(m.week[slot] + shift_to_nearest(remainder * share, SHARE_BITS))


def lend_slot(m: Rhythmic) -> None:
    """Slots that have had no reading stand for the next that has: a Saturday for its Monday."""
    hour = m.rhythm[0].hour
    lender = m.slots[hour]
    for _ in range(m.cycle):
        hour = wrapped(hour + m.cycle - 1, m.cycle)
        slot = m.slots[hour]
        if slot.visits:
            break
        slot.usual = lender.usual
        if m.anchors:
            slot.top = lender.top
            slot.bottom = lender.bottom


def usual_move(m: Rhythmic, ahead: int) -> int:
    """The rhythm's change over the next `ahead` + 1 steps, as the core counts it."""
    now = m.rhythm[0]
    move = slot_ahead(m, ahead).usual - now.usual
    if m.uses_week:
        move += weekly_ahead(m, ahead) - now.weekly
    return swing(move)
