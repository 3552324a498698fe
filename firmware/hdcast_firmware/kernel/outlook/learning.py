"""What a true reading teaches the outlook: the mood, and how the kept forecasts turned out."""

from typing import Any

from hdcast_firmware.kernel.frame import LIMIT, LOWEST
from hdcast_firmware.kernel.history import past_reading, place
from hdcast_firmware.kernel.language import (
    Array,
    bit_length,
    clamp,
    larger,
    magnitude,
    ratio,
    shift_to_nearest,
    smaller,
    within,
)
from hdcast_firmware.kernel.outlook.state import (
    DOUBT_MAX,
    ERROR_MAX,
    FEATURE_LIMIT,
    FLIGHT_FEATURES,
    MISS_BITS,
    PART_BITS,
    PART_MAX,
    PART_SETS,
    PARTS,
    PROBES,
    ROOM,
    STEP_MASK,
    STORED_BITS,
    TERMS,
    WEIGHT_BITS,
    Outlook,
)
from hdcast_firmware.kernel.outlook.weights import add_row, summed
from hdcast_firmware.kernel.rhythm.state import (
    DOUBT_BITS,
    MEAN_BITS,
    SHARE_BITS,
    is_shifting,
    mean,
    swing,
)

SCALE_BITS = 6  # a scale, in its features' units, has this many
ODD_FEATURES = 1536  # their sizes, summed
ODD_ERROR = 5  # times the mean: a wilder error moves the weights no more than that would


def feature(value: int) -> int:
    return clamp(value, -FEATURE_LIMIT, FEATURE_LIMIT - 1)


def error_mean(value: int) -> int:
    return clamp(value, 0, ERROR_MAX << MEAN_BITS)


def feature_shift(scale: int) -> int:
    """The bits that a term drops to become a feature. `scale` is Q4."""
    return bit_length(scale >> (MEAN_BITS + SCALE_BITS), 16)


def part_set(anchor: int) -> int:
    """Far anchors share their parts, which then learn from many more outcomes."""
    return smaller(anchor >> 1, PART_SETS - 1)


def flight_of(m: Outlook, anchor: int, turn: int) -> int:
    count = m.flight_counts[anchor]
    if turn >= count:
        turn -= count
    return clamp(m.first_flights[anchor] + turn, 0, m.flights)


def follow_mood(m: Outlook, newest: int) -> None:
    mood = m.mood[0]
    now = m.rhythm[0]
    hours = max(m.cycle_bits - 3, 1)  # 2**hours steps are about a sixth of a cycle
    deviation = now.deviation << MEAN_BITS
    mood.recent = mean(mood.recent + ((deviation - mood.recent) >> hours))
    if m.cycle > 1:
        # With half of the weekly remainder.
        height = ((now.usual + (now.weekly >> 1)) << MEAN_BITS) - mood.middle
        mood.middle = mean(mood.middle + (height >> (m.cycle_bits + 1)))
        excess = deviation - now.lasting
        if height < 0:
            height = -height
            excess = -excess
        mood.swing = mean(mood.swing + ((height - mood.swing) >> m.cycle_bits))
        mood.excess = mean(mood.excess + ((excess - mood.excess) >> m.cycle_bits))
    if m.week_slots:
        height = now.weekly << MEAN_BITS
        excess = deviation - now.lasting - (height >> 1)
        if height < 0:
            height = -height
            excess = -excess
        if is_shifting(m):
            excess = 0
        weeks = m.cycle_bits + 4  # 2**weeks steps are about two weeks
        mood.weekly_swing = mean(mood.weekly_swing + ((height - mood.weekly_swing) >> weeks))
        mood.weekly_excess = mean(mood.weekly_excess + ((excess - mood.weekly_excess) >> weeks))
    low = mood.low
    mood.low = smaller(newest, clamp(low + ((newest - low) >> (m.cycle_bits + 4)), LOWEST, LIMIT))
    if now.steps > m.probe_steps:
        change = newest - past_reading(m, m.probe_steps)
        error = magnitude(swing(change - m.probes[place(m, PROBES, m.probe_steps)])) << MEAN_BITS
        usual = error_mean(mood.error + ((error - mood.error) >> now.gear))
        mood.error = usual
        seen = ratio(error, usual + 16) << (DOUBT_BITS - 6)
        slot = m.slots[now.hour]
        doubt = slot.doubt
        mood.seen = clamp(mood.seen + ((seen - mood.seen) >> (hours + 1)), 0, DOUBT_MAX)
        mood.doubt = clamp(mood.doubt + ((doubt - mood.doubt) >> (hours + 1)), 0, DOUBT_MAX)
        share = m.day_shares[slot.visits] >> max((m.slot_ticks // m.beat).bit_length() - 2, 0)
        slot.doubt = clamp(
            doubt + shift_to_nearest((seen - doubt) * share, SHARE_BITS), 0, DOUBT_MAX
        )


def settle_flights(m: Outlook, newest: int) -> None:
    """Learn from each anchor's forecast for now. After a gap, one that is a little late will do."""
    for anchor in range(m.anchors):
        post = m.posts[anchor]
        steps = m.anchor_steps[anchor]
        due = m.flights
        for _ in range(m.most_flights):
            flying = post.flying
            if flying == 0:
                break
            index = flight_of(m, anchor, post.oldest)
            late = ((m.mood[0].step - m.flying[index].made_at) & STEP_MASK) - steps
            if late < 0:
                break
            if late <= steps >> 3:  # an eighth of its steps
                due = index
            post.flying = flying - 1
            oldest = post.oldest + 1
            if oldest >= m.flight_counts[anchor]:
                oldest = 0
            post.oldest = clamp(oldest, 0, m.most_flights - 1)
        if due != m.flights:
            settle(m, anchor, due, newest)


def settle(m: Outlook, anchor: int, index: int, newest: int) -> None:
    post = m.posts[anchor]
    flight = m.flying[index]
    features = m.features_flying[index * FLIGHT_FEATURES :]
    shift = feature_shift(flight.scale)
    outcomes = post.outcomes
    post.outcomes = clamp(outcomes + 1, 0, 511)
    experience = bit_length(outcomes >> 3, 8)  # 0 for the first 8 outcomes, and 6 from 256 on
    change = swing(newest - flight.origin)
    miss = magnitude(swing(change - (flight.move << shift))) << MEAN_BITS
    rate = smaller(experience + 2, 6)
    usual = error_mean(post.error + ((miss - post.error) >> rate))
    post.error = usual
    post.change = error_mean(post.change + ((magnitude(change) - post.change) >> rate))
    before = m.posts[larger(anchor - 1, 0)].error
    post.ramp = clamp(ratio(before, usual + 1) << 1, 0, 128)  # Q6 to Q7

    weights = m.anchor_weights[anchor * TERMS :]
    total = 1 << (WEIGHT_BITS - 1)
    leverage = 0
    for term in range(TERMS):
        value = features[term]
        total += value * (weights[term].weight >> STORED_BITS)
        leverage += magnitude(value)
    change = feature(change >> shift)
    error = feature(change - (total >> WEIGHT_BITS))
    # The last value must be clearly better, a quarter in squared error, to take over.
    saved = change * change + (change * change >> 2) - error * error
    post.lead = summed(post.lead + ((saved - post.lead) >> 6))  # a moving mean over 64
    if not m.frozen and not is_shifting(m):
        error = within(
            error, clamp(flight.scale >> MEAN_BITS >> shift, 1, 1 << SCALE_BITS) * ODD_ERROR
        )
        # One row of wild features would outweigh months of others.
        for _ in range(6):
            if leverage < ODD_FEATURES:
                break
            leverage >>= 1
            error >>= 1
            for term in range(TERMS):
                features[term] >>= 1
        add_row(m, anchor, features, error)
    adjust_interval(m, anchor, flight, features[TERMS:], experience)


def adjust_interval(m: Outlook, anchor: int, flight: Any, features: Array, experience: int) -> None:
    """Quantile regression on each side. A part grows or shrinks by a share of itself."""
    mood = m.mood[0]
    aim = mood.aim
    reading = clamp(m.reading, LOWEST, LIMIT)
    stated = m.miss_rate << (MISS_BITS - 11)
    rate = clamp(experience + 2, 5, 7)
    for side in range(2):
        beyond = reading - flight.high
        if side:
            beyond = flight.low - reading
        push = -aim
        missed = 0
        if beyond > 0:
            missed = 1 << MISS_BITS
        push += missed
        # Certain readings, such as sunlight at night, are never missed. Where that leaves
        # far fewer misses than stated, the rest are allowed more.
        aim = clamp(
            aim + shift_to_nearest(stated * 13 // 16 - missed, 11),
            stated * 15 // 16,
            min(stated * 7 // 4, 1 << (MISS_BITS - 1)),
        )
        total = 0
        for part in range(PARTS):
            total += magnitude(part_feature(features, part, side))
        push = (push >> (MISS_BITS - 10)) * ratio(
            512, larger(total, 32)
        ) * PARTS >> 5  # over the features' mean, Q20
        parts = m.parts[(part_set(anchor) * 2 + side) * PARTS :]
        for part in range(PARTS):
            pull = clamp(part_feature(features, part, side) * push >> 10, -8192, 8191)  # Q10
            size = parts[part] + (1 << PART_BITS) // 4
            step = shift_to_nearest((size >> 4) * pull >> rate, 6)  # Q14 times Q10, to Q18
            parts[part] = clamp(parts[part] + step, 0, PART_MAX)
    mood.aim = clamp(aim, 0, 1 << MISS_BITS)


def part_feature(features: Array, part: int, side: int) -> int:
    if part >= ROOM:
        part += side * (PARTS - ROOM)
    return features[part]
