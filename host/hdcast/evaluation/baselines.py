"""What a model has to beat: last value, seasonal naive, mean and ridge, with no look-ahead.

Everything here works on readings in the model's fixed-point units, as floats, so that series of
different sizes can share one ridge fit.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from hdcast.evaluation.timeline import Cases, Floats, Indexes, Timeline
from hdcast.model.times import DAY_MS, HOUR_MS

ENOUGH_TO_FIT = 200  # earlier rows with which ridge and the mean are fitted once, then frozen
USUAL_GROWTH = 0.1  # the share by which ridge's rows grow from one fit to the next
_PENALTIES = np.array([0.1, 1.0, 10.0, 100.0, 1000.0])
_BLOCK = 16_384
_USUAL_SEASONS = (7, 12, 24, 48, 52, 96, 144, 168, 288)


def seasons(period_ms: int | None) -> list[int]:
    """Season lengths, in periods, that are worth trying."""
    if period_ms is None:
        return list(_USUAL_SEASONS)
    spans = (DAY_MS, 7 * DAY_MS) if period_ms < DAY_MS else (7 * DAY_MS, 365 * DAY_MS)
    lengths = [round(span / period_ms) for span in spans]
    return [length for length in lengths if length > 1] or [1]


def hour_of_week(time: Indexes) -> Indexes:
    return time // HOUR_MS % (7 * 24)


def forecast_baselines(
    timeline: Timeline,
    cases: Cases,
    horizon: int,
    start: int,
    season_lengths: list[int],
    inputs: Callable[[Indexes], Floats],
    calendar: Indexes | None,
    growth: float = USUAL_GROWTH,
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
        moves = np.hstack(earlier) - base
        moves[np.isnan(moves)] = 0
        return np.hstack([moves, base, inputs(cases.origin[block])])

    groups = None if calendar is None else calendar[cases.entry]
    return {
        "last value": last,
        "seasonal naive": _best_so_far(seasonal, actual, cases),
        "ridge": last + _expanding_ridge(features, groups, actual - last, cases, start, growth),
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
    growth: float = USUAL_GROWTH,
) -> Floats:
    """Predict the cases from entry `start` on, in blocks, each from a fit to what was known."""
    predictions = np.full(len(labels), np.nan)
    known = np.minimum.accumulate(cases.known[::-1])[::-1]
    last_to_fit = _last_to_fit(labels, cases, start)
    ridge = _Ridge(features(slice(0, 0)).shape[1], 0 if groups is None else 7 * 24)
    if groups is None:
        groups = np.zeros(len(labels), np.int64)
    fitted, first = 0, int(np.searchsorted(cases.entry, start))
    for block in _blocks(first, len(labels), growth):
        usable = int(np.searchsorted(cases.entry, min(known[block.start], last_to_fit), "right"))
        for lesson in _blocks(fitted, usable, growth):
            ridge.learn(features(lesson), groups[lesson], labels[lesson])
        fitted = usable
        predictions[block] = ridge.predict(features(block), groups[block])
    return predictions


def _blocks(first: int, end: int, growth: float) -> Iterator[slice]:
    """Blocks that each add about the share `growth` to what came before."""
    edges = [first]
    while edges[-1] < end:
        size = int(4 * (growth / USUAL_GROWTH) ** 2 + edges[-1] * growth)
        edges.append(min(end, edges[-1] + min(size, _BLOCK)))
    return (slice(*pair) for pair in pairwise(edges))


class _Ridge:
    """Ridge regression from running sums, on standardized features and an offset for each group.

    It keeps a fit for each penalty, and predicts with the one that has done best on rows that it
    had not yet learned.
    """

    def __init__(self, features: int, groups: int) -> None:
        self._has_groups = groups > 0
        # Sums are of distances from the first row. Of a meter's raw readings, rounding would
        # swallow the variance, and with it the penalty that keeps the equations solvable.
        self._first_row = np.zeros(features)
        self._products = np.zeros((features + 2, features + 2))  # of [1, features, label]
        self._group_sums = np.zeros((groups, features + 2))
        self._weights = np.zeros((features + 1, len(_PENALTIES)))
        self._offsets = np.zeros((max(groups, 1), len(_PENALTIES)))
        self._losses = np.zeros(len(_PENALTIES))

    def predict(self, features: Floats, groups: Indexes) -> Floats:
        best = self._losses.argmin()
        return self._predict(features - self._first_row, groups, best)

    def learn(self, features: Floats, groups: Indexes, labels: Floats) -> None:
        labelled = ~np.isnan(labels)
        if not labelled.any():
            return
        if not labelled.all():
            features, groups, labels = features[labelled], groups[labelled], labels[labelled]
        if not self._products[0, 0]:
            self._first_row = features[0]
        table = np.empty((len(labels), len(self._products)))
        table[:, 0], table[:, 1:-1], table[:, -1] = 1, features - self._first_row, labels
        errors = self._predict(table[:, 1:-1], groups, slice(None)) - labels[:, None]
        # Old blocks fade, or the large errors of the first small fits would decide for ever.
        self._losses = self._losses * 0.7 + np.einsum("ij,ij->j", errors, errors)
        self._products += table.T @ table
        if self._has_groups:
            width = table.shape[1]
            cells = (groups[:, None] * width + np.arange(width)).ravel()
            sums = np.bincount(cells, table.ravel(), self._group_sums.size)
            self._group_sums += sums.reshape(-1, width)
        self._solve()

    def _predict(self, centred: Floats, groups: Indexes, fits: np.intp | slice) -> Floats:
        weights = self._weights[:, fits]
        return weights[0] + centred @ weights[1:] + self._offsets[groups, fits]

    def _solve(self) -> None:
        count, penalties = self._products[0, 0], _PENALTIES[:, None, None]
        variance = np.diag(self._products)[:-1] / count - (self._products[0, :-1] / count) ** 2
        variance = np.maximum(variance, 1e-3)
        variance[0] = 0  # the intercept goes free
        # The groups' block of the normal equations is diagonal, so it is eliminated first.
        shrunk = self._group_sums / (self._group_sums[:, :1] + penalties)
        products = self._products - self._group_sums.T @ shrunk
        systems = products[:, :-1, :-1] + penalties * np.diag(variance)
        # With a diagonal of ones, features may differ in size by any factor.
        sizes = np.sqrt(np.diagonal(systems, axis1=1, axis2=2))[:, :, None]
        scaled = systems / sizes / sizes.swapaxes(1, 2)
        weights = np.linalg.solve(scaled, products[:, :-1, -1:] / sizes) / sizes
        self._weights = weights[:, :, 0].T
        if self._has_groups:
            self._offsets = (shrunk[:, :, -1:] - shrunk[:, :, :-1] @ weights)[:, :, 0].T
