import json
import re

import numpy as np
import pandas as pd
import pytest
from commands import forecast_model, hourly, regress_model, saved, succeed, table, wide, wide_model

import hdcast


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


@pytest.mark.parametrize(
    ("model", "frame"), [(forecast_model, hourly), (regress_model, table), (wide_model, wide)]
)
def test_the_report_is_whole_and_self_contained(model, frame, tmp_path):
    evaluation = hdcast.evaluate(model(), frame(), report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 2
    assert evaluation.verdict() in page
    for words in ("Error by horizon", "Flagged readings", 'class="bar"', "cycles", "RAM"):
        assert words in page
    assert not re.search(r'(href|src)="(?!#)|url\((?!#)|<script|<link', page)
