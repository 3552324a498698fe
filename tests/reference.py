"""An independent NumPy model of one step, against which every target is checked.

It shares no code with the kernel: it divides where the kernel loops, searches where it bisects and
updates whole vectors in 64 bits, so a wrap or a wrong index on a target shows as a difference.
A core is a class with `predict() -> estimates` and `learn(ahead, reading)`: see `reference_levels`.
"""

from types import SimpleNamespace

import numpy as np

from hdcast_firmware.kernel.frame import (
    CONSTANT,
    IS_CLIPPED,
    IS_FALLBACK,
    IS_GAP,
    IS_INPUT_MISSING,
    IS_MISSING,
    IS_REPEAT,
    IS_SPIKE,
    LIMIT,
    LOWEST,
    MISSING,
    NO_CLOCK,
    NO_LAG,
    OPEN_GATE,
    SCORE_MAX,
    SPREAD_MAX,
    TIME_OF_DAY,
    TIME_WRAP,
    WEEKDAY,
    WIDTH_MAX,
)


def clip(value, low, high):
    return np.minimum(np.maximum(value, low), high)


def saturate(value, bits):
    """To a signed number of `bits` bits."""
    return clip(value, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def squares_saved(error, rival_error):
    return saturate(rival_error, 16) ** 2 // 16 - saturate(error, 16) ** 2 // 16


def constants_of(model):
    tables = {name: table.astype(np.int64) for name, table in model.program.tables.items()}
    return SimpleNamespace(**vars(model.program.shape), **tables)


def views_of(model, words, series):
    views = {}
    for name, placed in model.program.layout.items():
        lanes = [lane.name for lane in placed.field.lanes]
        copies = words[placed.start :][: placed.words].reshape(
            placed.copies, placed.each, len(lanes)
        )
        by_lane = dict(zip(lanes, copies[series % placed.copies].T, strict=True))
        views[name] = by_lane[""] if lanes == [""] else SimpleNamespace(**by_lane)
    return SimpleNamespace(**views)


class Reference:
    """`c` holds the model's constants and tables, and `s` views of the selected series' state.

    A field with one lane is `s.name`, a vector even if it has one word. A lane is `s.name.lane`.
    """

    def __init__(self, model, core):
        self.c = constants_of(model)
        self.words = model.state.astype(np.int64)
        self._views = [views_of(model, self.words, index) for index in range(self.c.series_count)]
        self.s = self._views[0]
        self.core = core(self)

    def step(self, row):
        """Take a row of `Model.rows`, and return the forecast."""
        *inputs, reading = map(int, row)
        self.words[: len(inputs)] = inputs
        if self.c.series_count > 1:
            self.s.selected[0] = clip(self.s.series[0], 0, self.c.series_count - 1)
            self.s = self._views[self.s.selected[0]]
        self.s.status[0] = 0
        if reading == MISSING:
            self.flag(IS_MISSING)
            reading = None
        elif abs(reading) >= LIMIT:
            self.flag(IS_CLIPPED)
            reading = LIMIT if reading > 0 else -LIMIT
        if self.c.forecasts:
            self._forecast(reading)
        else:
            self._regress(reading)
        self.s.time[:] = self.s.inputs[:] = MISSING
        return int(self.s.forecast[0])

    def flag(self, bit):
        self.s.status[0] |= bit

    # The past

    def at(self, ring, lags):
        """Where a ring's array keeps what came `lags` steps ago."""
        return ring.start + (self.s.head[0] + lags) % ring.size

    def push(self, array, ring, value):
        array[self.at(ring, np.arange(ring.size) if self.s.age[0] == 0 else 0)] = value

    def past(self, lags, source=0):
        return self.s.history[self.at(self.c.rings[source], lags)]

    def made(self, array, lag):
        """The row that an array of `pending` rows got `lag` steps ago."""
        rows = array.reshape(self.c.pending, len(array) // self.c.pending)
        return rows[(self.s.head[0] + lag) % self.c.pending]

    def signal(self, signal):
        if signal.source == CONSTANT:
            return 64
        if signal.source in (TIME_OF_DAY, WEEKDAY):
            if self.s.clock[0] == NO_CLOCK:
                return NO_CLOCK
            days, ticks = divmod(self.s.clock[0], 86_400 * self.c.ticks_per_second)
            return days % 7 if signal.source == WEEKDAY else ticks
        base = 0 if signal.minus_lag == NO_LAG else self.past(signal.minus_lag, signal.source)
        return self.past(signal.lag, signal.source) - base

    # Errors

    def usual_error(self, ahead):
        return max(self.s.tracks.spread[ahead], self.c.usual_spread[ahead]) // 16

    def stake(self, ahead):
        return max(3 * min(self.s.tracks.spread[ahead] // 16, 8191) ** 2, self.c.usual_stake[ahead])

    def _half_widths(self):
        return self.s.tracks.width // 256 + 1

    def _distrusted(self):
        return (self.s.tracks.trust < 0) & bool(self.c.falls_back)

    def _issued(self, lag):
        """The forecasts for every horizon, made `lag` steps ago."""
        estimates = self.made(self.s.estimates, lag)
        if not self.c.falls_back:
            return estimates
        return np.where(self._distrusted(), self.past(lag), estimates)

    def _track(self, ahead, reading):
        tracks, miss_rate = self.s.tracks, self.c.miss_rate
        error = abs(reading - self._issued(ahead)[ahead])
        stride = tracks.width[ahead] // 2048 + tracks.spread[ahead] // 32 + 1
        grow, shrink = (stride * (share // 2) // 8 for share in (1024 - miss_rate, miss_rate))
        change = grow if error > self._half_widths()[ahead] else -shrink
        tracks.width[ahead] = clip(tracks.width[ahead] + change, 0, WIDTH_MAX)
        target = 16 * min(error, SPREAD_MAX // 16)
        tracks.spread[ahead] = (31 * tracks.spread[ahead] + target) // 32
        if self.c.falls_back:
            estimate = self.made(self.s.estimates, ahead)[ahead]
            saved = squares_saved(reading - estimate, reading - self.past(ahead))
            stake = self.stake(ahead)
            trust = clip(tracks.trust[ahead] + saved, -(stake // 4), 4 * stake)
            tracks.trust[ahead] = clip(trust, -SCORE_MAX, SCORE_MAX)

    def _is_spike(self, reading, expected):
        above, below, patience = self.c.guard
        sign, gate = (1, above) if reading >= expected else (-1, below)
        distance = min(sign * (reading - expected), sign * (reading - self.past(0)))
        usual = max(self.s.tracks.spread[0] // 64, self.c.usual_spread[0] // 16)
        allowed, (replaced, refused) = usual * gate // 4, (self.s.replaced[0], self.s.refused[0])
        widened = allowed + min(allowed, 2**19) * (replaced - refused)
        is_far = gate != OPEN_GATE and abs(reading - expected) > allowed and distance > widened
        return is_far and refused < patience and replaced < self.c.longest_gap

    # Outputs

    def _announce(self, prediction):
        s = self.s
        if prediction is None:
            s.prediction[0] = s.low[0] = s.high[0] = MISSING
            return
        width = self._half_widths()[0]
        s.prediction[0], s.low[0], s.high[0] = saturate(
            prediction + np.array([0, -1, 1]) * width, 30
        )
        if self._distrusted()[0]:
            self.flag(IS_FALLBACK)

    def _publish(self):
        s = self.s
        if self.c.forecasts and s.age[0] == 0:
            s.forecast[:] = s.forecast_low[:] = s.forecast_high[:] = MISSING
            return
        s.forecast[:] = self._issued(0)
        s.forecast_low[:] = saturate(s.forecast - self._half_widths(), 30)
        s.forecast_high[:] = saturate(s.forecast + self._half_widths(), 30)

    # The step

    def _take_inputs_and_predict(self, is_live):
        for source, value in enumerate(self.s.inputs, 1):
            if self.c.rings[source].size == 0:
                continue
            if is_live and value == MISSING:
                self.flag(IS_INPUT_MISSING)
            if not is_live or value == MISSING:
                value = self.past(1, source) if self.c.forecasts else 0
            self.push(self.s.history, self.c.rings[source], saturate(value, 30))
        estimates = self.core.predict()
        self.made(self.s.estimates, 0)[:] = clip(estimates, LOWEST, LIMIT)

    def _regress(self, reading):
        self._take_inputs_and_predict(is_live=True)
        self._announce(self.made(self.s.estimates, 0)[0])
        self._publish()
        if reading is not None and not self.s.frozen[0]:
            self._track(0, reading)
            self.core.learn(0, reading)

    def _forecast(self, reading):
        if self.c.ticks_per_second:
            self._follow_clock(reading)
        else:
            self._advance(reading, is_live=True)
        self._publish()

    def _follow_clock(self, reading):
        c, s = self.c, self.s
        time = None if s.time[0] == MISSING else int(clip(s.time[0], 0, TIME_WRAP - 1))
        skipped = 0 if time is None or s.clock[0] == NO_CLOCK else self._skipped(time)
        if skipped is None:
            self.flag(IS_REPEAT)
            last = s.last_prediction[0]
            self._announce(None if last == MISSING else saturate(last, 30))
            return
        if skipped:
            self.flag(IS_GAP)
        if skipped >= c.longest_gap:
            s.replaced[0], skipped = c.longest_gap, 0
        for is_live in [False] * skipped + [True]:
            if is_live and time is not None:
                s.clock[0] = time
            elif s.clock[0] != NO_CLOCK:
                s.clock[0] = (s.clock[0] + c.period) % TIME_WRAP
            self._advance(reading if is_live else None, is_live)
        s.last_prediction[0] = s.prediction[0]
        if c.uses_calendar and s.clock[0] == NO_CLOCK:
            self.flag(IS_INPUT_MISSING)

    def _skipped(self, time):
        """Periods without a reading, or None for a reading that comes too early."""
        c, half = self.c, TIME_WRAP // 2
        late = (time - int(self.s.clock[0]) + half) % TIME_WRAP - half - c.period
        if late >= -c.earliness:
            return max(0, -((c.period // 2 - late) // c.period))
        hour = 3600 * c.ticks_per_second
        if c.period < hour and 2 * abs(late + hour) <= c.period:
            return 0
        return c.longest_gap if -late > c.longest_gap * c.period else None

    def _advance(self, reading, is_live):
        c, s = self.c, self.s
        if s.age[0] == 0:
            self._announce(None)
            s.replaced[0] = 0
            if reading is None:
                return
        else:
            expected = self._issued(0)[0]
            if is_live:
                self._announce(expected)
            reading = self._accept(reading, expected)
        s.head[0] = (s.head[0] - 1) % (c.head_mask + 1)
        self.push(s.history, c.rings[0], reading)
        self._take_inputs_and_predict(is_live)
        s.age[0] = min(s.age[0] + 1, c.warm_up + c.horizon)

    def _accept(self, reading, expected):
        """The value for the history: the reading, once learned from, or what stands in for it."""
        c, s = self.c, self.s
        if reading is not None and self._is_spike(reading, expected):
            self.flag(IS_SPIKE)
            s.refused[0] = min(s.refused[0] + 1, c.longest_gap)
            reading = None
        replaced = s.replaced[0]
        if reading is None:
            if replaced == c.longest_gap:
                return self.past(0)
            s.replaced[0] += 1
            if not c.falls_back:
                return expected
            s.rolled[0] = saturate(s.rolled[0] + expected - self.past(0), 30)
            return expected if s.bridging[0] >= 0 else self.past(0)
        if replaced:
            s.refused[0] = 0
        if replaced and c.falls_back and s.rolled[0]:
            rolling_error = saturate(reading - expected - s.rolled[0] * (s.bridging[0] < 0), 30)
            saved = squares_saved(rolling_error, rolling_error + s.rolled[0])
            s.bridging[0], s.rolled[0] = (127 * s.bridging[0] + saved) // 128, 0
        if replaced == c.longest_gap:
            s.age[0] = s.replaced[0] = 0
            return reading
        for ahead in range(min(c.horizon, s.age[0])):
            self._track(ahead, reading)
            if not s.frozen[0] and s.age[0] - ahead > c.warm_up:
                self.core.learn(ahead, reading)
        s.replaced[0] = 0
        return reading
