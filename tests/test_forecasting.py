"""How a trained model behaves once the world departs from its log."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from commands import hourly

import hdcast
from trials.samples import rmse


def wave(steps, seed):
    return np.sin(np.arange(steps) / 2) + np.random.default_rng(seed).normal(0, 0.05, steps)


@cache
def wave_model():
    return hdcast.train(wave(1500, 0))


def errors(model, values, **options):
    return hdcast.predict(model, values, **options)["prediction"].to_numpy() - values


@pytest.mark.parametrize("glitch", [np.nan, 85.0, -999.0, 1e30])
def test_a_glitch_is_flagged_and_leaves_no_trace(glitch):
    clean = wave(300, 1)
    seen = np.where(np.arange(300) == 200, glitch, clean)
    out = hdcast.predict(wave_model(), seen)
    assert out["status"][200].split("+")[0] == ("missing" if np.isnan(glitch) else "spike")
    assert np.abs(out["prediction"] - clean)[200:].max() < 0.3


def test_a_glitch_on_waking_from_a_dropout_is_still_refused():
    clean = wave(300, 1)
    seen = np.concatenate([clean[:197], [np.nan] * 3, [85], clean[201:]])
    out = hdcast.predict(wave_model(), seen)
    assert out["status"][200:202].tolist() == ["spike", "ok"]
    assert np.abs(out["prediction"] - clean)[200:].max() < 0.3


def test_a_lasting_leap_is_believed_at_the_second_reading():
    values = wave(600, 1) + 500 * (np.arange(600) >= 200)
    missed = np.abs(errors(wave_model(), values))
    assert np.flatnonzero(missed > 100).tolist() == [200, 201]
    assert rmse(missed[400:]) < 0.15


def test_learning_follows_a_new_rhythm():
    values = np.sin(np.arange(3000) / 1.2) + np.random.default_rng(1).normal(0, 0.05, 3000)
    learning, frozen = (errors(wave_model(), values, frozen=f)[-1000:] for f in (False, True))
    assert rmse(learning) < rmse(frozen) / 3


@pytest.mark.parametrize("frozen", [False, True])
def test_it_falls_back_where_its_training_misleads(frozen):
    walk = np.cumsum(np.random.default_rng(1).normal(0, 0.3, 3000))
    out = hdcast.predict(wave_model(), walk, frozen=frozen)
    assert rmse((out["prediction"] - walk)[1:]) < 1.05 * rmse(np.diff(walk))
    assert out["status"].str.contains("fallback").any()


def test_a_random_walk_is_forecast_as_its_last_value():
    walk = np.cumsum(np.random.default_rng(0).normal(0, 1, 3000))
    assert rmse(errors(hdcast.train(walk[:2000]), walk)[2000:]) < 1.01 * rmse(np.diff(walk)[1999:])


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.98])
def test_intervals_keep_their_coverage_as_the_noise_grows(coverage):
    model = hdcast.train(wave(1500, 0), coverage=coverage)
    values = wave(4000, 1) + np.random.default_rng(2).normal(0, 0.3, 4000)
    out = hdcast.predict(model, values)
    assert np.mean((out["low"] <= values) & (values <= out["high"])) == pytest.approx(
        coverage, abs=0.02
    )


def test_a_gap_in_time_is_the_same_as_missing_readings():
    frame = hourly()
    model, lost = hdcast.train(frame, "level"), [700, 701, 702, 900]
    blanked = frame.assign(level=frame["level"].mask(frame.index.isin(lost)))
    with_gaps, with_blanks = (hdcast.predict(model, each) for each in (frame.drop(lost), blanked))
    assert with_gaps["prediction"].equals(with_blanks["prediction"].drop(lost))
    assert with_gaps["status"][703] == "gap"


def test_a_meter_that_logs_only_changes_is_held_across_its_gaps():
    random, times = np.random.default_rng(0), hourly(24 * 120)["time"]
    is_sunny = times.dt.hour.between(8, 17)
    meter = np.cumsum(random.uniform(1, 1.5, len(times)) * is_sunny)
    frame = pd.DataFrame({"time": times, "meter": meter})[is_sunny]
    out = hdcast.predict(hdcast.train(frame, "meter", until="70%"), frame)
    assert rmse((out["prediction"] - frame["meter"])[-300:]) < 0.3


def test_the_profile_recovers_from_a_long_fault():
    frame = hourly(6000)
    model, faulty = hdcast.train(frame[:1500], "level"), frame.copy()
    faulty.loc[1500:4500, "level"] = np.random.default_rng(0).normal(0, 1000, 3001)
    healthy, abused = (hdcast.predict(model, each)["prediction"] for each in (frame, faulty))
    assert model.program.shape.season
    assert rmse((abused - frame["level"])[-500:]) < 1.1 * rmse((healthy - frame["level"])[-500:])


@pytest.mark.parametrize("reach", [0.5, 1, 20])
def test_a_rough_range_is_enough_to_start_from(reach):
    values = 1000 + wave(2000, 1)
    missed = errors(hdcast.untrained(1000 - reach, 1000 + reach), values)
    assert rmse(missed[1:50]) < 1.1 * rmse(np.diff(values))
    assert rmse(missed[-500:]) < rmse(np.diff(values)) / 3
