"""Scoring the integer model, frozen and learning, beside the baselines on the same rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from hdcast.errors import HdcastError
from hdcast.evaluation import baselines, running
from hdcast.evaluation.noise import add_noise
from hdcast.evaluation.outlooks import Outlook, outlook
from hdcast.evaluation.own import OwnForecasts
from hdcast.evaluation.results import Evaluation, Trace, shown_series
from hdcast.evaluation.scores import FROZEN_MODEL, LARGEST, LEARNING_MODEL, Tally
from hdcast.evaluation.timeline import Cases, Floats, Indexes, Timeline, spread_sample
from hdcast.logs import Log
from hdcast.logs.spans import Bound, describe_span, find_span
from hdcast.model import Model
from hdcast.model.times import describe_time
from hdcast.progress import Progress, silent
from hdcast.tables import listing
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import INPUTS_AT, MISSING, SERIES_AT, STATUS_NAMES

MOST_FORECASTS = 1 << 21  # origins times horizons; beyond the first step, more are sampled
_FINELY_FITTED = 32  # ridge models; with more, each is refitted less often
_MOST_FITTED_APART = 8  # series
_MOST_CATEGORIES = 64  # of an input that get a column of their own in ridge


def evaluate_log(
    model: Model,
    log: Log,
    start: Bound = None,
    until: Bound = None,
    noise: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    own: Mapping[str, OwnForecasts] | None = None,
) -> Evaluation:
    """Score the rows from `start` to `until`. Earlier rows only fill the model's history."""
    span, own = find_span(log, start, until), own or {}
    log = log.take(slice(span.stop))
    seen = log if noise is None else replace(log, target=_with_noise(log, noise, seed))
    rows = model.rows(seen, frozen=True)
    log, seen = (running.as_averaged(model, each) for each in (log, seen))
    series = rows[:, SERIES_AT]
    offset, unit = np.array([(scale.offset, 2.0**-scale.shift) for scale in model.scales]).T
    with np.errstate(over="ignore"):
        values = ((seen.target - offset[series]) / unit[series]).clip(-LARGEST, LARGEST)
    timeline = Timeline(values, series, running.steps_taken(model, log, rows))
    earlier, origins = _origins(timeline, model.horizon, span.start, own)
    runs = {
        FROZEN_MODEL: running.run(model, rows, origins, len(rows), progress),
        LEARNING_MODEL: running.run(model, rows, origins, span.start, progress),
    }

    tally, misses = None, np.zeros((2, len(rows)))  # squared errors by origin, and their number
    far_origins = np.union1d(earlier, origins)
    for horizon, cases, forecasts in _baselines(model, log, rows, timeline, far_origins, span):
        progress(f"scoring horizon {horizon} of {model.horizon}")
        first = np.searchsorted(cases.entry, span.start)
        entry, origin = cases.entry[first:], cases.origin[first:]
        bands = {
            method: run.predicted(entry) if horizon == 1 else run.ahead(origin, horizon)
            for method, run in runs.items()
        }
        whose = series[entry]
        for method, forecast in forecasts.items():
            bands[method] = (forecast[first:] * unit[whose] + offset[whose])[:, None]
        tally = tally or Tally([*bands, *own], model.series or [model.target], unit, model.horizon)
        for name, theirs in own.items():
            if (band := theirs.band(horizon, entry, origin)) is not None:
                bands[name] = band
        squared = tally.add(horizon, whose, log.target[entry], bands)
        if horizon > 1:
            scored = ~np.isnan(squared)
            misses[0, origin[scored]] += squared[scored]
            misses[1, origin[scored]] += 1
    if tally is None or not tally.scored_series():
        raise HdcastError(
            f"no reading of {log.target_name!r} can be scored; give more rows that have one"
        )

    sheets = {index: tally.sheet(index) for index in tally.scored_series()}
    pooled = tally.pooled(listing(model.series, 3) if log.wide else model.target)
    learning = runs[LEARNING_MODEL]
    for name in own:
        if np.isnan(pooled.errors(name)).all():
            raise HdcastError(f"the forecasts {name!r} have none for the rows that are scored")
    outlooks = {
        index: _examples(origins[series[origins] == index], misses, log, timeline, learning)
        for index in shown_series(sheets)
    }
    status, scored_log = learning.status[span], log.take(span)
    flagged = {name: np.count_nonzero(status >> bit & 1) for bit, name in enumerate(STATUS_NAMES)}
    band = learning.predicted(span)
    return Evaluation(
        target=model.target,
        span=describe_span(scored_log),
        noise=noise,
        period_ms=model.period_ms,
        aim=nominal_coverage(model),
        pooled=pooled,
        overall=tally.relative(pooled, list(sheets.values())) if len(sheets) > 1 else pooled,
        sheets=sheets,
        flagged={name: int(count) for name, count in flagged.items() if count},
        warnings=_warnings(model, scored_log),
        trace=Trace(scored_log, series[span], band, status, learning.model, outlooks),
    )


def nominal_coverage(model: Model) -> float:
    return round(1 - model.program.shape.miss_rate / 1024, 2)


def _origins(
    timeline: Timeline, horizon: int, start: int, own: Mapping[str, OwnForecasts]
) -> tuple[Indexes, Indexes]:
    """Beyond the first step: the origins that only teach ridge, and those that are scored."""
    origins = timeline.origins()[: None if horizon > 1 else 0]
    is_scored = timeline.reach(origins, horizon) >= start
    earlier, scored = origins[~is_scored], origins[is_scored]
    for theirs in own.values():
        if (given := theirs.has_far_forecast(scored)).any():
            scored = scored[given]
    most = MOST_FORECASTS // horizon
    return spread_sample(earlier, most), spread_sample(scored, most)


def _examples(
    origins: Indexes, misses: Floats, log: Log, timeline: Timeline, run: running.Run
) -> list[Outlook]:
    """The forecasts of median and of greatest error, among those that most readings followed."""
    squares, counts = misses[:, origins]
    full = np.flatnonzero(counts > 0.75 * counts.max(initial=0))
    if not len(full):
        return []
    ranked = origins[full[np.argsort(squares[full] / counts[full], kind="stable")]]
    chosen = {"A typical forecast,": ranked[len(ranked) // 2], "The worst forecast,": ranked[-1]}
    return [outlook(title, origin, log, timeline, run) for title, origin in chosen.items()]


def _with_noise(log: Log, spec: str, seed: int) -> Floats:
    noisy = log.target.copy()
    order = np.argsort(log.series, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(log.series[order])) + 1)
    for index, entries in enumerate(members):
        noisy[entries] = add_noise(log.target[entries], spec, seed * len(members) + index)
    return noisy


def _baselines(
    model: Model, log: Log, rows: Words, timeline: Timeline, far_origins: Indexes, span: slice
) -> Iterator[tuple[int, Cases, dict[str, Floats]]]:
    inputs = _input_features(model, rows)
    if model.task == "regress":
        entries = np.arange(1, len(rows))
        cases = Cases(entries, entries, entries - 1)
        yield 1, cases, baselines.regression_baselines(timeline.values, cases, span.start, inputs)
        return
    seasons = baselines.seasons(model.period_ms or log.period_ms)
    calendar = None if log.time is None else baselines.hour_of_week(log.time)
    # A few series may be of unlike kinds, as temperature and humidity are. Many share one fit.
    fits = len(model.scales) if len(model.scales) <= _MOST_FITTED_APART else 1
    far_growth = min(baselines.USUAL_GROWTH * max(fits * model.horizon / _FINELY_FITTED, 1), 1)
    for horizon in range(1, model.horizon + 1):
        cases = timeline.cases(horizon, far_origins if horizon > 1 else None)
        growth = far_growth if horizon > 1 else baselines.USUAL_GROWTH
        shared = horizon, span.start, seasons, inputs, calendar, growth
        forecasts: dict[str, Floats] = {}
        for fit in range(fits):
            members = rows[cases.entry, SERIES_AT] % fits == fit
            found = baselines.forecast_baselines(timeline, cases.take(members), *shared)
            for method, forecast in found.items():
                forecasts.setdefault(method, np.empty(len(members)))[members] = forecast
        yield horizon, cases, forecasts


def _input_features(model: Model, rows: Words) -> Callable[[Indexes], Floats]:
    """The model's other inputs for ridge: numbers, centred if missing, and one-hot categories."""
    commonest = {}
    for index, source in enumerate(model.inputs):
        if source.categories:
            # Rows hold a category's place on its input's scale, not the place itself.
            codes = source.scale.to_fixed(np.arange(len(source.categories)))
            seen = rows[spread_sample(np.arange(len(rows)), 10_000), INPUTS_AT + index]
            counts = (seen[:, None] == codes).sum(axis=0)
            commonest[index] = codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]

    def features(entries: Indexes) -> Floats:
        columns = [np.zeros((len(entries), 0))]
        for index, source in enumerate(model.inputs):
            fixed = rows[entries, INPUTS_AT + index, None]
            if source.categories:
                columns.append(1.0 * (fixed == commonest[index]))
            else:
                columns.append(np.where(fixed == MISSING, 0.0, fixed))
        return np.hstack(columns)

    return features


def _warnings(model: Model, scored: Log) -> list[str]:
    first, last = model.notes.get("trained_from"), model.notes.get("trained_until")
    if scored.time is None or first is None or last is None:
        if not model.notes.get("rows"):
            return []
        return [
            "There is no time to tell whether the model was trained on these rows. If it was, "
            "its scores are too good; train with --until and score with --from."
        ]
    overlap = np.mean((scored.time >= first) & (scored.time <= last))
    if not overlap:
        return []
    return [
        f"{max(overlap, 0.01):.0%} of these rows lie in the span that the model was trained on, "
        f"{describe_time(first)} to {describe_time(last)}, so its scores are too good. "
        "Score later rows with --from."
    ]
