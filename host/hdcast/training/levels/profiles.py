"""What the kernel's rhythm and outlook make of the log, and whether the core should use them."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from hdcast.run.simulator import Simulator
from hdcast.training.blueprint import Blueprint, Errors, Signal
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, UsualReadings
from hdcast.training.levels import candidates
from hdcast.training.levels.recipe import BIAS, Recipe, quantize
from hdcast.training.scales import Floats
from hdcast_firmware.kernel.frame import (
    FORECAST,
    INPUTS_AT,
    MISSING,
    SERIES_AT,
    TARGET,
    TIME_AT,
    TIME_WRAP,
)
from hdcast_firmware.kernel.rhythm.state import MEAN_BITS

LEAST_SEASONS = 4
REQUIRED_GAIN = 0.02  # of squared error
_TRACED = ("usual", "weekly", "deviation", "drift")
_SCALE = ("newest", "origin", "zoom_in", "zoom_out")


def _trace(data: Dataset, history: History) -> tuple[dict[str, Floats], NDArray[np.int32]]:
    """By step, some of the rhythm's state and the outlook's far forecasts, with no core. The
    kernel sees only the steps before each, so validation stays honest."""
    blueprint = data.blueprint
    bare = Blueprint(
        horizon=blueprint.horizon if blueprint.outlook.has_hints else 1,
        period_ms=blueprint.period_ms,
        longest_gap=blueprint.longest_gap,
        rhythm=blueprint.rhythm,
    )
    if blueprint.outlook.has_hints:
        bare = dataclasses.replace(bare, outlook=blueprint.outlook._replace(has_hints=False))
    first_error = np.abs(np.diff(history.values[history.trusted][:100])).mean()
    model = quantize(Recipe([BIAS], np.zeros((1, 1))), bare, Errors.guessed(first_error, 1))
    words = np.arange(model.program.state_words, dtype=np.int32)
    watched = [model.program.view(words, "rhythm", lane)[0] for lane in _TRACED]
    watched += [model.program.layout[name].start for name in _SCALE]
    watched += [INPUTS_AT + FORECAST + step - 1 for step in bare.outlook.steps[1:]]
    rows = np.zeros((len(history.age), INPUTS_AT + 1), np.int32)
    rows[:, TIME_AT] = MISSING if data.clock is None else data.clock % TIME_WRAP
    rows[:, -1] = np.where(history.trusted, history.values, MISSING)
    simulator, parts = Simulator(model), []
    for own in np.split(rows, np.flatnonzero(np.diff(data.rows[data.entry, SERIES_AT])) + 1):
        simulator.words[:] = model.state
        parts.append(simulator.watch(own, watched))
    sizes, scale, far = np.split(np.vstack(parts), np.cumsum([len(_TRACED), len(_SCALE)]), axis=1)
    newest, origin, zoom_in, zoom_out = scale.T
    trace = dict(zip(_TRACED, np.ldexp(sizes.T, zoom_out - zoom_in), strict=True))
    return trace | {"newest": np.ldexp(newest, zoom_out - zoom_in) + origin}, far


def _usual_readings(
    trace: dict[str, Floats], history: History, blueprint: Blueprint, uses_week: bool
) -> UsualReadings:
    weekly = trace["weekly"] * uses_week
    deviations = (
        trace["deviation"] + trace["weekly"] / 2 - weekly + trace["drift"] / (1 << MEAN_BITS)
    )
    deviations += history.values - trace["newest"]  # the core has its own stand-ins
    rhythm = blueprint.rhythm._replace(uses_week=uses_week)
    return UsualReadings(rhythm, np.zeros(blueprint.near), weekly, trace["usual"], deviations)


def _weigh(examples: Examples, usual: UsualReadings, season: int) -> tuple[Floats, float]:
    """The rhythm's weight for each near step, and the squared error left, relative to that of
    a fit to the latest readings and those one season back."""
    changes = examples.changes()
    common = [examples.signal(Signal(TARGET, lag, 0)) for lag in (1, 2, season)]
    common += [np.ones(len(examples)), examples.signal(Signal(TARGET))]
    deviations = [usual.deviations[examples.back(lag)] for lag in (0, 1, 2)]
    weights, errors = [], []
    for ahead, move in enumerate(usual.moves(examples.steps).T):
        last_season = examples.signal(Signal(TARGET, (-ahead - 1) % season, 0))
        features = np.array([*common, last_season, *deviations, move], float)
        gram, cross = features @ features.T, features @ changes[:, ahead]
        gram += np.diag(np.diag(gram) * 1e-6 + 1)
        energy = changes[:, ahead] @ changes[:, ahead] + 1
        fits = [np.linalg.solve(gram[:n, :n], cross[:n]) for n in (len(common) + 1, len(gram))]
        without, left = (energy - fit @ cross[: len(fit)] for fit in fits)
        weights.append(fits[1][-1] + fits[1][len(common)])
        errors.append((left / energy, without / energy))
    left, without = np.sum(errors, axis=0)
    is_useful = left < (1 - REQUIRED_GAIN - 12 / len(examples)) * without
    return np.clip(weights, 0, 1), left if is_useful else np.inf


def with_profile(examples: Examples, needs_week: bool = False) -> Examples:
    """The examples with the rhythm that explains them best, if any does, and with what the
    outlook forecasts by itself. A rhythm that nothing uses is left out of the blueprint.

    `needs_week` leaves only the weekly rhythm to try, since another series has chosen it.
    """
    data, history = examples.data, examples.history
    blueprint = data.blueprint
    rhythm, length = blueprint.rhythm, data.present.sum() / len(blueprint.scales)
    seasons = {False: rhythm.cycle} | ({True: rhythm.season} if rhythm.week_slots else {})
    seasons = {week: slots for week, slots in seasons.items() if slots <= length / LEAST_SEASONS}
    if needs_week:
        seasons.pop(False, None)
    if not (rhythm.is_aligned and data.lags) or candidates.wanders(examples, Signal(TARGET)):
        seasons = {}
    if seasons or blueprint.outlook.has_hints:
        trace, far = _trace(data, history)
        if blueprint.outlook.has_hints:
            history = dataclasses.replace(history, far=far)
    least, survey = np.inf, candidates.survey(examples)
    for uses_week, season in seasons.items():
        usual = _usual_readings(trace, history, blueprint, uses_week)
        weights, error = _weigh(survey, usual, season)
        if error < least:
            least, rhythm = error, usual.rhythm
            history = dataclasses.replace(history, usual=usual._replace(weights=weights))
    if not blueprint.outlook.steps and not rhythm.uses_week:
        rhythm = rhythm.without_week() if history.usual else type(rhythm)()
    data = dataclasses.replace(data, blueprint=dataclasses.replace(blueprint, rhythm=rhythm))
    return dataclasses.replace(examples, data=data, history=history)
