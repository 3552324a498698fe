"""Planning the outlook: its anchors, when each learns, and the weights that it starts from."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model.rhythm import Rhythm
from hdcast_codegen.program import Program, Words
from hdcast_firmware.kernel.outlook import state as kernel
from hdcast_firmware.kernel.outlook.forecasting import LINE
from hdcast_firmware.kernel.rhythm.state import MEAN_BITS

EVERY_STEP_UP_TO = 6  # a horizon this short has an anchor at each step
MOST_FLIGHTS = 6  # errors that overlap more than this tell nothing new
EXACT_UP_TO = 64  # a longer horizon works out only every other far step
COARSE_FROM = 16
NEAR_UP_TO = 16  # steps that are drawn afresh every time
ALL_NEAR_UP_TO = 24  # a horizon this short is all drawn afresh
FAR_KNOTS_A_STEP = 12  # roughly; the far steps are drawn only as often as that allows
MOST_SERIES_APART = 8  # more series than this share their weights
# What an interval's side starts as, by part: about two mean errors.
FIRST_PARTS = (0.3, 0.6, 0.5, 0.15, 0.5, 0.05)


def anchors_for(horizon: int) -> tuple[int, ...]:
    """Each is about half the next."""
    if horizon <= EVERY_STEP_UP_TO:
        return tuple(range(1, horizon + 1))
    steps = {max(round(horizon / 2**n), 1) for n in range(horizon.bit_length() + 1)}
    return tuple(sorted(steps - {2} if 3 in steps else steps))


class Outlook(NamedTuple):
    """See `outlook.state.Outlook`."""

    steps: tuple[int, ...] = ()  # of the anchors, from 1 to the horizon
    has_hints: bool = False

    @classmethod
    def at(cls, steps: tuple[int, ...]) -> "Outlook":
        """Far anchors move, if they must, to steps that are worked out."""
        coarse = _coarse_from(steps[-1])
        return cls(tuple(sorted({step + (step > coarse) * (step - coarse) % 2 for step in steps})))

    @property
    def reach(self) -> int:
        """The readings that it needs in the history."""
        return kernel.PROBES if self.steps else 0

    def _strides(self, rhythm: Rhythm, is_practised: bool = False) -> list[int]:
        # Drawing a long horizon leaves fewer cycles for learning.
        anchors, horizon = len(self.steps), self.steps[-1]
        least = min(math.ceil(anchors * horizon / 96), 2 * anchors)
        if is_practised and horizon > EVERY_STEP_UP_TO:
            least = min(math.ceil(anchors * horizon / 12), 3 * anchors)
        strides = []
        for step in self.steps:
            stride = max(math.ceil(step / MOST_FLIGHTS), least)
            while math.gcd(stride, rhythm.cycle) > 1:  # so that it learns from every time of day
                stride += 1
            strides.append(stride)
        return strides

    def _nearest(self, steps: float) -> int:
        return int(np.abs(np.log(np.array(self.steps) / steps)).argmin())

    def parts(
        self, rhythm: Rhythm, series_count: int
    ) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Constants and tables."""
        if not self.steps:
            return {"anchors": 0}, {}
        horizon, strides = self.steps[-1], self._strides(rhythm)
        coarse = _coarse_from(horizon)
        knots = [
            [
                (step - 1, (step - first) * LINE // (last - first))
                for step in range(first + 1, last + 1)
                if step <= coarse or (step - coarse) % 2 == 0
            ]
            for first, last in pairwise((0, *self.steps))
        ]
        most_knots = max(map(len, knots))
        # The proof knows only the ranges of the indices, so it looks past what is ever read.
        flat = [knot for each in knots for knot in each] + knots[-1][-1:] * most_knots
        flights = [-(-step // stride) for step, stride in zip(self.steps, strides, strict=True)]
        probe = max(index for index, step in enumerate(self.steps) if step < kernel.PROBES)
        near = sum(step <= NEAR_UP_TO for step in self.steps)
        redraw_every = max(round(sum(map(len, knots[near:])) / FAR_KNOTS_A_STEP), 1)
        # Several series share their outputs, so none can be kept for the next step.
        is_all_drawn = horizon <= ALL_NEAR_UP_TO or series_count > 1
        constants = {
            "anchors": len(self.steps),
            "knots": most_knots,
            "flights": sum(flights),
            "most_flights": max(flights),
            "coarse_from": coarse,
            "redraw_every": 1 if is_all_drawn else redraw_every,
            "near_anchors": near,
            "near_steps": self.steps[near - 1],
            "shape_anchor": self._nearest(0.4 * rhythm.cycle_steps),
            "probe_anchor": probe,
            "probe_steps": self.steps[probe],
            "has_hints": self.has_hints,
            "shares_weights": series_count > MOST_SERIES_APART,
        }
        terms = np.arange(kernel.TERMS)
        starts = terms * (terms + 1) // 2
        tables = {
            "anchor_steps": self.steps,
            "first_knots": np.cumsum([0, *map(len, knots[:-1])]),
            "last_knots": np.cumsum([*map(len, knots)]) - 1,
            "first_flights": np.cumsum([0, *flights[:-1]]),
            "flight_counts": flights,
            "strides": strides,
            "practised_strides": self._strides(rhythm, is_practised=True),
            "knot_steps": [step for step, _ in flat],
            "knot_shares": [share for _, share in flat],
            "row_starts": starts,
            "pair_places": starts[np.maximum.outer(terms, terms)] + np.minimum.outer(terms, terms),
        }
        return constants, {name: np.array(each, np.uint16).ravel() for name, each in tables.items()}

    def begin(
        self, program: Program, state: Words, rhythm: Rhythm, error: float, trusts_core: bool
    ) -> None:
        """Set what is assumed before any reading: the rhythm repeats, and a deviation fades.
        `error` is the usual size of one step's."""
        if not self.steps:
            return
        steps = np.array(self.steps)
        faded = 1 - np.exp(-steps / (rhythm.cycle_steps / 8))
        weights = np.zeros((len(steps), kernel.TERMS))
        weights[:, kernel.USUAL] = 1
        weights[:, kernel.LATELY], weights[:, kernel.LATELY_NOW] = 0.25, -0.25 * (1 - faded)
        weights[:, kernel.WEEKLY], weights[:, kernel.WEEKLY_NOW] = 0.4, -0.4
        weights[:, kernel.SWING] = weights[:, kernel.WEEKLY_SWING] = 0.25
        weights[:, kernel.DEVIATION] = -0.8 * faded
        weights[:, kernel.LASTING] = 0.2 * faded
        if trusts_core:
            weights[0] = 0
            weights[0, kernel.HINT] = 1
        weights[1:, kernel.HINT] = self.has_hints
        stored = np.rint(np.ldexp(weights, kernel.WEIGHT_BITS)).astype(int) << kernel.STORED_BITS
        errors = np.minimum(error * np.sqrt(steps), kernel.ERROR_MAX) * (1 << MEAN_BITS)
        for field, lane, values in (
            ("anchor_weights", "weight", stored),
            ("posts", "error", errors),
            ("parts", "", np.ldexp(FIRST_PARTS, kernel.PART_BITS)),
        ):
            view = program.view(state, field, lane)
            view[:] = np.resize(values, len(view))


def _coarse_from(horizon: int) -> int:
    return horizon if horizon <= EXACT_UP_TO else COARSE_FROM + horizon % 2
