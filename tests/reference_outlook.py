"""The outlook for `reference.Reference`, with whole matrices and all steps of a span at once."""

import numpy as np
from reference import clip, saturate
from reference_levels import rounded
from reference_rhythm import Record, WithRhythm, mean, ratio, swing, towards, within

from hdcast_firmware.kernel.frame import MISSING, STEADILY_LATE
from hdcast_firmware.kernel.outlook import state as layout
from hdcast_firmware.kernel.outlook.forecasting import (
    DISTRUST,
    HEIGHT_ERRORS,
    PRACTISED,
    ROOM_ERRORS,
)
from hdcast_firmware.kernel.outlook.learning import ODD_ERROR, ODD_FEATURES
from hdcast_firmware.kernel.outlook.state import (
    DOUBT_MAX,
    ERROR_MAX,
    MOST_ROWS,
    PART_MAX,
    PART_SETS,
    PARTS,
    PROBES,
    STEP_MASK,
    TERMS,
    WEIGHT_LIMIT,
)
from hdcast_firmware.kernel.outlook.weights import BAD_LOSS, FEWEST_ROWS, RIDGE, TURNS

LOWER = np.tril_indices(TERMS)
# Of a flight's features after its terms, those that each side's parts multiply.
SIDE_FEATURES = np.array([[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 6, 7]])


def feature(value):
    return saturate(value, 13)


def term(value):
    return saturate(value, 24)


def error_mean(value):
    return clip(value, 0, 16 * ERROR_MAX)


def unit_of(scale):
    """What a term is divided by to become a feature."""
    return 2 ** min(int(scale // 1024).bit_length(), 15)


class WithOutlook(WithRhythm):
    @property
    def mood(self):
        return Record(self.s.mood)

    def _weights(self, anchor):
        """Q12."""
        return self.s.anchor_weights.weight.reshape(-1, TERMS)[anchor] // 2**16

    def _parts(self, anchor):
        """Side by part."""
        return self.s.parts.reshape(PART_SETS, 2, PARTS)[min(anchor // 2, PART_SETS - 1)]

    def _flight(self, anchor, turn):
        count = self.c.flight_counts[anchor]
        return min(self.c.first_flights[anchor] + turn - count * (turn >= count), self.c.flights)

    def _features(self, flight):
        return self.s.features_flying.reshape(self.c.flights + 1, -1)[flight]

    # Learning

    def _take_inputs_and_predict(self, is_live):
        super()._take_inputs_and_predict(is_live)
        c, s = self.c, self.s
        if not c.anchors:
            return
        mood, newest = self.mood, int(s.newest[0])
        mood.step = (mood.step + 1) % (STEP_MASK + 1)
        mood.core_move = swing(self.made(s.estimates, 0)[0] - newest)
        mood.is_fresh = bool(s.age[0]) and not s.replaced[0]
        if not s.age[0]:
            mood.low, mood.recent, s.posts.flying[:] = newest, 0, 0
        if mood.is_fresh:
            self._follow_mood(newest)
            for anchor in range(c.anchors):
                if (flight := self._land(anchor)) != c.flights:
                    self._settle(anchor, flight, newest)
            if self.now.has_stopped:
                s.posts.lead[:] = np.minimum(s.posts.lead, -DISTRUST)
        s.probes[s.head[0] % PROBES] = 0
        if c.redraw_every > 1:
            was_foreseen = mood.is_fresh and s.low[0] <= s.reading[0] <= s.high[0]
            mood.stale = min(mood.stale + 1, c.redraw_every) if was_foreseen else c.redraw_every

    def _follow_mood(self, newest):
        c, s, mood, now = self.c, self.s, self.mood, self.now
        bits, hours = c.cycle_bits, max(c.cycle_bits - 3, 1)
        mood.recent = towards(mood.recent, 16 * now.deviation, hours)
        if c.cycle > 1:
            height = 16 * (now.usual + now.weekly // 2) - mood.middle
            excess = (16 * now.deviation - now.lasting) * (-1 if height < 0 else 1)
            mood.middle = mean(mood.middle + height // 2 ** (bits + 1))
            mood.swing = mean(towards(mood.swing, abs(height), bits))
            mood.excess = mean(towards(mood.excess, excess, bits))
        if c.week_slots:
            excess = (16 * now.deviation - now.lasting - 8 * now.weekly) * (
                -1 if now.weekly < 0 else 1
            )
            mood.weekly_swing = mean(towards(mood.weekly_swing, 16 * abs(now.weekly), bits + 4))
            mood.weekly_excess = mean(
                towards(mood.weekly_excess, excess * (not self.is_shifting), bits + 4)
            )
        mood.low = min(newest, towards(mood.low, newest, bits + 4))
        if now.steps <= c.probe_steps:
            return
        expected = self.past(c.probe_steps) + s.probes[(s.head[0] + c.probe_steps) % PROBES]
        error = 16 * abs(swing(newest - expected))
        mood.error = error_mean(towards(mood.error, error, now.gear))
        seen, slot = 16 * ratio(error, mood.error + 16), Record(s.slots, now.hour)
        mood.seen = towards(mood.seen, seen, hours + 1)
        mood.doubt = towards(mood.doubt, slot.doubt, hours + 1)
        share = c.day_shares[slot.visits] // 2 ** int(np.log2(max(c.slot_ticks // c.beat // 2, 1)))
        slot.doubt = clip(slot.doubt + rounded((seen - slot.doubt) * share, 8), 0, DOUBT_MAX)

    def _land(self, anchor):
        """Drop the flights whose time has come. Return the last that is on time, or the spare."""
        c, post, steps = self.c, Record(self.s.posts, anchor), self.c.anchor_steps[anchor]
        due = c.flights
        while post.flying:
            flight = self._flight(anchor, post.oldest)
            age = (self.mood.step - self.s.flying.made_at[flight]) % (STEP_MASK + 1)
            if age < steps:
                break
            due = flight if age <= 9 * steps // 8 else due
            post.flying -= 1
            post.oldest = (post.oldest + 1) * (post.oldest + 1 < c.flight_counts[anchor])
        return due

    def _settle(self, anchor, index, newest):
        s = self.s
        post, flight = Record(s.posts, anchor), Record(s.flying, index)
        unit, features = unit_of(flight.scale), self._features(index)[:TERMS]
        experience = (post.outcomes // 8).bit_length()
        post.outcomes = min(post.outcomes + 1, 511)
        change, rate = swing(newest - flight.origin), min(experience + 2, 6)
        miss = 16 * abs(swing(change - flight.move * unit))
        post.error = error_mean(towards(post.error, miss, rate))
        post.change = towards(post.change, abs(change), rate)
        post.ramp = min(2 * ratio(s.posts.error[max(anchor - 1, 0)], post.error + 1), 128)
        change = feature(change // unit)
        error = feature(change - rounded(features @ self._weights(anchor), 12))
        post.lead = towards(post.lead, 5 * change**2 // 4 - error**2, 6)
        if not (s.frozen[0] or self.is_shifting):
            error = within(error, ODD_ERROR * clip(flight.scale // 16 // unit, 1, 64))
            taming = 2 ** min(int(np.abs(features).sum() // ODD_FEATURES).bit_length(), 6)
            features //= taming
            self._regress_anchor(anchor, features, error // taming)
        self._adjust_interval(anchor, index, experience)

    def _regress_anchor(self, anchor, features, error):
        s, tally = self.s, Record(self.s.tallies, anchor)
        lanes = s.anchor_weights.weight, s.anchor_weights.pull, s.gram
        weights, pulls, pairs = (each.reshape(self.c.anchors, -1)[anchor] for each in lanes)
        pulls[:] = saturate(pulls + rounded(features * error, 4), 30)
        pairs[:] = saturate(pairs + rounded(np.outer(features, features)[LOWER], 4), 30)
        gram = np.zeros((TERMS, TERMS), np.int64)
        gram[LOWER] = gram.T[LOWER] = pairs
        for _ in range(TURNS):
            turn = tally.turn = (tally.turn + 1) % TERMS
            divisors = 2 ** np.arange(1, 11)
            paid = divisors[3 * abs(pulls[turn]) // 2 > (gram[turn, turn] + RIDGE) // divisors]
            way = -1 if pulls[turn] < 0 else 1
            if len(paid):
                weight = weights[turn] // 2**16 + way * 4096 // paid[0]
                if -WEIGHT_LIMIT <= weight < WEIGHT_LIMIT:
                    weights[turn] = weight * 2**16
                    pulls[turn] = saturate(pulls[turn] - RIDGE // paid[0] * way, 30)
                    pulls[:] = saturate(pulls - (gram[turn] + paid[0] // 2) // paid[0] * way, 30)
        rows = tally.rows = tally.rows + 1
        if rows >= (FEWEST_ROWS if s.posts.lead[anchor] < -BAD_LOSS else MOST_ROWS):
            tally.rows, pairs[:], pulls[:] = rows // 2, pairs // 2, pulls // 2

    def _adjust_interval(self, anchor, index, experience):
        s, mood, stated = self.s, self.mood, self.c.miss_rate * 2**13
        reading = saturate(s.reading[0], 30)
        misses = reading > s.flying.high[index], reading < s.flying.low[index]
        sides = self._features(index)[TERMS:][SIDE_FEATURES]
        for parts, features, missed in zip(self._parts(anchor), sides, misses, strict=True):
            missed = 2**24 * int(missed)
            push = (missed - mood.aim) // 2**14 * ratio(512, max(np.abs(features).sum(), 32))
            pulls = saturate(features * (push * PARTS // 32) // 1024, 14)
            steps = (parts + 2**16) // 16 * pulls // 2 ** clip(experience + 2, 5, 7)
            parts[:] = clip(parts + rounded(steps, 6), 0, PART_MAX)
            aim = mood.aim + rounded(stated * 13 // 16 - missed, 11)
            mood.aim = clip(aim, stated * 15 // 16, min(stated * 7 // 4, 2**23))

    # Forecasting

    def _announce(self, prediction):
        super()._announce(prediction)
        if self.c.anchors and prediction is not None:
            ends = prediction + np.array([-self.mood.below, self.mood.above])
            self.s.low[0], self.s.high[0] = self.scale.output(ends)

    def _publish(self):
        c, s = self.c, self.s
        if not c.anchors:
            return super()._publish()
        outputs = s.forecast, s.forecast_low, s.forecast_high
        if not s.age[0]:
            s.forecast[:] = s.forecast_low[:] = s.forecast_high[:] = MISSING
            return
        newest, start = int(s.newest[0]), 0
        keeps = c.redraw_every > 1 and self.mood.stale < c.redraw_every and s.periods[0] < 2
        if keeps and s.periods[0]:
            for each in outputs:
                each[c.near_steps : -1] = each[c.near_steps + 1 :].copy()
        elif c.redraw_every > 1 and not keeps:
            self.mood.stale = 0
        for anchor, steps in enumerate(c.anchor_steps):
            post, index = Record(s.posts, anchor), self._take_off(anchor)
            is_kept = keeps and steps > c.near_steps
            if is_kept and index == c.flights and steps < c.horizon:
                continue
            scale = error_mean(post.error + post.change)
            unit = unit_of(scale)
            self._set_terms(anchor, steps)
            features = self._features(index)[:TERMS] = feature(s.anchor_terms // unit)
            quarters = saturate(rounded(features @ self._weights(anchor), 10), 16)
            move = term(quarters * unit // 4) * (post.lead >= 0)
            if anchor == 0:
                self.made(s.estimates, 0)[0] = saturate(newest + move, 30)
                move = term(self._issued(0)[0] - newest)
            if anchor == c.probe_anchor:
                s.probes[s.head[0] % PROBES] = swing(move)
            flight = Record(s.flying, index)
            flight.made_at, flight.scale, flight.origin = self.mood.step, scale, newest
            flight.move = feature(move // unit)
            end = move - self._shape(steps - 1)
            self._draw(anchor, newest + start, term(end - start), index, unit, is_kept)
            start = end
        self.mood.is_fresh = 0
        skipped = np.arange(c.horizon if keeps else c.coarse_from, c.horizon, 2)
        for each in outputs:
            each[skipped] = (each[skipped - 1] + each[skipped + 1]) // 2

    def _take_off(self, anchor):
        c, post, mood = self.c, Record(self.s.posts, anchor), self.mood
        is_practised = post.outcomes >= PRACTISED and post.lead >= 0
        strides = c.practised_strides if is_practised else c.strides
        has_waited = (mood.step - post.kept_at) % (STEP_MASK + 1) >= strides[anchor]
        if not (mood.is_fresh and has_waited and post.flying < c.flight_counts[anchor]):
            return c.flights
        post.flying, post.kept_at = post.flying + 1, mood.step
        return self._flight(anchor, post.oldest + post.flying - 1)

    def _gains(self):
        """By how much the cycle and the week have lately swung wider than usual, Q6."""
        mood = self.mood
        pairs = (mood.excess, mood.swing, 64), (mood.weekly_excess, mood.weekly_swing, 127)
        return [
            np.sign(more) * min(ratio(abs(more), size + 16), most) for more, size, most in pairs
        ]

    def _set_terms(self, anchor, steps):
        s, now, mood = self.s, self.now, self.mood
        slot, weekly = Record(s.slots, self.hours_ahead(steps - 1)), self.weekly_ahead(steps - 1)
        change = slot.usual - now.usual
        gain, weekly_gain = self._gains()
        carried = saturate(mood.recent // 32 * ratio(1024, mood.doubt + 128) // 32, 22)
        terms = {
            layout.USUAL: term(change + steps * now.trend),
            layout.LATELY: slot.lately,
            layout.WEEKLY: weekly,
            layout.SWING: (change + (weekly - now.weekly) // 2) * gain // 64,
            layout.WEEKLY_SWING: (weekly - now.weekly) * weekly_gain // 64,
            layout.CARRIED: term(carried * (slot.doubt // 16) // 64),
            layout.HINT: s.hints[anchor] if self.c.has_hints and anchor else mood.core_move,
            layout.WEEKLY_NOW: now.weekly,
            layout.LATELY_NOW: now.lately,
            layout.DEVIATION: now.deviation,
            layout.RECENT: within(mood.recent, max(now.size, 0)) // 16,
            layout.LASTING: now.lasting // 16,
            layout.DRIFT: now.drift // 16,
            layout.LAST_MOVE: term(s.newest[0] - self.past(1)),
        }
        s.anchor_terms[:] = [terms[index] for index in range(TERMS)]

    def _shape(self, aheads):
        """The part of the forecasts that follows the rhythm."""
        s, hours, anchor = self.s, self.hours_ahead(aheads), self.c.shape_anchor
        weights = self._weights(anchor) // 32
        swung, weekly_swung = weights[[layout.SWING, layout.WEEKLY_SWING]] * self._gains() // 64
        weights = weights[[layout.USUAL, layout.LATELY, layout.WEEKLY]]
        weights += [swung, 0, swung // 2 + weekly_swung]
        weights = clip(weights, 0, 255) * (s.posts.lead[anchor] >= 0)
        usual = [s.slots.usual[hours], s.slots.lately[hours], self.weekly_ahead(aheads)]
        return weights @ np.array(usual) // 128

    def _draw(self, anchor, start, rise, index, unit, is_kept):
        c, s, mood = self.c, self.s, self.mood
        first, last = np.append(0, c.anchor_steps)[anchor : anchor + 2]
        aheads = np.arange(first, last)
        aheads = aheads[(aheads < c.coarse_from) | ((aheads - c.coarse_from) % 2 == 1)]
        aheads = aheads[-1:] if is_kept else aheads
        places = [-1] if is_kept else aheads
        shares, hours = (aheads + 1 - first) * 128 // (last - first), self.hours_ahead(aheads)
        forecasts = saturate(start + self._shape(aheads) + rise * shares // 128, 30)
        error, doubts = s.posts.error[anchor] // 16, s.slots.doubt[hours] // 16
        unrest = min(ratio(mood.seen, mood.doubt + 128), 255)
        heights = clip(forecasts - mood.low, 0, HEIGHT_ERRORS * error)
        # From here on, the first axis is the side: above, then below.
        rooms = np.array([s.slots.top[hours] - forecasts, forecasts - s.slots.bottom[hours]])
        rooms = within(rooms, ROOM_ERRORS * error)
        leans = clip(mood.recent // 16 * np.array([[1], [-1]]), 0, ROOM_ERRORS * error)
        steady, doubt, doubt_lately, height, room, lean = self._parts(anchor).T[:, :, None]
        base = (steady // 2048 * error + lean // 2048 * leans) // 128
        slope = error * (doubt // 2048 + doubt_lately // 2048 * unrest // 64) // 128
        own = np.minimum(base + np.minimum(slope, 2**20 - 1) * doubts // 64, 2**23 - 1)
        ramps = 128 - (128 - s.posts.ramp[anchor]) * (128 - shares) // 128
        widths = own * ramps // 128 + (height // 2**14 * heights + room // 2**13 * rooms) // 64
        is_late = c.ticks_per_second and s.gaps[0] == STEADILY_LATE
        widths = np.maximum(widths, self._half_widths()[0] if is_late else 2 ** s.zoom_in[0])
        ends = self.scale.output(
            np.array([forecasts, forecasts + widths[0], forecasts - widths[1]])
        )
        s.forecast[places], s.forecast_high[places], s.forecast_low[places] = ends
        if anchor == 0:
            mood.above, mood.below = widths[:, -1]
        if index != c.flights:
            s.flying.high[index], s.flying.low[index] = saturate(ends[1:, -1], 30)
            steady = feature(error // unit)
            doubt = feature(steady * doubts[-1] // 64)
            shared = [steady, doubt, doubt * unrest // 64, heights[-1] // 4 // unit]
            by_side = np.column_stack([rooms[:, -1] // 2, leans]) // unit
            self._features(index)[TERMS:] = feature(np.append(shared, by_side))
