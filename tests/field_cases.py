"""Made-up logs of what sensors meet in the field, and a way to score a model on them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import hdcast

START = 1_704_067_200  # a Monday
PICO_BOOT = 1_609_459_200
HOUR = 3600
TRAINED, STEPS = 700, 1900


def stamps(count=STEPS, period=HOUR):
    return START + period * np.arange(count)


def daily(seed=0, count=STEPS, day=24):
    noise = np.random.default_rng(seed).normal(0, 0.1, count)
    return (20 + 4 * np.sin(np.arange(count) * 2 * np.pi / day) + noise).round(2)


def switched(seed, on, off, count=STEPS):
    random = np.random.default_rng(seed)
    lengths = np.c_[random.geometric(1 / off, count), 1 + random.geometric(1 / on, count)].ravel()
    return np.repeat(np.arange(len(lengths)) % 2, lengths)[:count]


def meter(seed=0, count=STEPS):
    return (50_000 + np.random.default_rng(seed).gamma(4, 0.002, count).cumsum()).round(3)


def in_field(count=STEPS):
    return np.arange(count) >= TRAINED


def trained_on(values, period=HOUR, **settings):
    times = pd.to_datetime(stamps(TRAINED, period), unit="s")
    return hdcast.train(pd.DataFrame({"time": times, "y": values[:TRAINED]}), "y", **settings)


@cache
def daily_model(preset=None):
    return trained_on(daily(), preset=preset)


@dataclass
class Run:
    """What was forecast for each reading after the one before it, from TRAINED on."""

    forecast: np.ndarray
    low: np.ndarray
    high: np.ndarray
    status: pd.Series
    values: np.ndarray
    last: np.ndarray
    model: object  # at the end

    def error(self, truth=None, measure=lambda errors: np.sqrt(np.mean(errors**2)), first=0):
        """As a multiple of the last value's."""
        truth = self.values if truth is None else truth[TRAINED:]
        return measure((self.forecast - truth)[first:]) / measure((self.last - truth)[first:])

    def median_error(self, first=0):
        return self.error(measure=lambda errors: np.median(np.abs(errors)), first=first)

    @property
    def coverage(self):
        return np.mean((self.low <= self.values) & (self.values <= self.high))

    def flagged(self, flag):
        return self.status.str.contains(flag).to_numpy()


def run(model, values, times=None):
    forecaster, made, status = hdcast.Forecaster(model), [], []
    times = (
        stamps(len(values), model.period_ms // 1000) if times is None and model.period_ms else times
    )
    for index, value in enumerate(values.tolist()):
        forecaster.learn_one(value, time=None if times is None else int(times[index]))
        made.append((forecaster.forecast(1)[0], *forecaster.interval(1)))
        status.append(forecaster.status)
    bands = np.array(made[TRAINED - 1 : -1], float).T
    later, last = values[TRAINED:], values[TRAINED - 1 : -1]
    return Run(*bands, pd.Series(status[TRAINED:]), later, last, forecaster.model)


def word(model, name):
    return int(model.program.view(model.state, name)[0])
