"""What `train` and a notebook say of a model, and the rhythm that it shows."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from commands import forecast_model, hourly, regress_model

import hdcast
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.model.rhythm import usual_readings
from hdcast.model.summary import Summary
from hdcast_firmware.kernel.frame import INPUTS_AT


def summary(**notes):
    model = forecast_model()
    return str(Summary(dataclasses.replace(model, notes=model.notes | notes)))


@pytest.mark.parametrize(
    ("ratio", "words"),
    [
        (0.87, "13% less error (RMSE) than repeating the last value"),
        (0.0, "99% less error"),
        (0.995, "NO BETTER than repeating the last value"),
        (1.2, "WORSE than repeating the last value: 20% more error"),
    ],
)
def test_accuracy_is_put_in_words(ratio, words):
    assert words in summary(validation_ratio=ratio)


def test_no_dimensions_is_explained():
    assert "linear only" in summary(dimensions=0)
    assert "linear only" not in summary(dimensions=3)


def test_usual_readings_are_in_the_users_units_and_at_the_right_times():
    frame = hourly()
    frame["time"] += pd.Timedelta(minutes=20)
    both = frame.assign(other=1000 - 30 * frame["level"])
    usual = usual_readings(hdcast.train(both, ["level", "other"], horizon=6))
    hours = (usual.first_time / 3_600_000 - 1 / 3) + np.arange(usual.values.shape[1])
    cycle = 20 + 5 * np.sin(hours * np.pi / 12)
    assert usual.values[0] == pytest.approx(cycle, abs=0.7)
    assert usual.values[1] == pytest.approx(1000 - 30 * cycle, abs=21)
    assert usual_readings(regress_model()) is None


def test_a_deploys_test_rows_hold_each_category_as_a_log_gives_it():
    model = regress_model()
    at, kind = next((at, each) for at, each in enumerate(model.inputs) if each.categories)
    rows = make_vectors(model, 40, rough=False)
    assert set(rows[:, INPUTS_AT + at]) == set(kind.scale.to_fixed([0, 1]))
