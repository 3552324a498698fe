"""Scoring the integer model, frozen and learning, beside the baselines on the same rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from hdcast.errors import HdcastError
from hdcast.evaluation import baselines
from hdcast.evaluation.baselines import Cases, Floats, Indexes
from hdcast.evaluation.noise import add_noise
from hdcast.evaluation.scores import FROZEN_MODEL, LEARNING_MODEL, Evaluation, Score, Trace
from hdcast.logs import Log
from hdcast.logs.spans import Bound, describe_span, find_span
from hdcast.logs.timeline import describe_time
from hdcast.model import Model
from hdcast.model.outputs import forecast_columns
from hdcast.progress import Progress, silent
from hdcast.run.simulator import Simulator
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import (
    FROZEN_AT,
    HIGH,
    INPUTS_AT,
    IS_GAP,
    IS_REPEAT,
    LOW,
    MISSING,
    PREDICTION,
    SERIES_AT,
    STATUS,
    STATUS_NAMES,
)

_MOST_CATEGORIES = 64  # of an input that get a column of their own in ridge


def evaluate_log(
    model: Model,
    log: Log,
    start: Bound = None,
    until: Bound = None,
    noise: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Evaluation:
    """Score the rows from `start` to `until`. Earlier rows only fill the model's history."""
    span = find_span(log, start, until)
    log = log.take(slice(span.stop))
    seen = log if noise is None else replace(log, target=_with_noise(log, noise, seed))
    rows = model.rows(seen, frozen=True)
    series = rows[:, SERIES_AT]
    outputs = {}
    for method in (FROZEN_MODEL, LEARNING_MODEL):
        progress(f"running the model over {len(rows):,} readings, {method.split()[-1]}")
        rows[span, FROZEN_AT] = method == FROZEN_MODEL
        with Simulator(model) as simulator:
            outputs[method] = simulator.run(rows)
    status = outputs[LEARNING_MODEL][:, STATUS]
    offset, unit = np.array([(scale.offset, 2.0**-scale.shift) for scale in model.scales]).T
    values = (seen.target - offset[series]) / unit[series]

    scores = []
    for horizon, cases, forecasts in _baselines(model, log, rows, values, status, span.start):
        progress(f"scoring horizon {horizon} of {model.horizon}")
        first = np.searchsorted(cases.entry, span.start)
        entry, origin = cases.entry[first:], cases.origin[first:]
        own = series[entry]
        bands = {}
        for method, words in outputs.items():
            if horizon == 1:
                fixed = words[entry, PREDICTION : HIGH + 1]
            else:
                fixed = words[origin[:, None], forecast_columns(model.horizon, horizon)]
            bands[method] = model.from_fixed(fixed, own[:, None])
        for method, forecast in forecasts.items():
            bands[method] = (forecast[first:] * unit[own] + offset[own])[:, None]
        scores += _score(horizon, log.target[entry], bands)
    if not scores:
        raise HdcastError(
            f"no reading of {log.target_name!r} can be scored; give more rows that have one"
        )

    scored = log.take(span)
    band = outputs[LEARNING_MODEL][span, PREDICTION : HIGH + 1]
    flagged = {
        name: np.count_nonzero(status[span] >> bit & 1) for bit, name in enumerate(STATUS_NAMES)
    }
    return Evaluation(
        target=model.target,
        span=describe_span(scored),
        noise=noise,
        scores=scores,
        flagged={name: int(count) for name, count in flagged.items() if count},
        warnings=_warnings(model, scored),
        trace=Trace(scored, model.from_fixed(band, series[span, None]), status[span]),
    )


def _with_noise(log: Log, spec: str, seed: int) -> Floats:
    noisy = log.target.copy()
    order = np.argsort(log.series, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(log.series[order])) + 1)
    for index, entries in enumerate(members):
        noisy[entries] = add_noise(log.target[entries], spec, seed * len(members) + index)
    return noisy


def _baselines(
    model: Model, log: Log, rows: Words, values: Floats, status: Words, start: int
) -> Iterator[tuple[int, Cases, dict[str, Floats]]]:
    inputs = _input_features(model, rows)
    if model.task == "regress":
        entries = np.arange(1, len(rows))
        cases = Cases(entries, entries, entries - 1)
        yield 1, cases, baselines.regression_baselines(values, cases, start, inputs)
        return
    timeline = baselines.Timeline(values, rows[:, SERIES_AT], _steps(model, log, status))
    period = model.period_ms or log.period_ms
    calendar = None if log.time is None else baselines.hour_of_week(log.time)
    for horizon in range(1, model.horizon + 1):
        cases = timeline.cases(horizon)
        arguments = timeline, cases, horizon, start, baselines.seasons(period), inputs, calendar
        yield horizon, cases, baselines.forecast_baselines(*arguments)


def _steps(model: Model, log: Log, status: Words) -> Indexes:
    """The periods from each series' previous reading, 0 for one that the kernel ignored."""
    steps = (status & IS_REPEAT == 0).astype(np.int64)
    if log.time is not None and model.period_ms:
        accepted = np.flatnonzero(steps)
        order = accepted[np.argsort(log.series[accepted], kind="stable")]
        periods = np.rint(np.diff(log.time[order], prepend=0) / model.period_ms).astype(np.int64)
        after_gap = status[order] & IS_GAP != 0
        steps[order] = np.where(after_gap, np.maximum(periods, 2), 1)
    return steps


def _input_features(model: Model, rows: Words) -> Callable[[Indexes], Floats]:
    """The model's other inputs for ridge: numbers, centred if missing, and one-hot categories."""

    def features(entries: Indexes) -> Floats:
        columns = [np.zeros((len(entries), 0))]
        for index, source in enumerate(model.inputs):
            fixed = rows[entries, INPUTS_AT + index, None]
            if source.categories:
                codes = np.arange(min(len(source.categories), _MOST_CATEGORIES))
                columns.append(1.0 * (fixed == codes))
            else:
                columns.append(np.where(fixed == MISSING, 0.0, fixed))
        return np.hstack(columns)

    return features


def _score(horizon: int, actual: Floats, bands: dict[str, Floats]) -> list[Score]:
    """Each band has a column of forecasts and, if the method gives intervals, low and high."""
    common = np.isfinite(actual)
    for band in bands.values():
        common &= np.isfinite(band[:, 0])
    if not common.any():
        return []
    actual = actual[common]
    scores = []
    for method, band in bands.items():
        errors = np.abs(band[:, 0][common] - actual)
        largest = errors.max() or 1.0  # squares of huge or tiny errors would leave float range
        rmse = largest * np.sqrt(np.mean((errors / largest) ** 2))
        coverage = None
        if band.shape[1] > 1:
            low, high = band[:, LOW - PREDICTION][common], band[:, HIGH - PREDICTION][common]
            if np.isfinite(low).any():
                coverage = float(np.mean((low <= actual) & (actual <= high)))
        scores.append(
            Score(method, horizon, len(actual), float(rmse), float(errors.mean()), coverage)
        )
    return scores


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
