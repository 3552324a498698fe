"""What the size of recent errors decides: spikes, intervals and the fall back to the last value."""

from hdcast_firmware.kernel.frame import (
    GATE_ABOVE,
    GATE_BELOW,
    IS_FALLBACK,
    LIMIT,
    LOWEST,
    OPEN_GATE,
    PATIENCE,
    SCORE_MAX,
    SPREAD_BITS,
    SPREAD_MAX,
    WIDTH_BITS,
    WIDTH_MAX,
    Frame,
)
from hdcast_firmware.kernel.history import estimate, past_reading
from hdcast_firmware.kernel.language import clamp, larger, magnitude, smaller

ERROR_MAX = (1 << 15) - 1
UNSEEN_MOVE_MAX = 1 << 19
STAKE_BITS = 4  # contests count squared errors in units of 2**STAKE_BITS


def issued(m: Frame, ahead: int, lag: int) -> int:
    """The forecast made `lag` steps ago: the core's, unless the last value has been better."""
    forecast = estimate(m, ahead, lag)
    if m.falls_back and m.tracks[ahead].trust < 0:
        forecast = past_reading(m, lag)
    return forecast


def half_width(m: Frame, ahead: int) -> int:
    """The 1 covers what rounding took off the reading."""
    return (m.tracks[ahead].width >> WIDTH_BITS) + 1


def set_prediction(m: Frame, prediction: int) -> None:
    width = half_width(m, 0)
    m.prediction = prediction
    m.low = clamp(prediction - width, LOWEST, LIMIT)
    m.high = clamp(prediction + width, LOWEST, LIMIT)
    if m.falls_back and m.tracks[0].trust < 0:
        m.status |= IS_FALLBACK


def publish_forecasts(m: Frame) -> None:
    for ahead in range(m.near):
        forecast = issued(m, ahead, 0)
        width = half_width(m, ahead)
        m.forecast[ahead] = forecast
        m.forecast_low[ahead] = clamp(forecast - width, LOWEST, LIMIT)
        m.forecast_high[ahead] = clamp(forecast + width, LOWEST, LIMIT)


def usual_error(m: Frame, ahead: int) -> int:
    """The moving mean of the error's size, and no less than in training."""
    return larger(m.tracks[ahead].spread, m.usual_spread[ahead]) >> SPREAD_BITS


def is_spike(m: Frame, reading: int, expected: int) -> int:
    """1 if a reading is far from both the forecast and the last reading, and has not lasted."""
    spike = 0
    if m.refused < m.guard[PATIENCE]:
        miss = reading - expected
        jump = reading - past_reading(m, 0)
        gate = m.guard[GATE_ABOVE]
        if miss < 0:
            miss = -miss
            jump = -jump
            gate = m.guard[GATE_BELOW]
        # The gate widens only for much larger errors, or each spike let in would let in more.
        spread = larger(m.tracks[0].spread >> 2, m.usual_spread[0])
        allowed = (spread >> SPREAD_BITS) * gate >> 2
        if miss > allowed and gate != OPEN_GATE:
            # The signal may have moved as far again in each period that had no reading.
            allowed += clamp(allowed, 0, UNSEEN_MOVE_MAX) * (m.replaced - m.refused)
            if miss > allowed and jump > allowed and m.replaced < m.longest_gap:
                m.refused = clamp(m.refused + 1, 0, m.longest_gap)
                spike = 1
    return spike


def stake(m: Frame, ahead: int) -> int:
    """How far a forecast can get ahead in a contest: about 32 usual squared errors."""
    error = clamp(m.tracks[ahead].spread >> SPREAD_BITS, 0, 8191)
    return larger(error * error * 3, m.usual_stake[ahead])


def saving(error: int, rival_error: int) -> int:
    """By how much one squared error is below a rival's."""
    error = clamp(error, -ERROR_MAX - 1, ERROR_MAX)
    rival_error = clamp(rival_error, -ERROR_MAX - 1, ERROR_MAX)
    return (rival_error * rival_error >> STAKE_BITS) - (error * error >> STAKE_BITS)


def track_error(m: Frame, ahead: int, reading: int) -> None:
    """Take in how the forecast made `ahead` steps ago has turned out."""
    track = m.tracks[ahead]
    error = magnitude(reading - issued(m, ahead, ahead))
    # A quantile tracker whose step is about a tenth of the width, so it works at any scale.
    width = track.width
    spread = track.spread
    stride = (width >> 11) + (spread >> 5) + 1
    if error > (width >> WIDTH_BITS) + 1:
        width += stride * ((1024 - m.miss_rate) >> 1) >> 3
    else:
        width -= stride * (m.miss_rate >> 1) >> 3
    track.width = clamp(width, 0, WIDTH_MAX)
    error = clamp(error, 0, SPREAD_MAX >> SPREAD_BITS)
    track.spread = clamp(spread + (((error << SPREAD_BITS) - spread) >> 5), 0, SPREAD_MAX)
    if m.falls_back:
        trust = saving(reading - estimate(m, ahead, ahead), reading - past_reading(m, ahead))
        most = stake(m, ahead)
        trust = larger(smaller(trust + track.trust, most << 2), -(most >> 2))
        track.trust = clamp(trust, -SCORE_MAX, SCORE_MAX)


def stand_in(m: Frame, expected: int) -> int:
    """What the history takes for a lost reading: its forecast, unless holding has been better."""
    if m.falls_back:
        last = past_reading(m, 0)
        m.rolled = clamp(m.rolled + expected - last, LOWEST, LIMIT)
        if m.bridging < 0:
            expected = last
    return expected


def judge_bridge(m: Frame, error: int) -> None:
    """After lost readings, score rolling against holding by the `error` of the one in use."""
    rolled = m.rolled
    if m.falls_back and rolled:
        score = m.bridging
        if score < 0:
            error -= rolled
        error = clamp(error, LOWEST, LIMIT)
        score += (saving(error, error + rolled) - score) >> 7
        m.bridging = clamp(score, -SCORE_MAX, SCORE_MAX)
        m.rolled = 0
