"""Errors summed by method, series and horizon, and the scores that follow from the sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hdcast.evaluation.timeline import Floats, Indexes

FROZEN_MODEL = "hdcast, frozen"
LEARNING_MODEL = "hdcast, learning"
MODES = (LEARNING_MODEL, FROZEN_MODEL)
BASELINES = ("last value", "seasonal naive", "mean", "ridge")
TOTAL = -1  # the column of a sheet that follows the horizons'
LARGEST = 1e100  # of a reading or an error in fixed-point steps, so that squares stay finite
_MOST_RATIO = 1000.0  # so that one exact or hopeless series cannot decide a geometric mean


@dataclass(frozen=True)
class Score:
    method: str
    horizon: int | None  # None for all horizons together, of which each counts alike
    rows: int
    rmse: float
    mae: float
    coverage: float | None  # the share of readings inside the interval


@dataclass(frozen=True, eq=False)
class Sheet:
    """Scores with a row for each method, and a column for each horizon and for their TOTAL.

    NaN stands where a method gave no forecast or no interval.
    """

    name: str
    methods: list[str]
    horizons: list[int]
    rows: Indexes
    rmse: Floats
    mae: Floats
    coverage: Floats
    relative_to: str | None = None  # the method whose errors these are multiples of

    def scores(self, columns: Sequence[int] | None = None) -> list[Score]:
        found = []
        for column in range(len(self.horizons)) if columns is None else columns:
            horizon = None if column == TOTAL else self.horizons[column]
            cells = (each[:, column].tolist() for each in (self.rmse, self.mae, self.coverage))
            for method, rmse, mae, inside in zip(self.methods, *cells, strict=True):
                if not np.isnan(rmse):
                    coverage = None if np.isnan(inside) else inside
                    found.append(
                        Score(method, horizon, int(self.rows[column]), rmse, mae, coverage)
                    )
        return found

    def errors(self, method: str) -> Floats:
        return self.rmse[self.methods.index(method)]

    def best_baseline(self, column: int) -> str:
        baselines = [method for method in self.methods if method in BASELINES]
        return min(baselines, key=lambda method: self.errors(method)[column])

    def ratios(self, method: str) -> Floats:
        """For each column, the method's RMSE over the best baseline's. A tie gives 1."""
        own = self.errors(method)
        best = self.rmse[[each in BASELINES for each in self.methods]].min(axis=0)
        with np.errstate(all="ignore"):
            return np.where(own == best, 1.0, own / best)

    def few_columns(self, period_ms: int | None) -> list[int]:
        """The first and last horizons, and up to three round ones between."""
        last = self.horizons[-1]
        hour = 3_600_000 // period_ms if period_ms and not 3_600_000 % period_ms else 0
        whole = [step for step in (24 * hour, hour) if 0 < 4 * step <= last] or [1]
        wanted = [max(last // share // whole[0], 1) * whole[0] for share in (8, 4, 2)]
        places = np.searchsorted(self.horizons, [1, *wanted, last]).tolist()
        return list(range(len(self.horizons))) if len(self.horizons) <= 5 else sorted(set(places))


class Tally:
    """Every method is scored on the same readings. Sums are in each series' fixed-point steps."""

    def __init__(
        self, methods: Sequence[str], names: Sequence[str], units: Floats, horizon: int
    ) -> None:
        self.methods, self.names, self._units = list(methods), list(names), units
        self._rows = np.zeros((len(names), horizon), np.int64)
        # Of squared errors, absolute errors, and readings inside the interval.
        self._sums = np.full((3, len(methods), len(names), horizon), np.nan)

    def add(
        self, horizon: int, series: NDArray[np.int32], actual: Floats, bands: Mapping[str, Floats]
    ) -> Floats:
        """A band has a column of forecasts, then low and high if the method gives intervals.

        Returns the learning model's squared errors, with NaN for readings that were left out.
        """
        common = np.isfinite(actual)
        for band in bands.values():
            common &= np.isfinite(band[:, 0])
        squared = np.full(len(actual), np.nan)
        scored = slice(None) if common.all() else common
        series, actual, count = series[scored], actual[scored], len(self.names)
        units = self._units[series]
        self._rows[:, horizon - 1] = np.bincount(series, minlength=count)
        for method, band in bands.items():
            forecast, *ends = band[scored].T
            with np.errstate(over="ignore"):
                errors = np.minimum(np.abs(forecast - actual) / units, LARGEST)
            parts = [errors**2, errors]
            if ends and np.isfinite(ends[0]).any():
                parts.append((ends[0] <= actual) & (actual <= ends[1]))
            sums = self._sums[:, self.methods.index(method), :, horizon - 1]
            for total, part in zip(sums, parts, strict=False):
                total[:] = np.bincount(series, part, count)
            if method == LEARNING_MODEL:
                squared[scored] = parts[0]
        return squared

    def scored_series(self) -> list[int]:
        return np.flatnonzero(self._rows.any(axis=1)).tolist()

    def sheet(self, series: int) -> Sheet:
        """Of one series, in its own units."""
        unit = self._units[series]
        return self._sheet(self.names[series], self._rows[series], self._sums[:, :, series], unit)

    def pooled(self, name: str) -> Sheet:
        """Of all series as if they were one, which suits those that share a unit."""
        unit = self._units.max()
        weights = (self._units / unit) ** np.array([2, 1, 0])[:, None]
        sums = np.einsum("pmsh,ps->pmh", self._sums, weights)
        return self._sheet(name, self._rows.sum(axis=0), sums, unit)

    def relative(self, pooled: Sheet, sheets: Sequence[Sheet]) -> Sheet:
        """The geometric mean over series of each error as a multiple of the first baseline's.

        It has no unit. A series on which that baseline is exact, such as a dead one, is left out.
        """
        reference = next(at for at, method in enumerate(self.methods) if method in BASELINES)
        logs, counts = np.zeros((2, 2, *pooled.rmse.shape))
        for sheet in sheets:
            columns = [*np.searchsorted(pooled.horizons, sheet.horizons), TOTAL]
            errors = np.array([sheet.rmse, sheet.mae])
            usable = errors[:, reference, None] > 0
            ratios = errors / np.where(usable, errors[:, reference, None], 1)
            logs[..., columns] += usable * np.log(ratios.clip(1 / _MOST_RATIO, _MOST_RATIO))
            counts[..., columns] += usable
        if not counts.any():
            return pooled
        rmse, mae = np.exp(logs / np.maximum(counts, 1))
        shared = pooled.name, self.methods, pooled.horizons, pooled.rows
        return Sheet(*shared, rmse, mae, pooled.coverage, self.methods[reference])

    def _sheet(self, name: str, rows: Indexes, sums: Floats, unit: float) -> Sheet:
        scored = np.flatnonzero(rows)
        means = sums[..., scored] / rows[scored]
        squared, absolute, inside = np.concatenate([means, means.mean(-1, keepdims=True)], -1)
        horizons, rows = (scored + 1).tolist(), np.append(rows[scored], rows.sum())
        return Sheet(
            name, self.methods, horizons, rows, np.sqrt(squared) * unit, absolute * unit, inside
        )
