import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcast.evaluation import baselines
from hdcast.evaluation.timeline import Cases, Timeline, spread_sample


def no_inputs(entries):
    return np.zeros((len(entries), 0))


def forecasts(values, horizon=1, start=0, series=None, steps=None, seasons=(24,)):
    count = len(values)
    series = np.zeros(count, np.int32) if series is None else np.array(series, np.int32)
    steps = np.ones(count, np.int64) if steps is None else np.array(steps)
    timeline = Timeline(np.array(values, float), series, steps)
    cases = timeline.cases(horizon)
    calendar = np.arange(count) % 168
    arguments = timeline, cases, horizon, start, list(seasons), no_inputs, calendar
    return cases, baselines.forecast_baselines(*arguments)


def test_last_value_skips_missing_and_ignored_readings_and_keeps_series_apart():
    cases, found = forecasts(
        [1, 100, np.nan, 200, 7, 3, 300], series=[0, 1, 0, 1, 0, 0, 1], steps=[1, 1, 1, 1, 0, 1, 1]
    )
    assert cases.entry.tolist() == [2, 3, 5, 6]
    assert found["last value"].tolist() == [1, 100, 1, 200]


def test_a_later_horizon_counts_periods_not_rows():
    cases, found = forecasts([10, 11, 13, 14, 15], horizon=2, steps=[1, 1, 2, 1, 1])
    assert cases.entry.tolist() == [2, 4]
    assert found["last value"].tolist() == [11, 13]


@pytest.mark.parametrize("horizon", [1, 5, 30])
def test_seasonal_naive_finds_the_season_that_repeats(horizon):
    values = np.tile(np.random.default_rng(0).normal(0, 100, 24), 20)
    cases, found = forecasts(values, horizon, seasons=(7, 24, 52))
    assert np.array_equal(found["seasonal naive"][-200:], values[cases.entry][-200:])


def test_a_season_gains_nothing_from_being_longer_than_the_history():
    walk = np.random.default_rng(0).normal(0, 100, 400).cumsum()
    cases, found = forecasts(walk, seasons=(7, 200))
    assert np.array_equal(found["seasonal naive"][-100:], walk[cases.entry - 7][-100:])


@pytest.mark.parametrize("start", [0, 2000])
def test_ridge_comes_close_to_the_best_possible_forecast(start):
    noise = np.random.default_rng(0).normal(0, 100, 3000)
    values = noise.copy()
    for t in range(2, len(values)):
        values[t] += 1.2 * values[t - 1] - 0.7 * values[t - 2]
    cases, found = forecasts(values, start=start)
    errors = (found["ridge"] - values[cases.entry])[-1000:]
    assert errors.std() < 1.03 * noise[-1000:].std()


@given(
    seed=st.integers(0, 1000),
    horizon=st.integers(1, 30),
    start=st.sampled_from([0, 50, 400]),
    cut=st.integers(100, 550),
    series_count=st.integers(1, 3),
)
def test_no_forecast_depends_on_a_reading_that_came_after_it(
    seed, horizon, start, cut, series_count
):
    random = np.random.default_rng(seed)
    values = np.where(random.random(600) < 0.05, np.nan, random.normal(0, 100, 600))
    layout = {
        "series": random.integers(0, series_count, 600),
        "steps": random.choice([0, 1, 3], 600, p=[0.05, 0.9, 0.05]),
        "seasons": (7, 24),
    }
    cases, before = forecasts(values, horizon, start, **layout)
    values[cut:] += random.normal(0, 1000, 600 - cut)
    _, after = forecasts(values, horizon, start, **layout)
    for method in before:
        made_earlier = cases.known < cut
        np.testing.assert_array_equal(before[method][made_earlier], after[method][made_earlier])


def test_regression_baselines_use_only_earlier_rows():
    inputs = np.random.default_rng(0).normal(0, 100, (500, 2))
    values = inputs @ [2.0, -1.0] + 50
    entries = np.arange(1, 500)
    cases = Cases(entries, entries, entries - 1)
    online = baselines.regression_baselines(values, cases, 0, inputs.__getitem__)
    assert online["mean"][9] == pytest.approx(values[:10].mean())
    assert online["ridge"][-50:] == pytest.approx(values[-50:], abs=1)
    fitted_once = baselines.regression_baselines(values, cases, 300, inputs.__getitem__)
    assert fitted_once["mean"][-1] == pytest.approx(values[:300].mean())


@given(
    level=st.sampled_from([0, 1e5, 1e9, 1e14]),
    flat=st.integers(0, 150),
    rate=st.sampled_from([0, 1, 370, 1e6, 1e11]),
    jitter=st.sampled_from([0, 1e-9, 1]),
    start=st.sampled_from([0, 280]),
)
def test_ridge_follows_any_meter_that_stands_still_and_then_runs(level, flat, rate, jitter, start):
    moves = np.where(np.arange(400) < flat, 0, rate + jitter * np.sin(np.arange(400) ** 2))
    values = level + moves.cumsum()
    cases, found = forecasts(values, start=start)
    errors = (found["ridge"] - values[cases.entry])[-50:]
    assert np.abs(errors).max() <= 0.2 * rate + 3 * jitter + 0.1


@given(count=st.integers(0, 5000), most=st.integers(1, 3000))
def test_a_sample_has_no_repeats_and_keeps_its_order(count, most):
    sample = spread_sample(np.arange(count), most)
    assert len(sample) == min(count, most)
    assert (np.diff(sample) > 0).all()


def test_a_sample_meets_every_hour_of_the_day_alike():
    hours = np.bincount(spread_sample(np.arange(24 * 2400), 2400) % 24)
    assert hours.min() >= 95
