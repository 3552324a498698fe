"""What recent errors decide: intervals, stand-ins and the fall back to the last value."""

from hdcast_firmware.kernel.frame import (
    IS_FALLBACK,
    LIMIT,
    LOWEST,
    SCORE_MAX,
    SPREAD_BITS,
    SPREAD_MAX,
    WIDTH_BITS,
    WIDTH_MAX,
    Frame,
)
from hdcast_firmware.kernel.history import estimate, past_reading
from hdcast_firmware.kernel.language import clamp, larger, magnitude, smaller
from hdcast_firmware.kernel.scaling import output_scale, rounding, to_output

ERROR_MAX = (1 << 15) - 1
SAVING_BITS = 4  # squared errors are compared in units of 2**SAVING_BITS


def issued(m: Frame, ahead: int, lag: int) -> int:
    """The forecast made `lag` steps ago: the core's, unless the last value has been better."""
    forecast = estimate(m, ahead, lag)
    if m.falls_back and m.tracks[ahead].trust < 0:
        forecast = past_reading(m, lag)
    return forecast


def half_width(m: Frame, ahead: int) -> int:
    """It also covers what rounding took off the reading."""
    return (m.tracks[ahead].width >> WIDTH_BITS) + rounding(m)


def set_prediction(m: Frame, prediction: int) -> None:
    scale = output_scale(m)
    width = half_width(m, 0)
    m.prediction = to_output(scale, prediction)
    m.low = to_output(scale, prediction - (m.mood[0].below if m.anchors else width))
    m.high = to_output(scale, prediction + (m.mood[0].above if m.anchors else width))
    if m.falls_back and m.tracks[0].trust < 0:
        m.status |= IS_FALLBACK


def publish_forecasts(m: Frame) -> None:
    scale = output_scale(m)
    for ahead in range(m.near):
        forecast = issued(m, ahead, 0)
        width = half_width(m, ahead)
        m.forecast[ahead] = to_output(scale, forecast)
        m.forecast_low[ahead] = to_output(scale, forecast - width)
        m.forecast_high[ahead] = to_output(scale, forecast + width)


def usual_error(m: Frame, ahead: int) -> int:
    """The moving mean of the error's size, and no less than in training."""
    return larger(m.tracks[ahead].spread, m.usual_spread[ahead]) >> SPREAD_BITS


def margin(m: Frame, ahead: int) -> int:
    """How far one forecast can get ahead of a rival: about 32 usual squared errors."""
    error = clamp(m.tracks[ahead].spread >> SPREAD_BITS, 0, 8191)
    return larger(error * error * 3, m.usual_margin[ahead])


def saving(error: int, rival_error: int) -> int:
    """By how much one squared error is below a rival's."""
    error = clamp(error, -ERROR_MAX - 1, ERROR_MAX)
    rival_error = clamp(rival_error, -ERROR_MAX - 1, ERROR_MAX)
    return (rival_error * rival_error >> SAVING_BITS) - (error * error >> SAVING_BITS)


def track_width(m: Frame, ahead: int, error: int) -> None:
    """A quantile tracker whose step is about a tenth of the width, so it works at any scale."""
    track = m.tracks[ahead]
    width = track.width
    stride = (width >> 11) + (track.spread >> 5) + 1  # Q0: width / 8 + mean error / 2
    if error > (width >> WIDTH_BITS) + rounding(m):
        width += stride * ((1024 - m.miss_rate) >> 1) >> 3  # Q10 share to Q6: stride / 4, Q8
    else:
        width -= stride * (m.miss_rate >> 1) >> 3  # Q10 share to Q6: stride / 4, Q8
    track.width = clamp(width, 0, WIDTH_MAX)


def track_error(m: Frame, ahead: int, reading: int, least: int) -> None:
    """Take in how the forecast made `ahead` steps ago has turned out.

    The interval is to cover an error of `least` too.
    """
    track = m.tracks[ahead]
    error = magnitude(reading - issued(m, ahead, ahead))
    track_width(m, ahead, larger(error, least) if m.ticks_per_second else error)
    spread = track.spread
    error = clamp(error, 0, SPREAD_MAX >> SPREAD_BITS)
    # A moving mean over 32 errors.
    track.spread = clamp(spread + (((error << SPREAD_BITS) - spread) >> 5), 0, SPREAD_MAX)
    if m.falls_back:
        trust = saving(reading - estimate(m, ahead, ahead), reading - past_reading(m, ahead))
        most = margin(m, ahead)
        # Trust is slow to lose, at four margins, and quick to regain, at a quarter of one.
        trust = larger(smaller(trust + track.trust, most << 2), -(most >> 2))
        track.trust = clamp(trust, -SCORE_MAX, SCORE_MAX)


def stand_in(m: Frame, expected: int) -> int:
    """What the history takes for a lost reading: its forecast, unless holding has been better."""
    if m.falls_back:
        last = m.newest
        m.rolled = clamp(m.rolled + expected - last, LOWEST, LIMIT)
        if m.rolling_gain < 0:
            expected = last
    return expected


def score_stand_ins(m: Frame, error: int) -> None:
    """After lost readings, score rolling against holding by the `error` of the one in use."""
    rolled = m.rolled
    if m.falls_back and rolled:
        score = m.rolling_gain
        if score < 0:
            error -= rolled
        error = clamp(error, LOWEST, LIMIT)
        score += (saving(error, error + rolled) - score) >> 7  # a moving mean over 128 gaps
        m.rolling_gain = clamp(score, -SCORE_MAX, SCORE_MAX)
        m.rolled = 0
