"""One step of any model: time, guard, learning, history, forecast."""

from hdcast_firmware.kernel.clock import TOO_EARLY, skipped_periods, tick
from hdcast_firmware.kernel.frame import (
    IS_CLIPPED,
    IS_GAP,
    IS_INPUT_MISSING,
    IS_MISSING,
    IS_REPEAT,
    IS_SPIKE,
    LIMIT,
    LOWEST,
    MISSING,
    NO_CLOCK,
    TARGET,
    Frame,
)
from hdcast_firmware.kernel.history import estimate, past_reading, recall, remember
from hdcast_firmware.kernel.language import clamp, unrolled
from hdcast_firmware.kernel.tracking import (
    is_spike,
    issued,
    judge_bridge,
    publish_forecasts,
    set_prediction,
    stand_in,
    track_error,
)


def step(m: Frame, reading: int) -> int:
    """Take any 32-bit reading, with the frame's inputs, and return the next forecast."""
    m.status = 0
    if m.series_count > 1:
        m.selected = clamp(m.series, 0, m.series_count - 1)
    if reading == MISSING:
        m.status = IS_MISSING
    elif reading >= LIMIT or reading <= -LIMIT:
        m.status = IS_CLIPPED
        reading = clamp(reading, -LIMIT, LIMIT)
    if m.forecasts:
        forecast_series(m, reading)
    else:
        regress_row(m, reading)
    m.time = MISSING
    for index in unrolled(m.input_count):
        m.inputs[index] = MISSING
    return m.forecast[0]


def regress_row(m: Frame, reading: int) -> None:
    remember_inputs(m, 1)
    m.core.predict(m)
    set_prediction(m, estimate(m, 0, 0))
    publish_forecasts(m)
    if reading != MISSING and not m.frozen:
        reading = clamp(reading, LOWEST, LIMIT)
        track_error(m, 0, reading)
        m.core.learn(m, 0, reading)


def forecast_series(m: Frame, reading: int) -> None:
    if m.ticks_per_second:
        catch_up_and_advance(m, reading)
    else:
        advance(m, reading, 1)
    if m.age:
        publish_forecasts(m)
    else:
        for ahead in range(m.horizon):
            m.forecast[ahead] = MISSING
            m.forecast_low[ahead] = MISSING
            m.forecast_high[ahead] = MISSING


def catch_up_and_advance(m: Frame, reading: int) -> None:
    skipped = skipped_periods(m)
    if skipped == TOO_EARLY:
        m.status |= IS_REPEAT
        if m.last_prediction == MISSING:
            set_no_prediction(m)
        else:
            set_prediction(m, clamp(m.last_prediction, LOWEST, LIMIT))
        return
    if skipped:
        m.status |= IS_GAP
    if skipped == m.longest_gap:
        m.replaced = m.longest_gap
        skipped = 0
    # One loop serves the skipped periods and the reading, so the board holds its code once.
    for period in range(m.longest_gap):
        is_live = 0
        value = MISSING
        time = MISSING
        if period == skipped:
            is_live = 1
            value = reading
            time = m.time
        tick(m, time)
        advance(m, value, is_live)
        if is_live:
            break
    m.last_prediction = m.prediction
    if m.uses_calendar and m.clock == NO_CLOCK:
        m.status |= IS_INPUT_MISSING


def set_no_prediction(m: Frame) -> None:
    m.prediction = MISSING
    m.low = MISSING
    m.high = MISSING


def advance(m: Frame, reading: int, is_live: int) -> None:
    """Move on by one period. `is_live` is 0 for a period that had no reading at all."""
    if m.age:
        expected = issued(m, 0, 0)
        if is_live:
            set_prediction(m, expected)
        reading = guard_and_learn(m, reading, expected)
    else:
        set_no_prediction(m)
        m.replaced = 0
    if reading != MISSING:
        m.head = (m.head - 1) & m.head_mask
        remember(m, m.history, m.rings[TARGET], clamp(reading, LOWEST, LIMIT))
        remember_inputs(m, is_live)
        m.core.predict(m)
        m.age = clamp(m.age + 1, 0, m.warm_up + m.near)


def guard_and_learn(m: Frame, reading: int, expected: int) -> int:
    """Return what goes into the history, having learned from it if it is a true reading."""
    replaced = m.replaced
    if reading != MISSING:
        spike = is_spike(m, reading, expected)
        if spike:
            m.status |= IS_SPIKE
            reading = MISSING
    if reading == MISSING:
        if replaced == m.longest_gap:
            return past_reading(m, 0)  # forecasts that feed on forecasts would drift without end
        m.replaced = replaced + 1
        return stand_in(m, expected)
    reading = clamp(reading, LOWEST, LIMIT)
    if replaced:
        m.refused = 0
        judge_bridge(m, reading - expected)
        if replaced == m.longest_gap:
            m.age = 0  # start again; with no age, nothing is learned below
    for ahead in range(m.near):
        if m.age > ahead:
            track_error(m, ahead, reading)
            if m.age > m.warm_up + ahead and not m.frozen:
                m.core.learn(m, ahead, reading)
    m.replaced = 0  # only now, so that a core can tell that it forecast from a stand-in
    return reading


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
