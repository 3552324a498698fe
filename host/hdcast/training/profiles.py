"""The daily or weekly profile as the kernel will keep it, and whether it is worth having."""

import dataclasses

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from hdcast.training import candidates
from hdcast.training.blueprint import DAY_MS, Signal
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, UsualReadings
from hdcast.training.recipe import Profile
from hdcast_firmware.kernel.frame import SERIES_AT, TARGET
from hdcast_firmware.kernel.profile import RATE_BITS

Floats = NDArray[np.float64]

MOST_SLOTS = 672  # a week of quarter hours
LEAST_SEASONS = 4
REQUIRED_GAIN = 0.02  # of squared error
DECAY = 1 - 2.0**-RATE_BITS


def _moving_means(values: Floats, groups: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Within its group, the moving mean before each value (NaN for the first) and after it."""
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(order))
    first = np.maximum.accumulate(np.where(np.diff(groups[order], prepend=-1), places, 0))
    # One filter runs over all groups; what each inherits from the one before is then taken off.
    running = lfilter([1 - DECAY], [1, -DECAY], values[order])
    inherited = DECAY ** (places - first + 1)
    means = (running - np.append(0, running)[first] * inherited) / (1 - inherited)
    before, after = np.empty((2, len(order)))
    before[order], after[order] = np.where(places > first, np.roll(means, 1), np.nan), means
    return before, after


def _usual_readings(data: Dataset, history: History, season: int) -> UsualReadings:
    """Each step sees only the steps before it, so that validation stays honest."""
    assert data.clock is not None
    blueprint, is_live = data.blueprint, np.flatnonzero(history.age)
    period = blueprint.ticks(blueprint.period_ms)
    turn = np.exp(2j * np.pi * (data.clock[data.present] % period) / period).sum()
    phase = round(period * (0.5 - np.angle(turn) / (2 * np.pi))) % period
    slots = (data.clock[is_live] + phase) // period % season
    groups = data.rows[data.entry[is_live], SERIES_AT].astype(np.int64) * season + slots
    before = np.full(len(history.age), np.nan)
    before[is_live], after = _moving_means(history.values[is_live].astype(float), groups)
    last = np.full((len(blueprint.scales), season), np.nan)
    last.flat[groups] = after
    every = np.arange(season)
    for row in last:
        seen = np.flatnonzero(np.isfinite(row))
        row[:] = np.interp(every, seen, row[seen], period=season) if len(seen) else 0
    profile = Profile(phase, last, np.zeros(blueprint.horizon))
    return UsualReadings(profile, before, np.nan_to_num(history.values - before))


def _weigh(examples: Examples, usual: UsualReadings) -> tuple[Floats, float]:
    """The profile's weight for each horizon, and the squared error left, relative to that of
    a fit to the latest readings and those one season back."""
    season, changes = usual.profile.season, examples.changes()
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
        without, with_profile = (energy - fit @ cross[: len(fit)] for fit in fits)
        weights.append(fits[1][-1] + fits[1][len(common)])
        errors.append((with_profile / energy, without / energy))
    with_profile, without = np.sum(errors, axis=0)
    is_useful = with_profile < (1 - REQUIRED_GAIN - 12 / len(examples)) * without
    return np.clip(weights, 0, 1), with_profile if is_useful else np.inf


def with_profile(examples: Examples) -> Examples:
    """The examples with the profile that explains them best, if any does."""
    data, history = examples.data, examples.history
    period, length = data.blueprint.period_ms, data.present.sum() / len(data.blueprint.scales)
    if not period or not data.lags or candidates.wanders(examples, Signal(TARGET)):
        return examples
    least, survey = np.inf, candidates.survey(examples)
    for days in (1, 7):
        season, rest = divmod(days * DAY_MS, period)
        if not rest and 2 <= season <= min(MOST_SLOTS, length / LEAST_SEASONS):
            usual = _usual_readings(data, history, season)
            weights, error = _weigh(survey, usual)
            if error < least:
                usual = usual._replace(profile=usual.profile._replace(weights=weights))
                least, history = error, dataclasses.replace(history, usual=usual)
    return dataclasses.replace(examples, history=history)
