"""A long horizon's far steps are drawn only now and then, and moved on in between."""

import dataclasses

import numpy as np
import pytest
from random_models import random_model
from test_conformance import RHYTHMS

from hdcast.run.emulator.bare import emulate
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import FORECAST, INPUTS_AT, MISSING, TIME_AT

MODEL = random_model(dataclasses.replace(RHYTHMS["kept-far"], averages=False))
SHAPE = MODEL.program.shape


def wave(count):
    rows = np.zeros((count, INPUTS_AT + 1), np.int32)
    rows[:, TIME_AT] = np.arange(count) * SHAPE.period
    rows[:, -1] = 700 * np.sin(np.arange(count) / 23) + np.random.default_rng(0).normal(0, 9, count)
    return rows


def forecasts(simulator, rows):
    """By row, by forecast or end of its interval, and by step."""
    return simulator.run(rows)[:, FORECAST:].reshape(len(rows), 3, -1)


def was_moved_on(made):
    near = SHAPE.near_steps
    return (made[1:, :, near:-1] == made[:-1, :, near + 1 :]).all(axis=(1, 2))


def test_it_learns_the_same_and_gives_the_same_near_and_last_steps():
    constants = {**MODEL.program.constants, "redraw_every": 1}
    program, state = dataclasses.replace(MODEL.program, constants=constants), MODEL.state.copy()
    program.view(state, "mood", "stale")[:] = 1
    kept, drawn = (
        Simulator(MODEL),
        Simulator(dataclasses.replace(MODEL, program=program, state=state)),
    )
    made, exact = (forecasts(each, wave(400)) for each in (kept, drawn))
    assert 0.5 < was_moved_on(made).mean() <= 1 - 1 / SHAPE.redraw_every + 0.01
    steps = [*range(SHAPE.near_steps), -1]
    assert np.array_equal(made[:, :, steps], exact[:, :, steps])
    for field, lane in (("gram", ""), ("anchor_weights", "weight"), ("parts", "")):
        learned = [program.view(each.words, field, lane) for each in (kept, drawn)]
        assert np.array_equal(*learned)


@pytest.mark.parametrize("upset", ["missing", "gap", "surprise"])
def test_an_upset_draws_them_at_once(upset):
    rows = wave(400)
    at = 301 + np.argmax(was_moved_on(forecasts(Simulator(MODEL), rows))[300:])
    if upset == "gap":
        rows[at:, TIME_AT] += SHAPE.period
    else:
        rows[at, -1] = MISSING if upset == "missing" else rows[at, -1] + 300
    assert not was_moved_on(forecasts(Simulator(MODEL), rows))[at - 1]


def test_a_repeated_time_moves_nothing():
    rows = np.repeat(wave(200), 2, axis=0)
    far = forecasts(Simulator(MODEL), rows)[2:, :, SHAPE.near_steps : -1]
    assert np.array_equal(far[::2], far[1::2])


@pytest.mark.parametrize("form", ["viper", "native"])
def test_a_board_does_the_same(form):
    rows = wave(40)
    assert np.array_equal(emulate(MODEL, form).run(rows), Simulator(MODEL).run(rows))
