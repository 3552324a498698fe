"""A log as the kernel will see it: scaled, and laid out one step after another."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast.cost.typical import input_notes
from hdcast.errors import HdcastError
from hdcast.logs import Log
from hdcast.model import Input, Model, Scale
from hdcast.model.limits import MAX_INPUTS, MAX_PERIOD_MS, MAX_SERIES
from hdcast.run.periods import follow_clock
from hdcast.run.simulator import Simulator
from hdcast.training.blueprint import DAY_MS, Blueprint, Errors, Signal
from hdcast.training.levels.recipe import BIAS, Recipe, Term, quantize
from hdcast.training.scales import input_of, series_scales, widened
from hdcast.training.seasons import NEAR_LAGS, lags_to_try
from hdcast.training.settings import Settings
from hdcast_codegen.program import Words
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.frame import INPUTS_AT, MISSING

LEAST_READINGS = 10
SHORTEST_LONG_GAP = 16
MOST_STEPS = 2_000_000  # training looks at the latest ones
MOST_REPEATS = 1024
LIFETIME_MS = 3653 * DAY_MS  # for which the frame has room
UNTIMED_PERIOD_MS = 60_000  # assumed for that, in a log with no times


@dataclass(frozen=True)
class Dataset:
    """For forecasting, the series follow one another, each after a gap that restarts the history.
    For regression the steps are the rows."""

    blueprint: Blueprint
    readings: Words  # inner values, and MISSING where a period has none
    inputs: Words  # step by input, with missing ones filled as the kernel fills them
    clock: NDArray[np.int64] | None  # ticks
    entry: NDArray[np.int64]  # the place in the log of each step's reading, or of the next one
    lags: tuple[int, ...]  # those worth trying
    rows: Words  # the log as kernel input, in its own order

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.readings != MISSING


def _check_size(log: Log, settings: Settings) -> None:
    readings = int(np.isfinite(log.target).sum())
    if readings < LEAST_READINGS:
        raise HdcastError(
            f"{log.target_name!r} has {readings} readings and training needs {LEAST_READINGS}; "
            "log more, or start with none using --range"
        )
    for count, most, what in (
        (len(log.inputs), MAX_INPUTS, "inputs"),
        (len(log.series_names), MAX_SERIES, "series"),
    ):
        if count > most:
            raise HdcastError(f"there are {count:,} {what} and the limit is {most:,}; choose fewer")
    if settings.task == "regress" and not log.inputs:
        raise HdcastError("regression needs another column to predict from; name it in --inputs")
    if settings.task == "regress" and len(log.series_names) > 1:
        raise HdcastError("regression predicts one column; give one --target")
    if settings.every_ms and log.time is None:
        raise HdcastError("--every needs a time column; name it with --time")


def _timing(log: Log, settings: Settings, by_series: NDArray[np.intp]) -> dict[str, Any]:
    period = settings.every_ms or log.period_ms
    if settings.task == "regress" or log.time is None or not period:
        return {}
    if period > MAX_PERIOD_MS:
        raise HdcastError("the readings are years apart; read them as evenly spaced: --time none")
    is_new = np.diff(log.time[by_series], prepend=-1, append=-1) != 0
    repeats = int(np.quantile(np.diff(np.flatnonzero(is_new)), 0.99)) - 1
    return {
        "period_ms": period,
        "pace_ms": min(period, log.period_ms or period),
        "most_repeats": min(max(2 * repeats, Blueprint.most_repeats), MOST_REPEATS),
        "averages": settings.average,
    }


def _blueprint(log: Log, settings: Settings, by_series: NDArray[np.intp]) -> Blueprint:
    forecasts, timing = settings.task == "forecast", _timing(log, settings, by_series)
    reach = max(settings.horizon, NEAR_LAGS) * forecasts
    ends = np.cumsum(np.bincount(log.series, minlength=len(log.series_names)))
    target = log.target[by_series]
    period = timing.get("period_ms", UNTIMED_PERIOD_MS)
    stride = round(period / timing.get("pace_ms", period))
    sampled = [values[np.isfinite(values)][::stride] for values in np.split(target, ends[:-1])]
    scales, zooms = series_scales(sampled, reach), (0,)
    if forecasts:
        frames = [
            widened(scale, values, LIFETIME_MS / period, not settings.average)
            for scale, values in zip(scales, sampled, strict=True)
        ]
        scales, zooms = zip(*frames, strict=True)
    centred = target - np.array([scale.offset for scale in scales])[log.series[by_series]]
    notes: dict[str, Any] = {"rows": len(log.target)}
    if log.time is not None:
        notes |= {"trained_from": int(log.time.min()), "trained_until": int(log.time.max())}
    return Blueprint(
        target=log.target_name,
        inputs=tuple(
            input_of(name, values[by_series], centred, reach) for name, values in log.inputs.items()
        ),
        series=log.series_names,
        scales=scales,
        zooms=zooms,
        forecasts=forecasts,
        horizon=settings.horizon,
        coverage=settings.coverage,
        preset=settings.preset,
        reading=dataclasses.asdict(dataclasses.replace(log.request, inputs=tuple(log.inputs))),
        notes=notes,
        **timing,
    )


def _last_value_model(blueprint: Blueprint, *terms: Term) -> Model:
    recipe = Recipe([BIAS, *terms], np.zeros((1, 1 + len(terms))))
    return quantize(recipe, dataclasses.replace(blueprint, horizon=1), Errors.guessed(1, 1))


def _as_the_kernel_holds(inputs: Words) -> Words:
    """Step by input, with what the kernel's history has in place of each missing value."""
    lacking = np.flatnonzero((inputs == MISSING).any(0))
    if len(lacking):
        blueprint = Blueprint(inputs=(Input("", Scale(0.0, 0)),))
        model = _last_value_model(blueprint, Term(Signal(1), -1, 0))
        held = model.program.layout["history"].start + model.program.shape.rings[1].start
        rows = np.zeros((len(inputs), INPUTS_AT + 2), np.int32)
        for column in lacking:
            rows[:, INPUTS_AT] = inputs[:, column]
            inputs[:, column] = Simulator(model).watch(rows, [held])[:, 0]
    return inputs


def _lay_out(blueprint: Blueprint, rows: Words, by_series: NDArray[np.intp]) -> Dataset:
    by_series = by_series[by_series >= len(rows) - MOST_STEPS]
    bare = _last_value_model(dataclasses.replace(blueprint, inputs=(), reading={}))
    periods = follow_clock(bare, rows[:, [*range(INPUTS_AT), -1]][by_series])
    moved = np.flatnonzero(periods.elapsed)
    if len(moved) < 2:
        raise HdcastError("the log is shorter than two periods; log more, or shorten --every")
    taken = by_series[moved]
    series = rows[taken, frame.SERIES_AT]
    is_first = np.diff(series, prepend=-1) != 0
    steps = np.where(is_first, blueprint.longest_gap + 1, periods.elapsed[moved])
    if steps.sum() > 8 * MOST_STEPS:
        raise HdcastError("the log is almost all gaps; give a longer period with --every")
    places = np.cumsum(steps) - 1
    inputs = np.full((places[-1] + 1, len(blueprint.inputs)), MISSING, np.int32)
    inputs[places] = rows[taken, INPUTS_AT:-1]
    for before in range(1, blueprint.longest_gap + 1):
        inputs[places[is_first] - before] = 0  # a series holds nothing over from the one before it
    outer = periods.readings[moved].astype(np.int64)
    inner = np.clip(outer << np.take(blueprint.zooms, series), -frame.LIMIT, frame.LIMIT)
    readings = np.full(len(inputs), MISSING, np.int32)
    readings[places] = np.where(outer == MISSING, MISSING, inner)
    clock = None
    if blueprint.period_ms:
        ahead = np.repeat(places, steps) - np.arange(len(readings))
        clock = np.repeat(periods.clock[moved], steps) - ahead * bare.program.shape.period
    entry = np.repeat(taken, steps)
    return Dataset(blueprint, readings, _as_the_kernel_holds(inputs), clock, entry, (), rows)


def prepare(log: Log, settings: Settings) -> Dataset:
    _check_size(log, settings)
    by_series = np.argsort(log.series, kind="stable")
    blueprint = _blueprint(log, settings, by_series)
    rows = _last_value_model(blueprint).rows(log)
    blueprint.notes.update(input_notes(rows[:, INPUTS_AT:-1]))
    if not blueprint.forecasts:
        inputs = np.where(rows[:, INPUTS_AT:-1] == MISSING, 0, rows[:, INPUTS_AT:-1])
        return Dataset(blueprint, rows[:, -1], inputs, None, np.arange(len(rows)), (), rows)
    # A gap is filled if that keeps a seasonal lag in step, so the seasons are found first.
    period = blueprint.period_ms
    daily = [days * DAY_MS // period for days in (1, 7)] if period else []
    filled = [SHORTEST_LONG_GAP, *(steps + 2 for steps in daily if steps <= 512)]
    blueprint = dataclasses.replace(blueprint, longest_gap=max(filled))
    data = _lay_out(blueprint, rows, by_series)
    lags = lags_to_try(data.readings, len(blueprint.scales), daily, settings)
    return dataclasses.replace(data, lags=lags)
