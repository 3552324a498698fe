"""The account of what was found in a log and done with it."""

from collections import Counter
from typing import Any

import numpy as np

from hdcast.logs.timeline import find_period, steps_within_series
from hdcast.model.times import describe_duration, describe_time


class Audit:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.counts: Counter[str] = Counter()
        self.unused_rows = 0
        self.period_ms: int | None = None
        self._examples: dict[str, str] = {}
        self._span: list[int] = []
        self._longest_gap = 0
        self._latest = np.zeros(0, np.int64)  # by series

    def count(self, what: str, number: Any, example: object = None, unused: bool = False) -> None:
        self.counts[what] += int(number)
        self.unused_rows += int(number) * unused
        if example is not None:
            self._examples.setdefault(what, f" (such as {str(example)[:80]!r})")

    def add_times(self, wall: np.ndarray, true: np.ndarray, series: np.ndarray) -> None:
        ends = [*self._span, int(wall.min()), int(wall.max())]
        self._span = [min(ends), max(ends)]
        series = np.concatenate([np.arange(len(self._latest), dtype=np.int32), series])
        true = np.concatenate([self._latest, true])
        self._latest = np.zeros(series.max() + 1, np.int64)
        self._latest[series] = true
        steps = steps_within_series(true, series)
        self.count("steps back in time, left in the order of arrival", (steps < 0).sum())
        repeats = (steps == 0).sum()
        self.count("repeated stamps, of which the model uses the first", repeats, unused=True)
        self.period_ms = self.period_ms or find_period(steps)
        if self.period_ms:
            early = ((steps > 0) & (steps < self.period_ms / 2)).sum()
            self.count("readings under half a period after the one before", early)
            gaps = steps[steps >= 1.5 * self.period_ms]
            self.count("gaps", len(gaps))
            self._longest_gap = int(gaps.max(initial=self._longest_gap))
            self._examples["gaps"] = f" (the longest {describe_duration(self._longest_gap)})"

    def timing(self, dated: bool) -> str:
        span = ", " + " to ".join(map(describe_time, self._span)) if dated and self._span else ""
        return span + (f", every {describe_duration(self.period_ms)}" if self.period_ms else "")

    def lines(self, rows: int) -> list[str]:
        lines = [f"{k}: {n:,}{self._examples.get(k, '')}" for k, n in self.counts.items() if n]
        if unused := self.unused_rows:
            lines.append(f"rows that the model ignores: {unused:,} ({100 * unused / rows:.3g}%)")
        return self.notes + lines
