"""The guard learns which suspects are true, and a missing-value code holds everywhere."""

import numpy as np
import pandas as pd
import pytest
from field_cases import (
    STEPS,
    TRAINED,
    daily,
    daily_model,
    in_field,
    run,
    switched,
    trained_on,
    word,
)

import hdcast


def sometimes(share, seed=1):
    return np.random.default_rng(seed).random(STEPS) < share


@pytest.mark.parametrize("preset", [None, "kalmanhd"])
@pytest.mark.parametrize("power", [900, -40])
def test_a_pump_that_was_idle_is_believed_from_its_second_run(power, preset):
    on = switched(1, 10, 30) * in_field()
    values = (2 + np.random.default_rng(0).normal(0, 0.3, STEPS) + power * on).round(1)
    result = run(trained_on(values, preset=preset), values)
    assert result.flagged("spike").sum() <= 2
    assert result.error() < 1.1


@pytest.mark.parametrize("glitch", [85, -127])
@pytest.mark.parametrize("length", [1, 3])
def test_glitches_that_begin_in_the_field_are_refused(glitch, length):
    starts = sometimes(0.1) & in_field() & (np.arange(STEPS) % 5 == 0)
    is_bad = np.convolve(starts, np.ones(length))[:STEPS] > 0
    values = np.where(is_bad, glitch, daily())
    result = run(daily_model(), values)
    assert result.error(daily(), first=200) < 0.02
    assert word(result.model, "readings_refused") > 0.8 * is_bad.sum()


def test_a_recurring_glitch_is_told_from_true_steps():
    truth = daily() + 40 * switched(2, 30, 60) * in_field()
    is_bad = sometimes(0.03)
    values = np.where(is_bad, 125, truth)
    result = run(trained_on(values), values)
    refused, is_bad = result.flagged("spike"), is_bad[TRAINED:]
    assert refused[is_bad].mean() > 0.85
    assert refused[~is_bad].sum() <= 6


@pytest.mark.parametrize(("code", "told"), [(-999, ()), (-999.9, ()), (21.5, "21.5")])
def test_a_missing_code_holds_on_the_board(code, told):
    values = np.where(switched(0, 3, 50), code, daily())
    model = trained_on(values, missing=told)
    result = run(model, values.astype(np.float32).astype(float))
    assert (result.flagged("missing") == (values[TRAINED:] == code)).all()
    assert np.abs(result.forecast - daily()[TRAINED:]).max() < 1
    assert word(result.model, "readings_missing") == np.count_nonzero(values == code)


def test_a_missing_code_holds_for_inputs_and_with_no_log():
    frame = pd.DataFrame({"x": daily(1) * 2, "y": daily(1)})
    model = hdcast.train(frame, "y", task="regress", missing="-999")
    predict = hdcast.Forecaster(model).predict_one
    assert predict({"x": -999}) == predict({"x": None})
    blank = hdcast.Forecaster(hdcast.untrained(0, 40, missing=-999))
    blank.learn_one(-999)
    assert blank.status == "missing"


def test_the_state_tells_how_the_model_is_doing():
    result = run(daily_model(), daily(1))
    model = result.model
    error, move = (
        word(model, n) / 64 / 2 ** model.scales[0].shift for n in ("recent_error", "recent_move")
    )
    assert word(model, "readings_taken") == STEPS
    assert model.from_fixed(word(model, "reading")) == pytest.approx(daily(1)[-1], abs=1e-3)
    assert error == pytest.approx(np.abs(result.forecast - result.values).mean(), rel=0.25)
    assert move == pytest.approx(np.abs(result.last - result.values).mean(), rel=0.1)
