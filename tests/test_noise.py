import numpy as np
import pytest

from hdcast.errors import HdcastError
from hdcast.evaluation.noise import add_noise
from hdcast.run.simulator import Simulator
from hdcast.training import Settings, train
from hdcast_firmware.kernel.frame import IS_SPIKE, STATUS
from trials.samples import series_log

UNIT = np.linspace(0, 1, 20_000)
SPECS = ["gaussian:0.3", "poisson:0.3", "missing:0.3"]


def test_gaussian_noise_has_the_asked_spread():
    added = add_noise(UNIT, "gaussian:0.5", 1) - UNIT
    assert added.std() == pytest.approx(0.5, rel=0.03)
    assert abs(added.mean()) < 0.02


def test_poisson_noise_adds_whole_counts():
    added = add_noise(UNIT, "poisson:0.3", 1) - UNIT
    assert np.allclose(added, added.round())
    assert added.mean() == pytest.approx(0.3, rel=0.05)


def test_lost_readings_come_in_blocks_of_five():
    clean = UNIT + 3
    noisy = add_noise(clean, "missing:0.2", 1)
    lost = (noisy == 3).reshape(-1, 5)[1:]
    assert (lost.all(axis=1) == lost.any(axis=1)).all()
    assert lost.mean() == pytest.approx(0.2, abs=0.02)
    assert ((noisy == clean) | (noisy == 3)).all()


@pytest.mark.parametrize("spec", SPECS)
def test_noise_follows_the_range_of_each_series(spec):
    table = np.column_stack([UNIT[::200], UNIT[::-200]])
    gain, offset = np.array([1000, 0.01]), np.array([101_325, -4])
    scaled = add_noise(table * gain + offset, spec, 7)
    assert np.allclose((scaled - offset) / gain, add_noise(table, spec, 7))


@pytest.mark.parametrize("spec", SPECS)
def test_gaps_and_the_callers_array_are_left_alone(spec):
    table = np.array([[1, np.nan], [np.nan, np.nan], [3, np.nan]] * 9)
    before = table.copy()
    assert np.array_equal(np.isnan(add_noise(table, spec)), np.isnan(before))
    assert np.array_equal(table, before, equal_nan=True)
    assert add_noise([], spec).shape == (0,)


@pytest.mark.parametrize(
    "spec", ["", "pink:1", "gaussian", "gaussian:x", "gaussian:nan", "poisson:-1", "missing:1.5"]
)
def test_a_bad_spec_is_named(spec):
    with pytest.raises(HdcastError, match=repr(spec)):
        add_noise(UNIT, spec)


def test_a_known_glitch_does_not_let_in_the_spike_after_it():
    noise = np.random.default_rng(0).normal(0, 0.02, 3000)
    values = np.sin(np.arange(3000) / 20) + noise + np.random.default_rng(1).poisson(0.3, 3000)
    values[-40:] = np.sin(np.arange(2960, 3000) / 20)
    values[-20], values[-3:] = 9, (9, 8, 7)
    log = series_log(values[:, None])
    model = train(log.take(slice(2000)), Settings())
    assert (Simulator(model).run(model.rows(log))[-3:, STATUS] & IS_SPIKE).all()
