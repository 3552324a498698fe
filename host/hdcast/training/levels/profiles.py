"""The daily or weekly profile as the kernel will keep it, and whether it is worth having."""

import dataclasses

import numpy as np

from hdcast.training.blueprint import DAY_MS, Signal
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, UsualReadings
from hdcast.training.levels import candidates
from hdcast.training.levels.recipe import Profile
from hdcast.training.scales import Floats
from hdcast_firmware.kernel.frame import SERIES_AT, TARGET
from hdcast_firmware.kernel.profile import ODD_DEVIATION, RATE_BITS

MOST_SLOTS = 672  # a week of quarter hours
LEAST_SEASONS = 4
REQUIRED_GAIN = 0.02  # of squared error
RATE = 2.0**-RATE_BITS


def _usual_readings(data: Dataset, history: History, day: int, days: int) -> UsualReadings:
    """Each step sees only the steps before it, so that validation stays honest. A slot starts
    as the plain mean of its first readings, where a board starts from the trained profile."""
    assert data.clock is not None
    blueprint, live = data.blueprint, np.flatnonzero(history.age)
    period, season, values = blueprint.ticks(blueprint.period_ms), day * days, history.values[live]
    turn = np.exp(2j * np.pi * (data.clock[data.present] % period) / period).sum()
    phase = round(period * (0.5 - np.angle(turn) / (2 * np.pi))) % period
    series = data.rows[data.entry[live], SERIES_AT].astype(np.int64)
    slots = series * season + (data.clock[live] + phase) // period % season
    times = series * day + slots % day
    size = 0.7 * float(np.abs(values[season:] - values[:-season]).mean())

    # Times of day do not affect each other, so all take their n-th turn at once.
    order = np.argsort(times, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(times[order], times[order])
    by_turn = np.split(order[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1])
    own, visits = np.zeros((2, len(blueprint.scales) * season))
    daily = np.zeros(len(blueprint.scales) * day)
    own_before, daily_before = np.full((2, len(history.age)), np.nan)
    for now in by_turn:
        slot, time = slots[now], times[now]
        visits[slot] += 1
        count = visits[slot]
        own_before[live[now]] = np.where(count > 1, own[slot], np.nan)
        daily_before[live[now]] = daily[time]
        bound = np.where(count > LEAST_SEASONS, ODD_DEVIATION * size, np.inf)
        deviation = np.clip(values[now] - own[slot] - daily[time], -bound, bound)
        shared = RATE * deviation * (count > 1)
        daily[time] += shared
        own[slot] += deviation * np.maximum(1 / count, 2 * RATE) - shared

    last = own.reshape(-1, season) + np.tile(daily.reshape(-1, day), days)
    for row, seen in zip(last, map(np.flatnonzero, visits.reshape(-1, season)), strict=True):
        row[:] = np.interp(np.arange(season), seen, row[seen], period=season) if len(seen) else 0
    profile = Profile(day, phase, size, last, np.zeros(blueprint.horizon))
    deviations = np.nan_to_num(history.values - own_before - daily_before)
    return UsualReadings(profile, own_before, daily_before, deviations)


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
        without, left = (energy - fit @ cross[: len(fit)] for fit in fits)
        weights.append(fits[1][-1] + fits[1][len(common)])
        errors.append((left / energy, without / energy))
    left, without = np.sum(errors, axis=0)
    is_useful = left < (1 - REQUIRED_GAIN - 12 / len(examples)) * without
    return np.clip(weights, 0, 1), left if is_useful else np.inf


def with_profile(examples: Examples) -> Examples:
    """The examples with the profile that explains them best, if any does."""
    data, history = examples.data, examples.history
    period, length = data.blueprint.period_ms, data.present.sum() / len(data.blueprint.scales)
    if (
        not period
        or DAY_MS % period
        or not data.lags
        or candidates.wanders(examples, Signal(TARGET))
    ):
        return examples
    least, survey = np.inf, candidates.survey(examples)
    day = DAY_MS // period
    for days in (1, 7):
        if 2 <= day * days <= min(MOST_SLOTS, length / LEAST_SEASONS):
            usual = _usual_readings(data, history, day, days)
            weights, error = _weigh(survey, usual)
            if error < least:
                usual = usual._replace(profile=usual.profile._replace(weights=weights))
                least, history = error, dataclasses.replace(history, usual=usual)
    return dataclasses.replace(examples, history=history)
