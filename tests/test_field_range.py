"""The scale follows the signal, and forecasts keep within its bounds."""

import numpy as np
import pandas as pd
import pytest
from field_cases import (
    STEPS,
    TRAINED,
    daily,
    daily_model,
    in_field,
    meter,
    run,
    switched,
    trained_on,
    word,
)

import hdcast
from hdcast.training.bounds import bounds_of


@pytest.mark.parametrize("sign", [1, -1])
def test_a_replaced_meter_is_followed_at_once(sign):
    values = meter()
    values[1000:] -= values[1000]
    result = run(trained_on(sign * values, 60), sign * values)
    assert np.count_nonzero(np.abs(result.forecast - result.values) > 0.1) == 2
    assert result.median_error() < 0.6
    assert result.coverage > 0.85


def test_a_meter_has_room_for_ten_years():
    values = meter(count=3653 * 24 * 4)
    model = trained_on(values, 900)
    out = hdcast.predict(model, values)[-2000:]
    assert set(out["status"]) == {"ok"}
    assert np.std(out["prediction"] - values[-2000:]) < 0.0045


def test_monthly_resets_do_not_spoil_the_scale():
    values = pd.Series(daily()).groupby(np.arange(STEPS) // 300).cumsum().to_numpy()
    assert run(trained_on(values), values).median_error() < 0.05


@pytest.mark.parametrize(
    ("values", "most"), [(meter(), 0.6), (2000 * daily(), 0.4), (daily(), 0.4)], ids=range(3)
)
def test_a_wide_range_serves_any_size_of_move(values, most):
    result = run(hdcast.untrained(0, 100_000), values)
    assert result.error() < most
    assert result.coverage > 0.85


@pytest.mark.parametrize(
    ("preset", "factor"), [(None, 1000), (None, 1 / 100), ("reghd", 1000), ("kalmanhd", 1000)]
)
def test_the_scale_follows_a_swing_that_changes(preset, factor):
    values = 20 + (daily(1, 4000) - 20) * np.where(in_field(4000), factor, 1)
    result = run(daily_model(preset), values)
    assert result.error(first=2500) < (1.02 if preset else 0.4)
    assert result.coverage > 0.85


def test_the_scale_returns_to_where_it_was_trained():
    is_wild = in_field(4000) & (np.arange(4000) < 900)
    model = daily_model()
    result = run(model, 20 + (daily(1, 4000) - 20) * np.where(is_wild, 100, 1))
    for name in ("zoom_in", "zoom_out", "origin"):
        assert word(result.model, name) == word(model, name)
    assert result.error(first=3000) < 0.25


def test_each_series_follows_its_own_range():
    calm, moved = daily(1), daily(2) + 3000 * in_field()
    frame = pd.DataFrame({"calm": calm, "moved": moved})
    out = hdcast.predict(hdcast.train(frame[:TRAINED], ["calm", "moved"]), frame)
    for name in frame:
        assert np.abs(out[f"{name}:prediction"] - frame[name])[TRAINED + 2 :].max() < 0.7


def sunlight():
    return np.maximum(300 * (daily() - 20), 0).round()


def test_forecasts_keep_to_a_floor_and_a_ceiling():
    values = np.minimum(sunlight(), 1000)
    model = trained_on(values)
    result = run(model, values)
    assert bounds_of(model) == [(0, 1000)]
    assert (result.low.min(), result.high.max()) == (0, 1000)
    assert result.coverage > 0.85


def test_readings_that_merely_stay_positive_have_no_floor():
    values = daily() - 15
    assert bounds_of(trained_on(values)) == [(None, None)]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bound_yields_to_true_readings_but_not_to_a_glitch(sign):
    model = trained_on(sign * sunlight())
    glitch = sign * np.where(np.arange(STEPS) == 1000, -50_000, sunlight())
    assert bounds_of(run(model, glitch).model) == bounds_of(model)
    result = run(model, sign * (sunlight() - 200 * in_field()))
    assert result.error(first=100) < 0.6
    assert result.coverage > 0.85


def test_rain_is_believed_and_never_negative():
    values = (switched(0, 2, 30) * np.random.default_rng(0).gamma(0.8, 10, STEPS)).round() * 0.2
    result = run(trained_on(values), values)
    assert result.flagged("spike")[result.values > 0].mean() < 0.05
    assert result.low.min() == 0
