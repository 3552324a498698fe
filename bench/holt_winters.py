"""A seasonal Holt-Winters filter in C, as a firmware engineer might write it, and its tuning.

It is additive, with a level, a damped trend, a daily and an optional weekly season, and the last
error carried forward with a decay. Each step learns, then forecasts the whole horizon.
"""

import ctypes
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from bench import peer_kernels
from bench.protocol import Floats
from hdcast.run.emulator.bare import Words
from hdcast_firmware.kernel.frame import MISSING

GAIN_BITS = 12
VALUE_BITS = 17  # of the training range, so that a product with a gain stays in 32 bits
GAIN_NEEDED = 0.005  # of the training RMSE, for a trend or a week to be worth its cycles and RAM
_TUNING_STRIDE = 7  # rows from one origin to the next: it shares no factor with a day's
_ARITHMETIC = {
    False: "typedef float value;\n#define TIMES(gain, x) ((gain) * (x))",
    True: f"""typedef int32_t value;
#define TIMES(gain, x) (((gain) * (x) + {1 << GAIN_BITS - 1}) >> {GAIN_BITS})""",
}
_FILTER = """
typedef struct {
    value forecast[HORIZON];
    value level_gain, trend_gain, day_gain, week_gain, damping, persistence;
    value level, trend, error;
    int32_t day_at, week_at;
    value day[DAY], week[WEEK];
} state;
typedef union { int32_t word; value real; } bits;
#define NEXT(at, length) ((at) + 1 == (length) ? 0 : (at) + 1)

static inline void learn(state *s, int32_t word) {
    if (TREND) s->level += s->trend = TIMES(s->damping, s->trend);
    if (word == MISSING) s->error = TIMES(s->persistence, s->error);
    else {
        value error = (bits){word}.real - s->level - s->day[s->day_at];
        if (WEEK) error -= s->week[s->week_at];
        s->error = error;
        s->level += TIMES(s->level_gain, error);
        if (TREND) s->trend += TIMES(s->trend_gain, error);
        s->day[s->day_at] += TIMES(s->day_gain, error);
        if (WEEK) s->week[s->week_at] += TIMES(s->week_gain, error);
    }
    s->day_at = NEXT(s->day_at, DAY);
    if (WEEK) s->week_at = NEXT(s->week_at, WEEK);
}

static inline void forecast(state *s) {
    value level = s->level, trend = s->trend, error = s->error;
    value damping = s->damping, persistence = s->persistence;
    int32_t day_at = s->day_at, week_at = s->week_at;
    for (int ahead = 0; ahead < HORIZON; ahead++) {
        if (TREND) level += trend = TIMES(damping, trend);
        error = TIMES(persistence, error);
        value sum = level + error + s->day[day_at];
        s->forecast[ahead] = WEEK ? sum + s->week[week_at] : sum;
        day_at = NEXT(day_at, DAY);
        if (WEEK) week_at = NEXT(week_at, WEEK);
    }
}

int32_t entry(state *s, int32_t word) { learn(s, word); forecast(s); return 0; }
"""
_HOST_LOOP = """
void run(state *s, const int32_t *words, const int64_t *origins, int count, value *out) {
    for (int64_t row = 0; count; row++) {
        learn(s, words[row]);
        for (; count && *origins == row; origins++, count--) {
            forecast(s);
            for (int ahead = 0; ahead < HORIZON; ahead++) *out++ = s->forecast[ahead];
        }
    }
}
"""


class Gains(NamedTuple):
    level: float
    trend: float
    day: float
    week: float
    damping: float
    persistence: float


_FIRST_GUESSES = (
    Gains(0.02, 0.001, 0.1, 0.1, 0.9, 0.9),
    Gains(0.5, 0.05, 0.05, 0.05, 0.7, 0.5),
)


@dataclass(frozen=True)
class Shape:
    horizon: int
    day: int  # periods
    weekly: bool
    trended: bool


class Filter:
    """It starts at a series' first row, with seasons that are the means of `first_weeks`."""

    def __init__(self, shape: Shape, first_weeks: Floats, span: float, integer: bool) -> None:
        self.shape, self._integer = shape, integer
        self._centre, self._unit = np.nanmean(first_weeks), span / 2**VALUE_BITS
        by_week = np.ma.masked_invalid(first_weeks - self._centre).reshape(-1, 7, shape.day)
        day = by_week.mean(axis=(0, 1)).filled(0)
        week = (by_week.mean(axis=0) - day).filled(0).ravel()
        self._seasons = np.concatenate([day, week] if shape.weekly else [day]) / self._unit
        sizes = {"HORIZON": shape.horizon, "DAY": shape.day, "WEEK": 7 * shape.day * shape.weekly}
        sizes |= {"TREND": int(shape.trended), "MISSING": MISSING}
        defined = "".join(f"#define {name} ({size})\n" for name, size in sizes.items())
        self._source = f"#include <stdint.h>\n{defined}{_ARITHMETIC[integer]}{_FILTER}"
        self._library = peer_kernels.host_library(self._source + _HOST_LOOP)

    def state(self, gains: Gains) -> Words:
        scaled = np.array(gains) * (2**GAIN_BITS if self._integer else 1)
        parts = np.zeros(self.shape.horizon), scaled, np.zeros(5), self._seasons
        return self._words(np.concatenate(parts))

    def readings(self, values: Floats) -> Words:
        words = self._words(np.nan_to_num(values - self._centre) / self._unit)
        return np.where(np.isnan(values), MISSING, words).astype(np.int32)

    def forecasts(self, state: Words, readings: Words, origins: NDArray[np.int64]) -> Floats:
        """After each origin, in order. `state` is left as it stood after the last."""
        made = np.empty((len(origins), self.shape.horizon), np.int32)
        count = ctypes.c_int(len(origins))
        self._library.run(state.ctypes, readings.ctypes, origins.ctypes, count, made.ctypes)
        return self._values(made)

    def cycles(self, state: Words, readings: Words) -> float:
        """The mean step on the emulator, whose forecasts must agree with the host's."""
        kernel = peer_kernels.on_emulator(self._source, state, self.shape.horizon)
        emulated = self._values(kernel.run(readings[:, None]))
        expected = self.forecasts(state.copy(), readings, np.arange(len(readings)))
        np.testing.assert_allclose(emulated, expected, rtol=0, atol=4 * self._unit)
        return float(kernel.cycles.mean())

    def _words(self, numbers: Floats) -> Words:
        if self._integer:
            return np.rint(numbers).astype(np.int32)
        return numbers.astype(np.float32).view(np.int32)

    def _values(self, words: Words) -> Floats:
        numbers = words if self._integer else words.view(np.float32)
        return numbers.astype(float) * self._unit + self._centre


def tuned(training: Floats, day: int, horizon: int) -> tuple[dict[str, Filter], Gains]:
    """The filter, in float and in integers, whose whole forecasts were best on the training rows.

    Their first third, in whole weeks, starts the seasons, and the rest are scored.
    """
    first_weeks = training[: max(len(training) // (21 * day), 1) * 7 * day]
    span = float(np.nanmax(training) - np.nanmin(training))
    origins = np.arange(len(first_weeks), len(training) - horizon, _TUNING_STRIDE)
    outcomes = training[origins[:, None] + np.arange(1, horizon + 1)]
    is_read = np.isfinite(outcomes)

    def best_gains(shape: Shape) -> tuple[float, Gains]:
        candidate = Filter(shape, first_weeks, span, integer=False)
        readings = candidate.readings(training)

        def error(logits: Floats) -> float:
            with np.errstate(all="ignore"):
                made = candidate.forecasts(
                    candidate.state(Gains(*expit(logits))), readings, origins
                )
                rmse = np.sqrt(np.mean((made - outcomes)[is_read] ** 2)) / span
            return float(rmse) if rmse < 10 else 10.0  # an unstable filter may give NaN

        options = {"xatol": 0.02, "fatol": 1e-6, "maxfev": 700}
        searches = (
            minimize(
                error,
                logit(guess),
                method="Nelder-Mead",
                options=options | {"initial_simplex": logit(guess) + np.eye(7, 6, k=-1)},
            )
            for guess in _FIRST_GUESSES
        )
        best = min(searches, key=lambda search: search.fun)
        return best.fun, Gains(*expit(best.x))

    # From the cheapest shape up, a dearer one must be clearly better.
    shapes = [
        Shape(horizon, day, weekly, trended)
        for weekly in (False, True)
        for trended in (False, True)
    ]
    chosen, (least, gains) = shapes[0], best_gains(shapes[0])
    for shape in shapes[1:]:
        error, found = best_gains(shape)
        if error < (1 - GAIN_NEEDED) * least:
            chosen, least, gains = shape, error, found
    forms = {"float": False, "integer": True}
    return {name: Filter(chosen, first_weeks, span, each) for name, each in forms.items()}, gains
