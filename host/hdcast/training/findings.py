"""The part of the audit that only training can tell."""

from collections.abc import Iterator

import numpy as np

from hdcast.logs import Log
from hdcast.model import Model
from hdcast.model.times import describe_duration, describe_time
from hdcast.tables import listing
from hdcast.training.bounds import bounds_of
from hdcast.training.dataset import MOST_STEPS, Dataset
from hdcast.training.scales import running_median

METER_RISES = 0.8  # the share of a meter's changes that are rises, at least
RESET_RISES = 2  # a reset loses more than this many of the meter's large rises
SHOWN_SERIES = 3


def findings(log: Log, data: Dataset, model: Model) -> Iterator[str]:
    """`data` is what `model` was trained on."""
    if model.task != "forecast":
        return
    by_series = np.argsort(log.series, kind="stable")
    members = np.split(by_series, np.flatnonzero(np.diff(log.series[by_series])) + 1)
    resets = np.concatenate([own[find_resets(log.target[own])] for own in members])
    if len(resets):
        first = resets.min()
        place = (
            f"row {log.row[first] + 1:,}" if log.time is None else describe_time(log.time[first])
        )
        yield f"resets of a meter: {len(resets):,} (the first at {place})"
    bounds = list(_bounds(model, log.series_names or (log.target_name,)))
    if bounds:
        yield f"bounds found, kept until a reading passes them: {listing(bounds, SHOWN_SERIES)}"
    if model.period_ms and log.time is not None and not data.blueprint.averages:
        seen = min(len(log), MOST_STEPS)
        ignored = seen - np.count_nonzero(np.diff(data.entry, prepend=-1))
        if ignored > sum(np.count_nonzero(np.diff(log.time[own]) == 0) for own in members):
            yield (
                f"with a step every {describe_duration(model.period_ms)}, the model ignores "
                f"{ignored:,} of {seen:,} readings ({100 * ignored / seen:.3g}%); "
                "--every with --average uses them all"
            )


def find_resets(readings: np.ndarray) -> np.ndarray:
    """The places where a series that otherwise rises falls far, and stays down."""
    places = np.flatnonzero(np.isfinite(readings))
    if len(places) < 5:
        return places[:0]
    moves = np.diff(readings[places])
    rises = moves[moves > 0]
    if len(rises) <= METER_RISES * np.count_nonzero(moves):
        return places[:0]
    far = -RESET_RISES * np.quantile(rises, 0.9)
    lasting = np.diff(running_median(readings[places], 2))
    return places[1:][(moves < far) & (lasting < far)]


def _bounds(model: Model, names: tuple[str, ...]) -> Iterator[str]:
    for name, (floor, ceiling) in zip(names, bounds_of(model), strict=True):
        ends = {"at least": floor, "at most": ceiling}
        if told := [f"{side} {end:.6g}" for side, end in ends.items() if end is not None]:
            yield f"{name!r} is {' and '.join(told)}"
