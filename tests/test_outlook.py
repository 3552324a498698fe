"""Whole horizons: from a log or none, with a clock or none, and when the world changes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import hdcast
from hdcast.model.limits import MAX_HORIZON
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import FORECAST, MISSING, TIME_AT, TIME_WRAP

DAY, WEEK = 24, 168
HOURS = np.arange(26 * WEEK)
START = 1_704_067_200  # a Monday


def wander(seed, count, memory=0.9):
    return lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=count))


def office(seed=0):
    """Busy by day from Monday to Friday. Its noise alone leaves an RMSE of about 1."""
    busy = (HOURS % DAY >= 8) & (HOURS % DAY < 18) & (HOURS % WEEK < 5 * DAY)
    return 50 + 4 * np.sin(HOURS / DAY * 2 * np.pi) + 20 * busy + wander(seed, len(HOURS)) / 2


def log_of(values, period="1h", **inputs):
    times = pd.date_range("2024-01-01", periods=len(values), freq=period)
    return pd.DataFrame({"y": values, **inputs}, index=times)


@cache
def trained(weeks):
    return hdcast.train(log_of(office()[(12 - weeks) * WEEK : 12 * WEEK]), "y", horizon=DAY)


def cold():
    return hdcast.untrained(0, 100, horizon=DAY, every="1h")


def run(model, values, hours=None):
    """Forecasts, lows and highs after each reading: [reading, part, step]."""
    rows = np.zeros((len(values), 4), np.int32)
    rows[:, TIME_AT] = MISSING if hours is None else (START + hours * 3600) % TIME_WRAP
    rows[:, -1] = model.to_fixed(values)
    outputs = Simulator(model).run(rows)[:, FORECAST:]
    return model.from_fixed(outputs).reshape(len(values), 3, -1)


def scores(made, values, first, last=None):
    """RMSE and coverage of the forecasts made from reading `first` on."""
    horizon = made.shape[2]
    origins = np.arange(first, last or len(values) - horizon)
    truth = values[origins[:, None] + np.arange(1, horizon + 1)]
    forecast, low, high = made[origins].transpose(1, 0, 2)
    return np.sqrt(np.mean((forecast - truth) ** 2)), np.mean((low <= truth) & (truth <= high))


def predicted(model, log):
    made, steps = hdcast.predict(model, log), range(1, model.horizon + 1)
    parts = [made[[f"{part}_{step}" for step in steps]] for part in ("forecast", "low", "high")]
    return np.stack(parts, axis=1)


@pytest.mark.parametrize(("weeks", "most"), [(12, 1.25), (2, 2.3)])
def test_a_log_gives_a_head_start(weeks, most):
    later = slice(12 * WEEK, 18 * WEEK)
    error, coverage = scores(
        run(trained(weeks), office()[later], HOURS[later]), office()[later], DAY
    )
    assert error < most
    assert 0.85 < coverage < 0.95


@pytest.mark.parametrize("hours", [HOURS, None], ids=["clock", "no clock"])
def test_the_day_and_the_week_are_learned_from_no_log(hours):
    error, coverage = scores(run(cold(), office(), hours), office(), 4 * WEEK)
    assert error < 1.35
    assert 0.86 < coverage < 0.94


@pytest.mark.parametrize("lost", [7, 2 * DAY + 13, 5 * DAY + 20])
@pytest.mark.parametrize("clock", ["none", "behind"])
def test_a_wrong_or_absent_clock_is_put_right_within_a_week(lost, clock):
    """An hour out of phase would triple the error here, and leave its mark on the slots."""
    hours = HOURS[12 * WEEK + lost :][: 4 * WEEK]
    values = office()[hours]
    told = None if clock == "none" else hours - lost
    error, _ = scores(run(trained(12), values, told), values, WEEK + DAY)
    assert error < 1.35 * scores(run(trained(12), values, hours), values, WEEK + DAY)[0]


def test_a_week_of_holiday_leaves_the_rhythm_and_the_clock_alone():
    later = slice(12 * WEEK, 16 * WEEK)
    values = office()[later]
    values[WEEK : 2 * WEEK] = 50
    assert scores(run(trained(12), values, HOURS[later]), values, 2 * WEEK + 2 * DAY)[0] < 3


def test_intervals_know_the_hour():
    sun = np.maximum(0, -np.cos(HOURS / DAY * 2 * np.pi))
    values = 900 * sun * np.clip(0.7 + wander(1, len(HOURS), 0.7) / 8, 0.1, 1)
    model = hdcast.train(log_of(values[: 12 * WEEK]), "y", horizon=DAY)
    made = run(model, values[12 * WEEK :], HOURS[12 * WEEK :])
    from_six = made[WEEK + 6 :: DAY]
    widths = (from_six[:, 2] - from_six[:, 1]).mean(0)
    assert widths[17] < widths[5] / 10  # midnight and noon
    assert made[:, 1].min() == 0


def test_a_meter_is_forecast_along_its_trend_and_its_day():
    rate = 1 + 0.8 * np.sin(HOURS / DAY * 2 * np.pi)
    values = 5e4 + (np.random.default_rng(0).gamma(16, 1 / 16, len(HOURS)) * rate).cumsum()
    model = hdcast.train(log_of(values[: 6 * WEEK]), "y", horizon=DAY)
    made = run(model, values[6 * WEEK :], HOURS[6 * WEEK :])
    # The noise alone leaves an error of 1, and the trend without the day one of 3.2.
    assert scores(made, values[6 * WEEK :], DAY)[0] < 1.8


def test_far_steps_fall_back_when_a_sparse_flow_stops():
    random, stop = np.random.default_rng(0), 10 * WEEK
    values = 3e4 - 12 * np.minimum(HOURS, stop) + 5 * random.normal(size=len(HOURS)).cumsum()
    seen = np.flatnonzero(random.random(14 * WEEK) < 0.3)
    log = log_of(values[: 14 * WEEK]).iloc[seen]
    model = hdcast.train(log[seen < stop], "y", every="1h", horizon=DAY)
    made = predicted(model, log)[:, 0, -1]
    for chosen, most in (
        ((seen > 4 * WEEK) & (seen < stop - DAY), 0.2),
        (seen > stop + 2 * DAY, 1.25),
    ):
        truth = values[seen[chosen] + DAY]
        assert np.linalg.norm(made[chosen] - truth) < most * np.linalg.norm(
            values[seen[chosen]] - truth
        )


def test_weekdays_alone_have_a_weekly_rhythm():
    random, days = np.random.default_rng(0), np.flatnonzero(np.arange(700) % 7 < 5)
    values = 50 + np.array([9, -7, 3, 8, -10])[days % 7] + random.normal(size=len(days))
    log = pd.DataFrame({"y": values}, index=pd.to_datetime(START + days * 86_400, unit="s"))
    made = hdcast.predict(hdcast.train(log[:350], "y"), log)["forecast_1"].to_numpy()
    assert np.sqrt(np.mean((made[349:-1] - values[350:]) ** 2)) < 1.25


def test_a_tide_is_followed_between_the_anchors():
    values = np.sin(HOURS / 12.42 * 2 * np.pi) + wander(0, len(HOURS), 0) / 20
    model = hdcast.train(log_of(values[: 20 * WEEK]), "y", horizon=DAY)
    error, coverage = scores(predicted(model, log_of(values)), values, 20 * WEEK)
    assert error < 0.12
    assert coverage > 0.83


def test_an_input_that_leads_serves_every_step():
    leading = wander(0, 3012)
    log = log_of(leading[:3000] + wander(1, 3000, 0) / 5, x=leading[12:])
    model = hdcast.train(log[:2400], "y", inputs=["x"], horizon=12)
    error, coverage = scores(predicted(model, log), log["y"].to_numpy(), 2400)
    assert error < 1.5  # the series alone gives 1.8
    assert coverage > 0.85


def test_a_season_is_found_in_a_log_with_no_times():
    values = 3 * np.sin(np.arange(3000) / 50 * 2 * np.pi) ** 3 + wander(0, 3000) / 10
    model = hdcast.train({"y": values[:2000]}, "y", horizon=30)
    assert scores(predicted(model, {"y": values[2017:]}), values[2017:], 400)[0] < 0.3


@pytest.mark.parametrize(
    ("every", "horizon"), [("1h", WEEK), ("5min", 288), ("10min", MAX_HORIZON)]
)
def test_long_horizons_fit_a_pico(every, horizon, tmp_path):
    model = hdcast.untrained(0, 100, horizon=horizon, every=every)
    assert hdcast.export(model, tmp_path, "viper")
    assert model.state.nbytes < 22_000 + 12 * horizon
