"""The forecasts at the anchors, the steps between them, and all their intervals."""

from collections.abc import Sequence
from typing import Any

from hdcast_firmware.kernel.frame import LIMIT, LOWEST, STEADILY_LATE
from hdcast_firmware.kernel.history import estimate, past_reading, place, set_estimate
from hdcast_firmware.kernel.language import (
    Array,
    clamp,
    larger,
    magnitude,
    ratio,
    smaller,
    within,
)
from hdcast_firmware.kernel.outlook.learning import (
    error_mean,
    feature,
    feature_shift,
    flight_of,
    follow_mood,
    part_set,
    settle_flights,
)
from hdcast_firmware.kernel.outlook.state import (
    CARRIED,
    DEVIATION,
    DOUBT,
    DOUBT_LATELY,
    DRIFT,
    FLIGHT_FEATURES,
    HEIGHT,
    HINT,
    LAST_MOVE,
    LASTING,
    LATELY,
    LATELY_NOW,
    LEAN,
    PART_BITS,
    PARTS,
    PROBES,
    RECENT,
    ROOM,
    STEADY,
    STEP_MASK,
    STORED_BITS,
    SWING,
    TERM_LIMIT,
    TERMS,
    USUAL,
    WEEKLY,
    WEEKLY_NOW,
    WEEKLY_SWING,
    WEIGHT_BITS,
    Outlook,
)
from hdcast_firmware.kernel.rhythm.state import (
    DOUBT_BITS,
    MEAN_BITS,
    slot_ahead,
    swing,
    weekly_ahead,
)
from hdcast_firmware.kernel.scaling import output_scale, rounding, to_output
from hdcast_firmware.kernel.tracking import half_width, issued

DISTRUST = 512  # a quarter of a usual squared error
PRACTISED = 128  # outcomes, after which an anchor that beats the last value learns less often
LINE_BITS = 7  # of the shares and weights that draw the line between two anchors
LINE = 1 << LINE_BITS
ROOM_ERRORS, HEIGHT_ERRORS = 7, 16  # the most that those parts count, in usual errors


def observe(m: Outlook) -> None:
    """Move on by one step, once the core has made its estimate."""
    mood = m.mood[0]
    mood.step = (mood.step + 1) & STEP_MASK
    newest = m.newest
    mood.is_fresh = 0
    mood.core_move = swing(estimate(m, 0, 0) - newest)
    if m.age == 0:
        mood.low = newest
        mood.recent = 0
        for anchor in range(m.anchors):
            m.posts[anchor].flying = 0
    elif not m.replaced:
        mood.is_fresh = 1
        follow_mood(m, newest)
        settle_flights(m, newest)
        if m.rhythm[0].has_stopped:  # the weights were for a flow, and must earn their place again
            for anchor in range(m.anchors):
                m.posts[anchor].lead = smaller(m.posts[anchor].lead, -DISTRUST)
    m.probes[place(m, PROBES, 0)] = 0
    if m.redraw_every > 1:
        stale = mood.stale + 1
        if not mood.is_fresh or m.reading > m.high or m.reading < m.low:
            stale = m.redraw_every
        mood.stale = clamp(stale, 0, m.redraw_every)


def term(value: int) -> int:
    return clamp(value, -TERM_LIMIT, TERM_LIMIT - 1)


def set_present_terms(m: Outlook, newest: int) -> None:
    now = m.rhythm[0]
    recent = m.mood[0].recent
    m.anchor_terms[WEEKLY_NOW] = now.weekly
    m.anchor_terms[LATELY_NOW] = now.lately
    m.anchor_terms[DEVIATION] = now.deviation
    # Saturated, so that a small deviation can fade while a large one lasts, or the reverse.
    m.anchor_terms[RECENT] = within(recent, larger(now.size, 0)) >> MEAN_BITS
    m.anchor_terms[LASTING] = now.lasting >> MEAN_BITS
    m.anchor_terms[DRIFT] = now.drift >> MEAN_BITS
    m.anchor_terms[LAST_MOVE] = term(newest - past_reading(m, 1))


def signed_ratio(part: int, whole: int, most: int) -> int:
    """Q6, at most `most` either way."""
    result = smaller(ratio(magnitude(part), whole), most)
    if part < 0:
        result = -result
    return result


def weighted_move(m: Outlook, anchor: int, features: Array, shift: int) -> int:
    weights = m.anchor_weights[anchor * TERMS :]
    total = 1 << (WEIGHT_BITS - 3)
    for index in range(TERMS):
        value = feature(m.anchor_terms[index] >> shift)
        features[index] = value
        total += value * (weights[index].weight >> STORED_BITS)
    # Two fractional bits are kept until the features' shift is undone.
    return term((clamp(total >> (WEIGHT_BITS - 2), -(1 << 15), (1 << 15) - 1) << shift) >> 2)


def line_weights(m: Outlook, gain: int, weekly_gain: int) -> list[int]:
    """How much of the usual, the latest and the weekly readings to draw, Q7. Gains are Q6."""
    weights = m.anchor_weights[m.shape_anchor * TERMS :]
    coarse = STORED_BITS + WEIGHT_BITS - LINE_BITS
    swung = (weights[SWING].weight >> coarse) * gain >> 6  # the gains are Q6
    weekly_swung = (weights[WEEKLY_SWING].weight >> coarse) * weekly_gain >> 6
    usual = (weights[USUAL].weight >> coarse) + swung
    lately = weights[LATELY].weight >> coarse
    # The swing counts half of the weekly remainder.
    weekly = (weights[WEEKLY].weight >> coarse) + (swung >> 1) + weekly_swung
    most = 2 * LINE - 1
    if m.posts[m.shape_anchor].lead < 0:
        most = 0
    return [larger(smaller(weight, most), 0) for weight in (usual, lately, weekly)]


def shape_of(slot: Any, weekly: int, weights: Sequence[int]) -> int:
    return (slot.usual * weights[0] + slot.lately * weights[1] + weekly * weights[2]) >> LINE_BITS


def flight_to_keep(m: Outlook, anchor: int) -> int:
    """Where this anchor's forecast is kept: in the spare place, unless its turn has come."""
    post = m.posts[anchor]
    mood = m.mood[0]
    index = m.flights
    flying = post.flying
    waited = (mood.step - post.kept_at) & STEP_MASK
    stride = m.strides[anchor]
    if post.outcomes >= PRACTISED and post.lead >= 0:
        stride = m.practised_strides[anchor]
    if waited >= stride and mood.is_fresh and flying < m.flight_counts[anchor]:
        index = flight_of(m, anchor, post.oldest + flying)
        post.flying = clamp(flying + 1, 0, m.most_flights)
        post.kept_at = mood.step
    return index


def keeps_far_steps(m: Outlook) -> int:
    """1 if the far steps can stay as they were drawn. They are then moved on by the period."""
    keeps = 0
    if m.mood[0].stale == m.redraw_every or m.periods > 1:
        m.mood[0].stale = 0
    else:
        keeps = 1
        if m.periods:
            for far in range(m.horizon - 1 - m.near_steps):
                for outputs in (m.forecast, m.forecast_low, m.forecast_high):
                    outputs[far + m.near_steps] = outputs[far + m.near_steps + 1]
    return keeps


def swing_gains(m: Outlook) -> tuple[int, int]:
    """How much wider than usual the cycle and the week have lately swung, Q6."""
    mood = m.mood[0]
    gain = signed_ratio(mood.excess, mood.swing + 16, 64)
    weekly_gain = signed_ratio(mood.weekly_excess, mood.weekly_swing + 16, 127)
    return gain, weekly_gain


def over_doubt(m: Outlook, value: int) -> int:
    """`value` over the doubt of the last hours' slots, Q6."""
    return ratio(value, m.mood[0].doubt + (1 << DOUBT_BITS) // 8)


def carried_deviation(m: Outlook) -> int:
    """The last hours' deviation, as it would be in a slot of usual doubt."""
    # Halved to fit, so the Q6 ratio drops one bit less.
    carried = (m.mood[0].recent >> (MEAN_BITS + 1)) * over_doubt(m, 1 << DOUBT_BITS) >> 5
    return clamp(carried, -(1 << 21), (1 << 21) - 1)


def set_terms_ahead(
    m: Outlook, anchor: int, slot: Any, weekly: int, gains: tuple[int, int], carried: int
) -> None:
    """`slot` and `weekly` are the rhythm at the anchor's step."""
    now = m.rhythm[0]
    change = slot.usual - now.usual
    m.anchor_terms[USUAL] = term(change + now.trend * m.anchor_steps[anchor])
    m.anchor_terms[LATELY] = slot.lately
    m.anchor_terms[WEEKLY] = weekly
    # The gains are Q6, and so is the doubt here.
    m.anchor_terms[SWING] = (change + ((weekly - now.weekly) >> 1)) * gains[0] >> 6
    m.anchor_terms[WEEKLY_SWING] = (weekly - now.weekly) * gains[1] >> 6
    m.anchor_terms[CARRIED] = term(carried * (slot.doubt >> (DOUBT_BITS - 6)) >> 6)
    m.anchor_terms[HINT] = m.mood[0].core_move
    if m.has_hints and anchor > 0:
        m.anchor_terms[HINT] = m.hints[anchor]


def forecast_anchor(m: Outlook, anchor: int, index: int, scale: int, shift: int) -> int:
    """The move that its terms forecast, which is also kept in flight `index`."""
    newest = m.newest
    move = weighted_move(m, anchor, m.features_flying[index * FLIGHT_FEATURES :], shift)
    if m.posts[anchor].lead < 0:
        move = 0
    if anchor == 0:
        set_estimate(m, 0, newest + move)
        move = term(issued(m, 0, 0) - newest)
    if anchor == m.probe_anchor:
        m.probes[place(m, PROBES, 0)] = swing(move)
    flight = m.flying[index]
    flight.made_at = m.mood[0].step
    flight.scale = scale
    flight.origin = newest
    flight.move = feature(move >> shift)
    return move


def publish(m: Outlook) -> None:
    newest = m.newest
    set_present_terms(m, newest)
    gains = swing_gains(m)
    unrest = smaller(over_doubt(m, m.mood[0].seen), 255)
    carried = carried_deviation(m)
    weights = line_weights(m, gains[0], gains[1])
    start = 0
    keeps = keeps_far_steps(m) if m.redraw_every > 1 else 0
    for anchor in range(m.anchors):
        index = flight_to_keep(m, anchor)
        is_kept = 0
        if keeps and anchor >= m.near_anchors:
            is_kept = 1
        # A kept anchor is still needed to learn from, and the last one for the step that is new.
        if not is_kept or index != m.flights or anchor == m.anchors - 1:
            ahead = m.anchor_steps[anchor] - 1
            slot = slot_ahead(m, ahead)
            weekly = weekly_ahead(m, ahead)
            set_terms_ahead(m, anchor, slot, weekly, gains, carried)
            scale = error_mean(m.posts[anchor].error + m.posts[anchor].change)
            shift = feature_shift(scale)
            move = forecast_anchor(m, anchor, index, scale, shift)
            end = move - shape_of(slot, weekly, weights)
            rise = term(end - start)
            draw(m, anchor, newest + start, rise, weights, unrest, index, shift, is_kept)
            start = end
    m.mood[0].is_fresh = 0
    if not keeps:
        fill_between_knots(m)


def side_of(m: Outlook, anchor: int, side: int, error: int, unrest: int) -> tuple[int, ...]:
    """A side's width where nothing is in doubt; and its gain, Q6, by doubt, height and room."""
    parts = m.parts[(part_set(anchor) * 2 + side) * PARTS :]
    coarse = PART_BITS - LINE_BITS
    steady = error * (parts[STEADY] >> coarse) + lean(m, side, error) * (parts[LEAN] >> coarse)
    # The unrest is Q6.
    by_doubt = (parts[DOUBT] >> coarse) + ((parts[DOUBT_LATELY] >> coarse) * unrest >> 6)
    base = steady >> LINE_BITS
    slope = clamp(error * by_doubt >> LINE_BITS, 0, (1 << 20) - 1)
    by_height = parts[HEIGHT] >> (PART_BITS - 4)
    by_room = parts[ROOM] >> (PART_BITS - 5)
    return base, slope, by_height, by_room


def lean(m: Outlook, side: int, error: int) -> int:
    """A deviation that has begun may go further."""
    recent = m.mood[0].recent >> MEAN_BITS
    return larger(smaller(-recent if side else recent, error * ROOM_ERRORS), 0)


def reach(side: tuple[int, ...], doubt: int, height: int, room: int, ramp: int, least: int) -> int:
    # The doubt is Q6, and so are the gains.
    own = clamp(side[0] + (side[1] * doubt >> 6), 0, (1 << 23) - 1) * ramp >> LINE_BITS
    return larger(own + ((side[2] * height + side[3] * room) >> 6), least)


def draw(
    m: Outlook,
    anchor: int,
    start: int,
    rise: int,
    weights: Sequence[int],
    unrest: int,
    index: int,
    shift: int,
    is_kept: int,
) -> None:
    """Publish the steps up to an anchor: the rhythm's shape, plus a straight line.

    If they are kept, only the anchor's own is worked out, in the last step's place.
    """
    error = m.posts[anchor].error >> MEAN_BITS
    first_ramp = m.posts[anchor].ramp
    above = side_of(m, anchor, 0, error, unrest)
    below = side_of(m, anchor, 1, error, unrest)
    first = m.first_knots[anchor]
    first_place = 0
    if is_kept:
        first = m.last_knots[anchor]
        first_place = m.horizon - 1
    scale = output_scale(m)
    least = rounding(m)
    if m.ticks_per_second and m.gaps == STEADILY_LATE:
        least = half_width(m, 0)  # the next reading will come later than the next step
    for knot in range(m.knots):
        ahead = m.knot_steps[first + knot]
        share = m.knot_shares[first + knot]
        slot = slot_ahead(m, ahead)
        shape = shape_of(slot, weekly_ahead(m, ahead), weights)
        forecast = clamp(start + shape + (rise * share >> LINE_BITS), LOWEST, LIMIT)
        doubt = slot.doubt >> (DOUBT_BITS - 6)
        height = larger(smaller(forecast - m.mood[0].low, error * HEIGHT_ERRORS), 0)
        room_above = within(slot.top - forecast, error * ROOM_ERRORS)
        room_below = within(forecast - slot.bottom, error * ROOM_ERRORS)
        ramp = LINE - ((LINE - first_ramp) * (LINE - share) >> LINE_BITS)
        high = reach(above, doubt, height, room_above, ramp, least)
        low = reach(below, doubt, height, room_below, ramp, least)
        at = larger(ahead, first_place)
        m.forecast[at] = to_output(scale, forecast)
        m.forecast_high[at] = to_output(scale, forecast + high)
        m.forecast_low[at] = to_output(scale, forecast - low)
        if share == LINE:
            if anchor == 0:
                m.mood[0].above = high
                m.mood[0].below = low
            if index != m.flights:
                flight = m.flying[index]
                flight.high = clamp(m.forecast_high[at], LOWEST, LIMIT)
                flight.low = clamp(m.forecast_low[at], LOWEST, LIMIT)
                parts = m.features_flying[index * FLIGHT_FEATURES + TERMS :]
                unit = feature(error >> shift)
                parts[STEADY] = unit
                parts[DOUBT] = feature(unit * doubt >> 6)  # the doubt is Q6
                parts[DOUBT_LATELY] = feature(parts[DOUBT] * unrest >> 6)  # The unrest is Q6.
                parts[HEIGHT] = feature(height >> 2 >> shift)  # a quarter
                for side, room in enumerate((room_above, room_below)):
                    parts[ROOM + 2 * side] = feature(room >> 1 >> shift)  # a half
                    parts[LEAN + 2 * side] = feature(lean(m, side, error) >> shift)
            break


def fill_between_knots(m: Outlook) -> None:
    for pair in range((m.horizon - m.coarse_from) // 2):
        ahead = m.horizon - 2 - 2 * pair
        for outputs in (m.forecast, m.forecast_low, m.forecast_high):
            outputs[ahead] = (outputs[ahead - 1] + outputs[ahead + 1]) >> 1
