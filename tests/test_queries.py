"""`chance` and `surprise`: their arithmetic, and that every interface gives the same."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from commands import forecast_model, hourly, saved, succeed, wide, wide_model
from hypothesis import given
from hypothesis import strategies as st

import hdcast
from hdcast_firmware.kernel import queries
from hdcast_firmware.kernel.frame import LIMIT, MISSING
from hdcast_firmware.kernel.queries import ABOVE, BELOW, CERTAIN, HALF_WIDTH

values = st.integers(-LIMIT, LIMIT) | st.integers(-3000, 3000)
reaches = st.integers(0, 2000)
steps = st.lists(st.tuples(st.integers(-2000, 2000), reaches, reaches), min_size=1, max_size=8)


def chance(steps, threshold, side=ABOVE, within=None, miss_rate=102):
    """Each step is its forecast, and how far its interval reaches down and up."""
    forecast, down, up = np.array(steps).T
    m = SimpleNamespace(horizon=len(steps), miss_rate=miss_rate, forecast=forecast.tolist())
    m.forecast_low, m.forecast_high = (forecast - down).tolist(), (forecast + up).tolist()
    return queries.chance(m, threshold, side, within or len(steps)) / CERTAIN


def surprise(reading, low, prediction, high):
    m = SimpleNamespace(status=0, low=low, prediction=prediction, high=high)
    return queries.surprise_at(m, reading) / HALF_WIDTH


@given(st.integers(0, (1 << 30) - 1), st.integers(1, (1 << 30) - 1), st.integers(0, 10))
def test_a_quotient_is_exact_until_it_saturates(part, whole, whole_bits):
    expected = min((part << 8) // whole, (1 << whole_bits + 8) - 1)
    assert queries.quotient(part, whole, whole_bits, 8) == expected


@pytest.mark.parametrize("miss_rate", [10, 102, 512])
def test_each_end_of_an_interval_has_half_its_misses_beyond_it(miss_rate):
    step, beyond = [(1000, 200, 900)], pytest.approx(miss_rate / 2048, abs=0.002)
    assert chance(step, 1900, ABOVE, miss_rate=miss_rate) == beyond
    assert chance(step, 800, BELOW, miss_rate=miss_rate) == beyond
    assert 1 - chance(step, 800, ABOVE, miss_rate=miss_rate) == beyond
    assert chance(step, 1000, ABOVE, miss_rate=miss_rate) == 0.5


@given(steps, values, st.integers(0, 500), st.sampled_from([ABOVE, BELOW]))
def test_a_chance_falls_with_distance_and_grows_with_time(steps, threshold, further, side):
    found = chance(steps, threshold, side)
    assert 0 <= found <= 1
    assert chance(steps, threshold + side * further, side) <= found + 0.001
    assert chance(steps, threshold, side, within=max(1, len(steps) - 1)) <= found + 0.001


def test_a_reading_cannot_pass_the_floor_that_its_forecast_lies_on():
    assert chance([(0, 0, 50)] * 8, 0, BELOW) == 0


@pytest.mark.parametrize("memory", [0, 0.9, 1])
def test_a_chance_is_near_the_truth_whether_errors_persist_or_not(memory):
    paths = np.random.default_rng(0).normal(0, 1000, (12, 20_000))
    for step in range(1, len(paths)):
        paths[step] += memory * paths[step - 1]
    reach = np.quantile(paths, 0.95, axis=1).astype(int)
    for threshold in (reach[-1] * np.array([0.3, 0.7, 1, 1.4])).astype(int).tolist():
        found = chance([(0, each, each) for each in reach], threshold)
        assert found == pytest.approx((paths > threshold).any(axis=0).mean(), abs=0.08)


def test_a_surprise_is_beyond_one_where_the_reading_leaves_its_interval():
    found = [surprise(reading, 900, 1000, 1400) for reading in (700, 900, 1000, 1200, 2200)]
    assert found == [-3, -1, 0, 0.5, 3]
    assert surprise(-1, 0, 0, 800) > -0.1  # a floor has cut this side short
    assert surprise(LIMIT, 0, 0, 0) == pytest.approx(1024, abs=0.01)
    assert surprise(MISSING, 0, 1, 2) == MISSING / HALF_WIDTH


def test_predict_and_the_forecaster_agree(tmp_path):
    frame, model = hourly()[744:900].reset_index(drop=True), forecast_model()
    frame.loc[[50, 100], "level"] = np.nan, frame["level"][100] - 10
    threshold = frame["level"].median()
    table = hdcast.predict(model, frame, below=threshold, within=2)
    forecaster, answers = hdcast.Forecaster(model), []
    for row in frame.itertuples():
        forecaster.learn_one(row.level, {"wind": row.wind}, time=row.time)
        answers.append((forecaster.surprise(), forecaster.chance(below=threshold, within=2)))
    np.testing.assert_array_equal(table[["surprise", "chance"]], np.array(answers, float))
    happened = frame["level"].rolling(2).min().shift(-2) < threshold
    assert ((table["chance"] > 0.5) == happened).mean() > 0.9
    assert np.isnan(table["surprise"][50]) and table["surprise"][100] < -4

    options = "--below", repr(float(threshold)), "--within", "2"
    text = succeed("predict", *saved(tmp_path, model, frame), *options).out
    printed = pd.read_csv(io.StringIO(text))
    assert list(printed)[-2:] == ["surprise", "chance"]
    np.testing.assert_allclose(printed.iloc[:, -2:], table.iloc[:, -2:], atol=1e-4)


def test_an_averaging_models_surprise_is_that_of_the_periods_mean():
    times = pd.date_range("2030-01-01", periods=2400, freq="15min")
    wobble = np.resize([-3.0, 1, -1, 3], len(times))  # which no hour's mean shows
    noise = np.random.default_rng(0).normal(size=len(times)) / 10
    frame = pd.DataFrame({"time": times, "level": 20 + wobble + noise})
    model = hdcast.train(frame[:2000], "level", every="1h", average=True, horizon=2)
    forecaster, surprises = hdcast.Forecaster(model), []
    for row in frame[2000:].itertuples():
        forecaster.learn_one(row.level, time=row.time)
        surprises.append(forecaster.surprise())
    found = hdcast.predict(model, frame[2000:])["surprise"]
    np.testing.assert_array_equal(found, np.array(surprises, float))
    assert 90 <= found.count() <= 100 and found.abs().median() < 1
    assert forecaster.forecast(5) == pytest.approx([20] * 5, abs=0.5)


def test_wide_form_keeps_the_answers_after_every_group(tmp_path):
    threshold = str(wide()["north"].median())
    table = hdcast.predict(wide_model(), wide(), above=float(threshold))
    text = succeed("predict", *saved(tmp_path, wide_model(), wide()), "--above", threshold).out
    printed = pd.read_csv(io.StringIO(text))
    names = [f"{name}:{part}" for name in ("north", "south") for part in ("surprise", "chance")]
    assert list(printed)[-4:] == names
    np.testing.assert_allclose(printed[names], table[names], atol=1e-4)
    assert 0.3 < table["north:chance"].mean() < 0.8
    assert table["south:chance"][50:].round(2).nunique() == 1  # it lies far from the threshold


@pytest.mark.parametrize(
    "asked",
    [{"above": 1, "below": 2}, {"within": 1}, {"above": np.nan}, {"below": "cold"}]
    + [{"above": 1, "within": within} for within in (0, 4, 1.5)],
    ids=str,
)
def test_an_unclear_question_is_refused(asked):
    with pytest.raises(hdcast.HdcastError):
        hdcast.Forecaster(forecast_model()).chance(**asked)
    with pytest.raises(hdcast.HdcastError):
        hdcast.predict(forecast_model(), hourly(5), **asked)
