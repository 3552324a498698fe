"""Choosing the guard from noisy data alone, by replaying the data through the kernel."""

import dataclasses
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast.training.blueprint import Blueprint, Errors, Guard, Signal, guard_tables
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, usable_examples
from hdcast.training.levels.recipe import BIAS, Recipe, Term, quantize
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.frame import INPUTS_AT, MISSING, TARGET

Floats = NDArray[np.float64]

SCOUT_LAGS = 20
SCOUT_BOUND = 1 << 16
SCOUT_BITS = 9
SCOUT_SIGNALS = [Signal(TARGET), *(Signal(TARGET, lag, 0) for lag in range(1, SCOUT_LAGS))]
SCOUT_TERMS = [BIAS, *(Term(signal, -SCOUT_BOUND, SCOUT_BOUND - 1) for signal in SCOUT_SIGNALS)]
SCOUT_LIMITS = np.array([SCOUT_BOUND / BIAS.high] + [1.25] * SCOUT_LAGS)  # of the weights
SCOUTED_STEPS = 20_000
GATES = (1.5, 2, 3, 4, 6, 9, 14)  # in mean errors
PATIENCES = (3, 8)
WIDE_GATE = 3  # times the largest change that lasted
REQUIRED_GAIN = 0.07  # gating true readings does harm, so a narrow gate must clearly pay


@cache
def _scout_model(longest_gap: int) -> Model:
    """Built with the largest values, so that the kernel's proof covers all that are put in."""
    recipe, widest = Recipe(SCOUT_TERMS, SCOUT_LIMITS[None]), Errors.guessed(frame.SPREAD_MAX, 1)
    blueprint, guard = Blueprint(longest_gap=longest_gap), Guard(None, None, 16)
    model = quantize(recipe, blueprint, widest, guard, term_bits=SCOUT_BITS, term_copies=1)
    model.program.view(model.state, "tracks", "spread")[:] = 0
    return model


class Scout:
    """Runs a dataset through a frozen linear model of one fixed shape, so that one compiled
    kernel serves every trial."""

    def __init__(self, data: Dataset) -> None:
        model = _scout_model(data.blueprint.longest_gap)
        one_step = dataclasses.replace(data.blueprint, horizon=1)
        self.simulator, self.data = Simulator(model), dataclasses.replace(data, blueprint=one_step)
        self.bridging = model.program.view(self.simulator.words, "bridging")
        self.weights = self.simulator.table("term_weights")
        self.weights[:] = 0
        self.rows = np.zeros((len(data.readings), INPUTS_AT + 1), np.int32)
        self.rows[:, frame.FROZEN_AT] = 1
        self.rows[:, -1] = data.readings

    def run(self, guard: Guard, errors: Errors) -> tuple[History, Floats]:
        """The history, and the error of each step's prediction: NaN where there is none."""
        simulator, readings = self.simulator, self.data.readings
        for name, values in guard_tables(guard, errors).items():
            simulator.table(name)[:] = values
        simulator.words[:] = simulator.model.state
        self.bridging[:] = guard.bridging
        layout = simulator.model.program.layout
        watched = [layout[name].start for name in ("status", "prediction", "replaced", "bridging")]
        status, prediction, replaced, bridging = simulator.watch(self.rows, watched).T
        present = self.data.present
        trusted = present & (status & frame.IS_SPIKE == 0)
        is_stale = np.roll(replaced, 1) == self.data.blueprint.longest_gap
        is_first = present & (is_stale | (prediction == MISSING))
        steps = np.arange(len(readings))
        age = steps + 1 - np.maximum.accumulate(np.where(is_first, steps, 0))
        age[(prediction == MISSING) & ~present] = 0
        values = np.where(trusted, readings, np.where(age > 0, prediction, 0))
        is_held = ~trusted & (is_stale | (bridging < 0))
        values = values[np.maximum.accumulate(np.where(is_held, 0, steps))]
        misses = np.where(present & ~is_first, readings - prediction.astype(float), np.nan)
        return History(values, trusted, age), misses

    def examples(self, history: History) -> Examples:
        return usable_examples(self.data, history, SCOUTED_STEPS)[0]

    def fit(self, examples: Examples) -> Errors:
        features, targets = examples.term_matrix(SCOUT_TERMS), examples.targets()
        gram = features @ features.T
        gram += np.diag(np.diag(gram) * 3 / len(targets) + 1)
        weights = np.linalg.solve(gram, features @ targets).ravel()
        self.weights[:] = np.rint(
            np.ldexp(np.clip(weights, -SCOUT_LIMITS, SCOUT_LIMITS), SCOUT_BITS)
        )
        return Errors.of(targets - (weights @ features)[:, None], 0.9)


def _running_median(values: NDArray[np.int32], reach: int) -> NDArray[np.int32]:
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(values, reach, "reflect"), 2 * reach + 1
    )
    return np.partition(windows, reach, axis=1)[:, reach]


def _wide_guard(data: Dataset) -> Guard:
    """A gate that only a glitch is beyond: wider than any change that lasted."""
    readings = data.readings[data.present][-10 * SCOUTED_STEPS :]
    smooth = _running_median(readings, 2)
    lasting = np.abs(np.diff(smooth)).max()
    frequent = min(np.quantile(np.abs(np.diff(readings)), 0.995), 1 << 14)
    largest = float(max(lasting, frequent, 1 << 10))
    # Where the largest change stands far above the frequent ones, a still larger one will come.
    gate = WIDE_GATE * largest * min(largest / max(frequent, 1 << 10), 4)
    # Each reading refused after a true leap costs the whole leap again, so patience must be earned.
    return Guard(gate, gate, 2 if (np.abs(readings - smooth) > gate).any() else 1)


def _robust_loss(misses: Floats, size: float) -> float:
    """Grows slowly past `size`, where squared error would reward chasing the spikes."""
    return float(np.nanmean(np.log1p((misses / size) ** 2)))


def _best_guard(scout: Scout, errors: Errors, wide: Guard, size: float) -> tuple[Guard, float]:
    """Search one side at a time, since many faults push readings only one way."""
    losses: dict[Guard, float] = {}

    def loss(guard: Guard) -> float:
        if guard not in losses:
            losses[guard] = _robust_loss(scout.run(guard, errors)[1], size)
        return losses[guard]

    gates = [
        gate for gate in (errors.mean[0] * np.array(GATES)).tolist() if gate < (wide.above or 0)
    ]
    best = wide
    for side in ("above", "below"):
        trials = (best._replace(patience=p, **{side: g}) for g, p in product(gates, PATIENCES))
        best = min([best, *trials], key=loss)
    return best, loss(best)


def _latest(data: Dataset, steps: int) -> Dataset:
    latest = slice(int(np.flatnonzero(data.present)[-steps:][0]), None)
    return dataclasses.replace(
        data,
        readings=data.readings[latest],
        inputs=data.inputs[latest],
        clock=None if data.clock is None else data.clock[latest],
        entry=data.entry[latest],
    )


def choose_guard(data: Dataset) -> tuple[Guard, History]:
    """The guard, and the history that the kernel has under it."""
    scout, wide = Scout(_latest(data, SCOUTED_STEPS)), _wide_guard(data)
    raw, _ = scout.run(wide, Errors.guessed(1, 1))
    errors = scout.fit(scout.examples(raw))
    raw, misses = scout.run(wide, errors)
    guard, weights = wide, scout.weights.copy()

    # A running median gives the first idea of which readings are spikes.
    smooth = _running_median(raw.values, 3)
    distance = np.abs(raw.values - smooth)
    is_near = distance <= max(np.quantile(distance[raw.trusted], 0.7), errors.mean[0] / 2)
    history = History(np.where(is_near, raw.values, smooth), raw.trusted & is_near, raw.age)
    if history.trusted.sum() >= 100:
        # Ignoring odd outcomes helps a robust loss by itself: the gate must add to that.
        calm = scout.fit(scout.examples(dataclasses.replace(raw, trusted=history.trusted)))
        size = max(float(calm.mean[0]), 1.0)
        rival = min(_robust_loss(each, size) for each in (misses, scout.run(wide, calm)[1]))
        loss = (1 - REQUIRED_GAIN) * rival
        for _ in range(3):
            narrow_errors = scout.fit(scout.examples(history))
            narrow, narrow_loss = _best_guard(scout, narrow_errors, wide, size)
            if narrow_loss > rival or narrow == wide:
                break
            if narrow_loss < loss:
                guard, loss, errors = narrow, narrow_loss, narrow_errors
                weights = scout.weights.copy()
            history, _ = scout.run(narrow, narrow_errors)
    scout.weights[:] = weights
    scout.run(guard, errors)
    guard = guard._replace(bridging=int(scout.bridging[0]))
    whole = Scout(data)
    whole.weights[:] = weights
    return guard, whole.run(guard, errors)[0]
