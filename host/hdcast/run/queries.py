"""`chance` and `surprise` on the host, by the code that a board runs, from any target's outputs."""

import ctypes
import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.run import library
from hdcast_codegen.c.declarations import state_type
from hdcast_codegen.c.printer import Unit
from hdcast_codegen.program import Words
from hdcast_codegen.routines import Routine, published
from hdcast_codegen.simplify import Audience
from hdcast_firmware.kernel import queries
from hdcast_firmware.kernel.frame import MISSING

_DRIVER = """
EXPORT void chances(const outputs_state *rows, const int32_t *thresholds, int32_t *found,
                      int64_t count, int32_t side, int32_t within)
{
    while (count--)
        *found++ = chance(rows++, *thresholds++, side, within);
}

EXPORT void surprises(const outputs_state *rows, const int32_t *readings, int32_t *found,
                        int64_t count)
{
    while (count--)
        *found++ = surprise_at(rows++, *readings++);
}
"""


@dataclass(frozen=True)
class Question:
    """Will one of the next `within` readings be on this side of the threshold?"""

    threshold: float
    side: int
    within: int


def question(model: Model, above: Any, below: Any, within: Any) -> Question:
    threshold = below if above is None else above
    if (above is None) == (below is None):
        raise HdcastError("a chance needs one threshold; give either above or below")
    if not isinstance(threshold, float | Real) or math.isnan(threshold):
        raise HdcastError(
            f"the threshold {threshold!r} is not a number; give it in the log's units"
        )
    if within is None:
        within = model.horizon
    elif within not in range(1, model.horizon + 1):
        raise HdcastError(
            f"within must be from 1 to the model's horizon, {model.horizon}; "
            "to look further, train with a longer --horizon"
        )
    side = queries.BELOW if above is None else queries.ABOVE
    return Question(float(threshold), side, int(within))


def optional_question(model: Model, above: Any, below: Any, within: Any) -> Question | None:
    is_asked = any(part is not None for part in (above, below, within))
    return question(model, above, below, within) if is_asked else None


@lru_cache(maxsize=8)
def compiled(model: Model) -> ctypes.CDLL:
    """Has `chance` and `surprise_at`, which take the address of a step's outputs."""
    machine = published(model)
    unit = Unit("outputs", Audience.COMPILER)
    for entry in (queries.chance, queries.surprise_at):
        Routine(entry, machine).add_to(unit, entry.__name__, "outputs", "EXPORT ")
    parts = ["#include <stdint.h>", state_type(machine, "outputs"), unit.text(), _DRIVER]
    return library.load("\n\n".join(parts))


def chances(model: Model, outputs: Words, series: Any, asked: Question) -> NDArray[np.float64]:
    """For each row of outputs; NaN where there is no forecast."""
    thresholds = model.to_fixed(np.full(outputs.shape[:-1], asked.threshold), series)
    found = _each_row(compiled(model).chances, outputs, thresholds, asked.side, asked.within)
    return found / queries.CERTAIN


def surprises(model: Model, outputs: Words, readings: Words) -> NDArray[np.float64]:
    """For each row of outputs; NaN where there is no reading or no prediction."""
    return _each_row(compiled(model).surprises, outputs, readings) / queries.HALF_WIDTH


def _each_row(function: Any, outputs: Words, values: Words, *rest: int) -> NDArray[np.float64]:
    found = np.empty(outputs.shape[:-1], np.int32)
    values = np.broadcast_to(values, found.shape)
    arrays = [*(np.ascontiguousarray(each, np.int32) for each in (outputs, values)), found]
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
    function(*pointers, ctypes.c_int64(found.size), *rest)
    return np.where(found == MISSING, np.nan, found)
