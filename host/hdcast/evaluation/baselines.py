"""What a model has to beat: last value, seasonal naive, mean and ridge, with no look-ahead.

Everything here works on readings in the model's fixed-point units, as floats, so that series of
different sizes can share one ridge fit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.int64]

LAGS = 20
ENOUGH_TO_FIT = 200  # earlier rows with which ridge and the mean are fitted once, then frozen
_PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)
_BLOCK = 16_384
_HOUR = 3_600_000
_DAY = 24 * _HOUR
_USUAL_SEASONS = (7, 12, 24, 48, 52, 96, 144, 168, 288)


@dataclass(frozen=True)
class Cases:
    """Forecasts to make, in the order in which their readings arrive."""

    entry: Indexes  # the entry to predict
    origin: Indexes  # the last entry of its series that the forecast may use
    known: Indexes  # the last entry, of any series, that had arrived by then


class Timeline:
    """The entries that the kernel accepted, by series and by period."""

    def __init__(self, values: Floats, series: NDArray[np.int32], steps: Indexes) -> None:
        """`steps` holds the periods since the series' previous entry, or 0 for an ignored one."""
        self.values = values
        self._accepted = np.flatnonzero(steps > 0)
        self._order = self._accepted[np.argsort(series[self._accepted], kind="stable")]
        self._slots = np.cumsum(steps[self._order])
        self._position = np.zeros(len(values), np.int64)
        self._position[self._order] = np.arange(len(self._order))
        ordered = values[self._order]
        starts = np.diff(series[self._order], prepend=-1) != 0
        self._first = _latest(starts)
        self._filled = ordered[_latest(starts | ~np.isnan(ordered))]

    def cases(self, horizon: int) -> Cases:
        """Every entry for which a forecast `horizon` periods ahead was made after a reading.

        One period ahead, that is each entry but a series' first: after a gap, the kernel still
        predicts the reading that ends it.
        """
        here = np.arange(len(self._order))
        there = here - 1 if horizon == 1 else self._back(horizon)
        usable = (there >= self._first) & ~np.isnan(self._filled[there])
        if horizon > 1:
            usable &= self._slots[there] == self._slots - horizon
        positions = self._position[self._accepted]
        positions = positions[usable[positions]]
        entry, origin = self._order[positions], self._order[there[positions]]
        return Cases(entry, origin, entry - 1 if horizon == 1 else origin)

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
        there = self._back(lag)[here]
        found = np.where(there >= self._first[here], self._filled[there], np.nan)
        return np.where(np.isnan(found), fallback, found)

    def _back(self, lag: int) -> Indexes:
        return np.searchsorted(self._slots, self._slots - lag, side="right") - 1


def _latest(marks: NDArray[np.bool_]) -> Indexes:
    return np.maximum.accumulate(np.where(marks, np.arange(len(marks)), 0))


def seasons(period_ms: int | None) -> list[int]:
    """Season lengths, in periods, that are worth trying."""
    if period_ms is None:
        return list(_USUAL_SEASONS)
    spans = (_DAY, 7 * _DAY) if period_ms < _DAY else (7 * _DAY, 365 * _DAY)
    lengths = [round(span / period_ms) for span in spans]
    return [length for length in lengths if length > 1] or [1]


def hour_of_week(time: Indexes) -> Indexes:
    return time // _HOUR % (7 * 24)


def forecast_baselines(
    timeline: Timeline,
    cases: Cases,
    horizon: int,
    start: int,
    season_lengths: list[int],
    inputs: Callable[[Indexes], Floats],
    calendar: Indexes | None,
) -> dict[str, Floats]:
    """Each baseline's forecast for each case. `inputs` gives the other sensors at some entries."""
    actual, last = timeline.values[cases.entry], timeline.last(cases.origin)
    lags = [length * -(-horizon // length) for length in season_lengths]
    # Long seasons fall back on the shortest: on the last value, they would win by being absent.
    shortest = timeline.seasonal(cases, lags[0], last)
    seasonal = [shortest, *(timeline.seasonal(cases, lag, shortest) for lag in lags[1:])]

    def features(block: slice) -> Floats:
        base = last[block, None]
        earlier = [timeline.recent(cases.origin[block])[:, 1:]]
        earlier += [values[block, None] for values in seasonal]
        return np.hstack(
            [np.nan_to_num(np.hstack(earlier) - base), base, inputs(cases.origin[block])]
        )

    groups = None if calendar is None else calendar[cases.entry]
    return {
        "last value": last,
        "seasonal naive": _best_so_far(seasonal, actual, cases),
        "ridge": last + _expanding_ridge(features, groups, actual - last, cases, start),
    }


def regression_baselines(
    values: Floats, cases: Cases, start: int, inputs: Callable[[Indexes], Floats]
) -> dict[str, Floats]:
    """The mean and ridge for each row of a table, from the rows before it."""
    labelled = ~np.isnan(values)
    total, count = np.cumsum(np.nan_to_num(values)), np.cumsum(labelled)
    known = np.minimum(cases.known, _last_to_fit(values[cases.entry], cases, start))
    mean = np.where(count[known] > 0, total[known] / np.maximum(count[known], 1), np.nan)
    ridge = _expanding_ridge(
        lambda block: inputs(cases.entry[block]), None, values[cases.entry], cases, start
    )
    return {"mean": mean, "ridge": ridge}


def _best_so_far(candidates: list[Floats], actual: Floats, cases: Cases) -> Floats:
    """For each case, the candidate with the least squared error on the cases known by then."""
    settled = np.searchsorted(cases.entry, cases.known, side="right")
    best, least = candidates[0], np.full(len(actual), np.inf)
    for candidate in candidates:
        loss = np.concatenate([[0], np.cumsum(np.nan_to_num(candidate - actual) ** 2)])[settled]
        best, least = np.where(loss < least, candidate, best), np.minimum(loss, least)
    return best


def _last_to_fit(labels: Floats, cases: Cases, start: int) -> int:
    earlier = np.count_nonzero((cases.entry < start) & ~np.isnan(labels))
    return start - 1 if earlier >= ENOUGH_TO_FIT else np.iinfo(np.int64).max


def _expanding_ridge(
    features: Callable[[slice], Floats],
    groups: Indexes | None,
    labels: Floats,
    cases: Cases,
    start: int,
) -> Floats:
    """Predict the cases from entry `start` on, in blocks, each from a fit to what was known."""
    predictions = np.full(len(labels), np.nan)
    known = np.minimum.accumulate(cases.known[::-1])[::-1]
    last_to_fit = _last_to_fit(labels, cases, start)
    ridge = _Ridge(features(slice(0, 0)).shape[1], 0 if groups is None else 7 * 24)
    if groups is None:
        groups = np.zeros(len(labels), np.int64)
    fitted = 0
    for block in _blocks(int(np.searchsorted(cases.entry, start)), len(labels)):
        usable = int(np.searchsorted(cases.entry, min(known[block.start], last_to_fit), "right"))
        for lesson in _blocks(fitted, usable):
            ridge.learn(features(lesson), groups[lesson], labels[lesson])
        fitted = usable
        predictions[block] = ridge.predict(features(block), groups[block])
    return predictions


def _blocks(first: int, end: int) -> Iterator[slice]:
    """Blocks that each add about a tenth to what came before."""
    edges = [first]
    while edges[-1] < end:
        edges.append(min(end, edges[-1] + min(4 + edges[-1] // 10, _BLOCK)))
    return (slice(*pair) for pair in pairwise(edges))


class _Ridge:
    """Ridge regression from running sums, on standardized features and an offset for each group.

    It keeps a fit for each penalty, and predicts with the one that has done best on rows that it
    had not yet learned.
    """

    def __init__(self, features: int, groups: int) -> None:
        self._has_groups = groups > 0
        self._products = np.zeros((features + 2, features + 2))  # of [1, features, label]
        self._group_sums = np.zeros((max(groups, 1), features + 2))
        self._weights = np.zeros((features + 1, len(_PENALTIES)))
        self._offsets = np.zeros((max(groups, 1), len(_PENALTIES)))
        self._losses = np.zeros(len(_PENALTIES))

    def predict(self, features: Floats, groups: Indexes) -> Floats:
        return self._predict_all(features, groups)[:, self._losses.argmin()]

    def learn(self, features: Floats, groups: Indexes, labels: Floats) -> None:
        labelled = ~np.isnan(labels)
        if not labelled.any():
            return
        features, groups, labels = features[labelled], groups[labelled], labels[labelled, None]
        errors = self._predict_all(features, groups) - labels
        # Old blocks fade, or the large errors of the first small fits would decide for ever.
        self._losses = self._losses * 0.7 + (errors**2).sum(axis=0)
        table = np.hstack([np.ones_like(labels), features, labels])
        self._products += table.T @ table
        if self._has_groups:
            width = table.shape[1]
            cells = (groups[:, None] * width + np.arange(width)).ravel()
            sums = np.bincount(cells, table.ravel(), self._group_sums.size)
            self._group_sums += sums.reshape(-1, width)
        self._solve()

    def _predict_all(self, features: Floats, groups: Indexes) -> Floats:
        return self._weights[0] + features @ self._weights[1:] + self._offsets[groups]

    def _solve(self) -> None:
        count = self._products[0, 0]
        variance = np.diag(self._products)[:-1] / count - (self._products[0, :-1] / count) ** 2
        variance = np.maximum(variance, 1e-3)
        variance[0] = 0  # the intercept goes free
        for index, penalty in enumerate(_PENALTIES):
            # The groups' block of the normal equations is diagonal, so it is eliminated first.
            shrunk = self._group_sums / (self._group_sums[:, :1] + penalty)
            products = self._products - self._group_sums.T @ shrunk
            system = products[:-1, :-1] + np.diag(penalty * variance)
            weights = np.linalg.solve(system, products[:-1, -1])
            self._weights[:, index] = weights
            self._offsets[:, index] = shrunk[:, -1] - shrunk[:, :-1] @ weights
