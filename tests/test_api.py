"""The Python API, and the Forecaster."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import forecast_model, hourly, regress_model, table, wide, wide_model
from hypothesis import given
from hypothesis import strategies as st

import hdcast
from hdcast.forecaster import _fixed
from hdcast.model import Scale


def test_every_public_name_loads_and_is_not_a_module():
    for name in hdcast.__all__:
        assert callable(getattr(hdcast, name))
    assert not hasattr(hdcast, "nonsense")


def test_paths_and_frames_give_the_same_predictions(tmp_path):
    frame = hourly(200)
    frame.to_csv(tmp_path / "log.csv", index=False)
    hdcast.save(forecast_model(), tmp_path / "m.hdc")
    expected = hdcast.predict(tmp_path / "m.hdc", tmp_path / "log.csv")
    arrays = {name: frame[name].to_numpy() for name in frame}
    for data in (frame, arrays, pl.DataFrame(arrays)):
        pd.testing.assert_frame_equal(hdcast.predict(forecast_model(), data), expected)
    indexed = hdcast.predict(forecast_model(), frame.set_index("time"))
    pd.testing.assert_frame_equal(indexed, expected.set_index(frame["time"]))


def test_a_bare_array_trains_predicts_and_is_scored():
    level = hourly()["level"].to_numpy()
    model = hdcast.train(level[:800])
    assert (hdcast.predict(model, level[800:])["prediction"] - level[800:])[50:].std() < 0.8
    evaluation = hdcast.evaluate(model, list(level), start=801)
    assert evaluation.score().rmse < evaluation.score("last value").rmse
    assert "no time to tell" in str(evaluation)


def test_a_misspelt_keyword_is_not_ignored():
    with pytest.raises(TypeError, match="horizen"):
        hdcast.train(hourly(), "level", horizen=2)


@pytest.mark.parametrize("every", ["90s", "1.5 min", "90000ms", datetime.timedelta(seconds=90)])
def test_spellings_of_a_period(every):
    assert hdcast.untrained(0, 1, every=every).period_ms == 90_000


def test_save_replaces_only_a_model(tmp_path):
    (tmp_path / "log.csv").write_text("a\n1\n")
    with pytest.raises(hdcast.HdcastError, match="not an hdcast model"):
        hdcast.save(forecast_model(), tmp_path / "log.csv")


def feed(forecaster, frame):
    forecasts = []
    for row in frame.to_dict("records"):
        forecaster.learn_one(row["level"], row, time=row["time"])
        forecasts.append([*forecaster.forecast(1), *forecaster.interval()])
    return np.array(forecasts, float)


@pytest.mark.parametrize("preset", [None, "reghd", "kalmanhd"])
def test_forecaster_equals_predict(preset):
    model = hdcast.train(hourly(400), "level", preset=preset) if preset else forecast_model()
    frame = hourly()[800:1000].drop(index=[850, 851])
    frame.loc[900, ["level", "wind"]] = np.nan
    expected = hdcast.predict(model, frame)[["forecast_1", "low_1", "high_1"]]
    np.testing.assert_array_equal(feed(hdcast.Forecaster(model), frame), expected)


def test_a_pickled_forecaster_and_its_model_carry_on_alike():
    forecaster = hdcast.Forecaster(forecast_model())
    feed(forecaster, hourly()[744:900])
    copies = [pickle.loads(pickle.dumps(forecaster)), hdcast.Forecaster(forecaster.model)]
    assert copies[0].forecast(3) == forecaster.forecast(3)
    expected = feed(forecaster, hourly()[900:])
    for copy in copies:
        np.testing.assert_array_equal(feed(copy, hourly()[900:]), expected)
    assert not np.array_equal(forecaster.model.state, forecast_model().state)


def test_forecasts_past_the_horizon_follow_the_cycle_and_change_nothing():
    forecaster = hdcast.Forecaster(forecast_model())
    feed(forecaster, hourly()[744:900])
    before = forecaster.model.state
    forecasts = forecaster.forecast(12)
    assert forecasts[:3] == forecaster.forecast(3)
    assert forecasts == pytest.approx(hourly()["level"][900:912].tolist(), abs=2)
    assert np.array_equal(forecaster.model.state, before)


def test_forecaster_keeps_series_apart():
    forecaster, found = hdcast.Forecaster(wide_model()), []
    for row in wide().to_dict("records"):
        for name in ("north", "south"):
            forecaster.learn_one(row[name], time=str(row["time"]), series=name)
            found += forecaster.forecast(1)
    expected = hdcast.predict(wide_model(), wide())[["north:forecast_1", "south:forecast_1"]]
    np.testing.assert_array_equal(np.array(found, float), expected.to_numpy().ravel())
    with pytest.raises(hdcast.HdcastError, match="north"):
        forecaster.learn_one(1.0)


def test_forecaster_regresses():
    forecaster, found = hdcast.Forecaster(regress_model()), []
    for row in table(seed=1).to_dict("records"):
        found.append(forecaster.predict_one(row))
        forecaster.learn_one(row["y"], row)
    assert found == hdcast.predict(regress_model(), table(seed=1))["prediction"].tolist()


@pytest.mark.parametrize(
    "bad", [{"y": "high"}, {"x": {"wind": "gale"}}, {"time": "noon"}, {"series": "east"}]
)
def test_a_bad_value_is_refused_and_changes_nothing(bad):
    forecaster = hdcast.Forecaster(forecast_model())
    before = forecaster.model.state
    with pytest.raises(hdcast.HdcastError):
        forecaster.learn_one(**{"y": 20.0, "x": {"wind": 1.0}, "time": "2021-04-01"} | bad)
    assert np.array_equal(forecaster.model.state, before)


@given(st.floats() | st.floats(-100, 100), st.floats(-100, 100, width=32), st.integers(-120, 120))
def test_one_value_rounds_as_an_array_does(value, offset, shift):
    scale = Scale(offset, shift)
    assert _fixed(value, scale) == scale.to_fixed([value])[0]
