"""A short run of bench/soak.py, long enough for the clock to wrap."""

import pytest

from bench import soak
from hdcast_firmware.kernel.frame import TIME_WRAP

STEPS = TIME_WRAP // 3600 + 10_000


@pytest.mark.parametrize("abuse", soak.ABUSES)
@pytest.mark.parametrize("learner", soak.LEARNERS)
def test_a_learner_recovers_from_abuse_and_still_learns(learner, abuse):
    outcome = soak.soak(soak.trained(learner), abuse, STEPS)
    assert outcome.passed, outcome


@pytest.mark.parametrize("form", ["viper", "native", "c"])
def test_arm_code_stays_identical_under_abuse(form):
    assert soak.identical_arm_steps(soak.trained("default"), form, 2500) == 2500
