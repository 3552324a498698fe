"""A short run of trials/soak.py, long enough for the clock to wrap."""

import numpy as np
import pytest

from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import MISSING, TIME_AT, TIME_WRAP
from trials import soak
from trials.samples import weather

STEPS = TIME_WRAP // 3600 + 10_000


@pytest.mark.parametrize("abuse", soak.ABUSES)
@pytest.mark.parametrize("learner", soak.LEARNERS)
def test_a_learner_recovers_from_abuse_and_still_learns(learner, abuse):
    outcome = soak.soak(soak.trained(learner), abuse, STEPS)
    assert outcome.passed, outcome


def test_a_stuck_sensor_brings_the_rhythm_and_the_outlook_to_rest():
    model, states = soak.trained("day"), []
    simulator = Simulator(model)
    for rows in soak.abusive_rows(model, "constant", STEPS):
        simulator.watch(rows, [])
        states.append(simulator.state())
    for lane in (("anchor_weights", "weight"), ("rhythm", "level")):
        earlier, later = (model.program.view(state, *lane) for state in states[-2:])
        assert np.array_equal(earlier, later), lane


@pytest.mark.parametrize("form", ["viper", "native", "c"])
@pytest.mark.parametrize(("learner", "steps"), [("default", 2500), ("day", 750), ("cold day", 750)])
def test_arm_code_stays_identical_under_abuse(learner, steps, form):
    assert soak.identical_arm_steps(soak.trained(learner), form, steps) == steps


@pytest.mark.parametrize("told_every", [1, 2000], ids=["given time", "own clock"])
def test_the_clocks_wrap_changes_no_result(told_every):
    model, week = soak.trained("default"), 7 * 86_400
    assert model.program.shape.uses_calendar
    rows = model.rows(weather())[:2000]
    times, outputs = rows[:, TIME_AT] - rows[0, TIME_AT] // week * week, []
    for weeks in (0, -6):
        rows[:, TIME_AT] = MISSING
        rows[::told_every, TIME_AT] = (times[::told_every] + weeks * week) % TIME_WRAP
        outputs.append(Simulator(model).run(rows))
    assert times[-1] > 7 * week
    assert np.array_equal(*outputs)
