"""A model for a board that has no log yet: it starts as the last value, and learns the rest."""

import dataclasses
import math

import numpy as np

from hdcast.errors import HdcastError
from hdcast.logs import Request
from hdcast.model import Model
from hdcast.training.blueprint import Blueprint, Errors, Guard, Signal
from hdcast.training.levels.candidates import CHANGE, LEVEL
from hdcast.training.levels.recipe import BIAS, Binding, Learner, Node, Recipe, Term, Test, quantize
from hdcast.training.planning import without_log
from hdcast.training.scales import scale_at, shift_for
from hdcast.training.settings import Settings
from hdcast_firmware.kernel.frame import TARGET

RANGE_BITS = 20  # of the whole range in inner units, until the kernel has seen some moves
FINE_BITS = 11  # the frame tells thousandths apart, if that leaves it the whole range twice over
WIDEST_RANGE_BITS = 27
MOVE_BITS = 14
USUAL_ERROR = 1 << 10  # inner, once the scale has settled
LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 22, 23, 24)
BANDS = 8
EAGER = Learner(start=0.06, steady_noise=1e-5, drift_noise=1e-4)


def _cells(span: int) -> list[Node]:
    """Bands of the range, each split by whether the reading is rising."""
    edges = [round(span * (band / BANDS - 0.5)) for band in range(1, BANDS)]
    lows = [(), *((Test(Binding(LEVEL), edge, True),) for edge in edges)]
    highs = [*((Test(Binding(LEVEL), edge, False),) for edge in edges), ()]
    return [
        (*low, *high, Test(Binding(CHANGE), 1, rising))
        for low, high in zip(lows, highs, strict=True)
        for rising in (False, True)
    ]


def untrained(low: float, high: float, target: str, settings: Settings) -> Model:
    if not (math.isfinite(high - low) and low < high):
        raise HdcastError(f"the range {low} to {high} is empty; give the low end, then the high")
    if settings.task != "forecast" or settings.preset:
        raise HdcastError("only the default forecaster can start with no data; give it a log")
    if settings.dimensions is not None or settings.max_cycles or settings.max_ram:
        raise HdcastError("a model with no data has one size; leave out dimensions and budgets")
    inner = shift_for(high - low, RANGE_BITS)
    outer = min(max(inner, FINE_BITS), shift_for(high - low, WIDEST_RANGE_BITS))
    scale = scale_at((low + high) / 2, outer)
    span = round(math.ldexp(high - low, inner))
    terms = [BIAS, Term(LEVEL, -span // 2, span // 2)]
    for lag in LAGS:
        if lag < (settings.window or math.inf):
            bound = 1 << (MOVE_BITS + (lag >= 4))
            terms.append(Term(Signal(TARGET, lag, 0), -bound, bound - 1))
    nodes = _cells(span)
    blueprint = Blueprint(
        target=target,
        scales=(scale,),
        horizon=settings.horizon,
        period_ms=settings.every_ms,
        zooms=(inner - outer,),
        is_cold=True,
        averages=settings.average,
        most_repeats=64 if settings.average else Blueprint.most_repeats,
        coverage=settings.coverage,
        reading=dataclasses.asdict(Request(target=(target,), inputs=(), missing=settings.missing)),
        notes={"rows": 0},
    )
    blueprint = without_log(blueprint)
    recipe = Recipe(terms, np.zeros((1, len(terms))), nodes, np.zeros((1, len(nodes))))
    errors = Errors.guessed(USUAL_ERROR, 1)._replace(interval=np.array([span / 32]))
    gate = 128.0 * USUAL_ERROR
    return quantize(recipe, blueprint, errors, Guard(gate, gate, 1), EAGER)
