"""A log's readings by series and period, and the forecasts that can be scored on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.int64]

LAGS = 20
_SERIES_APART = 1 << 44  # periods, so that no horizon or season reaches into another series
GOLDEN_SHARE = 0.6180339887  # its multiples spread most evenly around a circle


@dataclass(frozen=True)
class Cases:
    """Forecasts to make, in the order in which their readings arrive."""

    entry: Indexes  # the entry to predict
    origin: Indexes  # the last entry of its series that the forecast may use
    known: Indexes  # the last entry, of any series, that had arrived by then

    def take(self, chosen: NDArray[np.bool_]) -> "Cases":
        return Cases(self.entry[chosen], self.origin[chosen], self.known[chosen])


class Timeline:
    """The entries that the kernel accepted, by series and by period."""

    def __init__(self, values: Floats, series: NDArray[np.int32], steps: Indexes) -> None:
        """`steps` holds the periods since the series' previous entry, or 0 for an ignored one."""
        self.values = values
        self.accepted = np.flatnonzero(steps > 0)
        self._order = self.accepted[np.argsort(series[self.accepted], kind="stable")]
        self._position = np.zeros(len(values), np.int64)
        self._position[self._order] = np.arange(len(self._order))
        starts = np.diff(series[self._order], prepend=-1) != 0
        self._slots = np.cumsum(np.where(starts, _SERIES_APART, steps[self._order]))
        ordered = values[self._order]
        self._first = _latest(starts)
        self._filled = ordered[_latest(starts | ~np.isnan(ordered))]

    def origins(self) -> Indexes:
        """The entries after which there is a forecast, as their series has had a reading."""
        return self.accepted[~np.isnan(self.last(self.accepted))]

    def cases(self, horizon: int, origins: Indexes | None = None) -> Cases:
        """The origins that have an entry `horizon` periods later.

        One period ahead any next entry will do: after a gap, the kernel still predicts the
        reading that ends it.
        """
        origins = self.origins() if origins is None else origins
        here = self._position[origins]
        if horizon == 1:
            there = np.minimum(here + 1, len(self._order) - 1)
            usable = (there > here) & (self._first[there] == self._first[here])
        else:
            there = self._at_or_before(here, horizon)
            usable = self._slots[there] == self._slots[here] + horizon
        entry, origin = self._order[there[usable]], origins[usable]
        by_arrival = np.argsort(entry, kind="stable")
        entry, origin = entry[by_arrival], origin[by_arrival]
        return Cases(entry, origin, entry - 1 if horizon == 1 else origin)

    def reach(self, origins: Indexes, horizon: int) -> Indexes:
        """The last entry within `horizon` periods of each origin."""
        return self._order[self._at_or_before(self._position[origins], horizon)]

    def around(self, origin: int, back: int, ahead: int) -> tuple[Indexes, Indexes]:
        """The entries of an origin's series near it, and how many periods after it each lies."""
        slot = self._slots[self._position[origin]]
        near = slice(*np.searchsorted(self._slots, [slot - back, slot + ahead + 1]))
        return self._order[near], self._slots[near] - slot

    def last(self, entries: Indexes) -> Floats:
        """The latest reading up to each entry."""
        return self._filled[self._position[entries]]

    def recent(self, entries: Indexes) -> Floats:
        """The LAGS latest readings up to each entry, newest first; NaN before any reading."""
        here = self._position[entries, None]
        return self._filled[np.maximum(here - np.arange(LAGS), self._first[here])]

    def seasonal(self, cases: Cases, lag: int, fallback: Floats) -> Floats:
        """The reading `lag` periods before each case, or its fallback if there was none yet."""
        here = self._position[cases.entry]
        there = self._at_or_before(here, -lag)
        found = np.where(there >= self._first[here], self._filled[there], np.nan)
        return np.where(np.isnan(found), fallback, found)

    def _at_or_before(self, positions: Indexes, periods: int) -> Indexes:
        return np.searchsorted(self._slots, self._slots[positions] + periods, side="right") - 1


def spread_sample(entries: Indexes, most: int) -> Indexes:
    """At most `most` of them, evenly spread but in step with no rhythm or order of series."""
    if len(entries) <= most:
        return entries
    edges = np.arange(most + 1) * len(entries) // most
    return entries[
        edges[:-1] + (np.arange(most) * GOLDEN_SHARE % 1 * np.diff(edges)).astype(np.int64)
    ]


def _latest(marks: NDArray[np.bool_]) -> Indexes:
    return np.maximum.accumulate(np.where(marks, np.arange(len(marks)), 0))
