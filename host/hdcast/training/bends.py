"""Whether a straight line between anchors can follow what a rhythm leaves of a log."""

import numpy as np
from numpy.typing import NDArray

from hdcast.model.rhythm import Rhythm
from hdcast.training.dataset import Dataset
from hdcast_firmware.kernel.frame import MISSING

EXAMINED_STEPS = 1 << 15
LEAST_SEASONS = 4
STRETCH_CYCLES = 14


def changes_left(data: Dataset, rhythm: Rhythm) -> NDArray[np.float64]:
    """By step of the horizon: the mean squared change that the rhythm does not account for."""
    steps = np.arange(1, data.blueprint.horizon + 1)
    readings = data.readings[-EXAMINED_STEPS:]
    known = (readings[1:] != MISSING) & (readings[:-1] != MISSING)
    if known.sum() < 2 * len(steps):
        return np.zeros(len(steps))
    moves = np.diff(readings.astype(float))
    moves = np.clip(moves, *np.quantile(moves[known], (0.001, 0.999))) * known
    places = np.arange(len(moves))
    if rhythm.follows_clock and data.clock is not None:
        places = (data.clock[-len(moves) :] + rhythm.slot_phase) // rhythm.slot_ticks
    seasons = known.sum() * rhythm.beat / rhythm.slot_ticks / rhythm.season
    slots = places % (rhythm.season if seasons >= LEAST_SEASONS else rhythm.cycle)
    # The kernel also follows a cycle that changes, so each stretch has its own.
    stretches = (places - places.min()) // (STRETCH_CYCLES * rhythm.cycle)
    for groups in (slots, stretches * rhythm.cycle + places % rhythm.cycle)[
        : 1 + (rhythm.cycle > 1)
    ]:
        usual = np.bincount(groups, moves) / np.maximum(np.bincount(groups, known), 1)
        moves = (moves - usual[groups]) * known
    left = np.cumsum(moves)
    return np.array([np.mean((left[step:] - left[:-step]) ** 2) for step in steps])


def bend(squares: NDArray[np.float64], anchors: tuple[int, ...]) -> float:
    """How far `changes_left` departs from a line through the anchors', as a share of the largest.
    An oscillation between anchors makes it large."""
    line = np.interp(np.arange(1, len(squares) + 1), anchors, squares[np.array(anchors) - 1])
    return float(np.sqrt(np.mean((squares - line) ** 2)) / (squares.max() + 1))
