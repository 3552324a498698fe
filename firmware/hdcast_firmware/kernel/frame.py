"""What every model shares: the fixed-point conventions, the constants and the state.

The frame's words are *outer* values, on the model's fixed scale. The history, the errors and the
cores work in *inner* values, whose scale follows the signal: see `scaling`.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from hdcast_firmware.kernel.language import LEVEL, SIZE, SQUARE, Array, Field, Lane, ints

# Every value is a small integer in MicroPython, so that none allocates.
LIMIT = (1 << 29) - 1
LOWEST = -LIMIT - 1
MISSING = -(1 << 30)
TIME_WRAP = 604_800_000  # whole weeks, whether a tick is a second or a millisecond
NO_CLOCK = -1

STATUS_NAMES = ("missing", "spike", "gap", "repeat", "clipped", "fallback", "input-missing")
IS_MISSING, IS_SPIKE, IS_GAP, IS_REPEAT, IS_CLIPPED, IS_FALLBACK, IS_INPUT_MISSING = (
    1 << bit for bit in range(len(STATUS_NAMES))
)

FROZEN_AT, SERIES_AT, TIME_AT, INPUTS_AT = range(4)
STATUS, PREDICTION, LOW, HIGH, FORECAST = range(5)  # counted from the first output

# Sources of a signal. 0 is the target, and the other inputs count from 1. A core may
# add its own after those.
TARGET, TIME_OF_DAY, WEEKDAY, CONSTANT = 0, -1, -2, -3
NO_LAG = -1

# Entries of the table `guard`. It ends with a patience for each kind of suspect.
GATE_ABOVE, GATE_BELOW, PATIENCE = range(3)
OPEN_GATE = 1023  # gates are Q2 multiples of the mean error; this one passes everything
ABOVE, BELOW, RECURRING = range(3)  # kinds of suspect; the last equals the latest glitch
MOST_PATIENCE = 16
VERDICT_LIMIT = 4

MOST_ZOOM_IN, MOST_ZOOM_OUT = 7, 14
STRAIN_LIMIT = 1 << 20
GAP_WEIGHT = 10  # in `gaps`, against a step that comes on time
STEADILY_LATE = 3 * GAP_WEIGHT  # at this, the logger has slowed down or reads in bursts
RECENT_BITS = 6  # of the fraction of `recent_error` and `recent_move`, and of the steps they span
MOST_AVERAGED = (1 << 28) - 1

SPREAD_BITS = 4
SPREAD_MAX = (1 << 24) - 1
WIDTH_BITS = 8
WIDTH_MAX = (1 << 29) - 1
SCORE_MAX = (1 << 29) - 1


class Signal(Protocol):
    """A source as it was `lag` steps ago, less its value `minus_lag` steps ago."""

    source: int
    lag: int
    minus_lag: int


class Ring(Protocol):
    """A part of an array that holds the last `size` values, a power of two."""

    start: int
    size: int


class Measured(Protocol):
    """A lane that has a unit, and how many elements of its field have it. 0 is a scalar."""

    field: str
    lane: Lane
    count: int


class Core(Protocol):
    """An encoder, a predictor and a learner. A module with these functions is one."""

    def fields(self, m: Any) -> list[Field]: ...

    def predict(self, m: Any) -> None:
        """From the history, call `history.set_estimate` for each near step."""

    def learn(self, m: Any, ahead: int, reading: int) -> None:
        """Learn from a reading, not yet in the history, what was estimated `ahead` steps ago."""


class Frame(Protocol):
    # Constants
    core: Core
    forecasts: bool  # False for regression
    horizon: int
    near: int  # the first steps of the horizon, which the core forecasts and learns one by one
    input_count: int
    series_count: int
    rings: Sequence[Ring]  # each source's part of `history`
    pending: int  # forecasts kept until their readings come: the power of two from `near` up
    head_mask: int  # one less than the largest ring of any kind
    warm_up: int  # steps after a restart in which nothing is learned
    longest_gap: int  # a longer run of replaced readings restarts the history
    ticks_per_second: int  # 0 if the model takes no time
    period: int  # ticks
    pace: int  # ticks between readings: less than the period in a model that samples or averages
    earliness: int  # ticks by which a reading may come early and still count
    most_repeats: int  # readings that may bring no later time before the clock counts as stuck
    averages: bool  # a step takes the mean of a period's readings, and not the first
    code_count: int  # values that stand for a missing reading
    least_wait: int  # small moves before the scale zooms in, on a new model
    most_wait: int  # and on one that has run for long
    measured: Sequence[Measured]  # the generator collects these from the fields
    cycle: int  # 0 for a model with no rhythm: see `rhythm.state`
    anchors: int  # 0 for a model with no outlook: see `outlook.state`
    follows_clock: bool  # whether the rhythm does; False for a season that is only counted
    uses_calendar: bool
    falls_back: bool
    miss_rate: int  # the share of readings that an interval should miss, Q10
    # Tables
    guard: Array
    usual_spread: Array  # for each horizon, the least `spread`, from training
    usual_margin: Array  # for each horizon, the least of `tracking.margin`
    codes: Array  # by series and then input, by code: its least and greatest outer value
    home_zoom: Array  # by series, `zoom_in - zoom_out` in training
    usual_move: Array  # by series, the inner move that 1 in 64 exceeded in training
    trained_bounds: Array  # by series, the `floor` and `ceiling` of the log
    # State: see `fields`
    frozen: int
    series: int
    time: int
    inputs: Array
    status: int
    prediction: int
    low: int
    high: int
    forecast: Array
    forecast_low: Array
    forecast_high: Array
    selected: int
    rolling_gain: int
    reading: int
    periods: int
    readings_taken: int
    readings_refused: int
    readings_missing: int
    head: int
    age: int
    newest: int
    origin: int
    zoom_in: int
    zoom_out: int
    floor: int
    ceiling: int
    strain: int
    last: int
    recent_error: int
    recent_move: int
    replaced: int
    refused: int
    rolled: int
    promised: int
    doubted: int
    suspect: int
    suspect_kind: int
    before: int
    glitch: int
    clock: int
    stamp: int
    since: int
    stalled: int
    unsure: int
    gaps: int
    mean: int
    mean_rest: int
    mean_count: int
    last_passed: int
    last_outputs: Array
    verdicts: Array
    tracks: Array
    estimates: Array
    history: Array
    rhythm: Array
    mood: Array


def fields(m: Frame) -> list[Field]:
    """The frame, and the rest of the state apart from the core's."""
    output = ints(MISSING, LIMIT, MISSING)
    count = ints(0, LIMIT)
    shared = [
        Field("frozen", ints(), "in: not 0 stops learning"),
        Field("series", ints(), "in: the series that the next reading belongs to"),
        Field("time", ints(initial=MISSING), "in: local time in ticks, or MISSING"),
        Field("inputs", ints(initial=MISSING), "in: the other inputs", m.input_count),
        Field("status", ints(0, (1 << len(STATUS_NAMES)) - 1), "out: flags of the last step"),
        Field("prediction", output, "out: what was predicted for the last reading"),
        Field("low", output, "out: that prediction's interval"),
        Field("high", output, "out: that prediction's interval"),
        Field("forecast", output, "out: the next readings", m.horizon),
        Field("forecast_low", output, "out: their intervals", m.horizon),
        Field("forecast_high", output, "out: their intervals", m.horizon),
        Field("selected", ints(0, m.series_count - 1), "`series`, within range"),
        Field("reading", output, "the last reading as given, or its period's mean"),
        Field("periods", ints(0, 2 * m.longest_gap), "by which the last reading moved on"),
        Field("readings_taken", count, "true readings"),
        Field("readings_refused", count, "spikes"),
        Field("readings_missing", count, "readings given as missing"),
        Field("rolling_gain", ints(-SCORE_MAX, SCORE_MAX), "what rolling over gaps saves"),
    ]
    own = _history_fields(m) + _scale_fields(m) + _guard_fields(m) + _clock_fields(m)
    own.sort(key=lambda field: field.size is not None)  # the first words are the cheapest to reach
    return shared + [field._replace(per_series=True) for field in own]


def _history_fields(m: Frame) -> list[Field]:
    level = ints(LOWEST, LIMIT, unit=LEVEL)
    track = (
        Lane("spread", 0, SPREAD_MAX, unit=SIZE),
        Lane("width", 0, WIDTH_MAX, unit=SIZE),
        Lane("trust", -SCORE_MAX, SCORE_MAX, unit=SQUARE),
    )
    rings = sum(ring.size for ring in m.rings)
    return [
        Field("head", ints(0, m.head_mask), "where each ring holds its newest value"),
        Field("age", ints(0, m.warm_up + m.near), "steps since the history began"),
        Field("newest", level, "the target's newest value in the history"),
        Field("replaced", ints(0, m.longest_gap), "readings replaced in a row"),
        Field("rolled", ints(LOWEST, LIMIT), "the moves that were forecast for them, summed"),
        Field("promised", ints(LOWEST, LIMIT), "the forecast for the first of them"),
        Field("last", ints(LOWEST, LIMIT), "the last true reading, outer"),
        Field("recent_error", ints(0, LIMIT), "the moving mean of one-step errors, outer Q6"),
        Field("recent_move", ints(0, LIMIT), "the same for the last value as a forecast"),
        Field(
            "tracks",
            track,
            "by horizon: mean error Q4, interval Q8, squared error saved against the last value",
            m.near,
        ),
        Field("estimates", level, "the core's forecasts, by step made", m.pending * m.near),
        Field("history", level, "a ring for each source", rings, measured=m.rings[TARGET].size),
    ]


def _scale_fields(m: Frame) -> list[Field]:
    if not m.forecasts:
        return []
    return [
        Field("origin", ints(LOWEST, LIMIT), "the outer value whose inner value is 0"),
        Field("zoom_in", ints(0, MOST_ZOOM_IN), "bits by which inner values are finer"),
        Field("zoom_out", ints(0, MOST_ZOOM_OUT), "or coarser"),
        Field("floor", ints(LOWEST, LIMIT, LOWEST), "the least output"),
        Field("ceiling", ints(LOWEST, LIMIT, LIMIT), "the greatest output"),
        Field("strain", ints(-STRAIN_LIMIT, STRAIN_LIMIT - 1), "votes to zoom out, or in"),
    ]


def _guard_fields(m: Frame) -> list[Field]:
    if not m.forecasts:
        return []
    verdict = ints(-VERDICT_LIMIT, VERDICT_LIMIT)
    return [
        Field("doubted", ints(0, MOST_PATIENCE), "readings since a suspect that has no verdict"),
        Field("refused", ints(0, m.longest_gap), "the spikes among the replaced readings"),
        Field("suspect", ints(LOWEST, LIMIT), "the first doubted reading, outer"),
        Field("suspect_kind", ints(ABOVE, RECURRING), "its kind"),
        Field("before", ints(LOWEST, LIMIT), "the last true reading before it, outer"),
        Field("glitch", ints(MISSING, LIMIT, MISSING), "the last suspect that proved false, outer"),
        Field("verdicts", verdict, "by kind: above 0, suspects have lately been true", 3),
    ]


def _clock_fields(m: Frame) -> list[Field]:
    time = ints(NO_CLOCK, TIME_WRAP - 1, NO_CLOCK)
    clock = [Field("clock", time, "the best belief of local time at the newest step, in ticks")]
    if not (m.forecasts and m.ticks_per_second):
        return clock
    output = ints(MISSING, LIMIT, MISSING)
    since = ints(LOWEST, LIMIT, (m.period - m.pace) * m.averages)
    timed = [
        Field("stamp", time, "the latest time that was given"),
        Field("since", since, "ticks from the newest step to the last reading"),
        Field("stalled", ints(0, TIME_WRAP), "ticks' worth of readings that brought no later time"),
        Field("unsure", ints(0, 1), "1 until two stamps in a row agree again"),
        Field("gaps", ints(0, STEADILY_LATE), "rises with each gap, and falls otherwise"),
        Field("last_outputs", output, "prediction, low and high, to give a repeat", 3),
    ]
    averaging = [
        Field("mean", ints(LOWEST, LIMIT), "of the open period's readings, rounded down, outer"),
        Field("mean_rest", ints(0, MOST_AVERAGED), "what that rounding left of their sum"),
        Field("last_passed", ints(0, m.pace, m.pace), "ticks between the last two readings"),
        Field("mean_count", ints(0, MOST_AVERAGED), "how many they are"),
    ]
    return clock + timed + averaging * m.averages
