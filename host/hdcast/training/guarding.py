"""Choosing the guard from noisy data alone, by replaying the data through the kernel."""

import dataclasses
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast.training.blueprint import Blueprint, Errors, Guard, Signal, guard_tables
from hdcast.training.bounds import find_bounds, usual_move
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, usable_examples
from hdcast.training.levels.recipe import BIAS, Recipe, Term, quantize
from hdcast.training.outlooks import Outlook
from hdcast.training.scales import running_median
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.frame import INPUTS_AT, MISSING, TARGET
from hdcast_firmware.kernel.scaling import USUAL_MOVE_MAX

Floats = NDArray[np.float64]

REPLAY_LAGS = 20
REPLAY_BOUND = 1 << 16
REPLAY_BITS = 9
REPLAY_SIGNALS = [Signal(TARGET), *(Signal(TARGET, lag, 0) for lag in range(1, REPLAY_LAGS))]
REPLAY_TERMS = [BIAS, *(Term(signal, -REPLAY_BOUND, REPLAY_BOUND - 1) for signal in REPLAY_SIGNALS)]
REPLAY_LIMITS = np.array([REPLAY_BOUND / BIAS.high] + [1.25] * REPLAY_LAGS)  # of the weights
REPLAYED_STEPS = 20_000
GATES = (1.5, 2, 3, 4, 6, 9, 14)  # in mean errors
PATIENCES = (3, 8)
WIDE_GATE = 3  # times the largest change that lasted
REQUIRED_GAIN = 0.07  # gating true readings does harm, so a narrow gate must clearly pay
PATIENCE_GAIN = 0.004  # and so must patience
LASTING_SHARE = 0.2
LEARNED = ("rolling_gain", "verdicts", "glitch")


class Outcome(NamedTuple):
    history: History
    misses: Floats  # of each step's prediction: NaN where there is none
    doubted: NDArray[np.int32]  # see the field of that name


@cache
def _replay_model(longest_gap: int) -> Model:
    """Built with the largest values, so that the kernel's proof covers all that are put in."""
    recipe, widest = Recipe(REPLAY_TERMS, REPLAY_LIMITS[None]), Errors.guessed(frame.SPREAD_MAX, 1)
    patience = frame.MOST_PATIENCE
    guard = Guard(None, None, patience, patience, patience, usual_moves=(USUAL_MOVE_MAX,))
    blueprint = Blueprint(longest_gap=longest_gap)
    model = quantize(
        recipe, blueprint, widest, guard, warm_up=1, term_bits=REPLAY_BITS, term_copies=1
    )
    never = 2 * frame.STRAIN_LIMIT  # it must not zoom in: the gates on trial are in the log's units
    constants = {**model.program.constants, "least_wait": never, "most_wait": never}
    model.program.view(model.state, "tracks", "spread")[:] = 0
    return dataclasses.replace(
        model, program=dataclasses.replace(model.program, constants=constants)
    )


class Replay:
    """Runs a dataset through a frozen linear model of one fixed shape, so that one compiled
    kernel serves every trial."""

    def __init__(self, data: Dataset) -> None:
        model = _replay_model(data.blueprint.longest_gap)
        one_step = dataclasses.replace(data.blueprint, horizon=1, outlook=Outlook())
        self.simulator, self.data = Simulator(model), dataclasses.replace(data, blueprint=one_step)
        self.field = partial(model.program.view, self.simulator.words)
        self.weights = self.simulator.table("term_weights")
        self.weights[:] = 0
        self.rows = np.zeros((len(data.readings), INPUTS_AT + 1), np.int32)
        self.rows[:, frame.FROZEN_AT] = 1
        self.rows[:, -1] = data.readings

    def run(self, guard: Guard, errors: Errors) -> Outcome:
        simulator, readings, present = self.simulator, self.data.readings, self.data.present
        for name, values in guard_tables(guard, errors).items():
            simulator.table(name)[:] = values
        simulator.words[:] = simulator.model.state
        for name in LEARNED:
            self.field(name)[:] = getattr(guard, name)
        names = ("status", "prediction", "doubted", "age", "newest", "origin", "zoom_out")
        watched = [simulator.model.program.layout[name].start for name in names]
        status, prediction, doubted, age, newest, origin, zoom = simulator.watch(
            self.rows, watched
        ).T
        steps, is_first = np.arange(len(readings)), age == 1
        age = np.where(age, steps + 1 - np.maximum.accumulate(np.where(is_first, steps, 0)), 0)
        values = (newest.astype(np.int64) << zoom) + origin
        misses = np.where(present & ~is_first, readings - prediction.astype(float), np.nan)
        return Outcome(
            History(values, present & (status & frame.IS_SPIKE == 0), age), misses, doubted
        )

    def learned(self, guard: Guard) -> Guard:
        """The guard with what the last run has taught the kernel."""
        return guard._replace(
            rolling_gain=int(self.field("rolling_gain")[0]),
            verdicts=tuple(self.field("verdicts").tolist()),
            glitch=int(self.field("glitch")[0]),
        )

    def examples(self, history: History) -> Examples:
        return usable_examples(self.data, history, REPLAYED_STEPS)[0]

    def fit(self, examples: Examples) -> Errors:
        features, targets = examples.term_matrix(REPLAY_TERMS), examples.targets()
        gram = features @ features.T
        gram += np.diag(np.diag(gram) * 3 / len(targets) + 1)
        weights = np.linalg.solve(gram, features @ targets).ravel()
        self.weights[:] = np.rint(
            np.ldexp(np.clip(weights, -REPLAY_LIMITS, REPLAY_LIMITS), REPLAY_BITS)
        )
        return Errors.of(targets - (weights @ features)[:, None], 0.9)


def _wide_guard(data: Dataset) -> Guard:
    """A gate that only a glitch is beyond: wider than any change that lasted."""
    readings = data.readings[data.present][-10 * REPLAYED_STEPS :]
    smooth = running_median(readings, 2)
    lasting = np.abs(np.diff(smooth)).max()
    frequent = min(np.quantile(np.abs(np.diff(readings)), 0.995), 1 << 14)
    largest = float(max(lasting, frequent, 1 << 10))
    # Where the largest change stands far above the frequent ones, a still larger one will come.
    gate = WIDE_GATE * largest * min(largest / max(frequent, 1 << 10), 4)
    glitches = readings[np.abs(readings - smooth) > gate]
    return Guard(gate, gate, 2 if len(np.unique(glitches)) > 1 else 1)


def _robust_loss(misses: Floats, size: float) -> float:
    """Grows slowly past `size`, where squared error would reward chasing the spikes."""
    return float(np.nanmean(np.log1p((misses / size) ** 2)))


def _doubts_events(outcome: Outcome, readings: NDArray[np.int32]) -> bool:
    """Whether suspects go on, with other values, far more often than independent glitches would."""
    doubted = outcome.doubted
    starts = np.flatnonzero((doubted[:-1] == 1) & (readings[:-1] != MISSING))
    lasted = (doubted[starts + 1] == 2) & (readings[starts + 1] != readings[starts])
    return bool(lasted.sum() > 2 + len(starts) * (1.5 * np.mean(doubted > 0) + LASTING_SHARE))


def _best_guard(replay: Replay, errors: Errors, wide: Guard, size: float) -> tuple[Guard, float]:
    """Search one side at a time, since many faults push readings only one way."""

    @cache
    def loss(guard: Guard) -> float:
        outcome = replay.run(guard, errors)
        if guard != wide and _doubts_events(outcome, replay.data.readings):
            return np.inf
        return _robust_loss(outcome.misses, size)

    gates = [
        gate for gate in (errors.mean[0] * np.array(GATES)).tolist() if gate < (wide.above or 0)
    ]
    best = wide
    for side in ("above", "below"):
        trials = (
            best._replace(patience=p, patience_below=p, patience_recurring=p, **{side: g})
            for g, p in product(gates, PATIENCES)
        )
        best = min([best, *trials], key=loss)
    # Each reading refused after a true leap costs the whole leap again.
    allowed = loss(best) * (1 + PATIENCE_GAIN)
    for name in ("patience_below", "patience") if best != wide else ():
        changes: list[dict[str, Any]] = [{name: patience} for patience in (1, 2, 3)]
        shorter = (best._replace(**change) for change in changes)
        best = next((guard for guard in shorter if loss(guard) <= allowed), best)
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


def _with_series_habits(guard: Guard, data: Dataset, history: History) -> Guard:
    blueprint, trusted = data.blueprint, np.flatnonzero(history.trusted)
    series = data.rows[data.entry[trusted], frame.SERIES_AT]
    starts = np.searchsorted(series, np.arange(1, len(blueprint.scales)))
    inner = np.split(data.readings[trusted].astype(np.int64), starts)
    bounds = (
        find_bounds(values >> zoom, scale)
        for values, zoom, scale in zip(inner, blueprint.zooms, blueprint.scales, strict=True)
    )
    glitch = MISSING if guard.glitch == MISSING else guard.glitch >> blueprint.zooms[series[-1]]
    return guard._replace(
        glitch=glitch, bounds=tuple(bounds), usual_moves=tuple(map(usual_move, inner))
    )


def choose_guard(data: Dataset) -> tuple[Guard, History]:
    """The guard, and the history that the kernel has under it."""
    replay, wide = Replay(_latest(data, REPLAYED_STEPS)), _wide_guard(data)
    raw = replay.run(wide, Errors.guessed(1, 1)).history
    errors = replay.fit(replay.examples(raw))
    raw, misses, _ = replay.run(wide, errors)
    guard, weights = wide, replay.weights.copy()

    # A running median gives the first idea of which readings are spikes.
    smooth = running_median(raw.values, 3)
    distance = np.abs(raw.values - smooth)
    is_near = distance <= max(np.quantile(distance[raw.trusted], 0.7), errors.mean[0] / 2)
    history = History(np.where(is_near, raw.values, smooth), raw.trusted & is_near, raw.age)
    # Where a signal rests at its least value, as rain does, what leaves it is the signal.
    true = raw.values[raw.trusted]
    if history.trusted.sum() >= 100 and np.mean(true == true.min()) < 0.5:
        # Ignoring odd outcomes helps a robust loss by itself: the gate must add to that.
        calm = replay.fit(replay.examples(dataclasses.replace(raw, trusted=history.trusted)))
        size = max(float(calm.mean[0]), 1.0)
        rival = min(_robust_loss(each, size) for each in (misses, replay.run(wide, calm).misses))
        loss = (1 - REQUIRED_GAIN) * rival
        for _ in range(3):
            narrow_errors = replay.fit(replay.examples(history))
            narrow, narrow_loss = _best_guard(replay, narrow_errors, wide, size)
            if narrow_loss > rival or narrow == wide:
                break
            if narrow_loss < loss:
                guard, loss, errors = narrow, narrow_loss, narrow_errors
                weights = replay.weights.copy()
            history = replay.run(narrow, narrow_errors).history
    replay.weights[:] = weights
    replay.run(guard, errors)
    guard = replay.learned(guard)
    whole = Replay(data)
    whole.weights[:] = weights
    history = whole.run(guard, errors).history
    return _with_series_habits(guard, data, history), history
