"""The steps that a model is fitted on, and the value of any signal at them."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.model.rhythm import Rhythm
from hdcast.training.blueprint import Signal
from hdcast.training.dataset import Dataset
from hdcast.training.levels.recipe import Binding, Node, Recipe, Term
from hdcast.training.scales import MOVE_BITS
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.history import CONSTANT_SIGNAL

LEAST_EXAMPLES = 5
LARGEST_CHANGE, LEAP = 8 << MOVE_BITS, 32 << MOVE_BITS


class UsualReadings(NamedTuple):
    """By step, what the kernel's rhythm was before the reading, and how far that was from it."""

    rhythm: Rhythm
    weights: NDArray[np.float64]  # by near step
    weekly: NDArray[np.float64]
    daily: NDArray[np.float64]
    deviations: NDArray[np.float64]

    def moves(self, steps: NDArray[np.intp]) -> NDArray[np.float64]:
        """Step by near step. A slot stays as it is until its next turn, so it is read there."""
        ahead, steps = np.arange(len(self.weights)), steps[:, None]
        weekly = self.weekly[steps + ahead % self.rhythm.season + 1] - self.weekly[steps]
        return weekly + self.daily[steps + ahead % self.rhythm.cycle + 1] - self.daily[steps]


@dataclass(frozen=True)
class History:
    """What the kernel's history holds after each step of a dataset."""

    values: NDArray[Any]  # the readings, with forecasts in place of missing ones and spikes
    trusted: NDArray[np.bool_]  # where the value is a true reading
    age: NDArray[Any]  # steps since the history began, from 1
    usual: UsualReadings | None = None
    far: NDArray[Any] | None = None  # step by far anchor: what the outlook forecasts by itself


@dataclass(frozen=True)
class Examples:
    data: Dataset
    history: History
    steps: NDArray[np.intp]  # in time order; a forecast is made after each of these

    def __len__(self) -> int:
        return len(self.steps)

    def take(self, selection: Any) -> "Examples":
        return dataclasses.replace(self, steps=self.steps[selection])

    @property
    def series(self) -> NDArray[np.int32]:
        return self.data.rows[self.data.entry[self.steps], frame.SERIES_AT]

    def _back(self, steps: NDArray[np.intp], lag: int) -> NDArray[np.intp]:
        return steps - np.minimum(lag, self.history.age[steps] - 1) if lag else steps

    def back(self, lag: int) -> NDArray[np.intp]:
        return self._back(self.steps, lag)

    def _source(self, source: int) -> NDArray[Any]:
        if self.history.usual and source == self.data.blueprint.deviation:
            return self.history.usual.deviations
        return self.data.inputs[:, source - 1] if source else self.history.values

    def signal(self, signal: Signal, lag: int = 0) -> NDArray[Any]:
        steps, data = self.back(lag), self.data
        if signal.source == frame.CONSTANT:
            return np.full(len(steps), CONSTANT_SIGNAL)
        if signal.source < 0:
            assert data.clock is not None
            days, ticks = np.divmod(data.clock[steps], 86_400 * data.blueprint.ticks_per_second)
            return days % 7 if signal.source == frame.WEEKDAY else ticks
        source = self._source(signal.source)
        values = source[self._back(steps, signal.lag)]
        if signal.minus_lag != frame.NO_LAG:
            values = values - source[self._back(steps, signal.minus_lag)]
        return values

    def term_matrix(self, terms: list[Term]) -> NDArray[np.float64]:
        """Term by example."""
        return np.array([np.clip(self.signal(t.signal), t.low, t.high) for t in terms], float)

    def node_matrix(self, nodes: list[Node]) -> NDArray[np.bool_]:
        """Node by example."""
        values: dict[Binding, NDArray[Any]] = {}
        matrix = np.ones((len(nodes), len(self)), bool)
        for row, node in zip(matrix, nodes, strict=True):
            for binding, threshold, reached in node:
                if binding not in values:
                    values[binding] = self.signal(*binding)
                row &= values[binding] >= threshold if reached else values[binding] < threshold
        return matrix

    def changes(self) -> NDArray[np.float64]:
        """Example by horizon: the change from the newest reading or, in regression, the target."""
        values = self.history.values
        if not self.data.blueprint.forecasts:
            return values[self.steps, None].astype(float)
        ahead = np.array(self.data.blueprint.steps)
        return self._tamed(values[self.steps[:, None] + ahead] - values[self.steps, None])

    def _tamed(self, changes: NDArray[Any]) -> NDArray[np.float64]:
        """A few very large changes must not decide the weights."""
        bound = LARGEST_CHANGE * np.minimum(self.data.blueprint.steps[-changes.shape[1] :], 8)
        return np.clip(changes, -bound, bound).astype(float)

    def targets(self) -> NDArray[np.float64]:
        """What the terms and the dimensions are left to predict."""
        targets, history, near = self.changes(), self.history, self.data.blueprint.near
        if history.usual:
            targets[:, :near] -= history.usual.moves(self.steps) * history.usual.weights
        if history.far is not None:
            outcomes = history.values[self.steps[:, None] + self.data.blueprint.steps[near:]]
            targets[:, near:] = self._tamed(outcomes - history.far[self.steps])
        return targets

    def predict(self, recipe: Recipe) -> NDArray[np.float64]:
        """What the recipe, in floating point, gives for `targets`."""
        predicted = recipe.term_weights @ self.term_matrix(list(recipe.terms))
        for start in range(0, len(recipe.nodes), 64):
            nodes = self.node_matrix(list(recipe.nodes[start : start + 64]))
            predicted += recipe.node_weights[:, start : start + 64] @ nodes
        return predicted.T


def usable_examples(data: Dataset, history: History, most: int) -> tuple[Examples, int]:
    """At most `most` steps whose outcome is known, and the age that all of them have passed."""
    age = history.age
    if data.blueprint.forecasts:
        # A leap such as a meter's reset says nothing of usual moves, so no example spans one.
        places = np.arange(len(age))
        is_leap = np.abs(np.diff(history.values, prepend=0)) > LEAP
        age = np.minimum(age, places + 1 - np.maximum.accumulate(places * is_leap))
        horizon = data.blueprint.steps[-1]
        known = history.trusted[1:][: len(age[horizon:])] & (age[:-horizon] > 0)
        steps = np.flatnonzero(known & (age[horizon:] == age[:-horizon] + horizon))
        if horizon > 1:  # keep out the stretches in which forecasts stand in for the outcome
            count = np.cumsum(history.trusted)
            steps = steps[2 * (count[steps + horizon] - count[steps]) >= horizon]
    else:
        steps = np.flatnonzero(history.trusted)
    if len(steps) < LEAST_EXAMPLES:
        raise HdcastError(
            f"only {len(steps)} readings are followed by enough others to learn from; "
            "log more, shorten --horizon, or give a longer period with --every"
        )
    # Prefer steps whose history is full, unless that would lose most of them.
    warm_up = min(max(data.lags, default=0), int(np.quantile(age[steps], 0.4)) - 1)
    steps = steps[age[steps] > warm_up]
    steps = steps[np.argsort(data.entry[steps], kind="stable")]
    if len(steps) > most:
        steps = steps[np.sort(np.random.default_rng(0).permutation(len(steps))[:most])]
    return Examples(data, history, steps), warm_up
