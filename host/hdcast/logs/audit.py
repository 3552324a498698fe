"""The account of what was found in a log and done with it."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from hdcast.logs.names import listed
from hdcast.logs.plan import Plan
from hdcast.logs.tables import Table
from hdcast.logs.timeline import (
    Times,
    describe_duration,
    describe_time,
    find_period,
    steps_within_series,
)

_COUNTED = {
    "event": "event rows without a reading, skipped",
    "timeless": "rows without a readable time, skipped",
    "nameless": "rows without a series name, skipped",
    "other series": "rows of other series, skipped",
    "totals": "rows of totals, skipped",
    "overfull": "rows with more cells than the header, read as missing",
    "out of order": "steps back in time, sorted",
    "late": "steps back in time, left in the order of arrival",
    "clock back": "hours repeated as daylight saving ended, kept in order",
    "repeat": "repeated stamps, of which the model uses the first",
    "early": "readings under half a period after the one before",
    "missing": "missing readings",
}
_CLOCKS = {
    "epoch": "counted from 1970",
    "serial": "spreadsheet days",
    "time of day": "times of day without a date",
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
}


class Audit:
    def __init__(self, table: Table, plan: Plan) -> None:
        self.table, self.plan = table, plan
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.unreadable: Counter[str] = Counter()
        self.period_ms: int | None = None
        self._span: list[int] = []
        self._longest_gap = 0
        self._last_time: dict[int, int] = {}

    def add_times(self, true: Times, wall: Times, series: NDArray[np.int32]) -> None:
        if not len(true):
            return
        ends = [*self._span, int(wall.min()), int(wall.max())]
        self._span = [min(ends), max(ends)]
        true = np.concatenate([np.fromiter(self._last_time.values(), np.int64), true])
        series = np.concatenate([np.fromiter(self._last_time, np.int32), series])
        last = np.zeros(series.max() + 1, np.intp)
        np.maximum.at(last, series, np.arange(len(series)))
        self._last_time = dict(zip(series[last].tolist(), true[last].tolist(), strict=True))
        steps = steps_within_series(true, series)
        self.counts["repeat"] += int((steps == 0).sum())
        self.counts["late"] += int((steps < 0).sum())
        self.period_ms = self.period_ms or find_period(steps)
        if self.period_ms:
            gaps = steps[steps >= 1.5 * self.period_ms]
            self.counts["gap"] += len(gaps)
            self.counts["early"] += int(((steps > 0) & (steps < self.period_ms / 2)).sum())
            self._longest_gap = int(gaps.max(initial=self._longest_gap))

    def lines(self, rows: int, series: int) -> list[str]:
        plan = self.plan
        lines = [f"{rows:,} rows" + (f", {series:,} series" if series > 1 else "")]
        if plan.series and plan.only is None:
            lines[0] += f" named by {listed(plan.series)}"
        lines += self._time_lines() + self.table.notes + plan.notes
        if plan.spelling.decimal == ",":
            lines.append("decimal commas")
        if self.counts["newest first"]:
            lines.append("newest rows first, read in reverse")
        ignored = self.table.ignored_lines
        lines += [f"{kind} lines, ignored: {count:,}" for kind, count in ignored.items() if count]
        for kind, text in _COUNTED.items():
            if self.counts[kind]:
                lines.append(f"{text}: {self.counts[kind]:,}{self._example(kind)}")
        if self.counts["gap"]:
            longest = describe_duration(self._longest_gap)
            lines.append(f"gaps: {self.counts['gap']:,} (the longest {longest})")
        for column, count in self.unreadable.items():
            lines.append(
                f"unreadable cells in {column}, read as missing: {count:,}{self._example(column)}"
            )
        return lines

    def _example(self, key: str) -> str:
        return f" (such as {listed([self.examples[key]])})" if key in self.examples else ""

    def _time_lines(self) -> list[str]:
        clock = self.plan.clock
        if clock is None:
            return ["no time column: rows are evenly spaced"] if self.plan.request.timed else []
        line = f"time from {listed(clock.columns)}"
        if how := _CLOCKS.get(clock.order or clock.kind):
            line += f" ({how})"
        elif self.plan.request.time_unit:
            line += f" (counted in {clock.kind})"
        if self._span and not clock.restarts:
            line += f", {describe_time(self._span[0])} to {describe_time(self._span[1])}"
        if self.period_ms:
            line += f", every {describe_duration(self.period_ms)}"
        if clock.timezone:
            line += f", local time in {clock.timezone}"
        elif self.counts["utc"]:
            line += ", in UTC (--timezone gives local hours)"
        return [line]
