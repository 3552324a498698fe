"""Questions about a step's outputs: the chance of passing a threshold, and the last surprise.

Each is an entry point of its own, which reads only what the step published and changes nothing.
"""

from math import log2

from hdcast_firmware.kernel.frame import IS_MISSING, LIMIT, LOWEST, MISSING, Frame
from hdcast_firmware.kernel.language import clamp, larger

ABOVE, BELOW = 1, -1
CHANCE_BITS = 14
CERTAIN = 1 << CHANCE_BITS
SURPRISE_BITS = 8
HALF_WIDTH = 1 << SURPRISE_BITS
SURPRISE_WHOLE_BITS = 10  # a surprise saturates just below 1,024 half-widths

SPAN_MAX = (1 << 30) - 1
DISTANCE_BITS, DISTANCE_WHOLE_BITS = 8, 4  # of a threshold from a forecast, in half-widths
SHARE_BITS = 6
HAZARD_MAX = (15 << CHANCE_BITS) - 1  # a hazard is -log2 of the chance of not passing, Q14


def quotient(part: int, whole: int, whole_bits: int, bits: int) -> int:
    """part / whole with `bits` after the point, saturated below 2**whole_bits."""
    steps = whole_bits + bits
    most = (1 << steps) - 1
    rest = part >> whole_bits
    if rest >= whole:
        return most
    # Long division. The bits still to bring down leave `digits` as the result's bits enter it.
    digits = (part & (1 << whole_bits) - 1) << bits
    for _ in range(steps):
        rest = (rest & SPAN_MAX) << 1 | digits >> (steps - 1)
        digits = digits << 1 & most
        if rest >= whole:
            rest -= whole
            digits |= 1
    return digits


def half_to_the(power: int) -> int:
    """2**-power within 0.0003, both Q14, for a power from 0 to HAZARD_MAX."""
    part = power & CERTAIN - 1
    cubic = 11334 - ((3790 - (part * 648 >> CHANCE_BITS)) * part >> CHANCE_BITS)
    return (CERTAIN - (cubic * part >> CHANCE_BITS)) >> (power >> CHANCE_BITS)


def log2_of_one_and(part: int) -> int:
    """log2(1 + part) within 0.002, both Q14, for a part from 0 to 1."""
    cubic = 23312 - ((9572 - (part * 2644 >> CHANCE_BITS)) * part >> CHANCE_BITS)
    return cubic * part >> CHANCE_BITS


def odds_slope(miss_rate: int) -> int:
    """By how much log2 of the odds falls in a half-width, Q6: half the misses lie beyond it."""
    return round(64 * log2(2048 / max(miss_rate, 1) - 1))


def hazard_of_step(m: Frame, ahead: int, threshold: int, side: int) -> int:
    """For one reading, whose error is logistic with a scale of its own on each side."""
    forecast = clamp(m.forecast[ahead], LOWEST, LIMIT)
    gap = threshold - forecast
    is_past = 0  # whether the forecast itself passes the threshold
    if gap * side < 0:
        is_past = 1
    reach = m.forecast_high[ahead] - forecast
    if gap < 0:
        gap = -gap
        reach = forecast - m.forecast_low[ahead]
    elif gap == 0 and side < 0:
        reach = forecast - m.forecast_low[ahead]
    distance = quotient(gap, clamp(reach, 0, SPAN_MAX), DISTANCE_WHOLE_BITS, DISTANCE_BITS)
    log_odds = clamp(distance * odds_slope(m.miss_rate), 0, HAZARD_MAX)
    hazard = log2_of_one_and(clamp(half_to_the(log_odds), 0, CERTAIN))
    if is_past:
        hazard += log_odds
    return clamp(hazard, 0, HAZARD_MAX)


def fresh_share(m: Frame, ahead: int) -> int:
    """How much of a step's risk is new, and not shared with the steps before it, Q6.

    Where the interval is as narrow as the first step's, errors are independent and all of it is
    new. Where it has widened, most of the error was carried over. The square of the widths' ratio
    suits a random walk and its cube a smooth series, so this takes their mean.
    """
    first = clamp(m.forecast_high[0] - m.forecast_low[0], 0, SPAN_MAX)
    width = clamp(m.forecast_high[ahead] - m.forecast_low[ahead], 0, SPAN_MAX)
    ratio = quotient(first, width, 0, SHARE_BITS)
    return ratio * ratio * (ratio + (1 << SHARE_BITS)) >> 2 * SHARE_BITS + 1  # half of Q18, to Q6


def chance(m: Frame, threshold: int, side: int, within: int) -> int:
    """The chance, Q14, that one of the next `within` readings is ABOVE or BELOW the threshold.

    The fresh shares of the steps' hazards add up. Of the shared rest, only the largest counts.
    """
    if m.forecast[0] == MISSING or threshold == MISSING:
        return MISSING
    threshold = clamp(threshold, LOWEST, LIMIT)
    side = clamp(side, BELOW, ABOVE)
    fresh = 0
    shared = 0
    for ahead in range(m.horizon):
        if ahead >= within:
            break
        hazard = hazard_of_step(m, ahead, threshold, side)
        if m.horizon > 1 and ahead and hazard:
            new = hazard * fresh_share(m, ahead) >> SHARE_BITS
            fresh = clamp(fresh + new, 0, HAZARD_MAX)
            hazard -= new
        shared = larger(shared, hazard)
    return CERTAIN - half_to_the(clamp(fresh + shared, 0, HAZARD_MAX))


def surprise_at(m: Frame, reading: int) -> int:
    """The reading less its prediction, Q8, in the interval's half-width on the reading's side."""
    if reading == MISSING or m.status & IS_MISSING or m.prediction == MISSING:
        return MISSING
    prediction = clamp(m.prediction, LOWEST, LIMIT)
    error = clamp(reading, LOWEST, LIMIT) - prediction
    sign = 1
    reach = m.high - prediction
    if error < 0:
        sign = -1
        error = -error
        reach = prediction - m.low
    # A side that a floor or a ceiling has cut short would make the least step past it an alarm.
    reach = clamp(larger(reach, (m.high - m.low) >> 3), 1, SPAN_MAX)  # an eighth of the width
    return sign * quotient(error, reach, SURPRISE_WHOLE_BITS, SURPRISE_BITS)


def surprise(m: Frame) -> int:
    return surprise_at(m, m.reading)
