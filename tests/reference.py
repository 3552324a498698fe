"""An independent NumPy model of one step, against which every target is checked.

It shares no code with the kernel: it divides where the kernel loops, searches where it bisects and
updates whole vectors in 64 bits, so a wrap or a wrong index on a target shows as a difference.
A core is a class with `predict() -> estimates` and `learn(ahead, reading)`: see `reference_levels`.
"""

from types import SimpleNamespace

import numpy as np
from reference_clock import Clock
from reference_scale import InnerScale, saturate

from hdcast_firmware.kernel.frame import (
    CONSTANT,
    IS_CLIPPED,
    IS_FALLBACK,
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
    STEADILY_LATE,
    TIME_OF_DAY,
    WEEKDAY,
    WIDTH_MAX,
)


def clip(value, low, high):
    return np.minimum(np.maximum(value, low), high)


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
        self.layout = model.program.layout
        self.core = core(self)

    @property
    def scale(self):
        return InnerScale(self.c, self.s, self.layout)

    def step(self, row):
        """Take a row of `Model.rows`, and return the forecast."""
        *inputs, reading = map(int, row)
        self.words[: len(inputs)] = inputs
        if self.c.series_count > 1:
            self.s.selected[0] = clip(self.s.series[0], 0, self.c.series_count - 1)
            self.s = self._views[self.s.selected[0]]
        self.s.status[0] = 0
        given = np.array([reading, *self.s.inputs])
        columns = [self.s.selected[0], *self.c.series_count + np.arange(self.c.input_count)]
        codes = self.c.codes.reshape(self.c.series_count + self.c.input_count, self.c.code_count, 2)
        least, greatest = codes[columns].T
        given[((least <= given) & (given <= greatest)).any(0)] = MISSING
        reading, self.s.inputs[:] = given[0], given[1:]
        if reading == MISSING:
            self.flag(IS_MISSING)
        elif abs(reading) >= LIMIT:
            self.flag(IS_CLIPPED)
            reading = LIMIT if reading > 0 else -LIMIT
        self.s.reading[0], self.s.periods[0] = reading, 1
        if self.c.forecasts:
            self._forecast()
        else:
            self._regress(None if reading == MISSING else reading)
        self._take_stock()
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

    def margin(self, ahead):
        return max(
            3 * min(self.s.tracks.spread[ahead] // 16, 8191) ** 2, self.c.usual_margin[ahead]
        )

    def _half_widths(self):
        return self.s.tracks.width // 256 + (2 ** self.s.zoom_in[0] if self.c.forecasts else 1)

    def _distrusted(self):
        return (self.s.tracks.trust < 0) & bool(self.c.falls_back)

    def _issued(self, lag):
        """The forecasts for every horizon, made `lag` steps ago."""
        estimates = self.made(self.s.estimates, lag)
        if not self.c.falls_back:
            return estimates
        return np.where(self._distrusted(), self.past(lag), estimates)

    def _track_width(self, ahead, error):
        tracks, miss_rate = self.s.tracks, self.c.miss_rate
        stride = tracks.width[ahead] // 2048 + tracks.spread[ahead] // 32 + 1
        grow, shrink = (stride * (share // 2) // 8 for share in (1024 - miss_rate, miss_rate))
        change = grow if error > self._half_widths()[ahead] else -shrink
        tracks.width[ahead] = clip(tracks.width[ahead] + change, 0, WIDTH_MAX)

    def _track(self, ahead, reading, least=0):
        tracks = self.s.tracks
        error = abs(reading - self._issued(ahead)[ahead])
        self._track_width(ahead, max(error, least))
        target = 16 * min(error, SPREAD_MAX // 16)
        tracks.spread[ahead] = (31 * tracks.spread[ahead] + target) // 32
        if self.c.falls_back:
            estimate = self.made(self.s.estimates, ahead)[ahead]
            saved = squares_saved(reading - estimate, reading - self.past(ahead))
            margin = self.margin(ahead)
            trust = clip(tracks.trust[ahead] + saved, -(margin // 4), 4 * margin)
            tracks.trust[ahead] = clip(trust, -SCORE_MAX, SCORE_MAX)

    # The guard

    def _is_far(self, reading, expected):
        sign, gate = (1, self.c.guard[0]) if reading >= expected else (-1, self.c.guard[1])
        distance = min(sign * (reading - expected), sign * (reading - self.s.newest[0]))
        usual = max(self.s.tracks.spread[0] // 64, self.c.usual_spread[0] // 16)
        allowed, (replaced, refused) = usual * gate // 4, (self.s.replaced[0], self.s.refused[0])
        widened = allowed + min(allowed, 2**19) * (replaced - refused)
        is_far = gate != OPEN_GATE and abs(reading - expected) > allowed and distance > widened
        return is_far and replaced < self.c.longest_gap

    def _judge(self, reading, expected):
        """None to refuse the reading, or else how many values of the history it mends."""
        s, patience = self.s, self.c.guard[2:]
        given, is_far = s.reading[0], self._is_far(reading, expected)
        if not s.doubted[0]:
            kind = 2 if given == s.glitch[0] else int(reading < expected)
            if not (is_far and patience[kind]):
                return 0
            s.doubted[0], s.suspect[0], s.suspect_kind[0], s.before[0] = 1, given, kind, s.last[0]
            return 0 if s.verdicts[kind] > 0 else None
        kind, doubted = s.suspect_kind[0], s.doubted[0]
        is_believed = not s.refused[0]
        is_near_before = abs(given - s.before[0]) < abs(s.suspect[0] - s.before[0]) // 4
        if is_near_before if is_believed else not is_far:
            s.verdicts[kind], s.glitch[0] = max(s.verdicts[kind] - 1, -4), s.suspect[0]
            s.doubted[0] = 0
            return doubted if is_believed else 0
        s.doubted[0] = min(doubted + 1, 16)
        allowed = patience[kind]
        if kind == 2 and given != s.suspect[0]:
            allowed = patience[int(reading < expected)] * is_far
        if doubted >= allowed:
            if given != s.suspect[0] or doubted >= patience[2]:
                s.verdicts[kind], s.doubted[0] = min(s.verdicts[kind] + 2, 4), 0
            return 0 if is_believed else s.replaced[0]
        return 0 if is_believed else None

    # Outputs

    def _announce(self, prediction):
        s = self.s
        if prediction is None:
            s.prediction[0] = s.low[0] = s.high[0] = MISSING
            return
        width = self._half_widths()[0]
        ends = prediction + np.array([0, -1, 1]) * width
        s.prediction[0], s.low[0], s.high[0] = self.scale.output(ends)
        if self._distrusted()[0]:
            self.flag(IS_FALLBACK)

    def _publish(self):
        s = self.s
        if self.c.forecasts and s.age[0] == 0:
            s.forecast[:] = s.forecast_low[:] = s.forecast_high[:] = MISSING
            return
        ends = self._issued(0) + np.outer([0, -1, 1], self._half_widths())
        s.forecast[:], s.forecast_low[:], s.forecast_high[:] = self.scale.output(ends)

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

    def _forecast(self):
        c, s = self.c, self.s
        if not c.ticks_per_second:
            self._advance(is_live=True)
            self._publish()
            return
        clock = Clock(c, s)
        readings = clock.steps()
        for period, s.reading[0] in enumerate(readings, 1):
            clock.move(c.period)
            self._advance(is_live=period == len(readings))
        self._publish()
        if readings:
            s.last_outputs[:] = s.prediction[0], s.low[0], s.high[0]
            if c.uses_calendar and s.clock[0] == NO_CLOCK:
                self.flag(IS_INPUT_MISSING)
            return
        self.flag(IS_REPEAT)
        coming = s.forecast[0], s.forecast_low[0], s.forecast_high[0]
        s.prediction[0], s.low[0], s.high[0] = coming if c.averages else s.last_outputs
        if s.since[0] and s.prediction[0] != MISSING:
            s.low[0], s.high[0] = min(s.low[0], coming[1]), max(s.high[0], coming[2])

    def _advance(self, is_live):
        c, s = self.c, self.s
        reading = None if s.reading[0] == MISSING else self.scale.inner(s.reading[0])
        expected = to_mend = 0
        if s.age[0] == 0:
            self._announce(None)
            s.replaced[0] = 0
            if reading is None:
                return
        else:
            expected = self._issued(0)[0]
            if is_live:
                self._announce(expected)
            if reading is not None and (to_mend := self._judge(reading, expected)) is None:
                self.flag(IS_SPIKE)
                s.refused[0], reading = min(s.refused[0] + 1, c.longest_gap), None
        if reading is None:
            s.newest[0] = self._stand_in(expected)
        else:
            s.newest[0] = self._accept(reading, expected)
            s.history[self.at(c.rings[0], np.arange(min(to_mend, 16)))] = s.newest[0]
        s.head[0] = (s.head[0] - 1) % (c.head_mask + 1)
        self.push(s.history, c.rings[0], s.newest[0])
        self._take_inputs_and_predict(is_live)
        s.age[0] = min(s.age[0] + 1, c.warm_up + c.near)

    def _stand_in(self, expected):
        c, s = self.c, self.s
        if s.replaced[0] == 0:
            s.promised[0] = expected
        if s.replaced[0] == c.longest_gap:
            return s.newest[0]
        s.replaced[0] += 1
        if not c.falls_back:
            return expected
        s.rolled[0] = saturate(s.rolled[0] + expected - s.newest[0], 30)
        return expected if s.rolling_gain[0] >= 0 else s.newest[0]

    def _accept(self, reading, expected):
        """The value for the history, once it has been learned from."""
        c, s, replaced, least = self.c, self.s, self.s.replaced[0], 0
        if replaced:
            s.refused[0] = 0
        if replaced and c.falls_back and s.rolled[0]:
            rolling_error = saturate(reading - expected - s.rolled[0] * (s.rolling_gain[0] < 0), 30)
            saved = squares_saved(rolling_error, rolling_error + s.rolled[0])
            s.rolling_gain[0], s.rolled[0] = (127 * s.rolling_gain[0] + saved) // 128, 0
        if replaced == c.longest_gap:
            self._track_width(0, abs(reading - expected))
            s.age[0] = 0
        elif replaced and c.ticks_per_second and s.gaps[0] == STEADILY_LATE:
            least = abs(reading - s.promised[0])
        leap = max(32 * c.usual_move[s.selected[0]], 2**18)
        is_far = abs(reading - s.newest[0]) > leap if s.age[0] else abs(reading) > 2**22
        if is_far and abs(reading - expected) > leap:
            s.origin[0] = saturate(s.reading[0] - self.scale.outer_size(expected), 30)
            reading = expected
        for ahead in range(min(c.near, s.age[0])):
            self._track(ahead, reading, least)
            if not s.frozen[0] and s.age[0] - ahead > c.warm_up:
                self.core.learn(ahead, reading)
        s.replaced[0] = 0
        return reading

    def _take_stock(self):
        s, reading = self.s, self.s.reading[0]
        if s.status[0] & IS_REPEAT:
            return
        count = s.readings_missing if reading == MISSING else s.readings_taken
        count = s.readings_refused if s.status[0] & IS_SPIKE else count
        count[0] = min(count[0] + 1, LIMIT)
        if count is not s.readings_taken:
            return
        move = 0
        if s.prediction[0] != MISSING:
            move, error = abs(reading - s.last[0]), abs(reading - s.prediction[0])
            for mean, size in ((s.recent_move, move), (s.recent_error, error)):
                mean[0] = min(mean[0] - mean[0] // 64 + min(size, 2**23 - 1), LIMIT)
        s.last[0] = reading
        if self.c.forecasts:
            if s.doubted[0] != 1:
                self.scale.yield_bounds(reading)
            self.scale.follow(reading, move)
