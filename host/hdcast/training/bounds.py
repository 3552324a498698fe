"""The floor and the ceiling that a log shows, and the usual size of its moves."""

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Model, Scale
from hdcast.training.scales import MOVE_BITS
from hdcast_firmware.kernel.frame import LIMIT, LOWEST
from hdcast_firmware.kernel.scaling import USUAL_MOVE_MAX, VOTE

Integers = NDArray[np.int64]

PERCENT = 100
LEAST_VISITS = 3
TELLING_READINGS = 200  # fewer show no bound but 0 or 100
CROWD = 0.02  # the share of readings that must lie near 0 or 100, if none is at it
NEAR = 0.05  # as a share of the distance from 0 to the high readings
LEAST_USUAL_MOVE = 16


def _is_wall(values: Integers) -> bool:
    """Whether readings pile up at their least value, where a mere extreme has the fewest."""
    at_least = values == values.min()
    inside = values[~at_least]
    visits = np.count_nonzero(np.diff(at_least.astype(int), prepend=0) > 0)
    beside = np.count_nonzero(inside == inside.min()) if len(inside) else 0
    return bool(visits >= LEAST_VISITS and at_least.sum() >= max(5, len(values) / 200, beside))


def _floor(values: Integers, natural: int, zero: int) -> int | None:
    """`natural` is where the quantity might end: 0, or 100 for values that were negated."""
    least = int(values.min())
    if (len(values) >= TELLING_READINGS or least == natural) and _is_wall(values):
        return least
    # Readings that merely stay positive show no floor: it would hide the first frost.
    reach = NEAR * (np.quantile(values, 0.99) - zero if natural == zero else zero - natural)
    is_crowded = least >= natural and np.mean(values <= natural + reach) >= CROWD
    return natural if is_crowded else None


def find_bounds(values: Integers, scale: Scale) -> tuple[int, int]:
    """Of one series' true readings, in fixed units. LOWEST and LIMIT stand for none."""
    if not len(values):
        return LOWEST, LIMIT
    zero, percent = scale.to_fixed([0, PERCENT]).tolist()
    floor = _floor(values, zero, zero) if zero < LIMIT else None
    ceiling = _floor(-values, -percent if values.min() >= zero else LIMIT, -zero)
    return LOWEST if floor is None else floor, LIMIT if ceiling is None else -ceiling


def usual_move(values: Integers) -> int:
    """See the table of that name."""
    moves = np.abs(np.diff(values))
    if np.count_nonzero(moves) < VOTE // 4:
        return 1 << MOVE_BITS
    size = np.quantile(moves[moves > 0], 1 - 1 / VOTE)
    return int(np.clip(size, LEAST_USUAL_MOVE, USUAL_MOVE_MAX))


def bounds_of(model: Model) -> list[tuple[float | None, float | None]]:
    """The floor and the ceiling that each series has now, in its own units."""
    if model.task != "forecast":
        return [(None, None)]
    ends = zip(*(model.program.view(model.state, n) for n in ("floor", "ceiling")), strict=True)
    return [
        (
            None if floor == LOWEST else float(model.from_fixed(floor, series)),
            None if ceiling == LIMIT else float(model.from_fixed(ceiling, series)),
        )
        for series, (floor, ceiling) in enumerate(ends)
    ]
