"""A log as the kernel will see it: scaled, and laid out one step after another."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast.cost.typical import input_notes
from hdcast.errors import HdcastError
from hdcast.logs import Log
from hdcast.model import Model
from hdcast.model.limits import MAX_INPUTS, MAX_PERIOD_MS, MAX_SERIES, MAX_WINDOW
from hdcast.run.simulator import Simulator
from hdcast.training.blueprint import DAY_MS, Blueprint, Errors
from hdcast.training.levels.recipe import BIAS, Recipe, quantize
from hdcast.training.scales import input_of, series_scales
from hdcast.training.seasons import NEAR_LAGS, lags_to_try
from hdcast.training.settings import Settings
from hdcast_codegen.program import Words
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.frame import INPUTS_AT, MISSING, TIME_AT

LEAST_READINGS = 10
SHORTEST_LONG_GAP = 16
MOST_STEPS = 2_000_000  # training looks at the latest ones


@dataclass(frozen=True)
class Dataset:
    """For forecasting, the series follow one another, each after a gap that restarts the history.
    For regression the steps are the rows."""

    blueprint: Blueprint
    readings: Words  # MISSING where a period has none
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


def _timing(log: Log, settings: Settings) -> dict[str, Any]:
    period = settings.every_ms or log.period_ms
    if settings.task == "regress" or log.time is None or not period:
        return {}
    if period > MAX_PERIOD_MS:
        raise HdcastError("the readings are years apart; read them as evenly spaced: --time none")
    return {"period_ms": period, "earliness_ms": min(period, log.period_ms or period) // 2}


def _blueprint(log: Log, settings: Settings, by_series: NDArray[np.intp]) -> Blueprint:
    forecasts = settings.task == "forecast"
    reach = max(settings.horizon, NEAR_LAGS) * forecasts
    ends = np.cumsum(np.bincount(log.series, minlength=len(log.series_names)))
    target = log.target[by_series]
    scales = series_scales(np.split(target, ends[:-1]), reach)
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
        forecasts=forecasts,
        horizon=settings.horizon,
        coverage=settings.coverage,
        preset=settings.preset,
        reading=dataclasses.asdict(dataclasses.replace(log.request, inputs=tuple(log.inputs))),
        notes=notes,
        **_timing(log, settings),
    )


def _last_value_model(blueprint: Blueprint) -> Model:
    blueprint = dataclasses.replace(blueprint, horizon=1)
    return quantize(Recipe([BIAS], np.zeros((1, 1))), blueprint, Errors.guessed(1, 1))


def _steps_taken(blueprint: Blueprint, times: Words, is_first: NDArray[np.bool_]) -> NDArray[Any]:
    """Periods by which each reading moves its series on: 0 if it is ignored. The kernel decides."""
    steps = np.ones(len(times), np.int64)
    period, longest = blueprint.ticks(blueprint.period_ms), blueprint.longest_gap
    if period and not ((np.diff(times) % frame.TIME_WRAP == period) | is_first[1:]).all():
        bare = Blueprint(
            period_ms=blueprint.period_ms, earliness_ms=blueprint.earliness_ms, longest_gap=longest
        )
        model = _last_value_model(bare)
        constants = {**model.program.constants, "head_mask": 2 * MAX_WINDOW - 1}
        program = dataclasses.replace(model.program, constants=constants)
        simulator = Simulator(dataclasses.replace(model, program=program))
        watched = [program.layout[name].start for name in ("head", "status")]
        starts = np.flatnonzero(is_first)
        for start, stop in zip(starts, [*starts[1:], len(times)], strict=True):
            rows = np.zeros((stop - start, INPUTS_AT + 1), np.int32)
            rows[:, TIME_AT] = times[start:stop]
            simulator.words[:] = model.state
            head, status = simulator.watch(rows, watched).T
            moved = -np.diff(head, prepend=0) % (2 * MAX_WINDOW)
            restarted = (status & frame.IS_GAP != 0) & (moved == 1)
            steps[start:stop] = np.where(restarted, longest + 1, moved)
    steps[is_first] = longest + 1
    return steps


def _held(values: Words) -> Words:
    """Each missing value replaced by the one before it, or by 0 at the start."""
    source = np.where(values != MISSING, np.arange(len(values))[:, None], 0)
    held = np.take_along_axis(values, np.maximum.accumulate(source), 0)
    return np.where(held == MISSING, 0, held)


def _lay_out(blueprint: Blueprint, rows: Words, by_series: NDArray[np.intp]) -> Dataset:
    by_series = by_series[by_series >= len(rows) - MOST_STEPS]
    is_first = np.diff(rows[by_series, frame.SERIES_AT], prepend=-1) != 0
    steps = _steps_taken(blueprint, rows[by_series, TIME_AT], is_first)
    if steps.sum() > 8 * MOST_STEPS:
        raise HdcastError("the log is almost all gaps; give a longer period with --every")
    taken, steps = by_series[steps > 0], steps[steps > 0]
    places = np.cumsum(steps) - 1
    laid = np.full((places[-1] + 1, rows.shape[1] - INPUTS_AT), MISSING, np.int32)
    laid[places] = rows[taken, INPUTS_AT:]
    entry = np.repeat(taken, steps)
    clock = None
    if blueprint.period_ms:
        ahead = np.repeat(places, steps) - np.arange(len(laid))
        clock = rows[entry, TIME_AT] - ahead * blueprint.ticks(blueprint.period_ms)
    return Dataset(blueprint, laid[:, -1].copy(), _held(laid[:, :-1]), clock, entry, (), rows)


def prepare(log: Log, settings: Settings) -> Dataset:
    _check_size(log, settings)
    by_series = np.argsort(log.series, kind="stable")
    blueprint = _blueprint(log, settings, by_series)
    rows = _last_value_model(blueprint).rows(log)
    blueprint.notes.update(input_notes(rows[:, INPUTS_AT:-1]))
    if not blueprint.forecasts:
        inputs = np.where(rows[:, INPUTS_AT:-1] == MISSING, 0, rows[:, INPUTS_AT:-1])
        return Dataset(blueprint, rows[:, -1], inputs, None, np.arange(len(rows)), (), rows)
    # A gap is bridged if that keeps a seasonal lag in step, so the seasons are found first.
    period = blueprint.period_ms
    daily = [days * DAY_MS // period for days in (1, 7)] if period else []
    bridged = [SHORTEST_LONG_GAP, *(steps + 2 for steps in daily if steps <= 512)]
    blueprint = dataclasses.replace(blueprint, longest_gap=max(bridged))
    data = _lay_out(blueprint, rows, by_series)
    lags = lags_to_try(data.readings, len(blueprint.scales), daily, settings)
    return dataclasses.replace(data, lags=lags)
