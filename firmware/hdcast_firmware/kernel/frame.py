"""What every model shares: the fixed-point conventions, the constants and the state."""

from collections.abc import Sequence
from typing import Any, Protocol

from hdcast_firmware.kernel.language import Array, Field, Lane, ints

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

# Entries of the table `guard`.
GATE_ABOVE, GATE_BELOW, PATIENCE = range(3)
OPEN_GATE = 1023  # gates are Q2 multiples of the mean error; this one passes everything

SPREAD_BITS = 4
SPREAD_MAX = (1 << 24) - 1
WIDTH_BITS = 8
WIDTH_MAX = (1 << 29) - 1
SCORE_MAX = 1 << 29


class Signal(Protocol):
    """A source as it was `lag` steps ago, less its value `minus_lag` steps ago."""

    source: int
    lag: int
    minus_lag: int


class Ring(Protocol):
    """A part of an array that holds the last `size` values, a power of two."""

    start: int
    size: int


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
    earliness: int  # ticks by which a reading may come early and still count
    uses_calendar: bool
    falls_back: bool
    miss_rate: int  # the share of readings that an interval should miss, Q10
    # Tables
    guard: Array
    usual_spread: Array  # for each horizon, the least `spread`, from training
    usual_stake: Array  # for each horizon, the least stake in a contest of two forecasts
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
    bridging: int
    rolled: int
    head: int
    age: int
    replaced: int
    refused: int
    clock: int
    last_prediction: int
    tracks: Array
    estimates: Array
    history: Array


def fields(m: Frame) -> list[Field]:
    """The frame, and the rest of the state apart from the core's."""
    value = ints(LOWEST, LIMIT)
    output = ints(MISSING, LIMIT, MISSING)
    track = (
        Lane("spread", 0, SPREAD_MAX),
        Lane("width", 0, WIDTH_MAX),
        Lane("trust", -SCORE_MAX, SCORE_MAX),
    )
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
        Field("bridging", ints(-SCORE_MAX, SCORE_MAX), "what rolling over a gap saves on holding"),
    ]
    own = [
        Field("head", ints(0, m.head_mask), "where each ring holds its newest value"),
        Field("age", ints(0, m.warm_up + m.near), "steps since the history began"),
        Field("replaced", ints(0, m.longest_gap), "readings replaced in a row"),
        Field("refused", ints(0, m.longest_gap), "the spikes among them"),
        Field("rolled", value, "the moves that were forecast for them, summed"),
        Field("clock", ints(NO_CLOCK, TIME_WRAP - 1, NO_CLOCK), "ticks at the newest reading"),
        Field("last_prediction", output, "given again for a repeated time"),
        Field(
            "tracks",
            track,
            "by horizon: mean error Q4, interval Q8, squared error saved against the last value",
            m.near,
        ),
        Field("estimates", value, "the core's forecasts, by step made", m.pending * m.near),
        Field("history", value, "a ring for each source", sum(ring.size for ring in m.rings)),
    ]
    return shared + [field._replace(per_series=True) for field in own]
