"""The rhythm for `reference.Reference`: the level, the slots, and the search for their phase."""

import numpy as np
from reference import Reference, clip, saturate
from reference_levels import rounded

from hdcast_firmware.kernel.frame import NO_CLOCK, TIME_OF_DAY, WEEKDAY
from hdcast_firmware.kernel.rhythm.learning import (
    FORGET_BITS,
    ODD_DEVIATION,
    ODD_LAG,
    ODD_MOVE,
    TELLING_VISITS,
)
from hdcast_firmware.kernel.rhythm.phase import (
    CONVINCING_EIGHTHS,
    FAILING_CYCLES,
    LOST_MISFITS,
    RELEARNING_VISITS,
    SEARCH_CYCLES,
    SETTLED_VISITS,
)
from hdcast_firmware.kernel.rhythm.state import (
    CHECKS_BACK,
    DOUBT_MAX,
    MOST_VISITS,
    MOVE_LIMIT,
    SCORE_MAX,
    SWING_LIMIT,
)


class Record:
    """One element of a field with lanes, whose lanes are plain integers."""

    def __init__(self, lanes, index=0):
        vars(self).update(lanes=vars(lanes), index=index)

    def __getattr__(self, lane):
        return int(self.lanes[lane][self.index])

    def __setattr__(self, lane, value):
        self.lanes[lane][self.index] = value


def swing(value):
    return clip(value, -SWING_LIMIT, SWING_LIMIT - 1)


def mean(value):
    return clip(value, -16 * SWING_LIMIT, 16 * SWING_LIMIT - 1)


def within(value, limit):
    return clip(value, -limit, limit)


def towards(value, target, bits):
    """One step of a moving mean of 2**bits."""
    return value + (target - value) // 2**bits


def ratio(part, whole):
    """Q6, below 16."""
    return int(clip(64 * part // clip(whole, 1, 2**26 - 1), 0, 1023))


class WithRhythm(Reference):
    @property
    def now(self):
        return Record(self.s.rhythm)

    @property
    def is_lost(self):
        return bool(CHECKS_BACK % self.c.cycle and self.s.search.is_lost[0])

    @property
    def is_shifting(self):
        return bool(self.is_lost and self.s.search.is_open[0])

    def signal(self, signal):
        if self.c.follows_clock and signal.source in (TIME_OF_DAY, WEEKDAY):
            days, ticks = divmod(self.now.moment, 86_400 * self.c.ticks_per_second)
            return days if signal.source == WEEKDAY else ticks
        return super().signal(signal)

    def hours_ahead(self, aheads):
        return (self.now.hour + self.c.hours_ahead[aheads]) % self.c.cycle

    def weekly_ahead(self, aheads):
        c = self.c
        if not c.week_slots:
            return np.zeros_like(aheads)
        return self.s.week[(self.now.slot + c.slots_ahead[aheads]) % c.season // 2**c.week_shift]

    def usual_moves(self, aheads):
        moves = self.s.slots.usual[self.hours_ahead(aheads)] - self.now.usual
        return swing(moves + self.c.uses_week * (self.weekly_ahead(aheads) - self.now.weekly))

    def _advance(self, is_live):
        self._previous = self.s.newest[0]
        super()._advance(is_live)

    def _take_inputs_and_predict(self, is_live):
        if self.c.cycle:
            self._follow_rhythm(int(self.s.newest[0]))
        super()._take_inputs_and_predict(is_live)

    def _follow_rhythm(self, newest):
        c, s, now = self.c, self.s, self.now
        is_new_slot = c.cycle > 1 and self._find_slot()
        self._follow_pace(newest - self._previous)
        distance = newest - now.level - now.usual - now.weekly // 2
        is_placed = s.age[0] and not now.has_shifted
        reach = SWING_LIMIT - 1 if is_placed else clip(now.size // 16, 0, SWING_LIMIT - 1)
        deviation = now.deviation = within(distance, reach)
        if beyond := clip(distance - deviation, 2 - 2**30, 2**30 - 2):
            now.level = saturate(now.level + beyond, 30)
            now.drift = mean(
                within(now.drift + 16 * swing(beyond), ODD_DEVIATION * max(now.size, 0))
            )
        if now.has_shifted:
            now.has_shifted = now.drift = now.lasting = 0
        if (ring := c.rings[c.input_count + 1]).size:
            weekly = now.weekly // 2 * (-1 if c.uses_week else 1)
            self.push(s.history, ring, deviation + weekly + now.drift // 16)
        if not s.replaced[0]:
            if s.slots.visits[now.hour]:
                self._follow_level(deviation)
            if not now.taught:
                self._teach(newest, deviation)
        if is_new_slot and CHECKS_BACK % c.cycle:
            PhaseSearch(c, s, c.follows_clock and s.clock[0] != NO_CLOCK).check()

    def _find_slot(self):
        c, s, now = self.c, self.s, self.now
        season = c.season * c.slot_ticks
        is_told = c.follows_clock and s.clock[0] != NO_CLOCK
        now.moment = (s.clock[0] + now.offset if is_told else now.moment + c.beat) % season
        slot = (now.moment + c.slot_phase) % season // c.slot_ticks
        if c.beat < c.slot_ticks and slot == now.slot and s.age[0]:
            return False
        now.slot, now.hour, now.taught = slot, slot % c.cycle, 0
        now.usual = s.slots.usual[now.hour]
        if c.anchors:
            now.lately = s.slots.lately[now.hour]
        if c.week_slots:
            now.weekly = s.week[slot // 2**c.week_shift]
        return True

    def _follow_pace(self, whole_move):
        c, now, gear = self.c, self.now, self.now.gear
        if gear < c.cycle_bits + 2:
            now.gear += now.steps >= 2 ** (gear + 1)
            now.steps = min(now.steps + 1, 16 * 2**c.cycle_bits)
        if not self.s.age[0]:
            return
        move = clip(whole_move, -MOVE_LIMIT, MOVE_LIMIT - 1)
        if gear > 2:
            move = within(move, min((now.stir // 256 + 1) * ODD_MOVE, MOVE_LIMIT - 1))
        if move != whole_move and now.trend and (move < 0) != (now.trend < 0):
            now.level = saturate(now.level + whole_move, 30)
            return
        carried = now.trend
        now.pace = towards(now.pace, 256 * move, gear)
        now.stir = towards(now.stir, 256 * abs(move), gear)
        is_one_way = abs(now.pace) > now.stir - now.stir // 4 > 0 and gear > c.cycle_bits
        if is_one_way:
            carried += self._watch_flow(now.pace // 256, move)
        now.has_stopped *= is_one_way
        now.trend = now.pace // 256 * (is_one_way and not now.has_stopped)
        now.level = saturate(now.level + carried, 30)

    def _watch_flow(self, pace, move):
        """What the level must take back if the flow has just stopped."""
        now, span = self.now, 2 ** (self.c.cycle_bits - 2)
        now.behind = swing(now.behind - now.behind // span + move - pace)
        if self.s.replaced[0]:
            return 0
        lag = 2 * now.behind * (1 if pace < 0 else -1) // span
        if now.has_stopped and lag >= abs(pace) // 2:
            return 0
        is_odd = lag > abs(pace) and 16 * abs(now.behind) > ODD_LAG * now.usually_behind
        now.has_stopped = is_odd and self.s.tracks.trust[0] < 0
        now.usually_behind = mean(towards(now.usually_behind, 16 * abs(now.behind), now.gear))
        return now.behind * now.has_stopped

    def _follow_level(self, deviation):
        now, bits = self.now, self.c.cycle_bits
        size = max(now.size, 0)
        odd = ODD_DEVIATION * size + 256
        now.lasting = towards(now.lasting, 16 * deviation, bits)
        has_moved = abs(now.lasting) > odd
        step = 4 * deviation // 2**bits if has_moved else rounded(deviation, bits + 2)
        now.level = saturate(now.level + step, 30)
        now.drift = mean(within(now.drift - now.drift // 2 ** (bits + 4) + 16 * step, odd))
        sample = min(16 * abs(deviation), 2 * odd if now.gear == bits + 2 else 2**31)
        if not self.is_shifting:
            now.size = towards(size, sample, now.gear)

    def _teach(self, newest, deviation):
        c, s, now = self.c, self.s, self.now
        slot = Record(s.slots, now.hour)
        if slot.visits:
            self._revise(slot, newest, deviation)
        else:
            now.deviation = 0
            if c.cycle > 1:
                slot.usual = swing(now.usual + deviation)
            if c.anchors:
                slot.lately, slot.top, slot.bottom = 0, newest, newest
        slot.visits = min(slot.visits + 1, MOST_VISITS)
        if c.cycle > 1:
            now.taught = 1
            earlier = (now.hour - 1 - np.arange(c.cycle)) % c.cycle
            untaught = earlier[: np.argmax(s.slots.visits[earlier] > 0)]
            for lane in ("usual", "top", "bottom") if c.anchors else ("usual",):
                getattr(s.slots, lane)[untaught] = getattr(slot, lane)

    def _revise(self, slot, newest, deviation):
        c, s, now = self.c, self.s, self.now
        odd, step = SWING_LIMIT - 1, 0
        if slot.visits > TELLING_VISITS:
            odd = clip(now.size // 16 * ODD_DEVIATION + 16, 0, odd)
        if self.is_lost:
            odd, deviation = 0, deviation * (not s.search.is_open[0])
        if c.cycle > 1:
            common = swing(now.total // 2 ** int(np.ceil(np.log2(c.cycle))))
            step = rounded((within(deviation, odd) - common) * c.day_shares[slot.visits], 8)
            now.total, slot.usual = saturate(now.total + step, 30), swing(slot.usual + step)
        week_slot, part = divmod(now.slot, 2**c.week_shift)
        if c.week_slots and part == 2**c.week_shift - 1:
            remainder = within(deviation - now.weekly // 2, odd) * c.week_shares[slot.visits]
            s.week[week_slot] = swing(s.week[week_slot] + rounded(remainder, 8))
        if c.anchors:
            slot.lately = swing((slot.lately + deviation) // 2 - step)
            beyond = np.array([slot.top - newest, newest - slot.bottom])
            kept = np.where(beyond > 0, beyond - beyond // 2**FORGET_BITS - 1, 0)
            slot.top, slot.bottom = newest + kept[0], newest - kept[1]


class PhaseSearch:
    def __init__(self, c, s, is_told):
        self.c, self.s, self.is_told = c, s, is_told
        self.now, self.search = Record(s.rhythm), Record(s.search)
        self.apart = 2 ** int(np.log2(max(c.cycle // 24, 1)))  # slots from one check to the next
        self.checks = c.cycle // self.apart  # in a cycle

    def check(self):
        c, s, search = self.c, self.s, self.search
        if not s.age[0]:
            s.checked[:], search.filling = s.newest[0], CHECKS_BACK
        search.slots = (search.slots + 1) % self.apart
        if search.slots:
            return
        steps = CHECKS_BACK * self.apart * c.slot_ticks // c.beat
        change = swing(swing(s.newest[0] - s.checked[-1]) - steps * self.now.trend)
        s.checked[:] = [s.newest[0], *s.checked[:-1]]
        if search.filling:
            search.filling -= 1
        elif not s.replaced[0]:
            self._judge(change, self._misfits(change))

    def _misfits(self, change):
        """For each shift from the present phase."""
        c, s, back = self.c, self.s, CHECKS_BACK * self.apart
        shifts, width = np.arange(len(s.misfits)), 2**c.week_shift
        moves = (s.slots.usual - np.roll(s.slots.usual, back))[
            (self.now.hour + shifts * width) % c.cycle
        ]
        if c.week_slots:
            moves += np.roll(s.week - np.roll(s.week, back // width), -(self.now.slot // width))
        return np.abs(swing(change - moves))

    def _judge(self, change, misfits):
        s, search = self.s, self.search
        search.misfit = mean(towards(search.misfit, 16 * misfits[0], 5))
        flat = towards(search.flat_misfit, 16 * abs(change), 5)
        search.flat_misfit = mean(flat)
        lately, usual = 16 * ratio(search.misfit, flat + 64), search.usual_ratio
        is_odd = lately > min(usual + usual // 4 + usual // 8 + 128, 2048)
        is_settled, left = s.slots.visits[self.now.hour] > SETTLED_VISITS, search.checks_left
        if left:
            search.checks_left -= 1
            if self.checks < 2 * CHECKS_BACK or left % 4 in (1, 2):
                search.flat_total = min(search.flat_total + abs(change) // 4, SCORE_MAX)
                self._compare(misfits, left)
        elif search.adrift or (is_odd and is_settled):
            if not (search.adrift and self.is_told):
                search.checks_left = SEARCH_CYCLES * self.checks
            search.is_open = search.adrift and not self.is_told
            search.adrift = search.flat_total = search.shift = s.misfits[:] = 0
        search.is_lost = search.checks_left > 0 and (
            search.is_open or lately > max(LOST_MISFITS * usual, 1024)
        )
        search.failing = (search.failing + 1) * (is_odd and lately > 896)
        if search.failing > FAILING_CYCLES * self.checks:
            search.failing = 0
            self._start_over(is_harmful=lately > 2048)
        if s.slots.visits[self.now.hour] <= SETTLED_VISITS:
            search.usual_ratio = lately
        elif not (search.is_open and left):
            search.usual_ratio = min(usual + rounded(lately - usual, 9), DOUBT_MAX)

    def _compare(self, misfits, left):
        c, s, now, search = self.c, self.s, self.now, self.search
        shifts = np.arange(len(misfits))
        glance = np.gcd(max(self.apart // 2**c.week_shift, 1), c.cycle // 2**c.week_shift)
        is_scored = (shifts % glance == 0) | bool(search.is_open)
        totals = np.minimum(np.roll(s.misfits, -search.shift) + is_scored * misfits // 4, SCORE_MAX)
        s.misfits[:] = np.roll(totals, search.shift)
        slots = shifts * 2**c.week_shift
        best = shifts[is_scored][totals[is_scored].argmin()]
        on_time = totals[slots % c.cycle == 0].min()
        if not search.is_open:
            searched = SEARCH_CYCLES * self.checks - left
            shares = [
                share for cycles, share in CONVINCING_EIGHTHS if searched >= cycles * self.checks
            ]
            eighths = max(shares, default=0) + 2 * (
                left == 1 and (s.clock[0] == NO_CLOCK or now.offset > 0)
            )
            rival = (totals[0] if left == 1 else on_time) // 8 * eighths
            if totals[best] < min(rival, search.flat_total):
                search.is_open, search.checks_left = 1, SEARCH_CYCLES * self.checks
                s.misfits[:] = np.roll(s.misfits[::glance].repeat(glance), -(glance // 2))
            elif searched >= 2 * self.checks and totals[best] > totals[0] - totals[0] // 8:
                search.checks_left = 0
        least = totals[best]
        began_on_time = self.is_told and now.offset == slots[search.shift] * c.slot_ticks
        if began_on_time and least > s.misfits[0] // 4 * 3:
            least, best = 0, -search.shift % len(totals)
            search.checks_left *= not search.is_open
        if search.is_open and least < totals[0] - totals[0] // 32:
            now.has_shifted = 1
            search.shift = (search.shift + best) % len(totals)
            ticks, season = slots[best] * c.slot_ticks, c.season * c.slot_ticks
            now.moment = (now.moment + ticks) % season
            now.offset = (now.offset + ticks * self.is_told) % season

    def _start_over(self, is_harmful):
        s = self.s
        s.slots.visits[:] = np.minimum(s.slots.visits, 0 if is_harmful else RELEARNING_VISITS)
        if is_harmful:
            self.now.total = s.week[:] = 0
