"""The order and the spacing of stamps."""

from collections import Counter

import numpy as np

from hdcast.model.times import DAY_MS, HOUR_MS, MONTH_MS

_ROUND_PERIODS = [n * unit for unit in (1, 1000, 60_000) for n in (1, 2, 5, 10, 15, 20, 30)]
_ROUND_PERIODS += [50, 100, 200, 250, 500, *(n * HOUR_MS for n in (1, 2, 3, 4, 6, 8, 12, 24, 168))]


def steps_within_series(time: np.ndarray, series: np.ndarray) -> np.ndarray:
    if not series.any():
        return np.diff(time)
    grouped = np.argsort(series.astype(np.uint16), kind="stable")  # a radix sort
    return np.diff(time[grouped])[np.diff(series[grouped]) == 0]


def time_order(
    true: np.ndarray, series: np.ndarray, local: bool, counts: Counter[str]
) -> np.ndarray | None:
    """The indexes that sort the rows, or None if they are sorted. `local` times lack a zone."""
    if (np.diff(true) >= 0).all():
        return None
    rows, steps = np.arange(len(true)), steps_within_series(true, series)
    if (steps < 0).sum() > 9 * (steps > 0).sum():
        rows = rows[::-1]
        counts["rows read in reverse, as the newest came first"] = len(rows)
    key = _unfolded(true[rows], series[rows], counts) if local else true[rows]
    counts["steps back in time, sorted"] += int((steps_within_series(key, series[rows]) < 0).sum())
    order = rows[np.argsort(key, kind="stable")]
    return None if (np.diff(order) == 1).all() else order


def _unfolded(wall: np.ndarray, series: np.ndarray, counts: Counter[str]) -> np.ndarray:
    """Sort keys that keep an hour's second run, as daylight saving ends, after its first."""
    rows = np.argsort(series.astype(np.uint16), kind="stable")
    key, hour = wall[rows], wall[rows] // HOUR_MS
    # A run is one series' rows of one hour, next to each other: downloads that overlap are not.
    runs = np.cumsum(np.r_[0, (np.diff(hour) != 0) | (np.diff(series[rows]) != 0)])
    last = np.flatnonzero((np.diff(key) < -0.45 * HOUR_MS) & (np.diff(runs) == 0))
    month = key[last].view("M8[ms]").astype("M8[M]").view(np.int64) % 12 + 1
    # Clocks go back between 23:00 on a Saturday and 04:00, in the autumn of either hemisphere.
    sunday_night = (hour[last] + 1 - 3 * 24) % 168 < 5
    for at in last[sunday_night & np.isin(month, (3, 4, 9, 10, 11))]:
        second_run = slice(at + 1, np.searchsorted(runs, runs[at], "right"))
        key[second_run] = np.maximum(key[second_run], key[at])
        counts["hours repeated as daylight saving ended, kept in order"] += 1
    return key[np.argsort(rows, kind="stable")]


def find_period(steps: np.ndarray) -> int | None:
    """The commonest step between readings, with jitter averaged out."""
    if not len(steps := steps[steps > 0]):
        return None
    steps = np.sort(steps[:: len(steps) // 100_003 + 1])
    near = np.searchsorted(steps, steps * 1.25, "right") - np.searchsorted(steps, steps * 0.8)
    commonest = steps[np.argmax(near)]
    for _ in range(2):
        usual = steps[(steps > commonest * 0.55) & (steps < commonest * 1.45)]
        commonest = usual[len(usual) // 2]
    mean = float(usual.mean())
    months = round(mean / MONTH_MS)
    uneven = np.ptp(usual) > 2 * HOUR_MS or months % 12 == 0
    if months and uneven and abs(mean - months * MONTH_MS) < (1.6 if np.ptp(usual) else 1) * DAY_MS:
        return months * MONTH_MS
    if (usual == commonest).mean() > 0.5:
        return int(commonest)
    nearest = min(_ROUND_PERIODS, key=lambda period: abs(period - mean))
    error = 0.02 * mean + 2 * usual.std() / np.sqrt(len(usual))
    return nearest if abs(nearest - mean) <= error else round(mean)
