"""A model that learns one reading at a time, with river's interface."""

import ctypes
import datetime
from collections.abc import Mapping
from functools import cached_property
from math import ldexp
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from hdcast import api
from hdcast.errors import HdcastError
from hdcast.files import PathLike
from hdcast.model import Model, Scale
from hdcast.model.outputs import forecast_columns, status_text
from hdcast.run import queries
from hdcast.run.simulator import Simulator
from hdcast_codegen.units import category_code, to_fixed, to_ticks
from hdcast_firmware.kernel.frame import (
    FORECAST,
    FROZEN_AT,
    IS_REPEAT,
    MISSING,
    SERIES_AT,
    STATUS,
    TIME_AT,
)
from hdcast_firmware.kernel.queries import CERTAIN, HALF_WIDTH

Moment = datetime.datetime | np.datetime64 | str | float
Inputs = Mapping[str, Any]


class Forecaster:
    """The integer kernel of any model, giving the same numbers as `predict` and as a board."""

    def __init__(self, model: Model | PathLike, frozen: bool = False) -> None:
        self._model = model = api.load(model)
        self._simulator = Simulator(model)
        self._step = self._simulator.step_fixed
        self._words = self._simulator.words.data  # a memoryview indexes far faster than an array
        self._outputs_at = model.outputs.start
        self._forecast_at = self._outputs_at + FORECAST
        self._reading_at = model.program.layout["reading"].start
        self._horizon = model.horizon
        self._series = {name: index for index, name in enumerate(model.series)}
        self._select(min(max(self._words[SERIES_AT], 0), len(model.scales) - 1))
        self.frozen = frozen

    @property
    def frozen(self) -> bool:
        """While true, readings move the history on but change no weight."""
        return bool(self._words[FROZEN_AT])

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self._words[FROZEN_AT] = bool(frozen)

    @property
    def model(self) -> Model:
        """The model with all that it has learned, to save or export."""
        state = self._simulator.state()
        state[FROZEN_AT] = 0
        return self._model.with_state(state)

    @property
    def status(self) -> str:
        """The flags of the last reading, as in the output of `predict`."""
        return status_text(self._words[self._outputs_at + STATUS])

    def learn_one(
        self,
        y: float | None,
        x: Inputs | None = None,
        *,
        time: Moment | None = None,
        series: str | None = None,
    ) -> None:
        """Take the next reading; None or NaN is a missing one.

        `x` maps the model's other inputs to their values. `time` is local time, or seconds since
        1970; without it the reading comes one period after the last.
        """
        if x is None and time is None and series is None and not self._series:
            self._step(_fixed(y, self._scale))
            return
        # Everything is converted first, so that a bad value changes nothing.
        index = self._series_index(series)
        reading = _fixed(y, self._model.scales[index])
        frame = [self._ticks(time), *self._fixed_inputs(x or {})]
        self._select(index)
        for at, word in enumerate(frame, TIME_AT):
            self._words[at] = word
        self._step(reading)

    def forecast(self, horizon: int = 1, xs: object = None) -> list[float | None]:
        """The next readings of the series last learned from; None while there is no history.

        Past the model's own horizon, it runs on from its forecasts as it would over a gap.
        `xs` is there for river's sake: a model uses only inputs that it has already seen.
        """
        if horizon == 1:  # the usual call, far cheaper without the slice and the loop
            word = self._words[self._forecast_at]
            return [None if word == MISSING else word * self._unit + self._offset]
        if 0 < horizon <= self._horizon:
            fixed = self._words[self._forecast_at : self._forecast_at + horizon]
            offset, unit = self._offset, self._unit
            return [None if word == MISSING else word * unit + offset for word in fixed]
        if horizon < 1 or self._model.task == "regress":
            raise HdcastError(f"this model cannot forecast {horizon} steps; ask for 1")
        forecasts = self.forecast(self._horizon)
        saved = self._simulator.state()
        while len(forecasts) < horizon:
            self._step(MISSING)
            if not self._words[self._outputs_at + STATUS] & IS_REPEAT:  # within an averaged period
                forecasts.append(self._output(FORECAST + self._horizon - 1))
        self._simulator.words[:] = saved
        return forecasts

    def interval(self, ahead: int = 1) -> tuple[float | None, float | None]:
        """The low and high ends around the forecast `ahead` steps on."""
        if not 0 < ahead <= self._horizon:
            raise HdcastError(f"the model has intervals for 1 to {self._horizon} steps ahead only")
        _, low, high = (self._output(column) for column in forecast_columns(self._horizon, ahead))
        return low, high

    def chance(
        self, above: float | None = None, below: float | None = None, within: int | None = None
    ) -> float | None:
        """The probability that one of the next `within` readings is above, or below, a value.

        `within` is the model's horizon, unless it is given as less. None while there is no history.
        """
        asked = queries.question(self._model, above, below, within)
        threshold = _fixed(asked.threshold, self._scale)
        chance = self._queries.chance(self._outputs, threshold, asked.side, asked.within)
        return None if chance == MISSING else chance / CERTAIN

    def surprise(self) -> float | None:
        """The last reading less its prediction, in half-widths of its interval, if it had both."""
        surprise = self._queries.surprise_at(self._outputs, self._words[self._reading_at])
        return None if surprise == MISSING else surprise / HALF_WIDTH

    def predict_one(self, x: Inputs) -> float | None:
        """For a regression model, the target for these inputs."""
        if self._model.task != "regress":
            raise HdcastError("predict_one is for regression models; use forecast")
        self.learn_one(None, x)
        return self._output(FORECAST)

    def __reduce__(self) -> tuple[type, tuple[Model, bool]]:
        return type(self), (self.model, self.frozen)

    @cached_property
    def _queries(self) -> ctypes.CDLL:
        return queries.compiled(self._model)

    @cached_property
    def _outputs(self) -> ctypes.c_void_p:
        return self._simulator.words[self._outputs_at :].ctypes.data_as(ctypes.c_void_p)

    def _output(self, column: int) -> float | None:
        word = self._words[self._outputs_at + column]
        return None if word == MISSING else word * self._unit + self._offset

    def _select(self, index: int) -> None:
        self._words[SERIES_AT] = index
        self._scale = scale = self._model.scales[index]
        self._offset, self._unit = scale.offset, ldexp(1, -scale.shift)

    def _series_index(self, name: str | None) -> int:
        if name is None and len(self._series) <= 1:
            return 0
        if str(name) not in self._series:
            known = f"one of {next(iter(self._series))!r}, ..." if self._series else "None"
            raise HdcastError(f"the model has no series {name!r}; set series to {known}")
        return self._series[str(name)]

    def _fixed_inputs(self, x: Inputs) -> list[int]:
        words = []
        for source in self._model.inputs:
            value = x.get(source.name)
            if source.categories:
                value = category_code(value, source.categories)
            words.append(_fixed(value, source.scale))
        return words

    def _ticks(self, time: Moment | None) -> int:
        ticks_per_second = self._model.program.shape.ticks_per_second
        if time is None or not ticks_per_second:
            return MISSING
        try:
            ms = _wall_clock_ms(time, self._model.reading.get("timezone"))
        except (TypeError, ValueError, OverflowError):
            raise HdcastError(
                f"{time!r} is not a time; give a datetime, ISO text or seconds since 1970"
            ) from None
        return int(to_ticks(int(ms), ticks_per_second))


def _fixed(value: Any, scale: Scale) -> int:
    try:
        return to_fixed(None if value is None else float(value), scale.offset, scale.shift)
    except (TypeError, ValueError, OverflowError):
        raise HdcastError(f"{value!r} is not a number; give None if it is missing") from None


def _wall_clock_ms(time: Moment, timezone: str | None) -> Any:
    if isinstance(time, str):
        time = datetime.datetime.fromisoformat(time)
    elif not isinstance(time, datetime.date | np.datetime64):
        time = datetime.datetime.fromtimestamp(float(time), datetime.UTC)
    if isinstance(time, datetime.datetime) and time.tzinfo:
        time = (time.astimezone(ZoneInfo(timezone)) if timezone else time).replace(tzinfo=None)
    moment = np.array(time, "datetime64[ms]")
    if np.isnat(moment):
        raise ValueError("not a time")
    return moment.astype(np.int64)
