"""A few unlike series do as well as apart, and hundreds of like ones gain by learning."""

from functools import cache

import numpy as np
import pytest

from hdcast.cost import footprint
from hdcast.run.simulator import Simulator
from hdcast.training import Settings, train
from hdcast_firmware.kernel.frame import FORECAST, FROZEN_AT, SERIES_AT
from trials.samples import rmse, series_log, weather

FIRST = 700


def later_errors(model, values, frozen=False):
    """By series, the RMSE over the horizon of the forecasts made after the training steps."""
    count = values.shape[1]
    rows = model.rows(series_log(values), frozen)
    rows[: FIRST * count, FROZEN_AT] = 1
    outputs, misses = Simulator(model).run(rows), []
    for ahead in range(model.horizon):
        forecasts = model.from_fixed(outputs[:, FORECAST + ahead], rows[:, SERIES_AT])
        misses.append(
            forecasts.reshape(-1, count)[FIRST : -ahead - 1] - values[FIRST + ahead + 1 :]
        )
    return np.array([rmse(own) for own in np.vstack(misses).T])


def trained(values, **chosen):
    return train(series_log(values[:FIRST]), Settings(**chosen))


def unlike(steps=1200):
    """A smooth wave, a signal that swings back at each step, and a tent map."""
    noise = np.random.default_rng(0).normal(size=(steps, 3))
    values = np.zeros((steps, 3))
    values[0, 2] = 0.3
    for step in range(1, steps):
        _, swing, tent = values[step - 1]
        values[step] = (
            20 + 5 * np.sin(step / 5) + 0.2 * noise[step, 0],
            -0.8 * swing + 30 * noise[step, 1],
            abs(1.9 * min(tent, 1 - tent) + 0.02 * noise[step, 2]),
        )
    return values


@pytest.mark.parametrize("horizon", [1, 6])
def test_unlike_series_do_as_well_together_as_apart(horizon):
    values = unlike()
    together = later_errors(trained(values, horizon=horizon), values)
    for error, own in zip(together, np.hsplit(values, 3), strict=True):
        assert error < 1.03 * later_errors(trained(own, horizon=horizon), own)[0]


def test_a_budget_holds_for_all_series_together():
    model = trained(unlike()[:, 1:], max_cycles=2500, form="c")
    assert model.program.shape.weight_sets == 2
    assert model.notes["dimensions"] > 0
    assert footprint.cycles(model, "c").mean <= 2500


def test_like_series_with_short_logs_share_their_weights():
    noise = np.random.default_rng(0).normal(0, 0.3, (160, 8))
    values = np.sin(np.arange(160)[:, None] / 2 + np.arange(8)) + noise
    assert trained(values).program.shape.weight_sets == 1


@cache
def copies():
    """Series that all get the same surprises, and their model."""
    random, temperature = np.random.default_rng(0), weather().target[:1000, None]
    values = temperature * random.uniform(0.5, 2, 200) + random.normal(0, 0.3, (1000, 200))
    return values, trained(values, horizon=3, board="pi", dimensions=32)


def learning_over_frozen(model, values):
    return rmse(later_errors(model, values)) / rmse(later_errors(model, values, frozen=True))


def test_hundreds_of_series_do_not_learn_one_surprise_hundreds_of_times():
    values, model = copies()
    assert learning_over_frozen(model, values) < 1.002


def test_hundreds_of_series_still_follow_a_drift():
    values, model = copies()
    steps = np.arange(len(values))[:, None]
    assert learning_over_frozen(model, values + 3 * np.sin(2.2 * steps) * (steps > FIRST)) < 0.8
