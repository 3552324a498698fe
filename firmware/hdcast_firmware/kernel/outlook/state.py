"""The outlook's constants and state."""

from typing import Protocol

from hdcast_firmware.kernel.frame import LIMIT, LOWEST
from hdcast_firmware.kernel.language import (
    INT_MAX,
    INT_MIN,
    SIZE,
    UNITLESS,
    Array,
    Field,
    Lane,
    ints,
)
from hdcast_firmware.kernel.rhythm.state import (
    DOUBT_BITS,
    DOUBT_MAX,
    MEAN_BITS,
    MEAN_LIMIT,
    SWING_LIMIT,
    Rhythmic,
    bounded,
    level,
)

# The terms of an anchor's forecast. The first seven depend on the step that it looks at.
TERM_NAMES = (
    "usual change",
    "lately there",
    "weekly there",
    "change of swing",
    "change of weekly swing",
    "deviation as doubt allows",
    "the core's forecast",
    "weekly now",
    "lately now",
    "deviation",
    "deviation of hours",
    "deviation of a cycle",
    "drift",
    "last move",
)
TERMS = len(TERM_NAMES)
USUAL, LATELY, WEEKLY, SWING, WEEKLY_SWING, CARRIED, HINT = range(7)
WEEKLY_NOW, LATELY_NOW, DEVIATION, RECENT, LASTING, DRIFT, LAST_MOVE = range(7, TERMS)
PAIRS = TERMS * (TERMS + 1) // 2
TERM_LIMIT = 1 << 23
FEATURE_LIMIT = 1 << 12  # a feature is a term in units of about a fiftieth of the usual error
WEIGHT_BITS = 12
WEIGHT_LIMIT = 8 << WEIGHT_BITS
STORED_BITS = 16  # a weight is kept in the top of its word, so that no flipped bit leaves its range
SUM_LIMIT = 1 << 29
MOST_ROWS = 2048

# The parts of an interval's side. The last two differ between the sides.
PARTS = 6
STEADY, DOUBT, DOUBT_LATELY, HEIGHT, ROOM, LEAN = range(PARTS)
PART_SETS = 2  # one for the first two anchors, and one for the rest
PART_BITS = 18
PART_MAX = (4 << PART_BITS) - 1
FLIGHT_FEATURES = TERMS + PARTS + 2

ERROR_MAX = (1 << 18) - 1
STEP_MASK = 4095
PROBES = 4
MISS_BITS = 24


class Outlook(Rhythmic, Protocol):
    # Constants
    knots: int  # the most steps that are worked out from one anchor to the next
    flights: int  # forecasts kept until their readings come, for all anchors
    most_flights: int  # for one anchor
    coarse_from: int  # from this step on, every other one is the mean of its neighbours
    redraw_every: int  # steps; between times the far steps are only moved on
    near_anchors: int  # those that are drawn at every step
    near_steps: int  # of the last of them
    shape_anchor: int  # the anchor whose weights say how much of the rhythm to draw
    probe_anchor: int  # the anchor whose errors tell each slot's doubt
    probe_steps: int
    has_hints: bool  # whether the core forecasts at the far anchors too
    shares_weights: bool  # between series
    # Tables, by anchor
    anchor_steps: Array
    first_knots: Array
    last_knots: Array
    first_flights: Array
    flight_counts: Array
    strides: Array  # the least steps from one kept forecast to the next
    practised_strides: Array  # the same, once the anchor has little left to learn
    # Tables, by knot
    knot_steps: Array  # less 1
    knot_shares: Array  # of the way from the last anchor to the next, Q7
    # Tables, by term
    row_starts: Array
    pair_places: Array
    # State: see `fields`
    anchor_terms: Array
    hints: Array
    probes: Array
    posts: Array
    parts: Array
    flying: Array
    features_flying: Array
    tallies: Array
    anchor_weights: Array
    gram: Array


def fields(m: Outlook) -> list[Field]:
    if not m.anchors:
        return []
    rate = Lane("", 0, DOUBT_MAX, 1 << DOUBT_BITS)
    error = Lane("", 0, ERROR_MAX << MEAN_BITS, unit=SIZE)
    mood = (
        Lane("step", 0, STEP_MASK),
        Lane("stale", 0, m.redraw_every, m.redraw_every),  # steps since the far ones were drawn
        Lane("is_fresh", 0, 1),  # a true reading has come, and nothing was forecast from it yet
        bounded("core_move", SWING_LIMIT, UNITLESS),
        Lane("above", 0, LIMIT, unit=SIZE),  # the next reading's interval
        Lane("below", 0, LIMIT, unit=SIZE),
        Lane("aim", 0, 1 << MISS_BITS, m.miss_rate << (MISS_BITS - 11)),  # misses on a side, Q24
        bounded("recent", MEAN_LIMIT),  # the mean deviation over a sixth of a cycle, Q4
        bounded("middle", MEAN_LIMIT),  # the mean of the rhythm, Q4
        bounded("swing", MEAN_LIMIT, UNITLESS),  # its mean distance from that, Q4
        bounded(
            "excess", MEAN_LIMIT, UNITLESS
        ),  # what the readings have added to that distance, Q4
        bounded("weekly_swing", MEAN_LIMIT, UNITLESS),  # the same two for the weekly remainder
        bounded("weekly_excess", MEAN_LIMIT, UNITLESS),
        error._replace(name="error"),  # the probe's mean error, Q4
        rate._replace(name="seen"),  # the probe's latest errors over that, Q10
        rate._replace(name="doubt"),  # the doubt of the same slots, Q10
        level("low"),  # the lowest reading, slowly forgotten
    )
    post = (
        error._replace(name="error"),  # the mean size of an error, Q4
        error._replace(name="change"),  # and of the change, less 4 bits
        Lane("outcomes", 0, 511),
        Lane("lead", -SUM_LIMIT, SUM_LIMIT - 1),  # squared error saved against the last value
        Lane("ramp", 0, 128, 96),  # the anchor before's error over this one's, Q7
        Lane("kept_at", 0, STEP_MASK),
        Lane("oldest", 0, m.most_flights - 1),
        Lane("flying", 0, m.most_flights),
    )
    flight = (
        Lane("made_at", 0, STEP_MASK),
        error._replace(name="scale"),
        level("origin"),
        Lane("move", -FEATURE_LIMIT, FEATURE_LIMIT - 1),  # that was forecast, in features' units
        Lane("low", LOWEST, LIMIT),  # the interval as it was published
        Lane("high", LOWEST, LIMIT),
    )
    weight = (Lane("weight", INT_MIN, INT_MAX), Lane("pull", -SUM_LIMIT, SUM_LIMIT - 1))
    tally = (Lane("rows", 0, MOST_ROWS), Lane("turn", 0, TERMS - 1))
    feature = ints(-FEATURE_LIMIT, FEATURE_LIMIT - 1)
    scratch = [
        Field(
            "anchor_terms",
            (bounded("", TERM_LIMIT, UNITLESS),),
            "of the anchor last worked out",
            TERMS,
        ),
    ]
    own = [
        Field(
            "hints",
            (bounded("", SWING_LIMIT, UNITLESS),),
            "the core's part",
            m.anchors * m.has_hints,
        ),
        Field("mood", mood, "how the last hours have gone", 1),
        Field(
            "probes",
            (bounded("", SWING_LIMIT, UNITLESS),),
            "the probe's last forecasts of change",
            PROBES,
        ),
        Field("posts", post, "by anchor: its errors, and its forecasts in flight", m.anchors),
        Field(
            "parts", ints(0, PART_MAX), "by set and side: the interval, Q18", PART_SETS * 2 * PARTS
        ),
        Field("flying", flight, "forecasts that wait for their readings", m.flights + 1),
        Field("features_flying", feature, "their features", (m.flights + 1) * FLIGHT_FEATURES),
    ]
    learned = [
        Field("tallies", tally, "by anchor: the rows in `gram`, and the next weight", m.anchors),
        Field(
            "anchor_weights",
            weight,
            "by anchor and term, Q28, and the error left",
            m.anchors * TERMS,
        ),
        Field(
            "gram", ints(-SUM_LIMIT, SUM_LIMIT - 1), "sums of features' products", m.anchors * PAIRS
        ),
    ]
    if not m.shares_weights:
        own, learned = own + learned, []
    return scratch + [field._replace(per_series=True) for field in own] + learned
