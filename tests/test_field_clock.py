"""No clock makes a model deaf, and periods are sampled or averaged."""

import numpy as np
import pandas as pd
import pytest
from field_cases import (
    HOUR,
    PICO_BOOT,
    START,
    STEPS,
    TRAINED,
    daily,
    daily_model,
    in_field,
    run,
    stamps,
    trained_on,
    word,
)

import hdcast
from hdcast.run.periods import follow_clock
from hdcast_firmware.kernel.frame import TIME_WRAP

STEP = np.arange(STEPS)
RANDOM = np.random.default_rng(0)
CLOCKS = {
    "restarts every three days": PICO_BOOT + (STEP - TRAINED) % 72 * HOUR,
    "restarts at every wake": PICO_BOOT + RANDOM.integers(0, 3, STEPS),
    "restarts in 2000": 946_684_800 + (STEP - TRAINED) % 50 * HOUR,
    "is stuck": np.full(STEPS, stamps()[TRAINED - 1]),
    "is stuck for a while": np.where(STEP < 900, stamps()[TRAINED - 1], stamps()),
    "runs backwards": stamps()[TRAINED] - (STEP - TRAINED) * HOUR,
    "is wild": START + RANDOM.integers(10**7, 10**8, STEPS) * RANDOM.choice([-1, 1], STEPS),
    "is years ahead now and then": stamps() + 10**8 * (STEP % 50 == 0),
    "is days ahead once": stamps() + 3 * 86_400 * (STEP == 900),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_bad_clock_leaves_it_counting_in_phase(clock):
    result = run(daily_model(), daily(1), np.where(in_field(), CLOCKS[clock], stamps()))
    assert word(result.model, "clock") == stamps()[-1] % TIME_WRAP
    assert result.flagged("repeat").sum() <= 8
    assert result.error(first=20) < 0.3
    assert result.coverage > 0.85


def test_a_log_can_be_replayed():
    result = run(daily_model(), np.tile(daily(1, 950), 2), np.tile(stamps(950), 2))
    assert not result.flagged("repeat").any()
    assert word(result.model, "clock") == stamps(950)[-1] % TIME_WRAP
    assert result.error(first=300) < 0.3


def test_true_repeats_are_ignored():
    counts = np.random.default_rng(0).choice([1, 2, 6], STEPS)
    result = run(daily_model(), np.repeat(daily(1), counts), np.repeat(stamps(), counts))
    assert (result.model.state == run(daily_model(), daily(1)).model.state).mean() > 0.95
    assert word(result.model, "readings_taken") == STEPS


@pytest.mark.parametrize("pauses", [[30], [5], [1, 1, 1, 60], [1, 1, 10]], ids=str)
def test_intervals_stay_honest_when_the_logger_slows_or_bursts(pauses):
    minutes = np.cumsum(np.where(in_field(), np.resize(pauses, STEPS), 1))
    values = daily(0, minutes[-1] + 1, 300)[minutes]
    result = run(trained_on(values, 60), values, START + 60 * minutes)
    assert np.mean(((result.low <= result.values) & (result.values <= result.high))[400:]) > 0.86


def minutely(count=6000):
    times = pd.to_datetime(stamps(count, 60) + 180, unit="s")
    return pd.DataFrame({"time": times, "y": daily(0, count, 240) - 20})


@pytest.mark.parametrize("is_trained", [True, False])
def test_sampling_takes_one_reading_a_period(is_trained):
    frame = minutely()
    model = (
        hdcast.train(frame, "y", every="10min")
        if is_trained
        else hdcast.untrained(-5, 5, "y", every="10min")
    )
    assert (hdcast.predict(model, frame)["status"] != "repeat").sum() in (600, 601)


@pytest.mark.parametrize("is_trained", [True, False])
def test_averaging_gives_each_periods_mean(is_trained):
    frame = minutely().drop([*range(1003, 1015), 2006])
    frame.loc[[3000, 3006], "y"] = np.nan
    chosen = {"every": "10min", "average": True}
    model = (
        hdcast.train(frame, "y", **chosen) if is_trained else hdcast.untrained(-5, 5, "y", **chosen)
    )
    log = hdcast.logs.sources.read_for(model, frame, {}, need_target=True)
    periods = follow_clock(model, model.rows(log))
    closing = np.flatnonzero(periods.elapsed)[1:]
    starts = pd.to_datetime(START + (periods.clock[closing] - START) % TIME_WRAP, unit="s")
    wanted = frame.resample("10min", on="time")["y"].mean()[starts].to_numpy()
    assert len(closing) >= 598
    assert np.abs(model.from_fixed(periods.readings[closing]) - wanted).max() < 1e-3


def test_eval_scores_an_averaging_model_on_the_means():
    frame = minutely()
    model = hdcast.train(frame, "y", every="10min", average=True, until="70%", horizon=3)
    score = hdcast.evaluate(model, frame, start="70%").score("hdcast, learning", 1)
    assert score.rmse < 0.06  # a single reading has noise of 0.1


def test_averaging_counts_readings_when_it_has_no_clock():
    frame = minutely()
    model = hdcast.train(frame, "y", every="10min", average=True)
    for times in (None, PICO_BOOT):
        forecaster = hdcast.Forecaster(model)
        for value in frame["y"][:100]:
            forecaster.learn_one(value, time=times)
        assert word(forecaster.model, "readings_taken") == 10


def test_averaging_needs_a_period():
    with pytest.raises(hdcast.HdcastError, match="--every"):
        hdcast.untrained(0, 1, average=True)
