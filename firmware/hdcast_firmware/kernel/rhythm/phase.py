"""Finding the time of day and week from the readings, when the clock is wrong or absent.

A power cut that no clock saw shows only in the readings. So the rhythm is checked about 24 times a
cycle, and when it fits much worse than usual, every shift in time is scored for seven cycles.
"""

import math

from hdcast_firmware.kernel.frame import NO_CLOCK
from hdcast_firmware.kernel.language import (
    clamp,
    larger,
    magnitude,
    ratio,
    shift_to_nearest,
    smaller,
    unrolled,
    wrapped,
)
from hdcast_firmware.kernel.rhythm.state import (
    CHECKS_BACK,
    DOUBT_BITS,
    DOUBT_MAX,
    MEAN_BITS,
    SCORE_MAX,
    Rhythmic,
    mean,
    phases,
    season_ticks,
    swing,
)

RELEARNING_VISITS = 16
LOST_MISFITS = 3  # times the usual
FAILING_CYCLES = 14  # for which a rhythm may fail before it is given up: longer than a holiday
USUAL_BITS = 9  # the usual fit is the mean of 2**9 checks
CONVINCING_EIGHTHS = ((1, 3), (2, 4), (3, 5))  # by cycles searched: of the misfit
SEARCH_CYCLES = 7
SETTLED_VISITS = 8  # from then on, a slot's fit is the usual one
ONE = 1 << DOUBT_BITS


def slots_per_check(m: Rhythmic) -> int:
    return 1 << max((m.cycle // 24).bit_length() - 1, 0)


def checks_per_cycle(m: Rhythmic) -> int:
    return m.cycle // slots_per_check(m)


def skipped_checks(m: Rhythmic) -> int:
    """A mask. Neighbouring checks' changes overlap, so the costly comparison skips two in four:
    with every other one, it could not tell on which of two hours a sudden change falls."""
    return 2 if checks_per_cycle(m) >= 2 * CHECKS_BACK else 0


def shifts_per_glance(m: Rhythmic) -> int:
    """Until a search is open, it scores only shifts about a check apart. A power of two."""
    return math.gcd(max(slots_per_check(m) >> m.week_shift, 1), m.cycle >> m.week_shift)


def daily_misfit(m: Rhythmic, change: int, hour: int) -> int:
    """By how much the readings' latest change exceeds the cycle's, if this is the time."""
    back = CHECKS_BACK * slots_per_check(m) % m.cycle
    return change + m.slots[wrapped(hour + m.cycle - back, m.cycle)].usual - m.slots[hour].usual


def misfit(m: Rhythmic, excess: int, week_slot: int) -> int:
    """The size of what is left of that once the week has had its say."""
    if m.week_slots:
        back = CHECKS_BACK * slots_per_check(m) >> m.week_shift
        excess += m.week[wrapped(week_slot + m.week_slots - back, m.week_slots)] - m.week[week_slot]
    return magnitude(swing(excess))


def check(m: Rhythmic) -> None:
    """Called once in each slot."""
    newest = m.newest
    search = m.search[0]
    if m.age == 0:
        for back in range(CHECKS_BACK):
            m.checked[back] = newest
        search.filling = CHECKS_BACK
    search.slots = (search.slots + 1) & (slots_per_check(m) - 1)
    if search.slots == 0:
        steps = CHECKS_BACK * slots_per_check(m) * m.slot_ticks // m.beat
        change = swing(swing(newest - m.checked[CHECKS_BACK - 1]) - m.rhythm[0].trend * steps)
        for back in reversed(unrolled(CHECKS_BACK - 1)):
            m.checked[back + 1] = m.checked[back]
        m.checked[0] = newest
        filling = search.filling
        if filling:  # the change is over fewer slots than the rhythm's would be
            search.filling = filling - 1
        elif not m.replaced:
            judge(m, change)


def judge(m: Rhythmic, change: int) -> None:
    search = m.search[0]
    now = m.rhythm[0]
    own = misfit(m, daily_misfit(m, change, now.hour), now.slot >> m.week_shift)
    # Moving means over 32 checks.
    search.misfit = mean(search.misfit + (((own << MEAN_BITS) - search.misfit) >> 5))
    flat = search.flat_misfit
    flat += ((magnitude(change) << MEAN_BITS) - flat) >> 5
    search.flat_misfit = mean(flat)
    lately = ratio(search.misfit, flat + 64) << (DOUBT_BITS - 6)
    usual = search.usual_ratio
    is_odd = 0
    # Well above the usual ratio, by eighths, or twice as bad as no rhythm.
    if lately > usual + (usual >> 2) + (usual >> 3) + (ONE >> 3) or lately > 2 * ONE:
        is_odd = 1
    left = search.checks_left
    if left:
        search.checks_left = left - 1
        if (left - 1) & skipped_checks(m) == 0:
            compare_shifts(m, change, left)
    elif search.adrift or (is_odd and m.slots[now.hour].visits > SETTLED_VISITS):
        begin_search(m)
    search.is_lost = 0
    if search.checks_left and (search.is_open or lately > larger(LOST_MISFITS * usual, ONE)):
        search.is_lost = 1
    failing = 0
    if is_odd and lately > ONE - (ONE >> 3):  # seven eighths
        failing = search.failing + 1
        if failing > FAILING_CYCLES * checks_per_cycle(m):
            failing = 0
            start_over(m, lately)
    search.failing = failing
    if m.slots[now.hour].visits <= SETTLED_VISITS:
        search.usual_ratio = lately
    elif not (search.is_open and left):
        search.usual_ratio = clamp(
            usual + shift_to_nearest(lately - usual, USUAL_BITS), 0, DOUBT_MAX
        )


def begin_search(m: Rhythmic) -> None:
    search = m.search[0]
    search.is_open = search.adrift
    if search.adrift and m.follows_clock and m.clock != NO_CLOCK:
        search.is_open = 0
    else:
        search.checks_left = SEARCH_CYCLES * checks_per_cycle(m)
    search.adrift = 0
    search.flat_total = 0
    search.shift = 0
    for shift in range(phases(m)):
        m.misfits[shift] = 0


def compare_shifts(m: Rhythmic, change: int, left: int) -> None:
    search = m.search[0]
    now = m.rhythm[0]
    hour = now.hour
    first_slot = now.slot >> m.week_shift
    first_shift = search.shift
    in_a_cycle = m.cycle >> m.week_shift
    best = 0
    least = SCORE_MAX
    least_on_time = SCORE_MAX  # of the shifts by whole cycles
    for part in range(in_a_cycle):
        if part & (shifts_per_glance(m) - 1) == 0 or search.is_open:
            excess = daily_misfit(m, change, hour)
            for cycles in range(phases(m) // in_a_cycle):
                further = cycles * in_a_cycle + part
                own = misfit(m, excess, wrapped(first_slot + further, phases(m)))
                shift = wrapped(first_shift + further, phases(m))
                total = clamp(m.misfits[shift] + (own >> 2), 0, SCORE_MAX)  # quartered, to fit
                m.misfits[shift] = total
                if total < least or (total == least and further < best):
                    least = total
                    best = further
        if part == 0:
            least_on_time = least
        hour = wrapped(hour + (1 << m.week_shift), m.cycle)
    search.flat_total = clamp(search.flat_total + (magnitude(change) >> 2), 0, SCORE_MAX)
    own = m.misfits[search.shift]
    if not search.is_open:
        weigh_evidence(m, left, least, least_on_time, own)
    if m.follows_clock and m.clock != NO_CLOCK:
        began_on_time = first_shift * (m.slot_ticks << m.week_shift)
        if now.offset == began_on_time and least > (m.misfits[0] >> 2) * 3:  # three quarters
            least = 0  # the clock has the benefit of the doubt, even once it has been overruled
            best = wrapped(phases(m) - first_shift, phases(m))
            if search.is_open:
                search.checks_left = 0
    if search.is_open and least < own - (own >> 5):  # better by a 32nd
        now.has_shifted = 1
        search.shift = wrapped(search.shift + best, phases(m))
        ticks = (best << m.week_shift) * m.slot_ticks
        now.moment = wrapped(now.moment + ticks, season_ticks(m))
        if m.follows_clock and m.clock != NO_CLOCK:
            now.offset = wrapped(now.offset + ticks, season_ticks(m))


def weigh_evidence(m: Rhythmic, left: int, least: int, least_on_time: int, own: int) -> None:
    """Open the search, for seven more cycles, once a shift is clearly better; or give it up.

    The longer it has run, the smaller the gain that convinces it. A holiday looks like another
    weekday, so only a whole search may shift by whole days.
    """
    search = m.search[0]
    cycle = checks_per_cycle(m)
    eighths = 0
    for cycles, share in CONVINCING_EIGHTHS:
        if left <= (SEARCH_CYCLES - cycles) * cycle:
            eighths = share
    rival = least_on_time
    if left == 1:
        rival = own
        if m.clock == NO_CLOCK or m.rhythm[0].offset:
            eighths += 2  # nothing vouches for the present phase
    # While readings are flat, as in a shutdown, the best shift is only the flattest.
    if least < (rival >> 3) * eighths and least < search.flat_total:
        search.is_open = 1
        search.checks_left = SEARCH_CYCLES * cycle
        if shifts_per_glance(m) > 1:
            score_shifts_between(m)
    # Not better by an eighth.
    elif left <= (SEARCH_CYCLES - 2) * cycle and least > own - (own >> 3):
        search.checks_left = 0


def score_shifts_between(m: Rhythmic) -> None:
    """Each shift that was passed over starts with the score of the nearest that was not."""
    apart = shifts_per_glance(m)
    bits = apart.bit_length() - 1
    for shift in range(phases(m)):
        m.misfits[shift] = m.misfits[wrapped((shift + apart // 2) >> bits << bits, phases(m))]


def start_over(m: Rhythmic, lately: int) -> None:
    """No shift helps: learn faster or, if the rhythm does harm, from nothing."""
    visits = RELEARNING_VISITS
    if lately > 2 * ONE:
        visits = 0
        m.rhythm[0].total = 0
        for week_slot in range(m.week_slots):
            m.week[week_slot] = 0
    for hour in range(m.cycle):
        m.slots[hour].visits = smaller(m.slots[hour].visits, visits)
