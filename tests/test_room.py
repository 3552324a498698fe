"""`train` gives a model that fits its board, or says that none can."""

import dataclasses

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


def leave_ram(monkeypatch, usable_ram):
    """Whatever the kernel's size, tests then meet a board that is a little too small."""
    board = dataclasses.replace(PICO_W, usable_ram=usable_ram)
    monkeypatch.setattr(hdcast_boards, "load", lambda name: board)


def test_one_step_for_many_series_is_cut_down_to_the_board(monkeypatch, tmp_path):
    roomy = hdcast.train(sensors(60), "s*", board="pi")
    leave_ram(monkeypatch, ram(roomy) - 1000)
    small = hdcast.train(sensors(60), "s*")
    assert hdcast.export(small, tmp_path)
    assert "too large" not in str(small)


def test_a_preset_is_cut_down_unless_its_size_was_asked_for(monkeypatch):
    chosen = {"preset": "kalmanhd", "window": 8, "options": {"form": "stable"}}
    roomy = hdcast.train(hourly(200), "level", board="pi", **chosen)
    usual, usable_ram = roomy.notes["dimensions"], ram(roomy) - 3000
    leave_ram(monkeypatch, usable_ram)
    small = hdcast.train(hourly(200), "level", **chosen)
    assert ram(small) <= usable_ram
    assert usual / 2 < small.notes["dimensions"] < usual
    asked = hdcast.train(hourly(200), "level", dimensions=usual, **chosen)
    assert asked.notes["dimensions"] == usual
    assert "try fewer --dimensions" in str(asked)


def test_the_summary_says_when_no_model_can_fit():
    model = hdcast.train(sensors(2500, 40), "s*", board="pico-w")
    assert "too large" in str(model)
    assert "Pico W has 130,000 for it, and no smaller size would fit" in str(model)


@pytest.mark.parametrize(
    "model",
    [forecast_model, regress_model, lambda: hdcast.untrained(0, 1, horizon=24, every="1h")],
)
def test_models_that_are_spared_measuring_take_less_than_assumed(model):
    assert ram(model()) < room.ample_ram(model())
