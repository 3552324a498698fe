"""What the trainer chooses: scales, features, sizes and the guard."""

import numpy as np
import pandas as pd
import pytest
from commands import hourly, table
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import hdcast
import hdcast_boards
from hdcast.cost import footprint
from hdcast.model import modelfile
from hdcast.progress import silent
from hdcast.training import Settings, train
from hdcast.training.dataset import prepare
from hdcast.training.levels import drafts
from trials.samples import predictions, rmse, series_log, table_log

PICO = hdcast_boards.load("pico")


def wave(steps=1500, noise=0.05, seed=0):
    return np.sin(np.arange(steps) / 2) + np.random.default_rng(seed).normal(0, noise, steps)


def tent(steps=3000):
    """Each reading follows from the last, but no linear model can tell how."""
    values = [0.3]
    for noise in np.random.default_rng(0).normal(0, 0.005, steps - 1):
        values.append(abs(1.9 * min(values[-1], 1 - values[-1]) + noise))
    return np.array(values)


def later_error(seen, clean=None, **chosen):
    """RMSE on the last third, of a model trained on the rest and then frozen."""
    first, log = len(seen) * 2 // 3, series_log(seen[:, None])
    model = train(log.take(slice(first)), Settings(**chosen))
    return rmse((predictions(model, log) - (seen if clean is None else clean))[first:])


@pytest.mark.parametrize(
    ("offset", "size"), [(101_325, 1), (0.001, 1e-5), (-4e9, 300), (0, 1e-20), (1e15, 1e12)]
)
def test_precision_does_not_depend_on_units(offset, size):
    assert later_error(offset + size * wave()) / size == pytest.approx(later_error(wave()), rel=0.1)


def test_a_meter_keeps_its_precision_far_beyond_the_training_range():
    meter = 5000 + np.cumsum(1.5 + wave(30_000))
    log = series_log(meter[:, None])
    model = train(log.take(slice(1000)), Settings())
    assert rmse((predictions(model, log) - meter)[-1000:]) < 0.1


def test_the_encoder_learns_what_a_linear_term_cannot():
    assert later_error(tent()) < later_error(tent(), dimensions=0) / 5


def test_quantizing_changes_forecasts_by_little():
    log, chosen = series_log((wave(3000) ** 3 + wave(3000, seed=1))[:, None]), Settings()
    draft = drafts.draft(prepare(log, chosen), chosen, silent)
    model, examples = draft.model((60,)), draft.parts[0].examples
    exact = (
        examples.predict(draft.fits[0].recipe(60))[:, 0] + examples.history.values[examples.steps]
    )
    integer = model.to_fixed(predictions(model, log))[examples.data.entry[examples.steps + 1]]
    assert model.program.shape.words
    assert np.abs(integer - exact).max() <= 8  # of about 8,000 in a large move


def test_the_same_data_and_seed_give_the_same_bytes():
    first, again, other = (modelfile.to_bytes(hdcast.train(tent(), seed=s)) for s in (1, 1, 2))
    assert first == again != other


def test_the_bytes_do_not_depend_on_the_number_of_threads():
    models = []
    for threads in (1, 4):
        with threadpool_limits(threads):
            models.append(modelfile.to_bytes(hdcast.train(tent(25_000))))
    assert models[0] == models[1]


def test_a_model_holds_no_stretch_of_its_log():
    frame = hourly()
    model = hdcast.train(frame, "level", inputs=["wind"])
    stored, readings = modelfile.to_bytes(model), model.to_fixed(frame["level"].to_numpy())
    assert readings[-3:].tobytes() not in stored
    assert not all(str(reading).encode() in stored for reading in readings[-20:])


def test_a_season_is_found_without_time_stamps():
    random = np.random.default_rng(0)
    values = np.tile(random.normal(0, 1, 100), 30) + random.normal(0, 0.1, 3000)
    assert later_error(values) < 0.2


def test_a_weekly_profile_serves_every_horizon():
    random = np.random.default_rng(0)
    level = np.tile(random.normal(0, 1, 168), 14) + random.normal(0, 0.3, 14 * 168)
    frame = pd.DataFrame({"time": hourly(len(level))["time"], "level": level})
    model = hdcast.train(frame, "level", horizon=30, until="80%")
    scores = hdcast.evaluate(model, frame, start="80%")
    assert model.program.shape.season == 168
    for horizon in (1, 24, 30):
        own, naive = (scores.score(m, horizon).rmse for m in ("hdcast, frozen", "seasonal naive"))
        assert own < 0.85 * naive


def test_another_sensor_is_used():
    alone, helped = (hdcast.train(hourly(), "level", inputs=names) for names in ([], ["wind"]))
    assert helped.notes["validation_ratio"] < 0.6 * alone.notes["validation_ratio"]


@pytest.mark.parametrize("spike", [3, -3])
def test_the_guard_is_chosen_from_spiky_data_alone(spike):
    clean = wave(4500)
    seen = clean + spike * (np.random.default_rng(1).random(len(clean)) < 0.1)
    assert later_error(seen, clean) < 0.15


def test_true_readings_pass_the_guard():
    bursts = np.convolve(np.random.default_rng(0).poisson(0.02, 3000), 0.9 ** np.arange(50))
    assert not hdcast.predict(hdcast.train(bursts), bursts)["status"].str.contains("spike").any()


def test_a_meters_reset_in_training_does_not_decide_the_weights():
    meter = 50_000 + np.cumsum(1.5 + wave(3000))
    meter[700:] -= meter[700]
    assert later_error(meter) < 0.15


def test_a_series_unseen_in_training_takes_the_scale_of_the_rest():
    values = 0.001 * np.column_stack([wave(seed=seed) for seed in range(3)])
    known = values[:1000].copy()
    known[:, 2] = np.nan
    errors = predictions(train(series_log(known), Settings()), series_log(values)) - values.ravel()
    assert rmse(errors.reshape(-1, 3)[100:, 2]) < 0.0001


def test_regression_uses_numbers_and_categories():
    model, unseen = hdcast.train(table(), "y", task="regress"), table(seed=1)
    assert rmse(hdcast.predict(model, unseen.drop(columns="y"))["prediction"] - unseen["y"]) < 0.2


def test_the_most_inputs_train_and_prove():
    rows = np.random.default_rng(0).normal(0, 1, (1500, 256))
    log = table_log(rows, rows.sum(1))
    model = train(log, Settings("regress", dimensions=32))
    assert rmse(predictions(model, log) - log.target) < 0.8 * log.target.std()


def test_a_budget_of_cycles_is_kept_and_used():
    model = hdcast.train(tent(1000), dimensions=64, max_cycles=1500, form="c")
    assert 1300 < footprint.cycles(model, "c").mean <= 1500
    assert model.notes["validation_ratio"] < 0.5


def test_a_budget_of_ram_is_kept_and_used():
    budget = footprint.size(hdcast.train(tent(1000), dimensions=0), PICO, "viper").ram + 3000
    model = hdcast.train(tent(1000), dimensions=64, max_ram=budget)
    assert budget - 1000 < footprint.size(model, PICO, "viper").ram <= budget


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"max_cycles": 50}, "smallest model"),
        ({"horizon": 1025}, "1,024"),
        ({"window": 0}, "window"),
        ({"dimensions": 10**6}, "4,096"),
        ({"coverage": 90}, "0.99"),
    ],
)
def test_what_cannot_be_done_is_refused(chosen, words):
    with pytest.raises(hdcast.HdcastError, match=words):
        hdcast.train(wave(150), **chosen)


SLIPS = pytest.mark.xfail(strict=True, reason="a counted season is a whole number of steps")


@pytest.mark.parametrize("season", [12, pytest.param(4 * np.pi, marks=SLIPS)])
def test_a_log_shorter_than_the_horizon_trains_a_model_that_learns_the_rest(season):
    noise = np.random.default_rng(0).normal(0, 0.05, 3000)
    readings = np.sin(np.arange(3000) * 2 * np.pi / season) + noise
    forecaster = hdcast.Forecaster(hdcast.train(readings[:150], horizon=200))
    own, last = [], []
    for at in range(150, len(readings) - 200):
        forecaster.learn_one(readings[at])
        if at > 1500:
            own.append(forecaster.forecast(200) - readings[at + 1 :][:200])
            last.append(readings[at] - readings[at + 1 :][:200])
    assert rmse(np.array(own)) < rmse(np.array(last))
    with pytest.raises(hdcast.HdcastError, match="log more"):
        hdcast.train(readings[:3], horizon=200)


@settings(max_examples=12)
@given(
    length=st.integers(10, 120),
    horizon=st.integers(1, 3),
    window=st.sampled_from([None, 1, 2]),
    kind=st.sampled_from(["constant", "steps", "wild", "holes"]),
)
def test_any_short_log_trains_or_is_refused(length, horizon, window, kind):
    random = np.random.default_rng(length)
    values = {
        "constant": np.full(length, 7.0),
        "steps": np.arange(length) // 9 * 1.0,
        "wild": random.standard_cauchy(length) ** 3,
        "holes": np.where(random.random(length) < 0.4, np.nan, wave(length)),
    }[kind]
    try:
        model = hdcast.train(values, horizon=horizon, window=window)
    except hdcast.HdcastError as error:
        assert "log more" in str(error)
    else:
        assert np.isfinite(hdcast.predict(model, values)["forecast_1"].iloc[-1])


def test_cycles_are_counted_under_a_ram_budget_above_the_boards():
    many = series_log(np.column_stack([wave(40, seed=seed) for seed in range(3500)]))
    with pytest.raises(hdcast.HdcastError, match="cycles a step"):
        train(many, Settings(dimensions=0, max_cycles=50, max_ram=10**6, form="c"))
