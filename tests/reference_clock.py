"""The clock and the averaging of `reference.Reference`, by plain division."""

from hdcast_firmware.kernel.frame import (
    IS_GAP,
    IS_MISSING,
    LIMIT,
    LOWEST,
    MISSING,
    MOST_AVERAGED,
    NO_CLOCK,
    TIME_WRAP,
)


def word(value):
    return min(max(int(value), LOWEST), LIMIT)


def apart(time, earlier):
    return (int(time) - int(earlier) + TIME_WRAP // 2) % TIME_WRAP - TIME_WRAP // 2


class Clock:
    def __init__(self, c, s):
        self.c, self.s, self.hour = c, s, 3600 * c.ticks_per_second

    def move(self, ticks):
        if self.s.clock[0] != NO_CLOCK:
            self.s.clock[0] = (self.s.clock[0] + ticks) % TIME_WRAP

    def steps(self):
        """The reading of each period that now ends, the last of which is live."""
        self.s.periods[0] = 0
        readings = self._averaged() if self.c.averages else self._sampled()
        self.s.periods[0] += len(readings)
        return readings

    def _restart(self):
        self.s.status[0] |= IS_GAP
        self.s.replaced[0] = self.s.periods[0] = self.c.longest_gap

    def _sampled(self):
        c, s = self.c, self.s
        passed = self._passed()
        late = int(s.since[0]) + passed - c.period
        if late < -c.earliness:
            s.since[0] = word(late + c.period)
            return []
        skipped, keeps_grid = 0, late < 0 < s.since[0]
        if 2 * late > c.period:
            s.status[0] |= IS_GAP
            skipped = -((c.period // 2 - late) // c.period)
            if skipped >= c.longest_gap or late > LIMIT:
                skipped = 0
                if s.gaps[0] < 30:
                    self._restart()
            s.gaps[0] = min(s.gaps[0] + 10, 30)
        else:
            s.gaps[0] = max(s.gaps[0] - 1, 0)
        s.since[0] = late if keeps_grid else 0
        self.move(word(late - skipped * c.period - s.since[0]))
        return [MISSING] * skipped + [int(s.reading[0])]

    def _averaged(self):
        c, s = self.c, self.s
        passed = self._passed()
        into, closed = int(s.since[0]) + passed - c.period, []
        if into >= c.period:
            count, rest = divmod(min(into, 2**30 - 1), c.period)
            closed = [self._close()] + [MISSING] * (min(count, c.longest_gap) - 1)
            s.status[0] |= IS_GAP * (count > 1)
            if count >= c.longest_gap:
                self._restart()
                self.move(word(into - rest))
                closed = []
            into = rest
        if s.reading[0] != MISSING and into >= 0:
            if s.mean_count[0] == 0:
                s.mean[0], s.mean_rest[0] = s.reading[0], 0
            s.mean_count[0] = min(s.mean_count[0] + 1, MOST_AVERAGED)
            excess = min(s.reading[0] - s.mean[0] + s.mean_rest[0], 2**30 - 1)
            change, s.mean_rest[0] = divmod(excess, s.mean_count[0])
            s.mean[0] = word(s.mean[0] + change)
        expected, s.last_passed[0] = min(passed, s.last_passed[0]), min(passed, c.pace)
        if into + expected >= c.period:
            closed.append(self._close())
            into -= c.period
        if closed:
            s.status[0] = s.status[0] & ~IS_MISSING | IS_MISSING * (closed[-1] == MISSING)
        s.since[0], s.reading[0] = word(into + c.period), MISSING
        return closed

    def _close(self):
        mean = int(self.s.mean[0]) if self.s.mean_count[0] else MISSING
        self.s.mean_count[0] = 0
        return mean

    def _passed(self):
        c, s = self.c, self.s
        stamp = int(s.stamp[0])
        if s.time[0] == MISSING:
            passed = c.pace if c.averages else c.period
            s.since[0] *= bool(c.averages)
            s.stamp[0] = NO_CLOCK if stamp == NO_CLOCK else (stamp + passed) % TIME_WRAP
            return passed
        time = s.stamp[0] = min(max(int(s.time[0]), 0), TIME_WRAP - 1)
        moved, is_unset = apart(time, stamp), self._is_unset(time)
        if stamp == NO_CLOCK:
            s.unsure[0] = is_unset
            self._adopt(time)
        elif not s.unsure[0]:
            return self._passed_while_sure(stamp, moved, is_unset)
        elif 0 < moved < min(c.earliness, max(c.period // 64, 5 * c.ticks_per_second)):
            s.stamp[0] = stamp
        elif 0 < moved <= 2 * c.period:
            s.unsure[0] = 0
            if not is_unset:
                self._adopt(time)
        return c.pace

    def _passed_while_sure(self, stamp, moved, is_unset):
        c, s = self.c, self.s
        outage = min(40 * 24 * self.hour, TIME_WRAP // 7)
        if 0 < moved <= max(outage, 2 * c.longest_gap * c.period):
            s.stalled[0] = 0
            return moved
        if c.period < self.hour and c.pace // 2 <= moved + self.hour <= 3 * c.pace // 2:
            self.move(-self.hour)
            return moved + self.hour
        patience = min(c.most_repeats * c.pace, TIME_WRAP // 4)
        s.stalled[0] += c.pace
        if s.stalled[0] <= patience and -patience <= moved <= 0 and not (moved and is_unset):
            s.stamp[0] = stamp
            return 0
        passed, s.stalled[0], s.unsure[0] = int(s.stalled[0]), 0, 1
        return passed

    def _is_unset(self, time):
        rate = self.c.ticks_per_second
        uptime = min(max(3 * self.c.period, {1: 3600, 1000: 60_000}[rate]), TIME_WRAP // 64)
        boots = (days * 86_400 * rate % TIME_WRAP for days in (0, 10_957, 18_628))
        return any(0 <= time - boot <= uptime for boot in boots)

    def _adopt(self, time):
        c, s = self.c, self.s
        since = c.period + (time % c.period if c.averages else 0)
        far = max(c.longest_gap * c.period, self.hour + 2 * c.period)
        if s.clock[0] != NO_CLOCK and abs(apart(time - since, s.clock[0])) > far:
            self._restart()
            if c.averages:
                s.mean_count[0] = 0
        s.clock[0], s.since[0] = (time - since) % TIME_WRAP, since - c.pace
