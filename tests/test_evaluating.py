import json

import numpy as np
import pandas as pd
import pytest
from commands import forecast_model, hourly, regress_model, saved, succeed, table, wide, wide_model

import hdcast
from hdcast.evaluation import evaluating
from hdcast.evaluation.scores import LEARNING_MODEL


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


@pytest.mark.parametrize("horizon", [1, 3])
def test_scores_equal_those_worked_out_from_predict(horizon):
    frame = hourly()
    evaluation = hdcast.evaluate(forecast_model(), frame, start="2021-04")
    found = hdcast.predict(forecast_model(), frame, frozen=True)
    level = frame["level"][744:]
    forecast, low, high = (
        found[f"{part}_{horizon}"].shift(horizon)[744:] for part in ("forecast", "low", "high")
    )
    frozen = evaluation.score("hdcast, frozen", horizon)
    assert frozen.rmse == pytest.approx(rmse(forecast - level))
    assert frozen.mae == pytest.approx((forecast - level).abs().mean())
    assert frozen.coverage == pytest.approx(level.between(low, high).mean())
    last = evaluation.score("last value", horizon)
    assert last.rmse == pytest.approx(rmse(frame["level"].diff(horizon)[744:]))
    assert {score.rows for score in evaluation.scores} == {456}
    assert evaluation.score("hdcast, learning", horizon).rmse != frozen.rmse
    assert not evaluation.warnings


def test_ridge_is_given_the_models_other_inputs():
    evaluation = hdcast.evaluate(forecast_model(), hourly(), start="2021-04")
    assert evaluation.score("ridge").rmse < 0.4  # without the wind, at least 0.54


def test_repeats_and_missing_readings_are_not_scored():
    frame = hourly()
    frame.loc[800:809, "level"] = np.nan
    wild = frame[900:950].assign(level=1000.0)
    clean = hdcast.evaluate(forecast_model(), frame, start="2021-04")
    doubled = hdcast.evaluate(forecast_model(), pd.concat([frame, wild]), start="2021-04")
    assert clean.score().rows == 446
    assert doubled.scores == clean.scores
    assert (doubled.flagged["repeat"], doubled.flagged["missing"]) == (50, 10)


def test_horizons_stay_aligned_across_gaps():
    frame = hourly().drop(index=range(760, 1200, 7))
    evaluation = hdcast.evaluate(forecast_model(), frame, start="2021-04")
    level = frame.set_index("time")["level"].asfreq("h")
    expected = level.diff(3)["2021-04":].dropna()
    assert evaluation.score("last value", 3).rows == len(expected)
    assert evaluation.score("last value", 3).rmse == pytest.approx(rmse(expected))
    assert evaluation.score("hdcast, learning", 3).rmse < 0.8


def test_overlap_with_training_and_defeat_are_said_plainly(tmp_path):
    shuffled = hourly().assign(level=np.random.default_rng(0).normal(20, 4, 1200))
    out = succeed("eval", *saved(tmp_path, forecast_model(), shuffled)).out
    assert "Frozen, the model does NOT beat the baselines" in out
    assert "62% of these rows lie in the span that the model was trained on" in out


def test_noise_reaches_the_inputs_but_not_the_labels(tmp_path):
    line = "eval", *saved(tmp_path, forecast_model(), hourly()), "--json", "--noise", "gaussian:0.3"
    line += "--seed", "7"  # seed 0 made the data's own noise
    result = json.loads(succeed(*line).out)
    last = next(score for score in result["scores"] if score["method"] == "last value")
    level = hourly()["level"]
    expected = np.hypot(0.3 * np.ptp(level), level.diff().std())
    assert last["rmse"] == pytest.approx(expected, rel=0.08)
    assert json.loads(succeed(*line).out) == result
    assert json.loads(succeed(*line, "--seed", "1").out) != result


def test_regression_is_scored_beside_mean_and_ridge():
    evaluation = hdcast.evaluate(regress_model(), table(seed=1), start="60%")
    errors = {score.method: score.rmse for score in evaluation.scores}
    assert list(errors) == ["hdcast, frozen", "hdcast, learning", "mean", "ridge"]
    assert errors["ridge"] < 0.15 < 5 < errors["mean"]


def test_series_of_different_sizes_keep_their_own_baselines():
    evaluation = hdcast.evaluate(wide_model(), wide(), start="50%")
    changes = wide()[["north", "south"]].diff()[200:].to_numpy()
    assert evaluation.score("last value").rmse == pytest.approx(rmse(changes))


def test_data_with_nothing_to_score_is_refused():
    with pytest.raises(hdcast.HdcastError, match="can be scored"):
        hdcast.evaluate(forecast_model(), hourly(1))


def test_ridge_gets_a_column_for_each_category():
    random = np.random.default_rng(0)
    kind = random.integers(0, 6, 600)
    y = np.array([0, 40, 7, 55, 21, 3])[kind] + random.normal(0, 0.5, 600)
    frame = pd.DataFrame({"kind": np.array(list("abcdef"))[kind], "y": y})
    model = hdcast.train(frame, "y", task="regress", until="60%")
    assert hdcast.evaluate(model, frame, start="60%").score("ridge").rmse < 0.56


def test_the_table_shows_a_few_horizons_and_json_keeps_all():
    model = hdcast.untrained(10, 30, "level", horizon=48, every="1h")
    evaluation = hdcast.evaluate(model, hourly(400), start="50%")
    lines = str(evaluation).split("\n\n")[1].splitlines()
    assert len(lines) == 6
    assert (
        " ".join(lines[0].split()) == "method RMSE at 1 h 6 h 12 h 1 day 2 days all MAE in interval"
    )
    result = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    last = [score for score in result["scores"] if score["method"] == "last value"]
    assert [score["horizon"] for score in last] == list(range(1, 49))
    total = next(score for score in result["totals"] if score["method"] == "last value")
    assert total["rmse"] == pytest.approx(rmse([score["rmse"] for score in last]))
    assert evaluation.score("last value", None).rmse == total["rmse"]


def test_sampled_origins_give_nearly_the_scores_of_all(monkeypatch):
    whole = hdcast.evaluate(forecast_model(), hourly(), start="2021-04")
    monkeypatch.setattr(evaluating, "MOST_FORECASTS", 3 * 300)
    sampled = hdcast.evaluate(forecast_model(), hourly(), start="2021-04")
    assert sampled.score(horizon=1) == whole.score(horizon=1)
    assert sampled.score(horizon=3).rows == pytest.approx(300, abs=3)
    for own, full in zip(sampled.scores, whole.scores, strict=True):
        assert own.rmse == pytest.approx(full.rmse, rel=0.15)


def test_each_series_is_scored_in_its_own_units():
    evaluation = hdcast.evaluate(wide_model(), wide(), start="50%")
    result = evaluation.to_dict()["series"]
    for name in ("north", "south"):
        expected = rmse(wide()[name].diff()[200:])
        assert evaluation.score("last value", series=name).rmse == pytest.approx(expected)
        assert result[name]["totals"][2]["rmse"] == pytest.approx(expected)
        assert f"\n{name}\nmethod" in str(evaluation)


def test_a_series_in_small_units_counts_as_much_as_one_in_large_units():
    frame = wide().assign(north=np.tile(np.random.default_rng(0).normal(20, 4, 24), 17)[:400])
    evaluation = hdcast.evaluate(wide_model(), frame, start="50%")
    assert not evaluation.beats_baselines("hdcast, frozen", series="north")
    assert "series; most on north" in evaluation.verdict("hdcast, frozen")
    ratios = [
        evaluation.score(series=name).rmse / evaluation.score("last value", series=name).rmse
        for name in ("north", "south")
    ]
    assert evaluation.overall.errors(LEARNING_MODEL)[0] == pytest.approx(np.sqrt(np.prod(ratios)))


def test_unlike_series_each_get_the_ridge_that_they_would_get_alone():
    frame = wide().assign(south=np.random.default_rng(0).normal(0, 1, 400).cumsum())
    together = hdcast.evaluate(wide_model(), frame, start="60%")
    alone = hdcast.evaluate(hdcast.train(frame, "north"), frame, start="60%")
    expected = alone.score("ridge").rmse
    assert together.score("ridge", series="north").rmse == pytest.approx(expected, rel=0.01)


def test_many_series_are_summed_up_in_a_few_lines():
    sensors = {f"s{n}": hourly(200, n)["level"] * (n + 1) for n in range(40)}
    frame = pd.DataFrame({"time": hourly(200)["time"], **sensors, "dead": 5.0})
    model = hdcast.train(frame, [*sensors, "dead"], until="60%")
    evaluation = hdcast.evaluate(model, frame, start="60%")
    assert len(str(evaluation).splitlines()) < 30
    assert "All 41 series, as multiples of the error of last value" in str(evaluation)
    assert 0.3 < evaluation.overall.errors(LEARNING_MODEL)[0] < 1
    assert len(json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))["series"]) == 41


@pytest.mark.parametrize(
    ("held", "words"),
    [
        ([0.9, 0.89, 0.91], ""),
        ([0.7, 0.7, 0.7], "TOO NARROW: they hold 70% of readings, where they should hold 90%"),
        ([0.95, 0.95, 0.75], "TOO NARROW at horizon 3: they hold 75%"),
        ([1.0, 1.0, 1.0], "may be too wide"),
    ],
)
def test_the_verdict_says_when_intervals_miss_their_coverage(held, words):
    evaluation = hdcast.evaluate(forecast_model(), hourly(), start="2021-04")
    evaluation.overall.coverage[:2] = [*held, np.mean(held)]
    assert words in evaluation.verdict()
    assert ("intervals" in evaluation.verdict()) == bool(words)


def own_forecasts(form):
    """The readings themselves, wrong by 0.1 for each step ahead, in the forms that users have."""
    frame = hourly()
    ahead = pd.DataFrame({h: frame["level"].shift(-h) + 0.1 * h for h in (1, 2, 3)})
    return {
        "array": ahead.to_numpy(),
        "named columns": ahead.add_prefix("forecast_").iloc[:, ::-1],
        "dict of columns": dict(ahead.add_prefix("forecast_")),
        "part of the index": ahead[700:],
        "times": ahead.set_index(frame["time"])[700:][::-1],
        "every tenth origin": ahead[::10],
    }[form]


@pytest.mark.parametrize(
    "form",
    [
        "array",
        "named columns",
        "dict of columns",
        "part of the index",
        "times",
        "every tenth origin",
    ],
)
def test_own_forecasts_are_another_row_on_the_same_readings(form):
    own = own_forecasts(form)
    evaluation = hdcast.evaluate(forecast_model(), hourly(), start="2021-04", forecasts=own)
    for horizon in (1, 2, 3):
        assert evaluation.score("yours", horizon).rmse == pytest.approx(0.1 * horizon)
        assert evaluation.score(horizon=horizon).rows == (45 if "tenth" in form else 456)
    assert "against 0.2160 for yours" in evaluation.verdict()


def test_own_predictions_of_one_step_leave_later_horizons_alone():
    own = hourly()["level"] + 0.25
    evaluation = hdcast.evaluate(forecast_model(), hourly(), start="2021-04", forecasts=own)
    assert [(s.horizon, s.rmse) for s in evaluation.scores if s.method == "yours"] == [
        (1, pytest.approx(0.25))
    ]
    assert evaluation.score(horizon=3).rows == 456
    assert "Beside your forecasts at horizon 1" in evaluation.verdict()


@pytest.mark.parametrize(("model", "frame"), [(forecast_model, hourly), (wide_model, wide)])
def test_predicts_table_scores_as_the_model_does(model, frame):
    made = hdcast.predict(model(), frame(), frozen=True)
    evaluation = hdcast.evaluate(model(), frame(), start="70%", forecasts=made)
    own, frozen = (evaluation.score(method, None) for method in ("yours", "hdcast, frozen"))
    assert (own.rmse, own.coverage) == pytest.approx((frozen.rmse, frozen.coverage))


@pytest.mark.parametrize(
    ("forecasts", "words"),
    [
        (np.zeros(7), "have 7 rows and the data has 1,200"),
        (["warm"] * 1200, "not all numbers"),
        (3.0, "cannot be matched"),
        ({"ridge": np.zeros(1200)}, "another name"),
        (np.full(1200, np.nan), "have none for the rows"),
        (pd.Series([1.0], pd.to_datetime(["1999-01-01"])), "matches no row"),
    ],
)
def test_own_forecasts_that_do_not_fit_the_data_are_refused(forecasts, words):
    with pytest.raises(hdcast.HdcastError, match=words):
        hdcast.evaluate(forecast_model(), hourly(), forecasts=forecasts)
