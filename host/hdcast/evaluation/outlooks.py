"""Whole forecasts from one origin, with the readings before and after it."""

from dataclasses import dataclass

import numpy as np

from hdcast.errors import HdcastError
from hdcast.evaluation import running
from hdcast.evaluation.timeline import Floats, Timeline
from hdcast.logs import Log
from hdcast.logs.spans import Bound, find_span
from hdcast.model import Model
from hdcast.model.times import describe_time
from hdcast.tables import listing
from hdcast_firmware.kernel.frame import SERIES_AT

_LEAST_HISTORY = 24  # periods
_MOST_PLOTTED = 4  # series


@dataclass(frozen=True, eq=False)
class Outlook:
    """Places are local milliseconds since 1970 if `timed`, or else periods from the origin."""

    title: str
    timed: bool
    origin: float
    read_at: Floats
    readings: Floats
    forecast_at: Floats
    band: Floats  # forecast, low and high for each step


def outlook(title: str, origin: int, log: Log, timeline: Timeline, run: running.Run) -> Outlook:
    horizon, period = run.model.horizon, run.model.period_ms
    entries, steps = timeline.around(origin, max(horizon, _LEAST_HISTORY), horizon)
    if timed := bool(log.time is not None and period):
        assert log.time is not None
        zero, when = float(log.time[origin]), describe_time(log.time[origin])
    else:
        zero, period, when = 0.0, 1, f"row {log.row[origin] + 1:,}"
    read_at, forecast_at = (
        zero + at * float(period or 1) for at in (steps, np.arange(horizon) + 1)
    )
    readings, band = log.target[entries], run.whole(origin)
    return Outlook(f"{title} from {when}", timed, zero, read_at, readings, forecast_at, band)


def outlooks_at(
    model: Model, log: Log, at: Bound, series: str | None, frozen: bool
) -> list[Outlook]:
    """The forecast after the last row up to `at`: of one series, or of each of the first few."""
    if model.task != "forecast":
        raise HdcastError("a regression model makes no forecast to plot; use evaluate's report")
    names = model.series or (model.target,)
    if series is not None and series not in names:
        raise HdcastError(f"the model has no series {series!r}; it has {listing(names)}")
    rows, end = model.rows(log), find_span(log, None, at).stop
    log, own = running.as_averaged(model, log), rows[:, SERIES_AT]
    timeline = Timeline(log.target, own, running.steps_taken(model, log, rows))
    candidates = timeline.origins()
    candidates = candidates[candidates < end]
    wanted = np.unique(own[candidates]) if series is None else [names.index(series)]
    latest = [candidates[own[candidates] == each][-1:] for each in wanted[:_MOST_PLOTTED]]
    origins = np.concatenate([np.zeros(0, np.int64), *latest])
    if not len(origins):
        raise HdcastError("there is no reading to forecast from; give rows that have one")
    run = running.run(model, rows[:end], np.sort(origins), end if frozen else 0)
    return [outlook(names[own[each]], each, log, timeline, run) for each in origins]
