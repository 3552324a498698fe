"""`train` gives a model that fits its board, or says that none can."""

import numpy as np
import pandas as pd
import pytest
from commands import forecast_model, hourly, regress_model

import hdcast
import hdcast_boards
from hdcast.cost import footprint
from hdcast.training import room

PICO_W = hdcast_boards.load("pico-w")


def sensors(count, rows=120):
    """Each repeats itself after 20 readings, so a good model keeps a long history of each."""
    random = np.random.default_rng(0)
    values = np.tile(random.normal(0, 1, (20, count)), (rows // 20, 1))
    return pd.DataFrame(values + random.normal(0, 0.05, values.shape)).add_prefix("s")


def ram(model):
    return footprint.size(model, PICO_W, "viper").ram


def test_one_step_for_many_series_is_cut_down_to_the_board(tmp_path):
    roomy, small = (hdcast.train(sensors(600), "s*", board=board) for board in ("pi", "pico-w"))
    assert ram(roomy) > PICO_W.usable_ram
    assert hdcast.export(small, tmp_path, board="pico-w")
    assert "too large" not in str(small)


def test_a_preset_is_cut_down_unless_its_size_was_asked_for(tmp_path):
    chosen = {"preset": "kalmanhd", "board": "pico-w", "window": 60}
    small = hdcast.train(hourly(200), "level", **chosen)
    assert 0.8 * PICO_W.usable_ram < ram(small) <= PICO_W.usable_ram
    asked = hdcast.train(hourly(200), "level", dimensions=2048, **chosen)
    assert asked.notes["dimensions"] == 2048
    assert "try fewer --dimensions" in str(asked)


def test_the_summary_says_when_no_model_can_fit():
    model = hdcast.train(sensors(4000, 40), "s*", board="pico-w")
    assert "too large" in str(model)
    assert "Pico W has 130,000 for it, and no smaller size would fit" in str(model)


@pytest.mark.parametrize(
    "model",
    [forecast_model, regress_model, lambda: hdcast.untrained(0, 1, horizon=24, every="1h")],
)
def test_models_that_are_spared_measuring_take_less_than_assumed(model):
    assert ram(model()) < room.ample_ram(model())
