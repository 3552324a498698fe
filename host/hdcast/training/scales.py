"""Choosing fixed-point scales, so that the user never has to."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.model import Input, Scale, category_name
from hdcast.model.limits import MAX_CATEGORIES, MAX_MAGNITUDE, MAX_SHIFT
from hdcast_firmware.kernel.frame import MOST_ZOOM_IN

Floats = NDArray[np.float64]

MOVE_BITS = 13  # a large but ordinary move of the target fills this many bits
INPUT_BITS = 15
LEAST_MOVE_BITS = 8  # what a move keeps when a long trend competes for the 29 bits
ROOMY_RANGE_BITS, TIGHT_RANGE_BITS = 21, 27  # within the kernel's reach, and within its words
LEAP_BITS = 7  # the most precision that one of many series gives up to its largest leaps
SAME_SCALE_BITS = 2  # series whose moves differ by less than this share a step size
TELLING_READINGS = 10
LEAP_MOVES = 32
FRAME_BITS = 29
SPARE_BITS = 4  # of a move, which the frame may give up for room
LEAST_FRAME_MOVE_BITS = 4  # what a move keeps in the frame of a meter
QUANTUM_BITS = 7  # of the sensor's own step, which the frame keeps


def _large_but_ordinary(moves: Floats) -> float:
    """A high quantile of the moves that are not zero, which frequent glitches cannot inflate."""
    sizes = np.abs(moves[moves != 0])
    if not len(sizes):
        return 0.0
    typical, large = np.quantile(sizes, (0.5, 0.99), method="lower")
    return float(min(large, 128 * typical))


def shift_for(size: float, bits: int) -> int:
    return max(-MAX_SHIFT, min(MAX_SHIFT, bits - math.frexp(size)[1]))


def scale_at(offset: float, shift: int) -> Scale:
    """The offset is a whole number of units where that costs nothing, so that a board subtracts
    it from a large integer reading exactly."""
    if abs(offset) > MAX_MAGNITUDE:
        raise HdcastError(f"readings near {offset:g} are beyond a board's floats; rescale them")
    grid = min(shift, 0) if shift <= 6 else shift  # on the grid of fixed values, 0 is exact
    return Scale(float(np.float32(math.ldexp(round(math.ldexp(offset, grid)), -grid))), shift)


def running_median(values: NDArray[Any], reach: int) -> NDArray[Any]:
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(values, reach, "reflect"), 2 * reach + 1
    )
    return np.partition(windows, reach, axis=1)[:, reach]


def _without_leaps(moves: Floats) -> Floats:
    return np.where(np.abs(moves) > LEAP_MOVES * _large_but_ordinary(moves), 0, moves)


def _large_move(values: Floats, reach: int) -> float:
    moves = np.diff(values)
    # Rare leaps, such as a meter's resets, would lie within many of the long spans.
    calm, far = np.append(0, np.cumsum(_without_leaps(moves))), min(reach, len(moves))
    lasting = np.abs(np.diff(running_median(values[-200_000:], 2)))
    return max(
        _large_but_ordinary(moves),
        _large_but_ordinary(calm[far:] - calm[:-far]) / 8,
        float(np.quantile(lasting, 0.99, method="lower")) / 8,
    )


def scale_of(values: Floats, reach: int, bits: int = MOVE_BITS) -> Scale:
    """`reach` is how many steps apart a model compares readings: 0 where order means nothing."""
    values = values[np.isfinite(values)]
    if not len(values):
        return Scale(0.0, 0)
    offset = float(np.quantile(values, 0.5, method="lower"))
    spread = move = _large_but_ordinary(values - offset)
    if reach and len(values) > 1:
        move = _large_move(values, reach)
    move = move or abs(offset) / 64 or 1.0
    # An offset that a 32-bit float rounds leaves that much for the integers to span.
    extent = max(spread, move, abs(offset - scale_at(offset, MAX_SHIFT).offset))
    shift = min(shift_for(move, bits), shift_for(extent, ROOMY_RANGE_BITS))
    shift = max(shift, min(shift_for(move, LEAST_MOVE_BITS), shift_for(extent, TIGHT_RANGE_BITS)))
    return scale_at(offset, shift)


def widened(inner: Scale, values: Floats, lifetime: float, is_rounded: bool) -> tuple[Scale, int]:
    """The frame's scale, with room for `lifetime` steps, and the bits by which inner is finer.

    `is_rounded` says that the steps' values are as coarse as the sensor's, as means are not.
    """
    values = values[np.isfinite(values)]
    moves = _without_leaps(np.diff(values))
    shift, least = inner.shift, max(inner.shift - SPARE_BITS, -MAX_SHIFT)
    if not moves.any():
        return scale_at(inner.offset, least), inner.shift - least
    move = _large_but_ordinary(moves)
    if is_rounded:
        shift = min(shift, max(shift_for(np.abs(moves[moves != 0]).min(), QUANTUM_BITS), least))
    if abs(moves.sum()) > 0.8 * np.abs(moves).sum():  # it runs one way, as a meter does
        least = shift_for(move, LEAST_FRAME_MOVE_BITS)
        run = 1.25 * abs(moves.mean()) * lifetime + np.ptp(values)
        shift = min(shift, max(shift_for(run, FRAME_BITS), least))
    to_zero = shift_for(1.01 * abs(inner.offset) + move, FRAME_BITS)
    if least <= to_zero < shift:
        shift = to_zero
    return scale_at(inner.offset, shift), min(inner.shift - shift, MOST_ZOOM_IN)


def series_scales(by_series: list[Floats], reach: int) -> tuple[Scale, ...]:
    """One model serves all series, so those that are unlike the rest are moved or rescaled."""
    own = [scale_of(values, reach) for values in by_series]
    if len(own) == 1:
        return (own[0],)
    seen = [values[np.isfinite(values)] for values in by_series]
    extents = [float(np.ptp(values)) if len(values) else 0 for values in seen]
    # A series that is calm but for a few leaps must not outweigh the others by those.
    shifts = [
        max(min(scale.shift, shift_for(extent, MOVE_BITS + 1)), scale.shift - LEAP_BITS)
        for scale, extent in zip(own, extents, strict=True)
    ]
    is_known = np.array([len(values) >= TELLING_READINGS for values in seen]) & (
        np.array(extents) > 0
    )
    voters = np.flatnonzero(is_known if is_known.any() else [len(values) for values in seen])
    usual = scale_at(
        float(np.median([own[index].offset for index in voters])),
        int(np.median([shifts[index] for index in voters])),
    )
    reach_of_usual = math.ldexp(1, MOVE_BITS + 1 - usual.shift)
    scales = []
    for scale, shift, values, known in zip(own, shifts, seen, is_known, strict=True):
        is_near = not len(values) or abs(scale.offset - usual.offset) <= reach_of_usual
        # A series that has barely shown how it moves is taken to move like the others.
        if abs(shift - usual.shift) <= SAME_SCALE_BITS or (is_near and not known):
            shift = usual.shift
        scales.append(usual if is_near and shift == usual.shift else scale_at(scale.offset, shift))
    return tuple(scales)


def input_of(name: str, values: NDArray[Any], target: Floats, reach: int) -> Input:
    if values.dtype != object:
        return Input(name, scale_of(values, reach, INPUT_BITS))
    # In order of their mean target, categories that act alike fall in one range of levels.
    rows = defaultdict(list)
    for row, cell in enumerate(values.tolist()):
        rows[cell].append(row)
    rows.pop(None, None)
    targets = defaultdict(list)
    for cell, found in rows.items():
        targets[category_name(cell)].append(np.nan_to_num(target[found]))
    joined = {category: np.concatenate(parts) for category, parts in targets.items()}
    common = sorted(joined, key=lambda category: (-len(joined[category]), category))
    ordered = sorted(common[:MAX_CATEGORIES], key=lambda c: (round(joined[c].mean(), 6), c))
    commonest = ordered.index(common[0]) if common else 0
    shift = shift_for(max(len(ordered), 1), INPUT_BITS)
    return Input(name, Scale(float(commonest), shift), tuple(ordered))
