"""One step of any model: time, guard, learning, history, forecast."""

from hdcast_firmware.kernel.averaging import average
from hdcast_firmware.kernel.clock import move_clock, periods_due
from hdcast_firmware.kernel.frame import (
    IS_CLIPPED,
    IS_INPUT_MISSING,
    IS_MISSING,
    IS_REPEAT,
    IS_SPIKE,
    LIMIT,
    LOWEST,
    MISSING,
    NO_CLOCK,
    RECENT_BITS,
    STEADILY_LATE,
    TARGET,
    Frame,
)
from hdcast_firmware.kernel.guard import REFUSE, TAKE, judge, unless_code
from hdcast_firmware.kernel.history import estimate, mend, recall, remember
from hdcast_firmware.kernel.language import clamp, larger, magnitude, smaller, unrolled
from hdcast_firmware.kernel.outlook import forecasting
from hdcast_firmware.kernel.outlook.state import Outlook
from hdcast_firmware.kernel.rhythm.learning import follow_rhythm
from hdcast_firmware.kernel.scaling import REACH, follow, leap, leap_size, to_inner, yield_bounds
from hdcast_firmware.kernel.tracking import (
    issued,
    publish_forecasts,
    score_stand_ins,
    set_prediction,
    stand_in,
    track_error,
    track_width,
)

RECENT_MAX = LIMIT >> RECENT_BITS


def step(m: Outlook, reading: int) -> int:
    """Take any 32-bit reading, with the frame's inputs, and return the next forecast."""
    m.status = 0
    if m.series_count > 1:
        m.selected = clamp(m.series, 0, m.series_count - 1)
    take_reading(m, reading)
    if m.forecasts:
        forecast_series(m)
    else:
        regress_row(m)
    take_stock(m)
    m.time = MISSING
    for index in unrolled(m.input_count):
        m.inputs[index] = MISSING
    return m.forecast[0]


def take_reading(m: Frame, reading: int) -> None:
    if m.code_count:
        reading = unless_code(m, reading, m.selected)
        for index in range(m.input_count):
            m.inputs[index] = unless_code(m, m.inputs[index], m.series_count + index)
    if reading < LIMIT and reading > -LIMIT:
        m.reading = reading
    elif reading == MISSING:
        m.status = IS_MISSING
        m.reading = MISSING
    else:
        m.status = IS_CLIPPED
        m.reading = clamp(reading, -LIMIT, LIMIT)


def regress_row(m: Frame) -> None:
    m.periods = 1
    remember_inputs(m, 1)
    m.core.predict(m)
    set_prediction(m, estimate(m, 0, 0))
    publish_forecasts(m)
    if m.reading != MISSING and not m.frozen:
        reading = clamp(m.reading, LOWEST, LIMIT)
        track_error(m, 0, reading, 0)
        m.core.learn(m, 0, reading)


def forecast_series(m: Outlook) -> None:
    if m.ticks_per_second:
        catch_up_and_advance(m)
    else:
        m.periods = 1
        advance(m, 1)
    if m.age:
        (forecasting.publish if m.anchors else publish_forecasts)(m)
    else:
        for ahead in range(m.horizon):
            m.forecast[ahead] = MISSING
            m.forecast_low[ahead] = MISSING
            m.forecast_high[ahead] = MISSING
    if m.ticks_per_second:
        settle_prediction(m)


def catch_up_and_advance(m: Outlook) -> None:
    m.periods = 0
    if m.averages:
        closed = average(m)
    due = closed[0] if m.averages else periods_due(m)
    m.periods = clamp(m.periods + due, 0, 2 * m.longest_gap)
    reading = m.reading
    if due:
        # One loop serves the skipped periods and the reading, so the board holds its code once.
        for period in range(m.longest_gap):
            is_live = 0
            m.reading = MISSING
            if period + 1 == due:
                is_live = 1
                m.reading = reading
            elif m.averages and period == 0:
                m.reading = closed[1]
            move_clock(m, m.period)
            advance(m, is_live)
            if is_live:
                break
        if m.uses_calendar and m.clock == NO_CLOCK:
            m.status |= IS_INPUT_MISSING
    else:
        m.status |= IS_REPEAT


def settle_prediction(m: Frame) -> None:
    """Keep a step's prediction, for any reading that comes before the next step."""
    if not m.status & IS_REPEAT:
        m.last_outputs[0] = m.prediction
        m.last_outputs[1] = m.low
        m.last_outputs[2] = m.high
    elif m.averages:
        m.prediction = m.forecast[0]
        m.low = m.forecast_low[0]
        m.high = m.forecast_high[0]
    else:
        m.prediction = m.last_outputs[0]
        m.low = m.last_outputs[1]
        m.high = m.last_outputs[2]
        if m.since and m.prediction != MISSING:  # it lies between two steps
            m.low = smaller(m.low, m.forecast_low[0])
            m.high = larger(m.high, m.forecast_high[0])


def advance(m: Outlook, is_live: int) -> None:
    """Move on by a period, with `m.reading`. `is_live` is 0 for a period that was skipped."""
    reading = m.reading
    if reading != MISSING:
        reading = to_inner(m, reading)
    expected = 0
    ruling = TAKE
    if m.age:
        expected = issued(m, 0, 0)
        if is_live:
            set_prediction(m, expected)
        if reading != MISSING:
            ruling = judge(m, reading, expected)
    else:
        m.prediction = MISSING
        m.low = MISSING
        m.high = MISSING
        m.replaced = 0
    if reading != MISSING and ruling != REFUSE:
        reading = take(m, clamp(reading, LOWEST, LIMIT), expected, ruling)
    elif m.age:
        reading = replace(m, expected, ruling)
    if reading != MISSING:
        reading = clamp(reading, LOWEST, LIMIT)
        m.head = (m.head - 1) & m.head_mask
        move = reading - m.newest
        m.newest = reading
        remember(m, m.history, m.rings[TARGET], reading)
        remember_inputs(m, is_live)
        if m.cycle:
            follow_rhythm(m, move)
        m.core.predict(m)
        if m.anchors:
            forecasting.observe(m)
        m.age = clamp(m.age + 1, 0, m.warm_up + m.near)


def replace(m: Frame, expected: int, ruling: int) -> int:
    """What the history takes for a missing reading or a spike."""
    if ruling == REFUSE:
        m.status |= IS_SPIKE
        m.refused = clamp(m.refused + 1, 0, m.longest_gap)
    replaced = m.replaced
    if not replaced:
        m.promised = expected
    if replaced == m.longest_gap:
        return m.newest  # forecasts that feed on forecasts would drift without end
    m.replaced = replaced + 1
    return stand_in(m, expected)


def take(m: Frame, reading: int, expected: int, to_mend: int) -> int:
    """Learn from a true inner reading, and return what the history takes for it."""
    least = 0
    if m.replaced:
        least = end_gap(m, reading, expected)
    miss = magnitude(reading - expected)
    far = leap_size(m)
    if miss > far:
        jump = magnitude(reading - m.newest)
        if not m.age:  # a new history has nothing to keep in step with
            jump = magnitude(reading)
            far = REACH
        if jump > far:
            leap(m, expected)
            reading = expected
    for ahead in range(m.near):
        if m.age > ahead:
            track_error(m, ahead, reading, least)
            if m.age > m.warm_up + ahead and not m.frozen:
                m.core.learn(m, ahead, reading)
    m.replaced = 0  # only now, so that a core can tell that it forecast from a stand-in
    if to_mend:
        mend(m, to_mend, reading)
    return reading


def end_gap(m: Frame, reading: int, expected: int) -> int:
    """After replaced readings. Returns an error that the intervals must cover, or 0."""
    m.refused = 0
    score_stand_ins(m, reading - expected)
    least = 0
    if m.replaced == m.longest_gap:
        track_width(m, 0, magnitude(reading - expected))
        m.age = 0  # start again; with no age, nothing is learned
    elif m.ticks_per_second and m.gaps == STEADILY_LATE:
        least = magnitude(reading - m.promised)  # a slow logger sees only that forecast
    return least


def take_stock(m: Frame) -> None:
    """Count the reading and, if it was true, let the bounds and the scale follow it."""
    status = m.status
    reading = m.reading
    if not status & (IS_REPEAT | IS_SPIKE) and reading != MISSING:
        reading = clamp(reading, LOWEST, LIMIT)
        m.readings_taken = clamp(m.readings_taken + 1, 0, LIMIT)
        move = 0
        if m.prediction != MISSING:
            move = magnitude(reading - m.last)
            m.recent_move = moving_mean(m.recent_move, move)
            m.recent_error = moving_mean(m.recent_error, magnitude(reading - m.prediction))
        m.last = reading
        if m.forecasts:
            if m.doubted != 1:  # a suspect moves no bound until it has lasted
                yield_bounds(m, reading)
            follow(m, reading, move)
    elif status & IS_SPIKE:
        m.readings_refused = clamp(m.readings_refused + 1, 0, LIMIT)
    elif not status & IS_REPEAT:
        m.readings_missing = clamp(m.readings_missing + 1, 0, LIMIT)


def moving_mean(mean: int, size: int) -> int:
    return clamp(mean - (mean >> RECENT_BITS) + clamp(size, 0, RECENT_MAX), 0, LIMIT)


def remember_inputs(m: Frame, is_live: int) -> None:
    """A missing input keeps its last value; in regression it takes 0, its median."""
    for index in unrolled(m.input_count):
        ring = m.rings[index + 1]
        if ring.size:
            value = m.inputs[index]
            if value == MISSING or not is_live:
                value = recall(m, m.history, ring, 1) if m.forecasts else 0
                if is_live:
                    m.status |= IS_INPUT_MISSING
            remember(m, m.history, ring, clamp(value, LOWEST, LIMIT))
